"""The embedded worker, which runs the Celery tasks without a broker by polling the job table."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from celery import Celery
from django.conf import settings
from django.db import close_old_connections
from filelock import FileLock

from audinote_common.periodic import BEAT_SCHEDULE
from meetings.jobs.queue import RUN_JOB_TASK, JobQueue, list_due_job_ids, release_leases

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1


def _run_forever(step: Callable[[], bool], interval_seconds: float) -> None:
    """Call `step` repeatedly, sleeping `interval_seconds` whenever it returns False."""
    while True:
        try:
            if step():
                continue
        except Exception:
            logger.exception("A worker loop raised an exception; retrying in 1 second")
            time.sleep(1)
        finally:
            close_old_connections()
        time.sleep(interval_seconds)


def _run_next_job(app: Celery, queue: JobQueue) -> bool:
    job_ids = list_due_job_ids(queue)
    if job_ids:
        app.tasks[RUN_JOB_TASK].apply((job_ids[0],), throw=True)
    return bool(job_ids)


def _run_periodic_task(app: Celery, task_name: str) -> bool:
    app.tasks[task_name].apply(throw=True)
    return False


def run_embedded_worker(app: Celery) -> None:
    """Acquire the data directory's worker lock, then run jobs and periodic tasks until the process exits."""
    with FileLock(settings.AUDINOTE_HOME / "worker.lock"):
        release_leases()
        app.loader.import_default_modules()
        loops = [(partial(_run_next_job, app, queue), POLL_SECONDS) for queue in JobQueue]
        for entry in BEAT_SCHEDULE.values():
            loops.append((partial(_run_periodic_task, app, entry["task"]), entry["schedule"]))
        for step, interval_seconds in loops:
            threading.Thread(target=_run_forever, args=(step, interval_seconds), daemon=True).start()
        threading.Event().wait()
