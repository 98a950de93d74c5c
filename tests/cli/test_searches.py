import json

import matplotlib
import pytest
from click.testing import CliRunner

import talweg as tw
from benchmarks.workspaces import generated
from talweg.cli.main import main


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    patch = [{"op": "replace", "path": "/channels/2/samples/0/data", "value": [0, 5, 30]}]
    for name, document in ("all", generated(1, 3, 3)), ("patch", patch), ("bad", {"channels": []}):
        (tmp_path / f"{name}.json").write_text(json.dumps(document), "utf-8")
    (tmp_path / "doses.csv").write_text("dose,dead,n\n1,0,10\n2,3,10\n3,6,10\n4,12,12\n", "utf-8")


def fit(line):
    return CliRunner().invoke(main, ["fit", *line.split()])


def test_a_workspace_gives_the_numbers_of_the_library(tmp_path):
    run = fit(
        "all.json --patch patch.json --limit mu --expected-limits mu --significance mu --impacts mu"
        " --fixed sys0=0 --report saved.json --plot-limit cls.svg"
    )
    assert run.exit_code == 0, run.output
    result = tw.fit(tw.read_workspace("all.json", "patch.json"), fixed={"sys0": 0})
    rows = {each.key: each.rows for each in tw.load("saved.json").summary.sections}
    assert rows["limits"]["mu"]["limit"] == pytest.approx(result.upper_limit("mu"))
    assert [*rows["expected limits"]["mu"].values()] == pytest.approx(result.expected_limits("mu"))
    assert rows["significance"]["mu"]["p"] == pytest.approx(result.significance("mu").pvalue)
    assert [*rows["impacts"]] == [*result.impacts("mu")]
    assert (tmp_path / "cls.svg").stat().st_size > 5000


def test_trials_from_a_table():
    run = fit("doses.csv --total n -m 1/(1+exp(-(x-m)/w)) --report saved.json")
    assert run.exit_code == 0
    cost = tw.Binomial("1/(1+exp(-(x-m)/w))", [1, 2, 3, 4], [0, 3, 6, 12], [10, 10, 10, 12])
    assert dict(tw.load("saved.json").values) == pytest.approx(dict(tw.fit(cost).values))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bad.json", 'bad.json, at the top: "observations" is missing'),
        ("all.json --yerr 1", "--yerr is for a table"),
        ("doses.csv -m a*x --patch patch.json", "--patch is for a workspace"),
        ("all.json --plot-limit cls.png", "no effect without --limit"),
        ("all.json --patch patch.json --report patch.json", "is an input"),
        ("doses.csv --y n --total dead -m p", "line 2: passed is 10"),
    ],
)
def test_bad_input(line, message):
    run = fit(line)
    assert run.exit_code == 2
    assert message in run.stderr
