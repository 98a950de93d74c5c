"""What every cost is: an immutable value that can write itself as a graph of -2 ln L."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self
lazy import pkgutil

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.expression import Expression as Expression
from talweg.costs.expression import Sandwich as Sandwich
from talweg.costs.expression import Term as Term
from talweg.data.inputs import frozen
from talweg.data.normal_errors import NormalErrors
from talweg.data.points import Points
from talweg.elements import Shapes
from talweg.errors import InputError
from talweg.graph.nodes import Graph, Node
from talweg.models.base import BoundPair, Model
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope
from talweg.spelling import printable
lazy from talweg.costs.calling import value_at
lazy from talweg.costs.implied import Implied
lazy from talweg.data.events import EventList
lazy from talweg.data.histogram import Histogram
lazy from talweg.data.quantities import require_same_scales
lazy from talweg.models.array_arguments import with_array_arguments
lazy from talweg.models.densities.mixture import Mixture

Arrays = dict[str, Any]
"""Data by name, such as ``"y"``, ``"counts"``, ``"x 0"`` or ``"yerr 1"``."""

Leaves = dict[str, list[int]]


# An alias is evaluated on demand, so a fit does not wait for numpy.random.
type _Sampler = Callable[[np.random.Generator, int], Arrays]


class Experiment(NamedTuple):
    """A way of drawing new data for a cost."""

    template: Cost
    """The cost in which the new arrays replace the old."""
    size: int
    """About how many numbers one data set holds."""
    sample: _Sampler
    """Draws so many data sets, as arrays with a row for each. Events lie end to end, between the
    ``"offsets"`` (sets + 1,). It must be picklable, to reach other processes."""


class Cost(ABC):
    """A function of named parameters on the scale of -2 ln L. Costs add with ``+``.

    Other packages know a cost by this interface alone. Only `express` must be written.
    """

    points: Points | None = None
    """The observations, if they are values at points. ``models[0]`` predicts them."""
    histogram: Histogram | None = None
    """The observations, if they are counts in bins."""
    event_list: EventList | None = None
    """The observations, if they are single events."""
    mixture: Mixture | None = None
    """The normalised shapes and their yields, for bins and events."""
    noise: NormalErrors | None = None
    """The uncertainties and the loss, if the errors are normal."""

    scatter_unknown = False
    """Whether the data came without uncertainties."""
    is_empty = False
    """Whether it was made of a measurement that saw no event."""
    is_penalty = False
    suits_any_length = True
    """Whether its graph, given longer or shorter arrays, is that of a data set of their length."""
    kinks: Mapping[str, float] = {}
    """The factor a of each a * |parameter| in the cost."""
    inherited: tuple[str, ...] = ()
    """The parameters that came from an earlier result, and which other costs need not have."""
    derived: frozenset[str] = frozenset()
    """Those that were tied in that result, so that only what they were tied to is constrained."""
    stack: Any = None
    """For one of the `summands` that holds several data sets, their `Stack`."""
    implied: Implied | None = None
    """The auxiliary measurements and fixed parameters that a fit takes over from this part."""
    is_auxiliary = False
    """Whether it is the part that holds those measurements."""
    channels: Any = None
    """The observations and their model, if they are the `Channels` of a workspace."""
    priors: Mapping[str, tuple[float, float]] = {}
    """The mean and the standard deviation of each parameter that it constrains directly."""
    scales: Mapping[str, Any] = {}
    """For "x" and "y", the unit or the origin of dates that the data came with."""
    sizes: Mapping[str, float] = {}
    """The parameters that are sizes of uncertainties, each with its latest estimate."""
    errordef = 1.0
    """For iminuit: the rise of the cost at one standard deviation."""

    @abstractmethod
    def express(self, scope: Scope) -> Expression:
        """Write the cost on the scope's graph."""

    def structure(self, arrays: list[Floats]) -> Hashable:
        """All that decides what `express` writes, but for the columns that it adds to ``arrays``.

        A cost that has this is not traced again for new data. Raise `ImpureError` to decline.
        """
        raise ImpureError

    @property
    def models(self) -> tuple[Model, ...]:
        return ()

    @property
    def integrated(self) -> tuple[str, ...]:
        """The parameters whose start values decide where its quadrature has nodes."""
        return ()

    @property
    def size(self) -> int:
        """The number of points, bins or events."""
        return 0

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in order of appearance."""
        return tuple({name: None for model in self.models for name in model.names})

    @property
    def starts(self) -> Mapping[str, float]:
        """Start values that the cost itself suggests."""
        return {name: value for model in self.models for name, value in model.starts.items()}

    @property
    def bounds(self) -> Mapping[str, BoundPair]:
        """The parameters' natural bounds."""
        return {name: value for model in self.models for name, value in model.bounds.items()}

    @property
    def parts(self) -> tuple[Cost, ...]:
        """The costs that it is the sum of, each with one data set."""
        return (self,)

    @property
    def summands(self) -> tuple[Cost, ...]:
        """The costs that were added up, any of which may hold a `stack` of data sets."""
        return (self,)

    def with_models(self, models: Sequence[Model]) -> Cost:
        return self

    def with_names(self, names: Sequence[str]) -> Cost:
        """The cost with names for the ``*p`` of its models."""
        return self.with_models([model.extended(names) for model in self.models])

    def with_elements(self, shapes: Shapes) -> Cost:
        """The cost in the elements of those parameters that have a shape."""
        return self.with_models([with_array_arguments(model, shapes) for model in self.models])

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:  # noqa: B027
        """Raise `InputError` if the model is unfit for this cost, judged at some values."""

    def without_wall(self) -> Cost | None:
        """The cost without `Term.wall`, or None if these data cannot lead a fit to one."""
        return None

    def subsampled(self, rows: Integers) -> Cost | None:
        """The cost of some of its points, or None if those would not estimate the same values."""
        return None

    def explain(self, values: Mapping[str, float]) -> str | None:
        """Why the cost is not finite at these values, if this part is the cause."""
        return None

    def flaw(self, values: Mapping[str, float]) -> str | None:
        """Why the model makes no sense at these values, although the cost is finite."""
        return None

    @property
    def observations(self) -> tuple[Any, ...]:
        """All that decides the cost beside its model. Fits with equal ones can be compared."""
        return ()

    @property
    def description(self) -> str:
        """One line for a report."""
        return repr(self)

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost | None:
        """The cost of data that equal their expectation (Asimov data), if it can be had."""
        return self if self.is_penalty else None

    def predict(self, values: Mapping[str, float]) -> Floats:
        """The expectation (size,) of each point or bin, or the density at each event."""
        return self._column("expected", values)

    def pulls(self, values: Mapping[str, float]) -> Floats:
        """The residuals (size,) in standard deviations, for errors that no fit has to find."""
        return self._column("pulls", values)

    def _column(self, name: str, values: Mapping[str, float]) -> Floats:
        scope = Scope(self.names, {}, values)
        (column,) = scope.evaluate([getattr(self.express(scope), name)], values)
        return column + np.zeros(self.size)  # type: ignore[no-any-return]

    def plot(self, values: Any = None, axes: Any = None, *, log: str = "") -> Any:
        """The data and the model at these values, before any fit. See `Result.plot`."""
        # Plots lie far above costs, so this one is found by name, as a plug-in is.
        return pkgutil.resolve_name("talweg.api.plots:plot_cost")(self, values, axes, log)

    def error_bars(self, expected: Floats) -> tuple[Floats | None, Floats | None]:
        """The bars in x and in y for a plot: (size,), or (2, size) for the lower and upper arms."""
        return None, None

    def approximate_errors(self) -> tuple[Floats, bool]:
        """Fixed errors (size,) with which weighted least squares approximates the cost, and
        whether they are true enough to judge its chi2. The search for start values uses them.
        """
        raise NotImplementedError

    def rebinned(self, *edges: Floats) -> Cost:
        """The cost of the same mixture, counted between these edges along each observable."""
        raise NotImplementedError

    def as_real(self) -> Cost:
        """The equal cost on real data: all real parts, then all imaginary parts."""
        return self

    def with_fixed_errors(
        self, expected: Floats, scatter: float | None, true_x: Floats | None = None
    ) -> Cost:
        """The cost with relative errors fixed at their shares of ``expected`` and ``true_x``, and
        an unknown scatter taken as ``scatter``, if that is given. Without either it is this cost.
        """
        return self

    def log_determinant(self, expression: Expression, column: Callable[[Node], Floats]) -> float:
        """ln det V, if the covariance V follows the model. ``column`` evaluates a node."""
        return 0.0

    def variance_shares(
        self,
        expression: Expression,
        sensitivities: Sequence[Floats],
        column: Callable[[Node], Floats],
    ) -> dict[str, Floats]:
        """By source of uncertainty, the variance that it gives each of some quantities.

        For each term, ``sensitivities`` says how those follow its rows, which have unit variance.
        """
        label = type(self).__name__.lower() if self.is_penalty else "statistical"
        return {label: (np.hstack(sensitivities) ** 2).sum(axis=1)} if sensitivities else {}

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        """How toys are drawn at true values. ``distribution`` names that of unit errors, and
        ``scatter`` stands in for uncertainties that the data lack.
        """
        if not self.is_penalty:  # which is a choice and not a measurement, and stays as it is
            raise InputError(
                f"{self!r} does not say how its data are distributed, so they cannot be drawn "
                "again. Write it as tw.LeastSquares, Counts, Binned, Unbinned or Prior."
            )
        return Experiment(self, 0, _no_arrays)

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        """How the bootstrap draws from the data, for a fit with these values and leverages."""
        return Cost.simulation(self, values, "normal", None)

    def observed_arrays(self) -> Arrays:
        """Its own observations, under the names that `with_arrays` takes."""
        return {}

    def with_arrays(self, arrays: Arrays) -> Cost:
        """The cost of one data set that an `Experiment` drew. The arrays are not checked."""
        return self

    def leaves(self, expression: Expression, graph: Graph, names: Iterable[str]) -> Leaves | None:
        """The graph's leaves that hold each named array, or None if replacing those would not
        give the graph of another data set.
        """
        return {name: [expression.observed[name].index] for name in names}

    def columns(self) -> Arrays:
        """Each array (size,) that belongs to the points or events, the observations first."""
        return self.observed_arrays()

    def kept_rows(self) -> Flags:
        """For each point or event that was given, whether it is used. Labels go by this."""
        raise InputError(
            f"by: {self!r} has no points or events to label. Give its data sets along the first "
            "axis of the observations, and leave by out."
        )

    def at_rows(self, rows: Integers) -> Cost:
        """The cost of some of its points or events, as a data set of its own."""
        return self.with_arrays({name: frozen(each[rows]) for name, each in self.columns().items()})

    def replaced(self, **attributes: Any) -> Self:
        """A copy with some attributes changed, which are taken as they are, unchecked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **attributes)
        return copy

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A cost cannot be changed. Make a new one with another {name}.")

    def __call__(self, *values: Any) -> float:
        """The cost at values in the order of ``names``. So ``iminuit.Minuit`` takes it as it is."""
        return float(value_at(self, values, 0)[0])

    def grad(self, *values: Any) -> Floats:
        """The gradient at values in the order of ``names``."""
        return value_at(self, values, 1)[1:]

    @property
    def ndata(self) -> float:
        """For iminuit: the number of measurements. Events count as infinitely many."""
        scope = Scope(self.names, self.bounds, {})
        expressions = [part.express(scope) for part in self.parts]
        unbinned = any(each.goodness == "nothing" for each in expressions)
        return np.inf if unbinned else sum(each.measurements for each in expressions)

    @property
    def _parameters(self) -> dict[str, BoundPair | None]:
        """Where iminuit looks for names and limits."""
        return {name: self.bounds.get(name) for name in self.names}

    def __add__(self, other: Cost) -> Cost:
        return Sum(self, other) if isinstance(other, Cost) else NotImplemented

    def __radd__(self, other: Any) -> Cost:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return printable(f"{type(self).__name__}({', '.join(self.names)})")


def _no_arrays(random: np.random.Generator, sets: int) -> Arrays:
    return {}


class Sum(Cost):
    """Several costs that share parameters by name."""

    summands: tuple[Cost, ...] = ()

    def __init__(self, *costs: Cost) -> None:
        self.__dict__["summands"] = tuple(each for cost in costs for each in cost.summands)
        if any(each.scales for cost in costs[1:] for each in cost.summands):
            require_same_scales((each.names, each.scales) for each in self.summands if each.scales)

    @cached_property
    def parts(self) -> tuple[Cost, ...]:
        return tuple(part for each in self.summands for part in each.parts)

    @property
    def models(self) -> tuple[Model, ...]:
        return tuple(model for part in self.parts for model in part.models)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts for name in part.names))

    @property
    def starts(self) -> Mapping[str, float]:
        return {name: value for part in self.parts[::-1] for name, value in part.starts.items()}

    @property
    def bounds(self) -> Mapping[str, BoundPair]:
        return {name: value for part in self.parts[::-1] for name, value in part.bounds.items()}

    def with_names(self, names: Sequence[str]) -> Cost:
        return Sum(*(part.with_names(names) for part in self.parts))

    def with_elements(self, shapes: Shapes) -> Cost:
        return Sum(*(part.with_elements(shapes) for part in self.parts))

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:
        for part in self.parts:
            part.check(values, free)

    def express(self, scope: Scope) -> Expression:
        return Expression([term for part in self.parts for term in part.express(scope).terms])

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.summands))
