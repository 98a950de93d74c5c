"""A result that was read from a file."""

import math
import os
from collections.abc import Callable
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from talweg.api.reported import Reported
from talweg.arrays import Floats
from talweg.diagnostics.summary import Summary
from talweg.errors import InputError
from talweg.files.document import read_document
from talweg.fitting.block_covariance import BlockCovariance
from talweg.fitting.estimate import Note
lazy from talweg.api.peak_table import PeakTable
lazy from talweg.api.result import Result
lazy from talweg.inference.propagation import propagate_arrays, value_and_gradient


def load(path: str | os.PathLike[str]) -> LoadedResult:
    """Read a file that ``save`` or ``talweg fit --json`` wrote. No code in it is run.

    Raises:
        InputError: The file is missing, damaged, or of a newer format.
    """
    return LoadedResult(read_document(path))


class LoadedResult(Reported):
    """The numbers of an earlier fit. It prints, propagates and serves as a `Prior`.

    Whatever needs the data or the model, such as a plot or a profile, raises `InputError`.
    """

    minimum: float
    chi2: float | None
    ndf: float | None
    pvalue: float | None
    notes: tuple[Note, ...]
    groups: np.ndarray[Any, Any] | None
    """For a global fit, the labels of ``by``."""

    def __init__(self, summary: Summary) -> None:
        kept = ("names", "free", "minimum", "chi2", "ndf", "pvalue", "notes")
        vars(self).update(
            {name: getattr(summary, name) for name in kept},
            summary=summary,
            values=summary.values if summary.shapes else MappingProxyType(summary.values),
            errors=summary.errors if summary.shapes else MappingProxyType(summary.errors),
            groups=np.array(summary.typed_groups()) if summary.groups else None,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedResult, (self.summary,)

    @property
    def summary(self) -> Summary:
        summary: Summary = vars(self)["summary"]
        return summary

    @cached_property
    def covariance(self) -> Floats:
        return self.summary.covariance_of(self.names)

    @property
    def multipliers(self) -> Floats:
        return np.array(self.summary.multipliers)

    def propagate(self, function: Callable[..., Any] | str) -> tuple[float, float]:
        """The value and error of a formula or a function of named parameters, to first order."""
        if isinstance(covariance := self.summary.covariance, BlockCovariance):
            value, gradient = propagate_arrays(function, self.values, self.errors)  # type: ignore[arg-type]
            return value, math.sqrt(covariance.variance(gradient))
        numbers = {name: self.values[name] for name in self.names}
        value, gradient = value_and_gradient(function, numbers, {}, self.summary.shapes)
        used = np.flatnonzero((gradient != 0) & (self.covariance.diagonal() != 0))
        block = self.covariance[np.ix_(used, used)]
        if not np.isfinite(block).all():
            return value, math.inf
        return value, math.sqrt(max(float(gradient[used] @ block @ gradient[used]), 0.0))

    def peaks(self) -> PeakTable:
        """The table of a model of peaks, as it was saved."""
        if self.summary.peaks is None:
            raise InputError("peaks: this result was saved without a table of peaks. Fit again.")
        return PeakTable(self.summary.peaks, self.summary)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_") or not callable(getattr(Result, name, None)):
            raise AttributeError(f"A loaded result has no attribute {name!r}.")

        def refuse(*arguments: Any, **options: Any) -> NoReturn:
            raise InputError(
                f"{name} needs the data and the model, and a saved result keeps only its numbers. "
                "Fit again with start=loaded.values, or use pickle to keep a whole result."
            )

        return refuse
