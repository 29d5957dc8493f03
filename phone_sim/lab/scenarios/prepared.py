"""A checked scenario with its files read and its window fixed: all that a run needs but a seed.

It names no file, so it can be sent to a worker on another machine.
"""

import math
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, structs

from gateway import policy_config
from gateway.common.errors import Invalid, Refused
from gateway.common.times import HOUR, MINUTE, SECOND, spoken
from gateway.core.policy import Policy
from gateway.policy_config import PolicySource
from phone_sim.lab.scenarios import recordings, steady_state, timestamps
from phone_sim.lab.scenarios.recordings import CoverageChange, Update
from phone_sim.lab.scenarios.scenario import LONGEST, Scenario, length
from phone_sim.lab.testbed import START

Row = TypeVar("Row", Update, CoverageChange)


class Prepared(Struct, frozen=True, kw_only=True):
    scenario: Scenario
    subscribers: dict[str, list[str]]  # By population.
    updates: dict[int, list[Update]]  # By the index of their table. Times are from `start`, as is coverage.
    coverage: list[CoverageChange]
    start: int  # When the window opens, by the clock.
    duration: int  # 0 for a script alone.
    warm_up: int
    needed_warm_up: int  # More than an automatic `warm_up` if that would take too long.
    policy: PolicySource | None
    wakes_phones: bool


