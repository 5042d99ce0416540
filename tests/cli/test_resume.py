import json
import subprocess

import pytest

from tests.support import QUICK, ROOT, cli, command, wait_for

SETTINGS = [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]
MID_EMBEDDING, MID_BACKTEST = "cache/vectors/*/*.parquet", "cache/backtest/*.parquet"
EVERY_STAGE = [
    *("leases/*.json", "papers/*/papers/*.parquet", "papers/manifest.json", MID_EMBEDDING),
    *("graph/*/*.parquet", MID_BACKTEST, "model/*/forecaster.safetensors", "model/manifest.json"),
]


@pytest.mark.parametrize(
    ("papers", "own_ray", "moments"),
    [
        (200, False, [MID_EMBEDDING, MID_BACKTEST]),
        pytest.param(400, True, [MID_EMBEDDING, MID_BACKTEST], marks=pytest.mark.slow),
        pytest.param(400, True, EVERY_STAGE, marks=pytest.mark.slow),
    ],
)
def test_killed_and_run_again_gives_the_same_result(
    forecast, encoder, join, tmp_path, papers, own_ray, moments
):
    source, drafts, workspace = f"demo:{papers}", ROOT / "drafts.csv", tmp_path / "killed"
    arguments = ("forecast", source, "--score", drafts, "-w", workspace, "--json", *SETTINGS)
    arguments += () if own_ray else join
    for pattern in moments:
        with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda pattern=pattern: list(workspace.glob(pattern)), 200)
            finally:
                process.kill()
        assert not (workspace / "report.html").exists()
    result = cli(*arguments)
    assert result.returncode == 0, result.stderr
    resumed, whole = json.loads(result.stdout), forecast(source, drafts=drafts)
    paths = {"report": None, "examples": None}
    assert resumed | paths == whole | paths
    assert (
        json.loads((workspace / "embeddings/manifest.json").read_text())["summary"]["computed"]
        < papers
    )
    assert not [
        line for line in result.stderr.splitlines() if " gone, " not in line and " ..." not in line
    ]
