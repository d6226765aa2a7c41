"""Importing single files: titles, dates, duplicates, invalid input and chunked storage."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath

import pytest

from accounts.access import Access, Level
from apikeys.selectors import authenticate_key
from audinote_common.dates import parse_iso_datetime
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_DOCUMENT_CHARS
from meetings.library.exports.archive import iterate_export_files
from meetings.library.exports.schemas import MANIFEST_FILE
from meetings.library.exports.serializers import export_meeting_text, serialize_meeting
from meetings.library.imports import services as import_services
from meetings.library.imports.discovery import find_sources
from meetings.library.imports.metadata import ImportOptions
from meetings.library.imports.pipeline import import_files
from meetings.models import Job, Meeting
from meetings.people.models import Appearance
from meetings.people.services import PersonFields, save_person, set_speaker_name
from meetings.selectors.folders import FolderTree
from meetings.services.folders import ensure_folder
from meetings.transcripts.models import Turn
from meetings.transcripts.selectors import list_named_turns
from tests.support.concurrency import run_concurrently
from tests.support.imports import build_sources
from tests.support.library import add_key, add_meeting, run_jobs

CUES = "\n\n00:00:01.000 --> 00:00:04.000\n<v Kai>Café prices go up in May.</v>\n"
VTT = "WEBVTT" + CUES
SRT = "1\n00:00:01,000 --> 00:00:04,000\nWelcome back.\n"


def import_file(access, content, name="notes.vtt", modified=None, **options):
    (source,) = build_sources({name: content.encode() if isinstance(content, str) else content})
    (report,) = import_files(access, [replace(source, modified=modified)], ImportOptions(**options))
    if report.error:
        raise report.error
    return report


def build_long_vtt(turn_count):
    return "WEBVTT\n" + "".join(
        f"\n00:00:{n:02}.000 --> 00:00:{n:02}.500\n<v Kai>Point {n}\n" for n in range(turn_count)
    )


def test_title_comes_from_the_content_or_else_the_file_name(access):
    assert import_file(access, "WEBVTT - Spring prices" + CUES).meeting.title == "Spring prices"
    assert import_file(access, VTT + "Yes.", "Weekly  sync.v2.vtt").meeting.title == "Weekly sync.v2"
    assert len(import_file(access, VTT + "No.", "x" * 250 + ".vtt").meeting.title) == 200


@pytest.mark.parametrize(
    ("header", "name", "given", "source", "expected_utc"),
    [
        ("\nDate: 2026-03-02", "GMT20260918-080717_a.vtt", "2026-05-06T09:00", "given", "2026-05-06T02:00"),
        ("\nDate: 2026-03-02", "GMT20260918-080717_a.vtt", None, "content", "2026-03-01T17:00"),
        ("", "GMT20260918-080717_a.vtt", None, "name", "2026-09-18T08:07:17"),
        ("", "a.vtt", None, "modified", "2025-01-01T00:00"),
    ],
)
def test_the_date_comes_from_the_best_source_in_the_members_zone(access, header, name, given, source, expected_utc):
    options = {"date": given and parse_iso_datetime(given), "modified": datetime(2025, 1, 1, tzinfo=UTC)}
    meeting = import_file(access, f"WEBVTT{header}{CUES}", name, **options).meeting
    assert (meeting.date_source, meeting.recorded_at) == (source, datetime.fromisoformat(f"{expected_utc}Z"))


def test_same_transcript_is_a_duplicate_in_any_encoding_or_format(access, outsider):
    first = import_file(access, VTT).meeting
    exports = [export_meeting_text(access, first.pk, "srt"), json.dumps(serialize_meeting(access, first.pk))]
    for content_variant in (VTT.replace("\n", "\r\n").encode("utf-16"), VTT.encode("cp1252"), *exports):
        report = import_file(access, content_variant, "copy.txt")
        assert (report.meeting, report.outcome) == (first, "duplicate")
    assert import_file(Access.for_owner(outsider), VTT).outcome == "imported"


@pytest.mark.parametrize(("text", "encoding"), [("งบประมาณของไตรมาส", "cp874"), ("Бюджет квартала", "cp1251")])
def test_legacy_code_page_is_rejected_and_not_misdecoded(access, text, encoding):
    with pytest.raises(ServiceError, match="save it as UTF-8"):
        import_file(access, f"WEBVTT\n\n00:01.000 --> 00:02.000\n{text}\n".encode(encoding))


def test_duplicate_outside_the_folder_scope_is_not_revealed(owner, access):
    import_file(access, VTT, folder="Board")
    ensure_folder(access, ["Shared"])
    limited = authenticate_key(add_key(owner, Level.WRITE, folders=["Shared"], can_upload=True))
    report = import_file(limited, VTT)
    assert report.outcome == "imported"
    assert FolderTree.load_visible(access).get_path(report.meeting.folder_id) == ["Shared"]


@pytest.mark.parametrize("turns", [3, 25], ids=["whole", "in chunks"])
def test_concurrent_imports_create_one_complete_meeting(access, monkeypatch, turns):
    monkeypatch.setattr(import_services, "CHUNK_TURNS", 10)
    results = run_concurrently(*[partial(import_file, access, build_long_vtt(turns))] * 3)
    run_jobs()
    assert [stored.outcome for stored in results].count("imported") == 1
    assert [turn.text for turn in list_named_turns(Meeting.objects.get().pk)] == [f"Point {n}" for n in range(turns)]


def test_import_that_fails_between_chunks_stays_hidden_and_is_purged(access, monkeypatch):
    monkeypatch.setattr(import_services, "CHUNK_TURNS", 10)
    monkeypatch.setattr("meetings.services.purge.WRITE_PAUSE_SECONDS", -1)
    with pytest.raises(ValueError, match="sleep"):
        import_file(access, build_long_vtt(25))
    assert (Turn.objects.count(), Meeting.objects.visible_to(access).count()) == (10, 0)
    run_jobs()
    assert not Meeting.objects.exists()


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ('{"format": "audinote-meeting", "turns": [', "broken"),
        ('{"hello": 1}', "holds no transcript"),
        ('{"format": "audinote-meeting", "version": 3, "new": 1}', "newer Audinote"),
        ('{"format": "audinote-meeting", "turns": [{"text": "a"}]}', "turns.0"),
        ('{"format": "audinote-meeting", "recorded_at": "0001-01-01T00:00:00Z"}', "recorded_at"),
    ],
)
def test_invalid_json_is_rejected_with_the_reason(access, content, hint):
    with pytest.raises(ServiceError, match=hint):
        import_file(access, content, "a.json")


def import_directory(access, path):
    assert not [report.error for report in import_files(access, list(find_sources(path))) if report.error]


def test_subdirectories_become_folders_and_hidden_files_and_link_cycles_are_skipped(access, tmp_path):
    (tmp_path / "Clients" / "Acme").mkdir(parents=True)
    (tmp_path / "Clients" / "Acme" / os.fsdecode(b"caf\xe9.vtt")).write_text(VTT)
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    (tmp_path / "Clients" / "loop").symlink_to(tmp_path)
    import_directory(access, tmp_path)
    assert FolderTree.load_visible(access).get_path(Meeting.objects.get().folder_id) == ["Clients", "Acme"]


def test_file_extension_does_not_cause_a_rejection(access):
    names = ("Call with J.Smith", "standup.log", "Weekly sync.docx.bak")
    files = {name: f"Ana: Is this {name}?\nBen: Yes.\nAna: Good.".encode() for name in names}
    assert [report.outcome for report in import_files(access, build_sources(files))] == ["imported"] * 3


def test_nul_and_surrogate_characters_in_a_document_are_sanitized(access):
    sentences = [{"speaker_name": "Ana", "text": "Hello."}]
    meeting = import_file(
        access, json.dumps({"sentences": sentences, "summary": "Agreed.\0\ud800" + "x" * MAX_DOCUMENT_CHARS})
    ).meeting
    document = meeting.documents.get()
    assert (document.text[:17], document.truncated) == ("Summary\nAgreed.?x", True)


def test_export_then_import_restores_everything_once(owner, access, outsider, tmp_path):
    add_meeting(owner, "../Q3: a/b?", folder="../งบ:2026", private=True, revision=4)
    original = add_meeting(owner, "Twin")
    Meeting.objects.filter(pk=add_meeting(owner, "Twin").pk).update(fingerprint=original.fingerprint)
    add_meeting(owner, "A draft", lines=[])
    ensure_folder(access, ["Empty", "Inside"])
    run_jobs()
    files = {name: file.read() for name, file in iterate_export_files(access)}
    for name, content in files.items():
        assert ".." not in name.parts
        Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, name).write_bytes(content)

    outsider.timezone = owner.timezone
    other_access = Access.for_owner(outsider)
    for target in (other_access, other_access, access):
        import_directory(target, tmp_path)
    assert Meeting.objects.count() == 8
    restored = {name: file.read() for name, file in iterate_export_files(other_access)}
    # The manifest lists file names, which have each library's own ids.
    del restored[PurePosixPath(MANIFEST_FILE)], files[PurePosixPath(MANIFEST_FILE)]
    assert sorted(restored.values()) == sorted(files.values())
    assert not Job.objects.filter(meeting__owner=outsider).exists()


def test_restored_speaker_links_to_the_original_person_and_not_to_one_with_the_same_name(access, meeting, outsider):
    save_person(access, None, PersonFields(name="Ana Ruiz"))
    linked_person = save_person(access, None, PersonFields(name="Ana Ruiz Soto"))
    for label, name in (("Ana Ruiz", "Ana Ruiz"), ("Speaker 3", "Ana")):
        set_speaker_name(access, meeting.pk, label, name, linked_person.pk)
    import_files(
        Access.for_owner(outsider), build_sources({name: file.read() for name, file in iterate_export_files(access)})
    )
    links = Appearance.objects.filter(meeting__owner=outsider).values_list("speaker__label", "person__name")
    assert dict(links) == {"Ana Ruiz": "Ana Ruiz Soto", "Speaker 3": "Ana Ruiz Soto"}


def test_export_larger_than_the_transcript_size_limit_is_restored(owner, access, outsider, tmp_path):
    add_meeting(owner, documents=[{"name": "Report", "text": "ก" * 2_000_000}] * 9)
    for name, file in iterate_export_files(access):
        if name.parent.name == "meetings":
            (tmp_path / name.name).write_bytes(file.read())
    assert max(path.stat().st_size for path in tmp_path.iterdir()) > 50_000_000
    import_directory(Access.for_owner(outsider), tmp_path)
    assert Meeting.objects.get(owner=outsider).documents.count() == 9
