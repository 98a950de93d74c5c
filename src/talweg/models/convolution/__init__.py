"""The convolution of two shapes, by quadrature that adapts to each point."""
