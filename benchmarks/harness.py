"""Starting servers, loading them, and printing ratios. All traffic goes to 127.0.0.1."""

import compileall
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gateway.client import Client
from tests.support import postgres

SCRIPTS = Path(sysconfig.get_path("scripts"))
CONNECTIONS = 64
RELEASE = "f994a2f"

Request = tuple[str, str, bytes] | tuple[str, str, bytes, bytes]  # Method, path, body, and any header lines.

_BOX_PORT = 23002
_LENGTH = re.compile(rb"Content-Length: (\d+)")


class Server(NamedTuple):
    pids: Sequence[int]
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port))

    def cpu_seconds(self) -> float:
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self.pids]
        return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self.pids)
        return pages * os.sysconf("SC_PAGE_SIZE")


class Load(NamedTuple):
    requests: int
    seconds: float
    p99: float  # Milliseconds.
    cpu: float  # The server's, in microseconds a request.

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def program(name: str) -> str:
    """On PATH, or named by the environment variable of the same name in capitals."""
    found = shutil.which(os.environ.get(name.upper(), name), path=f"{os.environ['PATH']}:/usr/sbin")
    return found or sys.exit(f"this benchmark needs {name}; see docs/performance.md")


def free_port(kind: int = socket.SOCK_STREAM) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def scratch() -> Iterator[Path]:
    """Under the current folder, since /tmp may be in memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as folder:
        yield Path(folder).absolute()


@contextmanager
def process(
    arguments: Sequence[object], folder: Path, port: int, timeout: float = 10
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a program for the length of the block, from when it listens on the TCP port."""
    log = folder / f"{Path(str(arguments[0])).name}.log"
    with log.open("wb") as output:
        # No other setting of the user's is passed on, so that none can send anything elsewhere.
        env = {name: value for name, value in os.environ.items() if name == "PYTHONPATH"}
        running = subprocess.Popen(
            list(map(str, arguments)), cwd=folder, stdout=output, stderr=output, env=env
        )
    try:
        give_up = time.monotonic() + 120
        while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
            if running.poll() is not None or time.monotonic() > give_up:
                sys.exit(f"{arguments[0]} did not start:\n{log.read_text()}")
            time.sleep(0.01)
        yield running
    finally:
        running.terminate()
        try:
            running.wait(timeout)
        except subprocess.TimeoutExpired:
            running.kill()
            running.wait()


@contextmanager
def release() -> Iterator[Path]:
    """The source of version 0.1.0, from this clone's history, to put on a command's PYTHONPATH."""
    with scratch() as folder:
        git = [program("git"), "-C", Path(__file__).parent.parent]
        archive = subprocess.run([*git, "archive", RELEASE], stdout=subprocess.PIPE, check=False)
        if archive.returncode:
            sys.exit(f"this benchmark needs a clone that has the commit {RELEASE}")
        subprocess.run([program("tar"), "-x", "-C", folder], input=archive.stdout, check=True)
        compileall.compile_dir(folder, quiet=2)  # As an install does.
        yield folder


@contextmanager
def gateway(folder: Path, *options: object, source: Path | None = None) -> Iterator[Server]:
    port, start = free_port(), [program("env"), f"PYTHONPATH={source}"] if source else []
    with process([*start, SCRIPTS / "wapgate", "serve", "--port", port, *options], folder, port) as running:
        with Client(f"127.0.0.1:{port}", timeout=120) as client:
            client.info()
        yield Server([running.pid], port)


@contextmanager
def kannel(folder: Path, box: str, port: int) -> Iterator[Server]:
    """Its bearerbox, and the box that listens on that port of kannel.conf. Call it `in_own_network`."""
    options = ["-v", "4", Path(__file__).with_name("kannel.conf")]
    with (
        process([program("bearerbox"), *options], folder, _BOX_PORT, timeout=1) as bearerbox,
        process([program(box), *options], folder, port, timeout=1) as other,
    ):
        yield Server([bearerbox.pid, other.pid], port)


