"""Published papers as drafts, with a fifth of their references hidden."""

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.dates import Published
from raysys.corpus.drafts import Draft, read_drafts
from raysys.corpus.manuscripts.body import without_marks
from raysys.review.reviewer import Reviewer

FOLDS = 5
_IN_TEXT = re.compile(
    r"[A-Z][\w'-]+(?: (?:and|&) [A-Z][\w'-]+| et al\.?)?,? \(?(?:19|20)\d\d[a-z]?\)?"
)


class Case(NamedTuple):
    draft: Draft
    hidden: dict[int, set[int]]
    """The rows of the hidden papers that are in the corpus, and the passages that cited each."""


def abstracts(reviewer: Reviewer, first: int, last: int) -> Iterator[Case]:
    """Each paper with two or more earlier references, as its abstract and four fifths of them."""
    library, draw = reviewer.library, random.Random(0)
    ids = library.papers["id"].to_pylist()
    rows = [n for n, day in enumerate(library.papers["published"].to_pylist()) if day.year >= first]
    for row, paper in zip(rows, library.read(rows).to_pylist(), strict=True):
        day = Published(paper["published"], paper["precision"]).middle
        earlier = reviewer.searcher.papers_before(day)
        cited = [n for n in library.references[row].as_py() or () if n < earlier]
        if day.year <= last and len(cited) > 1:
            hidden = draw.sample(cited, max(round(len(cited) / FOLDS), 1))
            kept = tuple(ids[n] for n in cited if n not in hidden)
            draft = Draft(paper["id"], paper["title"], paper["abstract"] or "", day, None, kept)
            yield Case(draft, {n: set() for n in hidden})


def full_texts(reviewer: Reviewer, file: Path, first: int, last: int) -> Iterator[Case]:
    """Each full text, read as a manuscript. Every fifth of its bibliography is hidden in turn.

    All marks are taken out of the text, so neither a name nor a gap shows what was hidden.
    """
    for paper in pq.read_table(file).to_pylist():
        if not (paper["full_text"] and first <= int(paper["published"][:4]) <= last):
            continue
        with TemporaryDirectory() as folder:
            (path := Path(folder, "paper.txt")).write_text(paper["full_text"])
            given = {"title": paper["title"], "text": paper["abstract"]}
            [whole] = read_drafts(path, IngestSettings(), **given)
        day = date(int(paper["published"][:4]), 1, 1)
        earlier = reviewer.searcher.papers_before(day)
        rows = reviewer.resolver.rows(pa.array(whole.references, pa.string())).tolist()
        row_of = dict(zip(whole.references, rows, strict=True))
        entries = random.Random(0).sample(whole.references, len(whole.references))
        for fold in range(FOLDS):
            gone = set(entries[fold::FOLDS])
            kept = tuple(entry for entry in whole.references if entry not in gone)
            hidden = {
                row_of[entry]: {n for n, passage in enumerate(whole.body) if entry in passage.cites}
                for entry in gone
                if 0 <= row_of[entry] < earlier and row_of[entry] not in map(row_of.get, kept)
            }
            body = tuple(
                replace(
                    passage,
                    text=_IN_TEXT.sub("", without_marks(passage.text)),
                    cites=tuple(entry for entry in passage.cites if entry not in gone),
                )
                for passage in whole.body
            )
            if hidden:
                yield Case(replace(whole, published=day, references=kept, body=body), hidden)
