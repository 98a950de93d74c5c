"""The base of costs whose model predicts a value at each point."""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.base import Arrays, Cost, Experiment, Leaves
from talweg.costs.expression import Expression
from talweg.costs.sets.stacks import Arguments, Each, Stackable, StackedArrays, as_numbers
from talweg.data import inputs
from talweg.data.points import Points, UnpairedError, read_points, read_unpaired
from talweg.errors import InputError
from talweg.graph.nodes import Graph
from talweg.models.base import BoundPair, Model
from talweg.models.given import as_given, plain
from talweg.models.model import ModelLike, as_model
from talweg.models.purity import ImpureError
from talweg.models.scope import Call
from talweg.models.x_derivatives import acts_pointwise
lazy from talweg.costs.sets.images import has_outputs
lazy from talweg.models.outputs import by_position

_MEDIAN_DEVIATION = 0.6745  # of |z| for a standard normal z


class Curve(Stackable):
    """A model and the points that it is compared with.

    The masks and labels of ``others``, such as uncertainties, count like those of x and y.
    """

    model: Model
    points: Points
    observed_argument = 2, "y"

    def __init__(
        self, model: ModelLike, x: Any, y: Any, others: Mapping[str, Any] | None = None
    ) -> None:
        found, x = _read_model(model, x, _count(x, y))
        try:
            points = read_points(x, y, self.observed_argument[1], others or {})
        except UnpairedError as error:
            if found.is_formula:  # which treats each point alone
                raise InputError(str(error)) from None
            points = read_unpaired(x, y, self.observed_argument[1], others or {}, str(error))
            found = by_position(found, points.unpaired)  # type: ignore[arg-type]
        is_unnamed = found.variables == ("x",) and not isinstance(points.x, dict)
        if is_unnamed and len(inputs.variable_list(points.x)) > 1:
            raise InputError(
                "A formula takes several variables by name. Give x as a mapping such as "
                "{'u': u, 'v': v}."
            )
        own = self.__dict__
        own["model"], own["points"] = _attached(found, points), points

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,)

    @property
    def names(self) -> tuple[str, ...]:
        names = self.model.names  # of which `rename` can make two the same
        return names if len(set(names)) == len(names) else super().names

    @property
    def starts(self) -> Mapping[str, float]:
        return self.model.starts

    @property
    def bounds(self) -> Mapping[str, BoundPair]:
        return self.model.bounds

    @property
    def size(self) -> int:
        return len(self.points.y)

    @property
    def observations(self) -> tuple[Any, ...]:
        return (self.points.y,)

    def structure(self, arrays: list[Floats]) -> Hashable:
        x, y = self.points.x, self.points.y
        if y.dtype.kind == "c":
            raise ImpureError
        container: Any = type(x)
        if type(x) is np.ndarray:
            arrays += y, x
            container = x.ndim
        else:
            arrays += y, *inputs.variable_list(x)
            container = tuple(x) if container is dict else container
        kind: Any = type(self)
        return kind, self.model.fingerprint(), container, len(arrays)

    def with_models(self, models: Sequence[Model]) -> Cost:
        return self.replaced(model=_attached(plain(models[0]), self.points))

    def with_names(self, names: Sequence[str]) -> Cost:
        return self.replaced(model=self.model.extended(names))

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        predicted = self.predict(values) if self.points.y.dtype.kind == "c" else expected
        return self.replaced(points=replace(self.points, y=inputs.frozen(np.array(predicted))))

    def subsampled(self, rows: Integers) -> Cost | None:
        x = inputs.map_variables(self.points.x, lambda values: inputs.frozen(values[..., rows]))
        return self.replaced(points=Points(x, inputs.frozen(self.points.y[rows]), rows.shape, None))

    def predict(self, values: Mapping[str, float]) -> Floats:
        """The model at the points, computed by the user's own function."""
        call = Call(self.model, self.points.x, len(self.points.y), self.points.y.dtype.kind == "c")
        with np.errstate(all="ignore"):
            return call(self.model.vector(values))

    def approximate_errors(self) -> tuple[Floats, bool]:
        """A common error from the median second difference, so that any unit weighs alike."""
        y = self.points.y
        differences = abs(np.diff(y[:10_000], 2)) if len(y) > 2 else np.zeros(1)
        median = np.sort(differences)[len(differences) // 2] / (_MEDIAN_DEVIATION * 6**0.5)
        return np.full(len(y), max(median, 1e-6 * np.ptp(y)) or abs(y[0]) or 1.0), False

    def first_bad(self, good: Flags, predicted: Floats) -> str | None:
        """In words, the first prediction that is not good."""
        if good.all():
            return None
        row = int(np.argmin(good))
        point = f"{self.points.number(row)} ({self.points.place(row)})"
        return f"{self.model.label} gives {predicted[row]:g} at point {point}"

    def explain(self, values: Mapping[str, float]) -> str | None:
        predicted = self.predict(values)
        return self.first_bad(np.isfinite(predicted), predicted)

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        """Whole points, drawn with replacement. That assumes neither the model nor the errors."""
        template = self._with_separate_variables()
        return Experiment(template, self.size, partial(_draw_rows, template.columns()))

    def observed_arrays(self) -> Arrays:
        return {self.observed_argument[1]: self.points.y}

    def columns(self) -> Arrays:
        """Each array (size,) that belongs to the points, the observations first."""
        variables = enumerate(inputs.variable_list(self.points.x))
        return self.observed_arrays() | {f"x {j}": x for j, x in variables}

    def with_arrays(self, arrays: Arrays) -> Cost:
        given, x = self.columns() | arrays, self.points.x
        x = inputs.in_form_of(x, [given[f"x {j}"] for j in range(len(inputs.variable_list(x)))])
        return self.replaced(points=replace(self.points, x=x, y=given[self.observed_argument[1]]))

    def kept_rows(self) -> Flags:
        hidden = self.points.hidden
        return np.ones(self.size, bool) if hidden is None else ~hidden.ravel()

    def at_rows(self, rows: Integers) -> Cost:
        if not len(rows):
            raise InputError("every point is masked. Leave its label out too.")
        points = replace(self.points, shape=rows.shape, hidden=None, given=None)
        bare = self.replaced(model=plain(self.model), points=points)._with_separate_variables()
        return Cost.at_rows(bare, rows)

    def leaves(self, expression: Expression, graph: Graph, names: Iterable[str]) -> Leaves | None:
        axis, columns, leaves = expression.terms[0].axis, self.columns(), {}
        for name in names:
            leaves[name] = [
                index
                for index, values in graph.data.items()
                if values is columns[name] and graph.axes[index] == axis
            ]
            if name in expression.observed:
                leaves[name] = [expression.observed[name].index]
        moves_x = any(name.startswith("x ") for name in leaves)
        if not all(leaves.values()) or (moves_x and not acts_pointwise(self.model, self.points.x)):
            return None
        return leaves

    def as_template(self, arrays: Arrays) -> Cost:
        return self._with_separate_variables() if "x 0" in arrays else self

    def _with_separate_variables(self) -> Curve:
        """The cost with an array of variables as a tuple, whose members a graph can tell apart."""
        x = self.points.x
        if isinstance(x, np.ndarray) and x.ndim > 1 and acts_pointwise(self.model, tuple(x)):
            return self.replaced(points=replace(self.points, x=tuple(x)))
        return self

    @classmethod
    def mark_sets(cls, arguments: Arguments) -> int:
        name, x = cls.observed_argument[1], arguments["x"]
        observed = as_numbers(arguments[name], name)
        shape, size = observed.shape, math.prod(observed.shape[1:])
        # A column is one data set, unless it stands beside a single x.
        if not observed.size or (size == 1 and not _is_single(x)):
            return 0

        def marked(values: Any) -> Any:
            array = as_numbers(values, "x")
            if array.shape in (shape, (shape[0], size)):
                return Each(array)
            if array.shape[1:] == shape:
                return Each(array.swapaxes(0, 1))
            if array.shape[:1] + array.shape[2:] == shape:
                return Each(array)
            is_shared = size in (array.size, math.prod(array.shape[1:]))
            return array if is_shared or has_outputs(arguments["model"], array, size) else None

        x = _read_model(arguments["model"], x)[1]
        is_several = isinstance(x, dict) or (isinstance(x, tuple) and x and np.ndim(x[0]))
        x = inputs.map_variables(x, marked) if is_several else marked(x)
        arguments |= {name: Each(observed), "x": x}
        suits = all(each is not None for each in (inputs.variable_list(x) if is_several else [x]))
        return len(observed) if suits else 0

    @classmethod
    def stacked_arrays(cls, arguments: Mapping[str, Any]) -> StackedArrays:
        name, x = cls.observed_argument[1], arguments["x"]
        observed = arguments[name].rows()
        arrays = {name: observed}
        if isinstance(x, Each):
            rows = x.rows().reshape(len(observed), -1, observed.shape[1])
            arrays |= {f"x {j}": np.ascontiguousarray(rows[:, j]) for j in range(rows.shape[1])}
        elif isinstance(x, dict | tuple):
            variables = enumerate(inputs.variable_list(x))
            arrays |= {f"x {j}": each.rows() for j, each in variables if isinstance(each, Each)}
        return StackedArrays(arrays, np.ones(len(observed), bool))


def _count(x: Any, y: Any) -> int:
    """How long an array must be to go with the points, also if y has several outputs at each."""
    count = getattr(y, "size", 0) or operator.length_hint(y)
    return min(count, len(x)) if type(x) is np.ndarray and x.ndim == 1 else count


def _is_single(x: Any) -> bool:
    return isinstance(x, list | np.ndarray) and np.asarray(x, object).shape == (1,)


def _draw_rows(columns: Arrays, random: np.random.Generator, sets: int) -> Arrays:
    size = len(columns["x 0"])
    picked = random.integers(size, size=(sets, size))
    return {name: values[picked] for name, values in columns.items()}


def _attached(model: Model, points: Points) -> Model:
    """The model that takes ``points.x``, and computes what it would on the x that was given."""
    if points.given is None:
        return model
    return as_given(model, points.given, None if points.hidden is None else ~points.hidden.ravel())


def _read_model(model: ModelLike, x: Any, points: int = 0) -> tuple[Model, Any]:
    """The model, and those parts of x that it uses."""
    # A series has keys too.
    if type(x) is np.ndarray or not hasattr(x, "keys") or getattr(x, "ndim", 2) == 1:
        return as_model(model, points=points), x
    keys = {str(key): key for key in x.keys()}  # noqa: SIM118  # a data frame is no mapping
    found = as_model(model, tuple(keys), points=points)
    if not isinstance(model, str):
        return found, {name: x[key] for name, key in keys.items()}
    if "x" in found.names and not found.variables:
        raise InputError(
            f"The formula uses x, but the variables are {', '.join(keys)}. Use those names."
        )
    return found, {name: x[keys[name]] for name in found.variables or list(keys)[:1]}
