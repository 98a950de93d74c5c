"""What a plot of a fit shows, as plain arrays: one panel for each set of data."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.costs.base import Cost
from talweg.data import inputs
from talweg.data.events import EventList
from talweg.data.points import Points, Unpaired
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.graph.nodes import Node
from talweg.inference.components import of_curve
from talweg.inference.propagation import predict
from talweg.present.typeset import Typeset, joined
from talweg.present.views import Image, grouped, on_grid, windows
from talweg.present.views import Line as Line
from talweg.present.views import PlotData as PlotData
lazy from talweg.present.projections import projections
lazy from talweg.present.scales import with_scales

# Choices: about one point of a curve for each pixel, and bins that can still be told apart.
_CURVE_POINTS = 1000
_FEWEST_BINS, _MOST_BINS = 8, 100
# A choice: so many events tell where their quartiles lie.
_SAMPLE = 20_000
# A choice: an open range is drawn up to so many interquartile ranges beyond the quartiles.
_FENCE = 10
# A choice: so many panels can still be read.
_MOST_OUTPUTS = 9
# A choice: x that spans this ratio is sampled in its logarithm too.
_DECADES = 300


def panels(
    estimate: Estimate, labels: Sequence[Sequence[str]] | None, log_x: bool
) -> list[PlotData]:
    """The panels of each cost that has data. A label that is empty or not given comes from them.

    ``labels`` has those for all panels, for each cost with data, or for each panel.
    """
    parts = enumerate(estimate.problem.parts)
    shown = [(j, part) for j, part in parts if part.points or part.histogram or part.event_list]
    is_by_part = len(labels or ()) in (1, len(shown))
    found: list[PlotData] = []
    with np.errstate(all="ignore"):
        for number, (position, part) in enumerate(shown):
            own = labels[number % len(labels)] if labels and is_by_part else ()
            view = _View(estimate, position, part, (*own, "", "", ""), log_x)
            first = len(found)
            if part.points:
                found += view.of_points(part.points)
            elif part.mixture and part.mixture.data.is_joint:
                found += projections(estimate, part, view.edges, view.labels[1])
            elif part.histogram:
                found.append(view.of_bins(part, view.pulls()))
            elif part.event_list:
                found.append(view.of_events(part.event_list))
            if part.scales:
                found[first:] = (
                    with_scales(p, part.scales, (*view.labels,), log_x) for p in found[first:]
                )
    if is_by_part or not labels:
        return found
    curves = [j for j, panel in enumerate(found) if not panel.image]
    if len(labels) == len(curves) == 2 == len(found) - 1 and found[-1].image:
        labels = [*labels, (labels[0][0], labels[1][0], labels[0][1])]  # the map of two projections
    return list(map(_relabelled, found, one_each(labels, len(found), "labels")))


def _relabelled(panel: PlotData, labels: Sequence[str]) -> PlotData:
    if image := panel.image:
        pairs = zip((*labels, ""), image.labels, strict=False)
        return replace(panel, image=replace(image, labels=tuple(a or b for a, b in pairs)))
    return replace(panel, labels=(labels[0] or panel.labels[0], labels[1] or panel.labels[1]))


def one_each[T](given: Sequence[T], count: int, place: str) -> Sequence[T]:
    if len(given) != count:
        raise InputError(
            f"plot: {place} were given for {len(given)} panels, and there are {count}. Give "
            f"annotated the {place} of each."
        )
    return given


@dataclass(frozen=True)
class _View:
    """The cost ``part``, which stands at ``position`` in the fitted sum."""

    estimate: Estimate
    position: int
    part: Cost
    labels: Sequence[str]
    log_x: bool

    def pulls(self) -> Floats | None:
        return self._column(self.estimate.problem.expressions[self.position].pulls)

    def _column(self, node: Node | None) -> Floats | None:
        """A node's value at each point or bin. Complex data have their real parts first."""
        if node is None:
            return None
        problem = self.estimate.problem
        axis = problem.expressions[self.position].terms[0].axis
        column = problem.column(node, axis, self.estimate.point)
        if (points := self.part.points) and points.y.dtype.kind == "c":
            return column[: len(points.y)] + 1j * column[len(points.y) :]
        return column

    def of_points(self, points: Points) -> Iterator[PlotData]:
        part, y, (x, *others) = self.part, points.y, inputs.variable_list(points.x)
        labels = self.labels[0] or points.labels[0], self.labels[1] or points.labels[1]
        expected = self._column(self.estimate.problem.expressions[self.position].expected)
        assert expected is not None
        pulls = None if part.scatter_unknown else self.pulls()
        pull_label = "Pull (decorr.)" if part.noise and part.noise.is_correlated else "Pull"
        if pulls is None:
            pulls, pull_label = y - expected, "Residual"
        line = Line(x, expected, None) if others or points.unpaired else self._curve(x, expected)
        xerr, yerr = part.error_bars(expected)
        whole = PlotData(part.description, labels, x, y, xerr, yerr, line, pulls, pull_label)
        if others or points.unpaired:
            whole = replace(whole, image=self._image(whole, points))
        elif "counts" in part.observed_arrays():
            whole = grouped(whole, expected)
        for each in self._outputs(whole, points.unpaired) if points.unpaired else [whole]:
            for panel in _real_parts(each):
                yield _against_model(panel) if others else panel

    def _image(self, whole: PlotData, points: Points) -> Image | None:
        """Two variables on a grid, or an output of two dimensions that is not a few curves."""
        given = points.unpaired
        x = given.x if given else points.x
        variables, names = inputs.variable_list(x), tuple(x) if isinstance(x, dict) else ()
        if given and len(given.shape) == 2 and not _are_curves(given):
            rows, columns = np.unravel_index(whole.x.astype(int), given.shape)
            variables, names = _coordinates(given, columns, rows)
        if whole.y.dtype.kind == "c" or [len(each) for each in variables] != [len(whole.y)] * 2:
            return None
        own = (*(names or ("x[0]", "x[1]")), points.labels[1] * (points.labels[1] != "y"))
        labels = tuple(label or default for label, default in zip(self.labels, own, strict=False))
        return on_grid(variables[0], variables[1], whole, labels)

    def _outputs(self, whole: PlotData, given: Unpaired) -> Iterator[PlotData]:
        """A panel for each of a few curves along x. Any other output is shown by its positions."""
        if not _are_curves(given):
            yield replace(whole, labels=("Position in the output", whole.labels[1]))
            return
        (shape, axis), grid = given.layouts()[0], self._grid(given.x.min(), given.x.max())
        try:
            found = predict(self.estimate, grid, self.position)
        except InputError:
            grid = np.sort(given.x)
            found = predict(self.estimate, grid, self.position)
        index = np.transpose(np.unravel_index(whole.x.astype(int), shape))
        for output in np.ndindex(*np.delete(shape, axis)):
            if (own := (np.delete(index, axis, 1) == output).all(axis=1)).any():
                yield replace(
                    whole,
                    title=f"Output {', '.join(map(str, output))}",
                    x=given.x[index[own, axis]],
                    y=whole.y[own],
                    yerr=None if whole.yerr is None else whole.yerr[..., own],
                    line=Line(grid, *(np.moveaxis(each, axis, -1)[output] for each in found)),
                    pulls=whole.pulls[own],
                )

    def _grid(self, low: float, high: float) -> Floats:
        space = np.geomspace if self.log_x and low > 0 else np.linspace
        return space(low, high, _CURVE_POINTS)

    def _curve(self, x: Floats, expected: Floats) -> Line:
        """The model on a grid, and at some of the data, which may crowd where it changes fast."""
        if self.log_x and x.min() <= 0 < x.max():
            grid = self._grid(x[x > 0].min(), x.max())
            with suppress(InputError):
                return self._with_summands(Line(grid, *predict(self.estimate, grid, self.position)))
        low, high = x.min(), x.max()
        margin = 0.0 if low < high else 0.05 * (abs(low) or 1.0)  # or a mean would be no line
        even = [self._grid(a - margin, b + margin) for a, b in windows(x)]
        even += [np.geomspace(low, high, _CURVE_POINTS)] if 0 < _DECADES * low < high else []
        extremes = _extremes(x, expected.real)
        grid = np.unique(np.concatenate([*even, x[:: len(x) // _CURVE_POINTS + 1], x[extremes]]))
        try:
            return self._with_summands(Line(grid, *predict(self.estimate, grid, self.position)))
        except InputError:  # the model is known at the fitted points only
            kept = np.union1d(np.arange(0, len(x), len(x) // (10 * _CURVE_POINTS) + 1), extremes)
            order = kept[np.argsort(x[kept])]
            band = (
                predict(self.estimate, x, self.position)[1] if expected.dtype.kind != "c" else None
            )
            line = Line(x[order], expected[order], None if band is None else band[order])
            return self._with_summands(line, x, order)

    def _with_summands(self, line: Line, x: Floats | None = None, rows: Any = ...) -> Line:
        """Summands that are linear in their parameter make the baseline under the others.

        If they are known at some ``x`` only, the line has those ``rows`` of it.
        """
        values = self.estimate.values
        found = of_curve(self.part, values)
        curves = {
            name: each.function(line.x if x is None else x, values)[rows]
            for name, each in found.items()
        }
        below = [curves.pop(name) for name, each in found.items() if each.is_linear]
        if not curves:
            return line
        shown = curves if len(curves) > 1 else {}  # a single one would lie on the curve
        baseline = np.sum(below, axis=0) if below else None
        has_peaks = bool(self.part.models[0].peaks)
        return replace(line, components=shown, baseline=baseline, has_peaks=has_peaks)

    def of_events(self, events: EventList) -> PlotData:
        """The bins serve the eye alone; the fit knows nothing of them."""
        edges = self.edges(events)
        # The highest event may lie on the last edge, and belongs in the bin below it.
        edges[-1] = np.nextafter(edges[-1], events.edges[-1])
        binned = self.part.rebinned(np.union1d(edges, events.edges))
        panel = self.of_bins(binned, binned.pulls(self.estimate.values), (edges[0], edges[-1]))
        return replace(panel, beyond=int(np.sum((events.x < edges[0]) | (events.x > edges[-1]))))

    def edges(self, events: EventList) -> Floats:
        """Even on the axis that shows them, and of a round width where the range allows."""
        x, is_closed = (
            events.x if len(events.x) else events.seeds,
            np.isfinite(events.edges),
        )
        ends = np.where(is_closed, events.edges, (x.min(), x.max()))
        count = int(np.clip(3 * len(events.x) ** (1 / 3), _FEWEST_BINS, _MOST_BINS))
        if self.log_x and len(positive := events.x[events.x > 0]):
            low = ends[0] if ends[0] > 0 else positive.min()
            if low < ends[1]:
                return np.geomspace(low, ends[1], count + 1)
        lower, upper = np.quantile(x[:: len(x) // _SAMPLE + 1], (0.25, 0.75))
        reach = _FENCE * (upper - lower) or np.inf
        ends = np.where(is_closed, ends, np.clip(ends, lower - reach, upper + reach))

        def roundness(bins: int) -> tuple[int, int]:
            return len(f"{np.ptp(ends) / bins:.5e}".split("e")[0].rstrip("0")), abs(bins - count)

        if is_closed.all():
            if (
                upper > lower
            ):  # half the bins of Freedman and Diaconis, for events that crowd in one part
                needed = np.ptp(ends) * len(events.x) ** (1 / 3) / (2 * (upper - lower))
                count = int(np.clip(needed / 2, count, _MOST_BINS))
            count = min(range(count - count // 4, count + count // 4), key=roundness)
        return np.histogram_bin_edges([], count, tuple(ends))

    def of_bins(
        self, part: Cost, pulls: Floats | None, ends: tuple[float, float] = (-np.inf, np.inf)
    ) -> PlotData:
        """The finite bins within ``ends``, scaled to one width so that a curve can join them."""
        bins, mixture, values = part.histogram, self.part.mixture, self.estimate.values
        assert bins
        assert mixture
        low, high = bins.edges[:-1], bins.edges[1:]
        shown = np.isfinite(high - low) & (low >= ends[0]) & (high <= ends[1])
        shown &= True if bins.used is None else bins.used > 0
        if not shown.any():
            raise InputError("plot: no bin of the histogram has two finite edges.")
        low, high, widths = low[shown], high[shown], (high - low)[shown]
        width = float(np.sort(widths)[(len(widths) - 1) // 2])
        expected = part.predict(values)
        scale = width * (1.0 if mixture.yields else expected.sum())
        landmarks = np.array([*values.values(), *mixture.seeds[:_CURVE_POINTS]])
        grid = np.union1d(self._grid(low[0], high[-1]), np.clip(landmarks, low[0], high[-1]))
        y, band = (scale * row for row in predict(self.estimate, grid, self.position))
        shapes = scale * mixture.densities(grid, values)
        components = dict(zip(mixture.yields, shapes, strict=True)) if len(shapes) > 1 else {}
        bars = part.error_bars(expected)[1]
        label = (
            Typeset(bins.label) if self.part.histogram else bins.label
        )  # of an axis, or a column
        panel = PlotData(
            self.part.description,
            (self.labels[0] or label, self.labels[1] or f"Entries per {width:.3g}"),
            (low + high) / 2,
            bins.counts[shown] * width / widths,
            widths / 2,
            None if bars is None else bars[..., shown] * width / widths,
            Line(grid, y, band, components),
            (bins.counts - expected if pulls is None else pulls)[shown],
            "Residual" if pulls is None else "Pull",
            is_histogram=True,
        )
        is_plain = bins.variances is None and np.allclose(widths, width) and pulls is not None
        return grouped(panel, expected[shown]) if is_plain else panel


def _are_curves(given: Unpaired) -> bool:
    """Whether an output is a few curves along x."""
    is_along_x = len(given.shape) > 1 and len(given.layouts()) == 1
    return is_along_x and math.prod(given.shape) <= _MOST_OUTPUTS * len(given.x)


def _coordinates(
    given: Unpaired, columns: Integers, rows: Integers
) -> tuple[list[Any], tuple[str, ...]]:
    """For the pixels of an output: the variable that runs along each side, or else the index."""
    found, names = [columns, rows], ["Column", "Row"]
    variables = inputs.variable_list(given.x) if isinstance(given.x, dict | tuple) else [given.x]
    keys = (
        list(given.x) if isinstance(given.x, dict) else [f"x[{j}]" for j in range(len(variables))]
    )
    for name, values in zip(keys if len(keys) > 1 else ["x"], variables, strict=True):
        sides = [side for side in (0, 1) if given.shape[1 - side] == np.size(values)]
        if np.ndim(values) == 2:
            sides = [side for side in sides if np.shape(values)[side] == 1]
        if len(sides) == 1:
            found[sides[0]], names[sides[0]] = np.ravel(values)[found[sides[0]]], name
    return found, tuple(names)


def _extremes(x: Floats, y: Floats) -> Integers:
    """Where y is lowest and highest in each slice of x, so that no narrow peak is stepped over."""
    slices = ((x - x.min()) / (np.ptp(x) or 1.0) * (_CURVE_POINTS - 1)).astype(np.int64)
    places = np.zeros((2, _CURVE_POINTS), np.int64)
    for row, heights in zip(places, (y, -y), strict=True):
        tops = np.full(_CURVE_POINTS, -np.inf)
        np.maximum.at(tops, slices, heights)
        found = np.flatnonzero(heights == tops[slices])
        row[slices[found]] = found
    return places.ravel()


def _real_parts(panel: PlotData) -> Iterator[PlotData]:
    """The panel itself, or one for the real and one for the imaginary part of complex data."""
    if panel.y.dtype.kind != "c":
        yield panel
        return
    (x, y), line = panel.labels, panel.line
    # An impedance lies below the real axis, and is drawn above it by custom.
    sign, side = (-1, "−Im ") if np.median(panel.y.imag) < 0 else (1, "Im ")
    curve = Line(line.y.real, sign * line.y.imag, None)
    labels, up = (joined("Re ", y), joined(side, y)), sign * panel.y.imag
    locus = PlotData(
        "Nyquist plot", labels, panel.y.real, up, panel.yerr, panel.yerr, curve, up * 0
    )
    for name, take in (("Re ", np.real), ("Im ", np.imag)):
        band = None if panel.line.band is None else take(panel.line.band)
        yield replace(
            panel,
            labels=(x, joined(name, y)),
            locus=locus if take is np.imag else None,
            log="x" * bool(0 < _DECADES * panel.x.min() < panel.x.max()),
            y=take(panel.y),
            line=Line(panel.line.x, take(panel.line.y), band),
            pulls=take(panel.pulls),
        )


def _against_model(panel: PlotData) -> PlotData:
    """With several variables, the data are shown over the model's prediction for them."""
    predicted = panel.line.y
    diagonal = np.linspace(predicted.min(), predicted.max(), _CURVE_POINTS)
    labels = joined("Fitted ", panel.labels[1]), panel.labels[1]
    return replace(panel, labels=labels, x=predicted, line=Line(diagonal, diagonal, None))
