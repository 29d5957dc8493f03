"""The README's walk-through, run as printed."""

import re
import shlex
import socket

from tests import outside
from tests.readme import ROOT, blocks


def pattern(printed):
    """`...` stands for anything, and an ID's tag differs from one database to the next."""
    return re.escape(printed).replace(re.escape("..."), ".*").replace("7c1e", "[0-9a-f]{4}")


def test_the_walk_through_prints_what_it_says(commands):
    outside.program("curl")
    for port in 4445, 4446, 8000:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            outside.missing(f"port {port} to be free")
    del commands.environment["WAPGATE_GATEWAY"]
    commands.environment["no_proxy"] = "*"
    [servers] = [text for _, text in blocks() if text.startswith("wapgate serve")]
    for line in servers.splitlines():
        commands.start(*shlex.split(line)).expect("ready")

    session = "".join(text for language, text in blocks() if language == "console")
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)
    assert len(steps) == session.count("\n$ ") + 1
    for command, printed in steps:
        output = commands.output("sh", "-c", command)
        assert re.fullmatch(pattern(printed), output, re.DOTALL), f"$ {command}\n{output}"


def test_every_link_between_the_manuals_pages_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert [link for link in links if not link.exists()] == []
    assert set(pages[1:]) <= set(links)
