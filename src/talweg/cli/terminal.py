"""Write to the terminal, whatever its encoding and whatever a user's file held."""

import sys


def show_result(text: str) -> None:
    from talweg.present.text import printable

    print(printable(text.rstrip("\n")), flush=True)


def tell(message: str) -> None:
    """One line for standard error, which escapes by itself what it cannot encode."""
    from talweg.present.content import visible

    print(visible(message), file=sys.stderr)
