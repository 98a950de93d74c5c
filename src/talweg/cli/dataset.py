"""Choose the columns and rows of a file that a fit uses."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

import talweg as tw
from talweg.cli import values
from talweg.cli.sources import SourceFlag, read_source
from talweg.cli.terminal import tell
from talweg.cli.values import spellings
lazy from talweg.cli.times import in_range
lazy from talweg.files.columns import Table

# A data frame saves its index without a name.
_ROW_NUMBERS = re.compile(r"column1|unnamed: 0|#|n[or]\.?|index|id|row|trial", re.IGNORECASE)


@dataclass(frozen=True)
class Dataset:
    """The rows in use, and the part that each column plays."""

    table: Table
    columns: dict[str, Any]
    lines: Any
    """The line in the file of each row."""
    x: tuple[str, ...]
    y: str | None
    weights: str | None
    """Or the totals of trials."""
    sources: tuple[SourceFlag, ...]
    notes: tuple[tw.Note, ...]
    description: str


def read_file(request: SimpleNamespace) -> tuple[Table, list[Warning | str]]:
    """The table, and the reader's warnings, which are also issued."""
    with warnings.catch_warnings(record=True) as doubts:
        table = tw.read_table(
            request.file,
            sheet=request.sheet,
            cells=request.cells,
            decimal=request.decimal,
            separator=request.separator,
            missing=request.missing,
            dates=request.dates,
        )
    for doubt in doubts:
        warnings.warn(doubt.message, stacklevel=1)
    return table, [doubt.message for doubt in doubts]


def read_dataset(
    request: SimpleNamespace, used: Collection[str], table: Table, doubts: Sequence[Warning | str]
) -> Dataset:
    """Select what the flags ask for. ``used`` has the names in the formulas."""
    if len(table) == 1 and (request.counts or request.histogram):
        table = table.numbered("channel")
    if len(table.lines) <= 4 and len(table) > 2 * len(table.lines):
        tell(
            "Note: each line is one point. If the file has a line for each quantity, transpose it."
        )
    notes = [tw.Note("table", (), str(doubt)) for doubt in doubts]

    x, y = _x_and_y(request, table, used)
    role = "total" if request.total else "weights"
    given = request.total or request.weights
    weights = None if given is None else _column(table, given, f"--{role}")
    roles = {**dict(zip(x, x, strict=True)), "x": x[0], "y": y or x[0]}
    sources = tuple(
        read_source(text, flag, table, roles, takes_numbers=not request.histogram)
        for flag, texts in (("--yerr", request.yerr), ("--xerr", request.xerr))
        for text in texts
    )
    wanted = (*x, y, weights, *(name for source in sources for name in source.used))
    selection = table.select(*dict.fromkeys(name for name in wanted if name is not None))
    if selection.message:
        notes.append(tw.Note("left-out", (), selection.message))
    columns, lines = dict(zip(selection.names, selection.columns, strict=True)), selection.lines

    parts = [f"x = {', '.join(map(repr, x))}", f"y = {y!r}" if y else "", *map(str, sources)]
    parts += [f"{role} = {weights!r}" if weights else ""]
    parts += [f"covariance = {path}" for path in request.covariance]
    if x[0] in table.date_columns and (request.events or request.histogram):
        raise tw.InputError(f"{x[0]!r} holds dates or times. Write events and bins as numbers.")
    if x[0] in table.date_columns and request.range:
        kept = in_range(request.range, columns[x[0]])
        columns, lines = {name: column[kept] for name, column in columns.items()}, lines[kept]
        parts.append(f"x in {' and '.join(request.range)}")
    elif windows := values.windows(request.range):
        parts.append("x " + " and ".join(f"from {low:g} to {high:g}" for low, high in windows))
        if not request.events:  # their cost needs the range, and counts what lies outside
            ends = [columns[name] for name in x[: 1 + request.histogram]]
            kept = np.any([_inside(ends, *window) for window in windows], axis=0)
            if request.histogram:  # whose cost masks the bins between the windows
                used = np.flatnonzero(kept)
                between, kept = ~kept[used[0] : used[-1] + 1], slice(used[0], used[-1] + 1)
            columns, lines = {name: column[kept] for name, column in columns.items()}, lines[kept]
            if request.histogram and between.any():
                columns[str(y)] = np.ma.array(columns[str(y)], mask=between)
    description = f"Data from {table.source}: {', '.join(filter(None, parts))}"
    return Dataset(table, columns, lines, x, y, weights, sources, tuple(notes), description)


def _inside(columns: Sequence[Any], low: float, high: float) -> Any:
    kept = np.logical_and.reduce([(low <= column) & (column <= high) for column in columns])
    if not kept.any():
        raise tw.InputError(
            f"--range: no row has x from {low:g} to {high:g}. The file has x from "
            f"{columns[0].min():g} to {columns[-1].max():g}: check the range and its unit."
        )
    return kept


