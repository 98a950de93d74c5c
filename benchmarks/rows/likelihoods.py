"""Fits of events and histograms: a Gaussian peak on an exponential."""

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, numbers, row, same_fit
from benchmarks.rows.curves import by_minuit, minuit_numbers

RANGE = LOW, HIGH = 0.0, 2.0
SHAPES = {"signal": tw.shapes.gauss, "background": tw.shapes.exponential}
LIMITS = dict.fromkeys(["signal", "background", "sigma", "tau"], (0, None))


def events(count, seed=7):
    generator = np.random.default_rng(seed)
    peak = generator.normal(1.0, 0.1, count * 3 // 10)
    slope = -np.log1p(generator.random(count - len(peak)) * np.expm1(-HIGH))
    return generator.permutation(np.concatenate([peak, slope]))


def extended_start(count):
    return {"signal": 0.4 * count, "background": 0.6 * count, "mu": 0.95, "sigma": 0.13, "tau": 1.3}


@row(7, "Unbinned peak on an exponential, 10⁶ events", "iminuit with a JAX gradient", 20)
def many_events():
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from jax.scipy.stats import norm

    x, start = events(1_000_000), extended_start(1_000_000)

    def cost(p, x):
        signal, background, mu, sigma, tau = p
        peak = norm.pdf(x, mu, sigma) / (norm.cdf(HIGH, mu, sigma) - norm.cdf(LOW, mu, sigma))
        slope = jnp.exp(-x / tau) / (tau * -jnp.expm1(-HIGH / tau))
        return 2 * (signal + background) - 2 * jnp.sum(jnp.log(signal * peak + background * slope))

    value, gradient, on_device = jax.jit(cost), jax.jit(jax.grad(cost)), jnp.asarray(x)

    def peer():
        from iminuit import Minuit

        minuit = Minuit(
            lambda p: value(p, on_device),
            [*start.values()],
            grad=lambda p: gradient(p, on_device),
            name=[*start],
        )
        minuit.strategy = 0
        minuit.limits["sigma", "tau"] = (0, None)
        return minuit_numbers(minuit.migrad().hesse())

    return Contest(lambda: numbers(tw.fit(tw.Unbinned(SHAPES, x, RANGE), start)), peer, same_fit)


def minuit_unbinned(x, start):
    from iminuit.cost import ExtendedUnbinnedNLL
    from numba_stats import truncexpon, truncnorm

    def density(x, signal, background, mu, sigma, tau):
        peak, slope = truncnorm.pdf(x, *RANGE, mu, sigma), truncexpon.pdf(x, *RANGE, 0.0, tau)
        return signal + background, signal * peak + background * slope

    return minuit_numbers(by_minuit(ExtendedUnbinnedNLL(x, density), start, LIMITS).hesse())


def minuit_binned(counts, edges, start):
    from iminuit.cost import ExtendedBinnedNLL
    from numba_stats import truncexpon, truncnorm

    def cumulative(x, signal, background, mu, sigma, tau):
        return signal * truncnorm.cdf(x, *RANGE, mu, sigma) + background * truncexpon.cdf(
            x, *RANGE, 0.0, tau
        )

    return minuit_numbers(
        by_minuit(ExtendedBinnedNLL(counts, edges, cumulative), start, LIMITS).hesse()
    )


@row(8, "Extended unbinned, 1,000 events, 5 parameters", "iminuit with numba-stats", 10)
def few_events(shapes=SHAPES):
    x, start = events(1000), extended_start(1000)
    return Contest(
        lambda: numbers(tw.fit(tw.Unbinned(shapes, x, RANGE), start)),
        lambda: minuit_unbinned(x, start),
        same_fit,
    )


@row(9, "Extended binned, 100 bins, 5 parameters", "iminuit with numba-stats", 10)
def histogram(shapes=SHAPES):
    (counts, edges), start = np.histogram(events(10_000), 100, RANGE), extended_start(10_000)
    return Contest(
        lambda: numbers(tw.fit(tw.Binned(shapes, counts, edges), start)),
        lambda: minuit_binned(counts, edges, start),
        same_fit,
    )
