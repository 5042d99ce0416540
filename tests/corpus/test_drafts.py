import pickle
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from raysys import UserError
from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import read_drafts, read_drafts_with_notes
from raysys.errors import AmbiguousDate, UnknownColumns

PLAIN = IngestSettings()
ROWS = [
    {
        "id": 7,
        "title": "Maps",
        "abstract": "Of maps.",
        "date": date(2020, 2, 1),
        "refs": ["a", "b"],
    },
    {"id": 8, "title": "Trees", "abstract": None, "date": None, "refs": None},
]


def written(tmp_path, content, name="drafts.csv"):
    (tmp_path / name).write_text(content)
    return tmp_path / name


@pytest.mark.parametrize(
    "frame",
    [
        pa.Table.from_pylist(ROWS),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).convert_dtypes().set_index("id"),
        pd.DataFrame(ROWS).assign(mixed=[1, "a"], date=lambda rows: pd.to_datetime(rows["date"])),
        pa.Table.from_pylist(ROWS).to_pandas(),
    ],
)
def test_a_dataframe_gives_its_rows(frame):
    assert read_drafts(frame, PLAIN) == read_drafts(ROWS, PLAIN)


@pytest.mark.parametrize("column", [pd.Series, pa.chunked_array])
def test_a_column_of_a_dataframe_gives_texts(column):
    texts = ["One idea", "Another"]
    source = column(texts if column is pd.Series else [texts])
    assert [draft.text for draft in read_drafts(source, PLAIN)] == texts


@pytest.mark.parametrize(
    ("header", "title", "abstract"),
    [
        ("Title,Abstract (max 250 words)", 0, 1),
        ("Name,Working title,Abstract", 1, 2),
        ("Job title,Title of your paper,Description,Your abstract - up to 200 words", 1, 3),
        ("Name,Project title *,Short description", 1, 2),
        ("Source title,Name,Summary (100 words)", 1, 2),
        ("What is the title of your talk?,Abstract word count,Abstract [English]", 0, 2),
    ],
)
def test_the_headers_of_forms_are_found_and_reported(tmp_path, header, title, abstract):
    names = header.split(",")
    row = [f"Cell {name}" for name in "abcd"[: len(names)]]
    read = read_drafts_with_notes(written(tmp_path, f"{header}\n{','.join(row)}\n"), PLAIN)
    assert [(d.title, d.abstract) for d in read.drafts] == [(row[title], row[abstract])]
    assert read.columns == ({"title": names[title], "abstract": names[abstract]}, names)
    assert f"titles from '{names[title]}', abstracts from '{names[abstract]}'" in read.notices[0]


def test_titles_alone_come_with_a_notice_and_a_choice(tmp_path):
    path = written(tmp_path, "Title,Pitch\nMaps,Of maps.\n")
    assert "Only titles" in read_drafts_with_notes(path, PLAIN).notices[1]
    chosen = IngestSettings(columns={"abstract": "Pitch"})
    assert read_drafts(path, chosen)[0].text == "Maps. Of maps."


@pytest.mark.parametrize(
    ("content", "kind", "choices"),
    [
        ("Who,What\nA,B\n", UnknownColumns, ["Who", "What"]),
        ("title,date\nA,01/02/2026\n", AmbiguousDate, ["dmy", "mdy"]),
    ],
)
def test_a_question_carries_its_choices_between_processes(tmp_path, content, kind, choices):
    with pytest.raises(kind) as raised:
        read_drafts(written(tmp_path, content), PLAIN)
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.choices == choices
    assert "--" in str(error)
    assert " --" not in error.problem


def test_rows_of_several_files_keep_distinct_ids(tmp_path):
    paths = [written(tmp_path, "title\nMaps\n", name) for name in ("a.csv", "b.csv")]
    assert [draft.id for draft in read_drafts(paths, PLAIN)] == ["a.csv:1", "b.csv:1"]
    with pytest.raises(UserError, match="more than 1 drafts"):
        read_drafts(paths, PLAIN, most=1)
    with pytest.raises(UserError, match="correct one draft"):
        read_drafts(paths, PLAIN, title="Trees")


def test_a_title_and_text_alone_are_a_draft():
    assert read_drafts([], PLAIN, title="Maps", text="Of maps.")[0].text == "Maps. Of maps."


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "xls", "csv", "txt"])
def test_a_sign_up_sheet_as_libreoffice_saves_it(suffix):
    path = Path(__file__).with_name("sheets") / f"sign-up.{suffix}"
    drafts, _, columns = read_drafts_with_notes(path, PLAIN)
    assert [(draft.title, len(draft.abstract.split()), draft.published) for draft in drafts] == [
        ("Tide maps from sparse buoys", 19, date(2026, 2, 1)),
        ("Gráficos for naïve readers", 10, date(2026, 2, 2)),
        ("Sketching uncertainty", 10, date(2026, 2, 3)),
    ]
    assert list(columns.taken.values()) == columns.headers[1:]
