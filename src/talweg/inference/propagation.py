"""Carry the covariance of the parameters over to a function of them, or to the model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.costs.base import Cost
from talweg.data import inputs
from talweg.data.points import Unpaired
from talweg.elements import Parameters, Shapes, split
from talweg.errors import InputError, unknown_name
from talweg.fitting.estimate import Estimate
from talweg.graph.logarithms import scaled_sum
from talweg.graph.nodes import Graph, Node
from talweg.inference.staleness import require_unchanged
from talweg.kernel.routine import bind_nodes
from talweg.models.given import AsGiven, as_given, plain
from talweg.models.model import BoundPair, Model, as_model
from talweg.models.outputs import OtherX
from talweg.models.scope import Call, Scope
from talweg.models.x_derivatives import is_pointwise
from talweg.problem.setup import in_elements
lazy from talweg.data.quantities import on_scale


def of_parameters(
    function: Callable[..., Any] | str, values: Mapping[str, float], shapes: Shapes, place: str
) -> Model:
    """A formula or function as a model of the fit's parameters. Other arguments keep defaults."""
    model = in_elements(as_model(function, (), f"{place}: the function"), shapes)
    for name in model.names:
        if name not in values and name not in model.starts:
            raise unknown_name(name, values, "parameter", place)
    names = tuple(name for name in model.names if name in values)

    def with_defaults(x: None, *given: Any) -> Any:
        known = {**model.starts, **dict(zip(names, given, strict=True))}
        return model.function(x, *(known[name] for name in model.names))

    return model if names == model.names else Model(with_defaults, names, model.label)


def value_and_error(estimate: Estimate, function: Callable[..., Any] | str) -> tuple[float, float]:
    """Of a function of named parameters, to first order."""
    setup, moving = estimate.problem.setup, estimate.gradients.any(axis=1)
    value, gradient = value_and_gradient(function, estimate.values, setup.bounds, setup.shapes)
    by_free = gradient[None, moving] @ estimate.gradients[moving]
    return value, float(estimate.free_covariance.errors(by_free)[0])


def value_and_gradient(
    function: Callable[..., Any] | str,
    values: Mapping[str, float],
    bounds: Mapping[str, BoundPair],
    shapes: Shapes,
) -> tuple[float, Floats]:
    """A function of named parameters, and its gradient by all of them."""
    model = of_parameters(function, values, shapes, "propagate")
    scope = Scope(tuple(values), bounds, values)
    value, gradient = _with_gradient(
        scope.scalar(model), len(values), np.array(list(values.values()))
    )
    return float(value[0]), np.where(np.isnan(value), np.nan, gradient[0])


def propagate_arrays(
    function: Callable[..., Any] | str, values: Parameters, errors: Parameters
) -> tuple[float, Floats]:
    """A function of scalars, elements and whole arrays, and its gradient by all elements.

    It takes central differences over a thousandth of each error. An element without a finite
    error is moved by that much of its size, which only has to show whether it matters.
    """
    model = as_model(function, (), "propagate: the function")
    for name in model.names:
        if name not in values and name not in model.starts:
            raise unknown_name(name, values, "parameter", "propagate")
    flat, sizes = (np.hstack([*each.values(), []]) for each in (values, errors))
    steps = 1e-3 * np.where(np.isfinite(sizes), sizes, abs(flat) + 1)
    ends = np.cumsum([np.size(entry) for entry in values.values()])
    spans = dict(zip(values, np.split(np.arange(len(flat)), ends[:-1]), strict=True))
    places = {
        name: spans[array][slice(None) if np.ndim(values[name]) else index or 0]
        for name in model.names
        for array, index in [split(name)]
        if name in values
    }

    def called() -> float:
        given = (flat[places[n]] if n in places else model.starts[n] for n in model.names)
        if np.size(found := model.function(None, *given)) != 1:
            raise InputError(
                f"propagate: {model.label} gives {np.size(found):,} numbers. Name elements, as in "
                "a[0], or let a function return one number."
            )
        return float(np.ravel(found)[0])

    gradient = np.zeros(len(flat))
    with np.errstate(all="ignore"):
        value = called()
        for j in np.unique(np.hstack([*places.values(), []]).astype(int)).tolist():
            middle, heights = flat[j], []
            for sign in (1, -1):
                flat[j] = middle + sign * steps[j]
                heights.append(called())
            flat[j], gradient[j] = middle, (heights[0] - heights[1]) / (2 * steps[j] or 1.0)
    return value, gradient


def _with_gradient(node: Node, count: int, point: Floats) -> tuple[Floats, Floats]:
    routine = bind_nodes([node], 1, count)
    for index, item in node.graph.data.items():
        if node.graph.entries[index][0] == "function":
            item.use_best_differences()
    rows = routine.at(point).reshape(count + 1, -1)
    return rows[0], rows[1:].T


