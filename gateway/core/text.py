"""What users' names and titles may hold, and how any text is made safe for a terminal."""

import re
from collections.abc import Sequence
from unicodedata import east_asian_width

from gateway.core.errors import Invalid

MAX_NAME = 256

# C0 and C1 controls, line and paragraph separators, surrogates, and the two code points that XML bans.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def check_line(text: str, field: str, longest: int = MAX_NAME) -> str:
    if not text or text.isspace():
        raise Invalid(f"{field}: must not be empty")
    if len(text) > longest:
        raise Invalid(f"{field}: longer than {longest} characters")
    if not text.isprintable() and (found := _CONTROL.search(text)):
        raise Invalid(f"{field}: holds the control character U+{ord(found[0]):04X}")
    return text


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows of users' text as aligned, printable lines."""
    cells = [[printable(cell) for cell in row] for row in rows]
    # One very long cell should not push every row's next column off the screen.
    widths = [min(max(map(_width, column)), 60) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(each) in "WF") for each in text)
