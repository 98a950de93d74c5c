"""Many data sets for one cost: given by the user, simulated, or resampled."""
