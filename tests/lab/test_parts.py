"""One run, divided among processes."""

import itertools
import os
import random
import signal
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import pytest

from gateway import policies
from gateway.bearers.simulated import air_link
from gateway.common.times import HOUR
from gateway.policies import Policy
from gateway.wire import pcap
from phone_sim import lab
from phone_sim.lab.scenarios import merging, parts, plan, simulation, study, workers
from phone_sim.lab.scenarios.origin import OriginServer
from tests.lab.conftest import SMALLEST

MIXED = {
    "duration": "10m",
    "warm_up": "2m",
    "output": {"report": False},
    "network": {"preset": "gsm", "loss": 0.1, "gaps_per_hour": 6, "gap_length": "30s"},
    "energy": {"preset": "gsm"},
    "cells": [{"name": "square", "channels": 1}],
    "phones": [
        {"name": "walkers", "count": 9, "sessions_per_hour": 12, "session_seconds": 10},
        {"name": "vans", "count": 7, "network": "packet", "coverage_file": "coverage.csv"},
        {"name": "crowd", "count": 4, "cell": "square", "sessions_per_hour": 40},
    ],
    "traffic": [
        {"to": "walkers", "channel": "pull", "urls": 2, "updates_per_hour": 20, "ttl": "3m"},
        {"to": "walkers", "every": "4m", "ttl": "3m"},
        {"to": "vans", "channel": "poll", "updates_per_hour": 20, "poll_every": "3m"},
        {"to": "vans", "at": "1m", "ttl": "3m"},
        {"to": "crowd", "channel": "pull", "updates_per_hour": 20, "ttl": "3m"},
        {"file": "load.csv", "ttl": "3m"},
    ],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    rows = (
        f"{7 * n}.5,{'vans' if n % 2 else 'walkers'}-{n % 7 + 1},http://a.example/{n % 3}" for n in range(30)
    )
    (tmp_path / "load.csv").write_text("\n".join(["time,subscriber,url", *rows]))
    (tmp_path / "coverage.csv").write_text("time,subscriber,coverage\n50,vans-6,false\n200,vans-6,true\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def eagerly(monkeypatch):
    """Divide small runs too, and start processes for them."""
    monkeypatch.setattr(parts, "LOAD_STEP", 6)
    monkeypatch.setattr(study, "_WORTH_FORKING", 0)
    monkeypatch.setattr(study, "_WORTH_SPAWNING", 0)


def divided(scenario, **changes):
    [point] = plan.from_tables("test", {**scenario, **changes}, Path(), [], [], once=True).points
    return parts.divide(point.prepared)


def files_in(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_alike(figures, others):
    """Sessions get other numbers in parts, which may take a byte more or less on the air."""
    assert pandas.Series(figures).dropna().to_dict() == pytest.approx(
        pandas.Series(others).dropna().to_dict(), rel=1e-3, abs=2e-3
    )


def test_every_file_is_the_same_for_any_jobs(folder, eagerly):
    assert len(divided(MIXED)) == 4
    scenario = {**MIXED, "output": {}}
    alone = lab.run(scenario, jobs=1, out="alone")
    assert len(expected := files_in(folder / "alone")) == 7
    with ThreadPoolExecutor(2) as threads:
        assert lab.run(scenario, executor=threads, out="threads") == alone
        assert not workers.can_fork()
        assert lab.run(scenario, jobs=2, out="two") == alone
    assert files_in(folder / "threads") == files_in(folder / "two") == expected


def test_dividing_changes_no_outcome(folder, monkeypatch):
    whole = lab.run(MIXED, out="whole")
    monkeypatch.setattr(parts, "LOAD_STEP", 3)
    assert len(divided(MIXED)) >= 8
    in_parts = lab.run(MIXED, out="parts")
    assert whole.summary["blocked_calls"]
    assert whole.summary["polls"]
    assert whole.summary["states"]["expired"]
    assert_alike(in_parts.runs[0], whole.runs[0])

    def outcomes(name):
        rows = pandas.read_csv(folder / name / "notifications.csv").drop(columns=["id", "replaced_by"])
        return rows.sort_values(["queued", "subscriber", "url"], ignore_index=True)

    pandas.testing.assert_frame_equal(outcomes("parts"), outcomes("whole"), rtol=0, atol=0.01)


def test_the_merged_files_agree_with_each_other(folder, eagerly):
    summary = lab.run(MIXED, out="out", jobs=1).summary
    rows, trace = pandas.read_csv("out/notifications.csv"), pandas.read_json("out/trace.jsonl", lines=True)
    assert len(rows) == summary["submitted"]
    assert rows.id.is_unique
    assert rows.queued.is_monotonic_increasing
    assert rows.id.str.split("-").str[0].nunique() > 4
    assert trace.t.is_monotonic_increasing
    times = pandas.to_datetime(trace.time, format="ISO8601") - pandas.Timestamp("2000-01-01T00:00Z")
    assert (times.dt.total_seconds() - trace.t).abs().max() < 1e-6
    assert trace.dropna(subset="id").groupby("id").subscriber.nunique().max() == 1
    queued = trace[trace.event == "queued"].merge(rows, on="id")
    assert len(queued) == (rows.channel != "poll").sum()
    assert (queued.t == queued.queued).all()
    assert (queued.subscriber_x == queued.subscriber_y).all()

    capture, owners = Path("out/air.pcap").read_bytes().removeprefix(pcap.file_header()), {}
    for message in trace[trace.event == "air"].itertuples():
        *_, size = struct.unpack_from("<IIII", capture)
        (dissector, packet), capture = pcap.exported_pdu(capture[16 : 16 + size]), capture[16 + size :]
        assert packet.hex().endswith(message.hex)
        if dissector == b"ip":
            host = packet[16:20] if message.direction == "down" else packet[12:16]
            assert owners.setdefault(host, message.subscriber) == message.subscriber
    assert not capture


def test_a_divided_run_agrees_with_theory(eagerly):
    """Pulls in instant sessions at rate s, of updates at rate a: age 1/a + 1/s, and latency 1/(a + s)."""
    phones = [{"name": "all", "count": 400, "sessions_per_hour": 2, "session_seconds": "1ms"}]
    traffic = [{"to": "all", "channel": "pull", "updates_per_hour": 2}]
    scenario = {"duration": "1h", "warm_up": "2h", "phones": phones, "traffic": traffic}
    assert len(divided(scenario)) == 16
    found = lab.run(scenario, jobs=1).summary
    assert found["age_of_information"] == pytest.approx(3600, rel=0.08)
    assert found["latency"]["mean"] == pytest.approx(900, rel=0.12)
    assert found["share_fresh"] == pytest.approx(0.5, abs=0.04)


def test_the_peak_of_a_burst_is_that_of_all_parts(eagerly):
    phones, traffic = [{"name": "all", "count": 120}], [{"to": "all", "at": 1}]
    scenario = {"duration": "1m", "phones": phones, "traffic": traffic}
    assert len(divided(scenario)) == 4
    assert lab.run(scenario, jobs=1).summary["peak_pending"] == 120


@pytest.mark.parametrize("name", policies.BUILT_IN)
def test_a_built_in_policy_decides_the_same_in_parts(eagerly, name):
    phones = [
        {"name": "all", "count": 6, "conditions": {"preset": "gsm", "loss": 0.2}, "sessions_per_hour": 6}
    ]
    traffic = [
        {"to": "all", "channel": each, "updates_per_hour": 20, "ttl": 200} for each in ("push", "pull")
    ]
    scenario = {
        "duration": 600,
        "warm_up": 0,
        "phones": phones,
        "traffic": traffic,
        "gateway": {"policy": name},
    }
    assert len(divided(scenario)) == 2
    whole, in_parts = (lab.run(scenario, set={"max_parts": most}, jobs=1).runs[0] for most in (1, 2))
    assert_alike(in_parts, whole)


class Mine(Policy):
    pass


@pytest.mark.parametrize(
    ("changes", "together"),
    [
        ({}, []),
        ({"gateway": {"policy": "batching"}}, []),
        ({"cells": [{"name": "north", "channels": 7}, {"name": "south"}]}, ["ab"]),
        ({"cells": [{"name": "north", "bit_rate": 9600}, {"name": "south", "channels": 7}]}, ["ab", "c"]),
        (
            {"network": {"cell": "south"}, "cells": [{"name": "north"}, {"name": "south", "channels": 7}]},
            ["cde"],
        ),
        ({"network": {"sms_per_second": 9}}, ["ad"]),
        (
            {
                "network": {"sms_per_second": 9},
                "cells": [{"name": "north", "channels": 7}, {"name": "south"}],
            },
            ["abd"],
        ),
        ({"steps": [{"wait": 1}]}, ["abcde"]),
        ({"gateway": {"policy": Mine}}, ["abcde"]),
        ({"gateway": {"policy": "batching.py"}}, ["abcde"]),
    ],
)
def test_phones_that_share_anything_stay_together(folder, eagerly, changes, together):
    (folder / "batching.py").write_text("from gateway.policies import Policy\nclass Mine(Policy): ...")
    phones = [
        {"name": "a", "count": 200, "cell": "north"},
        {"name": "b", "count": 200, "conditions": {"cell": "north"}, "network": "packet"},
        {"name": "c", "count": 200, "cell": "south", "network": "packet"},
        {"name": "d", "count": 200},
        {"name": "e", "count": 200, "network": "packet"},
    ]
    scenario = {"duration": "1m", "phones": phones, "cells": [{"name": "north"}, {"name": "south"}]}
    found = divided(scenario, **changes)
    homes = {name: {part.index for part in found if part.places[name]} for name in "abcde"}
    for group in together:
        [home] = set().union(*(homes.pop(name) for name in group))
        assert set(group) <= found[home].coupled
    assert all(len(each) > 1 for each in homes.values())
    subscribers = [each for part in found for own in part.prepared.subscribers.values() for each in own]
    assert len(subscribers) == len(set(subscribers)) == 1000


def test_phones_outside_a_cell_get_no_load_while_it_finishes(folder, monkeypatch):
    """The others would use up what may be spent there, and sooner the fewer parts there are."""
    monkeypatch.setattr(simulation, "LEAST_BUDGET", 100)
    scenario = {
        "duration": "1m",
        "warm_up": 0,
        "output": {"report": False},
        "cells": [{"name": "square", "channels": 1}],
        "phones": [{"name": "others", "count": 10}, {"name": "crowd", "count": 2, "cell": "square"}],
        "traffic": [
            {"to": "others", "every": "1m"},
            {"to": "crowd", "every": "5m", "at": 1, "ttl": "1m"},
            {"to": "crowd", "channel": "pull", "at": 1, "ttl": "1h"},
        ],
    }
    summary = lab.run(scenario, set={"phones.crowd.sessions_per_hour": 0.001}, out="out").summary
    assert not any("traffic was stopped" in each for each in summary["warnings"])
    trace = pandas.read_json("out/trace.jsonl", lines=True)
    assert set(trace[(trace.event == "accepted") & (trace.t > 120)].subscriber) == {"crowd-1", "crowd-2"}


def test_parts_are_even_however_uneven_a_file_is(folder, eagerly):
    rows = (f"{n},user{user},http://a.example/" for user in range(1, 200) for n in range(1 + 60 // user))
    (folder / "load.csv").write_text("\n".join(["time,subscriber,url", *rows]))
    found = divided({"phones": [{"name": "users"}], "traffic": [{"to": "users", "file": "load.csv"}]})
    loads = [len(part.prepared.updates[0]) + len(part.places["users"]) for part in found]
    assert len(loads) == 8
    assert max(loads) < 1.3 * sum(loads) / 8


def test_a_scenario_limits_its_parts():
    scenario = {"duration": "1m", "phones": [{"name": "all", "count": 40_000}]}
    assert [len(divided(scenario, max_parts=most)) for most in (1, 3, 16)] == [1, 3, 8]


def test_a_part_may_have_more_phones_than_a_socket_carries(monkeypatch):
    monkeypatch.setattr(air_link, "MOST_PHONES", 2)
    scenario = {
        "duration": "1m",
        "phones": [{"name": "all", "count": 3}],
        "traffic": [{"to": "all", "at": 1}],
    }
    assert lab.run(scenario).summary["states"]["delivered"] == 3


def test_a_small_sweep_starts_no_process(monkeypatch):
    monkeypatch.delattr(study, "Workers")
    assert lab.run("push", seeds=3, jobs=8).summary["runs"] == 3


@pytest.mark.parametrize("seed", range(5))
def test_merging_is_a_stable_sort_that_reads_a_block_at_a_time(seed):
    chance = random.Random(seed)
    sources = [sorted(chance.choices(range(10 * seed + 1), k=chance.randrange(60))) for _ in range(5)]

    def blocks(index, times):
        for first in range(0, len(times), 4):
            yield (
                times[first : first + 4],
                [(time, index, first + n) for n, time in enumerate(times[first:][:4])],
            )

    rounds = [list(each) for each in merging.merged(itertools.starmap(blocks, enumerate(sources)))]
    records = list(itertools.chain(*rounds))
    assert records == sorted((time, i, n) for i, times in enumerate(sources) for n, time in enumerate(times))
    assert max(map(len, rounds)) <= 5 * 4


# Real processes.

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")


@pytest.mark.parametrize("has_thread", [False, True])
def test_a_script_needs_no_main_guard(folder, has_thread):
    (folder / "script.py").write_text(f"""
import threading
from phone_sim import lab
from phone_sim.lab.scenarios import parts, study
parts.LOAD_STEP = study._WORTH_FORKING = study._WORTH_SPAWNING = 6
if {has_thread}:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print("once")
print(lab.run({MIXED}, out="three", jobs=3) == lab.run({MIXED}, out="one", jobs=1))
""")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("once\nTrue\n", "")
    assert files_in(folder / "three") == files_in(folder / "one")


def test_a_failing_policy_in_a_process_is_named(bench, eagerly):
    (bench.file.parent / "mine.py").write_text(
        "from gateway.policies import Policy\nclass Mine(Policy):\n    def priority(self, _): return 1 / 0"
    )
    options = "--set=gateway.policy=mine.py", "--set=phones.count=2", "--seeds=2", "--jobs=2"
    assert "mine.py:3: ZeroDivisionError" in bench.invoke(SMALLEST, *options).stderr


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


@linux_only
@pytest.mark.parametrize(
    ("victim", "number", "complaint"),
    [
        ("all", signal.SIGINT, "Aborted"),
        ("worker", signal.SIGKILL, "was killed"),
        ("main", signal.SIGKILL, ""),
        ("main", signal.SIGTERM, ""),
    ],
)
def test_a_run_that_is_stopped_leaves_no_process(tmp_path, victim, number, complaint):
    (tmp_path / "long.toml").write_text(SMALLEST)
    code = "import signal as s; s.signal(s.SIGINT, s.default_int_handler)\n"  # A background job ignores it.
    code += "from phone_sim.cli.main import main; main()"
    command = [sys.executable, "-c", code, "run", "long.toml", "--out=out", "--jobs=2", "--no-report"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0) as main:
        try:
            wait_until(lambda: len(list(tmp_path.glob("out/*/*trace*"))) >= 2)
            pids = list(map(int, Path(f"/proc/{main.pid}/task/{main.pid}/children").read_text().split()))
            assert len(pids) == 2
            if victim == "all":
                os.killpg(main.pid, number)
            else:
                os.kill(main.pid if victim == "main" else pids[0], number)
            errors = main.communicate(timeout=60)[1]
        finally:
            main.kill()
    assert main.returncode
    assert complaint in errors
    assert "Traceback" not in errors
    wait_until(lambda: not any(map(is_running, pids)))
    assert (victim, number) == ("main", signal.SIGKILL) or not list(tmp_path.glob("out/*/*"))


def test_a_run_reports_progress_after_its_window_too():
    """That is how a worker finds out that nobody waits for it any more."""
    phones = [{"name": "all", "count": 3}]
    traffic = [{"to": "all", "channel": "pull", "at": 1, "ttl": "1h"}]
    [part] = divided({"duration": "1m", "phones": phones, "traffic": traffic})
    shares = []
    assert simulation.simulate(part, 1, {}, shares.append).ended > HOUR
    assert shares == sorted(shares)
    assert shares.count(1) > 20


def test_a_policy_that_fails_after_the_window_stops_the_run_at_once():
    asked = []

    class Late(Policy):
        def channel(self, notification, phone):
            asked.append(notification)
            return "pull" if len(asked) < 9 else "neither"

    phones, traffic = [{"name": "all"}], [{"to": "all", "every": 10, "ttl": "1h"}]
    gateway = {"policy": Late, "coalesce": False}
    with pytest.raises(lab.Invalid, match="neither"):
        lab.run({"duration": "1m", "warm_up": 0, "gateway": gateway, "phones": phones, "traffic": traffic})
    assert len(asked) < 12


def test_ctrl_c_is_not_swallowed_by_a_deferred(monkeypatch):
    answer, answered = OriginServer._answer, []

    def interrupted(*arguments):
        answered.append(signal.raise_signal(signal.SIGINT) if not answered else None)
        return answer(*arguments)

    monkeypatch.setattr(OriginServer, "_answer", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            lab.run("pull-packet")
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(answered) == 1
