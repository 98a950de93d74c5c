"""A fit as plain numbers and words: all that a report shows and a file keeps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.diagnostics import diagnosis
from talweg.diagnostics.correlations import correlation as correlation
from talweg.elements import Parameters, Shapes, expanded, split
from talweg.errors import FitError
from talweg.fitting.block_covariance import BlockCovariance
from talweg.fitting.confidence import ONE_SIGMA, critical_value
from talweg.fitting.estimate import Estimate, Note
from talweg.inference import profiles
from talweg.inference.goodness import Goodness, pvalue
from talweg.inference.profiler import LowerMinimumError
from talweg.inference.scatter import estimated_ndf
from talweg.inference.staleness import CHANGED
lazy from talweg.inference.peak_measures import MEASURES, peak_measures

# A choice: an interval whose arms differ from the error, or from each other, by a tenth is shown.
_ASYMMETRIC = 0.1
# A choice. A profile costs about as much as the fit, which goes as parameters² × measurements. A
# report spends at most so much of that on profiles beyond the first.
_MOST_WORK = 5e7
_MOST_ELEMENTS = 48  # a choice: of long arrays, only the least precise are tested for asymmetry
_MOST_LISTED = 12  # a choice: the elements of an array that a report lists


@dataclass(frozen=True)
class Section:
    """A further table of a report: ``rows[name][column]``. ``key`` names it in a saved file."""

    key: str
    title: str
    rows: Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Summary:
    names: tuple[str, ...]
    free: tuple[str, ...]
    tied: tuple[str, ...]
    """The parameters that are neither of these are fixed."""
    values: Mapping[str, Any]
    """By name. An element of an array is found under its own name too."""
    errors: Mapping[str, Any]
    covariance: Floats | BlockCovariance
    intervals: Mapping[str, tuple[float, float]]
    """The one-sigma profile intervals of the parameters whose parabolic error would mislead."""
    minimum: float
    chi2: float | None
    ndf: float | None
    pvalue: float | None
    statistic: str
    """What ``chi2`` is; see `Goodness.kind`. ``"sparse"`` is a deviance with too few counts."""
    converged: bool
    notes: tuple[Note, ...]
    descriptions: tuple[str, ...]
    """One line for each cost."""
    source: str = ""
    """Where the data came from."""
    labels: tuple[tuple[str, ...], ...] = ()
    """For the axes of all panels of a plot or of each, in place of those that the data have."""
    titles: tuple[str, ...] = ()
    symbols: Mapping[str, str] = frozendict()
    units: Mapping[str, str] = frozendict()
    sections: tuple[Section, ...] = ()
    multipliers: tuple[float, ...] = ()
    group_type: str = "str"
    groups: tuple[str, ...] = ()
    """The labels of a global fit's data sets, if they have any."""

    @cached_property
    def _roles(self) -> dict[str, str]:
        return dict.fromkeys(self.tied, "tied") | dict.fromkeys(self.free, "free")

    def role(self, name: str) -> str:
        return self._roles.get(name, "fixed")

    @property
    def shapes(self) -> Shapes:
        """Of the parameters that are arrays."""
        return getattr(self.values, "shapes", {})

    @property
    def is_global(self) -> bool:
        return isinstance(self.covariance, BlockCovariance)

    @cached_property
    def arrays(self) -> tuple[str, ...]:
        """Those that a report does not list among the parameters: long ones, those of peaks, and
        a global fit's.
        """
        most = 0 if self.is_global else _MOST_LISTED
        return tuple(
            name
            for name, shape in self.shapes.items()
            if math.prod(shape) > most or (self.peaks and shape == (len(self.peaks.rows),))
        )

    @property
    def peaks(self) -> Section | None:
        """The table of a model of peaks."""
        return next((each for each in self.sections if each.key == "peaks"), None)

    @cached_property
    def scalars(self) -> tuple[str, ...]:
        """The names of all other numbers."""
        return expanded((name for name in self.values if name not in self.arrays), self.shapes)

    def typed_groups(self) -> list[Any]:
        """The labels as numbers, if they were given as such."""
        return list(map({"int": int, "float": float, "str": str}[self.group_type], self.groups))

    def group(self, row: int) -> str:
        return self.groups[row] if self.groups else str(row)

    def covariance_of(self, names: Sequence[str]) -> Floats:
        positions = {name: j for j, name in enumerate(self.names)}
        places = np.array([positions[name] for name in names], np.int64)
        if not isinstance(self.covariance, np.ndarray):
            return self.covariance.between(places)
        matrix = self.covariance[np.ix_(places, places)]
        matrix.setflags(write=False)
        return matrix


