"""The result of minimising a function."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
lazy import pickle

import numpy as np
lazy import cloudpickle
lazy from matplotlib.figure import Figure

from talweg.api.arguments import listed
from talweg.api.functions import Function
from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.optimize.task import Basin, Outcome, Task
from talweg.optimize.vectors import EPSILON
from talweg.spelling import printable
lazy from talweg.present.paths import Surface, Trajectory, plot_paths

_NO_MULTIPLIERS = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a minimisation ended. It is immutable and can be pickled."""

    x: Floats
    value: float
    method: str
    status: str
    """``"converged"``, or in the result of a `FitError` one word for what happened."""
    message: str
    iterations: int
    evaluations: int
    """Of the function, with or without its derivatives, including those of the final check."""
    multipliers: Floats
    """One for each constraint."""
    violation: float
    """The largest of any constraint."""
    minima: tuple[Basin, ...] = field(repr=False)
    """From multistart: the distinct minima, lowest first, each with ``x``, ``value``, ``count``."""
    path: Floats | None = field(repr=False)
    """If recorded: the start, and then the point after each iteration."""
    path_values: Floats | None = field(repr=False)
    _least: float = field(repr=False)
    _function: Callable[[Floats], Any] | None = field(repr=False)
    _box: tuple[Floats, Floats] = field(repr=False)

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        task: Task,
        start: Floats,
        f: Any,
        name: str,
        message: str,
        calls: int,
    ) -> Minimum:
        path = values = None
        if task.record:
            rows = np.vstack([np.append(task.value(start), start), *outcome.path])
            if not np.array_equal(rows[-1, 1:], outcome.x):
                rows = np.vstack([rows, np.append(outcome.value, outcome.x)])
            rows.flags.writeable = False
            path, values = rows[:, 1:], rows[:, 0]
        x = outcome.x.copy()
        multipliers = _NO_MULTIPLIERS if outcome.multipliers is None else outcome.multipliers
        x.flags.writeable = multipliers.flags.writeable = False
        return cls(
            x,
            float(outcome.value),
            name,
            outcome.status.word,
            message,
            outcome.iterations,
            calls,
            multipliers,
            outcome.violation,
            outcome.minima,
            path,
            values,
            outcome.value - outcome.remaining,
            f if task.record else None,
            (task.lower, task.upper),
        )

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def convergence_rate(self) -> Floats | None:
        """If recorded: (Fₖ₊₁ - F*) / (Fₖ - F*) for each step, until F - F* is lost in rounding."""
        if self.path_values is None:
            return None
        excess = self.path_values - self._least
        rounding = 1e4 * EPSILON * abs(self._least) + 1e-6 * abs(self.value - self._least)
        lost = np.flatnonzero(np.abs(excess[:-1]) <= rounding)
        steps = lost[0] if lost.size else excess.size - 1
        return excess[1 : steps + 1] / excess[:steps]

    def plot(
        self,
        *others: Minimum,
        labels: Sequence[str] | None = None,
        variables: tuple[int, int] = (0, 1),
        axes: Any = None,
    ) -> Figure:
        """The path over the function's contours, with F - F* beside it.

        Args:
            others: Recorded results for the same function, to be drawn with this one.
            labels: One for each result; by default, the names of the methods.
            variables: The two to show, when there are more. The rest are held at ``x``.
            axes: A pair of Matplotlib axes to draw on, or one for the path alone.
        """
        results, paths = (self, *others), []
        if not all(isinstance(other, Minimum) for other in others):
            raise InputError("plot: give the other results one by one, as in a.plot(b, c).")
        labels = None if labels is None else listed(labels)
        if labels is not None and len(labels) != len(results):
            raise InputError(f"labels: give a list of {len(results)}, one for each result.")
        for position, result in enumerate(results):
            if result.path is None or result.path_values is None:
                raise InputError("plot: the path was not kept. Call tw.minimize with record=True.")
            if result.x.size != self.x.size:
                raise InputError("plot: the results have different numbers of variables.")
            label = result.method + f" ({result.status})" * (not result.converged)
            label = label if labels is None else str(labels[position])
            paths.append(Trajectory(label, result.path, result.path_values))
        best = min(results, key=lambda result: (not result.converged, result._least))
        centre = best.x if best.converged else paths[0].points[0]
        evaluate = None if self._function is None else self._evaluate
        surface = Surface(evaluate, centre, best._least, self._box, best.converged)
        return plot_paths(surface, paths, variables, axes)

    def _evaluate(self, points: Floats) -> Floats:
        """A plot goes where the minimiser never did, so it may meet the edge of f's domain."""
        function, values = Function(self._function, "f"), np.full(len(points), np.nan)
        with np.errstate(all="ignore"):
            for row, x in enumerate(points):
                with contextlib.suppress(ValueError, ArithmeticError):
                    values[row] = function(x)
        return values

    def __str__(self) -> str:
        lines = [self.message, f"value        {self.value:.10g}", f"x            {self.x}"]
        if self.multipliers.size:
            lines += [f"multipliers  {self.multipliers}", f"violation    {self.violation:.2g}"]
        lines += [
            f"found {basin.count:4} × {basin.value:.8g} at {basin.x}" for basin in self.minima[:10]
        ]
        return printable("\n".join([*lines, f"evaluations  {self.evaluations}"]))

    def __getstate__(self) -> dict[str, Any]:
        """A lambda travels too; a function that cannot costs the plot only its contours."""
        if self._function is None:
            return vars(self)
        try:
            function = cloudpickle.dumps(self._function)
        except Exception:
            function = None
        return vars(self) | {"_function": function}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = state["_function"] and pickle.loads(state["_function"])
        vars(self).update(state, _function=function)