def data_part(estimate: Estimate, part: int | None, place: str) -> int:
    """The position of the cost that holds the data, which must be named if several do."""
    parts = estimate.problem.parts
    choices = [j for j, each in enumerate(parts) if each.size]
    if part is None and len(choices) == 1:
        return choices[0]
    if not choices:
        raise InputError(
            f"{place}: this fit has no model of data. Use propagate for a function of its "
            "parameters."
        )
    if part not in choices:
        listed = "; ".join(f"part={j} for {parts[j]!r}" for j in choices)
        raise InputError(f"{place}: say which cost you mean: {listed}.")
    return part


def predict(estimate: Estimate, x: Any, position: int) -> tuple[Any, Any]:
    """The model and its standard deviation at x. For shapes, the density times the yields."""
    problem, part = estimate.problem, estimate.problem.parts[position]
    x = on_scale(part.scales, x) if part.scales else x
    if part.channels:
        raise InputError(
            "A workspace has no x to predict at. For its bins, use workspace.yields(result.values)."
        )
    if mixture := part.mixture:
        require_unchanged(estimate)
        row, shape = mixture.read_points(x)
        scope = Scope(problem.setup.names, problem.setup.bounds, estimate.values)
        axis = scope.graph.new_axis(len(inputs.variable_list(row)[0]))
        density = scaled_sum(mixture.components(scope, row, axis)[0]).relative_to()
        values, gradients = by_names(estimate, scope.graph.spread(density, axis))
    elif part.points and part.points.unpaired:
        return _predict_output(estimate, part, part.points.unpaired, x)
    else:
        assert part.points
        variables, shape = _like(part.points.x, x)
        if part.points.y.dtype.kind == "c":
            function = plain(part.models[0]).function
            (real, by_real), (imaginary, by_imaginary) = (
                _predict_anew(estimate, part, lambda *a, take=take: take(function(*a)), variables)
                for take in (np.real, np.imag)
            )
            errors = estimate.free_covariance.errors(
                by_real
            ) + 1j * estimate.free_covariance.errors(by_imaginary)
            return _shaped(real + 1j * imaginary, shape), _shaped(errors, shape)
        values, gradients = _predict_curve(estimate, position, variables)
    return _shaped(values, shape), _shaped(estimate.free_covariance.errors(gradients), shape)


def _predict_output(estimate: Estimate, part: Cost, fitted: Unpaired, x: Any) -> tuple[Any, Any]:
    """The whole output at another x. Curves along x are computed as in `_predict_anew`."""
    require_unchanged(estimate)
    model, new = plain(part.models[0]), inputs.map_variables(x, lambda v: inputs.as_array(v, "x"))
    arguments = model.vector(estimate.values)

    def at(x: Any) -> tuple[Any, Any]:
        output = np.asarray(model.function(OtherX(x), *arguments))
        setup, errors = estimate.problem.setup, []
        for take in (np.real, np.imag)[: 1 + np.iscomplexobj(output)]:
            flat = replace(model, function=lambda _, *p, f=take: f(model.function(OtherX(x), *p)))
            scope = Scope(setup.names, setup.bounds, estimate.values)
            axis, call = scope.graph.new_axis(output.size), Call(flat, None, output.size)
            node = scope.opaque_column(flat, call.borrowed, axis, scope.arguments(flat))
            errors.append(estimate.free_covariance.errors(by_names(estimate, node)[1]))
        error = errors[0] + 1j * errors[1] if errors[1:] else errors[0]
        return output, error.reshape(output.shape)

    if not fitted.layouts():
        return at(new)
    (merged,), old_rows, new_rows = _merged([fitted.x], [np.ravel(new)])
    before = np.asarray(model.function(OtherX(fitted.x), *arguments))
    with suppress(IndexError, ValueError):  # as from a model that holds an array as long as x
        found = at(merged)
        for shape, axis in fitted.layouts():
            curves = [each.reshape(*shape[:axis], -1, *shape[axis + 1 :]) for each in found]
            if _is_as_before(curves[0].take(old_rows, axis), before.reshape(shape)):
                values, errors = (each.take(new_rows.reshape(new.shape), axis) for each in curves)
                return (values, errors) if before.ndim > 1 else (values.ravel(), errors.ravel())
    raise _known_where_fitted(model)


def _shaped(row: Any, shape: tuple[int, ...]) -> Any:
    """An array like the x that was given, or a number for a number."""
    return row[: int(np.prod(shape))].reshape(shape) if shape else row.item()


def by_names(estimate: Estimate, node: Node) -> tuple[Floats, Floats]:
    """For a node on a graph whose parameters are all the names, the gradient by the free ones."""
    values, gradients = _with_gradient(
        node, len(estimate.values), np.array(list(estimate.values.values()))
    )
    moving = estimate.gradients.any(axis=1)
    return values, gradients[:, moving] @ estimate.gradients[moving]


