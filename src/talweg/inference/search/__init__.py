"""Find start values from the graph and the data, and rescue a start that led astray.

`verdict` holds the entry points. A cost is first redrawn as a small least-squares `sketch`. The
`exploration` draws nonlinear parameters by their roles (`reading` for a graph, `probing` for an
opaque model), solves the linear ones, and polishes whole populations at once (`population`).
"""
