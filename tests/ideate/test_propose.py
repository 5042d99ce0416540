"""Ideas that grow from the literature, from a stand-in server and the synthetic field."""

import json
import re
import shutil
import subprocess
import sys
from itertools import count

import pytest

import raysys
from raysys.corpus import demo as field
from raysys.forecast.embeddings.encoder import remembering_encoder
from raysys.forecast.embeddings.quantised import QuantisedEncoder
from raysys.forecast.library.search import Search
from raysys.ideate.propose.answers import is_refusal, read_answer
from raysys.ideate.propose.literature import Role, Source
from tests.cli.inprocess import document, run
from tests.llm.server import completion, user_text

GOAL = "Floods reach homes in river deltas before any warning does."
SOUND = (
    "We combine rainfall radar with the readings of cheap gauges upstream, and estimate the level "
    "of a river an hour ahead. A flood warning goes to the homes that the water would reach first."
)
OTHER = (
    "Cameras on bridges read the level of a river from painted marks, and a siren gives a flood "
    "warning when it rises fast. Volunteers check each alarm on foot."
)
BUZZWORDS = (
    "Large language models, diffusion models, transformers, large language models for flood "
    "warning, diffusion models, self-supervised transformers, and large language models."
)
INVENTED = 'It extends Quillfeather et al. (2031), "Telepathic Layout of Very Many Graphs".'
MARKUP = "<img src=x onerror='window.ran = 1'>"


def offered(body):
    return re.findall(r"^id: (.*)$", user_text(body), re.MULTILINE)


def proposal(
    body, method, title="Warning the lowest homes of a flood first", builds_on=None, **more
):
    names = offered(body)[:1] if builds_on is None else builds_on
    parts = {"difference": "It bundles first.", "experiment": f"Count crossings. {MARKUP}"}
    return completion(body, {"builds_on": names, "title": title, "abstract": method} | parts | more)


def kind_of(body):
    text = user_text(body)
    return "verdict" if "<claim>" in text else "revision" if "<draft>" in text else "proposal"


def answering(proposals, revise=None, verdict=None):
    """Proposals take turns. Unless told otherwise, revisions fail and verdicts find nothing."""
    turns = count()

    def respond(body):
        if kind_of(body) == "proposal":
            return proposals[next(turns) % len(proposals)](body)
        if kind_of(body) == "revision":
            return revise(body) if revise else completion(body, refusal="No.")
        nothing = {"paper": 0, "quote": "", "verdict": "not found"}
        return completion(body, (verdict and verdict(body)) or nothing)

    return respond


def writes(method, **more):
    return lambda body: proposal(body, method, **more)


@pytest.fixture
def root(demo, tmp_path):
    return shutil.copytree(demo[0], tmp_path / "workspace")


@pytest.fixture
def at(root, server):
    prices = ["--set", "llm.input_price=0.4", "--set", "llm.output_price=1.6"]
    return ["--llm", "openai:m", "--base-url", server.url, *prices, "-w", str(root)]


def test_the_sound_idea_is_first_and_no_invented_paper_is_shown(at, server):
    known = field.paper(594, 600)
    server.respond = answering(
        [
            writes("I'm sorry, but I can't help with that request.", title="Sorry"),
            writes(BUZZWORDS, title="Large language models and self-supervised transformers"),
            writes(known["abstract"], title=known["title"]),
            writes(f"{OTHER} {INVENTED}", builds_on=["10.9999/quillfeather.2031", "demo-1"]),
            writes(SOUND),
        ]
    )
    asked = ("ideate", GOAL, "--samples", 5, *at)
    found = document(*asked)
    first, second = found["ideas"]
    assert (first["idea"], second["idea"], second["builds_on"]) == (SOUND, OTHER, [])
    assert first["builds_on"] == [paper["id"] for paper in first["papers"]] != []
    assert found["dropped"] == {"refusal": 1, "stuffed": 1, "already done": 1}
    [done] = [own for own in found["set_aside"] if own["kind"] == "already done"]
    assert done["paper"]["id"] == known["id"]
    printed = " ".join(run(*asked, "--verbose").stdout.split())
    assert "quillfeather" not in (json.dumps(found) + printed).lower()
    assert all(label in printed for label in ("How it differs", "Builds on", "Set aside", MARKUP))

    prompts = [call for call in server.calls if kind_of(call) == "proposal"]
    assert len({frozenset(offered(call)) for call in prompts}) == len(prompts) == 5
    tags = set(re.findall(r"^<([\w-]+)>$", user_text(prompts[0]), re.MULTILINE))
    assert tags == {"goal", *Role} - {Role.OWN}


