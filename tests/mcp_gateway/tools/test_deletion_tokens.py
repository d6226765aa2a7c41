"""Every change to a meeting makes its deletion token stale, and nothing else does."""

from datetime import date

import pytest

from mcp_gateway.tools import TOOLS
from meetings.library.imports.discovery import find_sources
from meetings.library.imports.metadata import ImportOptions
from meetings.library.imports.pipeline import import_files
from meetings.library.services.documents import attach_file
from meetings.people.services import PersonFields, delete_person, import_people
from meetings.search.indexing import maintenance
from meetings.services.deletion import restore_meeting, trash_meeting
from meetings.services.folders import delete_folder
from meetings.services.meetings import delete_document, organize_meeting, set_meeting_private
from meetings.services.tags import rename_tag
from meetings.summaries.todos import create_todo, delete_todo
from tests.mcp_gateway.tools.test_deletion import confirm_deletion, preview_deletion
from tests.support.examples import EXAMPLE_ARGUMENTS
from tests.support.fake_speech import encode_wav, generate_tone
from tests.support.library import add_meeting, run_jobs

# With their example arguments, these leave the meeting as it is. `request_summary` only queues the built-in summary.
TOOLS_WITHOUT_CHANGE = {"create_draft", "import_people", "request_summary"}

CHANGES = {
    "move": lambda access, meeting: organize_meeting(access, meeting.pk, folder="Other"),
    "tag": lambda access, meeting: organize_meeting(access, meeting.pk, add_tags=["New"]),
    "untag": lambda access, meeting: organize_meeting(access, meeting.pk, remove_tags=["Sales"]),
    "date": lambda access, meeting: organize_meeting(access, meeting.pk, recorded_at=date(2026, 1, 2)),
    "archive and revert": lambda access, meeting: [
        organize_meeting(access, meeting.pk, archived=archived) for archived in (True, False)
    ],
    "private and revert": lambda access, meeting: [
        set_meeting_private(access, meeting.pk, flag) for flag in (True, False)
    ],
    "trash": lambda access, meeting: trash_meeting(access, meeting.pk),
    "trash and restore": lambda access, meeting: [
        service(access, meeting.pk) for service in (trash_meeting, restore_meeting)
    ],
    "delete its folder": lambda access, meeting: delete_folder(access, meeting.folder_id),
    "rename its tag": lambda access, meeting: rename_tag(access, "Sales", "Deals"),
    "delete a to-do": lambda access, meeting: delete_todo(access, meeting.todos.get().pk),
    "link a person": lambda access, meeting: import_people(access, [PersonFields(name="Ben Cho")]),
    "unlink a person": lambda access, meeting: delete_person(access, meeting.appearances.get().person_id),
    "attach a document": lambda access, meeting: attach_file(access, meeting.pk, "Plan.txt", b"Ship in May."),
    "remove a document": lambda access, meeting: delete_document(access, meeting.pk, meeting.documents.get().public_id),
}


@pytest.fixture
def meeting(owner, access):
    """Its summary, embedding and extraction jobs are still queued."""
    meeting = add_meeting(owner, folder="Clients", tags=["Sales"])
    create_todo(access, "Book the room", meeting_id=meeting.pk)
    import_people(access, [PersonFields(name="Ana Ruiz")])
    attach_file(access, meeting.pk, "Agenda.txt", b"Travel, then pricing.")
    return meeting


@pytest.mark.parametrize("name", sorted(TOOLS.keys() - {"delete_meeting"}))
def test_tool_makes_the_token_stale_only_if_it_changes_the_meeting(name, writer, meeting):
    arguments = EXAMPLE_ARGUMENTS[name](meeting)
    token = preview_deletion(writer, meeting)["confirmation_token"]
    writer.call(name, **arguments)
    changes_meeting = TOOLS[name].writes and name not in TOOLS_WITHOUT_CHANGE
    assert confirm_deletion(writer, meeting, token) == ("confirmation_stale" if changes_meeting else "ok")


@pytest.mark.parametrize("name", CHANGES)
def test_change_by_the_owner_makes_the_token_stale(name, writer, access, meeting):
    token = preview_deletion(writer, meeting)["confirmation_token"]
    CHANGES[name](access, meeting)
    assert confirm_deletion(writer, meeting, token) == "confirmation_stale"


def test_adding_a_recording_makes_the_token_stale(writer, access, meeting, tmp_path):
    token = preview_deletion(writer, meeting)["confirmation_token"]
    (tmp_path / "call.wav").write_bytes(encode_wav(generate_tone(1)))
    (report,) = import_files(access, list(find_sources(tmp_path / "call.wav")), ImportOptions(into=meeting.pk))
    assert (report.outcome, meeting.recording.extension) == ("imported", "wav")
    assert confirm_deletion(writer, meeting, token) == "confirmation_stale"


def test_indexing_and_writes_that_change_nothing_keep_the_token_valid(writer, access, meeting):
    token = preview_deletion(writer, meeting)["confirmation_token"]
    run_jobs()
    maintenance.refresh_indexes(build=True)
    assert (meeting.documents.get().text, meeting.summaries.count()) == ("Travel, then pricing.", 1)
    organize_meeting(access, meeting.pk, folder="Clients", add_tags=["sales"], remove_tags=["Absent"], archived=False)
    set_meeting_private(access, meeting.pk, False)
    restore_meeting(access, meeting.pk)
    assert confirm_deletion(writer, meeting, token) == "ok"
