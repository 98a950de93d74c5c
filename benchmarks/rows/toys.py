"""Toys and batches. All data are simulated, and the times are for one toy or data set."""

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, row, same_fit
from benchmarks.rows.curves import (
    DECAY_START,
    by_curve_fit,
    by_minuit,
    decay,
    decay_data,
    minuit_numbers,
    opaque_decay,
    peak_on_line,
)
from benchmarks.rows.likelihoods import HIGH, RANGE, SHAPES, events, minuit_binned, minuit_unbinned

TRUTH = {"a": 5.0, "tau": 2.0, "c": 0.5}


def table(fits):
    """The values and errors, each with a row for every fit."""
    assert fits.converged.all()
    return [np.array(list(columns.values())).T for columns in (fits.values, fits.errors)]


def arrays(fits):
    """All that a user would read, without the copy that `table` makes."""
    return fits, [*fits.values.values(), *fits.errors.values(), fits.converged]


def same_spread(ours, theirs):
    """Two sets of toys agree in mean, spread and error, as far as the smaller one can tell."""
    (values, errors), (peer_values, peer_errors) = table(ours[0]), map(np.asarray, theirs)
    noise, spread = len(peer_values) ** -0.5, values.std(axis=0)
    assert (abs(values.mean(axis=0) - peer_values.mean(axis=0)) < 6 * noise * spread).all()
    np.testing.assert_allclose(peer_values.std(axis=0), spread, rtol=5 * noise)
    np.testing.assert_allclose(np.median(peer_errors, 0), np.median(errors, 0), rtol=0.03 + noise)


def looped(fit_one, count):
    """A peer that draws and fits so many data sets, one after another."""

    def peer():
        generator = np.random.default_rng(1)
        return np.array([fit_one(generator) for _ in range(count)]).swapaxes(0, 1)

    return peer


def against_loop(make_cost, truth, count, fit_one, peer_count):
    return Contest(
        lambda: arrays(tw.toys(make_cost(), count, truth=truth, seed=1)),
        looped(fit_one, peer_count),
        same_spread,
        count,
        peer_count,
    )


def against_curve_fit_loop(model, x, truth, sigma, count):
    """``sigma`` is an array of standard deviations, or a covariance matrix."""
    start = list(truth.values())
    y, root = model(x, *start), np.linalg.cholesky(sigma) if sigma.ndim == 2 else None
    yerr = sigma if root is None else tw.Covariance(sigma)

    def fit_one(generator):
        noise = generator.standard_normal(len(x))
        drawn = y + (sigma * noise if root is None else root @ noise)
        return by_curve_fit(model, x, drawn, sigma, start)()

    return against_loop(lambda: tw.LeastSquares(model, x, y, yerr), truth, count, fit_one, 200)


@row("14a", "Toys of row 1: draw, fit, errors", "JAX `vmap`, four bare Gauss–Newton steps", 5)
def toys_beside_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp

    (t, y, sigma), truth, count = decay_data(), jnp.array([*TRUTH.values()]), 100_000

    def curve(p):
        return (p[0] * jnp.exp(-t / p[1]) + p[2]) / sigma

    def normal_equations(p, data):
        jacobian = jax.jacfwd(curve)(p)
        return jacobian.T @ jacobian, jacobian.T @ (data - curve(p))

    def fit_one(data):
        p = truth
        for _ in range(3):
            p = p + jnp.linalg.solve(*normal_equations(p, data))
        # The inverse serves the last step too. Beside a solve, it can deadlock JAX on two cores.
        curvature, slope = normal_equations(p, data)
        covariance = jnp.linalg.inv(curvature)
        return p + covariance @ slope, jnp.sqrt(jnp.diag(covariance))

    @jax.jit
    def study(key):
        return jax.vmap(fit_one)(curve(truth) + jax.random.normal(key, (count, len(t))))

    return Contest(
        lambda: arrays(tw.toys(tw.LeastSquares(decay, t, y, sigma), 10**6, truth=TRUTH, seed=1)),
        lambda: jax.block_until_ready(study(jax.random.key(1))),
        same_spread,
        10**6,
        count,
    )


@row("14b", "The same", "`curve_fit` loop", 300)
def toys_beside_curve_fit():
    t, _, sigma = decay_data()
    return against_curve_fit_loop(decay, t, TRUTH, sigma, 10**6)


def peak_truth(total):
    return {"signal": 0.3 * total, "background": 0.7 * total, "mu": 1.0, "sigma": 0.1, "tau": 1.0}


@row("15a", "Toys of row 8", "iminuit loop", 30)
def unbinned_toys():
    x, truth = events(1000), peak_truth(1000)

    def fit_one(generator):
        peak = generator.normal(1.0, 0.1, generator.poisson(300))
        slope = -np.log1p(generator.random(generator.poisson(700)) * np.expm1(-HIGH))
        return minuit_unbinned(np.concatenate([peak, slope]), truth)

    return against_loop(lambda: tw.Unbinned(SHAPES, x, RANGE), truth, 5000, fit_one, 30)


