"""Store a parsed meeting atomically, or merge it into the meeting that it duplicates."""

import time
from collections.abc import Callable, Sequence

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext, gettext_noop

from accounts.access import Access, Level
from audinote_common.exceptions import ServiceError
from meetings.constants import DateSource, Status, TitleSource
from meetings.library.exports.merge import match_documents, merge_meeting
from meetings.library.exports.restore import restore_related_rows
from meetings.library.exports.schemas import DocumentEntry
from meetings.library.imports import selectors
from meetings.library.imports.discovery import Source
from meetings.library.imports.metadata import improve_metadata
from meetings.library.imports.parsing import ChatFile, ParsedMeeting, SpeechMatch, compare_speech, format_turns
from meetings.library.imports.reports import ImportReport
from meetings.library.services.documents import validate_document_size
from meetings.library.tasks import enqueue_extraction
from meetings.models import Document, Folder, ImportKey, Meeting, Notes
from meetings.recordings import services as recording_services
from meetings.recordings.backends.base import require_speech_engine
from meetings.recordings.constants import AUDIO_TRANSCRIPT_TYPE
from meetings.recordings.probe import probe_recording
from meetings.recordings.selectors import has_same_recording
from meetings.recordings.services import cancel_transcription, require_no_transcript
from meetings.recordings.transcription import store_first_transcript
from meetings.selectors.folders import FolderNode, FolderTree, build_folder_not_found_error
from meetings.selectors.meetings import get_meeting
from meetings.services import purge
from meetings.services.changes import lock_library, lock_meeting, record_change, record_related_change, update_metadata
from meetings.services.deletion import trash_meeting
from meetings.services.folders import ensure_folder
from meetings.services.meetings import attach_text, set_meeting_private
from meetings.storage import get_document_path
from meetings.summaries.constants import BUILT_IN_ENGINE
from meetings.summaries.services import enqueue_initial_summaries
from meetings.text import normalize_line
from meetings.transcripts import content
from meetings.transcripts.selectors import get_speaker_names, list_labelled_turns
from meetings.transcripts.services import attach_chat, create_speakers, create_turns

# SQLite has one writer, so a long transcript is inserted in chunks, with pauses for other writers.
CHUNK_TURNS = 5_000
_COPIED_FIELDS = {
    *("title", "title_source", "recorded_at", "date_source"),
    *("revision", "private", "language", "transcript_type", "fingerprint"),
}

# A folder path, whose missing folders are created, or an existing folder.
type Destination = Sequence[str] | FolderNode


def _resolve_folder_id(access: Access, folder: Destination) -> str | None:
    if not isinstance(folder, FolderNode):
        return ensure_folder(access, folder)
    # It was in scope when the import began, but may have been deleted since.
    if not Folder.objects.filter(pk=folder.id).exists():
        raise build_folder_not_found_error()
    return folder.id


def build_meeting(access: Access, parsed: ParsedMeeting) -> Meeting:
    """Return an unsaved meeting that has only what `parsed` says."""
    payload = parsed.payload
    return Meeting(
        owner_id=access.owner_id,
        status=Status.READY if parsed.turns else Status.DRAFT,
        origin_id=payload.id or "",
        created_at=payload.created_at or timezone.now(),
        **payload.model_dump(include=_COPIED_FIELDS, exclude_none=True),
        **content.compute_transcript_stats(parsed.turns, payload.names),
    )


def _has_transcript_edits(meeting: Meeting) -> bool:
    """Return whether anyone has added something that depends on the meeting's transcript."""
    return (
        meeting.analysed
        or meeting.corrections.exists()
        or meeting.todos.exists()
        or meeting.summaries.exclude(engine=BUILT_IN_ENGINE).exists()
        or any(name not in ("", label) for label, name in get_speaker_names(meeting.pk).items())
    )


def _is_annotated(meeting: Meeting) -> bool:
    return (
        meeting.title_source == TitleSource.GIVEN
        or meeting.tags.exists()
        or meeting.documents.exists()
        or Notes.objects.filter(meeting=meeting).exclude(text="").exists()
        or _has_transcript_edits(meeting)
    )


