"""Numba's disk cache does no harm, whatever state it is in."""

import os
import subprocess
import sys

import pytest

SOLVER = """
from talweg.kernel.portable import call, portable
from part import scaled

@portable
def solver(routine, x, out):
    call(routine, x, out)
    return scaled(out[0])
"""
PART = """
from talweg.kernel.portable import portable

@portable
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

    def begin(**settings):
        settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), **settings}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", SCRIPT],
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
