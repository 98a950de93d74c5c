"""Summands, maps, windows, groups and mathematics in figures and reports. Data are simulated."""

import io
import json
import shutil
import subprocess

import boost_histogram as bh
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cases import FIVE_ERRORS, FIVE_X, FIVE_Y, five_points
from numpy.testing import assert_allclose
from scipy import stats

import talweg as tw

RANDOM = np.random.default_rng


@pytest.fixture(autouse=True)
def without_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def paper():
    return tw.fit(five_points(model="tau_1 + b*x")).annotated(
        symbols={"b": r"\bar v"}, units={"tau_1": "µs", "b": "m/s^2"}, source="/home/data.csv"
    )


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_two_windows_show_summands_on_their_baseline():
    x = np.r_[np.linspace(0, 6, 30), np.linspace(50, 56, 30)]
    cost = tw.LeastSquares("a*gauss(x, 3, s) + b*gauss(x, 53, t) + c", x, np.ones(60), 1.0)
    figure = cost.plot({"a": 4, "s": 1, "b": 9, "t": 0.5, "c": 2})
    left, right, pulls, _ = figure.axes
    assert left.get_xlim()[1] < 7 < 49 < right.get_xlim()[0]
    assert legend(figure)[1:6] == ["Model", "a, s", "b, t", "Baseline", "a = 4"]
    (along, second), (_, baseline) = (each.get_xydata().T for each in right.lines[-2:])
    assert_allclose(second, 2 + 9 * stats.norm.pdf(along, 53, 0.5))
    assert_allclose(baseline, 2)
    assert_allclose(
        pulls.containers[0].lines[0].get_ydata()[:30], -1 - 4 * stats.norm.pdf(x[:30], 3)
    )


def test_a_cost_needs_all_values_for_its_plot():
    with pytest.raises(tw.InputError, match="b has no value"):
        five_points().plot({"a": 1})


@pytest.mark.parametrize("form", ["mesh", "sides"])
def test_an_image_is_three_maps(form):
    across, up = np.arange(12.0), 10 + np.arange(8.0)
    data = 2 * across + up[:, None] + RANDOM(0).normal(size=(8, 12))
    x = tuple(np.meshgrid(across, up, sparse=form == "sides"))
    result = tw.fit(tw.LeastSquares(lambda x, a, b: a * x[0] + b * x[1], x, data, 0.5), [1, 1])
    figure = result.annotated(labels=("u", "v", "w")).plot()
    fitted = result.values["a"] * across + result.values["b"] * up[:, None]
    for axes, wanted in zip(figure.axes, (data, fitted, 2 * (data - fitted)), strict=True):
        assert_allclose(axes.collections[0].get_array(), wanted)
        assert_allclose([*axes.get_xlim(), *axes.get_ylim()], [-0.5, 11.5, 9.5, 17.5])
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("u", "v")


def test_an_impedance_is_a_semicircle_above_the_axis():
    f = np.geomspace(1e-3, 1e3, 25)
    cost = tw.LeastSquares(lambda f, r: r / (1 + 1j * f), f, 4 / (1 + 1j * f), 0.1)
    axes = plt.subplots()[1]
    tw.fit(cost, [3]).plot(axes)
    real, up = axes.lines[-1].get_xydata().T
    assert_allclose(np.hypot(real - 2, up), 2)
    assert up.min() > 0
    assert np.hypot(np.diff(real), np.diff(up)).max() < 0.05


def test_sparse_channels_are_grouped_and_keep_their_sum():
    x = np.arange(1000.0)
    counts = RANDOM(1).poisson(0.3 + 400 * stats.norm.pdf(x, 500, 6))
    figure = tw.Counts("c + n*gauss(x, 500, 6)", x, counts).plot({"c": 0.3, "n": 400})
    dots, _, (bars, _) = figure.axes[0].containers[0].lines
    sizes = np.ptp(np.array(bars.get_segments())[:, :, 0], axis=1)
    assert dots.get_ydata() @ sizes == pytest.approx(counts.sum())
    assert sizes.min() == 1 < 30 < sizes.max()


def test_each_panel_has_its_labels_and_title():
    result = tw.fit(five_points() + five_points())
    pairs = [("$t$", r"$\alpha$"), ("f", "Z")]
    figure = result.annotated(labels=pairs, titles=["One", "Two"]).plot()
    assert [each.get_ylabel() for each in figure.axes[::2]] == [r"$\alpha$", "Z"]
    assert [each.get_title("left") for each in figure.axes[::2]] == ["One", "Two"]
    with pytest.raises(tw.InputError, match="3 panels, and there are 2"):
        result.annotated(labels=[*pairs, ("a", "b")]).plot()


def test_only_a_callers_label_is_mathematics():
    x = pd.Series(FIVE_X, name="$a$")
    figure = (
        tw.fit(tw.LeastSquares("a + b*x", x, FIVE_Y, FIVE_ERRORS))
        .annotated(labels=("", r"$\nothing$"))
        .plot()
    )
    assert (figure.axes[1].get_xlabel(), figure.axes[0].get_ylabel()) == (r"\$a\$", r"\$\nothing\$")
    figure.savefig(io.BytesIO(), dpi=20)
    histogram = bh.Histogram(bh.axis.Regular(8, -2, 2))
    histogram.axes[0].label = "$m$"
    histogram.fill(RANDOM(0).normal(size=200))
    figure = tw.Binned(tw.shapes.gauss, histogram).plot({"mu": 0, "sigma": 1})
    assert figure.axes[1].get_xlabel() == "$m$"


def test_symbols_and_units_reach_each_format(paper):
    assert r"$\bar v$ = $0.45 \pm 0.10$ m/s$^{2}$" in legend(paper.plot())
    assert "b     = 0.45 ± 0.10  m/s²" in paper.report()
    assert "<td>m/s<sup>2</sup></td>" in paper._repr_html_()
    assert r"| $\bar v$ | 0.45 ± 0.10 | m/s$^{2}$ |" in paper.report("markdown")
    latex = paper.report("latex")
    assert r"$\tau_{1}$ & $1.46 \pm 0.16$ & \ensuremath{\mu}s \\" in latex
    assert "data.csv" not in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_without_a_package(paper, tmp_path):
    name = r"$a_{ & 5% \input{y} ☃"
    section = tw.Section(
        "own", name, {f"{name}{j}": {"value": 1e-9, "error": np.inf} for j in range(70)}
    )
    body = paper.report("latex") + paper.annotated(sections=[section]).report("latex")
    text = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(text, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_a_saved_symbol_is_mathematics_only_if_it_cannot_act(paper, tmp_path):
    document = json.loads(paper.report("json"))
    document["symbols"]["tau_1"] = r"$\input{secret}$"
    (tmp_path / "fit.json").write_text(json.dumps(document))
    latex = tw.load(tmp_path / "fit.json").report("latex")
    assert r"$\bar v$ &" in latex
    assert r"\input" not in latex


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"symbols": {"bb": "x"}}, "Did you mean 'b'"),
        ({"symbols": {"b": "\tau"}}, "Put an r before"),
        ({"units": ["s"]}, "Give a mapping"),
    ],
)
def test_bad_annotations_are_refused(paper, given, words):
    with pytest.raises(tw.InputError, match=words):
        paper.annotated(**given)


def test_a_notebook_does_not_show_a_returned_figure_again(paper, monkeypatch):
    monkeypatch.setattr(plt, "get_backend", lambda: "inline")
    figure = paper.plot()
    assert plt.fignum_exists(figure.number)
    figure._repr_html_()
    assert not plt.fignum_exists(figure.number)
