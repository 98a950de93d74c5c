"""Every minimiser on Rosenbrock's function. Saves minimisers.png."""

import matplotlib.pyplot as plt

import talweg as tw

FAMILIES = {
    "Values alone": ["nelder-mead", "grid", "annealing", "multistart"],
    "Slopes": ["gradient-descent", "momentum", "nesterov", "steepest-descent"],
    "Slopes and curvature": ["conjugate-gradient", "lbfgs", "bfgs", "newton"],
}


def rosenbrock(x):
    return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2


options = {"bounds": [(-2, 2.5), (-1, 3)], "seed": 1, "record": True, "tolerance": 1e-4}
figure, rows = plt.subplots(len(FAMILIES), 2, figsize=(10, 11), layout="constrained")
print(f"{'method':20}{'iterations':>11}{'evaluations':>13}{'F':>10}")
for axes, (family, methods) in zip(rows, FAMILIES.items(), strict=True):
    minima = [tw.minimize(rosenbrock, [-1.2, 1], method=name, **options) for name in methods]
    for found in minima:
        print(f"{found.method:20}{found.iterations:11}{found.evaluations:13}{found.value:10.1e}")
    minima[0].plot(*minima[1:], axes=axes)
    axes[0].set_title(family)

# Bisection takes one variable, so it gets the floor of the valley, y = x².
floor = tw.minimize(lambda x: rosenbrock([x[0], x[0] ** 2]), -1.2, method="bisection")
print(f"{floor.method:20}{floor.iterations:11}{floor.evaluations:13}{floor.value:10.1e}")
figure.savefig("minimisers.png", dpi=110)
