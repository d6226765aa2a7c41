"""Guarantees that hold for every registered tool."""

import json
import os
from pathlib import Path
from unittest.mock import ANY

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from jsonschema import Draft202012Validator
from pydantic_core import to_json

from accounts.access import Level
from apikeys.selectors import authenticate_key
from audinote_common.exceptions import ServiceError
from benchmarks.cases import CASES
from mcp_gateway.dispatch import call_tool
from mcp_gateway.registry import UNTRUSTED_CONTENT_NOTICE
from mcp_gateway.tools import TOOLS
from meetings.models import Job, Meeting
from meetings.people.models import Person
from meetings.selectors.tags import list_meeting_tags
from meetings.summaries.models import Todo
from tests.support.clients import post_tool_call
from tests.support.examples import EXAMPLE_ARGUMENTS
from tests.support.library import LINES, add_key, add_meeting, assign_plan, run_jobs, snapshot_database

SNAPSHOT_DIRECTORY = Path(__file__).with_name("schemas")
every_tool = pytest.mark.parametrize("name", TOOLS)
WRITE_TOOLS = [name for name, tool in TOOLS.items() if tool.writes]

# Includes transaction control statements. Excludes the authentication query.
QUERY_COUNTS = {
    "append_meeting_notes": 8,
    "correct_transcript": 16,
    "create_action_item": 11,
    "create_draft": 8,
    "delete_meeting": 37,
    "export_meeting": 5,
    "get_credits": 1,
    "get_documents": 4,
    "get_meeting": 8,
    "get_meeting_notes": 2,
    "get_person": 2,
    "get_recap": 4,
    "get_speakers": 2,
    "get_summary": 2,
    "get_transcript": 3,
    "import_people": 7,
    "list_action_items": 2,
    "list_folders": 1,
    "list_meetings": 2,
    "list_people": 1,
    "list_tags": 1,
    "list_templates": 1,
    "organize_meeting": 12,
    "preview_delete_meeting": 1,
    "request_summary": 8,
    "save_summary": 14,
    "search_meetings": 3,
    "set_speaker_name": 17,
    "update_action_item": 8,
    "update_meeting": 6,
}


def has_meeting(**lookups):
    return Meeting.objects.filter(**lookups).exists()


def build_expected_todo(**fields):
    todo = Todo.objects.get()
    return {
        "id": todo.pk,
        "description": todo.description,
        "due_on": "2026-09-25",
        "assignee": None,
        "evidence": None,
        "meeting_id": todo.meeting_id,
        "meeting_title": "Budget review",
        **dict.fromkeys(("meeting_url", "created_at", "updated_at"), ANY),
        **fields,
    }


# For each write tool, two functions of its example arguments: the expected result, and whether the change is stored.
WRITE_EXPECTATIONS = {
    "append_meeting_notes": (
        lambda args: {"ok": True, "already_existed": False},
        lambda args: has_meeting(notes__text="Ask finance."),
    ),
    "correct_transcript": (
        lambda args: {"replaced": 1, "revision": 1},
        lambda args: has_meeting(turns__text__endswith="ready on Monday."),
    ),
    "create_action_item": (
        lambda args: {"action_item": build_expected_todo(status="open"), "already_existed": False},
        lambda args: has_meeting(todos__description=args["description"]),
    ),
    "create_draft": (
        lambda args: {"id": Meeting.objects.get(status="draft").pk, "operation_id": args["operation_id"]},
        lambda args: has_meeting(status="draft", title="New meeting"),
    ),
    "delete_meeting": (lambda args: {"ok": True}, lambda args: not has_meeting()),
    "import_people": (
        lambda args: {
            "people": [{"id": Person.objects.get().pk, "name": args["people"][0]["name"], "outcome": "created"}]
        },
        lambda args: Person.objects.filter(**args["people"][0]).exists(),
    ),
    "organize_meeting": (
        lambda args: {
            "meeting": {
                "id": args["meeting_id"],
                "title": "Budget review",
                "folder": {"id": Meeting.objects.get().folder_id, "name": "Filed"},
                "tags": ["Sales"],
                "archived": False,
                "recorded_at": "2026-09-18T15:00:00+07:00",
            }
        },
        lambda args: has_meeting(folder__name="Filed") and list_meeting_tags(args["meeting_id"]) == ["Sales"],
    ),
    "request_summary": (
        lambda args: {"ok": True, "job": {"kind": "summary", "state": "queued", "progressPct": 0}},
        lambda args: Job.objects.filter(kind="summary", state="queued").exists(),
    ),
    "save_summary": (
        lambda args: {"revision": 1, "action_items_added": 1},
        lambda args: has_meeting(summaries__text="Travel is capped.", todos__description="Send the forecast."),
    ),
    "set_speaker_name": (
        lambda args: {"speaker": {"label": "Speaker 3", "name": "Dara", "person_id": None, "talk_ms": 4000}},
        lambda args: has_meeting(speakers__label="Speaker 3", speakers__name="Dara"),
    ),
    "update_action_item": (
        lambda args: {"action_item": build_expected_todo(status="done")},
        lambda args: has_meeting(todos__pk=args["action_item_id"], todos__status="done"),
    ),
    "update_meeting": (
        lambda args: {"meeting": {"id": args["meeting_id"], "title": "Renamed", "revision": 1}},
        lambda args: has_meeting(title="Renamed", revision=1),
    ),
}


