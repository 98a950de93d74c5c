"""Fit models to measurements."""

from talweg.errors import FitError, FitWarning, InputError

__all__ = ["FitError", "FitWarning", "InputError"]
