"""A directory that its users edit. A change pushes an invalidation and no alert; a reminder is scheduled."""

import itertools
import threading
from collections.abc import Mapping
from http import HTTPStatus
from urllib.parse import quote

import attrs

from gateway.client import GatewayError, Record, Submission
from hdml_samples.web import Refusal, Reply, Request, Routes, Site, deck, done, message, not_notified

PREFIX = "/directory/"
PAGE = 4  # Even with names that are all escapes, this many fit a classic phone.

_PLACES = (
    ("Anchor Cafe", "food"),
    ("City Library", "public"),
    ("Corner Books", "shop"),
    ("Harbour Pool", "public"),
    ("Noodle Bar", "food"),
    ("Spoke & Chain", "shop"),
)


@attrs.frozen
class Place:
    id: str
    name: str
    kind: str
    number: str
    pin: str | None = None  # Whoever knows it may remove the place.


class Directory:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._ids = map(str, itertools.count(1))
        places = [Place(next(self._ids), *each, f"555-01{n:02}") for n, each in enumerate(_PLACES, 1)]
        # Replaced whole, so reading needs no lock.
        self._places: Mapping[str, Place] = {place.id: place for place in places}
        self._readers: set[str] = set()  # Whose caches may hold some of it.
        self._lock = threading.Lock()
        self.routes: Routes = {
            ("GET", f"{PREFIX}index.hdml"): self._menu,
            ("GET", f"{PREFIX}list.hdml"): self._list,
            ("GET", f"{PREFIX}place.hdml"): self._place,
            ("POST", f"{PREFIX}place.hdml"): self._remove,
            ("GET", f"{PREFIX}add.hdml"): lambda _: deck("directory/add.hdml"),
            ("POST", f"{PREFIX}add.hdml"): self._add,
            ("GET", f"{PREFIX}remind.hdml"): lambda _: deck("directory/remind.hdml"),
            ("POST", f"{PREFIX}remind.hdml"): self._remind,
        }

    @property
    def first(self) -> Place:
        """One of those that it starts with, which have no PIN and so are always there."""
        return next(iter(self._places.values()))

    def renumber(self, subscriber: str) -> tuple[Place, Record]:
        """Give the first place another number, and have every reader's phone forget the old one."""
        with self._lock:
            place = attrs.evolve(self.first, number=f"555-01{(int(self.first.number[-2:]) + 10) % 100:02}")
            self._places = {**self._places, place.id: place}
        return place, self._invalidate(subscriber)

    def remind(self, subscriber: str, place: Place, seconds: int) -> Record:
        """The gateway keeps the time, so the reminder does not depend on this process."""
        return self._site.client.send(subscriber, self.url(place), alert=f"Call {place.name}", delay=seconds)

    def url(self, place: Place) -> str:
        return self._site.url(f"{PREFIX}place.hdml?id={place.id}")

    def _invalidate(self, editor: str) -> Record:
        with self._lock:
            readers = [editor, *(self._readers - {editor})]
        url = self._site.url(PREFIX)
        return self._site.client.send_all(
            Submission(subscriber=each, url=url, invalidate="prefix") for each in readers
        )[0]

    def _edited(self, request: Request, news: str) -> str:
        """The edit stands even if the gateway refuses, and the user must know, or they would repeat it."""
        try:
            self._invalidate(request.subscriber)
        except GatewayError as error:
            return f"{news} {not_notified(error)}"
        return news

    def _read(self, request: Request) -> Mapping[str, Place]:
        with self._lock:
            if request.subscriber:
                self._readers.add(request.subscriber)
            return self._places

    def _menu(self, request: Request) -> Reply:
        return deck("directory/index.hdml", last=request.cookies.get("search", "")[:12])

    def _list(self, request: Request) -> Reply:
        search = request.field("search", ".{0,12}", "12 characters at most")
        start = int(request.field("start", "[0-9]{1,6}", "a number", default="0"))
        places = sorted(self._read(request).values(), key=lambda place: place.name.casefold())
        found = [each for each in places if search.casefold() in f"{each.name} {each.kind}".casefold()][
            start:
        ]
        if not found:
            return message(f'Nothing matches "{search}".')
        reply = deck(
            "directory/list.hdml",
            search=search,
            places=[{"id": place.id, "name": place.name} for place in found[:PAGE]],
            more=[{"start": start + PAGE}] if found[PAGE:] else [],
        )
        cookie = ("Set-Cookie", f"search={quote(search, safe='')}; Path={PREFIX}")
        return attrs.evolve(reply, headers=(cookie,)) if search else reply

    def _place(self, request: Request) -> Reply:
        place = request.one_of("id", self._read(request))
        return deck(
            "directory/place.hdml", id=place.id, name=place.name, kind=place.kind, number=place.number
        )

    def _add(self, request: Request) -> Reply:
        name = request.field("name", ".{1,20}", "1 to 20 characters")
        kind = request.field("kind", "food|shop|public", "food, shop or public")
        number = request.field("number", "[0-9]{3}-[0-9]{4}", "like 555-0100")
        pin = request.field("pin", "[0-9]{4}", "four digits")
        with self._lock:
            place = Place(next(self._ids), name, kind, number, pin)
            self._places = {**self._places, place.id: place}
        return done(self._edited(request, f"Added {name}."), "directory/added.hdml", id=place.id)

    def _remove(self, request: Request) -> Reply:
        with self._lock:
            place = request.one_of("id", self._places)
            if request.fields.get("pin", "") != place.pin:
                raise Refusal(f"That is not the PIN of {place.name}.", HTTPStatus.FORBIDDEN)
            self._places = {id: each for id, each in self._places.items() if each is not place}
        return done(self._edited(request, f"Removed {place.name}."))

    def _remind(self, request: Request) -> Reply:
        place = request.one_of("id", self._places)
        minutes = int(request.field("minutes", "[0-9]{1,3}", "a number up to 999"))
        self.remind(request.subscriber, place, minutes * 60)
        return message(f"Reminder set for {minutes} min from now.")
