"""One self-contained HTML page, from stored results."""

from collections.abc import Sequence
from typing import Any

from plotly.offline import get_plotlyjs

from raysys.corpus.schema import DROPPED, read_parts
from raysys.forecast.data.loading import Corpus
from raysys.forecast.scoring.scores import read_scores
from raysys.ideate.data.labels import CLASSES
from raysys.report import tables
from raysys.report.figures import MEASURES, POLICIES
from raysys.report.generator import curves, examples
from raysys.report.lineage import lineage
from raysys.report.plots import backtest_plot, calibration_plot, topic_map
from raysys.report.study import figures
from raysys.report.templating import template
from raysys.report.trust import result_for, trust_sentence
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

FILE = "report.html"
_MOST_ROWS = 200
_AS_STORED = ("pairs", "baselines", "reward", "evaluation", "sft", "rl", "judge", "sweep", "study")


def write_report(
    workspace: Workspace,
    artefacts: dict[str, Manifest],
    notices: list[str],
    traced: Sequence[str] = (),
) -> str:
    """Shows the artefacts that it is given, and returns the page's location.

    `traced` are the ids of papers whose lineage must be in it.
    """
    papers, evaluation = artefacts.get("papers"), artefacts.get("evaluation")
    model, backtest, scores = map(artefacts.get, ("model", "backtest", "scores"))
    drafts = read_scores(workspace, scores) if scores else []
    drafts.sort(key=lambda draft: -draft["score"])
    timeline = workspace.folder(model).read_table("timeline.parquet") if model else None
    scoring = result_for(model, backtest) if model and backtest else None

    graph, rl, ideas, judge = map(artefacts.get, ("graph", "rl", "ideas", "judge"))
    near = [paper["id"] for draft in drafts[:_MOST_ROWS] for paper in draft["nearest"]]
    page = template(FILE).render(
        papers=papers,
        embeddings=artefacts.get("embeddings"),
        graph=graph,
        lineage=papers and graph and lineage(Corpus(workspace, papers), graph, traced, near),
        model=model,
        backtest=backtest,
        scoring=scoring and scoring[0],
        notices=notices,
        trust=trust_sentence(model, backtest).replace("`", ""),
        drafts=drafts[:_MOST_ROWS],
        draft_count=len(drafts),
        dropped=papers and _dropped_rows(workspace, papers),
        **{name: artefacts.get(name) for name in _AS_STORED},
        training_plot=rl and curves(workspace, rl),
        examples=ideas and judge and examples(workspace, ideas, judge),
        policies=POLICIES,
        measures=MEASURES,
        classes=CLASSES,
        calibration_plot=evaluation and calibration_plot(evaluation.summary["calibration"]["bins"]),
        backtest_plot=backtest and backtest_plot(backtest.summary["forecasters"]),
        topic_map=model and topic_map(timeline, model.summary["topics"], drafts),
        plots=figures(workspace, artefacts.get("sweep"), artefacts.get("study")),
        tables=tables,
        plotly=get_plotlyjs(),
    )
    content = page.encode(errors="replace")
    if not workspace.root.exists(FILE) or workspace.root.read(FILE) != content:
        workspace.root.write(FILE, content)
    return f"{workspace.root}/{FILE}"


def _dropped_rows(workspace: Workspace, papers: Manifest) -> list[dict[str, Any]]:
    columns = ["source", "row", "reason", "detail"]
    dropped = read_parts(workspace.folder(papers) / "dropped", DROPPED, columns)
    return list(dropped.slice(0, _MOST_ROWS).to_pylist())
