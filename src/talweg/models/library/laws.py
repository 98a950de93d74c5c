"""The formulas of distributions, under the names and with the shapes of ``scipy.stats``."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import (
    betainc,
    betaln,
    erf,
    erfc,
    expit,
    gammainc,
    gammaincc,
    gammaln,
    i0e,
    log_ndtr,
    ndtr,
    owens_t,
    xlog1py,
    xlogy,
)

Formula = Callable[..., Any]

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def _positive(*shapes: Any) -> list[Any]:
    return [each > 0 for each in shapes]


class Law(NamedTuple):
    """A distribution in its standard form. Each formula takes x, if any, and then the shapes."""

    log_density: Formula
    cdf: Formula | None
    sf: Formula | None
    support: Formula = lambda *_: (-math.inf, math.inf)
    conditions: Formula = _positive
    """What the shapes must meet."""


def _half_line(*_: Any) -> tuple[float, float]:
    return 0.0, math.inf


def _free(*_: Any) -> list[Any]:
    return []


def _log_normal(x: Any) -> Any:
    return -0.5 * x * x - _LOG_ROOT_2PI


def _symmetric(log_density: Formula, cdf: Formula) -> Law:
    return Law(log_density, cdf, lambda x, *shapes: cdf(-x, *shapes))


def _mirrored(law: Law) -> Law:
    def at_minus(formula: Any) -> Formula:
        return lambda x, *shapes: formula(-x, *shapes)

    low, high = law.support()
    density, cdf, sf = map(at_minus, (law.log_density, law.sf, law.cdf))
    return Law(density, cdf, sf, lambda *_: (-high, -low))


def _by_gamma(log_density: Formula, arguments: Formula, rises: bool = True) -> Law:
    """One whose tails are the incomplete gamma functions of some ``arguments``."""
    below, above = (gammainc, gammaincc) if rises else (gammaincc, gammainc)
    return Law(
        log_density, lambda *a: below(*arguments(*a)), lambda *a: above(*arguments(*a)), _half_line
    )


def _by_hazard(log_density: Formula, hazard: Formula, support: Formula = _half_line) -> Law:
    """One whose survival function is exp(-hazard)."""
    return Law(
        log_density, lambda *a: -np.expm1(-hazard(*a)), lambda *a: np.exp(-hazard(*a)), support
    )


def _gamma(x: Any, a: Any) -> Any:
    return xlogy(a - 1, x) - x - gammaln(a)


def _student_cdf(x: Any, df: Any) -> Any:
    """Near 0 the tail's form has no derivative, and there the series stands in."""
    tail = 0.5 * betainc(df / 2, 0.5, df / (df + x * x))
    middle = 0.5 + x * np.exp(-betaln(df / 2, 0.5)) / np.sqrt(df) * (
        1 - (df + 1) / (6 * df) * x * x
    )
    return np.where(abs(x) < 1e-3, middle, np.where(x < 0, tail, 1 - tail))


def _smeared_decay(x: Any, k: Any) -> Any:
    """The logarithm of the density of a Gaussian plus an exponential, times k."""
    return 0.5 / (k * k) - x / k + log_ndtr(x - 1 / k)


def _crystal_ball(x: Any, beta: Any, m: Any) -> tuple[Any, Any, Any]:
    """The logarithm of its height, and its areas below and above x, all normalised."""
    log_base = np.log1p(-beta / m * (x + beta))
    tail = m / beta / (m - 1) * np.exp(-0.5 * beta * beta)
    root, is_core = math.sqrt(2 * math.pi), x > -beta
    area, left = tail + root * ndtr(beta), tail * np.exp((1 - m) * log_base)
    log_height = np.where(is_core, -0.5 * x * x, -0.5 * beta * beta - m * log_base)
    below = np.where(is_core, tail + root * (ndtr(x) - ndtr(-beta)), left)
    above = np.where(is_core, root * ndtr(-x), area - left)
    return log_height - np.log(area), below / area, above / area


def _between(low: Any, high: Any) -> Any:
    """The normal probability of an interval, from the tail in which it does not cancel."""
    return np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))


def _log_ratio(x: Any, c: Any) -> Any:
    """ln(1 + c x) / c, also for c near 0."""
    t = c * x
    return np.where(abs(t) < 1e-4, x * (1 - t * (0.5 - t * (1 / 3 - t / 4))), np.log1p(t) / c)


