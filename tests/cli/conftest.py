import json
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import DECAY_T, DECAY_Y, FIVE_ERRORS, FIVE_X, FIVE_Y, peak_on_slope
from click.testing import CliRunner
from interpreting import interpreted  # noqa: F401

from talweg.cli import outputs
from talweg.cli.main import main


class Terminal:
    """Runs the command in this process, as if it were typed after ``talweg``."""

    def run(self, words, status=0, input=None):
        ended = CliRunner().invoke(main, shlex.split(words), input, catch_exceptions=False)
        assert ended.exit_code == status, ended.output
        return ended

    def json(self, words, input=None):
        printed = self.run(f"{words} --json", input=input).stdout
        return json.loads(printed, parse_constant=pytest.fail)

    def refusal(self, words, status=2):
        """The one line that it prints."""
        ended = self.run(words, status)
        assert ended.stdout == ""
        (message,) = ended.stderr.splitlines()
        return message

    def write(self, name, columns):
        rows = np.column_stack(list(columns.values()))
        np.savetxt(name, rows, "%.17g", ",", header=",".join(columns), comments="")


@pytest.fixture
def talweg(tmp_path, monkeypatch):
    """A terminal in a folder with the five-point line and some simulated data."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(outputs, "_DOTS_PER_INCH", 30)
    terminal = Terminal()
    terminal.write("line.csv", {"x": FIVE_X, "y": FIVE_Y, "sy": FIVE_ERRORS})
    terminal.write("decay.csv", {"t (s)": DECAY_T, "U (V)": DECAY_Y})
    events = peak_on_slope(200, 800)
    terminal.write("events.csv", {"mass": events, "w": 0.5 + events / 2})
    counts, edges = np.histogram(events, 20, (0, 2))
    bins = {"centre": edges[:-1] + 0.05, "n": counts, "low": edges[:-1], "high": edges[1:]}
    terminal.write("bins.csv", bins)
    Path("channels.txt").write_text("\n".join(map(str, counts)))
    yield terminal
    plt.close("all")
