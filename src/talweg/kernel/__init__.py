"""From graph to machine code, with threads, differences and the switch to Numba."""
