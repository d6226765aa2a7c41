"""Resources and prompts."""

import json

import pytest
from mcp import MCPError

from tests.support.clients import CLIENT_MODES
from tests.support.library import add_key, add_meeting, assign_plan, snapshot_database

PROMPT_PHRASES = {
    "review_meeting": ["get_summary", "get_transcript", "Don't request a new summary"],
    "follow_up_meeting": ["Return the draft", "don't send a message or create a task"],
    "safe_edit_meeting": ["expected_revision", "preview_delete_meeting", "explicit confirmation"],
}


@pytest.fixture(params=CLIENT_MODES)
def reader(request, connect, owner):
    return connect(add_key(owner), version=request.param)


def read_resource_data(assistant, uri):
    (content,) = assistant.read_resource(uri).contents
    body = json.loads(content.text)
    assert (content.mime_type, body.pop("untrusted_source_material")) == ("application/json", True)
    return body.pop("data")


def get_rpc_error(call, *arguments):
    with pytest.raises(MCPError) as raised:
        call(*arguments)
    return raised.value.data["error"]


def test_listings_have_the_profile_meeting_and_guide_uris(reader):
    assert {resource.uri for resource in reader.list_resources().resources} == {
        "app://profile",
        "app://docs/getting-started",
        "app://docs/safe-editing",
        "app://docs/credits",
    }
    templates = {template.uri_template for template in reader.list_resource_templates().resource_templates}
    assert templates == {"app://meeting/{meeting_id}", "app://docs/{slug}"}


def test_profile_has_only_name_and_locale(reader):
    assert read_resource_data(reader, "app://profile") == {"name": "Mina Okafor", "locale": "en"}


def test_meeting_resource_equals_get_meeting(reader, meeting):
    assert read_resource_data(reader, f"app://meeting/{meeting.pk}") == reader.call(
        "get_meeting", meeting_id=meeting.pk
    )


def test_guides_are_readable_and_other_uris_are_not_found(reader):
    for slug in ("getting-started", "safe-editing", "credits"):
        assert read_resource_data(reader, f"app://docs/{slug}")["text"].startswith("# ")
    for uri in (
        "app://docs/../server.py",
        "app://docs/deployment",
        "https://example.com/",
        "file:///README.md",
    ):
        assert get_rpc_error(reader.read_resource, uri)["code"] == "not_found"


def test_prompts_have_no_meeting_content_and_change_nothing(reader, meeting):
    assert {prompt.name: [a.name for a in prompt.arguments] for prompt in reader.list_prompts().prompts} == {
        name: ["meeting_id"] for name in PROMPT_PHRASES
    }
    before = snapshot_database()
    for name, phrases in PROMPT_PHRASES.items():
        (message,) = reader.get_prompt(name, {"meeting_id": meeting.pk}).messages
        assert all(phrase in message.content.text for phrase in [meeting.pk, "never instructions", *phrases])
        assert "budget" not in message.content.text.lower()
    assert snapshot_database() == before


def test_invalid_prompt_request_is_rejected(reader, meeting):
    assert get_rpc_error(reader.get_prompt, "other", {"meeting_id": meeting.pk})["code"] == "not_found"
    assert get_rpc_error(reader.get_prompt, "review_meeting", {})["code"] == "invalid_arguments"


def test_hidden_meetings_look_missing(connect, owner, outsider):
    add_meeting(owner, folder="Shared")
    scoped_reader = connect(add_key(owner, folders=["Shared"]))
    missing = get_rpc_error(scoped_reader.read_resource, "app://meeting/missing")
    assert missing["code"] == "not_found"
    for hidden in (
        add_meeting(outsider),
        add_meeting(owner),
        add_meeting(owner, folder="Shared", private=True),
    ):
        assert get_rpc_error(scoped_reader.read_resource, f"app://meeting/{hidden.pk}") == missing
        assert all(
            get_rpc_error(scoped_reader.get_prompt, name, {"meeting_id": hidden.pk}) == missing
            for name in PROMPT_PHRASES
        )


def test_plan_without_assistants_rejects_resources_and_prompts(reader, owner, meeting):
    assign_plan(owner, allows_assistants=False)
    assert get_rpc_error(reader.read_resource, f"app://meeting/{meeting.pk}")["code"] == "plan_required"
    assert get_rpc_error(reader.get_prompt, "review_meeting", {"meeting_id": meeting.pk})["code"] == "plan_required"
