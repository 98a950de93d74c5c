"""What a plot of a fit shows, as plain arrays: one panel for each set of data."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.costs.binned import Binned
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.mixture import Mixture
from talweg.costs.unbinned import Unbinned
from talweg.data import inputs
from talweg.data.noise import Noise
from talweg.data.weighted_bins import Weighting
from talweg.errors import InputError
from talweg.fitting.confidence import ONE_SIGMA
from talweg.fitting.estimate import Estimate
from talweg.inference.propagation import predict

# Choices: about one point of a curve for each pixel, and bins that can still be told apart.
_CURVE_POINTS = 1000
_FEWEST_BINS, _MOST_BINS = 8, 100
# Choices: a bin is integrated in pieces that each hold a small share of the events.
_PIECES, _NODES_IN_A_PIECE = 200, 16
# A choice: an open range is drawn up to so many interquartile ranges beyond the quartiles.
_FENCE = 10


@dataclass(frozen=True)
class Line:
    """The fitted model, with its standard deviation and the shapes that it is the sum of."""

    x: Floats
    y: Floats
    band: Floats | None
    components: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class PlotData:
    """Data, the model through them, and what is left."""

    title: str
    labels: tuple[str, str]
    x: Floats
    y: Floats
    xerr: Floats | None
    yerr: Floats | None
    """One row, or the rows below and above."""
    line: Line
    pulls: Floats
    pull_label: str = "Pull"
    """``"Residual"`` if they are in the unit of y."""
    is_histogram: bool = False
    beyond: int = 0
    """The number of events outside the bins."""


def panels(estimate: Estimate, labels: tuple[str, str] | None, log_x: bool) -> list[PlotData]:
    """A label that is empty or not given comes from the data."""
    found: list[PlotData] = []
    with np.errstate(all="ignore"):
        for position, part in enumerate(estimate.problem.parts):
            view = _View(estimate, position, labels or ("", ""), log_x)
            if isinstance(part, Curve):
                found += view.of_points(part)
            elif isinstance(part, Binned):
                found.append(view.of_bins(part))
            elif isinstance(part, Unbinned):
                found.append(view.of_events(part))
    return found


class _View:
    """One part of a fit."""

    def __init__(
        self, estimate: Estimate, position: int, labels: tuple[str, str], log_x: bool
    ) -> None:
        self.estimate, self.position, self.labels, self.log_x = estimate, position, labels, log_x
        problem = estimate.problem
        self.title, expression = problem.parts[position].description, problem.expressions[position]
        self.expected, self.pulls = (
            np.zeros(0)
            if node is None or expression.pulls is None
            else problem.column(node, expression.terms[0].axis, estimate.point)
            for node in (expression.expected, expression.pulls)
        )

    def of_points(self, part: Curve) -> Iterator[PlotData]:
        y, (x, *others) = part.points.y, inputs.variable_list(part.points.x)
        labels = self.labels[0] or part.points.labels[0], self.labels[1] or part.points.labels[1]
        expected, pulls, pull_label = self.expected, self.pulls, "Pull"
        if y.dtype.kind == "c":
            expected = expected[: len(y)] + 1j * expected[len(y) :]
        if isinstance(part, LeastSquares):
            xerr, yerr = _total(part.xerr, expected), _total(part.yerr, expected)
            if part.scatter_unknown:
                pulls, pull_label = y - expected, "Residual"
            elif any(each.is_dense or each.correlation for each in (*part.xerr, *part.yerr)):
                pull_label = "Pull (decorr.)"
        else:
            xerr, yerr = None, _poisson_bars(y)
        if y.dtype.kind == "c" and pulls.dtype.kind != "c":
            pulls = pulls[: len(y)] + 1j * pulls[len(y) :]
        line = Line(x, expected, None) if others else self._curve(x, expected)
        whole = PlotData(self.title, labels, x, y, xerr, yerr, line, pulls, pull_label)
        for panel in _real_parts(whole):
            yield _against_model(panel) if others else panel

    def _grid(self, low: float, high: float) -> Floats:
        space = np.geomspace if self.log_x and low > 0 else np.linspace
        return space(low, high, _CURVE_POINTS)

    def _curve(self, x: Floats, expected: Floats) -> Line:
        """Also at some of the data, which may crowd where the model changes fast."""
        if self.log_x and x.min() <= 0 < x.max():
            grid = self._grid(x[x > 0].min(), x.max())
            with suppress(InputError):
                return Line(grid, *predict(self.estimate, grid, self.position))
        low, high = x.min(), x.max()
        margin = 0.0 if low < high else 0.05 * (abs(low) or 1.0)  # or a mean would be no line
        even, extremes = self._grid(low - margin, high + margin), _extremes(x, expected.real)
        grid = np.unique(np.concatenate([even, x[:: len(x) // _CURVE_POINTS + 1], x[extremes]]))
        try:
            return Line(grid, *predict(self.estimate, grid, self.position))
        except InputError:  # the model is known at the fitted points only
            kept = np.union1d(np.arange(0, len(x), len(x) // (10 * _CURVE_POINTS) + 1), extremes)
            order = kept[np.argsort(x[kept])]
            band = (
                predict(self.estimate, x, self.position)[1] if expected.dtype.kind != "c" else None
            )
            return Line(x[order], expected[order], None if band is None else band[order])

    def of_bins(self, part: Binned) -> PlotData:
        shown = np.isfinite(np.diff(part.edges)) & (True if part.used is None else part.used > 0)
        scale = 1.0 if part.yields else float(self.expected.sum())
        bins = part.edges[:-1], part.edges[1:], part.counts, self.pulls
        variances = None if part.variances is None else part.variances[shown]
        low, high, counts, pulls = (column[shown] for column in bins)
        return self._histogram(part, part.label, (low, high), counts, variances, pulls, scale)

    def of_events(self, part: Unbinned) -> PlotData:
        """The bins serve the eye alone; the fit knows nothing of them."""
        some = np.sort(part.events[:: len(part.events) // (100 * _PIECES) + 1])
        edges = self._edges(part, some)
        counts = np.histogram(part.events, edges, weights=part.weights)[0]
        scale = 1.0 if part.yields else part.total
        expected = scale * self._integrals(part, edges, some[:: len(some) // _PIECES + 1])
        variances, offset, scales = None, 0.0, np.ones(1)
        if part.weights is not None:
            variances = np.histogram(part.events, edges, weights=part.weights**2)[0]
            offset, _, scales, _ = Weighting.of(counts, variances)
        n, mu = (counts + offset) * scales, (expected + offset) * scales
        deviance = 2 * (mu - n + np.where(n > 0, n * np.log(n / mu), 0.0))
        pulls = np.sign(n - mu) * np.sqrt(np.maximum(deviance, 0.0))
        sides = edges[:-1], edges[1:]
        panel = self._histogram(part, part.label, sides, 1.0 * counts, variances, pulls, scale)
        beyond = np.count_nonzero((part.events < edges[0]) | (part.events > edges[-1]))
        return replace(panel, beyond=int(beyond))

    def _edges(self, part: Unbinned, some: Floats) -> Floats:
        """Even on the axis that shows them, and of a round width where the range allows."""
        events, some = (part.events, some) if part.size else (part.seeds, part.seeds)
        ends = np.where(np.isfinite(part.edges), part.edges, (events.min(), events.max()))
        count = int(np.clip(3 * part.size ** (1 / 3), _FEWEST_BINS, _MOST_BINS))
        if self.log_x and len(positive := part.events[part.events > 0]):
            low = ends[0] if ends[0] > 0 else positive.min()
            if low < ends[1]:
                return np.geomspace(low, ends[1], count + 1)
        lower, upper = np.quantile(some, (0.25, 0.75))
        reach = _FENCE * (upper - lower) or np.inf
        ends = np.where(np.isfinite(part.edges), ends, np.clip(ends, lower - reach, upper + reach))
        if np.isfinite(part.edges).all():
            near = sorted(
                range(count - count // 4, count + count // 4), key=lambda n: abs(n - count)
            )
            count = min(
                near, key=lambda n: len(f"{np.ptp(ends) / n:.5e}".split("e")[0].rstrip("0"))
            )
        return np.histogram_bin_edges([], count, tuple(ends))

    def _integrals(self, part: Unbinned, edges: Floats, marks: Floats) -> Floats:
        """Cut at ``marks`` too, which crowd in a peak however narrow it is beside its bin."""
        cuts = np.union1d(edges, np.clip(marks, edges[0], edges[-1]))
        nodes, shares = np.polynomial.legendre.leggauss(_NODES_IN_A_PIECE)
        halves = np.diff(cuts) / 2
        places = cuts[:-1, None] + halves[:, None] * (nodes + 1)
        density = part.densities(places.ravel(), self.estimate.values).sum(axis=0)
        pieces = halves * (density.reshape(places.shape) @ shares)
        return np.add.reduceat(pieces, np.searchsorted(cuts, edges[:-1]))

    def _histogram(
        self,
        part: Mixture,
        label: str,
        sides: tuple[Floats, Floats],
        counts: Floats,
        variances: Floats | None,
        pulls: Floats,
        scale: float,
    ) -> PlotData:
        """Uneven bins are all scaled to one width, so that a smooth curve can run through them."""
        low, high = sides
        if not len(low):
            raise InputError("plot: no bin of the histogram has two finite edges.")
        widths = high - low
        width = float(np.sort(widths)[(len(widths) - 1) // 2])
        landmarks = np.array([*self.estimate.values.values(), *part.seeds[:_CURVE_POINTS]])
        grid = np.union1d(self._grid(low[0], high[-1]), np.clip(landmarks, low[0], high[-1]))
        y, band = (scale * width * row for row in predict(self.estimate, grid, self.position))
        shapes = scale * width * part.densities(grid, self.estimate.values)
        components = dict(zip(part.yields, shapes, strict=True)) if len(shapes) > 1 else {}
        bars = _poisson_bars(counts) if variances is None else np.sqrt(variances)
        return PlotData(
            self.title,
            (self.labels[0] or label, self.labels[1] or f"Entries per {width:.3g}"),
            (low + high) / 2,
            counts * width / widths,
            widths / 2,
            bars * width / widths,
            Line(grid, y, band, components),
            pulls,
            is_histogram=True,
        )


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


def _total(sources: tuple[Noise, ...], expected: Floats) -> Floats | None:
    """The standard deviation of each point, from all sources."""
    variances = np.zeros(len(expected))
    for source in sources:
        own = source.variances
        variances += own * abs(expected) ** 2 if source.relative else own
    return np.sqrt(variances) if sources else None


def _poisson_bars(counts: Floats) -> Floats:
    """The arms of Garwood's (1936) interval, which unlike sqrt(n) holds for an empty bin."""
    from scipy.special import gammaincinv

    distinct, places = np.unique(counts, return_inverse=True)
    low = np.where(distinct > 0, gammaincinv(distinct, (1 - ONE_SIGMA) / 2), 0.0)
    high = gammaincinv(distinct + 1, (1 + ONE_SIGMA) / 2)
    return np.array([distinct - low, high - distinct])[:, places]


def _real_parts(panel: PlotData) -> Iterator[PlotData]:
    if panel.y.dtype.kind != "c":
        yield panel
        return
    for name, take in (("Re", np.real), ("Im", np.imag)):
        band = None if panel.line.band is None else take(panel.line.band)
        yield replace(
            panel,
            labels=(panel.labels[0], f"{name} {panel.labels[1]}"),
            y=take(panel.y),
            line=Line(panel.line.x, take(panel.line.y), band),
            pulls=take(panel.pulls),
        )


def _against_model(panel: PlotData) -> PlotData:
    """With several variables, the data are shown over the model's prediction for them."""
    predicted = panel.line.y
    diagonal = np.linspace(predicted.min(), predicted.max(), _CURVE_POINTS)
    labels = f"Fitted {panel.labels[1]}", panel.labels[1]
    return replace(panel, labels=labels, x=predicted, line=Line(diagonal, diagonal, None))
