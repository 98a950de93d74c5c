"""Take the user's arrays in: check them, and keep a copy that nobody can change."""

import copy
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from talweg.arrays import DOUBLE, Flags, Floats, Integers
from talweg.errors import InputError

Variables = Floats | tuple[Floats, ...] | dict[str, Floats]
"""x as a model receives it: one array, an array with a row for each variable, or several arrays."""


_snapshots = WeakValueDictionary[int, Floats]()


def snapshot(values: Any) -> Any:
    """A copy of an array of any kind, with its mask or labels, which `as_array` need not repeat."""
    if type(values) is not np.ndarray:
        return copy.deepcopy(values)
    array = values.copy()
    array.setflags(write=False)
    _snapshots[id(array)] = array
    return array


def as_array(values: Any, name: str, complex_allowed: bool = False) -> Floats:
    """A read-only copy in double precision. Masked elements keep whatever they hide."""
    if type(values) is np.ndarray and values.dtype is DOUBLE:
        if values.ndim > 1 and id(values) in _snapshots:
            return values
        array: Floats = values.copy()
        array.setflags(False)  # type: ignore[call-arg]  # by keyword it takes three times as long
        return array
    values = _as_ndarray(values, name)
    kind = values.dtype.kind
    if kind in "mM":
        raise InputError(
            f"{name} cannot hold dates or durations here. Turn them into numbers in some unit, "
            f"as in ({name} - {name}[0]) / np.timedelta64(1, 's')."
        )
    if kind == "c" and not complex_allowed:
        raise InputError(f"{name} is complex. Give its real part or its magnitude.")
    try:
        array = values.astype(complex if kind == "c" else float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must hold numbers only ({error}). Convert or drop the rest."
        ) from None
    array.setflags(write=False)
    return array  # type: ignore[no-any-return]


def as_exact(values: Any, name: str) -> Any:
    """Like `as_array`, but integers stay integers, of 64 bits, and truth values stay too."""
    values = _as_ndarray(values, name)
    if values.dtype.kind not in "biu":
        return as_array(values, name)
    stays = values.dtype.kind == "b" or (values.dtype == np.uint64 and (values >= 2**63).any())
    return frozen(values.astype(values.dtype if stays else np.int64))


def converted_exactly(values: Any, dtype: Any) -> Any:
    """The array in another type if that holds each of its values, and otherwise as it is."""
    with np.errstate(invalid="ignore"):
        converted = values.astype(dtype)
    return converted if np.array_equal(converted, values) else values


def _as_ndarray(values: Any, name: str) -> Any:
    if type(values) is np.ndarray:
        return values
    has_units = hasattr(values, "units") or hasattr(values, "unit")
    if has_units and (hasattr(values, "magnitude") or hasattr(values, "to_value")):
        raise InputError(
            f"{name} is a quantity with units, but what it belongs with has none. Give plain "
            "numbers, or units to the data too."
        )
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(
            f"{name} has rows of different lengths. Give a rectangular array."
        ) from None


def position(name: str, array: Floats, flat: int) -> str:
    """``y[3]``, or ``y[3, 1]``, or just ``y`` for a number."""
    index = ", ".join(str(int(i)) for i in np.unravel_index(flat, array.shape))
    return f"{name}[{index}]" if index else name


def require(good: Flags, array: Floats, name: str, mend: str) -> None:
    """Name the first element that is not good."""
    if not good.all():
        bad = np.flatnonzero(~good)
        others = f" (and {len(bad) - 1} more)" if len(bad) > 1 else ""
        raise InputError(
            f"{position(name, array, bad[0])} is {array.flat[bad[0]]:g}{others}. {mend}"
        )


def require_finite(array: Floats, name: str, hidden: Flags | None = None) -> None:
    good = np.isfinite(array)
    if 0 in good.tobytes():  # on a few points, a quarter of the time of all()
        mend = "Remove such points, or mask them with np.ma.masked_invalid."
        require(good if hidden is None else good | hidden, array, name, mend)


