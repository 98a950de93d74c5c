"""Quadrature rules for one shape: chosen on numbers at some values, and checked at others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data.inputs import frozen
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.logarithms import take_apart
from talweg.models.base import Model
from talweg.models.densities.breakpoints import Heights, Located, Solved
from talweg.models.densities.combinations import AREA
from talweg.models.densities.quadrature import ErrorEstimate, NoIntegralError, Panels
from talweg.models.densities.segments import Segments
from talweg.models.scope import Call, Numbers, Scope

# A bin this far below the peak, in the logarithm, is integrated on a scale of its own.
_FAR_BELOW = -300.0


@dataclass(frozen=True)
class Domain:
    """Where shapes are integrated. A range of events is one bin."""

    edges: Floats
    floors: Floats
    """See `Panels.floors`."""
    seeds: Floats
    """Points among the data, at which panels begin."""

    @property
    def extent(self) -> tuple[float, float]:
        """The ends of the range, an endless one being taken well beyond the data."""
        low, high = self.seeds.min(), self.seeds.max()
        margin = 4 * (high - low or abs(low) or 1.0)
        ends = self.edges[[0, -1]]
        low, high = np.where(np.isinf(ends), (low - margin, high + margin), ends).tolist()
        return low, high

    def probes(self, values: Iterable[float] = ()) -> Floats:
        """Points all over the data, and at any parameters' ``values``, where a dip would be."""
        known = np.concatenate([self.edges, self.seeds])
        known = np.sort(known[np.isfinite(known)])
        even = np.interp(np.linspace(1e-9, len(known) - 1 - 1e-9, 41), np.arange(len(known)), known)
        return np.append(even, [each for each in values if self.edges[0] < each < self.edges[-1]])

    def heights(self, model: Model) -> Heights:
        return Heights(model, self.seeds, *self.extent)

    def located(self, model: Model, values: Floats) -> Located | None:
        """The breakpoints of a shape whose graph does not show them."""
        cuts = np.unique(np.concatenate([self.seeds, self.extent]))
        return Located.of(self.heights(model), values, cuts)


@dataclass(frozen=True)
class FixedRule:
    """Fixed panels: in x, or with ``solved`` breakpoints in the variable t of the ``segments``."""

    model: Model
    panels: Panels
    solved: Solved | None
    segments: Segments
    lifts: Floats | None = None
    """The logarithm of each bin's own scale, if any needs one."""

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        model: Model,
        domain: Domain,
        solved: Solved | None,
        near: Mapping[str, float],
        kept: Sequence[Floats],
    ) -> "FixedRule":
        """With the ``kept`` cuts, and precise at ``near`` if that has all the values."""
        values, edges, seeds = vector(model, near), domain.edges, [domain.seeds]
        segments = Segments(edges, len(solved.nodes) if solved else 0, domain.extent)
        if values is not None:
            seeds.append(values)  # a parameter's value is where a narrow peak would be
        if solved:
            edges, places, seeds = (
                segments.edges_in_t,
                np.concatenate(seeds),
                [segments.even_cuts()],
            )
            if values is not None:
                seeds.append(segments.in_t(np.setdiff1d(places, domain.edges), solved(values)))
        rule = cls(
            model,
            Panels.between(edges, domain.floors, np.concatenate([*seeds, *kept])),
            solved,
            segments,
        )
        if values is None:
            return rule
        places = solved(values) if solved else np.zeros(0)
        try:
            panels, found = rule.panels.refined(
                partial(rule._integrand, values, places),
                partial(segments.resolution, breakpoints=places) if solved else np.spacing,
            )
        except NoIntegralError as problem:
            words, *at = problem.args
            x = segments.in_x(np.array(at), list(places))[0] if solved else at
            raise _refusal(model, near, words, *x) from None
        return replace(rule, panels=panels, lifts=_lifts(found, panels))

    def _integrand(self, values: Floats, places: Floats, t: Floats) -> tuple[Floats, Floats | None]:
        x, slope = self.segments.in_x(t, list(places)) if self.solved else (t, 1.0)
        factor, exponent = shape_values(
            self.model, x, values, lambda rows: self.panels.rests_on(t[rows])
        )
        return factor * slope, exponent

    @np.errstate(all="ignore")
    def holds(self, named: Mapping[str, float]) -> bool:
        """Whether it integrates the shape precisely at these values."""
        values = np.array([named[name] for name in self.model.names])
        places = self.solved(values) if self.solved else np.zeros(0)
        probes = self.segments.in_t(values, places) if self.solved else values
        probes = probes[abs(probes - np.round(probes)) > 1e-9] if self.solved else probes
        try:
            found = self.panels.measure(partial(self._integrand, values, places), probes)
        except NoIntegralError:
            return False
        now, before = (
            0.0 if lifts is None else lifts for lifts in (_lifts(found, self.panels), self.lifts)
        )
        in_range = (
            abs(np.where(self.panels.floors == 0, now - before, 0.0)) < 100 - _FAR_BELOW
        ).all()
        return bool(in_range) and self.panels.holds(found)


