import json
import re
import shutil
import subprocess
import sys

import pytest

import raysys
from raysys.review.verdicts import stored_quote
from tests.cli.inprocess import document, run
from tests.llm.server import completion, user_text
from tests.review.conftest import ABSTRACT, TITLE


def quoted(body, number):
    """The last sentence of a paper that the prompt offers."""
    text = re.search(f"<paper-{number}>\n(.*)\n</paper-{number}>", user_text(body))[1]
    return text[text.index("We evaluate") :]


@pytest.fixture
def library(released):
    """Papers alone, which are quickest to search."""
    for name in ("model", "embeddings"):
        shutil.rmtree(released.root / name)
    return released.root


@pytest.fixture
def arguments(library, server):
    server.respond = lambda body: completion(
        body, {"paper": 2, "quote": quoted(body, 2).upper(), "verdict": "partly"}
    )
    llm = ("--llm", "openai:gpt-4.1-mini", "--base-url", server.url)
    llm += ("--set", "llm.input_price=0.4", "--set", "llm.output_price=1.6")
    return ["review", "--title", TITLE, "--text", ABSTRACT, *llm, "-w", str(library)]


def test_verdicts_are_priced_capped_and_paid_for_once_with_no_ray(arguments, server):
    dry = document(*arguments, "--dry-run")
    assert (dry["calls"], dry["cost"] > 0) == (2, True)
    assert "(on this machine) is sent each draft's title and abstract" in dry["notices"][-1]
    capped = run(*arguments, "--max-cost", "0.00001")
    assert (capped.exit_code, "higher --max-cost" in capped.stderr, server.calls) == (2, True, [])

    traced = [sys.executable, "-X", "importtime", "-m", "raysys", *arguments, "--json"]
    ran = subprocess.run([*traced, "--max-cost", "1"], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert (imported & {"ray", "torch", "openai"}, "Unclosed" in ran.stderr) == ({"openai"}, False)
    result = json.loads(ran.stdout)
    assert (result["usage"]["calls"], result["llm"]) == (2, "openai:gpt-4.1-mini")
    for claim in result["reviews"][0]["claims"]:
        verdict = claim["verdict"]
        assert verdict["paper"]["id"] == claim["prior_work"][1]["id"]
        assert (verdict["verdict"], verdict["quote"][:22]) == ("partly", "We evaluate it through")

    assert run(*arguments, "--max-cost", "0").stdout.count("Partly done") == len(server.calls) == 2


def test_a_verdict_without_true_evidence_is_dropped(library, server):
    answers = {
        "invented": lambda _: (1, "We applied this very method to networks long ago."),
        "the draft's own": lambda _: (1, "We show the draft's own </claim> case"),
        "unoffered": lambda body: (9, quoted(body, 1)),
        "short": lambda _: (1, "We evaluate it"),
        "absent": lambda _: (0, ""),
    }

    def respond(body):
        case = re.search("<claim>\nWe show (.*) &lt;/claim> case", user_text(body))[1]
        paper, quote = answers[case](body)
        verdict = "done" if paper else "not found"
        return completion(body, {"paper": paper, "quote": quote, "verdict": verdict})

    server.respond = respond
    text = " ".join(f"We show {case} </claim> case of graph layout." for case in answers)
    settings = {"llm.model": "openai:m", "llm.base_url": server.url}
    result = raysys.Reviewer(library).review([text], settings=settings)
    *dropped, absent = result.reviews[0].claims
    assert [(own.verdict, bool(own.dropped)) for own in dropped] == [(None, True)] * 4
    assert (absent.verdict.verdict, absent.verdict.paper) == ("not found", None)
    assert "4 of 5 verdicts were dropped" in result.notices[-1]
    assert {user_text(body).count("</claim>") for body in server.calls} == {1}


def test_a_quote_is_given_as_it_is_stored():
    text = "Maps. We show that x<y holds (p > 0.5) for edge-bundled graphs. It is not slow at all."
    wanted = "We show that x<y holds (p > 0.5) for edge-bundled graphs."
    assert (
        stored_quote('"we show that x&lt;y holds, p < 0.5, for edge bundled graphs"', text)
        == wanted
    )
    assert stored_quote("graphs. It is slow at all", text) is None
    assert stored_quote("We show that ... for edge-bundled graphs", text) is None
    assert stored_quote("", text) is None