def test_every_tool_has_an_example_a_query_count_a_benchmark_and_a_snapshot():
    assert set(TOOLS) == {row.tool for row in CASES}
    assert (
        set(TOOLS)
        == set(EXAMPLE_ARGUMENTS)
        == set(QUERY_COUNTS)
        == {path.stem for path in SNAPSHOT_DIRECTORY.iterdir()}
    )


@every_tool
def test_listing_matches_the_snapshot(name):
    snapshot = SNAPSHOT_DIRECTORY / f"{name}.json"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(json.dumps(TOOLS[name].listing, indent=2, ensure_ascii=False) + "\n")
    assert TOOLS[name].listing == json.loads(snapshot.read_text())


@every_tool
def test_input_schema_is_flat_and_strict_and_hints_are_explicit(name):
    listing = TOOLS[name].listing
    Draft202012Validator.check_schema(listing["inputSchema"])
    assert not any(word in json.dumps(listing) for word in ("$ref", "$defs", "anyOf", "oneOf", "allOf"))
    assert listing["inputSchema"]["additionalProperties"] is False
    assert listing["title"]
    assert set(listing["annotations"]) == {
        "readOnlyHint",
        "destructiveHint",
        "idempotentHint",
        "openWorldHint",
    }
    assert listing["annotations"]["readOnlyHint"] == (TOOLS[name].level == Level.READ)
    assert len(listing["description"]) <= 300


@pytest.mark.parametrize(("level", "budget"), [(Level.READ, 14_000), (Level.APPEND, 24_000), (Level.WRITE, 24_000)])
def test_tool_list_is_filtered_by_level_and_within_its_size_budget(connect, owner, level, budget):
    listed = connect(add_key(owner, level)).list_tools().tools
    assert {tool.name for tool in listed} == {name for name, tool in TOOLS.items() if tool.level <= level}
    assert all(tool.output_schema is None for tool in listed)
    assert len(to_json(listed, by_alias=True, exclude_none=True)) < budget


@every_tool
def test_read_tool_that_returns_content_has_the_untrusted_notice(name, writer, owner):
    meeting = add_meeting(owner, "Zebrafish", [("Zebrafish", "Zebrafish " + text) for _, text in LINES])
    run_jobs()
    result = writer.call(name, **EXAMPLE_ARGUMENTS[name](meeting))
    assert (
        "Zebrafish" not in json.dumps(result)
        or TOOLS[name].writes
        or UNTRUSTED_CONTENT_NOTICE in TOOLS[name].description
    )


@pytest.mark.parametrize("name", WRITE_TOOLS)
def test_write_tool_returns_the_expected_result_and_makes_its_change(name, writer, meeting):
    run_jobs()
    arguments = EXAMPLE_ARGUMENTS[name](meeting)
    build_expected_result, is_applied = WRITE_EXPECTATIONS[name]
    assert not is_applied(arguments)
    result = writer.call(name, **arguments)
    assert is_applied(arguments)
    assert result == build_expected_result(arguments)