@row("15b", "Toys of row 9", "iminuit loop", 30)
def binned_toys():
    from scipy.stats import norm

    (counts, edges), truth = np.histogram(events(10_000), 100, RANGE), peak_truth(10_000)
    means = np.diff(3000 * norm.cdf(edges, 1.0, 0.1) + 7000 * np.expm1(-edges) / np.expm1(-HIGH))

    def fit_one(generator):
        return minuit_binned(generator.poisson(means), edges, truth)

    return against_loop(lambda: tw.Binned(SHAPES, counts, edges), truth, 10_000, fit_one, 30)


def same_first_fits(ours, theirs):
    same_fit([each[: len(theirs[0])] for each in table(ours[0])], theirs)


def against_each(model, x, y, sigma, start, peer_starts):
    """The peer fits the first data sets, one for each of its starts."""

    def peer():
        flat = tuple(map(np.ravel, x)) if isinstance(x, tuple) else x
        errors = np.full(y[0].size, sigma)
        fits = [
            by_curve_fit(model, flat, data.ravel(), errors, first)()
            for data, first in zip(y, peer_starts, strict=False)
        ]
        return np.swapaxes(fits, 0, 1)

    return Contest(
        lambda: arrays(tw.fit_each(tw.LeastSquares(model, x, y, sigma), start)),
        peer,
        same_first_fits,
        len(y),
        len(peer_starts),
    )


@row(16, "`fit_each`: 10⁵ spots of 5×5 pixels, 2-D Gaussian", "`curve_fit` loop", 100)
def spots():
    def spot(xy, height, x0, y0, width, background):
        x, y = xy
        return height * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2)) + background

    generator, count = np.random.default_rng(16), 100_000
    xy = tuple(np.meshgrid(np.arange(5.0), np.arange(5.0)))
    ranges = [(80, 120), (1.5, 2.5), (1.5, 2.5), (0.8, 1.2), (8, 12)]
    truth = [generator.uniform(*ends, (count, 1, 1)) for ends in ranges]
    images = spot(xy, *truth) + generator.normal(0, 3, (count, 5, 5))
    start = {"height": 100.0, "x0": 2.0, "y0": 2.0, "width": 1.0, "background": 10.0}
    return against_each(spot, xy, images, 3.0, start, [[*start.values()]] * 200)


@row("m60", "Toys of a damped oscillation, 100 points", "`curve_fit` loop", 2)
def oscillation_toys():
    def oscillation(t, a, gamma, omega, phase):
        return a * np.exp(-gamma * t) * np.cos(omega * t + phase)

    truth = {"a": 2.0, "gamma": 0.2, "omega": 3.0, "phase": 0.4}
    return against_curve_fit_loop(
        oscillation, np.linspace(0, 10, 100), truth, np.full(100, 0.1), 50_000
    )


@row("m61", "Toys of a Hill curve with `pow`, 12 points", "`curve_fit` loop", 2)
def hill_toys():
    def hill(dose, top, half, n):
        return top / (1 + (half / dose) ** n)

    truth = {"top": 1.0, "half": 2.0, "n": 1.5}
    return against_curve_fit_loop(
        hill, np.geomspace(0.1, 40, 12), truth, np.full(12, 0.02), 200_000
    )


@row("m62", "Toys of row 1 with errors in x", "iminuit loop", 2)
def toys_with_x_errors():
    t, y, sigma = decay_data()
    expected = decay(t, **TRUTH)

    def fit_one(generator):
        x, drawn = generator.normal(t, 0.03), generator.normal(expected, sigma)

        def chi2(a, tau, c):
            term = a * np.exp(-x / tau)
            return np.sum((drawn - term - c) ** 2 / (sigma**2 + (0.03 * term / tau) ** 2))

        return minuit_numbers(by_minuit(chi2, TRUTH))

    return against_loop(
        lambda: tw.LeastSquares(decay, t, y, sigma, 0.03), TRUTH, 100_000, fit_one, 100
    )


@row("m63", "Toys of row 1 with a full covariance matrix", "`curve_fit` loop", 2)
def correlated_toys():
    t = decay_data()[0]
    matrix = 0.01 * np.eye(len(t)) + 0.005 * np.exp(-abs(t - t[:, None]))
    return against_curve_fit_loop(decay, t, TRUTH, matrix, 50_000)


@row("m64", "Toys of row 1 plus a prior", "`curve_fit` loop", 2)
def toys_with_prior():
    t, y, sigma = decay_data()

    def with_prior(t, a, tau, c):
        return np.append(decay(t, a, tau, c), tau)

    expected, errors = with_prior(t, **TRUTH), np.append(sigma, 0.05)

    def fit_one(generator):
        drawn = generator.normal(expected, errors)
        return by_curve_fit(with_prior, t, drawn, errors, [*TRUTH.values()])()

    return against_loop(
        lambda: tw.LeastSquares(decay, t, y, sigma) + tw.Prior(tau=(2.0, 0.05)),
        TRUTH,
        200_000,
        fit_one,
        200,
    )


