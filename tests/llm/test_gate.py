"""The gate for money. Calls are made in this process, to the stand-in, so no Ray is started."""

import asyncio
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from raysys import UserError
from raysys.config.llms import CallSettings
from raysys.llm.budget.account import Account
from raysys.llm.budget.estimates import DryRun
from raysys.llm.budget.ledger import Ledger, Reservation, Settlement
from raysys.llm.budget.spending import Usage
from raysys.llm.client import LlmClient
from raysys.llm.prices import FREE, Price, terms_of
from raysys.llm.providers import EXAMPLE_MODEL
from raysys.llm.specs import Llm, named_llm
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.llm.questions import QUESTION
from tests.llm.server import completion, error
from tests.llm.test_parts import llm
from tests.support import choices, wait_for

DEAR = {"llm__input_price": 0, "llm__output_price": 10_000}
"""At most $0.60 a call."""


class Command:
    def __init__(self, root, server, **settings):
        given = {"llm__model": "openai:m", "llm__base_url": server.url, "calls__poll_seconds": 0.01}
        resolved = choices(**given | settings).resolve()
        self.client, self.llm = LlmClient(Workspace(root), resolved, "test"), named_llm(resolved)

    def ask(self, rows, text="paper", max_failed=None):
        table = pa.table({"place": range(rows), "text": [f"{text} {n}" for n in range(rows)]})
        return self.client.ask(self.llm, QUESTION, table, ["place"], max_failed)


@pytest.fixture
def command(server, tmp_path):
    return lambda **settings: Command(tmp_path, server, **settings)


@pytest.mark.parametrize("flags", [{}, {"calls__batch": True}, {"calls__retry_failed": True}])
def test_work_above_the_default_cap_spends_nothing_until_its_flag_is_given(command, server, flags):
    with pytest.raises(UserError, match=r"about \$(12|6)\.00 would pass the cap of \$5") as refusal:
        command(**DEAR, **flags).ask(20)
    assert (server.calls, server.files) == ([], {})
    advised = re.search(r"--max-cost (\d+)", str(refusal.value))[1]
    assert command(calls__max_cost=advised, **DEAR, **flags).ask(20).failed == 0


@pytest.mark.parametrize("flags", [{}, {"calls__batch": True}, {"calls__retry_failed": True}])
def test_only_a_cap_allows_a_model_that_the_command_does_not_name(command, server, flags):
    silent, capped = command(**DEAR, **flags), command(calls__max_cost=1, **DEAR, **flags)
    silent.client.unnamed = capped.client.unnamed = {"openai:m"}
    with pytest.raises(UserError, match="does not name"):
        silent.ask(1)
    assert server.calls == []
    assert capped.ask(1).failed == 0


def test_several_questions_are_priced_together_before_the_first_is_asked(command, server):
    def ask_both(run):
        return run.client.each(["a", "b"], lambda text: run.ask(5, text))

    with pytest.raises(UserError, match=r"about \$6\.00"):
        ask_both(command(**DEAR))
    with pytest.raises(DryRun):
        ask_both(dry := command(calls__dry_run=True, **DEAR))
    assert ([estimate.calls for estimate in dry.client.estimates], server.calls) == ([5, 5], [])
    assert list(map(len, ask_both(command(calls__max_cost=7, **DEAR)).values())) == [5, 5]
    assert len(server.calls) == 10


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "0.0.0.0"])
def test_a_server_on_this_machine_is_free_unless_it_is_given_prices(host):
    here, rules = {"base_url": f"http://{host}:8000/v1"}, CallSettings()
    assert terms_of(llm(EXAMPLE_MODEL, **here), rules)[0] == FREE
    assert terms_of(llm(input_price=1, output_price=2, **here), rules)[0] == Price(1, 2)


def test_a_hosted_model_with_no_known_price_asks_for_one(command, server, monkeypatch):
    monkeypatch.setattr(Llm, "is_on_this_machine", False)
    with pytest.raises(UserError, match=r"price of openai:m is not known.*llm\.input_price"):
        command().ask(1)
    with pytest.raises(UserError, match=r"calls\.embedding_price"):
        terms_of(command().llm, CallSettings(), answers=False)
    assert server.calls == []
    assert terms_of(command().llm, CallSettings(embedding_price=3), answers=False)[0] == Price(3, 0)
    assert command(llm__input_price=0, llm__output_price=0).ask(1).failed == 0


def test_writes_to_the_prompt_cache_are_in_the_price(command, server):
    def respond(body):
        status, reply = completion(body)
        reply["usage"]["prompt_tokens_details"] = {"cache_write_tokens": 40}
        return status, reply

    server.respond = respond
    run = command(llm__model="openai:gpt-6-luna", llm__input_price=1000, llm__output_price=0)
    run.ask(1)
    [estimate] = run.client.estimates
    assert estimate.cost == pytest.approx(1.25 * estimate.input_tokens / 1000)
    assert run.client.finish().cost == pytest.approx((server.billed[0] + 0.25 * 40) / 1000)


def test_spenders_in_several_processes_keep_to_one_cap(tmp_path):
    first = Account(5, Folder.at(tmp_path), "serve")
    (tmp_path / "spent-serve.json").write_text('{"dollars": 1}')  # as a released server left it

    def spend(account):
        ledger, calls = Ledger(llm(), account, 100, 1), 0
        while ledger.exchange([Reservation(calls, 0.25, 0)]) == [0]:
            ledger.exchange([Settlement(calls, Usage(cost=0.25), 1)])
            calls += 1
        return ledger.close().usage.cost

    with ThreadPoolExecutor(4) as threads:
        spent = sum(threads.map(spend, [pickle.loads(pickle.dumps(first)) for _ in range(4)]))
    assert 1 + spent == first.total() <= 5
    assert spent + spend(first) == 4
    first.close()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("max_failed", [None, 0.99])
def test_a_server_that_never_answers_is_not_asked_again(command, server, max_failed):
    server.delay = 60
    with pytest.raises(UserError, match=r"gave no answer in 0\.2 seconds"):
        command(llm__timeout_seconds=0.2).ask(4, max_failed=max_failed)
    assert len(server.calls) == 1 if max_failed else len(server.calls) <= 6


def test_work_that_can_use_some_answers_keeps_them_when_a_quota_runs_out(command, server):
    no_credit = error(429, "No credit.", type="insufficient_quota")
    server.respond = lambda body: completion(body) if len(server.calls) <= 3 else no_credit
    run = command(llm__concurrency=1)
    answers = run.ask(8, max_failed=0.99)
    assert answers.table()["failure"].to_pylist() == [None] * 3 + ["skipped"] * 5
    assert re.search("quota .* is spent.* 5 of 8 label prompts were", " ".join(answers.notices()))
    assert run.ask(2, "later", max_failed=1).table()["label"].null_count == 2
    assert len(server.calls) == 4


def test_cancelling_ends_the_calls_in_flight_and_keeps_the_answers(command, server):
    server.respond = lambda body: (*completion(body), 60.0 * (len(server.calls) > 1))
    run = command(**DEAR)

    def cancel():
        wait_for(lambda: len(server.calls) == 4)
        run.client.cancelled.set()

    threading.Thread(target=cancel).start()
    assert run.ask(4, max_failed=0.99).table()["label"].null_count == 3
    assert run.client.finish().assumed_cost == pytest.approx(1.8)


def test_calls_are_made_from_inside_a_running_loop(command):
    async def notebook_cell():
        return command().ask(2)

    assert asyncio.run(notebook_cell()).failed == 0
