"""Counts, or sums of weights, in bins along one axis or several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.data import inputs
from talweg.data.histogram_axes import Axis, Columns, Strata, finite_edges, outer, require_names
from talweg.data.weighted_bins import Weighting
from talweg.errors import InputError


@dataclass(frozen=True)
class Histogram:
    """n bins between n + 1 ``edges``, of which the outer two may be infinite.

    With several axes, the ``edges`` are those of the first, and the other arrays are flat.
    """

    edges: Floats
    counts: Floats
    total: float
    variances: Floats | None = None
    """Each bin's sum of squared weights, if the events were weighted."""
    weighting: Weighting | None = None
    used: Floats | None = None
    """A factor for each bin's term, if any is not 1. It is 0 for a masked bin."""
    label: str = "x"
    own_axes: tuple[Axis, ...] = ()
    """The `axes`, unless ``edges`` and ``label`` say all."""
    strata: Strata | None = None
    """For events with given variables, an axis before all others."""

    @classmethod
    def along(cls, axes: Sequence[Axis], strata: Strata | None = None) -> Histogram:
        """A histogram with 1 in each bin within the windows, and the others masked."""
        strata_first = [np.ones(len(strata.shares))] if strata else []
        ones = inputs.frozen(outer([*strata_first, *(axis.inside for axis in axes)]))
        used, first = None if ones.all() else ones, axes[0]
        return cls(first.edges, ones, ones.sum(), None, None, used, first.label, (*axes,), strata)

    def filled(self, counts: Floats, variances: Floats | None) -> Histogram:
        """With other contents, which are not checked."""
        weighting = None if variances is None else Weighting.of(counts, variances, self.used)
        total = float(counts.sum())
        return replace(self, counts=counts, total=total, variances=variances, weighting=weighting)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.own_axes or (_axis("x", self.edges, self.label),)

    @property
    def is_joint(self) -> bool:
        """Whether its shapes take several variables."""
        return len(self.own_axes) > 1 or self.strata is not None

    @property
    def shape(self) -> tuple[int, ...]:
        bins = [len(axis.edges) - 1 for axis in self.own_axes] or [len(self.counts)]
        return (len(self.strata.shares), *bins) if self.strata else tuple(bins)

    def numbers(self, columns: Columns) -> Integers:
        """The flat bin of each event."""
        places = [self.strata.numbers(columns)] if self.strata else []
        places += [axis.numbers(columns[axis.name]) for axis in self.axes]
        return np.ravel_multi_index(places, self.shape)

    @property
    def places(self) -> dict[str, Integers]:
        """For each variable, the position along it of each flat bin."""
        places = np.indices(self.shape).reshape(len(self.shape), -1)
        given = dict.fromkeys(self.strata.points if self.strata else (), places[0])
        return (
            dict(zip([axis.name for axis in self.axes], places[bool(given) :], strict=True)) | given
        )

    @property
    def centres(self) -> Any:
        """The variables at the middle of each bin, in the form that shapes take."""
        middles = dict(self.strata.points if self.strata else {})
        for axis in self.axes:
            edges = finite_edges(axis.edges)
            middles[axis.name] = (edges[1:] + edges[:-1]) / 2
        found = {name: inputs.frozen(middles[name][rows]) for name, rows in self.places.items()}
        return found if self.is_joint else found.popitem()[1]

    @property
    def volumes(self) -> Floats:
        widths = [np.diff(finite_edges(axis.edges)) for axis in self.axes]
        return outer([abs(self.strata.shares), *widths] if self.strata else widths)  # type: ignore[no-any-return]

    def described(self, row: int) -> str:
        """A flat bin in words."""
        places = np.unravel_index(row, self.shape)[-len(self.axes) :]
        ends = [
            f"{axis.name} from " * self.is_joint + "{:g} to {:g}".format(*axis.edges[j : j + 2])
            for axis, j in zip(self.axes, places, strict=True)
        ]
        return (
            f"Bin {', '.join(map(str, places))} ({', '.join(ends)}, holding {self.counts[row]:g})"
        )

    def with_counts(self, counts: Floats) -> Histogram:
        """With other counts, but the total and the variance model of these."""
        return replace(self, counts=inputs.frozen(counts))

    def rebinned(self, *edges: Floats) -> Histogram:
        """With only some of the edges of each axis. A bin that takes in a masked one is masked."""
        axes = [axis.cut_at(own) for axis, own in zip(self.axes, edges, strict=True)]

        def merged(how: np.ufunc, flat: Floats) -> Floats:
            table = flat.reshape(self.shape)
            for j, (old, new) in enumerate(zip(self.axes, axes, strict=True), -len(axes)):
                table = how.reduceat(table, np.searchsorted(old.edges, new.edges[:-1]), j)
            return inputs.frozen(table.ravel())

        used = None if self.used is None else merged(np.minimum, self.used)

        def summed(sums: Floats) -> Floats:
            return inputs.frozen(merged(np.add, sums) * (1.0 if used is None else used))

        bins = replace(
            self, edges=axes[0].edges, used=used, own_axes=(*axes,) if self.own_axes else ()
        )
        return bins.filled(
            summed(self.counts), None if self.variances is None else summed(self.variances)
        )

    @property
    def finite_edges(self) -> Floats:
        return finite_edges(self.edges)

    @property
    def seeds(self) -> Floats:
        return self.own_axes[0].seeds if self.own_axes else _seeds(self.edges)


