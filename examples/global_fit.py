"""Fit one lifetime to four simulated decays, each with its own height and offset."""

import numpy as np

import talweg as tw


def decay(t, height, tau, offset):
    return height * np.exp(-t / tau) + offset


t = np.linspace(0, 8, 30)
heights, offsets = np.array([[1.0], [2.5], [4.0], [6.0]]), np.array([[0.2], [0.5], [0.1], [0.8]])
signals = np.random.default_rng(1).normal(decay(t, heights, 2.0, offsets), 0.1)  # 4 × 30

cost = tw.LeastSquares(decay, t, signals, yerr=0.1)
result = tw.fit(cost, shared=["tau"])
print(result, end="\n\n")
print(tw.compare(result, tw.fit(cost, result.values, shared=[])))

result.annotated(labels=("Time (ms)", "Signal (simulated)")).plot().savefig("global_fit.png")
