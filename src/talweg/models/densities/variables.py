"""Read a shape for observables that have names."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.data.histogram_axes import Axis
from talweg.errors import InputError
from talweg.models.base import Model
from talweg.models.densities.combinations import with_fractions
from talweg.models.model import as_model
from talweg.models.polynomials import as_density
from talweg.models.purity import Pure, fingerprint_of_calls


@dataclass(frozen=True)
class _OfTuple(Pure):
    """A function whose x is a tuple of the variables."""

    function: Any
    variables: tuple[str, ...]

    def fingerprint(self, depth: int = 0) -> Hashable:
        return fingerprint_of_calls(self.function, depth), self.variables

    def __call__(self, x: Any, *values: Any) -> Any:
        columns = [x[name] for name in self.variables] if isinstance(x, Mapping) else [x]
        return self.function(tuple(columns), *values)


@dataclass(frozen=True)
class Product:
    """The product of a shape for each observable."""

    factors: tuple[Model, ...]
    names: tuple[str, ...]

    def __call__(self, x: Mapping[str, Any], *values: Any) -> Any:
        known = dict(zip(self.names, values, strict=True))
        return math.prod(
            each.function(
                x if each.is_formula else x[each.variables[0]], *map(known.get, each.names)
            )
            for each in self.factors
        )


def read_shape(
    shape: Any, axes: Sequence[Axis], given: Sequence[str], unused: Sequence[Any]
) -> Model:
    """A model of the observables along ``axes``. ``unused`` are the data's other columns."""
    variables = (*(axis.name for axis in axes), *given)
    if isinstance(shape, Mapping):
        return _product(shape, axes, given, unused)
    model = as_model(shape, variables)
    if model.is_formula:
        return _formula(shape, axes, given, unused)
    if _takes_tuple(model, axes, given, unused):
        function = _OfTuple(model.function, variables)
        return replace(model, function=function, variables=variables, given=tuple(given))
    if len(axes) > 1:
        raise InputError(
            f"{model.label} is a shape of one variable, and the observables are "
            f"{', '.join(variables[: len(axes)])}. Give a shape for each, as in "
            f"{{{variables[0]!r}: {model.label}, {variables[1]!r}: ...}}, or write a formula."
        )
    return _product({variables[0]: model}, axes, given, unused)


def _formula(text: Any, axes: Sequence[Axis], given: Sequence[str], unused: Sequence[Any]) -> Model:
    observables = [axis.name for axis in axes]
    model = as_model(text, (*observables, *given))
    if "x" in model.names and not {*observables} & {*model.variables}:
        if len(axes) > 1:
            raise InputError(f"{text!r}: call the observables {' and '.join(observables)}, not x.")
        model = as_model(_renamed(text, observables[0]), (*observables, *given))
    if columns := [name for name in model.names if name in unused]:
        raise InputError(
            f"{model.label!r} uses the column {columns[0]}, which has no range. Add its ends to "
            f"range, or pass given=[{columns[0]!r}]. If it is a parameter, rename that."
        )
    return with_fractions(replace(model, given=tuple(n for n in model.variables if n in given)))


def _renamed(text: str, name: str) -> str:
    return re.sub(r"(?<![\w.])x(?!\w)", name, text)


def _product(
    shapes: Mapping[str, Any], axes: Sequence[Axis], given: Sequence[str], unused: Sequence[Any]
) -> Model:
    observables = [axis.name for axis in axes]
    if {*shapes} != {*observables}:
        raise InputError(
            f"A product needs a shape for each of {', '.join(observables)}, and has them for "
            f"{', '.join(map(str, shapes)) or 'none'}."
        )
    factors = []
    for axis in axes:
        if isinstance(shape := shapes[axis.name], str):
            factors.append(_formula(shape, [axis], given, [*unused, *observables]))
        else:
            model = as_density(as_model(shape), (axis.edges.item(0), axis.edges.item(-1)))
            factors.append(replace(model, variables=(axis.name,)))
    if len(axes) == 1 and not given:
        return factors[0]
    names = tuple({name: None for each in factors for name in each.names})
    return Model(
        Product(tuple(factors), names),
        names,
        "*".join(
            f"{each.label}({axis.name})" if not each.is_formula else f"({each.label})"
            for each, axis in zip(factors, axes, strict=True)
        ),
        {name: start for each in factors for name, start in each.starts.items()},
        {name: ends for each in factors for name, ends in each.bounds.items()},
        variables=(*observables, *given),
        guesses=all(each.guesses for each in factors if each.starts),
        given=tuple(given),
    )


def _takes_tuple(
    model: Model, axes: Sequence[Axis], given: Sequence[str], unused: Sequence[Any]
) -> bool:
    """Whether a function is written for a tuple. It is, unless it works on one array alone."""
    if model.integral:
        return False
    x = [np.resize(axis.seeds, 7) for axis in axes] + [np.ones(7) for _ in given]
    values = [np.float64(model.starts.get(name, 1.0)) for name in model.names]

    def outcome(x: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return np.shape(model.function(x, *values))
        except Exception as error:
            return error

    if (found := outcome(tuple(x))) == (7,) or model.open_ended:
        return True
    if unused and isinstance(found, IndexError | ValueError) and outcome((*x, x[0])) == (7,):
        raise InputError(
            f"{model.label} takes more than {len(x)} variable{'s' * (len(x) > 1)}, and the column "
            f"{unused[0]} has no range. Add its ends to range, or pass given=[{unused[0]!r}]."
        )
    return bool(outcome(x[0]) != (7,))
