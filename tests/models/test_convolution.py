import numpy as np
import pytest
from cases import assert_same_fit
from scipy import special, stats

import talweg as tw
from talweg import shapes

VOIGT = tw.convolve(shapes.lorentz, shapes.gauss)


@pytest.mark.parametrize("count", [20, 2000])
@pytest.mark.parametrize(
    ("gamma", "sigma"), [(1.2, 1.5), (1, 1e-3), (1e-3, 1), (1, 0), (1e-9, 2e-9)]
)
def test_long_tails_and_narrow_kernels(gamma, sigma, count):
    x = (gamma + sigma) * np.linspace(-300, 500, count)
    expected = special.voigt_profile(x, sigma, gamma)
    assert VOIGT(x, 0, gamma, sigma) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "decay",
    ["exp(-x/tau)*(x > 0)/tau", lambda x, tau: np.array([stats.expon.pdf(x.tolist(), 0, tau)])[0]],
)
def test_an_edge_and_a_kernel_of_any_area(decay):
    x = np.linspace(-1.5, 12, 30)
    found = tw.convolve(decay, "exp(-(x/sigma)^2/2)")(x, 1.5, 0.2)
    assert found == pytest.approx(stats.exponnorm.pdf(x, 7.5, 0, 0.2), rel=1e-8, abs=0)


def test_a_convolution_gives_the_voigt_fit():
    random = np.random.default_rng(0)
    events = random.normal(91 + 1.2 * random.standard_cauchy(3000), 1.4)
    start = {"mu": 90, "gamma": 1, "sigma": 1}
    for cost in (
        lambda f: tw.Unbinned(f, events, (70, 110)),
        lambda f: tw.Binned(f, np.histogram(events, 40, (70, 110))),
    ):
        ours, voigt = (tw.fit(cost(f), start) for f in (VOIGT, shapes.voigt))
        for name, error in voigt.errors.items():
            assert ours.values[name] == pytest.approx(voigt.values[name], abs=1e-3 * error)
            assert ours.errors[name] == pytest.approx(error, rel=1e-4)


def test_a_curve_with_an_edge_that_moves():
    x = np.linspace(-2, 10, 100)
    y = np.random.default_rng(0).normal(7.5 * stats.exponnorm.pdf(x, 5, 0.4, 0.3) + 0.2, 0.05)
    models = (
        tw.convolve("a*(x > mu)*exp(-(x - mu)/tau) + c", "gauss(x, 0, sigma)"),
        lambda x, a, mu, tau, c, sigma: a * tau * shapes.exp_gauss(x, tau, mu, sigma) + c,
    )
    assert_same_fit(*(tw.fit(tw.LeastSquares(f, x, y, 0.05), [4, 0.3, 1, 0, 0.2]) for f in models))


def test_bad_input():
    with pytest.raises(tw.InputError, match="must be a function of x"):
        tw.convolve(shapes.lorentz, "gauss(t, 0, sigma)")
    with pytest.raises(tw.InputError, match="the same for all points"):
        VOIGT(np.zeros(3), 0, 1, np.ones(3))
