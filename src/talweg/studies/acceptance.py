"""The acceptance test: which fits are so unlike the pilots that their start may be to blame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.studies import table
from talweg.studies.block import Block
from talweg.studies.table import Rows

# Choices, in standard deviations. An amplitude or a width that all pilots set this far from zero
# marks a feature of the data. A fit that has it much closer, or on the other side, may miss that.
_FIRM, _LOST = 6.0, 4.5
# Choices: a median misfit in this range is put down to chance, and taken as 1.
_ORDINARY = 0.7, 1.2


@dataclass(frozen=True)
class AcceptanceTest:
    """What a sound fit looks like."""

    level: float
    """The usual misfit, which is 1 if model and uncertainties are right."""
    slack: float
    """The factor by which a misfit may exceed that, beside its own fluctuation."""
    signs: Mapping[str, float]
    """Of the parameters that must stand firm, or 0 if either will do."""

    @classmethod
    def of(cls, pilots: Rows, block: Block, vital: list[str], is_warm: bool) -> AcceptanceTest:
        """``is_warm`` says that start values come from other data sets, and are trusted less."""
        good = pilots.status <= table.AT_BOUND
        found = misfits(pilots, block)[0][good]
        found = found[np.isfinite(found)]
        level = float(np.median(found)) if found.size else 1.0
        if level < _ORDINARY[1] and (level > _ORDINARY[0] or not is_warm):
            level = 1.0
        signs = {}
        for name in vital if good.any() else ():
            distances = _from_zero(pilots, name)[good]
            if abs(distances).min() > _FIRM and not np.ptp(np.sign(distances)):
                signs[name] = float(np.sign(distances[0]))
        return cls(max(level, 1e-6), 1.0 if is_warm else 1.3, signs)

    def stricter(self, pilots: Rows, vital: list[str]) -> AcceptanceTest:
        """Where some data sets show no feature, only a fit that finds one is trusted."""
        signs = {}
        for name in vital:
            found = set(np.sign(pilots.columns["value", name][pilots.status <= table.AT_BOUND]))
            signs[name] = float(found.pop()) if len(found) == 1 else 0.0
        return replace(self, signs=signs)

    def passes(self, rows: Rows, block: Block) -> Flags:
        found, widths = misfits(rows, block)
        # chi2 / ndf is nearly the cube of a normal number (Wilson and Hilferty, 1931).
        good = ~(found > self.level * self.slack * (1 + 4 * widths / 3) ** 3)
        for name, sign in self.signs.items():
            distances = _from_zero(rows, name)
            good &= (sign * distances if sign else abs(distances)) > _LOST
        return good & (rows.status <= table.AT_BOUND)


def misfits(rows: Rows, block: Block) -> tuple[Floats, Floats]:
    """Each fit's chi2 / ndf and its relative spread, or NaN where there is no such thing.

    Without uncertainties, the noise is read from second differences. Rough data swell those, so it
    is also taken to be a small part of all that the data vary.
    """
    count = len(rows)
    if "chi2" not in rows.columns:
        return np.full(count, np.nan), np.full(count, np.nan)
    ndf = rows.columns["ndf"]
    measured = [sets for sets in block.parts if sets.template.size]
    with np.errstate(all="ignore"):
        found, widths = rows.columns["chi2"] / ndf, np.sqrt(2 / ndf)
        if not measured or not all(sets.template.scatter_unknown for sets in measured):
            return found, widths
        noise = np.zeros(count)
        for sets in measured:
            assert sets.template.points is not None
            y = sets.arrays.get("y", sets.template.points.y[None])
            ends = sets.offsets
            tables = [y[:count]] if ends is None else np.split(y[None], ends[1:-1], axis=1)
            noise += np.concatenate([*map(_noise, tables)])[:count] * sets.template.size
        return found / noise * sum(sets.template.size for sets in measured), widths


def _noise(y: Floats) -> Floats:
    """For each row, its variance from second differences, and at most a part of its own."""
    if y.shape[1] < 3:
        return np.full(len(y), np.inf)
    return np.minimum((abs(np.diff(y, 2)) ** 2).mean(axis=1), y.var(axis=1)) / 6


def _from_zero(rows: Rows, name: str) -> Floats:
    with np.errstate(all="ignore"):
        return rows.columns["value", name] / rows.columns["error", name]
