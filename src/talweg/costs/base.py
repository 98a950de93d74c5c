"""What every cost is: an immutable value that can write itself as a graph of -2 ln L."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.costs.expression import Expression as Expression
from talweg.costs.expression import Sandwich as Sandwich
from talweg.costs.expression import Term as Term
from talweg.data.events import EventList
from talweg.data.histogram import Histogram
from talweg.data.noise import NormalErrors
from talweg.data.points import Points
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Node
from talweg.models.model import Bounds, Model
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope
from talweg.spelling import printable

if TYPE_CHECKING:
    from talweg.costs.mixture import Mixture

Constructor = TypeVar("Constructor", bound=Callable[..., None])


class Cost(ABC):
    """A function of named parameters on the scale of -2 ln L. Costs add with ``+``."""

    points: Points | None = None
    """The observations, if they are values at points. ``models[0]`` predicts them."""

    histogram: Histogram | None = None
    """The observations, if they are counts in bins."""

    event_list: EventList | None = None
    """The observations, if they are single events."""

    mixture: "Mixture | None" = None
    """The normalised shapes and their yields, for bins and events."""

    noise: NormalErrors | None = None
    """The uncertainties and the loss, if the errors are normal."""

    kinks: Mapping[str, float] = {}
    """The factor a of each a * |parameter| in the cost."""

    inherited: tuple[str, ...] = ()
    """The parameters that came from an earlier result, and which other costs need not have."""

    derived: frozenset[str] = frozenset()
    """Those that were tied in that result, so that only what they were tied to is constrained."""

    scatter_unknown = False
    """Whether the data came without uncertainties."""

    is_penalty = False
    is_empty = False
    """Whether it was made of a measurement that saw no event."""

    errordef = 1.0
    """For iminuit: the rise of the cost at one standard deviation."""

    stack: Any = None
    """Its data sets, if the data make sense only as several. `refusal` then says why."""

    refusal = ""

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
    def bounds(self) -> Mapping[str, Bounds]:
        """The parameters' natural bounds."""
        return {name: value for model in self.models for name, value in model.bounds.items()}

    @property
    def parts(self) -> tuple["Cost", ...]:
        return (self,)

    def with_names(self, names: Sequence[str]) -> "Cost":
        """The cost with names for the ``*p`` of its models."""
        return self

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:  # noqa: B027
        """Raise `InputError` if the model is unfit for this cost, judged at some values."""

    def without_wall(self) -> "Cost | None":
        """The same without `Term.wall`, or None if these data cannot lead a fit to one."""
        return None

    def subsampled(self, rows: Integers) -> "Cost | None":
        """The same on some of its points, or None if those would not estimate the same values."""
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

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> "Cost | None":
        """The cost of data that equal their expectation (Asimov data), if it can be had."""
        return self if self.is_penalty else None

    def predict(self, values: Mapping[str, float]) -> Floats:
        """`Expression.expected` as numbers, of the shape (size,)."""
        scope = Scope(self.names, {}, values)
        expected = self.express(scope).expected
        assert expected is not None
        (column,) = evaluate(scope.graph, [expected.index], [values[name] for name in self.names])
        return column + np.zeros(self.size)  # type: ignore[no-any-return]

    def error_bars(self, expected: Floats) -> tuple[Floats | None, Floats | None]:
        """The bars in x and in y for a plot: (size,), or (2, size) for the lower and upper arms."""
        return None, None

    def approximate_errors(self) -> tuple[Floats, bool]:
        """Fixed errors (size,) with which weighted least squares approximates the cost, and
        whether they are true enough to judge its chi2. The search for start values uses them.
        """
        raise NotImplementedError

    def rebinned(self, edges: Floats) -> "Cost":
        """The cost of the same mixture, with the events or bins counted between ``edges``."""
        raise NotImplementedError

    def as_real(self) -> "Cost":
        """The equal cost on real data: all real parts, then all imaginary parts."""
        return self

    def with_fixed_errors(self, expected: Floats, scatter: float | None) -> "Cost":
        """The cost with relative errors fixed at their share of ``expected``, and with an unknown
        scatter taken as ``scatter``, if that is given. It is this cost if it has neither.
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

    def replaced(self, **attributes: Any) -> Self:
        """A copy with some attributes changed, which are taken as they are, unchecked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **attributes)
        return copy

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A cost cannot be changed. Make a new one with another {name}.")

    def __call__(self, *values: Any) -> float:
        """The cost at values in the order of ``names``. So ``iminuit.Minuit`` takes it as it is."""
        from talweg.costs.calling import value_and_slopes

        return float(value_and_slopes(self, values, 0)[0])

    def grad(self, *values: Any) -> Floats:
        """The gradient at values in the order of ``names``."""
        from talweg.costs.calling import value_and_slopes

        return value_and_slopes(self, values, 1)[1:]

    @property
    def ndata(self) -> float:
        """The number of measurements, from which iminuit finds the degrees of freedom."""
        from talweg.costs.calling import measurements

        return measurements(self)

    @property
    def _parameters(self) -> dict[str, Bounds | None]:
        """Where iminuit looks for names and limits."""
        return {name: self.bounds.get(name) for name in self.names}

    def __add__(self, other: "Cost") -> "Cost":
        return Sum(*self.parts, *other.parts) if isinstance(other, Cost) else NotImplemented

    def __radd__(self, other: Any) -> "Cost":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return printable(f"{type(self).__name__}({', '.join(self.names)})")


def stackable(constructor: Constructor) -> Constructor:
    """Let a cost keep data that it refuses as one data set, if they can be read as several.

    It then stands for the first of them, and only `fit_each` takes it.
    """

    @functools.wraps(constructor)
    def construct(cost: Cost, *positional: Any, **named: Any) -> None:
        try:
            constructor(cost, *positional, **named)
        except InputError as refusal:
            from talweg.costs.sets.reading import read_stack

            stack = read_stack(type(cost), positional, named)
            if stack is None:
                raise
            cost.__dict__.update(stack.template().__dict__, stack=stack, refusal=str(refusal))

    return cast(Constructor, construct)


class Sum(Cost):
    """Several costs that share parameters by name."""

    _parts: tuple[Cost, ...]

    def __init__(self, *parts: Cost) -> None:
        self.__dict__["_parts"] = parts

    @property
    def parts(self) -> tuple[Cost, ...]:
        return self._parts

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
    def bounds(self) -> Mapping[str, Bounds]:
        return {name: value for part in self.parts[::-1] for name, value in part.bounds.items()}

    def with_names(self, names: Sequence[str]) -> Cost:
        return Sum(*(part.with_names(names) for part in self.parts))

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:
        for part in self.parts:
            part.check(values, free)

    def express(self, scope: Scope) -> Expression:
        return Expression([term for part in self.parts for term in part.express(scope).terms])

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))
