"""How well the model describes the data, where a number for that can be trusted."""

from typing import Any, NamedTuple

import numpy as np

from talweg.inference.estimate import Estimate
from talweg.inference.staleness import has_changed, require_unchanged
from talweg.inference.tail import chi2_tail


class Goodness(NamedTuple):
    chi2: float | None
    ndf: float | None
    kind: str
    """As `Expression.goodness`, or ``"sparse"`` for a deviance with too few counts.
    """


def goodness(estimate: Estimate) -> Goodness:
    problem = estimate.problem
    kinds = {each.goodness for each in problem.expressions}
    if "nothing" in kinds or kinds == {"penalty"}:
        return Goodness(None, None, "nothing")
    ndf = round(estimate.ndf) if abs(estimate.ndf - round(estimate.ndf)) < 1e-9 else estimate.ndf
    chi2 = max(estimate.descent.value, 0.0)
    if "penalty" in kinds or any(each.scatter is not None for each in problem.expressions):
        require_unchanged(estimate, traces_again=False)
    if "penalty" in kinds:
        data = [j for j, part in enumerate(problem.parts) if not part.is_penalty]
        chi2 = float(problem.form("value", data).at(estimate.point)[0])
    scatters = [each for each in problem.expressions if each.scatter is not None]
    if scatters and problem.setup.lacks_all_errors:
        squares = (
            problem.column(each.pulls * each.scatter, each.terms[0].axis, estimate.point)
            for each in scatters
            if each.pulls is not None and each.scatter is not None
        )
        return Goodness(float(sum(residuals @ residuals for residuals in squares)), ndf, "squares")
    if scatters:  # that part's share of chi2 is fixed by construction
        return Goodness(chi2, ndf, "mixed")
    for kind in ("squares", "robust", "penalty"):
        if kind in kinds:
            return Goodness(chi2, ndf, kind)
    if "deviance" in kinds:
        return Goodness(
            chi2, ndf, "sparse" if has_changed(estimate) or _is_sparse(estimate) else "deviance"
        )
    return Goodness(chi2, ndf, "chi2")


def pvalue(found: Goodness) -> float | None:
    if found.kind not in ("chi2", "deviance") or not found.ndf or found.ndf <= 0:
        return None
    assert found.chi2 is not None
    return chi2_tail(found.chi2, found.ndf)


def _is_sparse(estimate: Estimate) -> bool:
    problem, counts = estimate.problem, []
    for each in problem.expressions:
        if each.goodness == "deviance" and each.expected is not None:
            expected = problem.column(each.expected, each.terms[0].axis, estimate.point)
            scales = (
                each.observed["scales"].value
                if "scales" in each.observed
                else np.ones(len(expected))
            )
            counts.append((expected * scales)[scales > 0])
    every = np.concatenate(counts)
    return bool(is_sparse(len(every), np.sum(every < 1), np.sum(every < 5)))


def is_sparse(bins: Any, below_one: Any, below_five: Any) -> Any:
    """Cochran's (1954) rule: no bin expects less than 1, and at most a fifth expect less than 5."""
    return (below_one > 0) | (5 * below_five > bins)
