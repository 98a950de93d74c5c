"""What a careful reader would want to be told about a fit, in words."""

import math
from collections.abc import Iterator, Mapping

from talweg.diagnostics.degeneracy import undetermined
from talweg.fitting.estimate import Estimate, Note
from talweg.inference.goodness import Goodness
from talweg.problem.problem import Problem
lazy from talweg.diagnostics.correlations import correlation_notes
lazy from talweg.diagnostics.obstacles import explanation
lazy from talweg.diagnostics.residuals import residual_notes
lazy from talweg.diagnostics.shares import share_notes
lazy from talweg.problem.dependence import free_sizes

# A choice: a correct fit is flagged this rarely on each side.
_UNLIKELY = 0.01
# Choices: standard deviations, and room for the long tail that a handful of counts gives.
_PLAINLY, _ROOM = 5.0, 15.0


def alarms(estimate: Estimate) -> Iterator[Note]:
    """The findings that make a number untrustworthy, sought after every fit and so cheap."""
    yield from estimate.notes
    if not estimate.solution.converged:
        return
    if estimate.variance == math.inf:
        message = (
            "There are no more points than parameters, so their scatter and the errors are "
            "unknown. Give yerr."
        )
        yield Note("undetermined", estimate.problem.free, message, warns=True)
    else:
        yield from undetermined(estimate)
    found = estimate.solution
    if found.distance > 0.1 and not estimate.is_exact and found.rounding > 0.01 * found.unit:
        message = (
            "Rounding in the model is as large as the uncertainties, so the values may be off by "
            f"{found.distance:.1g} standard deviations. Subtract the large offset from x or y."
        )
        yield Note("rounding", (), message, warns=True)
    for part in estimate.problem.parts:
        if problem := part.flaw(estimate.values):
            yield Note("negative-shape", part.names, problem, warns=True)


def findings(
    estimate: Estimate, goodness: Goodness, pvalue: float | None, traced: Problem | None = None
) -> Iterator[Note]:
    """The notes beside `alarms`, which are sought only when they are asked for.

    ``traced`` is the problem that holds the user's models, if the estimate's own does not.
    """
    problem = estimate.problem
    if estimate.solution.converged:
        yield from _quality(estimate, goodness, pvalue)
        yield from residual_notes(estimate)
        yield from share_notes(estimate)
        if estimate.free_covariance.removed:
            yield from constraint_notes(estimate)  # they correlate the parameters, not the data
        else:
            yield from correlation_notes(estimate)
    for name, at_bound in zip(problem.free, estimate.at_bound, strict=True):
        if at_bound:
            message = (
                f"{name} is at its bound, {estimate.values[name]:g}. Its error is that of the "
                "curvature there; quote its interval or an upper limit."
            )
            yield Note("at-bound", (name,), message)
    yield from _scales(traced or problem)
    yield from _scatter(estimate)
    yield from _fitted_sizes(estimate)
    for part in problem.parts:
        if left_out := part.event_list and part.event_list.left_out:
            yield Note(
                "left-out",
                (),
                f"{left_out} event{'s lie' if left_out > 1 else ' lies'} outside the range and "
                f"{'were' if left_out > 1 else 'was'} left out.",
            )
    if labels := dict.fromkeys(filter(None, (traced or problem).scope.opaque)):
        message = (
            f"Derivatives of {', '.join(labels)} were taken numerically, as it could not be "
            "traced. That is slower."
        )
        obstacles = (traced or problem).scope.obstacles
        message += "".join(explanation(label, obstacles.get(label)) for label in labels)
        yield Note("numerical-derivatives", (), message)


def lower_minimum(name: str, values: Mapping[str, float]) -> Note:
    start = ", ".join(f"{other}={value:g}" for other, value in values.items())
    message = (
        f"The profile of {name} found a lower minimum, so this fit is a local one. Fit again from "
        f"{start}."
    )
    return Note("lower-minimum", (name,), message, warns=True)


