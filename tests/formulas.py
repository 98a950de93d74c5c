"""Formulas as Python functions, which owe nothing to Talweg's parser."""

import numpy as np
from scipy import special
from untraceable import number


def as_function(formula, names, opaque=False, variables=("x",)):
    """With several variables, x is their tuple. An opaque function cannot be traced."""
    arguments = ", ".join(names)
    known = vars(np) | {"erf": special.erf, "erfc": special.erfc, "j0": special.j0}
    body = eval(f"lambda {', '.join(variables)}, {arguments}: {formula.replace('^', '**')}", known)
    passed = ", ".join(f"np.float64(number({name}))" for name in names) if opaque else arguments
    x = "x" if len(variables) == 1 else "*x"
    return eval(
        f"lambda x, {arguments}: body({x}, {passed})", {"body": body, "np": np, "number": number}
    )
