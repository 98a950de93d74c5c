"""The reference collection of small inputs on which a fitter is easily wrong, or dies."""

import runpy
import subprocess
import sys
import warnings

import pytest

pytestmark = pytest.mark.study

# Each is covered by a quicker test of the same kind.
SLOW = {"peak_in_noise"}
SHARES = 6


@pytest.mark.parametrize("share", range(SHARES))
def test_each_case_is_right(reference_data, share):
    cases = runpy.run_path(str(reference_data / "faults.py"))["CASES"]
    for name in sorted(cases.keys() - SLOW)[share::SHARES]:
        with warnings.catch_warnings(action="ignore"):
            cases[name]()


@pytest.mark.skipif(sys.platform != "linux", reason="they need glibc and fork")
@pytest.mark.parametrize("name", ["threads", "small_stack"])
def test_python_survives(reference_data, name):
    command = [sys.executable, reference_data / "crashes.py", name]
    assert subprocess.run(command, capture_output=True, timeout=300).stdout.strip() == b"done"
