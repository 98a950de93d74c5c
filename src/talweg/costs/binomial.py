"""Trials that pass or fail."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.special import betaincinv, ndtr

from talweg.arrays import Floats, Integers
from talweg.costs.base import Arrays, Cost, Experiment
from talweg.costs.counts import STATISTICS, STIFFNESS
from talweg.costs.curve import Curve
from talweg.costs.expression import Expression
from talweg.costs.sets.stacks import Arguments, StackedArrays, for_each
from talweg.data import inputs
from talweg.errors import InputError
from talweg.graph.logarithms import Scaled, take_apart
from talweg.models.model import ModelLike
from talweg.models.scope import Scope

# A choice: with fewer trials at a point, on average, the deviance says nothing of the fit.
_FEWEST_TRIALS = 5


class Binomial(Curve):
    """``passed`` out of ``total`` trials at each x, where ``model(x)`` is the chance of passing.

    Use it for an efficiency, a dose and its response, or single outcomes of 0 and 1 with a
    ``total`` of 1. Unlike least squares on the fractions, it holds where none or all have passed.
    Points without trials are left out. The cost is the binomial deviance.
    """

    observed_argument = 2, "passed"
    stiffness = STIFFNESS
    passed: Floats
    total: Floats
    """The ``points`` hold their ratio."""
    is_grouped: bool
    """Whether the points have trials enough for a test of the fit."""

    def __init__(self, model: ModelLike, x: Any, passed: Any, total: Any) -> None:
        successes, trials = inputs.as_array(passed, "passed"), inputs.as_array(total, "total")
        if trials.ndim and trials.shape != successes.shape:
            raise InputError(
                f"passed has the shape {successes.shape} and total {trials.shape}. Give one total "
                "for all points, or one for each."
            )
        trials = trials + np.zeros(successes.shape)
        hidden = inputs.hidden_points([passed, total], successes.shape)
        mend = "Give whole numbers of trials. For weighted ones, use tw.LeastSquares."
        for name, values in ("passed", successes), ("total", trials):
            inputs.require_finite(values, name, hidden)
            values = values if hidden is None else np.where(hidden, 0.0, values)
            inputs.require((values >= 0) & (values == np.rint(values)), values, name, mend)
        mend = "That is more than its total, which must count all trials: passed and failed."
        is_excess = (successes > trials) & (True if hidden is None else ~hidden)
        inputs.require(~is_excess, successes, "passed", mend)
        if not trials.any() and trials.size:
            raise InputError("Every total is 0, so there is nothing to fit. Check the selection.")
        others = {"total": total} | (
            {} if trials.all() else {"trials": np.ma.masked_equal(trials, 0)}
        )
        super().__init__(model, x, passed, others)
        trials = inputs.frozen(trials.ravel()[self.kept_rows()])
        vars(self).update(vars(self.replaced(total=trials)._with_passed(self.points.y)))
        labels = self.points.labels[0], "Fraction passed"
        vars(self).update(points=replace(self.points, labels=labels))
        vars(self).update(is_grouped=bool(trials.mean() >= _FEWEST_TRIALS))

    def _with_passed(self, passed: Floats) -> Binomial:
        fractions = inputs.frozen(passed / self.total)
        return self.replaced(passed=passed, points=replace(self.points, y=fractions))

    @property
    def description(self) -> str:
        trials = f"{self.total.sum():.0f} trials at {self.size} point{'s' * (self.size > 1)}"
        return f"Binomial fit of {self.model.label} to {trials}"

    @property
    def observations(self) -> tuple[Any, ...]:
        return self.points.y, self.total

    def structure(self, arrays: list[Floats]) -> Hashable:
        arrays += self.passed, self.total
        return super().structure(arrays), self.stiffness, self.is_grouped

    def without_wall(self) -> Cost | None:
        return None if (self.points.y % 1).all() else self.replaced(stiffness=0.0)

    def express(self, scope: Scope) -> Expression:
        """The sum of the Poisson deviances of those that passed and of those that failed."""
        graph, axis = scope.graph, scope.graph.new_axis(self.size)
        passed, total = graph.column(self.passed, axis), graph.column(self.total, axis)
        p = graph.spread(scope.apply(self.model, self.points.x, axis), axis)
        q, trials = 1 - p, Scaled(total, None)
        (first, _), (second, _) = (
            STATISTICS["poisson"](axis, counts, chance.times(trials), self.stiffness)
            for counts, chance in ((passed, take_apart(p)), (total - passed, Scaled(q, None)))
        )
        assert first.wall is not None
        value, wall = first.value + second.value, first.wall + second.wall
        # Fisher's weight for ln(n p), or beyond 1 the curvature of the wall.
        beyond = graph.number(self.stiffness) * (total * p) ** 2
        weight: Any = np.where(q > 0, first.weight / q, np.where(q < 0, beyond, 0.0))
        term = first._replace(value=value, weight=weight, size=total, wall=wall)
        pulls: Any = np.sign(passed - total * p) * np.sqrt(np.maximum(value - wall, 0.0))
        observed = {"passed": passed, "total": total}
        if not self.is_grouped:
            return Expression([term], self.size, "nothing", p, pulls, observed)
        # The Poisson mean whose deviance exceeds 1 by as much, to first order in 1 / n.
        rates = total * p * q / (1 - p * q)
        return Expression([term], self.size, "deviance", p, pulls, observed, rates=rates)

    def error_bars(self, expected: Floats) -> tuple[None, Floats]:
        """The 68 % intervals of Clopper and Pearson."""
        passed, failed, y = self.passed, self.total - self.passed, self.points.y
        low = np.where(passed > 0, betaincinv(passed, failed + 1, ndtr(-1)), 0.0)
        high = np.where(failed > 0, betaincinv(passed + 1, failed, ndtr(1)), 1.0)
        return None, np.array([y - low, high - y])

    def approximate_errors(self) -> tuple[Floats, bool]:
        """Those of Agresti and Coull, which do not vanish at 0 or 1."""
        chances = (self.passed + 2) / (self.total + 4)
        return np.sqrt(chances * (1 - chances) / self.total), self.is_grouped

    def explain(self, values: Mapping[str, float]) -> str | None:
        p, y = self.predict(values), self.points.y
        found = self.first_bad(np.isfinite(p) & ((p > 0) | (y == 0)) & ((p < 1) | (y == 1)), p)
        return found and f"{found}, but the chance of passing must lie between 0 and 1"

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        return self._with_passed(inputs.frozen(self.total * np.clip(self.predict(values), 0, 1)))

    def subsampled(self, rows: Integers) -> Cost | None:
        passed, total = inputs.frozen(self.passed[rows]), inputs.frozen(self.total[rows])
        some = super().subsampled(rows)
        return some and some.replaced(passed=passed, total=total)

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        p = self.predict(truth)
        if found := self.first_bad(abs(p - 0.5) <= 0.5 + 100 / STIFFNESS, p):
            raise InputError(
                f"At the true values, {found}, which is no probability. Choose true values at "
                "which the model makes sense."
            )
        return Experiment(self, self.size, partial(_draw, self.total, np.clip(p, 0, 1)))

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        """The trials at each point are drawn again, or whole points if they have few."""
        if not self.is_grouped:
            return super().resampling(values, leverages)
        return Experiment(self, self.size, partial(_draw, self.total, self.points.y))

    def observed_arrays(self) -> Arrays:
        return {"passed": self.passed, "total": self.total}

    def with_arrays(self, arrays: Arrays) -> Cost:
        given = self.observed_arrays() | arrays
        moved: Any = super().with_arrays(arrays)
        return moved.replaced(total=given["total"])._with_passed(given["passed"])  # type: ignore[no-any-return]

    @classmethod
    def mark_sets(cls, arguments: Arguments) -> int:
        if count := super().mark_sets(arguments):
            shape = arguments["passed"].values.shape
            arguments["total"] = for_each(arguments["total"], "total", shape)
        return count

    @classmethod
    def stacked_arrays(cls, arguments: Mapping[str, Any]) -> StackedArrays:
        arrays = super().stacked_arrays(arguments).arrays | {"total": arguments["total"].rows()}
        passed, total = arrays["passed"], arrays["total"]
        good = (passed >= 0) & (passed <= total) & (total > 0) & (passed % 1 + total % 1 == 0)
        return StackedArrays(arrays, good.all(axis=1))


def _draw(total: Floats, chances: Floats, random: np.random.Generator, sets: int) -> Arrays:
    return {"passed": random.binomial(total.astype(np.int64), chances, (sets, len(total))) * 1.0}
