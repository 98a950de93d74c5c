"""Functions, formulas and shapes with named parameters, and how they are put on a graph."""