def summarise(estimate: Estimate, notes: tuple[Note, ...], quality: Goodness) -> Summary:
    """The summary of a fit, for which it profiles the parameters whose errors may mislead."""
    problem, shapes = estimate.problem, estimate.problem.setup.shapes
    intervals, found = dict[str, tuple[float, float]](), tuple[Note, ...]()
    try:
        if estimate.solution.converged and CHANGED not in notes and not estimate.is_exact:
            intervals, found = _misleading_errors(estimate)
    except LowerMinimumError as lower:
        found = (diagnosis.lower_minimum(lower.name, lower.problem.values(lower.point)),)
    return Summary(
        problem.setup.names,
        problem.free,
        tuple(problem.setup.tied),
        Parameters.gathered(estimate.values, shapes) if shapes else estimate.values,
        Parameters.gathered(estimate.errors, shapes) if shapes else estimate.errors,
        estimate.covariance,
        intervals,
        estimate.solution.value,
        quality.chi2,
        quality.ndf,
        pvalue(quality),
        "sparse" if quality.sparse else quality.kind,
        estimate.solution.converged,
        (*found, *notes),
        tuple(part.description for part in problem.parts),
        sections=tuple(_peak_sections(estimate)) if shapes else (),
        multipliers=tuple(estimate.multipliers.tolist()),
    )


def peak_section(estimate: Estimate, position: int) -> Section:
    rows: dict[str, dict[str, float]] = {}
    for j, (values, errors) in enumerate(zip(*peak_measures(estimate, position), strict=True)):
        row = rows.setdefault(f"peak {j}", {})
        for name, value, error in zip(MEASURES, values.tolist(), errors.tolist(), strict=True):
            row |= {name: value, f"{name} error": error}
    return Section("peaks", "Peaks", rows)


def _peak_sections(estimate: Estimate) -> Iterator[Section]:
    parts = enumerate(estimate.problem.parts)
    positions = [j for j, part in parts if part.points and part.models[0].peaks]
    for j in positions:
        section = peak_section(estimate, j)
        key, title = "peaks" if j == positions[0] else f"peaks {j}", f"Peaks of part {j}"
        yield replace(section, key=key, title=title) if positions[1:] else section


def _misleading_errors(
    estimate: Estimate,
) -> tuple[dict[str, tuple[float, float]], tuple[Note, ...]]:
    """The intervals that differ from the errors, and notes on those that could not be found."""
    problem, intervals, notes = estimate.problem, {}, []
    errors = {name: e for name in problem.free if 0 < (e := estimate.errors[name]) < math.inf}
    elements = [name for name in errors if split(name)[0] in problem.setup.shapes]
    elements.sort(key=lambda name: abs(estimate.values[name]) / errors[name])
    spared = set(elements[_MOST_ELEMENTS:])
    suspects = [
        name for name in errors if name not in spared and profiles.may_be_asymmetric(estimate, name)
    ]
    if (len(suspects) - 1) * len(problem.free) ** 2 * problem.measurements > _MOST_WORK:
        named = dict.fromkeys(split(n)[0] if len(suspects) > _MOST_LISTED else n for n in suspects)
        message = (
            f"The errors of {', '.join(named)} may mislead, and their profiles take too long "
            "for a report. Ask for result.interval(name)."
        )
        return {}, (Note("no-interval", tuple(suspects), message),)
    for name in suspects:
        try:
            low, high = profiles.interval(estimate, name, ONE_SIGMA, search=False)
        except FitError as failure:
            message = f"The error of {name} may mislead. {failure}"
            notes.append(Note("no-interval", (name,), message))
            continue
        value, ndf = estimate.values[name], estimated_ndf(estimate, name)
        arm = estimate.errors[name] * math.sqrt(critical_value(ONE_SIGMA, 1, ndf))
        below, above = (value - low) / arm, (high - value) / arm
        if not max(abs(above - below), abs(above - 1), abs(below - 1)) < _ASYMMETRIC:
            intervals[name] = (low, high)
    return intervals, tuple(notes)