def _inverse_gaussian(x: Any, mu: Any, sign: float) -> Any:
    root = np.sqrt(x)
    return ndtr(sign * (x / mu - 1) / root) + sign * np.exp(2 / mu + log_ndtr(-(x / mu + 1) / root))


def _triangle(x: Any, c: Any) -> Any:
    return np.where((x < c) | (c == 1), x * x / c, 1 - (1 - x) ** 2 / (1 - c))


_GUMBEL = _by_hazard(lambda x: x - np.exp(x), np.exp, lambda: (-math.inf, math.inf))
_WEIBULL = _by_hazard(lambda x, c: np.log(c) + xlogy(c - 1, x) - x**c, np.power)

CONTINUOUS = {
    "norm": _symmetric(_log_normal, ndtr),
    "cauchy": _symmetric(
        lambda x: -np.log1p(x * x) - math.log(math.pi), lambda x: np.arctan2(1.0, -x) / math.pi
    ),
    "laplace": _symmetric(
        lambda x: -abs(x) - math.log(2),
        lambda x: np.where(x > 0, 1 - 0.5 * np.exp(-x), 0.5 * np.exp(x)),
    ),
    "logistic": _symmetric(lambda x: -np.logaddexp(0.0, x) - np.logaddexp(0.0, -x), expit),
    "t": _symmetric(
        lambda x, df: -(df + 1) / 2 * np.log1p(x * x / df) - betaln(df / 2, 0.5) - 0.5 * np.log(df),
        _student_cdf,
    ),
    "uniform": Law(lambda x: 0.0 * x, lambda x: x, lambda x: 1 - x, lambda: (0.0, 1.0)),
    "triang": Law(
        lambda x, c: np.log(2 * np.where((x < c) | (c == 1), x / c, (1 - x) / (1 - c))),
        _triangle,
        lambda x, c: _triangle(1 - x, 1 - c),
        lambda c: (0.0, 1.0),
        lambda c: [c >= 0, c <= 1],
    ),
    "beta": Law(
        lambda x, a, b: xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b),
        lambda x, a, b: betainc(a, b, x),
        lambda x, a, b: betainc(b, a, 1 - x),
        lambda a, b: (0.0, 1.0),
    ),
    "expon": _by_hazard(lambda x: -x, lambda x: x),
    "rayleigh": _by_hazard(lambda x: np.log(x) - 0.5 * x * x, lambda x: 0.5 * x * x),
    "weibull_min": _WEIBULL,
    "weibull_max": _mirrored(_WEIBULL),
    "gumbel_l": _GUMBEL,
    "gumbel_r": _mirrored(_GUMBEL),
    "pareto": _by_hazard(
        lambda x, b: np.log(b) - (b + 1) * np.log(x),
        lambda x, b: b * np.log(x),
        lambda b: (1.0, math.inf),
    ),
    "genpareto": _by_hazard(
        lambda x, c: -(1 + c) * _log_ratio(x, c),
        _log_ratio,
        lambda c: (0.0, np.where(c < 0, -1 / c, math.inf)),
    )._replace(conditions=_free),
    "genextreme": Law(
        lambda x, c: -np.exp(-_log_ratio(x, -c)) - (1 - c) * _log_ratio(x, -c),
        lambda x, c: np.exp(-np.exp(-_log_ratio(x, -c))),
        lambda x, c: -np.expm1(-np.exp(-_log_ratio(x, -c))),
        lambda c: (np.where(c < 0, 1 / c, -math.inf), np.where(c > 0, 1 / c, math.inf)),
        _free,
    ),
    "fisk": Law(
        lambda x, c: np.log(c) + xlogy(c - 1, x) - 2 * np.log1p(x**c),
        lambda x, c: expit(c * np.log(x)),
        lambda x, c: expit(-c * np.log(x)),
        _half_line,
    ),
    "gamma": _by_gamma(_gamma, lambda x, a: (a, x)),
    "chi2": _by_gamma(
        lambda x, df: _gamma(x / 2, df / 2) - math.log(2), lambda x, df: (df / 2, x / 2)
    ),
    "maxwell": _by_gamma(
        lambda x: 2 * np.log(x) + _log_normal(x) + math.log(2), lambda x: (1.5, x * x / 2)
    ),
    "invgamma": _by_gamma(
        lambda x, a: np.where(x > 0, _gamma(1 / x, a) - 2 * np.log(x), -math.inf),
        lambda x, a: (a, 1 / x),
        False,
    ),
    "halfnorm": Law(
        lambda x: _log_normal(x) + math.log(2),
        lambda x: erf(x / math.sqrt(2)),
        lambda x: 2 * ndtr(-x),
        _half_line,
    ),
    "lognorm": Law(
        lambda x, s: np.where(x > 0, _log_normal(np.log(x) / s) - np.log(s * x), -math.inf),
        lambda x, s: ndtr(np.log(x) / s),
        lambda x, s: ndtr(-np.log(x) / s),
        _half_line,
    ),
    "invgauss": Law(
        lambda x, mu: np.where(
            x > 0, _log_normal((x / mu - 1) / np.sqrt(x)) - 1.5 * np.log(x), -math.inf
        ),
        lambda x, mu: _inverse_gaussian(x, mu, 1.0),
        lambda x, mu: _inverse_gaussian(x, mu, -1.0),
        _half_line,
    ),
    "skewnorm": Law(
        lambda x, a: _log_normal(x) + log_ndtr(a * x) + math.log(2),
        lambda x, a: ndtr(x) - 2 * owens_t(x, a),
        lambda x, a: ndtr(-x) + 2 * owens_t(x, a),
        conditions=_free,
    ),
    "exponnorm": Law(
        lambda x, k: _smeared_decay(x, k) - np.log(k),
        lambda x, k: ndtr(x) - np.exp(_smeared_decay(x, k)),
        lambda x, k: ndtr(-x) + np.exp(_smeared_decay(x, k)),
    ),
    "truncnorm": Law(
        lambda x, a, b: _log_normal(x) - np.log(_between(a, b)),
        lambda x, a, b: _between(a, x) / _between(a, b),
        lambda x, a, b: _between(x, b) / _between(a, b),
        lambda a, b: (a, b),
        lambda a, b: [a < b],
    ),
    "crystalball": Law(
        lambda *a: _crystal_ball(*a)[0],
        lambda *a: _crystal_ball(*a)[1],
        lambda *a: _crystal_ball(*a)[2],
        conditions=lambda beta, m: [beta > 0, m > 1],
    ),
    "moyal": Law(
        lambda x: -0.5 * (x + np.exp(-x)) - _LOG_ROOT_2PI,
        lambda x: erfc(np.exp(-x / 2) / math.sqrt(2)),
        lambda x: erf(np.exp(-x / 2) / math.sqrt(2)),
    ),
    "rice": Law(
        lambda x, b: np.log(x * i0e(x * b)) - 0.5 * (x - b) ** 2,
        None,
        None,
        _half_line,
        lambda b: [b >= 0],
    ),
    "vonmises": Law(
        lambda x, kappa: kappa * (np.cos(x) - 1) - np.log(2 * math.pi * i0e(kappa)),
        None,
        None,
        conditions=lambda kappa: [kappa >= 0],
    ),
}

