"""Serialization of a meeting as text or JSON, and of the library-level data as JSON."""

from typing import Any

from django.db.models import Model, Value
from django.db.models.functions import Coalesce, NullIf
from pydantic import BaseModel

from accounts.access import Access
from audinote_common.db.prepared import Prepared, prepared, text_param
from meetings.library.exports import schemas
from meetings.models import Document
from meetings.people.selectors import filter_visible_people
from meetings.people.services import PersonFields
from meetings.selectors.folders import FolderTree
from meetings.selectors.meetings import read_meeting
from meetings.selectors.tags import filter_visible_tags, list_meeting_tags
from meetings.summaries import transfer
from meetings.summaries.selectors import find_current_summary
from meetings.transcripts.content import Transcript
from meetings.transcripts.exporters import TextFormat, format_transcript
from meetings.transcripts.models import Correction, Speaker
from meetings.transcripts.selectors import list_labelled_turns, list_named_turns
from meetings.transcripts.services import dump_chat

_MEETING_FIELDS = (
    *("title", "title_source", "recorded_at", "date_source", "created_at", "revision"),
    *("private", "archived", "trashed_at", "language", "transcript_type"),
)


def export_meeting_text(access: Access, meeting_id: str, format: TextFormat) -> str:
    meeting = read_meeting(access, meeting_id, "title", "recorded_at")
    recorded_at = meeting["recorded_at"].astimezone(access.zone)
    transcript = Transcript(format, list_named_turns(meeting_id), meeting["title"], recorded_at)
    summary = find_current_summary(meeting_id, "text") if format == "md" else None
    return format_transcript(format, transcript, summary=summary["text"] if summary else None)


@prepared
def _prepare_entries_query(model: type[Model], entry: type[BaseModel]) -> Prepared:
    rows = model._default_manager.filter(meeting_id=text_param("id")).order_by("pk")
    return Prepared(rows.values(*entry.model_fields))


@prepared
def _prepare_speakers_query() -> Prepared:
    speakers = Speaker.objects.filter(meeting_id=text_param("id")).order_by("pk")
    return Prepared(speakers.values_list("label", "name", "appearance__person_id", "appearance__person__origin_id"))


def serialize_meeting(access: Access, meeting_id: str, folders: FolderTree | None = None) -> dict[str, Any]:
    """Return the meeting as JSON. Only an owner session gets its history. Pass `folders` when exporting many."""
    meeting = read_meeting(access, meeting_id, "folder_id", "origin_id", "fingerprint", "notes__text", *_MEETING_FIELDS)
    if folders is None or (meeting["folder_id"] and meeting["folder_id"] not in folders.nodes):
        folders = FolderTree.load_visible(access)
    if access.is_owner:
        entries = dict(transfer.dump_meeting_entries(meeting_id))
        entries["corrections"] = _prepare_entries_query(Correction, schemas.CorrectionEntry).fetch_dicts(id=meeting_id)
        # Owner only: this is a digest of the uncorrected transcript, from which a corrected word could be guessed.
        entries["fingerprint"] = meeting["fingerprint"]
    else:
        entries = dict(transfer.dump_current_entries(meeting_id))
    export = schemas.MeetingExport.model_validate(
        {
            "version": schemas.FORMAT_VERSION,
            # The original id is preserved across libraries, so that a repeated import is detected.
            "id": meeting["origin_id"] or meeting_id,
            **{name: meeting[name] for name in _MEETING_FIELDS},
            "folder": folders.get_path(meeting["folder_id"]),
            "tags": list_meeting_tags(meeting_id),
            "notes": meeting["notes__text"] or "",
            "documents": _prepare_entries_query(Document, schemas.DocumentEntry).fetch_dicts(id=meeting_id),
            "chat": dump_chat(meeting_id),
            "speakers": [
                {"label": label, "name": name or None, "person": origin_id or person_id}
                for label, name, person_id, origin_id in _prepare_speakers_query().fetch_rows(id=meeting_id)
            ],
            **entries,
        }
    )
    turns: list[schemas.TurnEntry] = [
        {
            "speaker_label": label or None,
            "start_ms": start_ms,
            "end_ms": end_ms,
            "text": text,
            "timing": "estimated" if estimated else "source",
        }
        for label, start_ms, end_ms, text, estimated in list_labelled_turns(meeting_id)
    ]
    # `format` must be the first key, because the import detects an export by `EXPORT_PREFIX`.
    return {"format": export.format} | export.model_dump(mode="json") | {"turns": turns}


def serialize_library(access: Access) -> schemas.LibraryExport:
    tree = FolderTree.load_visible(access)
    export_id = Coalesce(NullIf("origin_id", Value("")), "id")
    people = filter_visible_people(access).annotate(export_id=export_id).order_by("name_key", "export_id")
    rows = people.values(*PersonFields.model_fields, "private", "export_id")
    tags = sorted(filter_visible_tags(access).filter(meeting=None).values_list("name", "private"))
    return schemas.LibraryExport(
        version=schemas.FORMAT_VERSION,
        folders=[
            schemas.FolderEntry(
                path=tree.get_path(node.id), description=node.description, private=node.private, manual=node.manual
            )
            for node in tree.nodes.values()
        ],
        tags=[name for name, _ in tags],
        private_tags=[name for name, private in tags if private],
        people=[schemas.PersonEntry(id=row.pop("export_id"), **row) for row in map(dict, rows)],
        **dict(transfer.dump_library_entries(access)),
    )
