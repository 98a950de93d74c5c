"""Stand-ins for what NumPy's protocols cannot see: branches, ``math``, and SciPy's routines."""
