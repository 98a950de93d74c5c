"""A trace gives what the real call gives, or else it ends."""

import contextlib
import functools
import math

import numpy as np
import pytest
from graph.running import called, compiled, traced
from numpy.polynomial import polynomial
from scipy import special, stats

from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph
from talweg.graph.tape import MOST_NODES
from talweg.graph.tracing import trace

X = np.array([-2.5, -1.0, -0.25, 0.0, 0.5, 1.0, 1.75, 3.0, 4.5, 6.0, 7.25])
POINTS = [(1.3, 0.7), (-0.6, 2.0)]
TEMPLATE, WHOLE = np.cos(X), np.arange(len(X))


def in_place_seen_by_alias(x, a, b):
    y = a * x
    alias = y
    y += b
    y //= 0.5
    return alias


def in_place_not_seen_by_copy(x, a, b):
    y = a * x
    copies = [y.copy(), +y, y**1, np.copy(y), y.astype(float), y.flatten(), np.conj(y)]
    views = [y.ravel(), y.real, y.astype(float, copy=False)]
    y *= b
    return sum(copies) + 10 * sum(views)


def scalar_in_place(x, a, b):
    alias = a
    a += b
    return a * x + alias


def writes_its_argument(x, a, b):
    x -= x[0]
    x /= x.max()
    x *= a
    return x + b


def mask_in_place(x, a, b):
    inside = x > a
    alias = inside
    inside &= x < 5 * b
    return alias * a


def accumulates_in_real_array(x, a, b):
    y = np.zeros(len(x))
    for k in (1, 2):
        y += a * np.cos(k * b * x)
    return y


def out_is_a_node(x, a, b):
    y = a * x
    np.exp(y, out=y)
    flags = np.empty_like(x)
    np.greater(x, b, out=flags)
    return y + (flags + flags)


def masked_assignment(x, a, b):
    y = np.zeros_like(x)
    late = x > b
    y[late] = a * np.sqrt(x[late] - b)
    y[~late] = b * x[~late]
    y[x < -1] += a
    y[0] = 7.0
    return y


def masked_by_data(x, a, b):
    y = np.full_like(x, b)
    early = TEMPLATE > 0
    y[early] = a * (x[early] - x[early].mean()) * TEMPLATE[early]
    y[x > 4] *= TEMPLATE[x > 4]
    return y


def selection_is_a_copy(x, a, b):
    y, late = a * x, x > b
    part = y[late]
    y *= 2
    part += 1
    y[late] = y[late] * part
    return y


def assigns_everything(x, a, b):
    y = np.empty_like(x)
    y[:] = a * x + b
    return y


def asks_for_types(x, a, b):
    return a * x if isinstance(x, np.ndarray) and np.isscalar(b) and isinstance(a, float) else b


