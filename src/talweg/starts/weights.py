"""Fixed errors that stand in for a cost's own, and histograms that stand in for events."""

import numpy as np

from talweg.arrays import Floats
from talweg.costs.binned import Binned
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.mixture import Mixture
from talweg.costs.unbinned import Unbinned
from talweg.data.inputs import frozen, variable_list
from talweg.data.noise import Noise
from talweg.starts.details import around_clusters

_MOST_BINS_FOR_EVENTS = 160
# The median of |z| for a standard normal z.
_MEDIAN_DEVIATION = 0.6745


def errors_of(part: Curve) -> tuple[Floats, bool]:
    """An error for each point that no parameter changes, and whether it is the true one."""
    y, x = part.points.y, variable_list(part.points.x)[0]
    if not isinstance(part, LeastSquares):
        return count_errors(y, np.ones(len(y))), True
    if part.scatter_unknown:
        errors = np.full(len(y), _scatter(y))
    else:
        slope = np.std(y) / (np.std(x) or 1.0) if part.xerr else 0.0
        level = np.maximum(abs(y), 1e-6 * np.median(abs(y))) if _any_relative(part) else 1.0
        variances = [_variance(source, level if source.relative else 1.0) for source in part.yerr]
        variances += [_variance(source, slope) for source in part.xerr]
        errors = np.sqrt(sum(variances, np.zeros(len(y))))
        errors[errors == 0] = errors.max() or 1.0
    if part.loss != "square":
        return errors * _outlier_factors(x, y, errors), False
    plain = not any(source.is_dense or source.correlation for source in part.yerr)
    return errors, plain and bool(part.yerr) and not part.xerr


def _any_relative(part: LeastSquares) -> bool:
    return any(source.relative for source in part.yerr)


def _variance(source: Noise, scale: Floats | float) -> Floats:
    """Without the part that all points share, which does not blur a feature."""
    return source.variances * np.square(scale) * (1 - max(source.correlation, 0.0))


def _scatter(y: Floats) -> float:
    """A rough size of the noise, so that parts in different units weigh alike."""
    bends = abs(np.diff(y[:10_000], 2)) if len(y) > 2 else np.zeros(1)
    middle = np.sort(bends)[len(bends) // 2] / (_MEDIAN_DEVIATION * 6**0.5)
    return float(max(middle, 1e-6 * np.ptp(y)) or abs(y[0]) or 1.0)


def _outlier_factors(x: Floats, y: Floats, errors: Floats) -> Floats:
    """Widen the error of a point that is far from the median of its neighbours."""
    order = np.argsort(x)
    padded = np.pad(y[order], 3, mode="reflect")
    medians = np.median(np.lib.stride_tricks.sliding_window_view(padded, 7), axis=1)
    distances = np.empty(len(y))
    distances[order] = abs(y[order] - medians) / errors[order]
    typical = max(float(np.quantile(distances, 0.7)), 1.0)
    return 1 + (distances / (4 * typical)) ** 2


def count_errors(counts: Floats, widths: Floats) -> Floats:
    """Poisson errors, steadied by the neighbours so that low counts do not pull the fit down."""
    density = np.pad(np.maximum(counts, 0.0) / widths, 1, mode="edge")
    around = np.sqrt((density[:-2] * widths + 0.5) * (density[2:] * widths + 0.5))
    return np.sqrt((np.maximum(counts, 0.0) + around) / 2 + 0.25)  # type: ignore[no-any-return]


def finite_edges(edges: Floats) -> Floats:
    """With an endless outer bin as wide as the others are on average."""
    inner = edges[np.isfinite(edges)]
    width = float(np.ptp(inner)) / len(inner) or 1.0
    return np.clip(edges, inner[0] - width, inner[-1] + width)


def as_histogram(part: Mixture, most_bins: int) -> Binned:
    """The same shapes on a histogram of moderate size."""
    if isinstance(part, Binned):
        if len(part.counts) <= most_bins or part.used is not None or part.weighting:
            return _without_masks(part)
        cuts = np.arange(most_bins + 1) * len(part.counts) // most_bins
        counts, edges = np.add.reduceat(part.counts, cuts[:-1]), part.edges[cuts]
    else:
        assert isinstance(part, Unbinned)
        edges = _edges_for(part)
        counts = np.maximum(np.histogram(part.events, edges, weights=part.weights)[0], 0.0)
    shapes = dict(zip(part.yields, part.shapes, strict=True)) if part.yields else part.shapes[0]
    histogram = Binned(shapes, np.ones(len(counts)), edges)
    return histogram.replaced(counts=frozen(counts), total=part.total)


def _without_masks(part: Binned) -> Binned:
    """A masked bin has the scale 0, which would be an infinite error."""
    return part if part.used is None else part.replaced(used=frozen(np.maximum(part.used, 1e-12)))


def _edges_for(part: Unbinned) -> Floats:
    """Halfway between bins of equal width and of equal content: fine at peaks, and never empty."""
    ordered = np.sort(part.events)
    events = ordered[:: len(ordered) // 20_000 + 1]
    count = int(np.clip(2 * len(part.events) ** 0.5, 8, _MOST_BINS_FOR_EVENTS))
    low, high = np.where(np.isfinite(part.edges), part.edges, events[[0, -1]])
    high = high if high > low else low + 1.0
    places = np.concatenate([[low], events, [high]])
    shares = (places - low) / (high - low) + np.linspace(0, 1, len(places))
    inner = np.interp(np.linspace(0, 2, count + 1)[1:-1], shares, places)
    finer = around_clusters(ordered, 4 * len(ordered) // count)
    inner = np.sort(np.append(inner, finer[(low < finer) & (finer < high)]))
    edges = np.concatenate([part.edges[:1], inner, part.edges[1:]])
    return edges[np.append(True, np.diff(edges) > 0)]  # type: ignore[no-any-return]
