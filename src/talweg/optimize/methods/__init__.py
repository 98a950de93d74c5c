"""The minimisers, one to a module. The method ``"nelder-mead"`` is ``nelder_mead.DEFAULT``."""

import functools
import importlib
lazy import pkgutil

from talweg.errors import InputError, unknown_name
from talweg.optimize.method import Method


def names() -> list[str]:
    """All that `resolve` knows."""
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def resolve(method: object, also: tuple[str, ...] = ()) -> Method:
    """The method that a user's argument stands for; ``also`` are names that the caller knows."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str):
        raise InputError(
            f"method: {method!r} is not a method. Give a name such as 'bfgs', or an object such "
            "as tw.methods.Momentum(rate=1e-3)."
        )
    return _named(method, also)


@functools.cache
def _named(name: str, also: tuple[str, ...]) -> Method:
    if name not in names():
        raise unknown_name(name, [*names(), *also], "method", "method")
    default: Method = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").DEFAULT
    return default
