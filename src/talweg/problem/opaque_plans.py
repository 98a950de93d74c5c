"""Plans for a curve whose model is opaque, which spare a repeated fit the attempts to trace it.

They need no proof of purity, since such a model is called anew in each fit.
"""

from collections.abc import Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.graph.tape import Tape
from talweg.models.scope import Call
from talweg.problem.plans import Plan, PlanCache, places_in, plan_cache_for
from talweg.problem.setup import Setup
from talweg.problem.writing import Written
lazy from talweg.kernel.differences import Differences

_MOST_PLANS = 8  # a choice, for each function

_plans = WeakKeyDictionary[Any, dict[PlanCache | None, "OpaquePlan"]]()


class OpaquePlan(Plan):
    """It holds neither the model nor its differences."""

    def __init__(self, written: Written, places: Any, facts: dict[str, Any], index: int) -> None:
        super().__init__(written, places, facts)
        self.index, self.bounds = index, self.graph.data[index].bounds
        self.graph.data[index] = None

    def tape_for(self, curve: Cost, arrays: list[Floats]) -> Tape:
        """It has the entries too, by which the model's arguments are read."""
        tape, (model,) = self.graph.copy(), curve.models
        tape.data = self.tape(arrays).data
        assert curve.points is not None
        call = Call(model, curve.points.x, curve.size)
        tape.data[self.index] = Differences(call.borrowed, self.bounds, 0.0, model.label)
        return tape


def plan_for(setup: Setup, near: Mapping[str, float]) -> tuple[OpaquePlan, Tape] | None:
    """The plan for fits like this one with this very function, and its tape for this fit."""
    arrays: list[Floats] = []
    plans = (function := _function_of(setup)) and _plans.get(function)
    plan = plans and plans.get(_structure(setup, near, arrays))
    return (plan, plan.tape_for(setup.cost, arrays)) if plan else None


def offer(setup: Setup, near: Mapping[str, float], written: Written, facts: dict[str, Any]) -> None:
    """Make a plan at a function's second opaque fit, if its one column is at the points."""
    if not (function := _function_of(setup)):
        return
    if function not in _plans:
        _plans[function] = {}
        return
    scope, graph, arrays = written.scope, written.scope.graph, list[Floats]()
    indices = [index for index in graph.data if graph.entries[index][0] == "function"]
    if len(indices) != 1 or graph.looked_at or graph.read or len(_plans[function]) >= _MOST_PLANS:
        return
    call = getattr(getattr(graph.data[indices[0]], "function", None), "__self__", None)
    is_at_points = type(call) is Call and call.x is setup.cost.points.x  # type: ignore[union-attr]
    if is_at_points and (key := _structure(setup, near, arrays)):
        scope.constants.update(indices)
        if places := places_in(scope, arrays):
            _plans[function][key] = OpaquePlan(written, places, facts, indices[0])


def _function_of(setup: Setup) -> FunctionType | None:
    cost = setup.cost
    function = cost.models[0].function if cost.points and len(cost.models) == 1 else None
    return function if type(function) is FunctionType else None


def _structure(setup: Setup, near: Mapping[str, float], arrays: list[Floats]) -> PlanCache | None:
    """What stands for all of a fit's structure but its function."""
    cost = setup.cost.replaced(model=replace(setup.cost.models[0], function=_anything))
    return plan_cache_for(replace(setup, cost=cost), near, arrays)


def _anything() -> None:
    pass
