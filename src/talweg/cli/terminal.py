"""Write to the terminal, whatever its encoding and whatever a user's file held."""

import io
import sys

import click

from talweg.spelling import printable
lazy from talweg.present.content import visible

UNWRITTEN = "talweg.unwritten"
"""The key in click's ``meta`` that is set once some output could not be written."""


def use_utf8_when_redirected() -> None:
    """Write UTF-8 to a file or a pipe, for which Windows would take its local code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def show_result(text: str) -> None:
    """Print to standard output or, if that fails as on a full disk, to standard error."""
    text = printable(text.rstrip("\n"))
    try:
        print(text, flush=True)
    except OSError as error:
        sys.stdout = io.StringIO()  # or the text in its buffer would fail again at the exit
        if not isinstance(error, BrokenPipeError):  # then the reader has had what it wanted
            _to_standard_error(text)
            report_unwritten(f"standard output cannot be written: {error.strerror}.")


def report_unwritten(message: str) -> None:
    """Report an output that failed. The command goes on, and ends with an error status."""
    tell(f"Error: {message}")
    click.get_current_context().meta[UNWRITTEN] = True


def tell(message: str) -> None:
    """One line for standard error, which escapes by itself what it cannot encode."""
    _to_standard_error(visible(message))


def _to_standard_error(text: str) -> None:
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = io.StringIO()
