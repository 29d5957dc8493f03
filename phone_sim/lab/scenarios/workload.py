"""All that a scenario does to its phones unasked: updates, polls, sessions and recorded coverage.

Each table of traffic and each population's sessions draw from a stream of their own, and from another in the
warm-up. So with one seed, the window has the same arrivals whatever the policy or the length of the warm-up.
A part of a run draws for whole populations, and keeps what falls to its own phones.
"""

import itertools
from collections.abc import Callable, Container, Iterable
from random import Random
from typing import Any

from gateway.common import conditions, urls
from gateway.common.conditions import Conditions
from gateway.common.times import DAY, HOUR
from phone_sim.handset import Handset
from phone_sim.lab.arrivals import Arrivals, RandomSessions, Schedule, periodic
from phone_sim.lab.scenarios.costs import Costs
from phone_sim.lab.scenarios.freshness import Freshness
from phone_sim.lab.scenarios.measurements import Measurements
from phone_sim.lab.scenarios.origin import OriginServer, page_of
from phone_sim.lab.scenarios.parts import Part
from phone_sim.lab.scenarios.polling import PollCalls, Poller
from phone_sim.lab.scenarios.recordings import CoverageChange, Update
from phone_sim.lab.scenarios.records import Flow
from phone_sim.lab.scenarios.scenario import Population, Traffic, length, traffic_name
from phone_sim.lab.testbed import VirtualTestbed

_OLDEST = 3650 * DAY  # Of a version that a phone starts with.


def change_conditions(testbed: VirtualTestbed, subscriber: str, changes: Conditions) -> None:
    network = testbed.gateway.air.network
    network.override(subscriber, conditions.merge(network.overrides.get(subscriber, Conditions()), changes))


