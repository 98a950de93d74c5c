"""An exception at a trial point is a rejected step, just as NaN is. At the start it is raised."""

import numpy as np
import pytest
from cases import assert_same_fit, values_of
from untraceable import number

import talweg as tw

X = np.linspace(0.2, 3, 14)
Y = 4 * X / (0.3 + X) + np.random.default_rng(6).normal(0, 0.3, 14)
EVENTS = np.random.default_rng(6).exponential(0.4, 50)


class DomainError(Exception):
    pass


class Saturation:
    """It has no values for a k that is not positive: it raises there, or gives NaN."""

    def __init__(self, raises=True):
        self.raises, self.refusals = raises, 0

    def __call__(self, x, top, k):
        if number(k) > 0:
            return top * x / (k + x)
        self.refusals += 1
        if self.raises:
            raise DomainError(k)
        return x * np.nan


def assert_as_with_nan(work):
    raising, other = Saturation(), Saturation(raises=False)
    np.testing.assert_allclose(work(raising), work(other), rtol=1e-9)
    assert raising.refusals > 0


def cost_of(model):
    return tw.LeastSquares(model, X, Y, 0.3)


def test_a_step_is_rejected(speed):
    model = Saturation()
    result = tw.fit(cost_of(model), [1, 4])
    assert model.refusals > 0
    assert_same_fit(result, tw.fit(cost_of("top*x/(k + x)"), [4, 0.3]))


@pytest.mark.parametrize(
    "work",
    [
        lambda f: values_of(tw.fit(cost_of(f))),
        lambda f: values_of(tw.fit(cost_of(f) + tw.Prior(k=(-1, 9)))),
        lambda f: values_of(tw.fit(cost_of(f), [1, 4], method="nelder-mead")),
        lambda f: (
            tw.fit(tw.LeastSquares(f, X, Y, 2.0), [4, 0.3], bounds={"k": (-1, 1)})
            .sample(8000, seed=1)
            .values["k"]
        ),
        lambda f: tw.fit(cost_of(f), [4, 0.3]).profile("k", [-0.1, 0.2]).delta_chi2,
        lambda f: tw.toys(cost_of(f), 3, truth=[4, 0.3], start=[1, 4], seed=1).values["k"],
        lambda f: tw.fit_each(tw.LeastSquares(f, X, [Y, Y + 0.1], 0.3), [1, 4]).values["k"],
        lambda f: tw.minimize(lambda p: np.sum((f(X, *p) - Y) ** 2), [1, 4], method="bfgs").x,
        lambda f: tw.minimize(lambda p: np.sum((f(X, 4, *p) - Y) ** 2), bounds=[(-2, 1)], seed=1).x,
    ],
    ids=[
        "search",
        "suggested",
        "simplex",
        "samples",
        "profile",
        "toys",
        "batch",
        "minimize",
        "box",
    ],
)
def test_everywhere_as_with_nan(work):
    assert_as_with_nan(work)


def test_a_shape_that_raises_beside_its_start():
    def shape(x, tau):
        if not 0.3 < tau < 0.7:
            raise DomainError(tau)
        return np.exp(-x / tau)

    result = tw.fit(tw.Unbinned(shape, EVENTS, (0, np.inf)), [0.5])
    assert result.values["tau"] == pytest.approx(EVENTS.mean())


def test_the_users_start_is_no_trial():
    with pytest.raises(DomainError):
        tw.fit(cost_of(Saturation()), [4, -1])


def test_a_fit_that_ends_at_an_exception_names_it():
    def model(x, top, k):
        if number(k) < 0.5:
            raise DomainError(k)
        return top * x / (k + x)

    with pytest.raises(tw.FitError, match="raises DomainError"):
        tw.fit(cost_of(model), [4, 1])


def test_relative_errors_call_the_model_near_its_start_only():
    model, errors = Saturation(), tw.Uncertainty(0.1, relative=True)
    result, traced = (
        tw.fit(tw.LeastSquares(f, X, Y, errors), [4, 0.3]) for f in (model, "top*x/(k + x)")
    )
    assert model.refusals == 0
    assert_same_fit(result, traced)
