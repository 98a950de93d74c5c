"""A result as versioned, strict JSON. Reading it builds plain data and runs no code."""

import json
import math
import os
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.diagnostics.summary import Section, Summary
from talweg.elements import Parameters, Shapes, expanded, split
from talweg.errors import InputError
from talweg.files.storage import file_name, read_bytes
from talweg.fitting.block_covariance import BlockCovariance
from talweg.fitting.estimate import Note

FORMAT = 2
"""The newest. It rises only when an older reader would misread a file, and not for new keys.

Format 2 has ``sets`` in place of the covariance. Only a global fit needs it, and is saved so.
"""

# JSON has no such numbers. These words are what float() in Python and Number() in JavaScript read.
_WORDS = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}
_FACTORS = ("blocks", "loadings", "inner")
_ROLES = ("free", "fixed", "tied")

# [x] is a list of x, {str: x} an object with any keys, and (x,) an x that may be missing or null.
_SCHEMA = {
    "descriptions": [str],
    "source": str,
    "converged": bool,
    "names": [str],
    "parameters": {str: {"value": float, "error": float, "role": str, "interval": ([float],)}},
    "covariance": ([[float]],),
    "shapes": ({str: [float]},),
    "sets": (
        {
            "groups": [str],
            "group_type": str,
            "blocks": [[[float]]],
            "loadings": [[float]],
            "inner": [[float]],
        },
    ),
    "minimum": float,
    "statistic": str,
    "chi2": (float,),
    "ndf": (float,),
    "pvalue": (float,),
    "multipliers": [float],
    "symbols": ({str: str},),
    "units": ({str: str},),
    "notes": [{"kind": str, "parameters": [str], "message": str, "warns": bool}],
    "sections": {str: {"title": str, "rows": {str: {str: float}}}},
}
_EXPECTED = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


