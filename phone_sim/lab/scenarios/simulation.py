"""One run, or one part of it: build the gateway and the phones, and measure them through the window.

    warm-up  |  the window, from time 0 to `duration`  |  until the window's notifications have ended

The load is the same in all three, so the window shows the steady state. Outcomes and latency are those of
what is submitted inside it. Age, calls, airtime and energy are those of the time inside it.
"""

import gc
import itertools
import signal
import threading
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec import structs
from twisted.logger import LogLevel, formatEvent, globalLogPublisher

from gateway.common.times import MINUTE, SECOND
from gateway.core.changes import Changes
from gateway.store.sqlite import Sqlite
from gateway.store.store import Store
from phone_sim.handset import Handset
from phone_sim.lab.scenarios import costs, figures, files
from phone_sim.lab.scenarios.figures import Measured, PartResult
from phone_sim.lab.scenarios.measurements import DATABASE_ID, Measurements
from phone_sim.lab.scenarios.merging import BLOCK, RecordFile
from phone_sim.lab.scenarios.observers import Capture, Sampler, Tracer
from phone_sim.lab.scenarios.origin import OriginServer
from phone_sim.lab.scenarios.parts import Part
from phone_sim.lab.scenarios.records import COLUMNS
from phone_sim.lab.scenarios.results import BEARERS
from phone_sim.lab.scenarios.scenario import LONGEST, Population
from phone_sim.lab.scenarios.script import Script
from phone_sim.lab.scenarios.steady_state import LEAST_BUDGET, MOST_WINDOWS
from phone_sim.lab.scenarios.workload import Workload
from phone_sim.lab.testbed import VirtualTestbed
from phone_sim.lab.virtual import Timeline, VirtualClock

_PROGRESS_STEPS = 500
_ATTACHING = 1000  # Phones that are switched on together.
_ONE_AT_A_TIME = threading.Lock()  # A run sets the garbage collector and reads the log, which threads share.


class _NullStore(Store):
    """Random traffic never asks after a notification, and no run restarts, so none need be written down."""

    def commit(self, changes: Changes, manual_time: int | None) -> bool:
        return True


def simulate(
    part: Part, seed: int, paths: Mapping[str, Path], progress: Callable[[float], object]
) -> PartResult:
    """`paths` are the files to write, by their usual names. `progress` is told what share is done."""
    with _ONE_AT_A_TIME, _rare_collections(), _raising_logged_failures(), ExitStack() as stack:
        outputs = {
            name: RecordFile(
                stack.enter_context(path.open("wb")), files.HEADERS[name], is_share=part.count > 1
            )
            for name, path in paths.items()
        }
        return _Simulation(part, seed, outputs, progress).run()


