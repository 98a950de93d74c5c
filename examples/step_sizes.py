"""Gradient descent on a parabola: five rates, and four schedules. Saves step_sizes.png."""

import matplotlib.pyplot as plt

import talweg as tw

CURVATURE = 2.0
REGIMES = {
    0.3: "monotone",
    1.0: "one step",
    1.7: "oscillating",
    2.0: "never settling",
    2.15: "diverging",
}


def parabola(x):
    return 0.5 * CURVATURE * x[0] ** 2


def descend(**settings):
    """A failure is as instructive as a success, and the error carries its path."""
    method = tw.methods.GradientDescent(**settings)
    try:
        return tw.minimize(parabola, 1.0, method=method, record=True, max_iterations=500)
    except tw.FitError as failure:
        return failure.result


figure = plt.figure(figsize=(13, 7), layout="constrained")
above, below = figure.subfigures(2, 1, height_ratios=(2, 3))
for axes, (product, regime) in zip(above.subplots(1, 5), REGIMES.items(), strict=True):
    found = descend(rate=product / CURVATURE)
    print(f"rate × curvature = {product}: {found.status} after {found.iterations} iterations")
    found.plot(axes=axes, labels=[f"η a = {product}"])
    axes.set_title(regime)

schedules = ["inverse", "inverse-square", "exponential", "delayed"]
runs = [descend(rate=0.15, schedule=name, decay=0.2, delay=20) for name in schedules]
labels = [f"{name}: {run.status}" for name, run in zip(schedules, runs, strict=True)]
print(*labels, sep="\n")
runs[0].plot(*runs[1:], labels=labels, axes=below.subplots(1, 2))
below.suptitle("Schedules with a finite sum stall short of the minimum")
figure.savefig("step_sizes.png", dpi=110)
