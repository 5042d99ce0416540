"""Servers that differ from OpenAI, as the stand-in imitates them. No test here starts Ray."""

import json
from collections import Counter
from typing import Annotated

import numpy as np
import pyarrow as pa
import pytest
from pydantic import Field, SecretStr

from raysys import UserError
from raysys.config.llms import CallSettings
from raysys.llm.attempts import Attempt, Failure, Reply, RequestSpec
from raysys.llm.backends.embeddings import EmbeddingServer
from raysys.llm.backends.wire import Server
from raysys.llm.budget.account import Account
from raysys.llm.budget.estimates import DryRun
from raysys.llm.budget.ledger import Ledger
from raysys.llm.client import LlmClient
from raysys.llm.prices import FREE, Price, terms_of
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.schemas import without_bounds
from raysys.llm.specs import OPENAI, named_llm, other_llm
from raysys.workspace.store import Workspace
from tests.llm import providers
from tests.llm.providers import THINKING_TOKENS, gemini_error, openrouter_error
from tests.llm.questions import text_of
from tests.llm.server import KEY, completion, error, vector
from tests.llm.test_parts import address, llm
from tests.support import choices

TEXTS = [f"paper {n}" for n in range(4)]
PRICES = {"llm__input_price": 1, "llm__output_price": 100}


class Idea(Answer):
    title: str = Field(max_length=40)
    method: str = Field(json_schema_extra={"maxLength": 2400})
    sources: list[Annotated[str, Field(max_length=8)]] = Field(max_length=3)
    grade: int = Field(ge=1, le=5)


IDEA = Question("idea", lambda row: Prompt("Propose.", [("text", row["text"])]), Idea, 200)
SOUND = {"title": "t", "method": "m {x}", "sources": ["a"], "grade": 2}


@pytest.fixture
def ask(server, tmp_path, monkeypatch):
    """Asks in this process, one row at a time. `again` goes on with the same command."""
    for name in ("OLLAMA", "ANTHROPIC", "GEMINI", "OPENROUTER"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)

    def run(model="openai:m", texts=TEXTS, again=False, **settings):
        given = {"llm__model": model, "llm__base_url": server.url, "llm__concurrency": 1}
        resolved = choices(**given | settings).resolve()
        if not again:
            run.client = LlmClient(Workspace(tmp_path), resolved, "test")
        rows = pa.table({"place": range(len(texts)), "text": texts})
        run.answers = run.client.ask(named_llm(resolved), IDEA, rows, ["place"])
        return run.answers.table().sort_by("place").to_pylist()

    return run


@pytest.fixture
def pauses(monkeypatch):
    """The pauses before retries, which are recorded and not taken."""
    wanted, pause = [], Attempt.pause
    monkeypatch.setattr(Attempt, "pause", lambda *call: wanted.append(pause(*call)) or 0)
    return wanted


@pytest.mark.parametrize(
    ("respond", "model", "extra_calls", "said"),
    [
        (providers.ollama, "ollama:qwen3", 0, ""),
        (providers.ollama, "openai:qwen3", 1, "thinks before it answers"),
        (providers.gemini, "gemini:gemini-2.5-flash", 0, ""),
        (providers.gemini, "gemini:gemini-flash-latest", 1, "thinks before it answers"),
        (providers.openrouter, "openrouter:openai/gpt-5", 0, ""),
        (providers.openrouter, "openrouter:qwen/qwen3-32b", 1, "thinks before it answers"),
        (providers.claude, "anthropic:claude-opus-4-7", 2, "takes no temperature"),
        (providers.claude_behind_openrouter, "openrouter:anthropic/c", 1, "refuses the bounds"),
        (providers.fencing, "openai:m", 0, ""),
        (providers.schemaless, "openai:m", 2, "cannot decode under"),
        (providers.llama_server, "openai:m", 0, ""),
        (providers.openai_reasoner, "openai:deployment", 3, "max_completion_tokens"),
    ],
)
def test_each_server_answers_and_is_paid_once(
    ask, server, capsys, respond, model, extra_calls, said
):
    server.respond = respond
    outcomes = ask(model, **PRICES)
    assert all(Idea.model_validate(outcome) for outcome in outcomes)
    assert len(server.calls) == len(TEXTS) + extra_calls
    usage = ask.client.finish()
    assert [usage.input_tokens, usage.output_tokens] == server.billed
    notes = [line for line in capsys.readouterr().err.splitlines() if line.startswith(model)]
    assert said in " ".join(notes) if said else not notes
    assert ask(model) == outcomes
    assert len(server.calls) == len(TEXTS) + extra_calls


def test_ollama_keeps_its_limit_and_temperature_when_it_is_given_room_to_think(ask, server):
    server.respond = providers.ollama
    ask("openai:qwen3", llm__reasoning_tokens=1000)
    assert {(body["max_tokens"], body["temperature"]) for body in server.calls} == {(1200, 0)}
    with pytest.raises(UserError, match=r"invalid reasoning value.*llm\.reasoning_effort"):
        ask("ollama:qwen3", llm__reasoning_effort="huge")


