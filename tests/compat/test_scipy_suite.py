"""The tests that SciPy installs for its own ``curve_fit``, run on Talweg's."""

import pytest
import scipy.optimize

import talweg as tw

theirs = pytest.importorskip("scipy.optimize.tests.test_minpack")


@pytest.mark.filterwarnings("error::scipy.optimize.OptimizeWarning")
class TestCurveFit(theirs.TestCurveFit):
    @pytest.fixture(autouse=True)
    def substitute(self, monkeypatch):
        for module in (theirs, scipy.optimize):
            monkeypatch.setattr(module, "curve_fit", tw.curve_fit)
