"""The command on a full disk, and as Windows starts it."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click.core
import pytest

from talweg.cli.main import main

LINE = "fit line.csv -m a+b*x --yerr sy"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [f"{LINE} --report kept.json", "--help"])
def test_a_full_standard_output_loses_nothing(talweg, words):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "talweg", *words.split()]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, encoding="utf-8")
    assert ended.returncode == 2
    assert ended.stderr.count(os.strerror(errno.ENOSPC)) == 1
    assert "Traceback" not in ended.stderr
    if "kept" in words:
        assert "a = 1.46 ± 0.16" in ended.stderr
        assert json.loads(Path("kept.json").read_text())["ndf"] == 3


def test_a_file_that_does_not_fit_leaves_the_old_one_and_the_others(talweg, monkeypatch):
    failures = [OSError(errno.ENOSPC, "No space left on device")]

    def fsync(descriptor):
        if failures:
            raise failures.pop()

    Path("old.json").write_text("earlier")
    before = set(Path().iterdir())
    monkeypatch.setattr(os, "fsync", fsync)
    ended = talweg.run(f"{LINE} --report old.json --report new.md", status=2)
    assert "old.json: cannot be written: No space left on device. Make room" in ended.stderr
    assert "1.46" in ended.stdout
    assert Path("old.json").read_text() == "earlier"
    assert set(Path().iterdir()) - before == {Path("new.md")}


def test_on_windows_a_formula_is_no_pattern_of_file_names(talweg, monkeypatch, capsys):
    Path("matrix").touch()
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["talweg", "fit", "line.csv", "-m", "m*x"])
    main.main(standalone_mode=False)
    assert "fit of m*x" in capsys.readouterr().out
