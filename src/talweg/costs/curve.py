"""What costs have in common whose model predicts a value at each point."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Cost
from talweg.data import inputs
from talweg.data.points import Points
from talweg.models.model import Bounds, Model
from talweg.models.purity import ImpureError
from talweg.models.scope import Call

_MEDIAN_DEVIATION = 0.6745  # of |z| for a standard normal z


class Curve(Cost):
    """A model and the points that it is compared with."""

    model: Model
    points: Points

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,)

    @property
    def names(self) -> tuple[str, ...]:
        names = self.model.names  # of which `rename` can make two the same
        return names if len(set(names)) == len(names) else super().names

    @property
    def starts(self) -> Mapping[str, float]:
        return self.model.starts

    @property
    def bounds(self) -> Mapping[str, Bounds]:
        return self.model.bounds

    @property
    def size(self) -> int:
        return len(self.points.y)

    @property
    def observations(self) -> tuple[Any, ...]:
        return (self.points.y,)

    def structure(self, arrays: list[Floats]) -> Hashable:
        x, y = self.points.x, self.points.y
        if y.dtype.kind == "c":
            raise ImpureError
        container: Any = type(x)
        if type(x) is np.ndarray:
            arrays += y, x
            container = x.ndim
        else:
            arrays += y, *inputs.variable_list(x)
            container = tuple(x) if container is dict else container
        kind: Any = type(self)
        return kind, self.model.fingerprint(), container, len(arrays)

    def with_names(self, names: Sequence[str]) -> Cost:
        return self.replaced(model=self.model.extended(names))

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        predicted = self.call(values) if self.points.y.dtype.kind == "c" else expected
        return self.replaced(points=replace(self.points, y=inputs.frozen(np.array(predicted))))

    def subsampled(self, rows: Integers) -> Cost | None:
        x = inputs.map_variables(self.points.x, lambda values: inputs.frozen(values[..., rows]))
        return self.replaced(points=Points(x, inputs.frozen(self.points.y[rows]), rows.shape, None))

    def call(self, values: Mapping[str, float]) -> Floats:
        """The model at the points, computed by the user's own function."""
        call = Call(self.model, self.points.x, len(self.points.y), self.points.y.dtype.kind == "c")
        with np.errstate(all="ignore"):
            return call([values[name] for name in self.model.names])

    def predict(self, values: Mapping[str, float]) -> Floats:
        return self.call(values)

    def approximate_errors(self) -> tuple[Floats, bool]:
        """A common error from the median second difference, so that any unit weighs alike."""
        y = self.points.y
        differences = abs(np.diff(y[:10_000], 2)) if len(y) > 2 else np.zeros(1)
        median = np.sort(differences)[len(differences) // 2] / (_MEDIAN_DEVIATION * 6**0.5)
        return np.full(len(y), max(median, 1e-6 * np.ptp(y)) or abs(y[0]) or 1.0), False

    def first_bad(self, good: Flags, predicted: Floats) -> str | None:
        """In words, the first prediction that is not good."""
        if good.all():
            return None
        row = int(np.argmin(good))
        at = ", ".join(f"{variable[row]:g}" for variable in inputs.variable_list(self.points.x))
        return (
            f"{self.model.label} gives {predicted[row]:g} at point {self.points.number(row)} (x = "
            f"{at})"
        )

    def explain(self, values: Mapping[str, float]) -> str | None:
        predicted = self.call(values)
        return self.first_bad(np.isfinite(predicted), predicted)
