"""Models as people write them are traced unchanged, and agree with the real call."""

import cmath
import functools
import math
import threading
from math import exp

import lmfit.lineshapes
import numba
import numpy as np
import pytest
from astropy.modeling import models
from graph.running import assert_traced, in_any_style
from numba_stats import crystalball, expon, norm, truncexpon, voigt
from scipy import integrate, interpolate, ndimage, optimize, signal, special

import talweg as tw
from talweg.kernel.routine import bind_nodes

X = np.linspace(0.13, 5.9, 42)
POINTS = [(1.3, 0.7), (0.6, 1.15)]
KNOTS = np.linspace(-2, 9, 12)
CUBIC = interpolate.CubicSpline(KNOTS, np.cos(KNOTS))
LONG = np.exp(-np.linspace(0, 9, 6000))


def branches(x, a, b):
    if a > b:
        return a * x + b
    return np.sqrt(x) * (a if b < 1 else a * b)


def one_peak(x, width):
    if width < 1:
        width = 2 - width
    return np.exp(-x / width)


def scalar_model(t, a, b):
    if t < 2 * a:
        return 0.0
    return b * math.exp(-t) / math.sqrt(a) + max(t - 4, b)


def fills_by_index(x, a, b):
    y = np.zeros(len(x))
    for i in range(len(x)):
        y[i] = scalar_model(x[i], a, b)
    return y


def fills_by_enumerate(x, a, b):
    y = np.empty_like(x)
    for i, t in enumerate(x):
        y[i] = a * t if t > b else b
    return y


def appends(x, a, b):
    y = []
    for t, weight in zip(x, np.cos(X), strict=True):
        y.append(weight * exp(-a * t) + b)
    return y


def accumulates(x, a, b):
    y, total = [], 0.0
    for t in x:
        total = b * total / 2 + a * t
        y.append(total)
    return np.array(y)


def fills_a_mask(x, a, b):
    y = np.zeros(x.shape)
    y[x > 2 * a] = b * np.log(x[x > 2 * a])
    return y


def fills_a_table(x, a, b):
    table = np.ones((len(x), 3), dtype=float)
    table[:, 0], table[:, 2] = np.exp(-a * x), b * x
    return table @ np.array([b, a, 1.0])


def imports_inside(x, a, b):
    import math as m

    return m.log(a, 10) * x + m.erf(b) + m.atan2(a, b)


class Line:
    def __init__(self):
        self.template = interpolate.interp1d(KNOTS, np.sin(KNOTS), "cubic")

    def width(self, b):
        return math.sqrt(abs(b))

    def __call__(self, x, a, b):
        return self.template(x - a) * self.width(b)


@numba.njit
def compiled_loop(x, a, b):
    y = np.empty_like(x)
    for i in numba.prange(len(x)):
        y[i] = a * math.cos(b * x[i])
    return y


def decay(x, a):
    return np.exp(-a * x)


def on_a_fine_grid(x, a, b, kernel):
    return signal.fftconvolve(np.sin(a * np.linspace(0, 9, 6000)), kernel, "same")[::100][:42] * b


