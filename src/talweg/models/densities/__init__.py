"""Shapes as densities: their integrals over a range or over bins, and checks of them."""
