"""Compute nodes with NumPy, where a value is needed once and compiling would not pay."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.operations import LOGICAL, OPERATIONS, array_function
from talweg.graph.operators import OPERATORS, place_in_expansion
from talweg.graph.tape import Tape

_ROUNDED = OPERATIONS.keys() - LOGICAL - {"where", "floor", "ceil", "trunc", "rint"} | {"total"}


def evaluate(
    tape: Tape,
    indices: Sequence[int],
    parameters: Sequence[Any] | Floats,
    replaced: Mapping[int, Any] | None = None,
    perturb: Callable[[int, Any], Any] | None = None,
) -> list[Any]:
    """The values of some entries, with others optionally ``replaced`` by given values.

    ``perturb`` is applied to the index and the value of each elementwise operation.
    Arrays come back read-only, because they may be the graph's own data.
    """
    order = tape.ancestors(indices)
    last_use = {argument: index for index in order for argument in tape.entries[index][2:]}
    wanted = set(indices)
    values: dict[int, Any] = dict(replaced or {})
    with np.errstate(all="ignore"):
        for index in order:
            arguments = tape.entries[index][2:]
            if index not in values:
                values[index] = _value(tape, index, [values[i] for i in arguments], parameters)
                if perturb and (tape.entries[index][0] in _ROUNDED or index in tape.tolerances):
                    values[index] = perturb(index, values[index])
            for argument in arguments:
                if last_use[argument] == index and argument not in wanted:
                    values.pop(argument, None)
    return [_read_only(values[index]) for index in indices]


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return value


def _value(tape: Tape, index: int, arguments: list[Any], parameters: Any) -> Any:
    name, detail = tape.entries[index][:2]
    if name in OPERATIONS:
        if name not in LOGICAL:
            arguments = [np.asarray(argument, dtype=float) for argument in arguments]
        return np.asarray(array_function(name)(*arguments))[()]
    length = tape.lengths[tape.axes[index]]
    if name in OPERATORS:
        return OPERATORS[name].function(length, detail, *arguments)
    match name:
        case "vector":
            return np.asarray(parameters[detail[1] :][:length], float)
        case "parameter":
            return np.float64(parameters[detail])
        case "literal":
            return np.float64(detail)
        case "number":
            return np.float64(tape.data[index])
        case "spread":
            return np.broadcast_to(np.float64(arguments[0]), tape.lengths[detail])
        case "total":
            return np.sum(arguments[0], dtype=float)
        case "largest":
            return np.max(arguments[0])
        case "join":
            return np.hstack(arguments, dtype=float)
        case "solved":
            return arguments[0](0, *arguments[2:])
        case "expansion":
            function, point, by = *arguments, detail[1]
            return function(len(by), point).reshape(-1, length)[place_in_expansion(by, len(point))]
        case "opaque":
            return arguments[0].derivative(np.array(arguments[1:], dtype=float), detail[1])
    return tape.data[index]
