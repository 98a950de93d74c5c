"""The position, area, height and full width of fitted peaks, with errors to first order."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.inference.components import BASELINE, Component, of_curve

MEASURES = ("position", "area", "height", "fwhm")

_STEP = 1e-3  # a choice: of a central difference, in standard deviations
_GRID = np.linspace(0, 1, 33)
_ZOOMS = 5  # each narrows the place of a top or a crossing at least 16 times
_SINH = np.arange(-30, 30, 1 / 64)  # the trapezoid rule in u, for x = centre + width sinh u


def peak_measures(estimate: Estimate, position: int) -> tuple[Floats, Floats]:
    """The values and the errors (peaks, `MEASURES`) of a part's peaks, in rising order."""
    part, values = estimate.problem.parts[position], estimate.values
    found, model = of_curve(part, values), part.models[0]
    if not part.points or not (found or model.peaks):
        raise InputError(
            "peaks: this model is no curve in one variable that is a sum of peaks. Write it with "
            "tw.peaks, or use result.propagate."
        )
    x = np.unique(inputs.variable_list(part.points.x)[0])
    rows, gradients = [], []
    with np.errstate(all="ignore"):
        for name, each in found.items():
            if name == BASELINE or not (peak := _Peak.of(each, x, values, model.peaks)):
                continue
            rows.append(peak.measures(values))
            gradients.append(_gradient(peak, estimate))
    if not rows and not model.peaks:
        raise InputError(
            "peaks: no summand of the model has a top within the data and falls to half of it on "
            "both sides. For a model of peaks, use tw.peaks."
        )
    table = np.reshape(rows, (-1, len(MEASURES)))
    by_free = np.reshape(gradients, (table.size, len(values))) @ estimate.gradients
    errors = estimate.free_covariance.errors(np.nan_to_num(by_free)).reshape(table.shape)
    errors[np.isnan(by_free).any(axis=1).reshape(table.shape)] = np.inf
    order = np.arange(len(table)) if model.peaks else np.argsort(table[:, 0])
    return table[order], errors[order]


def _gradient(peak: _Peak, estimate: Estimate) -> Floats:
    """Of the measures by all parameters, from differences that stay within the bounds."""
    values, clipped = estimate.values, estimate.problem.setup.clipped
    gradient, names = np.zeros((len(MEASURES), len(values))), list(values)
    for name in (name for name in peak.component.names if estimate.errors[name]):
        value, error = values[name], estimate.errors[name]
        size = peak.width if name == peak.position else abs(value)
        step = max(_STEP * min(error, size or error), 1e-5 * size if name != peak.area else 0.0)
        step = step if math.isfinite(step) else _STEP
        low, high = clipped(name, value - step), clipped(name, value + step)
        above, below = (peak.measures({**values, name: end}) for end in (high, low))
        gradient[:, names.index(name)] = (above - below) / (high - low)
    return gradient


class _Peak:
    """A summand, and where its top lies. In a model of peaks, two of its parameters are known."""

    def __init__(self, component: Component, area: str | None, position: str | None) -> None:
        self.component, self.area, self.position = component, area, position
        self.top = self.width = math.nan
        self.has_unit_area = False

    @classmethod
    def of(
        cls, component: Component, x: Floats, values: Mapping[str, float], whole: object
    ) -> _Peak | None:
        """None if the summand is no peak."""
        at = getattr(whole, "position", None)
        peak = cls(component, *((component.names[0], component.names[at]) if at else (None, None)))
        x = np.union1d(x, [values[peak.position]]) if peak.position else x
        heights = np.nan_to_num(abs(peak._heights(x, values)))
        row = int(heights.argmax())
        if not (peak.position or 0 < row < len(x) - 1):
            return None
        peak.top = x[row]
        peak.width = np.ptp(x[heights >= heights[row] / 2]) or np.ptp(x) / len(x)
        with suppress(IndexError):
            peak.top, _, peak.width = peak._outline(values)
            area = peak._integral(values)
            # The tails of some shapes have no finite integral, and `area` is then just a factor.
            peak.has_unit_area = bool(peak.area) and not abs(area - 1) > 1e-4
            if peak.area or math.isfinite(area):
                return peak
        return peak if peak.position else None

    def measures(self, values: Mapping[str, float]) -> Floats:
        factor = values[self.area] if self.area else 1.0
        top = height = width = math.nan
        with suppress(IndexError):  # it does not fall to half its height
            top, height, width = self._outline(values)
        area = 1.0 if self.has_unit_area else self._integral(values)
        top = values[self.position] if self.position else top
        return np.array([top, factor * area, factor * height, width])

    def _heights(self, x: Floats, values: Mapping[str, float]) -> Floats:
        """For an area of 1, if that is a parameter."""
        own = {name: 1.0 if name == self.area else values[name] for name in self.component.names}
        return self.component.function(x.ravel(), own if self.area else values).reshape(x.shape)

    def _outline(self, values: Mapping[str, float]) -> tuple[float, float, float]:
        """The place and height of the top, and the full width at half that height."""
        x = self.top + self.width * (2 * _GRID - 1)
        for _ in range(2):
            row = np.clip(np.nan_to_num(abs(self._heights(x, values))).argmax(), 1, len(x) - 2)
            x = x[row - 1] + (x[row + 1] - x[row - 1]) * _GRID
        heights = self._heights(x, values)
        row = np.clip(np.nan_to_num(abs(heights)).argmax(), 1, len(x) - 2)
        left, middle, right = heights[row - 1 : row + 2]  # the vertex of their parabola
        shift = np.nan_to_num(
            (left - right) / (2 * (left - 2 * middle + right)), posinf=0, neginf=0
        )
        top = x[row] + np.clip(shift, -1, 1) * (x[1] - x[0])
        height = self._heights(np.array([top]), values)[0]
        sides = top + self.width * np.outer([-1, 1], np.sinh(5 * _GRID))
        for _ in range(_ZOOMS):
            shares = self._heights(sides, values) / height
            rows = np.array([np.flatnonzero(each < 0.5)[0] for each in shares])
            (inner, outer), (high, low) = (
                (each[[0, 1], rows - 1], each[[0, 1], rows]) for each in (sides, shares)
            )
            sides = inner[:, None] + (outer - inner)[:, None] * _GRID
            sides[:, -1] = outer
        return top, height, np.ptp(inner + (outer - inner) * (high - 0.5) / (high - low))

    def _integral(self, values: Mapping[str, float]) -> float:
        """Over all x, or NaN if the tails fall too slowly."""
        heights = np.nan_to_num(self._heights(self.top + self.width * np.sinh(_SINH), values))
        terms = heights * np.cosh(_SINH) * self.width * (_SINH[1] - _SINH[0])
        is_finite = abs(terms[:64]).sum() + abs(terms[-64:]).sum() < 1e-5 * abs(terms.sum())
        return float(terms.sum()) if is_finite else math.nan
