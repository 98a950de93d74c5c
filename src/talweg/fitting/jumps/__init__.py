"""Fits of parameters that move a discontinuity of the model past the data."""
