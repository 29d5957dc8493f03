"""One lab run with every default output, on all cores, beside the same on one core and beside release 0.1.0.

Each figure is of the whole command, with its start-up and its report. The release has no warm-up, so ours is
given none either. Both then meet the same arrivals, and that is checked, as is the length of their traces.
"""

import compileall
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import compare, scratch

RELEASE = "f994a2f"
ROOT = Path(__file__).parent.parent
SIZES = {"small": (40, 3), "large": (700, 1)}  # The phones of each population, and the rounds.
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


def _unpack_release(folder: Path) -> bool:
    archive = subprocess.run(
        ["git", "archive", RELEASE, "gateway", "phone_sim"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        print(f"lab: this clone has no commit {RELEASE}, so the release is left out", flush=True)
        return False
    folder.mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return True


def _amount(out: Path) -> tuple[int, int]:
    """The notifications that a run measured, and the events that it traced."""
    with (out / "trace.jsonl").open("rb") as trace:
        return json.loads((out / "summary.json").read_text())["submitted"], sum(1 for _ in trace)


def main() -> None:
    with scratch() as folder:
        sides = {
            "all cores": (ROOT, ["--set=warm_up=0"]),
            "one core": (ROOT, ["--set=warm_up=0", "--jobs=1"]),
        }
        if _unpack_release(folder / "release"):
            sides["0.1.0"] = folder / "release", []
        for tree, _ in sides.values():
            for package in "gateway", "phone_sim":
                compileall.compile_dir(tree / package, quiet=2)
        for size, (count, rounds) in SIZES.items():
            (scenario := folder / f"{size}.toml").write_text(SCENARIO.format(count=count))
            usages, amounts = defaultdict[str, list[Usage]](list), {}
            for _ in range(rounds):
                for side, (tree, options) in sides.items():
                    usages[side].append(run_scenario(scenario, "--out", folder / side, *options, tree=tree))
                    amounts[side] = _amount(folder / side)
            submitted, events = amounts["all cores"]
            if any(theirs != submitted or traced > events for theirs, traced in amounts.values()):
                sys.exit(f"lab: the runs did not simulate the same: {amounts}")
            rates = {side: [submitted / each.wall for each in own] for side, own in usages.items()}
            name = f"lab, {submitted:,} notifications"
            for other in list(sides)[1:]:
                compare(f"{name}: on all cores", rates["all cores"], rates[other], "/s", other)
            if "0.1.0" in sides:
                compare(f"{name}: on one core", rates["one core"], rates["0.1.0"], "/s", "0.1.0")


if __name__ == "__main__":
    main()
