"""HistFactory workspaces beside pyhf: a published likelihood of ATLAS, and a simulated one."""

import json
import os
from pathlib import Path

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, Timing, _once, new_process, row
from benchmarks.workspaces import generated

DATA = Path(os.environ.get("TALWEG_REFERENCE_DATA", Path(__file__).parents[3] / "shared" / "data"))
PUBLISHED = DATA / "workspaces" / "sbottom_A_1300_850_60.json"
PEER = "pyhf with JAX"

OUR_LIMITS = """
import talweg as tw
result = tw.fit(tw.read_workspace({path!r}))
print([result.upper_limit("mu_SIG"), *result.expected_limits("mu_SIG").tolist()])
"""
PEER_LIMITS = """
import functools, json
import numpy as np
import pyhf
from scipy.optimize import brentq
pyhf.set_backend("jax")
workspace = pyhf.Workspace(json.load(open({path!r})))
model = workspace.model()
data = workspace.data(model)

@functools.cache
def excess(mu):
    observed, expected = pyhf.infer.hypotest(mu, data, model, return_expected_set=True)
    return np.log([float(observed), *map(float, expected)]) - np.log(0.05)

print([brentq(lambda mu: excess(mu)[j], 0.1, 2.0, rtol=1e-3) for j in range(6)])
"""


def fits(spec):
    """Both have read the workspace. Talweg gives errors too, and pyhf only the values."""
    import pyhf

    pyhf.set_backend("jax")
    cost, workspace = tw.read_workspace(spec), pyhf.Workspace(spec)
    model = workspace.model()
    data, names = workspace.data(model), model.config.par_names

    def ours():
        result = tw.fit(cost)
        return [[each[name] for name in names] for each in (result.values, result.errors)]

    def check(answer, theirs):
        values, errors = np.array(answer)
        np.testing.assert_array_less(abs(values - np.asarray(theirs)), 0.05 * errors)
        costs = [-2 * model.logpdf(each, data)[0] for each in (values, theirs)]
        assert costs[0] < costs[1] + 1e-6

    return Contest(ours, lambda: pyhf.infer.mle.fit(data, model), check)


@row("27a", "ATLAS workspace of 64 parameters: a warm fit", PEER, 4)
def published_fit():
    return fits(json.loads(PUBLISHED.read_text("utf-8")))


@row("27b", "The same in a new process, from the file to six limits", PEER, 5)
def published_limits():
    """The peer takes many seconds, so each runs once after a first call of ours."""
    ours, peer = (
        new_process("-c", s.format(path=str(PUBLISHED))) for s in (OUR_LIMITS, PEER_LIMITS)
    )
    (first, _), (theirs, expected), (again, found) = map(_once, (ours, peer, ours))
    np.testing.assert_allclose(json.loads(found), json.loads(expected), rtol=0.005)
    return Timing(first, again, theirs)


@row(28, "Workspace of 300 bins and 400 parameters", PEER, 10)
def large_fit():
    contest = fits(generated(0, channels=10, bins=30, systematics=37))
    (first, found), (_, expected) = _once(contest.ours), _once(contest.peer)
    contest.check(found, expected)
    times = [[_once(each)[0] for each in (contest.ours, contest.peer)] for _ in range(2)]
    return Timing(first, *np.min(times, axis=0))
