"""``talweg minimize``."""

import re
from pathlib import Path

import pytest

ROSENBROCK = "minimize '(1-x)^2 + 100*(y-x^2)^2' --start x=-1.2,y=1"


def test_every_method_in_the_help_runs(talweg):
    listed = re.search(r"Methods:(.*)Examples", talweg.run("minimize --help").stdout, re.S)[1]
    methods = re.findall(r"[\w-]+", listed)
    flags = " ".join(f"--method {method}" for method in methods)
    found = talweg.json(f"minimize '(u-2)^2 + 3' --bounds u=-4:4 --seed 1 {flags}")
    assert len(found) == len(methods) >= 14
    for each in found:
        assert (each["x"]["u"], each["value"]) == pytest.approx((2, 3), rel=1e-4), each["method"]


def test_the_path_is_plotted(talweg):
    ended = talweg.run(f"{ROSENBROCK} --method bfgs --method newton --plot path.svg")
    found = re.findall(r"^  [xy] = (\S+)", ended.stdout, re.M)
    assert list(map(float, found)) == pytest.approx([1] * 4)
    assert "<svg" in Path("path.svg").read_text()


def test_a_constraint_and_its_multiplier(talweg):
    found = talweg.json("minimize x^2+y^2+c --constraint x+y=1 --fixed c=2")
    assert (*found["x"].values(), *found["multipliers"]) == pytest.approx((0.5, 0.5, -1))
    assert found["value"] == pytest.approx(2.5)


def test_a_method_takes_settings_and_may_fail(talweg):
    descent = "minimize x^2 --start x=3 --method gradient-descent:rate="
    assert talweg.json(f"{descent}0.5")["x"] == {"x": 0}
    assert "diverge" in talweg.refusal(f"{descent}1.1", status=1)


def test_advice_names_the_flag(talweg):
    words = "minimize x^2 --start x=3 --method gradient-descent:rate=0.01,schedule=inverse-square"
    assert "--method auto" in talweg.refusal(words, status=1)


def test_a_formula_may_begin_with_a_minus_sign(talweg):
    assert talweg.json("minimize -1/cosh(x-2)")["x"] == pytest.approx({"x": 2})
