"""Background jobs that generate and refresh summaries."""

import math
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from accounts import credits
from accounts.access import Level
from audinote_common.exceptions import ServiceError
from meetings.jobs.queue import JobAttempt, JobDefinition, JobQueue, enqueue_job_once
from meetings.models import Job, Meeting
from meetings.selectors.meetings import get_meeting, read_meeting
from meetings.services.changes import invalidate_index, lock_meeting
from meetings.summaries import selectors
from meetings.summaries.backends.extractive import extract_summary
from meetings.summaries.backends.llm import PromptContext, generate_summary
from meetings.summaries.constants import BUILT_IN_ENGINE, SUMMARY_JOB_KIND
from meetings.summaries.corrections import apply_corrections, prune_built_in_summary
from meetings.summaries.todos import sync_assignee_names
from meetings.summaries.versions import create_summary_version
from meetings.text import truncate_text
from meetings.transcripts.selectors import get_speaker_names, list_labelled_turns, list_named_turns

# A model's summary costs a tenth of the meeting's minutes.
MS_PER_CREDIT = 10 * 60_000
# Debounces consecutive edits, such as naming each speaker, into one refresh.
REFRESH_DELAY = timedelta(seconds=2)


def charge_summary_job(meeting: Meeting, job: Job) -> None:
    credits.charge_minutes(meeting.owner_id, max(1, math.ceil(meeting.duration_ms / MS_PER_CREDIT)), job.reference)


def build_no_model_error(advice: str, field: str | None = None) -> ServiceError:
    return ServiceError("engine_missing", f"This server has no language model, {advice}", field)


def find_cancellation_error(job: Job, meeting: Meeting) -> ServiceError | None:
    """Return the error that should stop a language model's `job`, or None if the job may continue."""
    if not selectors.has_language_model():
        return build_no_model_error("so this job can't run.")
    if meeting.private and not job.options["may_be_private"]:
        return ServiceError("forbidden", "The meeting has been made private.")
    if job.options["automatic"] and not selectors.get_summary_preference(meeting.owner_id).automatic:
        return ServiceError("forbidden", "Automatic summaries have been turned off.")
    if selectors.find_written_summary_id(meeting.pk) != job.options["replaces"]:
        return ServiceError("conflict", "The meeting has a newer summary.")
    return None


def handle_transcript_changed(meeting: Meeting, removed_phrase: str | None = None, **kwargs: object) -> None:
    """Update summaries and to-dos after a correction, or after a speaker's rename if `removed_phrase` is None."""
    if removed_phrase is None:
        sync_assignee_names(meeting.pk)
        prune_built_in_summary(meeting, names=get_speaker_names(meeting.pk))
    else:
        apply_corrections(meeting)
        prune_built_in_summary(meeting, [removed_phrase])
    enqueue_job_once(REFRESH_JOB, meeting, delay=REFRESH_DELAY)


def _run_built_in_summary(attempt: JobAttempt) -> None:
    access = attempt.get_owner_access()
    revision = read_meeting(access, attempt.meeting_id, "revision")["revision"]
    fields = extract_summary(list_named_turns(attempt.meeting_id))._asdict()
    with transaction.atomic():
        meeting = lock_meeting(access, attempt.meeting_id, Level.WRITE, trashed=True)
        attempt.finish()
        # Updating in place keeps the id, so the built-in summary never supersedes a written one.
        if not meeting.summaries.filter(engine=BUILT_IN_ENGINE).update(**fields) and not meeting.summaries.exists():
            meeting.summaries.create(engine=BUILT_IN_ENGINE, **fields)
        if meeting.revision != revision:
            removed_phrases = meeting.corrections.values_list("find", flat=True)
            prune_built_in_summary(meeting, removed_phrases, get_speaker_names(meeting.pk))
            enqueue_job_once(REFRESH_JOB, meeting)


def _run_model_summary(attempt: JobAttempt) -> None:
    access, job = attempt.get_owner_access(), attempt.job

    def require_not_cancelled(meeting: Meeting) -> Meeting:
        if error := find_cancellation_error(job, meeting):
            raise error
        return meeting

    def report_progress(percent: int) -> None:
        require_not_cancelled(get_meeting(access, attempt.meeting_id, trashed=True))
        attempt.report_progress(percent)

    with transaction.atomic():
        meeting = require_not_cancelled(lock_meeting(access, attempt.meeting_id, Level.WRITE, trashed=True))
        if job.options["automatic"]:
            charge_summary_job(meeting, job)
    template = selectors.get_summary_template(access.owner_id, job.options["template_id"])
    context = PromptContext(template.instructions, meeting.recorded_at.astimezone(access.zone).date(), meeting.language)
    read_at = timezone.now()
    draft = generate_summary(list_labelled_turns(meeting.pk), get_speaker_names(meeting.pk), context, report_progress)
    engine = truncate_text(f"model:{settings.AUDINOTE_LLM_MODEL}", 200)
    with transaction.atomic():
        meeting = require_not_cancelled(lock_meeting(access, attempt.meeting_id, Level.WRITE, trashed=True))
        attempt.finish()
        create_summary_version(meeting, draft, engine, template.name, read_at)


def _run_summary(attempt: JobAttempt) -> None:
    (_run_model_summary if attempt.job.options else _run_built_in_summary)(attempt)


@transaction.atomic
def _update_wording(attempt: JobAttempt) -> None:
    meeting = lock_meeting(attempt.get_owner_access(), attempt.meeting_id, Level.WRITE, trashed=True)
    apply_corrections(meeting, touch=False)
    invalidate_index(meeting)


# Migration 0003 queues it by name, for meetings that were corrected under version 0.2.0 or earlier.
UPDATE_WORDING_JOB = JobDefinition("summary_wording", _update_wording, JobQueue.QUICK, max_attempts=None)
# Both engines share a kind, so that callers poll one `job`. `services` puts a model's job on the network queue.
SUMMARY_JOB = JobDefinition(SUMMARY_JOB_KIND, _run_summary, JobQueue.QUICK)
REFRESH_JOB = JobDefinition("summary_refresh", _run_built_in_summary, JobQueue.QUICK)
