"""Global fits. All data are simulated."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

import talweg as tw
from benchmarks.harness import Contest, row
from benchmarks.rows.curves import decay


def shared_lifetime(sets, start=True):
    random, t = np.random.default_rng(20), np.linspace(0, 8, 100)
    a, c = random.uniform(2, 6, (sets, 1)), random.uniform(0, 1, (sets, 1))
    y = random.normal(decay(t, a, 2.0, c), 0.1)
    own = sparse.kron(sparse.eye(sets), np.ones((len(t), 1)))
    pattern = sparse.hstack([own, np.ones((y.size, 1)), own]).tocsr()
    first = {"a": 4.0, "tau": 1.5, "c": 0.5}

    def ours():
        result = tw.fit(tw.LeastSquares(decay, t, y, 0.1), first if start else None, shared=["tau"])
        return np.hstack([*result.values.values()]), np.hstack([*result.errors.values()])

    def pulls(p):
        return ((decay(t, p[:sets, None], p[sets], p[sets + 1 :, None]) - y) / 0.1).ravel()

    def check(answer, theirs):
        np.testing.assert_array_less(abs(answer[0] - theirs), 0.05 * answer[1])

    x0 = np.repeat([*first.values()], [sets, 1, sets])
    return Contest(ours, lambda: least_squares(pulls, x0, jac_sparsity=pattern).x, check)


_PEER = "`least_squares` told the sparsity, no errors"
row("20a", "Global fit of 100 sets of 100 points", _PEER, 10)(partial(shared_lifetime, 100))
row("20b", "The same for 10,000 sets", _PEER, 10)(partial(shared_lifetime, 10_000))
row("20c", "The same without start values", _PEER, None)(partial(shared_lifetime, 10_000, False))
