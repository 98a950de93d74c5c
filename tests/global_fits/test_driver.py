"""Global fits against dense ones: by SciPy, and as a sum of costs with renamed parameters."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from untraceable import number

import talweg as tw

T = np.linspace(0, 8, 30)
START = {"a": 4.0, "tau": 1.5, "c": 0.5}
SETS = 5


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def hidden_decay(t, a, tau, c):
    return decay(np.asarray(t), number(a), number(tau), number(c))


def peak(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def decays(seed=0, sets=SETS):
    random = np.random.default_rng(seed)
    return decay(T, random.uniform(2, 6, (sets, 1)), 2.0, random.uniform(0.3, 1, (sets, 1)))


def measured(seed=0, sets=SETS):
    return np.random.default_rng(seed + 100).normal(decays(seed, sets), 0.1)


def dense(t, y, labels, yerr=0.1):
    """The values and the covariance of a[0], ..., tau, c[0], ..."""
    n = labels.max() + 1

    def pulls(p):
        return (decay(t, p[labels], p[n], p[n + 1 + labels]) - y) / (yerr or 1.0)

    found = least_squares(pulls, np.r_[[4.0] * n, 2, [0.5] * n], "3-point", xtol=1e-14, ftol=1e-14)
    scale = 1.0 if yerr else 2 * found.cost / (len(y) - len(found.x))
    return found.x, scale * np.linalg.inv(found.jac.T @ found.jac), 2 * found.cost


def assert_agrees(result, values, covariance, tolerance=1e-4):
    errors = np.sqrt(covariance.diagonal())
    assert abs(([result.values[name] for name in result.names] - values) / errors).max() < tolerance
    assert [result.errors[name] for name in result.names] == pytest.approx(errors, rel=tolerance)
    assert abs((result.covariance - covariance) / np.outer(errors, errors)).max() < 2 * tolerance


@pytest.mark.parametrize("start", [START, None], ids=["started", "searched"])
@pytest.mark.parametrize("yerr", [0.1, None])
@pytest.mark.parametrize("model", [decay, hidden_decay, "a*exp(-x/tau) + c"])
def test_sets_along_the_first_axis_agree_with_a_dense_fit(model, yerr, start):
    y = measured()
    result = tw.fit(tw.LeastSquares(model, T, y, yerr), start, shared=["tau"])
    values, covariance, chi2 = dense(np.tile(T, SETS), y.ravel(), np.repeat(range(SETS), 30), yerr)
    assert_agrees(result, values, covariance, 1e-3 if model is hidden_decay else 1e-5)
    assert (result.chi2, result.ndf) == (pytest.approx(chi2), 150 - 11)
    assert result.values["a"].shape == (SETS,)
    assert result.groups is None


@pytest.mark.parametrize("yerr", [0.1, None])
@pytest.mark.parametrize("model", [decay, hidden_decay])
def test_labelled_sets_may_differ_in_length_and_be_mixed_and_masked(model, yerr, speed):
    random = np.random.default_rng(2)
    kept = random.permutation(150)[:120]
    t, y, rows = np.tile(T, SETS)[kept], measured().ravel()[kept], kept // 30
    masked = np.ma.array(y, mask=np.arange(120) % 11 == 0)
    labels = np.array(["zinc", "tin", "lead", "iron", "gold"])
    result = tw.fit(tw.LeastSquares(model, t, masked, yerr), START, shared="tau", by=labels[rows])
    used = ~masked.mask
    values, covariance, _ = dense(t[used], y[used], 4 - rows[used], yerr)
    assert_agrees(result, values, covariance, 1e-3)
    assert list(result.groups) == sorted(labels)
    assert result.ndf == used.sum() - 11


def as_sum(make, own, sets):
    """``make(j, renamed)`` is the cost of one data set, with a function that renames a model."""
    return sum(
        make(j, lambda model, j=j: tw.rename(model, **{name: f"{name}_{j}" for name in own}))
        for j in range(sets)
    )


def assert_is_sum(result, cost, tolerance=1e-3, **options):
    names = [name.replace("[", "_").strip("]") for name in result.names]
    near = dict(zip(names, (result.values[name] for name in result.names), strict=True))
    other = tw.fit(cost, near, **options)
    values = np.array([other.values[name] for name in names])
    assert_agrees(result, values, other.covariance_of(names), tolerance)
    assert result.minimum == pytest.approx(other.minimum, abs=1e-4)
    return other


@pytest.mark.parametrize(
    "noise",
    [
        {"yerr": tw.Uncertainty(0.05, relative=True)},
        {"yerr": 0.1, "xerr": 0.05},
        {"yerr": 0.1 + tw.Uncertainty(0.05, correlation=1)},
    ],
    ids=["relative", "in x", "offset"],
)
def test_each_model_of_errors_agrees_with_a_sum(noise):
    y = measured(1, 3)
    result = tw.fit(tw.LeastSquares(decay, T, y, **noise), START, shared=["tau"])
    cost = as_sum(lambda j, renamed: tw.LeastSquares(renamed(decay), T, y[j], **noise), "ac", 3)
    assert result.pvalue == pytest.approx(assert_is_sum(result, cost).pvalue, abs=1e-3)


def test_counts_agree_with_a_sum_in_intervals_and_pvalue_too():
    counts = np.random.default_rng(3).poisson(20 * decays(3, 3))
    result = tw.fit(tw.Counts(decay, T, counts), shared=["tau"])
    other = assert_is_sum(result, as_sum(lambda j, to: tw.Counts(to(decay), T, counts[j]), "ac", 3))
    assert result.pvalue == pytest.approx(other.pvalue, abs=1e-3)
    assert result.interval("tau", 0.95) == pytest.approx(other.interval("tau", 0.95), rel=1e-5)
    assert result.interval("c[1]") == pytest.approx(other.interval("c_1"), rel=1e-5)
    assert result.test("a[2]", 70).pvalue == pytest.approx(other.test("a_2", 70).pvalue, rel=1e-3)
    ours, theirs = result.contour("a[0]", "c[2]", points=8), other.contour("a_0", "c_2", points=8)
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert result.propagate("a[1]/a[0]") == pytest.approx(other.propagate("a_1/a_0"), rel=1e-4)
    mean = result.propagate(lambda a, tau: a.mean() * tau)
    assert mean == pytest.approx(other.propagate("(a_0 + a_1 + a_2)/3*tau"), rel=1e-4)
    curve = np.array(other.predict([1.0, 3.0], part=2))
    assert np.array(result.predict([1.0, 3.0]))[:, 2] == pytest.approx(curve, rel=1e-4)


def events(seed, signals):
    random = np.random.default_rng(seed)
    return [np.r_[random.normal(5, 0.4, n), random.uniform(0, 10, 150)] for n in signals]


def mixture(j, shape=tw.shapes.gauss):
    return {f"s{j}": shape, f"b{j}": tw.shapes.uniform}


@pytest.mark.parametrize("shape", [tw.shapes.gauss, "exp(-abs((x - mu)/sigma)**2.5)"])
@pytest.mark.parametrize("weighted", [False, True])
def test_events_agree_with_a_sum(weighted, shape):
    sets = events(4, [60, 90, 40])
    weights = [
        np.random.default_rng(len(x)).uniform(0.2, 2, len(x)) if weighted else None for x in sets
    ]
    start = {"mu": 5, "sigma": 0.5}
    cost = tw.Unbinned(mixture("", shape), sets, (0, 10), weights if weighted else None)
    result = tw.fit(cost, start, shared=["mu", "sigma"])
    parts = (tw.Unbinned(mixture(f"_{j}", shape), sets[j], (0, 10), weights[j]) for j in range(3))
    assert_is_sum(result, sum(parts))

    x, labels = np.r_[-1.0, *sets], np.repeat([1, 0, 1, 2], [1, *map(len, sets)])
    table = tw.Unbinned(mixture("", shape), x, (0, 10), np.r_[1, *weights] if weighted else None)
    labelled = tw.fit(table, start, shared=["mu", "sigma"], by=labels)
    assert_agrees(labelled, np.array([result.values[n] for n in result.names]), result.covariance)


def test_histograms_need_no_start_and_agree_with_a_sum():
    edges = np.linspace(0, 10, 26)
    counts = np.array([np.histogram(x, edges)[0] for x in events(5, [80, 50, 120])])
    result = tw.fit(tw.Binned(mixture(""), counts, edges), shared=["mu", "sigma"])
    assert_is_sum(result, sum(tw.Binned(mixture(f"_{j}"), counts[j], edges) for j in range(3)))


def test_a_yield_without_events_keeps_the_error_of_a_single_fit():
    sets = events(6, [80, 0, 60])
    sets[1] = sets[1][abs(sets[1] - 5) > 3]
    result = tw.fit(tw.Unbinned(mixture(""), sets, (0, 10)), shared=["mu", "sigma"])
    known = {name: result.values[name] for name in ("mu", "sigma")}
    single = tw.fit(tw.Unbinned(mixture(""), sets[1], (0, 10)), fixed=known)
    assert result.values["s[1]"] == 0
    assert result.errors["s[1]"] == pytest.approx(single.errors["s"], rel=1e-3)
    assert ("s[1]",) in [note.parameters for note in result.notes if note.kind == "at-bound"]


def test_priors_count_once_on_a_shared_parameter_and_for_each_element_of_an_array():
    y = measured(7, 3)
    priors = tw.Prior(tau=(2.1, 0.03)) + tw.Prior(c=(0.6, 0.05)) + tw.Prior({"a[1]": (4, 0.1)})
    result = tw.fit(tw.LeastSquares(decay, T, y, 0.1) + priors, shared=["tau"])
    cost = as_sum(lambda j, renamed: tw.LeastSquares(renamed(decay), T, y[j], 0.1), "ac", 3)
    cost += tw.Prior(tau=(2.1, 0.03), a_1=(4, 0.1), **{f"c_{j}": (0.6, 0.05) for j in range(3)})
    assert result.ndf == assert_is_sum(result, cost).ndf


def test_elements_can_be_fixed_bounded_tied_and_constrained():
    y = measured(8, 4)
    cost = as_sum(lambda j, renamed: tw.LeastSquares(renamed(decay), T, y[j], 0.1), "ac", 4)
    result = tw.fit(
        tw.LeastSquares(decay, T, y, 0.1),
        START,
        shared=["tau"],
        fixed={"c[0]": 0.5},
        bounds={"a[3]": (0, 4.5)},
        tied={"c[2]": "c[1]"},
        constraints=tw.Equality("a[0] + a[1] - 9"),
    )
    other = tw.fit(
        cost,
        fixed={"c_0": 0.5},
        bounds={"a_3": (0, 4.5)},
        tied={"c_2": "c_1"},
        constraints=tw.Equality("a_0 + a_1 - 9"),
    )
    for name in result.names:
        twin = name.replace("[", "_").strip("]")
        assert result.values[name] == pytest.approx(other.values[twin], abs=1e-5)
        assert result.errors[name] == pytest.approx(other.errors[twin], rel=1e-3, abs=1e-9)
    assert result.ndf == other.ndf
    assert {"c[0]", "c[2]"} == set(result.names) - set(result.free)


def test_a_law_over_the_sets_is_a_tie_to_shared_parameters_and_a_fixed_array():
    heat = np.array([1.0, 1.3, 1.7, 2.2])
    random = np.random.default_rng(9)
    y = random.normal(decay(T, 4.0, 0.8 * np.exp(1.2 / heat)[:, None], 0.5), 0.1)
    result = tw.fit(
        tw.LeastSquares(decay, T, y, 0.1),
        shared=["tau0", "energy", "c"],
        tied={"tau": "tau0*exp(energy/heat)"},
        fixed={"heat": heat},
    )

    def pulls(p):
        lifetimes = p[4] * np.exp(p[5] / heat)
        return ((decay(T, p[:4, None], lifetimes[:, None], p[6]) - y) / 0.1).ravel()

    found = least_squares(pulls, [4, 4, 4, 4, 1, 1, 0.5], "3-point", xtol=1e-14, ftol=1e-14)
    covariance = np.linalg.inv(found.jac.T @ found.jac)[4:6, 4:6]
    assert [result.values["tau0"], result.values["energy"]] == pytest.approx(found.x[4:6], rel=1e-6)
    assert result.covariance_of(["tau0", "energy"]) == pytest.approx(covariance, rel=1e-4)
    lifetimes = found.x[4] * np.exp(found.x[5] / heat)
    gradients = lifetimes[:, None] * np.column_stack([np.full(4, 1 / found.x[4]), 1 / heat])
    assert result.values["tau"] == pytest.approx(lifetimes, rel=1e-6)
    errors = np.sqrt(np.einsum("ni,ij,nj->n", gradients, covariance, gradients))
    assert result.errors["tau"] == pytest.approx(errors, rel=1e-4)


@pytest.mark.parametrize("start", [None, {"height": 3, "centre": 2, "width": 0.3}])
def test_peaks_anywhere_are_found_without_a_start_or_from_one_that_suits_few(start):
    random, x = np.random.default_rng(10), np.linspace(0, 20, 150)
    centres = random.uniform(2, 18, 40)
    y = random.normal(peak(x, random.uniform(2, 5, (40, 1)), centres[:, None], 0.35), 0.1)
    result = tw.fit(tw.LeastSquares(peak, x, y, 0.1), start, shared=["width"])
    assert abs((result.values["centre"] - centres) / result.errors["centre"]).max() < 4
    assert result.values["width"] == pytest.approx(0.35, abs=4 * result.errors["width"])
    assert result.pvalue > 1e-3


def test_a_shared_frequency_is_rescued_from_a_wrong_start():
    random, x = np.random.default_rng(11), np.linspace(0, 10, 80)
    y = random.normal(np.sin(3.1 * x) * random.uniform(1, 2, (6, 1)), 0.2)
    result = tw.fit(tw.LeastSquares("a*sin(w*x)", x, y, 0.2), {"a": 1, "w": 1.4}, shared=["w"])
    assert result.values["w"] == pytest.approx(3.1, abs=0.01)
    assert "rescued" in [note.kind for note in result.notes]


def test_widths_keep_the_sign_of_their_start():
    random, x = np.random.default_rng(12), np.linspace(-5, 5, 60)
    y = random.normal(peak(x, 3.0, 0.0, random.uniform(0.15, 0.5, (30, 1))), 0.05)
    start = {"height": 3, "centre": 0, "width": 1.5}
    result = tw.fit(tw.LeastSquares(peak, x, y, 0.05), start, shared=["height", "centre"])
    assert (result.values["width"] > 0).all()


def test_a_shared_factor_of_own_amplitudes_is_undetermined_and_the_rest_is_right():
    y = measured(13)
    with pytest.warns(tw.FitWarning, match="gain"):
        result = tw.fit(
            tw.LeastSquares("gain*a*exp(-x/tau) + c", T, y, 0.1),
            START | {"gain": 1},
            shared=["gain", "tau"],
        )
    plain = tw.fit(tw.LeastSquares(decay, T, y, 0.1), START, shared=["tau"])
    assert np.isinf([result.errors["gain"], *result.errors["a"]]).all()
    assert result.errors["c"] == pytest.approx(plain.errors["c"], rel=1e-5)
    assert result.errors["tau"] == pytest.approx(plain.errors["tau"], rel=1e-5)
    assert result.ndf == plain.ndf


def test_a_set_that_determines_too_little_is_named():
    t, y = np.tile(T, (SETS, 1)), measured(14)
    t[3], y[3] = 1.0, np.random.default_rng(0).normal(3, 0.1, 30)
    with pytest.warns(tw.FitWarning, match="In data set 3"):
        result = tw.fit(tw.LeastSquares(decay, t, y, 0.1), START, shared=["tau"])
    rest = tw.fit(tw.LeastSquares(decay, T, np.delete(y, 3, 0), 0.1), START, shared=["tau"])
    assert np.isinf(result.errors["a"]).tolist() == [False, False, False, True, False]
    assert result.errors["tau"] == pytest.approx(rest.errors["tau"], rel=1e-5)


@pytest.mark.parametrize("yerr", [0.1, None])
def test_one_hopeless_set_is_named(yerr):
    y = measured(15, 12)
    y[7] += np.sin(3 * T)
    result = tw.fit(tw.LeastSquares(decay, T, y, yerr), START, shared=["tau"])
    (note,) = (note for note in result.notes if note.kind == "poor-set")
    assert "of data set 7 scatter" in note.message


@pytest.mark.parametrize("yerr", [0.1, None])
def test_compare_tests_whether_the_sets_agree(yerr):
    from scipy import stats

    y = measured(16)
    cost = tw.LeastSquares(decay, T, y, yerr)
    common, apart = (tw.fit(cost, START, shared=names) for names in (["tau"], []))
    each = tw.fit_each(cost, START).chi2.sum()
    gain = common.chi2 - each
    expected = stats.chi2.sf(gain, 4) if yerr else stats.f.sf(gain / 4 / (each / 135), 4, 135)
    assert tw.compare(common, apart).pvalue == pytest.approx(expected, rel=1e-5)
    other = tw.fit(tw.LeastSquares(decay, T, measured(17), yerr), START, shared=[])
    for pair in (apart, common), (common, other):
        with pytest.raises(tw.InputError, match="same cost"):
            tw.compare(*pair)


@pytest.mark.parametrize("kind", ["squares", "labelled", "counts", "events"])
def test_toys_and_the_bootstrap_scatter_as_the_error_says(kind):
    y, name, options = measured(18), "tau", {}
    cost = tw.LeastSquares(decay, T, y)
    if kind == "labelled":
        cost = tw.LeastSquares(decay, np.tile(T, SETS)[7:], y.ravel()[7:], 0.1)
        options = {"by": np.arange(7, 150) // 30}
    elif kind == "counts":
        cost = tw.Counts(decay, T, np.random.default_rng(1).poisson(30 * decays(18)))
    elif kind == "events":
        cost, name = tw.Unbinned(mixture(""), events(18, [70, 50, 90]), (0, 10)), "mu"
    result = tw.fit(cost, shared=[name, "sigma"][: 1 + (kind == "events")], **options)
    for study in result.toys(60, seed=1), result.bootstrap(60, seed=1):
        assert not study.failed
        assert np.std(study.values[name]) == pytest.approx(result.errors[name], rel=0.35)
        assert abs(np.mean(study.pulls[name])) < 0.5
    assert study.refit(3).values[name] == pytest.approx(study.values[name][3])


def test_memory_is_linear_in_the_number_of_sets():
    import tracemalloc

    tw.fit(tw.LeastSquares(decay, T, measured(19, 3000), 0.1), START, shared=["tau"])
    cost = tw.LeastSquares(decay, T, measured(19, 10_000), 0.1)
    tracemalloc.start()
    result = tw.fit(cost, START, shared=["tau"])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6
    assert result.values["tau"] == pytest.approx(2, abs=4 * result.errors["tau"])
    assert len(str(result).splitlines()) < 20
    assert result.covariance_of(["a[9999]", "tau"])[0, 0] == pytest.approx(
        result.errors["a[9999]"] ** 2
    )
    with pytest.raises(tw.InputError, match="covariance_of"):
        _ = result.covariance
