"""Simulated HistFactory workspaces, with every kind of modifier."""

import numpy as np


def _modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def generated(seed, channels=2, bins=4, systematics=4, signal=1.0):
    """Each channel has a signal and three backgrounds, and a staterror for each bin.

    The first channel has a shapesys too, and the first two share a shapefactor.
    """
    random, place = np.random.default_rng(seed), np.linspace(0, 1, bins)
    spec = {"channels": [], "observations": [], "version": "1.0.0"}

    def varied(nominal):
        found = []
        for j in random.choice(systematics, max(systematics // 3, 2), replace=False):
            size = 0.2 / systematics**0.5
            if j % 3:
                tilt = size * (random.normal() + 2 * random.normal() * (place - 0.5)) / 2
                down, up = nominal * (1 - random.uniform(0.6, 1.2) * tilt), nominal * (1 + tilt)
                ends = {"lo_data": down.tolist(), "hi_data": up.tolist()}
                found.append(_modifier(f"sys{j}", "histosys", ends))
            if j % 3 != 1:
                low, high = size * random.uniform(0.5, 1.2, 2)
                found.append(_modifier(f"sys{j}", "normsys", {"lo": 1 - low, "hi": 1 + high}))
        return found

    for c in range(channels):
        name, scale = f"region{c}", random.uniform(0.7, 1.5)
        shapes = {
            "signal": 12 * np.exp(-0.5 * ((place - random.uniform(0.3, 0.9)) / 0.2) ** 2),
            "top": 90 * scale * np.exp(-random.uniform(0.5, 2) * place),
            "boson": 30 * (1 + random.uniform(-0.5, 0.5) * place),
            "fakes": np.full(bins, 150.0 if c == 0 else 10.0),
        }
        own = {
            "signal": [_modifier("mu", "normfactor"), _modifier("lumi", "lumi")],
            "top": [_modifier("k_top", "normfactor")],
            "boson": [_modifier("lumi", "lumi")],
            "fakes": [_modifier("fake_shape", "shapefactor")] if c < 2 else [],
        }
        for sample in ("top", "boson"):
            errors = (0.04 * shapes[sample]).tolist()
            own[sample].append(_modifier(f"stat_{name}", "staterror", errors))
        if c == 0:
            own["boson"].append(_modifier("closure", "shapesys", (0.1 * shapes["boson"]).tolist()))
        samples = [
            {"name": each, "data": nominal.tolist(), "modifiers": own[each] + varied(nominal)}
            for each, nominal in shapes.items()
        ]
        means = sum(shapes.values()) + (signal - 1) * shapes["signal"]
        spec["channels"].append({"name": name, "samples": samples})
        spec["observations"].append({"name": name, "data": random.poisson(means).tolist()})
    lumi = {
        "name": "lumi",
        "auxdata": [1.0],
        "sigmas": [0.02],
        "inits": [1.0],
        "bounds": [[0.9, 1.1]],
    }
    spec["measurements"] = [{"name": "search", "config": {"poi": "mu", "parameters": [lumi]}}]
    return spec
