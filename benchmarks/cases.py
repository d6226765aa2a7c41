"""The cases that `benchmarks.tools` times: a tool, and a function that builds its arguments outside the timing."""

import itertools
import math
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.clients import HttpClient

Meeting = dict[str, Any]
ArgumentBuilder = Callable[[HttpClient, Meeting], dict[str, Any]]


class Case(NamedTuple):
    tool: str
    build_arguments: ArgumentBuilder = lambda client, meeting: {}
    note: str = ""
    # Longer meetings are skipped, because their result would exceed the REST size limit.
    max_duration_ms: float = math.inf

    @property
    def label(self) -> str:
        return f"`{self.tool}`, {self.note}" if self.note else f"`{self.tool}`"


def bind_meeting_id(**arguments: object) -> ArgumentBuilder:
    return lambda client, meeting: {"meeting_id": meeting["id"], **arguments}


QUERIES = [
    "What did we decide about the battery?",
    "budget",
    "speech recognition errors",
    "What did Marketing think about the rubber case?",
    '"voice recognition" cost',
    "Why were the schools closed?",
    "support for small businesses",
    "Summarize the discussion about microphones",
    "how to find a lost remote",
    "mental health of young people",
]


def cycle_queries(*, one_meeting: bool = False) -> ArgumentBuilder:
    queries = itertools.cycle(QUERIES)
    return lambda client, meeting: {"query": next(queries), "meeting_id": meeting["id"] if one_meeting else None}


def build_rename(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    current = client.call("get_meeting", meeting_id=meeting["id"])["meeting"]
    expected = {"expected_title": current["title"], "expected_revision": current["revision"]}
    return {"meeting_id": current["id"], "title": f"{meeting['title']} {current['revision']}", **expected}


def build_draft_deletion(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    draft = client.call("create_draft", operation_id=str(uuid.uuid4()))["id"]
    token = client.call("preview_delete_meeting", meeting_id=draft)["confirmation_token"]
    return {"meeting_id": draft, "confirmation_token": token, "confirm": True}


def generate_word() -> str:
    return uuid.uuid4().hex[:12]


def build_revision(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    current = client.call("get_meeting", meeting_id=meeting["id"])["meeting"]
    return {"meeting_id": current["id"], "expected_revision": current["revision"]}


def get_long_turn(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    turns: list[dict[str, Any]] = client.call("get_transcript", meeting_id=meeting["id"])["turns"]
    return max(turns, key=lambda turn: len(turn["text"]))


def build_correction(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    word = max(filter(str.isalnum, get_long_turn(client, meeting)["text"].split()), key=len)
    return build_revision(client, meeting) | {"find": word, "replace": generate_word()}


def build_summary(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    turn = get_long_turn(client, meeting)
    item = {"text": generate_word(), "quote": " ".join(turn["text"].split()[:12]), "start_ms": turn["start_ms"]}
    summary = {"summary": "A paragraph. " * 60, "decisions": [item], "action_items": [item]}
    return build_revision(client, meeting) | summary


def build_speaker_name(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    label = client.call("get_speakers", meeting_id=meeting["id"])["speakers"][0]["label"]
    return {"meeting_id": meeting["id"], "speaker_label": label, "name": f"Guest {generate_word()}"}


def build_person_id(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    speakers = client.call("get_speakers", meeting_id=meeting["id"])["speakers"]
    linked = [speaker["person_id"] for speaker in speakers if speaker["person_id"]]
    return {"person_id": linked[0] if linked else client.call("list_people")["people"][0]["id"]}


def build_todo(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    return {"meeting_id": meeting["id"], "description": f"Send {generate_word()}"}


def build_todo_update(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    todo = client.call("create_action_item", **build_todo(client, meeting))["action_item"]
    return {"action_item_id": todo["id"], "status": "done"}


def edit_and_build_query(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    client.call("append_meeting_notes", meeting_id=meeting["id"], text=generate_word())
    return {"query": QUERIES[0]}


def build_note(client: HttpClient, meeting: Meeting) -> dict[str, Any]:
    return {"meeting_id": meeting["id"], "text": f"Ask {generate_word()}."}


CASES = [
    Case("get_meeting", bind_meeting_id()),
    Case("get_summary", bind_meeting_id()),
    Case("get_meeting_notes", bind_meeting_id()),
    Case("get_transcript", bind_meeting_id(), "100 turns"),
    Case("get_transcript", bind_meeting_id(format="lines"), "lines"),
    Case("list_meetings", note="50 rows"),
    Case("list_meetings", lambda client, meeting: {"query": "budget costs"}, "spoken words"),
    Case("search_meetings", cycle_queries()),
    Case("search_meetings", cycle_queries(one_meeting=True), "one meeting"),
    Case("search_meetings", note="no query"),
    Case("get_credits"),
    Case("get_documents", bind_meeting_id()),
    Case("get_person", build_person_id),
    Case("get_recap", lambda client, meeting: {"date": meeting["recorded_at"][:10]}),
    Case("get_speakers", bind_meeting_id()),
    Case("list_action_items", note="50 rows"),
    Case("list_folders"),
    Case("list_people", note="50 rows"),
    Case("list_tags"),
    Case("list_templates"),
    Case("preview_delete_meeting", bind_meeting_id()),
    Case("export_meeting", bind_meeting_id(format="txt"), "txt, up to 30 min", max_duration_ms=30 * 60_000),
    Case("create_action_item", build_todo),
    Case("update_action_item", build_todo_update),
    Case("import_people", lambda client, meeting: {"people": [{"name": f"Guest {generate_word()}"}]}, "one"),
    Case("organize_meeting", bind_meeting_id(folder="Filed", add_tags=["Seen"])),
    Case("create_draft", lambda client, meeting: {"operation_id": str(uuid.uuid4())}),
    Case("update_meeting", build_rename),
    Case("append_meeting_notes", build_note),
    Case("request_summary", bind_meeting_id()),
    Case("save_summary", build_summary),
    Case("correct_transcript", build_correction),
    Case("set_speaker_name", build_speaker_name),
    Case("search_meetings", edit_and_build_query, "the first after an edit"),
    Case("delete_meeting", build_draft_deletion, "a draft"),
]
