"""The manual lists exactly the functions that can be traced."""

import re
from pathlib import Path

import numpy as np
from scipy import special

from talweg.graph import formula
from talweg.graph.complex import RULES
from talweg.graph.composites import ARRAY_FUNCTIONS, COMPOSITES
from talweg.graph.operations import OPERATIONS
from talweg.graph.tape import MOST_NODES

PAGE = (Path(__file__).parents[2] / "docs" / "tracing.md").read_text(encoding="utf-8")


def listed(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n#")[0]
    rows = (line for line in section.splitlines() if line.startswith("|"))
    return set(re.findall(r"`(\w+)`", " ".join(rows)))


def test_the_real_functions():
    names = {*OPERATIONS, *COMPOSITES, *ARRAY_FUNCTIONS}
    assert listed("Functions") == {n for n in names if hasattr(np, n) or hasattr(special, n)}


def test_the_complex_functions():
    assert listed("Complex numbers") == set(RULES)


def test_the_limits():
    for limit in (formula.LONGEST, formula.DEEPEST, formula.LONGEST_CHAIN, MOST_NODES):
        assert f" {limit:,} " in PAGE
