"""Show that parsing is linear: the cost per byte as a deck grows, relative to the cost at its smallest.

    python -m benchmarks.parsing [DECK]

The deck is the largest sample unless one is named. It grows by repeating its cards.
"""

import re
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import hdml_samples
from phone_sim.hdml.parser import read

SCALES = (1, 10, 100)
OPENING = b"<HDML VERSION=3.0><DISPLAY>"

# Each is repeated inside a card. They are the inputs on which a careless parser scans ahead again and again.
HOSTILE = {
    "unclosed quotes": b'<A DEST="x ',
    "unclosed comments": b"<!-- ",
    "unclosed tags": b"<A ",
    "unclosed variables": b"$(a",
    "unclosed references": b"&aaaa",
    "many tags": b"<B><BR>\n",
    "many cards": b"<CHOICE><CE>",
    "bare brackets": b"<",
}


def largest_sample() -> Path:
    decks = Path(hdml_samples.__file__).parent.rglob("*.hdml")
    return max(decks, key=lambda path: path.stat().st_size, default=None) or sys.exit("name a deck to parse")


def with_cards_repeated(deck: bytes, times: int) -> bytes:
    cards = re.search(rb"(?is)<(?:display|choice|entry|nodisplay)\b.*(?=</hdml)", deck)
    if cards is None:
        sys.exit("that file has no cards")
    return deck[: cards.start()] + cards[0] * times + deck[cards.end() :]


def filled(unit: bytes, size: int, times: int) -> bytes:
    return OPENING + unit * (size * times // len(unit))


def seconds_per_byte(body: bytes, runs: int) -> float:
    timer = timeit.Timer(partial(read, body, "text/x-hdml"), timer=time.process_time)
    return min(timer.repeat(repeat=3, number=runs)) / runs / len(body)


def report(name: str, grow: Callable[[int], bytes]) -> None:
    costs = [seconds_per_byte(grow(scale), SCALES[-1] // scale) for scale in SCALES]
    print(f"{name:<24}{costs[0] * 1e9:>10.0f}" + "".join(f"{cost / costs[0]:>8.2f}" for cost in costs))


def main(name: str | None = None) -> None:
    path = Path(name) if name else largest_sample()
    deck = path.read_bytes()
    print(f"Parse cost per byte, as a ratio to the cost at 1x ({len(deck):,} bytes)")
    print(f"{'':<24}{'ns/byte':>10}" + "".join(f"{scale:>7}x" for scale in SCALES))
    report(path.name, partial(with_cards_repeated, deck))
    for name, unit in HOSTILE.items():
        report(name, partial(filled, unit, len(deck)))


if __name__ == "__main__":
    main(*sys.argv[1:])
