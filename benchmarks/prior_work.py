"""How well `review` finds prior work, in a workspace that has papers and vectors.

python -m benchmarks.prior_work WORKSPACE --cited 2016 2021
python -m benchmarks.prior_work WORKSPACE --reworded benchmarks/reworded.yaml
python -m benchmarks.prior_work WORKSPACE --hidden 2016 2021 [--full-texts pmlr.parquet]
python -m benchmarks.prior_work WORKSPACE --closeness benchmarks/reworded.yaml [--others FILE]
"""

import argparse
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.hiding import abstracts, full_texts
from raysys.corpus.clean.text import paper_text
from raysys.corpus.drafts import Draft
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import local_encoder
from raysys.forecast.library.limits import Closeness
from raysys.forecast.library.ranking import CitationRanking
from raysys.forecast.library.search import Search, best
from raysys.forecast.library.store import corpus_library
from raysys.review.missing import Suggester
from raysys.review.reviewer import Reviewer
from raysys.stats import Floats, Vectors, bootstrap, interval
from raysys.workspace.store import Workspace

CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
FOUND, RERANKED = 10, 20


class Methods:
    """The product's search, and the plainer ones that it is compared with."""

    def __init__(self, location: str, cross_encoder: bool) -> None:
        workspace = Workspace(location)
        corpus = Corpus(workspace, workspace.require("papers", "ingest SOURCE"))
        embeddings = workspace.require("embeddings", "embed")
        self.library = corpus_library(corpus, corpus.vectors(embeddings))
        self.texts = corpus.texts().to_pylist()
        self.search, self.encoder = Search(self.library), local_encoder(embeddings)()
        self.reranker: Any = None
        self.reranking_seconds: list[float] = []
        if cross_encoder:
            from sentence_transformers import CrossEncoder

            self.reranker = CrossEncoder(CROSS_ENCODER, device="cpu")

    def found(self, text: str, vector: Vectors, papers: int) -> dict[str, list[int]]:
        match = self.search.match(text, vector, papers, self.encoder)
        found = {
            "vectors": best(match.similarity, FOUND),
            "words": best(self.library.words.scores(text, papers), FOUND),
            "both": best(match.closeness, FOUND),
            "review": self.search.related(match, FOUND),
        }
        if self.reranker:
            rows, started = best(match.closeness, RERANKED), time.process_time()
            pairs = [(text, self.texts[row]) for row in rows]
            scores = self.reranker.predict(pairs, batch_size=1, show_progress_bar=False)
            self.reranking_seconds.append(time.process_time() - started)
            mixed = scores / scores.std() + match.closeness[rows] / match.closeness[rows].std()
            found["cross-encoder"] = rows[best(scores, FOUND)]
            found["cross-encoder and both"] = rows[best(mixed, FOUND)]
        return {name: list(rows) for name, rows in found.items()}


def cited(methods: Methods, first: int, last: int, sample: int | None) -> None:
    """Each paper is searched for among earlier ones alone, by its title and abstract."""
    library = methods.library
    days, references = library.papers["published"].to_pylist(), library.references.to_pylist()
    rows = [
        row
        for row, day in enumerate(days)
        if first <= day.year <= last
        and min(references[row] or [np.inf]) < methods.search.papers_before(day)
    ]
    rows = sorted(random.Random(0).sample(rows, min(sample or len(rows), len(rows))))
    cutoffs = {"before its date": days, "of earlier years": [date(d.year, 1, 1) for d in days]}
    for name, cutoff in list(cutoffs.items())[: 1 if methods.reranker else None]:
        hits, wanted = defaultdict(list), []
        for row in rows:
            papers = methods.search.papers_before(cutoff[row])
            if earlier := {own for own in references[row] if own < papers}:
                wanted.append(len(earlier))
                found = methods.found(methods.texts[row], library.vectors[row], papers)
                for method, own in found.items():
                    hits[method].append(len(earlier.intersection(own)))
        print(f"Cited papers {name} among the ten found, for {len(wanted):,} papers:")
        for method, own in hits.items():
            shares = np.divide(own, wanted)
            print(f"  {method}: {_mean(shares)} a paper, {sum(own) / sum(wanted):.1%} pooled")


