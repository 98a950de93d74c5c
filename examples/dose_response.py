"""Calibrate an assay with simulated standards, and read two unknown samples off its curve."""

import numpy as np

import talweg as tw


def logistic(dose, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** hill)


dose = np.repeat(np.geomspace(0.1, 1000, 9), 3)  # in triplicate
absorbance = np.random.default_rng(1).normal(logistic(dose, 0.08, 2.1, 12, 1.1), 0.04)

result = tw.fit(tw.LeastSquares(logistic, dose, absorbance))  # the scatter is estimated
print(result)
print("EC50 at 95 %: {:.1f} to {:.1f} ng/mL".format(*result.interval("ec50", cl=0.95)))
for reading in (0.62, 1.55):
    found, error = result.invert(reading)
    print(f"An absorbance of {reading} means {found:.1f} ± {error:.1f} ng/mL")

labels = ("Dose (ng/mL)", "Absorbance (simulated)")
result.annotated(labels=labels).plot(log="x").savefig("dose_response.png")