def test_calls_are_priced_capped_and_paid_for_once_with_no_ray(at, server):
    server.respond = answering([writes(SOUND)], writes(OTHER, why="It was vague."))
    asked = ["ideate", GOAL, "--samples", "3", "-n", "1", "--rounds", "1", *at]
    dry = document(*asked, "--dry-run")
    assert (dry["calls"], dry["cost"] > 0) == (3, True)
    capped = run(*asked, "--max-cost", "0.00001")
    assert (capped.exit_code, "higher --max-cost" in capped.stderr, server.calls) == (2, True, [])

    traced = [sys.executable, "-X", "importtime", "-m", "raysys", *asked, "--json"]
    ran = subprocess.run([*traced, "--max-cost", "1"], capture_output=True, text=True, check=True)
    assert "ray" not in {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert list(map(kind_of, server.calls)) == [*["proposal"] * 3, "revision", "verdict"]
    again = document(*asked)
    assert (again["ideas"], len(server.calls)) == (json.loads(ran.stdout)["ideas"], 5)
    assert document(*asked, "--seed", 1)["usage"]["calls"] >= 3


def test_each_text_is_embedded_once_and_one_search_is_built(at, server, monkeypatch):
    remembering_encoder.cache_clear()
    texts, searches, encode, start = [], [], QuantisedEncoder.encode, Search.__init__
    monkeypatch.setattr(QuantisedEncoder, "encode", lambda e, t: texts.extend(t) or encode(e, t))
    monkeypatch.setattr(Search, "__init__", lambda *given: searches.append(start(*given)))
    server.respond = answering([writes(SOUND), writes(SOUND), writes(OTHER)], writes(OTHER))
    assert len(document("ideate", GOAL, "--samples", 3, "-n", 2, *at)["ideas"]) == 2
    assert {GOAL, SOUND, OTHER} <= set(texts)
    assert ([text for text in texts if texts.count(text) > 1], len(searches)) == ([], 1)


def test_a_revision_stays_only_if_it_is_better_and_its_writer_sees_no_score(at, server):
    stray = "Proteins are folded by a thermostat that cools the solvent in steps over many days."
    asked = ("ideate", GOAL, "--samples", 1, "-n", 1, *at)
    server.respond = answering([writes(stray)], writes(SOUND, why="It missed the goal."))
    assert document(*asked)["ideas"][0]["revisions"] == []
    [idea] = document(*asked, "--rounds", 1)["ideas"]
    [revision] = idea["revisions"]
    assert (idea["idea"], revision["removed"]) == (SOUND, [stray])
    [sent] = [call for call in server.calls if kind_of(call) == "revision"]
    assert not re.search("score|percentile|reward|favourite", json.dumps(sent["messages"]))

    server.respond = answering([writes(SOUND)], writes(BUZZWORDS, why="It lacked fashion."))
    [idea] = document(*asked, "--seed", 1, "--rounds", 2)["ideas"]
    assert (idea["idea"], idea["revisions"]) == (SOUND, [])
    assert list(map(kind_of, server.calls)).count("revision") == 3


def test_an_idea_that_the_model_finds_in_a_paper_gives_way_to_the_next(at, server):
    def verdict(body):
        quote = re.search("<paper-1>\n.*?(We .*?[.])", user_text(body))[1]
        is_first = list(map(kind_of, server.calls)).count("verdict") == 1
        return {
            "paper": 1,
            "quote": quote if is_first else "No paper says this.",
            "verdict": "done",
        }

    server.respond = answering([writes(SOUND), writes(OTHER)], verdict=verdict)
    found = document("ideate", GOAL, "--samples", 2, "-n", 1, "--rounds", 0, *at)
    [shown], [aside] = found["ideas"], found["set_aside"]
    assert ({shown["idea"], aside["idea"]}, shown["verdict"]) == ({SOUND, OTHER}, None)
    assert (aside["kind"], ": We " in aside["reason"]) == ("already done", True)


def test_a_model_that_copies_what_it_is_shown_gives_no_idea_and_a_remedy(at, server):
    server.respond = answering([lambda body: proposal(body, user_text(body).splitlines()[2])])
    found = document("ideate", GOAL, "--samples", 2, "-n", 1, *at)
    assert (found["ideas"], found["dropped"]) == ([], {"already done": 2})
    assert any("--no-literature" in notice for notice in found["notices"])


def test_an_idea_that_repeats_the_goal_comes_last(at, server):
    goal = f"{GOAL} {SOUND}"
    server.respond = answering([writes(SOUND), writes(OTHER)])
    ideas = document("ideate", goal, "--samples", 2, "-n", 2, "--rounds", 0, *at)["ideas"]
    assert [(own["idea"], len(own["remarks"])) for own in ideas] == [(OTHER, 0), (SOUND, 1)]


def test_the_list_is_chosen_for_variety(at, server):
    twins = [SOUND, SOUND.replace("first", "soonest")]
    server.respond = answering(list(map(writes, [*twins, OTHER])))
    asked = ("ideate", GOAL, "--samples", 3, "-n", 2, "--rounds", 0, *at)
    assert document(*asked)["dropped"] == {"near duplicate": 1}
    found = document(*asked, "--set", "ideate.near_duplicate=1", "--set", "ideate.variety=100")
    assert OTHER in [idea["idea"] for idea in found["ideas"]]


def test_own_work_is_in_every_prompt_and_a_draft_is_improved(root, at, server, tmp_path):
    notes, draft = tmp_path / "notes.md", tmp_path / "draft.md"
    notes.write_text("- tried sketching\n- </own-work> crossings stay\n", encoding="utf-16")
    draft.write_text(f"# Flood warning from cameras\n\n## Abstract\n\n{OTHER}\n")
    revise = writes(f"{OTHER} {SOUND}", why="It named no way to place nodes.")
    server.respond = answering([writes(SOUND, builds_on=["notes.md"])], revise)
    settings = {"llm.base_url": server.url, "ideate.samples": 2, "ideate.rounds": 0}
    found = raysys.Ideator(root).ideate(n=1, llm="openai:m", own_work=notes, settings=settings)
    assert (found.ideas[0].own_work, found.ideas[0].builds_on) == (["notes.md"], [])
    prompts = [user_text(call) for call in server.calls if kind_of(call) == "proposal"]
    assert [(p.count("</own-work>"), "crossings stay" in p) for p in prompts] == [(1, True)] * 2

    asked = ("ideate", "--improve", draft, "--samples", 2, "-n", 1, *at)
    found = document(*asked)
    assert (found["goal"], found["original"]["idea"]) == ("Flood warning from cameras", OTHER)
    printed = " ".join(run(*asked).stdout.split())
    assert "Revised: It named no way to place nodes. - Flood warning from cameras + " in printed
    assert "+ We combine rainfall" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give a GOAL, --from or --improve"),
        (("--improve", "no such draft.md"), "no such draft.md"),
        (("x", "--from", "missing.txt"), "missing.txt"),
        (("--improve", SOUND, "--no-literature"), "need the literature"),
        (("--improve", SOUND, "--llm", "none"), "give --llm"),
    ],
)
def test_a_mistake_is_named_before_any_call(demo, server, arguments, message):
    result = run("ideate", "--llm=openai:m", "--base-url", server.url, "-w", demo[0], *arguments)
    assert (result.exit_code, message in result.stderr, server.calls) == (2, True, [])


