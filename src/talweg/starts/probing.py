"""Learn by a few calls what the graph would have told of an opaque model.

The model is called on a variable and parameters of order 1, where nearly every model is alive.
There its slopes show its symmetries: a position makes up for a shift of x, and a parameter with
the unit of x to the power d makes up for a stretch by changing d times as fast.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import Variables, variable_list
from talweg.models.model import UNBOUNDED, Model
from talweg.models.scope import Call
from talweg.problem.setup import Setup
from talweg.starts.roles import Role

_STEP = 2e-3
# Shares of a change that may be noise, for a model in single precision or behind a solver.
_STRAIGHT, _SYMMETRIC = 1e-5, 3e-3
_PROBE_POINTS = 96


@dataclass
class Anatomy:
    """Of the free parameters of one model, by name."""

    linear: set[str] = field(default_factory=set)
    pieces: list[frozenset[str]] = field(default_factory=list)
    """The nonlinear parameters that go with each linear one."""
    roles: dict[str, Role] = field(default_factory=dict)


@dataclass
class _Probe:
    """A model at one point, on variables of our own."""

    model: Model
    like: Variables
    x: Floats
    values: Mapping[str, float]
    normalised: bool

    @cached_property
    def centre(self) -> Floats:
        return self.at({})

    def at(self, changed: Mapping[str, float], x: Floats | None = None) -> Floats:
        rows, like = self.x if x is None else x, self.like
        variables: Variables = rows if isinstance(like, np.ndarray) and like.ndim > 1 else rows[0]
        if isinstance(like, dict | tuple):
            variables = (
                tuple(rows) if isinstance(like, tuple) else dict(zip(like, rows, strict=True))
            )
        values = [changed.get(name, self.values[name]) for name in self.model.names]
        try:
            return Call(self.model, variables, rows.shape[1])(values)
        except Exception:
            return np.full(rows.shape[1], np.nan)

    def times(self, factors: Mapping[str, float]) -> Floats:
        return self.at({name: self.values[name] * factor for name, factor in factors.items()})

    def interact(self, a: str, b: str, moved: Mapping[str, Floats], factor: float) -> bool:
        """Whether the effect of one parameter depends on the other."""
        both = self.times({a: factor, b: factor}) - moved[a] - moved[b] + self.centre
        return not _norm(both) <= _STRAIGHT * _norm(moved[a] - self.centre)


def _norm(column: Floats) -> float:
    return math.sqrt(column @ column)


def examine(model: Model, x: Variables, setup: Setup, normalised: bool = False) -> Anatomy:
    """What can be learnt of a model. A trial at which it is dead or refuses teaches nothing."""
    random, real = np.random.default_rng(0), np.array(variable_list(x))
    names = [name for name in dict.fromkeys(model.names) if name in setup.free]
    low, high = real.min(axis=1, keepdims=True), real.max(axis=1, keepdims=True)
    even = [
        np.linspace(0.3, 4.0, _PROBE_POINTS),
        *random.uniform(0.3, 4.0, (len(real) - 1, _PROBE_POINTS)),
    ]
    places = [
        np.array(even),
        np.array(even) + 3.0,  # beyond all the parameters, for a threshold or a pole
        np.array(even) / 8,
        0.3 + 3.7 * (real - low) / np.where(high > low, high - low, 1.0),
        real,
    ]
    for attempt in range(3 * len(places)):
        place = places[attempt % len(places)]
        values = {name: _tame(random, setup, name, place is real) for name in setup.free}
        probe = _Probe(model, x, place, setup.completed(values), normalised)
        if not np.isfinite(probe.centre).all():
            continue
        factor = min((_room(setup, name, values[name]) for name in names), default=0.0) + 1
        moved = {name: probe.times({name: factor}) for name in names}
        if all(_norm(moved[name] - probe.centre) > 1e-7 * _norm(probe.centre) for name in names):
            return _anatomy(probe, moved, factor, real, setup)
    return Anatomy()


def may_oscillate(model: Model, x: Variables, setup: Setup) -> bool:
    """Unless probing shows that it does not."""
    found = examine(model, x, setup)
    return not found.roles or any(role.kind in ("wave", "phase") for role in found.roles.values())


def _tame(random: np.random.Generator, setup: Setup, name: str, as_given: bool) -> float:
    """A value of order 1, or failing that one well within the bounds."""
    low, high = setup.bounds.get(name, UNBOUNDED)
    value = (as_given and setup.starts.get(name)) or random.uniform(0.7, 2.5)
    if low < 0.8 * value < high and low < 1.25 * value < high:
        return value
    if math.isfinite(high - low):
        return low + (high - low) * random.uniform(0.3, 0.7)
    return low + abs(low) * value if math.isfinite(low) else high - max(abs(high), 1.0) * value


def _room(setup: Setup, name: str, value: float) -> float:
    low, high = setup.bounds.get(name, UNBOUNDED)
    return min(0.2, 0.9 * min(high - value, value - low) / abs(value))


def _anatomy(
    probe: _Probe, moved: dict[str, Floats], factor: float, real: Floats, setup: Setup
) -> Anatomy:
    found, centre = Anatomy(), probe.centre
    for name, above in moved.items():
        bend = above + probe.times({name: 2 - factor}) - 2 * centre
        if _norm(bend) <= _STRAIGHT * _norm(above - centre) and not any(
            probe.interact(name, other, moved, factor) for other in sorted(found.linear)
        ):
            found.linear.add(name)
    others = [name for name in moved if name not in found.linear]
    found.pieces = [
        frozenset(other for other in others if probe.interact(name, other, moved, factor))
        for name in sorted(found.linear)
    ]
    step = min(_STEP, factor - 1)
    found.roles = _roles(probe, list(moved), others, step, real, setup)
    # Pieces that overlap can stand in for each other, so each is looked at alone as well.
    for name, piece in zip(sorted(found.linear), found.pieces, strict=True):
        rest = found.linear - {name}
        if 0 < len(piece) < len(others) and all(_may_vanish(setup, other) for other in rest):
            alone = replace(probe, values={**probe.values, **dict.fromkeys(rest, 0.0)})
            found.roles |= _roles(alone, [name, *sorted(piece)], sorted(piece), step, real, setup)
    return found


def _may_vanish(setup: Setup, name: str) -> bool:
    low, high = setup.bounds.get(name, UNBOUNDED)
    return low <= 0 <= high


def _roles(
    probe: _Probe, names: list[str], nonlinear: list[str], step: float, real: Floats, setup: Setup
) -> dict[str, Role]:
    """Of the ``nonlinear`` ones among some parameters, which together make up for a change."""
    slopes = [(probe.times({n: 1 + step}) - probe.times({n: 1 - step})) / (2 * step) for n in names]
    # The height of a normalised shape may change freely. It comes last, and is not read.
    slopes += [probe.centre] if probe.normalised else []

    def undoing(change: Floats) -> dict[str, float]:
        return dict(zip(names, _compensation(np.array(slopes), change).tolist(), strict=False))

    roles: dict[str, Role] = {}
    # Where an amplitude takes up the unit of y, no other parameter has it.
    in_y = undoing(-probe.centre) if names == nonlinear and not probe.normalised else {}
    for row, variable in enumerate(real):
        shift = np.zeros_like(probe.x)
        shift[row] = step
        along = (probe.at({}, probe.x + shift) - probe.at({}, probe.x - shift)) / (2 * step)
        shifts, powers = undoing(along), undoing(along * probe.x[row])
        for name in nonlinear:
            moves = shifts[name] * probe.values[name]
            role = _role(probe, name, variable, moves, powers[name], setup)
            if role and (name not in roles or role.power):
                roles[name] = role._replace(power_of_y=_halves(in_y.get(name, 0.0)) or 0.0)
    return roles


def _halves(power: float) -> float | None:
    """The multiple of a half that a measured power is, if any."""
    plausible = abs(power) < 12 and abs(math.remainder(power, 0.5)) < 0.05
    return round(2 * power) / 2 if plausible else None


def _compensation(slopes: Floats, change: Floats) -> Floats:
    """The relative changes of the parameters that undo a change, or NaN if none do."""
    found = np.full(len(slopes), np.nan)
    for _ in range(2):
        lengths = np.linalg.norm(slopes, axis=1)
        if not (np.isfinite(change).all() and np.isfinite(lengths).all() and lengths.all()):
            break
        units = slopes / lengths[:, None]
        amounts, _, _, sizes = np.linalg.lstsq(units.T, -change, rcond=1e-7)
        if not _norm(amounts @ units + change) <= _SYMMETRIC * _norm(change):
            break
        found = amounts / lengths
        if sizes[-1] > 0.01 * sizes[0]:
            break
        # In a steep model a few points drown the rest, and there the parameters act alike.
        weights = 1 / (np.linalg.norm(units, axis=0) + 1e-9)
        slopes, change = slopes * weights, change * weights
    return found


def _role(
    probe: _Probe, name: str, variable: Floats, shift: float, power: float, setup: Setup
) -> Role | None:
    value, (low, high) = probe.values[name], setup.bounds.get(name, UNBOUNDED)
    if abs(abs(shift) - 1) < 0.03 and not abs(power - 1) > 0.1:
        return Role("position", variable, round(shift))
    turned = value - 2 * math.pi if value + 2 * math.pi > high else value + 2 * math.pi
    if (
        not abs(power) > 0.1
        and turned >= low
        and _norm(probe.at({name: turned}) - probe.centre) < _STRAIGHT * _norm(probe.centre)
    ):
        return Role("phase", variable)
    if (rounded := _halves(power)) is None:
        return None
    power = rounded
    if power and len(probe.x) == 1:
        # A wave shows as a change that swings more often when the wave is made faster.
        faster = min(max(value * 8.0**-power, low), high)
        change = probe.at({name: faster}) - probe.at({name: faster + 0.01 * (value - faster)})
        change = change[np.argsort(probe.x[0])]
        signs = np.sign(change[abs(change) > 1e-4 * abs(change).max()])
        if np.count_nonzero(np.diff(signs)) >= 4:
            return Role("wave", variable, power)
    return Role("scale", variable, power)