class _Simulation:
    def __init__(
        self, part: Part, seed: int, outputs: Mapping[str, RecordFile], progress: Callable[[float], object]
    ) -> None:
        self._part, self._seed, self._outputs, self._progress = part, seed, outputs, progress
        self._prepared = prepared = part.prepared
        scenario = prepared.scenario
        store = Store if scenario.steps else _NullStore
        self.testbed = testbed = VirtualTestbed(
            scenario.gateway.settings(prepared.policy and structs.replace(prepared.policy, seed=seed)),
            open_store=lambda: store(Sqlite(":memory:"), id=DATABASE_ID + part.letter),
            start=prepared.start - prepared.warm_up,
            coalesce=scenario.gateway.coalesce,
            clock=VirtualClock,
        )
        gateway = testbed.gateway
        gateway.backend.may_delay_commits = False
        # A capture tells phones and sessions apart by these, so the parts take turns at them.
        gateway.air.context.serials = itertools.count(1 + part.index, part.count)
        gateway.air.network.configure(structs.replace(scenario.network_with_cells, seed=seed))
        self._capture = Capture(testbed.timeline, outputs[files.PCAP]) if files.PCAP in outputs else None
        gateway.trace.capture = self._capture.add if self._capture else None
        self.measurements = Measurements(testbed, prepared.start, part.letter)
        self._origin = OriginServer(testbed, scenario.origin_latency)
        self._power = scenario.energy.power if scenario.energy else None
        self._costs = costs.Costs(testbed.timeline, prepared.subscribers, self._power)
        testbed.serve, gateway.air.network.activity = self._origin.serve, self._costs
        self._tracer = Tracer(testbed, prepared.start, outputs.get(files.TRACE), is_whole=part.count == 1)

    def run(self) -> PartResult:
        try:
            with _interrupting_between_calls(self.testbed.timeline):
                self._set_up()
                result = self._measure()
        finally:
            self.testbed.gateway.backend.stop()
            self.testbed.gateway.store.close()
        if self._capture:
            self._capture.flush()
        if table := self._outputs.get(files.NOTIFICATIONS):
            rows, queued = self.measurements.rows(), COLUMNS.index("queued")
            while block := list(itertools.islice(rows, BLOCK)):
                table.write([round(row[queued] * SECOND) for row in block], files.csv_lines(block))
        return result

    def _set_up(self) -> None:
        if not self._prepared.warm_up:  # Then the phones' first messages count.
            self._open_window()
        self._phones = {each.name: self._populate(each) for each in self._prepared.scenario.phones}
        self._workload = Workload(
            self._part, self._seed, self.testbed, self._phones, self.measurements, self._origin, self._costs
        )

    def _measure(self) -> PartResult:
        prepared, timeline, workload = self._prepared, self.testbed.timeline, self._workload
        whole = prepared.warm_up + prepared.duration

        def run_to(end: int) -> None:
            """Up to that instant, but not what happens in it."""
            while timeline.now < end:
                timeline.run_until(min(timeline.now + whole // _PROGRESS_STEPS + 1, end - 1))
                if timeline.now == end - 1:
                    timeline.jump(1)
                self._report((timeline.now - prepared.start + prepared.warm_up) / whole)

        workload.start()
        if prepared.warm_up:
            run_to(prepared.start)
            self._open_window()
        workload.open_window()
        sampler = Sampler(self.testbed, self.measurements, prepared)
        script = Script(self.testbed, self.measurements, self._phones, self._origin.pages)
        script.run(prepared.scenario.steps)
        run_to(prepared.start + prepared.duration)
        duration = timeline.now - prepared.start
        if prepared.duration:
            samples = sampler.stop()
            self._close_window()
            was_cut_short = self._cool_down()
            ended = timeline.now - prepared.start
            self._finish()
        else:  # A script alone is measured to its very end.
            # A few stragglers with a long TTL must not squeeze the rest of the run out of the plots.
            self._drain(until=timeline.now + max(duration, MINUTE))
            samples, was_cut_short = sampler.stop(), False
            self._drain()
            ended = timeline.now - prepared.start
            self._finish()
            timeline.run_for(self._power.tail_length if self._power else 0)
            self._close_window()
        self._check_policy()
        self._tracer.flush()
        flows = zip(self.measurements.flows, self.measurements.tallies(), self._integrals, strict=True)
        return PartResult(
            flows=[Measured(flow.name, flow.population, tally, sums) for flow, tally, sums in flows],
            spent=self._spent,
            air={name: self._air_after[name].since(self._air_before[name]) for name in BEARERS},
            depth=self.measurements.depth,
            samples=samples,
            duration=duration,
            measured_for=self._length,
            ended=ended,
            checks=script.checks,
            events=self._tracer.events,
            was_cut_short=was_cut_short,
        )

    def _report(self, share: float) -> None:
        """Every long loop calls this, since it raises if the policy has failed or the caller has gone."""
        self._check_policy()
        self._progress(share)

    def _check_policy(self) -> None:
        """A daemon lets the default decide when a policy fails. The figures would then be of neither."""
        if error := self.testbed.gateway.policy_errors.first:
            raise error

    def _populate(self, population: Population) -> list[Handset]:
        testbed, applied, conditions = self.testbed, self.measurements.applied, population.own_conditions
        phones = [
            Handset(testbed.link, subscriber, network=population.network, model=population.model)
            for subscriber in self._prepared.subscribers[population.name]
        ]
        self._tracer.follow(phones)
        for count, phone in enumerate(phones, 1):
            if conditions:
                testbed.gateway.air.network.override(phone.subscriber, conditions)
            phone.on_applied = applied
            phone.modem.switch_on()
            if count % _ATTACHING == 0 or count == len(phones):
                testbed.timeline.settle()
                self._report(0)
        return phones

    def _open_window(self) -> None:
        self.measurements.open_window()
        self._costs.open_window()
        self._air_before = figures.air_counts(self.testbed.gateway.trace)

    def _close_window(self) -> None:
        self._length = self.testbed.timeline.now - self._prepared.start
        self._integrals = self.measurements.close_window()
        self._spent = self._costs.close_window()
        self._air_after = figures.air_counts(self.testbed.gateway.trace)

    def _cool_down(self) -> bool:
        """Keep up the load until the window's notifications have ended. Says whether it gave up on that."""
        timeline, measurements, workload = self.testbed.timeline, self.measurements, self._workload
        subscribers = self._prepared.subscribers
        coupled = Counter(each for name in self._part.coupled for each in subscribers[name])
        workload.limit_to(ChainMap(coupled, measurements.awaited) if coupled else measurements.awaited)
        budget, began = workload.load * (1 + MOST_WINDOWS) + LEAST_BUDGET, timeline.now
        while measurements.unfinished and workload.load <= budget and timeline.now - began < LONGEST:
            step = max(10 * SECOND, (timeline.now - began) // 20)
            timeline.run_until(timeline.now + step, lambda: not measurements.unfinished)
            self._report(1)
        was_cut_short = bool(measurements.unfinished)
        workload.stop_traffic()
        workload.limit_to(measurements.awaited)
        while measurements.unfinished and measurements.live:
            timeline.run_until(timeline.now + MINUTE, lambda: not measurements.unfinished)
            self._report(1)
        return was_cut_short

    def _drain(self, until: int | None = None) -> None:
        timeline, measurements, began = self.testbed.timeline, self.measurements, self.testbed.timeline.now

        def is_done() -> bool:
            return not (measurements.live or measurements.owed)

        while not is_done() and (until is None or timeline.now < until):
            timeline.run_until(timeline.now + max(MINUTE, (timeline.now - began) // 20), is_done)

    def _finish(self) -> None:
        """What has ended at the gateway may still be on its way, and a script's calls run their course."""
        self._workload.stop_sessions()
        phones = [] if self._prepared.duration else [each for own in self._phones.values() for each in own]
        while phones := [
            each
            for each in phones
            if each.network == "circuit" and each.modem.state in ("dialling", "connecting", "online")
        ]:
            self.testbed.timeline.run_for(10 * SECOND)
        if self.testbed.gateway.air.network.in_flight:
            scenario = self._prepared.scenario
            models = (scenario.model_of(each) for each in scenario.phones if self._phones[each.name])
            bearers = [getattr(model, name) for model in models for name in BEARERS]
            self.testbed.timeline.run_for(MINUTE + max(each.latency + each.jitter for each in bearers))


@contextmanager
def _interrupting_between_calls(timeline: Timeline) -> Iterator[None]:
    """Have the timeline raise Ctrl-C, which a Deferred would swallow. A second one is raised at once."""
    usual, calls = signal.default_int_handler, []
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not usual
    ):
        yield
        return

    def interrupt(number: int, frame: object) -> None:
        signal.signal(number, usual)
        calls.append(timeline.at(0, usual, number, None))

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if calls:
        raise KeyboardInterrupt


@contextmanager
def _raising_logged_failures() -> Iterator[None]:
    """A live gateway logs its own faults and carries on. Figures from such a run would be wrong."""
    failures: list[Any] = []

    def observe(event: Any) -> None:
        if event["log_level"] in (LogLevel.error, LogLevel.critical):
            failures.append(event)

    observer: Any = observe
    globalLogPublisher.addObserver(observer)
    try:
        yield
    finally:
        globalLogPublisher.removeObserver(observer)
    if failures:
        cause = failures[0].get("log_failure")
        raise RuntimeError(f"the run is void: {formatEvent(failures[0])}") from (cause and cause.value)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Phones are millions of objects that live to the end, and looking through them again finds nothing.

    Then they are all garbage, in cycles. With what is older frozen, collecting them costs no more than that.
    """
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()
        gc.set_threshold(*thresholds)
