"""Tell the user of work that takes more than a moment."""

import sys
import threading
import time
from typing import Any, Self

lazy from rich import progress
lazy from rich.console import Console

from talweg.kernel import switch

# Choices: the seconds after which a bar is worth more than the flicker, and between its frames.
_DELAY, _FRAME = 1.0, 0.2

_COMPILING = (
    "Talweg is compiling its solver, which takes some seconds. It is kept on disk for later runs."
)


class ProgressBar:
    """Counts fits, and draws a bar if a person is watching a terminal or a notebook.

    ``total`` is None where it is not known in advance.
    """

    def __init__(self, label: str, total: int | None) -> None:
        self._label, self._total, self._done = label, total, 0
        self._bar: Any = None
        self._output: Any = None
        """The bar's place in a notebook. Rich's own live display would need ipywidgets there."""
        self._due, self._in_notebook = time.monotonic() + _DELAY, _is_notebook()
        self._lock, self._explained = threading.Lock(), False
        in_terminal = (
            not self._in_notebook and hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
        )
        self._timer = threading.Timer(_DELAY, self._show) if in_terminal else None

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
        if self._output is not None:
            self._output.update({"text/plain": ""}, raw=True)
        elif self._bar is not None:
            self._bar.stop()

    def advance(self, count: int) -> None:
        with self._lock:
            self._done += count
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done)
            if self._in_notebook and time.monotonic() >= self._due:
                self._show_in_notebook()

    def _explain(self) -> None:
        with self._lock:
            if self._explained or sys.stderr is None:
                return
            self._explained = True
            if self._bar is None or self._in_notebook:
                print(_COMPILING, file=sys.stderr, flush=True)
            else:
                self._bar.console.print(_COMPILING)

    def _show(self) -> None:
        with self._lock:
            self._bar = self._new_bar()
            self._bar.start()

    def _show_in_notebook(self) -> None:
        self._bar, self._due = self._bar or self._new_bar(), time.monotonic() + _FRAME
        frame = self._bar.make_tasks_table(self._bar.tasks)
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(frame, display_id=True)
        else:
            self._output.update(frame)

    def _new_bar(self) -> Any:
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
        bar.add_task(self._label, total=self._total, completed=self._done)
        return bar


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
