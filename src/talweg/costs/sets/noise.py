"""Random errors of unit variance, and those of a measurement's sources of uncertainty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Floats
from talweg.costs.sets.normal import standard_normal
from talweg.data.noise import Noise

Random = np.random.Generator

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

    relative: "Errors | None" = None
    """Those relative errors."""

    @classmethod
    def of(cls, sources: Sequence[Noise], predicted: Floats, distribution: str) -> "Errors":
        count, independent, mixed = len(predicted), [], []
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
            if source.is_dense:
                mixed.append(_root(source.covariance(count, scale)))
                continue
            if source.correlation < 1:
                independent.append(size * math.sqrt(1 - source.correlation))
            if source.correlation > 0:
                mixed.append(np.ones((1, count)) * size * math.sqrt(source.correlation))
        return cls(count, distribution, tuple(independent), tuple(mixed))

    def around(self, centre: Floats, random: Random, sets: int) -> Floats:
        """A row for each data set, in a new array."""
        draw, total = DISTRIBUTIONS[self.distribution], centre
        if self.relative is not None:
            total = self.relative.around(centre, random, sets)
            for gain in self.gains:
                total *= 1 + draw(random, (sets, 1)) * gain
        for size in self.independent:
            errors = draw(random, (sets, self.count))
            errors *= size
            total = np.add(errors, total, out=errors)
        for root in self.mixed:
            total = total + draw(random, (sets, len(root))) @ root
        return total if total.ndim > 1 else np.tile(total, (sets, 1))


def _root(covariance: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.cholesky(covariance).T, float)
    except np.linalg.LinAlgError:  # one source among several may well be singular
        scales = np.sqrt(np.diagonal(covariance))
        scales[scales == 0] = 1.0
        values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
        return (vectors * np.sqrt(np.maximum(values, 0.0))).T * scales  # type: ignore[no-any-return]
