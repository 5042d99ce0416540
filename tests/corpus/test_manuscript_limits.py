"""Which files are read as manuscripts, what is refused, and what reading never touches."""

import subprocess
import sys
import zlib
from itertools import pairwise

import pytest

from raysys import UserError
from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import is_table, read_drafts, read_drafts_with_notes
from raysys.corpus.manuscripts import pandoc
from raysys.errors import NoAbstract, UnknownColumns
from tests.corpus.documents import ABSTRACT, BODY, TITLE, docx, lines, paragraph, pdf, read, zipped
from tests.support import shared

PLAIN = IngestSettings()
NOTE = f"# {TITLE}\n\n## Abstract\n\n{ABSTRACT}\n"


def latex(abstract=ABSTRACT, preamble=""):
    body = (
        rf"\begin{{abstract}}{abstract}\end{{abstract}}"
        if abstract
        else rf"\section{{Tides}}{BODY}"
    )
    head = rf"\documentclass{{article}}{preamble}\title{{{TITLE}}}"
    return rf"{head}\begin{{document}}{body}\end{{document}}"


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>/ID[<11><11>]"
NO_ABSTRACT = {
    "scan.pdf": (pdf("q 600 0 0 780 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"), "scan"),
    "locked.pdf": (pdf(lines(BODY, 90), trailer=LOCK), "encrypted"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
    "body.pdf": (
        pdf(lines(TITLE, 90, 18) + lines("1 Introduction", 130) + lines(BODY, 150)),
        "no abstract",
    ),
    "body.md": (f"# {TITLE}\n## Tides\n{BODY}\n## Summary\n{BODY}", "no abstract"),
    "empty-heading.md": (f"# {TITLE}\n## Abstract\n## Introduction\n{BODY}", "no abstract"),
    "body.docx": (
        docx(paragraph(TITLE, "Title"), paragraph("Tides", "Heading1"), paragraph(BODY)),
        "no abstract",
    ),
    "body.txt": (f"{TITLE}\n\nIntroduction\n\n{BODY}", "no abstract"),
    "body.tex": (latex(""), "no abstract"),
    "latin.txt": (f"{TITLE}\n\nAbstract: Über {ABSTRACT}".encode("latin"), "UTF-8"),
}


@pytest.mark.parametrize("name", NO_ABSTRACT)
def test_without_an_abstract_the_message_names_the_flags_and_they_work(tmp_path, name):
    content, cause = NO_ABSTRACT[name]
    with pytest.raises(NoAbstract, match=f"{name} .*{cause}.*--title and --text"):
        read(tmp_path, {name: content})
    assert read(tmp_path, {name: content}, title="Maps", text="Of maps.").text == "Maps. Of maps."


def test_a_text_file_of_one_sentence_is_a_draft(tmp_path):
    note = "We want to study how pilots read maps of the tide."
    assert read(tmp_path, {"a.txt": note}).text == note


def test_a_correction_keeps_the_rest(tmp_path):
    draft = read(tmp_path, {"a.md": NOTE + "\n# Tides\n[@doi:10.1000/a]"}, title="Maps")
    assert (draft.title, draft.abstract, draft.references) == ("Maps", ABSTRACT, ("doi:10.1000/a",))


def test_nothing_outside_the_folder_is_read_and_nothing_is_run(tmp_path, monkeypatch):
    secret, ran, folder = tmp_path / "secret.tex", tmp_path / "ran", tmp_path / "paper"
    secret.write_text("SECRET")
    (tmp_path / "secret.bib").write_text("@misc{a, title={SECRET}}")
    (tmp_path / "secret.md").write_text(NOTE + "SECRET")
    folder.mkdir()
    (folder / "link.tex").symlink_to(secret)
    (folder / "link.md").symlink_to(tmp_path / "secret.md")
    (folder / "up").symlink_to(tmp_path)
    (folder / "json.py").write_text(f"open({str(ran)!r}, 'w')")
    monkeypatch.chdir(folder)
    inputs = rf"\input{{../secret}} \input{{{secret}}} \input{{link}}"
    inputs += r" \import{up/}{secret} \input{a}"
    commands = rf"\immediate\write18{{touch {ran}}} \input{{|touch {ran}}}"
    commands += r"\nocite{*}\bibliography{../secret}"
    entity = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret}">]>'
    jats = f"<front><article-meta><abstract>&e; {ABSTRACT}</abstract></article-meta></front>"
    files = {
        "a.tex": latex(inputs + ABSTRACT, commands),
        "a.qmd": f"---\nbibliography: ../secret.bib\n"
        f"x: !!python/object/apply:os.mkdir [{ran}]\n---\n"
        f"{NOTE}{{{{< include ../secret.tex >}}}} [@a]\n```{{python}}\nopen('{ran}', 'w')\n```",
        "a.xml": f"{entity}<article>{jats}</article>",
        "a.docx": docx(paragraph(f"Abstract: {ABSTRACT} &e;"), prologue=entity),
        "a.pdf": pdf(lines(ABSTRACT, 90)),
        "a.zip": zipped({"a.md": NOTE, f"{tmp_path}/ran.md": NOTE}),
    }
    drafts = {name: read(folder, {name: content}) for name, content in files.items()}
    assert all(draft.abstract == ABSTRACT and not draft.references for draft in drafts.values())
    assert "outside the manuscript's folder" in str(drafts["a.tex"].remarks)
    assert "SECRET" not in str(read_drafts(folder, PLAIN))
    assert not list(tmp_path.glob("ran*"))