TRACED = {
    "a scalar": lambda x, a, b: a * b,
    "a constant": lambda x, a, b: 2,
    "closure": lambda x, a, b: TEMPLATE * a + list(TEMPLATE) * np.ones_like(x) * b + WHOLE,
    "data": lambda x, a, b: a * (x - x.mean()) / np.ptp(x) + b * np.interp(x, [0, 5], [1, 2]),
    "data as array": lambda x, a, b: a * np.asarray(x) + np.cumsum(x)[::-1] * b + len(x),
    "data in a branch": lambda x, a, b: a * x if x[0] < 0 and (x < 9).all() else b * x,
    "product of masks": lambda x, a, b: a * ((x > 0) * (x > b) * True),
    "counted masks": lambda x, a, b: 1 * (x > 0) + (x > b) + (x > a) ** 1 + (x > 1).astype(float),
    "mask of masks": lambda x, a, b: a * (np.where(x > 1, x > b, x < a) * np.maximum(x > 0, x > a)),
    "logic": lambda x, a, b: (~(x > a) ^ abs(x > b) | np.logical_not(x)) * b,
    "steps": lambda x, a, b: x // a + x % b + np.floor(x * a) + np.heaviside(x, b) + np.sign(x - a),
    "signed zeros": lambda x, a, b: np.arctan2(0.0, -b * b) + np.arctan2(-0.0, -b * b) * 2 + x,
    "limits": lambda x, a, b: np.clip(x, a, 3 * b) + (a * x).clip(max=b) + np.fmin(np.log(x), b),
    "powers": lambda x, a, b: x**3 + (x * a) ** -2 + abs(x) ** 2.5 + 2**a + math.e**x + b**x + x**0,
    "special": lambda x, a, b: special.exprel(a * x) + special.dawsn(b * x) + special.exp10(a),
    "whole floats": lambda x, a, b: np.full_like(np.where(x > 0, 1.0, 0.0), a) + np.fmod(x, b),
    "sinc": lambda x, a, b: np.sinc(a * x) + np.logaddexp(a, b * x) + np.i0(b * x),
    "angles": lambda x, a, b: np.deg2rad(a * x) + np.degrees(b) + np.copysign(a, x),
    "not numbers": lambda x, a, b: np.nan_to_num(np.log(a * x), neginf=-9) + np.isfinite(b / x),
    "select": lambda x, a, b: np.select([x < a, x < 3 * b], [a * x, b], default=x),
    "piecewise": lambda x, a, b: np.piecewise(x, [x < a, x > 4], [lambda t: b * t, a, np.exp]),
    "polyval": lambda x, a, b: np.polyval([a, 2, b], x) + np.polyval([a, b], TEMPLATE),
    "polynomial": lambda x, a, b: polynomial.polyval(x, [a, 2, b]) + polynomial.polyval(a, [1, 2]),
    "array of parameters": lambda x, a, b: np.exp(np.array([a, b]) * 2)[1] * x + np.sum([a, b]),
    "dot of parameters": lambda x, a, b: np.dot([a, b], [2.0, 3.0]) * x + np.prod((a, b)),
    "list of columns": lambda x, a, b: np.sum([a * x, np.exp(b * x), x], axis=0),
    "product of columns": lambda x, a, b: np.prod([a * x, x + b], axis=0) + sum([a * x, b]),
    "where option": lambda x, a, b: np.divide(a, x, out=np.zeros_like(x), where=x != 0) + b.item(),
    **{
        model.__name__: model
        for model in (
            in_place_seen_by_alias,
            in_place_not_seen_by_copy,
            scalar_in_place,
            writes_its_argument,
            mask_in_place,
            accumulates_in_real_array,
            out_is_a_node,
            masked_assignment,
            masked_by_data,
            selection_is_a_copy,
            assigns_everything,
            asks_for_types,
        )
    },
}


@pytest.mark.parametrize("name", TRACED)
def test_a_trace_gives_what_the_call_gives(name):
    model = TRACED[name]
    node = traced(model, X, 2)
    for point in POINTS:
        expected = called(model, X, point)
        np.testing.assert_allclose(compiled(model, X, point), expected, rtol=1e-13)
        value = evaluate(node.graph, [node.index], point)[0]
        np.testing.assert_allclose(np.broadcast_to(value, len(X)), expected, rtol=1e-13)


def swallowing(attempt):
    def model(x, a, b):
        with contextlib.suppress(Exception):
            return attempt(x, a) * x
        return b * x

    return model


def view_misses_a_write(x, a, b):
    view = x[:]
    x *= a
    return view + b


def array_misses_a_write(x, a, b):
    same = np.asarray(x)
    x += a
    return same * b


def writes_through_a_view(x, a, b):
    x[2:][0] = 5.0
    return a * x


def real_array_read_by_alias(x, a, b):
    y = alias = np.zeros(len(x))
    y += a * x
    return y + np.where(alias > 0, 1.0, 0.0) * b


def out_is_a_real_array(x, a, b):
    buffer = np.zeros(len(x))
    np.multiply(a, x, out=buffer)
    return np.nan_to_num(buffer * 2)


def real_array_written_in_part(x, a, b):
    y = np.zeros(len(x))
    y[x > 0] = a * x[x > 0]
    return y


def assigns_to_integers(x, a, b):
    y = np.where(x > 0, 1, 0)
    y[x > 2] = a
    return y


def scatters(x, a, b):
    np.add.at(x, [0, 0], 1.0)
    return a * x


def mixes_masks(x, a, b):
    y = np.zeros_like(x)
    y[x > 4] = a * x[x < 0]
    return y


def reduces_a_selection(x, a, b):
    y = np.zeros_like(x)
    y[x > b] = x[x > b] - x[x > b].min()
    return y


