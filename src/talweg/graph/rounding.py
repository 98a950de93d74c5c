"""Tell whether a graph and the function that it was traced from differ by more than rounding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.evaluation import evaluate
from talweg.graph.tape import Tape

# Choices: some thousand units in the last place, and the trials that must all come out small before
# a row counts as precise.
_MARGIN, _TRIALS = 1e-12, 3


def within_rounding(
    tape: Tape, index: int, point: Sequence[float] | Floats, traced: Any, called: Any
) -> bool:
    """Whether the value that an entry has at a point, ``traced``, agrees with ``called``.

    The two may round differently, as x * x * x and pow(x, 3) do, and cancellation magnifies that.
    How much is found by perturbing the result of each operation at random (Monte Carlo arithmetic:
    Parker, 1997). Values that are not finite agree with each other. Call it with NumPy's warnings
    switched off.
    """
    gap, size = abs(traced - called), abs(called)
    if (gap < _MARGIN * size + 1e-300).all():
        return True
    finite = np.isfinite(called)
    if (finite != np.isfinite(traced)).any():
        return False
    random = np.random.default_rng(0)

    def perturb(at: int, value: Any) -> Any:
        noise = random.standard_normal(np.shape(value))
        if at in tape.tolerances:
            return value + tape.tolerances[at] * np.nanmax(abs(value)) * np.sign(noise)
        return value * (1 + _MARGIN * noise)

    slack = _MARGIN * np.max(size, where=finite, initial=0.0)
    for _ in range(_TRIALS):
        slack = slack + abs(evaluate(tape, [index], point, perturb=perturb)[0] - traced)
    return not (finite & (gap > slack)).any()
