"""Models whose output has the shape of y while x has another, such as species by time.

A cost then has the position in the flattened output as its variable, and so masks, samples and
resampling need nothing of their own.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from talweg.data import inputs
from talweg.data.points import Unpaired
from talweg.errors import InputError
from talweg.graph.symbols import holds_symbol, is_symbol
from talweg.models.base import Model
from talweg.models.purity import Pure, fingerprint, fingerprint_of_calls


class OtherX(NamedTuple):
    """Passed in place of positions, it asks for the whole output at this x."""

    x: Any


@dataclass(frozen=True, eq=False)
class _ByPosition(Pure):
    function: Callable[..., Any]
    given: Unpaired

    def fingerprint(self, depth: int = 0) -> Hashable:
        return fingerprint_of_calls(self.function, depth), fingerprint(self.given[:2], depth)

    def __call__(self, positions: Any, *values: Any) -> Any:
        if type(positions) is OtherX:
            return self.function(inputs.map_variables(positions.x, np.array), *values)
        picked, (x, shape, mismatch) = positions.astype(int), self.given
        try:
            output = self(OtherX(x), *values)
        except (IndexError, ValueError) as error:
            raise InputError(f"{mismatch} On that x, the model raises: {error}") from error
        if holds_symbol(output):
            output = next(each for each in values if is_symbol(each)).graph.watch.arrays.of(output)
        if [n for n in np.shape(output) if n != 1] != [n for n in shape if n != 1]:
            raise InputError(
                f"{mismatch} Or else the model must return the shape {shape}, and not "
                f"{np.shape(output)}."
            )
        return np.ravel(output)[picked]


def by_position(model: Model, given: Unpaired) -> Model:
    """The model as a function of positions in its output for the x that was given."""
    return replace(model, function=_ByPosition(model.function, given), integral=None)
