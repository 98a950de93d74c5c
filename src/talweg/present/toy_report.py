"""The printed reports of toys, of a bootstrap and of a batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from talweg.present.content import Cell, Number, ReportTable, plain
from talweg.present.rounding import rounded
from talweg.present.text import paragraphs, table_lines, wrapped
from talweg.studies.summary import Measured, ToySummary

# Choices. A departure is named if chance cannot explain it, and if it is large enough to matter.
_SIGNIFICANT = 3.5
_PULL_MEAN, _PULL_WIDTH, _COVERAGE, _LOST = 0.1, 0.05, 0.025, 0.01
_UNEVEN, _SHARE_OF_PVALUES = 1e-3, 0.02
# With so many toys, a departure that matters is more than two of its errors.
_ENOUGH = 1000

_WORDS = {
    "converged": "converged",
    "at-bound": "ended on a bound",
    "undetermined": "left a parameter undetermined",
    "doubtful": "gave doubtful numbers",
    "failed": "failed",
    "bad-input": "had data that cannot be fitted",
}


class _Departure(NamedTuple):
    is_significant: bool
    message: str


def toy_report(summary: ToySummary) -> str:
    rows = tuple(
        (
            name,
            Number(f"{each.truth:.6g}"),
            *map(measured_cell, (each.bias, each.pull_mean, each.pull_width)),
            measured_cell(Measured(100 * each.coverage.value, 100 * each.coverage.error)),
        )
        for name, each in summary.parameters.items()
    )
    header = ("", "truth", "bias", "pull mean", "pull width", "coverage in %")
    expected = (f"{summary.expected_width:.3g}", f"{100 * summary.expected_coverage:.2f}")
    ideal: tuple[Cell, ...] = ("expected", "", *map(Number, ("0", "0", *expected)))
    title = f"{summary.count:,} toys (simulated data), seed {summary.seed}"
    return paragraphs(
        table_lines(ReportTable(title, header, (*rows, ideal))),
        _chi2_lines(summary),
        wrapped(toy_verdicts(summary)),
    )


def toy_verdicts(summary: ToySummary) -> list[str]:
    """How the fits ended, and what the toys found wrong."""
    selected = "A parameter's row leaves out the toys that did not determine it, which may bias it."
    return [
        _statuses(summary.statuses),
        *[selected] * bool(summary.statuses["undetermined"]),
        *_findings(summary),
    ]


def bootstrap_report(summary: ToySummary, intervals: Mapping[str, tuple[float, float]]) -> str:
    def cells(name: str) -> tuple[Cell, ...]:
        each, (low, high) = summary.parameters[name], intervals[name]
        estimate = measured_cell(Measured(each.truth, each.spread.value))
        percentiles = rounded(each.truth, high - each.truth, each.truth - low)
        if not low <= each.truth <= high:
            percentiles = rounded((low + high) / 2, (high - low) / 2)
        return name, estimate, measured_cell(each.bias), percentiles

    header = ("", "estimate ± spread", "bias", "68.3 % interval")
    title = f"{summary.count:,} bootstrap samples, seed {summary.seed}"
    table = ReportTable(title, header, tuple(map(cells, summary.parameters)))
    return paragraphs(table_lines(table), wrapped([_statuses(summary.statuses)]))


def batch_report(
    statuses: Mapping[str, int],
    quantiles: Mapping[str, Sequence[float]],
    messages: Mapping[int, str],
) -> str:
    """``quantiles`` has each parameter's lowest, median and highest value, and median error."""
    rows: tuple[tuple[Cell, ...], ...] = tuple(
        (name, *(Number(f"{number:.5g}") for number in numbers))
        for name, numbers in quantiles.items()
    )
    header = ("", "lowest", "median", "highest", "median error")
    first = [f"Data set {row}: {message}" for row, message in list(messages.items())[:3]]
    return paragraphs(
        table_lines(ReportTable(f"Fits of {sum(statuses.values()):,} data sets", header, rows)),
        wrapped([_statuses(statuses), *first]),
    )


def measured_cell(measured: Measured) -> Cell:
    if not math.isfinite(measured.value):
        return "none"
    return Number(f"{measured.value:.3g}") if math.isnan(measured.error) else rounded(*measured)


def _chi2_lines(summary: ToySummary) -> Iterator[str]:
    if summary.chi2 is None or summary.expected_chi2 is None:
        return
    mean, variance = (
        plain(measured_cell(each)) for each in (summary.chi2.mean, summary.chi2.variance)
    )
    yield (
        f"chi2: mean {mean} (expected {summary.expected_chi2[0]:.4g}), "
        f"variance {variance} (expected {summary.expected_chi2[1]:.4g})"
    )
    if summary.uniformity is not None:
        chance = f"= {summary.uniformity:.2g}" if summary.uniformity > 1e-300 else "< 1e-300"
        yield f"p-values: a test of their uniformity gives p {chance}"


def _statuses(statuses: Mapping[str, int]) -> str:
    listed = ", ".join(
        f"{count:,} {_WORDS[status]}"
        for status, count in statuses.items()
        if count or status == "failed"
    )
    lost = statuses["failed"] + statuses["bad-input"]
    return f"Fits: {listed}." + " Fits without a result are NaN, and not in the table." * bool(lost)


def _findings(summary: ToySummary) -> Iterator[str]:
    departures = [each for name in summary.parameters for each in _departures(summary, name)]
    findings = [each.message for each in departures if each.is_significant]
    counts = summary.pvalue_counts
    if counts is not None and summary.uniformity is not None and summary.uniformity < _UNEVEN:
        misplaced = abs(counts - counts.mean()).sum() / (2 * counts.sum())
        if misplaced > _SHARE_OF_PVALUES:
            findings.append(
                "chi2 does not follow its usual distribution, so this fit's p-value misleads."
            )
    if summary.statuses["failed"] + summary.statuses["bad-input"] > _LOST * summary.count:
        findings.append("So many fits gave no result that the others may be a biased selection.")
    judged = [each for each in summary.parameters.values() if math.isfinite(each.pull_width.error)]
    if findings or not judged:
        yield from findings
    elif departures or summary.count < _ENOUGH:
        yield "These toys are too few to rule out a bias or a wrong error that matters."
    else:
        yield "The toys show no bias or wrong error that matters."


def _departures(summary: ToySummary, name: str) -> Iterator[_Departure]:
    """A parameter's bias and wrong error, if large enough to matter, significant or not."""
    each, expected = summary.parameters[name], summary.expected_width
    mean, width, coverage = each.pull_mean, each.pull_width, each.coverage
    if abs(mean.value) > _PULL_MEAN and expected < math.inf:
        side = "high" if mean.value > 0 else "low"
        message = f"{name} comes out {side}, by {abs(mean.value):.2g} times its error."
        yield _Departure(mean.deviation(0.0) > _SIGNIFICANT, message)
    mend = 'Check its interval with method="toys".'
    # Student's t has no fourth moment up to 4 degrees of freedom, so its width never settles.
    if summary.student_ndf is not None and summary.student_ndf <= 4:
        if abs(coverage.value - summary.expected_coverage) > _COVERAGE:
            message = f"The error of {name} covers {100 * coverage.value:.0f} % of the toys. {mend}"
            yield _Departure(coverage.deviation(summary.expected_coverage) > _SIGNIFICANT, message)
    elif (ratio := width.value / expected) and abs(ratio - 1) > _PULL_WIDTH:
        message = f"{name} scatters {ratio:.3g} times as much as its error says. {mend}"
        yield _Departure(width.deviation(expected) > _SIGNIFICANT, message)
