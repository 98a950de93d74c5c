"""Decide whether a point is a minimum, by means that do not depend on how it was found.

`second_order` settles the usual case in one Hessian, and `probing` all the others.
"""
