"""Least squares is biased where bins hold few events, and the Poisson likelihood is not.

Each simulated histogram has N events from a Gaussian at 5 of width 1. Saves sparse_bins.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import ndtr

import talweg as tw

edges, totals = np.linspace(0, 10, 21), [10, 30, 100, 1000]
shares = np.diff(ndtr(edges - 5))
random = np.random.default_rng(1)
histograms = {total: random.multinomial(total, shares / shares.sum(), 1000) for total in totals}


def fitted(fit, counts, statistic, total):
    cost = tw.Binned({"events": tw.shapes.gauss}, counts, edges, statistic)
    return fit(cost, {"events": total, "mu": 5, "sigma": 1}, bounds={"sigma": (0.1, 5)})


figure, (data, scan, bias) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
print("Simulated data: bias of the number of events in %")
print(f"{'N':8}", *(f"{total:7}" for total in totals))
for statistic in ["poisson", "neyman", "pearson"]:
    result = fitted(tw.fit, histograms[30][0], statistic, 30)
    if statistic == "poisson":
        result.plot(data)
    scan.plot(*result.profile("events", np.linspace(15, 50, 71)), label=statistic.title())

    batches = [fitted(tw.fit_each, histograms[total], statistic, total) for total in totals]
    means = [fits.values["events"].mean() for fits in batches]
    percent = 100 * (np.divide(means, totals) - 1)
    print(f"{statistic:8}", *(f"{each:z7.1f}" for each in percent))
    bias.semilogx(totals, percent, "o-")

data.set_title("Thirty simulated events, Poisson fit")
scan.axvline(30, color="grey", ls=":", label="Truth")
scan.set(title="Likelihood scan of those events", xlabel="events", ylabel="Δχ²", ylim=(0, 6))
scan.legend()
bias.set(title="Mean of 1000 such fits", xlabel="N", ylabel="Bias of events in %")
figure.savefig("sparse_bins.png", dpi=100)