def _mean(shares: Floats) -> str:
    low, high = interval(bootstrap(lambda n: n @ shares / n.sum(axis=1), len(shares), 1000))
    return f"{shares.mean():.1%} ({low:.1%} to {high:.1%})"


def reworded(methods: Methods, file: Path, sample: int | None) -> None:
    """Each proposal is undated, so every paper is searched, the original's followers too."""
    proposals = list(yaml.safe_load(file.read_text()).items())
    proposals = random.Random(0).sample(proposals, min(sample or len(proposals), len(proposals)))
    papers, ranks, kept, copied = methods.library.papers.to_pydict(), defaultdict(list), [], 0
    for own_id, text in proposals:
        row = papers["id"].index(own_id)
        found = methods.found(text, methods.encoder.encode([text])[0], len(papers["id"]))
        for method, own in found.items():
            ranks[method].append([*own, row].index(row) + 1)
        words = _words(text)
        kept += set(words) & set(_words(papers["title"][row])) - ENGLISH_STOP_WORDS
        same = SequenceMatcher(None, words, _words(methods.texts[row]), False).find_longest_match()
        copied = max(copied, same.size)
    print(f"Words kept from titles: {', '.join(sorted(kept)) or 'none'}.")
    print(f"The longest run of words shared with a paper: {copied}.")
    print(f"Originals of {len(proposals)} proposals that come first, in three, and in ten:")
    for method, own in ranks.items():
        print(f"  {method}:", *(sum(rank <= place for rank in own) for place in (1, 3, FOUND)))


def hidden(location: str, first: int, last: int, texts: Path | None, sample: int | None) -> None:
    """The ranking is learnt from the papers before `first`, and each search from earlier ones."""
    reviewer = Reviewer(Workspace(location))
    library, search, encoder = reviewer.library, reviewer.searcher, reviewer.model.encoder
    ranking = CitationRanking(library, search)
    ranking.learn(search.papers_before(date(first, 1, 1)))
    suggester, encoder.encode = Suggester(library, search, ranking), _remembered(encoder.encode)
    cases = list(
        full_texts(reviewer, texts, first, last) if texts else abstracts(reviewer, first, last)
    )
    cases = random.Random(0).sample(cases, min(sample or len(cases), len(cases)))
    hits, placed = defaultdict(list), []
    for draft, wanted in cases:
        papers, cited = search.papers_before(draft.published), reviewer.matched(draft)
        whole = search.match(draft.text, encoder.encode([draft.text])[0], papers)
        is_cited = np.isin(np.arange(papers), list(cited.values()))
        lists = library.references[:papers]
        citing, listed = pc.list_parent_indices(lists).to_numpy(), lists.flatten().to_numpy()
        shared = np.bincount(citing, np.isin(listed, list(cited.values())), papers)
        together = np.bincount(listed, shared[citing], papers)[:papers]
        # With no body, the passages bear only on where a paper belongs, so they need no vectors.
        suggested = suggester.suggest(draft, whole, cited, encoder if texts else None)[:FOUND]
        rows, scores = ranking.scores(whole, draft.published, np.flatnonzero(is_cited).tolist())
        methods = {
            "abstract alone": best(np.where(is_cited, -np.inf, whole.closeness), FOUND),
            "co-citation alone": best(np.where(is_cited, -np.inf, together), FOUND),
            "review without the body": rows[best(scores, FOUND)],
            "review": [paper.row for paper in suggested],
        }
        for method, chosen in methods.items():
            hits[method].append(len(wanted.keys() & set(chosen)))
        placed += [
            paper.paragraph in wanted[paper.row] for paper in suggested if wanted.get(paper.row)
        ]
    sizes = [len(case.hidden) for case in cases]
    print(f"Of {sum(sizes):,} hidden references in {len(cases):,} drafts, ten suggestions find:")
    for method, counts in hits.items():
        pooled = sum(counts) / sum(sizes)
        print(f"  {method}: {_mean(np.divide(counts, sizes))} a draft, {pooled:.1%} pooled")
    if placed:
        print(
            f"{np.mean(placed):.0%} of {len(placed)} were put in a paragraph that had cited them."
        )


