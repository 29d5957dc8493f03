"""WML as text (WAP-191): charsets (6), entities (6.2) and variables (10.3). No DTD is ever fetched."""

import codecs
import re
from collections.abc import Iterator
from html.entities import name2codepoint
from itertools import repeat

from gateway.common.characters import marked_charset
from gateway.wire.errors import WireError
from gateway.wire.wap import assigned, markup, wbxml, wml
from gateway.wire.wap.wml import Deck, Element, Text, Variable, Version, WmlError

_ESCAPE, _UNESCAPE, _PLAIN = range(3)
_URLS = wml.names("href src onpick onenterforward onenterbackward ontimer")
# The attributes that are not %vdata, and so take no variables. `name` takes them on these two elements.
_FIXED = wml.names(
    """
    accept-charset align cache-control class columns content domain emptyok format forua height hspace
    http-equiv id iname maxlength method mode multiple name newcontext optional ordered path scheme
    sendreferer size tabindex type vspace width xml:lang xml:space
    """
)
_VARIABLY_NAMED = ("postfield", "setvar")
# The DTD's defaults, which WAP-192 6.3 lets a compiler leave out.
_DEFAULTS = {
    ("card", "newcontext", "false"),
    ("card", "ordered", "true"),
    ("do", "optional", "false"),
    ("go", "sendreferer", "false"),
    ("go", "method", "get"),
    ("go", "enctype", "application/x-www-form-urlencoded"),
    ("select", "multiple", "false"),
    ("input", "type", "text"),
    ("img", "vspace", "0"),
    ("img", "hspace", "0"),
    ("img", "align", "bottom"),
    ("p", "align", "left"),
    ("pre", "xml:space", "preserve"),
}
_INTRODUCED: dict[str, Version] = {"pre": "1.2", "accesskey": "1.2", "enctype": "1.2", "cache-control": "1.3"}
_XML_NAMESPACE = "{http://www.w3.org/XML/1998/namespace}"

_REFERENCE = re.compile(
    rf"\$(?:(\$)|({wml.NAME.pattern})|\(({wml.NAME.pattern})(?::((?i:e|escape|u|unesc|n|noesc)))?\))?",
    re.ASCII,
)
_CONVERSIONS = {"e": _ESCAPE, "u": _UNESCAPE, "n": _PLAIN}
_COMMENT = r"<!--.*?(?:-->|\Z)"
_CDATA = r"<!\[CDATA\[.*?(?:]]>|\Z)"
_DTD_ENTITY = re.compile(f"{_COMMENT}|{_CDATA}|&nbsp;|&shy;", re.DOTALL)
_START_TAG = re.compile(rf"<(?![/!?])()|{_COMMENT}|{_CDATA}|<\?.*?(?:\?>|\Z)", re.DOTALL)
# The soft hyphen's is a character longer than its name. It is spelt oddly, to be counted in columns.
_SOFT_HYPHEN = "&#xaD;"
_NUMBERED = {"&nbsp;": "&#160;", "&shy;": _SOFT_HYPHEN}
_DECLARED_CHARSET = re.compile(rb"""\s*+<\?xml[^>]{0,80}?\sencoding\s*+=\s*+["']([\w.:-]{1,40})["']""")
_CHARSET_CODES = assigned.codes(assigned.CHARSETS)
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")  # Python's other text codecs.


def read(data: bytes, charset: str | None = None) -> Deck:
    """`charset` is the Content-Type's. It yields to a byte order mark, and overrules the declaration."""
    if len(data) > wml.MAX_BYTES:
        raise WmlError(f"a deck may have {wml.MAX_BYTES} bytes, but this has {len(data)}", 1)
    if data.startswith(b"\x1f\x8b"):
        raise WmlError("the deck is compressed with gzip; decompress it, or send Content-Encoding: gzip", 1)
    source, charset = _decode(data, charset)
    root, public_id = _parse(source)
    reader = _Reader(source)
    tree = reader.element(root, depth=1)
    if tree.tag != "wml":
        advice = "; WML 1.1 and later are in lower case" if tree.tag.lower() == "wml" else ""
        raise WmlError(f"expected <wml>, but found <{tree.tag}>{advice}", tree.line, tree.column)
    return wml.deck(tree, wml.version(public_id or "") or reader.least_version, charset)


