"""Minimisers, constraints and samplers. All data are simulated."""

import itertools

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, numbers, row, same_fit
from benchmarks.rows.curves import DECAY_START, decay, decay_data


def rosenbrock(x):
    return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2


def rosenbrock_gradient(x):
    across = 200 * (x[1] - x[0] ** 2)
    return np.array([2 * (x[0] - 1) - 2 * x[0] * across, across])


def opaque(function):
    """The same function, in a form that cannot be traced."""
    return lambda x: function(np.asarray(memoryview(np.ascontiguousarray(x))))


def same_point(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def against_scipy(function, start, method, peer_method, ours=None, **options):
    from scipy.optimize import minimize

    return Contest(
        lambda: tw.minimize(function, start, method=method, **ours or {}).x,
        lambda: minimize(function, start, method=peer_method, **options).x,
        same_point,
    )


@row("11a", "Rosenbrock by Nelder–Mead", "SciPy", 10)
def simplex():
    return against_scipy(rosenbrock, [-1.2, 1], "nelder-mead", "Nelder-Mead")


@row("11b", "Rosenbrock by conjugate gradients", "SciPy, given the gradient", 10)
def conjugate_gradients():
    return against_scipy(rosenbrock, [-1.2, 1], "conjugate-gradient", "CG", jac=rosenbrock_gradient)


@row("11c", "Rosenbrock by BFGS", "SciPy, given the gradient", 10)
def bfgs():
    return against_scipy(rosenbrock, [-1.2, 1], "bfgs", "BFGS", jac=rosenbrock_gradient)


def rastrigin(x):
    return np.sum(x * x + 10 - 10 * np.cos(2 * np.pi * x))


def in_turn(function):
    """A new seed for each call, so that no lucky one is timed."""
    seeds = itertools.count()
    return lambda: function(next(seeds))


@row(12, "Rastrigin in 5 dimensions to the global minimum", "`dual_annealing`", 10)
def annealing():
    from scipy.optimize import dual_annealing

    box = [(-4.0, 6.24)] * 5  # the usual width, with the minimum off the centre
    return Contest(
        in_turn(lambda seed: tw.minimize(rastrigin, bounds=box, method="annealing", seed=seed).x),
        in_turn(lambda seed: dual_annealing(rastrigin, box, seed=seed).x),
        lambda *places: np.testing.assert_allclose(places, 0, atol=1e-4),
    )


def by_emcee(energies, centre):
    """The draws and their effective number. ``energies`` takes all walkers at once."""
    import emcee

    def peer(seed):
        generator = np.random.default_rng(seed)
        sampler = emcee.EnsembleSampler(32, len(centre), lambda x: -energies(x.T), vectorize=True)
        sampler.run_mcmc(centre + 0.05 * generator.normal(size=(32, len(centre))), 3000)
        draws = sampler.get_chain(discard=300, flat=True)
        return draws, len(draws) / sampler.get_autocorr_time(discard=300, tol=0).max()

    return in_turn(peer)


def against_emcee(draw, energies, centre):
    def ours(seed):
        samples = draw(seed)
        return samples.x, samples.ess

    def same_density(*answers):
        (ours, _), (theirs, _) = answers
        np.testing.assert_array_less(abs(ours.mean(0) - theirs.mean(0)), 0.15 * theirs.std(0))
        np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.1)

    def effective(answer):
        return answer[1]

    return Contest(in_turn(ours), by_emcee(energies, centre), same_density, effective, effective)


def skewed(x):
    return np.exp(x[0]) - 3 * x[0] + 2 * (x[1] - x[0]) ** 2 + 0.5 * (x[2] - 2 * x[1]) ** 2


@row(13, "One effective sample of a skewed density, 3 parameters", "emcee, vectorised", 100)
def metropolis():
    centre = np.array([1.0, 1.0, 2.0])
    return against_emcee(lambda seed: tw.sample(skewed, centre, 90_000, seed=seed), skewed, centre)


def himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2


def chain(x):
    """Eight beads between two walls, on springs that stiffen."""
    gaps = np.concatenate([x[:1], x[1:] - x[:-1], 9 - x[-1:]])
    return np.sum(gaps**2 + 0.1 * gaps**4) + np.sum(np.sin(x))


BEADS = np.linspace(0.5, 4, 8)


def _local_row(number, method, peer):
    row(number, f"8 beads on springs by `{method}`", f"SciPy's {peer}", 2)(
        lambda: against_scipy(chain, BEADS, method, peer)
    )


for _number, _method in enumerate(
    ("auto", "newton", "lbfgs", "gradient-descent", "momentum", "nesterov", "steepest-descent"), 40
):
    _local_row(f"m{_number}", _method, "L-BFGS-B")


@row("m47", "One variable by bisection", "`minimize_scalar`, bounded", 2)
def bisection():
    from scipy.optimize import minimize_scalar

    def well(x):
        return np.exp(-2 * (x - 1)) - 2 * np.exp(1 - x) + 0.05 * x

    return Contest(
        lambda: tw.minimize(lambda x: well(x[0]), 0.2, bounds=[(0, 3)], method="bisection").x[0],
        lambda: minimize_scalar(well, bounds=(0, 3), options={"xatol": 1e-8}).x,
        same_point,
    )


def tilted(x):
    return himmelblau(x) + x[0] + x[1]


@row("m48", "Grid search in 2 dimensions, refined", "`brute`", 2)
def grid():
    from scipy.optimize import brute

    box = [(-5, 5)] * 2
    return Contest(
        lambda: tw.minimize(tilted, bounds=box, method=tw.methods.Grid(points=41)).x,
        lambda: brute(tilted, box, Ns=41),
        same_point,
    )


