"""Creating drafts, and changing a meeting's title, privacy, folder, tags, date, notes and documents."""

from collections.abc import Collection
from datetime import date, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext

from accounts.access import Access, Level
from accounts.ids import compute_digest
from audinote_common.exceptions import ServiceError
from meetings import constants
from meetings.constants import MAX_DOCUMENTS_PER_MEETING, MAX_NOTES_CHARS, DateSource, Status, TitleSource
from meetings.models import Document, DraftOperation, Meeting, Notes
from meetings.selectors.folders import FolderTree, get_default_folder_id, split_folder_path
from meetings.selectors.meetings import build_document_not_found_error
from meetings.services import changes, purge
from meetings.services.folders import ensure_folder
from meetings.services.tags import update_meeting_tags
from meetings.storage import get_document_path
from meetings.text import normalize_line, truncate_text

NOTES_DEDUPLICATION_WINDOW = timedelta(minutes=2)
DRAFT_TITLES = {"en": "New meeting", "th": "การประชุมใหม่"}


@transaction.atomic(savepoint=False)
def create_draft(access: Access, operation_id: UUID, title: str | None) -> str:
    """Create a draft and return its id. A repeated `operation_id` returns the same draft."""
    changes.lock_library(access, Level.WRITE)
    title_source = TitleSource.GIVEN if title else TitleSource.DEFAULT
    title = title or DRAFT_TITLES[access.locale]
    operation = DraftOperation.objects.filter(owner_id=access.owner_id, operation_id=operation_id).first()
    arguments_digest = compute_digest(f"{operation_id} {title}")
    if operation is None:
        draft = Meeting.objects.create(
            owner_id=access.owner_id,
            title=title,
            title_source=title_source,
            status=Status.DRAFT,
            folder_id=get_default_folder_id(access),
        )
        DraftOperation.objects.create(
            owner_id=access.owner_id, operation_id=operation_id, arguments_digest=arguments_digest, meeting=draft
        )
        changes.record_change(draft, revise=False)
        return draft.pk
    visible = Meeting.objects.visible_to(access, trashed=True)
    if not operation.meeting_id or not visible.filter(pk=operation.meeting_id).exists():
        message = f"The draft of operation_id {operation_id} no longer exists. Use a new operation_id."
        raise ServiceError("not_found", message, "operation_id")
    if operation.arguments_digest != arguments_digest:
        message = f"operation_id {operation_id} was used with other arguments. Repeat those, or use a new operation_id."
        raise ServiceError("idempotency_conflict", message, "operation_id")
    return operation.meeting_id


@transaction.atomic(savepoint=False)
def rename_meeting(access: Access, meeting_id: str, expected_title: str, expected_revision: int, title: str) -> Meeting:
    meeting = changes.lock_meeting(access, meeting_id, Level.WRITE)
    changes.require_revision(meeting, expected_revision)
    if meeting.title != expected_title:
        raise changes.RevisionConflictError("expected_title is not the meeting's current title.")
    if title != meeting.title:
        meeting.title, meeting.title_source = title, TitleSource.GIVEN
        changes.record_change(meeting, "title", "title_source")
    return meeting


@transaction.atomic(savepoint=False)
def set_meeting_private(access: Access, meeting_id: str, private: bool) -> None:
    """Set whether the meeting is hidden from all keys and connections."""
    access.require_owner()
    changes.update_metadata(changes.lock_meeting(access, meeting_id, Level.WRITE, trashed=True), private=private)


def _ensure_destination_folder(access: Access, reference: str) -> str | None:
    """Return the id of the folder `reference`, creating the missing end of its path. `/` is the top level."""
    tree, names = FolderTree.load_visible(access), split_folder_path(reference)
    if not names and access.folder_ids is not None:
        raise ServiceError("forbidden", "The top level is outside this credential's folder scope.", "folder")
    prefix = "/" if reference.lstrip().startswith("/") else ""
    for length in range(len(names), 0, -1):
        if ancestor := tree.find_folder(prefix + "/".join(names[:length])):
            missing = names[length:]
            return ensure_folder(access, missing, ancestor.id) if missing else ancestor.id
    return ensure_folder(access, names)


