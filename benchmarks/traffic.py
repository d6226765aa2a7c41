"""Mixed read and write traffic for `benchmarks.faults`, which records the acknowledged writes."""

import json
import random
import threading
import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from benchmarks.clients import HttpConnection, HttpResponse

MAX_ACTIONS_PER_CLIENT = 20_000


@dataclass
class Traffic:
    port: int
    key: str
    revoked_key: str
    meeting_id: str
    stop_event: threading.Event = field(default_factory=threading.Event)
    status_counts: Counter[int] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)
    slowest_503_seconds: float = 0
    # Each write carries a unique word. These are the words of the acknowledged writes.
    notes: set[str] = field(default_factory=set)
    todos: set[str] = field(default_factory=set)
    live_titles: set[str] = field(default_factory=set)
    deleted_titles: set[str] = field(default_factory=set)
    summary_count: int = 0

    def post_request(
        self, key: str, path: str, body: bytes, headers: dict[str, str] | None = None
    ) -> HttpResponse | None:
        """POST `body` to `path`. Return None if the connection fails."""
        started = time.monotonic()
        try:
            with HttpConnection(self.port, key) as connection:
                response = connection.request("POST", path, body, headers)
        except OSError:
            self.status_counts[0] += 1
            time.sleep(0.05)
            return None
        self.status_counts[response.status] += 1
        if response.status >= 500:
            self.slowest_503_seconds = max(self.slowest_503_seconds, time.monotonic() - started)
            if response.status != 503 or "retry-after" not in response.headers:
                self.violations.append(f"{path} returned {response.status} instead of 503 with Retry-After")
        return response

    def call_tool(self, tool: str, /, **arguments: object) -> dict[str, Any] | None:
        response = self.post_request(self.key, f"/mcp/actions/{tool}", json.dumps(arguments).encode())
        if response and response.status not in (200, 503):
            self.violations.append(f"{tool} returned {response.body[:200]!r}")
        return json.loads(response.body)["structuredContent"] if response and response.status == 200 else None

    def _append_note(self, word: str) -> None:
        if self.call_tool("append_meeting_notes", meeting_id=self.meeting_id, text=word):
            self.notes.add(word)

    def _create_todo(self, word: str) -> None:
        if self.call_tool("create_action_item", description=word):
            self.todos.add(word)

    def _create_draft(self, word: str) -> None:
        # Sent twice, as a client does when a response is lost.
        operation_id = str(uuid.uuid4())
        if any([self.call_tool("create_draft", operation_id=operation_id, title=word) for _ in range(2)]):  # noqa: C419
            self.live_titles.add(word)

    def _upload_transcript(self, word: str) -> str | None:
        form = (
            f'--boundary\r\nContent-Disposition: form-data; name="file"; filename="{word}.vtt"\r\n\r\n'
            f"WEBVTT\n\n00:01.000 --> 00:09.000\n<v Kai>The plan for {word} is agreed by all.\n\r\n--boundary--\r\n"
        )
        headers = {"Content-Type": "multipart/form-data; boundary=boundary"}
        response = self.post_request(self.key, "/api/meetings", form.encode(), headers)
        if response is None or response.status >= 300:
            return None
        self.live_titles.add(word)
        return str(json.loads(response.body)["id"])

    def _delete_meeting(self, word: str) -> None:
        meeting_id = self._upload_transcript(word)
        if meeting_id and (preview := self.call_tool("preview_delete_meeting", meeting_id=meeting_id)):
            self.live_titles.remove(word)
            token = preview["confirmation_token"]
            if self.call_tool("delete_meeting", meeting_id=meeting_id, confirmation_token=token, confirm=True):
                self.deleted_titles.add(word)

    def request_summary(self, word: str) -> None:
        result = self.call_tool("request_summary", meeting_id=self.meeting_id)
        if result and not result.get("alreadyQueued"):
            self.summary_count += 1

    def _run_reads(self, word: str) -> None:
        self.call_tool("get_transcript", meeting_id=self.meeting_id)
        self.call_tool("search_meetings", query="pricing plan")
        response = self.post_request(self.revoked_key, "/mcp", b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}')
        if response and response.status not in (401, 503):
            self.violations.append(f"A revoked key got {response.status}")

    def run_client(self, seed: int) -> None:
        actions = [
            self._append_note,
            self._create_todo,
            self._create_draft,
            self._upload_transcript,
            self._delete_meeting,
            self.request_summary,
            self._run_reads,
        ]
        choose = random.Random(seed).choice
        for number in range(MAX_ACTIONS_PER_CLIENT):
            if self.stop_event.wait(0.1):
                return
            choose(actions)(f"w{seed}x{number}")
