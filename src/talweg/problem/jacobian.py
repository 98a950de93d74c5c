"""A `Quadratic` from the Jacobian: by BLAS for many parameters, by QR for a hard problem."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.expression import Term
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Node
from talweg.kernel.routine import BoundKernel, bind_nodes
from talweg.optimize.bounds import Bounds
from talweg.optimize.quadratic import Quadratic
lazy from talweg.kernel import sparse_jacobian

_EPSILON = float(np.finfo(float).eps)

# Rows that are factorised at once: a block that stays in the cache.
_BLOCK = 4096

# A choice, in standard deviations: far above the rounding of a gradient, and far below an error.
_STEP = 1e-4
_UNCOUPLED = 1e-14  # a choice: the correlation of two parameters that share no data


# A choice: with a larger share of elements that are not zero, BLAS beats a sparse product.
_SPARSE = 0.05


class SparseDerivatives:
    """The Jacobian and the gradient of some terms by ``count`` parameters, mostly in arrays."""

    def __init__(self, terms: Sequence[Term], count: int) -> None:
        self.terms, self.count = terms, count

    @classmethod
    def of(cls, terms: Sequence[Term], count: int) -> SparseDerivatives | None:
        roots = [term.value.index for term in terms]
        return cls(terms, count) if sparse_jacobian.suits(terms[0].value.graph, roots) else None

    @cached_property
    def _rows(self) -> tuple[Callable[[Floats], Any], BoundKernel]:
        graph, terms = self.terms[0].value.graph, [t for t in self.terms if t.inner is not None]
        algebra = Algebra(graph)
        inner, weights = (
            [
                algebra.spread(algebra.adopt(part) if type(part) is Node else part, axis)
                for part, axis in side
            ]
            for side in ([(t.inner, t.axis) for t in terms], [(t.weight, t.axis) for t in terms])
        )
        return sparse_jacobian.SparseJacobian(inner, self.count), bind_nodes(weights)

    @cached_property
    def _values(self) -> Callable[[Floats], Any]:
        algebra = Algebra(self.terms[0].value.graph)
        rows = [algebra.spread(algebra.adopt(term.value), term.axis) for term in self.terms]
        return sparse_jacobian.SparseJacobian(rows, self.count)

    def jacobian(self, point: Floats) -> Any:
        """As `jacobian`, and sparse if most of it is zero."""
        slopes, weights = self._rows
        found = slopes(point)
        roots = np.repeat(np.sqrt(weights.at(point)), np.diff(found.indptr))
        found.data = np.where(roots == 0, 0.0, roots * found.data)
        return found.T if found.nnz < _SPARSE * math.prod(found.shape) else found.T.toarray()

    def gradient(self, point: Floats) -> Floats:
        return self._values(point).sum(axis=0)  # type: ignore[no-any-return]


class Differentiable(Protocol):
    """As much of a `Problem` as its Jacobian needs."""

    free: tuple[str, ...]
    only_squares: bool
    bounds: Bounds

    @property
    def terms(self) -> list[Term]: ...

    @property
    def facts(self) -> dict[str, Any]: ...

    @property
    def sparsity(self) -> Flags | None: ...

    @property
    def sparse(self) -> SparseDerivatives | None: ...

    def form(self, name: str) -> BoundKernel: ...

    def opaque_functions(self) -> list[Any]: ...


def jacobian(problem: Differentiable, point: Floats) -> Floats:
    """J with a row for each free parameter; 2 J J' is the curvature of the terms with rows."""
    return _dense(_as_stored(problem, point))


def _dense(matrix: Any) -> Floats:
    return matrix if type(matrix) is np.ndarray else matrix.toarray()


def _gradient(problem: Differentiable, point: Floats) -> Floats:
    return (
        problem.sparse.gradient(point) if problem.sparse else problem.form("gradient").at(point)[1:]
    )


def _as_stored(problem: Differentiable, point: Floats) -> Any:
    """J as an array or as a sparse matrix."""
    if all(term.inner is None for term in problem.terms):
        return np.zeros((len(problem.free), 0))
    if problem.sparse:
        return problem.sparse.jacobian(point)
    elements = problem.form("blocks").at(point)
    if problem.sparsity is None:
        return elements.reshape(len(problem.free), -1)
    columns = np.zeros(problem.sparsity.shape)
    columns[problem.sparsity] = elements
    return columns


def precision(problem: Differentiable) -> float:
    """The singular value of the scaled Jacobian below which a direction counts as undetermined."""
    noise = max((function.precision for function in problem.opaque_functions()), default=0.0)
    return max(64 * _EPSILON * len(problem.free) ** 0.5, 10 * noise)


class ByJacobian:
    """Fills a `Quadratic` with the Gauss-Newton curvature, and if asked with its QR factor."""

    def __init__(self, problem: Differentiable, with_qr: bool) -> None:
        self.problem, self.with_qr = problem, with_qr

    def __call__(self, x: Floats, out: Floats) -> None:
        problem, k = self.problem, len(self.problem.free)
        if not self.with_qr:  # the sums form would have served
            problem.facts["calls"] = problem.facts.get("calls", 0) + 1
        columns, quadratic = _as_stored(problem, x), Quadratic(out, k)
        columns = _dense(columns) if self.with_qr else columns
        if problem.only_squares:
            residuals = problem.form("residuals").at(x)
            out[0] = residuals @ residuals
            quadratic.gradient[:] = 2 * (
                _precise_products(columns, residuals) if self.with_qr else columns @ residuals
            )
        elif problem.sparse:
            out[0], quadratic.gradient[:] = problem.form("value").at(x)[0], _gradient(problem, x)
        else:
            problem.form("gradient")(x, out)
        bare = any(term.inner is None and not term.straight for term in problem.terms)
        rest = problem.form("rest").at(x).reshape(k, k) if bare else np.zeros((k, k))
        quadratic.curvature[:] = 2 * _dense(columns @ columns.T) + rest
        quadratic.size[...] = problem.form("size").at(x)[0]
        if self.with_qr and np.isfinite(quadratic.without_qr().buffer[:-1]).all():
            quadratic.precision[...] = precision(problem)
            quadratic.qr_factor[:] = _qr_factor(columns, rest, precision(problem) ** 0.7)


