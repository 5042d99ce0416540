"""Arrow's threads stay in the first network that they meet, so these tests get a new process."""

import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_jobs_on_two_nodes():
    arguments = [sys.executable, "-m", "pytest", "-m", "slow", "tests/jobs/two_nodes.py"]
    assert subprocess.run(arguments, cwd=ROOT, check=False).returncode == 0
