import random
import re
from collections import Counter
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysys import UserError
from raysys.config.ideation import SampleSettings
from raysys.corpus.schema import conform, read_parts
from raysys.ideate.data.extraction import SHIPPED
from raysys.ideate.data.labels import FIXED_BOUNDS, class_bounds, classify
from raysys.ideate.data.pairs import PAIRS
from raysys.ideate.data.pool import DRAWN, Pool, as_candidates
from raysys.ideate.data.prompt_selection import RUBRIC
from raysys.ideate.data.stratify import draw, share_out
from raysys.workspace.store import Workspace
from tests.llm.server import completion, user_text
from tests.support import choices, commands, write_papers


def prose(seed, words=60):
    source = random.Random(seed)
    return " ".join(f"w{source.randrange(5000)}" for _ in range(words))


def eligible(count, texts=None, precision="year"):
    rows = pa.table(
        {
            "id": [str(n) for n in range(count)],
            "published": [date(2010 + n % 7, 1, 1) for n in range(count)],
            "precision": [precision] * count,
        }
    )
    rates = np.array([0, 1, 1, 1, 1, 1, 7, 7, 20, 50.0])[np.arange(count) % 10]
    texts = texts or [prose(n) for n in range(count)]
    return Pool(as_candidates(conform(rows, DRAWN, rate=rates), texts, 0))


def test_the_papers_bounds_fall_on_the_papers_sides():
    rates = np.array([0, 0.3223, 0.3224, 4.99, 5, 15, 39.9, 40])
    assert classify(rates, FIXED_BOUNDS).tolist() == [0, 0, 1, 1, 2, 3, 3, 4]


def test_quantile_classes_cope_with_many_uncited_papers():
    rates = np.concatenate([np.zeros(600), np.arange(1, 401.0)])
    assert (
        np.bincount(classify(rates, class_bounds(rates, "quantile"))).tolist() == [600] + [100] * 4
    )
    with pytest.raises(UserError, match="too alike"):
        class_bounds(np.ones(50), "quantile")


@given(st.lists(st.integers(0, 50), min_size=1, max_size=9), st.integers(0, 300))
def test_thin_cells_give_all_and_the_others_share_evenly(available, total):
    shares = share_out(np.array(available), total)
    assert shares.sum() == min(total, sum(available))
    assert all(
        share == most or shares.max() - 1 <= share < most
        for share, most in zip(shares, available, strict=True)
    )


def test_the_sample_is_balanced_seeded_and_free_of_the_order_of_papers():
    pool, settings = eligible(3000), SampleSettings(size=1000, split="random")
    drawn, split, _ = draw(pool, settings)
    for half in split.parts.values():
        assert half == {"train": [70] * 5, "validation": [15] * 5, "test": [15] * 5}
    years = Counter(row["published"] for row in drawn.table.to_pylist() if row["label"] == 1)
    assert set(years.values()) == {28, 29}
    assert draw(Pool(pool.table[::-1]), settings)[0].table == drawn.table
    assert drawn.dropped == {"not drawn": 2000}


def test_a_split_by_time_keeps_each_year_on_one_side():
    rows = draw(eligible(700), SampleSettings(split="time"))[0].table.to_pylist()
    years = {
        s: {r["published"].year for r in rows if r["split"] == s} for s in ("validation", "test")
    }
    assert years == {"validation": {2015}, "test": {2016}}
    assert max(r["published"].year for r in rows if r["split"] == "train") == 2014


def test_of_near_duplicates_one_is_kept():
    texts = [prose(n, 150) for n in range(200)]
    edited = [
        f"{text[:300]} changed {text[310:].upper()} {prose(999 + n, 12)}"
        for n, text in enumerate(texts[:50], 1)
    ]
    drawn, _, _ = draw(eligible(250, texts + edited), SampleSettings())
    assert sorted(int(identifier) % 200 for identifier in drawn.table["id"].to_pylist()) == list(
        range(200)
    )


