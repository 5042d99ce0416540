"""The `pairs` stage: goals and ideas, extracted from the sample or read from the user's file."""

from raysys.ideate.data import own_pairs, pairs
from raysys.ideate.data.extraction import instructions_for
from raysys.ideate.data.own_pairs import pairs_file
from raysys.stage import ASKS, Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows

_EXAMPLES = 3


class ExtractResult(pairs.PairsSummary, Rows, Result):
    pairs: str
    examples: list[dict[str, str]]


def recipe(context: Context) -> Recipe:
    return own_pairs.recipe(context) if pairs_file(context) else pairs.recipe(context)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    write = own_pairs.build if pairs_file(context) else pairs.build
    return write(context, recipe, folder)


def result(context: Context) -> ExtractResult:
    folder = context.folder("pairs") / "pairs"
    first = folder.read_table(next(iter(folder.sizes())), ["id", "goal", "idea"])
    return ExtractResult.from_stage(
        context["pairs"],
        pairs=str(folder),
        examples=first.slice(0, _EXAMPLES).to_pylist(),
        notices=context.training_notices("pairs"),
    )


def _check_prompt(context: Context) -> None:
    instructions_for(context.settings.extract.prompt, context.settings.extract)


STAGE = Stage(
    may_need={
        "sample": lambda context: not pairs_file(context),
        "papers": lambda context: context.arguments.sources,  # a file's pairs may cite its ids
    },
    settings=("extract", "ingest.columns", "ingest.date_order", "ingest.counted_on", *ASKS),
    offers=("sample",),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: [] if pairs_file(context) else [pairs.extractor(context)],
    check=_check_prompt,
)
