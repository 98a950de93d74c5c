"""Read ``--yerr`` and ``--xerr``: a column, a number, a percentage or a formula of columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import talweg as tw
from talweg.cli import values
from talweg.cli.terminal import tell
from talweg.errors import unknown_name

if TYPE_CHECKING:
    from talweg.files.table import Table

_SUFFIX = re.compile(r"(.+):(relative|percent|correlated(?:=[^:]+)?|name=[^:]+)")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)")


@dataclass(frozen=True)
class Source:
    """One use of the flag. Its size is ``factor``, times its column or formula if it has one."""

    flag: str
    factor: float = 1.0
    relative: bool = False
    columns: tuple[str, ...] = ()
    formula: str | None = None
    """Its names stand for ``columns``, in that order."""
    correlation: float = 0.0
    name: str | None = None

    def size(self, columns: Mapping[str, Any]) -> Any:
        arrays = [columns[name] for name in self.columns]
        if self.formula is None:
            return self.factor * arrays[0] if arrays else self.factor
        with np.errstate(all="ignore"):  # the cost names the line of a size that is not finite
            return self.factor * values.evaluated(self.formula, *arrays)

    def uncertainty(self, columns: Mapping[str, Any]) -> "tw.Uncertainty":
        name = self.name or str(self)
        return tw.Uncertainty(self.size(columns), self.relative, self.correlation, name)

    def __str__(self) -> str:
        size = f"{100 * self.factor:g} %" if self.relative else f"{self.factor:g}"
        if self.columns or self.formula:
            unit = "" if not self.relative else " (relative)" if self.factor == 1 else " (in %)"
            size = (self.formula or repr(self.columns[0])) + unit
        shared = (
            " correlated" if self.correlation == 1 else f" with correlation {self.correlation:g}"
        )
        return f"{self.flag[2:]} = {size}{shared if self.correlation else ''}"


def read_source(text: str, flag: str, table: "Table", roles: Mapping[str, str]) -> Source:
    """``roles`` has the columns of x and y, whose positions can only be meant as numbers."""
    settings = {}
    while text not in table and (found := _SUFFIX.fullmatch(text)):
        text, (key, _, value) = found[1], found[2].partition("=")
        settings[key] = value
    source = _size(text.strip(), flag, table, roles)
    percent = source.relative or "percent" in settings
    return replace(
        source,
        factor=source.factor / 100 if percent else source.factor,
        relative=percent or "relative" in settings,
        correlation=values.number(settings.get("correlated", "0") or "1", flag),
        name=settings.get("name"),
    )


def _size(text: str, flag: str, table: "Table", roles: Mapping[str, str]) -> Source:
    if text.isdecimal() and 1 <= int(text) <= len(table):
        column = table.resolve(text)
        if column not in (*roles.values(), *table.text_columns):
            tell(f"Note: {flag} {text} is the column {column!r}. For the number, write {text}.0.")
            return Source(flag, columns=(column,))
    if found := _NUMBER.fullmatch(text):
        size = values.number(found[1], flag)
        if size <= 0:
            raise tw.InputError(f"{flag} is {text}, but an uncertainty must be positive.")
        return Source(flag, size, relative=bool(found[2]))
    try:
        return Source(flag, columns=(table.resolve(text),))
    except tw.InputError as error:
        names = _names_in_arithmetic(text)
        if names is None:
            raise _misread(text, flag, error) from None
    known = {**roles, **{word: name for name in table for word in values.spellings(name)}}
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(unknown[0], known, "column", flag)
    return Source(flag, columns=tuple(known[name] for name in names), formula=text)


def _misread(text: str, flag: str, as_column: tw.InputError) -> tw.InputError:
    if ":" in text:
        cause = f"{as_column} A colon may add relative, percent, correlated or name=NAME."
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
    """None for a text that is no formula. In one, 2% + 0.01 would be a remainder."""
    try:
        return None if text.isidentifier() or "%" in text else values.names_in(text)
    except tw.InputError:
        return None
