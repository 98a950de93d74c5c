"""What is known or wished of the parameters beside the data."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Arrays, Cost, Experiment
from talweg.costs.expression import Expression, Term
from talweg.data import inputs
from talweg.data.matrices import cholesky
from talweg.elements import Shapes, expanded
from talweg.errors import InputError, unknown_name
from talweg.graph.nodes import Node
from talweg.graph.tape import SCALAR
from talweg.models.base import Model
from talweg.models.model import as_model
from talweg.models.scope import Call, Scope

_MOST_LISTED = 12  # a choice


class _OnNames(Cost):
    """A cost that has no model, only the names of some parameters."""

    _names: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self._names


class Prior(_OnNames):
    """Gaussian constraints: ``Prior(tau=(mean, sigma))`` adds ((tau - mean) / sigma)^2.

    ``Prior(result)`` takes the parameters that an earlier fit determined, with their
    correlations. Each constraint counts as one measurement.
    """

    means: Floats
    factor: Floats
    """The lower Cholesky factor of their covariance."""

    def __init__(self, result: Any = None, /, **constraints: tuple[float, float]) -> None:
        if isinstance(result, Mapping):
            result, constraints = None, {**result, **constraints}
        constraints = {
            element: pair
            for name in constraints
            for element, pair in _pairs(name, constraints[name])
        }
        inherited, means, earlier = _determined(result)
        if not inherited and not constraints:
            raise InputError("Prior is empty. Write Prior(tau=(mean, sigma)) or Prior(result).")
        factor = np.zeros((len(inherited) + len(constraints),) * 2)
        factor[: len(inherited), : len(inherited)] = earlier
        for j, (name, pair) in enumerate(constraints.items(), len(inherited)):
            means.append(inputs.as_number(pair[0], f"Prior: the mean of {name}"))
            factor[j, j] = inputs.as_number(pair[1], f"Prior: the sigma of {name}")
            if factor[j, j] <= 0:
                raise InputError(
                    f"Prior: the sigma of {name} is {factor[j, j]:g}. Make it positive, or fix "
                    "the parameter with fixed=."
                )
        varying = [name for name in result.names if result.errors[name]] if inherited else []
        derived = frozenset(name for name in varying if name not in (*result.free, *constraints))
        self.__dict__.update(
            _names=(*inherited, *constraints), inherited=inherited, derived=derived
        )
        self.__dict__.update(means=inputs.frozen(means), factor=inputs.frozen(factor))

    @property
    def starts(self) -> Mapping[str, float]:
        return dict(zip(self.names, self.means.tolist(), strict=True))

    @property
    def priors(self) -> Mapping[str, tuple[float, float]]:  # type: ignore[override]
        pairs = zip(self.means.tolist(), np.linalg.norm(self.factor, axis=1).tolist(), strict=True)
        return dict(zip(self.names, pairs, strict=True))

    @property
    def description(self) -> str:
        return f"Gaussian constraint on {_listed(self.names)}"

    def with_elements(self, shapes: Shapes) -> Cost:
        """Each element of an array gets its constraint, on its own."""
        rows = np.repeat(range(len(self.names)), [len(expanded([n], shapes)) for n in self.names])
        factor = self.factor[np.ix_(rows, rows)] * (
            (rows[:, None] != rows) | np.eye(len(rows), dtype=bool)
        )
        means, names = inputs.frozen(self.means[rows]), expanded(self.names, shapes)
        return self.replaced(_names=names, means=means, factor=inputs.frozen(factor))

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        return self.replaced(means=inputs.frozen([values[name] for name in self.names]))

    def variance_shares(
        self,
        expression: Expression,
        sensitivities: Sequence[Floats],
        column: Callable[[Node], Floats],
    ) -> dict[str, Floats]:
        shares: dict[str, Floats] = {}
        for j, rows in enumerate(sensitivities):
            label = "earlier fit" if j < len(self.inherited) else f"prior on {self.names[j]}"
            shares[label] = shares.get(label, 0.0) + rows[:, 0] ** 2
        return shares

    def structure(self, arrays: list[Floats]) -> Hashable:
        return self.names, self.inherited, self.means.tobytes(), self.factor.tobytes()

    def express(self, scope: Scope) -> Expression:
        number = scope.graph.number
        means = {f"mean {j}": number(mean) for j, mean in enumerate(self.means)}
        pulls: list[Node] = []
        for i, (name, mean) in enumerate(zip(self.names, means.values(), strict=True)):
            residual = scope.parameters[name] - mean
            for j in range(i if i < len(self.inherited) else 0):
                residual = residual - number(self.factor[i, j]) * pulls[j]
            pulls.append(residual / number(self.factor[i, i]))
        return Expression([Term.square(SCALAR, pull) for pull in pulls], len(pulls), observed=means)

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        """The earlier measurements are drawn too. Kept fixed, they would narrow the pulls."""
        return Experiment(self, 1, partial(self._draw, np.array([truth[n] for n in self.names])))

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        return Experiment(self, 1, partial(self._draw, self.means))

    def _draw(self, centre: Floats, random: np.random.Generator, sets: int) -> Arrays:
        means = centre[:, None] + self.factor @ random.standard_normal((sets, len(centre))).T
        return {f"mean {j}": row for j, row in enumerate(means)}

    def with_arrays(self, arrays: Arrays) -> Cost:
        return self.replaced(means=inputs.frozen(np.ravel(list(arrays.values()))))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= _MOST_LISTED else [*names[:2], "...", names[-1]])


def _pairs(name: str, pair: Any) -> Iterable[tuple[str, Any]]:
    """The mean and the sigma under a name, or for arrays of them under that of each element."""
    try:
        sides = [np.asarray(pair[j], object) for j in range(len(pair))]  # a set has no order
        means, sigmas = np.broadcast_arrays(*sides)
    except TypeError, ValueError, LookupError:
        raise InputError(
            f"Prior: {name} is {pair!r:.60}. Give a pair: {name}=(mean, sigma)."
        ) from None
    names = expanded([name], {name: means.shape} if means.ndim else {})
    return zip(names, zip(means.flat, sigmas.flat, strict=True), strict=True)


def _determined(result: Any) -> tuple[tuple[str, ...], list[float], Floats]:
    """The free parameters that a result determined, their values, and their Cholesky factor."""
    if result is None:
        return (), [], np.zeros((0, 0))
    if not hasattr(result, "covariance"):
        raise InputError(
            "Prior takes the result of a fit or pairs such as tau=(mean, sigma), not "
            f"{type(result).__name__}."
        )
    kept = [
        j
        for j, name in enumerate(result.names)
        if name in result.free and 0 < result.errors[name] < np.inf
    ]
    names = tuple(result.names[j] for j in kept)
    covariance = np.array(result.covariance)[np.ix_(kept, kept)]
    try:
        factor = np.tril(cholesky(covariance)) if kept else covariance
    except InputError:
        raise InputError(
            "Prior: in that result a constraint leaves some combination of the parameters no "
            "uncertainty. Take the prior from the fit without it, and constrain the new fit."
        ) from None
    return names, [result.values[name] for name in names], factor


class _Penalty(_OnNames):
    is_penalty = True
    alpha: float
    fewest = 1

    def __init__(self, alpha: float, names: str | Sequence[str]) -> None:
        kind = type(self).__name__
        strength = inputs.as_number(alpha, f"{kind}: alpha")
        listed = (names,) if isinstance(names, str) else tuple(names)
        if strength < 0:
            raise InputError(f"{kind}: alpha is {strength:g}. It cannot be negative.")
        self.__dict__.update(alpha=strength, _names=listed)
        if len(listed) != 1:  # one name may be that of an array
            self.check({}, ())

    def check(self, values: Mapping[str, float], free: Sequence[str]) -> None:
        if len(set(self.names)) < max(len(self.names), self.fewest):
            raise InputError(
                f"{type(self).__name__} needs the names of {self.fewest} or more different "
                f"parameters, or of an array parameter outside a global fit, and got {self.names}."
            )

    def with_elements(self, shapes: Shapes) -> Cost:
        return self.replaced(_names=expanded(self.names, shapes))

    @property
    def description(self) -> str:
        return f"{type(self).__name__} penalty of {self.alpha:g} on {_listed(self.names)}"

    def structure(self, arrays: list[Floats]) -> Hashable:
        return type(self), self.alpha, self.names

    def _squares(self, scope: Scope, quantities: Sequence[Node]) -> Expression:
        root = scope.graph.number(self.alpha**0.5)
        return Expression([Term.square(SCALAR, root * each) for each in quantities], 0, "penalty")


class Ridge(_Penalty):
    """alpha * sum(theta^2) over the named parameters, which draws them toward zero."""

    def express(self, scope: Scope) -> Expression:
        return self._squares(scope, [scope.parameters[name] for name in self.names])


class Smoothness(_Penalty):
    """alpha * sum((second differences)^2) of the named parameters, in the order given.

    If all of them are arrays, the differences are taken within each, along each of its axes.
    """

    fewest = 3
    _lines: tuple[tuple[str, ...], ...] = ()

    def with_elements(self, shapes: Shapes) -> Cost:
        cost = super().with_elements(shapes)
        if not shapes.keys() >= set(self.names):
            return cost
        lines = [
            tuple(line)
            for name in self.names
            for axis, length in enumerate(shapes[name])
            for line in np.reshape(expanded([name], shapes), shapes[name])
            .swapaxes(axis, -1)
            .reshape(-1, length)
            .tolist()
            if length >= self.fewest
        ]
        if not lines:
            raise InputError(f"Smoothness needs {self.fewest} or more elements along an axis.")
        return cost.replaced(_lines=tuple(lines))

    def structure(self, arrays: list[Floats]) -> Hashable:
        return super().structure(arrays), self._lines

    def express(self, scope: Scope) -> Expression:
        lines = [[scope.parameters[name] for name in line] for line in self._lines or [self.names]]
        triples = (each for p in lines for each in zip(p, p[1:], p[2:], strict=False))
        return self._squares(scope, [a - 2 * b + c for a, b, c in triples])


class Lasso(_Penalty):
    """alpha * sum(|theta|) over the named parameters, which sets the weak ones to exactly zero."""

    @property
    def kinks(self) -> Mapping[str, float]:  # type: ignore[override]
        return dict.fromkeys(self.names, self.alpha)

    def express(self, scope: Scope) -> Expression:
        for name in self.names:
            if name not in scope.free and scope.parameters[name].varies:
                raise InputError(
                    f"Lasso: {name} is tied. Penalise the parameters that it is tied to."
                )
        alpha = scope.graph.number(self.alpha)
        sizes = [abs(scope.parameters[name]) for name in self.names]
        terms = [Term(SCALAR, alpha * sum(sizes[1:], sizes[0]), straight=True)]
        return Expression(terms, 0, "penalty")


class Custom(Cost):
    """Your own function or formula of named parameters.

    ``kind`` says what it returns: ``"chi2"`` (or -2 ln L), or ``"nll"`` for -ln L. The errors
    depend on it, so there is no default.
    """

    model: Model
    kind: str

    def __init__(self, function: Callable[..., Any] | str, kind: str) -> None:
        if kind not in ("chi2", "nll"):
            raise unknown_name(kind, ["chi2", "nll"], "kind", "Custom")
        self.__dict__.update(model=as_model(function, (), "Custom: function"), kind=kind)

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,)

    def with_models(self, models: Sequence[Model]) -> Cost:
        return self.replaced(model=models[0])

    @property
    def description(self) -> str:
        return f"Custom cost {self.model.label}"

    def structure(self, arrays: list[Floats]) -> Hashable:
        return self.model.fingerprint(), self.kind

    def express(self, scope: Scope) -> Expression:
        value = scope.scalar(self.model, floor=1.0)
        return Expression([Term(SCALAR, 2 * value if self.kind == "nll" else value)], 0, "nothing")

    def explain(self, values: Mapping[str, float]) -> str | None:
        with np.errstate(all="ignore"):
            value = Call(self.model, None, 1)(self.model.vector(values))[0]
        return None if np.isfinite(value) else f"{self.model.label} gives {value}"
