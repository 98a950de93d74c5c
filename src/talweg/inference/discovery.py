"""The one-sided test for a signal, and the significance that is expected of it."""

import math
from dataclasses import dataclass

from scipy import special

from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.inference.asimov import expected_at
from talweg.inference.hypotheses import LikelihoodRatio, Search, Test, test_value
from talweg.inference.limits import Statistic
from talweg.inference.profiler import Profiler
from talweg.inference.profiles import require_free
from talweg.inference.scatter import estimated_ndf


@dataclass(frozen=True)
class Discovery(Test):
    """The test of a yield against 0. A deficit has no significance."""

    expected: float
    """The median local significance, if the fitted values were the true ones."""

    def __str__(self) -> str:
        return f"{super().__str__()}, expected {self.expected:.2f} sigma"


def discovery(estimate: Estimate, name: str, search: Search) -> Discovery:
    require_free(estimate, name, "significance")
    profiler, ndf = Profiler(estimate, name), estimated_ndf(estimate, name)
    low, high = estimate.problem.bounds.of(profiler.j)
    if low > 0 or high <= 0:
        raise InputError(
            f"significance compares with {name} = 0, which its bounds ({low:g}, {high:g}) do not "
            "have below them. Use (0, None)."
        )
    kind = "chi2" if ndf is None else "F"
    if estimate.values[name] <= 0:
        return Discovery(kind, 0.0, 1, 0.5, 0.0, 0.5, 0.0)
    test = test_value(estimate, name, 0.0, search)
    # Away from a bound that test counts both sides, and its significance is the same.
    is_two_sided = test.significance and test.pvalue > 1.5 * special.ndtr(-test.significance)
    pvalue, local = (each / (2 if is_two_sided else 1) for each in (test.pvalue, test.local_pvalue))
    gain = (estimate.values[name] / profiler.error) ** 2
    if (ideal := expected_at(estimate, estimate.point)) is not None:
        asimov = Profiler(ideal, name)
        asimov.scale, asimov.margin = profiler.scale, math.inf
        statistic = Statistic(asimov)
        statistic.holds(0.0)
        gain = statistic(0.0)
    expected = -special.ndtri_exp(LikelihoodRatio(gain, 1, ndf).log_pvalue(0, (0.5, 0.5)))
    squared = test.statistic**2
    return Discovery(kind, squared, 1, pvalue, test.significance, local, max(float(expected), 0.0))
