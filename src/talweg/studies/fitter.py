"""Fit a block: in the compiled loop where that is safe, and else just as a single fit is made."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.diagnostics import diagnosis
from talweg.diagnostics.degeneracy import VAST
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.acceptance import WEAK_YIELD, movable_yields
from talweg.fitting.estimate import Estimate
from talweg.fitting.jumps.breakpoints import has_jumps
from talweg.fitting.local import descend
from talweg.fitting.local_fit import Options
from talweg.inference import goodness
from talweg.kernel import switch
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.studies import table
from talweg.studies.block import Block
from talweg.studies.canonical_form import symmetric_images
from talweg.studies.densities import dipping, negative_probes
from talweg.studies.drivers import Minima
from talweg.studies.loop import CompiledLoop, Data
from talweg.studies.readout import Readout, goodness_columns
from talweg.studies.table import Rows

Outcome = tuple[int, Mapping[Any, float], str]
"""The status of one fit, its numbers and a message."""

# Twice as many quadrature nodes may change the cost, and move the minimum in standard deviations,
# by this much. Beyond so many errors from where they were placed, both sets could miss a peak.
_COST_CHANGE, _SHIFT, _REACH = 1e-3, 1e-4, 6.0

# A data set of so few numbers may well come up again, as small counts do.
_REPEATABLE = 256

# Seconds. A few fits that leave the compiled loop are no reason to compile a second solver.
_PATIENCE = 1.0

# A model need not be safe in threads, and the ordinary path would hold the interpreter anyway.
_one_at_a_time = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_at_a_time._at_fork_reinit)  # type: ignore[attr-defined]


class Fitter:
    """Fits data sets that are like a given block, from values near which all should end.

    ``measured`` data are not simulated ones. A p-value that would mislead is then withheld, where
    toys keep it so as to show how far it misleads.
    """

    def __init__(
        self,
        setup: Setup,
        options: Options,
        like: Block,
        near: Mapping[str, float],
        fits: int,
        measured: bool = False,
    ) -> None:
        self.setup, self.options, self.measured = setup, options, measured
        self.problem = problem = Problem(setup, near)
        self.start = problem.point({**near, **setup.starts})
        self.near = problem.point(near)
        is_smooth = problem.is_opaque or not has_jumps(problem, self.near)
        is_usual = options.method is descend and is_smooth
        self.loop = CompiledLoop.of(problem, like, fits) if is_usual else None
        self.readout = None if self.loop is None else Readout(self.loop, self.near, measured)
        self._probes = None if self.loop is None or measured else negative_probes(problem)
        self._spent, self.finer = 0.0, None
        if self.loop is not None and problem.scope.cuts:
            halved = [np.append(cuts, (cuts[1:] + cuts[:-1]) / 2) for cuts in problem.scope.cuts]
            self.finer = CompiledLoop.of(Problem(setup, near, halved), like, fits)
        self.keys: list[Hashable] = [
            *((column, name) for column in ("value", "error") for name in setup.names),
            *(("chi2", "ndf") if goodness.kind_of(problem) != "nothing" else ()),
            *(("chi2 mean", "chi2 variance") if goodness.has_own_moments(problem) else ()),
            *(() if goodness.chi2_is_minimum(problem) else ("minimum",)),
        ]

    @property
    def is_compiled(self) -> bool:
        return self.loop is not None

    def rows(self, block: Block, deadline: float) -> Rows:
        rows, good = self.in_loop(block)
        return completed(rows, block, np.flatnonzero(~good), self.alone, deadline)

    def in_loop(self, block: Block) -> tuple[Rows, Flags]:
        """The results of the compiled loop, and where they stand."""
        if self.loop is None:
            return blank(self.keys, block.count), np.zeros(block.count, bool)
        data = self.loop.data(block, len(self.problem.free))
        points = self.loop.starts(block, self.start)
        minima = self.loop.minimise(data, points, self.options)
        rows, good = self.read(block, data, minima)
        good &= ~self._astray(data, minima)
        self._mark_flaws(rows, good)
        return rows, good

    def _mark_flaws(self, rows: Rows, good: Flags) -> None:
        """Where a shape has turned negative, the numbers stand but a single fit would warn."""
        if self.loop is None or self._probes is None:
            return
        names = self.setup.names
        suspects = np.flatnonzero(dipping(self._probes, names, rows, good, self.loop.fits))
        with _one_at_a_time:
            for row in suspects.tolist():
                values = {name: rows.columns["value", name][row] for name in names}
                if flaws := [*filter(None, (part.flaw(values) for part in self.problem.parts))]:
                    rows.status[row], rows.messages[row] = table.DOUBTFUL, " ".join(flaws)

    def _astray(self, data: Data, minima: Minima) -> Flags:
        """The fits that began elsewhere and ended above the truth, which a search may mend."""
        assert self.loop is not None
        k = len(self.problem.free)
        if self.problem.conditions or np.array_equal(self.start[:k], self.near[:k]):
            return np.zeros(len(minima.points), bool)
        points = minima.points.copy()
        points[:, :k] = self.near[:k]
        return minima.values > self.loop.quadratics(data, points, minima.converged).value  # type: ignore[no-any-return]

    def read(self, block: Block, data: Data, minima: Minima) -> tuple[Rows, Flags]:
        """The numbers at some minima, and where they stand."""
        assert self.loop is not None
        assert self.readout is not None
        with np.errstate(all="ignore"):
            accurate = self.accurate(block, minima)
            columns, good, at_bound = self.readout.columns(block, data, minima, accurate)
            if self.measured:
                good &= ~self._may_be_doubted(columns)
            good &= ~symmetric_images(self.loop, block, data, minima, columns)
        status = at_bound.astype(np.int8) * np.int8(table.AT_BOUND)
        return Rows({key: columns[key] for key in self.keys}, status), good

    def _may_be_doubted(self, columns: Mapping[Hashable, Floats]) -> Flags:
        """The fits that a single fit would look into: on a plateau, or with a shape lost."""
        problem = self.problem
        limits = dict.fromkeys(() if problem.is_linear else problem.free, VAST)
        limits |= dict.fromkeys(movable_yields(problem), 1 / WEAK_YIELD)
        flags = np.zeros(len(columns["minimum"]), bool)
        for name, limit in limits.items():
            value = abs(columns["value", name])
            flags |= (columns["error", name] > limit * value) & ((value > 0) | (limit != VAST))
        return flags

    def accurate(self, block: Block, minima: Minima, errors: bool = True) -> Flags:
        """The minima at which the quadrature holds: for the cost, or for the errors as well."""
        problem, k, good = self.problem, len(self.problem.free), minima.converged.copy()
        if self.finer is None:
            for row in np.flatnonzero(good) if problem.graph.doubts else ():
                good[row] = problem.is_accurate(minima.points[row])
            return good
        assert self.loop is not None
        coarse, fine = (
            loop.quadratics(loop.data(block), minima.points, good)
            for loop in (self.loop, self.finer)
        )
        change = fine.gradient - coarse.gradient
        shift = np.einsum("ni,nij,nj->n", change, minima.inverses, change) / 2
        good &= (abs(fine.value - coarse.value) < _COST_CHANGE) & (
            (abs(shift) < _SHIFT**2) | (not errors)
        )
        variances = 2 * np.diagonal(minima.inverses, axis1=1, axis2=2)
        close: Any = ((minima.points - self.near)[:, :k] ** 2 <= _REACH**2 * variances).all(axis=1)
        with _one_at_a_time:
            for row in np.flatnonzero(good & (self.measured | ~close)):
                point = minima.points[row]
                good[row] = (close[row] or problem.is_accurate(point)) and not any(
                    part.flaw(problem.values(point)) for part in problem.parts
                )
        return good

    def alone(self, block: Block, row: int) -> Outcome:
        began, is_rare = time.monotonic(), self.loop is not None and self._spent < _PATIENCE
        with switch.unhurried() if is_rare else nullcontext():
            found = outcome(driver.fit(block.setup(self.setup, row), self.options), self.measured)
        self._spent += time.monotonic() - began
        return found


def outcome(estimate: Estimate, measured: bool = True) -> Outcome:
    """One fit as a row. A failed fit gives no numbers, so that none can be used by mistake."""
    alarms = [note for note in diagnosis.alarms(estimate) if note.warns]
    message, found = " ".join(note.message for note in alarms), {note.kind for note in alarms}
    if "failed" in found:
        return table.FAILED, {}, message
    held = estimate.at_bound.any() or any(note.kind == "at-bound" for note in estimate.notes)
    status = table.AT_BOUND if held else table.CONVERGED
    if found:
        status = table.UNDETERMINED if "undetermined" in found else table.DOUBTFUL
    numbers = goodness_columns(goodness.goodness(estimate), measured)
    numbers["minimum"] = estimate.solution.value
    numbers.update({("value", name): value for name, value in estimate.values.items()})
    numbers.update({("error", name): error for name, error in estimate.errors.items()})
    return status, numbers, message


def blank(keys: Iterable[Hashable], count: int) -> Rows:
    return Rows({key: np.full(count, np.nan) for key in keys}, np.zeros(count, np.int8))


def completed(
    rows: Rows,
    block: Block,
    pending: Iterable[int],
    alone: Callable[[Block, int], Outcome],
    deadline: float,
) -> Rows:
    """The rows with the pending ones done one by one, as far as the deadline allows."""
    known: dict[bytes, Outcome] = {}
    for done, row in enumerate(map(int, pending)):
        if done and time.monotonic() > deadline:
            return rows.head(row)
        key = _fingerprint(block, row)
        if not key or key not in known:
            known[key] = guarded(alone, block, row)
        rows.set(row, *known[key])
    return rows


def guarded(alone: Callable[[Block, int], Outcome], block: Block, row: int) -> Outcome:
    try:
        with _one_at_a_time, np.errstate(all="ignore"):
            return alone(block, row)
    except InputError as refusal:
        return table.BAD_INPUT, {}, str(refusal)
    except TypeError, NameError, AttributeError, ImportError, MemoryError:
        raise  # a slip in the model's code or the machine's limit, and not this data set's fault
    except Exception as error:
        return table.FAILED, {}, f"The fit raised {type(error).__name__}: {error}"


def _fingerprint(block: Block, row: int) -> bytes:
    """What tells a small simulated data set from others, and nothing for any other."""
    if any(sets.build for sets in block.parts):
        return b""
    arrays: list[Floats] = [each for sets in block.parts for each in sets.row(row).values()]
    if sum(array.size for array in arrays) > _REPEATABLE:
        return b""
    return b"".join(b"%d:" % array.size + array.tobytes() for array in arrays)
