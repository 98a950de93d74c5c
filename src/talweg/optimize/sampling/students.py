"""Mixtures of multivariate t distributions, whose tails are heavier than most densities'."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from talweg.arrays import Floats

# Choices: the draws for each variable that count as much as what a component was before, and the
# share of the weight that stays where it was.
_INERTIA, _KEPT = 40, 0.2


@dataclass(frozen=True)
class StudentMixture:
    means: Floats
    """A row for each component."""
    roots: Floats
    """For each component W, such that W Wᵀ is its scale matrix."""
    weights: Floats
    freedom: float

    @classmethod
    def single(cls, mean: Floats, root: Floats, freedom: float) -> StudentMixture:
        return cls(mean[None, :], root[None, :], np.ones(1), freedom)

    @cached_property
    def whiteners(self) -> Floats:
        return np.ascontiguousarray(np.linalg.inv(self.roots))

    @cached_property
    def log_peaks(self) -> Floats:
        """ln of each component's weight times its density at its mean."""
        d, nu = self.means.shape[1], self.freedom
        constant = math.lgamma((nu + d) / 2) - math.lgamma(nu / 2) - d / 2 * math.log(nu * math.pi)
        return np.asarray(constant + np.log(self.weights) - np.linalg.slogdet(self.roots)[1])

    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        x = generator.standard_normal((count, self.means.shape[1]))
        x *= np.sqrt(self.freedom / generator.chisquare(self.freedom, count))[:, None]
        if len(self.weights) == 1:
            return np.asarray(x @ self.roots[0].T + self.means[0])
        chosen = generator.choice(len(self.weights), count, p=self.weights)
        for component, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            x[chosen == component] = x[chosen == component] @ root.T + mean
        return x

    def log_density(self, x: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(self._log_parts(x)))

    def _log_parts(self, x: Floats) -> Floats:
        """A row for each component: ln of its weight times its density."""
        pairs = zip(self.means, self.whiteners, strict=True)
        squares = np.array([np.square((x - mean) @ w.T).sum(axis=1) for mean, w in pairs])
        power = (self.freedom + x.shape[1]) / 2
        return np.asarray(self.log_peaks[:, None] - power * np.log1p(squares / self.freedom))

    def refitted(self, x: Floats, efficiency: float, first: Floats) -> StudentMixture:
        """One step of expectation-maximisation toward some draws, each worth ``efficiency``.

        A component that few draws belong to hardly moves. It keeps a part of its ``first`` weight,
        so that what the chains have not seen yet is still proposed.
        """
        parts, d = self._log_parts(x), x.shape[1]
        shares = np.exp(parts - np.logaddexp.reduce(parts)) * efficiency
        means, roots = self.means.copy(), self.roots.copy()
        for component, share in enumerate(shares):
            white = (x - means[component]) @ self.whiteners[component].T
            count = share.sum() + _INERTIA * d
            shift = share @ white / count
            scatter = (white.T * share @ white + _INERTIA * d * np.eye(d)) / count
            means[component] += roots[component] @ shift
            roots[component] = roots[component] @ root_of(scatter - np.outer(shift, shift))
        weights = (1 - _KEPT) * shares.sum(axis=1) / shares.sum() + _KEPT * first
        return replace(self, means=means, roots=roots, weights=weights / weights.sum())


def root_of(covariance: Floats) -> Floats:
    """W with W Wᵀ = covariance, which can be inverted."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 1e-14 * values[-1])))
