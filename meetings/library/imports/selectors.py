"""Find the stored meeting that a parsed one duplicates or completes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from django.db.models import Q

from accounts.access import Access, ActorType, Level
from audinote_common.exceptions import ServiceError
from meetings.library.imports import names
from meetings.library.imports.parsing import ChatFile, ParsedMeeting, SpeechMatch, compare_speech
from meetings.models import ImportKey, Meeting
from meetings.recordings.constants import AUDIO_TRANSCRIPT_TYPE
from meetings.recordings.models import Recording
from meetings.recordings.selectors import find_recording
from meetings.transcripts.selectors import list_labelled_turns


def can_update(access: Access) -> bool:
    """Return whether an import may change an existing meeting. Upload permission only allows new ones."""
    return access.level >= Level.WRITE


def has_file_transcript(meeting: Meeting) -> bool:
    return bool(meeting.turn_count) and meeting.transcript_type != AUDIO_TRANSCRIPT_TYPE


def lacks_transcript(meeting: Meeting, parsed: ParsedMeeting) -> bool:
    """Return whether `parsed` has a transcript of which no version was imported into `meeting`."""
    fingerprints = [parsed.payload.fingerprint, *parsed.other_fingerprints]
    if not parsed.turns or meeting.fingerprint in fingerprints:
        return False
    return not meeting.import_keys.filter(digest=parsed.payload.fingerprint).exists()


def get_recording_digests(parsed: ParsedMeeting) -> list[str]:
    """Return the digests of the readable recordings. An unreadable one is reported when it is stored."""
    digests = []
    for source in parsed.group.recordings:
        with suppress(ServiceError, OSError):
            digests.append(source.digest)
    return digests


def _list_visible(access: Access, ids: list[str]) -> list[Meeting]:
    """Return the visible meetings in the order of `ids`. A lookup by id keeps SQLite from scanning the library."""
    meetings = Meeting.objects.visible_to(access, trashed=True).in_bulk(ids)
    return [meetings[pk] for pk in dict.fromkeys(ids) if pk in meetings]


def _list_ids(condition: Q) -> list[str]:
    return list(Meeting.objects.filter(condition).order_by("created_at").values_list("pk", flat=True))


def _list_ids_by_key(digests: Iterable[str]) -> list[str]:
    keys = ImportKey.objects.filter(digest__in=[digest for digest in digests if digest])
    return list(keys.order_by("-pk").values_list("meeting_id", flat=True))


def list_duplicates(access: Access, parsed: ParsedMeeting) -> list[Meeting]:
    """Return the meetings in scope that have the same content, the best match first."""
    payload = parsed.payload
    fingerprints = [payload.fingerprint, *parsed.other_fingerprints]
    if parsed.is_chat_only:
        fingerprints += [file.legacy_fingerprint for file in parsed.chats]
    ids = _list_ids(Q(fingerprint__in=[fingerprint for fingerprint in fingerprints if fingerprint]))
    if digests := get_recording_digests(parsed):
        ids += Recording.objects.filter(digest__in=digests).order_by("pk").values_list("meeting_id", flat=True)
    if parsed.is_chat_only:
        ids += _list_ids_by_key(file.chat.fingerprint for file in parsed.chats)
    elif parsed.turns and not ids:
        ids += _list_ids_by_key(fingerprints)
    if payload.id:
        # Two meetings of one export stay two, even with the same content.
        same_origin = _list_visible(access, _list_ids(Q(pk=payload.id) | Q(origin_id=payload.id)))
        return same_origin or [meeting for meeting in _list_visible(access, ids) if not meeting.origin_id][:1]
    return _list_visible(access, ids)


def has_private_duplicate(access: Access, parsed: ParsedMeeting) -> bool:
    """Return whether a credential's upload duplicates a private meeting, about which nothing else may be used."""
    owner_scope = replace(access.with_folder_scope(None), actor_type=ActorType.JOB)
    return not access.is_owner and any(meeting.private for meeting in list_duplicates(owner_scope, parsed))


def list_chat_meetings(access: Access, file: ChatFile, *, legacy: bool) -> list[Meeting]:
    """Return the meetings that were made from this chat alone; with `legacy`, by version 0.2.0 as well."""
    fingerprints = [file.chat.fingerprint, file.legacy_fingerprint] if legacy else [file.chat.fingerprint]
    return _list_visible(access, _list_ids(Q(fingerprint__in=list(filter(None, fingerprints)), recording=None)))


def _is_similar_duration(transcript_ms: int, recording_ms: int) -> bool:
    """Return whether the transcript covers 80% of the recording, and ends at most 5 seconds after it."""
    return 0.8 * recording_ms <= transcript_ms <= recording_ms + 5_000


def _is_same_call(meeting: Meeting, parsed: ParsedMeeting) -> bool:
    """Return whether `parsed`, whose files have the meeting's name, is the same call. Undated names get reused."""
    recordings, stored_recording = parsed.group.recordings, find_recording(meeting.pk)
    if parsed.source and names.is_cloud_name(parsed.source.path.stem):
        return True
    if parsed.turns and has_file_transcript(meeting):
        return compare_speech(parsed.turns, list_labelled_turns(meeting.pk)) is not SpeechMatch.DIFFERENT
    if recordings and stored_recording:
        return False
    if parsed.has_dated_name:
        return True
    if parsed.turns and stored_recording:
        return _is_similar_duration(max(turn.end_ms for turn in parsed.turns), meeting.duration_ms)
    with suppress(ServiceError, OSError):
        if recordings and meeting.turn_count:
            return _is_similar_duration(meeting.duration_ms, recordings[0].duration_ms)
    return False


def list_matches(access: Access, parsed: ParsedMeeting) -> list[Meeting]:
    """Return the duplicates, or else the meeting that earlier files of the same call made."""
    duplicates = list_duplicates(access, parsed)
    if duplicates or not can_update(access) or has_private_duplicate(access, parsed):
        return duplicates
    candidates = _list_visible(access, _list_ids_by_key([parsed.name_digest]))
    if meeting := next((other for other in candidates if not other.trashed_at and _is_same_call(other, parsed)), None):
        return [meeting]
    chat_meetings = (meeting for file in parsed.chats for meeting in list_chat_meetings(access, file, legacy=False))
    return [meeting for meeting in chat_meetings if not meeting.trashed_at][:1]
