"""Turn a cost's arguments into plain numbers: quantities, dates, and numbers with uncertainties."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
lazy from uncertainties import covariance_matrix, unumpy

from talweg.data.matrices import require_dense_size
from talweg.data.scales import Scale, first_of
from talweg.data.uncertainty import Covariance, Source, Sources, Uncertainty, as_source
from talweg.errors import InputError

type Scales = Mapping[str, Scale]
"""For ``"y"`` and ``"x"``, or for each of several variables as ``"x[0]"`` or ``"x['t']"``."""

_VARIABLES, _PLACES = ("x", "events", "edges"), ("range",)


def _several(x: Any) -> dict[Any, Any] | None:
    """The variables by name or position, if there are several or they have names."""
    if hasattr(x, "keys") and getattr(x, "ndim", 2) > 1:
        return {key: x[key] for key in x.keys()}  # noqa: SIM118  # a data frame is no mapping
    is_several = isinstance(x, tuple | list) and len(x) and getattr(x[0], "ndim", 0)
    return dict(enumerate(x)) if is_several else None


def _mapped(x: Any, change: Callable[[str, Any], Any]) -> Any:
    """x with each variable changed, given its key among the scales."""
    if (variables := _several(x)) is None:
        return change("x", x)
    changed = {key: change(f"x[{key!r}]", values) for key, values in variables.items()}
    return changed if hasattr(x, "keys") else type(x)(changed.values())


def _is_uncertain(values: Any) -> bool:
    return hasattr(type(first_of(values)), "nominal_value")


def is_plain(argument: Any) -> bool:
    """Whether it holds nothing that `as_numbers` would change."""
    if isinstance(argument, Source):
        return all(
            each.unit is None if isinstance(each, Covariance) else is_plain(each.size)
            for each in argument.sources
        )
    if isinstance(argument, list | tuple) and any(isinstance(a, Source) for a in argument[:8]):
        return all(map(is_plain, argument))
    variables = _several(argument) or {0: argument}
    return not any(Scale.of(each) or _is_uncertain(each) for each in variables.values())


def as_numbers(arguments: dict[str, Any]) -> Scales:
    """Change the arguments of a cost's constructor in place, and return what they counted."""
    scales: dict[str, Scale] = {}

    def read(key: str, values: Any) -> Any:
        if scale := Scale.of(values):
            scales[key] = scale
        return scale.numbers(values, key) if scale else values

    pair = arguments.get("counts")
    if isinstance(pair, tuple) and len(pair) == 2 and arguments.get("edges", 0) is None:
        arguments["counts"], arguments["edges"] = pair  # as from np.histogram
    for name in (name for name in _VARIABLES if arguments.get(name) is not None):
        variables = _several(x := arguments[name]) or {}
        if name == "events" and isinstance(x, list) and variables:  # data sets of one variable
            read("x", x[0])
            arguments[name] = [on_scale(scales, each) for each in x]
            continue
        arguments[name] = _mapped(x, read)
        if len(variables) == 1 and scales:
            scales["x"] = next(iter(scales.values()))
    if "y" in arguments:
        arguments["y"] = read("y", arguments["y"])
    for name in (name for name in _PLACES if name in arguments):
        ends = arguments[name]
        if isinstance(ends, Mapping):
            arguments[name] = {k: _ends(scales.get(f"x[{k!r}]"), v, name) for k, v in ends.items()}
        else:
            arguments[name] = _ends(scales.get("x"), ends, name)
    for side in (side for side in "yx" if f"{side}err" in arguments):
        arguments[f"{side}err"] = _converted(arguments[f"{side}err"], scales.get(side), side)
    if "yerr" in arguments:
        _take_uncertainties(arguments)
    return scales


def _ends(scale: Scale | None, ends: Any, name: str) -> Any:
    """A range or a list of windows, each of whose ends may have its own unit or be open."""
    if scale and isinstance(ends, list | tuple):
        return type(ends)(_ends(scale, each, name) for each in ends)
    return scale.numbers(ends, name) if scale else ends


