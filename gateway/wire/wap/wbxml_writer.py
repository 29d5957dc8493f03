"""Write a tree as WBXML (WAP-192), in any language, with a string table where one saves bytes.

One walk writes the tokens and leaves each string as it is. The table is chosen once all the strings have
been counted, and each different string is then coded once.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Protocol

from msgspec import Struct

from gateway.wire.cursor import uintvar
from gateway.wire.errors import WireError
from gateway.wire.wap import assigned, wbxml
from gateway.wire.wap.wbxml import END, HAS_ATTRIBUTES, HAS_CONTENT, Extension, Language, Piece

_CHARSET_CODES = assigned.codes(assigned.CHARSETS)
_BYTES = [bytes([number]) for number in range(256)]
_TAGS, _ATTRIBUTES = 0, 1
# A string that interrupts another costs that one an end and a new start.
_INTERRUPTION = 2
_split_words = re.compile(r"(\w{4,})").split
_PUNCTUATION = " #/.,:;!?"


class Node(Protocol):
    @property
    def tag(self) -> str: ...
    @property
    def attributes(self) -> Mapping[str, Sequence[Piece]]: ...
    @property
    def children(self) -> Sequence["Node | Piece"]: ...


class Tag(Struct, frozen=True):
    """A `Node`, for a caller with no tree of its own. An attribute's value is a sequence of pieces."""

    tag: str
    attributes: Mapping[str, Sequence[Piece]] = {}
    children: Sequence["Node | Piece"] = ()


def encode(
    root: Node, language: Language, charset: str = "utf-8", *, version: int = 1, table: bool = True
) -> bytes:
    """`version` is the header's byte, from 1 for WBXML 1.1 to 3.

    A character that the charset lacks is written as an entity. With `table` false, the string table holds
    only the names that have no token.
    """
    if not (code := _CHARSET_CODES.get(charset.lower())):
        raise WireError("WBXML", f"the charset {charset!r} is not supported")
    writer = _Writer(_tokens(language), wbxml.CODECS[code])
    writer.element(root)
    strings, body = writer.finish(table)
    return b"".join(
        (_BYTES[version], uintvar(language.public_id), uintvar(code), uintvar(len(strings)), strings, body)
    )


class _Tokens:
    """A language's tables, turned round. What is on two code pages is listed under the lower."""

    def __init__(self, language: Language) -> None:
        self.meanings = language.tags, language.attributes | language.values
        self.tags = {name: token for token, name in sorted(language.tags.items(), reverse=True)}
        self.values = {text: token for token, text in sorted(language.values.items(), reverse=True)}
        self.starts: dict[str, list[tuple[str, int]]] = {}
        for token, (name, prefix) in sorted(language.attributes.items(), key=lambda x: (-len(x[1][1]), x[0])):
            self.starts.setdefault(name, []).append((prefix, token))
        # Inside a string, a short value would cost more than it saves.
        choices = [
            re.escape(text) if len(text) > 1 + _INTERRUPTION else rf"\A{re.escape(text)}\Z"
            for text in sorted(self.values, key=len, reverse=True)
        ]
        self.split = re.compile(f"({'|'.join(choices) or '(?!)'})").split


_tokens = cache(_Tokens)


