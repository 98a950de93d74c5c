"""The code in the README, the manual and the examples runs as it is written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner

import talweg as tw
from talweg.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
def test_a_page_runs(page):
    names = run(page)
    assert names["tw"] is tw
    if page.stem == "lab-tutorial":
        assert names["result"].test("tau", 2.2).pvalue > 0.01
        (command,) = blocks(page, "sh")
        assert CliRunner().invoke(main, shlex.split(command)[1:]).exit_code == 0
    if page.stem == "particle-tutorial":
        assert names["result"].test("signal", 150).pvalue > 0.01


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_an_example_draws_its_figure(script, tmp_path):
    runpy.run_path(str(script), run_name="__main__")
    assert any(path.stat().st_size > 5000 for path in tmp_path.glob("*.png"))


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: talweg\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == tw.__all__