DISCRETE = {
    "poisson": Law(
        lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        lambda k, mu: gammaincc(k + 1, mu),
        lambda k, mu: gammainc(k + 1, mu),
        _half_line,
        lambda mu: [mu >= 0],
    ),
    "binom": Law(
        lambda k, n, p: xlogy(k, p) + xlog1py(n - k, -p) - betaln(k + 1, n - k + 1) - np.log1p(n),
        lambda k, n, p: betainc(n - k, k + 1, 1 - p),
        lambda k, n, p: betainc(k + 1, n - k, p),
        lambda n, p: (0.0, n),
        lambda n, p: [n >= 0, n == np.floor(n), p >= 0, p <= 1],
    ),
    "nbinom": Law(
        lambda k, n, p: n * np.log(p) + xlog1py(k, -p) - betaln(k + 1, n) - np.log(k + n),
        lambda k, n, p: betainc(n, k + 1, p),
        lambda k, n, p: betainc(k + 1, n, 1 - p),
        _half_line,
        lambda n, p: [n > 0, p > 0, p <= 1],
    ),
    "geom": _by_hazard(
        lambda k, p: xlog1py(k - 1, -p) + np.log(p),
        lambda k, p: -k * np.log1p(-p),
        lambda p: (1.0, math.inf),
    )._replace(conditions=lambda p: [p > 0, p <= 1]),
}
