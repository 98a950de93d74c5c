"""The matrix for costs and options, each small and large."""

import types

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, numbers, row, same_fit
from benchmarks.rows.curves import by_curve_fit, by_minuit, minuit_numbers, simulate
from benchmarks.rows.models import LARGE, SMALL, hidden


def saturation(x, top, half, drift):
    return top * x / (half + x) + drift * x


TRUTH, START = (8.0, 1.5, -0.1), {"top": 7.0, "half": 1.2, "drift": 0.0}


def measured(count):
    x = np.linspace(0.2, 12, count)
    return x, *simulate(saturation, x, TRUTH, 0.1)


def both_sizes(number, work, peer, sizes=(SMALL, LARGE), targets=(2, 10), unit="points"):
    def register(prepare):
        for letter, count, target in zip("ab", sizes, targets, strict=True):
            row(f"m{number}{letter}", f"{work}, {count:,} {unit}", peer, target)(
                lambda count=count: prepare(count)
            )
        return prepare

    return register


def fitted(cost, start=START, **options):
    return lambda: numbers(tw.fit(cost(), start, **options))


def loosely(ours, theirs):
    same_fit(ours, theirs, 0.1, 0.1)


@both_sizes(11, "No uncertainties", "`curve_fit`")
def scatter(count):
    from scipy.optimize import curve_fit

    x, y, _ = measured(count)

    def peer():
        values, covariance = curve_fit(saturation, x, y, [*START.values()])
        return values, np.sqrt(np.diag(covariance))

    return Contest(fitted(lambda: tw.LeastSquares(saturation, x, y)), peer, same_fit)


@both_sizes(12, "Bounds", "`curve_fit`")
def bounded(count):
    x, y, sigma = measured(count)
    box = {"top": (0, 20), "half": (0, 5), "drift": (-1, 1)}
    return Contest(
        fitted(lambda: tw.LeastSquares(saturation, x, y, sigma), bounds=box),
        by_curve_fit(
            saturation,
            x,
            y,
            sigma,
            [*START.values()],
            bounds=tuple(zip(*box.values(), strict=True)),
        ),
        same_fit,
    )


@both_sizes(13, "A fixed parameter", "`curve_fit`")
def fixed(count):
    x, y, sigma = measured(count)
    ours = fitted(lambda: tw.LeastSquares(saturation, x, y, sigma), fixed={"drift": -0.1})
    return Contest(
        ours,
        by_curve_fit(lambda x, top, half: saturation(x, top, half, -0.1), x, y, sigma, [7, 1.2]),
        lambda mine, theirs: same_fit(np.array(mine)[:, :2], theirs),
    )


def by_least_squares(residuals, start, **options):
    from scipy.optimize import least_squares

    def peer():
        found = least_squares(residuals, [*start.values()], **{"method": "lm"} | options)
        return found.x, np.sqrt(np.diag(np.linalg.inv(found.jac.T @ found.jac)))

    return peer


@both_sizes(14, "Errors in x", "`least_squares`")
def x_errors(count):
    x, y, sigma = measured(count)

    def residuals(p):
        slope = p[0] * p[1] / (p[1] + x) ** 2 + p[2]
        return (y - saturation(x, *p)) / np.sqrt(sigma**2 + (0.02 * slope) ** 2)

    def orthogonal(p):
        """Talweg's estimator: distances to the curve, with Fuller's correction for its bend."""
        true_x = x
        for _ in range(8):
            slope = p[0] * p[1] / (p[1] + true_x) ** 2 + p[2]
            variance = sigma**2 + (0.02 * slope) ** 2
            bend = -2 * p[0] * p[1] / (p[1] + true_x) ** 3 * (0.02 * sigma) ** 2 / variance
            gap = y - saturation(true_x, *p) - slope * (x - true_x) + bend / 2
            true_x = x + 0.02**2 * slope * gap / variance
        return gap / np.sqrt(variance)

    def check(ours, theirs):
        """The peer is timed on the cheaper effective variance, whose bias shows in a large fit."""
        same_fit(ours, by_least_squares(orthogonal, START)())
        np.testing.assert_allclose(ours[1], theirs[1], rtol=0.03)

    ours = fitted(lambda: tw.LeastSquares(saturation, x, y, sigma, 0.02))
    return Contest(ours, by_least_squares(residuals, START), check)


@both_sizes(15, "A common offset", "`curve_fit`", (SMALL, 2000), (2, 2))
def correlated(count):
    x, y, sigma = measured(count)
    matrix = np.diag(sigma**2) + 0.05**2

    def cost():
        sources = tw.Uncertainty(sigma) + tw.Uncertainty(0.05, correlation=1)
        return tw.LeastSquares(saturation, x, y, sources)

    return Contest(
        fitted(cost), by_curve_fit(saturation, x, y, matrix, [*START.values()]), same_fit
    )


@both_sizes(16, "A full covariance matrix", "`curve_fit`", (SMALL, 500), (2, 1.5))
def dense(count):
    x, y, sigma = measured(count)
    matrix = np.diag(sigma**2) + 0.003 * np.exp(-abs(x - x[:, None]))
    return Contest(
        fitted(lambda: tw.LeastSquares(saturation, x, y, tw.Covariance(matrix))),
        by_curve_fit(saturation, x, y, matrix, [*START.values()]),
        same_fit,
    )