def test_a_limit_that_the_user_set_is_not_passed_for_thinking(ask, server):
    server.respond = providers.gemini
    with pytest.raises(UserError, match=r"cut off 4.*still thinking.*llm\.reasoning_tokens"):
        ask("gemini:gemini-2.5-flash", llm__reasoning_tokens=0, calls__attempts=1)
    assert {body["max_tokens"] for body in server.calls} == {200}


def test_a_command_learns_only_once_that_its_model_thinks(ask, server):
    server.respond = providers.ollama
    ask()
    ask(texts=["another"], again=True)
    assert [body["max_tokens"] for body in server.calls] == [200, *[4296] * 5]


def test_the_cap_holds_for_thinking_that_was_not_in_the_estimate(ask, server):
    server.respond, texts = providers.gemini, [f"paper {n}" for n in range(40)]
    with pytest.raises(UserError, match=r"next call could pass the cap of \$1.20"):
        ask("gemini:gemini-flash-latest", texts, calls__max_cost=1.2, llm__concurrency=8, **PRICES)
    assert 5 * THINKING_TOKENS < server.billed[1] <= 12_000


def test_a_dry_run_prices_thinking(ask):
    with pytest.raises(DryRun):
        ask("gemini:gemini-2.5-flash", calls__dry_run=True, **PRICES)
    [estimate] = ask.client.estimates
    assert estimate.max_output_tokens == 4 * 4296
    assert estimate.cost > 0


@pytest.mark.parametrize(
    ("model", "context", "released"),
    [
        ("openai:gemini-2.5-flash", None, ("dc875676c5fc41b9cc3e45a5", "0fe7e5e8432a65533ea8dcca")),
        ("openai:openai/gpt-5", 2000, ("bd5c9bdc98e7c09bcd9a878d", "0fe7e5e8432a65533ea8dcca")),
        ("openai:gpt-5", 2000, ("cf0e189a6ef49acff69062e3", "9ada8a802f68d95f5483b383")),
    ],
)
def test_room_for_thinking_changes_no_released_key(model, context, released):
    assert address(llm(model, base_url="http://127.0.0.1:1/v1", context_tokens=context)) == released


def test_a_prefix_stands_for_an_address_a_key_and_a_price_list():
    claude = llm("anthropic:claude-haiku-4-5")
    spelled_out = llm("openai:claude-haiku-4-5", base_url="https://api.anthropic.com/v1/")
    assert address(claude) == address(spelled_out)
    rules = CallSettings()
    assert terms_of(claude, rules) == terms_of(spelled_out, rules) == (Price(1, 5, 0.25), 200_000)
    assert terms_of(llm("openrouter:openai/gpt-5-mini"), rules)[0] == Price(0.25, 2)
    assert terms_of(llm("ollama:qwen3", context_tokens=9000), rules) == (Price(0, 0), 9000)
    assert llm("ollama:qwen3:8b").name == "qwen3:8b"


