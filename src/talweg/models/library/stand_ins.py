"""Make a copy of a function whose globals, closure and builtins hold stand-ins.

No module is ever patched, so other threads see nothing of it. The functions that it calls are
copied in their turn, as they are looked up.
"""

import builtins
import copy
import dis
import functools
import importlib
import inspect
import operator
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from talweg.graph.nodes import Graph
from talweg.graph.operations import ufunc_named
from talweg.graph.symbols import holds_symbol
from talweg.models.library import language
from talweg.models.library.branches import every_way, locally, note_limits, per_point, where_valid
from talweg.models.library.reach import LEFT_ALONE, library_of

_TABLES = {
    "astropy.modeling": "astropy_models",
    "scipy.fft": "signals",
    "scipy.integrate": "integration",
    "scipy.interpolate": "splines",
    "scipy.linalg": "signals",
    "scipy.ndimage": "signals",
    "scipy.optimize": "roots",
    "scipy.signal": "signals",
    "scipy.special": "special",
    "scipy.stats": "distributions",
}
"""For each library, the file whose ``stand_in(arrays, real)`` knows its functions and objects."""

# Choices: a longer trace is a loop that has been unrolled, and compiling it would not pay.
_MOST_NODES, _PER_PARAMETER = 2000, 200
_LONGEST_CONTAINER = 64  # a choice: a longer one holds data, and is not searched for functions
_WRITES = {dis.opmap[name] for name in ("STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR")}


def with_stand_ins(function: Callable[..., Any], graph: Graph, loops: str) -> Callable[..., Any]:
    """The function for a trace in progress. ``loops`` is that of `Watch`."""
    graph.watch.loops, twin = loops, Tracing(graph).of(function)
    if graph.watch.axis:
        graph.watch.shorten(
            len(graph.entries) + _MOST_NODES + _PER_PARAMETER * len(graph.watch.point)
        )

    def run(*arguments: Any) -> Any:
        result, guards = every_way(graph, twin, *arguments)
        note_limits(graph, guards)
        result = language.unlisted(graph.watch.arrays, result)
        return where_valid(result, guards)

    return run


class Copier:
    """Gives the stand-in for any value. A subclass says which things of a library have one."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, Any]] = {}

    def of_library(self, value: Any, library: str) -> Any:
        return value

    def of_own(self, function: FunctionType) -> Callable[..., Any]:
        return function

    def of(self, value: Any) -> Any:
        if id(value) not in self._known:
            self._known[id(value)] = value, value  # for one that refers to itself
            self._known[id(value)] = value, self._made(value)
        return self._known[id(value)][1]

    def _made(self, value: Any) -> Any:
        kind = type(value)
        if kind is ModuleType:
            return value if value.__name__.startswith("talweg") else _Proxy(value, self)
        if kind in (list, tuple, dict):
            return self._of_container(value) if len(value) <= _LONGEST_CONTAINER else value
        if kind is functools.partial:
            return kind(self.of(value.func), *self.of(value.args), **self.of(value.keywords))
        if hasattr(kind, "__wrapper_address__"):  # Numba's handle on a function of SciPy's
            return self.of_library(value, "numba")
        if value is np.r_ or value is np.c_:
            return self.of_library(value, "numpy")
        if not callable(value) and library_of(value) not in _TABLES:
            return value
        if kind is MethodType:
            owner = self.of(value.__self__)
            if library_of(value.__self__).partition(".")[0] in {*LEFT_ALONE, "astropy", "talweg"}:
                return getattr(owner, value.__name__, value)
            return MethodType(self.of(value.__func__), _Proxy(value.__self__, self))
        package = (library := library_of(value)).partition(".")[0]
        if package == "talweg":
            return self._of_wrapper(value)
        if (found := self.of_library(value, library)) is not value or package in LEFT_ALONE:
            return found
        if kind is FunctionType:
            return self.of_own(self._copied(value))
        is_object = type(inspect.getattr_static(kind, "__call__", None)) is FunctionType
        return _Proxy(value, self) if is_object and not isinstance(value, type) else value

    def _of_container(self, given: Any) -> Any:
        """The same object unless it holds a function, so that what is stored in it is not lost."""
        old = list(given.values() if type(given) is dict else given)
        new = [self.of(each) if callable(each) else each for each in old]
        if all(map(operator.is_, old, new)):
            return given
        return type(given)(zip(given, new, strict=True) if type(given) is dict else new)

    def _of_wrapper(self, wrapper: Any) -> Any:
        """One of Talweg's own callables, with stand-ins for those that it holds."""
        held = (
            getattr(wrapper, "__dict__", {}) if not isinstance(wrapper, type | FunctionType) else {}
        )
        new = {name: twin for name, each in held.items() if (twin := self.of(each)) is not each}
        if new:
            wrapper = copy.copy(wrapper)
            vars(wrapper).update(new)
        return wrapper

    def _copied(self, function: FunctionType) -> FunctionType:
        def cell(old: CellType) -> CellType:
            try:
                new = self.of(old.cell_contents)
            except ValueError:  # a variable that has no value yet
                return old
            return old if new is old.cell_contents else CellType(new)

        closure = function.__closure__ and tuple(map(cell, function.__closure__))
        namespace, defaults = _Globals(function.__globals__, self), self.of(function.__defaults__)
        twin = FunctionType(function.__code__, namespace, function.__name__, defaults, closure)
        twin.__kwdefaults__ = self.of(function.__kwdefaults__)
        return twin

    def imported(self, *arguments: Any, **options: Any) -> Any:
        return self.of(builtins.__import__(*arguments, **options))


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any], copier: Copier) -> None:
        own = {**vars(builtins), "__import__": copier.imported}
        super().__init__(__name__=real.get("__name__"), __builtins__=own)
        self.real, self.copier = real, copier

    def __missing__(self, name: str) -> Any:
        return self.copier.of(self.real[name] if name in self.real else vars(builtins)[name])


