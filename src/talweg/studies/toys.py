"""Repeat an experiment, from the model or from its own data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Experiment, Sum
from talweg.costs.sets.data_sets import DataSets
from talweg.diagnostics.residuals import leverages
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options
from talweg.problem.setup import Setup
from talweg.studies.block import Block, sets_in_block
from talweg.studies.fitter import Fitter


@dataclass(frozen=True)
class Repetitions:
    """The data sets from ``first`` on, of the endless series that a seed stands for.

    Each block has a random stream of its own and is always drawn whole. So a data set depends on
    the seed and its number alone, and a longer run begins with a shorter one.
    """

    experiments: tuple[Experiment, ...]
    seed: int
    count: int
    first: int = 0
    series: int = 0
    """Tells apart the series that one calculation draws from one seed."""

    @property
    def grain(self) -> int:
        return sets_in_block(sum(each.size for each in self.experiments))

    def between(self, first: int, last: int) -> Repetitions:
        return replace(self, first=self.first + first, count=last - first)

    def blocks(self) -> Iterator[Block]:
        grain, end = self.grain, self.first + self.count
        for number in range(self.first // grain, (end - 1) // grain + 1):
            low, high = max(self.first - number * grain, 0), min(end - number * grain, grain)
            parts = (
                DataSets.drawn(each, self._stream(number, j), grain).between(low, high)
                for j, each in enumerate(self.experiments)
            )
            yield Block(high - low, tuple(parts))

    def _stream(self, block: int, part: int) -> np.random.Generator:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.series, block, part))
        return np.random.Generator(np.random.SFC64(sequence))

    def one(self, index: int) -> Block:
        return next(self.between(index, index + 1).blocks())


@dataclass(frozen=True)
class Study:
    """Repeated data sets, and how to fit each."""

    source: Repetitions
    fitter: Fitter
    truth: Mapping[str, float]
    """Of all parameters."""
    errors: Mapping[str, float] = field(default_factory=dict)
    """Those of the fit that gave the truth, if one did."""

    @classmethod
    def of(
        cls,
        setup: Setup,
        options: Options,
        truth: Mapping[str, float],
        source: Repetitions,
        fits: int | None = None,
    ) -> Study:
        """Each fit begins at the setup's start values, or at the truth where it has none."""
        near = {name: truth[name] for name in setup.free}
        cost = Sum(*(each.template for each in source.experiments))
        setup = replace(setup, cost=cost, starts={**near, **setup.starts}, suggested=frozenset())
        fitter = Fitter(setup, options, source.one(0), near, fits or source.count)
        return cls(source, fitter, truth)

    @classmethod
    def around(cls, estimate: Estimate, options: Options, source: Repetitions) -> Study:
        """With a fit's estimates as the truth and the start."""
        setup = replace(estimate.problem.setup, starts={})
        study = cls.of(setup, options, estimate.values, source)
        return replace(study, errors=estimate.errors)

    def refit(self, index: int) -> Estimate:
        return driver.fit(self.source.one(index).setup(self.fitter.setup, 0), self.fitter.options)


def simulated(
    setup: Setup, truth: Mapping[str, float], noise: str, scatters: Sequence[float | None]
) -> tuple[Experiment, ...]:
    return tuple(
        part.simulation(truth, noise, scatter)
        for part, scatter in zip(setup.cost.parts, scatters, strict=True)
    )


def resampled(estimate: Estimate) -> tuple[Experiment, ...]:
    problem = estimate.problem
    if estimate.ndf <= 0 < problem.measurements:
        raise InputError("bootstrap needs more points than free parameters. Use result.toys.")
    return tuple(
        part.resampling(estimate.values, partial(_point_leverages, estimate, j))
        for j, part in enumerate(problem.parts)
    )


def _point_leverages(estimate: Estimate, j: int) -> Floats:
    """For complex data, the mean of a point's two parts."""
    return leverages(estimate, j)[0].reshape(-1, estimate.problem.parts[j].size).mean(axis=0)
