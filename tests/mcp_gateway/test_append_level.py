"""With `mcp:append`, no sequence of calls removes or overwrites anything."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from accounts.access import Level
from accounts.ids import new_id
from accounts.services.members import create_member
from apikeys.selectors import authenticate_key
from mcp_gateway.dispatch import call_tool
from mcp_gateway.tools import TOOLS
from meetings.summaries.constants import BUILT_IN_ENGINE
from tests.support.examples import EXAMPLE_ARGUMENTS, call_as_owner
from tests.support.library import add_key, add_meeting, run_jobs, snapshot_database

# Derived data and counters, which may change without any loss.
DERIVED_TABLES = ("meetings.Job", "search.")
DERIVED_FIELDS = {
    "analysed",
    "revision",
    "change_count",
    "content_version",
    "speaker_count",
    "recent",
    "name_key",
    "email_key",
    "details_key",
    "tags_key",
}
APPENDABLE_FIELDS = {("meetings.Notes", "text"), ("people.Person", "tags")}

names = st.sampled_from(["Ana Ruiz", "ana ruiz", "Ben Cho", "Dara"])
texts = st.sampled_from(["Send the forecast.", "Book the room"])
people = st.fixed_dictionaries(
    {"name": names},
    optional={
        "email": st.sampled_from(["ana@example.com", ""]),
        "company": texts,
        "notes": texts,
        "tags": st.lists(texts),
    },
)
VARIATIONS = {
    "append_meeting_notes": st.fixed_dictionaries({"text": texts}),
    "create_action_item": st.fixed_dictionaries({"description": texts}, optional={"assignee": names}),
    "import_people": st.fixed_dictionaries({"people": st.lists(people, min_size=1, max_size=3)}),
    "save_summary": st.fixed_dictionaries({"summary": texts}),
    "set_speaker_name": st.fixed_dictionaries(
        {"speaker_label": st.sampled_from(["Ana Ruiz", "Speaker 3"]), "name": names}
    ),
}
calls = st.one_of(st.tuples(st.just(name), st.integers(0, 1), arguments) for name, arguments in VARIATIONS.items())


def iter_data_losses(before, after):
    """Yield (table, field) for each overwritten value, and (table, "removed") for each deleted row."""
    for table, rows in before.items():
        remaining = Counter(map(repr, after[table]))
        for row in rows:
            if table.startswith(DERIVED_TABLES) or row.get("engine") == BUILT_IN_ENGINE or remaining[repr(row)]:
                continue
            key = next(iter(row))
            updated_row = next((other for other in after[table] if other[key] == row[key]), None)
            if updated_row is None:
                yield table, "removed"
                continue
            for field in row.keys() - DERIVED_FIELDS:
                old, new = row[field], updated_row[field]
                is_appended = (table, field) in APPENDABLE_FIELDS and new[: len(old)] == old
                if old not in (new, "", None) and not is_appended:
                    yield table, field


def test_variations_cover_every_append_tool():
    assert set(VARIATIONS) == {name for name, tool in TOOLS.items() if tool.level == Level.APPEND}


@settings(max_examples=15)
@given(sequence=st.lists(calls, min_size=3, max_size=8))
def test_no_call_sequence_removes_or_overwrites_data(transactional_db, sequence):
    member = create_member(f"{new_id()}@example.com")
    meetings = [add_meeting(member, notes="Mine."), add_meeting(member)]
    ana = {"name": "Ana Ruiz", "email": "ana@example.com", "company": "Fernway", "tags": ["VIP"]}
    call_as_owner(member, "import_people", people=[ana])
    call_as_owner(member, "save_summary", **EXAMPLE_ARGUMENTS["save_summary"](meetings[0]))
    call_as_owner(
        member, "create_action_item", meeting_id=meetings[1].pk, description="Send the forecast.", assignee="Ben"
    )
    run_jobs()
    access, before = authenticate_key(add_key(member, Level.APPEND)), snapshot_database()
    for name, meeting_index, variation in sequence:
        result = call_tool(access, name, EXAMPLE_ARGUMENTS[name](meetings[meeting_index]) | variation)
        assert result.error is None or result.error.code in ("forbidden", "conflict")
        run_jobs()
        after = snapshot_database()
        assert list(iter_data_losses(before, after)) == []
        before = after
