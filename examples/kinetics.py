"""Fit the rate equations of A ⇌ B → C to simulated concentrations of all three species."""

import numpy as np
from scipy.integrate import odeint

import talweg as tw


def concentrations(t, a0, forward, back, onward):
    def rates(y, t):
        a, b, _ = y
        return [back * b - forward * a, forward * a - (back + onward) * b, onward * b]

    return odeint(rates, [a0, 0, 0], t).T  # a row for each species


t = np.linspace(0, 20, 21)
measured = np.random.default_rng(1).normal(concentrations(t, 1.0, 0.6, 0.2, 0.25), 0.02)

result = tw.fit(tw.LeastSquares(concentrations, t, measured, yerr=0.02))
print(result)
print("Equilibrium constant from {:.2f} to {:.2f}".format(*result.interval("forward/back")))

labels = ("Time (min)", "mol/L (simulated)")
result.annotated(labels=labels, titles=["A", "B", "C"]).plot().savefig("kinetics.png")
