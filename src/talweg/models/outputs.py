"""Models whose output has the shape of y while x has another, such as species by time.

A cost then has the position in the flattened output as its variable, and so masks, samples and
resampling need nothing of their own.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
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
            if np.shape(output)[::-1] == shape:
                raise InputError(
                    f"The model returns the shape {np.shape(output)}, and the data have the shape "
                    f"{shape}. Transpose one of them with .T."
                )
            raise InputError(
                f"{mismatch} Or else the model must return the shape {shape}, and not "
                f"{np.shape(output)}."
            )
        return np.ravel(output)[picked]


def along_x(model: Model, given: Unpaired, positions: Floats) -> tuple[Model, Floats]:
    """One curve with the symmetries of all the outputs, and the x at some positions among those.

    If the outputs are not curves along one x, these are the model and the positions themselves.
    """
    if not given.layouts():
        return model, positions

    def curves(layout: tuple[tuple[int, ...], int], x: Floats, values: Any) -> Any:
        (shape, axis), output = layout, model.function(OtherX(x), *values)
        shaped = np.reshape(output, (*shape[:axis], -1, *shape[axis + 1 :]))
        return np.moveaxis(shaped, axis, -1).reshape(-1, len(x))

    def is_right(layout: tuple[tuple[int, ...], int]) -> bool:
        """Whether the curves stay as they are when one more x is added."""
        x, values = np.linspace(0.3, 4, 8), np.linspace(0.9, 1.7, len(model.names))
        with suppress(Exception):
            return np.allclose(
                curves(layout, x, values)[:, :-1], curves(layout, x[:-1], values), 1e-4
            )
        return False

    shape, axis = layout = next(filter(is_right, given.layouts()), given.layouts()[0])

    def mixed(x: Floats, *values: Any) -> Any:
        found = curves(layout, x, values)
        return np.sqrt(np.arange(1, len(found) + 1)) @ found  # so that no conserved sum is taken

    rows = np.unravel_index(positions.astype(int), shape)[axis]
    return replace(model, function=mixed), inputs.frozen(given.x[rows])


def by_position(model: Model, given: Unpaired) -> Model:
    """The model as a function of positions in its output for the x that was given."""
    return replace(model, function=_ByPosition(model.function, given), integral=None)
