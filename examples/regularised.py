"""Twelve coefficients for 15 simulated points: free, shrunk, selected and smoothed.

Saves regularised.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import talweg as tw


def truth(x):
    return 1 - 2 * x**2 + 1.5 * x**3


x, grid = np.linspace(-1, 1, 15), np.linspace(-1, 1, 300)
y = truth(x) + 0.25 * np.random.default_rng(3).normal(size=len(x))
polynomial = tw.shapes.polynomial(11)
knots = np.linspace(-1, 1, 12)
heights = [f"h{j}" for j in range(len(knots))]


def broken_line(x, *h):
    tents = [np.interp(x, knots, row) for row in np.eye(len(knots))]
    return sum(height * tent for height, tent in zip(h, tents, strict=True))


data = tw.LeastSquares(polynomial, x, y, 0.25)
results = {
    "Polynomial, no penalty": tw.fit(data),
    "Ridge": tw.fit(data + tw.Ridge(1.0, polynomial.names[1:])),
    "Lasso": tw.fit(data + tw.Lasso(3.0, polynomial.names[1:])),
    "Broken line, Smoothness": tw.fit(
        tw.LeastSquares(broken_line, x, y, 0.25) + tw.Smoothness(10.0, heights),
        dict.fromkeys(heights, 0.0),
    ),
}

figure, panels = plt.subplots(2, 2, figsize=(9, 6), sharex=True, sharey=True, layout="constrained")
for axes, (title, result) in zip(panels.flat, results.items(), strict=True):
    curve, _ = result.predict(grid)
    miss = np.sqrt(np.mean((curve - truth(grid)) ** 2))
    # A penalty takes over part of the parameters, which leaves the data more degrees of freedom.
    print(f"{title}: {len(x) - result.ndf:.1f} effective parameters, off the truth by {miss:.2f}")
    axes.errorbar(x, y, 0.25, fmt="ko", markersize=4, label="simulated data")
    axes.plot(grid, truth(grid), "--", color="#D55E00", label="truth")
    axes.plot(grid, curve, color="#0072B2", label="fit")
    axes.set(title=title, xlabel="x", ylabel="y")
    axes.label_outer()
panels[1, 1].legend()
figure.savefig("regularised.png", dpi=110)
