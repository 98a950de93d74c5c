"""Read a HistFactory workspace in the JSON form of pyhf (Heinrich et al., JOSS 6, 2823, 2021)."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
lazy import hashlib

import numpy as np

from talweg.arrays import Floats
from talweg.costs.implied import Implied, Measurement
from talweg.costs.workspace import Channel, Workspace
from talweg.elements import expanded, split
from talweg.errors import InputError, warn
from talweg.files.json_input import Element, patched
from talweg.models.base import BoundPair
from talweg.models.histfactory import Factors, Rates, Scales, Shifts
from talweg.models.interpolation import scale_coefficients

MOST_BINS, MOST_SAMPLES, MOST_PARAMETERS = 10_000, 2_000, 3_000

# The start and the bounds of each kind of modifier, in the order in which a report lists them.
_KINDS: Mapping[str, tuple[float, BoundPair]] = {
    "normfactor": (1.0, (0.0, 10.0)),
    "shapefactor": (1.0, (0.0, 10.0)),
    "lumi": (1.0, (0.0, 10.0)),
    "histosys": (0.0, (-5.0, 5.0)),
    "normsys": (0.0, (-5.0, 5.0)),
    "shapesys": (1.0, (1e-10, 10.0)),
    "staterror": (1.0, (1e-10, 10.0)),
}
_SETTINGS = "inits", "bounds", "fixed", "auxdata", "sigmas", "factors"
_FINEST = 1e-30  # so that the squares of weights stay finite
_LINEAR = np.array([np.nan, np.nan, 0, 1, 0, 0, 0, 0, 0])


def read_workspace(
    path: Any, patch: Any = None, *, signal: str | None = None, measurement: str | None = None
) -> Workspace:
    """The cost of a HistFactory workspace, with its own starts, bounds and fixed parameters.

    The names of the parameters and the interpolations are pyhf's.

    Args:
        path: The JSON file, or the mapping that it holds.
        patch: A JSON Patch or a patch set, as a file or parsed; or a list of such files.
        signal: The name of one patch in a patch set.
        measurement: The name of one of the workspace's measurements. By default the first.
    """
    document = Element.read(path, "the workspace")
    is_several = isinstance(patch, list | tuple) and all(
        isinstance(each, str | os.PathLike | list) for each in patch
    )
    patches = [] if patch is None else patch if is_several else [patch]
    patches = [Element.read(each, "the patch") for each in patches]
    if signal is not None and not any(isinstance(each.value, dict) for each in patches):
        raise InputError("signal names one patch of a patch set. Give that set as the patch.")
    for each in patches:
        document = patched(document, _chosen(each, signal, document))
    with np.errstate(all="ignore"):
        return _workspace(document, measurement)


def _chosen(patch: Element, signal: str | None, document: Element) -> Element:
    """The operations of a patch, or of one in a patch set."""
    if not isinstance(patch.value, dict):
        return patch
    (listed,), found = patch.fields("patches", optional=None), {}
    for each in listed.items():
        operations, about = each.fields("patch", "metadata")
        found[about.fields("name", optional=None)[0].of(str)] = operations
    if signal is None and len(found) > 1:
        raise listed.refusal(
            f"there are {len(found)} patches. Choose one, as with signal={next(iter(found))!r}."
        )
    metadata = patch.get("metadata")
    if (digests := metadata and metadata.get("digests")) and (digest := digests.get("sha256")):
        text = json.dumps(document.value, sort_keys=True, ensure_ascii=False, default=repr)
        if digest.of(str).lower() != hashlib.sha256(text.encode(errors="replace")).hexdigest():
            warn(f"{patch.source} was made for another workspace than {document.source}.")
    return found[listed._replace(value=signal or next(iter(found))).choice(found, "patch")]


@dataclass
class _Parameter:
    """A scalar, or an array with an element for each of some bins."""

    kind: str
    element: Element
    """Its first modifier."""
    size: int = 0
    """0 for a scalar."""
    first: int = 0
    """Its position among the elements of all parameters."""
    offsets: dict[str, int] = field(default_factory=dict)
    """Where the elements for each channel begin."""
    sums: dict[str, Floats] = field(default_factory=dict)
    """For each channel, the nominal counts and the variances (2, bins) that it stands for."""


class _Modifiers:
    """Collects the modifiers of one sample after another."""

    def __init__(self) -> None:
        self.parameters: dict[str, _Parameter] = {}
        self.shifts: list[tuple[int, _Parameter, Floats, Floats]] = []
        self.scales: list[tuple[int, _Parameter, float, float]] = []
        self.factors: list[tuple[int, _Parameter, int, int]] = []
        self.count = 0

    def add(self, listed: Element, channel: str, sample: int, cell: int, nominal: Floats) -> None:
        """For the sample with this number, whose cells begin at ``cell``."""
        bins, seen = (len(nominal), f"the channel has {len(nominal)} bins"), set()
        for modifier in listed.items(0):
            name, chosen, data = modifier.fields("name", "type", "data")
            kind = chosen.choice(_KINDS, "kind of modifier")
            if (name.of(str), kind) in seen:
                raise modifier.refusal(f"the sample has this {kind} twice. Remove one.")
            seen.add((name.value, kind))
            parameter = self._parameter(name, kind)
            if kind == "histosys":
                down, up = (each.numbers(*bins) for each in data.fields("lo_data", "hi_data"))
                self.shifts.append((cell, parameter, down, up))
            elif kind == "normsys":
                low, high = (_positive(each, each.number()) for each in data.fields("lo", "hi"))
                self.scales.append((sample, parameter, low, high))
            elif kind in ("staterror", "shapesys"):
                sums = np.array([nominal, data.numbers(*bins) ** 2])
                parameter.sums[channel] = parameter.sums.get(channel, 0.0) + sums
            elif data.value is not None:
                raise data.refusal(f"a {kind} has no data. Write null.")
            elif kind != "shapefactor":
                self.scales.append((sample, parameter, np.nan, np.nan))
            if kind in ("staterror", "shapesys", "shapefactor"):
                offset = self._offset(parameter, modifier, channel, len(nominal))
                self.factors.append((cell, parameter, offset, len(nominal)))
            if self.count > MOST_PARAMETERS:
                raise modifier.refusal(f"this passes the limit of {MOST_PARAMETERS:,} parameters.")

    def _parameter(self, name: Element, kind: str) -> _Parameter:
        if (known := self.parameters.get(name.value)) is None:
            self.count += 1
            return self.parameters.setdefault(name.value, _Parameter(kind, name))
        if kind == "shapesys" or (known.kind != kind and _KINDS[kind][0] + _KINDS[known.kind][0]):
            raise name.refusal(
                f"this {kind} cannot share its name with the {known.kind} at "
                f"{known.element.path}. Rename one."
            )
        return known

    def _offset(self, parameter: _Parameter, modifier: Element, channel: str, bins: int) -> int:
        """A shapefactor has the same elements in each channel, and a staterror new ones."""
        key = "" if parameter.kind == "shapefactor" else channel
        if key not in parameter.offsets:
            self.count += bins - (not parameter.size)
            parameter.offsets[key], parameter.size = parameter.size, parameter.size + bins
        elif not key and bins != parameter.size:
            raise modifier.refusal(
                f"this shapefactor has {bins} bins here and {parameter.size} at "
                f"{parameter.element.path}. Rename one."
            )
        return parameter.offsets[key]

    def tables(self, nominal: Floats) -> tuple[Shifts, Scales, Factors]:
        """Once each parameter has its position."""
        cells, parameters = _runs([(cell, p.first, len(up)) for cell, p, _, up in self.shifts], 0)
        down, up = (np.concatenate([[], *(row[j] for row in self.shifts)]) for j in (2, 3))
        odd, even = (up - down) / 2, (up + down) / 2 - nominal[cells]
        shifts = Shifts(
            *(each[(odd != 0) | (even != 0)] for each in (cells, parameters, odd, even))
        )
        rows = [(sample, p.first, low, high) for sample, p, low, high in self.scales]
        samples, parameters, down, up = np.reshape(rows, (-1, 4)).T
        coefficients = np.where(np.isnan(up), _LINEAR[:, None], scale_coefficients(down, up))
        scales = Scales(samples.astype(int), parameters.astype(int), coefficients)
        runs = [(cell, p.first + offset, bins) for cell, p, offset, bins in self.factors]
        return shifts, scales, Factors(*_runs(runs, 1))


def _runs(rows: list[tuple[int, int, int]], step: int) -> tuple[Any, Any]:
    """From (first cell, first parameter, length): each cell, and its parameter in these steps."""
    cells, parameters, lengths = np.array(rows, int).reshape(-1, 3).T
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.repeat(cells, lengths) + within, np.repeat(parameters, lengths) + step * within


def _positive(element: Element, values: Any) -> Any:
    if not np.all(values > 0):
        raise element.refusal(f"this must be positive, and {np.min(values):g} is not.")
    return values


def _workspace(document: Element, measurement: str | None) -> Workspace:
    listed, observations, measurements, version = document.fields(
        "channels", "observations", "measurements", "version"
    )
    version.choice(["1.0.0"], "version")
    configurations = measurements.named("config")
    chosen = measurements._replace(value=measurement or next(iter(configurations)))
    configuration = configurations[chosen.choice(configurations, "measurement")][1]
    poi, settings = configuration.fields("poi", "parameters")
    observed, modifiers = observations.named("data"), _Modifiers()
    channels, counts, nominal, cell, first = [], [], list[Floats](), 0, 0
    for name, (channel, samples) in sorted(listed.named("samples").items()):
        if name not in observed:
            raise observations.refusal(f"the channel {name:.80} has no data. Add its counts.")
        counts.append((data := observed[name][1]).numbers())
        bins, members = len(counts[-1]), samples.named("data", "modifiers")
        if first + bins > MOST_BINS or len(nominal) + len(members) > MOST_SAMPLES:
            raise channel.refusal(
                f"a workspace may have {MOST_BINS:,} bins and {MOST_SAMPLES:,} samples in all."
            )
        for _, contents, own in members.values():
            nominal.append(contents.numbers(bins, f"{data.path} has {bins}"))
            modifiers.add(own, name, len(nominal) - 1, cell, nominal[-1])
            cell += bins
        _require_support(data, counts[-1], np.any(nominal[-len(members) :], axis=0))
        channels.append(Channel(name, tuple(members), slice(first, first := first + bins)))
    if not modifiers.parameters:
        raise listed.refusal("no sample has a modifier, so there is nothing to fit. Add one.")
    starts, bounds, implied = _roles(modifiers.parameters, settings, poi.of(str))
    rows = [range(each.bins.start, each.bins.stop) for each in channels for _ in each.samples]
    numbers, cells = np.repeat(range(len(rows)), [*map(len, rows)]), np.concatenate(nominal)
    rates = Rates(cells, np.concatenate(rows), numbers, modifiers.tables(cells), len(starts))
    interest = poi.value if poi.value in starts else None
    return Workspace(channels, np.concatenate(counts), rates, starts, bounds, implied, interest)


def _require_support(data: Element, counts: Floats, is_filled: Any) -> None:
    for element, count, filled in zip(data.items(), counts, is_filled, strict=True):
        if count < 0:
            raise element.refusal(f"{count:g} is no count. Give the number of events.")
        if count and not filled:
            raise element.refusal(
                f"the bin holds {count:g} events, but every sample is empty there. Merge it with "
                "a neighbour."
            )


def _roles(
    parameters: Mapping[str, _Parameter], listed: Element, poi: str
) -> tuple[dict[str, float], dict[str, BoundPair], Implied]:
    """Give each parameter its position, start, bounds and measurement."""
    settings = listed.named(optional=_SETTINGS)
    starts: dict[str, float] = {}
    bounds, measurements, fixed, shapes = {}, {}, {}, {}
    ranks = {name: (name != poi, [*_KINDS].index(p.kind), name) for name, p in parameters.items()}
    for name in sorted(ranks, key=ranks.__getitem__):
        parameter, own = parameters[name], settings.get(name, [listed._replace(value={})])[0]
        parameter.first = len(starts)
        elements = expanded([name], {name: (parameter.size,)} if parameter.size else {})
        if not name or any(
            each in parameters or each in starts for each in elements if each != name
        ):
            raise parameter.element.refusal("this name is empty, or clashes with another.")
        if parameter.size and split(elements[0])[0] == name:
            shapes[name] = (parameter.size,)
        for element, (start, pair, is_fixed, measured) in zip(
            elements, _settings(parameter, own), strict=True
        ):
            starts[element], bounds[element] = start, pair
            if is_fixed or pair[0] == pair[1]:
                fixed[element] = start
            if measured:
                measurements[element] = measured
    return starts, bounds, Implied(measurements, fixed, shapes)


def _settings(parameter: _Parameter, own: Element) -> Any:
    """For each element: its start, its bounds, whether it is fixed, and its measurement."""
    kind, size = parameter.kind, parameter.size or 1
    count = size, f"the parameter has {size} element{'s' * (size > 1)}"

    def setting(key: str, default: Any) -> Any:
        given = own.get(key)
        values = np.broadcast_to(default, size) if given is None else given.numbers(*count)
        return _positive(given, values) if given and key in ("sigmas", "factors") else values

    if kind == "lumi" and not (own.get("sigmas") and own.get("auxdata")):
        raise own.refusal('the parameter lumi needs its "auxdata" and "sigmas" here.')
    centre, pair = _KINDS[kind]
    starts, pairs = setting("inits", centre).tolist(), [pair] * size
    if given := own.get("bounds"):
        pairs = [tuple(each.numbers(2, "bounds are a pair").tolist()) for each in given.items()]
        if len(pairs) != size:
            raise given.refusal(f"there are {len(pairs)} pairs here, and {count[1]}.")
    for start, (low, high) in zip(starts, pairs, strict=True):
        if not low <= start <= high:
            raise own.refusal(
                f"the start {start:g} lies outside the bounds ({low:g}, {high:g}). Set "
                '"inits" within "bounds".'
            )
    is_fixed = np.full(size, bool((flag := own.get("fixed")) and flag.of(bool)))
    if kind in ("normfactor", "shapefactor"):
        return zip(starts, pairs, is_fixed, [None] * size, strict=True)
    sigmas = np.ones(size)
    if parameter.sums:
        totals, variances = np.hstack([*parameter.sums.values()])
        is_uncertain = (totals > 0) & (variances > 0)
        sigmas = np.where(is_uncertain, np.sqrt(variances) / totals, 1.0)
        is_fixed |= ~is_uncertain
    if kind == "shapesys":
        factors = setting("factors", sigmas**-2)
        means, sigmas = setting("auxdata", sigmas**-2) / factors, factors**-0.5
        if (means < 0).any():
            raise own.refusal('the "auxdata" of a shapesys are counts, and cannot be negative.')
    else:
        means, sigmas = setting("auxdata", centre), setting("sigmas", sigmas)
    if not (sigmas.min() > _FINEST and max(sigmas.max(), abs(means).max()) < 1 / _FINEST):
        raise parameter.element.refusal(
            f"its uncertainty lies outside {_FINEST:g} to {1 / _FINEST:g}. Check its data."
        )
    rows = zip(means.tolist(), sigmas.tolist(), strict=True)
    measured = [Measurement(*row, kind == "shapesys") for row in rows]
    return zip(starts, pairs, is_fixed, measured, strict=True)
