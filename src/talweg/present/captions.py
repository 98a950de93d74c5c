"""A fit's rounded numbers as text for Matplotlib."""

import re

from talweg.diagnostics.summary import Summary
from talweg.present.content import Number, estimate, goodness
from talweg.present.style import literal
from talweg.present.text import plain

# A choice: more lines than this do not fit beside one panel.
_MOST_PARAMETERS = 11


def captions(summary: Summary) -> list[str]:
    """A line for each parameter, and then the goodness of fit."""
    names = summary.names if len(summary.names) <= _MOST_PARAMETERS else summary.free
    lines = [caption(summary, name) for name in names[:_MOST_PARAMETERS]]
    if hidden := len(summary.names) - len(lines):
        lines.append(f"and {hidden} more")
    figures = goodness(summary) if summary.chi2 is not None else ()
    lines += [
        re.sub(r"(/[\d.]+) = .*", r"\1", figure)
        .replace("chi2", "χ²")
        .replace("residual sum of squares", "Σ residual²")
        for figure in figures
    ]
    return lines if summary.converged else ["NOT CONVERGED", *lines]


def caption(summary: Summary, name: str) -> str:
    number = estimate(summary, name)
    role = "" if name in summary.free else f" ({summary.role(name)})"
    # Beside a formula, Matplotlib would read a backslash in the name as part of it.
    if isinstance(number, Number) or not name.isidentifier():
        return f"{literal(name)} = {plain(number)}{role}"
    errors = [error.replace("inf", r"\infty") for error in number.errors]
    formula = number.value + (r" \pm {}" if len(errors) == 1 else "^{{+{}}}_{{-{}}}").format(
        *errors
    )
    if number.exponent:
        formula = rf"({formula}) \times 10^{{{number.exponent}}}"
    return f"{name} = ${formula}${role}"
