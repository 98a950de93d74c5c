"""The five-point line, its error ellipses, and how a shift of x decorrelates its parameters.

Saves five_points.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import talweg as tw

x = np.arange(1.0, 6.0)
y = np.array([1.94759, 1.90523, 2.65621, 4.20916, 3.44776])
errors = np.array([0.10, 0.30, 0.25, 0.50, 0.75])
intercept, slope = 1.0, 0.6  # the truth from which these points were simulated

result = tw.fit(tw.LeastSquares("a + b*x", x, y, errors))
print(result, result.decorrelate(), sep="\n\n")
pivot = result.decorrelate().pivot
shifted = tw.fit(tw.LeastSquares("a + b*x", x - pivot, y, errors))

# Δχ² = 1 bounds the interval of one parameter, but holds both in only 39 % of experiments.
levels = {"Δχ² = 1 (39 %)": 1 - np.exp(-0.5), "68 %": 0.6827, "95 %": 0.95}
figure, (line, *planes) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
result.plot(line)
for axes, fitted, origin in zip(planes, (result, shifted), (0, pivot), strict=True):
    for (label, level), dashes in zip(levels.items(), ("-", "--", ":"), strict=True):
        boundary = fitted.contour("a", "b", level)
        axes.fill(*boundary.T, fill=False, color="#0072B2", linestyle=dashes, label=label)
    axes.errorbar(*fitted.values.values(), fitted.errors["b"], fitted.errors["a"], "ko")
    axes.plot(intercept + slope * origin, slope, "*", color="#D55E00", ms=11, label="truth")
    axes.set(xlabel=f"height at x = {origin:.3g}", ylabel="slope")
    axes.set_title(f"correlation {fitted.correlation[0, 1]:z.2f}")
planes[0].legend()
figure.savefig("five_points.png", dpi=110)
