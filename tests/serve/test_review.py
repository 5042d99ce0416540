"""The review's routes and the page, with the real models and Chromium on a phone."""

import csv
import io
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from raysys.serve.schemas import MOST_BYTES, MOST_FILE_BYTES
from raysys.workspace.store import Workspace
from tests.browser import PHONE, broken_words, browsing, fits
from tests.cli.inprocess import document
from tests.corpus.documents import pdf
from tests.serve.inprocess import serving
from tests.support import ROOT, choices, commands

TOKEN = "a-long-secret"
SHEETS = ROOT / "tests/corpus/sheets"
MARKUP = "<img src=x onerror='window.ran = 1'>"
ABSTRACT = (
    "Flood warnings come too late for families in coastal towns. We ask large language models "
    "about the level of a river, and refine their answer with rainfall radar. In a study on ten "
    "rivers, the warnings came earlier and residents preferred them to those of earlier methods."
)
PAPERS = [
    {"id": "far", "title": "Sourdough", "abstract": "Rye flour ferments slowly in a cellar. " * 6},
    {"id": "v1", "title": "Flood warning", "abstract": ABSTRACT},
    {"id": "bare", "title": "Flood warning with large language models"},
    {"id": "=v2", "title": "Flood warning", "abstract": ABSTRACT.replace("ten", "nine")},
]
MANUSCRIPT = f"# Steering flood warning\n\n## Abstract\n\n{ABSTRACT}\n\n## Introduction\n\nMore.\n"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def client(demo):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYSYS_TOKEN", TOKEN)
        with serving(demo[0]) as own:
            patch.undo()
            own.headers["Authorization"] = f"Bearer {TOKEN}"
            yield own


@contextmanager
def visiting(client):
    with browsing(**PHONE) as page:
        page.goto(str(client.base_url))
        yield page
    assert all(url.startswith(str(client.base_url)) for url in page.requests)


def table(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(k for row in rows for k in row)), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def upload(page, files):
    chosen = [{"name": name, "mimeType": "", "buffer": own} for name, own in files.items()]
    page.set_input_files("#file", chosen)


def test_a_review_is_that_of_the_command_as_json_or_as_a_page(client, demo, tmp_path):
    (file := tmp_path / "drafts.csv").write_text(table(PAPERS))
    expected = document("review", file, "-w", demo[0], "--html", tmp_path / "page.html")
    answer = client.post("/v1/review", json={"papers": PAPERS})
    uploaded = client.post("/v1/review/file", files={"file": (file.name, file.read_bytes())})
    assert uploaded.json()["reviews"] == expected["reviews"]
    assert [r["score"] for r in answer.json()["reviews"]] == [
        r["score"] for r in expected["reviews"]
    ]
    assert answer.json()["field"] == "a synthetic field"
    assert uploaded.json()["notices"][0].startswith("Read 4 drafts in drafts.csv:")
    page = client.post("/v1/review?format=html", json={"papers": PAPERS[:1]})
    assert page.text.startswith("<!doctype html>") and "Sourdough" in page.text
    assert {reply.headers["Cache-Control"] for reply in (answer, page)} == {"no-store"}
    assert 'requests_total{route="/v1/review",status="200"}' in client.get("/metrics").text


def test_no_review_or_view_is_given_without_the_token(client):
    for path in ("/v1/review", "/v1/review/file", "/views/review", "/views/review/file"):
        assert client.post(path, headers={"Authorization": ""}).status_code == 401
    assert client.get("/views/field", headers={"Authorization": ""}).status_code == 401


@pytest.mark.parametrize(
    ("files", "fields", "said"),
    [
        ([("photo.png", b"")], {}, "kind of file"),
        ([("a.csv", b"Heading\nMaps\n")], {}, "a.csv has no title or abstract column"),
        ([("a.csv", b"title,date\nMaps,01/02/2026\n")], {}, "`date_order=dmy`"),
        ([("a.csv", b"title\nMaps\n")], {"column": "title=Name"}, "no column 'Name'"),
        ([("a.csv", b"title\nMaps\n")], {"column": "title"}, "body.column.0"),
        ([("a.csv", b"title\nMaps\n")], {"title": ["A", "B"]}, "2 titles or texts"),
        ([("a.csv", b"title\nMaps\nCharts\n")], {"title": "A"}, "correct one draft"),
        ([("a.csv", b"title\nMaps\n")] * 2, {}, "given twice"),
        ([("a" * 300 + ".csv", b"title\nMaps\n")], {}, "rename it"),
    ],
)
def test_a_bad_upload_is_told_why_with_no_flag_or_path(client, files, fields, said):
    refused = client.post("/v1/review/file", files=[("file", own) for own in files], data=fields)
    error = refused.json()["error"]
    assert (refused.status_code, said in error) == (422, True), error
    assert " --" not in error and "raysys-" not in error


