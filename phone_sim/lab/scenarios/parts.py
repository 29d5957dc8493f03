"""Divides a run's phones into parts that can be simulated apart, each with a gateway of its own.

The division follows from the scenario alone, never from the number of cores, so neither do the results.
Phones stay in one part if what one of them does can change what another meets:

    a cell with a bit rate or channels    all its phones
    an SMS centre with a rate             all circuit phones, with the other phones of their cells
    steps                                 all phones, since steps run in order and count the whole network
    a policy that is not built in         all phones, since one instance sees them all and may keep state

Every part draws each random stream in full and keeps what falls to its own phones. So a seed gives the same
load however a run is divided, and the points of a sweep can be compared although their divisions differ.
"""

import itertools
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, structs

from gateway import policies, policy_config
from gateway.common.conditions import Conditions, resolve
from gateway.common.times import HOUR
from phone_sim.lab.scenarios.prepared import Prepared, Row
from phone_sim.lab.scenarios.scenario import Population

LOAD_STEP = 500  # A run has n parts from n * n times this load, so that their fixed costs stay a small share.


class Part(Struct, frozen=True, kw_only=True):
    prepared: Prepared  # With the subscribers, updates and coverage of this part alone.
    places: dict[str, range]  # Which of each population's phones those are.
    load: float  # About how many phones, updates, polls and sessions it has, with the warm-up.
    coupled: frozenset[str]  # The populations in which what one phone is sent can change what another meets.
    index: int = 0
    count: int = 1

    @property
    def letter(self) -> str:
        """It goes into IDs, which each part numbers from 1. An undivided run has none."""
        return chr(ord("a") + self.index) if self.count > 1 else ""


def divide(prepared: Prepared) -> list[Part]:
    """The heaviest first."""
    recorded = itertools.chain.from_iterable(prepared.updates.values())
    rows = Counter(row.subscriber for row in recorded if row.time < prepared.duration)
    loads = {each.name: _loads_before(prepared, each, rows) for each in prepared.scenario.phones}
    whole, groups = sum(each[-1] for each in loads.values()), _coupled(prepared)
    count = 1
    while whole >= (2 * count) ** 2 * LOAD_STEP:  # Powers of two come out even on most machines.
        count *= 2
    shares = _share_out(loads, groups, min(count, prepared.scenario.max_parts))
    coupled = frozenset(name for group in groups for name in group)
    return [
        Part(
            prepared=own,
            places={name: share.places.get(name, range(0)) for name in loads},
            load=share.load,
            coupled=coupled.intersection(share.places),
            index=index,
            count=len(shares),
        )
        for index, (share, own) in enumerate(zip(shares, _narrowed(prepared, shares), strict=True))
    ]


def _coupled(prepared: Prepared) -> list[list[str]]:
    """The groups of populations whose phones must stay together."""
    scenario, policy = prepared.scenario, prepared.policy
    built_in = map(policy_config.built_in_file, policies.BUILT_IN)  # None of them keeps any state.
    if scenario.steps or (policy and Path(policy.file) not in built_in):
        return [[each.name for each in scenario.phones]]
    network = scenario.network_with_cells
    limited = {cell.name for cell in network.cells or () if cell.bit_rate or cell.channels}
    in_cell = defaultdict[str, list[Population]](list)
    groups, common = [], resolve(network)
    for population in scenario.phones:
        if (cell := resolve(population.own_conditions or Conditions(), common).cell) in limited:
            in_cell[cell].append(population)
        elif network.sms_per_second and population.network == "circuit":
            groups.append([population])
    at_centre, others = list[str](), []
    for group in (*groups, *in_cell.values()):
        if network.sms_per_second and any(each.network == "circuit" for each in group):
            at_centre += (each.name for each in group)
        else:
            others.append([each.name for each in group])
    return [at_centre, *others] if at_centre else others


def _loads_before(prepared: Prepared, population: Population, rows: Counter[str]) -> list[float]:
    """For each phone, the load of those before it, and lastly that of all. `rows` is by subscriber."""
    hours = (prepared.warm_up + prepared.duration) / HOUR
    each = 1 + hours * population.sessions_per_hour * (population.network == "circuit")
    for traffic in prepared.scenario.traffic:
        if traffic.to == population.name:
            polls = HOUR / traffic.poll_period if traffic.poll_period else 0
            each += traffic.urls * (hours * (traffic.rate + polls) + len(traffic.instants))
    own = (each + rows.get(subscriber, 0) for subscriber in prepared.subscribers[population.name])
    return list(itertools.accumulate(own, initial=0.0))


class _Share(Struct):
    load: float
    places: dict[str, range]


def _share_out(loads: dict[str, list[float]], groups: list[list[str]], count: int) -> list[_Share]:
    """Each group goes whole to the lightest share so far. Every other population goes in equal slices."""
    shares = [_Share(0, {}) for _ in range(count)]
    free = dict(loads)
    for group in sorted(groups, key=lambda group: -sum(loads[name][-1] for name in group)):
        share = min(shares, key=lambda each: each.load)
        for name in group:
            before = free.pop(name)
            share.load, share.places[name] = share.load + before[-1], range(len(before) - 1)
    for name, before in free.items():
        slices, taken = min(count, len(before) - 1), Counter[int]()
        for _ in range(slices):
            taken[min(range(count), key=lambda n: shares[n].load + taken[n] * before[-1] / slices)] += 1
        first = done = 0
        for index in sorted(taken):
            done += taken[index]
            end = bisect_left(before, before[-1] * done / slices - 0.5)  # No phone's load is below 1.
            if end > first:
                shares[index].load += before[end] - before[first]
                shares[index].places[name], first = range(first, end), end
    return sorted((each for each in shares if each.places), key=lambda each: -round(each.load))


def _narrowed(prepared: Prepared, shares: list[_Share]) -> list[Prepared]:
    if len(shares) == 1:
        return [prepared]
    subscribers = [
        {
            name: own[places.start : places.stop] if (places := share.places.get(name)) else []
            for name, own in prepared.subscribers.items()
        }
        for share in shares
    ]
    homes = {each: n for n, by_name in enumerate(subscribers) for own in by_name.values() for each in own}

    def dealt(rows: Iterable[Row]) -> list[list[Row]]:
        found: list[list[Row]] = [[] for _ in shares]
        for row in rows:
            found[homes[row.subscriber]].append(row)
        return found

    updates, coverage = (
        {table: dealt(rows) for table, rows in prepared.updates.items()},
        dealt(prepared.coverage),
    )
    return [
        structs.replace(
            prepared,
            subscribers=own,
            updates={table: rows[n] for table, rows in updates.items()},
            coverage=coverage[n],
        )
        for n, own in enumerate(subscribers)
    ]
