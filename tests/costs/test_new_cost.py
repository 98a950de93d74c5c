"""A cost that is defined in this file alone is fitted, searched, simulated and drawn."""

from functools import partial

import numpy as np
import pytest
from cases import errors_of, values_of
from scipy import special

import talweg as tw
from talweg.costs.base import Experiment
from talweg.costs.curve import Curve
from talweg.costs.expression import Expression, Term


class Outcomes(Curve):
    """Trials that gave 0 or 1, with the model for the chance of 1."""

    def express(self, scope):
        axis = scope.graph.new_axis(self.size)
        seen = scope.graph.column(self.points.y, axis)
        chance = scope.apply(self.model, self.points.x, axis)
        log = np.log(np.where(seen, chance, 1 - chance))
        term = Term(axis, -2 * log, inner=log, exact_errors=True)
        return Expression([term], self.size, "nothing", chance)

    def simulation(self, truth, distribution, scatter):
        return Experiment(self, self.size, partial(draw_outcomes, self.predict(truth)))


def draw_outcomes(chances, random, sets):
    return {"y": 1.0 * (random.random((sets, len(chances))) < chances)}


MODEL, DOSES = "1 / (1 + exp((middle - x) / width))", np.linspace(100, 500, 400)
TRIALS = np.random.default_rng(1).random((3, 400)) < special.expit((DOSES - 320) / 25)


@pytest.fixture(scope="module")
def result():
    return tw.fit(Outcomes(MODEL, DOSES, TRIALS[0]))


def test_it_is_fitted_without_start_values(result):
    middle, width = values_of(result)
    z = (DOSES - middle) / width
    chance, slopes = special.expit(z), np.array([np.ones(400), z]) / width
    information = slopes * chance * (1 - chance) @ slopes.T
    assert slopes @ (TRIALS[0] - chance) * errors_of(result) == pytest.approx(0, abs=1e-3)
    assert result.covariance == pytest.approx(np.linalg.inv(information), rel=1e-3)


@pytest.mark.parametrize("study", ["toys", "bootstrap"])
def test_its_repetitions_scatter_as_the_errors_say(result, study):
    fits = getattr(result, study)(200, seed=1)
    assert [np.std(fits.values[name]) for name in result.names] == pytest.approx(
        errors_of(result), rel=0.2
    )


def test_it_takes_several_data_sets(result):
    fits = tw.fit_each(Outcomes(MODEL, DOSES, TRIALS), [300, 30])
    assert fits.values["middle"][0] == pytest.approx(result.values["middle"], rel=1e-5)


def test_it_is_plotted(result):
    import matplotlib.pyplot as plt

    figure = result.plot()
    curves = [line.get_xydata().T for line in figure.axes[0].lines]
    plt.close(figure)
    middle, width = values_of(result)
    assert any(np.allclose(y, special.expit((x - middle) / width)) for x, y in curves if len(x) > 9)
    assert any(np.array_equal(y, TRIALS[0]) for _, y in curves)