def _decode(data: bytes, charset: str | None) -> tuple[str, str]:
    """The text, with XML's line ends, and the charset that it was in."""
    declared = _DECLARED_CHARSET.match(data)
    if declared and declared[1].lower().startswith((b"utf-16", b"utf-32")):
        declared = None  # It could not have been read in single bytes if that were true.
    charset = marked_charset(data) or charset or (declared[1].decode() if declared else "utf-8")
    try:
        charset = _usual_name(charset.lower())
        return _line_ends(data.decode(charset).removeprefix("\ufeff")), charset
    except UnicodeDecodeError as error:
        before = _line_ends(data[: error.start].decode(charset, "replace").removeprefix("\ufeff"))
        problem = f"the byte {data[error.start]:02X} is not {charset}"
        advice = "save the deck as UTF-8, or declare the encoding that it is in"
        raise WmlError(f"{problem} ({advice})", *_place(before, len(before))) from None
    except (LookupError, ValueError):
        raise WmlError(f"the charset {charset[:40]!r} is not supported", 1) from None


def _usual_name(charset: str) -> str:
    """The name by which WSP and Python both know a charset, or else Python's."""
    if charset in _CHARSET_CODES:
        return wbxml.CODECS[_CHARSET_CODES[charset]]
    if (codec := codecs.lookup(charset).name) in _NOT_CHARSETS:
        raise LookupError(charset)
    return next((name for name in wbxml.CODECS.values() if codecs.lookup(name).name == codec), codec)


def _line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _place(text: str, index: int) -> tuple[int, int]:
    return text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index)


def _parse(source: str) -> tuple[markup.Element, str | None]:
    """Parse XML in which the two entities that only WML's DTD defines are known."""
    if "&nbsp;" in source or "&shy;" in source:
        source = _DTD_ENTITY.sub(lambda found: _NUMBERED.get(found[0], found[0]), source)
    data = source.encode(errors="surrogatepass")
    try:
        return markup.read(data, "utf-8")
    except WireError as error:
        line, column, problem = markup.locate(data, error)
        column -= source.split("\n")[line - 1].count(_SOFT_HYPHEN, 0, column - 1)
        raise WmlError(_advise(problem), line, column) from None


def _advise(problem: str) -> str:
    if (entity := re.match(r"Entity '(\w+)' not defined", problem)) and entity[1] in name2codepoint:
        return f"&{entity[1]}; is HTML's, not WML's (write &#{name2codepoint[entity[1]]};)"
    if "nested more than" in problem:
        return f"elements are nested more than {wml.MAX_DEPTH} deep"
    return problem


