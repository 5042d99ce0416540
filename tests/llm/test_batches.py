import threading
from collections import Counter

import pytest

from raysys import UserError
from raysys.llm.backends.batch_api import BatchApi
from tests.llm.questions import text_of
from tests.llm.server import completion, error
from tests.llm.test_engine import long_winded

TEXTS = [f"paper {n}" for n in range(6)]


@pytest.fixture
def batch(ask, server):
    server.respond = lambda body: completion(body, {"label": text_of(body)[:30], "grade": 1})
    return lambda texts, **settings: [o["label"] for o in ask(texts, calls__batch=True, **settings)]


def sizes(server):
    return [len(server.requests_of(job)) for job in server.jobs.values()]


def test_an_expired_job_keeps_its_answers_and_the_rest_is_sent_again(batch, ask, server):
    def finish(job):
        server.complete_job(job, *(("expired", 1) if job["id"] == "batch-0" else ()))

    server.finish_job = finish
    assert batch(TEXTS[:3], llm__input_price=2, llm__output_price=0) == TEXTS[:3]
    assert (sizes(server), len(server.calls)) == ([3, 1], 3)
    assert ask.usage["cost"] == pytest.approx(server.billed[0] / 1e6)  # half price


def test_files_are_split_by_encoded_bytes(batch, server):
    texts = [f"{n} " + "字" * 1000 for n in range(6)]
    assert batch(texts, calls__batch_bytes=9000) == [text[:30] for text in texts]
    assert sizes(server) == [2, 2, 2]
    assert all(len(server.files[job["input_file_id"]]) <= 9000 for job in server.jobs.values())


def test_a_job_with_only_errors_fails_with_the_providers_message(batch, server):
    server.respond = lambda _: error(400, "This model cannot be batched.")
    with pytest.raises(UserError, match="This model cannot be batched"):
        batch(TEXTS)


def test_a_cut_off_answer_is_asked_again_with_more_room(batch, server):
    whole = server.respond
    server.respond = lambda b: whole(b) if b["max_tokens"] > 60 else completion(b, '{"la', "length")
    assert batch(TEXTS) == TEXTS
    assert sizes(server) == [6, 6]


def failing(code, message=None):
    errors = [{"code": code, "message": message or f"It is {code}."}]
    return {"status": "failed", "errors": {"data": errors}}


def test_files_grow_back_once_other_runs_have_left_the_queue(batch, server):
    def finish(job):
        if len(server.jobs) <= 10:
            job.update(failing("token_limit_exceeded"))
        else:
            server.complete_job(job)

    server.finish_job, texts = finish, [f"paper {n}" for n in range(63)]
    assert batch(texts) == texts
    assert sizes(server)[10:] == [1, 2, 4, 8, 16, 32]


def test_files_fit_the_limit_that_the_queue_states_and_the_rounds_are_told(batch, server, capsys):
    def tokens(job):
        messages = [m for request in server.requests_of(job) for m in request["body"]["messages"]]
        return sum(len(message["content"]) for message in messages) // 4

    def finish(job):
        running = [other for other in server.jobs.values() if other["status"] == "in_progress"]
        if sum(map(tokens, [job, *running])) > 1000:
            message = "Enqueued token limit reached for m. Limit: 1,000 enqueued tokens."
            job.update(failing("token_limit_exceeded", message))
        else:
            job["status"] = "in_progress"
            threading.Timer(0.1, server.complete_job, [job]).start()

    server.finish_job, texts = finish, [f"paper {n}" for n in range(40)]
    assert batch(texts) == texts
    assert all(tokens(job) <= 1000 for job in list(server.jobs.values())[1:])
    assert len(server.calls) == 40 and len(server.jobs) < 20
    assert "takes 1,000 tokens at a time, so these calls need at least 4" in capsys.readouterr().err


def test_a_full_queue_splits_the_file_and_marks_no_row(batch, server):
    def finish(job):
        if len(server.requests_of(job)) > 2:
            job.update(failing("token_limit_exceeded"))
        else:
            server.complete_job(job)

    server.finish_job = finish
    assert batch(TEXTS) == TEXTS
    assert len(server.calls) == 6


@pytest.mark.parametrize("code", ["token_limit_exceeded", "invalid_request"])
def test_jobs_that_keep_failing_end_the_run_and_mark_no_row(batch, server, code):
    server.finish_job = lambda job: job.update(failing(code))
    with pytest.raises(UserError, match=f"It is {code}"):
        batch(TEXTS)
    server.finish_job = server.complete_job
    assert batch(TEXTS) == TEXTS


def test_a_create_whose_reply_is_lost_makes_one_job(batch, server):
    server.after_create = lambda _: error(500)
    assert batch(TEXTS) == TEXTS
    assert len(server.jobs) == 1


def test_a_file_that_is_not_found_yet_is_tried_again(batch, server):
    def too_soon(job):
        server.after_create = lambda _: None
        del server.jobs[job["id"]]
        return error(400, "Cannot find file")

    server.after_create = too_soon
    assert batch(TEXTS) == TEXTS


@pytest.mark.parametrize(("method", "flag"), [("submit", True), ("look", False)])
def test_submitted_jobs_are_picked_up_after_a_kill(batch, ask, server, monkeypatch, method, flag):
    real = getattr(BatchApi, method)

    def killed(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BatchApi, method, killed)
        batch(TEXTS)
    texts = TEXTS[1:] + ["new"] * flag
    assert [o["label"] for o in ask(texts, calls__batch=flag)] == texts
    assert ask.engine.estimates[0].calls == flag
    assert Counter(map(text_of, server.calls)) == Counter({*TEXTS, *texts})


def test_jobs_are_sized_to_the_cap(batch, server):
    prices = {"llm__input_price": 2000, "llm__output_price": 0}
    server.respond = long_winded
    with pytest.raises(UserError, match="next call could pass the cap"):
        batch([f"paper {n}" for n in range(15)], calls__max_cost=2, **prices)
    assert 1 < server.billed[0] / 1000 <= 2
