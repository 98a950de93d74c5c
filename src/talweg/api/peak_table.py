"""The table of a fit's peaks."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

import numpy as np
lazy import pandas as pd

from talweg.diagnostics.summary import Section, Summary
from talweg.errors import unknown_name
from talweg.inference.peak_measures import MEASURES
from talweg.present.tables import section_report
from talweg.spelling import printable


class PeakTable:
    """The ``position``, ``area``, ``height`` and ``fwhm`` of each peak, in rising order.

    ``values["area"]`` and ``errors["area"]`` are arrays, and so are ``table["area"]`` and
    ``table["area error"]``. ``table[0]`` is the first peak, as a mapping with the same keys.
    """

    def __init__(self, section: Section, summary: Summary | None = None) -> None:
        self._summary, self.section = summary, section
        """For `Result.annotated`."""
        self.values, self.errors = (
            MappingProxyType({name: self[name + ending] for name in MEASURES})
            for ending in ("", " error")
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return PeakTable, (self.section, self._summary)

    def __len__(self) -> int:
        return len(self.section.rows)

    def __iter__(self) -> Iterator[dict[str, float]]:
        return map(dict, self.section.rows.values())

    def __getitem__(self, key: int | str) -> Any:
        if not isinstance(key, str):
            return list(self)[key]
        if (column := key.replace("_", " ")) not in _COLUMNS:
            raise unknown_name(key, _COLUMNS, "column", "peaks")
        return np.array([row[column] for row in self])

    def report(self, format: str = "text") -> str:
        """As ``"text"``, ``"markdown"``, ``"latex"``, ``"html"``, ``"csv"`` or ``"json"``."""
        return section_report(self.section, self._summary, format)

    def __repr__(self) -> str:
        return printable(self.report())

    def _repr_html_(self) -> str:
        return self.report("html")

    def to_pandas(self) -> Any:
        """A data frame with a row for each peak."""
        return pd.DataFrame({c: self[c] for c in _COLUMNS}, pd.RangeIndex(len(self), name="peak"))


_COLUMNS = tuple(name + ending for name in MEASURES for ending in ("", " error"))
