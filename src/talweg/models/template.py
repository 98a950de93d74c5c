"""A shape that is given by a simulated histogram, with its systematic variations."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.errors import InputError
from talweg.graph.nodes import Node
from talweg.models.base import Model
from talweg.models.interpolation import even_part, scale_coefficients, scale_factor
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope

_BINNED_ONLY = (
    'A Template is a shape for tw.Binned, as in Binned({"signal": template}, counts, edges). '
    "Put the events into the same bins with np.histogram."
)


def _unplaced(*_: Any) -> Any:
    raise InputError(_BINNED_ONLY)


class Template(Model):
    """A shape for `Binned` from simulated counts, whose finite statistics enter the errors.

    Each name in ``shifts`` and ``scales`` is a parameter with a unit normal prior, which counts
    once however many templates share it. The yield is that at the nominal value, 0, of each.

    Args:
        counts: The simulation in the bins of the data: an array, the pair from ``np.histogram``, or
            a UHI histogram. Its total does not matter.
        variances: Each bin's sum of squared weights. By default the events are unweighted. 0 makes
            the template exact.
        shifts: ``{"jes": (down, up)}``: the counts at -1 and +1 of a parameter. Between them the
            template is morphed, and its total with it.
        scales: ``{"xsec": (0.9, 1.1)}``: the factors on the whole template at -1 and +1.
    """

    shares: Floats
    """Each bin's part of the nominal total, in the shape of the counts."""
    variances: Floats
    """Of those shares."""
    shifts: Mapping[str, Floats]
    """The odd and the even part (2, bins) of the change of the shares."""
    scales: Mapping[str, Floats]
    """The `scale_coefficients`."""
    edges: tuple[Floats, ...] | None
    """Along each axis, if they are known."""

    def __init__(
        self,
        counts: Any,
        variances: Any = None,
        shifts: Mapping[str, tuple[Any, Any]] | None = None,
        scales: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        nominal, own_variances, edges = _contents(counts, "Template: counts")
        total = nominal.sum()
        if not total > 0:
            raise InputError(
                f"Template: the counts add up to {total:g}, so they show no shape. Check the range "
                "of the histogram, or leave this template out."
            )
        variances = _read_variances(own_variances if variances is None else variances, nominal)
        changes = {
            name: _changes(name, pair, nominal) / total
            for name, pair in _pairs(shifts, "shifts", '{"jes": (down, up)}').items()
        }
        factors = {
            name: _coefficients(name, pair)
            for name, pair in _pairs(scales, "scales", '{"xsec": (0.9, 1.1)}').items()
        }
        names = tuple({**changes, **factors})
        starts = dict.fromkeys(names, 0.0)
        super().__init__(_unplaced, names, "template", starts, integral=_unplaced)
        vars(self).update(
            shares=inputs.frozen(nominal / total),
            variances=inputs.frozen(variances / total**2),
            shifts=changes,
            scales=factors,
            edges=edges,
        )

    def fingerprint(self, depth: int = 0) -> Hashable:
        raise ImpureError

    def on(self, edges: Sequence[Floats], name: str) -> Template:
        """The template in the bins of some data, which have these edges along each axis."""
        shape = tuple(len(each) - 1 for each in edges)
        mend = "Fill it with the same edges as the data."
        if shape != self.shares.shape:
            own, other = (" x ".join(map(str, each)) for each in (self.shares.shape, shape))
            raise InputError(f"The template {name} has {own} bins and the data {other}. {mend}")
        for mine, theirs in zip(self.edges or edges, edges, strict=True):
            slack = 1e-6 * np.diff(theirs).min()
            if not (same := np.isclose(mine, theirs, 0, slack)).all():
                j = np.argmin(same)
                raise InputError(
                    f"The template {name} has an edge at {mine[j]:g} where the data have one at "
                    f"{theirs[j]:g}. {mend}"
                )
        placed = copy.copy(self)
        vars(placed).update(edges=tuple(edges), function=placed.density, integral=placed.between)
        return placed

    def _morphed(self, nominal: Any, shifts: Any, values: Mapping[str, Any]) -> Any:
        for name, (odd, even) in shifts.items():
            nominal = nominal + values[name] * odd + even_part(values[name]) * even
        return nominal

    def _scale(self, values: Mapping[str, Any]) -> Any:
        scale: Any = 1.0
        for name, coefficients in self.scales.items():
            scale = scale * scale_factor(values[name], coefficients.tolist())
        return scale

    def rows(self, scope: Scope, axis: int, bins: Any = slice(None)) -> tuple[Node, Node]:
        """The share of each flat bin, or of some, and its variance, as columns along an axis."""

        def column(values: Floats) -> Node:
            return scope.graph.column(inputs.frozen(values.ravel()[bins].copy()), axis)

        shifts = {name: [*map(column, parts)] for name, parts in self.shifts.items()}
        nominal, scale = column(self.shares), self._scale(scope.parameters)
        shares = self._morphed(nominal, shifts, scope.parameters)
        # As in HistFactory, a bin keeps its relative error as it is morphed.
        growth = (
            np.where(nominal != 0, shares / np.where(nominal != 0, nominal, 1.0), 1.0)
            if shifts
            else 1.0
        )
        return shares * scale, column(self.variances) * (growth * scale) ** 2

    def cells(self, *variables: Floats) -> tuple[Any, Floats]:
        """The flat bin of each point, and the reciprocal of its volume, which is 0 outside."""
        assert self.edges is not None
        places, inverse = [], np.ones(np.shape(variables[0]))
        for x, edges in zip(variables, self.edges, strict=True):
            places.append(np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(edges) - 2))
            inverse = inverse * ((x >= edges[0]) & (x <= edges[-1])) / np.diff(edges)[places[-1]]
        return np.ravel_multi_index(places, self.shares.shape), inverse

    def _shares_at(self, values: Sequence[Any]) -> Any:
        named = dict(zip(self.names, values, strict=True))
        return self._morphed(self.shares.ravel(), self.shifts, named) * self._scale(named)

    def density(self, x: Any, *values: Any) -> Any:
        """It is level within each bin, and has unit area at the nominal values."""
        bins, inverse = self.cells(*(x if isinstance(x, tuple) else [x]))
        return self._shares_at(values)[bins] * inverse

    def overlap(self, low: float, high: float) -> Floats:
        """The part of each bin of the first axis that lies in a range."""
        assert self.edges is not None
        lower, upper = self.edges[0][:-1], self.edges[0][1:]
        with np.errstate(invalid="ignore"):
            parts = np.diff(np.clip(self.edges[0], low, high)) / (upper - lower)
        return np.where((low <= lower) & (upper <= high), 1.0, np.nan_to_num(parts))

    def between(self, low: float, high: float, *values: Any) -> Any:
        """The integral of `density` along its one axis."""
        weights, named = self.overlap(low, high), dict(zip(self.names, values, strict=True))
        shifts = {name: (parts @ weights).tolist() for name, parts in self.shifts.items()}
        return self._morphed(float(self.shares @ weights), shifts, named) * self._scale(named)


