import io
import sys
import threading
from unittest import mock

import pytest

from talweg.kernel import switch
from talweg.present import progress


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.written = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        if "Toys" in text:
            self.written.set()
        return super().write(text)


def watched(monkeypatch, is_terminal, delay):
    monkeypatch.setattr(sys, "stderr", stream := Stream(is_terminal))
    monkeypatch.setattr(progress, "_DELAY", delay)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delitem(sys.modules, "IPython", raising=False)
    return stream


@pytest.mark.parametrize(("total", "text"), [(5000, "1,200 of 5,000"), (None, "1,200")])
def test_long_work_shows_a_bar_in_a_terminal(total, text, monkeypatch):
    stream = watched(monkeypatch, True, 0.0)
    with progress.ProgressBar("Toys", total) as bar:
        assert stream.written.wait(60)
        bar.advance(1200)
    assert text in stream.getvalue()


@pytest.mark.parametrize(("is_terminal", "delay"), [(False, 0.0), (True, 600.0)])
def test_a_pipe_or_short_work_shows_nothing(is_terminal, delay, monkeypatch):
    stream = watched(monkeypatch, is_terminal, delay)
    with progress.ProgressBar("Toys", 10) as bar:
        bar.advance(10)
        assert not stream.written.wait(0.1)
    assert stream.getvalue() == ""


def test_a_notebook_gets_one_output_that_is_updated_and_then_cleared(monkeypatch):
    stream, ipython = watched(monkeypatch, False, 0.0), mock.Mock()
    monkeypatch.setattr(progress, "_FRAME", 0.0)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setitem(sys.modules, "IPython.display", ipython)
    with progress.ProgressBar("Toys", 5000) as bar:
        bar.advance(1200)
        bar.advance(1200)
    ipython.display.assert_called_once()
    (frame,), (last,) = (call.args for call in ipython.display.return_value.update.call_args_list)
    assert "2,400 of 5,000" in frame._repr_mimebundle_((), ())["text/plain"]
    assert last == {"text/plain": ""}
    assert stream.getvalue() == ""


def test_the_wait_for_the_compiler_is_explained_once(monkeypatch):
    stream = watched(monkeypatch, False, 0.0)
    with progress.ProgressBar("Toys", 10):
        for listener in 2 * switch.listeners:
            listener()
    assert stream.getvalue().count("compiling its solver") == 1
    assert not switch.listeners
