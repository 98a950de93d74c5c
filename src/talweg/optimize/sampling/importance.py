"""Importance sampling: independent draws from a proposal q, each weighted by exp(-F) / q.

The mean weight is the integral of exp(-F). The proposal is that of the jumps of some Markov
chains after their warm-up, with a wider one mixed in that keeps the weights bounded in the tails
(Hesterberg, Technometrics 37, 185, 1995).
"""

import math
from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.errors import FitError
from talweg.kernel import switch
from talweg.kernel.jittable import jittable, variant
from talweg.optimize.sampling.diagnostics import mixing, tail_index
from talweg.optimize.sampling.metropolis import Chains
from talweg.optimize.sampling.target import Density, Draws, Guess, energy

# Choices, but for the tail index, which is that of Vehtari et al., JMLR 25, 72 (2024).
_WIDE_SHARE = 0.1
_MOST_TRIES = 1000
_HEAVY_TAIL = 0.7
_BATCHES = 8
_SLICE = 1 << 17


@jittable
def _evaluate(density: Density, points: Floats, scratch: Floats, out: Floats) -> None:
    for row in range(len(points)):
        out[row] = energy(density, points[row], scratch)


def importance(density: Density, guess: Guess, n: int, generator: np.random.Generator) -> Draws:
    """n draws at which the density is not zero. Those at which it is count toward the integral."""
    chains = Chains(density, guess, generator)
    pilot = chains.warm_up(ahead=n + 5000)
    near = chains.proposal.jump
    wide = replace(near, roots=2 * near.roots, freedom=1.0)
    points, logarithms, tried, kept = [], [], 0, 0
    while kept < n:
        if tried > _MOST_TRIES * (kept + 100):
            raise FitError("Hardly any draw fell where the density is not zero. Use 'metropolis'.")
        count = min(_SLICE, int(1.1 * (n - kept) * (tried + 1) / (kept + 1)) + 10)
        x, values = near.draw(generator, count), np.empty(count)
        from_wide = np.flatnonzero(generator.random(count) < _WIDE_SHARE)
        x[from_wide] = wide.draw(generator, from_wide.size)
        solver = variant(_evaluate, density.value)
        switch.run(solver, density, x, np.empty(1), values, ahead=5e-6 * n)
        rows = np.flatnonzero(np.isfinite(values))[: n - kept]
        kept += rows.size
        tried += int(rows[-1]) + 1 if kept == n else count
        points.append(x[rows])
        proposal = np.logaddexp(
            near.log_density(x[rows]) + math.log1p(-_WIDE_SHARE),
            wide.log_density(x[rows]) + math.log(_WIDE_SHARE),
        )
        logarithms.append(-values[rows] - proposal)
    x, logarithm = np.concatenate(points), np.concatenate(logarithms)
    weights = np.exp(logarithm - logarithm.max())
    log_integral = float(logarithm.max() + np.log(weights.sum() / tried))
    weights /= weights.sum()
    squares = float(weights @ weights)
    doubts = []
    if (index := tail_index(weights)) > _HEAVY_TAIL:
        doubts.append(
            f"a few draws carry the weight (their tail index is {index:.2g}, above {_HEAVY_TAIL}), "
            "so the errors are too small. The density is far from normal, or has no finite integral"
        )
    elif mixing(pilot)[1].max() > 1.2:
        doubts.append("the chains that shaped the proposal disagreed, so a mode may be missing")
    error = math.sqrt(max(squares - 1 / tried, 0.0))
    return Draws(x, weights, *_quality(x, weights), None, log_integral, error, tuple(doubts))


def _quality(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The effective sample size of each variable, and its R-hat between batches of the draws.

    The size is Kish's 1 / Σ w², or less for a variable whose tails carry the large weights.
    """
    centred = x - weights @ x
    squares, edges = centred**2, np.unique(np.arange(_BATCHES) * len(x) // _BATCHES)
    with np.errstate(all="ignore"):
        variance = weights @ squares
        ess = np.fmin(1 / (weights @ weights), variance / (weights**2 @ squares))
        means = np.add.reduceat(centred.T * weights, edges, 1) / np.add.reduceat(weights, edges)
        rhat = np.sqrt(1 + (means**2).mean(axis=1) / variance)
    return ess, np.nan_to_num(rhat, nan=np.inf, posinf=np.inf)
