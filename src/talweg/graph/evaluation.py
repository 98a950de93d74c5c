"""Compute nodes with NumPy, where a value is needed once and compiling would not pay."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
lazy from scipy.linalg import solve_triangular

from talweg.arrays import Floats
from talweg.graph.operations import LOGICAL, OPERATIONS, array_function
from talweg.graph.tape import Tape


def evaluate(
    tape: Tape,
    indices: Sequence[int],
    parameters: Sequence[Any] | Floats,
    replaced: Mapping[int, Any] | None = None,
    perturb: Callable[[Any], Any] | None = None,
) -> list[Any]:
    """The values of some entries, with others optionally ``replaced`` by given values.

    ``perturb`` is applied to each number or column that an operation gives.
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
                if perturb and arguments and tape.entries[index][0] not in LOGICAL:
                    values[index] = perturb(values[index])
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
    match name:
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
        case "bin_totals":
            return np.add.reduceat(arguments[0], arguments[1][:-1])
        case "whiten":
            return solve_triangular(arguments[1], arguments[0], lower=True, check_finite=False)
        case "opaque":
            return arguments[0].derivative(np.array(arguments[1:], dtype=float), detail[1])
    return tape.data[index]