@dataclass(frozen=True)
class AdaptiveRule:
    """Panels that are graded toward the breakpoints and refined at each call."""

    model: Model
    located: Located
    panels: Panels
    """What the smooth stretches needed at the first values, which saves rounds of refinement."""

    @classmethod
    def of(cls, model: Model, domain: Domain, located: Located) -> "AdaptiveRule":
        plain, near = Panels.between(domain.edges, domain.floors, domain.seeds), located.near
        try:
            cuts = cls(model, located, plain)._refined(near)[0].cuts
        except NoIntegralError as problem:
            raise _refusal(
                model, dict(zip(model.names, near, strict=True)), *problem.args
            ) from None
        cuts = np.union1d(
            plain.cuts, np.setdiff1d(cuts, plain.graded(located(near), located.heights.span).cuts)
        )
        return cls(model, located, replace(plain, cuts=cuts))

    @np.errstate(all="ignore")
    def _refined(self, values: Floats) -> tuple[Panels, ErrorEstimate]:
        seeded = np.union1d(self.panels.cuts, values.clip(*self.panels.cuts[[0, -1]]))
        panels = replace(self.panels, cuts=seeded).graded(
            self.located(values), self.located.heights.span
        )
        return panels.refined(lambda x: (Call(self.model, x, len(x))(values), None))

    def __call__(self, values: Numbers) -> Floats:
        """The integral over each bin, or NaN if there is none."""
        try:
            return self._refined(np.array(values, float))[1].integrals
        except NoIntegralError:
            return np.full(len(self.panels.floors), np.nan)


def _refusal(model: Model, values: Mapping[str, float], words: str, *x: float) -> InputError:
    place = "".join(f" x = {each:g}" for each in x)
    return InputError(
        f"The shape {model.label} {words}{place}, at {described(model, values)}. Give other start "
        "values or bounds, or a range in which it can be normalised."
    )


def vector(model: Model, values: Mapping[str, float]) -> Floats | None:
    """The values of a model's parameters in their order, if all are known."""
    known = all(name in values for name in model.names)
    return np.array([values[name] for name in model.names], float) if known else None


def _lifts(found: ErrorEstimate, panels: Panels) -> Floats | None:
    if found.exponents is None:
        return None
    below = found.exponents - found.exponents.max()
    return (
        np.where(below < _FAR_BELOW, below, 0.0)
        if (below[panels.floors == 0] < _FAR_BELOW).any()
        else None
    )


def shape_values(
    model: Model, x: Floats, values: Floats, needed: Callable[[Flags], bool] = np.any
) -> tuple[Floats, Floats | None]:
    """The shape at x; as a factor and an exponent if it under- or overflows where it matters.

    ``needed`` says whether the values at some of the points matter, however small they are.
    """
    plain = Call(model, x, len(x))(values)
    vanishing = abs(plain) < 1e-130
    matters = vanishing.any() and needed(vanishing)
    if 1e-130 < plain.max() < 1e130 and not matters:
        return plain, None
    scope = Scope(model.names, {}, {})
    node = scope.traced(model, frozen(x), scope.graph.new_axis(len(x)), scope.arguments(model))
    factor, exponent = (None, None) if node is None else take_apart(node)
    if exponent is None:
        return plain, None
    parts = evaluate(
        scope.graph,
        [exponent.index, scope.graph.lift(1.0 if factor is None else factor).index],
        values,
    )
    return parts[1] + np.zeros(len(x)), np.maximum(parts[0], -1e300) + np.zeros(len(x))


def described(model: Model, values: Mapping[str, float]) -> str:
    own = [name for name in model.names if not name.startswith(AREA)]
    return ", ".join(f"{name}={values[name]:g}" for name in own) or "any values"