def _seeds(edges: Floats) -> Floats:
    """At least 17 points across the bins, at which quadrature panels begin."""
    finite = edges[np.isfinite(edges)]
    return finite if len(finite) > 16 else np.linspace(finite[0], finite[-1], 17)


def _axis(name: str, edges: Floats, label: str) -> Axis:
    return Axis(name, edges, ((edges.item(0), edges.item(-1)),), _seeds(edges), label)


def read_histogram(counts: Any, edges: Any, variances: Any) -> Histogram:
    """Check and copy arrays, the pair from ``np.histogram``, or a UHI histogram."""
    labels: Sequence[str] = ()
    if edges is None or (hasattr(counts, "axes") and hasattr(counts, "variances")):
        counts, own_edges, variances, labels = _unpack(counts, variances)
        edges = own_edges if edges is None else edges
    values, axes = inputs.as_array(counts, "counts"), ()
    if isinstance(edges, Mapping):
        axes = _read_axes(edges, labels, values.shape)
        edges, labels = axes[0].edges, [axes[0].label]
    else:
        edges = inputs.as_array(edges, "edges")
        if values.ndim != 1 or not values.size or edges.shape != (values.size + 1,):
            raise InputError(
                f"counts has the shape {values.shape} and edges {edges.shape}. A histogram of n "
                "bins has n + 1 edges. For counts at bin centres, use tw.Counts; for a histogram "
                'in each row, tw.fit_each; for several axes, edges such as {"m": ..., "t": ...}.'
            )
        _require_rising(edges, "edges")
    hidden = inputs.hidden_points([counts, variances], values.shape)
    values = values if hidden is None else inputs.frozen(np.where(hidden, 0.0, values))
    if variances is None:
        inputs.require_counts(
            values,
            "For weighted events or a subtracted background, give each bin's sum of squared "
            "weights as variances.",
        )
    else:
        inputs.require_finite(values, "counts")
        variances = _read_variances(variances, values, hidden)
    used = None if hidden is None else inputs.frozen(1.0 - hidden.ravel())
    bins = Histogram(edges, values, 0.0, None, None, used, (*labels, "x")[0], axes)
    return bins.filled(values.ravel(), None if variances is None else variances.ravel())


def _require_rising(edges: Floats, place: str) -> None:
    rising = np.append(edges[0] == edges[0], edges[1:] > edges[:-1])
    mend = "Each edge must be above the one before. Sort them, and drop repeats."
    inputs.require(rising, edges, place, mend)
    if len(edges) < 3 and np.isinf(edges).all():
        raise InputError("One endless bin says nothing of a shape. Give finite edges.")