class _Reader:
    """Turns lxml's tree into ours. `least_version` is the earliest that has all that it has met."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._places = _start_tags(source)
        self.least_version: Version = "1.1"

    def element(self, node: markup.Element, depth: int) -> Element:
        tag = str(node.tag)
        if tag[0] == "{":
            tag = tag.rpartition("}")[2]
        start, line, column = next(self._places)
        if depth > wml.MAX_DEPTH:
            raise WmlError(f"elements are nested more than {wml.MAX_DEPTH} deep", line, column)
        if len(node.keys()) > wml.MAX_ATTRIBUTES:
            raise WmlError(f"<{tag}> has more than {wml.MAX_ATTRIBUTES} attributes", line, column)
        if tag in _INTRODUCED:
            self.least_version = max(self.least_version, _INTRODUCED[tag])
        attributes: dict[str, Text] = {}
        for name, value in node.items():
            if name[0] == "{":
                if not name.startswith(_XML_NAMESPACE):
                    continue  # It belongs to another language.
                name = name.replace(_XML_NAMESPACE, "xml:")
            if (tag, name, value) in _DEFAULTS:
                continue
            if name in _INTRODUCED:
                self.least_version = max(self.least_version, _INTRODUCED[name])
            if "$" not in value:
                attributes[name] = (value,) if value else ()
            elif _is_fixed(tag, name):
                attributes[name] = self._fixed(value, f"{name} of <{tag}>", start)
            else:
                attributes[name] = self._text(value, _ESCAPE if name in _URLS else _PLAIN, start)
        children: list[Element | str | Variable] = []
        if text := node.text:
            children += self._text(text, _PLAIN, start) if "$" in text else (text,)
        for child in node[:]:
            children.append(self.element(child, depth + 1))
            if text := child.tail:
                children += self._text(text, _PLAIN, start) if "$" in text else (text,)
        return Element(tag, attributes, children, line, column)

    def _text(self, text: str, default: int, start: int) -> Text:
        pieces: list[str | Variable] = []
        plain, end = [], 0
        for found in _REFERENCE.finditer(text):
            plain.append(text[end : found.start()])
            end = found.end()
            dollar, bare, bracketed, conversion = found.groups()
            if dollar:
                plain.append("$")
            elif name := bare or bracketed:
                number = _CONVERSIONS[conversion[0].lower()] if conversion else default
                pieces += "".join(plain), Variable(name, number)
                plain = []
            else:
                word = text[found.start() :][:20].split()[0]
                problem = f"expected a variable such as $(name) or $(name:escape), but found {word!r}"
                raise self._bad_dollar(problem, "$", start)
        pieces.append("".join(plain) + text[end:])
        return tuple(filter(None, pieces))

    def _fixed(self, value: str, what: str, start: int) -> Text:
        """10.3.5: where there can be no variable, a dollar needs doubling only if it would start one."""
        for found in _REFERENCE.finditer(value):
            if found[2] or found[3]:
                raise self._bad_dollar(
                    f"{what} cannot hold a variable, but has {found[0][:40]}", found[0], start
                )
        return (value.replace("$$", "$"),)

    def _bad_dollar(self, problem: str, reference: str, start: int) -> WmlError:
        """The error, at the first such reference after `start`. If it is in entities, at `start`."""
        scan = re.compile(f"{_COMMENT}|{_REFERENCE.pattern}", re.DOTALL | re.ASCII).finditer(
            self._source, start
        )
        index = next((found.start() for found in scan if found[0] == reference), start)
        return WmlError(f"{problem} (write $ as $$)", *_place(self._source, index))


def _start_tags(source: str) -> Iterator[tuple[int, int, int]]:
    """The index, line and column of each, in well-formed XML. lxml knows only the line on which one ends."""
    line, line_end, last = 1, -1, 0
    for found in _START_TAG.finditer(source):
        if found.lastindex:
            index = found.start()
            if breaks := source.count("\n", last, index):
                line, line_end = line + breaks, source.rindex("\n", last, index)
            last = index
            yield index, line, index - line_end
    yield from repeat((last, line, 0))  # A DOCTYPE's quoted text can look like a comment that hides them.


def _is_fixed(tag: str, name: str) -> bool:
    return name in _FIXED and not (name == "name" and tag in _VARIABLY_NAMED)


_IN_TEXT = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "$$", "\xa0": "&nbsp;", "\xad": "&shy;", "\r": "&#13;"}
)
_IN_ATTRIBUTES = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})
# These hold only elements, so indenting them changes nothing.
_INDENTED = wml.names("wml head template card do onevent go prev refresh select optgroup table tr")
_DTDS = {"1.1": "wml_1.1.xml", "1.2": "wml12.dtd", "1.3": "wml13.dtd"}


def write(deck: Deck) -> str:
    """The deck as text, to be saved as UTF-8. Reading it gives the same tree."""
    doctype = f'"{wml.public_id(deck.version)}" "http://www.wapforum.org/DTD/{_DTDS[deck.version]}"'
    output = [f'<?xml version="1.0"?>\n<!DOCTYPE wml PUBLIC {doctype}>\n']
    _write(deck.root, "\n", output)
    return "".join(output) + "\n"


def _write(element: Element, margin: str, output: list[str]) -> None:
    """`margin` starts a line at this element's depth. It is empty inside <pre>."""
    output.append(f"<{element.tag}")
    for name, value in element.attributes.items():
        default = _ESCAPE if name in _URLS else _PLAIN
        output += f' {name}="', *(_written(piece, default, _IN_ATTRIBUTES) for piece in value), '"'
    if not element.children:
        output.append("/>")
        return
    output.append(">")
    margin = "" if element.tag == "pre" else margin
    indented = margin and element.tag in _INDENTED and wml.starts_lines(element.children)
    inner = margin + "  " if indented else margin
    for child in element.children:
        if indented:
            output.append(inner)
        if isinstance(child, Element):
            _write(child, inner, output)
        else:
            output.append(_written(child, _PLAIN, _IN_TEXT))
    output.append(f"{margin if indented else ''}</{element.tag}>")


def _written(piece: str | Variable, default: int, escapes: dict[int, str]) -> str:
    if isinstance(piece, str):
        return piece.translate(escapes)
    return f"$({piece.name})" if piece.number == default else f"$({piece.name}:{piece.conversion})"
