"""Where real arrays enter a trace, and where NumPy would put a node into one."""

from types import FrameType
from typing import Any

import numpy as np

from talweg.graph.complex import Complex
from talweg.graph.symbols import Symbol


def lifted(graph: Any, value: Any) -> Any:
    """The node for a number, or for a real array of one dimension."""
    if issubclass(type(value), Symbol):
        if value.ndim > 1 or value.dtype == complex or not graph.watch.active:
            raise graph.refusal()
        arrays = graph.watch.arrays
        return graph.lift(arrays.flat(value) if value.size > 1 else arrays.of(value).items.item())
    array = np.asanyarray(value)
    if type(array) is not np.ndarray or hasattr(value, "units"):
        raise graph.refusal()
    single = array.size == 1 and array.ndim <= 1
    if single and array.dtype == object and issubclass(type(array.item()), Symbol | float | int):
        return +graph.lift(array.item())
    if array.dtype.kind not in "biuf" or not (single or (array.ndim == 1 and array.size)):
        raise graph.refusal()
    if single:
        node = graph.constant(float(array.item()))
    else:
        node = graph.column(array.astype(float, order="C"), graph.axis_for(array.size))
    if array.dtype.kind in "iu":
        graph.watch.integers.add(node.index)
    return graph.apply("not_equal", node, 0) if array.dtype.kind == "b" else node


def replacement(graph: Any, array: Any, result: Any) -> Any:
    """What stands for a real array from now on, since the array cannot hold a result."""
    axis = graph.watch.axis
    whole = type(array) is np.ndarray and array.base is None and array.flags.writeable
    if not (whole and axis and array.shape == (graph.lengths[axis],)):
        raise graph.refusal()
    if array.dtype == np.complex128:
        column = Complex(graph, (graph.spread(0.0, axis), 0.0)).overwritten(result)
    elif array.dtype == np.float64:
        column = graph.spread(graph.lift(result).as_number(), axis)
    else:
        raise graph.refusal()
    graph.watch.replacements.append({part.index for part in getattr(column, "parts", [column])})
    graph.watch.expect_freed(array)
    return column


def as_element(node: Any, caller: FrameType) -> Any:
    """An array of objects that holds a node, for NumPy to take it from when it converts a list.

    None if the node must give its value. Were it converted alone, the holder would outlive the
    conversion, and that ends the trace.
    """
    if not (_is_summed_in_list(node, caller) if node.axis else node.varies):
        return None
    holder = np.empty((), object)
    holder.fill(node)
    node.graph.watch.expect_freed(holder)
    return holder


def _is_summed_in_list(column: Any, caller: FrameType) -> bool:
    """Whether ``np.sum([...], axis=0)`` or ``np.prod`` is converting a list that holds a column.

    NumPy does not ask the members of a list, so this reads its frame. For any other use, taking a
    column for one element would change the meaning.
    """
    if caller.f_code.co_name != "_wrapreduction":
        return False
    known = caller.f_locals
    members = known["obj"] if type(known.get("obj")) in (list, tuple) else ()
    columns = all(type(member) is type(column) and member.axis for member in members)
    plain = known.get("axis") == 0 and known.get("out") is None and not known.get("passkwargs")
    return bool(members) and columns and plain and known.get("ufunc") in (np.add, np.multiply)
