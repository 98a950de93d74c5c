"""What the figures show, read back from their artists. Data are simulated."""

import io
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cases import FIVE_ERRORS, FIVE_X, FIVE_Y, bell, five_points, line, noisy, opaque, peak_on_slope
from numpy.testing import assert_allclose
from scipy import stats

import talweg as tw
from talweg.costs.base import Cost

MIXTURE = {"signal": tw.shapes.gauss, "background": tw.shapes.exponential}
START = {"signal": 200, "background": 800, "mu": 1, "sigma": 0.1, "tau": 1}
EVENTS = peak_on_slope(200, 800)


@pytest.fixture(autouse=True)
def without_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def points(axes):
    return axes.containers[0].lines[0].get_xydata().T


def bars(axes):
    """The lower and upper ends of the vertical error bars."""
    return np.array(axes.containers[0].lines[2][-1].get_segments())[:, :, 1].T


def curves(axes):
    return [each.get_xydata().T for each in axes.lines if each.get_linestyle() != "None"]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_line_with_its_band_pulls_and_values():
    figure = tw.fit(five_points()).plot()
    above, below = figure.axes
    (b, a), covariance = np.polyfit(FIVE_X, FIVE_Y, 1, w=1 / FIVE_ERRORS, cov="unscaled")
    assert_allclose(points(above), [FIVE_X, FIVE_Y])
    assert_allclose(bars(above), [FIVE_Y - FIVE_ERRORS, FIVE_Y + FIVE_ERRORS])
    ((x, y),) = curves(above)
    assert_allclose(y, a + b * x)
    x, edge = above.collections[-1].get_paths()[0].vertices.T
    design = np.vander(x, 2)
    assert_allclose((edge - a - b * x) ** 2, np.sum(design @ covariance * design, axis=1))
    assert_allclose(points(below)[1], (FIVE_Y - a - b * FIVE_X) / FIVE_ERRORS)
    assert legend(figure)[3:] == [
        r"a = $1.46 \pm 0.16$",
        r"b = $0.45 \pm 0.10$",
        "χ²/ndf = 6.54/3",
        "p = 0.088",
    ]


def test_bars_hold_every_source():
    result = tw.fit(five_points(tw.Uncertainty(0.3) + tw.Uncertainty(0.4, correlation=1)))
    assert_allclose(np.diff(bars(result.plot().axes[0]), axis=0), 1)


def test_without_uncertainties_residuals_are_shown():
    below = tw.fit(five_points(None)).plot().axes[1]
    assert below.get_ylabel() == "Residual"
    assert_allclose(points(below)[1], FIVE_Y - np.polyval(np.polyfit(FIVE_X, FIVE_Y, 1), FIVE_X))


def test_labels_come_from_the_columns_and_stay_text():
    frame = pd.DataFrame({r"t $\nosuch_{$ (s)": FIVE_X, "U (µV)": FIVE_Y})
    figure = tw.fit(tw.LeastSquares(line, *(frame[name] for name in frame), 0.5)).plot()
    assert figure.axes[0].get_ylabel() == "U (µV)"
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream := io.StringIO(), format="svg")
    assert r">t $\nosuch_{$ (s)<" in stream.getvalue()


def test_an_empty_bin_has_an_upper_bar():
    result = tw.fit(tw.Counts("a*exp(-x)", np.arange(4), [9, 3, 0, 1]), {"a": 8})
    low, high = bars(result.plot().axes[0])
    assert_allclose(stats.poisson.cdf([9, 3, 0, 1], high), stats.norm.cdf(-1))
    assert low[2] == 0


@pytest.mark.parametrize("binned", [False, True])
def test_the_components_of_a_mixture_add_up_and_hold_their_yields(binned):
    edges = np.linspace(0, 2, 41)
    cost = (
        tw.Binned(MIXTURE, np.histogram(EVENTS, edges))
        if binned
        else tw.Unbinned(MIXTURE, EVENTS, (0, 2))
    )
    result = tw.fit(cost, START)
    figure = result.plot()
    (x, total), (_, signal), (_, background) = curves(figure.axes[0])
    centres, counts = points(figure.axes[0])
    assert_allclose(signal + background, total)
    area = np.trapezoid(signal, x) / (centres[1] - centres[0])
    assert area == pytest.approx(result.values["signal"], rel=1e-4)
    assert counts.sum() == pytest.approx(len(EVENTS))
    assert legend(figure)[3:5] == ["signal", "background"]
    assert 0.6 < points(figure.axes[1])[1].std() < 1.4


def test_uneven_bins_lie_on_the_curve():
    edges = np.array([0, 1, 2, 4, 8])
    result = tw.fit(tw.Binned(tw.shapes.uniform, 10 * np.diff(edges), edges))
    above = result.plot().axes[0]
    assert_allclose(points(above)[1], 10)
    assert_allclose(curves(above)[0][1], 10)
    widths = np.diff(edges)
    assert_allclose(stats.poisson.cdf(10 * widths, bars(above)[1] * widths), stats.norm.cdf(-1))


