"""Tell the user of work that takes more than a moment."""

import sys
import threading
from typing import Any, Self

from talweg.kernel import switch

# A choice: the seconds after which a bar is worth more than the flicker.
_DELAY = 1.0

_COMPILING = (
    "Talweg is compiling its solver, which takes some seconds. It is kept on disk for later runs."
)


class Progress:
    """Counts fits, and draws a bar on standard error if a person is watching.

    ``total`` is None where it is not known in advance.
    """

    def __init__(self, label: str, total: int | None) -> None:
        self._label, self._total, self._done = label, total, 0
        self._bar: Any = None
        self._lock, self._explained = threading.Lock(), False
        self._timer = threading.Timer(_DELAY, self._show) if _is_watched() else None

    def __enter__(self) -> Self:
        switch.listeners.append(self._explain)
        if self._timer is not None:
            self._timer.daemon = True
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        switch.listeners.remove(self._explain)
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()
        if self._bar is not None:
            self._bar.stop()

    def advance(self, count: int) -> None:
        with self._lock:
            self._done += count
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done)

    def _explain(self) -> None:
        with self._lock:
            if self._explained or sys.stderr is None:
                return
            self._explained = True
            if self._bar is None:
                print(_COMPILING, file=sys.stderr, flush=True)
            else:
                self._bar.console.print(_COMPILING)

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            "{task.completed:,}" + ("" if self._total is None else " of {task.total:,}"),
            (progress.TimeRemainingColumn if self._total else progress.TimeElapsedColumn)(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        with self._lock:
            bar.add_task(self._label, total=self._total, completed=self._done)
            bar.start()
            self._bar = bar


def _is_watched() -> bool:
    """In a terminal, or in a notebook whose widgets Rich can draw with."""
    if "ipykernel" in sys.modules:
        from importlib.util import find_spec

        return find_spec("ipywidgets") is not None
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