def on_scale(scales: Scales, x: Any) -> Any:
    """New values of the variables, as the numbers that the model takes."""
    if "x" in scales and not (hasattr(x, "keys") and getattr(x, "ndim", 2) > 1):
        return scales["x"].numbers(x, "x")
    if isinstance(x, tuple | list):  # which may hold one number for each variable
        return type(x)(
            s.numbers(v, "x") if (s := scales.get(f"x[{j}]")) else v for j, v in enumerate(x)
        )
    return _mapped(
        x, lambda key, values: scales[key].numbers(values, key) if key in scales else values
    )


def _converted(given: Any, scale: Scale | None, side: str) -> Any:
    """Sources of uncertainty in the unit of their data. A plain size is taken to be in it."""
    name = f"{side}err"

    def size(values: Any, is_relative: bool = False) -> Any:
        own = Scale.of(values)
        if own and is_relative and own.unit is not None:
            return Scale("quantities", own.unit / own.unit).numbers(values, f"A relative {name}")
        if own and not scale:
            raise InputError(
                f"{name} {own.meaning}, but {side} has no unit. Give one to both or to neither."
            )
        return scale.difference(values, name) if scale else values

    def source(each: Uncertainty | Covariance) -> Uncertainty | Covariance:
        if isinstance(each, Uncertainty):
            return replace(each, size=size(each.size, each.relative))
        if each.unit is None:
            return each
        return Covariance(each.matrix * size(1.0 * each.unit**0.5) ** 2, each.name)

    if given is None or is_plain(given):
        return given
    return Sources(tuple(map(source, as_source(given).sources)))


def _take_uncertainties(arguments: dict[str, Any]) -> None:
    """Move those of the ``uncertainties`` package from x and y into xerr and yerr."""
    sums: list[Any] = []

    def nominal(side: str, values: Any) -> Any:
        if not _is_uncertain(values):
            return values
        numbers, stated = np.asarray(values), arguments[f"{side}err"]
        if stated is not None and not isinstance(first_of(stated), Source):
            raise InputError(
                f"{side} has uncertainties of its own, and {side}err would count them again. Leave "
                "it out, or give a further source as tw.Uncertainty(size)."
            )
        sizes = unumpy.std_devs(numbers)
        if (varies := sizes > 0).any():
            # The variance of a generic weighted sum shows any correlation, in linear time.
            weights = 1 + np.sin(np.arange(np.count_nonzero(varies))) / 2
            sums.append(total := np.sum(numbers[varies] * (weights / sizes[varies])))
            own: Source = Uncertainty(sizes, name=f"{side}err")
            if not math.isclose(total.std_dev**2, weights @ weights):
                require_dense_size(numbers.size)
                own = Covariance(covariance_matrix(list(numbers.flat)), f"{side}err")
            arguments[f"{side}err"] = own if stated is None else own + stated
        found = unumpy.nominal_values(numbers)
        return (
            type(values)(found, values.index, name=values.name)
            if hasattr(values, "iloc")
            else found
        )

    arguments["y"] = nominal("y", arguments["y"])
    if any(map(_is_uncertain, (_several(arguments["x"]) or {0: arguments["x"]}).values())):
        arguments["x"] = _mapped(arguments["x"], lambda _, values: nominal("x", values))
    if len(sums) > 1 and not math.isclose(
        np.sum(sums).std_dev, math.hypot(*(each.std_dev for each in sums))
    ):
        raise InputError(
            "x and y are correlated with each other, which a fit cannot take into account. Fit "
            "the quantities that they were computed from."
        )


def require_same_scales(costs: Iterable[tuple[tuple[str, ...], Scales]]) -> None:
    """For the names and scales of the costs in a sum: a parameter can have only one unit."""
    seen: dict[tuple[str, str], dict[str, Scale]] = {}
    for names, scales in costs:
        for name, (key, scale) in product(names, scales.items()):
            earlier = seen.setdefault((name, key), {})
            for other in earlier.values():
                if scale.clashes_with(other):
                    mend = (
                        "Subtract one date from both"
                        if scale.kind == "dates"
                        else "Convert them to one unit"
                    )
                    raise InputError(
                        f"Two costs share {name}, but in one {key} {other.meaning} and in the "
                        f"other it {scale.meaning}. {mend}."
                    )
            earlier[scale.meaning] = scale
