"""Every format and layout of one manuscript gives the same title, abstract and references."""

import json
import textwrap
from datetime import date

import pyarrow as pa
import pytest

from raysys.corpus.clean.references import Resolver
from raysys.corpus.clean.text import match_key
from raysys.corpus.manuscripts.typesetting import LineJoiner, repaired
from tests.browser import browsing
from tests.corpus.documents import (
    ABSTRACT,
    BODY,
    CITED,
    FIRST,
    SECOND,
    TITLE,
    docx,
    lines,
    paragraph,
    pdf,
    read,
    run,
    zipped,
)

CITED_TITLES = [entry.split(". ")[-2] for entry in CITED]
INDEX = pa.Table.from_pylist(
    [
        {"id": str(row), "doi": "", "title_key": match_key(title), "published": date(2001, 1, 1)}
        | {"journals": [], "volume": "", "page": ""}
        for row, title in enumerate(CITED_TITLES)
    ]
)
AUTHORS = "Ann Author and Ben Writer, Department of Tides, Example University"
NUMBERED = [f"[{number}] {entry}" for number, entry in enumerate(CITED, 1)]
HEAD = lines(TITLE, 90, 18, width=30) + lines(AUTHORS, 140, 11)
INTRODUCTION = lines("1 Introduction", 330, 12, bold=True) + lines(BODY, 350)
LIST = lines("References", 90, 12, bold=True) + "".join(
    lines(entry, 110 + 24 * row, width=55, hang=12) for row, entry in enumerate(CITED)
)
LABEL = lines("Abstract", 180, 12, bold=True)
STAMP = "BT /R 22 Tf 0 1 -1 0 40 250 Tm (arXiv:2101.00001v1 [cs.HC] 1 Jan 2021) Tj ET\n"
HALF = ABSTRACT.index("that fills")
PDFS = {
    "arxiv": pdf(
        STAMP + HEAD + LABEL + lines(ABSTRACT, 200) + INTRODUCTION, LIST, title="draft7.dvi"
    ),
    "ieee": pdf(
        HEAD
        + lines(f"Abstract—{ABSTRACT}", 180, 9, width=55, bold=True)
        + lines("Index Terms—tides, maps", 240, 9, bold=True)
        + lines(BODY, 180, left=320, width=55),
        lines("REFERENCES", 90) + lines("\n".join(NUMBERED), 110, 8),
    ),
    "abstract over two columns": pdf(
        HEAD
        + lines("ABSTRACT", 620, 11, bold=True)
        + lines(ABSTRACT[:HALF], 640, width=50)
        + lines("Permission to make digital copies of this work is granted.", 720, 7)
        + lines(ABSTRACT[HALF:], 180, left=320, width=50)
        + lines("CCS CONCEPTS", 240, 11, left=320, bold=True),
        LIST,
    ),
    "elsevier": pdf(
        lines("Coastal Maps and Tide Studies", 40, 20)
        + lines("journal homepage: www.example.com/tides", 60, 8)
        + HEAD
        + lines("A R T I C L E I N F O\nKeywords:\nTides", 180, 8)
        + lines("A B S T R A C T", 180, 8, left=220)
        + lines(ABSTRACT, 200, 8, left=220)
        + lines("© 2021 The Publisher. All rights reserved.", 235, 8, left=400)
        + INTRODUCTION,
        LIST,
        title="Coastal Maps and Tide Studies",
    ),
    "title drawn last": pdf(LABEL + lines(ABSTRACT, 200, width=60) + INTRODUCTION + HEAD, LIST),
    "no label": pdf(HEAD + lines(ABSTRACT, 180, 9, left=110) + lines(BODY, 260), LIST),
    "no label, and a summary later": pdf(
        HEAD
        + lines(ABSTRACT, 180, 9, left=110)
        + lines(BODY, 260)
        + lines("Summary", 360, 12, bold=True)
        + lines(BODY, 380),
        LIST,
    ),
    "no label, behind a cover": pdf(
        lines("The Example Archive", 60, 24) + lines(TITLE, 120) + lines(BODY, 200),
        HEAD + lines(ABSTRACT, 180, 9, left=110) + INTRODUCTION,
        LIST,
    ),
    "line numbers": pdf(
        lines("\n".join(map(str, range(1, 12))), 90, 12, left=30, leading=2)
        + lines(TITLE, 90, 12, bold=True)
        + lines(AUTHORS, 114, 12)
        + lines("Abstract", 138, 12, bold=True)
        + lines(ABSTRACT, 162, 12, width=70, leading=2)
        + lines("Introduction", 282, 12, bold=True),
        LIST,
    ),
}

