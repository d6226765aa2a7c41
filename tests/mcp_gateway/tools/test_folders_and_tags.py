"""Folders, tags, the archive and the trash."""

from datetime import timedelta

import pytest
from django.utils import timezone

from accounts.access import Level
from apikeys.selectors import authenticate_key
from audinote_common.exceptions import ServiceError
from mcp_gateway.tools import TOOLS
from meetings.models import Meeting
from meetings.selectors.folders import FolderTree
from meetings.services import deletion, folders, tags
from meetings.services.meetings import organize_meeting
from meetings.tasks import delete_expired_records
from tests.support.examples import EXAMPLE_ARGUMENTS
from tests.support.library import add_key, add_meeting, run_jobs


def call_organize(assistant, meeting, **changes):
    result = assistant.try_call("organize_meeting", meeting_id=meeting.pk, **changes)
    return result.get("meeting") or result["error"]["code"]


def get_folder_path(access, meeting):
    return "/".join(FolderTree.load_visible(access).get_path(Meeting.objects.get(pk=meeting.pk).folder_id))


def get_tag_counts(assistant):
    return {tag["name"]: tag["meeting_count"] for tag in assistant.call("list_tags")["tags"]}


def test_folders_are_listed_in_tree_order_without_out_of_scope_parents(connect, reader, owner, access):
    acme = add_meeting(owner, folder="Clients/Acme/2026").folder.parent
    folders.save_folder(access, None, "board", None, "Minutes")
    rows = reader.call("list_folders")["folders"]
    assert [(row["name"], row["description"]) for row in rows] == [
        ("board", "Minutes"),
        ("Clients", None),
        ("Acme", None),
        ("2026", None),
    ]
    scoped = connect(add_key(owner, folders=["Acme"])).call("list_folders")["folders"]
    assert [(row["name"], row["parent_id"]) for row in scoped] == [("Acme", None), ("2026", acme.pk)]


def test_move_finds_or_creates_the_folder(writer, owner, access, meeting):
    add_meeting(owner, folder="Clients/Acme")
    for folder, path in [("acme", "Clients/Acme"), ("Acme/2027", "Clients/Acme/2027"), ("/Acme", "Acme"), ("/", "")]:
        call_organize(writer, meeting, folder=folder)
        assert get_folder_path(access, meeting) == path
    assert call_organize(writer, meeting, folder="Acme") == call_organize(writer, meeting) == "invalid_arguments"


def test_scoped_key_cannot_move_a_meeting_out_of_scope(connect, owner, access):
    meeting = add_meeting(owner, folder="Shared")
    board = add_meeting(owner, folder="Board").folder_id
    scoped = connect(add_key(owner, Level.WRITE, folders=["Shared"]))
    assert call_organize(scoped, meeting, folder="/") == "forbidden"
    for folder, path in [("/Board", "Shared/Board"), (board, f"Shared/{board}")]:
        call_organize(scoped, meeting, folder=folder)
        assert get_folder_path(access, meeting) == path


def test_organize_sets_the_date_and_archives_without_a_new_revision(writer, meeting):
    assert call_organize(writer, meeting, recorded_at="2026-03-02")["recorded_at"] == "2026-03-02T15:00:00+07:00"
    assert call_organize(writer, meeting, recorded_at="2026-03-02T01:30Z", archived=True)["recorded_at"].endswith(
        "08:30:00+07:00"
    )
    assert [call_organize(writer, meeting, recorded_at=invalid) for invalid in ("2569-03-02", "soon")] == [
        "invalid_arguments"
    ] * 2
    (row,) = writer.call("list_meetings", to="2026-03-02")["meetings"]
    assert (row["archived"], Meeting.objects.get().revision) == (True, 0)


def test_tags_filter_lists_and_search_and_keep_one_spelling(writer, owner, meeting):
    other = add_meeting(owner, "Other")
    assert call_organize(writer, meeting, add_tags=["Zebrafish", " ด่วน "])["tags"] == ["Zebrafish", "ด่วน"]
    assert call_organize(writer, other, add_tags=["ZEBRAFISH"])["tags"] == ["Zebrafish"]
    assert get_tag_counts(writer) == {"Zebrafish": 2, "ด่วน": 1}
    call_organize(writer, other, remove_tags=["zebrafish", "absent"])
    for tool, arguments in [
        ("list_meetings", {"tag": "zebrafish"}),
        ("list_meetings", {"query": "zebrafish"}),
        ("search_meetings", {"query": "budget", "tag": "ด่วน"}),
    ]:
        assert [row["id"] for row in writer.call(tool, **arguments)["meetings"]] == [meeting.pk]
    for invalid in (
        {"add_tags": [" "]},
        {"add_tags": ["a"], "remove_tags": ["A"]},
        {"add_tags": [*map(str, range(49))]},
    ):
        assert call_organize(writer, meeting, **invalid) == "invalid_arguments"


