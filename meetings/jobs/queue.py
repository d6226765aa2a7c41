"""The job queue: inserting `Job` rows, dispatching their ids to Celery, and running them under a lease.

A job may start more than once, but only the attempt that holds the lease can finish it.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import partial
from typing import Any

from celery import current_app
from django.conf import settings
from django.core.cache import cache
from django.db import DatabaseError, connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import credits
from accounts.access import Access, ActorType
from accounts.models import Member
from audinote_common.db.bulk import insert_instances
from audinote_common.db.prepared import Prepared, prepared, text_param, time_param
from audinote_common.exceptions import ServiceError
from meetings.constants import JobState
from meetings.models import IS_PENDING, Job, Meeting
from meetings.selectors.meetings import build_meeting_not_found_error

logger = logging.getLogger(__name__)

LEASE_DURATION = timedelta(seconds=30)
MAX_BACKOFF_SECONDS = 300
JOB_RETENTION = timedelta(days=30)
RUN_JOB_TASK = "meetings.tasks.run_job"
REDISPATCH_SECONDS = 10
# Set by each periodic dispatch, so that `doctor` can tell whether any worker is alive.
WORKER_HEARTBEAT_KEY = "meetings.worker-seen"


class JobQueue(StrEnum):
    """The queues. Each has its own workers, so that slow jobs never delay quick ones."""

    QUICK = "quick"
    SLOW = "slow"
    # One recording can take hours.
    AUDIO = "audio"
    # Requests to another server, which can block for minutes without using the CPU.
    NETWORK = "network"


class LeaseLostError(Exception):
    """The job was deleted, or another attempt has claimed it."""


@dataclass(frozen=True)
class JobAttempt:
    """One execution of a job. Each update applies only while the attempt holds the lease."""

    job: Job

    @property
    def meeting_id(self) -> str:
        assert self.job.meeting_id is not None
        return self.job.meeting_id

    def get_owner_access(self) -> Access:
        owner = Member.objects.filter(pk=self.job.owner_id or 0).first()
        if owner is None:
            raise build_meeting_not_found_error()
        return Access.for_owner(owner, ActorType.JOB)

    def _filter_leased(self) -> QuerySet[Job]:
        return Job.objects.filter(pk=self.job.pk, state=JobState.RUNNING, attempts=self.job.attempts)

    def renew_lease(self) -> None:
        self._filter_leased().update(due_at=timezone.now() + LEASE_DURATION)

    def report_progress(self, percent: int) -> None:
        """Save `percent`. Raise `LeaseLostError` if this attempt no longer holds the lease."""
        if not self._filter_leased().update(progress=min(percent, 99)):
            raise LeaseLostError

    def finish(self) -> None:
        """Mark the job done. Call this in the transaction that stores the result, so it is stored at most once."""
        if not self._filter_leased().update(state=JobState.DONE, progress=100):
            raise LeaseLostError

    @transaction.atomic
    def fail(self, code: str) -> None:
        if self._filter_leased().update(state=JobState.FAILED, error=code):
            credits.refund_minutes(self.job.reference)
            if on_failure := _definitions[self.job.kind].on_failure:
                on_failure(self)

    def retry(self) -> None:
        backoff = timedelta(seconds=min(2 ** (self.job.attempts - 1), MAX_BACKOFF_SECONDS))
        self._filter_leased().update(state=JobState.QUEUED, due_at=timezone.now() + backoff)


@dataclass(frozen=True)
class JobDefinition:
    # Stored as `Job.kind`.
    name: str
    # Must be idempotent. A `ServiceError` fails the job with its code; any other error is retried.
    handler: Callable[[JobAttempt], None]
    queue: JobQueue
    # None retries indefinitely.
    max_attempts: int | None = 3
    # Runs in the transaction that fails the job.
    on_failure: Callable[[JobAttempt], None] | None = None


_definitions: dict[str, JobDefinition] = {}


def register_jobs(*definitions: JobDefinition) -> None:
    _definitions.update({definition.name: definition for definition in definitions})


def dispatch_job(job_id: str, queue: str) -> None:
    """Send `job_id` to the broker, if there is one. A lost message only delays the job until the next dispatch."""
    if not settings.REDIS_URL:
        return
    try:
        # At most one message per job every REDISPATCH_SECONDS, so that redispatching doesn't flood a busy queue.
        if cache.add(f"job:{job_id}", True, REDISPATCH_SECONDS):
            current_app.send_task(RUN_JOB_TASK, (job_id,), queue=queue, retry=False, ignore_result=True)
    except Exception:
        logger.warning("Could not dispatch job %s; the periodic dispatch will retry", job_id)


def acknowledge_dispatch(job_id: str) -> None:
    """Record that the message arrived, so that a retry can be dispatched without delay."""
    if settings.REDIS_URL:
        cache.delete(f"job:{job_id}")


def enqueue_job(
    definition: JobDefinition, meeting: Meeting | None = None, *, delay: timedelta = timedelta(), **options: Any
) -> Job:
    """Insert a job, in the transaction of the change that requires it. `options` must be JSON-serializable."""
    job = Job(kind=definition.name, queue=definition.queue, options=options, due_at=timezone.now() + delay)
    if meeting:
        job.owner_id, job.meeting_id, job.deduplication_key = meeting.owner_id, meeting.pk, meeting.pk
    insert_instances(job)
    if not delay:
        transaction.on_commit(partial(dispatch_job, job.pk, definition.queue.value))
    return job


@prepared
def _prepare_queued_job_query() -> Prepared:
    queued = Job.objects.filter(deduplication_key=text_param("key"), kind=text_param("kind"), state=JobState.QUEUED)
    return Prepared(queued.values_list("pk")[:1])


def enqueue_job_once(
    definition: JobDefinition, meeting: Meeting | None = None, *, delay: timedelta = timedelta()
) -> None:
    """Insert a job, unless one of the same kind is already queued for `meeting`."""
    if not _prepare_queued_job_query().fetch_rows(kind=definition.name, key=meeting.pk if meeting else ""):
        enqueue_job(definition, meeting, delay=delay)


def refund_pending_jobs(meeting_id: str) -> None:
    for job in Job.objects.filter(IS_PENDING, meeting_id=meeting_id).select_for_update():
        credits.refund_minutes(job.reference)


@contextmanager
def _keep_lease_alive(attempt: JobAttempt) -> Iterator[None]:
    stopped = threading.Event()

    def renew_until_stopped() -> None:
        while not stopped.wait(LEASE_DURATION.total_seconds() / 4):
            with suppress(DatabaseError):
                attempt.renew_lease()
            connection.close()

    threading.Thread(target=renew_until_stopped, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _claim_job(job_id: str) -> JobAttempt | None:
    """Acquire the lease with a compare-and-swap on `attempts`. Return None if the job isn't due or is taken."""
    now = timezone.now()
    due = Job.objects.filter(IS_PENDING, pk=job_id, due_at__lte=now)
    if (job := due.first()) is None:
        return None
    unclaimed = due.filter(attempts=job.attempts)
    job.attempts += 1
    is_claimed = unclaimed.update(state=JobState.RUNNING, attempts=job.attempts, due_at=now + LEASE_DURATION)
    return JobAttempt(job) if is_claimed else None


