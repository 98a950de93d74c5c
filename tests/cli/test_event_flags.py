import json
import shlex

import numpy as np
import pytest

import talweg as tw


def test_several_observables_give_the_library_s_fit_and_weights(talweg, tmp_path):
    random = np.random.default_rng(0)
    m = np.r_[random.normal(5, 0.5, 200), random.uniform(0, 10, 300)]
    t = np.r_[random.exponential(2, 200), random.exponential(1, 300)]
    np.savetxt(tmp_path / "events.csv", np.c_[m, t], delimiter=",", header="m,t (ps)", comments="")
    model = {"s": "gauss(m, 5, 0.5)*exponential(t, 2)", "2*b": "exponential(t, 1)"}
    flags = ["--events", "--range", "m=0:10", "--range", "t (ps)=0:8", "--integral", "m=4:6"]
    flags += [f"--model={key}={shape}" for key, shape in model.items()]
    flags += ["--sweights", tmp_path / "weights.csv", "--report", tmp_path / "fit.json"]
    talweg.run(shlex.join(["fit", "events.csv", *map(str, flags)]))
    result = tw.fit(tw.Unbinned(model, {"m": m, "t": t}, {"m": (0, 10), "t": (0, 8)}))
    assert dict(tw.load(tmp_path / "fit.json").values) == pytest.approx(dict(result.values))
    weights = tw.read_table(tmp_path / "weights.csv")["sweight s"]
    assert weights == pytest.approx(result.sweights()["s"], abs=1e-5)
    assert "Events in m=4:6" in json.dumps(json.loads((tmp_path / "fit.json").read_text()))
