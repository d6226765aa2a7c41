"""Argument validation errors name the argument, and quote its value unless that can be a member's content."""

import pytest

from audinote_common.exceptions import ServiceError
from mcp_gateway.tools import TOOLS

SUMMARY = {"meeting_id": "m", "expected_revision": 0, "summary": "Text."}


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_start"),
    [
        ("list_meetings", {"limit": 51}, "Invalid `limit` (51): Input should be less than or equal to 50."),
        ("list_meetings", {"filter": "trashed"}, 'Invalid `filter` ("trashed"): '),
        ("list_meetings", {"from": "18/09/2026"}, 'Invalid `from` ("18/09/2026"): Write the date as YYYY-MM-DD.'),
        ("update_action_item", {"action_item_id": "a", "due_on": "soon"}, 'Invalid `due_on` ("soon"): '),
        ("get_meeting", {}, "Invalid `meeting_id`: Field required."),
        ("list_meetings", {"query": "zebrafish " * 21}, "Invalid `query`: "),
        ("list_meetings", {"limit": ["zebrafish"]}, "Invalid `limit`: "),
        ("import_people", {"people": [{"name": "Ana", "phone": 5550100}]}, "Invalid `people.0.phone`: "),
        ("import_people", {"people": [{"name": "Ana", "email": "zebrafish"}]}, "Invalid `people.0.email`: "),
        ("save_summary", SUMMARY | {"topics": ["zebrafish" * 100]}, "Invalid `topics.0`: "),
        (
            "save_summary",
            SUMMARY | {"decisions": [{"text": "a", "quote": "b", "owner": "zebrafish"}]},
            "Unknown argument `decisions.0.owner`. Valid arguments: text, quote, start_ms.",
        ),
    ],
)
def test_error_message_names_the_argument_and_never_quotes_content(tool, arguments, expected_start):
    with pytest.raises(ServiceError) as raised:
        TOOLS[tool].arguments.parse(arguments)
    assert raised.value.message.startswith(expected_start)
    assert "zebrafish" not in raised.value.message


@pytest.mark.parametrize("arguments", [{"filter": "x" * 10**6}, {"x" * 10**6: 1}, {"limit": 10**4000}])
def test_long_name_or_value_is_truncated_in_the_message(arguments):
    with pytest.raises(ServiceError) as raised:
        TOOLS["list_meetings"].arguments.parse(arguments)
    assert len(raised.value.message) < 300
