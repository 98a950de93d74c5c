"""The flags for residuals, bands, inverse prediction and the choice between models."""

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
lazy import csv
lazy import io

lazy import numpy as np

import talweg as tw
from talweg.cli.options import flag, option, repeated, under
lazy from talweg.cli import values
lazy from talweg.cli.dataset import Dataset
lazy from talweg.cli.times import place
lazy from talweg.fitting.confidence import ONE_SIGMA
lazy from talweg.present.text import as_text

OPTIONS = under(
    "Calibration and the choice of a model",
    repeated("--band", "X1,X2", "The curve at these x, with its confidence interval."),
    flag("--observation", "With --band: the interval for one new observation."),
    repeated("--invert", "Y[+-ERROR]", "The x at which the curve gives a new observation."),
    option("--within", "LOW:HIGH", "Where --invert looks, if there are several such x."),
    flag("--criteria", "R squared, AIC and BIC."),
    repeated("--rival", "FORMULA", "Fit this model too, and rank them by AIC."),
    option("--residuals", "FILE.csv", "x, the data, the fit with its band, residuals and pulls."),
)
NEEDS = {"observation": ("band",), "within": ("invert",), "rival": ("model", "peaks")}
OF_ONE_FIT = ("criteria",)
OF_ONE_SET = ("band", "invert", "rival", "residuals")


def _level(request: SimpleNamespace) -> float:
    return ONE_SIGMA if request.cl is None else float(request.cl)


def criteria(request: SimpleNamespace, result: tw.Result) -> Iterator[tw.Section]:
    if request.criteria:
        figures = {"R²": result.r_squared, "AIC": result.aic, "BIC": result.bic}
        if not (row := {name: each for name, each in figures.items() if each is not None}):
            raise tw.InputError("--criteria: weighted events have neither R² nor a likelihood.")
        yield tw.Section(
            "criteria", "Measures of the fit", {n: {"value": v} for n, v in row.items()}
        )


def sections(
    request: SimpleNamespace, result: tw.Result, data: Dataset, fit: Callable[[str], tw.Result]
) -> Iterator[tw.Section]:
    """``fit`` fits another formula to the same data."""
    if places := [word for text in request.band for word in values.pieces(text)]:
        if len(data.x) > 1:
            raise tw.InputError("--band takes one variable. Use --residuals for the fitted points.")
        rows = {}
        for word in places:
            x = place(word, data.columns[data.x[0]], "--band")
            low, high = result.band(x, _level(request), request.observation)
            value, error = result.predict(x)
            rows[f"x = {word}"] = {"value": value, "error": error, "low": low, "high": high}
        kind = "a new observation" if request.observation else "the curve"
        yield tw.Section(
            "band", f"The fit, and the {100 * _level(request):.4g} % interval of {kind}", rows
        )
    if levels := [word for text in request.invert for word in values.pieces(text)]:
        within, rows = request.within and values.span(request.within, "--within"), {}
        for word in levels:
            is_measured = "+-" in word or "±" in word or "+/-" in word
            y = (
                values.measured(word, "--invert")
                if is_measured
                else (values.number(word, "--invert"),)
            )
            rows[f"y = {word}"] = dict(
                zip(("value", "error"), result.invert(*y, within=within), strict=True)
            )
        yield tw.Section("inverse", "The x of a new observation", rows)
    if request.rival:
        ranking = tw.rank(result, *map(fit, request.rival))
        columns = ranking.parameters, ranking.delta_aic, ranking.delta_bic, ranking.weights
        table = zip(ranking.names, np.transpose(columns).tolist(), strict=True)
        keys = "parameters", "ΔAIC", "ΔBIC", "weight"
        rows = {name: dict(zip(keys, row, strict=True)) for name, row in table}
        yield tw.Section("ranking", "Models of the same data, the best first", rows)


def residuals_table(request: SimpleNamespace, result: tw.Result, data: Dataset) -> str:
    """As CSV. The band is that of the curve, so a histogram has none."""
    residuals, pulls = (
        e[0] if isinstance(e, tuple) else e for e in (result.residuals, result.pulls)
    )
    y = data.columns[str(data.y)]
    columns = [(name, data.columns[name]) for name in (*data.x, str(data.y))]
    if points := result.estimate.problem.parts[0].points:
        low, high = result.band(points.x, _level(request))
        columns += ("fit", result.predict(points.x)[0]), ("low", low), ("high", high)
    else:
        columns.append(("fit", y - residuals))
    return as_csv([*columns, ("residual", residuals), ("pull", pulls)])


def as_csv(columns: Sequence[tuple[str, Any]]) -> str:
    """Named columns at full precision. Dates are in ISO form, and durations in seconds."""

    def cells(column: Any) -> Any:
        return (column / np.timedelta64(1, "s") if column.dtype.kind == "m" else column).tolist()

    writer = csv.writer(stream := io.StringIO(), lineterminator="\n")
    writer.writerow(as_text(name) for name, _ in columns)
    writer.writerows(zip(*(cells(column) for _, column in columns), strict=True))
    return stream.getvalue()
