"""list_meetings and get_meeting."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounts.access import Access
from mcp_gateway.dispatch import call_tool
from meetings.constants import Status
from meetings.models import Meeting
from meetings.summaries.models import Summary
from tests.support.examples import call_as_owner
from tests.support.library import add_key, add_meeting, run_jobs


def list_titles(assistant, **arguments):
    return [row["title"] for row in assistant.call("list_meetings", **arguments)["meetings"]]


def test_list_row_has_the_documented_fields(reader, meeting, server):
    run_jobs()
    listing = reader.call("list_meetings")
    (row,) = listing["meetings"]
    assert (listing["total"], listing["nextCursor"]) == (1, None)
    assert row.pop("snippet").startswith("The travel budget is the first thing")
    assert datetime.fromisoformat(row.pop("createdAt")) == meeting.created_at.replace(microsecond=0)
    assert row == {
        "id": meeting.pk,
        "title": "Budget review",
        "status": "ready",
        "transcriptType": "vtt",
        "durationMs": 19_000,
        "recorded_at": "2026-09-18T15:00:00+07:00",
        "url": f"{server}/meetings/{meeting.pk}",
        "archived": False,
        "hasSummary": True,
        "speakerCount": 3,
    }


def test_empty_library_returns_an_empty_list(reader):
    assert reader.call("list_meetings") == {"meetings": [], "total": 0, "nextCursor": None}


def test_filter_selects_by_status_and_excludes_hidden_statuses(reader, owner):
    for status in Status:
        Meeting.objects.filter(pk=add_meeting(owner, status.value).pk).update(status=status)
    for name in ("ready", "processing", "draft"):
        assert list_titles(reader, filter=name) == [name]
    assert {"ready", "processing", "draft"} <= set(list_titles(reader))
    assert not {"importing", "deleting"} & set(list_titles(reader))


def test_query_matches_titles_and_speakers_in_any_case_and_script(reader, owner):
    add_meeting(owner, "Планёрка отдела", [("Émile Roux", "Hello there.")])
    add_meeting(owner, "100% done", [("Kai", "Hello there.")])
    assert list_titles(reader, query="ПЛАНЁРКА") == list_titles(reader, query="отдела émile") == ["Планёрка отдела"]
    assert list_titles(reader, query="kai") == ["100% done"]
    assert list_titles(reader, query="_") == []
    assert reader.call("list_meetings", query="roux")["total"] == 1


def test_date_range_is_inclusive_and_in_the_members_time_zone(reader, owner):
    midnight = datetime(2026, 9, 17, 17, tzinfo=UTC)
    for title, offset in [("before", -1), ("first", 0), ("last", 86_399), ("after", 86_400)]:
        add_meeting(owner, title, recorded_at=midnight + timedelta(seconds=offset))
    assert list_titles(reader, **{"from": "2026-09-18", "to": "2026-09-18"}) == ["last", "first"]


@pytest.mark.parametrize(
    ("arguments", "field", "hint"),
    [
        ({"from": "2569-09-18"}, "from", "2026"),
        ({"from": "18/09/2026"}, "from", "YYYY-MM-DD"),
        ({"to": "2026-02-30"}, "to", "day"),
        ({"to": "0001-01-01"}, "to", "1900"),
        ({"from": "2026-09-19", "to": "2026-09-18"}, "to", "before"),
        ({"limit": 0}, "limit", "1"),
        ({"limit": 51}, "limit", "50"),
        ({"limit": "5"}, "limit", "integer"),
        ({"limit": True}, "limit", "integer"),
        ({"filter": "trashed"}, "filter", "draft"),
        ({"query": "x" * 201}, "query", "200"),
        ({"query": "a\x00b"}, "query", "NUL"),
        ({"cursor": "x" * 501}, "cursor", "500"),
    ],
)
def test_invalid_argument_error_names_the_field_and_the_constraint(reader, arguments, field, hint):
    error = reader.get_error("list_meetings", **arguments)
    assert (error["code"], error["field"]) == ("invalid_arguments", field)
    assert hint in error["message"]


@pytest.mark.parametrize("meeting_id", ["", "x" * 201, 5, None, ["a"]])
def test_id_is_a_string_of_1_to_200_characters(reader, meeting_id):
    assert reader.get_outcome("get_meeting", meeting_id=meeting_id) == "invalid_arguments"
    assert reader.get_outcome("get_meeting", meeting_id="x" * 200) == "not_found"


def test_folder_filter_takes_an_id_name_or_path_and_includes_subfolders(reader, owner):
    acme = add_meeting(owner, "acme", folder="Clients/Acme")
    add_meeting(owner, "notes", folder="Clients/Acme/2026")
    add_meeting(owner, "other", folder="2026")
    for folder in (acme.folder_id, "acme", "Clients/Acme", "Clients"):
        assert set(list_titles(reader, folder=folder)) == {"acme", "notes"}
    assert (list_titles(reader, folder="Acme/2026"), list_titles(reader, folder="/2026")) == (["notes"], ["other"])
    assert reader.get_outcome("list_meetings", folder="2026") == "invalid_arguments"
    assert reader.get_outcome("list_meetings", folder="Nowhere") == "not_found"


def test_out_of_scope_folders_look_missing(connect, owner):
    add_meeting(owner, "in", folder="Clients/Acme/2026")
    hidden = add_meeting(owner, "out", folder="2026")
    scoped_reader = connect(add_key(owner, folders=["Acme"]))
    assert scoped_reader.call("list_meetings")["total"] == 1
    assert list_titles(scoped_reader, folder="2026") == ["in"]
    for folder in ("Clients", "Clients/Acme", hidden.folder_id):
        assert scoped_reader.get_error("list_meetings", folder=folder) == scoped_reader.get_error(
            "list_meetings", folder="Nowhere"
        )


def test_pages_hold_fifty_rows_and_are_stable_under_insertion(reader, owner):
    expected = {add_meeting(owner, lines=[]).pk for _ in range(60)}
    first = reader.call("list_meetings")
    add_meeting(owner, recorded_at=datetime(2026, 12, 1, tzinfo=UTC))
    second = reader.call("list_meetings", cursor=first["nextCursor"])
    assert (len(first["meetings"]), len(second["meetings"]), second["nextCursor"]) == (50, 10, None)
    assert {row["id"] for row in first["meetings"] + second["meetings"]} == expected


def test_page_of_long_rows_ends_early_with_a_cursor(reader, owner):
    for _ in range(50):
        add_meeting(owner, '"' * 200, [("Kai", "\\" * 200)])
    pages = list(reader.iter_pages("list_meetings"))
    assert len(pages) == 2
    assert all(len(json.dumps(page, separators=(",", ":"), ensure_ascii=False)) < 40_000 for page in pages)
    assert len({row["id"] for page in pages for row in page["meetings"]}) == 50


def test_cursor_is_valid_only_for_its_query_and_member(reader, connect, owner, outsider):
    add_meeting(owner), add_meeting(owner)
    cursor = reader.call("list_meetings", limit=1)["nextCursor"]
    assert len(list_titles(reader, cursor=cursor, limit=5.0)) == 1
    assert reader.get_outcome("list_meetings", cursor=cursor, query="budget") == "invalid_cursor"
    assert connect(add_key(outsider)).get_outcome("list_meetings", cursor=cursor) == "invalid_cursor"


@settings(max_examples=60)
@given(cursor=st.text(min_size=1).filter(lambda text: "\x00" not in text))
def test_forged_cursor_is_rejected(meeting, cursor):
    for tool, arguments in [("list_meetings", {}), ("get_transcript", {"meeting_id": meeting.pk})]:
        result = call_tool(Access.for_owner(meeting.owner), tool, arguments | {"cursor": cursor})
        assert result.error.code == "invalid_cursor"


@settings(max_examples=15)
@given(minutes=st.lists(st.integers(0, 4), max_size=9), limit=st.integers(1, 4))
def test_pagination_returns_each_meeting_once_newest_first(owner, minutes, limit):
    Meeting.objects.all().delete()
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for minute in minutes:
        add_meeting(owner, str(minute), [], recorded_at=start + timedelta(minutes=minute, microseconds=minute % 2))
    rows, cursor = [], None
    while True:
        page = call_tool(Access.for_owner(owner), "list_meetings", {"limit": limit, "cursor": cursor}).data
        rows += page["meetings"]
        if not (cursor := page["nextCursor"]):
            break
    assert [int(row["title"]) for row in rows] == sorted(minutes, reverse=True)
    assert len({row["id"] for row in rows}) == len(minutes)


def test_get_meeting_returns_details_speakers_insights_and_the_job(reader, owner):
    meeting = add_meeting(owner, "งบประมาณ", folder="Finance")
    before = reader.call("get_meeting", meeting_id=meeting.pk)["meeting"]
    assert (before["job"], before["insights"]["summary"]) == (
        {"kind": "summary", "state": "queued", "progressPct": 0},
        None,
    )
    run_jobs()
    result = reader.call_tool("get_meeting", {"meeting_id": meeting.pk})
    assert "งบประมาณ" in result.content[0].text
    details = result.structured_content["meeting"]
    assert details["job"] == {"kind": "summary", "state": "done", "progressPct": 100}
    assert (details["revision"], details["has_transcript"], details["date_source"]) == (0, True, "content")
    assert details["folder"] == {"id": meeting.folder_id, "name": "Finance"}
    assert [(speaker["label"], speaker["name"]) for speaker in details["speakers"]] == [
        ("Ana Ruiz", "Ana Ruiz"),
        ("Ben Cho", "Ben Cho"),
        ("Speaker 3", None),
    ]
    assert "extractive" in details["insights"]["summary"].lower()


def test_draft_has_no_transcript(writer):
    draft = writer.call("create_draft", operation_id=str(uuid.uuid4()))
    details = writer.call("get_meeting", meeting_id=draft["id"])["meeting"]
    assert (details["status"], details["has_transcript"], details["transcriptType"]) == ("draft", False, None)


def test_oversized_summary_is_truncated_and_flagged(reader, meeting):
    Summary.objects.create(meeting=meeting, engine="assistant", text='"' * 30_000)
    result = reader.call("get_meeting", meeting_id=meeting.pk)
    assert result["truncated"] is True
    assert len(json.dumps(result, separators=(",", ":"), ensure_ascii=False)) < 40_000
    assert sum(len(page["summary"]) for page in reader.iter_pages("get_meeting_notes", meeting_id=meeting.pk)) == 30_000


def test_todos_are_dropped_from_the_end_once_the_summary_is_truncated(writer, meeting):
    Summary.objects.create(meeting=meeting, engine="assistant", text="word " * 1000)
    descriptions = [f"{index} " + "x" * 490 for index in range(80)]
    for description in descriptions:
        call_as_owner(meeting.owner, "create_action_item", meeting_id=meeting.pk, description=description)
    result = writer.call("get_meeting", meeting_id=meeting.pk)
    returned = [todo["description"] for todo in result["meeting"]["insights"]["action_items"]]
    assert (result["truncated"], len(result["meeting"]["insights"]["summary"])) == (True, 500)
    assert 50 < len(returned) < 80
    assert returned == descriptions[: len(returned)]
