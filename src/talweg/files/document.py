"""A result as versioned, strict JSON. Reading it builds plain data and runs no code."""

import json
import math
import os
from typing import Any, TypeVar

import numpy as np

from talweg.diagnostics.summary import Section, Summary
from talweg.errors import InputError
from talweg.files.storage import file_name, read_bytes
from talweg.fitting.estimate import Note

FORMAT = 1
"""It rises only when an older reader would misread a file. New keys do not change it."""

# JSON has no such numbers. These words are what float() in Python and Number() in JavaScript read.
_WORDS = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}
_ROLES = ("free", "fixed", "tied")

Kind = TypeVar("Kind")


def to_json(summary: Summary) -> str:
    parameters: dict[str, dict[str, Any]] = {}
    for name in summary.names:
        value, error = summary.values[name], summary.errors[name]
        parameters[name] = {"value": value, "error": error, "role": summary.role(name)}
        if name in summary.intervals:
            parameters[name]["interval"] = summary.intervals[name]
    document = {
        "format": FORMAT,
        "descriptions": summary.descriptions,
        "source": summary.source,
        "converged": summary.converged,
        "names": summary.names,  # some readers of JSON do not keep the order of keys
        "parameters": parameters,
        "covariance": summary.covariance.tolist(),
        "minimum": summary.minimum,
        "statistic": summary.statistic,
        "chi2": summary.chi2,
        "ndf": summary.ndf,
        "pvalue": summary.pvalue,
        "multipliers": summary.multipliers,
        "notes": [vars(note) for note in summary.notes],
        "sections": {
            section.key: {"title": section.title, "rows": section.rows}
            for section in summary.sections
        },
    }
    return json.dumps(strict(document), indent=2, allow_nan=False) + "\n"


def strict(item: Any) -> Any:
    """Plain data as JSON can hold it, with words for the numbers that are not finite."""
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, float):
        return item if math.isfinite(item) else _WORDS[str(item)]
    if isinstance(item, list | tuple):
        return [strict(each) for each in item]
    return {key: strict(each) for key, each in item.items()} if hasattr(item, "items") else item


def read_document(path: str | os.PathLike[str]) -> Summary:
    name = file_name(path)
    try:
        return _summary(_parsed(read_bytes(name)))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__


def _parsed(content: bytes) -> dict[str, Any]:
    mend = "Give a file written by save or by talweg fit --json."
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON ({error}). {mend}") from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f'it is not a saved result, which has a "format" number. {mend}')
    if version > FORMAT:
        raise InputError(
            f"it has format {version}, and this Talweg reads up to format {FORMAT}. "
            "Install a newer Talweg."
        )
    return dict(document)


def _summary(document: dict[str, Any]) -> Summary:
    names, entries = _words(document, "names"), _get(document, "parameters", dict)
    _require(sorted(names) == sorted(entries), "names", "the keys of parameters")
    parameters = {name: _get(entries, name, dict) for name in names}
    roles = {name: entry.get("role") for name, entry in parameters.items()}
    _require(all(role in _ROLES for role in roles.values()), "role", " or ".join(_ROLES))
    rows = _get(document, "covariance", list)
    _require(len(rows) == len(names), "covariance", "one row for each parameter")
    covariance = np.array([_numbers(row, len(names), "covariance") for row in rows])
    covariance = covariance.reshape(len(names), len(names))
    covariance.setflags(write=False)
    values, errors = (
        {name: _number(entry.get(key), f"{key} of {name}") for name, entry in parameters.items()}
        for key in ("value", "error")
    )
    negative = any(error < 0 for error in errors.values()) or (covariance.diagonal() < 0).any()
    _require(not negative, "each error and variance", "0 or more")
    ends = {
        name: _numbers(entry["interval"], 2, f"interval of {name}")
        for name, entry in parameters.items()
        if "interval" in entry
    }
    chi2, ndf, pvalue = (
        None if document.get(key) is None else _number(document[key], key)
        for key in ("chi2", "ndf", "pvalue")
    )
    descriptions = _words(document, "descriptions")
    _require(bool(descriptions), "descriptions", "one line for each cost")
    return Summary(
        names=names,
        free=tuple(name for name in names if roles[name] == "free"),
        tied=tuple(name for name in names if roles[name] == "tied"),
        values=values,
        errors=errors,
        covariance=covariance,
        intervals={name: (low, high) for name, (low, high) in ends.items()},
        minimum=_number(document.get("minimum"), "minimum"),
        chi2=chi2,
        ndf=int(ndf) if ndf is not None and ndf.is_integer() else ndf,
        pvalue=pvalue,
        statistic=_get(document, "statistic", str),
        converged=_get(document, "converged", bool),
        notes=tuple(map(_note, _get(document, "notes", list))),
        descriptions=descriptions,
        source=_get(document, "source", str),
        sections=tuple(_section(*item) for item in _get(document, "sections", dict).items()),
        multipliers=tuple(
            _number(item, "multipliers") for item in _get(document, "multipliers", list)
        ),
    )


def _note(entry: Any) -> Note:
    kind, message = _get(entry, "kind", str), _get(entry, "message", str)
    return Note(kind, _words(entry, "parameters"), message, _get(entry, "warns", bool))


def _section(key: str, entry: Any) -> Section:
    rows = _get(entry, "rows", dict)
    numbers = {
        name: {column: _number(cell, column) for column, cell in _get(rows, name, dict).items()}
        for name in rows
    }
    return Section(key, _get(entry, "title", str), numbers)


def _get(entry: Any, key: str, kind: type[Kind]) -> Kind:
    found: Any = entry.get(key) if isinstance(entry, dict) else None
    expected = {dict: "an object", list: "a list", str: "text", bool: "true or false"}
    _require(isinstance(found, kind), key, expected[kind])
    return found  # type: ignore[no-any-return]


def _words(entry: Any, key: str) -> tuple[str, ...]:
    words = tuple(_get(entry, key, list))
    _require(all(isinstance(word, str) for word in words), key, "a list of text")
    return words


def _numbers(row: Any, count: int, place: str) -> list[float]:
    _require(isinstance(row, list) and len(row) == count, place, f"{count} numbers long")
    return [_number(item, place) for item in row]


def _number(item: Any, place: str) -> float:
    _require(type(item) in (int, float) or item in _WORDS.values(), place, "a number")
    return float(str(item))  # by way of text, a huge integer is infinite and not an overflow


def _require(good: bool, place: str, expected: str) -> None:
    if not good:
        raise InputError(f"it is damaged: {place!r} must be {expected}. Save the result again.")
