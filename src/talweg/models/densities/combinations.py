"""Take a formula apart into the built-in shapes that it calls, so that each can be normalised."""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.graph.formula import ONE, Formula, Step, Steps, applied
from talweg.models.base import Model
from talweg.models.model import FormulaFunction, formula_model

AREA = "area "
"""How the name for a shape's area begins, as that of no other parameter can."""


@dataclass(frozen=True)
class Combination:
    """A formula that calls built-in shapes."""

    shapes: Mapping[str, Model]
    """Each call, under the name for its area."""
    scaled: Model
    """The formula with each call divided by the exponential of the parameter of that name."""
    coefficients: tuple[Formula, ...]
    """Each shape's coefficient, if the formula is a weighted sum of them, and otherwise none."""
    adds_to_one: bool
    """Whether the coefficients add to 1, so that each is its shape's share of the events."""


def combination(model: Model) -> Combination | None:
    """A formula taken apart, or None if normalising its built-in shapes would change nothing."""
    if model.integral or not model.is_formula or any(name.startswith(AREA) for name in model.names):
        return None
    return _taken_apart(model.function, model.label, model.given)


def terms_of(model: Model) -> list[Model]:
    """The shapes of a weighted sum, and any other model alone."""
    parts = combination(model)
    return list(parts.shapes.values()) if parts and parts.coefficients else [model]


def with_fractions(model: Model) -> Model:
    """The model with the bounds 0 and 1 for each parameter that is a shape's share of all."""
    parts = combination(model)
    if parts is None or not parts.adds_to_one:
        return model
    names = [
        name
        for each in parts.coefficients
        if len(each.steps) == 1
        for name in each.names
        if name in model.names
    ]
    return replace(model, bounds={**dict.fromkeys(names, (0.0, 1.0)), **model.bounds})


def part_of(function: FormulaFunction, given: Collection[str], steps: Steps, label: str) -> Model:
    """Some steps as a model of those variables of a formula that they use."""
    model = formula_model(Formula(steps), label, function.variables)
    return replace(model, given=tuple(name for name in model.variables if name in given))


def product_of(factors: Iterable[tuple[Formula, int]]) -> Steps:
    """The inverse of `Formula.factors`."""
    steps = ONE
    for each, sign in factors:
        is_first = steps is ONE and sign > 0
        operation = operator.mul if sign > 0 else operator.truediv
        steps = each.steps if is_first else applied(operation, steps, each.steps)
    return steps


@functools.lru_cache(256)
def _taken_apart(
    function: FormulaFunction, label: str, given: tuple[str, ...]
) -> Combination | None:
    calls: dict[str, Model] = {}
    observables = {*function.variables} - {*given}
    part = functools.partial(part_of, function, given)

    def named(operation: Any, arguments: list[Formula]) -> Steps | None:
        whole = Formula(applied(operation, *(each.steps for each in arguments)))
        name = f"{AREA}{len(calls)}"
        if isinstance(operation, Model) and observables & {*whole.names}:
            model = part(whole.steps, f"{operation.label} in {label}")
            calls[name] = replace(model, integral=_closed_form(operation, arguments, model))
            return (name,)
        is_product = operation in (operator.mul, operator.truediv)
        if is_product and (split := _product_of_shapes(whole, observables)):
            calls[name] = part(split[1], f"a product in {label}")
            return applied(operator.mul, split[0], (name,))
        return None

    outer = function.formula.rewritten(named)
    shapes = {name: calls[name] for name in outer.names if name in calls}
    terms = outer.coefficients(shapes) or {None: outer}
    is_sum = None not in terms and not any(observables & {*each.names} for each in terms.values())
    # A shape that is only a factor is normalised with the whole, unless it brings its integral.
    if not (
        _heights_matter(outer, shapes) or (is_sum and all(m.integral for m in shapes.values()))
    ):
        return None
    coefficients = tuple(terms[name] for name in shapes) if is_sum else ()
    steps: list[Any] = []
    for step in outer.steps:
        if isinstance(step, str) and step in shapes:
            inverse = applied(np.exp, applied(operator.neg, (step,)))
            steps += applied(operator.mul, shapes[step].function.formula.steps, inverse)  # type: ignore[attr-defined]
        else:
            steps.append(step)
    trials = {
        name: 2 * np.sin(np.arange(16.0) * (j + 1.1) + j)
        for j, name in enumerate((*function.names, *given))
    }
    with np.errstate(all="ignore"):
        adds_to_one = np.allclose(sum(each(trials) for each in coefficients), 1, rtol=0, atol=1e-12)
    return Combination(shapes, part(tuple(steps), label), coefficients, adds_to_one)


def _product_of_shapes(product: Formula, observables: set[str]) -> tuple[Steps, Steps] | None:
    """A product's factors without x and with x, if the latter are normalised as one shape.

    They are if they hold several built-in shapes, or one whose argument is no straight line in x
    and which therefore comes with a Jacobian.
    """
    factors = product.factors()
    with_x = [(each, sign) for each, sign in factors if observables & {*each.names}]
    called = [each for each, _ in with_x if any(map(_calls_shape, each.steps))]
    if not called or not all(_calls_shape(each.steps[-1]) for each in called):
        return None
    if len(called) == 1 and (len(with_x) == 1 or called[0].operands()[0].coefficients(observables)):
        return None
    others = [pair for pair in factors if not observables & {*pair[0].names}]
    return product_of(others), product_of(with_x)


def _calls_shape(step: Step) -> bool:
    return isinstance(step, tuple) and isinstance(step[0], Model)


def _heights_matter(outer: Formula, shapes: Mapping[str, Model]) -> bool:
    """Whether a shape is more than a factor of the whole, which normalising that would cancel."""
    matters = False

    def combine(function: Any, *operands: str) -> str:
        nonlocal matters
        if "shape" not in operands:
            return "other"
        is_cut = function is np.where and operands[0] != "shape" and "zero" in operands[1:]
        matters |= not (is_cut or function in (operator.mul, operator.truediv))
        return "shape"

    outer.folded(
        lambda steps: "shape" if steps[0] in shapes else "zero" if steps[0] == 0 else "other",
        combine,
    )
    return matters


def _closed_form(shape: Model, arguments: list[Formula], call: Model) -> _Integral | None:
    """A shape keeps its integral if it is called on a straight line in one observable."""
    x, *others = (name for name in call.variables if name not in call.given)
    line = arguments[0].coefficients({x})
    if (
        others
        or shape.integral is None
        or not line
        or any(x in each.names for each in arguments[1:])
    ):
        return None
    slope = None if len(arguments[0].steps) == 1 else line[x]
    return _Integral(shape.integral, tuple(arguments), slope, (*call.names, *call.given), x)


@dataclass(frozen=True, eq=False)
class _Integral:
    """The integral over x of one call of a shape, from the parameters of the formula."""

    integral: Callable[..., Any]
    arguments: tuple[Formula, ...]
    slope: Formula | None
    """The derivative of the first argument by x, unless that argument is x itself."""
    names: tuple[str, ...]
    x: str

    def __call__(self, low: Any, high: Any, *values: Any) -> Any:
        known = dict(zip(self.names, values, strict=True))
        first, *others = self.arguments
        parameters = [argument(known) for argument in others]
        if self.slope is None:
            return self.integral(low, high, *parameters)
        slope, a, b = self.slope(known), first(known | {self.x: low}), first(known | {self.x: high})
        ends = np.where(slope < 0, b, a), np.where(slope < 0, a, b)
        return self.integral(*ends, *parameters) / abs(slope)
