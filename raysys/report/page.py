"""One self-contained HTML page, from stored results."""

from collections.abc import Sequence

from plotly.offline import get_plotlyjs

from raysys.corpus.schema import DROPPED, read_parts
from raysys.forecast.loading import Corpus
from raysys.forecast.scores import read_scores
from raysys.report.lineage import lineage
from raysys.report.plots import backtest_plot, topic_map
from raysys.report.templating import template
from raysys.report.trust import result_for, trust_sentence
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

FILE = "report.html"
_MOST_ROWS = 200


def write_report(
    workspace: Workspace,
    artefacts: dict[str, Manifest],
    notices: list[str],
    traced: Sequence[str] = (),
) -> str:
    """Shows the artefacts that it is given, and returns the page's location.

    `traced` are the ids of papers whose lineage must be in it.
    """
    papers = artefacts["papers"]
    model, backtest, scores = map(artefacts.get, ("model", "backtest", "scores"))
    drafts = read_scores(workspace, scores) if scores else []
    drafts.sort(key=lambda draft: -draft["score"])
    dropped_folder = workspace.folder(papers) / "dropped"
    dropped = read_parts(dropped_folder, DROPPED, ["source", "row", "reason", "detail"])
    timeline = workspace.folder(model).read_table("timeline.parquet") if model else None
    scoring = result_for(model, backtest) if model and backtest else None

    graph = artefacts.get("graph")
    near = [paper["id"] for draft in drafts[:_MOST_ROWS] for paper in draft["nearest"]]
    page = template(FILE).render(
        papers=papers,
        embeddings=artefacts.get("embeddings"),
        graph=graph,
        lineage=graph and lineage(Corpus(workspace, papers), graph, traced, near),
        model=model,
        backtest=backtest,
        scoring=scoring and scoring[0],
        notices=notices,
        trust=trust_sentence(model, backtest).replace("`", ""),
        drafts=drafts[:_MOST_ROWS],
        draft_count=len(drafts),
        dropped=dropped.slice(0, _MOST_ROWS).to_pylist(),
        dropped_folder=f"papers/{papers.folder}/dropped",
        backtest_plot=backtest and backtest_plot(backtest.summary["forecasters"]),
        topic_map=model and topic_map(timeline, model.summary["topics"], drafts),
        plotly=get_plotlyjs(),
    )
    content = page.encode(errors="replace")
    if not workspace.root.exists(FILE) or workspace.root.read(FILE) != content:
        workspace.root.write(FILE, content)
    return f"{workspace.root}/{FILE}"
