"""Every tool gives the same result, and the same error, over all four transports."""

import json
import re

import pytest
from mcp import MCPError

from accounts.access import Level
from mcp_gateway.tools import TOOLS
from tests.support.examples import EXAMPLE_ARGUMENTS
from tests.support.library import add_key, add_meeting, run_jobs

TRANSPORTS = ("http", "sse", "stdio", "actions")
# Values that differ between any two calls: generated ids, timestamps and signed tokens.
_VOLATILE_VALUES = re.compile(
    r'"confirmation_token": "[^"]+"|[0-9a-f-]{36}|(Guest|draft) \d+|\b[0-9a-z]{16}\b|\d{4}-\d\d-\d\dT[\d:.]+'
)


def mask_volatile_values(result):
    return _VOLATILE_VALUES.sub("*", json.dumps(result))


def test_every_tool_returns_the_same_result_on_every_transport(connect, owner, outsider):
    key = add_key(owner, Level.WRITE)
    assistants = [connect(key, transport=transport) for transport in TRANSPORTS]
    foreign = add_meeting(outsider)
    for index, (name, tool) in enumerate(TOOLS.items()):
        outcomes = []
        for assistant in assistants:
            # Each call of a write tool gets a new meeting in the same state.
            if tool.writes or not outcomes:
                meeting = add_meeting(owner, f"Review {index}")
                run_jobs()
                arguments = EXAMPLE_ARGUMENTS[name](meeting)
            results = [assistant.call(name, **arguments), assistant.get_error(name, **arguments, unknown=1)]
            if "meeting_id" in arguments:
                results.append(assistant.get_error(name, **arguments | {"meeting_id": foreign.pk}))
            outcomes.append(mask_volatile_values(results))
        assert outcomes == outcomes[:1] * len(TRANSPORTS), name
    assert {assistant.get_outcome("no_such_tool") for assistant in assistants} == {"unknown_tool"}


def test_scope_errors_listings_resources_and_prompts_match_across_transports(connect, owner, meeting):
    key = add_key(owner)
    http, sse, stdio, actions = (connect(key, transport=transport) for transport in TRANSPORTS)
    for name in (name for name, tool in TOOLS.items() if tool.writes):
        with pytest.raises(MCPError) as raised:
            http.call(name)
        assert raised.value.data == sse.try_call(name) == stdio.try_call(name) == actions.try_call(name)
        assert raised.value.data["error"]["code"] == "insufficient_scope"
    for other in (sse, stdio):
        assert other.client.instructions == http.client.instructions
        for method, *arguments in [
            ("list_tools",),
            ("list_prompts",),
            ("list_resources",),
            ("list_resource_templates",),
            ("read_resource", f"app://meeting/{meeting.pk}"),
            ("get_prompt", "review_meeting", {"meeting_id": meeting.pk}),
        ]:
            assert getattr(other, method)(*arguments) == getattr(http, method)(*arguments)
        with pytest.raises(MCPError, match="not_found"):
            other.read_resource("app://meeting/missing")


@pytest.mark.parametrize("transport", ["sse", "stdio"])
def test_client_that_probes_for_the_newest_protocol_connects(connect, owner, transport):
    assert connect(add_key(owner), transport=transport, version="2026-07-28").get_outcome("get_credits") == "ok"
