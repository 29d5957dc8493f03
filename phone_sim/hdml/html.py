"""The readable text of an HTML page."""

import re

from lxml import etree

_HIDDEN = ("script", "style", "template", "title")
_BLOCKS = re.compile(
    "address|article|aside|blockquote|br|caption|center|d[dlt]|div|figure|footer|form|h[1-6r]|header"
    "|li|main|nav|[ou]l|option|p|pre|section|table|tr"
)


def html_text(source: str) -> tuple[str, list[str]]:
    """The page's title and its lines."""
    # The text is already decoded, so whatever charset the page claims for itself must not count.
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(source.encode(errors="replace") or b" ", parser)
    if root is None:
        return "", []
    title = " ".join(root.findtext(".//title", "").split())
    etree.strip_elements(root, *_HIDDEN, with_tail=False)
    parts = []
    preformatted = 0
    for event, element in etree.iterwalk(root, events=("start", "end")):
        opens = event == "start"
        if element.tag == "pre":
            preformatted += 1 if opens else -1
        if _BLOCKS.fullmatch(str(element.tag)):
            parts.append("\n")
        elif element.tag in ("td", "th"):
            parts.append(" ")
        elif element.tag == "img" and opens:
            parts.append(element.get("alt", ""))
        text = (element.text if opens else element.tail) or ""
        parts.append(text if preformatted else text.replace("\n", " "))
    lines = (" ".join(line.split()) for line in "".join(parts).split("\n"))
    return title, [line for line in lines if line]
