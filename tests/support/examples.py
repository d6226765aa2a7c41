"""Valid arguments for every tool, so that the registry-wide tests cover a new tool as soon as it exists.

Each builder takes a meeting with the default `LINES`, and creates any other objects as the meeting's owner.
"""

import itertools
import uuid

from accounts.access import Access
from mcp_gateway.dispatch import call_tool
from meetings.models import Meeting
from meetings.services.deletion import preview_deletion

_sequence = itertools.count(1000)


def call_as_owner(member, tool, /, **arguments):
    response = call_tool(Access.for_owner(member), tool, arguments)
    assert response.error is None, response.text
    return response.data


def _build_no_arguments(meeting):
    return {}


def _build_meeting_arguments(meeting):
    return {"meeting_id": meeting.pk}


def _build_revision_arguments(meeting):
    return _build_meeting_arguments(meeting) | {"expected_revision": Meeting.objects.get(pk=meeting.pk).revision}


def _build_rename_arguments(meeting):
    return _build_revision_arguments(meeting) | {
        "expected_title": Meeting.objects.get(pk=meeting.pk).title,
        "title": "Renamed",
    }


def _build_delete_arguments(meeting):
    token = preview_deletion(Access.for_owner(meeting.owner), meeting.pk).token
    return _build_meeting_arguments(meeting) | {"confirmation_token": token, "confirm": True}


def _build_person_arguments(meeting):
    """Create a person who appears only in `meeting`."""
    (person,) = call_as_owner(meeting.owner, "import_people", people=[{"name": f"Guest {next(_sequence)}"}])["people"]
    label = meeting.speakers.order_by("pk").first().label
    call_as_owner(
        meeting.owner,
        "set_speaker_name",
        **_build_meeting_arguments(meeting),
        speaker_label=label,
        person_id=person["id"],
    )
    return {"person_id": person["id"]}


def _build_todo_arguments(meeting):
    return _build_meeting_arguments(meeting) | {"description": f"Send draft {next(_sequence)}", "due_on": "2026-09-25"}


def _build_todo_update_arguments(meeting):
    todo = call_as_owner(meeting.owner, "create_action_item", **_build_todo_arguments(meeting))["action_item"]
    return {"action_item_id": todo["id"], "status": "done"}


def _build_summary_arguments(meeting):
    return _build_revision_arguments(meeting) | {
        "summary": "Travel is capped.",
        "topics": ["travel"],
        "decisions": [{"text": "Cap travel.", "quote": "cap the travel budget", "start_ms": 5000}],
        "action_items": [{"text": "Send the forecast.", "quote": "send the revised forecast", "start_ms": 15_000}],
    }


def _build_speaker_arguments(meeting):
    return _build_meeting_arguments(meeting) | {
        "speaker_label": meeting.speakers.order_by("pk").last().label,
        "name": "Dara",
    }


EXAMPLE_ARGUMENTS = {
    "append_meeting_notes": lambda meeting: _build_meeting_arguments(meeting) | {"text": "Ask finance."},
    "correct_transcript": lambda meeting: _build_revision_arguments(meeting) | {"find": "Friday", "replace": "Monday"},
    "create_action_item": _build_todo_arguments,
    "create_draft": lambda meeting: {"operation_id": str(uuid.uuid4())},
    "delete_meeting": _build_delete_arguments,
    "export_meeting": _build_meeting_arguments,
    "get_credits": _build_no_arguments,
    "get_documents": _build_meeting_arguments,
    "get_meeting": _build_meeting_arguments,
    "get_meeting_notes": _build_meeting_arguments,
    "get_person": _build_person_arguments,
    "get_recap": lambda meeting: {"date": "2026-09-18"},
    "get_speakers": _build_meeting_arguments,
    "get_summary": _build_meeting_arguments,
    "get_transcript": _build_meeting_arguments,
    "import_people": lambda meeting: {"people": [{"name": f"Guest {next(_sequence)}", "company": "Fernway"}]},
    "list_action_items": _build_no_arguments,
    "list_folders": _build_no_arguments,
    "list_meetings": _build_no_arguments,
    "list_people": _build_no_arguments,
    "list_tags": _build_no_arguments,
    "list_templates": _build_no_arguments,
    "organize_meeting": lambda meeting: _build_meeting_arguments(meeting) | {"folder": "Filed", "add_tags": ["Sales"]},
    "preview_delete_meeting": _build_meeting_arguments,
    "request_summary": _build_meeting_arguments,
    "save_summary": _build_summary_arguments,
    "search_meetings": lambda meeting: {"query": "travel budget"},
    "set_speaker_name": _build_speaker_arguments,
    "update_action_item": _build_todo_update_arguments,
    "update_meeting": _build_rename_arguments,
}