def _contents(given: Any, place: str) -> tuple[Floats, Any, tuple[Floats, ...] | None]:
    """The counts of an array or a histogram, and its variances and edges if it has any."""
    variances = edges = None
    if hasattr(given, "axes") and callable(getattr(given, "variances", None)):
        edges = [[axis[0][0], *(upper for _, upper in axis)] for axis in given.axes]
        given, variances = given.values(), given.variances()
    elif _is_from_numpy(given):
        given, *edges = given
    counts = inputs.as_array(given, place)
    if not counts.ndim or not counts.size:
        raise InputError(f"{place} must hold a number for each bin, as np.histogram gives them.")
    inputs.require_finite(counts, place)
    return counts, variances, tuple(np.array(each, float) for each in edges) if edges else None


def _is_from_numpy(given: Any) -> bool:
    """Whether it is counts followed by the edges along each of their axes."""
    if not isinstance(given, tuple) or len(given) < 2:
        return False
    return np.shape(given[0]) == tuple(np.size(each) - 1 for each in given[1:])


def _read_variances(given: Any, counts: Floats) -> Floats:
    if given is None:
        mend = "For weighted events, give each bin's sum of squared weights as variances."
        inputs.require(counts >= 0, counts, "Template: counts", mend)
        return counts
    variances = inputs.as_array(given, "Template: variances")
    if variances.ndim and variances.shape != counts.shape:
        raise InputError(
            f"Template: there are {variances.size} variances for {counts.size} bins. Give one for "
            "each, or 0 for an exact template."
        )
    variances = variances + np.zeros(counts.shape)
    good = np.isfinite(variances) & (variances >= 0)
    inputs.require(good, variances, "Template: variances", "It is a sum of squared weights.")
    return variances


def _pairs(given: Any, place: str, example: str) -> Mapping[str, Any]:
    pairs = {} if given is None else given
    if not isinstance(pairs, Mapping) or not all(
        isinstance(name, str) and hasattr(pair, "__len__") and len(pair) == 2
        for name, pair in pairs.items()
    ):
        raise InputError(f"Template: {place} must map names to pairs, as in {example}.")
    return pairs


def _changes(name: str, pair: Any, nominal: Floats) -> Floats:
    down, up = (_contents(side, f"Template: shifts[{name!r}]")[0] for side in pair)
    if not down.shape == up.shape == nominal.shape:
        raise InputError(
            f"Template: shifts[{name!r}] has {down.size} and {up.size} bins, and the counts "
            f"{nominal.size}. Fill all three with the same edges."
        )
    return np.array([(up - down).ravel() / 2, ((up + down) / 2 - nominal).ravel()])


def _coefficients(name: str, pair: Any) -> Floats:
    down, up = (inputs.as_number(side, f"Template: scales[{name!r}]") for side in pair)
    if min(down, up) <= 0:
        raise InputError(
            f"Template: scales[{name!r}] is ({down:g}, {up:g}). Give positive factors, such as "
            "(0.9, 1.1) for 10 %."
        )
    return scale_coefficients(down, up)
