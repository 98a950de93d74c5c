"""Numba's disk cache does no harm, whatever state it is in."""

import os
import subprocess
import sys

import pytest

SOLVER = """
from talweg.kernel.jittable import call, jittable
from part import scaled

@jittable
def solver(routine, x, out):
    call(routine, x, out)
    return scaled(out[0])
"""
PART = """
from talweg.kernel.jittable import jittable

@jittable
def scaled(value):
    return {} * value
"""
SCRIPT = """
import numpy as np
from talweg.graph.nodes import Graph
from talweg.kernel import switch
from talweg.kernel.routine import bind_nodes
from solver import solver

switch.listeners.append(lambda: print("compiling"))
print(switch.run(solver, bind_nodes([Graph().parameter(0) ** 2]), np.array([3.0]), np.zeros(1)))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    (tmp_path / "part.py").write_text(PART.format(2))

    def begin(script=SCRIPT, **settings):
        settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), **settings}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"TALWEG_SOLVERS": "compiled"} | settings,
            stdout=subprocess.PIPE,
            text=True,
        )

    return begin


def printed(process):
    return set(process.communicate()[0].split())


def test_a_cache_that_is_shared_then_outdated_then_damaged(start, tmp_path):
    assert all("18.0" in printed(process) for process in [start(), start()])
    assert printed(start()) == {"18.0"}

    (tmp_path / "part.py").write_text(PART.format(3))
    assert printed(start()) == {"compiling", "27.0"}

    for path in (tmp_path / "cache").rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    assert printed(start()) == {"compiling", "27.0"}
    assert printed(start()) == {"27.0"}


def test_no_place_for_a_cache(start, tmp_path):
    blocked = start(
        NUMBA_CACHE_DIR=str(tmp_path / "part.py" / "cache"),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )
    assert printed(blocked) == {"compiling", "18.0"}


STANDALONE = """
from talweg.kernel.jittable import call, matrix, standalone
from part import scaled

@standalone
def solver(routines, block):
    call(routines[2], block[:1], block[3:])
    block[0] = scaled(matrix(block, 2)[1, 1])
"""
WITHOUT_NUMBA = """
import sys
import numpy as np
from talweg.graph.nodes import Graph
from talweg.kernel import switch
from talweg.kernel.routine import bind_nodes
from solver import solver

block = np.array([3.0, 0, 0, 0])
switch.run(solver, (bind_nodes([Graph().parameter(0) ** 2]),) * 3, block)
print(block[0], "numba" * ("numba" in sys.modules))
"""


def test_a_standalone_solver_needs_numba_only_while_it_is_not_on_disk(start, tmp_path):
    (tmp_path / "solver.py").write_text(STANDALONE)
    assert printed(start(WITHOUT_NUMBA)) == {"numba", "18.0"}
    assert printed(start(WITHOUT_NUMBA)) == {"18.0"}

    (path,) = (tmp_path / "cache").glob("*.o")
    path.write_bytes(path.read_bytes()[:100])
    assert printed(start(WITHOUT_NUMBA)) == {"numba", "18.0"}

    (tmp_path / "part.py").write_text(PART.format(30))
    assert printed(start(WITHOUT_NUMBA)) == {"numba", "270.0"}


INTERRUPTED = """
import logging, os, signal, threading, time
import numpy as np
from talweg.graph.nodes import Graph
from talweg.kernel import switch
from talweg.kernel.routine import bind_nodes
from solver import solver

def solve(power):
    routine = bind_nodes([Graph().parameter(0) ** power])
    return switch.run(solver, routine, np.array([3.0]), np.zeros(1))

def interrupt():
    switch.listeners.clear()
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    forking.wait()
    time.sleep(0.1)
    logging.getLogger("a lock that logging holds during a fork")

forking = threading.Event()
signal.signal(signal.SIGINT, signal.default_int_handler)
switch.listeners.append(interrupt)
signal.alarm(60)
try:
    solve(2)
except KeyboardInterrupt:
    forking.set()
    if not os.fork():
        signal.alarm(60)
        print(solve(3), flush=True)
        os._exit(0)
    print(solve(2), os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_fork_waits_for_a_compilation_that_was_interrupted(start):
    assert printed(start(INTERRUPTED)) == {"54.0", "18.0", "0"}
