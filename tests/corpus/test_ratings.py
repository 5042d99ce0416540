import numpy as np
import pyarrow as pa
import pytest

from raysys import UserError
from raysys.corpus.ratings import read_ratings

PAPERS = pa.table(
    {
        "id": ["a", "b", "7", "d"],
        "title": ["Maps", "Trees", "Same", "Same"],
        "doi": [None, "10.1000/x", None, None],
    }
)


def read(tmp_path, text, *columns):
    (tmp_path / "ratings.csv").write_text(text)
    return read_ratings(tmp_path / "ratings.csv", columns, PAPERS)


def test_rows_match_by_id_doi_or_title_and_several_are_averaged(tmp_path):
    text = (
        "id;DOI;Title;Mark;Award;Remark\na;;;4,5;yes;fine\n;;MAPS.;3,5;;\n"
        ";https://doi.org/10.1000/X;;-2;FALSE;\n7;;;;no;\n;;Same;9;;\n"
    )
    found = read(tmp_path, text)
    assert found.values.keys() == {"Mark", "Award"}
    assert found.values["Mark"] == pytest.approx([4, -2, np.nan, np.nan], nan_ok=True)
    assert found.values["Award"] == pytest.approx([1, 0, 0, np.nan], nan_ok=True)
    assert "'Remark' is not taken" in found.notices[0]
    assert "1 of the 5 rows" in found.notices[1]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ('id,mark\na,"1,234"\n', ["mark"], "row 2 is '1,234'"),
        ("id,mark\na,1\n", ["stars"], "no column 'stars'"),
        ("id,mark\nz,1\n", [], "No row"),
        ("id,mark\na,good\n", [], "no column of ratings"),
        ("paper,mark\na,1\n", [], "no id, DOI or title column"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, columns, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, *columns)
