"""Phrases that the reader's messages share."""

from collections.abc import Sequence

_LONGEST_QUOTATION = 60
_MOST_LINES_LISTED = 10


def option(name: str, value: str) -> str:
    """An option as Python and as the command spell it."""
    bare = all(character.isalnum() or character in ",.:" for character in value)
    return f'{name}="{value}" / --{name} ' + (value if bare else f'"{value}"')


def quoted(text: str) -> str:
    """A piece of the file, shortened, with its control characters made visible."""
    text = text.strip()
    return repr(text if len(text) <= _LONGEST_QUOTATION else text[:_LONGEST_QUOTATION] + "...")


def listed_lines(numbers: Sequence[int]) -> str:
    """Such as ``line 4`` or ``lines 4, 9, 12``."""
    shown = ", ".join(map(str, numbers[:_MOST_LINES_LISTED]))
    hidden = len(numbers) - _MOST_LINES_LISTED
    more = f" and {hidden} more" if hidden > 0 else ""
    return f"line {shown}" if len(numbers) == 1 else f"lines {shown}{more}"
