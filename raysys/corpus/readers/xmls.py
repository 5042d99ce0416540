"""Reads the two kinds of XML that hold papers: PubMed's, and arXiv's feeds."""

import re
from collections.abc import Iterator
from pathlib import Path

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers import pubmed
from raysys.corpus.readers.atom import read_atom
from raysys.corpus.readers.record import RawRecord, open_bytes
from raysys.errors import UserError


def read_xml(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    """PubMed's XML is read a record at a time. No DTD is loaded, and no entity expanded."""
    from lxml import etree

    with open_bytes(path) as file:
        if not (start := file.read(4096)).strip():
            return
        file.seek(len(start) - len(start.lstrip()))
        events = etree.iterparse(
            file, ("start", "end"), resolve_entities=False, no_network=True, remove_comments=True
        )
        try:
            root = next(events)[1].tag.rpartition("}")[2]
            if root == "feed":
                yield from read_atom(path, finder)
                return
            if not root.startswith("Pubmed"):
                raise UserError(
                    f"{path} is XML of another kind (<{root[:40]}>) than PubMed's or arXiv's: "
                    "export the papers as RIS, BibTeX or CSV."
                )
            ended = (node for event, node in events if event == "end")
            for row, node in enumerate((n for n in ended if n.tag in pubmed.RECORDS), 1):
                yield pubmed.xml_record(row, node, finder)
                node.clear()
        except etree.XMLSyntaxError as error:
            if re.search("too long|excessive depth", error.msg or "", re.IGNORECASE):
                raise UserError(
                    f"{path}, line {error.lineno}, is over XML's limits of 10 MB for a text and "
                    "256 levels: shorten or remove that record."
                ) from None
            raise UserError(
                f"{path} is not whole, valid XML ({error.msg}): save it again."
            ) from None
