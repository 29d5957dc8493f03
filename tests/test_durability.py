"""Acceptance is answered only after the commit is synced."""

import itertools
import os
import re
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.client import Client, GatewayError, Unreachable
from tests import outside


def test_kill_9_under_load_loses_nothing_that_was_accepted(commands):
    accepted, numbers = {}, itertools.count()

    def submit_until_killed(client, enough, target):
        for n in itertools.islice(numbers, 20_000):
            try:
                accepted[client.send(f"s{n % 50}", f"http://a.test/{n % 997}", alert=str(n)).id] = str(n)
            except Unreachable:
                return
            if len(accepted) >= target:
                enough.set()

    for _ in range(3):
        daemon, enough = commands.serve(), threading.Event()
        with Client(daemon.url) as client, ThreadPoolExecutor(8) as pool:
            jobs = [pool.submit(submit_until_killed, client, enough, len(accepted) + 400) for _ in range(8)]
            assert enough.wait(60)
            daemon.kill()
        for job in jobs:
            job.result()

    stored = {record.id: record.alert.title for record in Client(commands.serve().url).notifications()}
    assert len(accepted) >= 1200
    assert accepted.items() <= stored.items()


def test_a_system_call_trace_shows_the_sync_between_the_write_and_the_answer(commands):
    calls = "trace=pwrite64,fsync,fdatasync,sendto,getpid"
    strace = [outside.program("strace"), "-y", "-f", "-s", "4200", "-e", calls, "-o", "calls"]
    daemon = commands.serve(prefix=strace)
    for n in range(5):
        Client(daemon.url).send("alice", alert=f"marker{n}")
    os.kill(int((commands.folder / "calls").read_text().split()[0]), signal.SIGTERM)
    assert daemon.wait() == 0

    lines = (commands.folder / "calls").read_text().splitlines()
    for n in range(5):
        written = next(
            i for i, line in enumerate(lines) if re.search(rf"pwrite64\(.*db-wal>.*marker{n}", line)
        )
        answered = next(
            i for i, line in enumerate(lines) if re.search(rf"sendto\(.*202 Accepted.*marker{n}", line)
        )
        assert written < answered
        assert re.search(
            r"f(data)?sync\(.*db-wal>\) += 0", [each for each in lines[:answered] if "db-wal" in each][-1]
        )


def test_a_full_disk_gives_503_and_loses_nothing(commands):
    if not hasattr(resource, "prlimit"):
        outside.missing("Linux's prlimit")
    daemon = commands.serve()
    client, accepted = Client(daemon.url), []
    _, hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (300_000, hard))
    with pytest.raises(GatewayError) as refusal:  # noqa: PT012
        for n in range(1000):
            accepted.append(client.send("alice", "http://a.test/", alert=str(n)))
    assert refusal.value.status == 503
    assert client.status(accepted[-1].id).state == "pending"

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    assert client.send("alice", "http://a.test/", alert="last").replaces == accepted[-1].id
    daemon.kill()
    assert len(list(Client(commands.serve().url).notifications())) == len(accepted) + 1