def test_weighted_events_on_an_open_range():
    events = np.random.default_rng(1).exponential(2, 200)
    result = tw.fit(tw.Unbinned(tw.shapes.exponential, events, (0, np.inf), np.full(200, 0.5)))
    above = result.plot().axes[0]
    counts = points(above)[1]
    assert counts.sum() == pytest.approx(100)
    assert_allclose(bars(above)[1] - counts, np.sqrt(0.5 * counts))


def test_a_combined_fit_has_a_panel_for_each_set_of_data():
    other = tw.LeastSquares("c + b*x", FIVE_X, FIVE_Y + 1, 0.5)
    figure = tw.fit(five_points() + tw.Prior(b=(0.5, 0.1)) + other).plot()
    assert_allclose([points(axes)[1] for axes in figure.axes[::2]], [FIVE_Y, FIVE_Y + 1])


def test_complex_data_show_both_parts():
    result = tw.fit(tw.LeastSquares(lambda x, a: a * x * (1 + 2j), FIVE_X, FIVE_Y * (1 + 2j), 1.0))
    real, imaginary, nyquist = result.plot().axes[::2]
    assert_allclose(points(nyquist), [FIVE_Y, 2 * FIVE_Y])
    assert (real.get_ylabel(), imaginary.get_ylabel()) == ("Re y", "Im y")
    assert_allclose(curves(imaginary)[0][1], 2 * curves(real)[0][1])


def test_several_variables_are_shown_against_the_prediction():
    x = {"u": FIVE_X, "v": FIVE_X**2}
    result = tw.fit(tw.LeastSquares("a*u + b*v", x, FIVE_Y, 1.0))
    assert_allclose(points(result.plot().axes[0]), [result.predict(x)[0], FIVE_Y])


@pytest.mark.parametrize(
    "model", [opaque(line), lambda x, a, b: a + b * FIVE_X, lambda x, a, b: a + b * (x - x.mean())]
)
def test_models_that_are_opaque_or_tied_to_their_points(model):
    ((x, y),) = curves(tw.fit(five_points(model=model), [1, 1]).plot().axes[0])
    assert_allclose(y, 1.460139333253 + 0.447730932477 * x, rtol=1e-6)


def test_a_million_points_are_thinned_and_keep_their_outlier():
    x = np.linspace(0, 1, 1_000_000)
    y = noisy(line, x, (1, 2), 0.1)
    y[123_456] = 9
    drawn = tw.fit(tw.LeastSquares(line, x, y, 0.1)).plot().axes[0].lines[0]
    assert len(drawn.get_ydata()) < 50_000
    assert drawn.get_ydata().max() == 9
    assert drawn.get_rasterized()


def test_a_peak_narrower_than_a_pixel_keeps_its_height():
    x = np.arange(50_000.0)
    y = noisy(lambda x: 9 * bell(x, 31_337, 2), x, (), 0.1)
    result = tw.fit(tw.LeastSquares(lambda x, h: h * bell(x, 31_337, 2), x, y, 0.1))
    assert curves(result.plot().axes[0])[0][1].max() == pytest.approx(result.values["h"])


def test_the_mean_of_repeated_measurements_is_a_line():
    ((x, y),) = curves(tw.fit(tw.LeastSquares("mean", [0, 0, 0], [1, 2, 6], 2)).plot().axes[0])
    assert x.min() < 0 < x.max()
    assert_allclose(y, 3)


def test_the_users_axes_are_used_and_no_setting_changes():
    settings, result = dict(plt.rcParams), tw.fit(five_points())
    figure, (alone, *pair) = plt.subplots(3)
    assert result.plot(alone) is result.plot(axes=pair, log="xy") is figure
    assert_allclose(points(alone), points(pair[0]))
    assert [(each.get_xscale(), each.get_yscale()) for each in pair] == [
        ("log", "log"),
        ("log", "linear"),
    ]
    assert plt.get_fignums() == [figure.number]
    assert dict(plt.rcParams) == settings


def test_profiles_and_contours_of_a_line():
    result = tw.fit(five_points())
    x, rise = curves(result.plot_profiles("b").axes[0])[0]
    assert_allclose(rise, ((x - 0.447730932477) / 0.095164148546) ** 2, atol=1e-6)
    outer, inner = (
        patch.get_xy() - list(result.values.values())
        for patch in result.plot_corner().axes[2].patches
    )
    weights = np.linalg.inv(result.covariance)
    assert_allclose(np.sum(inner @ weights * inner, axis=1), 2.2957, rtol=1e-3)
    assert_allclose(np.sum(outer @ weights * outer, axis=1), 5.9915, rtol=1e-3)


