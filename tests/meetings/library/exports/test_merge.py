"""Merging an exported meeting into a library that has its transcript."""

import json

import pytest
from django.db import transaction

from accounts.access import Level
from audinote_common.exceptions import ServiceError
from meetings.library.exports import merge
from meetings.library.exports.merge import MergeResult, merge_meeting
from meetings.library.exports.schemas import parse_export
from meetings.library.exports.serializers import serialize_meeting
from meetings.people.services import set_speaker_name
from meetings.services.changes import lock_meeting
from meetings.services.meetings import append_notes, organize_meeting
from meetings.summaries.selectors import list_meeting_todos
from meetings.summaries.todos import update_todo
from meetings.transcripts.content import Utterance
from tests.meetings.library.exports.conftest import correct_words
from tests.support.library import add_meeting, build_key_access, run_jobs, snapshot_database
from tests.support.summaries import write_summary

CONTENT = ("folder", "tags", "notes", "documents", "corrections", "speakers", "turns", "todos")


def merge_export(access, meeting, data):
    export = parse_export(json.dumps(data))
    turns = [Utterance(t["speaker_label"], t["start_ms"], t["end_ms"], t["text"]) for t in data["turns"]]
    with transaction.atomic():
        return merge_meeting(access, lock_meeting(access, meeting.pk, Level.WRITE), export, turns)


def get_content(data):
    summaries = [summary for summary in data["summaries"] if summary["engine"] != "extractive"]
    return {name: data[name] for name in CONTENT} | {"summaries": summaries}


@pytest.mark.parametrize("fields", [{}, {"turns": []}], ids=["transcript", "draft"])
def test_everything_missing_is_added_and_a_repeat_writes_nothing(
    access, edited_meeting, target_access, outsider, fields
):
    data, copy = serialize_meeting(access, edited_meeting.pk), add_meeting(outsider, **fields)
    run_jobs()
    result = merge_export(target_access, copy, data)
    assert result.conflicts == []
    assert {"folder", "tags", "notes", "documents", "summaries", "todos"} < set(result.added)
    assert get_content(serialize_meeting(target_access, copy.pk)) == get_content(data)
    before = snapshot_database()
    assert merge_export(target_access, copy, data) == merge_export(access, edited_meeting, data) == MergeResult()
    assert snapshot_database() == before


def test_conflicts_are_named_and_the_library_values_are_kept(access, edited_meeting, target_access, outsider):
    data, copy = serialize_meeting(access, edited_meeting.pk), add_meeting(outsider, "Local title", folder="Home")
    append_notes(target_access, copy.pk, "Local notes.")
    write_summary(target_access, copy, "Local summary.")
    set_speaker_name(target_access, copy.pk, "Speaker 3", "Lee Park")
    correct_words(target_access, copy, "forecast", "estimate")
    before = serialize_meeting(target_access, copy.pk)
    conflicts = merge_export(target_access, copy, data).conflicts
    assert [conflict.partition(":")[0] for conflict in conflicts] == [
        "Title",
        "Folder",
        "Correction of “forecast”",
        "Correction of “outlook”",
        "Speaker “Speaker 3”",
        "Notes",
        "The export's summary was added as an earlier version. The library's stays current.",
    ]
    after = serialize_meeting(target_access, copy.pk)
    assert all(after[name] == before[name] for name in ("folder", "notes", "speakers", "turns"))
    # The export's current summary becomes an earlier version, and the library's stays last.
    oldest, exported, current = (summary["text"] for summary in after["summaries"])
    assert (oldest, exported, current) == ("Superseded summary.", data["summaries"][-1]["text"], "Local summary.")


def test_an_older_export_reverts_no_later_edit(access, edited_meeting):
    data = serialize_meeting(access, edited_meeting.pk)
    append_notes(access, edited_meeting.pk, "And Porto.")
    correct_words(access, edited_meeting, "projection", "plan")
    write_summary(access, edited_meeting, "Newest summary.")
    update_todo(access, list_meeting_todos(edited_meeting.pk)[-1]["id"], status="done")
    before = snapshot_database()
    result = merge_export(access, edited_meeting, data)
    assert [conflict.partition(":")[0] for conflict in result.conflicts] == ["To-do “Book a room”"]
    assert snapshot_database() == before


def test_a_credentials_export_matches_its_source_meeting(access, edited_meeting):
    data = serialize_meeting(build_key_access(access.owner_id, folder_ids=None), edited_meeting.pk)
    assert merge_export(access, edited_meeting, data) == MergeResult()


def test_values_over_a_limit_are_reported(access, edited_meeting, target_access, outsider):
    copy = add_meeting(outsider)
    organize_meeting(target_access, copy.pk, add_tags=[f"tag {number}" for number in range(50)])
    result = merge_export(target_access, copy, serialize_meeting(access, edited_meeting.pk))
    assert result.conflicts == ["Tags: 1 not added, because a meeting has at most 50."]
    assert "notes" in result.added


@pytest.mark.parametrize(
    ("exported_notes", "is_conflict"), [("Ana", True), ("Ask", True), ("Ask Anatole", False), ("", False)]
)
def test_exported_notes_are_present_only_as_whole_lines(access, meeting, exported_notes, is_conflict):
    append_notes(access, meeting.pk, "Ask Anatole\nBook a room")
    result = merge_export(access, meeting, serialize_meeting(access, meeting.pk) | {"notes": exported_notes})
    assert [conflict.partition(":")[0] for conflict in result.conflicts] == (["Notes"] if is_conflict else [])


def test_nothing_is_added_to_a_meeting_that_is_over_a_limit(access, meeting, monkeypatch):
    organize_meeting(access, meeting.pk, add_tags=["a", "b"])
    monkeypatch.setattr(merge, "MAX_TAGS_PER_MEETING", 1)
    result = merge_export(access, meeting, serialize_meeting(access, meeting.pk) | {"tags": ["c", "d"]})
    assert result == MergeResult(conflicts=["Tags: 2 not added, because a meeting has at most 1."])


def test_summary_limit_applies_to_an_export_with_no_built_in_summary(
    access, edited_meeting, target_access, outsider, monkeypatch
):
    data, copy = serialize_meeting(access, edited_meeting.pk), add_meeting(outsider, turns=[])
    data["summaries"] = get_content(data)["summaries"]
    monkeypatch.setattr(merge, "MAX_SUMMARY_VERSIONS", 1)
    result = merge_export(target_access, copy, data)
    assert result.conflicts == ["Summaries: 1 not added, because a meeting has at most 1."]
    assert get_content(serialize_meeting(target_access, copy.pk))["summaries"] == data["summaries"][-1:]


def test_a_credential_cannot_merge(access, meeting):
    credential = build_key_access(access.owner_id, Level.WRITE, folder_ids=None)
    with pytest.raises(ServiceError, match="Only the library's owner"):
        merge_export(credential, meeting, serialize_meeting(access, meeting.pk))