@row("m49", "Multistart from 40 points", "a loop over L-BFGS-B", 2)
def multistart():
    from scipy.optimize import minimize

    box, method = [(-5, 5)] * 2, tw.methods.Multistart(starts=40)
    starts = np.random.default_rng(1).uniform(-5, 5, (40, 2))
    return Contest(
        lambda: tw.minimize(tilted, bounds=box, method=method, seed=1).x,
        lambda: min((minimize(tilted, x, bounds=box) for x in starts), key=lambda r: r.fun).x,
        same_point,
    )


@row("m50", "8 beads with an equality, an inequality and bounds", "SLSQP", 2)
def constrained(form=lambda function: function):
    def weight(x):
        return np.sum(x) - 30

    def reach(x):
        return 30 - x[2] ** 2 - x[4] ** 2

    box = [(0, 9)] * 8
    ours = {"bounds": box, "constraints": [tw.Equality(weight), tw.Inequality(reach)]}
    theirs = [{"type": "eq", "fun": weight}, {"type": "ineq", "fun": reach}]
    return against_scipy(form(chain), BEADS, "auto", "SLSQP", ours, bounds=box, constraints=theirs)


@row("m51", "Row 1 under a nonlinear equality, with errors", "iminuit with SLSQP", 2)
def constrained_fit():
    from iminuit import Minuit
    from iminuit.cost import LeastSquares
    from scipy.optimize import NonlinearConstraint

    t, y, sigma = decay_data()

    def ours():
        area = tw.Equality("a*tau - 10.2")
        return numbers(tw.fit(tw.LeastSquares(decay, t, y, sigma), DECAY_START, constraints=area))

    def peer():
        minuit = Minuit(LeastSquares(t, y, sigma, decay), **DECAY_START)
        minuit.scipy(constraints=NonlinearConstraint(lambda a, tau, c: a * tau, 10.2, 10.2))
        # Its covariance knows nothing of the constraint, and has to be projected.
        free, normal = np.array(minuit.covariance), [minuit.values["tau"], minuit.values["a"], 0]
        along = free @ normal
        return minuit.values, np.sqrt(np.diag(free - np.outer(along, along) / (along @ normal)))

    return Contest(ours, peer, same_fit)


@row("m52", "A 3-dimensional integral to 0.3 % by importance", "`scipy.integrate.cubature`", 2)
def integral():
    from scipy.integrate import cubature

    def ours(seed):
        return tw.sample(skewed, [1, 1, 2], 25_000, method="importance", seed=seed).log_integral

    def peer():
        everywhere = np.full(3, np.inf)
        with np.errstate(over="ignore"):
            found = cubature(lambda x: np.exp(-skewed(x.T)), -everywhere, everywhere, rtol=3e-3)
        return np.log(found.estimate)

    def check(*logarithms):
        np.testing.assert_allclose(logarithms, np.log(2 * np.pi), atol=0.012)

    return Contest(in_turn(ours), peer, check)


@row("m53", "One effective sample of row 1's posterior", "emcee, vectorised", 2)
def posterior():
    t, y, sigma = decay_data()

    def draw(seed):
        return tw.fit(tw.LeastSquares(decay, t, y, sigma), DECAY_START).sample(90_000, seed)

    def energies(parameters):
        return 0.5 * np.sum(((y - decay(t, *parameters[..., None])) / sigma) ** 2, axis=1)

    return against_emcee(draw, energies, np.array([5.0, 2.0, 0.5]))


@row("m54", "A formula as a custom cost, with errors", "iminuit", 2)
def formula():
    from iminuit import Minuit

    start = {"u": 1.0, "v": 1.0}

    def ours():
        return numbers(tw.fit(tw.Custom("(u^2 + v - 11)^2 + (u + v^2 - 7)^2", "chi2"), start))

    def peer():
        minuit = Minuit(lambda u, v: (u**2 + v - 11) ** 2 + (u + v**2 - 7) ** 2, **start).migrad()
        return minuit.values, minuit.errors

    return Contest(ours, peer, same_fit)


@row("m55", "8 beads as an opaque function", "SciPy's BFGS", 1)
def opaque_local():
    return against_scipy(opaque(chain), BEADS, "auto", "BFGS")


@row("m56", "Rosenbrock as an opaque function by Nelder–Mead", "SciPy", 1)
def opaque_simplex():
    tight = {"xatol": 1e-8, "fatol": 1e-16}
    return against_scipy(opaque(rosenbrock), [-1.2, 1], "nelder-mead", "Nelder-Mead", options=tight)


@row("m57", "10⁴ variables with the user's gradient by L-BFGS", "SciPy's L-BFGS-B", 1)
def many_variables():
    noisy = np.sin(np.linspace(0, 20, 10_000)) + np.random.default_rng(1).normal(0, 0.3, 10_000)

    def smoothing(x):
        return np.sum(np.sqrt(1 + (x - noisy) ** 2)) + 10 * np.sum(np.diff(x) ** 2)

    def gradient(x):
        bends = np.diff(np.diff(x), prepend=0, append=0)
        return (x - noisy) / np.sqrt(1 + (x - noisy) ** 2) - 20 * bends

    options = {"jac": gradient, "options": {"ftol": 1e-15, "gtol": 1e-8}}
    start = np.zeros(noisy.size)
    return against_scipy(smoothing, start, "lbfgs", "L-BFGS-B", {"gradient": gradient}, **options)


@row("m58", "Row m50 with an opaque function", "SLSQP", 1)
def opaque_constrained():
    return constrained(opaque)


@row("m59", "One effective sample of row 13 as an opaque function", "emcee, vectorised", 1)
def opaque_metropolis():
    centre, hidden = np.array([1.0, 1.0, 2.0]), opaque(skewed)
    return against_emcee(lambda seed: tw.sample(hidden, centre, 20_000, seed=seed), skewed, centre)
