"""Say why a model could not be traced: the line, the call, and what to write instead."""

import linecache
from pathlib import Path

from talweg.graph.watch import DIFFERS, Obstacle
from talweg.spelling import printable

_MENDS = {
    "nnls": "Make its coefficients parameters of the fit, with bounds=",
    "curve_fit": "Make the inner parameters part of this fit",
    "minimize": "Make the inner parameters part of this fit, or find a root with brentq",
    "solve_ivp": "Give solve_ivp a t_eval and no events",
    "float32": "Compute in double precision",
    "sort": "Order the parameters by constraints, and leave the sorting out",
    "print": "Leave out the printing of parameters",
    "random": "Draw random numbers once, outside the model",
}
_ANY = "Write it with the functions that the manual lists under Tracing"


def explanation(label: str, obstacle: Obstacle | None) -> str:
    """Sentences that follow the one which says that a model is opaque."""
    if obstacle is None:
        return ""
    if obstacle == DIFFERS:
        return (
            f" The trace of {label} gave other values than a call on numbers. Look for a write to "
            "a view of an array, a test of a type, or a value that it keeps between calls."
        )
    file, (first, last, begin, end), mend = obstacle
    line = linecache.getline(file, first or 0)
    call = line.encode()[begin : end if first == last else None].decode().strip()[:80]
    mend = mend or next((text for word, text in _MENDS.items() if word in call), _ANY)
    place = f"line {first} of {Path(file).name}"
    return printable(f" Tracing ended at {place}{f', in `{call}`' if call else ''}. {mend}.")
