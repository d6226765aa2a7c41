"""The job queue: leases, retries and failures."""

from datetime import timedelta
from functools import partial

import pytest
from django.db import transaction
from django.utils import timezone

from audinote_common.exceptions import ServiceError
from meetings.jobs.queue import JobDefinition, JobQueue, enqueue_job, list_due_job_ids, register_jobs, run_job
from meetings.models import Folder, Job
from tests.support.concurrency import run_concurrently
from tests.support.library import run_jobs


@pytest.fixture
def enqueue_test_job(transactional_db):
    """A function that registers `handler` as a job definition and enqueues one job."""

    def enqueue(handler, **options):
        definition = JobDefinition("test", handler, JobQueue.SLOW, **options)
        register_jobs(definition)
        return enqueue_job(definition)

    return enqueue


def get_job_state():
    return Job.objects.values_list("state", "attempts", "error").get()


def test_concurrent_workers_run_a_job_once(enqueue_test_job):
    attempts = []
    run_concurrently(*[partial(run_job, enqueue_test_job(attempts.append).pk)] * 5)
    assert (len(attempts), get_job_state()) == (1, ("done", 1, ""))


def test_job_is_due_only_in_its_own_queue(enqueue_test_job):
    job = enqueue_test_job(print)
    assert (list_due_job_ids(JobQueue.SLOW), list_due_job_ids(JobQueue.QUICK)) == ([job.pk], [])


def test_exception_is_retried_with_backoff_until_max_attempts(enqueue_test_job):
    run_job(enqueue_test_job(lambda attempt: 1 / 0).pk)
    assert (get_job_state(), list_due_job_ids(JobQueue.SLOW)) == (("queued", 1, ""), [])
    run_jobs()
    assert get_job_state() == ("failed", 3, "operation_unavailable")


def test_job_without_max_attempts_is_retried_until_it_succeeds(enqueue_test_job):
    enqueue_test_job(lambda attempt: 1 / (attempt.job.attempts // 8), max_attempts=None)
    run_jobs()
    assert get_job_state() == ("done", 8, "")


def test_service_error_fails_the_job_without_a_retry(enqueue_test_job):
    def handle_job(attempt):
        raise ServiceError("no_transcript", "None.")

    run_job(enqueue_test_job(handle_job).pk)
    assert get_job_state() == ("failed", 1, "no_transcript")


def test_expired_lease_on_the_last_attempt_fails_the_job(enqueue_test_job):
    attempts = []
    enqueue_test_job(attempts.append)
    Job.objects.update(state="running", attempts=3)
    run_jobs()
    assert (attempts, get_job_state()[0]) == ([], "failed")


def test_attempt_that_lost_its_lease_commits_nothing(enqueue_test_job, owner):
    def handle_job(attempt):
        if attempt.job.attempts == 1:
            assert list_due_job_ids(JobQueue.SLOW) == []
            Job.objects.update(due_at=timezone.now() - timedelta(seconds=1))
            run_job(attempt.job.pk)
        with transaction.atomic():
            Folder.objects.create(owner=owner, name=f"Attempt {attempt.job.attempts}")
            attempt.finish()

    run_job(enqueue_test_job(handle_job).pk)
    assert (Folder.objects.get().name, get_job_state()) == ("Attempt 2", ("done", 2, ""))
