"""Restoring an export's folders, tags and people, and a new meeting's related rows."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Q

from accounts.access import Access, Level
from meetings.library.exports.schemas import CorrectionEntry, DocumentEntry, FolderEntry, LibraryExport, MeetingExport
from meetings.models import Meeting, Notes
from meetings.people.models import Appearance, Person
from meetings.people.selectors import filter_visible_people
from meetings.people.services import link_new_people, set_person_fields
from meetings.selectors.folders import FolderTree
from meetings.selectors.tags import filter_visible_tags
from meetings.services import meetings, tags
from meetings.services.changes import lock_library
from meetings.services.folders import restore_folder
from meetings.summaries import transfer
from meetings.text import fold
from meetings.transcripts.models import Correction
from meetings.transcripts.services import restore_chat, update_chat_snippet


def get_people_by_origin(access: Access, ids: Sequence[str]) -> dict[str, str]:
    """Map each of `ids`, which may be a person's id or origin id, to that person's id."""
    people = filter_visible_people(access).filter(Q(pk__in=ids) | Q(origin_id__in=ids))
    return {export_id: pk for pk, origin_id in people.values_list("pk", "origin_id") for export_id in (pk, origin_id)}


def _restore_appearances(access: Access, meeting: Meeting, export: MeetingExport) -> None:
    ids_by_label = {speaker.label: speaker.person for speaker in export.speakers if speaker.person}
    if not ids_by_label:
        return
    people = get_people_by_origin(access, list(ids_by_label.values()))
    rows = [
        Appearance(speaker_id=pk, meeting=meeting, person_id=people[ids_by_label[label]])
        for pk, label in meeting.speakers.values_list("pk", "label")
        if label in ids_by_label and ids_by_label[label] in people
    ]
    # These replace the appearances that were linked by matching names.
    Appearance.objects.bulk_create(rows, update_conflicts=True, unique_fields=["speaker"], update_fields=["person"])


def restore_document(meeting: Meeting, entry: DocumentEntry) -> None:
    fields = meetings.build_text_fields(entry.text)
    fields |= {"state": entry.state, "truncated": entry.truncated or fields["truncated"]}
    meetings.create_document(meeting, entry.name, **fields)


def restore_corrections(meeting: Meeting, entries: Sequence[CorrectionEntry]) -> None:
    Correction.objects.bulk_create(Correction(meeting=meeting, **entry.model_dump()) for entry in entries)


def restore_related_rows(access: Access, meeting: Meeting, export: MeetingExport) -> None:
    """Create all of `export` except the transcript. The caller holds the lock and then records the change."""
    if export.tags:
        tags.update_meeting_tags(access, meeting, export.tags)
    if export.notes:
        Notes.objects.create(meeting=meeting, text=export.notes)
    for entry in export.documents:
        restore_document(meeting, entry)
    restore_corrections(meeting, export.corrections)
    if export.chat:
        restore_chat(meeting.pk, export.chat)
        update_chat_snippet(meeting)
        meeting.save(update_fields=["snippet"])
    _restore_appearances(access, meeting, export)
    transfer.restore_meeting_entries(meeting, export)


@transaction.atomic
def restore_library(
    access: Access, export: LibraryExport, folder: Sequence[str] = (), *, private: bool = False
) -> None:
    """Add what is missing under `folder`. With `private`, every new folder, tag and person is flagged private."""
    access.require_owner()
    lock_library(access, Level.WRITE)
    tree = FolderTree.load_visible(access)
    existing_paths = {tuple(map(fold, tree.get_path(pk))) for pk in tree.nodes}
    # The prefixes of `folder` come first, so that new ones are flagged too.
    parents = [(folder[:length], FolderEntry(path=[])) for length in range(1, len(folder) + 1) if export.folders]
    for path, entry in [*parents, *(([*folder, *entry.path], entry) for entry in export.folders)]:
        is_private = entry.private or (private and tuple(map(fold, path)) not in existing_paths)
        is_manual = entry.manual and not private
        restore_folder(access, path, description=entry.description, private=is_private, manual=is_manual)
    transfer.restore_library_entries(access, export)
    existing_tags = set(filter_visible_tags(access).values_list("key", flat=True))
    new_private_tags = [name for name in export.tags if private and fold(name) not in existing_tags]
    tags.create_tags(access, [*export.private_tags, *new_private_tags], private=True)
    tags.create_tags(access, export.tags)
    existing_ids = {pk for row in filter_visible_people(access).values_list("pk", "origin_id") for pk in row}
    people = []
    for new_entry in (entry for entry in export.people if entry.id not in existing_ids):
        person = Person(owner_id=access.owner_id, origin_id=new_entry.id, private=new_entry.private or private)
        people.append(set_person_fields(person, new_entry.to_model_values()))
    Person.objects.bulk_create(people)
    link_new_people(access, {person.name_key for person in people})
