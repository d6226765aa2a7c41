"""The activity record and the log entry of each tool call."""

import logging
import uuid

import pytest

from accounts.models import Activity
from accounts.services import activity
from apikeys.models import ApiKey
from audinote_common.db.write_buffer import flush_write_buffers
from audinote_site.logs import RedactingFormatter
from mcp_gateway.dispatch import call_tool
from mcp_gateway.tools import TOOLS, transcripts
from meetings.models import Meeting
from tests.support.clients import post_tool_call
from tests.support.examples import EXAMPLE_ARGUMENTS
from tests.support.library import add_key


def list_activity():
    flush_write_buffers()
    return list(Activity.objects.order_by("created_at").values_list("tool", "meeting_ids", "outcome"))


@pytest.fixture
def log(caplog):
    caplog.handler.setFormatter(RedactingFormatter())
    caplog.set_level(logging.INFO, "mcp_gateway")
    return caplog


def test_each_call_creates_one_activity_record_for_its_key(writer, meeting):
    writer.call("list_meetings")
    writer.call("get_transcript", meeting_id=meeting.pk)
    writer.try_call("update_meeting", meeting_id=meeting.pk, expected_title="x", expected_revision=0, title="y")
    writer.try_call("get_meeting", meeting_id="some words")
    writer.try_call("some words")
    assert list_activity() == [
        ("list_meetings", [meeting.pk], "ok"),
        ("get_transcript", [meeting.pk], "ok"),
        ("update_meeting", [meeting.pk], "conflict"),
        ("get_meeting", [], "not_found"),
        ("unknown", [], "unknown_tool"),
    ]
    key = ApiKey.objects.get()
    assert set(Activity.objects.values_list("credential", flat=True)) == {key.credential}
    assert key.last_used_at is not None


@pytest.mark.parametrize("name", TOOLS)
def test_activity_record_lists_the_meetings_in_the_call_and_result(name, access, meeting):
    EXAMPLE_ARGUMENTS["update_action_item"](meeting)
    arguments = EXAMPLE_ARGUMENTS[name](meeting)
    result = call_tool(access, name, arguments)
    flush_write_buffers()
    assert (meeting.pk in Activity.objects.latest("created_at").meeting_ids) == (
        meeting.pk in result.text + repr(arguments)
    )


def test_write_is_recorded_in_its_own_transaction(writer):
    draft = writer.call("create_draft", operation_id=str(uuid.uuid4()))
    assert Activity.objects.get().meeting_ids == [draft["id"]]


def test_write_is_rolled_back_if_its_activity_record_fails(writer, monkeypatch):
    monkeypatch.setattr(activity, "insert_instances", lambda *args: 1 / 0)
    assert writer.get_outcome("create_draft", operation_id=str(uuid.uuid4())) == "operation_unavailable"
    monkeypatch.undo()
    assert not Meeting.objects.exists()


def test_insufficient_scope_is_recorded_and_logged_as_a_warning(server, owner, log):
    post_tool_call(server, add_key(owner), "create_draft")
    assert list_activity() == [("create_draft", [], "insufficient_scope")]
    assert [record.levelname for record in log.records] == ["WARNING"]


def test_log_has_sizes_and_no_content(reader, owner, meeting, log):
    reader.call("list_meetings", query="budget")
    reader.try_call("list_meetings", budget="travel")
    assert f"list_meetings ok member={owner.pk} args=[query:6] result=[meetings:1 total]" in log.text
    assert "budget" not in log.text.lower()


def test_unexpected_error_returns_a_fixed_code_and_logs_a_traceback_without_content(reader, meeting, log, monkeypatch):
    monkeypatch.setattr(transcripts, "get_speaker_names", lambda meeting_id: int(meeting.title))
    error = reader.get_error("get_transcript", meeting_id=meeting.pk)
    assert error["code"] == "operation_unavailable"
    assert [record.levelname for record in log.records] == ["ERROR"]
    assert "Traceback" in log.text
    assert "ValueError" in log.text
    assert meeting.title not in log.text + error["message"]


def test_activity_record_lists_the_meetings_of_recaps_and_todos(writer, meeting):
    writer.call("update_action_item", **EXAMPLE_ARGUMENTS["update_action_item"](meeting))
    writer.call("list_action_items")
    writer.call("get_recap", date="2026-09-18")
    writer.call("get_recap", **{"from": "2026-09-17", "to": "2026-09-18"})
    assert [ids for _, ids, _ in list_activity()[1:]] == [[meeting.pk]] * 4