def run_job(job_id: str) -> None:
    if (attempt := _claim_job(job_id)) is None:
        return
    definition = _definitions[attempt.job.kind]
    remaining_attempts = 1 if definition.max_attempts is None else definition.max_attempts - attempt.job.attempts
    if remaining_attempts < 0:
        # The worker process died during the last permitted attempt.
        attempt.fail("operation_unavailable")
        return
    try:
        with _keep_lease_alive(attempt), suppress(LeaseLostError):
            definition.handler(attempt)
            # If the handler has already called `finish`, this raises LeaseLostError, which is ignored.
            attempt.finish()
    except ServiceError as error:
        attempt.fail(error.code)
    except Exception:
        logger.exception("Job %s (%s) failed on attempt %d", job_id, definition.name, attempt.job.attempts)
        if remaining_attempts:
            attempt.retry()
        else:
            attempt.fail("operation_unavailable")


@prepared
def _prepare_due_jobs_query() -> Prepared:
    jobs = Job.objects.filter(IS_PENDING, queue=text_param("queue"), due_at__lte=time_param("now"))
    return Prepared(jobs.order_by("due_at").values_list("pk")[:100])


def list_due_job_ids(queue: JobQueue) -> list[str]:
    """Return the queued jobs that are due, and the running jobs whose lease has expired."""
    return _prepare_due_jobs_query().fetch_column(queue=queue.value, now=timezone.now())


def release_leases() -> None:
    """Requeue all running jobs. Only a sole worker may call this, at start-up."""
    Job.objects.filter(state=JobState.RUNNING).update(state=JobState.QUEUED, due_at=timezone.now())


def delete_expired_jobs() -> None:
    Job.objects.exclude(IS_PENDING).filter(created_at__lt=timezone.now() - JOB_RETENTION).delete()
