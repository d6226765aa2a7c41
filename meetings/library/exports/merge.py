"""Merge an exported meeting into the library's copy: add what is missing, overwrite nothing, report conflicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db import transaction
from django.utils.translation import gettext

from accounts.access import Access
from accounts.ids import compute_digest
from meetings.constants import MAX_DOCUMENTS_PER_MEETING, MAX_TAGS_PER_MEETING, DateSource, Status, TitleSource
from meetings.library.exports.restore import get_people_by_origin, restore_corrections, restore_document
from meetings.library.exports.schemas import CorrectionEntry, DocumentEntry, MeetingExport
from meetings.models import Document, Meeting, Notes
from meetings.people.models import Appearance
from meetings.people.services import rename_speaker
from meetings.selectors import tags
from meetings.selectors.folders import FolderTree
from meetings.services import meetings
from meetings.services.changes import record_change
from meetings.services.folders import ensure_folder
from meetings.services.tags import update_meeting_tags
from meetings.summaries import transfer
from meetings.summaries.constants import BUILT_IN_ENGINE, MAX_SUMMARY_VERSIONS, MAX_TODOS_PER_MEETING
from meetings.summaries.models import Summary
from meetings.summaries.services import enqueue_initial_summaries
from meetings.text import fold
from meetings.transcripts import content, tokenization
from meetings.transcripts.content import Utterance
from meetings.transcripts.services import create_speakers, create_turns, merge_chat, update_turn_texts

# These dates record when a file was written or imported, so a difference is not a conflict.
FALLBACK_DATE_SOURCES = (DateSource.MODIFIED, DateSource.CREATED)


@dataclass
class MergeResult:
    # The names of the export's fields from which something was added, such as `notes`.
    added: list[str] = field(default_factory=list)
    # One translated sentence for each value that differs or exceeds a limit.
    conflicts: list[str] = field(default_factory=list)


def match_documents(meeting: Meeting, entries: Sequence[DocumentEntry]) -> list[Document | None]:
    """Return the stored document for each entry, or None. If either has no text yet, the name alone matches."""
    unmatched = list(meeting.documents.order_by("pk"))

    def pop_match(entry: DocumentEntry, *, compare_text: bool) -> Document | None:
        for stored in unmatched:
            is_match = stored.text == entry.text.strip() if compare_text else not (stored.text and entry.text)
            if is_match and stored.name == entry.name:
                unmatched.remove(stored)
                return stored
        return None

    exact = [pop_match(entry, compare_text=True) for entry in entries]
    return [match or pop_match(entry, compare_text=False) for entry, match in zip(entries, exact, strict=True)]


@dataclass
class _Merger:
    access: Access
    meeting: Meeting
    export: MeetingExport
    result: MergeResult = field(default_factory=MergeResult)

    def record_addition(self, export_field: str) -> None:
        if export_field not in self.result.added:
            self.result.added.append(export_field)

    def record_conflict(self, subject: str) -> None:
        message = gettext("%(subject)s: the export has a different version. The library's version was kept.")
        self.result.conflicts.append(message % {"subject": subject})

    def truncate_to_limit[T](self, subject: str, missing: list[T], stored_count: int, limit: int) -> list[T]:
        """Return the first items of `missing` that fit within `limit`, and record a conflict for the rest."""
        capacity = max(0, limit - stored_count)
        if excess := missing[capacity:]:
            message = gettext("%(subject)s: %(count)d not added, because a meeting has at most %(limit)d.")
            self.result.conflicts.append(message % {"subject": subject, "count": len(excess), "limit": limit})
        return missing[:capacity]

    def set_fields(self, export_field: str, **values: object) -> None:
        for attribute, value in values.items():
            setattr(self.meeting, attribute, value)
        self.meeting.save(update_fields=list(values))
        self.record_addition(export_field)

    def merge_metadata(self) -> None:
        meeting, export = self.meeting, self.export
        # The pipeline has already taken a title or a date from a better source.
        if export.title != meeting.title and export.title_source in (TitleSource.GIVEN, TitleSource.CONTENT):
            self.record_conflict(gettext("Title"))
        if export.recorded_at != meeting.recorded_at and export.date_source not in FALLBACK_DATE_SOURCES:
            self.record_conflict(gettext("Date"))
        if export.language and not meeting.language:
            self.set_fields("language", language=export.language)
        if export.archived and not meeting.archived:
            self.set_fields("archived", archived=True)

    def merge_folder(self, path: Sequence[str]) -> None:
        if not path:
            return
        if not self.meeting.folder_id:
            self.set_fields("folder", folder_id=ensure_folder(self.access, path))
        elif [*map(fold, FolderTree.load_visible(self.access).get_path(self.meeting.folder_id))] != [*map(fold, path)]:
            self.record_conflict(gettext("Folder"))

    def merge_tags(self) -> None:
        present = set(map(fold, tags.list_meeting_tags(self.meeting.pk)))
        missing = [name for name in self.export.tags if fold(name) not in present]
        if additions := self.truncate_to_limit(gettext("Tags"), missing, len(present), MAX_TAGS_PER_MEETING):
            update_meeting_tags(self.access, self.meeting, additions)
            self.record_addition("tags")

    def merge_notes(self) -> None:
        stored = Notes.objects.filter(meeting=self.meeting).values_list("text", flat=True).first() or ""
        # Only whole lines count as present: "Ask Anatole" doesn't contain the note "Ana".
        if not self.export.notes or f"\n{self.export.notes}\n" in f"\n{stored}\n":
            return
        if not stored or self.export.notes.startswith(f"{stored}\n"):
            Notes.objects.update_or_create(meeting=self.meeting, defaults={"text": self.export.notes})
            self.record_addition("notes")
        else:
            self.record_conflict(gettext("Notes"))

    def merge_documents(self) -> None:
        entries, missing = self.export.documents, []
        for entry, stored in zip(entries, match_documents(self.meeting, entries), strict=True):
            if stored is None:
                missing.append(entry)
            elif entry.text and stored.state == Document.State.FAILED:
                fields = meetings.build_text_fields(entry.text) | {"truncated": entry.truncated}
                Document.objects.filter(pk=stored.pk).update(**fields)
                self.record_addition("documents")
        stored_count = self.meeting.documents.count()
        for entry in self.truncate_to_limit(gettext("Documents"), missing, stored_count, MAX_DOCUMENTS_PER_MEETING):
            restore_document(self.meeting, entry)
            self.record_addition("documents")

    def add_transcript(self, turns: Sequence[Utterance]) -> None:
        export, meeting = self.export, self.meeting
        create_speakers(self.access, meeting.pk, turns, export.names)
        create_turns(meeting.pk, turns)
        restore_corrections(meeting, export.corrections)
        self.set_fields(
            "turns",
            status=Status.READY,
            transcript_type=export.transcript_type,
            fingerprint=export.fingerprint or content.compute_transcript_fingerprint(turns),
            **content.compute_transcript_stats(turns, export.names),
        )

    def apply_correction(self, entry: CorrectionEntry, texts: dict[int, str]) -> None:
        """Apply `entry` if it yields the export's text in every turn, and update `texts`, the turns by position."""
        updated = {}
        for position, before, expected_digest in entry.turns:
            text = texts.get(position, "")
            after = tokenization.replace_words(text, entry.find, entry.replace)[0] if entry.find else text
            if text == before and compute_digest(after) == expected_digest:
                updated[position] = after
            elif compute_digest(text) != expected_digest:
                self.record_conflict(gettext("Correction of “%(words)s”") % {"words": entry.find})
                return
        if updated:
            texts |= updated
            restore_corrections(self.meeting, [entry])
            rows = self.meeting.turns.filter(position__in=list(updated)).values_list("position", "pk")
            update_turn_texts(self.meeting, [(updated[position], pk) for position, pk in rows], entry.find)
            self.record_addition("corrections")

    def merge_transcript(self, exported_turns: Sequence[Utterance]) -> None:
        meeting = self.meeting
        if exported_turns and meeting.status in (Status.DRAFT, Status.FAILED) and not meeting.turn_count:
            self.add_transcript(exported_turns)
            return
        texts = dict(meeting.turns.values_list("position", "text"))
        applied = [[tuple(turn) for turn in turns] for turns in meeting.corrections.values_list("turns", flat=True)]
        conflict_count = len(self.result.conflicts)
        for entry in self.export.corrections:
            if entry.turns not in applied:
                self.apply_correction(entry, texts)
        # Text that the library has corrected since the export is not missing.
        text_versions = {(position, before) for turns in applied for position, before, _ in turns}.union(texts.items())
        differs = any((position, turn.text) not in text_versions for position, turn in enumerate(exported_turns))
        if differs and len(self.result.conflicts) == conflict_count:
            self.record_conflict(gettext("Transcript"))

    def merge_speakers(self) -> None:
        entries = {entry.label: entry for entry in self.export.speakers}
        people = get_people_by_origin(self.access, [entry.person for entry in entries.values() if entry.person])
        speakers = self.meeting.speakers.filter(label__in=entries).order_by("pk")
        for pk, label, name, linked_id in speakers.values_list("pk", "label", "name", "appearance__person_id"):
            exported_name, person_id = entries[label].name or "", people.get(entries[label].person or "")
            default_names = ("", content.parse_speaker_name(label))
            should_rename = exported_name not in (name, *default_names)
            has_other_person = person_id and linked_id not in (None, person_id)
            if has_other_person or (should_rename and name not in default_names):
                self.record_conflict(gettext("Speaker “%(label)s”") % {"label": label})
                continue
            if should_rename:
                # A link that was made for the previous name no longer applies.
                Appearance.objects.filter(pk=pk).exclude(person_id=person_id).delete()
                rename_speaker(self.meeting, [pk], exported_name)
                self.record_addition("speakers")
            if person_id and not linked_id and (should_rename or exported_name == name):
                Appearance.objects.create(speaker_id=pk, meeting=self.meeting, person_id=person_id)
                self.record_addition("people")

    def list_summaries_to_add(self, stored: Sequence[Summary]) -> list[transfer.SummaryEntry]:
        """Return the missing summaries in the export's order. The limit excludes the oldest written ones."""
        unmatched = Counter((summary.engine, summary.created_at) for summary in stored)
        built_in_indexes, written_indexes = [], []
        for index, entry in enumerate(self.export.summaries):
            if unmatched[entry.engine, entry.created_at]:
                unmatched[entry.engine, entry.created_at] -= 1
            elif entry.engine != BUILT_IN_ENGINE:
                written_indexes.append(index)
            elif not stored:
                # The built-in summary is derived from the transcript, so the library's own would be equivalent.
                built_in_indexes.append(index)
        written_count = sum(summary.engine != BUILT_IN_ENGINE for summary in stored)
        kept = self.truncate_to_limit(gettext("Summaries"), written_indexes[::-1], written_count, MAX_SUMMARY_VERSIONS)
        return [self.export.summaries[index] for index in sorted(built_in_indexes + kept)]

    def merge_summaries(self) -> None:
        stored, exported = list(self.meeting.summaries.order_by("pk")), self.export.summaries
        if not (additions := self.list_summaries_to_add(stored)):
            return
        transfer.restore_summaries(self.meeting, additions)
        self.record_addition("summaries")
        if not stored:
            return
        current, is_exported_current_added = stored[-1], additions[-1] is exported[-1]
        in_export = (current.engine, current.created_at) in {(entry.engine, entry.created_at) for entry in exported}
        if is_exported_current_added and (in_export or current.engine == BUILT_IN_ENGINE):
            return
        # `delete` clears the id, so `save` reinserts the row with the highest id, which keeps it current.
        current.delete()
        current.save()
        if is_exported_current_added:
            message = gettext("The export's summary was added as an earlier version. The library's stays current.")
            self.result.conflicts.append(message)

    def merge_todos(self) -> None:
        stored = transfer.dump_meeting_entries(self.meeting.pk).todos
        missing, differing = transfer.compare_todos(stored, self.export.todos)
        # A credential's export has the corrected wording, where `stored` has the uncorrected.
        current = transfer.dump_current_entries(self.meeting.pk).todos if differing else []
        for entry in (entry for entry in differing if entry not in current):
            self.record_conflict(gettext("To-do “%(description)s”") % {"description": entry.description})
        if additions := self.truncate_to_limit(gettext("To-dos"), missing, len(stored), MAX_TODOS_PER_MEETING):
            transfer.restore_todos(self.meeting.owner_id, self.meeting.pk, additions)
            self.record_addition("todos")


