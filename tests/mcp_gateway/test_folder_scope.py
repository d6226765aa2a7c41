"""Property test: private, foreign and out-of-scope content has no effect on what a credential can read."""

import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from accounts.access import Access, Level
from accounts.ids import new_id
from accounts.services.members import create_member
from apikeys.selectors import authenticate_key
from audinote_common.exceptions import ServiceError
from mcp_gateway import prompts, resources
from mcp_gateway.dispatch import call_tool
from mcp_gateway.server import build_instructions
from mcp_gateway.tools import TOOLS
from meetings.library.exports.serializers import serialize_meeting
from meetings.services.folders import ensure_folder, save_folder
from meetings.services.tags import create_tags
from tests.support.examples import EXAMPLE_ARGUMENTS, call_as_owner
from tests.support.library import LINES, add_key, add_meeting, run_jobs

MARKER = "zebrafish"
PATHS = ["/A", "/A/B", "/A/B/C", "/D"]
SEARCHES = [{"query": query} for query in ("travel budget", MARKER, "zebrafsh", f'"{MARKER}"')]
EXTRA_READS = [
    *((tool, search) for tool in ("search_meetings", "list_meetings", "list_people") for search in SEARCHES),
    *((tool, {field: MARKER}) for tool in ("search_meetings", "list_meetings") for field in ("tag", "folder")),
    ("search_meetings", {"speaker": MARKER}),
    ("search_meetings", {}),
    ("list_meetings", {"include_trashed": True}),
    ("list_action_items", {"assignee": MARKER}),
    ("list_action_items", {"from": "2026-09-01", "to": "2026-09-30"}),
    ("get_recap", {"from": "2026-09-01", "to": "2026-09-30"}),
]


def add_marked_meeting(member, word, folder, private=False, analysed=True):
    """Add a meeting that has `word` in every text field and related object."""
    lines = [*LINES, (f"{word} speaker", f"The {word} travel budget is agreed.")]
    parts = {"tags": [word, "common"], "notes": word, "documents": [{"name": word, "text": word}]}
    meeting = add_meeting(member, word, lines, folder=folder, private=private, **parts)
    call_as_owner(member, "import_people", people=[{"name": f"{word} speaker", "company": word}])
    call_as_owner(member, "create_action_item", meeting_id=meeting.pk, description=word, assignee=word)
    if analysed:
        items = [{"text": f"{word} item", "quote": f"{word} travel budget"}]
        summary = {
            "summary": word,
            "topics": [word],
            "decisions": items,
            "open_questions": items,
            "action_items": items,
        }
        call_as_owner(member, "save_summary", **EXAMPLE_ARGUMENTS["save_summary"](meeting) | summary)
    return meeting


def get_result_or_error(handler, *arguments):
    try:
        return handler(*arguments)
    except ServiceError as error:
        return error.to_json()


def collect_read_results(access, calls, ids):
    results = [call_tool(access, name, arguments).data for name, arguments in calls]
    uris = [entry["uri"] for entry in resources.RESOURCE_LISTING] + [resources.MEETING_URI_PREFIX + pk for pk in ids]
    results += [get_result_or_error(resources.read_resource, access, uri) for uri in uris]
    results += [
        get_result_or_error(prompts.get_prompt, access, prompt["name"], {"meeting_id": pk})
        for prompt in prompts.PROMPT_LISTING
        for pk in ids
    ]
    return re.sub(
        r'"(confirmation_token|expires_at)": "[^"]+"', "", json.dumps([*results, build_instructions(access)], indent=0)
    )


@settings(max_examples=12)
@given(
    folder_scope=st.none() | st.sets(st.sampled_from(PATHS), min_size=1, max_size=2),
    library=st.lists(st.tuples(st.sampled_from(["", *PATHS]), st.booleans(), st.booleans()), min_size=1, max_size=4),
)
def test_hidden_content_never_affects_a_result_and_is_never_changed(transactional_db, folder_scope, library):
    member, other_member = (create_member(f"{new_id()}@example.com") for _ in range(2))
    owner_access = Access.for_owner(member)
    for path in PATHS:
        # Created manually, so that the folder stays visible when it holds a private meeting.
        parent, _, name = path.rpartition("/")
        save_folder(owner_access, folder_id=None, name=name, parent_id=parent or None)
    key = add_key(member, Level.WRITE, folders=folder_scope)

    def is_hidden(path, private, analysed):
        return private or (
            folder_scope is not None and not any(f"{path}/".startswith(f"{scope_path}/") for scope_path in folder_scope)
        )

    # The first meeting is always in scope, so that every tool has a target.
    visible = [add_marked_meeting(member, "plain", folder=min(folder_scope or [""]))]
    visible += [add_marked_meeting(member, "plain", *entry) for entry in library if not is_hidden(*entry)]
    calls = [
        (name, EXAMPLE_ARGUMENTS[name](visible[0])) for name, tool in TOOLS.items() if not tool.writes
    ] + EXTRA_READS
    run_jobs()
    before = collect_read_results(authenticate_key(key), calls, [visible[0].pk, "missing"])

    hidden = [add_marked_meeting(member, MARKER, *entry) for entry in library if is_hidden(*entry)]
    hidden.append(add_marked_meeting(other_member, MARKER, MARKER))
    if folder_scope is not None:
        # Objects that belong to no meeting require whole-library scope.
        ensure_folder(owner_access, [MARKER])
        create_tags(owner_access, [MARKER])
        call_as_owner(member, "create_action_item", description=MARKER)
        person_details = {"name": "plain speaker", "notes": MARKER, "tags": [MARKER]}
        call_as_owner(member, "import_people", people=[{"name": MARKER}, person_details])
    run_jobs()
    after = collect_read_results(authenticate_key(key), calls, [visible[0].pk, hidden[0].pk])
    assert after == before
    assert MARKER not in after.lower()

    # Call every tool, including write tools, on a hidden meeting and then on a visible one.
    hidden_calls = [(name, EXAMPLE_ARGUMENTS[name](hidden[0])) for name in TOOLS]
    run_jobs()
    exports_before = [serialize_meeting(Access.for_owner(meeting.owner), meeting.pk) for meeting in hidden]
    results = [call_tool(authenticate_key(key), name, arguments) for name, arguments in hidden_calls]
    for name in sorted(TOOLS, key=lambda name: name == "delete_meeting"):  # Deletion runs last.
        results.append(call_tool(authenticate_key(key), name, EXAMPLE_ARGUMENTS[name](visible[0])))
    assert not [
        result.text for result in results if MARKER in result.text.lower() or "operation_unavailable" in result.text
    ]
    assert [serialize_meeting(Access.for_owner(meeting.owner), meeting.pk) for meeting in hidden] == exports_before
