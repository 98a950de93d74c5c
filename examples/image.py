"""Locate a tilted spot in a simulated image of photon counts."""

import numpy as np

import talweg as tw


def spot(pixel, photons, x0, y0, sx, sy, rho, sky):
    u, v = (pixel[0] - x0) / sx, (pixel[1] - y0) / sy
    area = 2 * np.pi * sx * sy * np.sqrt(1 - rho**2)
    return photons / area * np.exp(-(u**2 - 2 * rho * u * v + v**2) / (2 * (1 - rho**2))) + sky


pixels = tuple(np.meshgrid(np.arange(48.0), np.arange(40.0)))
image = np.random.default_rng(1).poisson(spot(pixels, 8000, 27.3, 17.6, 5, 3.5, 0.5, 10))

result = tw.fit(tw.Counts(spot, pixels, image), bounds={"rho": (-1, 1)})
print(result)

labels = ("x (pixels)", "y (pixels)", "Photons (simulated)")
result.annotated(labels=labels).plot().savefig("image.png")
