"""Reading recordings. For a function that takes no `access`, the caller has checked that the meeting is visible."""

from typing import NamedTuple

from django.utils.translation import gettext_noop

from accounts.access import Access
from audinote_common.db.prepared import Prepared, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.models import IS_PENDING, Job, Meeting
from meetings.recordings.constants import FAILURE_MESSAGES, NOT_TRANSCRIBED_CODE, TRANSCRIPTION_JOB_KIND
from meetings.recordings.models import Recording
from meetings.recordings.storage import SpoolFile


class TranscriptionProgress(NamedTuple):
    percent: int
    # The `code` and `message` of a failed transcription.
    error: dict[str, str] | None = None


@prepared
def _prepare_recording_query() -> Prepared:
    return Prepared(Recording.objects.filter(meeting_id=text_param("id")))


def find_recording(meeting_id: str) -> Recording | None:
    return next(iter(_prepare_recording_query().fetch_instances(id=meeting_id)), None)


def find_visible_recording(access: Access, meeting_id: str) -> Recording | None:
    meetings = Meeting.objects.visible_to(access, trashed=True).filter(pk=meeting_id)
    return Recording.objects.filter(meeting__in=meetings).select_related("meeting").first()


def has_same_recording(meeting_id: str, spool: SpoolFile) -> bool:
    """Return whether the meeting's recording has `spool`'s digest. Raise `conflict` if it has a different one."""
    if (recording := find_recording(meeting_id)) and recording.digest != spool.digest:
        raise ServiceError("conflict", gettext_noop("The meeting already has another recording."), "file")
    return recording is not None


def get_transcription_progress(meeting_id: str, status: str) -> TranscriptionProgress:
    if status == Status.PROCESSING:
        job = Job.objects.filter(IS_PENDING, meeting_id=meeting_id, kind=TRANSCRIPTION_JOB_KIND).first()
        return TranscriptionProgress(job.progress if job else 99)
    if status != Status.FAILED:
        return TranscriptionProgress(100 if status == Status.READY else 0)
    recording = find_recording(meeting_id)
    code = recording.error if recording and recording.error else NOT_TRANSCRIBED_CODE
    cause = FAILURE_MESSAGES.get(code, "The transcription was cut short.")
    message = f"{cause} The recording is kept, no minutes are spent: try again."
    return TranscriptionProgress(0, {"code": code, "message": message})