BOLD = "<w:b/>"
WORD_END = [
    paragraph("Introduction", properties=BOLD),
    paragraph(BODY),
    paragraph("References", properties=BOLD),
    *map(paragraph, CITED),
]
TRACKED = (
    run(FIRST)
    + "<w:del><w:r><w:delText> It never works.</w:delText></w:r></w:del>"
    + f"<w:moveFrom>{run(' Moved away.')}</w:moveFrom>"
    + run(" A hidden note.", "<w:vanish/>")
    + f"<w:ins>{run(' ' + SECOND)}</w:ins>"
)
WORD = {
    "styles in German": docx(
        paragraph(TITLE, "Titel"),
        paragraph(AUTHORS, properties='<w:sz w:val="40"/>'),
        paragraph(FIRST, "Abstract"),
        paragraph(SECOND, "Abstract"),
        *WORD_END,
    ),
    "no styles": docx(
        paragraph("Running head: TIDE MAPS"),
        paragraph(TITLE, properties=BOLD),
        paragraph(AUTHORS),
        paragraph("Abstract: 45 words"),
        paragraph(run("Abstract", BOLD) + "<w:r><w:br/></w:r>" + run(FIRST)),
        paragraph(SECOND),
        paragraph("Keywords: tides, maps"),
        *WORD_END,
    ),
    "large type": docx(
        paragraph("Tide Studies Unit", properties=BOLD),
        paragraph(TITLE, properties='<w:sz w:val="36"/>'),
        paragraph(f"Abstract: {ABSTRACT}"),
        *WORD_END,
    ),
    "tracked changes": docx(
        paragraph(TITLE, "Heading1"),
        paragraph("Abstract", "Heading2"),
        paragraph(TRACKED),
        *WORD_END,
    ),
}

