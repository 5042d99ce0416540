import re
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from raysys.config.section import MINILM
from raysys.forecast.data.field import REFERENCES
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.encoder import load_encoder
from raysys.forecast.library import store
from raysys.forecast.library.links import link
from raysys.forecast.library.search import Search
from raysys.forecast.library.word_vectors import word_vectors
from raysys.forecast.library.words import word_scores
from raysys.stats import unit
from raysys.workspace.folder import Folder


def library_of(titles, vectors, references, years=None):
    years = years or range(2000, 2000 + len(titles))
    dates = {"published": [date(year, 1, 1) for year in years], "precision": ["day"] * len(titles)}
    library = store.title_library(pa.table({"title": titles, **dates}), unit(vectors))
    return replace(library, references=pa.array(references, REFERENCES))


def related(library, text, vector, day=None, count=10):
    search = Search(library)
    return search.related(search.match(text, unit([vector])[0], search.papers_before(day)), count)


@pytest.mark.slow
def test_torch_gives_the_word_vectors_that_int8_does(encoder):
    text = "Na\u00efve edge-bundling hides outliers. " * 60
    own, other = (word_vectors(each, text) for each in (encoder, load_encoder(MINILM, "torch")))
    assert own.words == other.words == re.findall(r"\w+", text)
    assert (own.vectors * other.vectors).sum(axis=1).min() > 0.9


def test_words_match_by_stem_and_rare_ones_count_most():
    texts = ["We bundled the edges.", "Edges of maps.", "Edges of charts.", "I want a plan.", ""]
    scores = word_scores("I want to plan edge BUNDLING", texts)
    assert scores[0] > 3 * scores[1] > 0
    assert scores[3:].tolist() == word_scores("?", texts[:2]).tolist() == [0, 0]


def test_a_stored_library_is_the_corpus_in_any_number_of_blocks(stored, tmp_path, monkeypatch):
    corpus, folder = Corpus(stored, stored.manifest("papers")), Folder.at(tmp_path)
    whole = store.corpus_library(corpus, None)
    monkeypatch.setattr(store, "MOST_IN_A_BLOCK", 100)
    monkeypatch.setattr(store, "_ROWS_A_GROUP", 16)
    store.write_library(folder, corpus)
    read, rows = store.read_library(folder, whole.papers, None), [239, 3, 120, 3, 17]
    assert len((folder / "words").sizes()) == 3
    assert read.read(rows)["abstract"].to_pylist() == corpus.column("abstract").take(rows).tolist()
    assert read.references.tolist() == corpus.references.tolist()
    text = corpus.index["title"][150].as_py()
    assert read.words.scores(text, 200) == pytest.approx(whole.words.scores(text, 200))
    assert read.words.scores(text, 200).argmax() == 150


def test_later_papers_change_nothing_in_a_dated_search(stored):
    corpus = Corpus(stored, stored.manifest("papers"))
    papers, vectors = corpus.index, corpus.vectors(stored.manifest("embeddings"))
    day, text = papers["published"][150].as_py(), papers["title"][150].as_py()
    whole = replace(store.title_library(papers, vectors), references=corpus.references)
    earlier = replace(
        store.title_library(papers[:150], vectors[:150]), references=corpus.references[:150]
    )
    assert related(whole, text, vectors[150], day) == related(earlier, text, vectors[150])
    assert related(whole, text, vectors[150])[0] == 150


def test_the_graph_adds_what_close_papers_cite_and_does_not_bury_an_old_twin():
    draw = np.random.default_rng(0)
    vectors, topic = draw.normal(size=(300, 64)), draw.normal(size=64)
    vectors[270:] = topic + draw.normal(size=(30, 64))
    vectors[0], vectors[200] = topic + draw.normal(size=64) / 2, topic / 2 + vectors[200]
    cites = [[]] * 270 + [[200, *range(270, min(row, 275))] for row in range(270, 300)]
    years = [1980] + [2015] * 269 + [2020] * 30
    found = related(library_of(["A paper"] * 300, vectors, cites, years), "", topic)
    assert (found[0], 200 in found, len(set(found))) == (0, True, 10)
    assert 200 not in related(library_of(["A paper"] * 300, vectors, [[]] * 300, years), "", topic)


def test_word_by_word_a_paper_is_found_in_other_words_and_past_the_encoder_s_length(encoder):
    """The papers have one vector, and share no word with the draft, so nothing else can tell."""
    wanted = "Physicians inspect tumours inside the lung."
    filler = "The results are then discussed at some length in a further section. " * 25
    titles = ["Drivers avoid traffic jams.", f"{filler}{wanted}", "Students learn algebra."]
    search, vector = Search(library_of(titles, np.ones((3, 4)), [[]] * 3)), unit(np.ones((1, 4)))[0]
    match = search.match("Doctors look at chest cancer", vector, 3, encoder)
    assert (match.closeness.any(), search.related(match, 3)[0]) == (False, 1)
    assert search.passage(match, "A title", f"{titles[1]} {titles[2]}") == wanted
    assert search.match("It is what it is", vector, 3, encoder).wording is None


def test_a_reference_to_a_later_paper_and_a_library_of_two():
    library = library_of(["Maps", "Trees", "Charts"], np.eye(3), [[2], None, [0]])
    assert related(library, "maps", [1, 0, 0], date(2001, 6, 1)) == [0, 1]


@pytest.mark.parametrize(
    ("paper", "address"),
    [
        (("a", "10.1002/x<1>#2", None), "https://doi.org/10.1002/x%3C1%3E%232"),
        (("2101.00001v2", None, None), "https://arxiv.org/abs/2101.00001"),
        (("W12345", None, None), "https://openalex.org/W12345"),
        (("a", None, ["pmid:77"]), "https://pubmed.ncbi.nlm.nih.gov/77"),
        (("https://example.org/a b", None, None), "https://example.org/a%20b"),
        (("javascript:x", None, None), "https://scholar.google.com/scholar?q=%22A+%26+B%22"),
    ],
)
def test_links(paper, address):
    assert link(*paper, "A & B") == address
