"""Sports scores, on the pull channel: one digest puts the scoreboard and every match in the cache."""

import random
import threading
from collections.abc import Mapping

import attrs

from gateway.client import Record
from hdml_samples.templates import render
from hdml_samples.web import Reply, Request, Routes, Site, digest

PATH = "/scores/index.hdml"
PULL_TTL = 2 * 3600


@attrs.frozen
class Match:
    id: str
    home: str
    away: str
    home_goals: int = 0
    away_goals: int = 0
    latest: str = "No goals yet"

    @property
    def headline(self) -> str:
        return f"{self.home} {self.home_goals}-{self.away_goals} {self.away}"


class Scores:
    def __init__(self, site: Site) -> None:
        self._site = site
        matches = (Match("1", "Owls", "Foxes"), Match("2", "Bears", "Hares"), Match("3", "Seals", "Crows"))
        self._matches: Mapping[str, Match] = {match.id: match for match in matches}  # Replaced whole.
        self._luck = random.Random(1)
        self._lock = threading.Lock()  # Held while notifying, so that alerts leave in the order of goals.
        self.routes: Routes = {
            ("GET", PATH): self._scoreboard,
            ("GET", "/scores/match.hdml"): lambda request: Reply(_deck(request.one_of("id", self._matches))),
        }

    def goal(self, *subscribers: str) -> tuple[Match, list[Record]]:
        """Someone scores. The notification only names the digest, so a late phone gets the latest scores."""
        with self._lock:
            old = self._luck.choice(list(self._matches.values()))
            at_home = self._luck.random() < 0.5
            match = attrs.evolve(
                old,
                home_goals=old.home_goals + at_home,
                away_goals=old.away_goals + (not at_home),
                latest=f"{old.home if at_home else old.away} scored",
            )
            self._matches = {**self._matches, match.id: match}
            url = self._site.url(PATH)
            return match, [
                self._site.client.send(each, url, channel="pull", alert=match.headline, ttl=PULL_TTL)
                for each in subscribers
            ]

    def _scoreboard(self, request: Request) -> Reply:
        matches = self._matches.values()
        headlines = {f"match{match.id}": match.headline for match in matches}
        return digest(
            render("scores/index.hdml", **headlines),
            {f"match.hdml?id={match.id}": _deck(match) for match in matches},
        )


def _deck(match: Match) -> bytes:
    return render("scores/match.hdml", **attrs.asdict(match))