BIB = f"""@string{{maps = "Maps"}}
@article{{one, author = {{Author, A.}}, title = {{{{D}}{CITED_TITLES[0][1:]}}},
  journal = maps, year = 2001}}
@misc{{unused, title = "Never cited", year = 2001}}
@book{{Two, author = {{Scr{{\\"i}}be, C.}}, TITLE = "{CITED_TITLES[1]}", date = {{2002-05}}}}
"""
ITEMS = "".join(
    rf"\bibitem[{{A et~al.}}(2001)]{{k}} {e.replace('. ', r'.  ')}" + "\n" for e in CITED
)
LISTED = rf"\begin{{thebibliography}}{{9}}{ITEMS}\end{{thebibliography}}"
START = "\\documentclass{article}\n"
LATEX = {
    "inputs and macros": {
        "main.tex": START
        + r"""\usepackage{names} \newcommand{\sea}[2][Tide]{#1 #2}
\title{An older title} \newcommand{\hide}[1]{} \hide{\begin{abstract}Older.\end{abstract}}
\title[Short]{Drawing \sea{Maps} from\\ Sparse \textbf{Buoy} Readings\thanks{Paid for.}}
% \title{An old title}
\begin{document} \iffalse \begin{abstract}Old.\end{abstract} \fi
\input{parts/abstract} \citep[see][p.~2]{one, two} % \cite{unused}
\bibliography{refs} \end{document}""",
        "names.sty": r"\def\ours{\emph{workflow}\xspace}",
        "parts/abstract.tex": "\\begin{abstract}%\n"
        + ABSTRACT.replace("workflow", r"\ours").replace("drift", r"drift~\cite{one}")
        + r"\keywords{tides} \end{abstract}",
        "refs.bib": BIB,
    },
    "a command and a bbl": {
        "main.tex": rf"{START}\Title{{{TITLE}}}\abstract{{{ABSTRACT}}}\bibliography{{absent}}",
        "main.bbl": LISTED,
    },
    "set by hand": {
        "main.tex": rf"{START}\begin{{document}}{{\Large {TITLE}}}\\ {AUTHORS}"
        rf"\section*{{Abstract}}{ABSTRACT}\section{{Tides}}{BODY}{LISTED}\end{{document}}"
    },
    "a publisher's class and style": {
        "main.tex": rf"{START}\usepackage{{house}}\begin{{document}}\begin{{frontmatter}}"
        rf"\twocolumn[\icmltitle{{{TITLE}}}]\begin{{abstract}}{ABSTRACT}"
        r"\par\textbf{Keywords:} tides\end{abstract}\end{frontmatter}"
        r"\begin{claim}\cite{one}\end{claim}\footnote{\cite{two}}\bibliography{refs}\end{document}",
        "house.sty": r"\renewenvironment{abstract}{\bf}{}\def\section{\@startsection{a}}",
        "refs.bib": BIB,
    },
    "biblatex": {
        "main.tex": rf"{START}\title{{{TITLE}}}\begin{{abstract}}{ABSTRACT}\end{{abstract}}",
        "main.bbl": "".join(
            f"\\entry{{k}}{{book}}{{}}\n\\field{{title}}{{{title}}}\n"
            "\\field{year}{2001}\n\\endentry\n"
            for title in CITED_TITLES
        ),
    },
}
CSL = [
    {"id": key, "title": title, "issued": {"date-parts": [[2001]]}}
    for key, title in zip(("one", "two"), CITED_TITLES, strict=True)
]
MARKDOWN = {
    "quarto": {
        "a.qmd": f"---\ntitle: '{TITLE}'\nabstract: |\n  {FIRST}\n\n  *{SECOND}*\n"
        "bibliography: refs.bib\n---\n```{r}\nx @unused\n```\n{{< include _body.qmd >}}",
        "_body.qmd": "As @one says [see @Two, p. 3].",
        "refs.bib": BIB,
    },
    "headings": {
        "a.md": f"# {TITLE}\n\n{AUTHORS}\n\n## Abstract {{-}}\n\n{FIRST[:-1]} [@x].<!-- no -->\n\n"
        f"{SECOND}\n\n## Tides\n\n{BODY}\n\n## References\n\n1. {CITED[0]}\n2. {CITED[1]}\n"
    },
    "a division": {
        "a.md": f"---\ntitle: {TITLE}\nbibliography: [a.json]\n...\n"
        f"::: abstract\n{ABSTRACT}\n:::\n\n"
        f"{BODY} [@one; @two]",
        "a.json": json.dumps(CSL),
    },
}
JATS = f"""<?xml version="1.0"?><!DOCTYPE article PUBLIC "-//NLM//DTD JATS" "JATS.dtd">
<article><front><article-meta><title-group>
<article-title>{TITLE}<xref ref-type="fn">1</xref></article-title></title-group>
<abstract abstract-type="teaser"><p>Tides!</p></abstract>
<abstract><title>Abstract</title>
<p>{FIRST}&nbsp;[<xref ref-type="bibr">1</xref>]</p><p>{SECOND}</p></abstract>
</article-meta></front><back><ref-list><ref><label>1</label><mixed-citation>{CITED[0]}</mixed-citation></ref>
<ref><element-citation><name><surname>Scribe</surname></name><article-title>{CITED_TITLES[1]}</article-title
><source>Tides</source><year>2002</year></element-citation></ref></ref-list></back></article>"""
PLAIN = [TITLE, AUTHORS, "ABSTRACT", ABSTRACT, "1. Introduction", BODY, "References", *CITED]
WRAPPED = "\n\n".join(textwrap.fill(text, 60) for text in PLAIN)
SAME = {
    **{f"pdf, {name}": {"a.pdf": content} for name, content in PDFS.items()},
    **{f"word, {name}": {"a.docx": content} for name, content in WORD.items()},
    **{f"latex, {name}": files for name, files in LATEX.items()},
    **{f"markdown, {name}": files for name, files in MARKDOWN.items()},
    "latex, zipped": {"a.zip": zipped(LATEX["inputs and macros"])},
    "jats": {"a.xml": JATS},
    "text": {"a.txt": "\n".join(PLAIN)},
    "text, wrapped in UTF-16": {"a.TXT": WRAPPED.replace("\n", "\r\n").encode("utf-16")},
    "text, with fields": {
        "a.txt": "\n".join([f"Title:\t{TITLE}", f"Abstract:\t{ABSTRACT}", *PLAIN[6:]])
    },
}


def assert_whole(draft):
    assert (draft.title, draft.abstract) == (TITLE, ABSTRACT)
    assert Resolver(INDEX).rows(pa.array(draft.references, pa.string())).tolist() == [0, 1]