class _Writer:
    def __init__(self, tokens: _Tokens, codec: str) -> None:
        self._tokens = tokens
        self._table = _StringTable(codec)
        self._pages = [0, 0]
        self._output: list[bytes | Piece] = []
        self._strings: dict[str, int] = {}  # With how often each is used.
        self._extensions: dict[Extension, int] = {}

    def element(self, node: Node) -> None:
        output, attributes, children = self._output, node.attributes, node.children
        form = (HAS_ATTRIBUTES if attributes else 0) | (HAS_CONTENT if children else 0)
        if token := self._tokens.tags.get(node.tag):
            self._token(token | form, _TAGS)
        else:
            output.append(_BYTES[wbxml.LITERAL | form] + self._table.add(node.tag))
        if attributes:
            for name, value in attributes.items():
                self._attribute(name, value)
            output.append(END)
        if children:
            for child in children:
                if isinstance(child, str):
                    self._string(child)
                elif isinstance(child, Extension):
                    self._extension(child)
                else:
                    self.element(child)
            output.append(END)

    def _attribute(self, name: str, value: Sequence[Piece]) -> None:
        tokens = self._tokens
        first = value[0] if value and isinstance(value[0], str) else ""
        for prefix, token in tokens.starts.get(name, ()):
            if not prefix or first.startswith(prefix):
                self._token(token, _ATTRIBUTES)
                break
        else:
            prefix = ""
            self._output.append(_BYTES[wbxml.LITERAL] + self._table.add(name))
        if not (first or any(value)):
            self._string("")  # 5.8.4.1 has an empty value written out.
        for piece in (first[len(prefix) :], *value[1:]) if prefix else value:
            if not isinstance(piece, str):
                self._extension(piece)
            elif piece:
                for part in tokens.split(piece):
                    if part in tokens.values:
                        self._token(tokens.values[part], _ATTRIBUTES)
                    elif part:
                        self._string(part)

    def _token(self, token: int, state: int) -> None:
        page, current = token >> 8, self._pages[state]
        if page != current and not self._is_also_on(current, token, state):
            self._pages[state] = page
            self._output.append(bytes([wbxml.SWITCH_PAGE, page]))
        self._output.append(_BYTES[token & 0xFF])

    def _is_also_on(self, page: int, token: int, state: int) -> bool:
        """Whether the same byte means the same on that page, which saves switching there and back."""
        meanings, key = self._tokens.meanings[state], token & 0xFF3F if state == _TAGS else token
        return meanings.get(page << 8 | key & 0xFF) == meanings[key]

    def _string(self, text: str) -> None:
        self._strings[text] = self._strings.get(text, 0) + 1
        self._output.append(text)

    def _extension(self, extension: Extension) -> None:
        self._extensions[extension] = self._extensions.get(extension, 0) + 1
        self._output.append(extension)

    def finish(self, share: bool) -> tuple[bytes, bytes]:
        """The string table and the body."""
        table, parts = self._table, self._share() if share else {}
        coded: dict[Piece, bytes] = {
            text: table.join(parts[text]) if text in parts else table.string(text) for text in self._strings
        }
        for extension in self._extensions:
            coded[extension] = table.extension(extension)
        body = [each if isinstance(each, bytes) else coded[each] for each in self._output]
        return bytes(table.data), b"".join(body)

    def _share(self) -> dict[str, list[str]]:
        """Fill the table: with whole strings, then those that differ only at their ends, then words.

        Returns the strings that have some part in the table, in parts of which every second may be there.
        """
        table, counts, places = self._table, self._strings, self._table.places
        names: dict[str, int] = {}
        for extension, count in self._extensions.items():
            names[extension.name] = names.get(extension.name, 0) + count
        whole = names | counts
        for name in names.keys() & counts.keys():
            whole[name] += names[name]
        for text in _repeated(whole):
            table.offer(text, whole[text], 0)
        unshared = [text for text in counts if text not in places]
        ends = {text: _split_ends(text) for text in unshared}
        self._offer_parts(ends, names)
        parts = {text: found for text, found in ends.items() if len(found) == 3 and found[1] in places}
        words = {text: _split_words(text) for text in unshared if text not in parts}
        self._offer_parts(words, names)
        has_none = places.keys().isdisjoint
        return parts | {text: found for text, found in words.items() if not has_none(found)}

    def _offer_parts(self, parts: dict[str, list[str]], names: dict[str, int]) -> None:
        """Offer the table each second part that is repeated, in these strings or as an extension's name."""
        counts, uses = self._strings, names.copy()
        for text, found in parts.items():
            for part in found[1::2]:
                uses[part] = uses.get(part, 0) + counts[text]
        if not (repeated := [part for part in _repeated(uses) if part not in self._table.places]):
            return
        # A part has a neighbour on each side, except at its string's ends.
        neighbours = {part: 2 * (uses[part] - names.get(part, 0)) for part in repeated}
        for text, found in parts.items():
            if len(found) > 1:
                if not found[0] and found[1] in neighbours:
                    neighbours[found[1]] -= counts[text]
                if not found[-1] and found[-2] in neighbours:
                    neighbours[found[-2]] -= counts[text]
        for part in repeated:
            self._table.offer(part, uses[part], neighbours[part])


