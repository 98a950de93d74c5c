"""Every command in the help and on the manual's page runs, on simulated files."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from cases import DECAY_T, DECAY_Y, bell, peak_on_slope

pytestmark = pytest.mark.study

ROOT = Path(__file__).parents[2]


def test_the_examples_run(talweg):
    generator, channels = np.random.default_rng(1), np.arange(550, 750)
    u, v, noise = generator.normal(size=(3, 20))
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(ROOT / "examples" / "line.csv", "line.csv")
    talweg.write("decay.txt", {"t": DECAY_T, "U": DECAY_Y})
    for run in (1, 2):
        talweg.write(f"run{run}.csv", {"t": DECAY_T, "U": run * np.array(DECAY_Y)})
    talweg.write("plane.csv", {"u": u, "v": v, "z": u - v + noise})
    talweg.write("ohm.csv", {"U": u, "I": u / 2 + noise / 50, "sI": np.full(20, 0.02)})
    counts = generator.poisson(20 + 100 * bell(channels, 662, 8))
    talweg.write("spectrum.csv", {"channel": channels, "counts": counts})
    talweg.write("masses.csv", {"M": 70 + 20 * peak_on_slope(400, 400)})
    scale = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        {"name": "signal", "data": [5, 10], "modifiers": [scale]},
        {"name": "background", "data": [50, 60], "modifiers": []},
    ]
    workspace = {
        "channels": [{"name": "one", "samples": samples}],
        "observations": [{"name": "one", "data": [52, 63]}],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    Path("workspace.json").write_text(json.dumps(workspace))
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    helps = [talweg.run(f"{command} --help").stdout for command in ("", "fit", "minimize")]
    examples = set(re.findall(r"^[$ ]*talweg (.*)", "\n".join([page, *helps]), re.M))
    assert len(examples) > 12
    printed = [talweg.run(words).stdout for words in sorted(examples)]
    shown = re.search(r"```console\n.*\n((?s:.*?))Wrote", page)[1]
    assert shown in printed
