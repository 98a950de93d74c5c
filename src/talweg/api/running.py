"""What all calls share that make many fits: seeds, progress, and what is left after Ctrl-C."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.present.progress import ProgressBar
from talweg.studies.block import DataSource
from talweg.studies.schedule import Measure, Runner
from talweg.studies.table import ResultTable, Rows


def read_seed(seed: Any) -> int:
    """A missing seed is drawn. It has 53 bits, so that JSON can hold it."""
    if seed is None:
        return secrets.randbits(53)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**53))
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed is {seed!r}. Give a whole number from 0 up, or leave it out.")
    return int(seed)


@contextmanager
def watched(executor: Any, label: str, total: int | None) -> Iterator[Runner]:
    """A runner whose work shows as a progress bar. An interrupt always has a ``result``."""
    try:
        with ProgressBar(label, total) as progress:
            yield Runner(executor, progress.advance)
    except KeyboardInterrupt as interrupt:
        vars(interrupt).setdefault("result", None)
        raise


def collected[Outcome](
    runner: Runner, measure: Measure, source: DataSource, wrap: Callable[[Rows], Outcome]
) -> Outcome:
    """All fits. An interrupt goes on its way, and carries the finished ones as its ``result``."""
    table = ResultTable(source.count)
    try:
        runner.fill(table, measure, source)
    except KeyboardInterrupt as interrupt:
        rows = table.finished()
        vars(interrupt)["result"] = wrap(rows) if len(rows) else None
        interrupt.add_note(
            f"The first {len(rows):,} of {source.count:,} fits were finished. They are this "
            "exception's .result; at a prompt, sys.last_value.result."
        )
        raise
    return wrap(table.finished())
