"""Running a scenario from Python."""

import os
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from numbers import Integral
from pathlib import Path
from typing import Any

import attrs

from gateway.common.errors import Invalid
from phone_sim.lab.scenarios import files, keys, plan, spelling, study, workers

__all__ = ["Invalid", "Result", "run"]


@attrs.frozen(repr=False)
class Result:
    summary: dict[str, Any]  # As in summary.json.
    runs: list[dict[str, Any]]  # As in runs.csv.

    def __repr__(self) -> str:
        return f"<Result: {self.summary['answer']}>"


def run(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | None = None,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    once: bool = False,
) -> Result:
    """Run a built-in scenario, a file, or a mapping of the same shape, as `phone-sim run` would.

    `set` and `sweep` are by dotted key, and `once` ignores the scenario's own sweep. Files are written only
    if `out` names a folder. The work goes to `executor`, or else to `jobs` processes, by default one for each
    core. Without an `executor`, a policy that is given as a class runs in this process.

    A mistake in the scenario raises `Invalid` before anything runs.
    """
    if jobs is not None and (not isinstance(jobs, Integral) or jobs < 1):
        raise Invalid("jobs: must be a whole number, at least 1; leave it out for all cores")
    sets = list(keys.flattened(spelling.plain(set or {})))
    if seeds is not None:
        sets.append(("sweep.seeds", spelling.plain(seeds)))
    sweeps = list(keys.flattened(spelling.plain(sweep or {})))
    if isinstance(scenario, Mapping):
        planned = plan.from_tables("scenario", spelling.plain(scenario), Path(), sets, sweeps, once=once)
    else:
        planned = plan.from_file(os.fspath(scenario), sets, sweeps, once=once)
    for caution in planned.cautions:
        warnings.warn(caution, stacklevel=2)
    if any(isinstance(point.scenario.gateway.policy, type) for point in planned.points):
        jobs = 1  # Another process may have no way to import it, and its caller may be watching it.
    folder = None if out is None else Path(out)
    result = study.conduct(planned, folder, jobs or workers.cores(), executor=executor)
    return Result(files.summary(result), files.run_rows(result))
