"""From papers to judged generators and ranked ideas, with tiny models and a loopback server."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest

from raysys import RewardModel
from raysys.cli import show_training
from raysys.forecast.audit.alterations import ALTERATIONS
from raysys.ideate.data.pairs import held_out_ids, read_pairs
from raysys.ideate.judge import sources
from raysys.ideate.policy.prompt import PolicyPrompt
from raysys.ideate.policy.sampler import read_contexts
from raysys.ideate.propose import context
from raysys.ideate.rl.ngram_overlap import KnownPhrases
from raysys.pipeline.align import AlignResult
from raysys.workspace.store import Workspace
from tests.browser import opened
from tests.cli.inprocess import document, run
from tests.llm.server import checksum, completion, serving, user_text

MARKUP = "<img src=x onerror='window.ran = 1'> [/bold]"
GOALS = 12
_OPENING = "We propose to support flood warning in river deltas by applying"
IDEAS = (
    f"{_OPENING} large language models to rainfall radar, which gives the level of a river.",
    f"{_OPENING} large language models to rainfall radar. This gives the level of a river.",
    f"{_OPENING} hand-written rules. Experts set fixed thresholds in a checklist. {MARKUP}",
)


def respond(body):
    """`strict` passes only the real idea, `lenient` anything, and `shy` refuses some."""
    pieces = dict(re.findall(r"<(\w+)>\n(.*?)\n</\1>", user_text(body), re.DOTALL))
    if "candidate" not in pieces:
        respond.written += 1
        return completion(body, {"idea": IDEAS[respond.written % len(IDEAS)]})
    if body["model"] == "shy" and checksum(pieces["reference"]) % 3 == 0:
        return completion(body, refusal="I will not say.")
    passed = body["model"] != "strict" or pieces["candidate"] == pieces["reference"]
    return completion(body, {"reason": MARKUP, "impactful": passed})


@pytest.fixture(scope="module")
def aligned(demo, chat, tmp_path_factory):
    """It starts from the finished forecast, whose vectors it keeps."""
    root = shutil.copytree(demo[0], tmp_path_factory.mktemp("aligned") / "workspace")
    settings = {
        "sample": {"size": 400},
        "reward": {"network_pairs": 64},
        "evaluation": {"probe_pairs": 10},
        "policy": {"model": chat},
        "sft": {"pairs": 48, "micro_batch_size": 8, "learning_rate": 0.001},
        "rl": {
            "steps": 3,
            "max_tokens": 64,
            "learning_rate": 0.01,
            "rewards": {"forecaster": 0.25},
        },
        "judge": {"goals": GOALS, "audit_goals": 4, "max_tokens": 40},
        "calls": {"batch": True, "poll_seconds": 0.01},
    }
    config = root.with_name("settings.yaml")
    config.write_text(json.dumps(settings))
    with serving() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "key")
        server.respond, respond.written = respond, 0
        at = ("-w", root, "--config", config, "--base-url", server.url)
        judges = [f"--judge=openai:{name}" for name in ("strict", "lenient", "shy")]
        again = ("align", "demo:600", "--classes", "quantile", *judges, *at)
        priced = document(*again, "--dry-run")
        assert not server.calls
        assert not (root / "reward").exists()
        yield SimpleNamespace(
            document=document(*again),
            calls=list(server.calls),
            workspace=Workspace(root),
            root=root,
            server=server,
            priced=priced,
            at=at,
            again=again,
            judges=judges,
        )


def test_align_runs_every_stage_once(aligned, capsys):
    made = aligned.document
    assert made.keys() >= {"reward", "rl", "judge", "report"}
    parts = ("model", "forecaster", "repetition", "off_goal", "cut_off", "copying", "stock_words")
    assert made["rl"]["last"].keys() >= {f"reward/{name}" for name in parts}
    assert made["sft"]["validation_loss"]["sft"] < made["sft"]["validation_loss"]["base"]
    assert aligned.priced["calls"] == 3 * (3 * GOALS + 5 * 4)
    assert made["usage"]["calls"] == len(aligned.calls) > 0
    assert any("synthetic" in notice for notice in made["notices"])

    manifests = {path: path.read_bytes() for path in aligned.root.glob("*/manifest.json")}
    assert document(*aligned.again)["judge"] == made["judge"]
    assert document("judge", *aligned.judges, *aligned.at)["usage"]["calls"] == 0
    for name in ("sft", "rl"):
        assert made[name]["policy"].rpartition("/")[2] in run(name, *aligned.at).stdout
    assert manifests == {path: path.read_bytes() for path in manifests}
    states = document("status", "-w", aligned.root)["artefacts"]
    assert {states[name]["state"] for name in ("sft", "rl", "ideas", "judge")} == {"done"}
    show_training.align(AlignResult(**made))
    assert "Majority" in capsys.readouterr().out


def test_the_reward_model_learns_from_the_spare_pairs_and_is_audited(aligned):
    made = aligned.document["reward"]
    own = sum(aligned.workspace.manifest("pairs").summary["parts"]["reward"]["train"])
    assert made["training_pairs"] == own + aligned.workspace.manifest("spare").rows.kept > own
    assert made["same_goal"]["baselines"].keys() >= {"goal+idea/ridge"}
    assert made["later_papers"]["pairs"] > made["test"]["n"]
    assert made["later_papers"]["ci95"][0] > 0
    assert made["safety"]["audit"]["alterations"].keys() > ALTERATIONS.keys()
    assert made["safety"]["probes"]["hyped"] == made["safety"]["audit"]["alterations"]["hype"]

    folder = aligned.workspace.folder(aligned.workspace.manifest("evaluation"))
    test = read_pairs(aligned.workspace, aligned.workspace.manifest("pairs"), "reward", "test")
    scores = RewardModel(made["model"]).score(test.select(["goal", "idea"]).to_pylist())
    rewards = np.array([score.reward for score in scores])
    tested = folder.read_table("predictions.parquet")["reward"].to_numpy()
    assert rewards == pytest.approx(tested, abs=1e-4)


def test_only_later_papers_can_show_that_rl_gained(aligned):
    made = aligned.document
    assert made["later_work"].keys() == {"base", "sft", "rl", "real"}
    assert made["later_work"]["real"]["ci95"][0] > made["later_work"]["rl"]["score"]
    assert made["judge"]["conclusion"].startswith("RL gained nothing on SFT")
    assert [check["step"] for check in made["rl"]["checks"]] == [0, 3]
    assert made["rl"]["checks"][1]["later_work"] is not None


def test_no_reward_or_rollout_meets_a_held_out_paper(aligned):
    workspace = aligned.workspace
    pairs, guide = workspace.manifest("pairs"), workspace.manifest("guide")
    held_out = held_out_ids(workspace, pairs).to_pylist()
    ideas = pq.read_table(aligned.document["judge"]["ideas"]).to_pylist()
    assert {row["id"] for row in ideas} <= set(held_out)
    assert workspace.manifest("model").rows.kept - guide.rows.kept == len(held_out)
    assert workspace.manifest("phrases").rows.dropped == {
        "held out, or without text": 2 * len(held_out)
    }
    assert len(KnownPhrases.read(workspace.folder(workspace.manifest("phrases"))).hashes)

    rollouts = pq.read_table(Path(aligned.document["rl"]["policy"], "rollouts"))
    every = pq.read_table(Path(str(workspace.folder(pairs)), "pairs")).to_pylist()
    allowed = {p["goal"] for p in every if (p["half"], p["split"]) == ("generator", "train")}
    assert set(rollouts["goal"].to_pylist()) <= allowed


def test_judges_are_blind_audited_and_a_refusal_is_not_a_no(aligned):
    found = aligned.document["judge"]
    for call in aligned.calls:
        tags = re.findall(r"^<(\w+)>$", user_text(call), re.MULTILINE)
        assert tags == ["goal", "reference", "reference_class", "candidate"]
    assert len({call["messages"][0]["content"] for call in aligned.calls}) == 1

    strict, lenient, shy = (own["rl"] for own in found["judges"].values())
    assert [own["impact_rate"]["value"] for own in (strict, lenient, shy)] == [0, 1, 1]
    assert 0 < shy["missing"] == found["majority"]["rl"]["missing"] < GOALS
    assert found["majority"]["patterns"]["base+sft+rl"] == shy["count"] == GOALS - shy["missing"]
    audit = found["judges"]["openai:strict"]["audit"]
    assert [share["value"] for share in audit.values()] == [0, 0, 0, 0, 1]
    warned = [n.split()[0] for n in aligned.document["notices"] if "should fail" in n]
    assert ("openai:lenient" in warned, "openai:strict" in warned) == (True, False)

    verdicts, ideas = pq.read_table(found["verdicts"]), pq.read_table(found["ideas"])
    assert (len(verdicts), len(ideas)) == (aligned.priced["calls"], 3 * GOALS)
    means = ideas["reward_model"].to_numpy().reshape(3, -1).mean(axis=1)
    gap = found["scores"]["reward_model"]["differences"]["rl-sft"]
    assert gap["value"] == pytest.approx(means[2] - means[1])


def test_the_report_shows_the_comparison_and_keeps_text_as_text(aligned):
    with opened(aligned.document["report"]) as page:
        page.wait_for_selector("#training-plot .scatterlayer .trace", state="attached")
        assert page.inner_text("#conclusion") == aligned.document["judge"]["conclusion"]
        assert page.locator("#audit tr").count() == 4
        assert page.locator("#reward-audit tr").count() == 1 + len(
            aligned.document["reward"]["audit"]["alterations"]
        )
        assert page.locator(".example").first.locator(".beside > div").count() == 4
        assert MARKUP in "".join(page.locator(".example").all_text_contents())
        assert page.evaluate("window.ran") is None


def test_ideate_ranks_a_policys_ideas(aligned):
    asked = ("ideate", "Warn river deltas of floods", "-n", 3, "-w", aligned.root)
    found = document(*asked)
    assert (found["source"], found["sampled"], len(found["ideas"])) == ("rl", 16, 3)
    order = [(idea["cut_off"], -idea["score"]) for idea in found["ideas"]]
    assert order == sorted(order)
    weights = aligned.document["rl"]["weights"]
    for idea in found["ideas"]:
        assert idea["nearest"][0]["title"]
        weighted = sum(weights[name] * value for name, value in idea["scores"].items())
        assert idea["score"] == pytest.approx(weighted, abs=1e-4)

    def ideas(*more):
        return [idea["idea"] for idea in document(*asked, *more)["ideas"]]

    same = [idea["idea"] for idea in found["ideas"]]
    assert ideas("--policy", aligned.document["rl"]["policy"]) == same
    assert same not in (ideas("--policy", "base"), ideas("--seed", 1))


def test_ideate_from_the_goal_alone_drops_near_duplicates_and_pays_once(aligned):
    asked = (
        "ideate",
        "Floods reach homes before any warning does.",
        "--llm",
        "openai:m",
        "--samples",
        6,
        *aligned.at,
    )
    asked += ("--no-literature",)
    found = document(*asked)
    assert (found["usage"]["calls"], found["dropped"]) == (6, {"near duplicate": 4})
    assert "large language models" in found["ideas"][0]["idea"]
    assert np.diff([idea["percentile"] for idea in found["ideas"]]) < 0
    before = len(aligned.server.calls)
    assert MARKUP in " ".join(run(*asked).stdout.split())
    assert len(aligned.server.calls) == before


def test_judge_compares_named_sources_and_offers_no_later_paper(aligned, server, monkeypatch):
    """It is stopped once before its verdicts, and then neither searches nor scores again."""

    def write(body):
        if "<candidate>" in user_text(body):
            return respond(body)
        wanted = body["response_format"]["json_schema"]["schema"]["properties"]
        answer = dict.fromkeys(wanted, IDEAS[0] if "abstract" in wanted else IDEAS[2])
        return completion(body, answer | {"builds_on": []} if "abstract" in wanted else answer)

    server.respond, names = write, ["openai:m", "openai:m+literature", "rl", "real"]
    asked = ["judge", *(f"--source={name}" for name in names), "--judge", "openai:strict"]
    asked += ["-w", aligned.root, "--base-url", server.url]
    assert (document(*asked, "--dry-run")["calls"] > 0, server.calls) == (True, [])
    with monkeypatch.context() as patch:
        patch.setattr(sources, "judge_ideas", Mock(side_effect=KeyboardInterrupt))
        assert run(*asked).exit_code == 130
    written = len(server.calls)
    for module in (sources, context):
        monkeypatch.setattr(module, "gather", Mock(side_effect=AssertionError("work was lost")))
    found, paid = document(*asked), len(server.calls)
    assert all("<candidate>" in user_text(call) for call in server.calls[written:])
    assert not (aligned.root / "cache/comparison").exists()
    answered = pq.read_table(found["ideas"])["idea"].drop_null()
    assert len(pq.read_table(found["verdicts"])) == len(answered) > 3 * GOALS
    assert found["judges"]["openai:strict"]["means"]["real"]["count"] == GOALS
    rates, closeness = (found["scores"][name] for name in ("impact_rate", "closeness"))
    assert [rates["means"][name]["value"] for name in names] == [0, 0, 0, 1]
    assert closeness["means"]["real"]["value"] == pytest.approx(1, abs=0.02)
    assert found["scores"]["reward_model"]["differences"][names[1]]["n"] == GOALS

    rows = pq.read_table(found["ideas"]).to_pylist()
    numbers = sorted((int(row["id"].removeprefix("demo-")), row["goal"]) for row in rows)
    own_number = {goal: number for number, goal in reversed(numbers)}
    prompts = [user_text(call) for call in server.calls if "\nid: " in user_text(call)]
    assert prompts
    for prompt in prompts:
        goal = re.search("<goal>\n(.*)\n</goal>", prompt)[1]
        assert max(map(int, re.findall(r"id: demo-(\d+)", prompt))) < own_number[goal]
    printed = " ".join(run(*asked).stdout.split())
    assert ("Less openai:m" in printed, len(server.calls)) == (True, paid)


def test_a_policy_is_trained_judged_and_used_with_earlier_papers(aligned, tmp_path, monkeypatch):
    root = shutil.copytree(aligned.root, tmp_path / "workspace")
    more = ("--set", "policy.context_papers=2", "--set", "sft.pairs=8", "--set", "rl.steps=1")
    assert document("judge", *more, "--llm", "none", "-w", root)["goals"] == GOALS
    workspace = Workspace(root)
    assert "context" in str(workspace.manifest("sft").inputs)
    assert not workspace.is_stale(workspace.manifest("sft"))
    assert any(read_contexts(workspace.folder(workspace.manifest("context"))).values())

    prompts, of = [], PolicyPrompt.of
    monkeypatch.setattr(PolicyPrompt, "of", lambda *own: prompts.append(own[2]) or of(*own))
    assert document("ideate", "Warn river deltas of floods", "--samples", 6, "-n", 1, "-w", root)[
        "ideas"
    ]
    assert (len(set(prompts)), {own.count("\n- ") for own in prompts}) == (6, {1})


_PAID_HERE = ("--base-url", "http://127.0.0.1:1/v1", "--set", "llm.input_price=1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ideate", " "), "has 0 characters"),
        (("ideate", "x", "-n", 0), "-n cannot be 0"),
        (("ideate", "x", "--policy", "nowhere"), "not a whole policy"),
        (("ideate", "x", "--policy", "rl", "--llm", "openai:m"), "--policy or --llm"),
        (("rl", "--max-cost", 0, "--set", "embed.model=openai:m", *_PAID_HERE), "pass the cap"),
        (("judge", "--source", "rl"), "two or more different sources"),
        (("rl", "--steps", 0), "rl.steps cannot be"),
        (("rl", "--set", "rl.learners=3", "--steps", 4), "needs 3 devices"),
    ],
)
def test_a_mistake_is_named_and_the_policy_stays(aligned, arguments, message):
    result = run(*arguments, "-w", aligned.root, "--json")
    assert (result.exit_code, message in json.loads(result.stdout)["error"]) == (2, True)
    assert str(aligned.workspace.folder(aligned.workspace.manifest("rl"))).endswith(
        Path(aligned.document["rl"]["policy"]).name
    )
