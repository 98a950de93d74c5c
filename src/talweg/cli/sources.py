"""Read ``--yerr`` and ``--xerr``: a column, a number, a percentage or a formula of columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import talweg as tw
from talweg.cli import values
from talweg.cli.terminal import tell
from talweg.errors import unknown_name
lazy from talweg.files.columns import Table

_SUFFIX = re.compile(r"(.+):(relative|percent|correlated(?:=[^:]+)?|(?:name|fit|plus)=[^:]+)")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)")


@dataclass(frozen=True)
class SourceFlag:
    """One use of the flag. Its size is ``factor``, times its column or formula if it has one."""

    flag: str
    factor: float = 1.0
    relative: bool = False
    columns: tuple[str, ...] = ()
    formula: str | None = None
    """Its names stand for ``columns``, in that order."""
    correlation: float = 0.0
    name: str | None = None
    parameter: str | None = None
    """A fitted factor."""
    plus: SourceFlag | None = None
    """The upper bar, if this is only the lower one."""

    @property
    def used(self) -> tuple[str, ...]:
        return self.columns + (self.plus.columns if self.plus else ())

    def size(self, columns: Mapping[str, Any]) -> Any:
        arrays = [columns[name] for name in self.columns]
        if self.formula is None:
            return self.factor * arrays[0] if arrays else self.factor
        with np.errstate(all="ignore"):  # the cost names the line of a size that is not finite
            return self.factor * values.evaluated(self.formula, *arrays)

    def uncertainty(self, columns: Mapping[str, Any]) -> tw.Uncertainty | tw.Asymmetric:
        name, size = self.name or str(self), self.size(columns)
        if self.plus:  # tables often have the lower bar with its sign
            return tw.Asymmetric(abs(size), self.plus.size(columns), name)
        times = size if self.parameter else None
        return tw.Uncertainty(
            self.parameter or size, self.relative, self.correlation, name, times=times
        )

    def __str__(self) -> str:
        size = f"{100 * self.factor:g} %" if self.relative else f"{self.factor:g}"
        if self.columns or self.formula:
            unit = "" if not self.relative else " (relative)" if self.factor == 1 else " (in %)"
            size = (self.formula or repr(self.columns[0])) + unit
        if self.parameter:
            size = f"fitted {self.parameter}" + ("" if size == "1" else f" times {size}")
        size += f" below and {str(self.plus).partition(' = ')[2]} above" if self.plus else ""
        shared = (
            " correlated" if self.correlation == 1 else f" with correlation {self.correlation:g}"
        )
        return f"{self.flag[2:]} = {size}{shared if self.correlation else ''}"


def read_source(
    text: str, flag: str, table: Table, roles: Mapping[str, str], takes_numbers: bool
) -> SourceFlag:
    """Parse one ``--yerr`` or ``--xerr``.

    ``roles`` has the columns of x and y, whose positions can only be meant as numbers.
    """
    settings = {}
    while text not in table and (found := _SUFFIX.fullmatch(text)):
        text, (key, _, value) = found[1], found[2].partition("=")
        if key in settings:
            raise tw.InputError(f"{flag}: {key} is given twice. Keep one.")
        settings[key] = value
    text = text.strip()
    if text.startswith("fit=") and text not in table:
        source, settings["fit"] = SourceFlag(flag), text.removeprefix("fit=")
    elif column := _at_position(text, table, roles):
        if takes_numbers:
            _confirm_column(text, column, flag, table)
        source = SourceFlag(flag, columns=(column,))
    else:
        source = _size(text, flag, table, roles)
    plus = settings.get("plus") and read_source(settings["plus"], flag, table, roles, takes_numbers)
    if plus and (source.relative or plus.relative or settings.keys() - {"plus", "name"}):
        raise tw.InputError(
            f"{flag}: unequal bars are absolute and independent. Write LOW:plus=HIGH."
        )
    if source.formula and (
        dated := [name for name in source.columns if name in table.date_columns]
    ):
        raise tw.InputError(
            f"{flag}: {dated[0]!r} holds dates or times. Leave it out of the formula."
        )
    percent = source.relative or "percent" in settings
    return replace(
        source,
        factor=source.factor / 100 if percent else source.factor,
        relative=percent or "relative" in settings,
        correlation=values.number(settings.get("correlated", "0") or "1", flag),
        name=settings.get("name"),
        parameter=settings.get("fit"),
        plus=plus or None,
    )


def _at_position(text: str, table: Table, roles: Mapping[str, str]) -> str | None:
    """The column that a whole number may stand for."""
    if not re.fullmatch(r"[0-9]{1,9}", text) or not (1 <= int(text) <= len(table) or text in table):
        return None
    column = table.resolve(text)
    return column if column in table.numeric_columns and column not in roles.values() else None


def _confirm_column(text: str, column: str, flag: str, table: Table) -> None:
    """Refuse a whole number as the position of a named column, since it may be meant as a size."""
    by_position = f"column{list(table).index(column) + 1}"
    if column != by_position:
        name = column if column.isidentifier() else by_position
        raise tw.InputError(
            f"{flag} {text} could be the column {column!r} or the number {text}. Write {flag} "
            f"{name} for the first, or {flag} {text}.0 for the second."
        )
    tell(f"Note: {flag} {text} is the column {column!r}. For the number, write {text}.0.")


def _size(text: str, flag: str, table: Table, roles: Mapping[str, str]) -> SourceFlag:
    if found := _NUMBER.fullmatch(text):
        return SourceFlag(flag, values.number(found[1], flag), relative=bool(found[2]))
    try:
        return SourceFlag(flag, columns=(table.resolve(text),))
    except tw.InputError as error:
        names = _names_in_arithmetic(text)
        if names is None:
            raise _misread(text, flag, error) from None
    known = {**roles, **{word: name for name in table for word in values.spellings(name)}}
    if unknown := [name for name in names if name not in known]:
        usable = [word for word, name in known.items() if name in table.numeric_columns]
        raise unknown_name(unknown[0], usable, "column", flag)
    return SourceFlag(flag, columns=tuple(known[name] for name in names), formula=text)


def _misread(text: str, flag: str, as_column: tw.InputError) -> tw.InputError:
    if ":" in text:
        cause = f"{as_column} A colon may add relative, percent, correlated, name=, fit= or plus=."
    elif re.search(r"\d\s*%", text):
        cause = (
            f"in {text!r}, a percentage must stand alone. Independent sources each take a flag, as "
            f"in {flag} 2% {flag} 0.01. A data sheet's sum is a formula, as in "
            f'{flag} "0.02*abs({flag[2]}) + 0.01".'
        )
    elif _NUMBER.match(text):
        cause = f"{text!r} is neither a column nor a number. Give one number, without its unit."
    else:
        cause = str(as_column)
    return tw.InputError(f"{flag}: {cause}")


def _names_in_arithmetic(text: str) -> tuple[str, ...] | None:
    """The names in a formula, or None if the text is none. 2% + 0.01 would be a remainder."""
    try:
        return None if text.isidentifier() or "%" in text else values.names_in(text)
    except tw.InputError:
        return None
