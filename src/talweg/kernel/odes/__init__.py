"""Integrate differential equations with their sensitivities, on compiled right-hand sides."""