def _quality(estimate: Estimate, goodness: Goodness, pvalue: float | None) -> Iterator[Note]:
    if goodness.sparse:
        message = (
            "Some bins expect too few counts for chi2 to give a p-value. result.goodness() finds "
            "one from toys."
        )
        yield Note("sparse-bins", (), message)
        usual = goodness.mean
        if usual and goodness.chi2 > usual + _PLAINLY * math.sqrt(goodness.variance) + _ROOM:
            message = (
                f"A correct model would give a chi2 near {usual:.0f} for these counts, far below "
                f"{goodness.chi2:.0f}. The errors of the parameters take no account of that."
            )
            yield Note("poor-fit", (), message)
    if pvalue is None or not goodness.ndf or goodness.chi2 is None:
        return
    factor = math.sqrt(goodness.chi2 / goodness.mean)
    if pvalue < _UNLIKELY:
        message = (
            f"The data scatter {factor:.2g} times as much as their uncertainties allow. The model "
            "is wrong or the uncertainties are too small, and the errors of the parameters take "
            "no account of that."
        )
        yield Note("poor-fit", (), message)
    elif pvalue > 1 - _UNLIKELY:
        message = (
            f"The data scatter only {factor:.2g} times as much as their uncertainties suggest. "
            "These may be too large or correlated, or the model may have too many parameters."
        )
        yield Note("too-good", (), message)


def _scatter(estimate: Estimate) -> Iterator[Note]:
    problem = estimate.problem
    scatters = [
        float(problem.column(each.scatter, 0, estimate.point)[0])
        for each in problem.expressions
        if each.scatter is not None
    ]
    if estimate.variance is not None and estimate.variance < math.inf:
        scatters.append(math.sqrt(estimate.variance))
    if scatters:
        message = (
            "No uncertainties were given, so the scatter "
            f"({' and '.join(f'{scatter:.3g}' for scatter in scatters)}) was estimated from the "
            "residuals. That takes the model to be right, and leaves no test of it."
        )
        yield Note("scale-estimated", (), message)


def _scales(problem: Problem) -> Iterator[Note]:
    """What the numbers count, if the data came with units or as dates."""
    sentences: dict[str, None] = {}
    for part in problem.parts:
        used = part.points.x if part.points and isinstance(part.points.x, dict) else None
        for key, scale in part.scales.items():
            name = key[3:-2] if key.startswith("x['") else key
            is_twin = key == "x" and any(other.startswith("x[") for other in part.scales)
            if not is_twin and (used is None or key == "y" or name in used):
                sentences[f"{name} {scale.meaning}"] = None
    if sentences:
        yield Note("units", (), f"In the model, {' and '.join(sentences)}.")


def _fitted_sizes(estimate: Estimate) -> Iterator[Note]:
    if names := tuple(free_sizes(estimate.problem.setup)):
        message = (
            f"The uncertainty {' and '.join(names)} was fitted to the residuals, by the restricted "
            "likelihood. That takes the model to be right, and leaves no test of it."
        )
        yield Note("scale-estimated", names, message)


def constraint_notes(estimate: Estimate) -> Iterator[Note]:
    """One for each constraint that acts on the minimum."""
    rules, multipliers = estimate.problem.setup.constraints, estimate.solution.multipliers
    if multipliers is None:
        return
    for position, (model, lower) in enumerate(rules):
        subject = f"constraints[{position}], on {', '.join(model.names)},"
        multiplier = f"with the multiplier {multipliers[position]:.3g}"
        if lower < 0:
            message = f"The equality {subject} holds {multiplier}. The errors allow for it."
            yield Note("constrained", model.names, message)
        elif multipliers[position] > 0:
            message = (
                f"The inequality {subject} is active, {multiplier}. The errors are those along "
                "its edge; the intervals also reach inside."
            )
            yield Note("constrained", model.names, message)
