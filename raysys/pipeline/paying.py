"""Scoring and reviewing drafts whose vectors come from a server, which may charge for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from raysys.corpus.drafts import Draft
from raysys.forecast.embeddings.embed import EmbeddingsSummary
from raysys.forecast.scoring.fit import ModelSummary
from raysys.llm.backends.embeddings import estimate_vectors
from raysys.llm.budget.gate import Gate
from raysys.llm.specs import Llm
from raysys.workspace.store import Workspace

REVIEW_READINGS = 3
"""A review sends a draft for its score, for its search, and claim by claim."""


@contextmanager
def paying_for(
    drafts: Sequence[Draft], workspace: Workspace, gate: Gate, readings: int = 1
) -> Iterator[Gate]:
    """Opens the gate, once it has admitted the price of all the drafts."""
    if service := _vector_server(workspace):
        size = sum(len(draft.text.encode()) for draft in drafts)
        gate.announce(estimate_vectors(service, gate.rules, len(drafts), readings * size))
    with gate.open():
        yield gate


def _vector_server(workspace: Workspace) -> Llm | None:
    if model := workspace.manifest("model"):
        return ModelSummary.of(model).encoder.service
    embeddings = workspace.manifest("embeddings")
    return EmbeddingsSummary.of(embeddings).service if embeddings else None
