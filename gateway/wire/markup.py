"""Push documents as XML: SI, SL and CO (WAP-167, WAP-168, WAP-175), and UP.Link's ALERT element."""

import codecs
import re
from collections.abc import Callable
from urllib.parse import urljoin

from lxml import etree

from gateway.wire import documents
from gateway.wire.documents import Document, ServiceIndication
from gateway.wire.errors import WireError

_PARSER = etree.XMLParser(
    resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True, remove_pis=True
)
_URGENCIES = {"LOW": "signal-low", "MEDIUM": "signal-medium", "HIGH": "signal-high", "": None}
_LABEL_START = re.compile(rb'\sLABEL\s*+=\s*+"')
_LABEL_END = re.compile(rb'"(?=\s++[\w:-]++\s*+=\s*+["\']|\s*+/>|\s*+>\s*+(?:</ALERT|\Z))')
_BARE_AMPERSAND = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#[0-9]++|#x[0-9a-fA-F]++);)")


def parse(data: bytes, *, strict: bool = False) -> Document:
    """The root element says which document it is, whatever the DOCTYPE.

    An unknown attribute is ignored, unless `strict` asks to hear of what is probably a misspelling.
    """
    root = _root(data)

    def error(node: etree._Element, problem: str) -> WireError:
        return _error(data, node.sourceline or 1, problem)

    document = documents.TreeReader(error, str.strip).document(root)
    if strict:
        for node in root.iter(etree.Element):
            for name in node.attrib:
                if name not in documents.ATTRIBUTES:
                    raise error(node, f"<{node.tag!s}> has no attribute {name}")
    return document


def parse_alert(data: bytes, url: str) -> ServiceIndication:
    """An ALERT as the SI that means the same. Its HREF is relative to `url`, and usually empty."""
    root = _root(data, _escape_label)
    line = root.sourceline or 1
    if root.tag != "ALERT":
        raise _error(data, line, f"expected <ALERT>, but found <{root.tag!s}>")
    urgency = root.get("URGENCY", "").strip().upper()
    if urgency not in _URGENCIES:
        raise _error(data, line, f"expected an URGENCY of LOW, MEDIUM or HIGH, but found {urgency!r}")
    try:
        href = urljoin(url, root.get("HREF", "").strip())
    except ValueError as error:
        raise _error(data, line, f"HREF is not a URL: {error}") from None
    return ServiceIndication(
        href=href or None, text=root.get("LABEL", "").strip(), action=_URGENCIES[urgency]
    )


def _escape_label(data: bytes) -> bytes:
    """Net::UP::Notify pastes the title in as it is. This makes that XML, and leaves good XML alone."""
    if (start := _LABEL_START.search(data)) and (end := _LABEL_END.search(data, start.end())):
        label = _BARE_AMPERSAND.sub(b"&amp;", data[start.end() : end.start()])
        return (
            data[: start.end()] + label.replace(b"<", b"&lt;").replace(b'"', b"&quot;") + data[end.start() :]
        )
    return data


def _body(data: bytes) -> bytes:
    """XML allows nothing before its declaration, but templates and MIME parts often leave a blank line."""
    return data.removeprefix(codecs.BOM_UTF8).lstrip()


def _root(data: bytes, mend: Callable[[bytes], bytes] = bytes) -> etree._Element:
    try:
        root = etree.fromstring(mend(_body(data)), _PARSER)
    except etree.XMLSyntaxError as error:
        problem = re.sub(r"\s*, line \d+, column \d+$", "", error.msg)
        if "EntityRef" in problem:
            problem += " (write & as &amp;)"
        raise _error(data, error.lineno or 1, problem, error.position[1]) from None
    # Under a DOCTYPE an undefined entity is only a warning, and would vanish from an attribute.
    for entry in _PARSER.error_log:
        if entry.type == etree.ErrorTypes.WAR_UNDECLARED_ENTITY:
            raise _error(data, entry.line, entry.message, entry.column)
    return root


def _error(data: bytes, line: int, problem: str, column: int = 1) -> WireError:
    """lxml counts lines and columns from the start of `_body`; the error counts from the start of `data`."""
    body = _body(data)
    offset = len(data) - len(body) + sum(map(len, body.splitlines(keepends=True)[: line - 1]))
    line = data.count(b"\n", 0, offset) + 1
    return WireError("XML", f"line {line}: {problem}", min(offset + max(column - 1, 0), len(data)))
