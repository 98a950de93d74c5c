"""What stands in for an array during a trace, as Python's operators and NumPy see it."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from talweg.graph.composites import ARRAY_FUNCTIONS, COMPOSITES
from talweg.graph.kinds import LOGIC
from talweg.graph.operations import OPERATIONS

_ufunc_names: dict[np.ufunc, str] = {}


def is_symbol(item: Any) -> bool:
    return issubclass(type(item), Symbol)


def _members(item: Any) -> Any:
    if type(item) is np.ndarray:
        return item.flat if item.dtype == object else ()
    return item if type(item) in (list, tuple) else ()


def holds_symbol(item: Any) -> bool:
    """Whether an item is a symbol, or a list, tuple or array with one inside."""
    return is_symbol(item) or any(map(holds_symbol, _members(item)))


def varies(item: Any) -> bool:
    """Whether an item, or anything inside it, depends on a parameter."""
    return bool(item.varies) if is_symbol(item) else any(map(varies, _members(item)))


def dispatch(name: str, operands: Sequence[Any]) -> Any:
    """Apply the elementwise function of that name to operands of which some are symbols."""
    leader = None
    for operand in operands:
        if issubclass(type(operand), Symbol) and (leader is None or operand.rank > leader.rank):
            leader = operand
    assert leader is not None
    return leader.compute(name, operands)


def _operators(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    """The plain, the reflected and the in-place form."""

    def in_place(self: Symbol, other: Any) -> Any:
        result = dispatch(name, (self, other))
        return self.overwritten(result) if self.axis else result

    return (
        lambda self, other: dispatch(name, (self, other)),
        lambda self, other: dispatch(name, (other, self)),
        in_place,
    )


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: function(self.lent(), *others)


class Symbol:
    """A scalar or a column that behaves, as far as it can, like a NumPy array.

    One that depends on no parameter gives its value to whatever asks for it. One that does
    refuses, which ends the trace, or has both ways of a branch followed: none is ever frozen.
    """

    __slots__ = ()
    __array_priority__ = __pandas_priority__ = 10_000

    rank: ClassVar[int]
    """Of several operands, the one of highest rank computes the result."""

    graph: Any
    shape: Any = ()
    varies: Any
    """Whether it depends on a parameter."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axis(self) -> int:
        raise NotImplementedError

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        raise NotImplementedError

    def broadcasts(self, operands: Sequence[Any]) -> bool:
        """Whether one of these is a list, or an array that does not suit this as a column."""
        graph = self.graph
        for operand in operands:
            kind = type(operand)
            if kind is np.ndarray and operand.ndim:
                rows = graph.lengths[self.axis or graph.watch.axis]
                if operand.shape != (rows,) or operand.dtype == object or rows == 1 > self.axis:
                    return bool(graph.watch.active)
            elif kind is list or kind is tuple:
                return bool(graph.watch.active)
        return False

    def lent(self) -> Any:
        """The value, for code that has no rule."""
        raise NotImplementedError

    def overwritten(self, result: Any) -> Self:
        """Take on another column's contents. As with an array, every name sees the change."""
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.lent(), dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = (_ufunc_names.get(ufunc) or _rule_for(ufunc)) if method == "__call__" else None
        if name and not options:
            return dispatch(name, inputs)
        if name and list(options) == ["out"]:
            out = options["out"][0]
            traced = any(issubclass(type(operand), Symbol) for operand in inputs)
            return self._written(out, dispatch(name, inputs) if traced else ufunc(*inputs))
        if name and options.keys() == {"out", "where"}:
            out = options["out"][0]
            chosen = dispatch("where", (options["where"], dispatch(name, inputs), out))
            return self._written(out, chosen)
        if method == "at":  # which writes even to an array that is read-only
            raise self.graph.refusal()
        if method == "outer" and not options and varies(inputs):
            a, b = map(self.graph.watch.arrays.of, inputs)
            return ufunc(a[(...,) + (None,) * b.ndim], b)
        return self.without_rule(
            ufunc if method == "__call__" else getattr(ufunc, method), inputs, options
        )

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name == "where" and len(arguments) == 3:
            return dispatch(name, arguments)
        if name in ARRAY_FUNCTIONS and vars(np).get(name) is function:
            try:
                return ARRAY_FUNCTIONS[name](*arguments, **options)
            except TypeError, AttributeError:
                pass  # an option or an argument that the rule does not cover
        return self.without_rule(function, arguments, options)

    def without_rule(self, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        """Call a function that is not elementwise."""
        if self.graph.watch.active and (varies(arguments) or varies(list(options.values()))):
            return self.graph.watch.arrays.call(function, arguments, options)
        return self.on_values(function, arguments, options)

    def on_values(self, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        """Call a function that has no rule, which works if no operand depends on a parameter."""
        try:
            return function(*concrete(arguments), **{k: concrete(v) for k, v in options.items()})
        except Exception as error:
            raise self.graph.refusal() from error

    def _written(self, out: Any, result: Any) -> Any:
        """Store a result in a ufunc's ``out``, as ``y += a * x`` does when y is a real array."""
        if issubclass(type(out), Symbol):
            return out.overwritten(result)
        return self.graph.replacement(out, result)

    def __getitem__(self, key: Any) -> Any:
        """Data that do not vary stay a symbol only where they gain a dimension."""
        watch, parts = self.graph.watch, key if type(key) is tuple else (key,)
        is_widened = any(part is None for part in parts)
        if watch.active and (self.varies or varies(key) or is_widened or watch.is_counter(key)):
            return watch.arrays.of(self)[key]
        return self.lent()[concrete(key)]

    def __iter__(self) -> Iterator[Any]:
        watch = self.graph.watch
        if watch.active and self.axis > 0 and (element := watch.loop_over(self)) is not None:
            return iter([element])
        return iter(watch.arrays.of(self) if self.varies and watch.active else self.lent())  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        watch = self.graph.watch
        if self.varies or (self.axis and watch.per_point):
            return bool(watch.decide(self))
        return bool(self.lent())

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return np.matmul(other, self)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return (np.ravel(self) if order == "C" else np.ravel(self, order)).copy()

    def tolist(self) -> Any:
        if not self.varies:
            return self.lent().tolist()
        return [each.tolist() if np.ndim(each) else each for each in self] if self.shape else +self

    def item(self) -> Any:
        return self.lent().item() if self.size != 1 or not self.varies else self[(0,) * self.ndim]

    T = property(transpose)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise self.graph.refusal()

    def __hash__(self) -> int:
        raise self.graph.refusal()  # a cache would keep it, and answer later calls with a symbol

    def __neg__(self) -> Any:
        return self.compute("negative", (self,))

    def __pos__(self) -> Any:
        return self.compute("positive", (self,))

    def __abs__(self) -> Any:
        return self.compute("absolute", (self,))

    def __invert__(self) -> Any:
        return self.compute("invert", (self,))

    def copy(self) -> Any:
        return +self

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lt__, __le__ = _operators("less")[0], _operators("less_equal")[0]
    __gt__, __ge__ = _operators("greater")[0], _operators("greater_equal")[0]
    __eq__, __ne__ = _operators("equal")[0], _operators("not_equal")[0]
    __float__, __int__, __len__ = _on_value(float), _on_value(int), _on_value(len)
    __complex__, __round__ = _on_value(complex), _on_value(round)
    __str__, __format__ = _on_value(str), _on_value(format)
    __divmod__ = _on_value(divmod)


_METHODS = """all any argmax argmin cumsum diagonal dot max mean min prod ravel repeat squeeze std
sum swapaxes take trace var"""


def _add_array_attributes() -> None:
    """Give symbols the rest of an array's attributes, and the methods that ufuncs call on objects.

    A ``__getattr__`` would do, but it slows every other attribute, and so the whole trace.
    """
    for name in _METHODS.split():
        setattr(Symbol, name, functools.partialmethod(getattr(np, name)))
    for name in dir(np.ndarray):
        if not name.startswith("_") and not hasattr(Symbol, name):
            setattr(Symbol, name, property(_on_value(operator.attrgetter(name))))
    for name in (*OPERATIONS, *COMPOSITES, "conj"):
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            setattr(Symbol, name, functools.partialmethod(ufunc))


_add_array_attributes()


def _rule_for(ufunc: np.ufunc) -> str | None:
    """A ufunc's name if it has a rule and is NumPy's or SciPy's, not a user's namesake."""
    name = ufunc.__name__
    if name not in OPERATIONS and name not in COMPOSITES and name not in (*LOGIC, "wofz"):
        return None
    special = getattr(sys.modules.get("scipy.special"), name, None)
    if ufunc is not vars(np).get(name) and ufunc is not special:
        return None
    return _ufunc_names.setdefault(ufunc, name)


def concrete(item: Any) -> Any:
    """An item, list or tuple with each symbol in it replaced by its value."""
    if issubclass(type(item), Symbol):
        return item.lent()
    if type(item) is np.ndarray and item.dtype == object:
        return np.array(concrete(item.tolist()))
    return type(item)(map(concrete, item)) if type(item) in (list, tuple) else item
