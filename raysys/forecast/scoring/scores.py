"""The `scores` artefact: the drafts that a report shows."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from pydantic import TypeAdapter

from raysys.corpus.drafts import Draft
from raysys.forecast.scoring.results import Score, ranked
from raysys.forecast.scoring.scorer import FittedModel
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.migrations.scoring import read_scores
from raysys.workspace.store import Workspace


def store_scores(workspace: Workspace, model: Manifest, drafts: Sequence[Draft]) -> Manifest:
    def build(folder: Folder) -> Outcome:
        scores = FittedModel(workspace, model).score(drafts)
        folder.write("scores.json", json.dumps([asdict(score) for score in scores]).encode())
        return Outcome(rows=Rows(read=len(drafts), kept=len(scores)), models=model.models)

    vectors = (None if d.vector is None else d.vector.tolist() for d in drafts)
    content = [
        (d.id, d.title, d.abstract, d.published, d.references, vector)
        for d, vector in zip(drafts, vectors, strict=True)
    ]
    inputs = model.as_input() | {"source:drafts": digest(content)}
    return workspace.ensure(Recipe(name="scores", revision=3, settings={}, inputs=inputs), build)


def load_scores(workspace: Workspace, scores: Manifest) -> list[Score]:
    stored = read_scores(workspace.folder(scores), scores)
    return ranked(TypeAdapter(list[Score]).validate_python(stored))
