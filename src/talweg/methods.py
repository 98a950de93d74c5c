"""The minimisers as objects with settings, for ``method=`` in `minimize` and `fit`."""

from talweg.optimize.method import Method
from talweg.optimize.methods.annealing import Annealing
from talweg.optimize.methods.auto import Auto
from talweg.optimize.methods.bfgs import BFGS
from talweg.optimize.methods.bisection import Bisection
from talweg.optimize.methods.conjugate_gradient import ConjugateGradient
from talweg.optimize.methods.gradient_descent import GradientDescent
from talweg.optimize.methods.grid import Grid
from talweg.optimize.methods.lagrangian import Lagrangian
from talweg.optimize.methods.lbfgs import LBFGS
from talweg.optimize.methods.momentum import Momentum
from talweg.optimize.methods.multistart import Multistart
from talweg.optimize.methods.nelder_mead import NelderMead
from talweg.optimize.methods.nesterov import Nesterov
from talweg.optimize.methods.newton import Newton
from talweg.optimize.methods.penalty import Penalty
from talweg.optimize.methods.sine_box import SineBox
from talweg.optimize.methods.steepest_descent import SteepestDescent

__all__ = [
    "BFGS",
    "LBFGS",
    "Annealing",
    "Auto",
    "Bisection",
    "ConjugateGradient",
    "GradientDescent",
    "Grid",
    "Lagrangian",
    "Method",
    "Momentum",
    "Multistart",
    "NelderMead",
    "Nesterov",
    "Newton",
    "Penalty",
    "SineBox",
    "SteepestDescent",
]
