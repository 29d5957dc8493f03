"""Processes that take tasks one at a time, and say how far they have got.

The pools of `multiprocessing` would import the caller's main module again, which a notebook lacks and a
script may not guard. They also cannot stop a task that has begun.
"""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, Generic, NoReturn, Self, TypeVar

from phone_sim.errors import PhoneError

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[float], object]  # Told what share of the work is done.

_PROGRESS_EVERY = 0.1  # Seconds.
_KILLED = "a run's process was killed, perhaps for memory; try fewer --jobs"
_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(Generic[T, R]):
    """Entering it starts the first tasks. Leaving it ends the processes, whatever they are doing."""

    def __init__(self, count: int, function: Callable[[T, Progress], R], tasks: Iterable[T]) -> None:
        self._count, self._function, self._tasks = count, function, enumerate(tasks)
        self._pids: list[int] = []
        self._connections: list[Connection] = []
        self._busy: dict[Any, int] = {}  # The number of its task, by connection.

    def __enter__(self) -> Self:
        try:
            for _ in range(self._count):
                self._start_process()
            for connection in self._connections:
                self._give_task(connection)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for pid in self._pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in self._pids:
            with suppress(ChildProcessError):  # The caller may be ignoring SIGCHLD.
                os.waitpid(pid, 0)
        for connection in self._connections:
            connection.close()

    def results(self, progress: Callable[[int, float], object]) -> Iterator[R]:
        """In the order of the tasks. `progress` is told a task's number and what share of it is done."""
        finished: dict[int, R] = {}
        wanted = 0
        while self._busy:
            for connection in wait(self._busy):
                assert isinstance(connection, Connection)
                try:
                    kind, value = connection.recv()
                except (EOFError, OSError):
                    raise PhoneError(_KILLED) from None
                if kind == "error":
                    raise value
                progress(self._busy[connection], value if kind == "progress" else 1)
                if kind == "result":
                    finished[self._busy.pop(connection)] = value
                    self._give_task(connection)
            while wanted in finished:
                yield finished.pop(wanted)
                wanted += 1

    def _give_task(self, connection: Connection) -> None:
        if task := next(self._tasks, None):
            self._busy[connection] = task[0]
            try:
                connection.send((self._function, task[1]))
            except OSError:
                raise PhoneError(_KILLED) from None

    def _start_process(self) -> None:
        ours, theirs = Pipe()
        self._connections.append(ours)
        _flush_output()
        # The process inherits the mask, so Ctrl-C is for this one alone to handle.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            if can_fork():
                if not (pid := os.fork()):
                    serve(theirs.fileno(), inherited=self._connections)
            else:
                os.set_inheritable(theirs.fileno(), True)
                command = [sys.executable, "-c", _MAIN, str(theirs.fileno()), *map(str, sys.path)]
                pid = os.posix_spawn(sys.executable, command, os.environ)
            self._pids.append(pid)
        except OSError as error:
            raise PhoneError(f"cannot start a process: {error.strerror}; try fewer --jobs") from None
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def can_fork() -> bool:
    """Forking spares half a second of imports, but would copy the locks that other threads hold."""
    return sys.platform == "linux" and len(list(Path("/proc/self/task").glob("*"))) == 1


def serve(descriptor: int, inherited: Iterable[Connection] = ()) -> NoReturn:
    """Do tasks until the other end has gone."""
    try:
        for each in inherited:
            each.close()
        connection = Connection(descriptor)
        while True:
            _do_task(connection)
    finally:
        os._exit(0)  # A forked process must not return into its parent's code.


def _do_task(connection: Connection) -> None:
    told_at = time.monotonic()

    def progress(share: float) -> None:
        nonlocal told_at
        if (now := time.monotonic()) > told_at + _PROGRESS_EVERY:
            told_at = now
            connection.send(("progress", share))

    try:
        function, task = connection.recv()
        answer = "result", function(task, progress)
    except Exception as error:
        error.add_note(f"In the run's process:\n{traceback.format_exc()}")
        answer = "error", error
    _flush_output()
    connection.send(answer)


def _flush_output() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
