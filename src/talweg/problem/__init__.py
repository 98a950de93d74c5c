"""A cost with the roles of its parameters, as compiled routines for a solver."""