@both_sizes(17, "Relative errors", "`curve_fit`, repeated")
def relative(count):
    x = np.linspace(0.2, 12, count)
    y = saturation(x, *TRUTH) * (1 + 0.03 * np.random.default_rng(3).normal(size=count))

    def peer():
        values, sigma = [*START.values()], 0.03 * y
        for _ in range(3):
            values, errors = by_curve_fit(saturation, x, y, sigma, values)()
            sigma = 0.03 * saturation(x, *values)
        return values, errors

    return Contest(
        fitted(lambda: tw.LeastSquares(saturation, x, y, tw.Uncertainty(0.03, relative=True))),
        peer,
        same_fit,
    )


@both_sizes(18, "A robust loss", "`least_squares`")
def robust(count):
    x, y, sigma = measured(count)
    y[::17] += 2
    return Contest(
        fitted(lambda: tw.LeastSquares(saturation, x, y, sigma, loss="soft-l1")),
        by_least_squares(
            lambda p: (y - saturation(x, *p)) / sigma, START, method="trf", loss="soft_l1"
        ),
        lambda mine, theirs: same_fit(mine, theirs, error_share=0.5),  # SciPy has no sandwich
    )


@both_sizes(19, "Two data sets and a prior", "`least_squares`")
def summed(count):
    x, y, sigma = measured(count // 2)
    other = simulate(saturation, x, (5.0, *TRUTH[1:]), 0.1, seed=2)[0]
    start, second = START | {"top2": 4.0}, tw.rename(saturation, top="top2")

    def cost():
        both = tw.LeastSquares(saturation, x, y, sigma) + tw.LeastSquares(second, x, other, sigma)
        return both + tw.Prior(drift=(-0.1, 0.01))

    def residuals(p):
        misses = (y - saturation(x, *p[:3])) / sigma, (other - saturation(x, p[3], *p[1:3])) / sigma
        return np.concatenate([*misses, [(p[2] + 0.1) / 0.01]])

    return Contest(fitted(cost, start), by_least_squares(residuals, start), same_fit)


@both_sizes(20, "Poisson counts", "iminuit")
def counts(count):
    from iminuit.cost import poisson_chi2

    x = np.linspace(0.2, 12, count)
    seen = np.random.default_rng(6).poisson(saturation(x, 80, 1.5, -1)).astype(float)
    start = {"top": 70.0, "half": 1.2, "drift": 0.0}

    def cost(top, half, drift):
        return poisson_chi2(seen, saturation(x, top, half, drift))

    return Contest(
        fitted(lambda: tw.Counts(saturation, x, seen), start),
        lambda: minuit_numbers(by_minuit(cost, start).hesse()),
        same_fit,
    )


def profiled(model, count, ask, ask_peer):
    from iminuit.cost import LeastSquares

    x, y, sigma = measured(count)

    def check(mine, theirs):
        assert (abs(np.subtract(mine, theirs)) < 0.02 * np.diff(theirs)).all()

    return Contest(
        lambda: ask(tw.fit(tw.LeastSquares(model, x, y, sigma), START)),
        lambda: ask_peer(by_minuit(LeastSquares(x, y, sigma, model, name=[*START]), START)),
        check,
    )


def intervals(result):
    return [result.interval(name) for name in result.names]


def minos(minuit):
    found = minuit.minos().merrors
    return [np.add(minuit.values[name], (found[name].lower, found[name].upper)) for name in START]


def extent(contour):
    return np.column_stack([contour.min(axis=0), contour.max(axis=0)])


for number, (interface, model, target) in enumerate(
    (("function", saturation, 2), ("opaque", hidden(saturation), 1))
):
    sizes, targets = (SMALL, 20_000), (target, target)
    both_sizes(29 + number, f"All intervals, {interface}", "iminuit", sizes, targets)(
        lambda count, model=model: profiled(model, count, intervals, minos)
    )
    both_sizes(31 + number, f"A contour, {interface}", "iminuit", sizes, targets)(
        lambda count, model=model: profiled(
            model,
            count,
            lambda result: extent(result.contour("top", "half", points=40)),
            lambda minuit: extent(minuit.mncontour("top", "half", cl=0.6827, size=40)),
        )
    )


@both_sizes(33, "A template from a closure", "`curve_fit`")
def closure(count):
    x = np.linspace(0.2, 12, count)
    template = np.exp(-((x - 5) ** 2))

    def model(x, top, half, amount):
        return top * x / (half + x) + amount * template

    y, sigma = simulate(model, x, (8, 1.5, 2), 0.1)
    start = {"top": 7.0, "half": 1.2, "amount": 1.0}
    return Contest(
        fitted(lambda: tw.LeastSquares(model, x, y, sigma), start),
        by_curve_fit(model, x, y, sigma, [*start.values()]),
        same_fit,
    )


@both_sizes(34, "A model with an object of settings, traced at every fit", "`curve_fit`")
def traced_each_time(count):
    settings = types.SimpleNamespace(law=saturation)
    return as_usual(lambda x, top, half, drift: settings.law(x, top, half, drift), count)


@both_sizes(35, "A method", "`curve_fit`")
def method(count):
    class Enzyme:
        law = staticmethod(saturation)

        def rate(self, x, top, half, drift):
            return self.law(x, top, half, drift)

    return as_usual(Enzyme().rate, count)


def as_usual(model, count):
    x, y, sigma = measured(count)
    return Contest(
        fitted(lambda: tw.LeastSquares(model, x, y, sigma)),
        by_curve_fit(model, x, y, sigma, [*START.values()]),
        same_fit,
    )
