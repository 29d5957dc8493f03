"""A study's results, for a person at a terminal."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.common.characters import printable
from phone_sim.lab.scenarios import conclusions
from phone_sim.lab.scenarios.labels import (
    NOTHING,
    amount,
    heading,
    label,
    length,
    percent,
    short_names,
    with_unit,
)
from phone_sim.lab.scenarios.results import Effect, Estimate, Outcomes, Study, Summary

_COLOURS = {"delivered": "green", "replaced": "cyan", "expired": "yellow"}
_BAR = 30
_MOST_FAILURES = _MOST_GROUPS = 20
_HEADLINES = {
    "arrived": "arrived",
    "states.replaced": "replaced",
    "states.expired": "expired",
    "blocked_calls": "blocked",
    "airtime": "airtime, s",
    "energy_per_phone": "energy, J",
    "latency.mean": "latency, s",
    "age_of_information": "age, s",
}
_COUNTS = ("arrived", "states.replaced", "states.expired", "blocked_calls")
_PLAINER = {"\N{BOX DRAWINGS HEAVY HORIZONTAL}": "=", NOTHING: "-", "\N{PLUS-MINUS SIGN}": "+/-"}


def encodable(text: str, encoding: str) -> str:
    """With plainer characters, or escapes, for those that the encoding lacks."""
    for character, plainer in _PLAINER.items():
        if not character.encode(encoding, "ignore"):
            text = text.replace(character, plainer)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def show(study: Study, console: Console) -> None:
    for part in _describe(study, console):
        if isinstance(part, Text):
            part.plain = encodable(part.plain, console.encoding)
        console.print(part)


def _describe(study: Study, console: Console) -> Iterator[Text | Table]:
    description = study.description and f"  {study.description}"
    yield Text.assemble((printable(study.name), "bold"), printable(description))
    first = study.points[0].runs
    yield from _sweep(study, console) if study.axes or len(first) > 1 else _single(first[0].summary, console)
    if study.effect:
        yield from _effect(study.effect, short_names(study.axes), console)
    yield from _failures(study) or [Text("\n" + printable(conclusions.answer(study)), "bold")]
    yield from (Text(printable(each), "yellow") for each in conclusions.flattery(study))


def _single(summary: Summary, console: Console) -> Iterator[Text | Table]:
    phones = "1 phone" if summary.phones == 1 else f"{summary.phones:,} phones"
    warmed = f" after a warm-up of {length(summary.warm_up)}" if summary.warm_up else ""
    drained = f", all ended by {length(summary.ended)}" if summary.ended > summary.duration else ""
    yield Text(f"Seed {summary.seed}: {phones} for {length(summary.duration)}{warmed}{drained}\n", "dim")
    outcomes = []
    for state, count in summary.states.items():
        if count:
            share = count / summary.submitted
            bar = Text("━" * round(share * _BAR), _COLOURS.get(state, "red"), justify="left")
            outcomes.append((state, f"{count:,}", f"{share:.1%}", bar))
    yield _table(console, ("submitted", f"{summary.submitted:,}", "", ""), outcomes)
    bearers = [
        (
            *(
                name,
                f"{each.messages:,}",
                f"{each.bytes:,}",
                length(each.airtime),
                f"{each.retransmissions:,}",
            ),
            *map(length, (each.latency.p50, each.latency.p90, each.latency.p99)),
        )
        for name, each in summary.bearers.items()
        if each.messages
    ]
    if bearers:
        headings = "bearer", "messages", "bytes", "airtime", "resent", "latency p50", "p90", "p99"
        yield from (Text(), _table(console, headings, bearers))
    yield from _groups("population", summary.populations, console)
    yield from _groups("traffic", summary.traffic, console)
    yield Text("\n" + "\n".join(_facts(summary)))


def _groups(kind: str, groups: Mapping[str, Outcomes], console: Console) -> Iterator[Text | Table]:
    if len(groups) > 1:
        rows = [
            (
                *(name, f"{each.submitted:,}", f"{each.arrived:,}"),
                *map(length, (each.latency.mean, each.age_of_information)),
                NOTHING if each.share_fresh is None else f"{each.share_fresh:.1%}",
            )
            for name, each in islice(groups.items(), _MOST_GROUPS)
        ]
        yield from (Text(), _table(console, (kind, "submitted", "arrived", "latency", "age", "fresh"), rows))


def _facts(summary: Summary) -> Iterator[str]:
    yield f"Most pending at once: {summary.peak_pending:,}."
    if summary.polls:
        yield f"Polls: {summary.polls:,}."
    if summary.calls or summary.blocked_calls:
        blocked = f" Blocked: {summary.blocked_calls:,}." if summary.blocked_calls else ""
        yield f"Calls: {summary.calls:,}, lasting {length(summary.call_time)} in all.{blocked}"
    if summary.age_of_information is not None:
        yield (
            f"Mean age of information: {length(summary.age_of_information)}."
            f" Peak age: {length(summary.peak_age)}. Fresh for {summary.share_fresh:.1%} of the time."
        )
    if summary.energy is not None:
        states = (f"{state} {amount(joules)}" for state, joules in summary.energy_by_state.items() if joules)
        yield f"Energy: {amount(summary.energy)} J ({', '.join(states)})."


def _sweep(study: Study, console: Console) -> Iterator[Text | Table]:
    seeds = [run.summary.seed for run in study.points[0].runs]
    many = f"Means over seeds {seeds[0]} to {seeds[-1]}, with 95% confidence intervals"
    yield Text(f"{many if len(seeds) > 1 else f'Seed {seeds[0]}'}\n", "dim")
    largest = {
        name: max(point.estimates[name].mean if name in point.estimates else 0 for point in study.points)
        for name in _HEADLINES
    }
    # Decimal places for three figures in each column. A count from one seed needs none.
    shown = {
        name: 0 if name in _COUNTS and len(seeds) == 1 else (mean < 100) + (mean < 10)
        for name, mean in largest.items()
        if mean
    }
    axes = short_names(study.axes).values()
    for gap in " ", "\n":  # Where there is no room, each margin goes under its mean.
        rows = (
            (
                *_values(point.values),
                *(_interval(point.estimates.get(name), places, gap) for name, places in shown.items()),
            )
            for point in study.points
        )
        table = _table(console, (*axes, *(_HEADLINES[name].replace(" ", gap, 1) for name in shown)), rows)
        if Console(width=console.width + 1).measure(table).maximum <= console.width:
            break
    yield table


def _effect(effect: Effect, names: dict[str, str], console: Console) -> Iterator[Text | Table]:
    shown = [name for name in _HEADLINES if any(name in each.estimates for each in effect.changes)]
    if shown:
        others = (names[key] for key in effect.changes[0].values)
        rows = (
            (*_values(change.values), *(_percent(change.estimates.get(name)) for name in shown))
            for change in effect.changes
        )
        yield Text.assemble("\n", (printable(heading(effect)), "bold"), (", seed by seed", "dim"))
        yield _table(console, (*others, *(_HEADLINES[name].partition(",")[0] for name in shown)), rows)


def _failures(study: Study) -> list[Text]:
    failures, count = [], 0
    for point in study.points:
        for run in point.runs:
            count += len(run.summary.checks)
            several = point.values or len(point.runs) > 1
            where = f" ({label({**point.values, 'seed': run.summary.seed})})" if several else ""
            failures += [
                f"{check.key}: expected {_json(check.expected)}, found {_json(check.found)}{where}"
                for check in run.summary.checks
                if not check.passed
            ]
    lines = [Text(f"  {printable(line)}") for line in failures[:_MOST_FAILURES]]
    return lines and [Text(f"\n{len(failures)} of {count} checks failed:", "bold red"), *lines]


def _table(console: Console, headings: Iterable[str], rows: Iterable[Iterable[str | Text]]) -> Table:
    def cell(content: str | Text) -> Text:
        text = content if isinstance(content, Text) else Text(printable(content))
        text.plain = encodable(text.plain, console.encoding)
        return text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, name in enumerate(headings):
        lines = "\n".join(map(printable, name.split("\n")))
        table.add_column(cell(Text(lines)), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    return table


def _interval(estimate: Estimate | None, places: int, gap: str) -> Text:
    if estimate is None:
        return Text(NOTHING)
    if estimate.mean % 1:  # A small figure in a column of large ones keeps two of its own.
        places = max(places, (estimate.mean < 10) + (estimate.mean < 1))
    margin = "" if estimate.high is None else f"{gap}±{estimate.high - estimate.mean:,.{places}f}"
    return Text.assemble(f"{estimate.mean:,.{places}f}", (margin, "dim"))


def _percent(change: Estimate | None) -> Text:
    if change is None:
        return Text(NOTHING)
    mean, margin = percent(change)
    return Text.assemble(mean, (margin and f" {margin}", "dim"))


def _values(values: dict[str, object]) -> Iterator[Text]:
    return (Text(printable(with_unit(key, value))) for key, value in values.items())


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
