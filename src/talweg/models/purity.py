"""Prove that a model must do what it did before, so that it need not be traced again.

The proof is conservative. It admits a function only if all that it can reach is known by its value:
numbers, short arrays and lists, the functions of NumPy and SciPy, and other such functions or
methods. Any other model is traced at every fit.
"""

import dis
import functools
import itertools
import sys
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MODULES = _words("""cmath math numbers numpy numpy.fft numpy.linalg numpy.polynomial scipy warnings
    numpy.polynomial.polynomial scipy.constants scipy.fft scipy.integrate scipy.interpolate talweg
    scipy.linalg scipy.ndimage scipy.optimize scipy.signal scipy.special scipy.stats talweg.shapes
""")
_BUILTINS = _words("""abs all any bool complex dict enumerate float hasattr int isinstance len list
    map max min pow range reversed round sum tuple zip ArithmeticError Exception RuntimeError
    TypeError ValueError ZeroDivisionError
""")
_SCALARS = frozenset({float, int, bool, complex, np.float64, np.int64})
# The attributes of those modules that lead to random numbers, files, or other state.
_STATEFUL = _words("""core ctypeslib datasets fromfile fromregex genfromtxt geterr io lib load
    loadtxt memmap qmc random read_matrix read_table read_workspace rvs sampling testing
""")
# Choices: beyond them, taking a fingerprint saves no time.
_DEEPEST, _LONGEST_LIST, _LONGEST_ARRAY = 10, 64, 65_536


class ImpureError(Exception):
    """Something that a function reads could change without notice."""


class Pure:
    """A callable of the library's own, which can say what decides its behaviour."""

    def fingerprint(self, depth: int = 0) -> Hashable:
        return self


def fingerprint(value: Any, depth: int = 0) -> Hashable:
    """A key that is equal only for values that behave alike, or else `ImpureError`."""
    kind: Any = type(value)
    if kind is FunctionType and depth < _DEEPEST and not value.__dict__:
        is_own = str(value.__module__).partition("._")[0] not in _MODULES  # the quick test first
        if is_own or not _is_public(value):
            return _of_function(value, depth + 1)
    if kind is ModuleType and value.__name__ in _MODULES:
        return value  # type: ignore[no-any-return]
    if kind in _SCALARS:
        return kind, value or repr(value)  # the two zeros are equal, but not the same
    if isinstance(value, Pure):
        return value.fingerprint(depth + 1)
    if kind is np.ndarray and value.size <= _LONGEST_ARRAY and value.dtype.kind in "biufc":
        return value.dtype, value.shape, value.tobytes()
    if kind in (tuple, list, dict) and len(value) <= _LONGEST_LIST and depth < _DEEPEST:
        items = value.items() if kind is dict else value
        return kind, *[fingerprint(item, depth + 1) for item in items]
    if kind is functools.partial:
        return kind, fingerprint((value.func, value.args, value.keywords), depth)
    if value is None or kind is str or _is_public(value):
        return value  # type: ignore[no-any-return]
    if kind is np.vectorize:
        return kind, fingerprint((value.pyfunc, value.otypes, sorted(value.excluded)), depth)
    if kind.__name__ == "CPUDispatcher" and kind.__module__.startswith("numba"):
        return value, fingerprint(value.py_func, depth)
    function = value.__func__ if kind is MethodType else None
    if type(function) is FunctionType and depth < _DEEPEST and not function.__dict__:
        return _of_function(function, depth + 1, value.__self__)
    raise ImpureError


def _is_public(value: Any) -> bool:
    """Whether it is a function or a distribution that one of the modules offers under its name."""
    if not callable(value):
        return False
    kind = type(value)
    if kind is np.ufunc:
        name, modules = value.__name__, ["numpy", "scipy.special"]
    else:
        named = hasattr(value, "__name__")
        name = value.__name__ if named else vars(value).get("name") if kind.__dictoffset__ else None
        modules = [str(getattr(value if named else kind, "__module__", "")).partition("._")[0]]
    return (
        type(name) is str
        and name not in _STATEFUL
        and any(
            module in _MODULES and vars(sys.modules.get(module, sys)).get(name) is value
            for module in modules
        )
    )


def fingerprint_of_calls(value: Any, depth: int) -> Hashable:
    """The `fingerprint` of what is only ever called, and so may be an object with ``__call__``."""
    is_object = type(value.__call__) is MethodType and not isinstance(value, Pure)
    return fingerprint(value.__call__ if is_object else value, depth)


def _of_function(function: FunctionType, depth: int, owner: Any = None) -> Hashable:
    """For a method, the attributes that it reads from its ``owner`` count like globals."""
    namespace = function.__globals__
    if owner is None and namespace.get("__name__") == "talweg.models.shapes":
        return function
    reads = _reads(function.__code__, owner is not None)
    if reads is None:
        raise ImpureError
    values = list(map(namespace.get, reads.names, reads.missing))
    try:
        values += [getattr(owner, name) for name in reads.attributes]
    except Exception:  # it may stand in a branch that the model never takes
        raise ImpureError from None
    if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        try:
            values += [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:  # a variable that has no value yet
            raise ImpureError from None
        values += [function.__defaults__, tuple((function.__kwdefaults__ or {}).items())]
    return reads, *[np if value is np else fingerprint(value, depth) for value in values]


class _Reads:
    """The globals that some code loads. It stands for that code, and is quicker to compare."""

    def __init__(self, names: tuple[str, ...], attributes: tuple[str, ...]) -> None:
        self.names, self.attributes = names, attributes
        self.missing = [None if name in _BUILTINS else ImpureError for name in names]


@functools.lru_cache(256)
def _reads(code: CodeType, is_method: bool) -> _Reads | None:
    """None if the code writes outside itself, imports, catches, uses an attribute that may have a
    state, or does anything with ``self`` but read from it.
    """
    if is_method and (not code.co_argcount or code.co_varnames[0] in code.co_cellvars):
        return None
    names, attributes, after_self = dict[str, None](), dict[str, None](), False
    own = list(dis.get_instructions(code))
    for position, step in enumerate(itertools.chain(own, _nested_instructions(code))):
        if after_self:
            if step.opname != "LOAD_ATTR":
                return None
            attributes[step.argval], after_self = None, False
        elif is_method and position < len(own) and code.co_varnames[0] in _locals_of(step):
            if code.co_varnames[0] in _locals_of(step)[:-1] or "LOAD_FAST" not in step.opname:
                return None
            after_self = True
        elif step.opname == "LOAD_GLOBAL":
            names[step.argval] = None
        elif step.opcode in dis.hasname:
            if step.opname != "LOAD_ATTR" or step.argval in _STATEFUL or step.argval[0] == "_":
                return None
        elif step.opname == "CHECK_EXC_MATCH" or (  # a trace gives NaN where the code would catch
            step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars
        ):
            return None
    return _Reads(tuple(names), tuple(attributes))


def _locals_of(step: dis.Instruction) -> tuple[str, ...]:
    """The local variables that an instruction names, which may be two."""
    if step.opcode not in dis.haslocal:
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _nested_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from dis.get_instructions(constant)
            yield from _nested_instructions(constant)
