"""BibTeX, RIS, PubMed and CSL JSON, as reference managers and databases write them."""

import gzip
import json

import pytest

from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import read_drafts
from tests.corpus.direct import ingested, saved

TITLE, ABSTRACT = "Müller's moths & lanterns", "Half (50%) turn. The rest fly on."
RIS = f"""Provider: Some Press

TY  - JOUR
T1  - {TITLE}
JO  - Night Insects
N2  - Half (50%) turn.
The rest fly on.
PY  - 2010/03//
DO  - https://doi.org/10.7777/a_1
ER  -
"""
BIBTEX = r"""% @article{old, title = {Commented out}, year = 2000}
@String{ni = "Night"}
@comment{Saved by hand}
@InProceedings{muller,
  Title = "{M}{\"u}ller's moths \& \emph{lanterns}",
% note = {not this},
  abstract = {Half (50\%) turn.
     The rest fly on.},
  journal = ni # { Insects}, month = mar, doi = {10.7777/a\_1},
  crossref = {book}, keywords = {a}, keywords = {b},
}
@proceedings{book, title = {Papers on Moths}, year = 2010}
"""
NBIB = f"""
PMID- 77
DP  - 2010 Mar-Apr
TI  - [{TITLE}].
LID - S1 [pii]
LID - 10.7777/a_1 [doi]
AB  - Half (50%) turn.
      The rest fly on.
PT  - Journal Article
JT  - Night Insects
"""
ARTICLE = """<PubmedArticle><MedlineCitation><PMID>{pmid}</PMID><Article>
<Journal><JournalIssue><PubDate><MedlineDate>2010 Mar-Apr</MedlineDate></PubDate></JournalIssue>
<Title>Night Insects</Title></Journal><ArticleTitle>{title}.</ArticleTitle>
<Abstract><AbstractText>Half (50%) turn.</AbstractText><AbstractText>The rest fly on.</AbstractText>
</Abstract></Article>{comments}</MedlineCitation><PubmedData>{data}</PubmedData></PubmedArticle>"""
IDS = '<ArticleIdList><ArticleId IdType="{}">{}</ArticleId></ArticleIdList>'
FIRST = ARTICLE.format(
    pmid=77,
    title="Müller's <i>moths</i> &amp; lanterns",
    comments="",
    data=IDS.format("doi", "10.7777/a_1"),
)
XML = f'<?xml version="1.0"?>\n<PubmedArticleSet>{FIRST}</PubmedArticleSet>'
CSL = json.dumps(
    [
        {"id": "muller", "type": "article-journal", "title": TITLE, "abstract": ABSTRACT}
        | {"container-title": "Night Insects", "DOI": "10.7777/a_1"}
        | {"issued": {"date-parts": [["2010", 3]]}, "accessed": {"date-parts": [[2020]]}}
    ]
)
LIBRARIES = {"a.ris": RIS, "a.bib": BIBTEX, "a.nbib": NBIB, "a.xml": XML, "a.json": CSL}
SAVINGS = {
    "": lambda text: text,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "wide": lambda text: text.encode("utf-16"),
    ".gz": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", LIBRARIES)
def test_every_format_gives_the_same_paper_from_a_folder(tmp_path, name, saving):
    saved(tmp_path / (name + saving * (saving == ".gz")), SAVINGS[saving](LIBRARIES[name]))
    found = ingested(tmp_path)
    [paper] = found.papers.values()
    read = [paper[name] for name in ("title", "abstract", "venue", "doi")]
    assert (read, found.dates) == ([TITLE, ABSTRACT, "Night Insects", "10.7777/a_1"], ["2010-03"])
    assert "`raysys signals` can fetch them for the 1 with a DOI, PubMed id" in found.notices


COPIED = [text.replace(" - ", "\xa0\u2013 ") for text in (RIS, NBIB)] + [RIS.replace("  -", " -")]


@pytest.mark.parametrize("text", [RIS, BIBTEX, NBIB, *COPIED])
def test_a_library_saved_as_text_is_known_by_its_content(tmp_path, text):
    assert ingested(saved(tmp_path / "saved.txt", text)).column("title") == [TITLE]


def test_a_library_can_be_scored_as_drafts(tmp_path):
    [draft] = read_drafts(saved(tmp_path / "saved.txt", NBIB), IngestSettings())
    assert (draft.id, draft.title, draft.abstract) == ("77", TITLE, ABSTRACT)


CITED = "Lane A, 2001, NIGHT INSECTS, V3, P10"
COUNTED = {
    "scopus.ris": """TY  - JOUR
TI  - Moths at lanterns in the dark
T2  - Night Insects
VL  - 3
SP  - 10
PY  - 2001
N1  - Cited By :1,204
N1  - Export Date: 15 October 2020
UR  - https://www.scopus.com/inward/record.uri?eid=2-s2.0-1&x=y
ER  -
TY  - JOUR
TI  - Bees
PY  - 2005
N1  - Export Date: 15 October 2020
N1  - References: Other, B., Cited by 9 (1999) Elsewhere, 1, p. 2;
Lane, A., (2001) Night Insects, 3, pp. 10-14
UR  - https://www.scopus.com/inward/record.uri?eid=2-s2.0-2&x=y
ER  -""",
    "wos.ris": f"""TY  - JOUR
TI  - Moths
T2  - NIGHT INSECTS
VL  - 3
SP  - 10
PY  - 2001
AN  - WOS:000000000000001
N1  - Times Cited in Web of Science Core Collection:  1204
Total Times Cited:  1300
ER  -
TY  - JOUR
TI  - Bees
PY  - 2005
AN  - WOS:000000000000002
N1  - Times Cited in Web of Science Core Collection:  0
CR  - Other B, 1999, ELSEWHERE
   {CITED}
ER  -""",
    "scopus.bib": """@ARTICLE{Lane2001, title={Moths at lanterns in the dark}, year={2001},
note={Cited by: 1204; All Open Access}, source={Scopus}}
@ARTICLE{Lane2005, title={Bees}, year={2005}, note={cited By 0}, source={Scopus},
references={Other, B., Wasps (1999); Lane, A., Moths at lanterns in the
dark (2001) Night Insects}}""",
    "wos.bib": """@article{ WOS:000000000000001,
Title = {{Moths}}, Journal = {{NIGHT INSECTS}}, Year = {{2001}}, Volume = {{3}},
Pages = {{10-14}}, Times-Cited = {{1204}},}
@article{ WOS:000000000000002,
Title = {Bees}, Year = {2005}, Times-Cited = {0},
Cited-References = {{[}Anonymous], 1999, ELSEWHERE.
   Lane A, 2001, NIGHT INSECTS, V3, P10.},}""",
}


@pytest.mark.parametrize("name", COUNTED)
def test_counts_and_references_of_scopus_and_web_of_science(tmp_path, name):
    found = ingested(saved(tmp_path / name, COUNTED[name]))
    assert found.column("citations") == [1204, 0]
    assert found.column("references") == [None, list(found.papers)[:1]]
    assert found.summary.counted_by == {"Scopus" if "scopus" in name else "Web of Science": 2}


def test_pubmed_references_and_retractions(tmp_path):
    cited = f"<ReferenceList><Reference>{IDS.format('pubmed', 77)}</Reference></ReferenceList>"
    notice = '<CommentsCorrections RefType="RetractionIn"><PMID>9</PMID></CommentsCorrections>'
    second = ARTICLE.format(pmid=78, title="Bees", comments=notice, data=cited)
    found = ingested(saved(tmp_path / "a.xml", XML.replace(FIRST, FIRST + second)))
    assert found.column("references") == [None, ["77"]]
    assert found.column("retracted") == [None, True]


def test_xml_reads_no_other_file(tmp_path):
    secret = saved(tmp_path / "secret.txt", "hidden")
    declared = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{secret.as_uri()}">]><PubmedArticleSet>'
    text = XML.replace("<PubmedArticleSet>", declared).replace("lanterns", "&e;")
    assert "hidden" not in str(ingested(saved(tmp_path / "a.xml", text)).papers)


def test_a_damaged_entry_is_counted_and_spares_the_rest(tmp_path):
    entries = [
        "@misc{k, title={A}, year=2001}",
        "@misc{b, title={B",
        "@misc{k, title={C}, year=2002}",
    ]
    found = ingested(saved(tmp_path / "a.bib", "\n".join(entries)))
    assert (list(found.papers), found.reasons) == (["k", "k#2"], [("not valid BibTeX", "")])
    cut, headless = RIS.replace("ER  -", ""), RIS.replace("TY  - JOUR", "")
    found = ingested(saved(tmp_path / "a.ris", cut + RIS + headless))
    assert found.column("title") == [TITLE]
    assert [why for why, _ in found.reasons] == ["record cut short", "duplicate"]


@pytest.mark.parametrize("fields", ["title={B} year=2001", "title={B}, stray\n year=2001"])
def test_a_slip_between_fields_loses_no_field_in_silence(tmp_path, fields):
    text = f"@misc{{a, title={{A}}, % mine\n year=2001 % too\n}}\n@misc{{b, {fields}}}"
    found = ingested(saved(tmp_path / "a.bib", text))
    assert (found.dates, found.reasons) == (["2001"], [("not valid BibTeX", "")])


@pytest.mark.parametrize(
    ("written", "title"),
    [
        (
            r"\texttt{mothfly}: \textsf{a} \mbox{tool} \unheard{for} {\sc moths}",
            "mothfly: a tool for moths",
        ),
        (
            r"\textsuperscript{14}C, CO\textsubscript{2} and 10\textsuperscript{3}",
            "14C, CO2 and 10^3",
        ),
        (r"Ly{\ensuremath{\alpha}} by \Kepler{} and $\mathrm{H}_2$", "Lyα by Kepler and H_2"),
        ("Night Shift}, subtitle = {Moths at work", "Night Shift: Moths at work"),
    ],
)
def test_no_macro_of_bibtex_loses_its_words(tmp_path, written, title):
    entry = rf"@article{{a, title = {{{written}}}, journal = {{\apj}}, year = 2001}}"
    found = ingested(saved(tmp_path / "a.bib", entry))
    assert (found.column("title"), found.column("venue")) == ([title], ["apj"])


WORK = json.loads(CSL)[0] | {"title": ["Müller's moths"], "subtitle": ["A study"]}
DIALECTS = {
    "late.ris": RIS.replace("TY  - JOUR\n", "").replace("PY  -", "TY  - JOUR\nPY  -"),
    "ebsco.ris": RIS.replace("DO  - https://doi.org/", "M3  - Article\nL3  - ").replace(
        "PY  -", "T2  - Motten\nDP  - EBSCOhost\nPY  -"
    ),
    "works.json": json.dumps({"message-type": "work-list", "message": {"items": [WORK]}}),
    "work.json": json.dumps({"message-type": "work", "message": WORK}),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_what_databases_write_in_their_own_way(tmp_path, name):
    [paper] = ingested(saved(tmp_path / name, DIALECTS[name])).papers.values()
    title = TITLE if name.endswith("ris") else "Müller's moths: A study"
    read = [paper[name] for name in ("title", "abstract", "venue", "doi")]
    assert read == [title, ABSTRACT, "Night Insects", "10.7777/a_1"]


@pytest.mark.parametrize(
    "content",
    ["PT J\nTI Moths\nEA JULY\nEY 2019\nER\n", "PT\tTI\tPY\tEA\tEY\nJ\tMoths\t\tJUL\t2019\n"],
)
def test_early_access_with_its_year_apart(tmp_path, content):
    assert ingested(saved(tmp_path / "a.txt", content)).dates == ["2019-07"]


def test_a_field_of_ones_own_can_be_named(tmp_path):
    path = saved(tmp_path / "a.bib", "@misc{a, title={A}, year=2001, scholar={12}}")
    assert ingested(path, ingest__columns={"citations": "scholar"}).column("citations") == [12]
