"""The `guide` stage: the field's forecaster, fitted without the held-out goals' papers."""

from raysys.config.load import flattened
from raysys.errors import UserError
from raysys.forecast.inputs import FIELD, require_counted_papers
from raysys.forecast.scoring import fit
from raysys.ideate.data.pairs import held_out_ids
from raysys.stage import Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, digest


def recipe(context: Context) -> Recipe:
    """A new guide would start RL from the beginning, so one stays until a flag asks for another."""
    workspace = context.workspace
    wanted = fit.recipe_of("guide", context, context.settings)
    wanted.settings["without"] = digest(_held_out(context))
    stored = context.stored.get("guide")
    if stored is None or workspace.is_stale(stored) or not workspace.is_whole(stored):
        return wanted
    then, now = flattened(stored.settings), flattened(wanted.settings)
    deciding = {"without", *context.overrides.named} & now.keys()
    return stored if all(then.get(key) == now[key] for key in deciding) else wanted


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    return fit.build_guide(context, recipe, folder, _held_out(context))


def _held_out(context: Context) -> list[str]:
    return sorted(held_out_ids(context.workspace, context["pairs"]).to_pylist())


def _check_corpus(context: Context) -> None:
    try:
        require_counted_papers(context)
    except UserError as error:
        remedy = "RL does without the forecaster if you set rl.rewards.forecaster=0."
        raise UserError(f"{error} {remedy}") from error


STAGE = Stage(
    needs=("pairs", *FIELD),
    may_need=fit.STAGE.may_need,
    settings=fit.STAGE.settings,
    recipe=recipe,
    build=build,
    side_by_side=True,
    trained=True,
    scratch=fit.scratch,
    check=fit.STAGE.check,
    check_input={"papers": _check_corpus},
)
