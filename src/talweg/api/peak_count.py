"""Find the number of peaks, which must be known before a fit's parameters can be named."""

from dataclasses import replace
from typing import Any

import numpy as np

from talweg.costs.base import Cost, Sum
from talweg.elements import split
from talweg.errors import InputError
from talweg.fitting.peak_fit import values_of, within_data
from talweg.models.base import Model
from talweg.problem.setup import read_setup
from talweg.starts.peaks.search import found_peaks


def with_counts(cost: Cost, start: Any, bounds: Any, fixed: Any, tied: Any) -> tuple[Cost, Any]:
    """The cost whose models of peaks have a count and start values, and the starts that are left.

    Arrays among the start or fixed values tell the count too, and nothing is searched for then.
    """
    if start is not None and not hasattr(start, "keys"):
        return cost, start
    given = {**(start or {}), **(fixed if hasattr(fixed, "keys") else {})}
    uncounted = [
        model.peaks
        for model in cost.models
        if model.peaks and model.peaks.count is None
        if not any(np.ndim(given.get(name, 0)) for name in model.names[: len(model.peaks.shared)])
    ]
    if not uncounted or any(part.stack for part in cost.summands):
        return cost, start
    named = (name for each in (start, bounds, fixed, tied) for name in each or ())
    if elements := [name for name in named if split(name)[1] is not None]:
        raise InputError(
            f"{elements[0]} names one peak, but their number is not given. Give tw.peaks a count "
            "or positions."
        )
    single = [_changed(part, count=1) if _is_in(part, uncounted) else part for part in cost.parts]
    setup = within_data(read_setup(Sum(*single), start, bounds, fixed, tied))
    parts, counts, left = list(cost.parts), dict[str, int](), dict(start or {})
    for j, part in enumerate(parts):
        if not _is_in(part, uncounted):
            continue
        model = part.models[0]
        if (name := model.names[model.peaks.position]) in counts:  # another spectrum of them
            parts[j] = _changed(part, count=counts[name])
            continue
        table, below = found_peaks(setup, setup.cost.parts[j], False, values_of)
        if not len(table):
            raise InputError(
                "No peak stands out of the noise. Check the baseline and the uncertainties, or "
                "give tw.peaks a count or positions to fit a weak one."
            )
        counts[name] = len(table)
        parts[j] = _changed(part, _starts(model, table, below), count=len(table))
        left = {name: value for name, value in left.items() if name not in model.names}
    return Sum(*parts) if len(parts) > 1 else parts[0], left


def _is_in(part: Cost, uncounted: list[Any]) -> bool:
    return any(model.peaks in uncounted for model in part.models)


def _changed(part: Cost, starts: dict[str, float] | None = None, *, count: int) -> Cost:
    def changed(model: Model) -> Model:
        found = replace(model, peaks=replace(model.peaks, count=count)) if model.peaks else model
        return replace(found, starts=starts, guesses=True) if starts else found

    return part.with_models(list(map(changed, part.models)))


def _starts(model: Model, table: Any, below: Any) -> dict[str, float]:
    shared = model.peaks.shared
    starts = dict(zip(model.names[len(shared) :], below.tolist(), strict=True))
    for name, is_shared, column in zip(model.names, shared, table.T.tolist(), strict=False):
        starts |= {name if is_shared else f"{name}[{j}]": value for j, value in enumerate(column)}
    return starts