@transaction.atomic
def merge_meeting(
    access: Access,
    meeting: Meeting,
    export: MeetingExport,
    turns: Sequence[Utterance] = (),
    folder: Sequence[str] | None = None,
) -> MergeResult:
    """Add what `export` has and the locked `meeting` lacks. A second call with the same arguments writes nothing.

    `turns` is the export's transcript, and `folder` overrides `export.folder`. The caller applies `private` first.
    """
    access.require_owner()
    if export.id and export.id != meeting.pk and not meeting.origin_id:
        # Another exported meeting with the same transcript must not merge into this one as well.
        meeting.origin_id = export.id
        meeting.save(update_fields=["origin_id"])
    merger = _Merger(access, meeting, export)
    merger.merge_metadata()
    merger.merge_folder(export.folder if folder is None else folder)
    merger.merge_transcript(turns)
    merger.merge_speakers()
    merger.merge_tags()
    merger.merge_notes()
    merger.merge_documents()
    merger.merge_summaries()
    merger.merge_todos()
    if export.chat and merge_chat(meeting, export.chat):
        merger.record_addition("chat")
    if {"summaries", "todos"} & set(merger.result.added):
        transfer.finish_summary_restore(meeting)
    if merger.result.added:
        record_change(meeting)
    if "turns" in merger.result.added:
        enqueue_initial_summaries(meeting)
    return merger.result
