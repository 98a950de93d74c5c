"""A dense covariance that changes with the parameters, which must be factorised at each step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from talweg.arrays import Floats
from talweg.costs.matrices import cholesky
from talweg.costs.model import UNBOUNDED
from talweg.costs.noise import Noise, dense_covariance
from talweg.costs.scope import Numbers, Scope
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Node
from talweg.graph.tape import Tape
from talweg.kernel.differences import Differences


@dataclass(frozen=True)
class _Whitened:
    tape: Tape
    noise: Sequence[Noise]
    scales: Sequence[int | None]
    residual: int
    count: int

    def __call__(self, inputs: Numbers) -> Floats:
        indices = [self.residual, *(index for index in self.scales if index is not None)]
        columns = dict(zip(indices, evaluate(self.tape, indices, np.array(inputs)), strict=True))
        scales = [
            None if i is None else np.broadcast_to(columns[i], self.count) for i in self.scales
        ]
        factor = cholesky(dense_covariance(self.noise, self.count, scales))
        return solve_triangular(factor, columns[self.residual], lower=True, check_finite=False)  # type: ignore[no-any-return]


def whitened_by_python(
    scope: Scope, noise: Sequence[Noise], scales: Sequence[Node | None], residual: Node, axis: int
) -> Node:
    """The whitened residuals as an opaque column."""
    graph, tape = scope.graph, Tape()
    tape.continue_from(graph)
    indices = [None if scale is None else scale.index for scale in scales]
    function = _Whitened(tape, noise, indices, residual.index, graph.lengths[axis])
    bounds = [scope.bounds.get(name, UNBOUNDED) for name in scope.free] + [UNBOUNDED] * len(
        scope.holds
    )
    scope.opaque.append("a dense covariance that depends on the parameters")
    return graph.opaque(
        Differences(function, bounds), [graph.parameter(j) for j in range(len(bounds))], axis
    )
