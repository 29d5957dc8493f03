"""MIME multipart bodies (RFC 2046 5.1), as PAP requests and UP.Link digests use them.

They are cut by hand: `email` costs more than all the rest of a push, and parses every part at every depth
before a limit could apply.
"""

import binascii
import codecs
import re
from functools import lru_cache

from msgspec import Struct

from gateway.wire import media
from gateway.wire.errors import WireError
from gateway.wire.headers import Headers, header

MAX_HEADER_BYTES = 8192

_LAYER = "MIME"
_after_boundary = re.compile(rb"(--)?[ \t]*+(\r?\n|\Z)").match
_blank_line = re.compile(rb"\n[ \t]*+\r?\n").search
_LINE_BREAK = re.compile(r"\n(?![ \t])")  # A line that starts with white space continues the last.
_NEXT_PARAMETER = re.compile(r"(?<![,\s])[,\s]++(?:type|start)=", re.IGNORECASE)  # Without its semicolon.
_FIELD = re.compile(r"([!-9;-~]++)[ \t]*+:(.*)", re.DOTALL)


class Part(Struct, gc=False):
    content_type: str  # Empty if the part names none.
    headers: Headers
    body: bytes  # With its transfer encoding undone.


def parts(content_type: str, body: bytes, most: int) -> list[Part]:
    """The first `most` parts. Lines may end in CRLF or LF."""
    delimiter, found = _delimiter(content_type), []
    # So that the first line starts as the others do. Offsets are one too high from here on.
    body = b"\n" + body.removeprefix(codecs.BOM_UTF8).lstrip(b" \t")
    start, position, crlf = 0, 0, False
    while (end := body.find(delimiter, position)) >= 0:
        position = end + len(delimiter)
        if not (line := _after_boundary(body, position)):
            continue
        if start:
            found.append(_part(body, start, end, crlf))
        closing, newline = line.groups()
        if closing or len(found) == most:
            return found
        start, crlf = line.end(), newline == b"\r\n"
    if not start:
        line_wanted = delimiter[1:].decode()
        raise WireError(_LAYER, f"expected a line {line_wanted}, but there is none", len(body) - 1)
    if body[start:].strip():  # Scripts often forget the closing delimiter.
        found.append(_part(body + b"\r\n", start, len(body) + 1, True))
    return found


@lru_cache(maxsize=64)
def _delimiter(content_type: str) -> bytes:
    boundary = media.parameters(content_type).get("boundary")
    if not boundary:
        raise WireError(_LAYER, f"the content type {media.bare(content_type)} needs a boundary parameter")
    return b"\n--" + _NEXT_PARAMETER.split(boundary)[0].encode(errors="replace")


def _part(data: bytes, start: int, end: int, crlf: bool) -> Part:
    """`end` is at the LF before the next delimiter. `crlf` says how the last delimiter's line ended."""
    blank = _blank_line(data, start - 1, end + 1)
    head_end, body_start = blank.span() if blank else (end, end)
    # The line break before a delimiter belongs to it. Only where lines end in CRLF does that include a CR.
    if data[end - 1] == 13 and (crlf or data[body_start - 2] == 13):
        end -= 1
    try:
        if head_end - start > MAX_HEADER_BYTES:
            raise WireError(_LAYER, f"a part's headers are over {MAX_HEADER_BYTES} bytes")
        content_type, headers, encoding = _head(data[start:head_end])
        body = data[body_start:end]
        return Part(content_type, headers, _decoded(body, encoding) if encoding else body)
    except WireError as error:
        raise WireError(_LAYER, error.problem, start - 1) from None


@lru_cache(maxsize=256)
def _head(head: bytes) -> tuple[str, Headers, str]:
    """The content type, all the headers, and the transfer encoding."""
    fields = []
    for line in _LINE_BREAK.split(head.decode(errors="replace")) if head else ():
        if not (field := _FIELD.fullmatch(line)):
            raise WireError(_LAYER, "expected a part to start with headers and a blank line")
        fields.append((field[1], " ".join(field[2].split())))
    headers = tuple(fields)
    encoding = header(headers, "Content-Transfer-Encoding") or ""
    return header(headers, "Content-Type") or "", headers, encoding.lower()


def _decoded(body: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        try:
            return binascii.a2b_base64(body)
        except binascii.Error as error:
            raise WireError(_LAYER, f"a part's base64 is broken: {error}") from None
    if encoding == "quoted-printable":
        return binascii.a2b_qp(body)
    if encoding not in ("7bit", "8bit", "binary"):
        raise WireError(_LAYER, f"the transfer encoding {encoding!r} is not supported")
    return body