def test_unused_tag_requires_whole_library_scope_and_private_tag_is_hidden(connect, writer, owner, access):
    shared = add_meeting(owner, folder="Shared")
    add_meeting(owner, private=True, tags=["LAYOFFS"])
    tags.create_tags(access, ["Someday", "LAYOFFS"])
    assert (get_tag_counts(writer), get_tag_counts(connect(add_key(owner, folders=["Shared"])))) == ({"Someday": 0}, {})
    assert call_organize(writer, shared, add_tags=["layoffs"])["tags"] == ["layoffs"]


def test_owner_can_rename_merge_and_delete_tags(reader, owner, access):
    add_meeting(owner, tags=["sales", "Deals"]), add_meeting(owner, tags=["sales"])
    tags.rename_tag(access, "sales", "deals")
    assert (get_tag_counts(reader), reader.call("list_meetings", query="deals")["total"]) == ({"deals": 2}, 2)
    tags.rename_tag(access, "Deals", None)
    assert (get_tag_counts(reader), reader.call("list_meetings", query="deals")["total"]) == ({}, 0)


def test_deleting_a_folder_moves_its_contents_up_and_merges_nothing(owner, access):
    meetings = [add_meeting(owner, folder=path) for path in ("A/Old", "A/Old/Notes", "A/Notes", "A/Old/Old")]
    folders.delete_folder(access, meetings[0].folder_id)
    assert [get_folder_path(access, meeting) for meeting in meetings] == ["A", "A/Notes (2)", "A/Notes", "A/Old"]


@pytest.mark.parametrize(
    ("name", "parent", "hint"),
    [("A", "B", "into itself"), ("c", None, "already"), ("a/b", None, "slash"), (" ", None, "name")],
)
def test_invalid_folder_change_is_rejected(owner, access, name, parent, hint):
    add_meeting(owner, folder="A/B"), add_meeting(owner, folder="C")
    with pytest.raises(ServiceError, match=hint):
        folders.save_folder(access, "A", name, parent)


def test_trashed_meeting_is_excluded_from_lists_and_flagged_when_read_by_id(writer, owner, access):
    meeting = add_meeting(owner, tags=["Sales"])
    run_jobs()
    examples = {name: EXAMPLE_ARGUMENTS[name](meeting) for name in TOOLS}
    deletion.trash_meeting(access, meeting.pk)
    assert (writer.call("list_meetings")["total"], get_tag_counts(writer)) == (0, {})
    search = writer.call("search_meetings", query="budget")
    assert (search["meetings"], search["searched"]["meetings"]) == ([], 0)
    assert writer.call("list_meetings", include_trashed=True, query="budget")["meetings"][0]["trashed"] is True
    for name, tool in TOOLS.items():
        if "meeting_id" in tool.input_schema.get("required", ()) and "delete" not in name:
            result = writer.try_call(name, **examples[name])
            if tool.writes:
                assert "trash" in result["error"]["message"], name
            else:
                assert result.get("meeting", result)["trashed"] is True, name
    deletion.restore_meeting(access, meeting.pk)
    assert writer.call("list_meetings", query="budget")["total"] == 1


def test_trashed_meetings_are_purged_after_thirty_days(owner):
    for days in (29, 31):
        add_meeting(owner, str(days), trashed_at=timezone.now() - timedelta(days=days))
    delete_expired_records()
    run_jobs()
    assert Meeting.objects.get().title == "29"


def test_relative_path_is_created_under_the_folder_it_resolves_to(connect, owner, access):
    add_meeting(owner, folder="Acme/Calls")
    meeting = add_meeting(owner, folder="Beta/Calls/2026")
    scoped = connect(add_key(owner, Level.WRITE, folders=["Acme/Calls", "Beta/Calls"]))
    call_organize(scoped, meeting, folder="Calls/2026/Q4")
    assert get_folder_path(access, meeting) == "Beta/Calls/2026/Q4"


def test_calls_with_one_access_snapshot_create_one_folder(owner):
    meetings = [add_meeting(owner, folder="Clients") for _ in range(2)]
    scoped = authenticate_key(add_key(owner, Level.WRITE, folders=["Clients"]))
    assert len({organize_meeting(scoped, meeting.pk, folder="Clients/Q4").folder_id for meeting in meetings}) == 1


def test_earliest_valid_date_can_be_exported(writer, meeting):
    call_organize(writer, meeting, recorded_at="1900-01-01T00:00")
    assert writer.call("export_meeting", meeting_id=meeting.pk, format="json")["data"]["recorded_at"] < "1900"