ENDINGS = {
    "if": lambda x, a: 1.0 if a > 0 else 2.0,
    "max": lambda x, a: max(a, 0.0),
    "float": lambda x, a: float(a),
    "int": lambda x, a: int(a),
    "complex": lambda x, a: complex(a, 1).real,
    "round": lambda x, a: round(a),
    "divmod": lambda x, a: divmod(a, 1)[0],
    "format": lambda x, a: float(f"{a:.3f}"),
    "cache": lambda x, a: functools.cache(np.exp)(a),
    "math": lambda x, a: math.exp(a),
    "asarray of a scalar": lambda x, a: np.asarray(a) * 2,
    "asarray of a column": lambda x, a: np.asarray(a * x),
    "array of floats": lambda x, a: np.array([a, a], dtype=float)[0],
    "single precision": lambda x, a: (a * x).astype(np.float32),
    "single precision by name": lambda x, a: np.float32(a),
    "single precision by option": lambda x, a: np.exp(a * x, dtype=np.float32),
    "sum of a whole list": lambda x, a: np.sum([a * x, x]),
    "sum along rows": lambda x, a: np.sum([a * x, x], axis=1)[0],
    "stats": lambda x, a: stats.norm.pdf(x, a),
    "no rule": lambda x, a: special.zeta(2, a * x),
    "masked array": lambda x, a: a * x * np.ma.masked_less(TEMPLATE, 0),
    "integer reciprocal": lambda x, a: np.reciprocal((x > a) + 1),
    "like integers": lambda x, a: np.full_like((x > a) * WHOLE, 0.5),
    "bits": lambda x, a: ((x > a) * 3) & 1,
    "sum of two truths": lambda x, a: (a > 0) + (a > 1),
    "a namesake": lambda x, a: np.frompyfunc(math.exp, 1, 1)(a),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_what_must_end_a_trace_does_even_if_the_exception_is_swallowed(name):
    assert traced(lambda x, a, b: ENDINGS[name](x, a) * b, X, 2) is None
    assert traced(swallowing(ENDINGS[name]), X, 2) is None


@pytest.mark.parametrize(
    "model",
    [
        view_misses_a_write,
        array_misses_a_write,
        writes_through_a_view,
        real_array_read_by_alias,
        out_is_a_real_array,
        real_array_written_in_part,
        assigns_to_integers,
        scatters,
        mixes_masks,
        reduces_a_selection,
    ],
)
def test_a_write_that_a_graph_cannot_follow_ends_the_trace(model):
    assert np.isfinite(called(model, X, POINTS[0])).all()
    assert traced(model, X, 2) is None


@pytest.mark.parametrize("returned", [None, "text", np.ones(3), np.ones((len(X), 2)), 1j])
def test_a_result_that_is_no_column_is_opaque(returned):
    assert traced(lambda x, a: returned, X, 1) is None


def test_a_parameter_returned_as_an_array_is_opaque():
    assert traced(lambda x, a: np.asarray(a), X, 1) is None


def test_a_trace_that_is_too_long_is_opaque():
    def model(x, a):
        for _ in range(MOST_NODES + 1):
            x = x * a
        return x

    assert traced(model, X, 1) is None


def test_a_node_kept_from_another_trace_is_refused():
    kept = []

    def model(x, a):
        kept.append(a * x)
        return kept[0] + a

    assert traced(model, X, 1) is not None
    assert traced(model, X, 1) is None


def test_the_callers_nodes_and_arrays_are_left_alone():
    graph, buffer = Graph(), np.zeros(len(X))
    x = graph.column(X.copy(), graph.new_axis(len(X)))
    parameters = graph.parameter(0), graph.parameter(1)
    trace(graph, x.axis, lambda v, *p: writes_its_argument(v["x"][0], *p), {"x": (x,)}, *parameters)
    before = list(graph.entries)
    assert (
        trace(graph, x.axis, lambda x, a, b: np.add(x, 3 * a, out=buffer), x, *parameters) is None
    )
    np.testing.assert_array_equal(x.value, X)
    assert not buffer.any()
    assert graph.entries == before


def test_an_array_is_read_when_it_is_used():
    def model(x, a):
        weights = np.ones(len(x))
        first = a * weights
        weights *= 3
        return first + a * weights

    np.testing.assert_array_equal(compiled(model, X, [2.0]), 8.0)


def test_a_mask_works_on_a_single_row():
    for x in (-1.0, 5.0):
        expected = called(selection_is_a_copy, [x], POINTS[0])
        np.testing.assert_allclose(compiled(selection_is_a_copy, [x], POINTS[0]), expected)
