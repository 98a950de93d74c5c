"""Stand-ins for the distributions of ``scipy.stats``, frozen or not."""

import inspect
import math
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import (
    log_ndtr,
    ndtri,
)

from talweg.graph.arrays.traced import Arrays
from talweg.graph.symbols import concrete, holds_symbol
from talweg.models.library.laws import CONTINUOUS, DISCRETE


def _beyond(x: Any, end: Any, compare: Any, outside: float, inside: Any) -> Any:
    return (
        inside
        if type(end) is float and math.isinf(end)
        else np.where(compare(x, end), outside, inside)
    )


def _computed(name: str, method: str, x: Any, shapes: list[Any], loc: Any, scale: Any) -> Any:
    is_discrete = name in DISCRETE
    law, z = (DISCRETE | CONTINUOUS)[name], (x - loc) / scale
    (low, high), kind = law.support(*shapes), method.removeprefix("log")
    if kind in ("pdf", "pmf"):
        found, none = law.log_density(z, *shapes), -math.inf
        if method != kind:
            found = found - np.log(scale)
        else:
            found, none = np.exp(found) / scale, 0.0
        found = _beyond(z, low, np.less, none, _beyond(z, high, np.greater, none, found))
        found = np.where(z != np.floor(z), none, found) if is_discrete else found
    elif (name, method) in (("norm", "logcdf"), ("norm", "logsf")):
        found = log_ndtr(z if kind == "cdf" else -z)
    elif (name, method) == ("norm", "ppf"):
        found = loc + scale * ndtri(x)
    elif tail := {"cdf": law.cdf, "sf": law.sf}.get(kind):
        found, first = tail(np.floor(z) if is_discrete else z, *shapes), float(kind == "sf")
        found = _beyond(z, high, np.greater_equal, 1 - first, found)
        found = _beyond(z, low, np.less if is_discrete else np.less_equal, first, found)
        found = found if method == kind else np.log(found)
    else:
        raise TypeError
    for condition in (*law.conditions(*shapes), scale > 0):
        if holds_symbol(condition) or not np.all(condition):
            found = np.where(condition, found, math.nan)
    return found


class _Distribution:
    """A distribution, with the arguments at which it is frozen."""

    def __init__(
        self, arrays: Arrays, real: Any, frozen: tuple[Any, ...] = (), named: Any = None
    ) -> None:
        self._arrays, self._real, self._frozen, self._named = arrays, real, frozen, named or {}

    def __call__(self, *arguments: Any, **options: Any) -> _Distribution:
        return _Distribution(self._arrays, self._real, arguments, options)

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            arguments, options = (*arguments, *self._frozen), options | self._named
            if not holds_symbol([arguments, list(options.values())]):
                return getattr(self._real, method)(*arguments, **options)
            try:
                return self._traced(method, arguments, options)
            except TypeError:
                named = {key: concrete(each) for key, each in options.items()}
                return getattr(self._real, method)(*concrete(arguments), **named)

        return call if callable(found := getattr(self._real, method)) else found

    def _traced(self, method: str, arguments: Any, options: Any) -> Any:
        name, kind = self._real.name, inspect.Parameter.POSITIONAL_OR_KEYWORD
        required = [
            "k" if name in DISCRETE else "x",
            *(self._real.shapes or "").replace(",", " ").split(),
        ]
        optional = {"loc": 0.0} if name in DISCRETE else {"loc": 0.0, "scale": 1.0}
        given = inspect.Signature(
            [inspect.Parameter(each, kind) for each in required]
            + [inspect.Parameter(each, kind, default=value) for each, value in optional.items()]
        ).bind(*arguments, **options)
        given.apply_defaults()
        values = [
            self._arrays.of(each) * 1.0 if holds_symbol(each) else np.asarray(each, float)[()]
            for each in given.args
        ]
        loc, scale = (*values[len(required) :], 1.0)[:2]
        return _computed(name, method, values[0], values[1 : len(required)], loc, scale)


def stand_in(arrays: Arrays, real: Any) -> Any:
    law = getattr(real, "dist", real)
    name = getattr(law, "name", None)
    if not (
        type(name) is str
        and name in DISCRETE | CONTINUOUS
        and type(law) is type(getattr(stats, name))
    ):
        return real
    return (
        _Distribution(arrays, law)
        if law is real
        else _Distribution(arrays, law, real.args, real.kwds)
    )
