"""A WML deck (WAP-191) as a tree with variables. `wml_text` and `wmlc` read and write its two forms.

Both readers end in `deck`, so a deck is the same tree whichever form it came in. Neither checks it against
the DTD: a browser must pass over elements and attributes that it does not know (12.4).
"""

import re
from collections.abc import Iterable, Mapping
from typing import Literal
from urllib.parse import quote, unquote

from msgspec import Struct

from gateway.wire.errors import WireError
from gateway.wire.wap.wbxml import Extension

TEXT_TYPE = "text/vnd.wap.wml"
BINARY_TYPE = "application/vnd.wap.wmlc"
MAX_BYTES = 256 << 10
MAX_DEPTH = 64
MAX_ATTRIBUTES = 64  # Of one element. lxml takes the square of their number to list them.
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

Version = Literal["1.1", "1.2", "1.3"]
VERSIONS: tuple[Version, ...] = ("1.1", "1.2", "1.3")
Conversion = Literal["escape", "unesc", "noesc"]
CONVERSIONS: tuple[Conversion, ...] = ("escape", "unesc", "noesc")  # In the order of their tokens.


class WmlError(WireError):
    """Text that is not a deck. Lines and columns count from 1, and a column of 0 is not known."""

    def __init__(self, problem: str, line: int, column: int = 0) -> None:
        place = f"line {line}, column {column}" if column else f"line {line}"
        super().__init__("WML", f"{place}: {problem}")
        self.problem = problem
        self.place = place
        self.line = line
        self.column = column


class Variable(Extension, frozen=True):
    """A reference to a variable. `number` is the place of its conversion in `CONVERSIONS`."""

    @property
    def conversion(self) -> Conversion:
        return CONVERSIONS[self.number]


Text = tuple[str | Variable, ...]


class Element(Struct):
    """`line` and `column` are its start tag's, or 0 in a compiled deck. Comparisons leave them out."""

    tag: str
    attributes: dict[str, Text] = {}
    children: list["Element | str | Variable"] = []
    line: int = 0
    column: int = 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Element) and (
            (self.tag, self.attributes, self.children) == (other.tag, other.attributes, other.children)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def get(self, name: str, default: str = "") -> str:
        """The value of an attribute that takes no variables."""
        value = self.attributes.get(name)
        return default if value is None else substitute(value, {})

    def elements(self, tag: str | None = None) -> list["Element"]:
        return [each for each in self.children if isinstance(each, Element) and tag in (None, each.tag)]


class Deck(Struct, frozen=True):
    """`charset` is the one that the deck came in, which its forms answer in unless they name another."""

    root: Element
    version: Version = "1.1"
    charset: str = "utf-8"


def names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


def public_id(version: Version) -> str:
    return f"-//WAPFORUM//DTD WML {version}//EN"


def version(public_id: str) -> Version | None:
    """The version that a public id names, whether it is the WAP Forum's or Openwave's."""
    return next((each for each in VERSIONS if f"WML {each}" in public_id), None)


def substitute(text: Iterable[str | Variable], variables: Mapping[str, str], charset: str = "utf-8") -> str:
    """The text with each variable's value in its place (10.3.1). One that is not set is empty."""
    pieces = []
    for piece in text:
        if isinstance(piece, str):
            pieces.append(piece)
            continue
        value = variables.get(piece.name, "")
        if piece.conversion == "escape":
            # RFC 2396's unreserved. What the charset lacks goes as in a form, as &#number;.
            value = quote(value, safe="!*'()", encoding=charset, errors="xmlcharrefreplace")
        elif piece.conversion == "unesc":
            value = unquote(value, encoding=charset)
        pieces.append(value)
    return "".join(pieces)


def deck(root: Element, version: Version, charset: str) -> Deck:
    """Make a deck of a tree as it was read, less what means nothing to a browser. The tree is changed."""
    heads = root.elements("head")
    for head in heads:
        head.children = [each for each in head.elements() if _is_for_browser(each)]
    if not all(head.children for head in heads):  # The DTD allows no empty one.
        root.children = [each for each in root.elements() if each.tag != "head" or each.children]
    _Spacing().tidy(root)
    return Deck(root, version, charset)


def _is_for_browser(element: Element) -> bool:
    """11.3.2. Many decks set Cache-Control by `http-equiv` and say nothing of `forua`, so that is kept."""
    if element.tag != "meta":
        return True
    return element.get("forua", "true" if "http-equiv" in element.attributes else "false") != "false"


# Text begins a new line at each end of these.
_BREAKS = names("wml head template card p br table tr td select optgroup option fieldset")
# These show nothing where they stand.
_HIDDEN = names("access meta do onevent timer go prev refresh noop postfield setvar")
_UNSPACED = _BREAKS | _HIDDEN | {"pre"}
_PICTURED = frozenset(("img", "input"))
_collapse = re.compile(r"[ \t\r\n]{2,}|[\t\r\n]").sub


def starts_lines(children: Iterable[Element | str | Variable]) -> bool:
    """Whether white space between these would mean nothing."""
    return all(isinstance(each, Element) and each.tag in _UNSPACED for each in children)


class _Spacing:
    """Collapses white space, and drops it at the ends of lines (11.8.1).

    Read to the letter, 11.8.1 would also join the words of `one <b>two</b>`. Its own example in 14.4 keeps
    such a space, and so does this.
    """

    def __init__(self) -> None:
        self._after_space = True
        # The children whose text ends the line so far with a space, and that text's index.
        self._trailing: tuple[list[Element | str | Variable], int] | None = None
        self._emptied: list[list[Element | str | Variable]] = []

    def tidy(self, element: Element) -> None:
        self._children(element)
        self._break()
        for children in {id(each): each for each in self._emptied}.values():
            children[:] = [each for each in children if not isinstance(each, str) or each]

    def _children(self, element: Element) -> None:
        kept: list[Element | str | Variable] = []
        for child in element.children:
            if isinstance(child, str):
                text = child
                if "\n" in text or "  " in text or "\t" in text or "\r" in text:  # Far quicker than `sub`.
                    text = _collapse(" ", text) if text.strip(" \n") else " "
                if self._after_space:
                    text = text.removeprefix(" ")
                if not text:
                    continue
                self._after_space = text[-1] == " "
                self._trailing = (kept, len(kept)) if self._after_space else None
                kept.append(text)
                continue
            if isinstance(child, Variable) or child.tag in _PICTURED:
                self._after_space, self._trailing = False, None
            elif child.tag in _BREAKS:
                self._break()
                if child.children:
                    self._children(child)
                    self._break()
            elif child.tag == "pre":
                self._break()
            elif child.tag not in _HIDDEN:
                self._children(child)
            elif child.children:
                _Spacing().tidy(child)
            kept.append(child)
        element.children = kept

    def _break(self) -> None:
        if self._trailing:
            children, index = self._trailing
            children[index] = text = str(children[index])[:-1]
            if not text:
                self._emptied.append(children)
        self._after_space, self._trailing = True, None
