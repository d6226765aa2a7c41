"""Queries for the meeting page and its forms. Callers have applied the visibility filter to the meeting."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db.models import F, Max, Min, QuerySet, Sum
from django.utils.translation import gettext_lazy as _

from accounts.access import Access
from meetings.models import Meeting, Notes
from meetings.people.models import Person
from meetings.people.selectors import filter_visible_people, list_speaker_groups
from meetings.recordings.constants import NOT_TRANSCRIBED_CODE
from meetings.recordings.selectors import get_transcription_progress
from meetings.selectors.meetings import DocumentInfo, build_document_not_found_error, list_documents
from meetings.summaries.constants import BUILT_IN_ENGINE, BUILT_IN_NOTICE, FINDING_KINDS
from meetings.summaries.content import resolve_finding_names
from meetings.summaries.models import Summary
from meetings.summaries.selectors import (
    find_current_summary,
    find_latest_summary_job,
    has_language_model,
    list_meeting_todos,
)
from meetings.transcripts.models import Correction, Speaker, Turn
from meetings.transcripts.selectors import get_speaker_names

MAX_PERSON_SUGGESTIONS = 500
MAX_LISTED_CORRECTIONS = 100
# The number of `.hueN` classes in meeting.css.
COLOR_COUNT = 12
MAX_TRACKS = 6
MIN_BAR_WIDTH = 1.5
# The width of the timeline's SVG viewBox, and the number of time buckets that turns are aggregated into.
TIMELINE_WIDTH, TIMELINE_BUCKET_COUNT = 1000, 400

# By job error code.
_SUMMARY_FAILURES = {
    "conflict": _("The summary that was asked for was not saved, because a newer one came first."),
    "engine_missing": _("No summary was written, because this server has no language model."),
    "forbidden": _("No summary was written: the meeting was made private, or automatic summaries were turned off."),
    "insufficient_credits": _("No summary was written, because too few minutes are left on your plan."),
}
_DEFAULT_SUMMARY_FAILURE = _("The last summary that was asked for could not be written. No minutes were spent.")
_TRANSCRIPTION_FAILURES = {
    "engine_missing": _("This server has no speech engine."),
    "invalid_file": _("The recording could not be read."),
    "no_transcript": _("No speech was heard in the recording."),
    NOT_TRANSCRIBED_CODE: _("The recording has not been transcribed."),
}
_DEFAULT_TRANSCRIPTION_FAILURE = _("Transcription stopped before the end. The server's log says why.")
_QUOTE_TIMESTAMP = re.compile(r"^- \[(~?([\d:]+))\]", re.MULTILINE)


class DisplaySpeaker(NamedTuple):
    """The speaker labels that share a name."""

    name: str
    labels: list[str]
    talk_ms: int
    color: int | None
    person_id: str | None = None


class TimelineTrack(NamedTuple):
    speaker: DisplaySpeaker
    percent: int
    # SVG path data.
    path: str
    # The number of speakers merged into this track, or 0 for a single speaker's.
    other_count: int


def format_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """Add display fields. For a built-in summary, link its timestamps and drop the notice that the page translates."""
    built_in, text = summary["engine"] == BUILT_IN_ENGINE, summary["text"]
    return summary | {
        "built_in": built_in,
        "model": summary["engine"].partition("model:")[2],
        "text": _QUOTE_TIMESTAMP.sub(r"- [\1](?t=\2)", text.removeprefix(BUILT_IN_NOTICE)) if built_in else text,
    }


def get_summary_job_status(meeting_id: str) -> dict[str, Any]:
    job = find_latest_summary_job(meeting_id) or {"state": "", "progress": 0}
    failure = _SUMMARY_FAILURES.get(str(job["error"]), _DEFAULT_SUMMARY_FAILURE) if job["state"] == "failed" else ""
    return {"pending": job["state"] in ("queued", "running"), "progress": job["progress"], "failure": failure}


def get_transcription_status(meeting: Meeting) -> dict[str, Any]:
    percent, error = get_transcription_progress(meeting.pk, meeting.status)
    failure = _TRANSCRIPTION_FAILURES.get(error["code"], _DEFAULT_TRANSCRIPTION_FAILURE) if error else ""
    return {"percent": percent, "failure": failure}


def get_insights(meeting_id: str) -> dict[str, Any]:
    """Return the context of insights.html: the summary, its job and the to-dos."""
    # Read the job first. If it ends before the summary is read, the page polls once more and misses nothing.
    job, names = get_summary_job_status(meeting_id), get_speaker_names(meeting_id)
    fields = ("engine", "template_name", "text", "topics", "dropped", "created_at", *FINDING_KINDS)
    if summary := find_current_summary(meeting_id, *fields):
        findings = {kind: [resolve_finding_names(item, names) for item in summary[kind]] for kind in FINDING_KINDS}
        summary = format_summary(summary) | findings
    return {
        "job": job,
        "summary": summary,
        "has_versions": Summary.objects.filter(meeting_id=meeting_id).count() > 1,
        "todos": list_meeting_todos(meeting_id),
        "has_model": has_language_model(),
        "can_summarise": has_language_model() or not summary,
    }


def get_notes_text(meeting_id: str) -> str:
    return Notes.objects.filter(meeting_id=meeting_id).values_list("text", flat=True).first() or ""


def get_document(meeting_id: str, document_id: str) -> DocumentInfo:
    for document in list_documents(meeting_id):
        if document.id == document_id:
            return document
    raise build_document_not_found_error()


def list_recent_corrections(meeting_id: str) -> list[Correction]:
    corrections = Correction.objects.filter(meeting_id=meeting_id).order_by("-pk")
    return list(corrections.defer("turns")[:MAX_LISTED_CORRECTIONS])


def list_person_names(access: Access) -> list[str]:
    names = filter_visible_people(access).order_by("name_key").values_list("name", flat=True)
    return list(dict.fromkeys(names[:MAX_PERSON_SUGGESTIONS]))


def list_people_named(access: Access, name_keys: Iterable[str]) -> list[Person]:
    return list(filter_visible_people(access).filter(name_key__in=name_keys).order_by("created_at", "pk"))


def filter_speakers(meeting_id: str) -> QuerySet[Speaker]:
    return Speaker.objects.filter(meeting_id=meeting_id).order_by("-talk_ms", "pk")


def list_display_speakers(meeting_id: str) -> list[DisplaySpeaker]:
    """Return the speakers by descending talk time, so that the timeline's tracks have distinct colors."""
    groups = sorted(list_speaker_groups(meeting_id), key=lambda group: -group.talk_ms)
    return [
        DisplaySpeaker(group.name or group.labels[0], group.labels, group.talk_ms, rank % COLOR_COUNT, group.person_id)
        for rank, group in enumerate(groups)
    ]


