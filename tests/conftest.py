import os
import signal
import sys
from pathlib import Path

import pytest

from talweg.kernel import switch

ROOT = Path(__file__).parent.parent

# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of certified problems and real measurements."""
    folder = Path(os.environ.get("TALWEG_REFERENCE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no reference data: set TALWEG_REFERENCE_DATA to its folder")
    return folder


@pytest.fixture(autouse=True)
def _figures_closed():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(params=["interpreted", "compiled"])
def speed(request):
    """Run a test once with the solvers in CPython and once under Numba."""
    with switch.forced(request.param):
        yield request.param