class Workload:
    def __init__(
        self,
        part: Part,
        seed: int,
        testbed: VirtualTestbed,
        phones: dict[str, list[Handset]],
        measurements: Measurements,
        origin: OriginServer,
        costs: Costs,
    ) -> None:
        self._prepared = prepared = part.prepared
        self._places, self._seed, self._testbed, self._phones = part.places, seed, testbed, phones
        self._measurements, self._origin, self._costs = measurements, origin, costs
        self._clock, self._calls = testbed.link.clock, PollCalls()
        self._count = 0
        self._only: Container[str] | None = None
        self._random: dict[str, Arrivals] = {}
        self._scheduled: list[Schedule[Any]] = []
        self._pollers: list[Poller] = []
        self._sessions = {
            each.name: self._sessions_of(each) for each in prepared.scenario.phones if phones[each.name]
        }
        self._coverage = Schedule(self._clock, self._from_start(prepared.coverage), self._cover)
        for index, traffic in enumerate(prepared.scenario.traffic):
            if index in prepared.updates:
                self._add_recorded(traffic, traffic_name(traffic, index), prepared.updates[index])
            elif traffic.to and phones[traffic.to]:
                self._add_generated(traffic, index)

    def start(self) -> None:
        tick = self._prepared.scenario.tick
        self._coverage.start()
        for sessions in self._sessions.values():
            sessions.start(tick)
        for source in self._sources:
            source.start(tick)

    def open_window(self) -> None:
        for name, sessions in self._sessions.items():
            sessions.restart(self._stream("sessions", name))
        for name, arrivals in self._random.items():
            arrivals.restart(self._stream("arrivals", name))

    def limit_to(self, subscribers: Container[str]) -> None:
        """From now on, leave the other phones alone."""
        self._only = subscribers
        for sessions in self._sessions.values():
            sessions.only = subscribers
        for poller in self._pollers:
            poller.only = subscribers

    @property
    def load(self) -> int:
        """The updates, polls and sessions so far."""
        sessions = sum(each.opened for each in self._sessions.values())
        return self._count + sessions + sum(each.turns for each in self._pollers)

    def stop_traffic(self) -> None:
        for source in self._sources:
            source.stop()

    def stop_sessions(self) -> None:
        for sessions in self._sessions.values():
            sessions.stop()

    @property
    def _sources(self) -> list[Schedule[Any] | Poller]:
        return [*self._random.values(), *self._scheduled, *self._pollers]

    def _sessions_of(self, population: Population) -> RandomSessions:
        seconds, random = population.session_seconds, self._stream("early sessions", population.name)
        stay = None if seconds is None else length(seconds, "session_seconds")
        phones, rate = self._phones[population.name], population.sessions_per_hour
        first = self._places[population.name].start
        return RandomSessions(self._clock, phones, random, rate, stay, first=first, among=population.count)

    def _add_generated(self, traffic: Traffic, index: int) -> None:
        assert traffic.to
        name, contents, ttl = (
            traffic_name(traffic, index),
            traffic.contents(index),
            length(traffic.ttl, "ttl"),
        )
        phones, start, period = self._phones[traffic.to], self._prepared.start, traffic.period
        places = self._places[traffic.to]
        members = range(places.start * traffic.urls, places.stop * traffic.urls)  # Among the population's.
        phases = self._phases(name, members, period, traffic.instants) if period else []
        flow = Flow(name, traffic.to, phones, [content.url for content in contents])
        if traffic.rate or traffic.instants or traffic.poll_period:
            flow.freshness = Freshness(self._first_versions(traffic, name, members, phases))
        self._measurements.add(flow)
        for url in filter(None, flow.urls):
            self._origin.pages[url] = page_of(url, traffic.content_bytes)
        poller, submit, count = self._poller(flow, traffic), self._measurements.submit, len(contents)
        drafts = [] if poller else [self._measurements.draft(content, ttl) for content in contents]

        def update(member: int) -> None:
            if self._only is None or phones[member // count].subscriber in self._only:
                self._count += 1
                if poller:
                    poller.update(member)
                else:
                    submit(flow, member, drafts[member % count])

        if period:
            self._schedule(periodic(phases, period, self._clock.now()), update)
        elif traffic.instants:
            instants = [start + at for at in traffic.instants]
            self._schedule(itertools.product(instants, range(len(members))), update)
        else:
            random = self._stream("early arrivals", name)
            among = self._prepared.scenario.population(traffic.to).count * traffic.urls
            self._random[name] = Arrivals(self._clock, random, among, members, traffic.rate, update)

    def _first_versions(
        self, traffic: Traffic, name: str, members: range, phases: list[int]
    ) -> Iterable[int]:
        """Before a warm-up they are as old as they would be had the traffic always run, which shortens it."""
        warm_up, now = self._prepared.warm_up, self._clock.now()
        if not (warm_up and traffic.rate):
            return itertools.repeat(-warm_up - 1, len(members))
        if phases:
            return (-warm_up - 1 - (now - 1 - phase) % traffic.period for phase in phases)
        random = self._stream("versions", name, members.start)
        ages = (min(random.expovariate(traffic.rate) * HOUR, _OLDEST) for _ in members)
        return (-warm_up - 1 - int(age) for age in ages)

    def _add_recorded(self, traffic: Traffic, name: str, updates: list[Update]) -> None:
        places = {
            phone.subscriber: (to, n) for to, own in self._phones.items() for n, phone in enumerate(own)
        }
        members: dict[tuple[str, bool], dict[tuple[int, str | None], int]] = {}
        for each in updates:  # What has no URL has no versions either, so it gets a flow with no age.
            population, phone = places[each.subscriber]
            own = members.setdefault((population, each.url is not None), {})
            own.setdefault((phone, each.url), len(own))
        flows, pollers = {}, {}
        for key, own in members.items():
            pairs = [(phone, member) for (phone, _), member in own.items()]
            flow = flows[key] = Flow(name, key[0], self._phones[key[0]], [url for _, url in own], pairs=pairs)
            flow.freshness = Freshness([-self._prepared.warm_up - 1] * len(own)) if key[1] else None
            pollers[key] = self._poller(self._measurements.add(flow), traffic)

        def update(each: Update) -> None:
            if self._only is not None and each.subscriber not in self._only:
                return
            self._count += 1
            population, phone = places[each.subscriber]
            key, own = (population, each.url is not None), each.over(traffic)
            member = members[key][phone, each.url]
            if poller := pollers[key]:
                poller.update(member, own.content_bytes)
                return
            if own.channel == "poll":  # There is no URL to poll.
                return
            if each.url:
                url = urls.without_fragment(each.url)
                self._origin.personal[each.subscriber, url] = lambda _: page_of(url, own.content_bytes)
            draft = self._measurements.draft(own.content(each.url), length(own.ttl, "ttl"))
            self._measurements.submit(flows[key], member, draft)

        self._schedule(self._from_start(updates), update)

    def _poller(self, flow: Flow, traffic: Traffic) -> Poller | None:
        if not (traffic.poll_period and flow.freshness):
            return None
        name = f"{flow.population} {flow.name}"
        phases = self._stream("polls", name, self._places[flow.population].start)
        retries = f"{self._seed} failed polls {name}"
        spent = self._costs.spent[flow.population]
        self._pollers.append(
            Poller(flow, traffic, phases, retries, self._measurements, self._origin, self._calls, spent)
        )
        return self._pollers[-1]

    def _cover(self, change: CoverageChange) -> None:
        change_conditions(self._testbed, change.subscriber, Conditions(coverage=change.coverage))

    def _phases(self, name: str, members: range, period: int, instants: list[int]) -> list[int]:
        """A time at which each one's turn comes: the one instant given, or else its own at random."""
        start, random = self._prepared.start, self._stream("phases", name, members.start)
        return [start + (instants[0] if instants else int(random.random() * period)) for _ in members]

    def _schedule(self, items: Iterable[tuple[int, Any]], happen: Callable[[Any], object]) -> None:
        self._scheduled.append(Schedule(self._clock, items, happen))

    def _from_start(self, rows: Iterable[Any]) -> Iterable[tuple[int, Any]]:
        return ((self._prepared.start + row.time, row) for row in rows)

    def _stream(self, purpose: str, name: str, skip: int = 0) -> Random:
        """`skip` is how many of its first draws are for other parts."""
        random = Random(f"{self._seed} {purpose} {name}")  # Text is seeded through SHA-512, not `hash`.
        for _ in range(skip):
            random.random()
        return random
