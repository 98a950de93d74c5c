"""Global fits. All data are simulated."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

import talweg as tw
from benchmarks.harness import Contest, row
from benchmarks.rows.curves import decay


def same_values(answer, theirs):
    np.testing.assert_array_less(abs(answer[0] - theirs), 0.05 * np.array(answer[1]))


def shared_lifetime(sets, start=True, as_arrays=False):
    random, t = np.random.default_rng(20), np.linspace(0, 8, 100)
    a, c = random.uniform(2, 6, (sets, 1)), random.uniform(0, 1, (sets, 1))
    y = random.normal(decay(t, a, 2.0, c), 0.1)
    own = sparse.kron(sparse.eye(sets), np.ones((len(t), 1)))
    pattern = sparse.hstack([own, np.ones((y.size, 1)), own]).tocsr()
    first = {"a": 4.0, "tau": 1.5, "c": 0.5}

    def stacked(t, a, tau, c):
        return decay(t, a[:, None], tau, c[:, None])

    def ours():
        if as_arrays:
            arrays = first | {name: np.full(sets, first[name]) for name in ("a", "c")}
            result = tw.fit(tw.LeastSquares(stacked, t, y, 0.1), arrays)
        else:
            cost = tw.LeastSquares(decay, t, y, 0.1)
            result = tw.fit(cost, first if start else None, shared=["tau"])
        return np.hstack([*result.values.values()]), np.hstack([*result.errors.values()])

    def pulls(p):
        return ((decay(t, p[:sets, None], p[sets], p[sets + 1 :, None]) - y) / 0.1).ravel()

    x0 = np.repeat([*first.values()], [sets, 1, sets])
    return Contest(ours, lambda: least_squares(pulls, x0, jac_sparsity=pattern).x, same_values)


_PEER = "`least_squares` told the sparsity, no errors"
row("20a", "Global fit of 100 sets of 100 points", _PEER, 10)(partial(shared_lifetime, 100))
row("20b", "The same for 10,000 sets", _PEER, 10)(partial(shared_lifetime, 10_000))
row("20c", "The same without start values", _PEER, None)(partial(shared_lifetime, 10_000, False))
row("20e", "100 sets as array parameters", _PEER, None)(partial(shared_lifetime, 100, True, True))


@row("20d", "A sum of 500 separate costs of 20 points", "`least_squares`, dense", 1)
def separate_costs():
    random, t = np.random.default_rng(20), np.linspace(0, 5, 20)
    y = random.normal(decay(t, random.uniform(2, 6, (500, 1)), 2.0, 0), 0.1)
    start = {"tau": 1.5} | {f"a{j}": 4.0 for j in range(len(y))}

    def ours():
        first, *rest = (tw.LeastSquares(f"a{j}*exp(-x/tau)", t, y[j], 0.1) for j in range(len(y)))
        result = tw.fit(sum(rest, first), start)
        return [[found[name] for name in start] for found in (result.values, result.errors)]

    def pulls(p):
        return ((decay(t, p[1:, None], p[0], 0) - y) / 0.1).ravel()

    return Contest(ours, lambda: least_squares(pulls, [*start.values()]).x, same_values)
