"""Fit models to measurements: least squares and maximum likelihood, with honest uncertainties."""

import importlib
from typing import TYPE_CHECKING, Any

from talweg.errors import FitError, FitWarning, InputError

if TYPE_CHECKING:
    from talweg import methods, shapes
    from talweg.api.constraints import Equality, Inequality
    from talweg.api.fit import compare, fit
    from talweg.api.fit_each import fit_each
    from talweg.api.fits import Fits
    from talweg.api.loaded import LoadedResult, load
    from talweg.api.minimize import minimize
    from talweg.api.minimum import Minimum
    from talweg.api.result import Result
    from talweg.api.sample import sample
    from talweg.api.samples import Samples
    from talweg.api.simulate import toys
    from talweg.api.studies import Bootstrap, Toys
    from talweg.compat.curve_fit import curve_fit
    from talweg.costs.binned import Binned
    from talweg.costs.counts import Counts
    from talweg.costs.least_squares import LeastSquares
    from talweg.costs.priors import Custom, Lasso, Prior, Ridge, Smoothness
    from talweg.costs.unbinned import Unbinned
    from talweg.data.uncertainty import Covariance, Uncertainty
    from talweg.diagnostics.summary import Section
    from talweg.files.table import read_matrix, read_table
    from talweg.fitting.estimate import Note
    from talweg.models.model import rename

__version__ = "0.1.0"

# Each name is loaded when it is first used, so that a script waits only for what it needs.
_HOMES = {
    "api.constraints": ("Equality", "Inequality"),
    "api.fit": ("compare", "fit"),
    "api.fit_each": ("fit_each",),
    "api.fits": ("Fits",),
    "api.loaded": ("LoadedResult", "load"),
    "api.minimize": ("minimize",),
    "api.minimum": ("Minimum",),
    "api.result": ("Result",),
    "compat.curve_fit": ("curve_fit",),
    "api.sample": ("sample",),
    "api.samples": ("Samples",),
    "api.studies": ("Bootstrap", "Toys"),
    "api.simulate": ("toys",),
    "costs.binned": ("Binned",),
    "costs.counts": ("Counts",),
    "costs.least_squares": ("LeastSquares",),
    "models.model": ("rename",),
    "costs.priors": ("Custom", "Lasso", "Prior", "Ridge", "Smoothness"),
    "costs.unbinned": ("Unbinned",),
    "data.uncertainty": ("Covariance", "Uncertainty"),
    "files.table": ("read_matrix", "read_table"),
    "fitting.estimate": ("Note",),
    "diagnostics.summary": ("Section",),
}
_MODULES = ("methods", "shapes")

__all__ = [
    "Binned",
    "Bootstrap",
    "Counts",
    "Covariance",
    "Custom",
    "Equality",
    "FitError",
    "FitWarning",
    "Fits",
    "Inequality",
    "InputError",
    "Lasso",
    "LeastSquares",
    "LoadedResult",
    "Minimum",
    "Note",
    "Prior",
    "Result",
    "Ridge",
    "Samples",
    "Section",
    "Smoothness",
    "Toys",
    "Unbinned",
    "Uncertainty",
    "compare",
    "curve_fit",
    "fit",
    "fit_each",
    "load",
    "methods",
    "minimize",
    "read_matrix",
    "read_table",
    "rename",
    "sample",
    "shapes",
    "toys",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"talweg.{name}")
    home = next((home for home, names in _HOMES.items() if name in names), None)
    if home is None:
        raise AttributeError(f"module 'talweg' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"talweg.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
