"""What a parameter does to a variable, and draws that suit a role or any role at all."""

import math
from typing import Literal, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.starts.candidates import Draft
from talweg.starts.features import Clues
from talweg.starts.subsample import Rows

Kind = Literal["position", "scale", "wave", "phase"]


class Role(NamedTuple):
    """A position is subtracted from the variable. A scale has the variable's unit to some power,
    and so has a wave's frequency or period."""

    kind: Kind
    variable: Floats
    power: float = 0.0
    power_of_y: float = 0.0

    def reach(self, sizes: Floats) -> Floats:
        """How far values of these sizes can move before the model is quite another."""
        if self.kind == "position":
            return sizes.clip(max=float(np.ptp(self.variable)))
        if self.kind == "wave":
            radians = sizes ** (-1 / self.power) * abs(self.variable).max()
            return sizes / np.clip(radians / 30, 1.0, 1e6)  # type: ignore[no-any-return]
        return np.minimum(sizes, 10.0) if self.kind == "phase" else sizes


def positions(draft: Draft, places: Floats, low: Floats, high: Floats, inside: float) -> Floats:
    """Near some places, or else outside the range of the data, as a pole or a threshold is."""
    span = high - low
    beyond = span * draft.decades(1e-3, 30.0)
    outside = np.where(draft.chance(0.7), low - beyond, high + beyond)
    # On data that span decades, the place that counts may be a small number beyond zero.
    outside = np.where(draft.chance(0.35), -places * draft.decades(0.3, 3.0), outside)
    return np.where(draft.chance(inside), places, outside)


def between_rows(draft: Draft, pairs: Floats) -> Floats:
    """A place near the first of two values, since a step or a pole must not sit on a point."""
    share = draft.random.uniform(-0.7, 0.7, draft.count)
    return pairs[:, 0] + share * (pairs[:, -1] - pairs[:, 0])


def lengths(draft: Draft, values: Floats, rows: int) -> Floats:
    """For each line of values, a size on which they vary: between their finest detail and all."""
    sizes = abs(values)
    high, span = sizes.max(axis=1), np.ptp(values, axis=1)
    if values.shape[1] == 1:
        return high  # type: ignore[no-any-return]
    least = np.where(sizes > 0, sizes, np.inf).min(axis=1)
    # Far from zero, either the differences count or the values themselves.
    far = (span < 0.5 * high) & (span > 0)
    high = np.where(far & draft.chance(0.65), span, high)
    low = np.where(far, high / 30, np.minimum(np.maximum(least, 1e-30 * high), high / 10))
    if rows > 30:
        low = np.where(draft.chance(0.25), np.minimum(low, high / rows), low)
    return draft.decades(low, 3 * high)


def by_role(draft: Draft, role: Role, clues: Clues, anchors: Rows) -> Floats:
    """``anchors`` are rows, which positions along different variables share."""
    x, random, count = role.variable, draft.random, draft.count
    if role.kind == "phase":
        return random.uniform(-math.pi, math.pi, count)
    if role.kind == "position":
        pairs = x[np.stack([anchors, abs(anchors - 1)], axis=1) % len(x)]
        places = positions(draft, between_rows(draft, pairs), x.min(), x.max(), 0.8)
        return places * math.copysign(1.0, role.power)
    if role.kind == "wave":
        turn = np.where(draft.chance(0.5), 1.0, 2 * math.pi)
        return (turn / clues.frequencies(x, count)) ** role.power
    heights = abs(clues.heights[anchors])
    in_y = np.where(heights > 0, heights, 1.0) ** role.power_of_y
    if not role.power:
        return in_y * draft.decades(0.1, 10.0) * draft.signs(0.75)
    sample = np.sort(x)[np.linspace(0, len(x) - 1, 12).astype(np.intp)][None, :]
    about_middle = lengths(draft, sample - sample[:, 5:7].mean(), len(x))
    sizes = np.where(draft.chance(0.4), about_middle, lengths(draft, sample, len(x)))
    return in_y * sizes**role.power * draft.signs(0.8)


def by_any_role(draft: Draft, variables: list[Floats], clues: Clues) -> Floats:
    """For a parameter whose role is not known, or may have been misread."""
    choices, anchors = [draft.anything() * draft.signs(0.8)], clues.rows(draft.count)
    height = np.ptp(clues.heights) or abs(clues.heights[0]) or 1.0
    x = variables[draft.random.integers(len(variables))]
    kinds: list[tuple[Kind, float]] = [
        ("position", 1),
        ("scale", 1),
        ("scale", -1),
        ("scale", 0),
        ("wave", draft.random.choice([-1, -1, 1])),
    ]
    choices += [by_role(draft, Role(kind, x, power), clues, anchors) for kind, power in kinds]
    in_y = height ** draft.signs(0.7) * draft.decades(0.1, 3.0) * draft.signs(0.8)
    choices += [in_y, in_y * choices[2] ** draft.signs(0.5)]
    shares = [0.14, 0.16, 0.16, 0.14, 0.14, 0.08, 0.1, 0.08]
    return np.choose(draft.random.choice(len(choices), draft.count, p=shares), choices)
