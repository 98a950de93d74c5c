"""Fit models to measurements: least squares and maximum likelihood, with honest uncertainties."""

from talweg.errors import FitError, FitWarning, InputError
lazy from talweg import methods, shapes
lazy from talweg.api.constraints import Equality, Inequality
lazy from talweg.api.fit import compare, fit
lazy from talweg.api.fit_each import fit_each
lazy from talweg.api.fits import Fits
lazy from talweg.api.global_result import GlobalResult
lazy from talweg.api.impacts import Impacts
lazy from talweg.api.loaded import LoadedResult, load
lazy from talweg.api.minimize import minimize
lazy from talweg.api.minimum import Minimum
lazy from talweg.api.ranking import Ranking, rank
lazy from talweg.api.result import Result
lazy from talweg.api.sample import sample
lazy from talweg.api.samples import Samples
lazy from talweg.api.studies import Bootstrap, Toys
lazy from talweg.api.toys import toys
lazy from talweg.compat.curve_fit import curve_fit
lazy from talweg.costs.binned import Binned
lazy from talweg.costs.binomial import Binomial
lazy from talweg.costs.counts import Counts
lazy from talweg.costs.least_squares import LeastSquares
lazy from talweg.costs.priors import Custom, Lasso, Prior, Ridge, Smoothness
lazy from talweg.costs.unbinned import Unbinned
lazy from talweg.costs.workspace import Workspace
lazy from talweg.data.uncertainty import Asymmetric, Covariance, Uncertainty
lazy from talweg.diagnostics.summary import Section
lazy from talweg.files.table import read_matrix, read_table
lazy from talweg.files.workspace import read_workspace
lazy from talweg.fitting.estimate import Note
lazy from talweg.models.convolution.model import convolve
lazy from talweg.models.model import rename
lazy from talweg.models.peaks import peaks
lazy from talweg.models.template import Template

__version__ = "0.1.0"

__all__ = [
    "Asymmetric",
    "Binned",
    "Binomial",
    "Bootstrap",
    "Counts",
    "Covariance",
    "Custom",
    "Equality",
    "FitError",
    "FitWarning",
    "Fits",
    "GlobalResult",
    "Impacts",
    "Inequality",
    "InputError",
    "Lasso",
    "LeastSquares",
    "LoadedResult",
    "Minimum",
    "Note",
    "Prior",
    "Ranking",
    "Result",
    "Ridge",
    "Samples",
    "Section",
    "Smoothness",
    "Template",
    "Toys",
    "Unbinned",
    "Uncertainty",
    "Workspace",
    "compare",
    "convolve",
    "curve_fit",
    "fit",
    "fit_each",
    "load",
    "methods",
    "minimize",
    "peaks",
    "rank",
    "read_matrix",
    "read_table",
    "read_workspace",
    "rename",
    "sample",
    "shapes",
    "toys",
]
