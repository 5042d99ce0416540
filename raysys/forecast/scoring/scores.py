"""The `scores` artefact: the drafts that a report shows."""

import json
from dataclasses import asdict

from pydantic import TypeAdapter

from raysys.forecast.scoring.results import Score, ranked
from raysys.forecast.scoring.scorer import FittedModel
from raysys.stage import Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.migrations.scoring import read_scores
from raysys.workspace.store import Workspace


def recipe(context: Context) -> Recipe:
    content = []
    for draft in context.arguments.drafts:
        vector = None if draft.vector is None else draft.vector.tolist()
        content.append(
            (draft.id, draft.title, draft.abstract, draft.published, draft.references, vector)
        )
    inputs = context.inputs("model") | {"source:drafts": digest(content)}
    return Recipe(name="scores", revision=3, settings={}, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, model, drafts = context.workspace, context["model"], context.arguments.drafts
    scores = FittedModel(workspace, model).score(drafts)
    folder.write("scores.json", json.dumps([asdict(score) for score in scores]).encode())
    return Outcome(rows=Rows(read=len(drafts), kept=len(scores)), models=model.models)


def load_scores(workspace: Workspace, scores: Manifest) -> list[Score]:
    stored = read_scores(workspace.folder(scores), scores)
    return ranked(TypeAdapter(list[Score]).validate_python(stored))


STAGE = Stage(needs=("model",), recipe=recipe, build=build)
