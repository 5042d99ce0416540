"""A command is a list of target stages, and a way to describe them once they are up to date."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import DraftSource, ReadDrafts, read_drafts_with_notes
from raysys.corpus.ingest.papers import IngestResult, ingest_result
from raysys.errors import UserError
from raysys.forecast.backtest.backtest import BacktestResult
from raysys.forecast.data.loading import Corpus
from raysys.forecast.graph.edges import GraphResult
from raysys.forecast.scoring.results import Score
from raysys.forecast.scoring.scores import load_scores
from raysys.forecast.scoring.trust import trust_sentence
from raysys.llm.client import LlmClient
from raysys.notices import Kind
from raysys.pipeline.catalogue import STAGES, offered_by, stage_named, upstream
from raysys.pipeline.examples import Examples, example_drafts, write_examples
from raysys.pipeline.run import Callbacks, Runner, announce
from raysys.pipeline.settings import overruled, read_choices, settings_for, store_choices
from raysys.pipeline.status import current_artefacts
from raysys.report.graphml import write_graphml
from raysys.report.page import write_report
from raysys.stage import Arguments, Context, Result, SummaryResult
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

Sources = Sequence[str | Path]

FORECAST = ("papers", "model", "scores", "backtest", "graph")


class ForecastResult(BacktestResult):
    """A corpus that allows no backtest has no forecasters or windows."""

    window_months: int = 0
    labels: str = ""
    field: str
    ingest: IngestResult
    scores: list[Score]
    examples: Examples | None = None


def execute(
    workspace: Workspace,
    overrides: SettingsOverrides,
    command: str,
    targets: Sequence[str],
    describe: Callable[[Context], Result],
    arguments: Arguments | None = None,
    after: Callbacks | None = None,
) -> Result:
    """Brings the targets up to date, and returns what `describe` makes of them."""
    arguments = arguments or Arguments()
    has_pairs = overrides.resolve().extract.pairs or workspace.has("pairs")
    if not (arguments.sources or has_pairs) or (arguments.add and workspace.has("papers")):
        _require(workspace, "papers")  # a mistyped -w leaves no folder
    with workspace.writing():
        choices = read_choices(workspace)
        settings = settings_for(workspace, overrides, arguments.sources)
        client = LlmClient(workspace, settings, command)
        context = Context(
            workspace=workspace,
            settings=settings,
            client=client,
            overrides=overrides,
            arguments=arguments,
            targets=frozenset(targets),
            offered=frozenset(offered_by(targets)),
            stored=workspace.manifests(),
        )
        if not context.stored:  # else a dry run's artefacts would later be read as choices
            store_choices(workspace, choices, SettingsOverrides(), settings)
        for notice in overruled(overrides, choices):
            announce(context, notice)
        with client.open():
            runner = Runner(context, upstream(targets, context))
            if settings.calls.dry_run:
                return runner.dry_run()
            remember = partial(store_choices, workspace, choices, overrides, settings)
            runner.build(remember, after or {})
            result = describe(context)
        result.notices = list(dict.fromkeys([*result.notices, *context.notices]))
        if "calls" in _sections_of(context):
            result.usage = client.finish()
        return result


def _sections_of(context: Context) -> set[str]:
    read = (key for name in context.offered for key in stage_named(name).settings)
    return {key.partition(".")[0] for key in read}


def build(
    workspace: Workspace,
    overrides: SettingsOverrides,
    name: str,
    sources: Sources = (),
    add: bool = False,
) -> Result:
    """The command of one stage."""

    def describe(context: Context) -> Result:
        result = _result_of(name, context)
        if stage_named(name).in_report:
            result.report = refresh_report(context)
        return result

    command = STAGES[name].command.split()[0]
    return execute(workspace, overrides, command, [name], describe, Arguments(sources, add))


def forecast(
    workspace: Workspace,
    overrides: SettingsOverrides,
    sources: Sources,
    drafts: DraftSource | None = None,
    on_ranked: Callable[[IngestResult, list[Score]], None] | None = None,
) -> Result:
    """`on_ranked` gets the ranking as soon as there is one, while the backtest goes on."""
    read = _read(drafts, overrides, strict=False)
    if drafts is None:
        read = ReadDrafts(example_drafts(workspace, sources), [])

    def ranking(context: Context) -> tuple[IngestResult, list[Score]]:
        scores = load_scores(workspace, context["scores"]) if read.drafts else []
        return ingest_result(workspace, context["papers"]), scores

    def describe(context: Context) -> ForecastResult:
        (ingested, scores), tested = ranking(context), context.get("backtest")
        artefacts = {name: context[name] for name in STAGES if name in context.artefacts}
        del artefacts["ingested"]
        notices = context.notices_of(*artefacts)
        skipped = [notice for notice in context.notices if notice.kind == Kind.SKIPPED]
        parts = [_result_of(name, context) for name in ("model", "backtest") if name in artefacts]
        current = current_artefacts(workspace)[0]
        artefacts |= {name: current[name] for name in current if STAGES[name].group}
        return ForecastResult(
            **(tested.summary if tested else {"forecasters": {}, "windows": []}),
            field=Corpus(workspace, context["papers"]).name,
            ingest=ingested,
            scores=scores,
            examples=write_examples(workspace, context["papers"]),
            trust=trust_sentence(context["model"], tested),
            notices=[*notices, *(notice for part in parts for notice in part.notices)],
            report=write_report(workspace, artefacts, list(dict.fromkeys(notices + skipped))),
        )

    targets = [name for name in FORECAST if name != "scores" or read.drafts]
    ranked = "scores" if read.drafts else "model"
    after = {ranked: lambda context: on_ranked(*ranking(context))} if on_ranked else {}
    arguments = Arguments(sources, drafts=read.drafts)
    result = execute(workspace, overrides, "forecast", targets, describe, arguments, after)
    result.notices = [*read.notices, *result.notices]  # in a dry run too
    return result


def graph(
    workspace: Workspace, overrides: SettingsOverrides, graphml: Path | None = None
) -> Result:
    if graphml and graphml.suffix.lower() not in (".graphml", ".xml"):
        raise UserError(f"The graph cannot be written to {graphml}: name a .graphml file.")
    result = build(workspace, overrides, "graph")
    if graphml and isinstance(result, GraphResult):
        corpus = Corpus(workspace, _require(workspace, "papers"))
        result.graphml = write_graphml(corpus, _require(workspace, "graph"), graphml)
    return result


def report(
    workspace: Workspace,
    overrides: SettingsOverrides,
    drafts: DraftSource | None,
    lineage: Sequence[str] = (),
) -> Result:
    """Writes the page from stored results. Of the stages, it builds only the drafts' scores."""
    if not any(map(workspace.manifest, ("evaluation", "rl"))):
        _require(workspace, "papers")
    if lineage:
        _require(workspace, "graph")
    read = _read(drafts, overrides, strict=True)
    with workspace.writing():
        if read.drafts:
            settings = settings_for(workspace, overrides)
            client = LlmClient(workspace, settings, "report")
            context = Context(workspace, settings, client, arguments=Arguments(drafts=read.drafts))
            with client.open():
                stage_named("scores").ensure(context.having("model", _require(workspace, "model")))
            client.finish()
        artefacts, left_out = current_artefacts(workspace)
        if not artefacts.keys() & {"papers", "evaluation", "rl"}:
            raise UserError(f"There is nothing current to report. {' '.join(left_out)}")
        notices = [notice for artefact in artefacts.values() for notice in artefact.notices]
        page = write_report(workspace, artefacts, notices + left_out, lineage)
        return Result(notices=[*read.notices, *notices, *left_out], report=page)


def _result_of(name: str, context: Context) -> Result:
    if describe := stage_named(name).result:
        return describe(context)
    artefact, folder = context[name], str(context.folder(name))
    return SummaryResult.from_stage(artefact, folder=folder, notices=artefact.notices)


def _read(drafts: DraftSource | None, overrides: SettingsOverrides, strict: bool) -> ReadDrafts:
    if drafts is None:
        return ReadDrafts([], [])
    return read_drafts_with_notes(drafts, overrides.resolve().ingest, strict)


def refresh_report(context: Context) -> str:
    artefacts = current_artefacts(context.workspace)[0]
    notices = [notice for artefact in artefacts.values() for notice in artefact.notices]
    return write_report(context.workspace, artefacts, notices)


def _require(workspace: Workspace, name: str) -> Manifest:
    return workspace.require(name, STAGES[name].command)
