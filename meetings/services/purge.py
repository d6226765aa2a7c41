"""Purging: deleting a hidden meeting's rows and files, then scrubbing leftover copies from the SQLite file."""

import subprocess
import sys
import time
from datetime import timedelta

from django.db import OperationalError, connection, transaction
from django.db.models import CASCADE, ManyToOneRel
from django.utils import timezone

from audinote_common.db import sqlite_scrub
from audinote_common.exceptions import ServiceError
from meetings.constants import HIDDEN_STATUSES, JobState, Status
from meetings.jobs import queue
from meetings.jobs.queue import JobAttempt, JobDefinition, JobQueue
from meetings.models import Job, Meeting
from meetings.signals import meeting_purge_started

# The time that an import or a deletion has to finish before a job purges its hidden meeting.
PURGE_GRACE_PERIOD = timedelta(seconds=30)
# Deletions within this interval share one scrub.
SCRUB_DELAY = timedelta(seconds=3)
DELETE_BATCH_ROWS = 5_000
# SQLite's write lock has no queue: a waiting writer polls, so it needs an interval between our transactions.
WRITE_PAUSE_SECONDS = 0.03


def schedule_purge(meeting: Meeting) -> None:
    """Enqueue a purge that runs if `meeting` is still hidden after the grace period, or restart that period."""
    queued = Job.objects.filter(meeting=meeting, kind=PURGE_JOB.name, state=JobState.QUEUED)
    if not queued.update(due_at=timezone.now() + PURGE_GRACE_PERIOD):
        queue.enqueue_job(PURGE_JOB, meeting, delay=PURGE_GRACE_PERIOD)


def cancel_purge(meeting_id: str) -> None:
    Job.objects.filter(meeting_id=meeting_id, kind=PURGE_JOB.name).delete()


def _delete_in_batches(meeting: Meeting) -> None:
    """Delete all but the last batch of each cascading table's rows, one short transaction per batch."""
    for relation in Meeting._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel) and relation.on_delete is CASCADE and relation.related_model is not Job:
            rows = relation.field.model._base_manager.filter(**{relation.field.name: meeting})
            while len(batch := list(rows.values_list("pk", flat=True)[:DELETE_BATCH_ROWS])) == DELETE_BATCH_ROWS:
                rows.filter(pk__in=batch).delete()
                time.sleep(WRITE_PAUSE_SECONDS)


def purge_meeting(meeting_id: str) -> None:
    """Delete the meeting's files and rows, and refund its jobs. Do nothing unless its status is hidden."""
    # Changing the status stops a slow import from publishing the meeting during the purge.
    hidden = Meeting.objects.filter(pk=meeting_id, status__in=HIDDEN_STATUSES)
    hidden.filter(status=Status.IMPORTING).update(status=Status.DELETING)
    if (meeting := hidden.first()) is None:
        return
    meeting_purge_started.send(Meeting, meeting=meeting)
    if meeting.turn_count > DELETE_BATCH_ROWS:
        _delete_in_batches(meeting)
    with transaction.atomic():
        queue.refund_pending_jobs(meeting_id)
        meeting.delete()
        schedule_scrub()


def schedule_scrub(**kwargs: object) -> None:
    if connection.vendor == "sqlite":
        queue.enqueue_job_once(SCRUB_JOB, delay=SCRUB_DELAY)


def run_pending_scrubs() -> None:
    """Run the queued scrubs now. A command calls this, because no worker may be running."""
    queued = Job.objects.filter(kind=SCRUB_JOB.name, state=JobState.QUEUED)
    queued.update(due_at=timezone.now())
    job_ids = list(queued.values_list("pk", flat=True))
    for job_id in job_ids:
        queue.run_job(job_id)
    if queued.filter(pk__in=job_ids).exists():
        message = "The rows are deleted, but copies may remain in the database file. Run `audinote jobs --wait`."
        raise ServiceError("cleanup_failed", message)


def run_scrub_job(attempt: JobAttempt) -> None:
    """Run `sqlite_scrub` in a child process, which protects this process's POSIX locks."""
    if connection.vendor != "sqlite":
        return
    command = [sys.executable, "-I", "-S", sqlite_scrub.__file__, connection.settings_dict["NAME"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OperationalError(f"The scrub exited with status {result.returncode}: {result.stderr.strip()}")


PURGE_JOB = JobDefinition(
    "removal", lambda attempt: purge_meeting(attempt.meeting_id), JobQueue.QUICK, max_attempts=None
)
SCRUB_JOB = JobDefinition("scrub", run_scrub_job, JobQueue.QUICK, max_attempts=None)