def _remembered(encode: Callable[[Sequence[str]], Vectors]) -> Callable[[Sequence[str]], Vectors]:
    vector = cache(lambda text: encode([text])[0])
    return lambda texts: np.stack(list(map(vector, texts)))


def closeness(location: str, file: Path, others: Sequence[Path], sample: int) -> None:
    """How the closest paper is labelled: for rewordings, new papers, and other fields' papers."""
    reviewer = Reviewer(Workspace(location))
    library, search, encoder = reviewer.library, reviewer.searcher, reviewer.model.encoder
    size, counts = len(library.papers), defaultdict(Counter)

    def labels(text: str, papers: int, without: int | None = None) -> dict[int, str | None]:
        match = search.match(text, encoder.encode([text])[0], papers, encoder)
        if without is not None:
            match.closeness[without] = match.similarity[without] = 0
        twin = search.twin(match)
        return {row: search.closeness(match, row, twin) for row in search.related(match, FOUND)}

    def closest(labelled: dict[int, str | None]) -> str:
        return next(label for label in get_args(Closeness) if label in labelled.values())

    for paper_id, text in yaml.safe_load(file.read_text()).items():
        [row] = reviewer.rows([paper_id])
        counts["the original of a rewording"][labels(text, size).get(row, "not in the ten")] += 1
        counts["a rewording, without its original"][closest(labels(text, size, row))] += 1
    rows = random.Random(0).sample(range(size * 9 // 10, size), sample)
    for row, paper in zip(rows, library.read(rows).to_pylist(), strict=True):
        text = paper_text(paper["title"], paper["abstract"])
        counts["a new paper, against earlier ones"][closest(labels(text, row))] += 1
    for other in others:
        papers = pq.read_table(other, columns=["title", "abstract"]).drop_null().to_pylist()
        for paper in random.Random(0).sample(papers, sample):
            draft = Draft("", paper["title"], paper["abstract"], None, None, ("elsewhere",))
            [review] = reviewer.review([replace(draft, in_bulk=True)]).reviews
            counts[f"a paper of {other.name}"]["outside" if review.outside else "inside"] += 1
    print(search.limits, *(f"{name}: {dict(count)}" for name, count in counts.items()), sep="\n")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("--cited", nargs=2, type=int, metavar=("FIRST_YEAR", "LAST_YEAR"))
    parser.add_argument("--reworded", nargs="*", type=Path, default=[], metavar="FILE")
    parser.add_argument("--sample", type=int, help="Use this many papers, at random.")
    parser.add_argument("--cross-encoder", action="store_true", help=f"Try {CROSS_ENCODER}.")
    parser.add_argument("--hidden", nargs=2, type=int, metavar=("FIRST_YEAR", "LAST_YEAR"))
    parser.add_argument("--full-texts", type=Path, help="With --hidden: a corpus that has them.")
    parser.add_argument("--closeness", type=Path, metavar="REWORDINGS")
    parser.add_argument("--others", nargs="*", type=Path, default=[], help="Other fields' papers.")
    given = parser.parse_args()
    if given.hidden:
        return hidden(given.workspace, *given.hidden, given.full_texts, given.sample)
    if given.closeness:
        return closeness(given.workspace, given.closeness, given.others, given.sample or 60)
    methods = Methods(given.workspace, given.cross_encoder)
    if given.cited:
        cited(methods, *given.cited, given.sample)
    for file in given.reworded:
        reworded(methods, file, given.sample)
    if seconds := methods.reranking_seconds:
        print(f"The cross-encoder took {np.mean(seconds):.1f} CPU-seconds for {RERANKED} papers.")
    return None


if __name__ == "__main__":
    main()
