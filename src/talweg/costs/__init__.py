"""Data, uncertainties and shapes as graphs of -2 ln L."""
