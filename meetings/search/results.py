"""The types that a search returns."""

from datetime import datetime
from typing import NamedTuple

from meetings.selectors.meetings import build_meeting_url
from meetings.transcripts.selectors import build_chat_query_string


class SearchMatch(NamedTuple):
    # Starts with `speaker`'s words. Each later speaker starts a new line, as `Name: words`.
    text: str
    source: str
    speaker: str | None
    # Only transcript and chat matches have times. A time inside a turn is interpolated, which sets `estimated`.
    start_ms: int | None
    end_ms: int | None
    estimated: bool
    # The (start, end) offsets of the query's words in `text`, if the request set `highlight`.
    highlights: list[tuple[int, int]]
    # `ChatMessage.number` of the message at which a chat match starts.
    chat_number: int | None = None

    def get_query_string(self) -> str:
        """Return the `?…` that opens the meeting's page at this match, or "" if the match has no time."""
        if self.start_ms is None:
            return ""
        if self.chat_number:
            return f"?{build_chat_query_string(self.start_ms, self.chat_number)}"
        return f"?t={self.start_ms // 1000}"

    def get_url(self, meeting_id: str) -> str:
        return build_meeting_url(meeting_id) + self.get_query_string()


class MeetingResult(NamedTuple):
    id: str
    title: str
    recorded_at: datetime
    # The start of the meeting's summary, or of its transcript if it has none.
    excerpt: str
    folder_id: str | None
    folder_name: str | None
    matches: list[SearchMatch]


class SearchResults(NamedTuple):
    meetings: list[MeetingResult]
    searched_count: int
    # The number of matching meetings after this page.
    remaining_count: int
    # Whether embeddings were used for every searched meeting.
    semantic: bool
