"""On a workspace that a272c20 wrote, commands pay nothing, and answer as then.

They rebuild nothing, but for the results of the forecasters, which have changed since.
"""

import re
import shutil

import pytest
from typer.main import get_command

from raysys.cli.main import app
from tests.cli.inprocess import document, fits_a_screen, run
from tests.released import Released
from tests.support import key_paths

ARTEFACTS = {
    *("papers", "embeddings", "graph", "backtest", "model", "scores", "sweep", "study", "sample"),
    *("pairs", "prompts", "baselines", "reward", "evaluation", "sft", "rl", "ideas", "judge"),
}
PARTS = {"verdicts", "guide", "phrases"}
REPORT = r"Report: \S+report\.html"
INGESTED = r"Read 240 rows and kept 240 synthetic papers, 2014 to 2023"
BACKTEST = [r"12-month windows, cutoffs 2021-01 to 2022-01", r"ridge +-?\d\.\d", r"llm +-?\d\.\d"]
DRAFTS = [r"Drafts, best first", r"1 new .* Graph layout with large language models", r"2 old "]
REWARD = [r"test pairs, random split", r"reward model [\d.]+%", r"zero-shot/openai:gpt-4\.1-nano"]
SFT = r"SFT on 32 pairs: loss \d\.\d\d to \d\.\d\d"
RL = [r"RL, 2 steps with transformers", r"First fifth Last fifth"]
JUDGED = [r"Ideas for 4 held-out goals", r"Impact rate, on 4 goals", r"openai:gpt-4\.1-mini \d+%"]
PRINTED = {
    "ingest": [INGESTED],
    "embed": [r"240 papers have vectors of 384 numbers \(.*MiniLM"],
    "graph": [r"\d+ verified edges from [\d,]+ citations", r"Verdicts: /", r"graph\.graphml"],
    "backtest": [*BACKTEST, r"Spearman"],
    "fit": [r"Fitted the default forecaster on 240 papers\. Topics:", r"geographic maps"],
    "forecast": [INGESTED, *DRAFTS, *BACKTEST, REPORT],
    "sweep": [r"Tuned on cutoffs 2019-01 to 2020-01", r"Best trials", r"On later papers", REPORT],
    "study": [r"Baselines", r"Ablations", r"Labels as known", r"as drafts", r"signals", REPORT],
    "sample": [r"Sampled \d+ of 240 papers", r"generator train \d+"],
    "pick-prompt": [r"Prompts on 2 papers", r"raysys extract --prompt \w+"],
    "extract": [r"\d+ pairs from \d+ rows", r"Goal: Improve ", r"Idea: We apply ", r"Pairs: /"],
    "train-reward": [*REWARD, r"Model: /", REPORT],
    "sft": [SFT, r"Policy: /"],
    "rl": [*RL, r"Policy: /", REPORT],
    "judge": [*JUDGED, r"Ideas: /", r"Verdicts: /", REPORT],
    "align": [*REWARD, SFT, *RL, *JUDGED, r"Policy: /", REPORT],
    "ideate": [r"The best of 4 ideas from rl", r"1\. .* Score -?\d", r"Near "],
    "ideate --llm": [r"The best of 4 ideas from openai:gpt-4\.1-mini", r"1\. text \d+"],
    "score": DRAFTS,
    "score --text": [r"Drafts, best first", r"Graph layout with lookup tables", "(near|related): "],
    "score --csv": [r"^id,title,score,percentile,", r" new,Graph layout with large language"],
    "score --goal": [r"Pairs, best first", r"Reward Percentile", r" 1 \d\.\d\d ", r" 2 \d\.\d\d "],
    "report": [REPORT],
    "status": [r"Result State", r"papers done 240", r"judge done"],
    "settings": [r"fame: .* steps: 10 "],
    "align --dry-run": [r"No call is needed"],
    "graph --dry-run": [r"openai:gpt-4\.1\b.*\$\d", r"No call was made"],
}
AS_DATA = ("score --csv", "settings")
ON_ONE_SCREEN = (
    *("ingest", "embed", "graph", "backtest", "fit", "forecast", "sweep", "study", "report"),
    *("score", "score --text", "score --goal", "status"),
)
COMPUTED_ANEW = ("ideate", "score", "settings", "graph --dry-run")
UPGRADED = {
    "report": {"scores"},
    "fit": {"model"},
    "backtest": {"backtest"},
    "forecast": {"scores"},
    "sweep": {"sweep"},
    "study": {"study"},
}
REPLACED = re.compile(
    r"interval80|slipped|calibration\.(coverage|width|gain|\w*interval_score)|alone\.calibration\."
)
"""The keys that the changelog gives an upgrade step for."""
KEPT = [name for name in PRINTED if name not in UPGRADED]
NEED_RAY = ("graph --dry-run",)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"))


