"""A stand-in for Astropy's models: their own ``evaluate``, without the machinery round it."""

import operator
from collections.abc import Callable
from typing import Any

from talweg.graph.arrays.traced import Arrays


class _Curve:
    """A model with values for its parameters. Such models add and multiply."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *variables: Any) -> Any:
        return self.function(*variables)

    def _with(self, other: Any, combine: Callable[[Any, Any], Any]) -> _Curve:
        return _Curve(lambda *variables: combine(self(*variables), other(*variables)))

    def __add__(self, other: Any) -> _Curve:
        return self._with(other, operator.add)

    def __sub__(self, other: Any) -> _Curve:
        return self._with(other, operator.sub)

    def __mul__(self, other: Any) -> _Curve:
        return self._with(other, operator.mul)

    def __truediv__(self, other: Any) -> _Curve:
        return self._with(other, operator.truediv)


class _Kind:
    """A class of models."""

    def __init__(self, arrays: Arrays, real: Any) -> None:
        self._arrays, self._real = arrays, real

    def __getattr__(self, name: str) -> Any:
        return self._arrays.stand_in(getattr(self._real, name))

    def __call__(self, *values: Any, **named: Any) -> _Curve:
        real, names = self._real, self._real.param_names
        if len(values) > len(names) or not named.keys() <= set(names):
            raise self._arrays.graph.refusal("Call the model's evaluate")
        given = {name: getattr(real, name).default for name in names}
        given |= dict(zip(names, values, strict=False)) | named
        method = real().evaluate
        evaluate = self._arrays.stand_in(getattr(method, "__func__", method))
        owner = [method.__self__] if hasattr(method, "__self__") else []
        return _Curve(lambda *variables: evaluate(*owner, *variables, *given.values()))


def stand_in(arrays: Arrays, real: Any) -> Any:
    is_kind = isinstance(real, type) and type(getattr(real, "param_names", None)) is tuple
    return _Kind(arrays, real) if is_kind else real