def _read_axes(given: Mapping[str, Any], labels: Sequence[str], shape: tuple[int, ...]) -> Any:
    require_names(list(given), "edges")
    edges = {name: inputs.as_array(each, f"edges[{name!r}]") for name, each in given.items()}
    if not math.prod(shape) or [each.shape for each in edges.values()] != [(n + 1,) for n in shape]:
        sizes = ", ".join(f"{each.size} edges for {name}" for name, each in edges.items())
        raise InputError(
            f"counts has the shape {shape}, and there are {sizes}. Give n + 1 edges for each axis "
            "of n bins, in the order of the axes, as np.histogram2d returns them."
        )
    for name, each in edges.items():
        _require_rising(each, f"edges[{name!r}]")
    return tuple(map(_axis, edges, edges.values(), labels or edges))


def _unpack(histogram: Any, variances: Any) -> tuple[Any, Any, Any, Sequence[str]]:
    """The counts, edges, variances and labels. Variances that were given apart take precedence."""
    if isinstance(histogram, tuple) and len(histogram) in (2, 3) and np.ndim(histogram[0]):
        counts, *edges = histogram
        if np.ndim(counts) == 1:
            return counts, edges[0], variances, ()  # Matplotlib adds its patches as a third
        if len(edges) == 2 or np.ndim(edges[0][0]):  # from np.histogram2d or np.histogramdd
            edges = edges if len(edges) == 2 else edges[0]
            return counts, dict(zip(_letters(edges), edges, strict=True)), variances, ()
        return counts, edges[0], variances, ()
    if not hasattr(histogram, "axes") or not callable(getattr(histogram, "variances", None)):
        raise InputError(
            "edges is missing. Give Binned(model, counts, edges), or a histogram object."
        )
    axes, counts = histogram.axes, histogram.values()
    if getattr(histogram, "kind", "COUNT") != "COUNT" or any(each.traits.discrete for each in axes):
        raise InputError(
            "The histogram must count events along continuous axes. Project it onto those."
        )
    if variances is None:
        variances = histogram.variances()
        if variances is None:
            raise InputError(
                "The histogram was filled with weights but kept no variances. Fill one with Weight "
                "storage, or give each bin's sum of squared weights as variances."
            )
        if np.array_equal(counts, variances) and not np.any(counts % 1):
            variances = None
    edges = [[axis[0][0], *(upper for _, upper in axis)] for axis in axes]
    names = [_name_of(axis) or letter for axis, letter in zip(axes, _letters(axes), strict=True)]
    labels = [str(getattr(a, "label", None) or name) for a, name in zip(axes, names, strict=True)]
    names = names if len(set(names)) == len(names) else _letters(axes)
    return counts, dict(zip(names, edges, strict=True)) if axes[1:] else edges[0], variances, labels


def _name_of(axis: Any) -> str | None:
    """That of ``hist``, or the metadata or the label in boost-histogram, if it is a word."""
    words = (getattr(axis, kind, None) for kind in ("name", "metadata", "label"))
    return next((word for word in words if isinstance(word, str) and word.isidentifier()), None)


def _letters(axes: Sequence[Any]) -> list[str]:
    return ["x", "y", "z", "w", *(f"x{j}" for j in range(4, len(axes)))][: len(axes)]


def _read_variances(given: Any, counts: Floats, hidden: Flags | None) -> Floats:
    variances = inputs.as_array(given, "variances")
    if variances.shape != counts.shape:
        raise InputError(
            f"There are {variances.size} variances for {counts.size} bins. Give one for each."
        )
    variances = variances if hidden is None else inputs.frozen(np.where(hidden, 0.0, variances))
    good = np.isfinite(variances) & ((variances > 0) | ((variances == 0) & (counts == 0)))
    mend = "It is the sum of squared weights, so it must be positive in a filled bin."
    inputs.require(good, variances, "variances", mend)
    return variances
