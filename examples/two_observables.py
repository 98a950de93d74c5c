"""Measure a particle's mass and lifetime at once, in simulated events over a background."""

import numpy as np

import talweg as tw

random = np.random.default_rng(1)
mass = np.r_[random.normal(5.28, 0.02, 1000), random.uniform(5.1, 5.5, 4000)]
time = np.r_[random.exponential(1.5, 1000), random.exponential(0.4, 4000)]
time += random.normal(0, 0.1, len(time))  # the detector's resolution

components = {
    "signal": "gauss(m, mass, width) * exp_gauss(t, lifetime, 0, resolution)",
    "background": "(1 + slope*(m - 5.3)) * exp_gauss(t, short, 0, resolution)",
}
events = tw.Unbinned(components, {"m": mass, "t": time}, range={"m": (5.1, 5.5), "t": (-1, 12)})
result = tw.fit(events)
print(result)

labels = [("Mass (GeV)", "Events (simulated)"), ("Decay time (ps)", "Events (simulated)")]
result.annotated(labels=labels).plot(log="y").savefig("two_observables.png")
