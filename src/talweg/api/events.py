"""What a fit of events or bins tells of its components."""

from typing import Any

from talweg.arrays import Floats
from talweg.fitting.estimate import Estimate
lazy from talweg.inference import event_counts
lazy from talweg.inference.propagation import data_part
lazy from talweg.inference.staleness import require_unchanged


class EventAnalyses:
    """Methods of `Result`."""

    estimate: Estimate

    def sweights(self, part: int | None = None) -> dict[str, Floats]:
        """For each component of an extended unbinned fit, a weight for each event.

        A histogram with them, of a variable that is independent of the fitted ones within each
        component, shows that component alone. Events that the fit left out have the weight 0.
        ``part`` is the position of a cost in a sum, needed if several hold data.
        """
        estimate = require_unchanged(self.estimate)
        cost = estimate.problem.parts[data_part(estimate, part, "sweights")]
        return event_counts.sweights(estimate, cost)

    def integral(self, range: Any, part: int | None = None) -> dict[str, tuple[float, float]]:
        """For each component, ``(value, error)`` of its number of events in a range.

        The range is given as to `Unbinned`, and may reach beyond the fitted one. An observable that
        it does not name keeps its fitted range. A lone shape has the number of events as its yield.
        """
        estimate = require_unchanged(self.estimate)
        cost = estimate.problem.parts[data_part(estimate, part, "integral")]
        return event_counts.integrals(estimate, cost, range)
