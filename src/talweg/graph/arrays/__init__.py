"""Arrays of any shape in a trace, and NumPy's functions on them."""
