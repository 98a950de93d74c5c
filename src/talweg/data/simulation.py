"""Random errors for toys, drawn from a measurement's sources of uncertainty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data import asymmetry
from talweg.data.noise import Noise
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Graph, Node
from talweg.kernel.routine import bind

type Random = np.random.Generator

_THREADS = 1
"""The word of a frame that says how many threads its kernel may start."""


def standard_normal(random: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Box-Muller normal numbers, from a SIMD kernel. They reach 8.5 standard deviations.

    NumPy's own take longer than the fit that follows.
    """
    count, graph = math.prod(shape), Graph()
    uniform = random.random((2, (count + 1) // 2))
    axis = graph.new_axis(uniform.shape[1])
    columns = [graph.column(row, axis) for row in uniform]

    def transform(algebra: Algebra) -> list[Node]:
        u, v = map(algebra.adopt, columns)
        radius: Any = np.sqrt(-2 * np.log(1 - u))
        angle = 2 * math.pi * v
        return [radius * np.cos(angle), radius * np.sin(angle)]

    routine = bind(graph, "normal", transform)
    routine.frame[_THREADS] = 1  # the cores are shared out among blocks of toys
    return routine.at(np.zeros(1))[:count].reshape(shape)


DISTRIBUTIONS: dict[str, Callable[[Random, tuple[int, int]], Floats]] = {
    "normal": standard_normal,
    "uniform": lambda random, shape: random.uniform(-math.sqrt(3), math.sqrt(3), shape),
    "laplace": lambda random, shape: random.laplace(0.0, math.sqrt(0.5), shape),
}


@dataclass(frozen=True)
class Errors:
    """Draws the sum of some sources, each from its own independent numbers of unit variance."""

    count: int
    distribution: str
    independent: tuple[float | Floats, ...]
    mixed: tuple[Floats, ...]
    """For each correlated source, R with R'R as its covariance. A common shift has one row."""

    gains: tuple[Floats, ...] = ()
    """The sizes of calibration errors. Each scales the curve and its relative errors together."""

    relative: Errors | None = None
    """Those relative errors."""

    skewed: tuple[tuple[Any, Any], ...] = ()
    """The size and the skew of each source with unequal bars."""

    @classmethod
    def of(cls, sources: Sequence[Noise], predicted: Floats, distribution: str) -> Errors:
        count, independent, mixed, skewed = len(predicted), [], [], []
        gains = [each for each in sources if each.relative and each.correlation == 1]
        if gains:
            absolute = [each for each in sources if not each.relative]
            scaled = [each for each in sources if each.relative and each.correlation != 1]
            return replace(
                cls.of(absolute, predicted, distribution),
                gains=tuple(each.size * np.ones(count) for each in gains),
                relative=cls.of(scaled, predicted, distribution),
            )
        for source in sources:
            scale = predicted if source.relative else None
            size = source.size if scale is None else source.size * scale
            if source.skew is not None:
                skewed.append((size, source.skew))
                continue
            if source.is_dense:
                mixed.append(_root(source.covariance(count, scale)))
                continue
            if source.correlation < 1:
                independent.append(size * math.sqrt(1 - source.correlation))
            if source.correlation > 0:
                mixed.append(np.ones((1, count)) * size * math.sqrt(source.correlation))
        return cls(count, distribution, tuple(independent), tuple(mixed), skewed=tuple(skewed))

    def around(self, centre: Floats, random: Random, sets: int) -> Floats:
        """``centre`` (count,) plus errors, as a new array (sets, count)."""
        draw, total = DISTRIBUTIONS[self.distribution], centre
        if self.relative is not None:
            total = self.relative.around(centre, random, sets)
            for gain in self.gains:
                total *= 1 + draw(random, (sets, 1)) * gain
        for size in self.independent:
            errors = draw(random, (sets, self.count))
            errors *= size
            total = np.add(errors, total, out=errors)
        for size, skew in self.skewed:
            total = total + size * asymmetry.drawn(draw(random, (sets, self.count)), skew, random)
        for root in self.mixed:
            total = total + draw(random, (sets, len(root))) @ root
        return total if total.ndim > 1 else np.tile(total, (sets, 1))


def draw_points(
    x: Floats, y: Floats, in_x: Errors | None, in_y: Errors, random: Random, sets: int
) -> dict[str, Floats]:
    """Measurements (sets, points) of true values. Each part of a complex y has its own errors."""
    arrays = {"y": in_y.around(y.real, random, sets)}
    if y.dtype.kind == "c":
        arrays["y"] = arrays["y"] + 1j * in_y.around(y.imag, random, sets)
    return arrays if in_x is None else arrays | {"x 0": in_x.around(x, random, sets)}


def draw_residuals(
    predicted: Floats, residuals: Floats, factor: Floats | None, random: Random, sets: int
) -> dict[str, Floats]:
    """The wild bootstrap (Wu, Ann. Statist. 14, 1986): residuals stay in place, with random signs.

    With the Cholesky ``factor`` of a covariance they are whitened ones, which are drawn with
    replacement and correlated again.
    """
    shape = (sets, len(predicted))
    signs = 2.0 * random.integers(2, size=shape) - 1
    if factor is None:
        return {"y": predicted + signs * residuals}
    return {"y": predicted + (signs * random.choice(residuals, shape)) @ factor.T}


def _root(covariance: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.cholesky(covariance).T, float)
    except np.linalg.LinAlgError:  # one source among several may well be singular
        scales = np.sqrt(np.diagonal(covariance))
        scales[scales == 0] = 1.0
        values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
        return (vectors * np.sqrt(np.maximum(values, 0.0))).T * scales  # type: ignore[no-any-return]
