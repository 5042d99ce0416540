from datetime import date

import pyarrow as pa

from raysys.config.ideation import SampleSettings
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.ingest.receipts import Receipt
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import RowReader
from raysys.corpus.schema import PAPERS, read_parts
from raysys.ideate.data.eligibility import screen
from raysys.workspace.folder import Folder

PLAIN = {"title": "Retracted papers and who cites them", "abstract": "Text.", "year": 2010}
MARKS = {
    "sound": {"is_retracted": "False", "PubMed ID": "0077"},
    "flag": {"is_retracted": True},
    "title": {"title": "RETRACTED ARTICLE: Maps"},
    "type": {"Document Type": "Article; Retracted Publication"},
}


def papers():
    reader = RowReader("a", lambda: iter(()), ColumnFinder({}), None)
    records = (RawRecord(1, PLAIN | {"id": key, "citations": 1} | MARKS[key]) for key in MARKS)
    return pa.Table.from_pylist(list(map(reader.paper, records)), PAPERS)


def retracted_ids(parts):
    papers = read_parts(parts, PAPERS, ["id", "retracted"])
    return papers["id"].filter(papers["retracted"])


def test_retracted_papers_are_marked_and_never_become_pairs(tmp_path):
    table, parts = papers(), Folder.at(tmp_path)
    parts.write_table("0.parquet", table)
    assert retracted_ids(parts).to_pylist() == ["flag", "title", "type"]
    reasons = screen(table, SampleSettings(), date(2020, 1, 1))["reason"].to_pylist()
    assert reasons == ["", "retracted", "retracted", "retracted"]
    assert table["aliases"][0].as_py() == ["pmid:77"]


def test_a_corpus_without_the_column_has_none_retracted(tmp_path):
    old, parts = papers().drop_columns("retracted"), Folder.at(tmp_path)
    parts.write_table("0.parquet", old)
    assert len(retracted_ids(parts)) == 0
    assert set(screen(old, SampleSettings(), date(2020, 1, 1))["reason"].to_pylist()) == {""}


def test_a_retraction_makes_what_was_learnt_stale_but_not_the_vectors():
    marked = Receipt.of_part(papers()).digests
    blank = papers().drop_columns("retracted").append_column("retracted", pa.nulls(4, pa.bool_()))
    assert [k for k, v in Receipt.of_part(blank).digests.items() if v != marked[k]] == ["rest"]
