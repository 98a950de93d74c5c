"""Where results go. Every path is checked before the work begins, and no input is overwritten."""

import io
import os
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

lazy import matplotlib
lazy from matplotlib.figure import Figure

import talweg as tw
from talweg.cli.terminal import report_unwritten, show_result, tell
from talweg.files.storage import write_atomically

_REPORTS = {
    ".txt": "text",
    ".md": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".csv": "csv",
    ".json": "json",
}
_FIGURES = (".png", ".pdf", ".svg", ".eps", ".jpg")
_DOTS_PER_INCH = 200


class Reports(NamedTuple):
    printed: str
    """The format for standard output."""
    paths: tuple[str, ...]


def plan(
    request: SimpleNamespace,
    figures: Iterable[str | None],
    inputs: Sequence[str],
    tables: Iterable[str | None] = (),
) -> Reports:
    """Sort ``--report`` and ``--json`` into a printed format and files, and check all paths."""
    printed = {text for text in request.report if text in _REPORTS.values()}
    printed |= {"json"} if request.json else set()
    if len(printed) > 1:
        raise tw.InputError(
            f"Only one of {' and '.join(sorted(printed))} can be printed. Give --report a file."
        )
    paths = tuple(text for text in request.report if text not in printed)
    drawn = [path for path in figures if path is not None]
    check_paths(paths, drawn, inputs, [path for path in tables if path is not None])
    return Reports(printed.pop() if printed else "text", paths)


def check_paths(
    reports: Sequence[str],
    figures: Sequence[str],
    inputs: Sequence[str],
    tables: Sequence[str] = (),
) -> None:
    written: list[str] = []
    kinds = (
        (reports, _REPORTS, "report"),
        (figures, _FIGURES, "figure"),
        (tables, [".csv"], "table"),
    )
    for paths, endings, kind in kinds:
        for path in paths:
            if any(_is_same_file(path, other) for other in inputs):
                raise tw.InputError(f"{path} is an input, and would be lost. Choose another name.")
            if any(_is_same_file(path, other) for other in written):
                raise tw.InputError(f"{path} is named for two outputs. Give each its own file.")
            if _ending(path) not in endings:
                raise tw.InputError(f"{path}: a {kind}'s name must end in {', '.join(endings)}.")
            if not os.path.isdir(folder := os.path.dirname(path) or "."):
                raise tw.InputError(f"{path}: there is no folder {folder}. Create it first.")
            written.append(path)


def write_reports(report: Callable[[str], str], reports: Reports) -> None:
    """``report`` gives the text for a format."""
    show_result(report(reports.printed))
    for path in reports.paths:
        _write(path, report(_REPORTS[_ending(path)]).encode())


def write_table(text: Callable[[], str], path: str | None) -> None:
    if path is not None:
        _write(path, text().encode())


def write_figure(draw: Callable[[], Figure], *paths: str | None) -> None:
    """Draw a figure and save it under each path, unless none is given."""
    if not any(paths):
        return
    matplotlib.use("agg")  # a file needs no window, and there may be no screen
    figure = draw()
    for path in filter(None, paths):
        stream = io.BytesIO()
        figure.savefig(stream, format=_ending(path)[1:], dpi=_DOTS_PER_INCH)
        _write(path, stream.getvalue())


def _write(path: str, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except tw.InputError as error:
        report_unwritten(str(error))
    else:
        tell(f"Wrote {path}")


def _ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _is_same_file(path: str, other: str) -> bool:
    """Whether two paths are one file, also through a link or as standard input."""
    try:
        return os.path.samestat(os.stat(path), os.stat(0 if other == "-" else other))
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)
