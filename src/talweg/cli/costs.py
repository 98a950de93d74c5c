"""Turn a dataset and the flags into a cost."""

import math
import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

import talweg as tw
from talweg.cli import events, spectra, values
from talweg.cli.dataset import Dataset
from talweg.cli.terminal import tell
from talweg.cli.values import spellings
from talweg.errors import unknown_name
lazy from talweg.costs.base import Cost

# A choice: centres that were rounded for the file may miss an even spacing by this share of a bin.
_UNEVEN = 0.02


def read_models(request: SimpleNamespace) -> dict[str, Any]:
    """The formulas or shapes by the names of their yields. A single one may have the empty name."""
    if request.peaks:
        texts = {"": request.peaks.strip(), "baseline": spectra.baseline_text(request)}
        return {
            name: _shape(text, "--baseline" if name else "--peaks")
            for name, text in texts.items()
            if text
        }
    models = {}
    for text in request.model:
        named = re.fullmatch(r"\s*([^\W\d]\w*)\s*(?:\([\w\s,]*\)\s*)?=(?!=)(.*)", text, re.DOTALL)
        if not named and (request.events or request.histogram):  # a yield that is a formula
            named = re.fullmatch(r"\s*([^<>!=]*[^<>!=\s])\s*=(?!=)(.*)", text, re.DOTALL)
        name, formula = (named[1], named[2].strip()) if named else ("", text.strip())
        models[name] = formula
        values.mention_e(formula)
    if not (request.events or request.histogram):
        if len(request.model) > 1:
            raise tw.InputError(
                "--model is given several times. Add the terms in one formula, or pass "
                "--histogram or --events for a mixture of shapes."
            )
        if _is_shape(formula):
            raise tw.InputError(
                f"--model: {formula} is a shape for --histogram or --events. As a curve, write "
                f"it with a height, as in n*{getattr(tw.shapes, formula)!r}."
            )
        if formula.isidentifier() and len(formula) > 2:
            tell(
                f'Note: the model is a constant called {formula}. A curve is written as "a + b*x".'
            )
        formula = events.convolution(formula, _shape) or formula
        return {"": formula}  # whatever stood before an equals sign was a name for y
    if len(request.model) > 1 and ("" in models or len(models) < len(request.model)):
        raise tw.InputError(
            "--model: each shape of a mixture needs its own name, as in --model signal=gauss "
            "--model background=exponential."
        )
    return {name: _shape(formula) for name, formula in models.items()}


def _is_shape(word: str) -> bool:
    return word in tw.shapes.__all__ and hasattr(getattr(tw.shapes, word), "names")


def _shape(text: str, flag: str = "--model") -> Any:
    """``gauss`` or ``bernstein(2)``. Anything longer stays a formula."""
    if smeared := events.convolution(text, _shape):
        return smeared
    if made := re.fullmatch(r"(polynomial|bernstein|chebyshev)\s*\(\s*(\d+)\s*\)", text):
        return getattr(tw.shapes, made[1])(int(made[2]))
    if _is_shape(text):
        return getattr(tw.shapes, text)
    if text.isidentifier() and text != "x" and flag != "--baseline":
        known = [word if _is_shape(word) else f"{word}(2)" for word in tw.shapes.__all__]
        raise unknown_name(text, known, "shape", flag)
    return text


def build_cost(request: SimpleNamespace, models: dict[str, Any], data: Dataset) -> Cost:
    if request.observables:
        return events.joint_cost(request, models, data)  # type: ignore[no-any-return]
    if request.events or request.histogram:
        shapes = {name: _in_x(formula, data.x[0]) for name, formula in models.items()}
        return (_events if request.events else _histogram)(request, shapes.get("", shapes), data)
    formula, y = models[""], data.columns[str(data.y)]
    if request.peaks:
        shape, baseline = (_in_x(models.get(name), data.x[0]) for name in ("", "baseline"))
        formula, x = spectra.peak_model(request, shape, baseline), data.columns[data.x[0]]
    else:
        x = _variables(formula, data) if isinstance(formula, str) else data.columns[data.x[0]]
    if request.total:
        return tw.Binomial(formula, x, y, data.columns[str(data.weights)])
    if request.counts:
        return tw.Counts(formula, x, y)
    yerr, xerr = (
        [each.uncertainty(data.columns) for each in data.sources if each.flag == flag]
        for flag in ("--yerr", "--xerr")
    )
    in_y = [*yerr, *(_covariance(path, request, data) for path in request.covariance)]
    return tw.LeastSquares(formula, x, y, in_y or None, xerr or None, request.loss or "square")