def _like(fitted: inputs.Variables, x: Any) -> tuple[list[Any], tuple[int, ...]]:
    """New points as a row for each variable, and the shape in which they were given."""
    count = len(inputs.variable_list(fitted))
    if isinstance(fitted, dict) and hasattr(x, "keys") and getattr(x, "ndim", 2) > 1:
        if missing := [name for name in fitted if name not in x]:
            raise InputError(
                f"predict: x lacks the variable {missing[0]}. Give {', '.join(fitted)}."
            )
        given = [x[name] for name in fitted]
    else:
        single = count == 1 and (isinstance(fitted, dict) or np.ndim(fitted) == 1)
        given = [x] if single else list(x) if np.iterable(x) else []
    if len(given) != count:
        raise InputError(
            f"predict: the model has {count} variables. Give x in the same form as to the fit."
        )
    arrays = np.broadcast_arrays(*(inputs.as_exact(values, "x") for values in given))
    rows = [inputs.frozen(np.resize(array, max(array.size, 1))) for array in arrays]
    return rows, np.broadcast_shapes(*map(np.shape, given))


def _predict_curve(estimate: Estimate, position: int, new: list[Any]) -> tuple[Floats, Floats]:
    """A curve's values (n,) and gradients (n, k) at new points.

    If possible they come from the fit's own graph, which keeps x.mean() and closures as they were.
    """
    problem, expression = estimate.problem, estimate.problem.expressions[position]
    part, expected, axis = problem.parts[position], expression.expected, expression.terms[0].axis
    assert part.points
    assert expected is not None
    seen, fitted = _points_seen(part)
    same = all(np.array_equal(a[fitted], b) for a, b in zip(seen, new, strict=True))
    columns = {
        index: inputs.frozen(row.astype(float, copy=False))
        for index, values in problem.graph.data.items()
        for given, row in zip(inputs.variable_list(part.points.x), new, strict=True)
        if values is given
    }
    if not same and not is_pointwise(expected, [Node(problem.graph, index) for index in columns]):
        return _predict_anew(estimate, part, plain(part.models[0]).function, new)
    graph = Graph()
    graph.continue_from(problem.graph)
    graph.data.update(columns)
    graph.lengths[axis] = len(new[0])
    return _with_gradient(
        graph.spread(Node(graph, expected.index), axis), len(problem.free), estimate.point
    )


def _points_seen(part: Cost) -> tuple[list[Any], Any]:
    """The variables at the points that the model was called on, and the fitted ones among them."""
    assert part.points
    given = part.models[0].function
    if type(given) is not AsGiven:
        return inputs.variable_list(part.points.x), slice(None)
    shown = given.views[0].shown
    fitted = slice(None) if given.fitted is None else given.fitted[shown]
    return [values[shown] for values in given.variables], fitted


def _predict_anew(
    estimate: Estimate, part: Cost, function: Callable[..., Any], new: list[Any]
) -> tuple[Floats, Floats]:
    """A curve's values and gradients, from a call on the new points and the old ones together.

    So an integration starts where it did in the fit. And if the old points no longer get their
    old values, the model is not a function of x alone, which would give a wrong curve.
    """
    require_unchanged(estimate)
    model, points = Model(function, part.models[0].names, part.models[0].label), part.points
    assert points
    arguments = [estimate.values[name] for name in model.names]

    def on(variables: list[Any]) -> tuple[Model, inputs.Variables, int]:
        floats = [inputs.frozen(values.astype(float, copy=False)) for values in variables]
        x = inputs.in_form_of(points.x, floats)
        return as_given(model, variables, None), x, len(floats[0])

    part.predict(estimate.values)  # a fit that followed a plan has yet to choose the points
    old, fitted = _points_seen(part)
    merged, old_rows, new_rows = _merged(old, new)
    before = Call(*on(old))(arguments)[fitted]
    merged_model, x, length = on(merged)
    scope = Scope(estimate.problem.setup.names, estimate.problem.setup.bounds, estimate.values)
    axis = scope.graph.new_axis(length)
    try:
        node = scope.graph.spread(scope.apply(merged_model, x, axis), axis)
        values, gradients = by_names(estimate, node)
    except Exception as error:
        raise _known_where_fitted(model) from error
    if not _is_as_before(values[old_rows[fitted]], before):
        raise _known_where_fitted(model)
    return values[new_rows], gradients[new_rows]


def _is_as_before(values: Floats, before: Floats) -> bool:
    slack = 2e-3 * abs(np.ptp(before)) + 1e-9 * abs(before).max()
    return np.allclose(values, before, rtol=0, atol=slack)


def _known_where_fitted(model: Model) -> InputError:
    return InputError(
        f"predict: {model.label} depends on the whole array x, holds an array as long as the data, "
        "or fails at these x, so it is known at the fitted points only. Pass those, or make such "
        "arrays variables in x."
    )


def _merged(old: list[Any], new: list[Any]) -> tuple[list[Any], Integers, Integers]:
    """The distinct points of both in order, and where the old and the new ones stand there."""
    count = len(old[0])
    if all(map(np.array_equal, old, new)):
        return old, np.arange(count), np.arange(count)
    joined = [
        np.concatenate([a, inputs.converted_exactly(b, a.dtype) if a.dtype.kind != "f" else b])
        for a, b in zip(old, new, strict=True)
    ]
    ranks = [np.unique(values, return_inverse=True)[1] for values in joined]  # types may differ
    _, firsts, places = np.unique(ranks, axis=1, return_index=True, return_inverse=True)
    places = places.reshape(-1)
    return [values[firsts] for values in joined], places[:count], places[count:]