@pytest.mark.parametrize(
    ("name", "level"), [(name, level) for name in WRITE_TOOLS for level in Level if level < TOOLS[name].level]
)
def test_services_enforce_the_level_without_the_dispatcher(name, level, owner, meeting):
    run_jobs()
    access = authenticate_key(add_key(owner, level))
    args = TOOLS[name].arguments.parse(EXAMPLE_ARGUMENTS[name](meeting))
    before = snapshot_database()
    # No enclosing transaction, so a write that precedes the level check would not be rolled back.
    with pytest.raises(ServiceError) as raised:
        TOOLS[name].handler(access, args)
    assert raised.value.code == "insufficient_scope"
    assert snapshot_database() == before


@every_tool
def test_unknown_argument_is_rejected_and_null_counts_as_absent(name, writer, meeting):
    arguments = EXAMPLE_ARGUMENTS[name](meeting)
    error = writer.get_error(name, **arguments, dry_run=True)
    nulls = dict.fromkeys(TOOLS[name].input_schema["properties"])
    message = f"Unknown argument `dry_run`. Valid arguments: {', '.join(nulls) or 'none'}."
    assert error == {"code": "invalid_arguments", "field": "dry_run", "message": message}
    assert writer.get_outcome(name, **nulls | arguments) == "ok"


@every_tool
def test_foreign_private_and_out_of_scope_meetings_look_missing(name, connect, owner, outsider):
    add_meeting(owner, folder="Shared")
    private = add_meeting(owner, "Zebrafish", folder="Shared", private=True)
    out_of_scope = add_meeting(owner, "Zebrafish", folder="Board")
    run_jobs()
    scoped_writer = connect(add_key(owner, Level.WRITE, folders=["Shared"]))
    unscoped_writer = connect(add_key(owner, Level.WRITE))
    administrator = connect(add_key(outsider, Level.WRITE))
    schema = TOOLS[name].input_schema["properties"]
    for assistant, hidden in [
        (scoped_writer, private),
        (scoped_writer, out_of_scope),
        (unscoped_writer, private),
        (administrator, out_of_scope),
    ]:
        arguments = EXAMPLE_ARGUMENTS[name](hidden) | ({"meeting_id": hidden.pk} if "meeting_id" in schema else {})
        ids = [field for field in arguments if field.endswith("_id") and field != "operation_id"]
        before = snapshot_database()
        result = assistant.try_call(name, **arguments)
        assert hidden.pk not in json.dumps(result)
        if ids:
            assert result["error"]["code"] == "not_found"
            assert result == assistant.try_call(name, **arguments | dict.fromkeys(ids, "missing"))
            assert snapshot_database() == before


@every_tool
def test_read_only_key_changes_nothing(name, server, owner, meeting):
    key, arguments = add_key(owner), EXAMPLE_ARGUMENTS[name](meeting)
    before = snapshot_database()
    response = post_tool_call(server, key, name, **arguments)
    assert response.status_code == (403 if TOOLS[name].writes else 200)
    assert snapshot_database() == before


@every_tool
def test_plan_without_assistants_rejects_the_call(name, writer, owner, meeting):
    assign_plan(owner, allows_assistants=False)
    assert writer.get_outcome(name, **EXAMPLE_ARGUMENTS[name](meeting)) == "plan_required"
    assert Meeting.objects.get().title == meeting.title


@every_tool
def test_query_count_is_independent_of_library_size(name, owner):
    access = authenticate_key(add_key(owner, Level.WRITE))
    counts = []
    for other_count, repeat_count in [(0, 1), (8, 20)]:
        for index in range(other_count):
            other = add_meeting(owner, folder=f"Folder {index}", tags=[f"Tag {index}"])
            EXAMPLE_ARGUMENTS["get_person"](other), EXAMPLE_ARGUMENTS["update_action_item"](other)
        lines = [(f"{speaker} {index}", text) for index in range(repeat_count) for speaker, text in LINES]
        meeting = add_meeting(owner, lines=lines, folder="Filed", documents=[{"name": "Agenda"}] * repeat_count)
        arguments = EXAMPLE_ARGUMENTS[name](meeting)
        run_jobs()
        # Refresh the search index first, so that its queries are not counted.
        call_tool(access, "search_meetings", {"query": "budget"})
        with CaptureQueriesContext(connection) as queries:
            assert call_tool(access, name, arguments).error is None
        # Only on SQLite does a deletion enqueue a scrub job, which takes two queries.
        counts.append(len(queries) + (2 if name == "delete_meeting" and connection.vendor != "sqlite" else 0))
    assert counts == [QUERY_COUNTS.get(name)] * 2
