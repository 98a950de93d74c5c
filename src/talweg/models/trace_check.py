"""Compare the graph of a model with what the model itself computes on numbers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import Variables, map_variables, sample_rows
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Node
from talweg.graph.rounding import within_rounding
from talweg.graph.tape import Tape

# A choice: of twice as many points or more, about so many are compared.
_SAMPLE = 1000


class TraceCheck:
    """Tells whether a traced model and its graph agree at a point of the graph's parameters.

    They need not: a model can ask for types, draw random numbers, or write to an array in a way
    that a trace does not see. ``call(x, length)`` gives the model as a function of its arguments.
    """

    def __init__(
        self,
        node: Node,
        arguments: Sequence[Node],
        axis: int,
        x: Variables | None,
        call: Callable[[Variables | None, int], Callable[[Any], Floats]],
    ) -> None:
        graph, length = node.graph, node.graph.lengths[axis]
        self.indices = [node.index, *(argument.index for argument in arguments)]
        self.tape: Tape = graph
        self.calls: list[tuple[Callable[[Any], Floats], Any]] = [(call(x, length), slice(None))]
        """Each with the rows of its values that the tape has. It is enough that one agrees."""
        if length < 2 * _SAMPLE or not graph.is_elementwise(node.index, self.indices[1:]):
            return
        rows = np.append(sample_rows(length - 1, length // _SAMPLE), length - 1)
        self.tape = Tape()
        self.tape.continue_from(graph)
        self.tape.lengths[axis] = len(rows)
        for index in graph.ancestors([node.index]):
            if graph.entries[index] == ("column", axis):
                self.tape.data[index] = graph.data[index][rows]
        self.calls = [(call(x, length), rows)]
        if not graph.watch.stored:  # or the model might keep the sample in a cache
            sample = call(map_variables(x, lambda values: values[..., rows]), len(rows))
            self.calls.insert(0, (sample, slice(None)))

    @np.errstate(all="ignore")
    def passes(self, point: Sequence[float]) -> bool:
        try:
            traced, *values = evaluate(self.tape, self.indices, point)
        except Exception:  # an opaque rule for a tied argument does not hold here
            return True
        if self.tape.tolerances and not np.isfinite(traced).all():
            with suppress(
                Exception
            ):  # an integration that fails here says nothing of one elsewhere
                return not np.isfinite(self.calls[0][0](values)).all()
            return True
        for call, rows in self.calls:
            with suppress(Exception):  # it fails where the graph does not, or needs all points
                if within_rounding(self.tape, self.indices[0], point, traced, call(values)[rows]):
                    return True
        return False
