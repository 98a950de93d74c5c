"""Reports in every format. All data but the five-point line are simulated."""

import base64
import csv
import io
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from cases import DECAY_START, FIVE_ERRORS, FIVE_X, FIVE_Y, decay, five_points, noisy
from markdown_it import MarkdownIt

import talweg as tw

FORMATS = ["text", "markdown", "latex", "html", "csv", "json"]
MARKUP = "<script>x</script> $a_{$ & 5% \\input{y} [z](http://a.b) *w* | \x1b[2J\u202e"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def line():
    return tw.fit(five_points())


@pytest.fixture(scope="module")
def marked_up(line):
    section = tw.Section("own", MARKUP, {"=" + MARKUP: {"value": 1.0, "error": 0.1}})
    notes = [tw.Note("own", (), MARKUP)]
    return line.annotated(source=MARKUP, labels=(MARKUP, "y"), notes=notes, sections=[section])


@pytest.fixture(scope="module")
def lopsided():
    t = np.linspace(0, 3, 12)
    return tw.fit(tw.LeastSquares(decay, t, noisy(decay, t, (5, 2, 0), 0.25), 0.25), DECAY_START)


def test_text(line):
    assert str(line).splitlines() == [
        "Least-squares fit of line to 5 points",
        "",
        "  a = 1.46 ± 0.16",
        "  b = 0.45 ± 0.10",
        "",
        "Correlations",
        "         a",
        "  b  -0.85",
        "",
        "chi2/ndf = 6.54/3 = 2.18, p = 0.088",
        "Good fit: the model describes the data within their uncertainties.",
    ]
    assert line.report() == repr(line) == str(line)


def test_a_terminal_without_unicode_gets_words(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert "lambda = 0.45 +/- 0.10" in str(tw.fit(five_points(model="a + λ*x")))


@pytest.mark.parametrize(
    ("yerr", "verdict"),
    [
        (0.8 * FIVE_ERRORS, "Marginal fit"),
        (0.3 * FIVE_ERRORS, "Poor fit"),
        (100 * FIVE_ERRORS, "Suspiciously good fit"),
        (None, "without uncertainties there is no test"),
    ],
)
def test_verdicts(yerr, verdict):
    assert verdict in str(tw.fit(five_points(yerr)))


def test_a_failed_fit_is_no_result():
    with pytest.raises(tw.FitError) as failure:
        tw.fit(five_points(model="a*exp(b*x)"), {"a": 90, "b": 3}, max_iterations=1)
    for format in FORMATS[:4]:
        assert "These numbers are its last state" in failure.value.result.report(format)


def test_the_role_of_each_parameter_is_shown():
    cost = five_points(model="a + b*x + c*x^2 + d*x^3")
    text = str(tw.fit(cost, fixed={"d": 0}, tied={"c": "b/100"}, bounds={"a": (2, None)}))
    for name, remark in {"a": "at bound", "c": "tied", "d": "fixed"}.items():
        assert re.search(rf"^  {name} = .*  {remark}", text, re.M)


@pytest.mark.parametrize("format", FORMATS[:5])
def test_infinite_errors_are_reported(format):
    with pytest.warns(tw.FitWarning):
        result = tw.fit(five_points(model="a + b + c*x"))
    assert re.search(r"inf|&#8734;", result.report(format))


def test_lopsided_errors_are_the_arms_of_the_interval(lopsided):
    low, high = lopsided.interval("tau")
    shown = re.search(r"tau = +(\S+) \+(\S+) -(\S+) +profile interval", str(lopsided))
    value = lopsided.values["tau"]
    assert list(map(float, shown.groups())) == pytest.approx(
        [value, high - value, value - low], abs=0.05
    )
    arms = "{}^{{+{}}}_{{-{}}}".format(*shown.groups())
    assert arms in lopsided.report("latex")


def test_many_parameters_show_their_strongest_pairs():
    x = np.linspace(-1, 1, 40)
    result = tw.fit(tw.LeastSquares(tw.shapes.polynomial(11), x, np.sin(9 * x), 0.1))
    strongest = re.search(r"Strongest correlations\n.*\n +(\w+) +(\w+) +(\S+)", str(result))
    pair = tuple(map(result.names.index, strongest.groups()[:2]))
    assert abs(result.correlation[pair]) == pytest.approx(
        abs(np.tril(result.correlation, -1)).max()
    )
    assert float(strongest[3]) == pytest.approx(result.correlation[pair], abs=0.005)


def test_markdown_renders_as_tables_and_text(marked_up):
    page = Page(MarkdownIt("js-default", {"html": True}).render(marked_up.report("markdown")))
    assert page.tags <= {
        "h3",
        "p",
        "strong",
        "ul",
        "li",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert "table" in page.tags
    assert "1.46 ± 0.16" in page.text
    assert page.text.count(MARKUP[:-5]) == 4


def test_html_is_one_file_with_the_figure(marked_up):
    html = marked_up.report("html")
    page = Page(html)
    assert html.isascii()
    assert "script" not in page.tags
    assert page.text.count(MARKUP[:-5]) == 4
    (address,) = page.addresses
    figure = base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))
    assert ElementTree.fromstring(figure).tag.endswith("svg")


def test_a_notebook_gets_a_fragment(marked_up):
    page = Page(marked_up._repr_html_())
    assert page.tags.isdisjoint({"html", "script", "img"})
    assert "0.45 ± 0.10" in page.text


def test_latex_has_only_its_own_commands(marked_up):
    latex = marked_up.report("latex")
    assert r"$a$ & $1.46 \pm 0.16$ \\" in latex
    assert r"\$a\_\{\$ \& 5\% \textbackslash{}input\{y\}" in latex
    assert r"\input" not in latex
    bare = re.sub(r"\\.", "", latex)
    assert bare.count("{") == bare.count("}")


def test_latex_spells_what_pdftex_lacks(line):
    assert r"\ensuremath{\Omega} ä {[}U+2603{]}" in line.annotated(notes="Ω ä ☃").report("latex")


def test_csv_is_exact_and_starts_no_formula(marked_up):
    a, _, own = csv.DictReader(io.StringIO(marked_up.report("csv")))
    assert (float(a["value"]), float(a["error"])) == (marked_up.values["a"], marked_up.errors["a"])
    assert own["parameter"].startswith("'=")


@pytest.mark.parametrize("format", [each for each in FORMATS if each != "html"])
def test_no_character_steers_the_terminal(marked_up, format):
    assert marked_up.report(format).replace("\n", "").isprintable()


def test_an_unknown_format_gets_the_nearest(line):
    with pytest.raises(tw.InputError, match="Did you mean 'latex'"):
        line.report("latx")


def test_annotating_leaves_the_original(line, marked_up):
    assert (line.notes, line.summary.source) == ((), "")
    assert marked_up.predict(FIVE_X)[0] == pytest.approx(FIVE_Y, abs=1)


def test_annotations_may_be_plain_text_but_labels_come_in_pairs():
    result = tw.fit(five_points())
    assert result.annotated(notes="Taken at 20 C.").report().endswith("- Taken at 20 C.")
    with pytest.raises(tw.InputError, match="Give two"):
        result.annotated(labels="Time")
