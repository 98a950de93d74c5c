"""Polynomial shapes of any degree."""

import math
import operator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.models.base import BoundPair, Model
from talweg.models.purity import Pure

HIGHEST_DEGREE = 30


def polynomial(degree: int) -> Model:
    """c0 + c1 x + ... up to ``degree``.

    As the shape of a histogram or of events it has no amplitude of its own, so c0 is 1 there.
    """
    return _Family.of("polynomial", degree, None)


def bernstein(degree: int, range: BoundPair | None = None) -> Model:
    """A polynomial in Bernstein's basis, with coefficients b0, b1, ... that cannot be negative.

    It is then nowhere negative on ``range``, which by default is that of the data. As the shape
    of a histogram or of events its coefficients are relative to b0, which is 1 there.
    """
    return _Family.of("bernstein", degree, range)


def chebyshev(degree: int, range: BoundPair | None = None) -> Model:
    """c0 + c1 T1 + ... in Chebyshev's polynomials on ``range``, by default that of the data.

    Its coefficients are far less correlated than those of `polynomial`. As the shape of a
    histogram or of events, c0 is 1.
    """
    return _Family.of("chebyshev", degree, range)


@dataclass(frozen=True)
class _Family(Pure):
    basis: str
    range: BoundPair | None
    monic: bool = False

    @staticmethod
    def of(basis: str, degree: int, range: BoundPair | None) -> Model:
        if not isinstance(degree, Integral) or not 0 <= degree <= HIGHEST_DEGREE:
            raise InputError(
                f"{basis}: degree must be a whole number from 0 to {HIGHEST_DEGREE}, not "
                f"{degree!r}."
            )
        powers, range = np.arange(degree + 1), range if range is None else (range[0], range[1])
        if basis != "bernstein":
            return Model(_Family(basis, range), tuple(f"c{k}" for k in powers), basis)
        names = tuple(f"b{k}" for k in powers)
        bounds = dict.fromkeys(names, (0.0, math.inf))
        return Model(_Family(basis, range), names, basis, bounds=bounds)

    def __call__(self, x: Any, *coefficients: Any) -> Any:
        coefficients = (1.0, *coefficients) if self.monic else coefficients
        if self.basis == "polynomial":
            return np.polyval(coefficients[::-1], x)
        low, high = self.range or (np.min(x), np.max(x))
        t, degree = (x - low) / (high - low), len(coefficients) - 1
        if self.basis == "chebyshev":
            return sum(map(operator.mul, coefficients, chebyshev_terms(2 * t - 1, degree + 1)))
        return sum(
            math.comb(degree, k) * coefficient * (t**k * (1 - t) ** (degree - k))
            for k, coefficient in enumerate(coefficients)
        )


def chebyshev_terms(u: Any, count: int) -> list[Any]:
    """The first polynomials of Chebyshev, T0(u) = 1, T1(u) = u, ..., of an array or a node."""
    terms, twice = [1.0, u], 2 * u
    while len(terms) < count:
        terms.append(twice * terms[-1] - terms[-2])
    return terms[:count]


def as_density(model: Model, range: BoundPair) -> Model:
    """A polynomial without its amplitude, on the range of the data; most others as they are."""
    family = model.function
    if on_range := getattr(family, "on_range", None):  # a convolution, which tabulates itself there
        return on_range(model, range)  # type: ignore[no-any-return]
    if not isinstance(family, _Family) or family.monic:
        return model
    if not math.isfinite(range[1] - range[0]):
        raise InputError(
            f"A {family.basis} shape has no finite integral over an infinite range. Give a finite "
            "range."
        )
    names, flat = model.names[1:], float(family.basis == "bernstein")
    bounds = {name: model.bounds[name] for name in names if name in model.bounds}
    function = _Family(family.basis, family.range or range, monic=True)
    return Model(function, names, model.label, dict.fromkeys(names, flat), bounds, guesses=True)
