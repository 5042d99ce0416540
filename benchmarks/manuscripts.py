"""Typesets papers of a corpus in publishers' layouts, and reads them back. Needs TeX Live.

python benchmarks/manuscripts.py vis.parquet [SEED]
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pylatexenc.latexencode import unicode_to_latex

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.references import Resolver, index_of
from raysys.corpus.clean.text import clean, clean_abstract, match_key
from raysys.corpus.drafts import read_drafts

HEAD = r"\begin{document}\title{@TITLE}\author{A. Author}"
ABSTRACT = r"\begin{abstract}@ABSTRACT\end{abstract}"
TITLE_FIRST = rf"{HEAD}\maketitle{ABSTRACT}"
ABSTRACT_FIRST = rf"{HEAD}{ABSTRACT}\maketitle"
ACM = rf"\microtypesetup{{expansion=false}}{ABSTRACT_FIRST}"
NUMBERED = r"\usepackage{lineno}\linenumbers"
LAYOUTS = [
    ("{article}", TITLE_FIRST, "plain"),
    ("[twocolumn]{article}", rf"\usepackage{{times,natbib}}{TITLE_FIRST}", "plainnat"),
    ("[12pt]{article}", rf"{NUMBERED}\linespread{{1.6}}{TITLE_FIRST}", "apalike"),
    ("{amsart}", ABSTRACT_FIRST, "amsalpha"),
    ("[conference]{IEEEtran}", TITLE_FIRST, "IEEEtran"),
    ("[journal,compsoc]{IEEEtran}", TITLE_FIRST, "IEEEtran"),
    ("[sigconf]{acmart}", ACM, "ACM-Reference-Format"),
    ("[manuscript,review]{acmart}", ACM, "ACM-Reference-Format"),
    ("[5p,times,authoryear]{elsarticle}", ABSTRACT_FIRST, "elsarticle-harv"),
    ("[review,12pt]{elsarticle}", NUMBERED + ABSTRACT_FIRST, "elsarticle-num"),
    ("{llncs}", TITLE_FIRST, "splncs04"),
    ("[aps,prx,reprint]{revtex4-2}", ABSTRACT_FIRST, "apsrev4-2"),
]
PAPERS_EACH = 3
Paper = dict[str, Any]


def typeset(folder: Path, layout: tuple[str, ...], paper: Paper, cited: list[Paper]) -> None:
    """The body is the abstracts of the papers that it cites."""
    kind, front, style = layout
    for field in ("title", "abstract"):
        front = front.replace(f"@{field.upper()}", unicode_to_latex(paper[field]))
    body = unicode_to_latex("\n\n".join(other["abstract"] for other in cited))
    (folder / "paper.tex").write_text(
        rf"\documentclass{kind}{front}\section{{Introduction}}{body}\nocite{{*}}"
        rf"\bibliographystyle{{{style}}}\bibliography{{cited}}\end{{document}}"
    )
    entries = (
        f"@article{{k{number}, author={{Author, A. and Writer, B.}}, journal={{A Journal}}, "
        f"title={{{unicode_to_latex(other['title'])}}}, year={other['published'][:4]}}}\n"
        for number, other in enumerate(cited)
    )
    (folder / "cited.bib").write_text("".join(entries))
    latex = ["pdflatex", "-interaction=batchmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        subprocess.run(command, cwd=folder, capture_output=True, check=False)


def main(corpus: str, seed: str = "0") -> None:
    papers = [
        row | {"title": clean(row["title"]), "abstract": clean_abstract(row["abstract"] or "")}
        for row in pq.read_table(corpus).to_pylist()
    ]
    by_id = {paper["id"]: paper for paper in papers}
    columns = {name: [paper[name] for paper in papers] for name in ("id", "title")}
    years = pa.array([f"{paper['published'][:4]}-01-01" for paper in papers]).cast(pa.date32())
    resolver = Resolver(index_of(pa.table(columns | {"published": years})))
    citing = [paper for paper in papers if paper["abstract"] and len(paper["references"] or ()) > 9]
    chosen = random.Random(int(seed)).sample(citing, PAPERS_EACH * len(LAYOUTS))
    totals = {name: Counter[str]() for name in ("paper.pdf", "paper.tex")}
    for layout, paper in zip(LAYOUTS * PAPERS_EACH, chosen, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            typeset(Path(folder), layout, paper, [by_id[key] for key in paper["references"]])
            for name, total in totals.items():
                (draft,) = read_drafts(Path(folder, name), IngestSettings())
                rows = resolver.rows(pa.array(draft.references, pa.string()))
                found, cited = {papers[r]["id"] for r in rows if r >= 0}, set(paper["references"])
                result = {
                    "titles": match_key(draft.title) == match_key(paper["title"]),
                    "abstracts": match_key(draft.abstract) == match_key(paper["abstract"]),
                    "matched": len(found & cited),
                    "wrong": len(found - cited),
                }
                total.update(papers=1, references=len(cited), **result)
                if not (result["titles"] and result["abstracts"] and found == cited):
                    print(name, layout[0], paper["id"], result, "of", len(cited))
    for name, total in totals.items():
        print(name, dict(total))


if __name__ == "__main__":
    main(*sys.argv[1:])