def test_from_papers_to_pairs_and_a_ranking_of_prompts(cluster, server, tmp_path):
    papers = [
        {
            "id": str(n),
            "title": f"Paper {n}",
            "abstract": f"Hard {prose(n, 20)}. We propose {prose(n + 99, 20)}. Results show it.",
            "full_text": f"Method of {n}. {prose(n)}\nReferences\nA cited work." if n % 2 else None,
            "year": 2015 + n % 4,
            "citations": [0, 9, 70, 200, 900][n % 5],
            "fieldsOfStudy": ["Computer Science"],
            "isOpenAccess": True,
        }
        for n in range(70)
    ]
    changes = [
        *({"year": 2009}, {"year": 2024}, {"citations": None}, {"fieldsOfStudy": ["Art"]}),
        *({"isOpenAccess": False}, {"isOpenAccess": None}, {"abstract": None}),
        {"title": "A survey of birds"},
        {"title": "Rating each product review"},
        {"title": "The same again", "abstract": papers[20]["abstract"] + " Really."},
    ]
    for paper, change in zip(papers, changes, strict=False):
        paper.update(change)
    workspace = Workspace(tmp_path / "workspace")
    source = write_papers(tmp_path / "papers.parquet", papers)
    commands.ingest(workspace, choices(ingest__counted_on="2025-01-01"), [source])

    def respond(body):
        kind, text = body["response_format"]["json_schema"]["name"], user_text(body)
        if kind == "survey":
            return completion(body, {"reason": "", "is_survey": "birds" in text})
        if kind == "extraction":
            idea = "fine" if SHIPPED["insight"] in body["messages"][0]["content"] else "poor"
            goal = " " if "Paper 33\n" in text else "A goal."
            return completion(body, {"research_goal": goal, "idea_description": idea})
        shown = re.findall(r"<candidate_(\w)>\n(.*?)\n</", text, re.DOTALL)
        return completion(
            body, {c: dict.fromkeys(RUBRIC, 5 if "fine" in pair else 2) for c, pair in shown}
        )

    server.respond = respond
    named = {"llm__model": "openai:m", "llm__base_url": server.url, "calls__batch": True}
    filters = {
        "sample__since": "2010",
        "sample__fields": ["computer science"],
        "sample__open_access": True,
    }
    sampled = commands.sample(workspace, choices(**filters, **named))
    assert (sampled["kept"], len(server.calls)) == (61, 2)
    assert sampled["dropped"] == dict.fromkeys(
        [
            *("outside the dates", "too young", "no citation count", "another field", "survey"),
            *("not open access", "access unknown", "no abstract or full text", "near duplicate"),
        ],
        1,
    )

    split = commands.extract(workspace, choices())
    assert (split["kept"], len(server.calls)) == (61, 2)
    assert all(re.fullmatch(r"We propose[ w\d]+\.", pair["idea"]) for pair in split["examples"])

    picked = commands.pick_prompt(workspace, choices(pick__papers=5, **named))
    assert [entry["clearly_behind"] for entry in picked["ranking"]] == [False] + [True] * 4
    assert picked["best"] == "insight"
    judged = [user_text(body) for body in server.calls[-5:]]
    assert all(
        "<full_text>" in text and not any(name in text for name in SHIPPED) for text in judged
    )
    if not any("Paper 33\n" in text for text in judged):
        assert (
            len({re.search(r"_(\w)>\nGoal: A goal.\nIdea: fine", text)[1] for text in judged}) == 5
        )

    server.calls = []
    extracted = commands.extract(
        workspace, choices(extract__prompt="insight", calls__attempts=1, **named)
    )
    assert (extracted["kept"], extracted["dropped"]) == (60, {"invalid answer": 1})
    assert len(server.calls) == 61 - 5
    assert not any("cited work" in user_text(body) for body in server.calls)
    pairs = read_parts(workspace.folder(workspace.manifest("pairs")) / "pairs", PAIRS)
    assert set(pairs["idea"].to_pylist()) == {"fine"}
    assert commands.extract(workspace, choices()) | {"usage": None} == extracted | {"usage": None}


def test_by_default_the_split_is_by_time_unless_the_dates_are_too_few():
    pool = eligible(400)
    one_day = pa.repeat(pool.table["published"][0], len(pool.table))
    undivided = pool.table.set_column(
        pool.table.column_names.index("published"), "published", one_day
    )
    assert draw(pool, SampleSettings())[1].split == "time"
    assert draw(Pool(undivided), SampleSettings())[1].split == "random"