def test_files_have_a_limit_of_their_own_and_stay_in_their_folder(client):
    drafts = ("../../drafts.csv", b"title\nFlood warning\n")
    figure = ("figure.png", bytes(MOST_BYTES))
    notices = client.post("/v1/review/file", files=[("file", drafts), ("file", figure)]).json()[
        "notices"
    ]
    assert "in drafts.csv" in notices[0] and "figure.png" in notices[1]
    refused = client.post("/v1/review/file", files={"file": ("a.pdf", bytes(MOST_FILE_BYTES))})
    assert (refused.status_code, "32 MiB" in refused.json()["error"]) == (413, True)
    assert client.post("/v1/review", content=bytes(MOST_BYTES + 1)).status_code == 413


def test_a_copied_model_and_a_corpus_with_no_forecaster_are_served(demo, tmp_path):
    with serving(shutil.copytree(demo[0] / "model", tmp_path / "copy")) as copied:
        answer = copied.post("/v1/review", json={"papers": PAPERS[1:2]}).json()
        assert answer["reviews"][0]["score"] and len(answer["reviews"][0]["prior_work"]) >= 10
        assert answer["field"] == copied.get("/v1/field").json()["field"] == "a synthetic field"
        assert "How far to trust it" in copied.get("/views/field").text
        for timeline in (tmp_path / "copy").glob("*/timeline.parquet"):
            timeline.write_text("damaged")
        parts = copied.post("/views/review", json={"papers": PAPERS[:1]}).json()["parts"]
        assert "Sourdough" in parts["results"] and "cannot be read" in parts["field"]

    (file := tmp_path / "library.csv").write_text(table([own | {"year": 2020} for own in PAPERS]))
    commands.ingest(Workspace(tmp_path / "library"), choices(), [file])
    with serving(tmp_path / "library") as library:
        body = {"papers": [{"title": "Fermenting rye flour"}]}
        [review] = library.post("/v1/review", json=body).json()["reviews"]
        assert (review["score"], review["prior_work"][0]["id"]) == (None, "far")
        assert "Sourdough" in library.post("/views/review", json=body).json()["parts"]["results"]
        assert library.post("/v1/forecast", json=body).status_code == 404
        elsewhere = {"Sec-Fetch-Site": "cross-site"}
        assert library.post("/v1/review/file", headers=elsewhere).status_code == 403


def test_the_page_keeps_its_token_and_reviews_what_is_typed(client, demo):
    with visiting(client) as page:
        page.fill("#title", f"Flood warning &lt;b&gt; {MARKUP}")
        page.fill("#abstract", ABSTRACT)
        for token, said in (("", "token first"), ("wrong", "not this server's"), ("é", "not this")):
            page.fill("#token", token)
            page.tap("#draft button")
            expect(page.locator("#status")).to_contain_text(said)
        page.fill("#token", TOKEN)
        page.tap("#draft button")
        expect(page.locator(".review .figures b")).to_have_count(3)
        assert page.locator("#sign-in:visible, .message:visible").count() == 0
        assert page.locator(".review .effect").count() == 4
        assert (page.evaluate("window.ran"), page.locator("img").count()) == (None, 0)

        page.tap("[data-tab=reward]")
        page.reload()
        assert page.url.endswith("#reward") and page.is_visible("#pair")
        page.go_back()
        expect(page.locator(".review .missing").first).to_be_visible()
        assert page.input_value("#abstract") == ABSTRACT
        with page.expect_download() as saved:
            page.tap("[data-download='papers.bib']")
        assert saved.value.path().read_text().count("\n@") >= 10
        expect(page.locator("#field .trust")).to_have_text(demo[1]["trust"].replace("`", ""))
        expect(page.locator("#sign-in")).to_be_hidden()
        caveats = page.locator(".caveats li").all_inner_texts()
        report = (demo[0] / "report.html").read_text().partition('class="caveats"')[2]
        assert report.count("<li>") == len(caveats) > 1
        assert all(caveat.partition("'")[0] in report for caveat in caveats)
        page.fill("#abstract", "a" * 20_001)
        page.tap("#draft button")
        said = "The abstract has 20,001 characters, and the most is 20,000: shorten it."
        expect(page.locator("#review-message")).to_have_text(said)