IDIOMS = {
    **{
        model.__name__: model
        for model in (
            branches,
            fills_by_index,
            fills_by_enumerate,
            appends,
            accumulates,
            fills_a_mask,
            fills_a_table,
            imports_inside,
        )
    },
    "many branches": lambda x, a, b: sum(one_peak(x, a + k * b / 7) for k in range(12)),
    "an object": Line(),
    "a method": Line().__call__,
    "partial": functools.partial(lambda k, x, a, b: math.pow(a, k) * x + b, 1.5),
    "builtins": lambda x, a, b: (
        max(1e-9, a) * x / min(a, b, 3) + float(b) + sum(a * x) + max(b * x)
    ),
    "types": lambda x, a, b: np.float64(a) * x * isinstance(b, float) + complex(a, b).imag,
    "cmath": lambda x, a, b: (cmath.exp(1j * a) * cmath.sqrt(b - 9) * x).real,
    "arrays": lambda x, a, b: np.asarray(a * x, dtype=float) + np.array([a, b], dtype=float).sum(),
    "lists": lambda x, a, b: np.mean([a * x, b * x * x], axis=0) + np.max([a, b]) + np.full(42, a),
    "polynomials": lambda x, a, b: np.polynomial.chebyshev.chebval(x, np.array([a, b, 1])),
    "comprehension": lambda x, a, b: np.array([scalar_model(t, a, b) for t in x]),
    "map": lambda x, a, b: list(map(lambda t: scalar_model(t, a, b), x)),  # noqa: C417
    "vectorize": np.vectorize(scalar_model),
    "vectorize inside": lambda x, a, b: np.vectorize(scalar_model, otypes=[float])(x + 0.2, a, b),
    "a loop over no data": lambda x, a, b: np.sum([np.exp(-k * x) for k in a * LONG[:50] + b], 0),
    "joiners": lambda x, a, b: (
        np.r_[a, b * x[1:]] + np.c_[a * x, x + b].sum(1) + np.nanmax(np.log(x - a))
    ),
    "waves": lambda x, a, b: signal.sawtooth(3 * a * x, 0.3) + a * signal.square(b * x),
    "error functions": lambda x, a, b: (
        special.erfi(a * x / 4) + special.erfc(a * (x - 3) + 1j * b).real
    ),
    "njit": compiled_loop,
    "incomplete": lambda x, a, b: special.gammainc(a, b * x) + special.betainc(a, b, x / 6),
    "bessel": lambda x, a, b: (
        special.jv(a, b * x) + special.kv(2, a * x + 1) + special.spherical_jn(1, b * x)
    ),
    "lambertw": lambda x, a, b: (
        special.lambertw(a * x**5 - 0.3 * b).real + np.real(special.lambertw(-b * x / 20, -1))
    ),
    "others": lambda x, a, b: (
        special.beta(a, b + x)
        + special.ellipk(b / 7 * x - a)
        + special.factorial(a)
        + special.logsumexp(a * x)
    ),
    "fftconvolve": lambda x, a, b: signal.fftconvolve(decay(x, a), decay(x[:9], b), mode="same"),
    "long fftconvolve": lambda x, a, b: (
        on_a_fine_grid(x, a, b, LONG) + on_a_fine_grid(x, a, a, LONG**b)
    ),
    "gaussian filter": lambda x, a, b: (
        ndimage.gaussian_filter1d(decay(x, a), 3 * b + 0.04)
        + ndimage.gaussian_filter(decay(x, b), 2, mode="nearest")
    ),
    "other filters": lambda x, a, b: (
        signal.savgol_filter(decay(x, a), 7, 2) + ndimage.convolve1d(x * a, decay(x[:5], b))
    ),
    "lfilter": lambda x, a, b: (
        signal.lfilter([a, 1], [1, -b / 2], decay(x, a)) + signal.lfilter([b], [1, 0.5], x)
    ),
    "interp1d": lambda x, a, b: interpolate.interp1d(x, decay(x, a), fill_value="extrapolate")(
        x * b - 0.5
    ),
    "a spline": lambda x, a, b: (
        CUBIC(x * a - b) + interpolate.UnivariateSpline(KNOTS, KNOTS**3, s=1)(x - a)
    ),
    "fitted splines": lambda x, a, b: (
        interpolate.CubicSpline(KNOTS, np.sin(a * KNOTS))(x)
        + interpolate.make_interp_spline(KNOTS, decay(KNOTS, b), k=2)(x * a)
    ),
    "samples": lambda x, a, b: (
        integrate.cumulative_trapezoid(decay(x, a), x, initial=0)
        / integrate.simpson(decay(x, b), x=x)
    ),
    "astropy": lambda x, a, b: (
        (models.Gaussian1D(a, 2, b) + models.Moffat1D(b, alpha=a))(x)
        + models.Lorentz1D.evaluate(x, a, b, 2.0)
    ),
    "numba-stats": lambda x, a, b: (
        norm.pdf(x, a, b) + norm.cdf(x, a, b) + expon.pdf(x, 0, b) + truncexpon.pdf(x, 0, 6, 0, a)
    ),
    "numba-stats with loops": lambda x, a, b: (
        crystalball.pdf(x, a, 2 + b, 3, b) + voigt.pdf(x, a, 2, b)
    ),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom(name):
    assert_traced(IDIOMS[name], X, POINTS)


def diode(current, v, a, b):
    return 1e-3 * (np.exp((v - b * current) / a) - 1) - current


ROUTINES = {
    "quad": lambda x, a, b: x / integrate.quad(lambda t: math.exp(-a * t * t), 0, b)[0],
    "quad to each point": lambda x, a, b: np.array(
        [
            integrate.quad(lambda z, a: 1 / np.sqrt(a * (1 + z) ** 3 + b), 0, t, args=(a,))[0]
            for t in x
        ]
    ),
    "quad to infinity": np.vectorize(
        lambda t, a, b: integrate.quad(lambda u: u**3 / np.expm1(u * b), a * t, np.inf)[0]
    ),
    "brentq": lambda x, a, b: x * optimize.brentq(lambda u: u * math.exp(a * u) - b, 0, 5),
    "brentq at each point": lambda x, a, b: [
        optimize.brentq(diode, -1, 9, args=(v, a, b), xtol=1e-14) for v in x
    ],
    "newton": lambda x, a, b: optimize.newton(
        lambda e: e - a / 2 * np.sin(e) - b * x, x, tol=1e-13
    ),
    "fsolve": lambda x, a, b: np.array(
        [optimize.fsolve(diode, 0.1, (v, a, b), xtol=1e-12)[0] for v in x]
    ),
}


@pytest.mark.parametrize("name", ROUTINES)
def test_a_routine(name):
    assert_traced(ROUTINES[name], X[::4], POINTS, precision=1e-7, step=2e-3)


@pytest.mark.parametrize("name", lmfit.lineshapes.functions)
def test_a_line_shape_of_lmfit(name):
    shape = getattr(lmfit.lineshapes, name)
    if name == "gaussian2d":
        assert_traced(lambda x, a, b: shape(x, x[::-1], a, b), X, POINTS)
    else:
        assert_traced(
            lambda x, a, b: shape(x, a, b) * (1 + shape(x, b, a / 7)), X, POINTS, step=2e-5
        )


def guarded(x, a, b):
    assert a > 0
    if not 0 <= b <= 2:
        raise ValueError("b is a share")
    return a * x + b * x * x


def test_a_guard_makes_its_side_invalid_and_the_start_raises_the_users_error():
    routine = bind_nodes([in_any_style(guarded, X, (1.0, 1.0))])
    np.testing.assert_allclose(routine.at([2.0, 1.5]), 2 * X + 1.5 * X * X)
    assert all(
        np.isnan(routine.at(point)).all() for point in ([-1.0, 1.0], [1.0, 2.5], [1.0, -1.0])
    )
    with pytest.raises(ValueError, match="b is a share"):
        tw.fit(tw.LeastSquares(guarded, X, X, 0.1), {"a": 1, "b": 3})


def test_a_guard_on_one_parameter_is_a_bound_at_which_the_fit_may_end():
    y = 2 * X - 0.05 * X * X
    for start in ({"a": 1, "b": 1}, None):
        result = tw.fit(tw.LeastSquares(guarded, X, y, 0.1), start)
        assert [*result.values.values()] == pytest.approx([y @ X / (X @ X), 0])


def hides_a_routine(x, a, b):
    return a * x if a > b else special.zeta(2 + a) * x


def converges(x, a, b):
    term = a
    while abs(term) > 1e-9:
        x, term = x + term, term / 2
    return x


@pytest.mark.parametrize(
    "model",
    [
        hides_a_routine,
        converges,
        lambda x, a, b: ndimage.gaussian_filter1d(a * x, 2, mode="constant", cval=b),
        lambda x, a, b: ndimage.uniform_filter1d(a * x, 3, -1, None, "constant", 1.0),
        lambda x, a, b: np.interp(x * a, KNOTS, KNOTS**2, period=3),
        lambda x, a, b: interpolate.PchipInterpolator(KNOTS, np.sin(a * KNOTS))(x),
        lambda x, a, b: x * integrate.quad(np.exp, 0, a, weight="cos", wvar=2)[0],
        lambda x, a, b: (
            x * optimize.fsolve(lambda u: [u[0] + u[1] - a, u[0] - 2 * u[1]], [0, 0])[0]
        ),
        lambda x, a, b: np.array(a * x, dtype=np.float32),
    ],
)
def test_what_a_stand_in_does_not_cover_is_opaque_and_never_different(model):
    assert in_any_style(model, X, POINTS[0]) is None


def test_other_threads_see_the_real_libraries():
    seen = []

    def look():
        seen.append((math.exp, np.array, signal.fftconvolve, float))

    def model(x, a, b, run=threading.Thread, target=frozenset([look])):
        (thread := run(target=next(iter(target)))).start()
        thread.join()
        return math.exp(a) * x + b

    assert in_any_style(model, X, POINTS[0]) is not None
    assert set(seen) == {(math.exp, np.array, signal.fftconvolve, float)}


def test_the_note_of_an_opaque_model_names_the_line_and_the_call():
    def model(x, a):
        return x * special.zeta(a)

    result = tw.fit(tw.LeastSquares(model, X, 1.2 * X, 0.1), {"a": 2.5})
    (note,) = [note.message for note in result.notes if note.kind == "numerical-derivatives"]
    assert f"line {model.__code__.co_firstlineno + 1} " in note
    assert "special.zeta(a)" in note