def _supersede_chat_meetings(access: Access, meeting: Meeting, file: ChatFile, report: ImportReport) -> bool:
    """Trash each unedited meeting that was made from `file` alone. Return False if `file` must not be attached."""
    for other in selectors.list_chat_meetings(access, file, legacy=True):
        values = {"name": normalize_line(file.source.path.name), "id": other.pk}
        if other.pk == meeting.pk:
            # Version 0.2.0 stored the messages as its turns.
            if other.turn_count:
                return False
        elif other.private and not meeting.private:
            report.warnings.append(gettext("%(name)s was left out, because it is the private meeting %(id)s.") % values)
            return False
        elif not other.trashed_at and _is_annotated(other):
            report.warnings.append(gettext("%(name)s is also the meeting %(id)s, which has edits.") % values)
        elif not other.trashed_at:
            trash_meeting(access, other.pk)
            report.warnings.append(gettext("%(name)s was also the meeting %(id)s, now in the trash.") % values)
    return True


def _attach_chats(
    access: Access, meeting: Meeting, parsed: ParsedMeeting, report: ImportReport, *, is_new: bool
) -> None:
    """Attach the chats, and save the import keys by which the call's other files find `meeting`."""
    stored_keys = set() if is_new else set(meeting.import_keys.values_list("digest", flat=True))
    keys = {parsed.name_digest, *parsed.other_fingerprints}
    for file in parsed.chats:
        chat = file.chat
        if chat.fingerprint in stored_keys or not (is_new or _supersede_chat_meetings(access, meeting, file, report)):
            continue
        keys.add(chat.fingerprint)
        if attach_chat(access, meeting, chat, parsed.start_time):
            report.record_chat(file.source, chat)
        elif is_new:
            report.record_omissions(file.source, chat)
    ImportKey.objects.bulk_create(ImportKey(meeting=meeting, digest=key) for key in keys - stored_keys - {""})


def _store_transcript(access: Access, meeting: Meeting, parsed: ParsedMeeting) -> None:
    meeting.transcript_type = parsed.payload.transcript_type
    meeting.language = parsed.payload.language or meeting.language
    store_first_transcript(access, meeting, parsed.turns, parsed.payload.names)


def _merge_transcript(access: Access, meeting: Meeting, parsed: ParsedMeeting, report: ImportReport) -> None:
    """Replace a machine transcription or a shorter copy, unless it has edits. Otherwise attach a document."""
    assert parsed.source
    name, match = normalize_line(parsed.source.path.name), None
    if selectors.has_file_transcript(meeting):
        match = compare_speech(parsed.turns, list_labelled_turns(meeting.pk))
    if match in (None, SpeechMatch.EXTENSION) and not (meeting.turn_count and _has_transcript_edits(meeting)):
        if meeting.turn_count:
            # So that the replaced transcript is still a duplicate.
            ImportKey.objects.get_or_create(meeting=meeting, digest=meeting.fingerprint)
        cancel_transcription(meeting.pk)
        for rows in (meeting.turns, meeting.speakers, meeting.summaries.filter(engine=BUILT_IN_ENGINE)):
            rows.all().delete()
        _store_transcript(access, meeting, parsed)
        report.record_file(parsed.source)
        return
    if match is SpeechMatch.VERSION:
        report.warnings.append(gettext("%(name)s was left out, as a version of the same transcript.") % {"name": name})
    else:
        attach_text(meeting, name, format_turns(parsed.turns))
        record_change(meeting)
        report.warnings.append(gettext("%(name)s differs from the transcript, so it is a document.") % {"name": name})
        report.record_file(parsed.source)
    ImportKey.objects.create(meeting=meeting, digest=parsed.payload.fingerprint)


def _attach_documents(meeting: Meeting, parsed: ParsedMeeting, report: ImportReport) -> None:
    stored_names = set(meeting.documents.values_list("name", flat=True))
    for entry in parsed.payload.documents:
        if normalize_line(entry.name) not in stored_names:
            attach_text(meeting, entry.name, entry.text)
            record_change(meeting)
            report.record_update("documents")


