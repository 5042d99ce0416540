from collections import Counter

import numpy as np
import pytest

from raysys import UserError
from raysys.llm.budget.estimates import DryRun
from tests.llm.questions import text_of
from tests.llm.server import KEY, completion, error

PRICES = {"llm__input_price": 1000, "llm__output_price": 2000}


def echo(body):
    return completion(body, {"label": text_of(body)[:30], "grade": 1})


def long_winded(body):
    """Its input has a token for each byte, so a run costs more than its estimate."""
    status, reply = completion(body)
    reply["usage"]["prompt_tokens"] *= 4
    return status, reply


def spent(server):
    return (1000 * server.billed[0] + 2000 * server.billed[1]) / 1e6


def test_every_row_ends_as_an_answer_or_a_kept_failure(ask, server):
    tries = Counter()
    passing = {
        "limited": lambda _: (*error(429, code="rate_limit_exceeded"), {"Retry-After": "1"}),
        "broken": lambda _: error(500),
        "slow": lambda body: (*echo(body), 30.0),
        "garbled": lambda _: (200, '{"choices": [{"mess'),
        "long-winded": lambda body: completion(body, '{"label": "ha', "length"),
    }
    lasting = {
        "refused": lambda body: completion(body, refusal="I will not."),
        "half": lambda body: completion(body, '{"label": "ha', "length"),
        "out of range": lambda body: completion(body, {"label": "x", "grade": 9}),
        "rejected": lambda _: error(400, f"Not with {KEY}."),
    }

    def respond(body):
        text = text_of(body)
        tries[text[:30]] += 1
        if len(text) > 1000:
            return error(400, "Too much.", code="context_length_exceeded")
        first = passing.get(text) if tries[text] == 1 else None
        return (first or lasting.get(text) or echo)(body)

    server.respond = respond
    texts = ["same", "same", "word " * 500, *passing, *lasting]
    outcomes = ask(texts, llm__timeout_seconds=2)
    assert [o["label"] for o in outcomes[:8]] == [text[:30] for text in texts[:8]]
    failures = ["refused", "cut off", "invalid answer", "rejected"]
    assert [o["failure"] for o in outcomes] == [None] * 8 + failures
    assert [o["detail"] for o in outcomes[8::3]] == ["I will not.", "400 Not with [key]."]
    assert [tries[text] for text in ("same", *passing, *lasting)] == [1, *[2] * 5, 3, 3, 3, 1]
    assert (ask.answers.failed, ask.answers.cut, outcomes[2]["cut"]) == (4, 1, True)
    assert ask.usage["calls"] == len(server.calls)
    assert ask.usage["cost"] == 0
    halves = [body for body in server.calls if text_of(body) == "half"]
    assert [(b["max_tokens"], b["temperature"]) for b in halves] == [
        (60, 0),
        (120, 0.7),
        (240, 0.7),
    ]
    waits = [
        t for body, t in zip(server.calls, server.times, strict=True) if "limited" in str(body)
    ]
    assert waits[1] - waits[0] >= 1

    server.respond, server.calls = echo, []
    assert ask(texts[:-1]) == outcomes[:-1]
    assert not server.calls
    assert not any(o["failure"] for o in ask(texts, calls__retry_failed=True))
    assert sorted(map(text_of, server.calls)) == sorted(lasting)


def test_a_new_row_costs_one_call_whatever_the_order_and_workers(ask, server, location):
    server.respond, texts = echo, [f"paper {n}" for n in range(10)]
    ask(texts, location)
    texts = ["new", *texts[::-1]]
    with pytest.raises(DryRun):
        ask(texts, location, calls__dry_run=True, **PRICES)
    [estimate] = ask.engine.estimates
    assert (estimate.rows, estimate.calls, estimate.max_output_tokens) == (11, 1, 60)
    assert estimate.cost == pytest.approx(estimate.input_tokens / 1000 + 0.12)
    assert [
        o["label"] for o in ask(texts, location, llm__concurrency=3, calls__batch=True)
    ] == texts
    assert len(server.calls) == 11


def test_workers_share_one_rate_limit_and_one_cap_that_outlasts_a_run(ask, server):
    texts = [f"paper {n}" for n in range(60)]
    shared = {"llm__workers": 2, "llm__concurrency": 4, "llm__requests_per_minute": 600, **PRICES}
    server.respond = long_winded
    with pytest.raises(UserError, match=r"next call could pass the cap of \$13.00"):
        ask(texts, calls__max_cost=13, **shared)
    paid = len(server.calls)
    assert 12 < spent(server) <= 13
    assert np.ptp(server.times[2:]) > 0.09 * (paid - 5)
    with pytest.raises(UserError, match="higher --max-cost"):
        ask(texts, calls__max_cost=13, calls__batch=True, **{k: 2 * v for k, v in PRICES.items()})
    assert len(server.calls) == paid
    before = spent(server)
    ask(texts, calls__max_cost=30, **PRICES)
    assert len(server.calls) == 60
    assert ask.usage["cost"] == pytest.approx(spent(server) - before)


def test_a_bad_key_is_tried_once_and_never_shown(ask, server):
    server.key = "another"
    with pytest.raises(UserError, match=r"refused the key .*\[key\].*OPENAI_API_KEY") as caught:
        ask([f"paper {n}" for n in range(500)])
    assert KEY not in str(caught.value)
    assert len(server.calls) == 1


def test_a_spent_quota_stops_the_run_and_keeps_the_calls_in_flight(ask, server):
    def respond(body):
        spent_quota = len(server.calls) > 20
        return (
            error(429, "No credit.", type="insufficient_quota")
            if spent_quota
            else (*echo(body), 0.5)
        )

    server.respond, texts = respond, [f"paper {n}" for n in range(500)]
    with pytest.raises(UserError, match=r"quota .* is spent \(429 No credit"):
        ask(texts)
    assert len(server.calls) < 100
    with pytest.raises(DryRun):
        ask(texts, calls__dry_run=True)
    assert ask.engine.estimates[0].calls == 480


def test_a_stage_that_mostly_fails_stops_early_and_is_not_done(ask, server):
    server.respond = lambda body: completion(body, "Sure! Here it is")
    with pytest.raises(UserError, match=r"Most calls .* are failing \(invalid answer.*Sure!"):
        ask([f"paper {n}" for n in range(2000)], calls__attempts=1)
    assert len(server.calls) < 300
    with pytest.raises(UserError, match=r"3 of 3 .* failed .*Sure!.*--retry-failed"):
        ask([text_of(body) for body in server.calls[:3]])
