"""A scenario's tables, as a file spells them. docs/lab.md says what each key means."""

from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, field, structs

from gateway.common.conditions import Cell, Conditions, Model, NetworkConditions, resolve
from gateway.common.errors import Invalid
from gateway.common.times import DAY, HOUR, MINUTE, duration, spoken
from gateway.config import Settings
from gateway.core.notification import Alert, Channel, Content, Network, Scope, State, Urgency
from gateway.origin.fetcher import MAX_BODY
from gateway.policy_config import PolicySource, RetryTable
from phone_sim.lab.scenarios.energy import PRESETS, Power
from phone_sim.modem import State as RadioState

MOST_PHONES = 1_000_000
MOST_SEED = 2**32 - 1
MOST_NOTIFICATIONS = 20_000_000  # In one run, and the same for sessions, polls and URLs on all phones.
MOST_CONTENT = MAX_BODY - 100
LONGEST = 366 * DAY
ORIGIN = "http://origin.example"

_NO_CAP = 2**62  # The scenario's own limits bound the queue.

C = TypeVar("C", bound=Conditions)
Duration = float | str
_Rate = Annotated[float, Meta(ge=0, le=1_000_000)]
_Count = Annotated[int, Meta(ge=0)]
_Watts = Annotated[float, Meta(ge=0, le=1000)]


def length(value: Duration, key: str, longest: int = LONGEST, *, may_be_zero: bool = True) -> int:
    """A duration in milliseconds."""
    found = duration(value, key)
    if found > longest:
        raise Invalid(f"{key}: must be at most {spoken(longest)}")
    if not (found or may_be_zero):
        raise Invalid(f"{key}: must be more than 0")
    return found


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Gateway(_Table, frozen=True, kw_only=True):
    coalesce: bool = True
    idle_hang_up: Duration = spoken(Settings().idle_hang_up)
    push_sms: Annotated[int, Meta(ge=1, le=255)] = Settings().push_sms
    retry: RetryTable = RetryTable()
    policy: Any = None  # A built-in's name, FILE.py:CLASS or, from Python, a class.
    parameters: dict[str, Any] = field(default_factory=dict)

    def settings(self, policy: PolicySource | None = None) -> Settings:
        idle = length(self.idle_hang_up, "gateway.idle_hang_up", DAY, may_be_zero=False)
        return Settings(
            retry=self.retry.read(),
            policy=policy,
            idle_hang_up=idle,
            push_sms=self.push_sms,
            max_pending=_NO_CAP,
            max_pending_per_subscriber=_NO_CAP,
        )


class Origin(_Table, frozen=True, kw_only=True):
    latency: Duration = 0


class Energy(_Table, frozen=True, kw_only=True):
    preset: str | None = None
    transmit_watts: _Watts | None = None
    receive_watts: _Watts | None = None
    call_watts: _Watts | None = None
    tail_watts: _Watts | None = None
    idle_watts: _Watts | None = None
    tail: Duration | None = None

    @property
    def power(self) -> Power:
        given: dict[str, Any] = {
            name.removesuffix("_watts"): value
            for name, value in structs.asdict(self).items()
            if name.endswith("_watts") and value is not None
        }
        if self.preset is None and not given:
            raise Invalid(f"energy: give a preset ({', '.join(PRESETS)}), or powers such as transmit_watts")
        preset = Power() if self.preset is None else PRESETS.get(self.preset.strip().lower())
        if preset is None:
            raise Invalid(f"energy.preset: {str(self.preset)[:40]!r} is not one of {', '.join(PRESETS)}")
        if self.tail is not None:
            given["tail_length"] = length(self.tail, "energy.tail", DAY)
        return structs.replace(preset, **given)


class Output(_Table, frozen=True, kw_only=True):
    trace: bool = True
    pcap: bool = True
    notifications: bool = True
    report: bool = True
    every_run: bool = False


class Population(_Table, frozen=True, kw_only=True):
    name: str
    count: Annotated[int, Meta(ge=1, le=MOST_PHONES)] = 1
    network: Network = "circuit"
    model: str | None = None
    sessions_per_hour: _Rate = 0
    session_seconds: Duration | None = None
    conditions: Conditions | None = None
    cell: str | None = None
    coverage_file: str | None = None

    @property
    def own_conditions(self) -> Conditions | None:
        if self.cell is None:
            return self.conditions
        return structs.replace(self.conditions or Conditions(), cell=self.cell)

    def subscribers(self) -> list[str]:
        return [self.name] if self.count == 1 else [f"{self.name}-{n + 1}" for n in range(self.count)]


