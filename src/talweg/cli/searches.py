"""The flags of ``talweg fit`` for a workspace, and for the search for a signal."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import talweg as tw
from talweg.cli.options import option, repeated, under
lazy from talweg.cli import outputs, values

OPTIONS = [
    *under(
        "Workspace (a HistFactory FILE.json, which needs no --model)",
        repeated("--patch", "FILE", "A JSON Patch, or a patch set, that adds the signal."),
        option("--signal", "NAME", "One patch of a patch set."),
        option("--measurement", "NAME", "By default the first."),
    ),
    *under(
        "Search for a signal",
        repeated("--expected-limits", "NAME", "The limits without a signal, from -2 to +2 sigma."),
        repeated("--significance", "NAME", "The one-sided test of a yield against 0."),
        option("--impacts", "NAME", "How far each other parameter moves this one."),
        option("--plot-limit", "FILE", "CLs with its bands, for the parameter of --limit."),
        option("--plot-impacts", "FILE", "The ranking of --impacts."),
    ),
]
NEEDS = {
    "signal": ("patch",),
    "plot_limit": ("limit", "expected_limits"),
    "plot_impacts": ("impacts",),
}
OF_ONE_FIT = "expected_limits", "significance", "impacts"

_OF_WORKSPACE = "patch", "measurement"
_OF_TABLES = (
    "x y by range counts total histogram events bins weights yerr xerr covariance shared loss "
    "given integral sweights statistic xlabel ylabel sheet cells decimal separator missing"
)
_BANDS = "-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"


def is_workspace(request: SimpleNamespace) -> bool:
    """Whether the files are workspaces. It refuses the flags that belong to the other kind."""
    are_json = all(path.lower().endswith(".json") for path in request.files)
    if not request.model and not are_json:
        raise tw.InputError(
            'Missing option --model. Give a formula, as in --model "a + b*x". Only a HistFactory '
            "workspace, FILE.json, needs none."
        )
    for name in _OF_WORKSPACE if request.model else _OF_TABLES.split():
        if getattr(request, name):
            kind = "a workspace, which has no --model" if request.model else "a table and a --model"
            raise tw.InputError(f"--{name} is for {kind}. Leave it out.")
    return not request.model


def read_workspaces(request: SimpleNamespace) -> tuple[Any, str]:
    """The sum of their costs, and a line on where they came from."""
    if request.patch and len(request.files) > 1:
        raise tw.InputError("--patch is for one workspace. Give one file.")
    options = {"signal": request.signal, "measurement": request.measurement}
    cost = sum(tw.read_workspace(path, list(request.patch), **options) for path in request.files)
    chosen = [f"{key} = {name}" for key, name in options.items() if name]
    parts = [*request.files, *(f"patch = {path}" for path in request.patch), *chosen]
    return cost, f"Workspace from {', '.join(parts)}"


def _names(texts: tuple[str, ...]) -> list[str]:
    return [name for text in texts for name in values.pieces(text)]


def sections(request: SimpleNamespace, result: tw.Result) -> Iterator[tw.Section]:
    """The further tables. It also writes their figures, so as to compute each thing once."""
    level = 0.95 if request.cl is None else request.cl
    if names := _names(request.expected_limits):
        limits = {name: result.expected_limits(name, level).tolist() for name in names}
        rows = {name: dict(zip(_BANDS, each, strict=True)) for name, each in limits.items()}
        yield tw.Section("expected limits", f"Expected limits at {100 * level:g} % (CLs)", rows)
    if names := _names(request.significance):
        tests = {name: result.significance(name, seed=request.seed or 0) for name in names}
        rows = {
            name: {"sigma": test.significance, "expected": test.expected, "p": test.pvalue}
            for name, test in tests.items()
        }
        yield tw.Section("significance", "Significance of a signal", rows)
    if request.impacts:
        impacts = result.impacts(request.impacts)
        columns = "pull", "constraint", "up", "down"
        cells = {name: {c: getattr(row, c) for c in columns} for name, row in impacts.items()}
        rows = {name: {c: v for c, v in row.items() if v == v} for name, row in cells.items()}
        yield tw.Section("impacts", f"Impacts on {request.impacts}", rows)
        outputs.write_figure(impacts.plot, request.plot_impacts)
    first = _names((*request.limit, *request.expected_limits))[:1]
    outputs.write_figure(lambda: result.plot_limit(first[0], level), request.plot_limit)
