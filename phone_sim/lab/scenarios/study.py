"""Carrying out a plan: the parts of its runs on all cores, their estimates, and its files.

A task is one part of one run. Every way of doing the tasks gives their results in order, and from there on
all is the same, so nothing that is written depends on which way it was.
"""

import importlib
import itertools
import tempfile
from collections import deque
from collections.abc import Generator, Iterator
from concurrent import futures
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from phone_sim.lab.scenarios import estimates, figures, files, merging, parts
from phone_sim.lab.scenarios.figures import PartResult
from phone_sim.lab.scenarios.parts import Part
from phone_sim.lab.scenarios.plan import Plan
from phone_sim.lab.scenarios.prepared import Prepared
from phone_sim.lab.scenarios.results import Point, Run, Study
from phone_sim.lab.scenarios.simulation import simulate
from phone_sim.lab.scenarios.workers import Progress, Workers, can_fork

_LOAD_OF_STARTING = 100  # What any task costs, as `Part.load` counts.
_WORTH_FORKING, _WORTH_SPAWNING = 1000, 5000  # With less load than that, processes would gain no time.


class _Task(NamedTuple):
    part: Part
    seed: int
    paths: dict[str, Path]  # The files to write, by their usual names.


class _PlannedRun(NamedTuple):
    prepared: Prepared
    seed: int
    paths: dict[str, Path]
    tasks: list[_Task]


def conduct(
    plan: Plan,
    folder: Path | None,
    jobs: int = 1,
    progress: Progress = lambda _: None,
    executor: futures.Executor | None = None,
) -> Study:
    """The result is the same for any number of `jobs`, and on any `executor`, which takes their place."""
    with ExitStack() as stack:
        if folder:
            files.prepare(folder)
            stack.enter_context(files.discarding_parts(folder))
        planned = list(_planned_runs(plan, folder))
        tasks = [task for run in planned for task in run.tasks]
        meter = _Meter(tasks, progress)
        least = _WORTH_FORKING if can_fork() else _WORTH_SPAWNING
        if executor:
            results: Iterator[PartResult] = stack.enter_context(closing(_on(executor, tasks)))
        elif min(jobs, len(tasks)) > 1 and meter.load >= least:
            results = stack.enter_context(Workers(min(jobs, len(tasks)), _do, tasks)).results(meter.note)
            if folder and plan.first.output.report:
                importlib.import_module("phone_sim.lab.report")  # This process has nothing else to do yet.
        else:
            results = (_do(task, partial(meter.note, number)) for number, task in enumerate(tasks))
        runs = [_finish(run, results, is_first=run is planned[0]) for run in planned]
    points = []
    for index, point in enumerate(plan.points):
        own = runs[index * len(plan.seeds) : (index + 1) * len(plan.seeds)]
        points.append(Point(point.values, own, estimates.over_seeds(own)))
    effect = estimates.effect(plan.axes, points)
    study = Study(
        plan.name,
        plan.first.description,
        plan.tables,
        plan.axes,
        points,
        effect,
        plan.families,
        _has_only_bursts(plan),
        plan.cautions,
    )
    if folder:
        (folder / files.SUMMARY).write_bytes(files.summary_json(study))
        files.write_runs(folder / files.RUNS, study)
        if plan.first.output.report:
            from phone_sim.lab.report import render  # The plotting library takes a second to import.

            (folder / files.REPORT).write_text(render(study), encoding="utf-8")
    return study


def _has_only_bursts(plan: Plan) -> bool:
    return all(each.instants and not each.period for point in plan.points for each in point.scenario.traffic)


def _planned_runs(plan: Plan, folder: Path | None) -> Iterator[_PlannedRun]:
    numbers = itertools.count(1)
    for point in plan.points:
        divided, output = parts.divide(point.prepared), point.scenario.output
        wanted = {
            files.TRACE: output.trace,
            files.PCAP: output.pcap,
            files.NOTIFICATIONS: output.notifications,
        }
        for seed, number in zip(plan.seeds, numbers, strict=False):
            paths = {}
            if folder and (output.every_run or number == 1):
                place = files.run_folder(folder, number) if output.every_run else folder
                place.mkdir(parents=True, exist_ok=True)
                paths = {name: place / name for name, is_wanted in wanted.items() if is_wanted}
            tasks = [_Task(part, seed, paths) for part in divided]
            if folder and paths and len(divided) > 1:
                (shares := folder / files.PARTS).mkdir(exist_ok=True)
                tasks = [
                    _Task(part, seed, {name: shares / f"{number}{part.letter}-{name}" for name in paths})
                    for part in divided
                ]
            yield _PlannedRun(point.prepared, seed, paths, tasks)


def _do(task: _Task, progress: Progress) -> PartResult:
    return simulate(*task, progress)


def _finish(planned: _PlannedRun, results: Iterator[PartResult], *, is_first: bool) -> Run:
    run = figures.combine(planned.prepared, planned.seed, [next(results) for _ in planned.tasks])
    if len(planned.tasks) > 1:
        for name, path in planned.paths.items():
            merging.merge_files([task.paths[name] for task in planned.tasks], path, files.HEADERS[name])
    return run if is_first else structs.replace(run, events=None)


class _Meter:
    """Turns the progress of each task into that of them all."""

    def __init__(self, tasks: list[_Task], progress: Progress) -> None:
        self._loads = [round(task.part.load) + _LOAD_OF_STARTING for task in tasks]
        self._done, self._all_done, self._progress = [0] * len(tasks), 0, progress
        self.load = sum(self._loads)

    def note(self, task: int, share: float) -> None:
        done = round(min(share, 1) * self._loads[task])
        self._all_done += done - self._done[task]
        self._done[task] = done
        self._progress(self._all_done / self.load)


def _on(executor: futures.Executor, tasks: list[_Task]) -> Generator[PartResult, None, None]:
    """Its workers need not share this machine's disk, so they send their files back."""
    waiting = deque(  # Each task's files leave memory once they are written.
        executor.submit(_do_elsewhere, task.part, task.seed, list(task.paths)) for task in tasks
    )
    try:
        for task in tasks:
            result, written = waiting.popleft().result()
            for name, path in task.paths.items():
                path.write_bytes(written.pop(name))
            yield result
    finally:
        for future in waiting:
            future.cancel()


def _do_elsewhere(part: Part, seed: int, names: list[str]) -> tuple[PartResult, dict[str, bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in names}
        result = simulate(part, seed, paths, lambda _: None)
        return result, {name: path.read_bytes() for name, path in paths.items()}
