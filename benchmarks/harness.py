"""Time Talweg beside a peer, in turns, and check that both give the same answer."""

import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Contest:
    """Two ways to do one job. Each is a function without arguments that returns its answer."""

    ours: Callable
    peer: Callable
    check: Callable
    """Takes both answers, and raises AssertionError unless they are right."""
    our_work: float | Callable = 1.0
    peer_work: float | Callable = 1.0
    """How many jobs one call does, or a function of its answer that says so."""
    turns: int = 7


@dataclass(frozen=True)
class Row:
    number: str
    work: str
    peer: str
    target: float | None
    prepare: Callable[[], Contest | Timing]


@dataclass(frozen=True)
class Timing:
    first_call: float
    ours: float
    peer: float

    @property
    def ratio(self):
        return float(self.peer / self.ours)


ROWS: list[Row] = []


def row(number, work, peer, target):
    """Register a function that prepares a `Contest`."""

    def register(prepare):
        ROWS.append(Row(str(number), work, peer, target, prepare))
        return prepare

    return register


def _once(function):
    began = time.perf_counter()
    answer = function()
    return time.perf_counter() - began, answer


def _wait_for_quiet():
    """The threads of BLAS spin for a while after a call, and would take a core from the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def _turn(function, work, seconds):
    """The mean time of one job over a stretch of calls.

    The first call pays for the state in which the other side has left the allocator. It counts only
    if it is too long for that to matter.
    """
    _wait_for_quiet()
    spent, jobs, warm = 0.0, 0.0, False
    while spent < seconds:
        took, answer = _once(function)
        if warm or took > 0.3:
            spent, jobs = spent + took, jobs + (work(answer) if callable(work) else work)
        warm = True
    return spent / jobs


def measure(contest, seconds=0.08):
    """The medians over alternating turns, once both sides are warm."""
    if isinstance(contest, Timing):  # a row of many contests has measured them itself
        return contest
    first_call, answer = _once(contest.ours)
    contest.check(answer, contest.peer())
    warm_until = time.perf_counter() + 8 * seconds  # long enough for the solver to be compiled
    while time.perf_counter() < warm_until:
        contest.ours()
    contest.check(contest.ours(), contest.peer())
    gc.collect()
    times = [
        (
            _turn(contest.ours, contest.our_work, seconds),
            _turn(contest.peer, contest.peer_work, seconds),
        )
        for _ in range(contest.turns)
    ]
    return Timing(first_call, *map(statistics.median, zip(*times, strict=True)))


def same_fit(ours, theirs, sigmas=0.05, error_share=0.03):
    """Each answer is a pair of values and errors."""
    values, errors = np.asarray(ours, float)
    peer_values, peer_errors = np.asarray(theirs, float)
    np.testing.assert_array_less(abs(values - peer_values), sigmas * peer_errors)
    np.testing.assert_allclose(errors, peer_errors, rtol=error_share)


def untraceable(value):
    """The number, by a conversion that no trace can follow."""
    return float.__float__(np.float64(value))


def numbers(result):
    """A fit's values and errors, read as a user would."""
    return [result.values[name] for name in result.names], [
        result.errors[name] for name in result.names
    ]


def new_process(*arguments):
    """A function that runs Python with these arguments and returns what it prints."""
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout
