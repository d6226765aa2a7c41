"""Turns whose times may be missing, and the estimation of those times."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, time

from meetings.text import normalize_line
from meetings.transcripts.constants import DAY_MS, HOUR_MS, MAX_TIME_MS
from meetings.transcripts.content import Transcript, Utterance
from meetings.transcripts.parsers.errors import (
    BROKEN_TIMING_WARNING,
    NEGATIVE_DURATION_WARNING,
    ParseWarnings,
    validate_raw_turn_count,
)
from meetings.transcripts.parsers.timestamps import parse_time_ms

# About 165 words a minute.
MS_PER_CHAR = 60
# No recording's first turn starts this late, so a larger first time is a time of day.
_MIN_TIME_OF_DAY_MS = 5 * HOUR_MS
# Overlapping turns may be listed out of order by this much without a warning.
_MAX_OVERLAP_MS = 120_000
_MIN_DURATION_MS = 1000
# A lone turn lasts until the next one, but at most this multiple of its estimate, or `_MIN_DURATION_CAP_MS` if greater.
_MAX_DURATION_FACTOR, _MIN_DURATION_CAP_MS = 2, 5000


@dataclass(slots=True)
class DraftTurn:
    line_number: int
    speaker: str = ""
    start_ms: int | None = None
    end_ms: int | None = None
    estimated: bool = False
    parts: list[str] = field(default_factory=list)
    char_count: int = 0

    def append_text(self, text: str) -> None:
        if text := text.strip():
            self.parts.append(text)
            self.char_count += len(text) + 1


class DraftTurns(list[DraftTurn]):
    def __init__(self, warnings: ParseWarnings) -> None:
        self.warnings = warnings

    def start_turn(self, line_number: int, speaker: str = "", start: str = "", end: str = "") -> DraftTurn:
        """Append and return a turn. `start` and `end` are the unparsed times, or empty."""
        validate_raw_turn_count(len(self))
        draft = DraftTurn(line_number, speaker)
        self.append(draft)
        if start or end:
            self.set_times(line_number, start, end)
        return draft

    def set_times(
        self, line_number: int, start: str, end: str, start_unit_ms: int = 1000, end_unit_ms: int = 1000
    ) -> None:
        draft = self[-1]
        draft.start_ms = parse_time_ms(start, start_unit_ms)
        draft.end_ms = parse_time_ms(end, end_unit_ms) if end else None
        draft.estimated = start.startswith("~")
        if (start and draft.start_ms is None) or (end and draft.end_ms is None):
            self.warnings.add(line_number, BROKEN_TIMING_WARNING)
            draft.estimated = True

    def convert_times_of_day(self, *, always: bool = False) -> time | None:
        """Convert times of day to offsets, across midnight or a clock change. Return the time of day at offset 0."""
        timed = [(draft, draft.start_ms) for draft in self if draft.start_ms is not None]
        if not timed:
            return None
        _, previous_ms = timed[0]
        if not always and previous_ms < _MIN_TIME_OF_DAY_MS:
            return None
        adjustment_ms, wrap_ms, adjusted_starts = 0, 0, []
        for _, start_ms in timed:
            backward_ms = previous_ms - (start_ms + adjustment_ms)
            if backward_ms > HOUR_MS // 2:  # Daylight saving time ended, or a 12-hour or 24-hour clock wrapped.
                wrap_ms = next((step for step in (HOUR_MS, 12 * HOUR_MS) if backward_ms <= step), DAY_MS)
                adjustment_ms += wrap_ms
            elif wrap_ms > HOUR_MS and -backward_ms > wrap_ms - HOUR_MS:  # An out-of-order turn from before the wrap.
                adjustment_ms -= wrap_ms
            previous_ms = start_ms + adjustment_ms
            adjusted_starts.append(previous_ms)
        origin_ms = min(adjusted_starts)
        for (draft, start_ms), adjusted_ms in zip(timed, adjusted_starts, strict=True):
            draft.start_ms = adjusted_ms - origin_ms
            if draft.end_ms is not None:
                ends_next_day = start_ms - draft.end_ms > 12 * HOUR_MS
                draft.end_ms += draft.start_ms - start_ms + (DAY_MS if ends_next_day else 0)
        return datetime.fromtimestamp(origin_ms % DAY_MS / 1000, UTC).time()

    def build_turns(self, meeting_end_ms: int | None = None) -> list[Utterance]:
        """Return the non-empty turns, with missing times estimated. The last ends by `meeting_end_ms`, if given."""
        turns: list[Utterance] = []
        next_start_ms = next_distinct_start_ms = meeting_end_ms
        for start_ms, group in reversed(self._group_by_start()):
            if next_start_ms is not None and next_start_ms != start_ms:
                next_distinct_start_ms = next_start_ms
            # Lone turns with the same start overlap, and each lasts until the next distinct start.
            limit_ms = next_start_ms if len(group) > 1 else next_distinct_start_ms
            turns += reversed(list(_distribute_time(group, start_ms, limit_ms)))
            next_start_ms = start_ms
        return turns[::-1]

    def to_transcript(self, format: str, title: str = "", date: datetime | None = None) -> Transcript:
        turns = self.build_turns()
        return Transcript(format, turns, normalize_line(title) or None, date, self.warnings.format_messages())

    def _group_by_start(self) -> list[tuple[int, list[DraftTurn]]]:
        """Return each known start time with its turn and the untimed turns that follow it."""
        groups: list[tuple[int, list[DraftTurn]]] = []
        for draft in self:
            if not draft.parts:
                self.warnings.add(draft.line_number, "A turn with no words was left out.")
                continue
            start = draft.start_ms
            if start is None:
                draft.estimated = True
                start = groups[-1][1][-1].end_ms if groups else 0
            elif draft.end_ms is not None and draft.end_ms < start:
                self.warnings.add(draft.line_number, NEGATIVE_DURATION_WARNING)
                draft.end_ms, draft.estimated = start, True
            elif groups and start < groups[-1][0] - _MAX_OVERLAP_MS:
                self.warnings.add(draft.line_number, "The time is well before the one above, so the turn was moved up.")
            if start is None:
                groups[-1][1].append(draft)
            else:
                groups.append((start, [draft]))
        return groups


def _distribute_time(group: list[DraftTurn], start_ms: int, limit_ms: int | None) -> Iterator[Utterance]:
    """Divide the time up to `limit_ms` among `group` by text length."""
    total_chars = sum(draft.char_count for draft in group)
    span_ms = min(max(total_chars * MS_PER_CHAR, _MIN_DURATION_MS), max(MAX_TIME_MS - start_ms, 0))
    if limit_ms is not None and limit_ms >= start_ms:
        cap_ms = MAX_TIME_MS if len(group) > 1 else max(_MAX_DURATION_FACTOR * span_ms, _MIN_DURATION_CAP_MS)
        span_ms = min(limit_ms - start_ms, cap_ms)
    elapsed_chars = 0
    for draft in group:
        turn_start_ms = start_ms + span_ms * elapsed_chars // total_chars
        elapsed_chars += draft.char_count
        turn_end_ms = start_ms + span_ms * elapsed_chars // total_chars if draft.end_ms is None else draft.end_ms
        yield Utterance(draft.speaker, turn_start_ms, turn_end_ms, " ".join(draft.parts), draft.estimated)