def _repeated(uses: dict[str, int]) -> Iterable[str]:
    """The commonest first, so that they get the shortest references."""
    return sorted([text for text, count in uses.items() if count > 1], key=uses.__getitem__, reverse=True)


def _split_ends(text: str) -> list[str]:
    core = text.strip(_PUNCTUATION)
    return list(text.partition(core)) if core else [text]


class _StringTable:
    """Codes strings in one charset: by reference if they are in the table, and otherwise inline."""

    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._nul = "\0".encode(codec)
        self.data = bytearray()
        self.places: dict[str, bytes] = {}

    def add(self, name: str) -> bytes:
        """Put a name in the table, and return its place."""
        if name not in self.places:
            self._append(name, self._name(name))
        return self.places[name]

    def offer(self, text: str, uses: int, neighbours: int) -> None:
        """Put a string in the table if that saves bytes. `neighbours` counts the strings beside it."""
        if text not in self.places and (raw := self._terminated(text)):
            saved = uses * (len(raw) - len(uintvar(len(self.data)))) - neighbours * _INTERRUPTION
            if saved > len(raw):
                self._append(text, raw)

    def join(self, parts: list[str]) -> bytes:
        """Code a string from its parts. Every second one may be in the table."""
        coded, start, places = [], 0, self.places
        for index in range(1, len(parts), 2):
            if not (place := places.get(part := parts[index])):
                continue
            neighbours = (parts[index - 1] != "") + (parts[index + 1] != "")
            if len(part) + 1 - len(place) > neighbours * _INTERRUPTION:
                if before := "".join(parts[start:index]):
                    coded.append(self.string(before))
                coded.append(_BYTES[wbxml.FROM_TABLE] + place)
                start = index + 1
        if (rest := "".join(parts[start:])) or not coded:
            coded.append(self.string(rest))
        return b"".join(coded)

    def extension(self, extension: Extension) -> bytes:
        if place := self.places.get(extension.name):
            return _BYTES[wbxml.TABLE_EXTENSION + extension.number] + place
        return _BYTES[wbxml.INLINE_EXTENSION + extension.number] + self._name(extension.name)

    def string(self, text: str) -> bytes:
        if place := self.places.get(text):
            return _BYTES[wbxml.FROM_TABLE] + place
        if raw := self._terminated(text):
            return _BYTES[wbxml.INLINE] + raw
        lacking = {character for character in set(text) if not self._terminated(character)}
        coded = []
        for is_lacking, run in groupby(text, lacking.__contains__):
            if is_lacking:
                coded += [_BYTES[wbxml.ENTITY] + uintvar(ord(character)) for character in run]
            else:
                coded.append(_BYTES[wbxml.INLINE] + "".join(run).encode(self._codec) + self._nul)
        return b"".join(coded)

    def _append(self, text: str, raw: bytes) -> None:
        self.places[text] = uintvar(len(self.data))
        self.data += raw

    def _name(self, name: str) -> bytes:
        if raw := self._terminated(name):
            return raw
        raise WireError("WBXML", f"the name {name!r} cannot be written in {self._codec}")

    def _terminated(self, text: str) -> bytes | None:
        """None if the charset lacks one of the characters."""
        if "\0" in text:
            raise WireError("WBXML", f"text cannot hold a NUL character: {text!r}")
        try:
            return text.encode(self._codec) + self._nul
        except UnicodeEncodeError:
            return None
