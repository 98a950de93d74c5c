"""The arguments of a global fit, and what its result can be turned into."""

import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import talweg as tw

X = np.linspace(0, 4, 12)
Y = np.random.default_rng(0).normal(np.arange(3)[:, None] + 2 * X, 0.1)
STACK = tw.LeastSquares("a + b*x", X, Y, 0.1)
TABLE = tw.LeastSquares("a + b*x", np.tile(X, 3), Y.ravel(), 0.1)
LABELS = np.repeat(["$x^$", "=1+1", "<b>"], 12)
SHORT = np.r_[np.zeros(35), 1]


def with_nan():
    y = Y.copy()
    y[2, 5] = np.nan
    return tw.LeastSquares("a + b*x", X, y, 0.1)


@pytest.mark.parametrize(
    ("cost", "options", "words"),
    [
        (STACK, {"shared": ["bb"]}, "shared: there is no parameter 'bb'. Did you mean 'b'"),
        (STACK, {"shared": [3]}, "shared: give the name"),
        (TABLE, {"shared": ["b"]}, "several data sets"),
        (TABLE, {"by": [1, 2, 3]}, "by has 3 labels"),
        (TABLE, {"by": "sample"}, "a label for each point"),
        (TABLE, {"by": np.r_[np.nan, np.ones(35)]}, "missing labels"),
        (TABLE, {"by": pd.Series([None] + ["a"] * 35)}, "missing labels"),
        (TABLE, {"by": SHORT}, r"In data set '1.0': there are 1 measurements for its own 2"),
        (with_nan(), {"shared": "b"}, r"In data set 2: y\[5\] is nan"),
        (STACK, {"shared": "b", "start": {"a": [1, 2]}}, "there are 3 data sets"),
        (STACK, {"shared": "b", "start": {"b": [1, 2, 3]}}, "it is shared"),
        (STACK, {"shared": "b", "start": {"aa": 1}}, "start: there is no parameter 'aa'.*'a'"),
        (STACK, {"shared": "b", "fixed": {"a[3]": 1}}, r"Write a\[0\] to a\[2\]"),
        (STACK, {"shared": "b", "constraints": tw.Equality("a - b")}, "Name an element"),
        (STACK, {"shared": "b", "tied": {"b": "2*a"}}, "Name an element"),
        (STACK + tw.Prior(a=(0, 1), b=(2, 1)), {"shared": "b"}, "once for each data set"),
        (STACK + tw.LeastSquares("a*x", X, X, 1), {"shared": "b"}, "once for each data set"),
        (tw.LeastSquares("a + b*x", X, Y) + tw.Prior(b=(2, 1)), {"shared": "b"}, "Give yerr"),
        (tw.LeastSquares("a + b*x", X, Y, loss="huber"), {"shared": "b"}, "Give yerr"),
        (tw.Binned("1 + b*x", [3, 4], [0, 1, 2]), {"by": [0, 1]}, "no points or events to label"),
        (
            tw.LeastSquares("a + b*x", X, Y[0], 0.1 + tw.Uncertainty(1, correlation=1)),
            {"by": X > 2},
            "correlated between all points",
        ),
        (
            tw.LeastSquares("log(a) + b*x", X, Y, 0.1),
            {"shared": "b", "start": {"a": [1, -1, 1], "b": 2}},
            "in data set 1 .* gives nan",
        ),
    ],
)
def test_bad_arguments_are_refused_with_the_place_and_the_mend(cost, options, words):
    with pytest.raises(tw.InputError, match=words):
        tw.fit(cost, **options)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda result: result.interval("a"), r"as in a\[0\]"),
        (lambda result: result.interval("a[3]"), "a has 3 elements"),
        (lambda result: result.profile("b[0]"), "b is shared"),
        (lambda result: result.contour("b", ["a"]), "the name of one parameter"),
        (lambda result: result.propagate("2*a"), "gives 3 numbers"),
        (lambda result: result.predict(X, group=3), "from 0 to 2"),
        (lambda result: result.sample(100), "sum of costs"),
    ],
)
def test_bad_questions_are_refused(ask, words):
    with pytest.raises(tw.InputError, match=words):
        ask(tw.fit(STACK, shared="b"))


def test_a_common_slope_is_that_of_the_analysis_of_covariance():
    result, centred = tw.fit(STACK, shared="b"), X - X.mean()
    assert result.names == ("a[0]", "a[1]", "a[2]", "b")
    assert result.values["b"] == pytest.approx((Y @ centred).mean() / (centred @ centred))
    error = 0.1 / np.sqrt(3 * centred @ centred)
    assert result.errors["b"] == pytest.approx(error)
    assert result.errors["a"] == pytest.approx(np.full(3, np.hypot(0.1 / 12**0.5, 2 * error)))
    assert result.upper_limit("b", 0.9) == pytest.approx(
        result.values["b"] + 1.2816 * error, abs=1e-4
    )
    assert tw.fit(STACK, result.values, shared="b").chi2 == pytest.approx(result.chi2)
    assert result.to_pandas().loc["a[1]", "value"] == result.values["a"][1]
    numbers = result.to_uncertainties()
    assert (numbers["a[1]"] - numbers["a[0]"]).std_dev == pytest.approx(0.1 / 6**0.5)


