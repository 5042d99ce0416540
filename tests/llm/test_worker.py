"""What a worker may have under way. It runs in this process, so no test here starts Ray."""

import time

import pyarrow as pa
import pytest

from raysys import UserError
from raysys.llm.client import LlmClient
from raysys.llm.journal.store import JournalWriter
from raysys.llm.specs import named_llm
from raysys.workspace.store import Workspace
from tests.llm.questions import QUESTION
from tests.llm.server import completion, error
from tests.llm.test_engine import long_winded
from tests.support import choices

SLOTS = 8


@pytest.fixture
def ask(server, tmp_path):
    def run(rows, max_failed=None, **settings):
        given = {"llm__model": "openai:m", "llm__base_url": server.url, "llm__concurrency": SLOTS}
        resolved = choices(**given | settings).resolve()
        run.client = LlmClient(Workspace(tmp_path), resolved, "test")
        table = pa.table({"place": range(rows), "text": [f"paper {n}" for n in range(rows)]})
        return run.client.ask(named_llm(resolved), QUESTION, table, ["place"], max_failed)

    return run


def test_calls_wait_for_a_slow_journal(ask, server, monkeypatch):
    """A kill repeats the calls that were sent and not stored."""
    stored, unstored, append = [], [], JournalWriter.append

    def slowly(writer, records):
        time.sleep(0.1)
        unstored.append(len(server.calls) - len(stored))
        append(writer, records)
        stored.extend(records)

    monkeypatch.setattr(JournalWriter, "append", slowly)
    server.delay = 0.02
    assert len(ask(40)) == len(server.calls) == len(stored) == 40
    assert server.most_in_flight <= SLOTS
    assert max(unstored) <= SLOTS + SLOTS // 4


def test_calls_stop_when_the_journal_cannot_be_written(ask, server, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(JournalWriter, "append", full)
    with pytest.raises(OSError, match="No space"):
        ask(100)
    assert len(server.calls) <= SLOTS + SLOTS // 4


def test_calls_that_reserve_ahead_keep_to_the_cap(ask, server):
    prices = {"llm__input_price": 1000, "llm__output_price": 2000}
    server.respond = long_winded
    with pytest.raises(UserError, match="next call could pass the cap"):
        ask(45, calls__max_cost=10, **prices)
    assert 8 < (1000 * server.billed[0] + 2000 * server.billed[1]) / 1e6 <= 10
    assert ask.client.finish().assumed_cost == 0


def test_one_ask_may_allow_more_failures_than_the_settings(ask, server):
    server.respond = lambda body: error(400) if len(server.calls) > 1 else completion(body)
    assert ask(70, max_failed=1.0).failed == 69
    with pytest.raises(UserError, match="69 of 70"):
        ask(70)
