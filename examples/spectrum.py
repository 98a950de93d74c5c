"""Find the bands of a simulated Raman spectrum, with no start values and no count."""

import numpy as np

import talweg as tw

shift = np.linspace(1000, 1800, 800)
bands = [(1500, 1180, 35), (9000, 1350, 40), (12000, 1585, 22), (2000, 1620, 10)]
mean = 40 + 0.03 * shift + sum(a * tw.shapes.lorentz(shift, mu, width) for a, mu, width in bands)
intensity = np.random.default_rng(1).normal(mean, 3)

model = tw.peaks(tw.shapes.lorentz, baseline="c0 + c1*x")
result = tw.fit(tw.LeastSquares(model, shift, intensity, yerr=3))
print(result)
print("Ratio of the D and G bands: {:.3f} ± {:.3f}".format(*result.propagate("area[1]/area[2]")))

labels = ("Raman shift (cm$^{-1}$)", "Intensity (simulated)")
result.annotated(labels=labels).plot().savefig("spectrum.png")
