"""The three ways in which Talweg says that something is wrong."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any
lazy import difflib

_INSIDE = ("talweg.", "scipy.optimize.", "functools", "contextlib")


class InputError(ValueError):
    """An argument cannot be used. The message names it, the place and the mend."""


class FitError(RuntimeError):
    """A fit or minimisation did not converge. ``result`` holds its last state."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class FitWarning(UserWarning):
    """A returned number must not be trusted."""


def warn(message: str, category: type[Warning] = FitWarning) -> None:
    """Issue a warning at the line of the user's code that led to it."""
    frame, level = sys._getframe(1), 2
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def unknown_name(name: object, known: Iterable[str], kind: str, place: str) -> InputError:
    """The error for a mistyped parameter, column or option, with the nearest real name."""
    names = list(known)
    if not isinstance(name, str):
        example = f", such as {names[0]!r}" if names else ""
        return InputError(f"{place}: give the name of one {kind}{example}, not {name!r}.")
    folded = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
    return InputError(f"{place}: there is no {kind} {name!r}.{hint} Choose from {listed}.")
