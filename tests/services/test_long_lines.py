import gzip

import pytest

from raysys import UserError
from raysys.corpus.readers.files import FileSource
from raysys.corpus.shards import reading
from tests.services.test_shards import packed


def texts_in(path):
    file = FileSource(path, path.name)
    tables = reading.read_additions(reading.kind_of(file), file, lambda ids: ids.is_valid())
    return [text for table in tables for text in table["full_text"].to_pylist()]


def shard(path, texts):
    bodies = ({"text": text, "annotations": None} for text in texts)
    packed(path, *({"corpusid": n, "body": b, "bibliography": None} for n, b in enumerate(bodies)))
    return path


@pytest.mark.parametrize("sizes", [(10, 1_100_000, 10), (9_000_000, 10, 9_000_000)])
def test_a_full_text_of_megabytes_is_read_wherever_it_stands(tmp_path, sizes):
    texts = ["x" * size for size in sizes]
    assert texts_in(shard(tmp_path / "0.gz", texts)) == texts


def test_a_line_past_the_limit_or_a_field_of_another_type_is_not_called_damage(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 2**18)
    monkeypatch.setattr(reading, "_LONGEST_LINE", 2**20)
    assert len(texts_in(shard(tmp_path / "0.gz", ["a", "x" * (2**20 - 100), "b"]))) == 3
    with pytest.raises(UserError, match="a line of over 1 MiB"):
        texts_in(shard(tmp_path / "0.gz", ["a", "x" * 2**20, "b"]))
    with pytest.raises(UserError, match="field of another type"):
        texts_in(shard(tmp_path / "0.gz", ["a", 7]))


def test_half_a_character_is_replaced_and_a_cut_line_is_damage(tmp_path):
    texts = ["half \ud835 a letter", "whole \U0001d465, and TeX's \\udash"]
    assert texts_in(shard(tmp_path / "0.gz", texts)) == ["half \ufffd a letter", texts[1]]
    (tmp_path / "0.jsonl").write_bytes(gzip.decompress((tmp_path / "0.gz").read_bytes())[:-30])
    with pytest.raises(UserError, match="cut short"):
        texts_in(tmp_path / "0.jsonl")
