"""Quadrature rules for one shape: chosen on numbers at some values, and checked at others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data.histogram_axes import Windows, bins_within, within
from talweg.data.inputs import Variables, frozen, map_variables, variable_list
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
    """Where shapes are integrated. Each window of a range of events is one bin, as is each gap."""

    edges: Floats
    floors: Floats
    """For each bin, the share of the whole below which its own integral need not be precise."""
    seeds: Floats
    """Points among the data, at which panels begin."""
    own_windows: Windows = ()
    """The `windows`, unless they are the whole range."""

    @property
    def windows(self) -> Windows:
        """Where shapes are normalised."""
        return self.own_windows or ((self.edges.item(0), self.edges.item(-1)),)

    @property
    def outside(self) -> Flags | None:
        """The bins beyond the windows, if there are any."""
        outside = self.own_windows and ~bins_within(self.edges, self.own_windows)
        return outside if np.any(outside) else None  # type: ignore[return-value]

    @property
    def skipped(self) -> Flags | None:
        """Those of them whose integrals nobody has asked for."""
        return None if (outside := self.outside) is None else outside & (self.floors >= 1)

    def as_one(self) -> Domain:
        """Without its bins."""
        edges = np.ravel(self.windows)
        return Domain(edges, np.ones(len(edges) - 1), self.seeds, self.own_windows)

    def covered(self) -> Domain:
        """For a shape whose far tails another shape covers."""
        return replace(self, floors=np.maximum(self.floors, 1e-30))

    def panels(self, seeds: Floats) -> Panels:
        return Panels.between(self.edges, self.floors, seeds, self.skipped)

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
        x = np.append(even, [each for each in values if self.edges[0] < each < self.edges[-1]])
        return x[within(x, self.own_windows)] if self.own_windows else x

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
    log_scales: Any = 0.0
    """The logarithm of each bin's own scale, which keeps a far tail from underflowing."""

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        model: Model,
        domain: Domain,
        solved: Solved | None,
        near: Mapping[str, float],
        kept: Sequence[Floats],
    ) -> FixedRule:
        """A rule with the ``kept`` cuts, which is precise at ``near`` if that has all values."""
        values, edges = model.vector(near) if model.is_known(near) else None, domain.edges
        segments = Segments(edges, len(solved.nodes) if solved else 0, domain.extent)
        places = solved(values) if solved and values is not None else np.zeros(0)
        # A parameter's value is where a narrow peak would be.
        seeds = np.append(domain.seeds, () if values is None else values)
        if solved:
            known = () if values is None else segments.in_t(np.setdiff1d(seeds, edges), places)
            edges, seeds = segments.edges_in_t, np.append(segments.even_cuts(), known)
        panels = Panels.between(
            edges, domain.floors, np.concatenate([seeds, *kept]), domain.skipped
        )
        rule = cls(model, panels, solved, segments)
        if values is None:
            return rule
        resolution = partial(segments.resolution, breakpoints=places) if solved else np.spacing
        try:
            panels, found = panels.refined(partial(rule._integrand, values, places), resolution)
        except NoIntegralError as problem:
            words, *at = problem.args
            x = segments.in_x(np.array(at), list(places))[0] if solved else at
            raise refusal(model, values, words, *x) from None
        return replace(rule, panels=panels, log_scales=_log_scales(found, panels))

    def _integrand(self, values: Floats, places: Floats, t: Floats) -> tuple[Floats, Floats | None]:
        x, slope = self.segments.in_x(t, list(places)) if self.solved else (t, 1.0)
        factor, exponent = shape_values(
            self.model, x, values, lambda rows: self.panels.rests_on(t[rows])
        )
        return factor * slope, exponent

    @np.errstate(all="ignore")
    def holds(self, named: Mapping[str, float]) -> bool:
        """Whether it integrates the shape precisely at these values."""
        probes = values = self.model.vector(named)
        places = self.solved(values) if self.solved else np.zeros(0)
        if self.solved:
            probes = self.segments.in_t(values, places)
            probes = probes[abs(probes - np.round(probes)) > 1e-9]
        try:
            found = self.panels.measure(partial(self._integrand, values, places), probes)
        except NoIntegralError:
            return False
        moved = abs(_log_scales(found, self.panels) - self.log_scales) * (self.panels.floors == 0)
        return bool((moved < 100 - _FAR_BELOW).all()) and self.panels.holds(found)


