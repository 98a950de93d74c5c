"""Several data sets: files, ``--y`` columns or the labels of ``--by``, as one long table."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import talweg as tw
from talweg.cli import outputs
from talweg.cli.dataset import Dataset, read_dataset, read_file
from talweg.cli.terminal import tell
from talweg.cli.wording import in_own_terms
lazy from talweg.present.batch_table import FORMATS, batch_table

_MOST_DESCRIBED = 3  # a choice


class LongTable(NamedTuple):
    """The rows of all data sets under the first one's column names, and a label for each row."""

    data: Dataset
    labels: Any
    """None if there is one data set."""
    pieces: Sequence[Dataset]


def read_sets(request: SimpleNamespace, used: Collection[str]) -> LongTable:
    files, columns = request.files, request.y or (None,)
    for kind, given in (("file", files), ("--y", columns)):
        if len(set(given)) < len(given):
            raise tw.InputError(
                f"A {kind} is given twice, so its data would count twice. Keep one."
            )
    is_several = len(files) * len(columns) > 1 or request.by is not None
    if is_several and (request.histogram or request.bins or request.covariance):
        raise tw.InputError(
            "Several data sets cannot have --histogram, --bins or --covariance. Use --counts or "
            "--events, or tw.fit with shared= in Python."
        )
    if request.peaks and (is_several or len(request.x) > 1):
        raise tw.InputError("--peaks takes one spectrum. Give one file, with one --x and one --y.")
    if request.shared and not (is_several or request.peaks):
        raise tw.InputError(
            "--shared needs several files, several --y, --by or --peaks. Leave it out."
        )
    pieces, labels = [], []
    for file in files:
        table = read_file(SimpleNamespace(**vars(request), file=file))
        for y in columns:
            data = read_dataset(SimpleNamespace(**vars(request) | {"y": y}), used, *table)
            own = [file] * (len(files) > 1) + [str(data.y)] * (len(columns) > 1)
            pieces.append(data)
            labels.append(_labels(request, data, ": ".join(own)))
    if not is_several:
        return LongTable(pieces[0], None, pieces)
    return LongTable(_joined(pieces), np.concatenate(labels), pieces)


def _labels(request: SimpleNamespace, data: Dataset, prefix: str) -> Any:
    if request.by is None:
        return np.full(len(data.lines), prefix)
    found = data.table.labels(request.by)[np.searchsorted(data.table.lines, data.lines)]
    if (empty := (found == "") if found.dtype.kind == "U" else np.isnan(found)).any():
        raise tw.InputError(
            f"--by: {data.table.source} has no label in line {data.lines[np.argmax(empty)]}. "
            "Give each row one."
        )
    return np.array([f"{prefix}: {label}" for label in found]) if prefix else found


def _joined(pieces: Sequence[Dataset]) -> Dataset:
    def roles(data: Dataset) -> list[Any]:
        return [*data.x, data.y, data.weights, *(n for each in data.sources for n in each.used)]

    first = pieces[0]
    if strays := [data for data in pieces if len(roles(data)) != len(roles(first))]:
        raise tw.InputError(
            f"{strays[0].table.source} has other columns than {first.table.source}. Name them "
            "with --x, --y and --yerr."
        )
    columns = {
        names[0]: np.concatenate([data.columns[n] for data, n in zip(pieces, names, strict=True)])
        for names in zip(*map(roles, pieces), strict=True)
        if names[0] is not None
    }
    described = [data.description for data in pieces[:_MOST_DESCRIBED]]
    described += [f"and {len(pieces) - len(described)} more"] * (len(pieces) > len(described))
    return replace(
        first,
        columns=columns,
        lines=np.concatenate([data.lines for data in pieces]),
        notes=tuple(dict.fromkeys(note for data in pieces for note in data.notes)),
        description="; ".join(described).replace("; Data from", "; from"),
    )


def show_each(fits: tw.Fits, data: Dataset, reports: outputs.Reports) -> None:
    """Print and write the table of separate fits, and say what went wrong in any."""
    assert fits.groups is not None
    labels = list(map(str, fits.groups.tolist()))

    def report(format: str) -> str:
        if format not in FORMATS:
            raise tw.InputError(f"A table of fits has no {format} report. Use csv, or --shared.")
        return batch_table(
            format, data.description, labels, fits.values, fits.errors, fits.columns()
        )

    outputs.write_reports(report, reports)
    for note in data.notes:
        tell(f"Note: {note.message}")
    for row, message in fits.messages.items():
        tell(f"Warning: in data set {labels[row]!r}: {in_own_terms(message)}")
