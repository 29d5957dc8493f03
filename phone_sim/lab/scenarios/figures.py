"""A run's figures: for all its phones, for each population and for each table of traffic."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from operator import sub
from typing import Any, NamedTuple

from gateway.common.times import SECOND
from gateway.trace import Event, Trace
from phone_sim.lab.scenarios import costs, depth, freshness, statistics
from phone_sim.lab.scenarios.energy import Power
from phone_sim.lab.scenarios.observers import Sample
from phone_sim.lab.scenarios.prepared import Prepared
from phone_sim.lab.scenarios.records import STATE_CODES, Tally
from phone_sim.lab.scenarios.results import BEARERS, Bearer, Check, Figures, Outcomes, Run, Series, Summary
from phone_sim.lab.scenarios.scenario import traffic_name


class Measured(NamedTuple):
    """Of one flow."""

    name: str
    population: str
    tally: Tally
    integrals: freshness.Integrals


class AirCounts(NamedTuple):
    """Of one bearer."""

    messages: int
    bytes: int
    airtime: float
    retransmissions: int

    def since(self, before: "AirCounts") -> "AirCounts":
        return AirCounts._make(map(sub, self, before))


class PartResult(NamedTuple):
    """What one part of a run measured. Nothing is averaged or rounded yet, so parts combine exactly."""

    flows: list[Measured]
    spent: dict[str, costs.Spent]  # By population.
    air: dict[str, AirCounts]  # By bearer.
    depth: depth.Depth
    samples: list[Sample]
    duration: int  # Of the window, in milliseconds as are the next two.
    measured_for: int  # Longer than that for a script alone.
    ended: int
    checks: list[Check]
    events: list[Event] | None
    was_cut_short: bool


def combine(prepared: Prepared, seed: int, parts: list[PartResult]) -> Run:
    scenario, first = prepared.scenario, parts[0]
    power = scenario.energy.power if scenario.energy else None
    flows = [flow for part in parts for flow in part.flows]
    by_bearer = {name: latencies(flows, [name]) for name in BEARERS}
    by_population, by_table = grouped(flows, "population"), grouped(flows, "name")
    spent = {each.name: costs.total(part.spent[each.name] for part in parts) for each in scenario.phones}
    phones = sum(each.count for each in scenario.phones)
    summary = Summary(
        **outcomes(flows),
        **spending(costs.total(spent.values()), phones, first.measured_for, power),
        seed=seed,
        warm_up=prepared.warm_up / SECOND,
        duration=first.duration / SECOND,
        ended=max(part.ended for part in parts) / SECOND,
        peak_pending=depth.peak(part.depth for part in parts),
        bearers={name: bearer([part.air[name] for part in parts], by_bearer[name]) for name in BEARERS},
        populations={
            each.name: Figures(
                **outcomes(by_population[each.name]),
                **spending(spent[each.name], each.count, first.measured_for, power),
            )
            for each in scenario.phones
        },
        traffic={
            name: Outcomes(**outcomes(by_table[name]))
            for name in map(traffic_name, scenario.traffic, range(len(scenario.traffic)))
        },
        checks=first.checks,
    )
    curves = {name: statistics.curve(each) for name, each in by_bearer.items() if each}
    return Run(summary, _series(parts), curves, first.events, any(part.was_cut_short for part in parts))


def _series(parts: list[PartResult]) -> Series:
    series = Series([], [], [], [], [])
    for samples in zip(*(part.samples for part in parts), strict=True):
        total = Sample._make(map(sum, zip(*samples, strict=True)))
        series.time.append(samples[0].time)
        series.pending.append(total.pending)
        series.age_of_information.append(total.total_age / total.members / SECOND if total.members else None)
        series.sms.append(total.sms)
        series.airtime.append(round(total.airtime, 3))
    return series


def grouped(flows: Iterable[Measured], by: str) -> defaultdict[str, list[Measured]]:
    groups = defaultdict(list)
    for each in flows:
        groups[getattr(each, by)].append(each)
    return groups


def latencies(flows: Iterable[Measured], bearers: Iterable[str] = BEARERS) -> list[int]:
    return sorted(chain(*(each.tally.latencies.get(bearer, ()) for each in flows for bearer in bearers)))


def outcomes(flows: list[Measured]) -> dict[str, Any]:
    """The fields of `Outcomes`."""
    states: Counter[int] = Counter()
    for each in flows:
        states.update(each.tally.states)
    latency, sums = statistics.latency(latencies(flows)), freshness.total(each.integrals for each in flows)
    return {
        "submitted": states.total(),
        "arrived": latency.count,
        "states": {state: states[code] for state, code in STATE_CODES.items()},
        "latency": latency,
        "age_of_information": round(sums.age / sums.member_time / SECOND, 3) if sums.member_time else None,
        "peak_age": round(sums.peaks / sums.refreshes / SECOND, 3) if sums.refreshes else None,
        "share_fresh": round(1 - sums.stale_time / sums.member_time, 6) if sums.member_time else None,
    }


def spending(spent: costs.Spent, phones: int, duration: int, power: Power | None) -> dict[str, Any]:
    """The fields that `Figures` adds."""
    joules = power.joules(spent.busy, phones * duration) if power else {}
    return {
        "phones": phones,
        "polls": spent.polls,
        "calls": spent.calls,
        "blocked_calls": spent.blocked_calls,
        "call_time": round(spent.call_time / SECOND, 3),
        "airtime": round(spent.airtime / SECOND, 3),
        "energy": round(sum(joules.values()), 3) if power else None,
        "energy_per_phone": round(sum(joules.values()) / phones, 3) if power else None,
        "energy_by_state": {state: round(each, 3) for state, each in joules.items()},
    }


def air_counts(trace: Trace) -> dict[str, AirCounts]:
    """Since the run began."""
    return {
        name: AirCounts(
            trace.messages[name, "down"] + trace.messages[name, "up"],
            trace.bytes[name, "down"] + trace.bytes[name, "up"],
            float(trace.airtime[name]),
            trace.retransmissions[name],
        )
        for name in BEARERS
    }


def bearer(parts: list[AirCounts], ordered_latencies: list[int]) -> Bearer:
    total = AirCounts._make(map(sum, zip(*parts, strict=True)))
    latency = statistics.latency(ordered_latencies)
    return Bearer(total.messages, total.bytes, round(total.airtime, 3), total.retransmissions, latency)
