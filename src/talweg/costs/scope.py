"""What a cost builds its graph with: the parameters' nodes, and a way to apply a model."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import DOUBLE, Floats
from talweg.costs.data import Variables, map_variables
from talweg.costs.model import UNBOUNDED, Bounds, Model
from talweg.costs.purity import ImpureError
from talweg.errors import InputError
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import SCALAR
from talweg.graph.tracing import trace

Numbers = Sequence[np.float64] | Floats


class Hold(NamedTuple):
    """An input that is constant during a minimisation, and renewed before the next."""

    renewed: Node
    first: float | None
    """Its first value, or None if that is what ``renewed`` gives at the start."""


class Scope:
    """One graph under construction, shared by the parts of a cost."""

    def __init__(
        self,
        free: Sequence[str],
        bounds: Mapping[str, Bounds],
        near: Mapping[str, float],
        earlier_cuts: Sequence[Floats] = (),
    ) -> None:
        self.graph = Graph()
        self.free, self.bounds = free, bounds
        self.near = near
        """Values close to those that will be tried, for placing quadrature nodes. May lack some."""
        self.earlier_cuts, self.cuts = earlier_cuts, list[Floats]()
        """Of each quadrature in turn: the panels that it must keep, and those that it has."""
        self.parameters = {name: self.graph.parameter(j) for j, name in enumerate(free)}
        self.constants: set[int] = set()
        """Entries whose arrays are no data: those of a model's own, and those of quadrature."""
        self.holds: list[Hold] = []
        self.changes: list[Node] = []
        """Relative changes that renewing the held inputs would make."""
        self.opaque: list[str] = []
        """The labels of the models that could not be traced."""
        self.shares_of_parameters: Mapping[str, float] | None = None
        """If parts must each estimate their own scatter, what each parameter costs one of them."""

    def ndf_of(self, count: int, names: Sequence[str]) -> float:
        """The degrees of freedom that some parameters leave to the residuals of so many points."""
        shares = self.shares_of_parameters or dict.fromkeys(self.free, 1.0)
        return max(count - sum(shares.get(name, 0.0) for name in names), 1.0)

    def hold(self, first: float | None, renew: Callable[[Node], Node]) -> Node:
        """A held input. ``renew`` makes its next value from the present one."""
        node = self.graph.parameter(len(self.free) + len(self.holds))
        self.holds.append(Hold(renew(node), first))
        return node

    def apply(
        self, model: Model, x: Variables | None, axis: int, arguments: Sequence[Node] | None = None
    ) -> Node:
        """The model at x, traced if it can be, and otherwise as a column that Python fills."""
        arguments = self.arguments(model) if arguments is None else arguments
        node = self.traced(model, x, axis, arguments)
        return (
            self.opaque_column(
                model, Call(model, x, self.graph.lengths[axis]).borrowed, axis, arguments
            )
            if node is None
            else node
        )

    def scalar(self, model: Model, floor: float = 0.0) -> Node:
        """A function of the parameters alone. A change of ``floor`` matters even where it is 0."""
        arguments = self.arguments(model)
        node = self.traced(model, None, SCALAR, arguments)
        if node is not None:
            return node
        axis = self.graph.new_axis(1)
        return self.graph.total(
            self.opaque_column(model, Call(model, None, 1).borrowed, axis, arguments, floor), axis
        )

    def arguments(self, model: Model) -> list[Node]:
        return [self.parameters[name] for name in model.names]

    def traced(
        self, model: Model, x: Variables | None, axis: int, arguments: Sequence[Node]
    ) -> Node | None:
        variables: Any = x
        if type(x) is np.ndarray and x.ndim > 1:
            first = len(self.graph.entries)
            with suppress(ImpureError):
                model.fingerprint()
                rows = _Rows([self.column(row, axis) for row in x])
                if (node := self._trace(model, rows, axis, arguments)) is not None:
                    return node
            self.graph.forget_from(first)
            self.graph.looked_at = True
        elif x is not None:
            variables = map_variables(x, lambda values: self.column(values, axis))
        return self._trace(model, variables, axis, arguments)

    def _trace(self, model: Model, x: Any, axis: int, arguments: Sequence[Node]) -> Node | None:
        first = len(self.graph.entries)
        node = trace(self.graph, axis, model.function, x, *arguments)
        self.constants.update(range(first, len(self.graph.entries)))
        return node

    def column(self, values: Floats, axis: int) -> Node:
        """The node for an array of ours, which is the same node each time."""
        index = self.graph.own_arrays.get(id(values))
        if index is None or self.graph.axes[index] != axis:
            return self.graph.column(values, axis)
        return Node(self.graph, index)

    def opaque_column(
        self,
        model: Model,
        function: Callable[[Numbers], Floats],
        axis: int,
        arguments: Sequence[Node],
        floor: float = 0.0,
    ) -> Node:
        """The one seam for what cannot be traced: its values and derivatives arrive as columns."""
        from talweg.kernel.differences import Differences

        self.opaque.append(model.label)
        bounds = [self.bounds.get(name, UNBOUNDED) for name in model.names]
        return self.graph.opaque(Differences(function, bounds, floor), arguments, axis)


class _Rows:
    """Stands for an array with a row for each variable, in a pure model that only takes it apart.

    Any other model gets the real array, and then its graph holds for those data alone.
    """

    def __init__(self, rows: list[Node]) -> None:
        self._rows = rows

    def __getitem__(self, row: int) -> Node:
        return self._rows[operator.index(row)]

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise self._rows[0].graph.refusal()

    __array__ = __getattr__ = __eq__ = __ne__ = __bool__ = _refuse


@dataclass(frozen=True)
class Call:
    """A model called as it is, on numbers."""

    model: Model
    x: Variables | None
    length: int
    complex_allowed: bool = False

    def __call__(self, values: Sequence[float] | Numbers) -> Floats:
        return self.borrowed(np.asarray(values, dtype=float)).copy()

    def borrowed(self, values: Numbers) -> Floats:
        """The values in what may be the model's own array, which its next call can overwrite."""
        # The model gets a copy of x, since it may write into it.
        x = self.x
        x = x.copy() if type(x) is np.ndarray else x and map_variables(x, np.array)
        try:
            returned = self.model.function(x, *values)
        except Exception as error:
            if x is not None:
                error.add_note(
                    f"{self.model.label} was called with all of {self.length} points as an array, "
                    f"and with one number for each of: {', '.join(self.model.names)}."
                )
            raise
        if (
            type(returned) is np.ndarray
            and returned.shape == (self.length,)
            and returned.dtype is DOUBLE
            and not self.complex_allowed
        ):
            return returned
        column = self._as_numbers(returned)
        if column.size == self.length:
            return column.reshape(-1)
        if column.size == 1:
            return np.full(self.length, column.item())
        raise self._refusal(
            f"returned {column.size} values where {self.length} were expected. Return one for "
            "each point"
        )

    def _as_numbers(self, returned: Any) -> Floats:
        if returned is None:
            raise self._refusal("returned nothing. Give it a return statement")
        if hasattr(returned, "magnitude") or hasattr(returned, "to_value"):
            raise self._refusal(
                "returned a quantity with units. Return plain numbers in the unit of the data"
            )
        column = (
            np.ma.filled(returned.astype(float), np.nan)
            if hasattr(returned, "filled")
            else np.asarray(returned)
        )
        if column.dtype.kind == "c" and not self.complex_allowed:
            if column.imag.any():
                raise self._refusal(
                    "returned complex values for real data. Return its .real or abs()"
                )
            column = column.real
        return column.astype(complex if self.complex_allowed else float)

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self.model.label} {problem}.")
