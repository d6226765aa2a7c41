"""Storing recordings, and enqueueing, cancelling and retrying their transcription."""

import math

from django.db import transaction
from django.utils.translation import gettext_noop

from accounts import credits
from accounts.access import Access, Level
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.jobs.queue import enqueue_job
from meetings.models import IS_PENDING, Job, Meeting
from meetings.recordings.backends.base import require_speech_engine
from meetings.recordings.constants import AUDIO_TRANSCRIPT_TYPE, NOT_TRANSCRIBED_CODE
from meetings.recordings.models import Recording
from meetings.recordings.probe import ProbeResult, probe_recording
from meetings.recordings.selectors import find_recording
from meetings.recordings.storage import SpoolFile
from meetings.recordings.transcription import TRANSCRIPTION_JOB
from meetings.selectors.meetings import get_meeting
from meetings.services.changes import lock_meeting, record_related_change
from meetings.transcripts.parsers.normalization import normalize_language_code


def require_no_transcript(meeting: Meeting) -> None:
    if meeting.status == Status.PROCESSING:
        message = gettext_noop("The meeting's recording is being transcribed. Wait until that ends.")
        raise ServiceError("meeting_busy", message)
    if meeting.turn_count:
        raise ServiceError("conflict", gettext_noop("The meeting already has a transcript."))


def validate_language_code(code: str) -> None:
    if normalize_language_code(code) != code:
        message = gettext_noop("Give the language as a code, such as en, th or pt-BR.")
        raise ServiceError("invalid_arguments", message, "language")


def store_recording(meeting: Meeting, spool: SpoolFile, probe: ProbeResult, *, transcribe: bool) -> None:
    """Move `spool` to the locked `meeting`. Call this last in the transaction: the move can't be rolled back."""
    recording = Recording(meeting=meeting, digest=spool.digest, size=spool.size, **probe._asdict())
    if transcribe:
        _enqueue_transcription(meeting, recording)
    else:
        if not meeting.turn_count:
            meeting.status, recording.error = Status.FAILED, NOT_TRANSCRIBED_CODE
            meeting.save(update_fields=["status"])
        recording.save()
        record_related_change(pk=meeting.pk)
    spool.move_to(recording.path)


def _enqueue_transcription(meeting: Meeting, recording: Recording) -> None:
    """Enqueue the job and charge its minutes. The caller has locked the owner's library, then `meeting`."""
    assert recording.duration_ms is not None
    require_no_transcript(meeting)
    job = enqueue_job(TRANSCRIPTION_JOB, meeting)
    credits.charge_minutes(meeting.owner_id, math.ceil(recording.duration_ms / 60_000), job.reference)
    meeting.status, meeting.transcript_type = Status.PROCESSING, AUDIO_TRANSCRIPT_TYPE
    meeting.duration_ms, recording.error = recording.duration_ms, ""
    meeting.save(update_fields=["status", "transcript_type", "duration_ms", "language"])
    recording.save()


def cancel_transcription(meeting_id: str) -> None:
    """Refund and delete a pending job, so that a running attempt loses its lease. The meeting must be locked."""
    for job in Job.objects.filter(IS_PENDING, meeting_id=meeting_id, kind=TRANSCRIPTION_JOB.name).select_for_update():
        credits.refund_minutes(job.reference)
        job.delete()


def retry_transcription(access: Access, meeting_id: str, language: str = "") -> Meeting:
    """Enqueue a transcription that resumes the failed one, or that starts over if `language` is different."""
    validate_language_code(language)
    access.require_upload()
    require_no_transcript(get_meeting(access, meeting_id))
    if (recording := find_recording(meeting_id)) is None:
        raise ServiceError("conflict", gettext_noop("The meeting has no recording to transcribe."))
    require_speech_engine()
    if recording.duration_ms is None:
        recording.duration_ms = probe_recording(recording.path, measure=True).duration_ms
    with transaction.atomic():
        # The upload permission authorizes this write, whatever the access level.
        meeting = lock_meeting(access, meeting_id, Level.READ)
        if language and language != meeting.language:
            meeting.language = language
            recording.parts.all().delete()
        _enqueue_transcription(meeting, recording)
    return meeting
