"""For tests of what lies around the solvers, which need not wait for Numba to compile them."""

import pytest

from talweg.kernel import switch


@pytest.fixture(autouse=True, scope="module")
def interpreted():
    with switch.forced("interpreted"):
        yield
