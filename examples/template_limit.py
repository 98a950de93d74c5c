"""Set a limit on a signal that is not there, with templates. All events are simulated."""

import numpy as np

import talweg as tw

random = np.random.default_rng(1)
edges = np.linspace(100, 400, 16)


def filled(energies):
    return np.histogram(energies, edges)[0]


observed = filled(50 + random.gamma(2, 60, 2000))
continuum, resonance = 50 + random.gamma(2, 60, 40_000), random.normal(250, 20, 5000)

scale = {"energy": (filled(0.98 * continuum), filled(1.02 * continuum))}
templates = {
    "signal": tw.Template(filled(resonance), scales={"efficiency": (0.9, 1.1)}),
    "background": tw.Template(filled(continuum), shifts=scale),
}
result = tw.fit(tw.Binned(templates, observed, edges))
print(result)
print(f"Fewer than {result.upper_limit('signal'):.0f} signal events at 95 %")
print("Expected from -2σ to +2σ:", np.round(result.expected_limits("signal")))

labels = ("Energy (GeV)", "Events (simulated)")
result.annotated(labels=labels).plot().savefig("template_fit.png")
result.plot_limit("signal").savefig("template_limit.png")
