"""The flags of ``talweg fit`` for events of several observables, convolutions and sWeights."""

import re
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

lazy import numpy as np

import talweg as tw
from talweg.cli.options import option, repeated, under
lazy from talweg.cli import values
lazy from talweg.cli.everyday import as_csv

OPTIONS = under(
    "Events and bins (for several observables, write each --range as COLUMN=LOW:HIGH)",
    repeated("--given", "COLUMN", "The density of --events is conditional on it."),
    repeated("--integral", "LOW:HIGH", "Each component's number of events there."),
    option("--sweights", "FILE.csv", "The events, with each component's weight for each."),
)
NEEDS = {"given": ("events",), "sweights": ("events",), "integral": ("events", "histogram")}
OF_ONE_SET = "integral", "sweights"


def named_windows(texts: Iterable[str], flag: str) -> dict[str, list[tuple[float, float]]]:
    """The windows by the name that stands before them. Those without one have the empty name."""
    found: dict[str, list[tuple[float, float]]] = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        found.setdefault(name.strip(), []).append(values.span(ends, flag))
    if "" in found and len(found) > 1:
        raise tw.InputError(f"{flag}: name the column in each, as in {flag} m=5:5.6.")
    return found


def take_observables(request: SimpleNamespace) -> None:
    """Move ranges that name their columns to ``observables``, and those columns to ``x``."""
    request.observables = {}
    if not request.events or not (request.given or any("=" in text for text in request.range)):
        return
    ranges = named_windows(request.range, "--range")
    if "" in ranges and len(request.x) == 1:
        ranges = {request.x[0]: ranges[""]}
    if "" in ranges or not ranges or not {*request.x} <= {*ranges, *request.given}:
        raise tw.InputError(
            "Give each observable a range with the name of its column, as in --range m=5:5.6, and "
            "each other column of the model as --given."
        )
    if request.bins and request.given:
        raise tw.InputError("--bins cannot be used with --given. Leave one out.")
    request.observables, request.range, request.x = ranges, (), (*ranges, *request.given)


def joint_cost(request: SimpleNamespace, models: dict[str, Any], data: Any) -> Any:
    """Each column goes by the spelling that the formulas have for it."""
    used = {n for text in models.values() if isinstance(text, str) for n in values.names_in(text)}
    words = [[*values.spellings(column), column] for column in data.x]
    names = [next((word for word in own if word in used), own[0]) for own in words]
    events = {name: data.columns[column] for name, column in zip(names, data.x, strict=True)}
    ranges = dict(zip(names, request.observables.values(), strict=False))
    model, weights = models.get("", models), data.columns.get(data.weights or "")
    cost = tw.Unbinned(model, events, ranges, weights, names[len(ranges) :])
    if request.bins is None:
        return cost
    ends = [(min(own)[0], max(own)[1]) for own in ranges.values()]
    if not np.isfinite(ends).all() or request.bins ** len(ends) > 10**7:
        raise tw.InputError(
            "--bins needs ranges with both ends, and at most 10,000,000 bins in all."
        )
    binned = cost.rebinned(*(np.linspace(*each, request.bins + 1) for each in ends))
    return binned.replaced(statistic=request.statistic or "poisson")


def convolution(text: str, read: Callable[[str], Any]) -> Any:
    """The model for ``convolve(shape, kernel)``, each part of which is ``read``; or else None."""
    if "convolve" not in re.findall(r"\w+(?=\s*\()", text):
        return None
    whole = re.fullmatch(r"convolve\s*\((.*)\)", text, re.DOTALL)
    if not whole or len(parts := list(values.pieces(whole[1]))) != 2:
        raise tw.InputError(
            "--model: convolve(shape, kernel) must be the whole model. A height and a constant "
            'can stand inside, as in "convolve(a*lorentz(x, mu, gamma) + c, gauss(x, 0, sigma))".'
        )
    return tw.convolve(*map(read, parts))


def sections(request: SimpleNamespace, result: Any) -> Iterator[tw.Section]:
    if windows := named_windows(request.integral, "--integral"):
        known = [axis.name for axis in result.estimate.problem.parts[0].mixture.data.axes]
        names = dict(zip(request.observables, known, strict=False))
        found = result.integral(windows.get("") or {names.get(n, n): w for n, w in windows.items()})
        rows = {key: {"events": value, "error": error} for key, (value, error) in found.items()}
        yield tw.Section("integral", f"Events in {' and '.join(request.integral)}", rows)


def sweights_table(result: tw.Result, data: Any) -> str:
    """As CSV: each event's line in the file, its variables, and its weight for each component."""
    columns = [("line", data.lines), *((name, data.columns[name]) for name in data.x)]
    return as_csv([*columns, *((f"sweight {key}", row) for key, row in result.sweights().items())])