def _update_meeting(
    access: Access, meeting: Meeting, parsed: ParsedMeeting, folder: Destination, report: ImportReport
) -> None:
    if changed := improve_metadata(meeting, parsed.payload):
        # A source is bookkeeping, so a change of it alone is no revision.
        visible = [name for name in changed if not name.endswith("_source")]
        record_change(meeting, *changed, revise="title" in visible)
        report.record_update(*visible)
    if parsed.is_export:
        path = FolderTree.load_visible(access).get_path(folder.id) if isinstance(folder, FolderNode) else folder
        result = merge_meeting(access, meeting, parsed.payload, parsed.turns, path)
        report.warnings += result.conflicts
        report.record_update(*result.added)
    else:
        if selectors.lacks_transcript(meeting, parsed):
            _merge_transcript(access, meeting, parsed, report)
        _attach_documents(meeting, parsed, report)
    _attach_chats(access, meeting, parsed, report, is_new=False)


def handle_duplicate(
    access: Access, matches: Sequence[Meeting], parsed: ParsedMeeting, folder: Destination
) -> ImportReport:
    """Add what the first of `matches` lacks. Call it in a transaction."""
    report = parsed.create_report("duplicate")
    if parsed.payload.private and access.is_owner:
        # Every copy, because a credential with a folder scope may have uploaded one of its own.
        for match in (match for match in matches if not match.private):
            set_meeting_private(access, match.pk, True)
            report.record_update("private")
    meeting = report.meeting = lock_meeting(access, matches[0].pk, Level.READ, trashed=True)
    if meeting.trashed_at and not parsed.payload.trashed_at:
        # Upload permission is enough for this, whatever the level.
        update_metadata(meeting, trashed_at=None)
        report.outcome = "restored"
    if selectors.can_update(access):
        _update_meeting(access, meeting, parsed, folder, report)
    return report


def _resolve_existing(access: Access, parsed: ParsedMeeting, folder: Destination) -> ImportReport | None:
    if matches := selectors.list_matches(access, parsed):
        return handle_duplicate(access, matches, parsed, folder)
    if selectors.has_private_duplicate(access, parsed):
        # A copy would show private content to other credentials, and `duplicate` would describe a hidden meeting.
        # So nothing is stored, and the answer is that of a new meeting which the member hid at once.
        return parsed.create_report("imported", build_meeting(access, parsed))
    return None


def _publish_meeting(access: Access, meeting: Meeting, parsed: ParsedMeeting) -> ImportReport:
    payload, report = parsed.payload, parsed.create_report("imported", meeting)
    restore_related_rows(access, meeting, payload)
    meeting.archived, meeting.trashed_at = payload.archived, payload.trashed_at
    meeting.status = Status.READY if meeting.turn_count else Status.DRAFT
    record_change(meeting, "status", "archived", "trashed_at", revise=False)
    _attach_chats(access, meeting, parsed, report, is_new=True)
    enqueue_initial_summaries(meeting)
    return report


def _require_importing(meeting: Meeting) -> None:
    try:
        lock_meeting(Access.for_owner(meeting.owner), meeting.pk, Level.READ, including=(Status.IMPORTING,))
    except ServiceError:
        message = gettext_noop("The import stalled and was undone. Try it again.")
        raise ServiceError("operation_unavailable", message) from None


def store_meeting(access: Access, parsed: ParsedMeeting, folder: Destination = ()) -> ImportReport:
    """Create the meeting with its transcript and chats, or complete the existing one. No media is stored."""
    access.require_upload()
    turns = parsed.turns
    with transaction.atomic():
        lock_library(access, Level.READ)
        if report := _resolve_existing(access, parsed, folder):
            return report
        meeting = build_meeting(access, parsed)
        meeting.status, meeting.folder_id = Status.IMPORTING, _resolve_folder_id(access, folder)
        meeting.save(force_insert=True)
        create_speakers(access, meeting.pk, turns, parsed.payload.names)
        create_turns(meeting.pk, turns[:CHUNK_TURNS])
        if len(turns) <= CHUNK_TURNS:
            return _publish_meeting(access, meeting, parsed)
        purge.schedule_purge(meeting)
    for start in range(CHUNK_TURNS, len(turns), CHUNK_TURNS):
        time.sleep(purge.WRITE_PAUSE_SECONDS)
        with transaction.atomic():
            _require_importing(meeting)
            create_turns(meeting.pk, turns[start : start + CHUNK_TURNS], start)
            purge.schedule_purge(meeting)
    with transaction.atomic():
        lock_library(access, Level.READ)
        _require_importing(meeting)
        # The same file may have been imported meanwhile. The purge job then deletes this copy.
        if report := _resolve_existing(access, parsed, folder):
            return report
        purge.cancel_purge(meeting.pk)
        return _publish_meeting(access, meeting, parsed)


