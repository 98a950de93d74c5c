"""What a result can do with its numbers alone, whether it was just fitted or read from a file."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Self

lazy import pandas as pd
lazy from uncertainties import correlated_values

from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name
from talweg.spelling import printable
lazy from talweg.api.annotations import annotated
lazy from talweg.diagnostics.summary import Section, Summary, correlation
lazy from talweg.files.document import to_json
lazy from talweg.files.storage import write_atomically
lazy from talweg.fitting.estimate import Note
lazy from talweg.present.content import FORMATS
lazy from talweg.present.html import html_fragment, html_page
lazy from talweg.present.latex import latex_report
lazy from talweg.present.text import csv_report, markdown_report, text_report


class Reported(ABC):
    """Estimates that can be printed, saved and handed to other packages."""

    names: tuple[str, ...]
    """All parameters, in order of appearance."""
    free: tuple[str, ...]
    """Those that were neither fixed nor tied."""
    values: Mapping[str, Any]
    errors: Mapping[str, Any]
    """Standard deviations: 0 for a fixed parameter, infinite for an undetermined one."""

    @property
    @abstractmethod
    def summary(self) -> Summary:
        """The plain numbers and words of the report."""

    @property
    @abstractmethod
    def covariance(self) -> Floats:
        """In the order of ``names``."""

    def covariance_of(self, names: Sequence[str]) -> Floats:
        """The covariance of some parameters, in that order."""
        for name in names:
            if name not in self.names:
                raise unknown_name(name, self.names, "parameter", "covariance_of")
        return self.summary.covariance_of(names)

    @cached_property
    def correlation(self) -> Floats:
        return correlation(self.covariance)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("A result cannot be changed.")

    def __str__(self) -> str:
        return printable(self.report())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html_fragment(self.summary)

    def report(self, format: str = "text") -> str:
        """The rounded values, correlations, goodness of fit and notes.

        ``"markdown"`` is a piece of a document, ``"latex"`` has the tables for a paper, and
        ``"html"`` is a whole page with the figure. ``"csv"`` has the parameters at full precision,
        and ``"json"`` is what `save` writes.
        """
        match str(format):
            case "text":
                return text_report(self.summary)
            case "markdown":
                return markdown_report(self.summary)
            case "latex":
                return latex_report(self.summary)
            case "csv":
                return csv_report(self.summary)
            case "json":
                return to_json(self.summary)
            case "html":
                return html_page(self.summary, self._figure())
            case _:
                raise unknown_name(format, FORMATS, "format", "report")

    def _figure(self) -> bytes | None:
        """The plot as SVG, if there is one."""
        return None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the numbers and notes as JSON, for `load`. The data and the model are not kept."""
        write_atomically(path, self.report("json").encode())

    def annotated(
        self,
        *,
        source: str | None = None,
        labels: Sequence[str] | Sequence[Sequence[str]] | None = None,
        titles: Sequence[str] | str | None = None,
        symbols: Mapping[str, str] | None = None,
        units: Mapping[str, Any] | None = None,
        notes: Iterable[Note | str] | None = None,
        sections: Iterable[Section] = (),
    ) -> Self:
        r"""A copy that says more in its reports, plots and files.

        Labels, titles, symbols and units may hold mathematics between dollar signs.

        Args:
            source: A line on where the data came from.
            labels: For the x and y axes, or a list with such a pair for each panel. An image has
                a third for its values.
            titles: One for each panel.
            symbols: By parameter, as in ``{"tau": r"\tau"}``. An array's serves its elements.
            units: By parameter, or by a row or column of a further table: ``{"tau": "s"}``.
            notes: In place of the present ones; each a `Note` or a sentence.
            sections: Further tables.
        """
        summary = annotated(self.summary, source, labels, titles, symbols, units, notes, sections)
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), summary=summary, notes=summary.notes)
        return copy

    def to_pandas(self) -> Any:
        """A data frame with a row for each parameter: ``value``, ``error`` and ``role``."""
        roles = {name: self.summary.role(name) for name in self.names}
        values, errors = ({n: each[n] for n in self.names} for each in (self.values, self.errors))
        columns = {"value": values, "error": errors, "role": roles}
        return pd.DataFrame(columns, pd.Index(self.names, name="parameter"))

    def to_uncertainties(self) -> dict[str, Any]:
        """By name, numbers of the ``uncertainties`` package that keep their correlations.

        A parameter without an error stays a float, which mixes freely with the others.
        """
        if lost := [name for name in self.names if not math.isfinite(self.errors[name])]:
            raise InputError(
                f"to_uncertainties: the error of {', '.join(lost)} is not finite. "
                "Fix what the data do not determine, and fit again."
            )
        varies = self.covariance.diagonal() != 0
        kept, block = list(compress(self.names, varies)), self.covariance[varies][:, varies]
        numbers = correlated_values([self.values[name] for name in kept], block) if kept else ()
        return {n: self.values[n] for n in self.names} | dict(zip(kept, numbers, strict=True))
