"""Celery tasks. Their names are stored in broker messages, so they must not change."""

from datetime import timedelta

from celery import shared_task
from django.conf import settings
from django.core.cache import cache
from django.core.signing import Signer

from audinote_common.periodic import periodic_task
from meetings.jobs import queue
from meetings.services import deletion


@shared_task(name=queue.RUN_JOB_TASK)
def run_job_task(job_id: str) -> None:
    queue.acknowledge_dispatch(job_id)
    queue.run_job(job_id)


@periodic_task(timedelta(seconds=2), name="meetings.tasks.sweep")
def dispatch_due_jobs() -> None:
    """Dispatch delayed jobs that are now due, and those whose worker died or whose message was lost."""
    if settings.REDIS_URL:
        # Signed, so that `doctor` can also tell whether the worker shares its secret key.
        cache.set(queue.WORKER_HEARTBEAT_KEY, Signer().sign("worker"), 30)
        for job_queue in queue.JobQueue:
            for job_id in queue.list_due_job_ids(job_queue):
                queue.dispatch_job(job_id, job_queue.value)


@periodic_task(timedelta(hours=1), name="meetings.tasks.tidy")
def delete_expired_records() -> None:
    queue.delete_expired_jobs()
    deletion.delete_expired_trash()