def test_one_providers_key_never_goes_to_another(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for name in ("OLLAMA_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    assert llm("ollama:m").key().get_secret_value() != KEY
    with pytest.raises(UserError, match="set GEMINI_API_KEY"):
        llm("gemini:m").key()
    own = {"llm__base_url": "http://127.0.0.1:1/v1", "llm__key_variable": "MINE"}
    settings = choices(llm__model="ollama:m", **own).resolve()
    others = [other_llm(settings, name) for name in ("ollama:n", "openai:n", "gemini:n")]
    assert [other.key_variable for other in others] == ["MINE", "OPENAI_API_KEY", "GEMINI_API_KEY"]
    assert [other.base_url for other in others[:2]] == [own["llm__base_url"], OPENAI]


def test_openrouters_errors_fail_one_row_or_are_retried_after_a_pause(ask, server, pauses):
    tries = Counter()

    def broken_off(body):
        status, reply = completion(body, '{"title": "ha', "error")
        reply["choices"][0]["error"] = {"code": 502, "message": "Provider disconnected"}
        return status, reply

    passing = {
        "down": lambda _: openrouter_error(502, "Provider returned error", status=200),
        "limited": lambda _: openrouter_error(429, "Rate limited upstream", status=200),
        "broken off": broken_off,
    }

    def respond(body):
        tries[text := text_of(body)] += 1
        first = passing.get(text) if tries[text] == 1 else None
        return (providers.flagged if text == "flagged" else first or completion)(body)

    server.respond = respond
    outcomes = ask("openrouter:m", ["flagged", *passing], **PRICES)
    assert [outcome["failure"] for outcome in outcomes] == ["rejected", None, None, None]
    assert "flagged" in outcomes[0]["detail"]
    assert list(tries.values()) == [1, 2, 2, 2]
    assert [pause > 0 for pause in pauses] == [True] * 3
    assert 0.02 < ask.client.finish().assumed_cost < 0.04  # only the 502 with no usage


def test_a_request_too_large_for_the_minute_is_cut(ask, server, pauses):
    def respond(body):
        tokens = len(text_of(body)) // 4
        return providers.too_large(tokens, 500) if tokens > 500 else completion(body)

    server.respond = respond
    [outcome] = ask(texts=["word " * 1000])
    assert (outcome["failure"], outcome["cut"], len(server.calls)) == (None, True, 3)
    assert not any(pauses)


def test_an_error_of_one_row_changes_no_other_rows_request(ask, server):
    def respond(body):
        is_odd = text_of(body) == "paper 0"
        return error(400, "Bad input: 'a schema of temperature'") if is_odd else completion(body)

    server.respond = respond
    assert [outcome["failure"] for outcome in ask()] == ["rejected", None, None, None]
    assert all("temperature" in body and "maximum" in str(body) for body in server.calls[-3:])


@pytest.mark.parametrize(
    ("answered", "expected"),
    [
        (gemini_error(400, "API key not valid. Please pass a valid API key."), "refused the key"),
        (gemini_error(429, "You exceeded your current quota, check billing."), Failure.LIMITED),
        (gemini_error(429, "Quota.", details=[{"quotaId": "RequestsPerDayPerProject"}]), "day's"),
        (gemini_error(400, "The input token count (9) exceeds the maximum"), Failure.TOO_LONG),
        (error(400, "Your credit balance is too low to access the Anthropic API."), "add credit"),
        (error(400, "prompt is too long: 300000 tokens > 200000 maximum"), Failure.TOO_LONG),
        (error(529, "Overloaded"), Failure.UNAVAILABLE),
        (openrouter_error(403, "Key limit exceeded (total limit)."), "add credit"),
        (openrouter_error(400, "x/y is not a valid model ID"), "check the model's name"),
        (error(403, "You may not use this model."), "refused the key"),
    ],
)
def test_each_providers_errors_are_sorted_into_retry_and_stop(answered, expected):
    server = Server(llm(), SecretStr("sk-1"))
    if isinstance(expected, Failure):
        assert server.error(*answered).failure == expected
    else:
        with pytest.raises(UserError, match=expected):
            server.error(*answered)


def test_a_filtered_answer_with_no_message_is_a_refusal():
    body = {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}
    assert Server(llm(), SecretStr("sk-1")).completion(body).failure == Failure.REFUSED


def read(text):
    return RequestSpec(IDEA, llm(), CallSettings(), FREE, None).validated(Reply(text))


@pytest.mark.parametrize(
    "form",
    [
        "%s",
        "```\n%s\n```",
        "Sure!\n```json\n%s\n```\nEnjoy.",
        '<think>{"a": 1}</think>\n%s',
        "So {}.\n</think>%s",
    ],
)
def test_an_answer_is_read_whatever_is_around_it(form):
    answer = SOUND | {"method": 'Naïve "{x}"\n</think>\n``` }'}
    assert json.loads(read(form % json.dumps(answer)).text) == answer


def test_bounds_are_checked_afterwards():
    wordy = {"title": "t" * 99, "method": "m" * 3000, "sources": ["s" * 20] * 9, "grade": 5}
    kept = {"title": "t" * 40, "method": "m" * 2400, "sources": ["s" * 8] * 3, "grade": 5}
    assert json.loads(read(json.dumps(wordy)).text) == kept
    twice = json.dumps(SOUND) * 2
    for text in (json.dumps(SOUND | {"grade": 6}), "I cannot help.", twice, '{"a":' * 9999 + "}"):
        assert read(text).failure == Failure.INVALID


def test_a_field_that_is_named_like_a_bound_stays():
    schema = {"properties": {"maximum": {"type": "integer", "maximum": 3}}}
    assert without_bounds(schema) == {"properties": {"maximum": {"type": "integer"}}}


def embed(server, texts):
    stored, model = [], llm(base_url=server.url)
    ledger = Ledger(model, Account(5), len(texts), 1)
    EmbeddingServer(model, model.key(), CallSettings(), ledger).embed(
        texts, lambda *own: stored.append(own)
    )
    assert np.array_equal(np.concatenate([own[0] for own in stored]), list(map(vector, texts)))
    assert not any(cut for _, cut in stored)
    return [len(body["input"]) for body in server.calls]


def test_gemini_embeds_in_the_batches_that_it_takes(server):
    providers.embed_as_gemini(server)
    assert embed(server, [f"paper {n} of {n * n}" for n in range(200)]) == [128, 64, 64, 64, 8]


def test_too_many_tokens_to_embed_are_split_and_not_cut(server, pauses):
    faults = [openrouter_error(502, "Provider returned error", status=200)]

    def fault(body):
        if len(body["input"]) > 2:
            return providers.too_large(len(body["input"]), 2)
        return faults.pop() if faults else None

    server.embedding_fault = fault
    assert embed(server, TEXTS) == [4, 2, 2, 2]
    assert pauses[0] > 0


def test_texts_that_are_always_refused_end_in_the_servers_words(server):
    server.embedding_fault = lambda _: error(400, "This model does not embed.")
    with pytest.raises(UserError, match=r"gave no vectors.*does not embed"):
        embed(server, TEXTS)
    assert len(server.calls) == 3