@pytest.mark.parametrize("name", SAME)
def test_every_format_and_layout_gives_the_same_draft(tmp_path, name):
    draft = read(tmp_path, SAME[name])
    assert_whole(draft)
    assert bool(draft.remarks) == ("no label" in name)


def test_a_pdf_that_a_browser_printed_in_two_columns(tmp_path):
    with browsing() as page:
        page.set_content(
            f"<h1>{TITLE}</h1><p>{AUTHORS}<div style='columns: 2; text-align: justify'>"
            f"<p><b>Abstract.</b> {ABSTRACT.replace('readings', 'read&shy;ings')}<h3>Tides</h3>"
            f"<p>{BODY * 3}<h3>References</h3><ol><li>{'<li>'.join(CITED)}</ol></div>"
        )
        assert_whole(read(tmp_path, {"a.pdf": page.pdf(display_header_footer=True)}))


PARTS = {"Background": FIRST, "Methods": "We timed pilots.", "Conclusions": SECOND}
STRUCTURED = {
    "a.md": f"# {TITLE}\n## Abstract\n"
    + "".join(f"### {name}\n{text}\n" for name, text in PARTS.items())
    + f"## Background\n{BODY}",
    "a.txt": "\n".join([TITLE, "Summary", *map(": ".join, PARTS.items()), "Introduction", BODY]),
    "a.tex": rf"{START}\begin{{abstract}}"
    + "".join(rf"\parttitle{{{name}}} {text}" for name, text in PARTS.items())
    + r"\end{abstract}",
    "a.nxml": "<article><front><article-meta><abstract>"
    + "".join(f"<sec><title>{name}</title><p>{text}</p></sec>" for name, text in PARTS.items())
    + "</abstract></article-meta></front></article>",
    "a.pdf": pdf(
        HEAD
        + LABEL
        + "".join(
            lines(name, 200 + 42 * row, bold=True) + lines(text, 212 + 42 * row)
            for row, (name, text) in enumerate(PARTS.items())
        )
        + INTRODUCTION
    ),
}


@pytest.mark.parametrize("name", STRUCTURED)
def test_a_structured_abstract_is_read_whole(tmp_path, name):
    assert read(tmp_path, {name: STRUCTURED[name]}).abstract == " ".join(
        map(": ".join, PARTS.items())
    )


def test_a_title_may_start_with_the_word_abstract(tmp_path):
    title = "Abstract Interpretation of the tide in maps of harbours"
    draft = read(tmp_path, {"a.txt": f"{title}\n\nAbstract\n\n{ABSTRACT}"})
    assert (draft.title, draft.abstract) == (title, ABSTRACT)


@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        ("visu-|alization", "visualization"),
        ("tide-|aware", "tide-aware"),
        ("sea-|floor", "sea-floor"),
        ("non-|linear", "nonlinear"),
        ("pre-|and post-war", "pre- and post-war"),
        ("doi:10.1000/a-|b", "doi:10.1000/a-b"),
    ],
)
def test_a_hyphen_at_the_end_of_a_line(broken, whole):
    assert LineJoiner("The sea-floor is nonlinear.")(broken.split("|")) == whole


def test_ligatures_and_accents_that_a_font_leaves_unexplained():
    words = (
        "scientific workflow identifier efficient offline different effect field reflect trade-off"
    )
    lost = words
    for ligature in ("ffi", "ffl", "ff", "fi", "fl"):
        lost = lost.replace(ligature, "\0")
    assert repaired(lost) == words
    assert (
        repaired("e\x0ecient Poincar\xb4e \ufb01ne solu\u019fon")
        == "efficient Poincaré fine solution"
    )


def tex(text, preamble=""):
    return rf"{START}{preamble}\begin{{document}}\begin{{abstract}}{text}\end{{abstract}}"


