"""Whether estimates, intervals and p-values mean what they say, on data that NumPy simulates."""