@dataclass(frozen=True)
class AdaptiveRule:
    """Panels that are graded toward the breakpoints and refined at each call."""

    model: Model
    located: Located
    panels: Panels
    """The panels that the smooth stretches needed at the first values. They save refinement."""

    @classmethod
    def of(cls, model: Model, domain: Domain, located: Located) -> AdaptiveRule:
        plain, near = domain.panels(domain.seeds), located.near
        try:
            cuts = cls(model, located, plain)._refined(near)[0].cuts
        except NoIntegralError as problem:
            raise refusal(model, near, *problem.args) from None
        graded = plain.graded(located(near), located.heights.span).cuts
        cuts = np.union1d(plain.cuts, np.setdiff1d(cuts, graded))
        return cls(model, located, replace(plain, cuts=cuts))

    @np.errstate(all="ignore")
    def _refined(self, values: Floats) -> tuple[Panels, ErrorEstimate]:
        seeded = np.union1d(self.panels.cuts, values.clip(*self.panels.cuts[[0, -1]]))
        places, span = self.located(values), self.located.heights.span
        panels = replace(self.panels, cuts=seeded).graded(places, span)
        return panels.refined(lambda x: (Call(self.model, x, len(x))(values), None))

    def __call__(self, values: Numbers) -> Floats:
        """The integral over each bin, or NaN if there is none."""
        try:
            return self._refined(np.array(values, float))[1].integrals
        except NoIntegralError:
            return np.full(len(self.panels.floors), np.nan)


def refusal(model: Model, values: Floats, words: str, *x: float) -> InputError:
    place = "".join(f" {(*model.variables, 'x')[0]} = {each:g}" for each in x)
    return InputError(
        f"The shape {model.label} {words}{place}, at {described(model, values)}. Give other start "
        "values or bounds, or a range in which it can be normalised."
    )


def _log_scales(found: ErrorEstimate, panels: Panels) -> Any:
    """Those of the bins far below the peak, if any such bin is filled, and otherwise 0."""
    if found.exponents is None:
        return 0.0
    below = found.exponents - found.exponents.max()
    is_far = below < _FAR_BELOW
    return below * is_far if is_far[panels.floors == 0].any() else 0.0


def shape_values(
    model: Model, x: Variables, values: Floats, needed: Callable[[Flags], Any] = np.any
) -> tuple[Floats, Floats | None]:
    """The shape at x; as a factor and an exponent if it under- or overflows where it matters.

    ``needed`` says whether the values at some of the points matter, however small they are.
    """
    count = len(variable_list(x)[0])
    plain = Call(model, x, count)(values)
    vanishing = abs(plain) < 1e-130
    matters = vanishing.any() and needed(vanishing)
    if 1e-130 < plain.max() < 1e130 and not matters:
        return plain, None
    scope = Scope(model.names, {}, {})
    node = scope.traced(
        model, map_variables(x, frozen), scope.graph.new_axis(count), scope.arguments(model)
    )
    factor, exponent = (None, None) if node is None else take_apart(node)
    if exponent is None:
        return plain, None
    wanted = [exponent.index, scope.graph.lift(1.0 if factor is None else factor).index]
    exponents, factors = (part + np.zeros(count) for part in evaluate(scope.graph, wanted, values))
    return factors, np.maximum(exponents, -1e300)


def described(model: Model, values: Floats) -> str:
    pairs = zip(model.names, values, strict=True)
    own = (f"{name}={value:g}" for name, value in pairs if not name.startswith(AREA))
    return ", ".join(own) or "any values"
