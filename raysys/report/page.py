"""The report: one self-contained HTML page, made from stored results."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc
from plotly.offline import get_plotlyjs

from raysys.corpus.schema import DROPPED, PapersSummary, read_parts
from raysys.forecast.backtest.backtest import BacktestSummary
from raysys.forecast.backtest.trust import in_brief
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import EmbeddingsSummary
from raysys.forecast.graph.edges import GraphSummary
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.results import best_first
from raysys.forecast.scoring.scores import load_scores
from raysys.forecast.scoring.trust import caveats, name_in, trust_sentence
from raysys.forecast.trends.trends import read_trends
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.pairs import PairsSummary
from raysys.ideate.judge.ideas import IDEAS
from raysys.ideate.judge.judging import VERDICTS, JudgeSummary
from raysys.ideate.reward.baselines import BaselinesSummary
from raysys.ideate.reward.evaluation import EvaluationSummary
from raysys.ideate.reward.training import RewardSummary
from raysys.ideate.rl.logger import STEPS
from raysys.ideate.rl.training import RlSummary
from raysys.ideate.sft.training import SftSummary
from raysys.records import Record
from raysys.report import plots, tables
from raysys.report.figures import MEASURES, POLICIES
from raysys.report.lineage import lineage
from raysys.report.templating import template
from raysys.report.topic_map import topic_map
from raysys.report.trends import TrendsView
from raysys.study import views
from raysys.study.drafts import WHOLE
from raysys.study.study import StudySummary
from raysys.study.sweep import SweepSummary
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

FILE = "report.html"
_MOST_ROWS, _EXAMPLES = 200, 8
_SUMMARIES: dict[str, type[Record]] = {
    "papers": PapersSummary,
    "embeddings": EmbeddingsSummary,
    "graph": GraphSummary,
    "model": ModelSummary,
    "backtest": BacktestSummary,
    "sweep": SweepSummary,
    "study": StudySummary,
    "pairs": PairsSummary,
    "baselines": BaselinesSummary,
    "evaluation": EvaluationSummary,
    "reward": RewardSummary,
    "sft": SftSummary,
    "rl": RlSummary,
    "judge": JudgeSummary,
}


def write_report(
    workspace: Workspace,
    artefacts: dict[str, Manifest],
    notices: Sequence[str],
    traced: Sequence[str] = (),
) -> str:
    """Writes the page for these artefacts, and returns its location.

    `traced` are the ids of papers whose lineage must be in it. Templates get each artefact's
    manifest under its name, and its typed summary as `summary.NAME`.
    """
    papers, graph, model, backtest = map(artefacts.get, ("papers", "graph", "model", "backtest"))
    scores, ideas, judge = map(artefacts.get, ("scores", "ideas", "judge"))
    trends, study, rl = map(artefacts.get, ("trends", "study", "rl"))
    drafts = best_first(load_scores(workspace, scores) if scores else [])
    near = [paper.id for draft in drafts[:_MOST_ROWS] for paper in draft.nearest]
    trust = trust_sentence(model, backtest)
    page = template(FILE).render(
        **{name: artefacts.get(name) for name in _SUMMARIES},
        summary={n: kind.of(artefacts[n]) for n, kind in _SUMMARIES.items() if n in artefacts},
        lineage=papers and graph and lineage(Corpus(workspace, papers), graph, traced, near),
        scoring=model and backtest and name_in(backtest, model),
        notices=notices,
        trust=trust,
        brief_trust=in_brief(trust),
        caveats=caveats(model, backtest or study or artefacts.get("sweep")),
        drafts=drafts[:_MOST_ROWS],
        draft_count=len(drafts),
        topics=model and topic_map(workspace, model, drafts[:_MOST_ROWS]),
        trends=trends and TrendsView(read_trends(workspace, trends)),
        dropped=papers and _dropped_rows(workspace, papers),
        examples=ideas and judge and _examples(workspace, ideas, judge),
        policies=POLICIES,
        measures=MEASURES,
        classes=CLASSES,
        steps=rl and json.loads(workspace.folder(rl).read(STEPS)),
        read_points=lambda: workspace.folder(artefacts["study"]).read_table(views.FILE).to_pandas(),
        whole_draft=WHOLE,
        plots=plots,
        tables=tables,
        plotly=get_plotlyjs(),
    )
    content = page.encode(errors="replace")
    if not workspace.root.exists(FILE) or workspace.root.read(FILE) != content:
        workspace.root.write(FILE, content)
    return f"{workspace.root}/{FILE}"


def _examples(workspace: Workspace, ideas: Manifest, judge: Manifest) -> list[list[dict[str, Any]]]:
    """Each policy's row for the first goals, which are in random order, with its verdicts."""
    table, summary = workspace.folder(ideas).read_table(IDEAS), JudgeSummary.of(judge)
    verdicts = defaultdict(list)
    if summary.judges:
        given = workspace.folder(judge).read_table(VERDICTS)
        for verdict in given.filter(pc.field("place") < _EXAMPLES).to_pylist():
            verdicts[verdict["place"], verdict["source"]].append(verdict)
    examples = []
    for place in range(min(summary.goals, _EXAMPLES)):
        rows = table.take(list(range(place, len(table), summary.goals))).to_pylist()
        examples.append([row | {"verdicts": verdicts[place, row["source"]]} for row in rows])
    return examples


def _dropped_rows(workspace: Workspace, papers: Manifest) -> list[dict[str, Any]]:
    columns = ["source", "row", "reason", "detail"]
    dropped = read_parts(workspace.folder(papers) / "dropped", DROPPED, columns)
    return list(dropped.slice(0, _MOST_ROWS).to_pylist())