def test_a_cost_without_data_shows_its_profiles():
    result = tw.fit(tw.Custom(lambda a: (a - 3) ** 2, "chi2"), {"a": 0})
    x, rise = curves(result.plot().axes[0])[0]
    assert_allclose(rise, (x - 3) ** 2, atol=1e-6)
    assert "<img" not in result.report("html")


def test_undetermined_parameters_can_be_drawn():
    with pytest.warns(tw.FitWarning):
        result = tw.fit(five_points(model="a + b + c*x"))
    figure = result.plot()
    figure.canvas.draw()
    assert r"\infty" in legend(figure)[3]
    assert result.plot_corner().axes[3].texts[0].get_text() == "no closed region"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.plot(log="z"), "Choose from 'x', 'y', 'xy'"),
        (lambda result: result.plot(log="y"), "no y is positive"),
        (lambda result: result.plot("figure.png"), "give 1 or 2 Matplotlib axes"),
        (lambda result: result.plot_corner(["a", "bb"]), "Did you mean 'b'"),
        (lambda result: result.plot_profiles(3), "name of one parameter, such as 'a', not 3"),
        (lambda result: result.plot_corner([["a"]]), "name of one parameter"),
        (lambda result: result.plot(log=np.array(["x", "y"])), "name of one choice of axes"),
        (lambda result: result.annotated(notes=3), "Give sentences"),
        (lambda result: result.annotated(sections=["a"]), "tw.Section"),
        (lambda result: result.plot_profiles([]), "Choose some with names"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tw.InputError, match=message):
        call(tw.fit(tw.LeastSquares(line, FIVE_X, -FIVE_Y, FIVE_ERRORS)))


def test_far_tails_neither_squeeze_a_peak_nor_fake_pulls():
    events = stats.cauchy.ppf((np.arange(2000) + 0.5) / 2000)
    for ends in ((-np.inf, np.inf), (-2e4, 1e4)):
        figure = tw.fit(tw.Unbinned(tw.shapes.lorentz, events, ends), {"mu": 0, "gamma": 1}).plot()
        assert abs(points(figure.axes[1])[1]).max() < 2
        if np.isinf(ends[0]):
            assert figure.axes[0].get_xlim() == pytest.approx((-21, 21), rel=0.01)
            assert legend(figure)[-1] == f"{np.sum(abs(events) > 21)} of the data off the axes"


def test_events_are_binned_evenly_on_a_logarithmic_axis():
    events = 1 / np.linspace(0.002, 0.999, 300)
    figure = tw.fit(tw.Unbinned("x^-n", events, (1, 1000)), {"n": 2}).plot(log="x")
    steps = np.diff(np.log(points(figure.axes[0])[0]))
    assert_allclose(steps, steps[0])


@pytest.mark.parametrize("channels", [50, 700])
def test_a_logarithmic_axis_counts_empty_channels(channels):
    x = np.linspace(0, 8, channels)
    counts = np.random.default_rng(4).poisson(600 * np.exp(-x))
    result = tw.fit(tw.Counts("a*exp(-x/tau)", x, counts), {"a": 600, "tau": 1})
    assert legend(result.plot(log="y"))[-1] == f"{np.sum(counts == 0)} of the data off the axes"


def test_a_logarithmic_axis_counts_what_it_hides_and_starts_at_the_data():
    figure = tw.fit(tw.LeastSquares(line, [0, 1, 2, 3], [1, 2, -1, 4], 1)).plot(log="xy")
    assert legend(figure)[-1] == "2 of the data off the axes"
    assert figure.axes[0].get_xlim()[0] > 0.8


@pytest.mark.parametrize("last", [2.5, 2.6])  # the first puts a point of the curve on the pole
def test_no_line_is_drawn_across_a_pole(last):
    x = np.array([-2, -1, 1, last])
    ((_, y),) = curves(tw.fit(tw.LeastSquares("a/x", x, 1 / x, 0.1)).plot().axes[0])
    assert not (y[:-1] * y[1:] < 0).any()


def test_a_new_kind_of_cost_is_drawn_from_its_points_alone():
    class Bare(Cost):
        """Least squares that tells of neither its error bars nor its pulls."""

        inner = five_points()
        points, models, size = inner.points, inner.models, inner.size

        def express(self, scope):
            return replace(self.inner.express(scope), pulls=None)

    above, below = tw.fit(Bare(), {"a": 1, "b": 1}).plot().axes
    ((x, y),) = curves(above)
    fitted = np.poly1d(np.polyfit(FIVE_X, FIVE_Y, 1, w=1 / FIVE_ERRORS))
    assert_allclose(y, fitted(x), rtol=1e-6)
    assert below.get_ylabel() == "Residual"
    assert_allclose(points(below)[1], FIVE_Y - fitted(FIVE_X), atol=1e-6)
