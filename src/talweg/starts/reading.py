"""Draw parameters so that the model has its features where the data are.

The graph is read from the top down, with a goal for each node. The argument of a function should
be of order 1 somewhere in the data, and that of a sine should advance at a frequency which the
periodogram shows. Terms that are added should be of like size, or cancel at some point: that makes
a position. A product hands its goal on to one factor, after dividing by the others. So the units
of x and y never enter, and no model needs to be known.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Floats
from talweg.graph.operations import LOGICAL
from talweg.graph.tape import Tape
from talweg.starts import structure
from talweg.starts.candidates import Columns, Draft
from talweg.starts.features import Clues
from talweg.starts.roles import Role, between_rows, lengths, positions
from talweg.starts.subsample import Rows

_LOGARITHMS = {"exp": 1.0, "expm1": 1.0, "exp2": math.log(2)}
_SECANT_STEPS = 9
_DEEPEST = 60


@dataclass(frozen=True)
class _Goal:
    """For a scalar its value, and for a column its size. Without a size, any will do."""

    size: Floats | None = None
    periodic: bool = False
    """Whether the size is that of one radian."""
    centre: Floats | float = 0.0
    """The value that a sum should pass through."""
    role: Role | None = None


class Reader:
    """Draws the open parameters of the traced models on one axis."""

    def __init__(
        self, tape: Tape, roots: list[int], variables: list[Floats], linear: set[int]
    ) -> None:
        self.tape, self.roots, self.linear = tape, roots, linear
        self.depends = structure.dependencies(tape, roots)
        self.columns, self.length = Columns(tape), len(variables[0]) if variables else 1
        ranks = np.linspace(0, self.length - 1, 12 // max(len(variables), 1) + 2).astype(np.intp)
        ranks[1] = min(1, self.length - 1)
        probes = [np.argsort(variable)[ranks] for variable in variables] or [ranks[:1]]
        self.probes: Rows = np.concatenate(probes)[None, :]
        self.roles: dict[int, Role] = {}
        """What the draws so far have shown of the parameters."""
        self._scalables: dict[tuple[int, frozenset[int]], bool] = {}

    def draw(self, draft: Draft, clues: Clues, in_units_of_y: bool) -> None:
        self.draft, self.clues, self.depth = draft, clues, 0
        self.anchors, self.placed = clues.rows(draft.count), set[int]()
        sizes = abs(clues.heights[clues.rows(draft.count)]) * draft.decades(0.5, 2.0)
        # A parameter waits in the first pass for a place in the graph that gives it a scale.
        for insistent in (False, True):
            self.insistent, self.tried = insistent, set[tuple[int, int, bool]]()
            for root in self.roots:
                if self._open(root) - self.linear:
                    self._settle(root, _Goal(sizes if in_units_of_y else None))

    def _open(self, index: int) -> frozenset[int]:
        return self.depends[index] & self.draft.open

    def _value(self, index: int, rows: Rows | None = None) -> Floats:
        return self.columns.at(index, self.draft.points, self.probes if rows is None else rows)

    def _size(self, values: Floats) -> Floats:
        return lengths(self.draft, values, self.length)

    def _base(self, index: int) -> int | None:
        """The column of data from which an entry is computed."""
        tape, pending = self.tape, [index]
        for top in pending:
            if tape.axes[top] and not tape.varies[top]:
                return top
            pending += [i for i in tape.entries[top][2:] if tape.axes[i] and i not in pending]
        return None

    def _scalable(self, index: int, depth: int = 0) -> bool:
        """Whether open parameters can give an entry any size."""
        key = (index, self._open(index))
        if key not in self._scalables:
            self._scalables[key] = bool(key[1]) and depth < _DEEPEST and self._scales(index, depth)
        return self._scalables[key]

    def _scales(self, index: int, depth: int) -> bool:
        tape = self.tape
        name, _, *arguments = tape.entries[index]
        if structure.is_product(tape, index):
            return any(self._scalable(i, depth + 1) for i in structure.factors(tape, index))
        if structure.is_sum(tape, index):
            joined = all if tape.axes[index] else any
            return joined(self._scalable(i, depth + 1) for i in structure.addends(tape, index))
        if name in _LOGARITHMS or (name == "power" and not tape.varies[arguments[0]]):
            inner = structure.addends(tape, arguments[-1])
            return any(not tape.axes[i] and self._open(i) for i in inner)
        if name in ("absolute", "power") or (name.startswith("log") and not tape.axes[index]):
            return self._scalable(arguments[0], depth + 1)
        return bool(name == "parameter")

    def _settle(self, index: int, goal: _Goal) -> None:
        # An entry with many users is read once, unless more is known by the next time.
        attempt = (index, len(self._open(index)), goal.size is None)
        if not attempt[1] or attempt in self.tried or self.depth > _DEEPEST:
            return
        self.tried.add(attempt)
        self.draft.steps += 1
        self.depth += 1
        name, detail = self.tape.entries[index][:2]
        if name == "parameter":
            self._parameter(detail, goal)
        elif structure.is_product(self.tape, index):
            self._product(index, goal)
        elif structure.is_sum(self.tape, index):
            self._sum(structure.addends(self.tape, index), goal)
        else:
            self._function(index, goal)
        self.depth -= 1

    def _parameter(self, j: int, goal: _Goal) -> None:
        if goal.size is not None:
            self.draft.assign(j, goal.size)
            if goal.role:
                self.roles.setdefault(j, goal.role)
        elif self.insistent:
            size = np.ones(self.draft.count) if j in self.linear else self.draft.anything()
            self.draft.assign(j, size * self.draft.signs(0.8))

    def _product(self, index: int, goal: _Goal) -> None:
        tape, draft, powers = self.tape, self.draft, structure.factors(self.tape, index)
        for factor in powers:
            if not self._scalable(factor):
                self._settle(factor, _Goal())
        free = [factor for factor in powers if self._scalable(factor)]
        free.sort(key=lambda i: (self._open(i) <= self.linear, not tape.axes[i]))
        for factor in free if goal.size is None else free[:-1]:
            self._settle(factor, _Goal())
        if goal.size is None or not free or any(self._open(i) for i in powers if i != free[-1]):
            return
        last, rest = free[-1], np.ones((draft.count, 1))
        power = powers.pop(last)
        for factor, exponent in powers.items():
            values = self._value(factor)
            rest = rest * (values if exponent % 1 == 0 else abs(values)) ** exponent
        role, base = goal.role, self._base(index)
        if rest.shape[1] == 1:
            wanted = goal.size / rest[:, 0]
        elif goal.periodic and any(tape.entries[i][0] in structure.PERIODIC for i in powers):
            # A wave within a phase modulates it, by some radians.
            wanted = abs(goal.size) * draft.decades(0.5, 8.0) / abs(rest).max(axis=1)
        elif goal.periodic and base is not None:
            variable = self.columns.data(base)
            turned = self.clues.frequencies(variable, draft.count) * np.ptp(variable)
            wanted = abs(goal.size) * turned / np.ptp(rest, axis=1)
            role = Role("wave", variable, -1.0)
        else:
            # People write their formulas so that the parameters are positive, more often than not.
            wanted = abs(goal.size) / self._size(rest) * draft.signs(0.7)
        size = abs(wanted) ** (1 / power) * (np.sign(wanted) if power % 2 == 1 else 1.0)
        role = role and role._replace(power=role.power / power)
        self._settle(last, _Goal(size, goal.periodic and rest.shape[1] == 1, role=role))

    def _sum(self, multiples: dict[int, float], goal: _Goal) -> None:
        tape, draft = self.tape, self.draft
        columns = [i for i in multiples if tape.axes[i]]
        opened = frozenset[int]().union(*map(self._open, multiples))
        in_columns = not any(self._open(i) for i in multiples if i not in columns)
        for i in sorted(multiples, key=lambda i: not tape.axes[i]):
            if not self._scalable(i):
                self._settle(i, _Goal())
        for i in columns:
            if self._open(i):
                size = self._beside(multiples, goal) if not goal.periodic else goal.size
                self._settle(i, _Goal(size, goal.periodic))
        opposed = min(multiples.values()) < 0 < max(multiples.values())
        if opposed and in_columns and len(opened - self.linear) == len(opened - draft.open) == 1:
            self._cancel(multiples, min(opened - draft.open))
        scalars = [i for i in multiples if not tape.axes[i] and self._open(i)]
        if any(self._open(i) for i in columns):
            return
        for i in scalars:
            if not self._open(i):
                continue
            role, size = None, self._beside(multiples, goal)
            if columns and i == scalars[-1]:
                size, role = self._offset(multiples, i, goal)
            elif not columns and goal.size is not None and i == scalars[-1]:
                size, role = (goal.size - self._known(multiples)[:, 0]) / multiples[i], goal.role
            elif size is not None:
                size = size * draft.signs(0.7) * (1.0 if columns else draft.decades(0.03, 1.0))
                if not columns and goal.size is None:  # such terms may be meant to cancel
                    cancelling = -self._known(multiples)[:, 0] / multiples[i]
                    near = cancelling * (1 + draft.signs(0.5) * draft.decades(1e-3, 1.0))
                    size = np.where(draft.chance(0.5) & (near != 0), near, size)
            self._settle(i, _Goal(size, role=role))

    def _cancel(self, multiples: dict[int, float], j: int) -> None:
        """Let half the candidates make a difference such as f / f0 - 1 vanish on a feature."""
        draft = self.draft
        if any(map(self._open, multiples)):
            return
        pairs = np.stack([self.anchors, abs(self.anchors - 1) % self.length], axis=1)
        share, drawn = draft.random.uniform(-0.7, 0.7, draft.count), draft.points[:, j].copy()

        def difference(logarithms: Floats) -> Floats:
            draft.points[:, j] = drawn * np.exp(logarithms)
            near, beside = (self._known(multiples, pairs) + np.zeros(2)).T
            return near + share * (beside - near)  # type: ignore[no-any-return]

        place, step = np.zeros(draft.count), np.full(draft.count, 0.1)
        value = difference(place)
        for _ in range(_SECANT_STEPS):
            place, last, value = place + step, value, difference(place + step)
            step = np.nan_to_num(step * value / (last - value)).clip(-2.0, 2.0)
        draft.steps += _SECANT_STEPS
        found = (abs(step) < 1e-6) & (abs(value) < 1e-3 * abs(difference(place + 0.1)))
        draft.assign(j, drawn * np.exp(np.where(found & draft.chance(0.5), place + step, 0.0)))

    def _known(self, multiples: dict[int, float], rows: Rows | None = None) -> Floats:
        """The sum of the terms that have values."""
        terms = (m * self._value(i, rows) for i, m in multiples.items() if not self._open(i))
        return sum(terms, np.zeros((self.draft.count, 1)))

    def _beside(self, multiples: dict[int, float], goal: _Goal) -> Floats | None:
        """A size at which a term matters beside those that have values, or else meets the goal."""
        draft = self.draft
        if all(self._open(i) for i in multiples):
            return None if goal.size is None else abs(goal.size)
        own = self._size(self._known(multiples)) * draft.decades(0.3, 3.0)
        if goal.size is None:
            return np.where(own > 0, own, draft.anything())
        return np.where(draft.chance(0.3) & (own > 0), own, abs(goal.size))

    def _offset(
        self, multiples: dict[int, float], index: int, goal: _Goal
    ) -> tuple[Floats, Role | None]:
        """The value of a scalar that is added to a column."""
        tape, draft, multiple = self.tape, self.draft, multiples[index]
        column = next(i for i in multiples if tape.axes[i])
        base, known = self._base(column), self._known(multiples)
        variable = np.zeros(1) if base is None else self.columns.data(base)
        if goal.periodic and goal.size is not None and tape.varies[column]:
            phases = draft.random.uniform(-math.pi, math.pi, draft.count)
            return phases * goal.size, Role("phase", variable)
        powers = structure.factors(tape, index).values()
        if all(power % 2 == 0 for power in powers):
            return self._size(known), None
        if base in self.placed:  # positions along different variables belong to one place
            self.anchors, self.placed = self.clues.rows(draft.count), set()
        self.placed.add(base or 0)
        pairs = np.stack([self.anchors, abs(self.anchors - 1) % self.length], axis=1)
        places = between_rows(draft, self._known(multiples, pairs))
        opposed = multiple * multiples[column] < 0
        inside = 0.85 if opposed else 0.5 if tape.varies[column] else 0.3
        places = positions(draft, places, known.min(axis=1), known.max(axis=1), inside)
        value = (goal.centre - places) / multiple
        if goal.size is not None and tape.varies[column]:
            plain = goal.size * draft.decades(0.1, 3.0) * draft.signs(0.7)
            value = np.where(draft.chance(0.25), plain, value)
        return value, None if tape.varies[column] else Role("position", variable, 1.0)

    def _function(self, index: int, goal: _Goal) -> None:
        tape, draft = self.tape, self.draft
        name, _, *arguments = tape.entries[index]
        first, scalar = arguments[0], not tape.axes[index]
        unit = draft.decades(0.3, 3.0)
        if name == "power" and not tape.varies[first] and not tape.axes[first]:
            self._exponential(arguments[1], math.log(abs(self.columns.data(first)) or 2), goal)
        elif name in _LOGARITHMS:
            self._exponential(first, _LOGARITHMS[name], goal)
        elif name == "power":
            self._power(first, arguments[1], goal)
        elif name == "remainder":
            base = self._base(first)
            if base is not None and self._open(arguments[1]):
                periods = 2 * math.pi / self.clues.frequencies(self.columns.data(base), draft.count)
                self._settle(arguments[1], _Goal(periods))
            self._settle(first, _Goal(self._value(arguments[1])[:, 0] / (2 * math.pi), True))
        elif name in structure.PERIODIC:
            phases = draft.random.uniform(-math.pi, math.pi, draft.count)
            self._settle(first, _Goal(phases if scalar else np.ones(draft.count), not scalar))
        elif name in LOGICAL and len(arguments) == 2 and first != arguments[1]:
            self._sum({first: 1.0, arguments[1]: -1.0}, _Goal())
        elif name in ("where", "absolute", "definite", "held", "total"):
            for argument in arguments:
                self._settle(argument, replace(goal, role=None))
        elif name == "opaque":  # a tie, whose first argument is the Python function
            for argument in arguments[1:]:
                self._settle(argument, _Goal())
        elif name in ("log", "log10", "log2") and scalar and goal.size is not None:
            radix = {"log": math.e, "log10": 10.0, "log2": 2.0}[name]
            self._settle(first, _Goal(radix**goal.size))
        elif len(arguments) == 1:
            self._settle(first, _Goal(unit * draft.signs(0.8) if scalar else unit))
        else:  # the arguments of a Voigt profile, of hypot and of arctan2 share a unit
            lead = next((i for i in arguments if tape.axes[i]), first)
            self._settle(lead, _Goal())
            for argument in arguments if not self._open(lead) else ():
                self._settle(argument, _Goal(self._size(self._value(lead))))

    def _exponential(self, exponent: int, factor: float, goal: _Goal) -> None:
        tape, draft = self.tape, self.draft
        unit = draft.decades(0.3, 3.0) / abs(factor or 1.0)
        centre = 0.0 if goal.size is None else np.log(abs(goal.size)) / (factor or 1.0)
        if tape.axes[exponent]:
            self._settle(exponent, _Goal(unit, centre=centre))
        else:
            self._settle(exponent, _Goal(unit * draft.signs(0.5) if goal.size is None else centre))  # type: ignore[arg-type]

    def _power(self, base: int, exponent: int, goal: _Goal) -> None:
        draft = self.draft
        if self.tape.axes[exponent] and not self.tape.axes[base]:
            self._settle(exponent, _Goal(np.ones(draft.count)))
            rate = draft.signs(0.5) / self._size(self._value(exponent))
            self._settle(base, _Goal(np.exp(rate)))
            return
        self._settle(exponent, _Goal(draft.decades(0.2, 6.0) * draft.signs(0.6)))
        size = np.ones(draft.count)
        if goal.size is not None and not self.tape.axes[exponent]:
            size = abs(goal.size) ** (1 / self._value(exponent)[:, 0])
        self._settle(base, _Goal(size))