def test_a_saved_or_pickled_result_opens_whole(tmp_path):
    result = tw.fit(TABLE, shared="b", by=LABELS, fixed={"a[0]": 0})
    result.save(tmp_path / "global.json")
    for again in tw.load(tmp_path / "global.json"), pickle.loads(pickle.dumps(result)):
        assert (again.names, again.free, list(again.groups)) == (
            result.names,
            result.free,
            sorted(set(LABELS)),
        )
        np.testing.assert_allclose(again.values["a"], result.values["a"], rtol=1e-12)
        np.testing.assert_allclose(again.covariance, result.covariance, rtol=1e-12)
        assert again.propagate("a[2] - b") == pytest.approx(result.propagate("a[2] - b"))
        for format in ("text", "markdown", "latex"):
            assert again.report(format) == result.report(format)
    assert again.interval("a[1]") == pytest.approx(result.interval("a[1]"))


@pytest.mark.parametrize("key", ["groups", "blocks", "loadings", "inner"])
def test_a_damaged_array_in_a_file_is_refused(tmp_path, key):
    document = json.loads(tw.fit(TABLE, shared="b", by=LABELS).report("json"))
    document["sets"][key].append(document["sets"][key][0])
    (tmp_path / "damaged.json").write_text(json.dumps(document))
    with pytest.raises(tw.InputError, match="damaged"):
        tw.load(tmp_path / "damaged.json")


def test_labels_stay_text_in_reports_and_plots():
    result = tw.fit(TABLE, shared="b", by=LABELS)
    page = result.report("html")
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    figure = result.plot()
    figure.canvas.draw()
    assert [each.get_title("left") for each in figure.axes[::2]] == [r"\$x^\$", "<b>", "=1+1"]
    plt.close(figure)


def test_many_sets_are_overlaid():
    y = np.random.default_rng(1).normal(np.arange(40)[:, None] + 2 * X, 0.1)
    figure = tw.fit(tw.LeastSquares("a + b*x", X, y, 0.1), shared="b").plot()
    assert len(figure.axes) == 3
    assert "30 of 40 data sets shown" in [text.get_text() for text in figure.legends[0].get_texts()]
    plt.close(figure)


@pytest.mark.parametrize("kind", ["known", "unknown", "robust", "counts"])
def test_each_labelled_set_is_fitted_as_it_would_be_alone(kind):
    random = np.random.default_rng(2)
    labels = random.permutation(np.repeat(np.arange(14), random.integers(12, 30, 14)))
    x = random.uniform(0, 6, len(labels))
    y = random.poisson(60 * np.exp(-x / (1 + labels / 7)) + 5)

    def cost(rows):
        if kind == "counts":
            return tw.Counts("a*exp(-x/tau) + c", x[rows], y[rows])
        yerr = None if kind == "unknown" else np.sqrt(y[rows] + 1)
        loss = "huber" if kind == "robust" else "square"
        return tw.LeastSquares("a*exp(-x/tau) + c", x[rows], y[rows], yerr, loss=loss)

    fits = tw.fit_each(cost(slice(None)), by=labels)
    assert list(fits.to_pandas().index) == list(fits.groups) == list(range(14))
    for j in range(14):
        single = tw.fit(cost(labels == j), {"a": 60, "tau": 2, "c": 5})
        assert fits.values["tau"][j] == pytest.approx(single.values["tau"], rel=1e-5)
        assert fits.errors["tau"][j] == pytest.approx(single.errors["tau"], rel=1e-4)
        assert (fits.chi2[j], fits.ndf[j]) == pytest.approx((single.chi2, single.ndf), rel=1e-6)


NUMBERED = np.repeat([4, 1, 3], 12)


@pytest.mark.parametrize("kind", ["points", "events"])
def test_labels_whose_index_is_not_that_of_the_data_are_refused(kind):
    frame = pd.DataFrame({"x": np.tile(X, 3), "y": Y.ravel(), "set": NUMBERED})
    mixed = frame.sample(frac=1, random_state=0)
    cost = {
        "points": tw.LeastSquares("a + b*x", mixed.x, mixed.y, 0.1),
        "events": tw.Unbinned(tw.shapes.gauss, mixed.y, (-20, 30)),
    }[kind]
    assert list(tw.fit_each(cost, by=mixed.set).groups) == [1, 3, 4]
    with pytest.raises(tw.InputError, match="and by have different index labels"):
        tw.fit_each(cost, by=frame.set)


def test_numbers_as_labels_are_never_taken_for_positions(tmp_path):
    offsets = pd.Series([0.0, 1.0, 2.0], index=[4, 1, 3])
    result = tw.fit(TABLE, shared="b", by=NUMBERED, fixed={"a": offsets})
    assert list(result.values["a"]) == [1, 2, 0]
    assert result.predict(0.0, group=4)[0] == 0
    assert result.predict(0.0, group=1)[0] == 1
    result.save(tmp_path / "sets.json")
    assert tw.load(tmp_path / "sets.json").groups.tolist() == [1, 3, 4]
    with pytest.raises(tw.InputError, match="does not hold the labels"):
        tw.fit(TABLE, shared="b", by=NUMBERED, fixed={"a": offsets.rename({4: 5})})


def test_a_tie_cannot_sum_over_the_sets():
    with pytest.raises(tw.InputError, match="combines several data sets"):
        tw.fit(STACK, shared=[], tied={"a": lambda b: b / b.sum()})


def test_a_prior_may_have_a_mean_for_each_set():
    result = tw.fit(STACK + tw.Prior(a=([0.1, 1.2, 1.9], 1e-5)), shared="b")
    assert result.values["a"] == pytest.approx([0.1, 1.2, 1.9], abs=1e-6)
