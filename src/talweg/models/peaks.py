"""A model of many peaks of one shape on a baseline."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from talweg.data import inputs
from talweg.elements import Shapes
from talweg.errors import InputError, unknown_name
from talweg.models.model import Model, ModelLike, as_model
from talweg.models.purity import Pure
from talweg.models.shapes import IN_FORMULAS

MOST_PEAKS = 250


def peaks(
    shape: ModelLike,
    count: int | None = None,
    *,
    at: Any = None,
    shared: Iterable[str] | str = (),
    baseline: ModelLike | None = None,
) -> Model:
    """A sum of peaks, each ``area * shape``, on a baseline. It needs no start values.

    ``area`` and the shape's parameters are arrays, in rising order of ``mu``. Without ``count``
    or ``at``, the fit finds how many peaks the data support.

    Args:
        shape: One of `talweg.shapes`, or a function or formula whose position is called ``mu``.
        count: The number of peaks.
        at: Their rough positions.
        shared: The parameters that all peaks have in common, such as ``["sigma"]``.
        baseline: Any model, such as ``"c0 + c1*x"``.
    """
    if isinstance(shape, str) and shape in IN_FORMULAS:
        shape = IN_FORMULAS[shape]
    one = as_model(shape, place="peaks: shape")
    below = None if baseline is None else as_model(baseline, place="peaks: baseline")
    if "mu" not in one.names or "area" in one.names:
        raise InputError(
            f"peaks: the shape has the parameters {', '.join(one.names) or 'none'}. Its position "
            "must be called mu (see tw.rename), and it needs no area. Try tw.shapes.gauss."
        )
    own, common = ("area", *one.names), [shared] if isinstance(shared, str) else list(shared)
    for name in common:
        if name == "mu" or name not in own:
            raise unknown_name(name, (n for n in own if n != "mu"), "parameter to share", "peaks")
    if below and (both := [name for name in below.names if name in own]):
        raise InputError(
            f"peaks: both the peaks and the baseline have a parameter {both[0]}. Give the baseline "
            f'as tw.rename(baseline, {both[0]}="{both[0]}_baseline").'
        )
    places = None if at is None else _read_places(at)
    if count is not None and places and count != len(places):
        raise InputError(f"peaks: count is {count!r}, but at has {len(places)}. Give one of them.")
    count = len(places) if places else count
    is_whole = isinstance(count, Integral) and not isinstance(count, bool)
    if count is not None and not (is_whole and 1 <= count <= MOST_PEAKS):
        raise InputError(
            f"peaks: count is {count!r:.40}. Give a whole number from 1 to {MOST_PEAKS}, or "
            "positions as at=[...]."
        )
    whole = Peaks(one, below, tuple(n in common for n in own), count and int(count), places)
    return Model(
        whole,
        (*own, *(below.names if below else ())),
        f"{one.label} peaks" + (f" + {below.label}" if below else ""),
        {**(below.starts if below else {})},
        {**one.bounds, **(below.bounds if below else {})},
        peaks=whole,
    )


def _read_places(at: Any) -> tuple[float, ...]:
    places = np.atleast_1d(inputs.as_array(at, "peaks: at"))
    if places.ndim != 1 or not len(places) or not np.isfinite(places).all():
        raise InputError(f"peaks: at is {at!r:.40}. Give a finite position for each peak.")
    return tuple(sorted(places.tolist()))


@dataclass(frozen=True, eq=False)
class Peaks(Pure):
    """The function of `peaks`. Its parameters are the area, the shape's and the baseline's."""

    shape: Model
    baseline: Model | None
    shared: tuple[bool, ...]
    """For the area and each parameter of the shape."""
    count: int | None
    at: tuple[float, ...] | None

    @property
    def position(self) -> int:
        """Where ``mu`` stands among the parameters."""
        return 1 + self.shape.names.index("mu")

    def fingerprint(self, depth: int = 0) -> Hashable:
        below = self.baseline and self.baseline.fingerprint(depth)
        return self.shape.fingerprint(depth), below, self.shared, self.count

    def __call__(self, x: Any, *values: Any) -> Any:
        x = next(iter(x.values())) if isinstance(x, Mapping) else x
        own, rest = values[: len(self.shared)], values[len(self.shared) :]
        total = self.baseline.function(x, *rest) if self.baseline else 0.0
        are_numbers = [s or isinstance(v, Real) for s, v in zip(self.shared, own, strict=True)]
        for j in range(1 if are_numbers[self.position] else len(own[self.position])):
            area, *others = (v if one else v[j] for one, v in zip(are_numbers, own, strict=True))
            total = total + area * self.shape.function(x, *others)
        return total

    def shapes(self, names: Sequence[str], given: Shapes) -> Shapes:
        """Those of the arrays among a model's ``names``. The ``given`` ones may tell the count."""
        arrays = [name for name, common in zip(names, self.shared, strict=False) if not common]
        known = [given[name] for name in arrays if name in given]
        if self.count is None and not known:
            raise InputError(
                "Only tw.fit of one spectrum can find the number of peaks. Give tw.peaks a count "
                "or positions."
            )
        shape = (known[0][0] if self.count is None else self.count,)
        for name in names[: len(self.shared)]:
            if name in given and (name not in arrays or given[name] != shape):
                wanted = f"one for each of the {shape[0]} peaks" * (name in arrays)
                raise InputError(
                    f"{name} is given {np.prod(given[name])} values. Give one number"
                    f"{', or ' + wanted if wanted else ', since the peaks share it'}."
                )
        return dict.fromkeys(arrays, shape)

    def layout(self, names: Sequence[str]) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
        """From a model's names in elements: those of each peak, and those of the baseline."""
        own = len(names) - (len(self.baseline.names) if self.baseline else 0)
        count = (own - sum(self.shared)) // self.shared.count(False)
        firsts = np.cumsum([0, *(1 if common else count for common in self.shared)])
        columns = list(zip(firsts.tolist(), self.shared, strict=False))
        rows = [tuple(names[i + j * (not common)] for i, common in columns) for j in range(count)]
        return rows, tuple(names[own:])
