"""Rank models of the same data by their information criteria."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from talweg.api.result import Result
from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.errors import InputError, unknown_name
from talweg.present.content import Number, ReportTable
from talweg.present.text import markdown_table, table_lines
from talweg.spelling import printable

_FORMATS = "text", "markdown"


@dataclass(frozen=True, repr=False)
class Ranking:
    """Models from the lowest AIC to the highest. Each field has an entry for each."""

    names: tuple[str, ...]
    results: tuple[Result, ...]
    parameters: Floats
    """How many were fitted, counting an estimated scatter."""
    aic: Floats
    bic: Floats

    @property
    def best(self) -> Result:
        return self.results[0]

    @property
    def delta_aic(self) -> Floats:
        return self.aic - self.aic.min()

    @property
    def delta_bic(self) -> Floats:
        return self.bic - self.bic.min()

    @property
    def weights(self) -> Floats:
        """Akaike's: exp(-ΔAIC / 2), scaled so that they add up to 1."""
        odds = np.exp(-self.delta_aic / 2)
        return odds / odds.sum()  # type: ignore[no-any-return]

    def to_pandas(self) -> Any:
        """A data frame with a row for each model."""
        columns = {
            name: getattr(self, name)
            for name in ("parameters", "aic", "delta_aic", "bic", "delta_bic")
        }
        return pd.DataFrame(columns | {"weight": self.weights}, pd.Index(self.names, name="model"))

    def report(self, format: str = "text") -> str:
        """The table as ``"text"`` or ``"markdown"``. `to_pandas` leads to other formats."""
        if format not in _FORMATS:
            raise unknown_name(format, _FORMATS, "format", "report")
        columns = self.parameters, self.delta_aic, self.delta_bic, self.weights
        rows: Any = tuple(
            (name, *map(Number, (f"{k:.4g}", f"{aic:.2f}", f"{bic:.2f}", f"{weight:.3f}")))
            for name, k, aic, bic, weight in zip(self.names, *columns, strict=True)
        )
        header = "model", "parameters", "ΔAIC", "ΔBIC", "weight"
        table = ReportTable("Models of the same data, the best first", header, rows)
        return "\n".join(table_lines(table)) if format == "text" else markdown_table(table)

    def __str__(self) -> str:
        return printable(self.report())

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return self.report("markdown")


def rank(*results: Result, **named: Result) -> Ranking:
    """A table of models of the same data, nested or not, with ΔAIC, ΔBIC and Akaike weights.

    A fit that is given by keyword has that name in the table, and any other that of its model.

    Raises:
        InputError: The data or their known uncertainties differ, or a cost is no likelihood.
    """
    fits = [*results, *named.values()]
    if not fits or not all(isinstance(each, Result) for each in fits):
        raise InputError("rank takes the results of fits: rank(tw.fit(one), tw.fit(another)).")
    labels = list(map(_label, results))
    names = [f"{j + 1}: {n}" if [*labels, *named].count(n) > 1 else n for j, n in enumerate(labels)]
    names += named
    first, rows = _measured(fits[0]), []
    for name, each in zip(names, fits, strict=True):
        if each._criteria is None or not np.isfinite(each._criteria.value):
            raise InputError(
                f"rank: the fit of {name} has no likelihood to rank it by, since its loss is "
                "robust, its events are weighted or it leaves no scatter. Use a plain cost."
            )
        if not _are_same(first, _measured(each)):
            raise InputError(
                f"rank: {names[0]} and {name} were fitted to different data. Fit each model to the "
                "same points, with the same known uncertainties, priors and kind of cost."
            )
        rows.append((each._criteria.parameters, each._criteria.aic, each._criteria.bic))
    table = np.array(rows)
    order = np.argsort(table[:, 1], kind="stable").tolist()
    return Ranking(tuple(names[j] for j in order), tuple(fits[j] for j in order), *table[order].T)


def _label(result: Result) -> str:
    parts = [each.cost for each in result._fitted_parts]
    labels = dict.fromkeys(model.label for part in parts for model in part.models)
    return " and ".join(labels) or repr(parts[0])


def _measured(result: Result) -> list[Cost]:
    return [each.cost for each in result._fitted_parts if not each.cost.is_penalty]


def _are_same(ours: list[Cost], theirs: list[Cost]) -> bool:
    def data(cost: Cost) -> list[Any]:
        return [type(cost), *cost.observations, getattr(cost, "means", None)]

    return len(ours) == len(theirs) and all(
        len(a) == len(b) and all(map(np.array_equal, a, b))
        for a, b in zip(map(data, ours), map(data, theirs), strict=True)
    )
