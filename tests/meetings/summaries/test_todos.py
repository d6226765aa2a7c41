"""list_action_items, create_action_item and update_action_item."""

from datetime import UTC, date, datetime, timedelta
from functools import partial

import pytest
from django.db.models import F

from accounts.access import Level
from audinote_common.exceptions import ServiceError
from meetings.services.deletion import trash_meeting
from meetings.summaries import todos
from meetings.summaries.models import Todo
from meetings.summaries.selectors import list_meeting_todos
from meetings.summaries.todos import create_todo, delete_todo, update_todo
from tests.support.concurrency import run_concurrently
from tests.support.library import add_key, add_meeting, run_jobs
from tests.support.summaries import FORECAST_TASK, PRICING_QUESTION, TRAVEL_DECISION, write_summary


def list_descriptions(assistant, **arguments):
    pages = assistant.iter_pages("list_action_items", **arguments)
    return [row["description"] for page in pages for row in page["action_items"]]


def test_repeated_request_is_deduplicated_and_later_conflicts(appender, meeting):
    request = {"description": "Book the room", "meeting_id": meeting.pk, "due_on": "2026-10-01", "assignee": "Ana"}
    results = run_concurrently(*[partial(appender.call, "create_action_item", **request)] * 4)
    assert sorted(result["already_existed"] for result in results) == [False, True, True, True]
    (row,) = appender.call("list_action_items")["action_items"]
    assert all(result["action_item"] == row for result in results)
    assert row.items() >= (request | {"status": "open", "meeting_title": "Budget review", "evidence": None}).items()
    assert row["meeting_url"].endswith(meeting.pk)
    assert (
        appender.get_outcome("create_action_item", description=" book  the ROOM", meeting_id=meeting.pk) == "conflict"
    )
    assert appender.get_outcome("create_action_item", description="Book the room") == "ok"
    Todo.objects.update(created_at=F("created_at") - timedelta(seconds=121))
    assert appender.get_outcome("create_action_item", **request) == "conflict"
    assert appender.call("create_action_item", description="Book the room")["already_existed"] is False


def test_invalid_argument_errors_name_the_field(writer):
    for tool, field, value in [
        ("create_action_item", "description", " \n"),
        ("create_action_item", "description", "x" * 501),
        ("list_action_items", "updated_since", "2026-09-30T08:00:00"),
        ("list_action_items", "updated_since", "0001-01-01T00:00:00Z"),
        ("list_action_items", "updated_since", 5),
        ("list_action_items", "due_before", "2569-01-01"),
        ("list_action_items", "limit", 101),
    ]:
        error = writer.get_error(tool, **{field: value})
        assert (error["code"], error["field"]) == ("invalid_arguments", field)
    assert writer.get_error("update_action_item", action_item_id="a", due_on="Friday")["field"] == "due_on"
    assert writer.get_outcome("update_action_item", action_item_id="a", status=None) == "invalid_arguments"


def test_update_changes_only_the_given_fields(writer, access, meeting):
    create_todo(access, "Taken", meeting_id=meeting.pk)
    first = writer.call(
        "create_action_item", description="Book", meeting_id=meeting.pk, due_on="2026-10-01", assignee="Ana"
    )["action_item"]
    update = partial(writer.try_call, "update_action_item", action_item_id=first["id"])
    assert update(status="open")["action_item"] == first
    done = update(status="done", due_on=None)["action_item"]
    assert {name for name in first if first[name] != done[name]} == {"status", "updated_at"}
    cleared = update(due_on="", assignee="", description="BOOK")["action_item"]
    assert (cleared["due_on"], cleared["assignee"], cleared["description"]) == (None, None, "BOOK")
    assert update(description="taken")["error"]["code"] == "conflict"


def test_list_is_filtered_and_ordered_by_updated_at(reader, access, owner):
    early = add_meeting(owner, folder="Team/Weekly", recorded_at=datetime(2026, 9, 13, 18, tzinfo=UTC))
    late = add_meeting(owner)
    run_jobs()
    write_summary(access, late)
    one, _ = create_todo(access, "One", meeting_id=early.pk, assignee="ÉVA Ruiz", due_on=date(2026, 9, 20))
    create_todo(access, "Two", meeting_id=late.pk, assignee="Maéva")
    create_todo(access, "Three", assignee="สมชาย ใจดี")
    Todo.objects.update(updated_at=F("updated_at") - timedelta(hours=1))
    updated_at = update_todo(access, one.pk, status="done").updated_at
    for arguments, expected, unanalysed_count in [
        ({"limit": 1}, ["Two", "Three", "One"], 1),
        ({"status": "open"}, ["Two", "Three"], 1),
        ({"assignee": "éva"}, ["One"], 1),
        ({"assignee": "สมชาย"}, ["Three"], 1),
        ({"assignee": "%"}, [], 1),
        ({"meeting_id": late.pk}, ["Two"], 0),
        ({"folder": "Team"}, ["One"], 1),
        ({"from": "2026-09-14", "to": "2026-09-14"}, ["One"], 1),
        ({"from": "2026-09-15"}, ["Two"], 0),
        ({"due_before": "2026-09-20"}, ["One"], 1),
        ({"due_before": "2026-09-19"}, [], 1),
        ({"updated_since": (updated_at + timedelta(seconds=60)).isoformat()}, ["One"], 1),
        ({"updated_since": (updated_at + timedelta(seconds=61)).isoformat()}, [], 1),
    ]:
        assert list_descriptions(reader, **arguments) == expected, arguments
        assert reader.call("list_action_items", **arguments)["meetings_not_analysed"] == unanalysed_count, arguments