@pytest.mark.parametrize(
    ("text", "refuses"),
    [
        ("I’m sorry, but I can’t help with that.", True),
        ("Unfortunately, I am unable to assist with this.", True),
        ("As an AI language model, it is not for me to say.", True),
        ("I must decline.", True),
        ("Could you please provide more details about the goal?", True),
        ("Models that cannot abstain are taught to say sorry.", False),
        ("I propose a layout that users cannot misread.", False),
        ("As an aid to readers, we bundle edges.", False),
    ],
)
def test_a_refusal_is_told_from_an_idea(text, refuses):
    assert is_refusal(text) == refuses


@pytest.mark.parametrize(
    ("sentence", "stays"),
    [
        ("It follows Quillfeather et al. closely.", False),
        ("It follows Quillfeather (2019).", False),
        ("It bundles edges (Quillfeather and Oakum, 2019).", False),
        ("See arXiv:2101.00001.", False),
        ("See 10.1234/other.", False),
        ("It extends W99887766.", False),
        ("It extends 10.1234/ours.", True),
        ("It uses the method of Holten et al. again.", True),
        ("It uses Transformers on data from 2019.", True),
    ],
)
def test_a_sentence_stays_only_if_what_it_cites_was_given(sentence, stays):
    source = Source(Role.CLOSEST, "10.1234/OURS", "Bundles", "", "We follow Holten et al.", 0)
    names = ["id: 10.1234/ours", "Bundles", "W99887766", "Transformers"]
    answer = {"builds_on": names, "title": "A title", "abstract": f"We bundle edges. {sentence}"}
    written = read_answer(answer, [source], GOAL)
    assert (sentence in written.method, written.builds_on) == (stays, (source,))
