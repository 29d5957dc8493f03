"""One lab run with every default output, on all cores, beside the same on one core and beside release 0.1.0.

Each figure is of the whole command, with its start-up and its report. The release has no warm-up, so ours is
given none either. Both then meet the same arrivals, and that is checked, as is the length of their traces.
The last row of each size leaves the automatic warm-up on, so ours simulates more than it is credited with.

`python -m benchmarks.lab 0.1` tries it all at a tenth of the size.
"""

import compileall
import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import compare, release, scratch

ROOT = Path(__file__).parent.parent
ROUNDS = 3
SIZES = 40, 700  # The phones of each population.
ROWS = (
    ("on all cores", "all cores", "one core"),
    ("on all cores", "all cores", "0.1.0"),
    ("on one core", "one core", "0.1.0"),
    ("with a warm-up", "warmed up", "0.1.0"),
)
SCENARIO = """
duration = "4h"

[[phones]]
name = "commuters"
count = {count}
network = "circuit"
sessions_per_hour = 2
session_seconds = 1

[[phones]]
name = "readers"
count = {count}
network = "circuit"
conditions.preset = "gsm"

[[traffic]]
to = "commuters"
channel = "pull"
urls = 3
updates_per_hour = 4
ttl = 1800

[[traffic]]
to = "readers"
channel = "push"
urls = 2
updates_per_hour = 4
ttl = 1800
"""

_MAIN = "from phone_sim.cli.main import main; main()"
_LOOK_EVERY = 0.02


class Usage(NamedTuple):
    wall: float  # Seconds, as is `cpu`.
    cpu: float  # Of all its processes, as is `peak`.
    peak: int  # Bytes. Each process's own peak is added, and so what they share counts more than once.


def run_scenario(*arguments: object, tree: Path = ROOT) -> Usage:
    """`phone-sim run`, from the source in `tree`."""
    command = [sys.executable, "-P", "-c", _MAIN, "run", *map(str, arguments)]
    peaks: dict[int, int] = {}
    started = time.perf_counter()
    running = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env={**os.environ, "PYTHONPATH": str(tree)}
    )
    while not (ended := os.wait4(running.pid, os.WNOHANG))[0]:
        with suppress(OSError, IndexError):  # A process has just ended.
            children = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split()
            for pid in running.pid, *map(int, children):
                peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        time.sleep(_LOOK_EVERY)
    wall, (_, running.returncode, used) = time.perf_counter() - started, ended
    if running.returncode:
        sys.exit("the run failed")
    return Usage(wall, used.ru_utime + used.ru_stime, sum(peaks.values()))


def _amount(out: Path) -> tuple[int, int]:
    """The notifications that a run measured, and the events that it traced."""
    with (out / "trace.jsonl").open("rb") as trace:
        return json.loads((out / "summary.json").read_text())["submitted"], sum(1 for _ in trace)


def main(size: float = 1) -> None:
    for package in "gateway", "phone_sim":
        compileall.compile_dir(ROOT / package, quiet=2)  # As the release is.
    with release() as source, scratch() as folder:
        sides = {
            "all cores": (ROOT, ["--set=warm_up=0"]),
            "one core": (ROOT, ["--set=warm_up=0", "--jobs=1"]),
            "warmed up": (ROOT, []),
            "0.1.0": (source, []),
        }
        scenario, out = folder / "scenario.toml", folder / "out"
        for count in SIZES:
            scenario.write_text(SCENARIO.format(count=math.ceil(count * size)))
            walls, amounts = defaultdict[str, list[float]](list), {}
            for _ in range(ROUNDS):
                for side, (tree, options) in sides.items():
                    walls[side].append(run_scenario(scenario, "--out", out, *options, tree=tree).wall)
                    amounts[side] = _amount(out)
                    shutil.rmtree(out)  # Or the next run would pay for deleting it.
            submitted, events = amounts["0.1.0"]
            if any(ours != submitted or traced < events for ours, traced in amounts.values()):
                sys.exit(f"lab: the runs did not simulate the same: {amounts}")
            rates = {side: [submitted / wall for wall in own] for side, own in walls.items()}
            for name, side, other in ROWS:
                compare(f"lab, {submitted:,} notifications: {name}", rates[side], rates[other], "/s", other)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
