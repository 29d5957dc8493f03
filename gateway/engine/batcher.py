"""Queues jobs, runs them in bounded batches, and keeps the failure of one job from the others.

A batch that nobody waits for and that sends nothing, such as acknowledgements and expiries, shares the next
commit or gets its own within `COMMIT_DELAY`.

Any exception but a refusal rolls the transaction back, and then:

    the database is failing    requests get its error, and background jobs are run again after a pause
    a job raised it            that job fails, and the others are run again
    a later phase raised it    the jobs are run again in halves, until the one that causes it fails alone

So a job may be applied again to a new transaction, and must not change what it was given. A background job
that has failed is not run again before `RETRY_DELAY`.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from msgspec import Struct
from twisted.internet import interfaces
from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from gateway.common.clock import Clock
from gateway.common.errors import Refused
from gateway.core.mailbox import Mailbox
from gateway.engine.isolation import DeadlineIsolation
from gateway.engine.transaction import NOTHING, Declared, Needs, Transaction
from gateway.store.engine import StoreError

BATCH_SIZE = 250  # The most jobs, and the most deadlines, in one batch. That is a few milliseconds' work.
COMMIT_DELAY = 0.02
RETRY_DELAY = 1.0

T = TypeVar("T")
U = TypeVar("U")

Answer = Callable[[Any], object]  # It is called once, with a result or a `Failure`.

_log = Logger()


class Job(Struct, eq=False):
    apply: Callable[[Transaction], Any]  # It raises `Refused` before it changes anything, or not at all.
    needs: Declared = NOTHING
    answer: Answer | None = None  # A background job has none.
    then: Callable[[Any], Any] | None = None
    split: Callable[[], object] | None = (
        None  # Of one that serves many: gives each a job, once it has failed.
    )
    answers_early: bool = False  # Before the commit's pushes are sent. Its `answer` must change nothing.
    result: object = None
    is_queued: bool = False
    is_suspect: bool = False  # A batch that it was in has failed.
    has_failed: bool = False  # Alone, and since the last retry.


class Phases(Protocol):
    def run(self, jobs: list[Job]) -> None: ...

    def roll_back(self) -> None: ...

    def resume(self, tx: Transaction) -> None: ...


class Batcher:
    _phases: Phases

    def __init__(self, reactor: interfaces.IReactorTime, clock: Clock) -> None:
        self._reactor = reactor
        self.failure: str | None = None  # Why nothing can be committed, until something is.
        self.commits = 0
        self.failed_jobs = 0
        self.barrier: Job | None = None  # While this job is queued, it runs first and in a batch of its own.
        self._queued: deque[Job] = deque()
        self._applied: list[Job] = []  # Since the last commit.
        self._applying: Job | None = None
        self._sizes: list[int] = []  # Of the next batches, last first, while a failure is being isolated.
        self._is_running = self._is_stopped = self._must_commit = False
        self._is_collecting = self._is_wanted = self._is_dirty = self._is_awaited = False
        self._soon: interfaces.IDelayedCall | None = None
        self._commit_timer: interfaces.IDelayedCall | None = None
        self._commit_by = 0.0  # When what has waited longest for a commit must have it, if anything waits.
        self._retry_timer: interfaces.IDelayedCall | None = None
        self._deadlines = Job(
            lambda tx: tx.queue.advance(tx.now, tx, BATCH_SIZE),
            Needs(due=True),
            split=lambda: Deferred.fromCoroutine(DeadlineIsolation(self, clock).advance_each(BATCH_SIZE)),
        )
        self._failed: list[Job] = []
        self._alarm = clock.alarm(self._handle_deadlines)

    def start(self, phases: Phases) -> None:
        self._phases, self._resume = phases, Job(phases.resume)
        cancel(self._soon)
        self._soon = self._reactor.callLater(0, self._run_batch, True)

    def stop(self) -> None:
        self._pass_barrier()
        self._is_awaited = True
        self._run_batch(must_commit=True)
        self._is_stopped = True
        self._alarm.set(None)
        for call in self._soon, self._commit_timer, self._retry_timer:
            cancel(call)

    @property
    def is_idle(self) -> bool:
        """Whether nothing is left to apply or send. Some changes may still wait for their commit."""
        return not (self._soon or self._queued or self.failure)

    @property
    def is_alone(self) -> bool:
        """Whether the job that is being applied is all that there is to do."""
        return len(self._applied) == 1 and not (self._queued or self._is_awaited)

    def run(
        self,
        apply: Callable[[Transaction], T],
        needs: Declared = NOTHING,
        then: Callable[[T], U] | None = None,
    ) -> Deferred[Any]:
        """Apply a job in the next batch, and give its result once that is durable.

        `then` makes the answer from the result. It is called between transactions, when nothing is half done.
        """
        result: Deferred[Any] = Deferred()
        self.add(Job(apply, needs, result.callback, then))
        return result

    def add(self, job: Job) -> None:
        """As `run`, for a job with its own `answer`, which spares a submission the cost of a Deferred."""
        self._queued.append(job)
        if not self._is_wanted:
            self._wake()

    def read(self, query: Callable[[], T], needs: Needs = NOTHING) -> Deferred[T]:
        """Run a query once all the jobs so far are committed."""
        return self.run(lambda _: None, needs, lambda _: query())

    def run_in_background(self, apply: Callable[[Transaction], object], needs: Declared = NOTHING) -> None:
        self.schedule(Job(apply, needs))

    def update_mailbox(self, subscriber: str, rule: Callable[[Mailbox, Transaction], object]) -> None:
        """Apply a rule to one mailbox, in the background."""
        self.schedule(Job(lambda tx: rule(tx.mailbox(subscriber), tx), Needs((subscriber,))))

    def schedule(self, job: Job, *, can_wait: bool = False) -> None:
        """Run a background job, unless it is in the queue already or has just failed.

        One that `can_wait` starts no batch of its own for `COMMIT_DELAY`, so it usually joins a request's.
        """
        if not (job.is_queued or job.has_failed):
            job.is_queued = True
            self._queued.append(job)
        if self.failure is None:
            self._commit_soon() if can_wait else self._wake()

    def collect(self, add_jobs: Callable[[], None]) -> None:
        """Call this function, and run its jobs at once, without another look at the sockets."""
        if self.barrier:  # Requests also read outside their jobs.
            self._pass_barrier()
        self._is_collecting = True
        try:
            add_jobs()
        finally:
            self._is_collecting = False
        if self._is_wanted or self._soon:
            self._run_batch()

    # What the phases call, in this order.

    def apply(self, jobs: list[Job], tx: Transaction) -> None:
        postponed = []
        for job in jobs:
            self._applying = job
            try:
                if not tx.has(job.needs):  # Its lookup has another result under the locks.
                    postponed.append(job)
                    continue
                job.result = job.apply(tx)
            except StoreError:
                raise
            except Refused as refusal:
                job.result = Failure(refusal.with_traceback(None))  # Which would hold the batch in a cycle.
            if job.answer:
                self._must_commit = True
        self._applying = None
        if postponed:
            self._applied = [job for job in self._applied if job not in postponed]
            self._requeue(postponed)

    def plan_next(self, deadline: int | None) -> None:
        self._alarm.set(None if self._deadlines.has_failed else deadline)
        if self._queued:
            self._wake()

    def delays_commit(self, tx: Transaction) -> bool:
        """Leave the commit for later, if nothing waits for it."""
        if (
            self._must_commit
            or tx.has_effects
            or tx.events
            or max(len(tx.log), len(self._applied)) >= BATCH_SIZE
        ):
            return False
        self._is_dirty = True
        self._commit_soon()
        return True

    def committed(self, *, wrote: bool) -> tuple[list[Job], list[Job]]:
        """Gives the jobs that are now to be answered: before sending, and after."""
        self._is_dirty, self._commit_by = False, 0.0
        if wrote:
            self.commits += 1
            if self.failure:
                _log.info("the database works again")
                self.failure = None
        early: list[Job] = []
        late: list[Job] = []
        for job in self._applied:
            if job.answer is not None:
                (early if job.answers_early else late).append(job)
        self._applied = []
        return early, late

    def answer(self, jobs: list[Job]) -> None:
        """Every answer is made before any is given, since a caller may go on to change things."""
        for job in jobs:
            if job.then and not isinstance(job.result, Failure):
                try:
                    job.result = job.then(job.result)
                except Exception:
                    job.result = Failure()
        _give_answers(jobs)

    # Running, and failing.

    def _wake(self) -> None:
        if self._soon or self._is_stopped:
            return
        if self._is_collecting:  # Setting a timer and cancelling it would cost a twentieth of a lone request.
            self._is_wanted = True
        else:
            self._soon = self._reactor.callLater(0, self._run_batch)

    def _commit_soon(self) -> None:
        if not self._commit_by:
            self._commit_by = self._reactor.seconds() + COMMIT_DELAY
        if not (self._commit_timer or self._is_stopped):
            self._commit_timer = self._reactor.callLater(COMMIT_DELAY, self._commit_overdue)

    def _commit_overdue(self) -> None:
        """The timer is left to run through the commits before it, so there may be nothing to do yet."""
        self._commit_timer = None
        if (self._queued or self._is_dirty) and not self.failure:
            if (left := self._commit_by - self._reactor.seconds()) > COMMIT_DELAY / 2:
                self._commit_timer = self._reactor.callLater(left, self._commit_overdue)
            else:
                self._run_batch(must_commit=True)

    def _handle_deadlines(self) -> None:
        self._requeue([self._deadlines])
        self._wake() if self._is_running else self._run_batch()

    def _pass_barrier(self) -> None:
        self._is_awaited = True
        while self.barrier and self.barrier.is_queued and not self.failure:
            self._run_batch(must_commit=True)
        self._is_awaited = False

    def _run_batch(self, must_commit: bool = False) -> None:
        if self._soon:
            cancel(self._soon)
        self._soon, self._is_wanted, self._must_commit = None, False, must_commit or bool(self._sizes)
        if self.barrier and self.barrier.is_queued:
            self._queued.remove(self.barrier)
            jobs = [self.barrier]
        else:
            size = min(len(self._queued), self._sizes.pop() if self._sizes else BATCH_SIZE)
            jobs = [self._queued.popleft() for _ in range(size)]
        for job in jobs:
            job.is_queued = False
        self._applied += jobs
        self._is_running = True
        try:
            self._phases.run(jobs)
        except Exception:
            self._fail(Failure())
        finally:
            self._is_running = False

    def _requeue(self, jobs: list[Job]) -> None:
        for job in reversed(jobs):
            if not job.is_queued:
                job.is_queued = True
                self._queued.appendleft(job)

    def _fail(self, failure: Failure) -> None:
        jobs, culprit, self._applied, self._applying = self._applied, self._applying, [], None
        self._phases.roll_back()
        self._alarm.set(None)
        if not (self._retry_timer and self._retry_timer.active()):
            self._retry_timer = self._reactor.callLater(RETRY_DELAY, self._retry)
        if culprit is None and len(jobs) == 1 and jobs[0].is_suspect:
            culprit = jobs[0]
        if not jobs or jobs == [self._resume] or getattr(failure.value, "is_outage", False):
            self._fail_all(jobs, failure)
            return
        if culprit:
            self._sizes += [before] if (before := jobs.index(culprit)) else []
            self._requeue([job for job in jobs if job is not culprit])
            self._fail_one(culprit, failure)
        else:  # Writing alone, `resume` shows first whether any batch at all can succeed.
            for job in jobs:
                job.is_suspect = True
            self._sizes += filter(None, [len(jobs) // 2, (len(jobs) + 1) // 2, 1])
            self._requeue([self._resume, *jobs])
        self._wake()

    def _fail_one(self, job: Job, failure: Failure) -> None:
        self.failed_jobs += 1
        if job.answer is None or failure.check(StoreError):  # Else whoever asked logs it.
            _log.failure("a job failed", failure)
        if job.answer:
            job.result = failure
            _give_answers([job])
            return
        if job.is_queued:  # It has scheduled itself again.
            self._queued.remove(job)
        job.is_queued, job.has_failed = False, True
        self._failed.append(job)
        if job.split:
            job.split()

    def _fail_all(self, applied: list[Job], failure: Failure) -> None:
        if not failure.check(StoreError):
            _log.failure("no batch can be committed", failure)
            failure = Failure(StoreError("the gateway cannot commit; see its log"))
        elif not self.failure:
            _log.error("{problem}", problem=failure.value)
        self.failure, self._sizes = str(failure.value), []
        self._requeue(applied)
        jobs, self._queued = self._queued, deque(job for job in self._queued if not job.answer)
        for job in jobs:
            job.result = failure
        _give_answers(jobs)

    def _retry(self) -> None:
        while self._failed:
            self._failed.pop().has_failed = False
        self._requeue([self._resume])
        self._run_batch(must_commit=True)


def cancel(call: interfaces.IDelayedCall | None) -> None:
    if call is not None and call.active():
        call.cancel()


def _give_answers(jobs: Iterable[Job]) -> None:
    for job in jobs:
        if job.answer is not None:
            try:
                job.answer(job.result)
            except Exception:
                _log.failure("giving an answer failed")
