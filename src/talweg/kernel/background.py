"""Work that outlasts Ctrl-C on a thread of its own, and that a fork must wait for.

A forked child has no thread but the one that forked. It would inherit such work half done: a
module half imported, or a compiler's lock that nobody is left to release.
"""

import os
import threading
from collections.abc import Callable

# This imports logging, whose own handler of forks takes a lock that the work may need. Handlers run
# from the last registered to the first, so ours must be registered after it.
from concurrent.futures import Future
from contextlib import suppress

_changed = threading.Condition()
_running: set[threading.Thread] = set()


def in_background[Outcome](work: Callable[[], Outcome]) -> Future[Outcome]:
    """Start some work. An interrupt ends the wait for its result, and never the work itself."""
    future = Future[Outcome]()

    def run() -> None:
        with _changed:
            _running.add(threading.current_thread())
        begun.set()
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        with _changed:
            _running.remove(threading.current_thread())
            _changed.notify_all()

    begun = threading.Event()
    threading.Thread(target=run, daemon=True).start()
    begun.wait()
    return future


def _wait_until_idle() -> None:
    _changed.acquire()
    while _running - {threading.current_thread()}:
        with suppress(KeyboardInterrupt):  # Python would drop it here, and fork at once
            _changed.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_until_idle, after_in_parent=_changed.release, after_in_child=_changed.release
    )