def _column(table: Table, text: str, flag: str) -> str:
    try:
        name = table.resolve(text)
    except tw.InputError as error:
        raise tw.InputError(f"{flag}: {error}") from None
    if name == text and text.isdecimal() and 1 <= int(text) <= len(table):
        other, position = table.resolve(int(text)), list(table).index(name) + 1
        if other != name and {name, other} <= set(table.numeric_columns):
            raise tw.InputError(
                f"{flag} {text} could be the column of that name or {other!r}, at that position. "
                f"Write {flag} column{position} for the first, or column{text} for the second."
            )
    return name


def _x_and_y(
    request: SimpleNamespace, table: Table, used: Collection[str]
) -> tuple[tuple[str, ...], str | None]:
    y = None if request.y is None else _column(table, request.y, "--y")
    # A column of errors called sigma must not take the place of a parameter called sigma.
    roles = [text.split(":")[0] for text in (*request.yerr, *request.xerr, request.weights or "")]
    roles += [request.total or ""]
    roles += [] if request.by is None else [_column(table, request.by, "--by")]
    taken = {y, *(table.resolve(text) for text in roles if text in table)}
    columns = [name for name in table if not (_is_gap(table, name) or name in table.joined_columns)]
    names = [name for name in columns if name not in taken] or columns
    x = tuple(_column(table, text, "--x") for text in request.x) or _default_x(names, used, y)
    if (
        not request.x
        and request.histogram
        and not table.date_columns
        and _are_edges(table, names[:2])
    ):
        x = tuple(names[:2])
    elif not request.x and not request.events and x == (names[0],):
        _mention_row_numbers(table, names)
    if y is None and not request.events:
        y = _default_y(table, columns, names, x)
        if y in table.date_columns:
            raise tw.InputError(f"y would be {y!r}, which holds dates or times. Name it with --y.")
    if y in x:
        raise tw.InputError(f"{y!r} would be both x and y. Choose them with --x and --y.")
    return x, y


def _is_gap(table: Table, name: str) -> bool:
    """Whether a column has neither a name nor anything in it."""
    is_unnamed = re.fullmatch(r"column\d+", name) and name not in table.text_columns
    return bool(is_unnamed) and name not in table.numeric_columns


def _are_edges(table: Table, names: list[str]) -> bool:
    """Whether each bin begins in one column where the bin before it ended in the other."""
    low, high = table[names[0]], table[names[-1]]
    return len(low) > 1 and bool((abs(low[1:] - high[:-1]) < 1e-6 * (high - low)[1:]).all())


def _mention_row_numbers(table: Table, names: list[str]) -> None:
    if not _ROW_NUMBERS.fullmatch(names[0]) or names[0] in table.date_columns:
        return
    names = [names[0], *(name for name in names[1:] if name in table.numeric_columns)]
    if len(names) < 3 or re.fullmatch(r"column\d+", names[1]):
        return
    if (np.diff(table[names[0]]) == 1).all():
        tell(
            f"Warning: x is the column {names[0]!r}, which only numbers the rows. Choose x and y, "
            f'as in --x "{names[1]}" --y "{names[2]}".'
        )


def _default_y(table: Table, columns: list[str], names: list[str], x: tuple[str, ...]) -> str:
    """The column after x, if x comes first. ``names`` are those that have no other part."""
    left = [name for name in names if name not in x] or [name for name in columns if name not in x]
    if not left:
        raise tw.InputError(
            f"{table.source} has no column left for y beside {', '.join(map(repr, x))}. "
            "Pass --events if each row is one event, or --counts if it is one channel."
        )
    if names[0] in x:
        if "y" in left[1:] and "y" in table.numeric_columns:
            tell(f"Note: y is the column {left[0]!r}. For the column 'y', pass --y y.")
        return left[0]
    numeric = [name for name in left if name in table.numeric_columns] or left[:1]
    if "y" in numeric or len(numeric) == 1:
        return "y" if "y" in numeric else numeric[0]
    if names[1] in x:
        raise tw.InputError(
            f"x is {names[1]!r}, so y could be {' or '.join(map(repr, numeric[:20]))}. "
            "Choose it with --y."
        )
    return names[1]


def _default_x(names: list[str], used: Collection[str], y: str | None) -> tuple[str, ...]:
    """The column that the formula calls by name, and otherwise the first. With --y, all such."""
    named = [name for name in names if any(word in used for word in spellings(name))]
    called_x = [name for name in named if "x" in spellings(name)]
    if not named or ("x" in used and not called_x):
        return (names[0],)
    if y is None:
        return ((called_x or named)[0],)
    if len(named) > 1:
        tell(f"Note: the variables are the columns {named}. For fewer, name them with --x.")
    return tuple(named)