ACRONYMS = (
    r"\newacronym{tg}{TG}{tide gauge}\acrodef{sl}[SL]{sea level}"
    r"\DeclareAcronym{hw}{short = HW, long = {high water}}"
)
SYMBOL = '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
RAISED = '<w:vertAlign w:val="superscript"/>'
SEEN = {
    "units.tex": (
        tex(r"It fell \SIrange[mode=text]{10}{25}{\percent}, or \qty{5}{\micro\gram} in \num{2e3}"),
        "It fell 10 to 25 %, or 5 μg in 2 × 10^3",
    ),
    "acronyms.tex": (
        tex(r"\Glspl{tg} log \ac{sl} at \acf{hw}, as one \gls{tg} shows.", ACRONYMS),
        "Tide gauges (TGs) log sea level at high water (HW), as one TG shows.",
    ),
    "unknown.tex": (
        tex(r"\noindent\small We \stress{test} \buoy on $n \le \frac{1}{2}$\todo{No} \ce{H2O}."),
        "We test buoy on n ≤1/2 H2O.",
    ),
    "branches.tex": (
        tex(r"By \who.", r"\newif\ifblind\blindtrue\ifblind\def\who{one}\else\def\who{Ann}\fi"),
        "By one.",
    ),
    "field.docx": (
        docx(
            paragraph(run("We had ") + f"<w:fldSimple>{run('40 buoys')}</w:fldSimple>", "Abstract")
        ),
        "We had 40 buoys",
    ),
    "parts.tex": (rf"{START}\abstract{{One.}}{{Two.}}" + "\n\n{}{Three.}{}", "One. Two. Three."),
    "symbol.docx": (
        docx(paragraph(run("We gave 5 ") + SYMBOL + run("g to 10") + run("3", RAISED), "Abstract")),
        "We gave 5 μg to 10^3",
    ),
    "matrix.md": (
        "---\nabstract: For $x>0$.\n---\n$$\\left\\{\\begin{array}{l}1\\\\0\\end{array}\\right.$$",
        "For x>0.",
    ),
    "list.Rmd": ("---\nabstract:\n- One.\n- Two.\n---\n\n---\nA: b: c\n---\n", "One. Two."),
    "parts.Rmd": ("---\nabstract:\n  Aims: One.\n---\n", "Aims: One."),
}


@pytest.mark.parametrize("name", SEEN)
def test_an_abstract_has_the_words_that_its_author_sees(tmp_path, name):
    assert read(tmp_path, {name: SEEN[name][0]}).abstract == SEEN[name][1]


SUBTITLED = {
    "a.tex": tex(ABSTRACT, r"\title{Tides}\subtitle{A study}"),
    "a.md": f"---\ntitle: Tides\nsubtitle: A study\nabstract: {ABSTRACT}\n---\n",
    "a.Rmd": f"---\ntitle:\n  plain: 'Tides: A study'\n  short: T\nabstract: {ABSTRACT}\n---\n",
    "a.docx": docx(
        *map(paragraph, ("Tides", "A study", ABSTRACT), ("Title", "Subtitle", "Abstract"))
    ),
    "late.docx": docx(
        *map(
            paragraph,
            ("Draft 2", "Tides", "A study", ABSTRACT),
            ("", "Title", "Subtitle", "Abstract"),
        )
    ),
    "a.xml": JATS.replace(TITLE, "Tides").replace(
        "</title-g", "<subtitle>A study</subtitle></title-g"
    ),
}


@pytest.mark.parametrize("name", SUBTITLED)
def test_a_subtitle_is_part_of_the_title(tmp_path, name):
    draft = read(tmp_path, {name: SUBTITLED[name]})
    assert (draft.title, draft.abstract) == ("Tides: A study", ABSTRACT)


def test_a_body_that_pandoc_cannot_parse_costs_no_draft(tmp_path):
    body = r"\begin{itemize}\item \cite{one}\end{enumerate} } \cite{two}\bibliography{refs}"
    source = tex(r"\ours", rf"\def\ours{{{ABSTRACT}}}\title{{{TITLE}}}") + body
    draft = read(tmp_path, {"a.tex": source, "refs.bib": BIB})
    assert_whole(draft)
    assert "pandoc" in draft.remarks[0]


def test_faults_in_tex_and_bibtex_cost_only_what_they_touch(tmp_path, capfd):
    draft = read(
        tmp_path,
        {
            "a.tex": rf"{START}\title{{{TITLE}\sqrt}}\abstract{{{ABSTRACT}}}"
            r"\nocite{*}\bibliography{b}",
            "b.bib": "@misc{open, title = {Never closed\n"
            + BIB.replace("year =", "note=1, note=2, year ="),
        },
    )
    assert (draft.title, draft.abstract, len(draft.references)) == (TITLE, ABSTRACT, 3)
    assert "the entry open" in draft.remarks[0]
    assert capfd.readouterr() == ("", "")
