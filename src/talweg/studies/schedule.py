"""Share fits out among threads, processes or a cluster.

A piece of work is a range of data sets, and no result depends on how the ranges are cut. So their
sizes can follow the speed that is measured, and a piece that runs late hands back what it has.
"""

import heapq
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

lazy import cloudpickle

from talweg.errors import InputError
from talweg.kernel.background import in_background
from talweg.kernel.threads import thread_count
from talweg.studies.block import Block, DataSource
from talweg.studies.table import ResultTable, Rows

# Choices: the seconds in a piece, for a thread and where sending it takes milliseconds.
_NEARBY, _FAR_AWAY = 0.02, 0.25
# A piece may run over by this factor before it is cut short.
_PATIENCE = 3.0
_MOST_BLOCKS = 64
# Machine code does not notice Ctrl-C. So a block that takes more seconds than this is cut up, and
# the first piece, whose speed is unknown, has few fits.
_LONGEST, _FEW = 0.25, 64


class Measure(Protocol):
    """What is done with each data set."""

    @property
    def is_compiled(self) -> bool:
        """Whether most of it runs without the interpreter, so that threads help."""

    def rows(self, block: Block, deadline: float) -> Rows:
        """The results; if ``time.monotonic`` passes the deadline, of at least the first fit."""


class _Done(NamedTuple):
    rows: list[Rows]
    seconds: float


def _work(measure: Measure, piece: DataSource, seconds: float) -> _Done:
    began, found = time.monotonic(), []
    deadline = began + _PATIENCE * seconds
    for block in piece.blocks():
        found.append(measure.rows(block, deadline))
        if time.monotonic() > deadline:
            break
    return _Done(found, time.monotonic() - began)


def _work_elsewhere(measure: bytes, piece: bytes) -> _Done:
    return _work(pickle.loads(measure), pickle.loads(piece), _FAR_AWAY)


class _Plan:
    """The ranges that are left, and how much of them to hand out at a time."""

    def __init__(self, source: DataSource, seconds: float, workers: int) -> None:
        self.source, self.seconds = source, seconds
        self.left = [(0, source.count)]
        self.size = min(source.grain, _FEW, -(-source.count // workers))

    def take(self, workers: int) -> tuple[int, int]:
        first, end = heapq.heappop(self.left)
        grain = self.source.grain
        # Pieces shrink toward the end, so that the workers finish together.
        size = min(self.size, max((self.source.count - first) // (2 * workers), grain))
        last = first + size if size < grain else (first + size) // grain * grain
        if last < end:
            heapq.heappush(self.left, (last, end))
        return first, min(last, end)

    def file(self, first: int, last: int, done: _Done, table: ResultTable) -> int:
        """Store what a piece gave, and return how many fits that was."""
        count = 0
        for rows in done.rows:
            table.put(first + count, rows)
            count += len(rows)
        speed = count / max(done.seconds, 1e-6)
        suited = speed * self.seconds
        if first + count < last:
            heapq.heappush(self.left, (first + count, last))
        else:  # part of a block may take as long as the whole, so it is kept whole if it can be
            bearable = max(speed * _LONGEST, min(2 * count, _FEW))
            suited = max(suited, min(bearable, self.source.grain))
        self.size = int(max(min(suited, _MOST_BLOCKS * self.source.grain), 1))
        return count


@dataclass(frozen=True)
class Runner:
    """Where fits are run, and whom to tell how many more are done."""

    executor: Any = None
    advance: Callable[[int], None] = lambda count: None

    def __post_init__(self) -> None:
        if self.executor is not None and (
            isinstance(self.executor, type) or not hasattr(self.executor, "submit")
        ):
            raise InputError(
                f"executor is {self.executor!r}. Give a concurrent.futures executor such as "
                "ProcessPoolExecutor(), or a Dask Client, or leave it out to use all cores."
            )

    def run(self, measure: Measure, source: DataSource) -> Rows:
        table = ResultTable(source.count)
        self.fill(table, measure, source)
        return table.finished()

    def fill(self, table: ResultTable, measure: Measure, source: DataSource) -> None:
        """Fit all data sets. After an interrupt, the table holds those that were finished."""
        if self.executor is not None:
            with _submitter(self.executor, measure) as (submit, workers):
                self._share(_Plan(source, _FAR_AWAY, workers()), table, submit, workers)
            return
        plan, cores = _Plan(source, _NEARBY, 1), thread_count() if measure.is_compiled else 1
        # The first piece compiles what all need. A Python model need not be safe in threads.
        while plan.left and (cores == 1 or not table.done):
            first, last = plan.take(1)
            done = _work(measure, source.between(first, last), _NEARBY)
            self.advance(plan.file(first, last, done, table))
        if plan.left:
            pool = ThreadPoolExecutor(cores, "talweg")
            try:
                self._share(plan, table, _to_threads(pool, measure), lambda: cores)
            finally:
                ended = in_background(pool.shutdown)  # Ctrl-C does not wait for it, but a fork does
            ended.result()

    def _share(
        self,
        plan: _Plan,
        table: ResultTable,
        submit: Callable[[DataSource], Future[_Done]],
        workers: Callable[[], int],
    ) -> None:
        running: dict[Future[_Done], tuple[int, int]] = {}
        try:
            while plan.left or running:
                count = workers()
                while plan.left and len(running) < 2 * count + 1:
                    first, last = plan.take(count)
                    running[submit(plan.source.between(first, last))] = first, last
                # Without a timeout, Windows would not notice Ctrl-C.
                finished = wait(running, 0.2, FIRST_COMPLETED).done
                self.advance(
                    sum(plan.file(*running.pop(each), each.result(), table) for each in finished)
                )
        finally:
            for future in running:
                future.cancel()


def _to_threads(pool: Executor, measure: Measure) -> Callable[[DataSource], Future[_Done]]:
    return lambda piece: pool.submit(_work, measure, piece, _NEARBY)


@contextmanager
def _submitter(
    executor: Any, measure: Measure
) -> Iterator[tuple[Callable[[DataSource], Future[_Done]], Callable[[], int]]]:
    """A function that sends a piece to the user's executor, and one that counts its workers."""
    known = getattr(executor, "_max_workers", None) or thread_count()
    if isinstance(executor, ThreadPoolExecutor):
        yield _to_threads(executor, measure), lambda: known
        return
    try:
        packed = cloudpickle.dumps(measure)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The model cannot be sent to the executor's workers ({error}). Keep open files, locks "
            "and the like out of it, or leave executor out."
        ) from None
    is_dask = hasattr(executor, "get_executor") and not isinstance(executor, Executor)
    pool = executor.get_executor(pure=False) if is_dask else executor
    workers = _ClusterSize(executor) if is_dask else lambda: known
    yield lambda piece: pool.submit(_work_elsewhere, packed, cloudpickle.dumps(piece)), workers


class _ClusterSize:
    """The threads of a Dask cluster, which a batch system grants and takes back as it goes."""

    def __init__(self, client: Any) -> None:
        self.client, self.asked, self.threads = client, -1e9, 1

    def __call__(self) -> int:
        if time.monotonic() > self.asked + 1:
            self.asked, self.threads = time.monotonic(), sum(self.client.nthreads().values())
        return max(self.threads, 1)