def inflating_page():
    packer = zlib.compressobj()
    block = packer.compress(b" " * 10**6) + packer.flush(zlib.Z_FULL_FLUSH)
    return block + (packer.compress(b" " * 10**6) + packer.flush(zlib.Z_FULL_FLUSH)) * 990


DOUBLING = "".join(
    rf"\def\{a}{{\{b}\{b}}}"
    for a, b in zip("abcdefghijklmnopqrst", "bcdefghijklmnopqrstu", strict=True)
)
REFUSED = {
    "empty.pdf": (lambda: b"", "is empty"),
    "text.docx": (lambda: "words", "cannot be read"),
    "cut.nxml": (lambda: "<article><front>", "XML that cannot be read"),
    "colon.md": (lambda: "---\ntitle: Maps: a study\n---\n", "YAML metadata"),
    "large.md": (lambda: "word " * 700_000, "limit of 3 MB"),
    "bomb.docx": (lambda: zipped({"word/document.xml": bytes(31 * 10**6)}), "30 MB when unpacked"),
    "long.pdf": (lambda: pdf(*[""] * 501), "500 pages"),
    "loop.tex": (lambda: latex(r"\x", r"\def\x{\x}"), "Loop encountered"),
    "doubling.tex": (lambda: latex(r"\a", DOUBLING), "Loop encountered"),
    "inputs.tex": (lambda: latex(r"\input{x}" * 501), "more than 500 files"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_manuscript_that_is_damaged_or_too_large_is_refused(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(UserError, match=f"{name} .*{message}"):
        read(tmp_path, {name: content()})


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_a_pdf_that_unpacks_to_a_gigabyte_is_refused(tmp_path):
    with pytest.raises(UserError, match="to read: print it"):
        read(tmp_path, {"a.pdf": pdf(inflating_page())})


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMORY", "20m"), ("MAX_SECONDS", 1)])
def test_macros_that_multiply_meet_the_limits_of_pandoc(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(pandoc, limit, value)
    tenfold = "".join(rf"\def\{a}{{{f'{chr(92)}{b} ' * 10}}}" for a, b in pairwise("mnopqwxyz"))
    with pytest.raises(UserError, match="too much time or memory"):
        read(tmp_path, {"a.tex": latex(r"\m", tenfold)})


def test_pandoc_opens_no_file_that_a_macro_names(tmp_path):
    (tmp_path / "secret.tex").write_text("SECRET")
    hidden = rf"\def\load{{\input}}\def\name{{{tmp_path}/secret.tex}}"
    uses = rf"\load{{{tmp_path}/secret}} \input{{\name}} \lstinputlisting{{\name}} {ABSTRACT}"
    assert "SECRET" not in read(tmp_path, {"paper/a.tex": latex(uses, hidden)}).abstract


def test_a_folder_or_a_list_gives_each_manuscript_and_none_of_their_parts(tmp_path):
    files = {
        "one/paper.tex": latex(r"\input{part}\includegraphics{plot}"),
        "one/part.tex": ABSTRACT,
        "one/supplement.tex": latex(),
        "one/refs.bib": "",
        "one/README.md": NOTE,
        **dict.fromkeys(("one/paper.pdf", "one/plot.pdf", "one/figures/map.pdf"), "never opened"),
        "two.md": NOTE,
        "notes.txt": "Ask about the tides.",
    }
    read(tmp_path, files)
    for source, first in (
        (tmp_path, "one/paper.tex"),
        ([tmp_path / f for f in files], "paper.tex"),
    ):
        found = read_drafts_with_notes(source, PLAIN)
        assert [(d.id, d.abstract) for d in found.drafts] == [
            (first, ABSTRACT),
            ("two.md", ABSTRACT),
        ]
        assert sum("passed over: notes.txt" in notice for notice in found.notices) == 1
        assert len(found.notices) == 3
    with pytest.raises(NoAbstract):
        read_drafts([tmp_path / "two.md", tmp_path / "notes.txt"], PLAIN)


@pytest.mark.parametrize(
    ("content", "table"),
    [
        (f"Title\tAbstract\n{TITLE}\t{ABSTRACT}\n", True),
        (f"Our drafts\n\nName\tWorking title\tAbstract\nA\t{TITLE}\t{ABSTRACT}\n", True),
        (f'title,abstract\n{TITLE},"{ABSTRACT}"\n', True),
        (f"title\n{TITLE}\nAnother title\n", True),
        (f"Title\n{TITLE}\nAbstract\n{ABSTRACT}\n", False),
        (f"{TITLE}\n\n\t{ABSTRACT}\n\t{BODY}\n", False),
        (f"{TITLE}\n\nWe read the\ntitle, abstract, and references\nof a paper. {BODY}", False),
        (f"{TITLE}\n\nWe read each\ntitle, abstract, year\nand more. {BODY}\n{BODY}", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_text_file_is_a_table_or_a_manuscript(tmp_path, content, table, encoding):
    (tmp_path / "a.txt").write_text(content, encoding)
    assert is_table(tmp_path / "a.txt", PLAIN) == table
    assert read_drafts(tmp_path / "a.txt", PLAIN)[0].title == TITLE


def test_a_text_table_with_unknown_headers_is_not_taken_for_prose(tmp_path):
    with pytest.raises(UnknownColumns):
        read(tmp_path, {"a.txt": f"Who\tWhat\nA\t{ABSTRACT}\nB\t{ABSTRACT}\n"})


def test_no_reader_is_imported_before_it_is_needed():
    code = "import sys, raysys.corpus.drafts; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    readers = {"pypdfium2", "lxml", "pylatexenc", "bibtexparser"}
    assert readers.isdisjoint(loaded.stdout.split())


def test_real_manuscripts():
    latex, markdown, printed, word = read_drafts(shared("manuscripts"), PLAIN)
    assert printed.text == markdown.text
    assert [len(d.title.split()) for d in (latex, markdown, word)] == [5, 5, 11]
    assert [len(d.abstract.split()) for d in (latex, markdown, word)] == [81, 188, 140]
    assert [len(d.references) for d in (latex, printed, word)] == [66, 100, 33]
