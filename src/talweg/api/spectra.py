"""The components of a fitted curve, and its peaks."""

from abc import abstractmethod
from typing import Any

from talweg.fitting.estimate import Estimate
lazy from talweg.api.peak_table import PeakTable
lazy from talweg.diagnostics.summary import peak_section
lazy from talweg.inference.components import components
lazy from talweg.inference.propagation import data_part


class Spectra:
    """Methods of `Result`."""

    @abstractmethod
    def _current(self, traces_again: bool = False) -> Estimate: ...

    def components(self, x: Any, part: int | None = None) -> dict[str, Any]:
        """The summands of the model at x, which add up to the curve of `predict`.

        Those of `talweg.peaks` are ``"peak 0"``, ``"peak 1"``, ... and ``"baseline"``, those of a
        mixture are named by their yields, and any others by their parameters, as ``"a, tau"``.
        """
        estimate = self._current()
        return components(estimate, x, data_part(estimate, part, "components"))

    def peaks(self, part: int | None = None) -> PeakTable:
        """The position, area, height and full width at half maximum of each peak, with errors.

        In a model that is not from `talweg.peaks`, a peak is any summand that has such a shape.
        """
        estimate = self._current()
        section = peak_section(estimate, data_part(estimate, part, "peaks"))
        return PeakTable(section, vars(self).get("summary"))  # an annotated result has units
