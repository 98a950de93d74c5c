"""Warm starts: the minima of a few pilot fits serve the other data sets as start values.

A search takes ten thousand times as long as a fit in the compiled loop. So only the pilots are
searched, and each other data set begins at the pilots' minima that suit it best. A fit that then
fails the acceptance test is made again on its own, with a search. If a warm start takes any pilot
to a worse minimum that passes the test, none is used.

The starts are chosen before the work is shared out, so no result depends on how that is done.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting import driver
from talweg.fitting.acceptance import is_vital
from talweg.fitting.local_fit import Options, fit_from
from talweg.kernel import switch
from talweg.problem.setup import Setup
from talweg.studies import table
from talweg.studies.acceptance import AcceptanceTest
from talweg.studies.block import Block
from talweg.studies.fitter import Fitter, Outcome, blank, completed, guarded, outcome
from talweg.studies.loop import CompiledLoop, Data
from talweg.studies.stacked import Stacked
from talweg.studies.table import Rows

# These are choices: the pilot fits, the data sets among which further starts are sought, the most
# starts, and how many of them one data set tries.
_PILOTS, _SAMPLE, _MOST_STARTS, _ATTEMPTS = 9, 256, 40, 3
# In chi2: a minimum that is higher by less is as good.
_AS_GOOD = 0.5

WarmStart = Mapping[str, float]


@dataclass(frozen=True)
class WarmFitter:
    """Fits the user's data sets. With no warm starts, each is fitted on its own."""

    fitter: Fitter
    acceptance: AcceptanceTest
    warm_starts: tuple[WarmStart, ...]
    """Values for the parameters that have no start, which may be none."""

    @classmethod
    def of(cls, setup: Setup, options: Options, source: Stacked) -> WarmFitter:
        pilots = _evenly_spaced(source, _PILOTS)
        fitted = [
            guarded(lambda block, row: _pilot_fit(block.setup(setup, row), options), pilots, row)
            for row in range(pilots.count)
        ]
        sound = [numbers for status, numbers, _ in fitted if status <= table.AT_BOUND]
        known = {*setup.starts, *pilots.starts} - setup.suggested | source.starts.keys()
        missing = [name for name in setup.free if name not in known]
        missing = missing if missing and driver.needs_search(setup) else []
        near = {name: sound[0]["value", name] for name in setup.free} if sound else setup.filled()
        fitter = Fitter(setup, options, pilots, near, source.count, measured=True)
        rows = blank([*fitter.keys, "minimum"], pilots.count)
        for row, each in enumerate(fitted):
            rows.set(row, *each)
        vital = [
            name
            for j, name in enumerate(fitter.problem.free)
            if is_vital(fitter.problem, fitter.near, j)
        ]
        acceptance = AcceptanceTest.of(rows, pilots, vital, bool(missing))
        if not missing:
            return cls(fitter, acceptance, ({},))
        # What follows each data set's own total is a better start than another's value.
        missing = [name for name in missing if name not in pilots.starts]
        warm_starts = tuple({name: numbers["value", name] for name in missing} for numbers in sound)
        if source.count > _PILOTS and len(warm_starts) > 1:
            for tried in (acceptance, acceptance.stricter(rows, vital)):
                batch = cls(fitter, tried, warm_starts)
                if not batch._misleads(pilots, rows):
                    sample = _evenly_spaced(source, _SAMPLE)
                    return batch._with_more_starts(sample) if fitter.loop else batch
        return cls(fitter, acceptance, ())

    @property
    def is_compiled(self) -> bool:
        return self.fitter.is_compiled and bool(self.warm_starts)

    def rows(self, block: Block, deadline: float) -> Rows:
        rows, good = self._warm_fits(block, deadline)
        return completed(rows, block, np.flatnonzero(~good), self.fitter.alone, deadline)

    def _misleads(self, pilots: Block, fitted: Rows) -> bool:
        """Whether one pilot's minimum leads another to a worse one, which is then accepted."""
        lowest = fitted.columns["minimum"]
        unit = lowest / fitted.columns["ndf"] if self.fitter.problem.scaled_afterwards else 1.0
        for warm_start in self.warm_starts if self.fitter.loop else self.warm_starts[:1]:
            rows, good = replace(self, warm_starts=(warm_start,))._warm_fits(pilots, math.inf)
            reached = rows.columns["minimum" if "minimum" in rows.columns else "chi2"]
            if (good & (reached > lowest + _AS_GOOD * unit + 1e-9 * abs(lowest))).any():
                return True
        return False

    def _with_more_starts(self, sample: Block) -> WarmFitter:
        """Search those of some data sets that no start suits, and add their minima as starts."""
        batch, searched = self, ~sample.regular(len(self.fitter.setup.free))
        for _ in range(_MOST_STARTS - len(self.warm_starts)):
            unsuited = np.flatnonzero(~(batch._warm_fits(sample, math.inf)[1] | searched))
            if len(unsuited) < 2:
                break
            row = int(unsuited[len(unsuited) // 2])
            searched[row] = True
            status, numbers, _message = guarded(self.fitter.alone, sample, row)
            if status <= table.AT_BOUND:
                warm_start = {name: numbers["value", name] for name in self.warm_starts[0]}
                batch = replace(batch, warm_starts=(*batch.warm_starts, warm_start))
        return batch

    def _warm_fits(self, block: Block, deadline: float) -> tuple[Rows, Flags]:
        """The fits that take no search, and which of them stand."""
        fitter, loop = self.fitter, self.fitter.loop
        rows, good = blank(fitter.keys, block.count), np.zeros(block.count, bool)
        if not self.warm_starts or (loop is None and not self.warm_starts[0]):
            return rows, good
        if loop is None:
            rows = completed(rows, block, range(block.count), self._from_warm_start, deadline)
            return rows, self.acceptance.passes(rows, block)
        data = loop.data(block, len(fitter.problem.free))
        for attempt, (points, wanted) in enumerate(self._attempts(loop, block, data)):
            if not (wanted & ~good).any():
                continue
            minima = loop.minimise(data, points, fitter.options, wanted & ~good)
            found, stands = fitter.read(block, data, minima)
            stands &= self.acceptance.passes(found, block)
            rows = found.where(stands, rows) if attempt else found
            good |= stands
            if (good | ~data.regular).all():
                break
        return rows, good

    def _attempts(
        self, loop: CompiledLoop, block: Block, data: Data
    ) -> Iterator[tuple[Floats, Flags]]:
        """Starts, which the caller turns into minima, and the data sets that they are meant for.

        A width fits as well with either sign, so a minimum with the wrong one is mirrored.
        """
        for points in self._starts(loop, block, data):
            yield points, data.regular
            mirrored = np.zeros(block.count, bool)
            for name in self.acceptance.signs.keys() & self.warm_starts[0].keys():
                j = loop.problem.free.index(name)
                wrong = points[:, j] * self.acceptance.signs[name] < 0
                points[wrong, j] = np.clip(-points[wrong, j], *loop.problem.bounds.of(j))
                mirrored |= wrong
            yield points, mirrored

    def _starts(self, loop: CompiledLoop, block: Block, data: Data) -> list[Floats]:
        """For each attempt, a start for every data set: the warm starts of lowest cost."""
        problem, fitter = loop.problem, self.fitter
        given = {**problem.values(fitter.near), **fitter.setup.starts}
        points = np.array(
            [loop.starts(block, problem.point({**given, **each})) for each in self.warm_starts]
        )
        if len(points) == 1 and not self.warm_starts[0]:
            return [points[0]]
        # Amplitudes and offsets differ most between data sets, and are found in one step.
        linear = [j for j in problem.linear if problem.free[j] in self.warm_starts[0]]
        held = [j for j in range(len(problem.free)) if j not in linear]
        costs = np.empty(points.shape[:2])
        for start, cost in zip(points, costs, strict=True):
            if linear and not any(problem.free[j] in block.starts for j in held):
                box = problem.bounds.fixing(held, start[0, held])
                loop.minimise(data, start, Options(1.0, 1), bounds=box)
            cost[:] = loop.quadratics(data, start, data.regular).value
        order = np.argsort(costs, axis=0, kind="stable")[:_ATTEMPTS]
        return [points[choice, np.arange(block.count)] for choice in order]

    def _from_warm_start(self, block: Block, row: int) -> Outcome:
        setup = block.setup(self.fitter.setup, row)
        values = {**setup.filled(), **self.warm_starts[0]}
        return outcome(fit_from(setup, values, self.fitter.options))


@switch.unhurried()
def _pilot_fit(setup: Setup, options: Options) -> Outcome:
    return outcome(driver.fit(setup, options))


def _evenly_spaced(source: Stacked, most: int) -> Block:
    """So many data sets, from the first to the last."""
    rows = np.unique(np.linspace(0, source.count - 1, most).astype(np.int64))
    return source.chosen(rows, len(rows)).block()
