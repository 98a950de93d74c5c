"""Fit two fluorescence lifetimes to simulated photon counts, through a measured response."""

import numpy as np
from scipy.signal import fftconvolve

import talweg as tw

random = np.random.default_rng(1)
t = np.arange(512) * 0.05
response = random.poisson(500_000 * tw.shapes.exp_gauss(t, 0.15, 2.0, 0.12))  # of a scatterer
response = response / response.sum()


def fluorescence(t, a1, tau1, a2, tau2, shift, dark):
    decay = a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2)
    return fftconvolve(np.interp(t - shift, t, response), decay)[: len(t)] + dark


photons = random.poisson(fluorescence(t, 6000, 0.7, 2000, 3.5, 0.02, 8))

result = tw.fit(tw.Counts(fluorescence, t, photons))
print(result)
mean, error = result.propagate("(a1*tau1 + a2*tau2)/(a1 + a2)")
print(f"Mean lifetime by amplitude: {mean:.3f} ± {error:.3f} ns")

result.annotated(labels=("Time (ns)", "Photons (simulated)")).plot(log="y").savefig("lifetime.png")