def in_own_network(benchmark: str) -> None:
    """Run its `measure` where there is only loopback, since some of Kannel's ports are on every interface."""
    code = f"from benchmarks.{benchmark} import measure; measure()"
    inside = f'{program("ip")} link set lo up && exec "$0" -c "{code}"'
    subprocess.run(
        [program("unshare"), "--map-root-user", "--net", "sh", "-c", inside, sys.executable], check=True
    )


def database_server() -> postgres.Server:
    """In /var/tmp, which is on disk, as /tmp may not be, and which the server's own user can reach."""
    programs = postgres.find_programs() or sys.exit(
        "this benchmark needs PostgreSQL; see docs/performance.md"
    )
    return postgres.Server(programs, parent="/var/tmp", fsync=True)


def wrk(server: Server, folder: Path, script: str, seconds: int, connections: int = CONNECTIONS) -> Load:
    """`script` is Lua that defines `request`. Any refusal or socket error ends the benchmark."""
    (folder / "load.lua").write_text(script)
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "--latency", "-s", "load.lua"]
    cpu = server.cpu_seconds()
    report = subprocess.check_output([program("wrk"), *options, server.url], cwd=folder, text=True)
    cpu = server.cpu_seconds() - cpu
    found = re.search(r"99%\s+([\d.]+)(us|ms|s).*?(\d+) requests in ([\d.]+)s", report, re.DOTALL)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        sys.exit(f"some requests failed:\n{report}")
    p99 = float(found[1]) * {"us": 0.001, "ms": 1, "s": 1000}[found[2]]
    return Load(int(found[3]), float(found[4]), p99, cpu / int(found[3]) * 1e6)


def send_all(server: Server, requests: Sequence[Request]) -> tuple[float, list[bytes]]:
    """Each request once, 64 at a time. Gives the seconds that took, and the answers' bodies."""
    raw = [
        b"%b %b HTTP/1.1\r\nContent-Length: %d\r\n%b\r\n%b"
        % (method.encode(), path.encode(), len(body), b"".join(headers), body)
        for method, path, body, *headers in requests
    ]
    peers = [server.connect() for _ in range(CONNECTIONS)]
    for peer in peers:  # Accepting a connection is not what is being timed.
        peer.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        _read_answer(peer)
    answers, started = [], time.perf_counter()
    for first in range(0, len(raw), CONNECTIONS):
        wave = list(zip(peers, raw[first : first + CONNECTIONS], strict=False))
        for peer, request in wave:
            peer.sendall(request)
        answers += [_read_answer(peer) for peer, _ in wave]
    seconds = time.perf_counter() - started
    for peer in peers:
        peer.close()
    return seconds, answers


def _read_answer(peer: socket.socket) -> bytes:
    head, _, start = peer.recv(1 << 20).partition(b"\r\n\r\n")
    body, length = bytearray(start), _LENGTH.search(head)
    while length and len(body) < int(length[1]):
        body += peer.recv(1 << 20) or sys.exit("the gateway hung up")
    if not head.startswith(b"HTTP/1.1 20"):
        sys.exit(f"a request failed: {head.decode()} {body.decode()}")
    return bytes(body)


def compare(measure: str, ours: Sequence[float], theirs: Sequence[float], unit: str, baseline: str) -> None:
    """One row: the medians, and the median and range of the rounds' ratios."""
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    print(
        f"{measure:52} {_figure(ours):>7} {unit:3} {baseline:>17} {_figure(theirs):>7}"
        f"  {statistics.median(ratios):5.2f}x ({min(ratios):.2f}-{max(ratios):.2f})",
        flush=True,
    )


def _figure(values: Sequence[float]) -> str:
    median = statistics.median(values)
    return f"{median:,.0f}" if median >= 100 else f"{median:.1f}"
