"""Toys of a straight line with three kinds of noise of the same variance. Saves three_noises.png.

The pulls keep their mean of 0 and width of 1, and chi2 its mean of 3. Only normal noise gives the
shapes from which a p-value is read.
"""

import matplotlib.pyplot as plt
import numpy as np

import talweg as tw

x = np.arange(1.0, 6.0)
cost = tw.LeastSquares("a + b*x", x, 1.0 + 0.6 * x, yerr=[0.10, 0.30, 0.25, 0.50, 0.75])

figure = plt.figure(figsize=(12, 8), layout="constrained")
print("Simulated data\nnoise     excess kurtosis of the pulls   mean and variance of chi2")
for row, noise in zip(figure.subfigures(3), ["normal", "uniform", "laplace"], strict=True):
    toys = tw.toys(cost, 200_000, truth={"a": 1.0, "b": 0.6}, noise=noise, seed=1)
    a, b = (np.mean(pulls**4) / np.var(pulls) ** 2 - 3 for pulls in toys.pulls.values())
    print(f"{noise:9} {a:13.2f} {b:6.2f} {toys.chi2.mean():21.2f} {toys.chi2.var():6.2f}")
    toys.plot(axes=row.subplots(1, 4))
    row.suptitle(f"{noise.title()} noise (simulated)")
figure.savefig("three_noises.png", dpi=100)
