"""XML files, in any encoding that they declare."""

from pathlib import Path

from lxml import etree

from roaddet.core.errors import UserError, first_line
from roaddet.core.files import read_bytes

type Element = etree._Element

# libxml2 also refuses elements nested deeper than 256.
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)


def read_root(path: Path, limit: int, kind: str = "label") -> Element:
    """Return the root of a file of at most `limit` bytes, with namespaces removed from all tags."""
    content = read_bytes(path, limit).lstrip()
    if not content:
        raise UserError(f"The {kind} file {path} is broken: it is empty. Mend or remove it.")
    try:
        root = etree.fromstring(content, _PARSER)
    except etree.XMLSyntaxError as error:
        raise UserError(
            f"The {kind} file {path} is broken: {first_line(error)}. Mend or remove it."
        ) from None
    if (declarations := root.getroottree().docinfo.internalDTD) is not None and declarations.entities():
        raise UserError(f"{path} declares XML entities, which roaddet does not expand. Write them out.")
    if root.nsmap:
        for element in root.iter(etree.Element):
            element.tag = etree.QName(element).localname
    return root
