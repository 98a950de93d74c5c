"""The posterior of a decay fitted to simulated data, with c ≥ 0. Saves posterior.png."""

import numpy as np

import talweg as tw


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


t = np.linspace(0, 5, 15)
voltage = decay(t, 5.0, 2.0, 0.1) + np.random.default_rng(3).normal(0, 0.25, t.size)
cost = tw.LeastSquares(decay, t, voltage, yerr=0.25)
result = tw.fit(cost, {"a": 4, "tau": 1, "c": 0.5}, bounds={"c": (0, None)})

draws = result.sample(20_000, seed=1)
print("Simulated data", draws, sep="\n")
print("95 % of the posterior has c below", round(draws.quantile("c", 0.95), 2))
draws.plot().savefig("posterior.png", dpi=110)