@transaction.atomic
def store_into_meeting(access: Access, meeting_id: str, parsed: ParsedMeeting, folder: Destination) -> ImportReport:
    """Add the transcript and chats to a meeting that the member chose. It is visible, so turns are not chunked."""
    access.require_owner()
    payload, meeting = parsed.payload, lock_meeting(access, meeting_id, Level.WRITE)
    if payload.private:
        set_meeting_private(access, meeting_id, True)
        meeting = lock_meeting(access, meeting_id, Level.WRITE)
    report = parsed.create_report("duplicate", meeting)
    if parsed.turns or (parsed.group.recordings and not meeting.turn_count):
        duplicates = selectors.list_duplicates(access, parsed)
        if duplicates and (duplicates[0].pk != meeting_id or meeting.turn_count or not parsed.turns):
            return handle_duplicate(access, duplicates, parsed, folder)
        require_no_transcript(meeting)
        improve_metadata(meeting, payload)
        # An explicit title or date replaces an earlier explicit one.
        if payload.title_source == TitleSource.GIVEN:
            meeting.title = payload.title
        if payload.recorded_at and payload.date_source == DateSource.GIVEN:
            meeting.recorded_at = payload.recorded_at
        if folder:
            meeting.folder_id = _resolve_folder_id(access, folder)
        meeting.language = payload.language or meeting.language
        record_change(meeting, "title", "title_source", "recorded_at", "date_source", "folder", "language")
        report.outcome = "imported"
    elif not (parsed.chats or parsed.group.recordings):
        raise ServiceError("invalid_file", gettext_noop("The file holds no speech."), "file")
    if parsed.turns:
        _attach_documents(meeting, parsed, report)
        _store_transcript(access, meeting, parsed)
    _attach_chats(access, meeting, parsed, report, is_new=False)
    return report


def store_recording(
    access: Access, source: Source, get_report: Callable[[], ImportReport], *, transcribe: bool
) -> ImportReport:
    """Store `source` with the meeting of `get_report()`, which runs in the same transaction.

    If the recording is rejected, as for lack of credits, whatever `get_report` wrote is rolled back.
    """
    access.require_upload()
    if transcribe:
        require_speech_engine()
    with source.open_spool() as spool:
        probe = probe_recording(spool.path, measure=transcribe)
        with transaction.atomic():
            lock_library(access, Level.READ)
            report = get_report()
            assert report.meeting
            if report.meeting._state.adding:
                # Unsaved, because it duplicates a private meeting.
                report.meeting.status, report.meeting.transcript_type = Status.PROCESSING, AUDIO_TRANSCRIPT_TYPE
                report.meeting.duration_ms = probe.duration_ms or 0
            else:
                meeting = report.meeting = lock_meeting(access, report.meeting.pk, Level.READ, trashed=True)
                if not has_same_recording(meeting.pk, spool):
                    needs_transcript = transcribe and not meeting.turn_count
                    recording_services.store_recording(meeting, spool, probe, transcribe=needs_transcript)
                    report.record_file(source)
    report.format = report.format or probe.extension
    return report


def restore_document_file(
    access: Access, meeting_id: str, entries: Sequence[DocumentEntry], number: int, source: Source
) -> bool:
    """Store `source` as the file of `entries[number - 1]`. Return False if that document has a file or is absent."""

    def find_document(meeting: Meeting) -> Document | None:
        document = match_documents(meeting, entries)[number - 1]
        has_file = document and document.has_file and get_document_path(meeting_id, document.public_id).exists()
        return None if has_file else document

    if not 0 < number <= len(entries):
        return False
    if find_document(get_meeting(access, meeting_id, trashed=True)) is None or not source.read(1):
        return False
    validate_document_size(source.size)
    with source.open_spool() as spool, transaction.atomic():
        if (document := find_document(lock_meeting(access, meeting_id, Level.WRITE, trashed=True))) is None:
            return False
        document.has_file = True
        if document.state != Document.State.READY:
            document.state = Document.State.PENDING
            enqueue_extraction(document)
        document.save(update_fields=["has_file", "state"])
        record_related_change(pk=meeting_id)
        spool.move_to(get_document_path(meeting_id, document.public_id))
    return True
