"""One equality, met by a multiplier and nearly met by a penalty. Saves constraints.png."""

import matplotlib.pyplot as plt
import numpy as np

import talweg as tw


def solve(method):
    line = tw.Equality(lambda x: x[0] + x[1] - 1)
    return tw.minimize(lambda x: x @ x, [-0.2, 0.0], constraints=line, method=method, record=True)


exact = solve("auto")
print(exact)
weights = np.geomspace(0.1, 1e4, 11)
penalised = [solve(tw.methods.Penalty(weight=weight)) for weight in weights]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
exact.plot(axes=left, labels=["method of multipliers"])
left.axline((0, 1), (1, 0), color="black", lw=1, label="x + y = 1")
left.plot(*np.transpose([each.x for each in penalised]), "s", color="#D55E00", label="penalties")
left.set(title=f"λ = {exact.multipliers[0]:.3f}")
left.legend()
right.loglog(weights, 1 / (1 + 2 * weights), color="grey", label="1 / (1 + 2γ)")
right.loglog(weights, [each.violation for each in penalised], "s", color="#D55E00", label="found")
right.set(xlabel="weight γ of the penalty", ylabel="violation")
right.legend()
figure.savefig("constraints.png", dpi=110)
