"""Rows of the matrix for shapes: events and histograms. All data are simulated."""

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, same_fit, untraceable
from benchmarks.rows import likelihoods
from benchmarks.rows.curves import by_minuit, minuit_numbers
from benchmarks.rows.features import both_sizes, fitted, loosely


def bump(x, mu, sigma):
    return np.exp(-0.5 * ((x - mu) / sigma) ** 2)


def slope(x, tau):
    return np.exp(-x / tau)


OWN_SHAPES = {"signal": bump, "background": slope}


def unbinned(shapes, count):
    x, start = likelihoods.events(count), likelihoods.extended_start(count)
    return Contest(
        fitted(lambda: tw.Unbinned(shapes, x, likelihoods.RANGE), start),
        lambda: likelihoods.minuit_unbinned(x, start),
        same_fit,
    )


def binned(shapes, bins):
    counts, edges = np.histogram(likelihoods.events(100 * bins), bins, likelihoods.RANGE)
    start = likelihoods.extended_start(100 * bins)
    return Contest(
        fitted(lambda: tw.Binned(shapes, counts, edges), start),
        lambda: likelihoods.minuit_binned(counts, edges, start),
        same_fit,
    )


def opaque_bump(x, mu, sigma):
    return bump(x, untraceable(mu), sigma)


def opaque_slope(x, tau):
    return slope(x, untraceable(tau))


for number, (interface, shapes, target) in enumerate(
    (
        ("own shapes", OWN_SHAPES, 2),
        ("formulas", {"signal": "exp(-((x - mu)/sigma)^2/2)", "background": "exp(-x/tau)"}, 2),
        ("opaque shapes", {"signal": opaque_bump, "background": opaque_slope}, 1),
    )
):
    peer, targets = "iminuit with numba-stats", (target, target)
    both_sizes(21 + number, f"Unbinned, {interface}", peer, (300, 100_000), targets, "events")(
        lambda count, shapes=shapes: unbinned(shapes, count)
    )
    both_sizes(24 + number, f"Binned, {interface}", peer, (30, 3000), targets, "bins")(
        lambda bins, shapes=shapes: binned(shapes, bins)
    )


@both_sizes(
    27, "Unbinned Crystal Ball", "iminuit with numba-stats", (500, 100_000), (2, 2), "events"
)
def crystal_ball(count):
    from iminuit.cost import UnbinnedNLL
    from numba_stats import crystalball
    from scipy import stats

    ends, start = (-12.0, 5.0), {"mu": 0.2, "sigma": 1.2, "alpha": 1.2, "n": 3.0}
    x = stats.crystalball.rvs(1.0, 3.0, size=count, random_state=8)
    x = x[x > ends[0]]

    def density(x, mu, sigma, alpha, n):
        low, high = crystalball.cdf(np.array(ends), alpha, n, mu, sigma)
        return crystalball.pdf(x, alpha, n, mu, sigma) / (high - low)

    limits = {"sigma": (0, None), "alpha": (0, None), "n": (1, None)}
    return Contest(
        fitted(lambda: tw.Unbinned(tw.shapes.crystal_ball, x, ends), start),
        lambda: minuit_numbers(by_minuit(UnbinnedNLL(x, density), start, limits).hesse()),
        loosely,
    )


@both_sizes(28, "Unbinned Voigt", "iminuit with numba-stats", (500, 100_000), (2, 2), "events")
def voigt(count):
    from iminuit.cost import UnbinnedNLL
    from numba_stats import voigt

    generator, start = np.random.default_rng(9), {"mu": 0.2, "sigma": 1.2, "gamma": 0.5}
    x = generator.normal(size=count) + 0.7 * generator.standard_cauchy(count)
    x, (nodes, weights) = x[abs(x) < 8], np.polynomial.legendre.leggauss(48)

    def density(x, mu, sigma, gamma):
        return voigt.pdf(x, gamma, mu, sigma) / (
            8 * weights @ voigt.pdf(8 * nodes, gamma, mu, sigma)
        )

    limits = dict.fromkeys(["sigma", "gamma"], (0, None))
    return Contest(
        fitted(lambda: tw.Unbinned(tw.shapes.voigt, x, (-8, 8)), start),
        lambda: minuit_numbers(by_minuit(UnbinnedNLL(x, density), start, limits).hesse()),
        loosely,
    )
