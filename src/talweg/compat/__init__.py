"""SciPy's ``curve_fit`` on Talweg's engine."""
