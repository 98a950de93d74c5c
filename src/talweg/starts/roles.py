"""Find the roles of a model's parameters by dimensional analysis, from a few calls.

The model is called on variables and parameters of order 1, where nearly every model responds to all
of them. There its derivatives show its symmetries: a position compensates a shift of x, and a
parameter with the unit of x to the power d compensates a stretch by changing d times as fast.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import Variables, variable_list
from talweg.models.model import UNBOUNDED, Model
from talweg.models.scope import Call
from talweg.problem.setup import Setup

# Choices: the relative step of a derivative in each trial, and the shares of a change that may be
# noise. The longer step suits a model in single precision or behind a solver.
_STEPS, _STRAIGHT, _SYMMETRIC = (1e-4, 2e-3, 1e-4), 1e-5, 3e-3
_POINTS = 96

Kind = Literal["position", "scale", "wave", "phase"]


class Role(NamedTuple):
    """What a parameter does to one variable, whose values have the shape (points,).

    A position is subtracted from the variable, or added if ``power`` is -1. A scale has the
    variable's unit to that power, and so has a wave's frequency or period.
    """

    kind: Kind
    variable: Floats
    power: float = 0.0
    power_of_y: float = 0.0
    unit: float = 1.0
    """The constant by which the parameter exceeds what it would be in the plainest formula."""

    def frequency(self, value: Any) -> Any:
        """The frequency of a wave, angular or not, at some values of its parameter."""
        return abs(value / self.unit) ** (-1 / self.power)

    def value(self, frequency: Any) -> Any:
        """The inverse of `frequency`."""
        return self.unit * abs(frequency) ** -self.power


class ModelRoles(NamedTuple):
    """What a graph or probing has shown of the free parameters of one model, by name."""

    linear: list[str]
    components: list[list[str]]
    """For each linear parameter, the nonlinear ones of the component that it multiplies."""
    units: Mapping[str, float]
    """The usual size of a parameter, where that is known and not 1."""
    roles: dict[str, Role]


@dataclass
class _Probe:
    """A model at one point, on variables ``x`` of the shape (variables, points)."""

    model: Model
    setup: Setup
    data: Variables
    x: Floats
    values: Mapping[str, float]
    x_unit: float
    normalised: bool
    units: Mapping[str, float]

    @cached_property
    def centre(self) -> Floats:
        return self.at({})

    def at(self, changed: Mapping[str, float], x: Floats | None = None) -> Floats:
        """The model with some values changed, or NaN if it refuses them."""
        rows, like = self.x if x is None else x, self.data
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

    def scaled(self, factor: float, *names: str) -> Floats:
        return self.at({name: self.values[name] * factor for name in names})

    def bounds(self, name: str) -> tuple[float, float]:
        return self.setup.bounds.get(name, UNBOUNDED)

    def room(self, name: str) -> float:
        """The share of its value by which a parameter can move either way."""
        (low, high), value = self.bounds(name), self.values[name]
        return 0.9 * min(high - value, value - low) / abs(value)


def _norm(column: Floats) -> float:
    return math.sqrt(column @ column)


def probe_model(
    model: Model, x: Variables, setup: Setup, known: ModelRoles | None, normalised: bool = False
) -> ModelRoles:
    """Probe at up to three trial points, until each free parameter is linear or has a role.

    All but the roles are ``known`` of a traced model. The height of a ``normalised`` model, which
    is a shape of a density, means nothing.
    """
    names, units = (
        [name for name in setup.free if name in model.names],
        known.units if known else {},
    )
    best = known or ModelRoles([], [], {}, {})
    probes = (
        _Probe(model, setup, x, *each, normalised, units) for each in _trials(x, setup, units)
    )
    for step, (probe, effects, factor) in zip(_STEPS, _responsive(probes, names), strict=False):
        found = known or _linear_parts(probe, effects, factor)
        found = found._replace(roles=_all_roles(probe, list(effects), found, min(step, factor - 1)))
        if not known and len(effects) < len(names):  # it may be linear only while others are idle
            found = found._replace(linear=[])
        best = max(best, found, key=lambda each: len(each.linear) + len(each.roles))
        if len(best.linear) + len(best.roles) >= len(names):
            break
    return best


def _trials(
    x: Variables, setup: Setup, units: Mapping[str, float]
) -> Iterator[tuple[Floats, Mapping[str, float], float]]:
    """Variables, values and a unit of x at which a model may respond to all of its parameters."""
    random, real = np.random.default_rng(0), np.array(variable_list(x))
    even = random.uniform(0.3, 4.0, (len(real), _POINTS))
    even[0] = np.linspace(0.3, 4.0, _POINTS)
    span = np.ptp(real, axis=1, keepdims=True)
    rescaled = 0.3 + 3.7 * (real - real.min(axis=1, keepdims=True)) / np.where(span, span, 1.0)
    # Among the parameters, above, round and below them; and for a model with arrays, on its rows.
    places = [even, even + 3.0, even**2, even / 8, rescaled, real]
    trials = [(place, size, 1.0) for size in (1.0, 0.3, 0.0) for place in places]
    trials += [(even, 1.0, 1e3**power) for power in (-1, 1, -2, 2, -3, 3)]  # it may convert x
    for place, size, x_unit in trials:
        values = {}
        for name in setup.free:
            # A size of 0 stands for the values of x, which a narrow peak needs as its position.
            usual = size * random.uniform(0.7, 2.5) or random.choice(place[0]) or 1.0
            usual = (place is real and setup.starts.get(name)) or usual * units.get(name, 1.0)
            values[name] = _within_bounds(random, setup, name, usual)
        yield place * x_unit, setup.completed(values), x_unit


def _responsive(
    probes: Iterator[_Probe], names: list[str]
) -> Iterator[tuple[_Probe, dict[str, Floats], float]]:
    """The probes where all named parameters have a strong effect; last, that where most have any.

    Each comes with the changes of the model when one parameter is multiplied by a factor.
    """
    partial = []
    for probe in (each for each in probes if np.isfinite(each.centre).all()):
        factor, least = 1 + min([0.2, *map(probe.room, names)]), 1e-7 * _norm(probe.centre)
        effects = {name: probe.scaled(factor, name) - probe.centre for name in names}
        effects = {name: effect for name, effect in effects.items() if _norm(effect) > least}
        strong = 1e-3 * _norm(probe.centre - probe.centre.mean())
        if sum(_norm(effect) > strong for effect in effects.values()) == len(names):
            yield probe, effects, factor
        else:
            partial.append((probe, effects, factor))
    if partial:
        yield max(partial, key=lambda each: len(each[1]))


def _within_bounds(random: np.random.Generator, setup: Setup, name: str, value: float) -> float:
    """The value if it has room to move, and otherwise one well within the bounds."""
    low, high = setup.bounds.get(name, UNBOUNDED)
    if low < 0.8 * value < high and low < 1.25 * value < high:
        return value
    if math.isfinite(high - low):
        return low + (high - low) * random.uniform(0.3, 0.7)
    return low + abs(low) * value if math.isfinite(low) else high - max(abs(high), 1.0) * value


def _linear_parts(probe: _Probe, effects: dict[str, Floats], factor: float) -> ModelRoles:
    """The linear parameters and their components, by second differences."""

    def interact(a: str, b: str) -> bool:
        """Whether the second difference by two parameters, or twice by one, is more than noise."""
        both = probe.scaled(factor, a, b) if a != b else probe.scaled(2 - factor, a)
        expected = effects[a] + effects[b] if a != b else -effects[a]
        return not _norm(both - probe.centre - expected) <= _STRAIGHT * _norm(effects[a])

    linear: list[str] = []
    for name in effects:
        if not any(interact(name, other) for other in [name, *linear]):
            linear.append(name)
    others = [name for name in effects if name not in linear]
    components = [[other for other in others if interact(name, other)] for name in linear]
    return ModelRoles(linear, components, {}, {})


def _all_roles(probe: _Probe, names: list[str], parts: ModelRoles, step: float) -> dict[str, Role]:
    """Probe each component alone first, since those that overlap can stand in for each other."""
    nonlinear, roles = [name for name in names if name not in parts.linear], dict[str, Role]()
    for name, component in zip(parts.linear, parts.components, strict=True):
        members = [each for each in component if each in names]
        rest = {other: 0.0 for other in parts.linear if other != name}
        may_vanish = all(low <= 0 <= high for low, high in map(probe.bounds, rest))
        if 0 < len(members) < len(nonlinear) and may_vanish:
            alone = replace(probe, values={**probe.values, **rest})
            roles |= _roles(alone, [name, *members], members, step)
    missing = [name for name in nonlinear if name not in roles]
    return roles | (_roles(probe, names, missing, step) if missing else {})


def _roles(probe: _Probe, names: list[str], nonlinear: list[str], step: float) -> dict[str, Role]:
    """The roles of the ``nonlinear`` ones among some parameters that may compensate together."""
    rows = [(probe.scaled(1 + step, n) - probe.scaled(1 - step, n)) / (2 * step) for n in names]
    jacobian = np.array(rows + [probe.centre] * probe.normalised)  # a shape's height is free

    def compensation(change: Floats) -> dict[str, float]:
        return dict(zip(names, _compensation(jacobian, change).tolist(), strict=False))

    def by_x(move: Floats) -> Floats:
        return (probe.at({}, probe.x + step * move) - probe.at({}, probe.x - step * move)) / (
            2 * step
        )

    roles: dict[str, Role] = {}
    in_y = {} if probe.normalised else compensation(-probe.centre)
    variables, axes = variable_list(probe.data), np.eye(len(probe.x))[:, :, None]
    # Last, all variables are stretched together, as the widths of a rotated shape need.
    for variable, axis in [*zip(variables, axes, strict=True), (variables[0], axes.sum(axis=0))]:
        if all(name in roles and roles[name].power for name in nonlinear):
            break
        span = np.ptp(probe.x) or 1.0
        shifts, powers = compensation(by_x(axis * span) / span), compensation(by_x(axis * probe.x))
        for name in nonlinear:
            unit = probe.units.get(name, 1.0)
            shift = shifts[name] * probe.values[name] * probe.x_unit / unit
            found = _classified(probe, name, shift, powers[name], step)
            if found and not (name in roles and roles[name].power):
                power_of_y = _half_integer(in_y.get(name, 0.0), step) or 0.0
                unit /= probe.x_unit ** (1 if found[0] == "position" else found[1])
                roles[name] = Role(found[0], variable, found[1], power_of_y, unit)
        if len(variables) == 1:
            break
    return roles


def _half_integer(power: float, step: float) -> float | None:
    """The multiple of a half that a power is, if any, as measured with a relative step."""
    plausible = abs(power) < 6.5 and abs(math.remainder(power, 0.5)) < max(20 * step, 1e-3)
    return round(2 * power) / 2 if plausible else None


def _compensation(jacobian: Floats, change: Floats) -> Floats:
    """The relative changes of the parameters that undo a change (points,), or NaN if none do.

    ``jacobian`` (parameters, points) holds the derivatives by their logarithms.
    """
    found = np.full(len(jacobian), np.nan)
    for _ in range(2):
        lengths = np.linalg.norm(jacobian, axis=1)
        if not (np.isfinite(change).all() and np.isfinite(lengths).all() and lengths.all()):
            break
        units = jacobian / lengths[:, None]
        amounts, _, _, sizes = np.linalg.lstsq(units.T, -change, rcond=1e-7)
        if not _norm(amounts @ units + change) <= _SYMMETRIC * _norm(change):
            break
        found = amounts / lengths
        if sizes[-1] > 0.01 * sizes[0]:
            break
        # In a steep model a few points drown the rest, and there the parameters act alike.
        weights = 1 / (np.linalg.norm(units, axis=0) + 1e-9)
        jacobian, change = jacobian * weights, change * weights
    return found


def _classified(
    probe: _Probe, name: str, shift: float, power: float, step: float
) -> tuple[Kind, float] | None:
    """The kind and power of a parameter, from how it compensates a shift and a stretch of x."""
    value, (low, high) = probe.values[name], probe.bounds(name)
    if abs(abs(shift) - 1) < 0.03 and not abs(power - 1) > 0.1:
        return "position", round(shift)
    turn = math.tau * probe.units.get(name, 1.0)
    turned = value - turn if value + turn > high else value + turn
    if (
        not abs(power) > 0.1
        and turned >= low
        and _norm(probe.at({name: turned}) - probe.centre) < _STRAIGHT * _norm(probe.centre)
    ):
        return "phase", 0.0
    if (rounded := _half_integer(power, step)) is None:
        return None
    if rounded and len(probe.x) == 1:
        # A wave shows as a change that swings more often when the wave is made faster.
        faster = min(max(value * 20.0**-rounded, low), high)
        change = probe.at({name: faster}) - probe.at({name: faster + 0.01 * (value - faster)})
        change = change[np.argsort(probe.x[0])]
        signs = np.sign(change[abs(change) > 1e-4 * abs(change).max()])
        if np.count_nonzero(np.diff(signs)) >= 4:
            return "wave", rounded
    return "scale", rounded
