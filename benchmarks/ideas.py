"""What the literature adds to a language model's ideas, on the goals of later papers.

python -m benchmarks.ideas WORKSPACE PAPERS.parquet --llm SPEC --base-url URL --out ideas.json

The workspace needs a forecaster and a reward model. The goals are those of papers in the file that
are later than all of its own. Both ways may make the same number of calls, and show as many ideas.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import Draft
from raysys.ideate.data.sentences import goal_and_idea
from raysys.ideate.judge.comparison import estimate
from raysys.ideate.propose.checking import COPIED_SHARE, PRIOR_WORK
from raysys.ideate.propose.grounded import Brief
from raysys.ideate.propose.literature import Literature
from raysys.ideate.rl.guards import shared_phrases
from raysys.ideate.rl.rewards import RewardFunction
from raysys.llm.client import LlmClient
from raysys.pipeline.idea_sources import LlmIdeas, reward_spec_of
from raysys.records import Json
from raysys.report.figures import with_interval
from raysys.review.reviewer import Reviewer
from raysys.workspace.store import Workspace

WAYS = ("goal alone", "literature")


def later_goals(file: Path, after: int, count: int, seed: int) -> list[tuple[str, str]]:
    """Goals and real methods, by the sentence splitter, of random papers after that year."""
    papers = pq.read_table(file, columns=["title", "abstract", "published"]).to_pylist()
    later = [own for own in papers if int(str(own["published"])[:4]) > after and own["abstract"]]
    drawn = (later[n] for n in np.random.default_rng(seed).permutation(len(later)))
    return [pair for own in drawn if (pair := goal_and_idea(own["title"], own["abstract"]))][:count]


class Measures:
    """Only the method of an idea is measured, since one way gives nothing else."""

    def __init__(self, reviewer: Reviewer, rewards: RewardFunction) -> None:
        self._reviewer, self._rewards = reviewer, rewards
        self._near_copy = Literature(reviewer.library, reviewer.searcher).near_copy

    def of(self, goal: str, real: str, ideas: list[str]) -> dict[str, float]:
        if not ideas:
            return {"ideas shown": 0}
        vectors, (of_goal, of_real) = (
            self._rewards.vectors(ideas),
            self._rewards.vectors([goal, real]),
        )
        beyond_goal = of_real - (of_real @ of_goal) * of_goal
        gaps = [1 - first @ second for first, second in combinations(vectors, 2)]
        return {
            "ideas shown": len(ideas),
            "variety": float(np.mean(gaps)) if gaps else np.nan,
            "near copies": float(np.mean(list(map(self._is_copy, ideas)))),
            "phrases of the goal": float(np.mean([shared_phrases(own, goal) for own in ideas])),
            "reward": float(self._rewards.by_model([goal] * len(ideas), ideas).mean()),
            "closeness to the real method": float((vectors @ of_real).mean()),
            "the same, beyond the goal": float((vectors @ beyond_goal).mean()),
            "words": float(np.mean([len(own.split()) for own in ideas])),
        }

    def _is_copy(self, idea: str) -> bool:
        found = self._reviewer.skim(Draft("", "", idea, None, None), PRIOR_WORK)
        texts = self._reviewer.texts([paper.id for paper in found]).values()
        copied = any(shared_phrases(idea, text) >= COPIED_SHARE for text in texts)
        return copied or any(paper.similarity >= self._near_copy for paper in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Workspace)
    parser.add_argument("papers", type=Path)
    parser.add_argument("--llm", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--out", type=Path, help="Every idea is written here, to be read.")
    for flag, usual in (
        ("--goals", 20),
        ("--samples", 3),
        ("-n", 2),
        ("--rounds", 1),
        ("--seed", 0),
        ("--at-once", 5),
    ):
        parser.add_argument(flag, type=int, default=usual)
    given = parser.parse_args()
    workspace, reviewer = given.workspace, Reviewer(given.workspace)
    chosen = {"llm.model": given.llm, "llm.base_url": given.base_url, "llm.timeout_seconds": 3600}
    chosen |= {"ideate.rounds": given.rounds, "ideate.verdicts": False}
    plain, grounded = (
        SettingsOverrides(overrides=chosen | {"ideate.literature": on}).resolve()
        for on in (False, True)
    )
    spec = reward_spec_of(workspace, workspace.manifest, plain.rl.rewards, True)
    ways = {
        WAYS[0]: (LlmIdeas(workspace, plain, spec), given.samples + given.rounds * given.n),
        WAYS[1]: (LlmIdeas(workspace, grounded, spec), given.samples),
    }
    measures = Measures(reviewer, RewardFunction(spec, reviewer.model))
    newest = reviewer.library.papers["published"][-1].as_py().year
    goals = later_goals(given.papers, newest, given.goals, given.seed)
    rows: list[Json] = [{"goal": goal, "real": real} for goal, real in goals]

    def write(name: str, number: int) -> None:
        """Each goal has its own journal, so that the server can be given several at once."""
        row, (writer, samples) = rows[number], ways[name]
        journal = Workspace(workspace.cache / f"ideas-benchmark/{number}")
        client = LlmClient(journal, plain, "ideate")
        found = writer.ideate(Brief(row["goal"], given.n, samples, 0), client)
        measured = measures.of(row["goal"], row["real"], [own.idea for own in found.ideas])
        row[name] = found.to_json() | {"measures": measured}

    for name in reversed(WAYS):
        with ThreadPoolExecutor(given.at_once) as threads:
            list(threads.map(partial(write, name), range(len(rows))))
        if given.out:
            given.out.write_text(json.dumps(rows, indent=1))

    print(f"| Measure | goals | {' | '.join(WAYS)} | difference (95% interval) |")
    for name in dict.fromkeys(name for row in rows for name in row[WAYS[0]]["measures"]):
        before, after = (np.array([r[w]["measures"].get(name, np.nan) for r in rows]) for w in WAYS)
        both, gap = ~np.isnan(after - before), with_interval(estimate(after - before), "+.3f")
        means = " | ".join(f"{own[both].mean():.3f}" for own in (before, after))
        print(f"| {name} | {both.sum()} | {means} | {gap} |")


if __name__ == "__main__":
    main()
