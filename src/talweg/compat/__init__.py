"""Adapters for SciPy and iminuit."""
