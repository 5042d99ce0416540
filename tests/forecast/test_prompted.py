import re
from collections import Counter

import numpy as np
import pytest

from raysys import UserError
from raysys.forecast.backtest.prompted import pairings
from tests.llm.server import completion, user_text
from tests.support import planted_papers


@pytest.mark.parametrize(("count", "opponents", "met"), [(9, None, 8), (9, 4, 4), (5, 16, 4)])
def test_each_pair_meets_once_in_each_order(count, opponents, met):
    games = list(map(tuple, pairings(count, opponents, 0).T.tolist()))
    assert len(set(games)) == len(games) == count * met
    assert all((b, a) in games and a != b for a, b in games)
    assert set(Counter(a for a, _ in games).values()) == {met}


def test_prompted_forecasters_rank_by_the_answers_and_see_only_the_past(forecast, planted, server):
    """The server knows each paper's citations, and repeats FAME's score where it is shown one."""
    papers = planted_papers()

    def inside(tag, body):
        texts = re.findall(f"<{tag}>\n(.*?)\n</{tag}>", user_text(body), re.DOTALL)
        return [next(p for p in papers if p["abstract"] in text) for text in texts]

    def respond(body):
        if "<paper_A>" in user_text(body):
            a, b = (inside(f"paper_{side}", body)[0]["citations"] for side in "AB")
            return completion(body, {"reasoning": "", "winner": "A" if a >= b else "B"})
        prior = re.search(r"or (\S+) deviations", user_text(body))
        level = (
            5 + 2 * float(prior[1])
            if prior
            else 1.5 * np.log1p(inside("paper", body)[0]["citations"])
        )
        scales = ("novelty", "interestingness", "potential_impact")
        marks = {s: int(np.clip(level + n / 3, 1, 10)) for n, s in enumerate(scales)}
        return completion(body, {"notes": "", **marks})

    server.respond = respond
    judge = {"model": "openai:m", "base_url": server.url, "knowledge_cutoff": "2018-01-01"}
    settings = {
        "backtest__forecasters": [
            "default",
            "fame",
            "llm@judge",
            "llm+fame@judge",
            "tournament@judge",
        ],
        "backtest__cutoffs": "2021",
        "llms__judge": judge,
        "prompted__opponents": None,
        "calls__batch": True,
    }
    dry = forecast(planted, calls__dry_run=True, **settings)
    assert (len(dry["stages"]), server.calls) == (3, [])
    results = forecast(planted, **settings)["forecasters"]
    count = results["fame"]["windows"][0]["n"]
    assert len(server.calls) == dry["calls"] == 2 * count + count * (count - 1)
    assert results["tournament@judge"]["spearman"] == pytest.approx(1)
    assert results["llm@judge"]["spearman"] > 0.95
    assert results["llm+fame@judge"]["spearman"] == pytest.approx(
        results["fame"]["spearman"], abs=0.1
    )
    assert results["llm@judge"]["llm_may_have_seen"] == []
    hints = inside("example", server.calls[0])
    assert len({hint["id"] for hint in hints}) == 30
    assert all("2018" <= hint["published"] < "2021" for hint in hints)


def test_a_prompted_forecaster_needs_a_model_and_scores_no_drafts(forecast, planted):
    with pytest.raises(UserError, match=r'give settings\["llm.model"\]'):
        forecast(planted, backtest__forecasters=["llm"])
    with pytest.raises(UserError, match="cannot score drafts"):
        forecast(planted, fit__forecaster="tournament")
