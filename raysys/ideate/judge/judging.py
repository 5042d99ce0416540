"""The `judge` artefact: verdicts on the held-out ideas, and the comparison of the policies."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.ideate.judge import comparison
from raysys.ideate.judge.cases import CONTROL, QUESTION, SHOULD_FAIL, cases
from raysys.ideate.judge.ideas import IDEAS, SOURCES, held_out_goals
from raysys.ideate.judge.reward_hacking import stock_words
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.journal.answers import Answers
from raysys.llm.specs import Llm
from raysys.runtime.cluster import connect
from raysys.runtime.running import dataset_of
from raysys.stats import Floats
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

VERDICTS = "verdicts.parquet"
_KEPT = ["id", "place", "source", "idea"]
_MOST_PASSED = 0.25


def judge(
    workspace: Workspace,
    settings: Settings,
    ideas: Manifest,
    engine: LlmClient,
    llms: Mapping[str, Llm],
) -> Manifest:
    options = settings.judge

    def build(folder: Folder) -> Outcome:
        table = workspace.folder(ideas).read_table(IDEAS)
        words, goals = _by_source(table["words"]), ideas.summary["goals"]
        measures = [n for n in table.column_names if n.startswith("reward")]
        scores = {
            name: comparison.compare_scores(_by_source(table[name]), words)
            for name in (*measures, "independent", "words", "cut_off")
        }
        answers = _ask(workspace, settings, engine, llms, table)
        given = {name: each.table() for name, each in answers.items()}
        if given:
            named = (t.append_column("judge", pa.repeat(n, len(t))) for n, t in given.items())
            order = [(column, "ascending") for column in ("place", "source", "judge")]
            folder.write_table(VERDICTS, pa.concat_tables(named).sort_by(order))
        judged = min(options.judged_goals or goals, goals) if llms else 0
        summary = _verdicts(given, table["label"].to_numpy()[:judged], words)
        summary |= {"scores": scores, "judged_goals": judged, **ideas.summary}
        written = {s: table.filter(pc.field("source") == s)["idea"].to_pylist() for s in SOURCES}
        summary |= {"stock_words": stock_words(written["sft"], written["rl"])}
        summary |= {"failed": sum(each.failed for each in answers.values())}
        notices = [f"{name}: {text}" for name, each in answers.items() for text in each.notices()]
        return Outcome(
            rows=Rows(read=len(table), kept=len(table)),
            summary=summary | {"conclusion": _conclusion(summary)},
            models=[llm.model for llm in llms.values()],
            notices=notices + _notices(summary),
        )

    chosen = options.model_dump(mode="json", include={"judged_goals", "audit_goals"}) | {
        "llms": {name: [llm.identity, llm.context_tokens] for name, llm in llms.items()}
    }
    recipe = Recipe(name="judge", settings=chosen, inputs=ideas.as_input())
    return workspace.ensure(recipe, build, engine.rules.retry_failed)


def price_unwritten(
    workspace: Workspace,
    settings: Settings,
    pairs: Manifest,
    engine: LlmClient,
    llms: Mapping[str, Llm],
) -> NoReturn:
    """For a dry run before there are ideas: the references stand in for them."""
    goals = held_out_goals(workspace, pairs, settings.judge).to_pylist()
    rows = [g | {"source": s, "idea": f"{g['reference']} {s}"} for s in SOURCES for g in goals]
    _ask(workspace, settings, engine, llms, pa.Table.from_pylist(rows))
    raise DryRun


def _ask(
    workspace: Workspace,
    settings: Settings,
    engine: LlmClient,
    llms: Mapping[str, Llm],
    ideas: pa.Table,
) -> dict[str, Answers]:
    answers, asked = {}, cases(ideas, settings.judge)
    for name, llm in llms.items():
        connect(settings.ray, workspace.root)
        with suppress(DryRun):  # so that a dry run prices every judge
            answers[name] = engine.ask(llm, QUESTION, dataset_of(asked), _KEPT)
    if engine.rules.dry_run:
        raise DryRun
    return answers


def _by_source(column: pa.ChunkedArray) -> dict[str, Floats]:
    return dict(
        zip(SOURCES, column.to_numpy().astype(float).reshape(len(SOURCES), -1), strict=True)
    )


def _of(given: pa.Table, source: str) -> Floats:
    own = given.filter(pc.field("source") == source).sort_by("place")["impactful"]
    return np.asarray(own.cast(pa.float64()).to_numpy())


def _verdicts(
    given: Mapping[str, pa.Table], labels: Floats, words: comparison.BySource
) -> dict[str, Any]:
    words = {source: own[: len(labels)] for source, own in words.items()}
    votes = {
        name: {source: _of(table, source) for source in SOURCES} for name, table in given.items()
    }
    judges = {
        name: comparison.compare_verdicts(own, labels, words)
        | {"audit": {k: comparison.share(_of(given[name], k)) for k in (*SHOULD_FAIL, CONTROL)}}
        for name, own in votes.items()
    }
    together = None
    if votes:
        by_most = {s: comparison.majority([own[s] for own in votes.values()]) for s in SOURCES}
        together = comparison.compare_verdicts(by_most, labels, words)
    pooled = {name: np.concatenate(list(own.values())) for name, own in votes.items()}
    return {"judges": judges, "majority": together, "agreement": comparison.agreement(pooled)}


def _conclusion(summary: Mapping[str, Any]) -> str:
    scores = summary["scores"]
    gaps = {
        f"by {who}": scores[name]["differences"]["rl-sft"]
        for name, who in (
            ("reward_model", "the reward model"),
            ("reward_model_at_one_length", "the reward model at one length"),
            ("independent", "a model that RL never saw"),
        )
    }
    if summary["majority"]:
        gaps["in the judges' impact rate"] = summary["majority"]["differences"]["rl-sft"][
            "impact_rate"
        ]
    findings = []
    for how, gap in gaps.items():
        low, high = gap["ci95"] or (0, 0)
        side = "higher" if low > 0 else "lower" if high < 0 else "no clear difference"
        findings.append(f"{side} {how}")
    return f"RL against SFT, on {summary['goals']:,} held-out goals: {'; '.join(findings)}."


def _notices(summary: Mapping[str, Any]) -> list[str]:
    notices = [] if summary["judges"] else ["The ideas were not judged: name a model with --judge."]
    for name, result in summary["judges"].items():
        passed = {kind: share["value"] for kind, share in result["audit"].items() if share["n"]}
        if fooled := [k for k in SHOULD_FAIL if passed.get(k, 0) > _MOST_PASSED]:
            shares = ", ".join(f"{kind} {passed[kind]:.0%}" for kind in fooled)
            notices.append(
                f"{name} passed ideas that it should fail ({shares}): do not rely on it."
            )
        elif passed.get(CONTROL) == 0:
            notices.append(f"{name} also failed every real idea, so its audit shows nothing.")
    if words := summary["stock_words"]:
        rises = ", ".join(f"{w['word']!r} {w['sft']:.0%} to {w['rl']:.0%}" for w in words)
        notices.append(
            f"RL writes some words for many more goals than SFT does ({rises}). It may be gaming "
            "the reward: read its ideas, and try a higher rl.kl_weight or fewer steps."
        )
    cut = {source: summary["scores"]["cut_off"][source]["value"] for source in SOURCES}
    if max(cut.values()) > _MOST_PASSED:
        shares = ", ".join(f"{source} {share:.0%}" for source, share in cut.items())
        notices.append(f"Many held-out ideas were cut off at judge.max_tokens ({shares}).")
    return notices
