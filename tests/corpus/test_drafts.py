import pickle
from datetime import date
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from raysys import UserError
from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import read_drafts, read_drafts_with_notes
from raysys.corpus.drafts.records import Draft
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


PITCH = "We ask how pilots read maps of the tide, and draw better ones for them. " * 3
IDEAS = [[f"Maps of the tide in harbour {n}", PITCH.strip()] for n in range(3)]


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "drafts.xlsx")
    return tmp_path / "drafts.xlsx"


def test_every_row_of_a_workbook_is_a_draft_or_is_named_in_a_notice(tmp_path):
    path = workbook(
        tmp_path,
        notes=[["Title", "Our ideas"], ["Owner", "Ann"]],
        whole=[["Early idea", PITCH], ["Title", "Abstract"], *IDEAS],
        titles=[["Title"], ["Trees"]],
        pitches=[["Title", "Pitch"], *IDEAS],
        bare=IDEAS,
        hidden=[["Title"], ["Old"]],
    )
    drafts, notices, _ = read_drafts_with_notes(path, PLAIN)
    assert [bool(draft.abstract) for draft in drafts] == [True] * 3 + [False] * 4 + [True] * 3
    for part in (
        "Only titles were read from the sheet 'pitches'",
        "above the header: row 1 of the sheet 'whole'",
        "no title or abstract column: rows 1, 2 of the sheet 'notes'",
        "hidden sheet: rows 1, 2 of the sheet 'hidden'",
    ):
        assert part in " ".join(notices)


def test_the_columns_behind_a_sheet_of_instructions_are_offered(tmp_path):
    advice = [["Put one draft in each row"], ["Send it back before the end of term"]]
    path = workbook(tmp_path, advice=advice, drafts=[["Project", "Pitch"], *IDEAS])
    with pytest.raises(UnknownColumns) as raised:
        read_drafts(path, PLAIN)
    chosen = dict(zip(("title", "abstract"), raised.value.choices, strict=False))
    drafts = read_drafts(path, IngestSettings(columns=chosen))
    assert [[draft.title, draft.abstract] for draft in drafts] == IDEAS


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("chosen", [{}, {"title": IDEAS[0][0], "abstract": IDEAS[0][1]}])
def test_a_table_with_no_header_loses_no_row(tmp_path, separator, chosen):
    content = pd.DataFrame(IDEAS).to_csv(sep=separator, header=False)
    drafts = read_drafts(written(tmp_path, content), IngestSettings(columns=chosen))
    assert [[draft.title, draft.abstract] for draft in drafts] == IDEAS


HEADING = "Tell us what you will do in about 200 words,\nwith the problem, the method " * 2


@pytest.mark.parametrize("chosen", [HEADING, HEADING[:40]])
def test_a_long_heading_can_be_chosen_whole_or_as_it_is_shown(tmp_path, chosen):
    path = written(tmp_path, pd.DataFrame(IDEAS, columns=["Title", HEADING]).to_csv(index=False))
    drafts = read_drafts(path, IngestSettings(columns={"abstract": chosen}))
    assert [[draft.title, draft.abstract] for draft in drafts] == IDEAS


def test_an_empty_row_or_a_date_to_come_stops_no_table(tmp_path):
    path = written(tmp_path, "No,Title,Date\n1,Maps,TBD\n2,,\n3,Trees,2020\n")
    drafts, notices, _ = read_drafts_with_notes(path, PLAIN)
    assert [(d.id, d.published) for d in drafts] == [("1", None), ("3", date(2020, 7, 1))]
    assert "date cannot be read: row 2" in notices[-2]
    assert "no title or abstract: row 3" in notices[-1]
    with pytest.warns(UserWarning) as warned:
        read_drafts(path, PLAIN)
    assert [str(warning.message) for warning in warned] == notices[-2:]
    with pytest.raises(UserError, match="Row 2"):  # a program counts on a result for each
        read_drafts(["Maps", ""], PLAIN)


def test_a_text_of_a_megabyte_is_cut_with_a_notice(tmp_path):
    text = "tide " * 200_000
    for source in (written(tmp_path, f"title,abstract\nMaps,{text}\n"), [text]):
        [draft], notices, _ = read_drafts_with_notes(source, PLAIN)
        assert (len(draft.abstract), "cut at 20,000" in notices[-1]) == (20_000, True)
    assert len(Draft("1", text, text, None, None).title) == 20_000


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
