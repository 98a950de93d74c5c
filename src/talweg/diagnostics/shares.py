"""The share of the events in each part of a shape that is written as a sum.

A function is normalised only as a whole, so its coefficients need not be those shares.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.estimate import Estimate, Note
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Node
from talweg.models.densities.combinations import combination
from talweg.models.densities.mixture import Mixture
from talweg.models.densities.normalisation import written_out
from talweg.models.model import Model
from talweg.models.scope import Scope
from talweg.starts.structure import addends

# A choice: the step of a difference, in standard deviations.
_STEP = 0.01


def share_notes(estimate: Estimate) -> Iterator[Note]:
    for mixture in filter(None, (part.mixture for part in estimate.problem.parts)):
        for shape in () if mixture.data.is_joint else mixture.shapes:
            parts = combination(shape)
            if shape.integral is None and not (parts and parts.adds_to_one):
                with suppress(Exception), np.errstate(all="ignore"):
                    yield from _note(estimate, mixture, shape)


def _note(estimate: Estimate, mixture: Mixture, shape: Model) -> Iterator[Note]:
    problem = estimate.problem
    model, values = written_out(shape, mixture.domain, estimate.values)

    def traces(names: Sequence[str]) -> bool:
        return bool(_terms(model, values, names, mixture.domain.seeds))

    # A function that calls scipy.stats can still be traced in the coefficients of those calls.
    traced = model.names if traces(model.names) else [n for n in model.names if traces([n])]
    terms = _terms(model, values, traced, mixture.domain.seeds)
    if len(terms) < 2:
        return

    def shares_at(move: Floats) -> Floats:
        point = estimate.point.copy()
        point[: len(move)] += move
        known = problem.values(point)
        x, weights = mixture.panels_at(known).nodes_and_weights()
        known = dict(written_out(shape, mixture.domain, known)[1])
        nodes = _terms(model, known, traced, x)
        rows = evaluate(
            nodes[0].graph, [node.index for node in nodes], [known[name] for name in traced]
        )
        areas = np.array([np.sum(weights * row) for row in rows])
        return areas / areas.sum()  # type: ignore[no-any-return]

    covariance = estimate.free_covariance.matrix
    shares = shares_at(np.zeros(len(covariance)))
    if not (shares >= 0).all():  # a difference, such as a falling line, has no parts
        return
    errors = np.sqrt(covariance.diagonal())
    gradients = np.zeros((len(errors), len(shares)))
    for j in np.flatnonzero(errors):
        step = _STEP * errors[j]
        step *= 1 if estimate.point[j] + step < problem.bounds.upper[j] else -1
        gradients[j] = (shares_at(step * np.eye(len(errors))[j]) - shares) / step
    rows = zip(shares, estimate.free_covariance.errors(gradients.T), terms, strict=True)
    described = [
        f"{100 * share:.3g} ± {100 * error:.2g} % in part {j} ({_names(term, traced, shape)})"
        for j, (share, error, term) in enumerate(rows, 1)
    ]
    message = (
        f"The shape {shape.label} is a sum, whose coefficients need not be shares of its events. "
        f"Those are {'; '.join(described)}."
    )
    yield Note("shares", shape.names, message)


def _terms(
    model: Model, values: Mapping[str, float], traced: Sequence[str], x: Floats
) -> list[Node]:
    """What a model adds up, as a function of the ``traced`` parameters. Empty if it is opaque."""

    def function(x: Any, *given: Any) -> Any:
        known = {**values, **dict(zip(traced, given, strict=True))}
        return model.function(x, *(known[name] for name in model.names))

    scope = Scope(traced, {}, values)
    graph, partly = scope.graph, Model(function, tuple(traced), model.label)
    top = scope.traced(partly, x, graph.new_axis(len(x)), scope.arguments(partly))
    if top is None:
        return []
    while top.operation in ("multiply", "divide"):  # a common factor changes no share
        first, second = top.arguments
        if second.axis and (first.axis or top.operation == "divide"):
            break
        top = first if first.axis else second
    return [Node(graph, index) * factor for index, factor in addends(graph, top.index).items()]


def _names(term: Node, traced: Sequence[str], shape: Model) -> str:
    entries = map(term.graph.entries.__getitem__, term.graph.ancestors([term.index]))
    names = {traced[entry[1]] for entry in entries if entry[0] == "parameter"}
    return ", ".join(name for name in shape.names if name in names) or "no parameter"
