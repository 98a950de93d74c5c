"""The further tables that flags add to a report."""

from collections.abc import Iterator
from types import SimpleNamespace

import talweg as tw
from talweg.cli import values
from talweg.cli.everyday import criteria
from talweg.cli.spectra import peak_table
lazy from talweg.present.toy_report import toy_verdicts

_MOST_INTERVALS = 200
"""A global fit with more free parameters lists only the intervals of the shared ones."""


def further_results(
    request: SimpleNamespace, result: tw.Result, toys: tw.Toys | None
) -> Iterator[tw.Section]:
    if request.intervals:
        yield _intervals(result, request.cl, _formulas(request))
    if request.limit:
        level = 0.95 if request.cl is None else request.cl
        names = [name for text in request.limit for name in values.pieces(text)]
        rows = {name: {"limit": result.upper_limit(name, level), "cl": level} for name in names}
        yield tw.Section("limits", "Upper limits (CLs)", rows)
    yield from derived(request, result)
    yield from criteria(request, result)
    yield from peak_table(request, result)
    if request.budget:
        yield tw.Section("budget", "Errors by source", result.budget())
    if toys is not None:
        yield from _of_toys(result, toys)


def toy_notes(toys: tw.Toys | None) -> list[tw.Note]:
    if toys is None:
        return []
    return [tw.Note("toys", (), text) for text in toy_verdicts(toys.summary)]


def _of_toys(result: tw.Result, toys: tw.Toys) -> Iterator[tw.Section]:
    rows: dict[str, dict[str, float]] = {}
    for name, found in toys.summary.parameters.items():
        rows[name] = {}
        for column in ("bias", "pull mean", "pull width", "coverage"):
            value, error = getattr(found, column.replace(" ", "_"))
            rows[name] |= {column: value, f"{column} error": error}
    yield tw.Section("toys", f"{len(toys):,} toys (simulated data), seed {toys.seed}", rows)
    if result.pvalue is None and result.summary.statistic in ("sparse", "nothing"):
        pvalue = result.goodness(len(toys), toys.seed)
        yield tw.Section("goodness", "Goodness of fit", {"from toys": {"p": pvalue}})


def derived(request: SimpleNamespace, result: tw.Result | tw.LoadedResult) -> Iterator[tw.Section]:
    rows = {}
    for name, formula in _formulas(request).items():
        value, error = result.propagate(formula)
        rows[name] = {"value": value, "error": error}
    if rows:
        yield tw.Section("derived", "Derived quantities", rows)


def _formulas(request: SimpleNamespace) -> dict[str, str]:
    return values.assignments(request.derive, "--derive", "half=tau*log(2)")


def _intervals(result: tw.Result, level: float | None, formulas: dict[str, str]) -> tw.Section:
    rows = {}
    many = len(result.free) > _MOST_INTERVALS and result.summary.is_global
    free = {name: name for name in result.free if not many or name in result.summary.scalars}
    for name, formula in (free | formulas).items():
        low, high = result.interval(formula) if level is None else result.interval(formula, level)
        rows[name] = {"low": low, "high": high}
    percent = "68.27" if level is None else f"{100 * level:g}"
    return tw.Section("intervals", f"Profile intervals at {percent} %", rows)
