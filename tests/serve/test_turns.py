"""How requests share a model: large ones in slices, and goals for a language model in a line."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from raysys.config.settings import IngestSettings, Settings
from raysys.corpus.drafts import read_drafts
from raysys.serve.reloader import Answer, ModelReloader
from raysys.serve.router import SLICE, ModelRouter
from raysys.workspace.store import Workspace
from tests.browser import PHONE, browsing, fits
from tests.ideate.test_propose import GOAL, MARKUP, OTHER, SOUND, answering, writes
from tests.llm.server import completion, error
from tests.released import Released
from tests.serve.inprocess import serving
from tests.support import choices, planted_papers, wait_for

expect.set_options(timeout=60_000)
NO_CREDIT = error(429, "No credit.", type="insufficient_quota")


@pytest.fixture
def root(tmp_path):
    return Released(tmp_path).root


def router_to(root, name, answer):
    handle = SimpleNamespace(answer=SimpleNamespace(remote=answer))
    return ModelRouter(Workspace(root), Settings(), {name: handle})


@pytest.mark.parametrize("name", ["forecast", "review"])
def test_slices_give_the_answer_of_the_whole(root, name):
    rows = [{key: paper[key] for key in ("title", "abstract")} for paper in planted_papers(9)]
    rows = rows[:3] if name == "review" else rows
    drafts, model = (
        read_drafts(rows, IngestSettings()),
        ModelReloader(Workspace(root), name, Settings()),
    )
    model.refresh()

    async def answer(request):
        assert len(request) <= SLICE
        return model.answer_all([request])[0]

    sliced = asyncio.run(router_to(root, name, answer).ask_in_slices(name, drafts))
    assert sliced == model.answer_all([drafts])[0]


def test_a_small_request_takes_its_turn_and_a_dropped_one_stops(tmp_path):
    async def main():
        done, one_at_a_time = [], asyncio.Lock()

        async def answer(request):
            async with one_at_a_time:
                await asyncio.sleep(0.001)
                done.extend(request)
            return Answer(SimpleNamespace(scores=request), "1")

        def ask(items):
            router = router_to(tmp_path, "reward", answer)
            return asyncio.create_task(router.ask_in_slices("reward", items))

        dropped, kept = ask(["dropped"] * 256), ask(["kept"] * 256)
        await ask(["small"])
        dropped.cancel()
        assert len((await kept).result.scores) == 256
        assert done.index("small") <= 2 * SLICE and done.count("dropped") <= 2 * SLICE

    asyncio.run(main())


def with_llm(server, **more):
    given = {"llm__model": "openai:m", "llm__base_url": server.url, "ideate__samples": 2}
    given |= {"llm__input_price": 0, "llm__output_price": 300}
    return choices(**given | more).resolve()


def test_ideas_outlast_the_cap_and_the_cap_outlasts_the_server(root, server):
    server.respond, answers = answering([writes(SOUND), writes(OTHER)]), []
    for seeds in (range(30), [0, 99]):
        with serving(
            root, settings=with_llm(server, calls__max_cost=0.5, ideate__rounds=1)
        ) as client:
            for seed in seeds:
                answers.append(client.post("/v1/ideate", json={"goal": GOAL, "seed": seed}).json())
                if "error" in answers[-1]:
                    break
    *_, last, refused, again, new = answers
    assert (len(last["ideas"]), last["unfinished"]) == (2, True)
    assert "would pass the cap" in str(last["notices"]) and "were skipped" in str(last["notices"])
    assert again["ideas"] == answers[0]["ideas"]
    assert "would pass the cap" in refused["error"] and "is used" in new["error"]
    assert server.billed[1] * 300 / 1e6 <= 0.5


def test_a_goal_that_gave_only_bad_answers_can_be_asked_again(root, server):
    settings = with_llm(server, ideate__rounds=0, ideate__verdicts=False, calls__attempts=1)
    with serving(root, settings=settings) as client:
        server.respond = lambda body: completion(body, "Sure! Here it is")
        assert client.post("/v1/ideate", json={"goal": GOAL}).status_code == 422
        server.respond = answering([writes(SOUND)])
        assert client.post("/v1/ideate", json={"goal": GOAL}).json()["ideas"][0]["idea"] == SOUND


def test_a_visitor_who_waits_is_told_so_and_either_can_cancel(root, server):
    server.delay, (first, second) = 600, ({"goal": GOAL, "seed": seed} for seed in (1, 2))
    with serving(root, settings=with_llm(server)) as client, ThreadPoolExecutor() as visitors:

        def post(route, body):
            return client.post(f"/views/ideate{route}", json=body).json()

        running = [visitors.submit(post, "", first) for _ in range(2)]
        wait_for(lambda: len(server.calls) == 2)
        waiting = visitors.submit(post, "", second)
        wait_for(lambda: post("/progress", second)["step"])
        assert post("/progress", second)["step"].startswith("Waiting for another visitor")
        assert post("/progress", first)["step"].startswith("Writing")
        assert post("/cancel", second) == {"ending": True}
        assert "cancelled" in waiting.result()["error"]
        assert post("/cancel", first) == {"ending": True}
        assert all("cancelled" in request.result()["error"] for request in running)
        assert len(server.calls) == 2


def test_the_page_pays_once_for_ideas_and_keeps_them(root, server):
    write = answering([writes(SOUND), writes("I cannot help.")])
    server.respond, server.delay = write, 1.5
    settings = with_llm(server, ideate__rounds=0, ideate__verdicts=False)
    with serving(root, settings=settings) as client, browsing(**PHONE) as page:
        ideas, message = page.locator("#ideas article"), page.locator("#ideate-message")
        page.goto(str(client.base_url))
        page.tap("[data-tab=ideate]")
        page.fill("#goal", GOAL)
        page.dblclick("#propose")
        expect(message).to_contain_text("Writing and checking 2 ideas")
        page.reload()
        expect(ideas).to_contain_text("Builds on")
        assert MARKUP in ideas.inner_text() and "1 set aside" in page.inner_text("#ideas")
        assert (page.evaluate("window.ran"), fits(page)) == (None, True)
        page.reload()
        expect(ideas).to_be_visible()
        assert len(server.calls) == 2

        server.respond, server.delay = lambda _: NO_CREDIT, 0
        page.tap("#propose")
        expect(message).to_contain_text("No credit")
        server.respond, server.delay = write, 600
        page.tap("#propose")
        wait_for(lambda: len(server.calls) >= 4)
        page.tap("#cancel")
        expect(message).to_contain_text("cancelled")
        assert server.calls[3] == server.calls[2]  # the seed is kept until it has given ideas
        assert ideas.count() == 1

        server.respond, server.delay = answering([writes(OTHER)]), 0
        with Workspace(root).writing():  # as while a model is being trained
            page.tap("#propose")
            expect(ideas).to_have_count(2)
        saved = {}
        for name in ("ideas.txt", "ideas.json"):
            with page.expect_download() as download:
                page.tap(f"[data-download='{name}']")
            saved[name] = download.value.path().read_text()
        assert SOUND in saved["ideas.txt"] and OTHER in saved["ideas.txt"]
        assert [each["ideas"][0]["idea"] for each in json.loads(saved["ideas.json"])] == [
            OTHER,
            SOUND,
        ]