@pytest.fixture
def unchanged(shared, released_server):
    """The manifests hold the recipes' fingerprints, so a changed recipe shows here."""
    before = shared.manifests()
    yield shared
    assert [name for name, now in shared.manifests().items() if now != before.get(name)] == []
    assert (shared.manifests().keys(), released_server.calls) == (before.keys(), [])


def test_every_artefact_is_done(released):
    assert released.manifests().keys() == ARTEFACTS | PARTS
    states = document("status", "-w", released.root)["artefacts"]
    assert states.keys() >= ARTEFACTS
    assert {own["state"] for own in states.values()} == {"done"}


@pytest.mark.parametrize("name", KEPT)
def test_a_command_gives_the_json_that_it_gave(unchanged, name, request):
    if name in NEED_RAY:
        request.getfixturevalue("cluster")
    then, now = unchanged.recorded[name]["document"], document(*unchanged.arguments(name))
    assert lost_keys(then, now) == []
    if not name.startswith(COMPUTED_ANEW):
        assert sorted(numbers(then) - numbers(now)) == []


def lost_keys(then, now):
    lost = set(key_paths(then)) - set(key_paths(now))
    return sorted(key for key in lost if not REPLACED.search(key))


def numbers(value, path=""):
    if isinstance(value, dict | list):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {found for key, own in parts for found in numbers(own, f"{path}/{key}")}
    return {(path, value)} if isinstance(value, int | float) else set()


@pytest.mark.parametrize("name", KEPT)
def test_a_command_prints_its_result(unchanged, name, request):
    if name in NEED_RAY:
        request.getfixturevalue("cluster")
    assert_prints(unchanged, name)


def test_an_upgrade_rebuilds_the_forecasters_results_alone(cluster, released, released_server):
    assert "An earlier release fitted" in str(document(*released.arguments("score"))["notices"])
    for name, rebuilt in UPGRADED.items():
        before, now = released.manifests(), document(*released.arguments(name))
        assert {key for key, made in released.manifests().items() if made != before[key]} == rebuilt
        lost = lost_keys(released.recorded[name]["document"], now)
        assert [key for key in lost if not key.startswith("trials[].settings.")] == []
        assert_prints(released, name)
    assert released_server.calls == []
    assert "An earlier release fitted" not in str(document(*released.arguments("score"))["notices"])


def assert_prints(released, name):
    brief = run(*released.arguments(name)).stdout
    assert name in AS_DATA or fits_a_screen(brief, 30 if name in ON_ONE_SCREEN else 999), brief
    result = run(*released.arguments(name), "--verbose")
    assert result.exit_code == 0, result.output
    printed = " ".join(result.stdout.split())
    assert [wanted for wanted in PRINTED[name] if not re.search(wanted, printed)] == [], printed


def test_every_command_is_tried(released):
    """Two need servers, and the rest came later. Each of those has tests of its own."""
    assert released.recorded.keys() - PRINTED.keys() == {"signals"}
    assert get_command(app).commands.keys() - PRINTED.keys() == {
        "signals",
        "serve",
        "doctor",
        "search",
        "update",
        "review",
        "mcp",
        "trends",
    }


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("graph", ["verdicts", "graph"]),
        ("backtest", ["backtest", "cache/backtest"]),
        ("pick-prompt", ["prompts"]),
        ("extract", ["pairs"]),
        ("judge", ["judge"]),
    ],
)
def test_a_lost_artefact_is_rebuilt_from_the_journal(
    cluster, released, released_server, name, lost
):
    before = released.workspace.manifest(lost[0])
    for folder in lost:
        shutil.rmtree(released.root / folder)
    assert document(*released.arguments(name))["usage"]["calls"] == len(released_server.calls) == 0
    after = released.workspace.manifest(lost[0])
    assert after.folder != before.folder
    assert after.rows == before.rows
    assert name in UPGRADED or after.fingerprint == before.fingerprint
