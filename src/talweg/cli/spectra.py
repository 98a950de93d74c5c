"""The flags for spectra and for the look of the outputs: peaks, components, symbols and units."""

import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import talweg as tw
from talweg.cli import values
from talweg.cli.dataset import Dataset
from talweg.cli.everyday import as_csv
lazy from talweg.present.typeset import Verbatim

_STRAIGHT_LINE = "c0 + c1*x"


def baseline_text(request: SimpleNamespace) -> str | None:
    text = (request.baseline or _STRAIGHT_LINE).strip()
    return None if text.lower() in ("none", "0") else text


def peak_model(request: SimpleNamespace, shape: Any, baseline: Any) -> Any:
    at = [values.number(word, "--at") for text in request.at for word in values.pieces(text)]
    shared = [name for text in request.shared for name in values.pieces(text)]
    return tw.peaks(shape, request.peak_count, at=at or None, shared=shared, baseline=baseline)


def peak_table(request: SimpleNamespace, result: tw.Result) -> Iterator[tw.Section]:
    """A model of --peaks has its table anyway."""
    if request.peak_table and not request.peaks:
        yield result.peaks().section


def notation(request: SimpleNamespace) -> dict[str, Any]:
    """The arguments of `annotated` for ``--symbol`` and ``--unit``."""
    return {
        "symbols": values.assignments(request.symbol, "--symbol", r"tau=\tau"),
        "units": values.assignments(request.unit, "--unit", "tau=s"),
    }


def labels(request: SimpleNamespace, data: Dataset) -> tuple[str, ...]:
    """The labels of the axes. An empty one leaves the choice to the plot."""
    x = data.x[0] if len(data.x) == 1 else ""
    y = "" if request.histogram or len(request.y) > 1 else data.y or ""
    if request.counts and re.fullmatch(r"column\d+", y):
        y = "Counts"
    return request.xlabel or Verbatim(x), request.ylabel or Verbatim(y)


def components_table(result: tw.Result, data: Dataset) -> str:
    """As CSV: x, the data, the fit and each of its summands."""
    x, y = data.columns[data.x[0]], data.columns[str(data.y)]
    columns = [(data.x[0], x), (str(data.y), y), ("fit", result.predict(x)[0])]
    columns += result.components(x).items()
    return as_csv(columns)
