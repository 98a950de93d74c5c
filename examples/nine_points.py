"""Nine simulated points on an exponential with one free parameter, and the toys of that fit.

Their chi2 follows the distribution for 9 - 1 = 8 degrees of freedom. Saves nine_points.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import talweg as tw


def decay(t, tau):
    return 10 * np.exp(-t / tau)


t = np.arange(1.0, 10.0)
y = np.random.default_rng(1).normal(decay(t, 4.0), 0.3)
result = tw.fit(tw.LeastSquares(decay, t, y, yerr=0.3), {"tau": 3})
toys = result.toys(100_000, seed=1)
print("Simulated data", result, "", toys, sep="\n")

figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
result.plot(axes[0, 0])
toys.plot(axes=axes.flat[1:])
figure.suptitle("Simulated data, and 100,000 toys beside their expected curves")
figure.savefig("nine_points.png", dpi=110)
