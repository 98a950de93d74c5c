"""The code in the README, the manual and the examples runs as it is written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner

import talweg as tw
from talweg.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The values from which the recipes of the gallery simulate their data.
TRUTHS = {
    "spectrum": {"mu": [1180, 1350, 1585, 1620], "area": [1500, 9000, 12000, 2000]},
    "global_fit": {"tau": 2, "height": [1, 2.5, 4, 6]},
    "kinetics": {"forward": 0.6, "back": 0.2, "onward": 0.25},
    "lifetime": {"tau1": 0.7, "tau2": 3.5, "shift": 0.02},
    "dose_response": {"ec50": 12, "hill": 1.1},
    "image": {"photons": 8000, "x0": 27.3, "y0": 17.6, "rho": 0.5},
    "two_observables": {"signal": 1000, "mass": 5.28, "lifetime": 1.5, "resolution": 0.1},
    "template_limit": {"signal": 0, "energy": 0},
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run(page):
    names = {"__name__": "manual"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    return names


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
@pytest.mark.study
def test_a_page_runs(page):
    names = run(page)
    assert names["tw"] is tw
    if page.stem == "lab-tutorial":
        assert names["result"].test("tau", 2.2).pvalue > 0.01
        assert tw.compare(names["without"], names["result"]).pvalue < 1e-5
        (command,) = blocks(page, "sh")
        assert CliRunner().invoke(main, shlex.split(command)[1:]).exit_code == 0
    if page.stem == "particle-tutorial":
        assert names["result"].test("signal", 150).pvalue > 0.01


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
@pytest.mark.study
def test_an_example_draws_its_figure(script, tmp_path):
    names = runpy.run_path(str(script), run_name="__main__")
    assert any(path.stat().st_size > 5000 for path in tmp_path.glob("*.png"))
    if script.stem in TRUTHS:
        result = names["result"]
        assert "numerical-derivatives" not in [note.kind for note in result.notes]
        for name, truth in TRUTHS[script.stem].items():
            assert np.all(abs(result.values[name] - truth) < 3 * result.errors[name])


def test_the_gallery_shows_every_recipe():
    page = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    assert re.findall(r'title="examples/(\w+)\.py"', page) == list(TRUTHS)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: talweg\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == tw.__all__
