"""Whatever Talweg prints suits the encoding of standard output."""

import io
import sys

import numpy as np
import pytest

import talweg as tw


def well(x):
    return (x[0] ** 2 - 1) ** 2


def cost():
    return tw.LeastSquares("α + β*x", [1, 2, 3], [2.1, 3.9, 6.2], 0.2)


def table(folder):
    (folder / "a.csv").write_text("Δt,U\n1,2\n", "utf-8")
    return tw.read_table(folder / "a.csv")


PRINTABLE = {
    "result": lambda _: tw.fit(cost()),
    "samples": lambda _: tw.fit(cost()).sample(2000, method="importance", seed=1),
    "minimum": lambda _: tw.minimize(well, [0.5], bounds=[(-2, 2)], method="multistart", seed=1),
    "fits": lambda _: tw.fit_each(tw.LeastSquares("α*x", [1, 2, 3], np.ones((2, 3)), 1)),
    "table": table,
    "cost": lambda _: cost(),
    "model": lambda _: cost().model,
    "decorrelation": lambda _: tw.fit(cost()).decorrelate(),
}


@pytest.mark.parametrize("make", PRINTABLE.values(), ids=PRINTABLE)
def test_prints_in_any_encoding(make, tmp_path, monkeypatch):
    item = make(tmp_path)
    for encoding in ("ascii", "cp1252", "cp437"):
        stream = io.TextIOWrapper(io.BytesIO(), encoding)
        monkeypatch.setattr(sys, "stdout", stream)
        print(item, flush=True)
        printed = stream.buffer.getvalue()
        assert any(word in printed for word in (b"alpha", b"Delta", b"found", b"\xe0"))
        assert b"\\" not in printed
