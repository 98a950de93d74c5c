"""Test whether data sets agree on some parameters: a global fit against one that shares fewer."""

import numpy as np

from talweg.errors import FitError, InputError
from talweg.fitting.estimate import Estimate
from talweg.global_fits.cost import ProjectedCost
from talweg.inference.hypotheses import LikelihoodRatio, Test, regular_test
from talweg.problem.dependence import free_sizes


def compare(simple: Estimate, full: Estimate) -> Test:
    """The likelihood ratio test, or the F test if the scatter was estimated."""
    first, second = (each.problem.parts[0] for each in (simple, full))
    if not (
        isinstance(first, ProjectedCost)
        and isinstance(second, ProjectedCost)
        and _differ_in_sharing_only(simple, full, first, second)
    ):
        raise InputError(
            "compare: a global fit is compared with one of the same cost and options that shares "
            'fewer parameters, such as shared=[]. For the value of one, use result.test("tau", 2).'
        )
    problem = second.sets.problem
    if problem.sandwiched or problem.inputs > len(problem.free) or "penalty" in problem.goodness:
        raise InputError(
            "compare: with weights, a robust loss, a penalty or relative errors, the drop in the "
            "cost of a global fit follows no chi2 distribution. Give absolute uncertainties."
        )
    gain = (simple.solution.value - full.solution.value) / (full.variance or 1.0)
    ndf = None if full.variance is None else full.ndf
    if sizes := free_sizes(full.problem.setup):
        sources = (
            source
            for part in problem.parts
            for source in (part.noise.sources if part.noise else [None])
        )
        if len(full.problem.parts) > 1 or any(not s or s.parameter != sizes[0] for s in sources):
            raise InputError(
                "compare: global fits can be compared if a fitted size is their only uncertainty. "
                "Use tw.rank."
            )
        ratio = simple.values[sizes[0]] / full.values[sizes[0]]
        gain, ndf = simple.ndf * ratio**2 - full.ndf, full.ndf
    if gain < -1e-4:
        raise FitError(
            f"compare: the fit that shares less is worse, by {-gain:.3g} in chi2. It is in a local "
            "minimum; start it from the other fit's values."
        )
    return regular_test(full, LikelihoodRatio(gain, round(simple.ndf - full.ndf), ndf))


def _differ_in_sharing_only(
    simple: Estimate, full: Estimate, first: ProjectedCost, second: ProjectedCost
) -> bool:
    def traits(estimate: Estimate, part: ProjectedCost) -> object:
        each, outer = part.sets.setup, estimate.problem.setup
        models = [getattr(model.function, "__code__", model.label) for model in each.cost.models]
        rules = [(name, rule.label) for name, rule in (*each.tied.items(), *outer.tied.items())]
        others = [repr(other) for other in outer.cost.parts[1:]]
        return (
            repr(each.cost),
            models,
            each.fixed,
            outer.fixed.keys() - each.fixed.keys(),
            each.bounds,
            rules,
            others,
            len(outer.constraints),
        )

    def data(part: ProjectedCost) -> list[object]:
        block = part.sets.block
        arrays = (
            a for sets in block.parts for a in (*sets.arrays.values(), *sets.template.observations)
        )
        return [*arrays, *block.fixed.values(), part.sets.measurements]

    ours, theirs = data(first), data(second)
    return (
        set(second.names) < set(first.names)
        and traits(simple, first) == traits(full, second)
        and len(ours) == len(theirs)
        and all(map(np.array_equal, ours, theirs))  # type: ignore[arg-type]
    )
