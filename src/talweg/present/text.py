"""The printed report."""

from talweg.inference.summary import Summary
from talweg.present.rounding import rounded


def text_report(summary: Summary) -> str:
    lines = list(summary.descriptions)
    for name in summary.names:
        number = rounded(summary.values[name], summary.errors[name])
        power = f" e{number.exponent}" if number.exponent else ""
        lines.append(
            f"{name} = {number.value} ± {number.errors[0]}{power} {summary.intervals.get(name, '')}"
        )
    lines.append(f"chi2 = {summary.chi2}, ndf = {summary.ndf}, p = {summary.pvalue}")
    return "\n".join([*lines, *(note.message for note in summary.notes)])