class ByGradients:
    """A routine that fills a `Quadratic` with the Hessian, from differences of the exact gradient.

    With many parameters, that is done long before a kernel for all its elements would be compiled.
    """

    def __init__(self, problem: Differentiable) -> None:
        self.problem = problem

    def __call__(self, x: Floats, out: Floats) -> None:
        k, gradient = len(self.problem.free), partial(_gradient, self.problem)
        ByJacobian(self.problem, with_qr=False)(x, out)
        hessian = Quadratic(out, k).curvature
        lower, upper, kinks = self.problem.bounds
        with np.errstate(all="ignore"):
            scales = np.sqrt(hessian.diagonal())
            steps = np.maximum(_STEP / scales, 64 * np.spacing(abs(x[:k])))
            pattern = ~(abs(hessian) <= _UNCOUPLED * np.outer(scales, scales))
        steps = np.where(kinks > 0, np.minimum(steps, abs(x[:k]) / 2), steps)
        found, is_known = np.zeros((k, k)), np.zeros((k, k), bool)
        for group, seen in _uncoupled_groups(pattern, np.flatnonzero((scales > 0) & (steps > 0))):
            below, above = x.copy(), x.copy()
            below[group] = np.maximum(x[group] - steps[group], lower[group])
            above[group] = np.minimum(x[group] + steps[group], upper[group])
            change = gradient(above) - gradient(below)
            found[group], is_known[group] = seen * change / (above - below)[group, None], seen
        counts = 1 * is_known + is_known.T
        hessian[:] = np.where(counts, (found + found.T) / np.maximum(counts, 1), hessian)


def _uncoupled_groups(pattern: Flags, wanted: Integers) -> Iterator[tuple[Integers, Flags]]:
    """Parameters that can be moved together, and for each the elements of the gradient it moves.

    It is the greedy colouring of Curtis, Powell and Reid (1974). The most coupled go first, since
    by symmetry their elements need not be told apart again.
    """
    left, is_open = (
        wanted[np.argsort(-pattern[wanted].sum(axis=1))].tolist(),
        np.ones(len(pattern), bool),
    )
    while left:
        group, rest, taken = [], [], np.zeros(len(pattern), bool)
        for j in left:
            if (taken & pattern[j]).any():
                rest.append(j)
            else:
                group.append(j)
                taken |= pattern[j] & is_open
        yield np.array(group), pattern[group] & is_open
        is_open[group], left = False, rest


def _qr_factor(columns: Floats, rest: Floats, smallest: float) -> Floats:
    """The triangle R with R'R = 2 J J' + rest, without what is negative or noise in the rest."""
    factor = np.zeros_like(rest)
    if rest.any():
        scales = np.sqrt(abs(np.diagonal(rest)))
        scales[scales == 0] = 1.0
        values, vectors = np.linalg.eigh(rest / np.outer(scales, scales))
        factor = (vectors * np.sqrt(np.where(values > smallest, values, 0.0) / 2)).T * scales
    for first in range(0, columns.shape[1], _BLOCK):
        stacked = np.hstack([factor.T, columns[:, first : first + _BLOCK]]).T
        factor = np.asarray(np.linalg.qr(stacked, mode="r"))
    return factor * np.sqrt(2)  # type: ignore[no-any-return]


def _precise_products(columns: Floats, residuals: Floats) -> Floats:
    """J r, whose terms all but cancel at the minimum. Its rounding is what limits a QR solution.

    Both factors are split without error into a short head and a tail, so that the products of the
    heads add up exactly in any order (Ozaki, Ogita, Oishi and Rump, Numer. Algorithms 59, 2012).
    Only the products with a tail are rounded, and for a thousand rows they are 2**21 times smaller.
    """
    bits = (53 - len(residuals).bit_length()) // 2
    # J takes over the exponents of r, so that it is the largest term that sets the grid of heads.
    fractions, exponents = np.frexp(residuals)
    head = _head(fractions, bits)
    tail, powers = fractions - head, np.ldexp(abs(np.sign(fractions)), exponents)
    totals = []
    for group in np.array_split(columns, min(len(columns), 1 + columns.size // (16 * _BLOCK))):
        terms = group * powers
        heads = _head(terms, bits)
        totals.append(heads @ head + (heads @ tail + (terms - heads) @ fractions))
    return np.concatenate(totals)


def _head(rows: Floats, bits: int) -> Floats:
    """Each row, rounded to the grid on which its largest element has so many bits."""
    largest = abs(rows).max(axis=-1, keepdims=True)
    shift = np.ldexp(0.75, np.frexp(largest)[1] + 53 - bits)
    return (rows + shift) - shift  # type: ignore[no-any-return]
