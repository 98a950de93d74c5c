"""What a result can do with its numbers alone, whether it was just fitted or read from a file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name
from talweg.spelling import printable

if TYPE_CHECKING:
    from talweg.diagnostics.summary import Section, Summary
    from talweg.fitting.estimate import Note

FORMATS = ("text", "markdown", "latex", "html", "csv", "json")


class Reported(ABC):
    """Estimates that can be printed, saved and handed to other packages."""

    names: tuple[str, ...]
    """All parameters, in order of appearance."""
    free: tuple[str, ...]
    """Those that were neither fixed nor tied."""
    values: Mapping[str, float]
    errors: Mapping[str, float]
    """Standard deviations: 0 for a fixed parameter, infinite for an undetermined one."""

    @property
    @abstractmethod
    def summary(self) -> "Summary":
        """The plain numbers and words of the report."""

    @property
    @abstractmethod
    def covariance(self) -> Floats:
        """In the order of ``names``."""

    @cached_property
    def correlation(self) -> Floats:
        from talweg.diagnostics.summary import correlation

        return correlation(self.covariance)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("A result cannot be changed.")

    def __str__(self) -> str:
        return printable(self.report())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from talweg.present.html import html_fragment

        return html_fragment(self.summary)

    def report(self, format: str = "text") -> str:
        """The rounded values, correlations, goodness of fit and notes.

        ``"markdown"`` and ``"latex"`` (for siunitx) are pieces of a document, and ``"html"`` is a
        whole page with the figure. ``"csv"`` has the parameters at full precision, and ``"json"``
        is what `save` writes.
        """
        match format:
            case "text":
                from talweg.present.text import text_report as write
            case "markdown":
                from talweg.present.markdown import markdown_report as write
            case "latex":
                from talweg.present.latex import latex_report as write
            case "csv":
                from talweg.present.spreadsheet import csv_report as write
            case "json":
                from talweg.files.document import to_json as write
            case "html":
                from talweg.present.html import html_page

                return html_page(self.summary, self._figure())
            case _:
                raise unknown_name(format, FORMATS, "format", "report")
        return write(self.summary)

    def _figure(self) -> bytes | None:
        """The plot as SVG, if there is one."""
        return None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the numbers and notes as JSON, for `load`. The data and the model are not kept."""
        from talweg.files.storage import write_atomically

        write_atomically(path, self.report("json").encode())

    def annotated(
        self,
        *,
        source: str | None = None,
        labels: tuple[str, str] | None = None,
        notes: "Iterable[Note | str] | None" = None,
        sections: Iterable["Section"] = (),
    ) -> Self:
        """A copy that says more in its reports, plots and files.

        Args:
            source: A line on where the data came from.
            labels: For the x and y axes.
            notes: In place of the present ones; each a `Note` or a sentence.
            sections: Further tables.
        """
        from talweg.fitting.estimate import Note

        old = self.summary
        if labels is not None:
            if not isinstance(labels, tuple | list) or len(labels) != 2:
                raise InputError(f'labels is {labels!r}. Give two, as in ("Time (s)", "U (V)").')
            labels = str(labels[0] or ""), str(labels[1] or "")
        given = old.notes if notes is None else [notes] if isinstance(notes, str) else notes
        summary = replace(
            old,
            source=old.source if source is None else str(source),
            labels=labels or old.labels,
            notes=tuple(Note("remark", (), n) if isinstance(n, str) else n for n in given),
            sections=tuple({each.key: each for each in (*old.sections, *sections)}.values()),
        )
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), summary=summary, notes=summary.notes)
        return copy

    def to_pandas(self) -> Any:
        """A data frame with a row for each parameter: ``value``, ``error`` and ``role``."""
        from talweg.api.conversion import data_frame

        return data_frame(self.summary)

    def to_uncertainties(self) -> dict[str, Any]:
        """By name, numbers of the ``uncertainties`` package that keep their correlations."""
        from talweg.api.conversion import correlated_numbers

        return correlated_numbers(self.values, self.covariance)
