"""The first five minutes of someone who has no checkout."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.cli.inprocess import fits_a_screen
from tests.isolation import own_network
from tests.support import ROOT, program

OLDEST, NEWEST = "3.11", "3.14"
"""Ray has no wheels for a later Python."""

pytestmark = pytest.mark.slow


def run(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def python(request, tmp_path_factory):
    """The folder of a new Python's programs. Both origins share it, and so their dependencies."""
    folder, wanted = tmp_path_factory.mktemp("python"), (f"python={request.param}", "pip")
    run(
        folder, program("micromamba"), "create", "-yp", folder / "env", "-c", "conda-forge", *wanted
    )
    yield folder / "env/bin"
    shutil.rmtree(folder)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_and_the_review_that_it_suggests(
    encoder, python, origin, tmp_path
):
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(tmp_path, sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(tmp_path, python / "pip", "uninstall", "--yes", "raysys")
    run(tmp_path, python / "pip", "install", "-q", package)
    with own_network():
        demo = run(tmp_path, python / "raysys", "forecast", "demo")
        _, *suggested = shlex.split(demo.stdout.splitlines()[-1])
        review = run(tmp_path, python / "raysys", *suggested)
    print(demo.stderr, demo.stdout, review.stderr, review.stdout, sep="\n")
    steps = demo.stderr.splitlines()
    assert len(set(steps)) == len(steps) and all(" ..." in s or " gone, " in s for s in steps)
    assert fits_a_screen(demo.stdout, 24) and "audit" not in demo.stdout
    assert ("wildfire detection" in review.stdout, review.stderr) == (True, "")
    assert (tmp_path / "workspace/report.html").exists()