def build_timeline_tracks(meeting: Meeting, speakers: Sequence[DisplaySpeaker]) -> list[TimelineTrack]:
    """Return up to `MAX_TRACKS` tracks with at most one bar per time bucket. The last merges any other speakers."""
    total_ms = sum(speaker.talk_ms for speaker in speakers) or 1
    others = speakers[MAX_TRACKS - 1 :] if len(speakers) > MAX_TRACKS else []
    if others:
        labels = [label for speaker in others for label in speaker.labels]
        merged = DisplaySpeaker("", labels, sum(speaker.talk_ms for speaker in others), None)
        speakers = [*speakers[: MAX_TRACKS - 1], merged]
    track_indexes = {label: index for index, speaker in enumerate(speakers) for label in speaker.labels}
    rows = (
        Turn.objects.filter(meeting_id=meeting.pk, speaker_label__gt="")
        .values("speaker_label", bucket=F("start_ms") / (meeting.duration_ms // TIMELINE_BUCKET_COUNT + 1))
        .annotate(first_ms=Min("start_ms"), last_ms=Max("end_ms"), talk_ms=Sum(F("end_ms") - F("start_ms")))
        .values_list("speaker_label", "bucket", "first_ms", "last_ms", "talk_ms")
    )
    bars_by_track: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
    for label, bucket, first_ms, last_ms, talk_ms in rows:
        bars = bars_by_track[track_indexes.get(label, -1)]
        start, end = bars.get(bucket, (first_ms, first_ms))
        bars[bucket] = min(start, first_ms), max(end, min(last_ms, first_ms + talk_ms))
    scale, tracks = TIMELINE_WIDTH / max(meeting.duration_ms, 1), []
    for index, speaker in enumerate(speakers):
        spans = [(start * scale, (end - start) * scale) for start, end in bars_by_track[index].values()]
        path = "".join(f"M{left:.1f} 0h{max(width, MIN_BAR_WIDTH):.1f}" for left, width in spans)
        other_count = len(others) if speaker.color is None else 0
        tracks.append(TimelineTrack(speaker, round(100 * speaker.talk_ms / total_ms), path, other_count))
    return tracks