class Preparer:
    """Reads each file once, however many points of a sweep name it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[tuple[object, str], list[Any]] = {}
        self._shifted: dict[tuple[int, int], list[Any]] = {}
        self._numbered: dict[tuple[str, int], list[str]] = {}

    def prepare(self, scenario: Scenario, uncounted: Container[str]) -> Prepared:
        """`uncounted` are the populations that give no `count`."""
        updates = {
            index: self._read(recordings.updates, each.file, f"traffic[{index}].file")
            for index, each in enumerate(scenario.traffic)
            if each.file is not None
        }
        coverage = {
            index: self._read(recordings.coverage, each.coverage_file, f"phones[{index}].coverage_file")
            for index, each in enumerate(scenario.phones)
            if each.coverage_file is not None
        }
        subscribers = self._subscribers(scenario, updates, uncounted)
        phones = [structs.replace(each, count=len(subscribers[each.name])) for each in scenario.phones]
        scenario = structs.replace(scenario, phones=phones)
        firsts = [rows[0].time for rows in updates.values()] + [rows[0].time for rows in coverage.values()]
        tick = math.lcm(scenario.tick, SECOND)
        start = _start(scenario, firsts) // tick * tick
        skipped = 0 if any(map(timestamps.is_date, firsts)) else start - START // tick * tick
        updates = {index: self._from(start, skipped, rows) for index, rows in updates.items()}
        changes = [
            change
            for index, rows in coverage.items()
            for change in _coverage_of(scenario, index, subscribers, self._from(start, skipped, rows))
        ]
        duration = scenario.length or _duration_of(updates.values())
        policy = policy_config.read(scenario.gateway.policy, scenario.gateway.parameters, self._folder)
        kind = type(policy.make()) if policy else Policy
        needed = steady_state.needed_warm_up(scenario, may_hold=kind.hold_until is not Policy.hold_until)
        return Prepared(
            scenario=scenario,
            subscribers=subscribers,
            updates=updates,
            coverage=sorted(changes, key=lambda change: change.time),
            start=start,
            duration=duration,
            warm_up=_warm_up(scenario, duration, needed),
            needed_warm_up=needed,
            policy=policy,
            wakes_phones=kind.wakes is not Policy.wakes,
        )

    def _read(self, reader: Callable[[str], list[Row]], name: str, key: str) -> list[Row]:
        if (reader, name) not in self._files:
            try:
                self._files[reader, name] = reader(recordings.read_text(self._folder / name))
            except (Refused, ValueError) as refusal:
                raise Invalid(f"{key}: {name}: {refusal}") from None
        return self._files[reader, name]

    def _from(self, start: int, skipped: int, rows: list[Row]) -> list[Row]:
        """Count dates from `start`, and other times from `skipped`."""
        start = start if timestamps.is_date(rows[0].time) else skipped
        if not start:
            return rows
        if (id(rows), start) not in self._shifted:
            self._shifted[id(rows), start] = [structs.replace(row, time=row.time - start) for row in rows]
        return self._shifted[id(rows), start]

    def _subscribers(
        self, scenario: Scenario, updates: dict[int, list[Update]], uncounted: Container[str]
    ) -> dict[str, list[str]]:
        """A population with no count takes the subscribers of the files that are sent to it."""
        adopting = {to for index in updates if (to := scenario.traffic[index].to) and to in uncounted}
        found: dict[str, list[str]] = {}
        for each in scenario.phones:
            if (each.name, each.count) not in self._numbered:
                self._numbered[each.name, each.count] = each.subscribers()
            found[each.name] = [] if each.name in adopting else self._numbered[each.name, each.count]
        known = {subscriber for own in found.values() for subscriber in own} if updates else set()
        for index in sorted(updates, key=lambda index: scenario.traffic[index].to not in adopting):
            traffic = scenario.traffic[index]
            for row in updates[index]:
                if row.subscriber in known:
                    continue
                if traffic.to is None or traffic.to not in adopting:
                    raise Invalid(
                        f"traffic[{index}].file: {traffic.file}: line {row.line}: there is no phone"
                        f" {row.subscriber!r}; to take phones from the file, send it `to` a population"
                        " that has no count"
                    )
                known.add(row.subscriber)
                found[traffic.to].append(row.subscriber)
        for index, each in enumerate(scenario.phones):
            if not found[each.name]:
                raise Invalid(f"phones[{index}]: has no phones, since its file names only other populations'")
        return found


def _start(scenario: Scenario, firsts: list[int]) -> int:
    """When the window opens. The empty hours before a file of times of day would swamp age and energy."""
    if dates := list(filter(timestamps.is_date, firsts)):
        return min(dates)
    has_only_files = scenario.traffic and not scenario.steps and all(each.file for each in scenario.traffic)
    return START + min(firsts) if has_only_files and min(firsts) >= max(HOUR, scenario.length) else START


def _coverage_of(
    scenario: Scenario, index: int, subscribers: dict[str, list[str]], rows: list[CoverageChange]
) -> Iterable[CoverageChange]:
    """Rows about other phones are left out, so that populations can share a file."""
    population = scenario.phones[index]
    own = dict.fromkeys(subscribers[population.name])
    if not any(row.subscriber in own or not row.subscriber for row in rows):
        raise Invalid(
            f"phones[{index}].coverage_file: {population.coverage_file}: names none of these phones,"
            f" such as {next(iter(own))}; line {rows[0].line} is about {rows[0].subscriber!r}"
        )
    for row in rows:
        if row.subscriber in own:
            yield row
        elif not row.subscriber:
            yield from (structs.replace(row, subscriber=each) for each in own)


def _duration_of(files: Iterable[list[Update]]) -> int:
    """To a whole minute, with at least one after the last row, in which to deliver it."""
    last = max((rows[-1].time for rows in files), default=None)
    duration = 0 if last is None else (math.ceil(last / MINUTE) + 1) * MINUTE
    if duration > LONGEST:
        raise Invalid(f"duration: the files span over {spoken(LONGEST)}; give how much of that to run")
    return duration


def _warm_up(scenario: Scenario, duration: int, needed: int) -> int:
    if scenario.warm_up in (None, "auto"):
        return min(needed, steady_state.affordable_warm_up(scenario, duration))
    warm_up = length(scenario.warm_up or 0, "warm_up")
    if warm_up % scenario.tick:
        raise Invalid("warm_up: must be a multiple of the resolution")
    return warm_up
