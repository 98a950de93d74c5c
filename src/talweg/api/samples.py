"""The result of sampling a density."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from talweg.api.arguments import chosen_names
from talweg.api.fits import ByName
from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name
from talweg.optimize.sampling.target import Draws
from talweg.spelling import printable
lazy from talweg.present.samples import plot_samples


@dataclass(frozen=True, eq=False)
class Samples:
    """Draws from a density. They are immutable and can be pickled."""

    x: Floats = field(repr=False)
    """A row for each draw, and a column for each of ``names``."""
    weights: Floats = field(repr=False)
    """They sum to 1, and are all equal for Metropolis."""
    names: tuple[str, ...]
    method: str
    ess: float
    """The number of independent draws that would be as good, for the worst variable."""
    rhat: float
    """The spread of all chains over that within each, for the worst variable; 1 is agreement."""
    acceptance: float | None
    log_integral: float | None
    """From importance sampling: ln ∫ exp(-f), with its standard error below."""
    log_integral_error: float | None
    doubts: tuple[str, ...]
    """The reasons for a `FitWarning`, if there was one."""
    _values: dict[str, Floats] = field(repr=False)

    @classmethod
    def of(
        cls, draws: Draws, method: str, names: tuple[str, ...], values: dict[str, Floats]
    ) -> Samples:
        for array in (draws.x, draws.weights, *values.values()):
            array.flags.writeable = False
        quality = (float(draws.ess.min()), float(draws.rhat.max()), draws.acceptance)
        integral = (draws.log_integral, draws.log_integral_error)
        return cls(draws.x, draws.weights, names, method, *quality, *integral, draws.doubts, values)

    @property
    def values(self) -> Mapping[str, Floats]:
        """The draws by name; from a fit, also of its fixed and tied parameters."""
        return ByName(tuple(self._values), self._values.__getitem__)

    @property
    def mean(self) -> Floats:
        return self.weights @ self.x

    @property
    def covariance(self) -> Floats:
        centred = self.x - self.mean
        return np.asarray(centred.T * self.weights @ centred)

    def quantile(self, name: str, q: Any) -> Any:
        """The value below which a share ``q`` of the weight lies."""
        column, shares = self._column(name, "quantile"), np.asarray(q)
        if shares.dtype.kind not in "iuf" or not ((shares >= 0) & (shares <= 1)).all():
            raise InputError(f"quantile: give a share from 0 to 1, or several, not {q!r:.60}.")
        found = np.quantile(column, shares, weights=self.weights, method="inverted_cdf")
        return found if shares.ndim else float(found)

    def plot(self, names: Sequence[str] | None = None, axes: Any = None) -> Figure:
        """The density of each variable and of each pair; by default for the first six.

        ``axes`` is a square grid of Matplotlib axes to draw on.
        """
        chosen = chosen_names([] if names is None else names, self._values, "plot", "variable")
        columns = {name: self._column(name, "plot") for name in chosen or self.names[:6]}
        return plot_samples(columns, self.weights, self.ess, axes)

    def _column(self, name: str, place: str) -> Floats:
        if name not in self._values:
            raise unknown_name(name, self._values, "variable", place)
        return self._values[name]

    def __str__(self) -> str:
        lines = [
            f"{len(self.x):,} draws by {self.method}: ESS {self.ess:,.0f}, R-hat {self.rhat:.3f}"
        ]
        width, spreads = max(map(len, self.names)), np.sqrt(self.covariance.diagonal())
        for name, mean, spread in zip(self.names, self.mean, spreads, strict=True):
            digits = int(np.clip(np.log10(abs(mean) / spread + 1) if spread else 6, 0, 12)) + 3
            lines.append(f"{name:{width}}  {mean:.{digits}g} ± {spread:.3g}")
        if self.log_integral is not None:
            lines.append(f"log integral = {self.log_integral:.4f} ± {self.log_integral_error:.2g}")
        return printable("\n".join([*lines, *(f"Warning: {doubt}." for doubt in self.doubts)]))
