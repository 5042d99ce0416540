"""Every format and style of citing gives the same sections, paragraphs and citations."""

from datetime import date

import pyarrow as pa
import pytest

from raysys.corpus.clean.authors import as_authors
from raysys.corpus.clean.references import Resolver, index_of
from tests.corpus.documents import ABSTRACT, TITLE, docx, lines, paragraph, pdf, read, run

FIRST = "Ships have always needed to know the depth of the water under them, and maps help"
SECOND = "Others have drawn the volumes of water in harbours, at some cost in time and money"
THIRD = "Our own values all lie in [0, 1], as the second of the equations (2) in this part shows."
ENTRIES = [
    "Author, A. and Writer, B. (2001a). Drawing maps, graphs and trees. Maps.",
    "Author, A. (2001b). Rendering the volumes of water. Tides.",
    "van Scribe, C., Author, A. and Clerk, D. (2003). Sounding shallow harbours. Tides.",
]
KEYS = ["maps", "volumes", "harbours"]
LABELS = ["AW01", "Aut01", "SAC+03"]


def text(first, second):
    return [f"{FIRST}{first}.", f"{SECOND}{second}.", THIRD]


def markdown(first, second, listed, front=""):
    one, two, three = text(first, second)
    return (
        f"{front}# {TITLE}\n\n## Abstract\n\n{ABSTRACT}\n\n## Introduction\n\n{one}\n\n"
        f"## Related work\n\n{two}\n\n{three}\n\n## Acknowledgements\n\n{FIRST} us all.\n\n{listed}"
    )


def listed(marks):
    return "## References\n\n" + "\n".join(map(str.__add__, marks, ENTRIES))


def latex(ending):
    one, two, three = text(r"~\cite{maps}", r" \citep[p.~3]{volumes, harbours}")
    return (
        rf"\documentclass{{article}}\title{{{TITLE}}}\begin{{document}}\maketitle"
        rf"\begin{{abstract}}{ABSTRACT}\end{{abstract}}\section{{Introduction}}{one}"
        f"\\section{{Related work}}{two}\n\n{three}\n\n{ending}\\end{{document}}"
    )


def word(first, second):
    return docx(
        paragraph(TITLE, "Title"),
        paragraph(ABSTRACT, "Abstract"),
        paragraph("Introduction", "Heading1"),
        paragraph(run(f"{FIRST}.") + first),
        paragraph("Related work", "Heading1"),
        paragraph(run(f"{SECOND}.") + second),
        paragraph(THIRD),
        paragraph("References", "Heading1"),
        *(paragraph(f"{number}. {entry}") for number, entry in enumerate(ENTRIES, 1)),
    )


def printed(first, second):
    def marked(words, mark, top):
        return f"BT /R 10 Tf 72 {792 - top} Td ({words}) Tj {mark} ET\n"

    front = lines(TITLE, 90, 18) + lines("Abstract", 130, 12, bold=True) + lines(ABSTRACT, 150)
    body = lines("Introduction", 230, 12, bold=True) + marked(FIRST, first, 250)
    body += lines("Related work", 290, 12, bold=True) + marked(SECOND, second, 310)
    entries = "\n".join(f"{number}. {entry}" for number, entry in enumerate(ENTRIES, 1))
    back = lines("References", 90, 12, bold=True) + lines(entries, 110)
    return pdf(front + body + lines(THIRD, 350), back)


def raised(numbers):
    return f"(.) Tj /R 6 Tf 4 Ts ({numbers}) Tj 0 Ts"


def xref(key):
    return f'<xref ref-type="bibr" rid="{key}">1</xref>'


BIB = "".join(
    f"@misc{{{k}, title={{{e}}}, year=2001}}\n" for k, e in zip(KEYS, ENTRIES, strict=True)
)
BBL = "".join(rf"\bibitem{{{key}}} {entry} " for key, entry in zip(KEYS, ENTRIES, strict=True))
SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'
ONE, TWO, THREE = text(f" [{xref('maps')}]", f" [{xref('volumes')}]-[{xref('harbours')}]")
JATS = (
    f"<article><front><article-meta><title-group><article-title>{TITLE}</article-title>"
    f"</title-group><abstract><p>{ABSTRACT}</p></abstract></article-meta></front><body><sec>"
    f"<title>Introduction</title><p>{ONE}</p></sec><sec><title>Related work</title><p>{TWO}</p>"
    f"<p>{THREE}</p></sec></body><back><ref-list>"
    + "".join(f'<ref id="{key}">{entry}</ref>' for key, entry in zip(KEYS, ENTRIES, strict=True))
    + "</ref-list></back></article>"
)
YEARS = " (Author & Writer, 2001a)", ", as Author (2001b) and van Scribe et al. (2003) did"
SAME = {
    "numbers": {"a.md": markdown(" [1]", " [2-3]", listed(["1. ", "2. ", "3. "]))},
    "bracketed numbers": {"a.md": markdown(" [1]", " [2], [3]", listed(["[1] ", "[2] ", "[3] "]))},
    "labels": {
        "a.md": markdown(" [AW01]", " [Aut01, SAC+03]", listed(f"\n[{k}] " for k in LABELS))
    },
    "authors and years": {"a.md": markdown(*YEARS, listed(["\n"] * 3))},
    "keys": {
        "a.md": markdown(
            " [@maps]", " [@volumes; @harbours]", "", "---\nbibliography: a.bib\n---\n"
        ),
        "a.bib": BIB,
    },
    "bib": {"a.tex": latex(r"\bibliography{a}"), "a.bib": BIB},
    "bbl": {"a.tex": latex(r"\bibliography{gone}"), "a.bbl": BBL},
    "word": {"a.docx": word(run("1", SUPERSCRIPT), run("2,3", SUPERSCRIPT))},
    "pdf": {"a.pdf": printed("( [1].) Tj", "( [2, 3].) Tj")},
    "pdf with superscripts": {"a.pdf": printed(raised("1"), raised("2,3"))},
    "jats": {"a.xml": JATS},
}