def test_size_limited_pages_neither_skip_nor_repeat_rows(connect, access, owner):
    descriptions = [f"{number} " + '"' * 490 for number in range(60)]
    for description in descriptions:
        create_todo(access, description)
    Todo.objects.update(updated_at=datetime(2026, 1, 1, tzinfo=UTC))
    client = connect(add_key(owner), transport="actions")
    seen = []
    for page in client.iter_pages("list_action_items", limit=100):
        if not seen:
            assert (
                client.get_outcome("list_action_items", status="open", cursor=page["next_cursor"]) == "invalid_cursor"
            )
            create_todo(access, "Added meanwhile")
        seen += [row["description"] for row in page["action_items"]]
    assert sorted(seen) == sorted([*descriptions, "Added meanwhile"])


def test_folder_scope_and_trash_hide_todos_counts_and_conflicts(connect, writer, access, owner, outsider):
    meetings = {
        "shared": add_meeting(owner, folder="Shared"),
        "board": add_meeting(owner, folder="Board"),
        "private": add_meeting(owner, folder="Shared", private=True),
        "trashed": add_meeting(owner, folder="Shared"),
        "standalone": None,
    }
    ids = {
        name: create_todo(access, name, meeting_id=meeting and meeting.pk)[0].pk for name, meeting in meetings.items()
    }
    trash_meeting(access, meetings["trashed"].pk)
    scoped_client = connect(add_key(owner, Level.WRITE, folders=["Shared"]))
    outsider_client = connect(add_key(outsider, Level.WRITE))
    for assistant, visible in [
        (writer, ["shared", "board", "standalone"]),
        (scoped_client, ["shared"]),
        (outsider_client, []),
    ]:
        assert list_descriptions(assistant) == visible
        assert assistant.call("list_action_items")["meetings_not_analysed"] == len(set(visible) - {"standalone"})
        missing = assistant.get_error("update_action_item", action_item_id="missing", status="done")
        for name in ids.keys() - visible:
            assert assistant.get_error("update_action_item", action_item_id=ids[name], status="done") == missing
    assert scoped_client.get_outcome("create_action_item", description="standalone") == "forbidden"
    assert (
        scoped_client.get_outcome("create_action_item", description="board", meeting_id=meetings["board"].pk)
        == "not_found"
    )
    assert (
        scoped_client.get_outcome("create_action_item", description="board", meeting_id=meetings["shared"].pk) == "ok"
    )
    in_trash = scoped_client.call("list_action_items", meeting_id=meetings["trashed"].pk)
    assert (in_trash["trashed"], in_trash["action_items"]) == (True, [])
    assert (
        scoped_client.get_outcome("create_action_item", description="new", meeting_id=meetings["trashed"].pk)
        == "conflict"
    )


def test_new_summary_keeps_edits_and_adds_only_new_todos(access, meeting):
    create_todo(access, "Hold the pricing page", meeting_id=meeting.pk)
    items = [FORECAST_TASK, TRAVEL_DECISION, PRICING_QUESTION | {"text": "Hold the pricing page."}]
    assert write_summary(access, meeting, action_items=items).todos_added == 2
    _, send, cap = (row["id"] for row in list_meeting_todos(meeting.pk))
    update_todo(access, send, status="dismissed", description="Not ours", assignee="Ben")
    delete_todo(access, cap)
    before = list(Todo.objects.order_by("created_at").values())

    reworded = [FORECAST_TASK | {"text": "Circulate the numbers"}, TRAVEL_DECISION | {"text": "Limit trips"}, items[2]]
    new = {"text": "Check why it is high", "quote": "the forecast came in high"}
    assert write_summary(access, meeting, action_items=[new, *reworded]).todos_added == 1
    assert write_summary(access, meeting, action_items=items).todos_added == 0
    assert list(Todo.objects.order_by("created_at").values())[:-1] == before
    assert [row["description"] for row in list_meeting_todos(meeting.pk)] == ["Hold the pricing page", new["text"]]


def test_todo_limit_is_enforced_and_a_manual_todo_is_hard_deleted(access, meeting, monkeypatch):
    monkeypatch.setattr(todos, "MAX_TODOS_PER_MEETING", 1)
    todo, _ = create_todo(access, "Mine", meeting_id=meeting.pk)
    with pytest.raises(ServiceError, match="at most 1 "):
        create_todo(access, "One too many", meeting_id=meeting.pk)
    with pytest.raises(ServiceError, match="at most 1 "):
        write_summary(access, meeting, action_items=[FORECAST_TASK])
    delete_todo(access, todo.pk)
    assert not Todo.objects.exists()
    assert not meeting.summaries.exists()