class _Proxy:
    """A module or an object, whose attributes come as their stand-ins."""

    def __init__(self, real: Any, copier: Copier) -> None:
        object.__setattr__(self, "_held", (real, copier))

    def __getattribute__(self, name: str) -> Any:
        real, copier = object.__getattribute__(self, "_held")
        return type(real) if name == "__class__" else copier.of(getattr(real, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "_held")[0], name, value)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return _Proxy.__getattribute__(self, "__call__")(*arguments, **options)


class Tracing(Copier):
    """The stand-ins that take symbols."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.arrays = graph, graph.watch.arrays
        self.arrays.stand_in = self.of

    def of_library(self, value: Any, library: str) -> Any:
        if library in _TABLES:
            table = importlib.import_module(f"{__package__}.{_TABLES[library]}")
            return table.stand_in(self.arrays, value)
        if value is np.r_ or value is np.c_:
            return language.Joiner(self.arrays, value)
        if value is np.vectorize:
            return self._vectorised
        if type(value) is np.vectorize:
            return self._vectorised(
                self.of(value.pyfunc),
                value.otypes,
                excluded=value.excluded,
                signature=value.signature,
            )
        if hasattr(type(value), "__wrapper_address__"):
            return ufunc_named(type(value).__name__) or value
        if type(value).__module__.startswith("numba"):
            if hasattr(value, "py_func"):
                return self.of(value.py_func)
            if hasattr(value, "ufunc"):
                return self._vectorised(self.of(value.__wrapped__))
        return language.stand_in(self.arrays, value, library)

    def of_own(self, function: FunctionType) -> Callable[..., Any]:
        """A function that may write to anything has its branches followed by its caller."""
        if function.__code__.co_flags & inspect.CO_GENERATOR or _writes(function.__code__):
            return function

        def call(*arguments: Any, **options: Any) -> Any:
            def run(given: Any, named: Any) -> Any:
                return function(*given, **named)

            return locally(self.graph, run, arguments, options)

        return call

    def _vectorised(
        self,
        pyfunc: Any,
        otypes: Any = None,
        *,
        excluded: Any = None,
        signature: Any = None,
        cache: bool = False,
    ) -> Any:
        if signature or any(np.dtype(each).kind not in "fc" for each in otypes or ()):
            raise self.graph.refusal()

        def call(*arguments: Any, **options: Any) -> Any:
            if not holds_symbol([arguments, list(options.values())]):
                return np.vectorize(pyfunc, otypes, excluded=excluded)(*arguments, **options)
            given = [
                each if j in (excluded or ()) or not np.ndim(each) else +self.arrays.of(each)
                for j, each in enumerate(arguments)
            ]
            return per_point(self.graph, functools.partial(pyfunc, **options), *given)

        return call


@functools.lru_cache(256)
def _writes(code: CodeType) -> bool:
    """Whether it has a statement that stores into an object, in place, or by a method."""
    for step in dis.get_instructions(code):
        is_in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        if step.opcode in _WRITES or is_in_place or step.argval in ("append", "extend", "update"):
            return True
    return False
