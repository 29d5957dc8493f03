"""Compile WML beside Kannel's `wml_tester`: the CPU time and the size, for a small deck and a large one.

    python -m benchmarks.wml [DECK...]

Without decks, the small one is the tea bar's menu and the large one a news list made up here. Then the cost
of a byte at ten times the size, for each reader and writer.
"""

import gc
import os
import resource
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.harness import compare, program, scratch
from gateway.wire.wap import wml_text, wmlc
from hdml_samples.templates import render

ROUNDS = 5
_BYTES_A_ROUND = 1 << 20
_KANNELS_PLACE = "/usr/lib/kannel/test/wml_tester"


def menu() -> bytes:
    return render("tea/index.wml", teas=[{"id": each.lower(), "label": each} for each in ("Assam", "Mint")])


def news(cards: int) -> bytes:
    """Words are drawn unevenly from a vocabulary, as in real text, so that only some are worth sharing."""
    random = Random(1)
    words = ["".join(random.choices("etaoinshrdlu", k=random.randint(2, 9))) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]

    def text(count: int) -> str:
        return " ".join(random.choices(words, weights, k=count))

    body = "".join(
        f'<card id="c{n}" title="{text(2)}">\n  <p><b>{text(5)}</b><br/>\n    {text(30)}<br/>\n'
        f'    <a href="story.wml?id={n}&amp;user=$(user)">{text(2)}</a><br/>\n'
        f'    <a href="#c{n + 1}">Next</a></p>\n</card>\n'
        for n in range(cards)
    )
    doctype = '<!DOCTYPE wml PUBLIC "-//WAPFORUM//DTD WML 1.1//EN" "wml_1.1.xml">'
    return f'<?xml version="1.0"?>\n{doctype}\n<wml>\n{body}</wml>\n'.encode()


def compiled(text: bytes) -> bytes:
    return wmlc.encode(wml_text.read(text))


def seconds(action: Callable[[], object], runs: int) -> float:
    return timeit.timeit(action, "gc.enable()", time.process_time, runs, {"gc": gc}) / runs


def kannel(path: Path, runs: int) -> tuple[float, bytes]:
    """The CPU seconds of a process that compiles a deck that many times, and its output."""
    tester = program(os.environ.get("WML_TESTER", _KANNELS_PLACE))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([tester, "-b", "-n", str(runs - 1), path], stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def beside_kannel(text: bytes) -> None:
    runs, ours, theirs = max(2, _BYTES_A_ROUND // len(text)), [], []
    with scratch() as folder:
        (path := folder / "deck.wml").write_bytes(text)
        for _ in range(ROUNDS):
            ours.append(seconds(partial(compiled, text), runs) * 1e6)
            start_up, output = kannel(path, 1)
            theirs.append((kannel(path, 1 + runs)[0] - start_up) / runs * 1e6)
    compare(f"compiling {len(text):,} bytes of WML", ours, theirs, "µs", "Kannel")
    compare("  its size, compiled", [len(compiled(text))], [len(output)], "B", "Kannel")


def at_ten_times() -> None:
    texts = news(500), news(50)
    decks = [wml_text.read(text) for text in texts]
    steps: dict[str, list[Callable[[], object]]] = {
        "reading WML": [partial(wml_text.read, text) for text in texts],
        "writing WMLC": [partial(wmlc.encode, deck) for deck in decks],
        "reading WMLC": [partial(wmlc.decode, wmlc.encode(deck)) for deck in decks],
    }
    for name, actions in steps.items():
        sides = list(zip(actions, map(len, texts), strict=True))
        rounds = (
            [seconds(action, _BYTES_A_ROUND // size) / size * 1e9 for action, size in sides]
            for _ in range(ROUNDS)
        )
        large, small = zip(*rounds, strict=True)
        compare(f"a byte of {name}, at {len(texts[0]):,}", large, small, "ns", f"at {len(texts[1]):,}")


def main(*names: str) -> None:
    for text in [Path(name).read_bytes() for name in names] or [menu(), news(150)]:
        beside_kannel(text)
    at_ten_times()


if __name__ == "__main__":
    main(*sys.argv[1:])