@transaction.atomic(savepoint=False)
def organize_meeting(
    access: Access,
    meeting_id: str,
    *,
    folder: str | None = None,
    add_tags: Collection[str] = (),
    remove_tags: Collection[str] = (),
    archived: bool | None = None,
    recorded_at: datetime | date | None = None,
) -> Meeting:
    """Apply the arguments that are given. If `recorded_at` is a date, the time of day is unchanged."""
    meeting = changes.lock_meeting(access, meeting_id, Level.WRITE)
    values: dict[str, object] = {}
    if folder is not None:
        values["folder_id"] = _ensure_destination_folder(access, folder)
    if archived is not None:
        values["archived"] = archived
    if recorded_at is not None:
        if not isinstance(recorded_at, datetime):
            recorded_at = datetime.combine(recorded_at, meeting.recorded_at.astimezone(access.zone).time())
        values["recorded_at"] = recorded_at if recorded_at.tzinfo else recorded_at.replace(tzinfo=access.zone)
        values["date_source"] = DateSource.GIVEN
    changes.update_metadata(meeting, **values)
    if (add_tags or remove_tags) and update_meeting_tags(access, meeting, add_tags, remove_tags):
        changes.record_change(meeting, revise=False)
    return meeting


def _get_or_build_notes(meeting: Meeting) -> Notes:
    return Notes.objects.filter(meeting=meeting).first() or Notes(meeting=meeting)


def _save_notes(meeting: Meeting, notes: Notes, text: str) -> None:
    if len(text) > MAX_NOTES_CHARS:
        message = f"A meeting's notes hold at most {MAX_NOTES_CHARS:,} characters."
        raise ServiceError("invalid_arguments", message, "text")
    if text != notes.text:
        notes.text = text
        if text:
            notes.save()
        else:
            notes.delete()
        changes.record_change(meeting)


def _normalize_notes(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\x00", "").strip()


@transaction.atomic(savepoint=False)
def append_notes(access: Access, meeting_id: str, text: str) -> bool:
    """Append `text`. Return False, and append nothing, if it was appended within `NOTES_DEDUPLICATION_WINDOW`."""
    meeting = changes.lock_meeting(access, meeting_id, Level.APPEND)
    notes, text, now = _get_or_build_notes(meeting), _normalize_notes(text), timezone.now()
    if not text:
        raise ServiceError("invalid_arguments", "`text` is blank, so there is nothing to add.", "text")
    cutoff = (now - NOTES_DEDUPLICATION_WINDOW).timestamp()
    notes.recent = {digest: timestamp for digest, timestamp in notes.recent.items() if timestamp > cutoff}
    if compute_digest(text) in notes.recent:
        return False
    notes.recent[compute_digest(text)] = now.timestamp()
    _save_notes(meeting, notes, f"{notes.text}\n\n{text}" if notes.text else text)
    return True


@transaction.atomic(savepoint=False)
def replace_notes(access: Access, meeting_id: str, expected_revision: int, text: str) -> None:
    meeting = changes.lock_meeting(access, meeting_id, Level.WRITE)
    changes.require_revision(meeting, expected_revision)
    _save_notes(meeting, _get_or_build_notes(meeting), _normalize_notes(text))


def build_text_fields(text: str) -> dict[str, Any]:
    """Return the `Document` field values for `text`, which is sanitized and truncated."""
    text = text.replace("\x00", "").encode(errors="replace").decode().strip()
    stored = text[: constants.MAX_DOCUMENT_CHARS]
    return {"text": stored, "chars": len(stored), "state": Document.State.READY, "truncated": len(stored) < len(text)}


def create_document(meeting: Meeting, name: str, **fields: Any) -> Document:
    """Add a document to the locked `meeting`. The caller records the change."""
    if meeting.documents.count() >= MAX_DOCUMENTS_PER_MEETING:
        message = gettext("A meeting has at most %d documents.") % MAX_DOCUMENTS_PER_MEETING
        raise ServiceError("conflict", message, "file")
    name = truncate_text(normalize_line(name), constants.MAX_TITLE_CHARS)
    return meeting.documents.create(name=name or "Document", **fields)


def attach_text(meeting: Meeting, name: str, text: str) -> Document:
    """Add a document that has text but no file. The caller records the change."""
    return create_document(meeting, name, **build_text_fields(text))


@transaction.atomic
def delete_document(access: Access, meeting_id: str, document_id: str) -> None:
    meeting = changes.lock_meeting(access, meeting_id, Level.WRITE)
    if not meeting.documents.filter(public_id=document_id).delete()[0]:
        raise build_document_not_found_error()
    changes.record_change(meeting)
    purge.schedule_scrub()
    transaction.on_commit(lambda: get_document_path(meeting.pk, document_id).unlink(missing_ok=True))
