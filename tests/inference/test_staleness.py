import pickle
import types

import numpy as np
import pytest
from cases import kinds_of
from untraceable import number

import talweg as tw

X = np.linspace(0, 5, 20)
Y = 5 * np.exp(-X / 2) + np.random.default_rng(0).normal(0, 0.1, 20)
EVENTS = np.random.default_rng(0).exponential(1.0, 200)


def fitted(is_opaque, events=False):
    """A result, and the settings that its model reads."""
    settings = types.SimpleNamespace(rate=1.0)

    def shape(x, tau):
        return np.exp(-settings.rate * x / (number(tau) if is_opaque else tau))

    if events:
        return tw.fit(tw.Unbinned(shape, EVENTS, (0, 10)), [1.0]), settings
    return tw.fit(tw.LeastSquares(lambda x, a, tau: a * shape(x, tau), X, Y, 0.1), [5, 2]), settings


ON_THE_RECORD = [lambda r: r.interval("tau"), lambda r: r.profile("tau", [1.1]).delta_chi2]
ANEW = [lambda r: r.fisher_bound(), lambda r: r.toys(3, seed=1).values["tau"]]


@pytest.mark.parametrize("events", [False, True])
@pytest.mark.parametrize("is_opaque", [False, True])
def test_a_model_that_changed_after_the_fit_gives_the_old_answer_or_none(is_opaque, events):
    result, settings = fitted(is_opaque, events)
    analyses = [*ON_THE_RECORD, *ANEW, lambda r: r.predict(2.0)]
    before = [analysis(result) for analysis in analyses]
    settings.rate = 2.0
    for analysis, old in zip(analyses, before, strict=True):
        if not is_opaque and (analysis in ON_THE_RECORD or not (events or analysis in ANEW)):
            assert analysis(result) == pytest.approx(old)
        else:
            with pytest.raises(tw.InputError, match="no longer gives"):
                analysis(result)
    settings.rate = 1.0
    assert result.interval("tau") == pytest.approx(before[0])


def test_the_report_of_a_changed_opaque_model_keeps_its_numbers():
    (result, settings), (same, _) = fitted(True), fitted(True)
    settings.rate = 2.0
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert kinds_of(each) == {"model-changed"}
        assert str(each).splitlines()[:4] == str(same).splitlines()[:4]
        assert each.chi2 == same.chi2


def test_a_tie_that_changed_gives_no_interval():
    factor = 2.0
    cost = tw.LeastSquares("a*exp(-x/tau)", X, Y, 0.1)
    result = tw.fit(cost, {"tau": 2}, tied={"a": lambda tau: factor * tau})
    factor = 4.0
    with pytest.raises(tw.InputError, match="no longer gives"):
        result.interval("a")
