"""The files that a study leaves behind."""

import csv
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec

from gateway import __version__
from gateway.common.errors import Invalid
from gateway.wire import pcap
from phone_sim.lab.scenarios import conclusions, keys
from phone_sim.lab.scenarios.labels import builtins, spelled
from phone_sim.lab.scenarios.records import COLUMNS
from phone_sim.lab.scenarios.results import STATES, Study, Summary

TRACE, PCAP, NOTIFICATIONS = "trace.jsonl", "air.pcap", "notifications.csv"
SUMMARY, RUNS, REPORT = "summary.json", "runs.csv", "report.html"
NAMES = (SUMMARY, REPORT, RUNS, NOTIFICATIONS, TRACE, PCAP)
HEADERS = {TRACE: b"", PCAP: pcap.file_header(), NOTIFICATIONS: ",".join(COLUMNS).encode() + b"\r\n"}
PARTS = ".phone-sim-parts"  # A folder for what the parts of a run write, until it is merged.

_MARK = ".phone-sim-run"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ")


def run_folder(folder: Path, run: int) -> Path:
    return folder / "runs" / str(run)


def prepare(folder: Path) -> None:
    """Make the folder. What an earlier study left there goes, so that none of it is taken for this one's."""
    folder.mkdir(parents=True, exist_ok=True)
    runs = [each for each in folder.glob("runs/*") if each.name.isdigit() and each.is_dir()]
    old = [path for place in (folder, *runs) for name in NAMES if (path := place / name).exists()]
    if old and not (folder / _MARK).exists():
        raise Invalid(f"--out: {old[0]} is not from an earlier run, and would be lost; choose another folder")
    (folder / _MARK).touch()
    _discard_parts(folder)
    for path in old:
        path.unlink()
    for place in (*runs, folder / "runs") if runs else ():
        with suppress(OSError):  # It holds something of the user's.
            place.rmdir()


@contextmanager
def discarding_parts(folder: Path) -> Iterator[None]:
    """Delete the parts' files at the end, even if that is a batch system's time limit or a lost terminal."""

    def end(number: int, frame: object) -> None:
        _discard_parts(folder)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    fatal = [each for each in numbers if signal.getsignal(each) == signal.SIG_DFL]
    for each in fatal:
        signal.signal(each, end)
    try:
        yield
    finally:
        _discard_parts(folder)
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


def _discard_parts(folder: Path) -> None:
    shutil.rmtree(folder / PARTS, ignore_errors=True)


def csv_lines(rows: Iterable[Iterable[object]]) -> list[bytes]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(map(_as_text, rows))
    return list(map(str.encode, lines))


def _as_text(row: Iterable[object]) -> list[object]:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return [f"'{cell}" if type(cell) is str and cell.startswith(_FORMULA_STARTS) else cell for cell in row]


def measures(summary: Summary) -> dict[str, float | None]:
    """Every figure of a run by its dotted path, as runs.csv and the estimates name them."""
    fields = msgspec.to_builtins(summary)
    del fields["seed"]
    fields["failed_checks"] = sum(not check["passed"] for check in fields.pop("checks"))
    return dict(keys.flattened(fields))


def run_rows(study: Study) -> list[dict[str, Any]]:
    """A row for each run. All have the same keys, with None for a figure that a run lacks."""
    runs = [(point, run.summary, measures(run.summary)) for point in study.points for run in point.runs]
    names = dict.fromkeys(name for _, _, figures in runs for name in figures)
    return [
        {
            "run": number,
            "seed": summary.seed,
            **{
                f"sweep.{key}" if key in names else key: each
                if isinstance(each, int | float)
                else spelled(each)
                for key, each in point.values.items()
            },
            **names,
            **figures,
        }
        for number, (point, summary, figures) in enumerate(runs, 1)
    ]


def write_runs(path: Path, study: Study) -> None:
    rows = run_rows(study)
    path.write_bytes(b"".join(csv_lines([rows[0], *(row.values() for row in rows)])))


def summary(study: Study) -> dict[str, Any]:
    summaries = [run.summary for point in study.points for run in point.runs]
    fields: dict[str, Any] = {"wapgate": __version__, "name": study.name}
    fields |= {"answer": conclusions.answer(study), "warnings": conclusions.warnings(study)}
    if len(summaries) == 1 and not study.axes:
        fields |= msgspec.to_builtins(summaries[0])
    else:
        fields |= {
            "runs": len(summaries),
            "seeds": [run.summary.seed for run in study.points[0].runs],
            "submitted": sum(each.submitted for each in summaries),
            "states": {state: sum(each.states[state] for each in summaries) for state in STATES},
            "axes": study.axes,
            "points": [{"values": point.values, "estimates": point.estimates} for point in study.points],
            "effect": study.effect,
        }
    return dict(builtins({**fields, "scenario": study.scenario}))


def summary_json(study: Study) -> bytes:
    return msgspec.json.format(msgspec.json.encode(summary(study))) + b"\n"
