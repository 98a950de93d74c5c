"""Adaptive Metropolis with several chains.

The proposal learns the density's covariance during a warm-up (Haario, Saksman and Tamminen,
Bernoulli 7, 223, 2001) and is then frozen, so the draws that are kept come from a true Markov
chain. Steps of a random walk alternate with jumps to independent draws from a t distribution,
for as large a share as the jumps prove useful. Where the modes and tails are known beforehand, that
is a mixture with components on each, so the chains visit them in the right proportions.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import FitError
from talweg.kernel import switch
from talweg.kernel.jittable import Record, jittable, record, variant
from talweg.optimize.sampling.diagnostics import mixing
from talweg.optimize.sampling.students import StudentMixture, root_of
from talweg.optimize.sampling.target import Density, Draws, Guess, energy
from talweg.optimize.vectors import combine, copy, dot

# Choices.
_WINDOWS, _MOST_WINDOWS = 8, 16
_SLICE = 1 << 14
_LEAST_JUMPS = 5  # in ten steps, where only jumps can lead from mode to mode


@record
class _Accepted(Record):
    """Counts of the accepted steps."""

    walks: int
    jumps: int


class Moves(NamedTuple):
    """The random numbers for some steps of each chain. Axes: chain, step and variable."""

    shifts: Floats
    targets: Floats  # of the jumps, which take some of every ten steps
    thresholds: Floats  # -ln u: the rise of F that a step may make
    means: Floats  # this and the next three are those of the jumps' `StudentMixture`
    whiteners: Floats
    log_peaks: Floats
    freedom: float
    jumps_in_ten: int


@jittable
def _negative_log_proposal(moves: Moves, x: Floats, scratch: Floats) -> float:
    """-ln q(x) for the distribution of the jumps."""
    largest, total = -math.inf, 0.0
    for component in range(len(moves.means)):
        combine(1.0, x, -1.0, moves.means[component], scratch)
        square = 0.0
        for i in range(x.size):
            square += dot(moves.whiteners[component, i], scratch) ** 2
        part = moves.log_peaks[component]
        part -= 0.5 * (moves.freedom + x.size) * math.log1p(square / moves.freedom)
        ratio = math.exp(-abs(part - largest))
        total = total * ratio + 1 if part > largest else total + ratio
        largest = max(largest, part)
    return -largest - math.log(total)


@jittable
def _advance(
    density: Density, moves: Moves, points: Floats, work: Floats, accepted: _Accepted, out: Floats
) -> None:
    """Metropolis–Hastings steps from the (chains, d) points, written to the (chains, steps, d) out.

    A step is accepted with the probability min(1, p_new q_old / p_old q_new).
    """
    trial, scratch, result = work[0], work[1], work[2]
    for chain in range(len(points)):
        x = points[chain]
        value, walks, jumps = energy(density, x, result), 0, 0
        for step in range(out.shape[1]):
            is_jump = step * moves.jumps_in_ten % 10 < moves.jumps_in_ten
            threshold = moves.thresholds[chain, step]
            if is_jump:
                copy(moves.targets[chain, jumps], trial)
                threshold += _negative_log_proposal(moves, trial, scratch) - _negative_log_proposal(
                    moves, x, scratch
                )
                jumps += 1
            else:
                combine(1.0, x, 1.0, moves.shifts[chain, walks], trial)
                walks += 1
            proposed = energy(density, trial, result)
            if proposed - value < threshold and proposed > -math.inf:
                copy(trial, x)
                value = proposed
                accepted.jumps += is_jump
                accepted.walks += not is_jump
            copy(x, out[chain, step])


@dataclass(frozen=True)
class Proposal:
    step: Floats
    """The root of the covariance of a step of the random walk."""
    jump: StudentMixture
    jumps_in_ten: int = 0


class Chains:
    """Markov chains on one density, and where they are."""

    def __init__(self, density: Density, guess: Guess, generator: np.random.Generator) -> None:
        self.density, self.generator = density, generator
        self.points = _scattered(density, guess, generator)
        self.root, self.scale = guess.root, 2.38 / guess.root.shape[0] ** 0.5
        self.shape = guess.shape
        jump = guess.shape or StudentMixture.single(guess.modes[0], self.root, 5.0)
        self.proposal = Proposal(self.scale * self.root, jump, _LEAST_JUMPS if guess.shape else 0)

    def run(self, steps: int, ahead: int = 0) -> tuple[Floats, tuple[float, float]]:
        """The points visited, and the shares of walking steps and of jumps that were accepted."""
        (count, d), proposal, generator = self.points.shape, self.proposal, self.generator
        share, jump = proposal.jumps_in_ten, proposal.jump
        jumps = int(np.count_nonzero(np.arange(steps) * share % 10 < share))
        shifts = generator.standard_normal((count * (steps - jumps), d)) @ proposal.step.T
        moves = Moves(
            shifts.reshape(count, -1, d),
            jump.draw(generator, count * jumps).reshape(count, -1, d),
            generator.standard_exponential((count, steps)),
            jump.means,
            jump.whiteners,
            jump.log_peaks,
            jump.freedom,
            share,
        )
        work, accepted, out = np.zeros((3, d)), _Accepted(), np.empty((count, steps, d))
        solver = variant(_advance, self.density.value)
        switch.run(
            solver, self.density, moves, self.points, work, accepted, out, ahead=1.5e-5 * ahead
        )
        tried = count * np.maximum([steps - jumps, jumps], 1)
        return out, (accepted.walks / tried[0], accepted.jumps / tried[1])

    def warm_up(self, ahead: int) -> Floats:
        """Adapt the proposal in ever longer windows, and return the later draws."""
        count, d = self.points.shape
        steps, windows = 160 / count * max(1.0, d / 3) ** 1.6, []
        for window in range(_MOST_WINDOWS):
            visited, (walked, jumped) = self.run(max(int(steps), 10), ahead)
            windows.append(visited)
            recent = np.concatenate(windows[len(windows) // 2 :], axis=1)
            steady = (self._adapt_mixture if self.shape else self._adapt)(recent, walked)
            share = 1 if window < 2 else int(np.clip(25 * jumped, 1, 8))
            share = max(share, _LEAST_JUMPS) if self.shape else share
            self.proposal = replace(self.proposal, jumps_in_ten=share)
            if window >= _WINDOWS and steady and mixing(recent)[1].max() < 1.05:
                break
            # A window that only found the scale to be wrong need not be followed by a longer one.
            steps *= 1.35 if 0.02 < walked < 0.9 else 1.0
        return recent

    def _adapt(self, recent: Floats, accepted: float) -> bool:
        """Blend the covariance of the draws into the proposal; True if that changed little."""
        d = recent.shape[2]
        if accepted < 0.02:
            self.root = 0.1 * self.root
            self.proposal = replace(self.proposal, step=self.scale * self.root)
            return False
        # In the coordinates that the old root whitens, no unit or correlation costs digits.
        mean = recent.mean(axis=(0, 1))
        white = (recent - mean) @ np.linalg.inv(self.root).T
        centres = white.mean(axis=1)
        flat = (white - centres[:, None]).reshape(-1, d)
        trust = len(flat) * accepted / d / (len(flat) * accepted / d + d)
        within = trust * (flat.T @ flat) / len(flat) + (1 - trust) * np.eye(d)
        if not np.abs(within).max() < 1e100 or not np.abs(mean).max() < 1e100:
            raise FitError(
                "The chains ran off to infinity: exp(-f) has no finite integral. Give bounds."
            )
        overall = self.root @ root_of(within + centres.T @ centres / len(centres))
        self.root = self.root @ root_of(within)
        self._rescale(accepted)
        jump = StudentMixture.single(mean, overall, 4.0 + d)
        self.proposal = replace(self.proposal, step=self.scale * self.root, jump=jump)
        return bool(np.abs(np.log(within.diagonal())).max() < 0.5)

    def _adapt_mixture(self, recent: Floats, accepted: float) -> bool:
        """The jumps learn the whole density, and the walk the shape of its heaviest component."""
        assert self.shape is not None
        draws = recent.reshape(-1, recent.shape[2])
        jump = self.proposal.jump.refitted(draws, 0.3, self.shape.weights)
        self._rescale(accepted)
        step = self.scale * jump.roots[np.argmax(jump.weights)]
        self.proposal = replace(self.proposal, step=step, jump=jump)
        return True

    def _rescale(self, accepted: float) -> None:
        """The best acceptance is 0.44 for one variable and falls toward 0.234."""
        self.scale *= math.exp(1.5 * (accepted - 0.234 - 0.2 / len(self.root)))


def _scattered(density: Density, guess: Guess, generator: np.random.Generator) -> Floats:
    """Starts that are spread more widely than the density, wherever it allows."""
    points, out = guess.modes.copy(), np.empty(1)
    for point in points:
        highest = energy(density, point, out) + 10 + 4 * point.size
        for attempt in range(40):
            trial = point + 2 * 0.8**attempt * guess.root @ generator.standard_normal(point.size)
            # Mirrored, since from a corner of the box few directions lead inside.
            trial = np.where(trial < density.lower, 2 * density.lower - trial, trial)
            trial = np.where(trial > density.upper, 2 * density.upper - trial, trial)
            if -np.inf < energy(density, trial, out) < highest:
                point[:] = trial
                break
    return points


def metropolis(density: Density, guess: Guess, n: int, generator: np.random.Generator) -> Draws:
    """n draws, chain after chain."""
    chains = Chains(density, guess, generator)
    count, d = chains.points.shape
    chains.warm_up(ahead=n + 5000)
    length = -(-n // count)
    draws, accepted = np.empty((count, length, d)), 0.0
    share = chains.proposal.jumps_in_ten / 10
    for done in range(0, length, _SLICE):
        steps = min(_SLICE, length - done)
        draws[:, done : done + steps], (walked, jumped) = chains.run(steps, n)
        accepted += steps / length * ((1 - share) * walked + share * jumped)
    ess, rhat = mixing(draws)
    doubts = []
    # Vehtari et al. (2021) allow four chains 1.01. For the same draws, chance grows with the count.
    allowed = min(1 + 0.0025 * max(count, 4), 1.05)
    if rhat.max() > allowed:
        doubts.append(
            f"the chains disagree (R-hat is {rhat.max():.3f}, above {allowed:g}), as they do if "
            "they are too short, if the density has separate modes, or if it has no finite integral"
        )
    return Draws(
        draws.reshape(-1, d)[:n],
        np.full(n, 1 / n),
        ess,
        rhat,
        float(accepted),
        doubts=tuple(doubts),
    )
