"""Parses XML without loading a DTD or expanding an entity, so that no other file is read."""

from typing import Any

from lxml import etree

from raysys.errors import UserError


def parsed(content: bytes) -> Any:
    parser = etree.XMLParser(
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        return etree.fromstring(content.lstrip(b" \r\n\t"), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"has XML that cannot be read ({error.msg}): save it again.") from None
