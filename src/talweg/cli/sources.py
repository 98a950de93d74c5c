"""Read ``--yerr`` and ``--xerr``: a column, a number or a percentage, and what follows it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import talweg as tw
from talweg.cli.terminal import tell
from talweg.cli.values import number

if TYPE_CHECKING:
    from talweg.files.table import Table

_SUFFIX = re.compile(r"(.+):(relative|percent|correlated(?:=[^:]+)?|name=[^:]+)")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)")


@dataclass(frozen=True)
class Source:
    """One use of the flag. Its size is ``factor``, times the ``column`` if it has one."""

    flag: str
    column: str | None
    factor: float
    relative: bool
    correlation: float
    name: str | None

    def uncertainty(self, columns: Mapping[str, Any]) -> "tw.Uncertainty":
        size = self.factor if self.column is None else self.factor * columns[self.column]
        return tw.Uncertainty(size, self.relative, self.correlation, self.name or str(self))

    def __str__(self) -> str:
        size = f"{100 * self.factor:g} %" if self.relative else f"{self.factor:g}"
        if self.column is not None:
            unit = "" if not self.relative else " (relative)" if self.factor == 1 else " (in %)"
            size = repr(self.column) + unit
        shared = (
            " correlated" if self.correlation == 1 else f" with correlation {self.correlation:g}"
        )
        return f"{self.flag[2:]} = {size}{shared if self.correlation else ''}"


def read_source(text: str, flag: str, table: "Table", in_use: Collection[str]) -> Source:
    """``in_use`` has the columns of x and y, whose positions can only be meant as numbers."""
    settings = {}
    while text not in table and (found := _SUFFIX.fullmatch(text)):
        text, (key, _, value) = found[1], found[2].partition("=")
        settings[key] = value
    column, factor, percent = _size(text.strip(), flag, table, in_use)
    percent = percent or "percent" in settings
    correlation = number(settings.get("correlated", "0") or "1", flag)
    relative = percent or "relative" in settings
    size = factor / 100 if percent else factor
    return Source(flag, column, size, relative, correlation, settings.get("name"))


def _size(
    text: str, flag: str, table: "Table", in_use: Collection[str]
) -> tuple[str | None, float, bool]:
    if text.isdecimal() and 1 <= int(text) <= len(table):
        column = table.resolve(text)
        if column not in in_use and column not in table.text_columns:
            tell(f"Note: {flag} {text} is the column {column!r}. For the number, write {text}.0.")
            return column, 1.0, False
    if found := _NUMBER.fullmatch(text):
        size = number(found[1], flag)
        if size <= 0:
            raise tw.InputError(f"{flag} is {text}, but an uncertainty must be positive.")
        return None, size, bool(found[2])
    try:
        return table.resolve(text), 1.0, False
    except tw.InputError as error:
        endings = " A colon may add relative, percent, correlated or name=NAME." * (":" in text)
        raise tw.InputError(f"{flag}: {error}{endings}") from None