def require_counts(counts: Floats, mend: str) -> None:
    require_finite(counts, "counts")
    require(counts >= 0, counts, "counts", f"A count cannot be negative. {mend}")
    require(counts == np.rint(counts), counts, "counts", f"Counts are whole numbers. {mend}")


def are_counts(rows: Floats) -> Flags:
    """For each row, whether it holds whole numbers, none negative and not all 0."""
    is_whole = (rows == np.rint(rows)).all(axis=1)
    return is_whole & (rows.min(axis=1) >= 0) & rows.any(axis=1)  # type: ignore[no-any-return]


def label_of(values: Any, default: str) -> str:
    """The name of a pandas series."""
    label = getattr(values, "name", None) if hasattr(values, "iloc") else None
    return label if isinstance(label, str) else default


def as_number(value: Any, name: str, finite: bool = True) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        raise InputError(f"{name} must be a number, not {value!r}.") from None
    if math.isnan(number) or (finite and math.isinf(number)):
        raise InputError(f"{name} is {number}. Give a finite number.")
    return number


def frozen(array: Any) -> Floats:
    """A contiguous read-only form of an array that is already ours."""
    array = np.ascontiguousarray(array)
    array.setflags(write=False)
    return array  # type: ignore[no-any-return]


def check_labels(given: Mapping[str, Any], earlier: Any = None) -> Any:
    """Refuse pandas objects whose rows would be paired by position against their labels.

    It returns the name and the index of the first, if any. ``earlier`` is such a pair.
    """
    labelled = [earlier] if earlier else []
    labelled += [(name, values.index) for name, values in given.items() if hasattr(values, "iloc")]
    for name, index in labelled[1:]:
        if len(index) == len(labelled[0][1]) and not index.equals(labelled[0][1]):
            raise InputError(
                f"{labelled[0][0]} and {name} have different index labels, so their rows may not "
                "belong together. Align them with .reindex(), or pair them by position with "
                ".to_numpy()."
            )
    return labelled[0] if labelled else None


def hidden_points(given: Iterable[Any], shape: tuple[int, ...]) -> Flags | None:
    """The points that any masked array among these hides."""
    hidden = None
    for values in given:
        mask = getattr(values, "mask", False) if isinstance(values, np.ndarray) else False
        if np.ndim(mask) and np.size(mask) % math.prod(shape) == 0:
            rows = np.asarray(np.reshape(mask, (-1, *shape)).any(axis=0))
            hidden = rows if hidden is None else hidden | rows
    return hidden if hidden is not None and hidden.any() else None


def map_variables(x: Any, change: Any) -> Any:
    """Apply a function to each array of the variables."""
    if isinstance(x, dict):
        return {name: change(values) for name, values in x.items()}
    return tuple(map(change, x)) if isinstance(x, tuple) else change(x)


def variable_list(x: Any) -> list[Any]:
    """The variables one by one."""
    if isinstance(x, dict):
        return list(x.values())
    return list(x) if isinstance(x, tuple) or x.ndim > 1 else [x]


def in_form_of(x: Any, variables: list[Any]) -> Any:
    """Some variables in the kind of container that x is, or a tuple if their types differ."""
    if isinstance(x, dict):
        return dict(zip(x, variables, strict=True))
    if isinstance(x, tuple) or (x.ndim > 1 and len({each.dtype for each in variables}) > 1):
        return tuple(variables)
    return variables[0] if x.ndim == 1 else np.array(variables)


@functools.lru_cache(8)
def sample_rows(count: int, stride: int, phase: float = 0.0) -> Integers:
    """One row of each run, placed by the golden ratio so that no period in the data can hide."""
    runs = np.arange(count // stride)
    picked = runs * stride + ((runs * 0.6180339887498949 + phase) % 1 * stride).astype(int)
    picked[:1] = 0  # for models of x - x[0]
    return picked  # type: ignore[no-any-return]
