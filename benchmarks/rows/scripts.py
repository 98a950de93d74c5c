"""Whole scripts of small fits, imports included. All data are simulated."""

import json
from functools import partial

import numpy as np

from benchmarks.harness import Contest, new_process, row, same_fit

SCRIPT = """
import numpy as np
{imports}
def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c
t, sigma, found = np.linspace(0, 8, 20), np.full(20, 0.1), []
for y in np.random.default_rng(19).normal(decay(t, 5, 2, 0.5), sigma, ({count}, 20)):
    {fit}
print(np.array(found)[::{count} // 100 + 1].tolist())
"""
OURS = """result = tw.fit(tw.LeastSquares(decay, t, y, sigma), {"a": 4.0, "tau": 1.5, "c": 0.2})
    found.append([[*result.values.values()], [*result.errors.values()]])"""
PEER = """values, covariance = curve_fit(decay, t, y, [4.0, 1.5, 0.2], sigma, True)
    found.append([values, np.sqrt(np.diag(covariance))])"""


def script(count):
    def process(imports, fit):
        return new_process("-c", SCRIPT.format(imports=imports, fit=fit, count=count))

    def check(*printed):
        same_fit(*(np.swapaxes(json.loads(text), 0, 1) for text in printed))

    ours, turns = process("import talweg as tw", OURS), 7 if count < 10_000 else 2
    return Contest(ours, process("from scipy.optimize import curve_fit", PEER), check, turns=turns)


for letter, count in zip("abcd", (1, 1000, 3000, 20_000), strict=True):
    work = f"A whole script of {count:,} small fit" + "s" * (count > 1)
    row(f"19{letter}", work, "`curve_fit`", 1.5)(partial(script, count))
