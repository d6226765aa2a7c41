"""Round trips: a complete export, imported through the pipeline."""

import json

import pytest

from meetings.library.exports.archive import LIBRARY_FILE, iterate_export_files, stream_export_zip
from meetings.library.exports.schemas import MANIFEST_FILE
from meetings.library.services.documents import attach_file
from meetings.models import Document, Meeting
from meetings.people.selectors import filter_visible_people
from meetings.people.services import PersonFields, import_people
from meetings.selectors.folders import FolderTree
from meetings.selectors.tags import list_tags
from meetings.services.meetings import set_meeting_private
from meetings.services.tags import create_tags
from meetings.storage import get_document_path
from tests.meetings.library.exports.test_incomplete import delete_meeting
from tests.support.fake_speech import encode_wav, generate_tone
from tests.support.imports import ZOOM_CHAT, build_vtt, import_named_files
from tests.support.library import add_meeting, build_key_access, run_jobs, snapshot_database

CALL = {"GMT20260918-080717_Recording.transcript.vtt": build_vtt()}
CALL_CHAT = {"GMT20260918-080717_RecordingnewChat.txt": ZOOM_CHAT}


def export_files(access):
    return {str(name): content.read() for name, content in iterate_export_files(access)}


def get_content(access):
    """Return the library file, the meetings' JSON and the media, ignoring revisions and the ids in file names."""
    files = export_files(access)
    meetings = [json.loads(data) | {"revision": 0} for name, data in files.items() if name.startswith("meetings/")]
    media = sorted((name.rpartition("/")[2], data) for name, data in files.items() if name.startswith("files/"))
    return json.loads(files[LIBRARY_FILE]), sorted(meetings, key=lambda meeting: meeting["id"]), media


def list_names_visible_to_keys(member_id):
    credential = build_key_access(member_id, folder_ids=None)
    folders = [node.name for node in FolderTree.load_visible(credential).nodes.values()]
    return {
        *folders,
        *(tag.name for tag in list_tags(credential)),
        *(row.name for row in filter_visible_people(credential)),
    }


@pytest.fixture
def recorded_meeting(access):
    (report,) = import_named_files(
        access, CALL | CALL_CHAT | {"GMT20260918-080717_Recording.wav": encode_wav(generate_tone(1))}, folder="Calls"
    )
    for text in (b"First.", b"Second."):
        attach_file(access, report.meeting.pk, "Agenda.txt", text)
    import_people(access, [PersonFields(name="Kai", phone="555 0100")])
    run_jobs()
    return report.meeting


def test_an_export_restores_everything(access, edited_meeting, recorded_meeting, target_access):
    import_named_files(access, {"meeting_saved_chat.txt": ZOOM_CHAT.replace(b"kiln", b"van")})
    reports = import_named_files(target_access, {"export.zip": b"".join(stream_export_zip(access))})
    assert [(report.error, report.warnings) for report in reports] == [(None, [])] * 4
    library, meetings, media = get_content(target_access)
    assert (library, meetings, media) == get_content(access)
    assert sorted(len(meeting["chat"]) for meeting in meetings) == [0, 2, 2]
    assert {library["version"], *(meeting["version"] for meeting in meetings)} == {2}


def test_an_export_merges_into_a_library_that_has_the_transcript(access, recorded_meeting, target_access):
    (report,) = import_named_files(target_access, CALL)
    attach_file(target_access, report.meeting.pk, "Agenda.txt", b"Second.")
    run_jobs()
    files = export_files(access)
    assert [(report.outcome, report.warnings) for report in import_named_files(target_access, files)] == [
        ("library", []),
        ("updated", []),
    ]
    (_, (merged,), _), (_, (source,), _) = get_content(target_access), get_content(access)
    assert all(merged[name] == source[name] for name in ("chat", "folder", "speakers"))
    assert merged["speakers"][0]["person"]
    documents = Document.objects.filter(meeting=report.meeting).order_by("pk")
    assert [get_document_path(row.meeting_id, row.public_id).read_bytes() for row in documents] == [
        b"Second.",
        b"First.",
    ]
    before = snapshot_database()
    assert [report.outcome for report in import_named_files(target_access, files)] == ["library", "duplicate"]
    assert snapshot_database() == before


def test_private_flags_of_a_deleted_meetings_folder_tag_and_person_survive_a_round_trip(owner, access, target_access):
    create_tags(access, ["merger", "open"])
    import_people(access, [PersonFields(name="Ana Ruiz"), PersonFields(name="Lee Park")])
    meeting = add_meeting(owner, folder="Secret deal", tags=["merger"])
    set_meeting_private(access, meeting.pk, True)
    delete_meeting(meeting.pk)
    import_named_files(target_access, export_files(access))
    assert (
        list_names_visible_to_keys(target_access.owner_id)
        == list_names_visible_to_keys(owner.pk)
        == {"open", "Lee Park"}
    )
    assert get_content(target_access) == get_content(access)


def test_a_private_import_reveals_nothing(access, edited_meeting, target_access):
    create_tags(access, ["unused"])
    import_people(access, [PersonFields(name="Lee Park")])
    import_named_files(target_access, export_files(access), folder="Restored", private=True)
    assert list_names_visible_to_keys(target_access.owner_id) == set()


def test_an_export_interrupted_at_any_file_imports_nothing(access, recorded_meeting, target_access):
    files = list(export_files(access).items())
    assert files[-1][0] == MANIFEST_FILE
    before = snapshot_database()
    for index, (name, data) in enumerate(files):
        reports = import_named_files(
            target_access, {f"export/{path}": content for path, content in [*files[:index], (name, data[:-2])]}
        )
        assert {report.outcome for report in reports} == {"failed"}, name
    archive = b"".join(stream_export_zip(access))
    for size in (len(archive) // 2, len(archive) - 30):
        assert [report.outcome for report in import_named_files(target_access, {"export.zip": archive[:size]})] == [
            "failed"
        ]
    assert snapshot_database() == before


def test_truncated_file_rejects_the_export_and_a_missing_file_is_reported(access, recorded_meeting, target_access):
    files = export_files(access)
    name = next(name for name in files if name.endswith("recording.wav"))
    assert "was exported with" in import_named_files(target_access, files | {name: files[name][:-1]})[0].error.message
    assert not Meeting.objects.filter(owner_id=target_access.owner_id).exists()
    recorded_meeting.recording.path.unlink()
    for incomplete in (export_files(access), {path: data for path, data in files.items() if path != name}):
        errors = [report.error.message for report in import_named_files(target_access, incomplete) if report.error]
        assert errors == [f"{name} is missing from the export."]
    assert Meeting.objects.filter(owner_id=target_access.owner_id).count() == 1
