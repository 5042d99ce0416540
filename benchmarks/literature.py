"""Which form of the literature helps a language model's ideas, by the test against later papers.

    python -m benchmarks.literature WORKSPACE --llm SPEC [--base-url URL] [--goals N]

The workspace needs `raysys fit` and `raysys judge` to have run, with a split by time. Each form has
the same earlier papers, chosen as `ideate` chooses them, and the same short instructions.
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import repeat

import numpy as np
import pyarrow as pa
from pydantic import Field, create_model

from raysys.config.load import SettingsOverrides
from raysys.ideate.data.pairs import PairsSummary, read_pairs, shuffled
from raysys.ideate.judge.comparison import estimate
from raysys.ideate.later.later_work import LaterWork, PublishedSummary, cut_to, equal_lengths
from raysys.ideate.propose.checking import PRIOR_WORK
from raysys.ideate.propose.literature import Literature, Role, as_context, handfuls
from raysys.ideate.propose.questions import NEARLY_ALL, Request, for_sampling
from raysys.ideate.rl.guards import shared_phrases
from raysys.llm.client import LlmClient
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import named_llm
from raysys.pipeline.settings import settings_for
from raysys.report.figures import with_interval
from raysys.review.reviewer import Reviewer
from raysys.workspace.store import Workspace

PROPOSE = "Propose a new method for the goal, in two sentences. Any papers given have been done."
REVISE = (
    "Rewrite the draft in two sentences, so that it differs from these papers and meets the goal."
)
SUM_UP = "In two sentences, say which techniques these papers have tried, and what they leave open."


class ShortQuestion(Question):
    schema_text = "an object with the one key text"  # a small model would copy the pattern


def opening_with(words: str) -> type[Answer]:
    """A small model that may start as it likes only repeats the last text that it was given."""
    form = {"pattern": f"^{words} [A-Za-z0-9 ,.()-]{{100,300}}$"}
    return create_model("Short", __base__=Answer, text=(str, Field(json_schema_extra=form)))


def prompt(instructions: str, row: dict) -> Prompt:
    return Prompt(instructions, list(map(tuple, row["pieces"])), row["sample"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Workspace)
    parser.add_argument("--llm", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--goals", type=int, default=200)
    given = parser.parse_args()
    workspace, named = given.workspace, {"llm.model": given.llm, "llm.base_url": given.base_url}
    settings = settings_for(workspace, SettingsOverrides(overrides=named))
    pairs, published = (workspace.require(name, "judge") for name in ("pairs", "published"))
    goals = shuffled(read_pairs(workspace, pairs, "generator", "test"), 0)[: given.goals]
    texts, cutoff = goals["goal"].to_pylist(), date.fromisoformat(PairsSummary.of(pairs).cutoffs[1])
    reviewer = Reviewer(workspace)
    literature = Literature(reviewer.library, reviewer.searcher)
    pools = (literature.pools(goal, reviewer.vector(goal), cutoff) for goal in texts)
    papers = literature.sources(
        [next(handfuls(pool, settings.ideate.papers, [0])) for pool in pools]
    )
    client = LlmClient(workspace, settings, "ideate")
    llm = for_sampling(named_llm(settings), settings)

    def ask(instructions: str, offers: list, drafts: Iterable = repeat(None)) -> list[str | None]:
        requests = map(Request, texts, repeat(0), offers, drafts)
        rows = [request.as_row(place) for place, request in enumerate(requests)]
        answer = opening_with("These papers use" if instructions == SUM_UP else "We propose to")
        question = ShortQuestion("short", partial(prompt, instructions), answer, 120)
        answers = client.ask(llm, question, pa.Table.from_pylist(rows), ["place"], NEARLY_ALL)
        return answers.table().sort_by("place")["text"].to_pylist()

    def closest(draft: str) -> list:
        rows = literature.pools(draft, reviewer.vector(draft), cutoff)[Role.CLOSEST]
        return [(Role.CLOSEST, row) for row in rows[:PRIOR_WORK].tolist()]

    with client.open():
        ideas = {"goal alone": ask(PROPOSE, [()] * len(texts)), "papers": ask(PROPOSE, papers)}
        summaries = zip(papers, ask(SUM_UP, papers), strict=True)
        summed = [
            [replace(some[0], id="all", title="", summary=text or "")] for some, text in summaries
        ]
        ideas["a summary of them"] = ask(PROPOSE, summed)
        drafts = [idea or goal for idea, goal in zip(ideas["goal alone"], texts, strict=True)]
        prior_work = literature.sources(list(map(closest, drafts)))
        ideas["goal alone, then revised"] = ask(REVISE, prior_work, drafts)
    ideas["real"] = goals["idea"].to_pylist()
    test = LaterWork(workspace.folder(published), PublishedSummary.of(published), "test")
    points = test.scores(goals, cut_to(ideas, equal_lengths(ideas)))
    shown = list(map("{} {}".format, texts, map(as_context, papers)))
    for name, values in points.items():
        mean, gain = estimate(values), estimate(values - points["goal alone"])
        copied = np.mean(list(map(shared_phrases, (i or "" for i in ideas[name]), shown)))
        print(
            f"{name}: {mean.value:.2f} on {mean.n} goals; beyond the goal alone, "
            f"{with_interval(gain, '+.2f')}; {copied:.0%} of its phrases are copied"
        )


if __name__ == "__main__":
    main()