def test_the_page_reads_tables_and_manuscripts_and_asks_what_it_cannot_tell(client):
    reviews = client.post("/v1/review", json={"papers": PAPERS}).json()["reviews"]
    order = [review["id"] for review in sorted(reviews, key=lambda review: review["rank"] or 99)]
    with visiting(client) as page:
        page.fill("#token", TOKEN)
        page.fill("#abstract", "Typed before.")
        upload(page, {"Unicode text.txt": table(PAPERS, delimiter="\t").encode("utf-16")})
        expect(page.locator("#drafts .id")).to_have_text(order)
        assert order[-1] == "far"
        assert page.input_value("#abstract") == "Typed before."
        assert page.locator("#topic-map .rank").count() == 3
        assert (fits(page), broken_words(page, "main")) == (True, [])
        with page.expect_download() as saved:
            page.tap("[data-download='scores.csv']")
        rows = csv.DictReader(io.StringIO(saved.value.path().read_text("utf-8-sig")))
        assert [row["id"] for row in rows] == [name.replace("=", "'=") for name in order]
        with page.expect_download() as saved:
            page.tap("[data-download='review.html']")
        assert page.locator("#drafts").count() == saved.value.path().read_text().count(
            'id="drafts"'
        )

        unknown = [
            {"Wer": "Ada", "Worum": "Flood warning", "Inhalt": ABSTRACT, "Date": "01/02/2020"}
        ]
        upload(page, {"form.csv": table(unknown).encode()})
        page.select_option("#column-title", label="Wer")
        page.tap("#read button")
        page.select_option("#date-order", label="1 February")
        page.tap("#read button")
        expect(page.locator(".review h2")).to_have_text("Ada")
        assert "Only titles were read" in page.inner_text("#read")
        assert " --" not in page.inner_text("main")
        page.select_option("#column-title", label="Worum")
        page.select_option("#column-abstract", label="Inhalt")
        page.tap("#read button")
        expect(page.locator(".review h2")).to_have_text("Flood warning")
        assert "residents preferred them" in page.inner_text(".review .text")

        upload(
            page, {"a.md": MANUSCRIPT.encode(), "b.md": MANUSCRIPT.replace("ten", "six").encode()}
        )
        expect(page.locator("#drafts .title")).to_have_text(["Steering flood warning"] * 2)
        page.tap("#read summary")
        page.locator("#read [name=title]").last.fill("Flood warning by asking")
        page.tap("#read button")
        expect(page.locator("#drafts .draft", has_text="b.md")).to_contain_text("by asking")
        expect(page.locator("#drafts .draft", has_text="a.md")).to_contain_text("Steering")
        with page.expect_download() as saved:
            page.tap("[data-download='review.html']")
        for text in (page.inner_text("#read"), saved.value.path().read_text()):
            assert "Corrected b.md" in text and "Read a.md" in text and "Read b.md" not in text

        heading = "Please tell us " + "what you will do and why, " * 5 + "briefly"
        upload(page, {"form.csv": table([{"Title": "Long form", heading: ABSTRACT}]).encode()})
        expect(page.locator(".review h2")).to_have_text("Long form")
        assert "Read 1 draft in form.csv" in page.inner_text("#read")
        page.select_option("#column-abstract", index=2)
        page.tap("#read button")
        expect(page.locator(".review .text")).to_contain_text("residents preferred them")

        upload(page, {"scan.pdf": pdf("")})
        page.fill("#read [name=text]", ABSTRACT)
        page.tap("#read button")
        expect(page.locator(".review .text")).to_contain_text("residents preferred them")

        page.set_input_files("#file", SHEETS / "sign-up.xlsx")
        expect(
            page.locator("#drafts .title", has_text="Gráficos for naïve readers")
        ).to_be_visible()
        assert page.input_value("#column-abstract") == "abstract=Abstract (max 250 words)"


def test_every_form_in_which_libreoffice_saves_a_sheet_gives_the_same_scores(client):
    answers = [
        client.post(f"/v1/forecast/file?name={file.name}", content=file.read_bytes()).json()
        for file in SHEETS.glob("sign-up.*")
    ]
    assert (len(answers), len(answers[0]["scores"])) == (5, 3)
    assert all(answer["scores"] == answers[0]["scores"] for answer in answers)


def test_the_page_follows_the_progress_of_a_table(client):
    rows = [{"title": f"Graph layout {number}", "abstract": ABSTRACT} for number in range(16)]
    with visiting(client) as page:
        page.fill("#token", TOKEN)
        upload(page, {"drafts.csv": table(rows).encode()})
        expect(page.locator("#review-message")).to_contain_text("of 16 drafts")
        expect(page.locator(".review")).to_have_count(16)
        assert "quicker search" in page.inner_text("#draft-1")