@pytest.mark.parametrize("name", SAME)
def test_every_format_and_style_gives_the_same_body(tmp_path, name):
    draft = read(tmp_path, SAME[name])
    assert [(passage.section, passage.text[:20]) for passage in draft.body] == [
        ("Introduction", FIRST[:20]),
        ("Related work", SECOND[:20]),
        ("Related work", THIRD[:20]),
    ]
    cites = [list(map(draft.references.index, passage.cites)) for passage in draft.body]
    assert cites == [[0], [1, 2], []]
    assert not any("^" in passage.text or "[]" in passage.text for passage in draft.body)


def test_a_body_that_cannot_be_read_leaves_the_abstract_and_says_why(tmp_path):
    draft = read(tmp_path, {"a.tex": latex(r"\begin{itemize}\end{table}}")})
    assert (draft.abstract, draft.body) == (ABSTRACT, ())
    assert "not LaTeX that pandoc reads" in draft.remarks[0]


def paper(number, authors, journal, volume=None, page=None):
    imprint = {"authors": authors, "journals": [journal], "volume": volume, "page": page}
    return {"id": str(number), "title": "Tides", "published": date(2010, 1, 1)} | imprint


CORPUS = [
    paper(0, ["Smith, J.", "Doe, A."], "Physical Review Letters", "104", "123456"),
    paper(1, ["Lee, K."], "Journal of the American Chemical Society", "132", "1234"),
    paper(2, ["Roe, B."], "The Astrophysical Journal", "710", "55"),
    paper(3, ["Ann Müller", "Ben Chen"], "Nature Physics"),
]


@pytest.mark.parametrize(
    ("reference", "row"),
    [
        ("J. Smith and A. Doe, Phys. Rev. Lett. 104, 123456 (2010).", 0),
        ("Smith J, Doe A. Phys Rev Lett. 2011;104(12):123456.", 0),
        ("Lee, K.; Kim, S. J. Am. Chem. Soc. 2010, 132, 1234–1240.", 1),
        ("Roe, B. 2010, ApJ, 710, 55", 2),
        ("A. Müller and B. Chen, Nat. Phys. 6, 99 (2010).", 3),
        ("J. Smith and A. Doe, Phys. Rev. Lett. 104, 654321 (2010).", -1),
        ("C. Other, Nucl. Fusion 104, 123456 (2010).", -1),
        ("A. Müller and C. Other, Nat. Phys. 6, 99 (2010).", -1),
        ("A. Müller and B. Chen. A quite different paper on tides. Nat. Phys. 6, 99 (2010).", -1),
    ],
)
def test_a_reference_that_prints_no_title(reference, row):
    resolver = Resolver(index_of(pa.Table.from_pylist(CORPUS)))
    assert resolver.rows(pa.array([reference])).tolist() == [row]


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("Smith J.K., van Doe A.", ["Smith, J. K.", "van Doe, A."]),
        ("Smith, J.K., Doe, A.", ["Smith, J. K.", "Doe, A."]),
        ("Smith, John (5712); Doe, Ann (99)", ["Smith, John", "Doe, Ann"]),
        ("John Smith, Ann Doe and Bo Li", ["John Smith", "Ann Doe", "Bo Li"]),
        ("Smith, John", ["Smith, John"]),
        ("['John Smith', \"Ann O'Doe\"]", ["John Smith", "Ann O'Doe"]),
        ([{"family": "Doe", "given": "Ann"}, {"literal": "WHO"}], ["Doe, Ann", "WHO"]),
        ([{"author": {"display_name": "Ann Doe"}}, {"name": "Bo Li"}], ["Ann Doe", "Bo Li"]),
        ("[No author name available]", None),
        (None, None),
    ],
)
def test_authors_as_exports_write_them(cell, names):
    assert as_authors(cell) == names