@row("m65", "Toys of an opaque model, 20 points", "iminuit loop", 1)
def opaque_toys():
    from iminuit.cost import LeastSquares

    t, y, sigma = decay_data()
    expected = decay(t, **TRUTH)

    def fit_one(generator):
        cost = LeastSquares(t, generator.normal(expected, sigma), sigma, opaque_decay)
        return minuit_numbers(by_minuit(cost, TRUTH))

    return against_loop(
        lambda: tw.LeastSquares(opaque_decay, t, y, sigma), TRUTH, 300, fit_one, 100
    )


@row("m66", "Bootstrap of a decay, 100 points", "`curve_fit` loop", 2)
def bootstrap():
    t, y, sigma = decay_data(100)
    result = tw.fit(tw.LeastSquares(decay, t, y, sigma), DECAY_START)

    def fit_one(generator):
        picked = generator.integers(len(t), size=len(t))
        return by_curve_fit(decay, t[picked], y[picked], sigma, [*result.values.values()])()

    return Contest(
        lambda: arrays(result.bootstrap(50_000, 1)), looped(fit_one, 200), same_spread, 50_000, 200
    )


@row("m67", "Feldman–Cousins interval of row 1, 400 toys a value", "`curve_fit` loop", 2)
def feldman_cousins():
    from scipy.optimize import brentq, curve_fit

    (t, y, sigma), count = decay_data(), 400

    def lowest(model, data, start):
        values, _, report, *_ = curve_fit(model, t, data, start, sigma, full_output=True)
        return values, report["fvec"] @ report["fvec"]

    def peer():
        best, minimum = lowest(decay, y, [*DECAY_START.values()])
        noise = sigma * np.random.default_rng(1).standard_normal((count, len(t)))

        def excess(tau):
            def held(t, a, c):
                return decay(t, a, tau, c)

            (a, c), raised = lowest(held, y, best[[0, 2]])
            ratios = [
                lowest(held, data, [a, c])[1] - lowest(decay, data, [a, tau, c])[1]
                for data in held(t, a, c) + noise
            ]
            return raised - minimum - np.quantile(ratios, 0.6827)

        return [brentq(excess, best[1], best[1] + step, xtol=5e-3) for step in (-0.2, 0.2)]

    def ours():
        result = tw.fit(tw.LeastSquares(decay, t, y, sigma), DECAY_START)
        return result.interval("tau", method="toys", n=count, seed=1)

    return Contest(ours, peer, lambda a, b: np.testing.assert_allclose(a, b, atol=0.02))


def spectra(count):
    """A peak on a line, at a different place in each, and the true values."""
    generator, x = np.random.default_rng(68), np.linspace(0, 10, 200)
    truth = generator.uniform([2, 2, 0.3, 0.5, 0], [6, 8, 0.6, 1.5, 0.2], (count, 5))
    clean = peak_on_line(x, *truth.T[:, :, None])
    return x, clean + generator.normal(0, 0.2, clean.shape), truth


@row("m68", "`fit_each`: 10⁴ spectra of 200 points, a start for each", "`curve_fit` loop", 2)
def spectra_with_starts():
    x, y, truth = spectra(10_000)
    starts = truth * [0.8, 1, 1.2, 1, 1] + [0, 0.1, 0, 0, 0]
    return against_each(peak_on_line, x, y, 0.2, starts, starts[:200])


@row("m69", "The same without start values", "`curve_fit` loop from good starts", 2)
def spectra_without_starts():
    x, y, truth = spectra(10_000)
    return against_each(peak_on_line, x, y, 0.2, None, truth[:200])


@row("m70", "Toys of Poisson counts with empty bins and a bound", "iminuit loop", 2)
def toys_of_counts():
    from scipy.special import xlogy

    t, truth, limits = np.linspace(0, 12, 40), {"a": 30.0, "tau": 2.0, "c": 1.0}, {"c": (0, None)}
    expected = decay(t, **truth)

    def fit_one(generator):
        counts = generator.poisson(expected)

        def deviance(a, tau, c):
            mu = decay(t, a, tau, c)
            return 2 * np.sum(mu - xlogy(counts, mu))

        return minuit_numbers(by_minuit(deviance, truth, limits))

    def ours():
        cost = tw.Counts(decay, t, np.rint(expected))
        return arrays(tw.toys(cost, 50_000, truth=truth, bounds=limits, seed=1))

    return Contest(ours, looped(fit_one, 100), same_spread, 50_000, 100)


@row("m71", "`fit_each`: 10⁴ histograms of row 9", "iminuit loop", 2)
def histograms():
    (counts, edges), start = np.histogram(events(10_000), 100, RANGE), peak_truth(10_000)
    stack = np.random.default_rng(71).poisson(counts, (10_000, len(counts)))
    return Contest(
        lambda: arrays(tw.fit_each(tw.Binned(SHAPES, stack, edges), start)),
        lambda: np.swapaxes([minuit_binned(each, edges, start) for each in stack[:30]], 0, 1),
        same_first_fits,
        len(stack),
        30,
    )
