"""The one place that decides whether a solver is interpreted or compiled."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.callback import Callback
lazy from talweg.kernel import stored
lazy from talweg.kernel.background import in_background
lazy from talweg.kernel.numba_bridge import compile_solver

# Seconds of interpreting after which a solver is compiled. They are choices, about half of what
# loading it from Numba's disk cache takes with and without importing Numba first.
_PATIENCE_BEFORE_IMPORT = 0.25
_PATIENCE_AFTER_IMPORT = 0.02
_PATIENCE_IF_STORED = 0.003

_interpreted_seconds: dict[Callable[..., Any], float] = {}
_compiled: dict[Callable[..., Any], Callable[..., Any]] = {}
_not_stored: set[Callable[..., Any]] = set()
_compiling = threading.Lock()
_forced = os.environ.get("TALWEG_SOLVERS", "")

listeners: list[Callable[[], None]] = []
"""They are called while Numba translates a solver that its disk cache does not hold."""
_unhurried = ContextVar("unhurried", default=False)


class _NotNativeError(Exception):
    """A routine is a Python function that does not keep its time, and so asks for no callback."""


def run[Outcome](
    solver: Callable[..., Outcome], routines: Any, *arguments: Any, ahead: float = 0.0
) -> Outcome:
    """Call the jittable ``solver(routines, *arguments)`` at the speed that pays.

    ``routines`` is a routine or a tuple, named or nested, that holds routines. ``ahead`` is the
    caller's estimate of the seconds that interpreting the work before it would take. A solver
    that is a closure must be the same object at each call, so cache its factory.
    """
    if _worth_compiling(solver, ahead):
        callbacks: dict[int, Callback] = {}
        errors: list[BaseException] = []
        try:
            packed = (_addresses(routines, callbacks, errors), *arguments)
        except _NotNativeError:
            pass
        else:
            if solver not in _compiled:
                _compile(solver, packed)
            outcome: Outcome = _compiled[solver](packed)
            if errors:
                raise errors[0]
            return outcome
    began = time.perf_counter() - _seconds(routines)
    with np.errstate(all="ignore"):
        outcome = solver(routines, *arguments)
    spent = time.perf_counter() - _seconds(routines) - began
    # It is NaN where a routine keeps no time, and cannot be called by a compiled solver.
    if spent > 0:
        charge(solver, spent)
    return outcome


def run_standalone(solver: Callable[..., None], routines: Any, block: Floats, ahead: float) -> None:
    """`run` for a `standalone` solver, by a short way once it and its routines are machine code."""
    first, second, third = routines
    if solver in _compiled and _forced != "interpreted":
        try:
            words = *first.native, *second.native, *third.native
        except AttributeError, TypeError:
            pass
        else:
            _compiled[solver].function(*words, id(block), len(block))  # type: ignore[attr-defined]
            return
    run(solver, routines, block, ahead=ahead)


def is_at_hand(solver: Callable[..., Any]) -> bool:
    """Whether a standalone solver is on disk, or has been missed for long enough to compile it."""
    is_missed = _interpreted_seconds.get(solver, 0.0) > _PATIENCE_BEFORE_IMPORT
    return _forced != "interpreted" and (solver in _compiled or _is_loaded(solver) or is_missed)


def charge(solver: Callable[..., Any], seconds: float) -> None:
    """Count time that a solver would have saved, had it been compiled."""
    if not _unhurried.get():
        _interpreted_seconds[solver] = _interpreted_seconds.get(solver, 0.0) + seconds


def is_compiled(solver: Callable[..., Any]) -> bool:
    """Whether a solver has been compiled, so that what always follows it should be too."""
    return solver in _compiled


@contextmanager
def forced(speed: Literal["interpreted", "compiled"]) -> Iterator[None]:
    """Hold every solver at one speed, as the variable ``TALWEG_SOLVERS`` does."""
    global _forced
    before, _forced = _forced, speed
    try:
        yield
    finally:
        _forced = before


@contextmanager
def unhurried() -> Iterator[None]:
    """For work that bounds itself: it uses a compiled solver, but is no reason to compile one."""
    token = _unhurried.set(True)
    try:
        yield
    finally:
        _unhurried.reset(token)


def _worth_compiling(solver: Callable[..., Any], ahead: float) -> bool:
    if _forced:
        return _forced == "compiled"
    if solver in _compiled:
        return True
    seconds = _interpreted_seconds.get(solver, 0.0) + ahead
    if seconds > _PATIENCE_IF_STORED and _is_loaded(solver):
        return True
    is_imported = "talweg.kernel.numba_bridge" in sys.modules
    patience = _PATIENCE_AFTER_IMPORT if is_imported else _PATIENCE_BEFORE_IMPORT
    return seconds > patience and not _unhurried.get()


def _is_loaded(solver: Callable[..., Any]) -> bool:
    """Load a standalone solver if it is on disk, which is looked into once."""
    if hasattr(solver, "stands_alone") and solver not in _not_stored:
        if found := stored.loaded(solver):
            _compiled.setdefault(solver, found)
        else:
            _not_stored.add(solver)
    return solver in _compiled


def _addresses(routines: Any, callbacks: dict[int, Callback], errors: list[BaseException]) -> Any:
    if isinstance(routines, tuple):
        parts = []
        for part in routines:
            parts.append(getattr(part, "native", None) or _addresses(part, callbacks, errors))
        return tuple.__new__(type(routines), parts)
    if id(routines) in callbacks:
        return callbacks[id(routines)].native
    if not callable(routines):
        return routines
    if native := getattr(routines, "native", None):
        return native
    if not hasattr(routines, "seconds"):
        raise _NotNativeError
    return callbacks.setdefault(id(routines), Callback(routines, errors)).native


def _seconds(routines: Any) -> float:
    """The time that the routines have run, counting once each that is held in several places."""
    seconds, parts = {}, [routines]
    for part in parts:
        if isinstance(part, tuple):
            parts.extend(part)
        elif callable(part):
            seconds[id(part)] = getattr(part, "seconds", np.nan)
    return float(sum(seconds.values()))


def _announce() -> None:
    for listener in tuple(listeners):
        listener()


def _compile(solver: Callable[..., Any], packed: tuple[Any, ...]) -> None:
    """Compile where Ctrl-C does not reach, since a half-imported Numba would stay broken."""

    def work() -> None:
        with _compiling:
            # Another thread may have compiled it, or a call that was interrupted.
            if solver not in _compiled and not _is_loaded(solver):
                _compiled[solver] = (
                    stored.compiled(solver, _announce)
                    if hasattr(solver, "stands_alone")
                    else compile_solver(solver, packed, _announce)
                )

    in_background(work).result()
