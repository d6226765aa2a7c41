"""The transcription job. It saves a `Part` after each audio window, so that an interrupted attempt can resume."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import cast

from django.conf import settings
from django.db import transaction

from accounts.access import Access, Level
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.jobs.queue import JobAttempt, JobDefinition, JobQueue
from meetings.models import Job, Meeting
from meetings.recordings.backends.base import SpeechBackend, require_speech_engine
from meetings.recordings.constants import FAILURE_MESSAGES, TRANSCRIPTION_JOB_KIND
from meetings.recordings.models import Part, Recording
from meetings.selectors.meetings import read_meeting
from meetings.services.changes import lock_meeting, record_change
from meetings.summaries.services import enqueue_initial_summaries
from meetings.transcripts import content
from meetings.transcripts.content import Utterance, parse_speaker_name
from meetings.transcripts.parsers.normalization import normalize_turns
from meetings.transcripts.services import create_speakers, create_turns


def load_speech_backend() -> SpeechBackend:
    require_speech_engine()
    module_name = "endpoint" if settings.AUDINOTE_SPEECH_URL else "whisper"
    return cast(SpeechBackend, import_module(f"meetings.recordings.backends.{module_name}"))


def store_first_transcript(
    access: Access, meeting: Meeting, turns: Sequence[Utterance], names: Mapping[str, str]
) -> None:
    """Store `turns` in the locked `meeting`, which has none. Also save its `transcript_type` and `language`."""
    fields = dict(content.compute_transcript_stats(turns, names))
    # A recording may continue after its last turn.
    fields["duration_ms"] = max(meeting.duration_ms, *(turn.end_ms for turn in turns))
    fields |= {"status": Status.READY, "fingerprint": content.compute_transcript_fingerprint(turns)}
    for name, value in fields.items():
        setattr(meeting, name, value)
    create_speakers(access, meeting.pk, turns, names)
    create_turns(meeting.pk, turns)
    Part.objects.filter(recording__meeting=meeting).delete()
    Recording.objects.filter(meeting=meeting).update(error="")
    record_change(meeting, "transcript_type", "language", *fields)
    enqueue_initial_summaries(meeting)


def _transcribe_remaining_windows(attempt: JobAttempt, recording: Recording, language: str) -> None:
    backend = load_speech_backend()
    from meetings.recordings.decoder import decode_windows

    # The cache skips the database write while the percentage is unchanged.
    report_percent = lru_cache(1)(attempt.report_progress)
    done_ms = max(recording.parts.values_list("end_ms", flat=True), default=0)

    def report_position(offset_ms: int) -> None:
        report_percent((done_ms + offset_ms) * 100 // (recording.duration_ms or 1))

    with backend.open_transcriber() as transcribe_window, recording.path.open("rb") as file:
        for window in decode_windows(file, backend.get_window_ms(), done_ms):
            result = transcribe_window(window.samples, language, report_position)
            turns = normalize_turns(
                turn._replace(
                    start_ms=window.start_ms + min(max(turn.start_ms, 0), window.length_ms),
                    end_ms=window.start_ms + min(turn.end_ms, window.length_ms),
                )
                for turn in result.turns
            )
            done_ms = window.end_ms
            with transaction.atomic():
                # Force the write, which raises `LeaseLost` unless this attempt may still add a part.
                report_percent.cache_clear()
                report_position(0)
                Part.objects.create(recording=recording, end_ms=done_ms, language=result.language, turns=turns)


def _join_parts(parts: list[Part]) -> tuple[list[Utterance], dict[str, str]]:
    """Return the turns and speaker names. Generic labels are made unique, since each request assigns its own."""
    turns, names = [], {}
    for number, part in enumerate(parts, 1):
        for label, *fields in part.turns:
            if label and number > 1 and not parse_speaker_name(label):
                label = f"{label} (part {number})"
                names[label] = ""
            turns.append(Utterance(label, *fields))
    return normalize_turns(turns), names


def _run_transcription_job(attempt: JobAttempt) -> None:
    access = attempt.get_owner_access()
    language = read_meeting(access, attempt.meeting_id, "language")["language"]
    recording = Recording.objects.get(meeting_id=attempt.meeting_id)
    _transcribe_remaining_windows(attempt, recording, re.split("[-_]", language)[0].lower())
    parts = [part for part in recording.parts.order_by("end_ms") if part.turns]
    turns, names = _join_parts(parts)
    if not turns:
        # A retry then starts over, since another backend may detect speech.
        recording.parts.all().delete()
        raise ServiceError("no_transcript", FAILURE_MESSAGES["no_transcript"])
    language_counts = Counter(part.language for part in parts for _ in part.turns)
    with transaction.atomic():
        meeting = lock_meeting(access, attempt.meeting_id, Level.WRITE, trashed=True)
        attempt.finish()
        meeting.language = language or language_counts.most_common(1)[0][0]
        store_first_transcript(access, meeting, turns, names)


def _mark_meeting_failed(attempt: JobAttempt) -> None:
    Meeting.objects.filter(pk=attempt.meeting_id, status=Status.PROCESSING).update(status=Status.FAILED)
    Recording.objects.filter(meeting_id=attempt.meeting_id).update(error=Job.objects.get(pk=attempt.job.pk).error)


# Each server restart consumes an attempt, and a long transcription may span several.
TRANSCRIPTION_JOB = JobDefinition(
    TRANSCRIPTION_JOB_KIND, _run_transcription_job, JobQueue.AUDIO, max_attempts=6, on_failure=_mark_meeting_failed
)