class Traffic(_Table, frozen=True, kw_only=True):
    name: str | None = None
    to: str | None = None
    channel: Literal["push", "pull", "poll"] = "push"
    urls: Annotated[int, Meta(ge=1, le=10_000)] = 1
    updates_per_hour: _Rate | None = None
    every: Duration | None = None
    at: Duration | list[Duration] | None = None
    file: str | None = None
    poll_every: Duration | None = None
    poll_conditional: bool = True
    ttl: Duration = 0
    content_bytes: Annotated[int, Meta(ge=1, le=MOST_CONTENT)] = 40
    alert: bool | None = None
    urgency: Urgency = "medium"
    invalidate: Scope | None = None

    @property
    def text(self) -> str:
        return filler(self.content_bytes)

    @property
    def period(self) -> int:
        return 0 if self.every is None else length(self.every, "every", may_be_zero=False)

    @property
    def poll_period(self) -> int:
        """0 unless it is polled."""
        if self.channel != "poll":
            return 0
        if self.poll_every is None:
            raise Invalid('poll_every: is required with channel = "poll"; give one such as "5m"')
        return length(self.poll_every, "poll_every", may_be_zero=False)

    @property
    def instants(self) -> list[int]:
        given = [] if self.at is None else self.at if isinstance(self.at, list) else [self.at]
        return sorted(length(each, "at") for each in given)

    @property
    def rate(self) -> float:
        """Updates of one URL an hour, for traffic that goes on steadily."""
        return HOUR / self.period if self.period else self.updates_per_hour or 0

    @property
    def is_bare_invalidation(self) -> bool:
        return self.channel == "push" and self.alert is False

    def contents(self, index: int) -> list[Content]:
        """One for each URL."""
        return [self.content(f"{ORIGIN}/{index}/{n}") for n in range(self.urls)]

    def content(self, url: str | None) -> Content:
        """A push carries the text as its title. A pull fetches it, as a poll does."""
        channel: Channel = "push" if self.channel == "push" else "pull"
        has_alert = channel == "push" if self.alert is None else self.alert
        alert = Alert(self.text if channel == "push" else "News", self.urgency) if has_alert else None
        return Content(url, channel, alert, self.invalidate)


def traffic_name(traffic: Traffic, index: int) -> str:
    return traffic.name or f"traffic[{index}]"


@lru_cache(maxsize=64)
def filler(size: int) -> str:
    return ("News " * (size // 5 + 1))[: size - 1] + "."


class Send(_Table, frozen=True, kw_only=True):
    name: str | None = None  # For later steps to call it by.
    to: str | None = None
    url: str | None = None
    channel: Channel = "push"
    alert: Alert | None = None
    invalidate: Scope | None = None
    remove_alert: bool = False
    ttl: Duration = 0
    delay: Duration | None = None

    @property
    def content(self) -> Content:
        return Content(self.url, self.channel, self.alert, self.invalidate, self.remove_alert)


class Page(_Table, frozen=True, kw_only=True):
    url: str
    text: str = ""
    hdml: str | None = None
    wml: str | None = None
    xhtml: str | None = None
    status: Literal[200, 403, 404, 410, 500, 503] = 200


class Go(_Table, frozen=True, kw_only=True):
    phone: str | None = None
    url: str
    keys: str = ""


class NetworkChange(NetworkConditions, frozen=True, kw_only=True):
    phone: str | None = None  # Or a population. None changes the whole network.

    def only(self, kind: type[C]) -> C:
        return kind(**{name: getattr(self, name) for name in kind.__struct_fields__})


class Expectation(_Table, frozen=True, kw_only=True):
    states: dict[str, State] = field(default_factory=dict)
    pending: _Count | None = None
    sms: _Count | None = None
    calls: _Count | None = None
    phone: str | None = None  # Whom the rest is about.
    inbox: list[str] | None = None
    signals: _Count | None = None
    cache: list[str] | None = None
    radio: RadioState | None = None
    screen: str | None = None
    from_cache: bool | None = None


class Step(_Table, frozen=True, kw_only=True):
    """At most one action, and then what to expect."""

    send: Send | None = None
    delete: str | None = None
    wait: Duration | None = None
    dial: str | None = None
    hang_up: str | None = None
    switch_off: str | None = None
    switch_on: str | None = None
    go: Go | None = None
    page: Page | None = None
    network: NetworkChange | None = None
    expect: Expectation | None = None

    @property
    def actions(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in self.__struct_fields__ if name != "expect"}
        return {name: value for name, value in given.items() if value is not None}


class Scenario(_Table, frozen=True, kw_only=True):
    description: str = ""
    duration: Duration | None = None
    warm_up: Duration | None = None
    resolution: Duration = "1ms"
    seed: Annotated[int, Meta(ge=0, le=MOST_SEED)] = 1
    max_parts: Annotated[int, Meta(ge=1, le=26)] = 16  # Each has a letter.
    gateway: Gateway = field(default_factory=Gateway)
    network: NetworkConditions = NetworkConditions()
    cells: list[Cell] = field(default_factory=list)
    energy: Energy | None = None
    origin: Origin = Origin()
    output: Output = Output()
    phones: list[Population] = field(default_factory=list)
    traffic: list[Traffic] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    sweep: dict[str, Any] = field(default_factory=dict)

    @property
    def length(self) -> int:
        return 0 if self.duration is None else length(self.duration, "duration", may_be_zero=False)

    @property
    def tick(self) -> int:
        tick = length(self.resolution, "resolution", MINUTE, may_be_zero=False)
        if MINUTE % tick or self.length % tick:
            raise Invalid('resolution: must divide a minute and the duration, as "100ms" or "1s" would')
        return tick

    @property
    def network_with_cells(self) -> NetworkConditions:
        return structs.replace(self.network, cells=(*(self.network.cells or ()), *self.cells) or None)

    def model_of(self, population: Population) -> Model:
        """The network as that population meets it at the start."""
        return resolve(population.own_conditions or Conditions(), resolve(self.network_with_cells))

    def population(self, name: str | None) -> Population:
        return next(each for each in self.phones if each.name == name)

    @property
    def origin_latency(self) -> int:
        return length(self.origin.latency, "origin.latency", Settings().origin_timeout)
