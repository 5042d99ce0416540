"""`raysys score` on published papers that come with citation counts."""

import csv
import io
import json
import re
import shutil

import pytest

from tests.cli.inprocess import document, run
from tests.planted_citations import cited_papers
from tests.support import planted_papers, write_papers

COUNTED = ("--counted-on", "2025-06-30")
PAPER = {key: planted_papers(601)[-2][key] for key in ("abstract", "embedding")}
PAPER["title"] = "Reliable bus arrival prediction with self-supervised transformers"


@pytest.fixture(scope="module")
def model(cluster, tmp_path_factory):
    """A copy of the model's folder, with no corpus beside it."""
    folder = tmp_path_factory.mktemp("early")
    papers = write_papers(folder / "p.parquet", cited_papers(share=1 / 3))
    document("ingest", papers, "-w", folder / "w")
    quick = ("fit.forecaster=kernel", "kernel.landmarks=64", "fit.audit_papers=0")
    document("fit", "-w", folder / "w", *(word for own in quick for word in ("--set", own)))
    return shutil.copytree(folder / "w/model", folder / "model")


def table(folder, *rows):
    (folder / "papers.json").write_text(json.dumps([PAPER | row for row in rows]))
    return folder / "papers.json"


def test_counts_give_a_second_figure_and_change_nothing_else(model, tmp_path):
    dates, counts = ["2024-11-15"] * 2 + ["2024-07-15", "2024-11-15"], [0, 2, 2, None]
    dated = [{"published": day} for day in dates]
    plain = document("score", table(tmp_path, *dated), "-w", model, *COUNTED)
    assert not re.search(r"\bearly", json.dumps(plain).replace(str(tmp_path), ""))

    file = table(tmp_path, *(row | {"Cited by": n} for row, n in zip(dated, counts, strict=True)))
    asked = ("score", file, "-w", model, *COUNTED)
    found = document(*asked)
    none, many, older, draft = (own.pop("early_citations", None) for own in found["scores"])
    assert found["scores"] == plain["scores"]
    assert (many["age_months"], many["why_not"], draft) == (7, None, None)
    assert none["percentile"] < many["percentile"]
    assert older["citations_percentile"] < many["citations_percentile"]

    said = " ".join(run(*asked).stdout.split())
    assert ("With early citations" in said, found["early_citations"]["trust"] in said) == (
        True,
    ) * 2
    rows = csv.DictReader(io.StringIO(run(*asked, "--csv").stdout))
    percentiles = [str(own["percentile"]) for own in (none, many, older)]
    assert [row["early_percentile"] for row in rows] == [*percentiles, ""]


def test_a_paper_that_gets_no_figure_is_told_why(model, tmp_path):
    reasons = {
        "too young": {"published": "2025-05-15"},
        "over a year": {"published": "2024-05-15"},
        "after its citations": {"published": "2025-08-01"},
        "no date": {},
        "with an abstract": {"published": "2024-11-15", "abstract": ""},
    }
    file = table(tmp_path, *(row | {"citations": 3} for row in reasons.values()))
    found = document("score", file, "-w", model, *COUNTED)
    assert "early_citations" not in found
    for reason, score in zip(reasons, found["scores"], strict=True):
        own = score["early_citations"]
        assert (own["percentile"], reason in own["why_not"]) == (None, True)
        assert any(own["why_not"] in notice for notice in found["notices"])


def test_the_day_of_the_count_is_the_flags_then_the_files_then_today(model, tmp_path):
    row = {"published": "2024-01-15", "citations": 3}
    file = table(tmp_path, row | {"counted_on": "2024-08-01"})
    ages = [
        document("score", file, "-w", model, *flags)["scores"][0]["early_citations"]["age_months"]
        for flags in ((), COUNTED)
    ]
    assert ages == [6, 17]
    assert "counted today" in document("score", table(tmp_path, row), "-w", model)["notices"][-1]


def test_a_count_that_cannot_be_read_does_not_stop_its_text_being_scored(model, tmp_path):
    file = table(tmp_path, {"published": "2024-01-15", "citations": "lots"})
    found = document("score", file, "-w", model)
    assert "early_citations" not in found["scores"][0]
    assert any("citations is 'lots'" in notice for notice in found["notices"])
