"""The commands that build stages. Each names its targets, and describes them once built."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import DraftSource, ReadDrafts, read_drafts_with_notes
from raysys.corpus.schema import PapersSummary
from raysys.corpus.signals.adding import add_signals
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.scoring.results import Score
from raysys.forecast.scoring.scores import load_scores, store_scores
from raysys.forecast.scoring.trust import trust_sentence
from raysys.forecast.trends.trends import MEMBERS, read_trends
from raysys.ideate.judge.ideas import IDEAS
from raysys.ideate.judge.judging import VERDICTS
from raysys.ideate.reward.baselines import BaselinesSummary
from raysys.llm.budget.gate import Gate
from raysys.notices import Kind, Notice
from raysys.pipeline import results
from raysys.pipeline.graph import STAGES
from raysys.pipeline.results import DryRunResult, Result
from raysys.pipeline.run import AnyResult, execute
from raysys.pipeline.stage import Arguments, Run
from raysys.pipeline.status import current_artefacts
from raysys.report.graphml import write_graphml
from raysys.report.page import write_report
from raysys.study.sweep import BEST_FILE
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_EXAMPLES = 3
_ABOUT_COUNTS = (Kind.SYNTHETIC, Kind.COUNTS, Kind.PARTIAL, Kind.UNRECORDED)

Command = Callable[..., AnyResult | DryRunResult]


def command(*targets: str) -> Callable[[Callable[[Run], AnyResult]], Command[AnyResult]]:
    """Makes `NAME(workspace, overrides, sources, ...)` from a function that describes a run."""

    def declare(describe: Callable[[Run], AnyResult]) -> Command[AnyResult]:
        def run(
            workspace: Workspace,
            overrides: SettingsOverrides,
            sources: Sequence[str | Path] = (),
            drafts: DraftSource | None = None,
            add: bool = False,
            graphml: Path | None = None,
            on_ranked: Callable[[results.IngestResult, list[Score]], None] | None = None,
        ) -> AnyResult | DryRunResult:
            if graphml and graphml.suffix.lower() not in (".graphml", ".xml"):
                raise UserError(f"The graph cannot be written to {graphml}: name a .graphml file.")
            read = _read(drafts, overrides, strict=False)
            after = {"scores": lambda r: on_ranked(_ingested(r), _scores(r))} if on_ranked else {}
            name, given = describe.__name__, Arguments(sources, add, read.drafts, graphml, after)
            result = execute(name.replace("_", "-"), targets, workspace, overrides, given, describe)
            result.notices = [*read.notices, *result.notices]
            return result

        return run

    return declare


def build_stage(workspace: Workspace, overrides: SettingsOverrides, name: str) -> Result:
    """The command of a stage that has none written for it."""

    def describe(run: Run) -> Result:
        own = {"folder": str(workspace.folder(run[name])), "notices": run[name].notices}
        return results.StageResult.from_stage(run[name], **own)

    return execute(STAGES[name].command, [name], workspace, overrides, Arguments(), describe)


@command("graph", "model", "scores", "backtest")
def forecast(run: Run) -> results.ForecastResult:
    tested, notices = run.built.get("backtest"), _notices(run, *run.built)
    later = {n: m for n, m in current_artefacts(run.workspace)[0].items() if STAGES[n].group}
    return results.ForecastResult(
        **(tested.summary if tested else {"forecasters": {}, "windows": []}),
        field=Corpus(run.workspace, run["papers"]).name,
        ingest=_ingested(run),
        scores=_scores(run),
        trust=trust_sentence(run["model"], tested),
        notices=notices,
        report=write_report(run.workspace, run.built | later, notices + _skipped(run)),
    )


@command("evaluation", "sft", "rl", "judge")
def align(run: Run) -> results.AlignResult:
    return results.AlignResult(
        reward=_reward(run),
        sft=_sft(run),
        rl=_rl(run),
        judge=_judged(run),
        notices=_training_notices(run, "pairs", "baselines", "evaluation", "sft", "rl", "judge"),
        report=_refresh_report(run),
    )


@command("papers")
def ingest(run: Run) -> results.IngestResult:
    return _ingested(run, notices=run["papers"].notices)


@command("embeddings")
def embed(run: Run) -> results.EmbedResult:
    made = run["embeddings"]
    return results.EmbedResult.from_stage(
        made, papers=made.rows.kept, models=made.models, notices=made.notices
    )


@command("graph")
def graph(run: Run) -> results.GraphResult:
    made, store, cited = run["graph"], run.workspace, PapersSummary.of(run["papers"]).edges
    result = results.GraphResult.from_stage(
        made, citations=cited, dropped=made.rows.dropped, notices=made.notices
    )
    if run.settings.graph.candidates == "neighbours":
        result.neighbours = made.rows.read
    elif not cited:
        run.notices.append(
            Notice(Kind.INPUT, "The corpus has no references: try --candidates neighbours.")
        )
    if result.verified:
        result.verdicts = str(store.folder(store.require("verdicts", "graph")))
    if path := run.arguments.graphml:
        result.graphml = write_graphml(Corpus(store, run["papers"]), made, path)
    return result


@command("model")
def fit(run: Run) -> results.FitResult:
    made = run["model"]
    return results.FitResult.from_stage(
        made, papers=made.rows.kept, notices=_notices(run, "papers", "model")
    )


@command("backtest")
def backtest(run: Run) -> results.BacktestResult:
    made, notices = run["backtest"], _notices(run, "papers", "backtest")
    if "llm.model" in run.overrides.overrides and not made.models:
        unused = (
            "No forecaster asked the language model: add llm, llm+fame or tournament to "
            "--forecasters, or verify edges with `raysys graph --llm`."
        )
        notices.append(Notice(Kind.SKIPPED, unused))
    return results.BacktestResult.from_stage(
        made, trust=trust_sentence(None, made), notices=notices
    )


@command("trends")
def trends(run: Run) -> results.TrendsResult:
    return results.TrendsResult(
        **dict(read_trends(run.workspace, run["trends"])),
        members=f"{_folder(run, 'trends')}/{MEMBERS}",
        notices=_about_counts(run) + run["trends"].notices,
        report=_refresh_report(run),
    )


@command("sweep")
def sweep(run: Run) -> results.SweepResult:
    own = {"config": f"{_folder(run, 'sweep')}/{BEST_FILE}", "report": _refresh_report(run)}
    return results.SweepResult.from_stage(
        run["sweep"], notices=_notices(run, "papers", "sweep"), **own
    )


@command("study")
def study(run: Run) -> results.StudyResult:
    notices = _notices(run, "papers", "study")
    return results.StudyResult.from_stage(
        run["study"], notices=notices, report=_refresh_report(run)
    )


@command("sample")
def sample(run: Run) -> results.SampleResult:
    own = {"sample": _folder(run, "sample"), "notices": _training_notices(run)}
    return results.SampleResult.from_stage(run["sample"], **own)


@command("pairs")
def extract(run: Run) -> results.ExtractResult:
    folder = run.workspace.folder(run["pairs"]) / "pairs"
    first = folder.read_table(next(iter(folder.sizes())), ["id", "goal", "idea"])
    own = {"pairs": str(folder), "examples": first.slice(0, _EXAMPLES).to_pylist()}
    return results.ExtractResult.from_stage(
        run["pairs"], notices=_training_notices(run, "pairs"), **own
    )


@command("prompts")
def pick_prompt(run: Run) -> results.PromptsResult:
    made, details = run["prompts"], _folder(run, "prompts")
    return results.PromptsResult.from_stage(
        made, papers=made.rows.kept, details=details, notices=made.notices
    )


@command("evaluation")
def train_reward(run: Run) -> results.RewardResult:
    notices = _training_notices(run, "pairs", "baselines", "evaluation")
    return _reward(run, notices=notices, report=_refresh_report(run))


@command("sft")
def sft(run: Run) -> results.SftResult:
    return _sft(run, notices=_training_notices(run, "sft"))


@command("rl")
def rl(run: Run) -> results.RlResult:
    return _rl(run, notices=_training_notices(run, "rl"), report=_refresh_report(run))


@command("judge")
def judge(run: Run) -> results.JudgeResult:
    return _judged(run, notices=_training_notices(run, "judge"), report=_refresh_report(run))


def compare(workspace: Workspace, overrides: SettingsOverrides) -> Result:
    """`judge`, when it is given sources."""

    def describe(run: Run) -> Result:
        notices, ideas = _training_notices(run, "comparison"), _folder(run, "comparison")
        return results.ComparisonResult.from_stage(
            run["comparison"], notices=notices, ideas=f"{ideas}/{IDEAS}"
        )

    return execute("judge", ["comparison"], workspace, overrides, Arguments(), describe)


def signals(workspace: Workspace, overrides: SettingsOverrides) -> results.SignalsResult:
    settings = overrides.resolve()
    _require(workspace, "papers")  # a mistyped -w leaves no folder behind
    with workspace.writing():
        papers, unasked = add_signals(workspace, settings, _require(workspace, "papers"))
    own = {"papers": papers.rows.kept, "details": str(workspace.folder(papers) / "lookups")}
    return results.SignalsResult.from_stage(papers, notices=papers.notices + unasked, **own)


def report(
    workspace: Workspace,
    overrides: SettingsOverrides,
    drafts: DraftSource | None,
    lineage: Sequence[str] = (),
) -> Result:
    if not any(map(workspace.manifest, ("evaluation", "rl"))):
        _require(workspace, "papers")
    if lineage:
        _require(workspace, "graph")
    read = _read(drafts, overrides, strict=True)
    with workspace.writing():
        if read.drafts:
            with Gate(overrides.resolve().calls).open():
                store_scores(workspace, _require(workspace, "model"), read.drafts)
        artefacts, left_out = current_artefacts(workspace)
        if not artefacts.keys() & {"papers", "evaluation", "rl"}:
            raise UserError(f"There is nothing current to report. {' '.join(left_out)}")
        notices = [notice for made in artefacts.values() for notice in made.notices] + left_out
        page = write_report(workspace, artefacts, notices, lineage)
        return Result(notices=[*read.notices, *notices], report=page)


def _read(drafts: DraftSource | None, overrides: SettingsOverrides, strict: bool) -> ReadDrafts:
    if drafts is None:
        return ReadDrafts([], [])
    return read_drafts_with_notes(drafts, overrides.resolve().ingest, strict)


def _ingested(run: Run, **own: Any) -> results.IngestResult:
    has_dropped = any(name.startswith("dropped/") for name in run["papers"].files)
    dropped_rows = f"{_folder(run, 'papers')}/dropped" if has_dropped else None
    return results.IngestResult.from_stage(run["papers"], dropped_rows=dropped_rows, **own)


def _scores(run: Run) -> list[Score]:
    return load_scores(run.workspace, run["scores"]) if "scores" in run.built else []


def _reward(run: Run, **own: Any) -> results.RewardResult:
    own |= {"baselines": BaselinesSummary.of(run["baselines"]).results, **run["reward"].summary}
    own |= {"pairs": results.PairsOrigin.of(run["pairs"]), "model": _folder(run, "reward")}
    return results.RewardResult.from_stage(run["evaluation"], **own)


def _sft(run: Run, **own: Any) -> results.SftResult:
    made = run["sft"]
    own |= {"pairs": made.rows.kept, "dropped": made.rows.dropped, "model": made.models[0]}
    return results.SftResult.from_stage(made, policy=_folder(run, "sft"), **own)


def _rl(run: Run, **own: Any) -> results.RlResult:
    weights = run.settings.rl.rewards
    if weights.forecaster and "guide" not in run.built:
        said = "The workspace has no papers, so the forecaster's reward was left out."
        run.notices.append(Notice(Kind.SKIPPED, said))
    return results.RlResult.from_stage(
        run["rl"], weights=dict(weights), policy=_folder(run, "rl"), **own
    )


def _judged(run: Run, **own: Any) -> results.JudgeResult:
    verdicts = f"{_folder(run, 'judge')}/{VERDICTS}" if run["judge"].models else None
    own |= {"ideas": f"{_folder(run, 'ideas')}/{IDEAS}", "verdicts": verdicts}
    return results.JudgeResult.from_stage(run["judge"], **own)


def _notices(run: Run, *names: str) -> list[Notice]:
    return [notice for name in names for notice in run[name].notices]


def _training_notices(run: Run, *names: str) -> list[Notice]:
    """Of the corpus's notices, only those about its counts bear on training."""
    if "sample" not in run.built:
        return _notices(run, *names)
    return _about_counts(run) + _notices(run, "sample", *names)


def _about_counts(run: Run) -> list[Notice]:
    return [notice for notice in run["papers"].notices if notice.kind in _ABOUT_COUNTS]


def _skipped(run: Run) -> list[Notice]:
    return [notice for notice in dict.fromkeys(run.notices) if notice.kind == Kind.SKIPPED]


def _refresh_report(run: Run) -> str:
    artefacts = current_artefacts(run.workspace)[0]
    notices = [notice for made in artefacts.values() for notice in made.notices]
    return write_report(run.workspace, artefacts, notices)


def _folder(run: Run, name: str) -> str:
    return str(run.workspace.folder(run[name]))


def _require(workspace: Workspace, name: str) -> Manifest:
    return workspace.require(name, STAGES[name].command)