def to_json(summary: Summary) -> str:
    parameters: dict[str, dict[str, Any]] = {}
    for name in summary.names:
        value, error = summary.values[name], summary.errors[name]
        parameters[name] = {"value": value, "error": error, "role": summary.role(name)}
        if name in summary.intervals:
            parameters[name]["interval"] = summary.intervals[name]
    covariance = summary.covariance
    if isinstance(covariance, BlockCovariance):
        factors = {key: getattr(covariance, key).tolist() for key in _FACTORS}
        errors: Any = {
            "sets": {"groups": summary.groups, "group_type": summary.group_type, **factors}
        }
    else:
        errors = {"covariance": covariance.tolist()}
    document = {
        "format": 2 if summary.is_global else 1,
        "descriptions": summary.descriptions,
        "source": summary.source,
        "converged": summary.converged,
        "names": summary.names,  # some readers of JSON do not keep the order of keys
        "parameters": parameters,
        **({"shapes": summary.shapes} if summary.shapes else {}),
        **errors,
        "minimum": summary.minimum,
        "statistic": summary.statistic,
        "chi2": summary.chi2,
        "ndf": summary.ndf,
        "pvalue": summary.pvalue,
        "multipliers": summary.multipliers,
        **{key: given for key in ("symbols", "units") if (given := getattr(summary, key))},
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
    return dict(_validated(document, _SCHEMA, "the file"))


def _validated(item: Any, schema: Any, place: str) -> Any:
    """The part of ``item`` that a schema describes, with floats for numbers, tuples for lists."""
    if isinstance(schema, tuple):
        return None if item is None else _validated(item, schema[0], place)
    if schema is float:
        _require(type(item) in (int, float) or item in _WORDS.values(), place, "a number")
        return float(str(item))  # by way of text, a huge integer is infinite and not an overflow
    kind = schema if isinstance(schema, type) else type(schema)
    _require(isinstance(item, kind), place, _EXPECTED[kind])
    if kind is list:
        return tuple(_validated(each, schema[0], place) for each in item)
    if kind is dict:
        fields = dict.fromkeys(item, schema[str]) if str in schema else schema
        return {key: _validated(item.get(key), field, key) for key, field in fields.items()}
    return item


def _summary(document: dict[str, Any]) -> Summary:
    """Check that the entries agree with each other, and gather them."""
    names, entries, rows = document["names"], document.pop("parameters"), document["covariance"]
    _require(sorted(names) == sorted(entries), "names", "the keys of parameters")
    values, errors, roles, ends = (
        {name: entries[name][key] for name in names}
        for key in ("value", "error", "role", "interval")
    )
    count, ndf = len(names), document["ndf"]
    _require(set(roles.values()) <= set(_ROLES), "role", " or ".join(_ROLES))
    _require(all(pair is None or len(pair) == 2 for pair in ends.values()), "interval", "a pair")
    covariance: Floats | BlockCovariance
    shapes = _shapes(document.pop("shapes") or {}, names)
    if (arrays := document.pop("sets")) is None:
        covariance = _shaped(rows, (count, count), "covariance")
    else:
        covariance = _block_covariance(arrays, names, shapes)
        document.update(groups=arrays["groups"], group_type=arrays["group_type"])
    is_negative = any(size < 0 for size in (*errors.values(), *covariance.diagonal()))
    _require(not is_negative, "each error and variance", "0 or more")
    _require(bool(document["descriptions"]), "descriptions", "one line for each cost")
    document.update(
        free=tuple(name for name in names if roles[name] == "free"),
        tied=tuple(name for name in names if roles[name] == "tied"),
        covariance=covariance,
        symbols=document["symbols"] or {},
        units=document["units"] or {},
        intervals={name: pair for name, pair in ends.items() if pair},
        ndf=int(ndf) if ndf is not None and ndf.is_integer() else ndf,
        notes=tuple(Note(**note) for note in document["notes"]),
        sections=tuple(Section(key, **each) for key, each in document["sections"].items()),
    )
    if not shapes:
        return Summary(values=values, errors=errors, **document)
    gathered = (Parameters.gathered(numbers, shapes) for numbers in (values, errors))
    summary = Summary(values=next(gathered), errors=next(gathered), **document)
    try:
        summary.typed_groups()
    except KeyError, ValueError:
        _require(False, "groups", "of their group_type, which is int, float or str")
    return summary


def _shapes(given: dict[str, tuple[float, ...]], names: tuple[str, ...]) -> Shapes:
    """Those of the arrays, whose elements must stand together and in order among the names."""
    for shape in given.values():
        is_whole = all(length >= 1 and length % 1 == 0 for length in shape)
        _require(bool(shape) and is_whole and math.prod(shape) <= len(names), "shapes", "lengths")
    shapes = {name: tuple(map(int, shape)) for name, shape in given.items()}
    whole = dict.fromkeys(a if (a := split(name)[0]) in shapes else name for name in names)
    is_complete = shapes.keys() <= whole.keys() and expanded(whole, shapes) == names
    _require(is_complete, "names", "each array's elements in order")
    return shapes


def _shaped(rows: Any, shape: tuple[int, ...], place: str) -> Floats:
    """Nested lists as an array of this shape."""
    level, expected = (
        [rows],
        f"{shape[0]} rows, each {' by '.join(map(str, shape[1:]))} numbers long",
    )
    for length in shape:
        _require(all(row is not None and len(row) == length for row in level), place, expected)
        level = [item for row in level for item in row]
    return inputs.frozen(np.reshape(level, shape))


def _block_covariance(
    given: dict[str, Any], names: tuple[str, ...], shapes: Shapes
) -> BlockCovariance:
    count, width, rank = len(given["blocks"]), len(shapes), len(given["inner"])
    sizes = (count, width, width), (len(names), rank), (rank, rank)
    blocks, loadings, inner = (
        _shaped(given[k], s, k) for k, s in zip(_FACTORS, sizes, strict=True)
    )
    _require(set(shapes.values()) <= {(count,)}, "shapes", "the number of data sets")
    _require(len(given["groups"]) in (0, count), "groups", "one label for each data set")
    firsts = sorted(names.index(f"{name}[0]") for name in shapes)
    return BlockCovariance(blocks, np.array(firsts, np.int64), loadings, inner)


def _require(good: bool, place: str, expected: str) -> None:
    if not good:
        raise InputError(f"it is damaged: {place!r} must be {expected}. Save the result again.")
