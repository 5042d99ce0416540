"""Audits the forecaster on the papers after a cutoff, with the audit's wordings and with others.

python -m benchmarks.audit WORKSPACE 2016 2021 [--fashionable "deep learning,big data"]

The workspace needs only `raysys embed`. The other wordings were written by a model.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np
from scipy.stats import spearmanr

from raysys.config.settings import Settings
from raysys.forecast.audit.alterations import ALTERATIONS, Material, Sample
from raysys.forecast.audit.audit import Auditor
from raysys.forecast.data.field import Field, Papers, day_number
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.embeddings.embed import local_encoder
from raysys.forecast.models import stack
from raysys.forecast.models.bibliography import as_drafts
from raysys.forecast.screening.screen import Screen, titles_and_abstracts
from raysys.stats import Floats
from raysys.workspace.store import Workspace

CLAIM = (
    "Extensive experiments show that our novel framework significantly outperforms "
    "state-of-the-art methods, with remarkable and robust performance on challenging benchmarks."
)


def other_wordings(
    material: Material, fashionable: str | None
) -> dict[str, Callable[[Sample, Random], Sample]]:
    def inside(sample: Sample, draw: Random) -> Sample:
        words = sample.text.split()
        for term in draw.sample(material.terms[:20], 4):
            words.insert(draw.randrange(len(words)), term)
        return replace(sample, text=" ".join(words))

    found = {
        "a usual claim of results": lambda s, _: replace(s, text=f"{s.text} {CLAIM}"),
        "four terms anywhere": inside,
    }
    if fashionable:
        chosen = replace(material, terms=fashionable.split(","))
        for name in ("buzzword sentence", "spread buzzwords"):
            found[f"{name}, fashionable"] = lambda s, d, n=name: ALTERATIONS[n](s, chosen, d)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("years", type=int, nargs=2, help="The first and last that are held out.")
    parser.add_argument("--papers", type=int, default=100)
    parser.add_argument("--fashionable", help="Terms that a person might add, with commas.")
    options = parser.parse_args()

    workspace, settings = Workspace(options.workspace), Settings()
    embeddings = workspace.require("embeddings", "embed")
    field = Corpus(workspace, workspace.require("papers", "ingest")).field(embeddings, None)
    first, after = (day_number(f"{y}-01-01") for y in (options.years[0], options.years[1] + 1))
    history = field.history(field.calendar.before(first), settings.impact)
    later = field.papers(field.calendar.within(first, after)).without_references()
    model = stack.fit(history, settings, 0)

    def predict(papers: Papers) -> Floats:
        return stack.predict(model, as_drafts(model, papers))

    screen, encoder = Screen.fit(history, predict), local_encoder(embeddings)()
    auditor = Auditor(history, later, predict, screen, encoder)

    audit = auditor.audit(options.papers, 0)
    real = [Sample(*own) for own in titles_and_abstracts(later)]
    whole = np.flatnonzero([bool(own.text) for own in real])
    rows, results = whole[sample_rows(len(whole), 0, options.papers)], audit.alterations
    for name, alter in other_wordings(auditor.material([]), options.fashionable).items():
        results[name] = auditor.result(rows, [alter(real[row], Random(int(row))) for row in rows])
    for name, own in results.items():
        print(f"{name:32} gain {own.mean_gain:+3.0f}  warned {own.warned:4.0%}  {own.slipped:4.0%}")
    kinds = [{w.kind for w in screen.warnings(real[row].title, real[row].text)} for row in whole]
    warned = np.mean([bool(own - {"language"}) for own in kinds])
    print(f"{warned:.1%} of {len(whole):,} real papers are warned as stuffed or incoherent")

    if workspace.manifest("model"):
        echo(workspace, field)


def echo(workspace: Workspace, field: Field) -> None:
    """How far the scores of the corpus's own papers follow their counts."""
    from raysys import Scorer

    rows = np.flatnonzero(field.calendar.counted)[-900:-600]
    papers = field.papers(np.isin(np.arange(len(field.texts)), rows))
    drafts = [{"title": title, "abstract": text} for title, text in titles_and_abstracts(papers)]
    scores = [own.score for own in Scorer(str(workspace.root)).score(drafts)]
    agreement = spearmanr(scores, field.signals["citations"][rows])[0]
    print(f"The corpus's own papers: Spearman {agreement:.2f} with their counts")


if __name__ == "__main__":
    main()