def _variables(formula: str, data: Dataset) -> dict[str, Any]:
    """The columns of x, by the names that the formula has for them."""
    used = values.names_in(formula)
    variables: dict[str, Any] = {}
    for position, column in enumerate(data.x):
        names = [*spellings(column), *(["x"] if position == 0 and "x" not in data.x[1:] else [])]
        # Beside x, a name such as a is a parameter even if the column is called a.
        called = ["x"] if "x" in names and "x" in used else [n for n in names if n in used]
        if not called and (len(used) > 1 or len(data.x) > 1):
            glued = [f"{word[0]}*{word[1:]}" for word in used if word[1:] in names]
            product = f" A product needs its sign, as in {glued[0]}." if glued else ""
            raise tw.InputError(
                f"--model: the formula does not use the column {column!r}. Call it "
                f"{' or '.join(dict.fromkeys(names)) or 'by a name in the header'}, or choose "
                f"another column with --x.{product}"
            )
        variables |= dict.fromkeys(called or ["x"], data.columns[column])
    for column in data.table:
        shared = [name for name in spellings(column) if name in used and name not in variables]
        if shared and column not in data.columns:
            tell(f"Note: {shared[0]} is a parameter. For the column {column!r}, add it with --x.")
    return variables


def _in_x(formula: Any, column: str) -> Any:
    """The formula with the column's name replaced by x, which is how a shape knows its variable."""
    if not isinstance(formula, str):
        return formula
    used = values.names_in(formula)
    called = [] if "x" in used else [name for name in spellings(column) if name in used]
    return tw.rename(formula, **dict.fromkeys(called, "x"))


def _covariance(path: str, request: SimpleNamespace, data: Dataset) -> tw.Covariance:
    """Read a covariance matrix, which may be for all rows of the file or for those in use."""
    matrix, rows = tw.read_matrix(path, decimal=request.decimal), len(data.table.lines)
    if len(matrix) not in (rows, len(data.lines)):
        raise tw.InputError(
            f"--covariance: {path} is for {len(matrix)} points, but {data.table.source} has "
            f"{rows} rows. Give one row and column for each."
        )
    if len(matrix) > len(data.lines):
        kept = np.searchsorted(data.table.lines, data.lines)
        matrix = matrix[np.ix_(kept, kept)]
    return tw.Covariance(matrix, name=path)


def _histogram(request: SimpleNamespace, model: Any, data: Dataset) -> Cost:
    variances = None
    for source in data.sources:
        is_special = source.relative or source.correlation or source.parameter or source.plus
        if not source.columns or is_special or variances is not None:
            raise tw.InputError("--yerr: a histogram takes one column, with the error of each bin.")
        variances = source.size(data.columns) ** 2
    edges = _edges([data.columns[name] for name in data.x], data)
    statistic = request.statistic or "poisson"
    return tw.Binned(model, data.columns[str(data.y)], edges, statistic, variances)


def _edges(columns: Sequence[Any], data: Dataset) -> Any:
    """The n + 1 bin edges, from n evenly spaced centres or from n lower and upper edges."""
    if len(columns) > 2 or len(data.lines) < 2:
        raise tw.InputError(
            "--histogram needs two or more bins, and as --x their centres or their two edges."
        )
    if len(columns) == 2:
        low, high = columns
        edges, gaps = np.append(low, high[-1]), high[:-1] - low[1:]
        good = np.append(True, abs(gaps) <= 1e-6 * (high - low)[1:]) & (low < high)
        mend = "Each bin must begin where the one before it ends, and end higher."
    else:
        (centres,) = columns
        width = (centres[-1] - centres[0]) / (len(centres) - 1)
        edges = centres[0] + width * (np.arange(len(centres) + 1) - 0.5)
        usual = np.median(np.diff(centres))
        good = np.append(True, abs(np.diff(centres) - usual) < _UNEVEN * usual)
        mend = (
            "Centres must rise evenly, with empty bins listed too. For uneven bins, give the "
            "columns of both edges: --x LOWER --x UPPER."
        )
    if not good.all():
        line = data.lines[np.argmin(good)]
        raise tw.InputError(f"{data.table.source}, line {line}: this bin is out of place. {mend}")
    return edges


def _events(request: SimpleNamespace, model: Any, data: Dataset) -> Cost:
    x, weights = data.columns[data.x[0]], data.columns.get(data.weights or "")
    if not request.range or len(data.x) > 1:
        raise tw.InputError(
            "--events needs one column, and the --range in which events were recorded, over which "
            f"the shapes are normalised. They lie in {x.min():g}:{x.max():g}. For "
            "several observables, name each column, as in --range m=5:5.6 --range t=0:10."
        )
    windows = values.windows(request.range)
    ends = windows[0]
    unbinned = tw.Unbinned(model, x, windows if windows[1:] else ends, weights)
    if request.bins is None:
        return unbinned
    if windows[1:] or not all(map(math.isfinite, ends)):
        raise tw.InputError("--bins needs one --range, with both ends.")
    counts, edges = np.histogram(x, request.bins, ends, weights=weights)
    variances = None if weights is None else np.histogram(x, edges, weights=weights**2)[0]
    return tw.Binned(model, counts, edges, request.statistic or "poisson", variances)
