"""Write a cost and its constraints on one graph, and read off what kind of problem it is."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.costs.base import Expression
from talweg.costs.expression import Accuracy
from talweg.errors import InputError
from talweg.graph.nodes import Node
from talweg.models.model import UNBOUNDED
from talweg.models.scope import Scope
from talweg.optimize.bounds import Bounds
from talweg.problem.setup import Setup


class Written(NamedTuple):
    """A cost and its constraints on one graph."""

    scope: Scope
    expressions: list[Expression]
    conditions: list[Node]
    updates: list[Node]
    """The next value of each lagged input, and then the change that these make."""


def write(setup: Setup, scope: Scope) -> Written:
    parts = setup.cost.parts
    for name, value in setup.fixed.items():
        scope.parameters[name] = scope.graph.number(value)
    for name, rule in setup.tied.items():
        scope.parameters[name] = scope.scalar(rule)
    with_data = [part for part in parts if not part.is_penalty]
    if len(with_data) > 1 and any(part.scatter_unknown for part in with_data):
        scope.shares_of_parameters = _shares_of_parameters(setup)
    expressions = [part.express(scope) for part in parts]
    conditions = [scope.scalar(model) for model, _ in setup.constraints]
    updates = [each.updated for each in scope.lagged]
    if updates:
        updates.append(sum(map(abs, scope.changes), scope.graph.constant(0.0)))
    return Written(scope, expressions, conditions, updates)


def facts_of(setup: Setup, written: Written) -> dict[str, Any]:
    """The attributes of a problem that follow from its graph."""
    scope, expressions = written[:2]
    terms = [term for each in expressions for term in each.terms]
    goodness = tuple([each.goodness for each in expressions])
    bounds = lower, upper, kinks = Bounds(*np.zeros((3, len(setup.free))))
    lower[:], upper[:] = UNBOUNDED
    for j, name in enumerate(setup.free if setup.bounds or len(expressions) > 1 else ()):
        lower[j], upper[j] = setup.bounds.get(name, UNBOUNDED)
        kinks[j] = sum(part.kinks.get(name, 0.0) for part in setup.cost.parts)
    inner = sum(term.inner is not None for term in terms)
    squares = sum(term.inner is not None and term.value.operation == "square" for term in terms)
    penalties = [j for j, part in enumerate(setup.cost.parts) if part.is_penalty]
    checks = [each.is_accurate for each in expressions if each.is_accurate]
    checks += [Accuracy((scope.is_accurate,), False)] if scope.graph.doubts else []
    sandwiched = any(term.sandwich or term.meat is not None for term in terms)
    extras = penalties, checks, sandwiched, scope.lagged, scope.opaque, setup.constraints
    in_y = all(not part.size or (part.noise and not part.noise.xerr) for part in setup.cost.parts)
    return {
        **({} if setup.constraints else {"conditions": []}),
        "measurements": sum([each.measurements for each in expressions]),
        "is_counted": all(
            part.size or each.measurements
            for part, each in zip(setup.cost.parts, expressions, strict=True)
        ),
        "goodness": goodness,
        "scaled_afterwards": "squares" in goodness,
        "only_squares": squares == len(terms),
        "two_curvatures": any(term.exact_errors for term in terms),
        "sandwiched": sandwiched,
        "is_opaque": bool(scope.opaque),
        "is_analytic": any(part.channels for part in setup.cost.parts),
        "inputs": len(setup.free) + len(scope.lagged),
        "_firsts": [each.first for each in scope.lagged],
        "bounds": bounds,
        "limits": tuple(each for each in scope.graph.limits.values() if each[0] < len(setup.free)),
        "runs": {},
        "penalties": penalties,
        "is_plain": squares == len(terms) and in_y and not any(extras),
        "_may_be_linear": squares == inner > 0 and (squares == len(terms) or kinks.any()),
        "checks": checks,
    }


def guarded(
    setup: Setup, limits: Iterable[tuple[int, bool, float]], near: Mapping[str, float]
) -> Setup:
    """With the bounds beyond which a model raises. A start there must still meet its exception."""
    bounds = dict(setup.bounds)
    for j, is_upper, limit in limits:
        low, high = bounds.get(name := setup.free[j], UNBOUNDED)
        low, high = (low, min(high, limit)) if is_upper else (max(low, limit), high)
        if low < high and all(
            low <= each[name] <= high for each in (near, setup.starts) if name in each
        ):
            bounds[name] = low, high
    return replace(setup, bounds=bounds)


def _shares_of_parameters(setup: Setup) -> dict[str, float]:
    """Each free parameter takes one degree of freedom, evenly from the data sets that have it."""
    users = Counter[str]()
    for part in setup.cost.parts:
        own = [name for name in part.names if name in setup.free and part.size]
        if part.scatter_unknown and part.size <= len(own):
            raise InputError(
                f"{part!r} has {part.size} points, too few to tell its own scatter beside the "
                "other costs. Give it yerr."
            )
        users.update(own)
    return {name: 1 / count for name, count in users.items()}
