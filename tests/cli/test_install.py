import json
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_forecasts_outside_the_checkout(tmp_path, origin):
    def run(*arguments):
        return subprocess.run(arguments, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "-q", package)
    document = json.loads(run("env/bin/raysys", "forecast", "demo", "--json"))
    assert document["forecasters"]["fame"]["spearman"] > 0.3
    assert (tmp_path / "workspace" / "report.html").exists()
