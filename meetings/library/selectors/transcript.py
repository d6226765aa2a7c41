"""The section of turns and chat messages that a meeting URL selects. Callers have applied the visibility filter."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from django.db.models import F, Q

from meetings.library.selectors.meeting_detail import DisplaySpeaker
from meetings.text import normalize_line
from meetings.transcripts.constants import MAX_TIME_MS, MAX_TURN_CHARS, MAX_TURNS
from meetings.transcripts.models import ChatMessage, Turn
from meetings.transcripts.selectors import TurnCursor, TurnFragment, build_chat_query_string
from meetings.transcripts.tokenization import split_segments, split_sentences

# A turn or sentence up to this length is highlighted whole.
MAX_HIGHLIGHT_CHARS = 300
PAGE_TURNS = 100
# Larger than the longest turn, so that no turn is split.
PAGE_CHARS = 3 * MAX_TURN_CHARS
PRECEDING_TURNS = 30
MAX_FIND_RESULTS = 100
MAX_FIND_CHARS = 200
CONTEXT_CHARS = 120
# A chat message's position is its number plus this, so it sorts after the turns that start at the same time.
CHAT_POSITION_OFFSET = MAX_TURNS
_CURSOR_PATTERN = re.compile(r"(\d{1,10})\.(\d{1,6})", re.ASCII)
_TIME_PATTERN = re.compile(r"((?:\d{1,12}:){0,2}\d{1,12})(?:\.(\d{1,20}))?s?", re.ASCII)


class TimeRange(NamedTuple):
    """The value of `?t=`. Citations round down to the second, so an integer covers that whole second."""

    first_ms: int
    last_ms: int

    @classmethod
    def parse(cls, text: str) -> TimeRange | None:
        """Parse `754`, `754.2` or `12:34`. Return None for anything else."""
        if not (match := _TIME_PATTERN.fullmatch(text.strip())):
            return None
        seconds = sum(int(part) * 60**power for power, part in enumerate(reversed(match[1].split(":"))))
        ms = min(seconds * 1000 + int((match[2] or "").ljust(3, "0")[:3]), MAX_TIME_MS)
        return cls(ms, ms if match[2] else ms + 999)


class ChatDetails(NamedTuple):
    author: str
    query_string: str
    reply_to_author: str
    reply_to_text: str
    # Whether a line is indented, as in pasted code.
    is_code: bool


class TranscriptEntry(NamedTuple):
    """A turn, or a chat message in the shape of a turn."""

    turn: TurnFragment
    message: ChatMessage | None = None


class TranscriptLine(NamedTuple):
    turn: TurnFragment
    speaker: DisplaySpeaker | None
    # Whether the speaker's name is shown, as it is after a change of speaker.
    starts_group: bool
    is_highlighted: bool
    # The text before, inside and after the highlighted span.
    prefix: str
    highlight: str
    suffix: str
    chat: ChatDetails | None


class TranscriptSection(NamedTuple):
    lines: list[TranscriptLine]
    # The values of `?before=` and `?from=`. Empty at the start and at the end of the transcript.
    earlier_cursor: str = ""
    later_cursor: str = ""
    time_range: TimeRange | None = None
    find: str = ""
    is_truncated: bool = False


def list_turns_at(turns: Sequence[TurnFragment], time_range: TimeRange) -> list[TurnFragment]:
    """Return the turns that start in `time_range`, else the one in progress, else the next, else the last."""
    if starting := [turn for turn in turns if time_range.first_ms <= turn.start_ms <= time_range.last_ms]:
        return starting
    in_progress = [turn for turn in turns if turn.start_ms < time_range.first_ms < turn.end_ms]
    later = [turn for turn in turns if turn.start_ms > time_range.last_ms]
    return in_progress[-1:] or later[:1] or [*turns[-1:]]


def _iter_phrases(text: str) -> Iterator[str]:
    """Yield the sentences of `text`, splitting those over `MAX_HIGHLIGHT_CHARS` at word boundaries."""
    for sentence in split_sentences(text):
        phrase = ""
        for word in split_segments(sentence) if len(sentence) > MAX_HIGHLIGHT_CHARS else [sentence]:
            if phrase and len(phrase) + len(word) > MAX_HIGHLIGHT_CHARS // 2:
                yield phrase
                phrase = ""
            phrase += word
        yield phrase


def find_span_at(turn: TurnFragment, time_range: TimeRange) -> tuple[int, int] | None:
    """Return the character span of a long turn at `time_range`, interpolated linearly as search does."""
    if len(turn.text) <= MAX_HIGHLIGHT_CHARS or not turn.start_ms < time_range.first_ms < turn.end_ms:
        return None
    end_offset = len(turn.text) * (time_range.last_ms + 1 - turn.start_ms) / (turn.end_ms - turn.start_ms)
    spans = list(pairwise(accumulate(map(len, _iter_phrases(turn.text)), initial=0)))
    started_spans = [(start, end) for start, end in spans if start < end_offset]
    start_offset = len(turn.text) * (time_range.first_ms - turn.start_ms) / (turn.end_ms - turn.start_ms)
    last_start, end = started_spans[-1]
    return next((start for start, _ in started_spans if start >= start_offset), last_start), end


def _parse_cursor(text: str) -> TurnCursor | None:
    match = _CURSOR_PATTERN.fullmatch(text)
    return TurnCursor(min(int(match[1]), MAX_TIME_MS), int(match[2])) if match else None


def _format_cursor(entry: TranscriptEntry | None) -> str:
    return f"{entry.turn.start_ms}.{entry.turn.position}" if entry else ""


def _list_entries(meeting_id: str, condition: Q, limit: int, *, reverse: bool = False) -> list[TranscriptEntry]:
    """Return the first `limit` turns and chat messages that meet `condition`, in time order or its reverse."""
    sign = "-" if reverse else ""
    turns = Turn.objects.filter(condition, meeting_id=meeting_id).order_by(f"{sign}start_ms", f"{sign}position")
    messages = ChatMessage.objects.alias(position=F("number") + CHAT_POSITION_OFFSET)
    rows = turns.values_list("position", "speaker_label", "start_ms", "end_ms", "text", "estimated")
    entries = [TranscriptEntry(TurnFragment(*row)) for row in rows[:limit]]
    for row in messages.filter(condition, meeting_id=meeting_id).order_by(f"{sign}start_ms", f"{sign}number")[:limit]:
        position = row.number + CHAT_POSITION_OFFSET
        turn = TurnFragment(position, row.author, row.start_ms, row.start_ms, row.text, row.estimated)
        entries.append(TranscriptEntry(turn, row))
    return sorted(entries, key=lambda entry: entry.turn.cursor, reverse=reverse)[:limit]


def _count_fitting(entries: Sequence[TranscriptEntry], limit: int) -> int:
    return sum(chars <= PAGE_CHARS for chars in accumulate(len(entry.turn.text) for entry in entries[:limit]))


def _read_forward(meeting_id: str, start: TurnCursor) -> tuple[list[TranscriptEntry], TranscriptEntry | None]:
    """Return a page of entries from `start` on, and the entry after it."""
    condition = Q(start_ms__gte=start.start_ms) & (Q(start_ms__gt=start.start_ms) | Q(position__gte=start.position))
    entries = _list_entries(meeting_id, condition, PAGE_TURNS + 1)
    count = _count_fitting(entries, PAGE_TURNS)
    return entries[:count], entries[count] if count < len(entries) else None


def _read_backward(meeting_id: str, end: TurnCursor, limit: int) -> tuple[list[TranscriptEntry], bool]:
    """Return up to `limit` entries before `end`, and whether there are earlier ones."""
    condition = Q(start_ms__lte=end.start_ms) & (Q(start_ms__lt=end.start_ms) | Q(position__lt=end.position))
    entries = _list_entries(meeting_id, condition, limit + 1, reverse=True)
    count = _count_fitting(entries, limit)
    return entries[:count][::-1], count < len(entries)


def _build_chat_details(message: ChatMessage, speakers_by_label: Mapping[str, DisplaySpeaker]) -> ChatDetails:
    author, reply_to_author = (
        speakers_by_label[name].name if name in speakers_by_label else name
        for name in (message.author, message.reply_to_author)
    )
    is_code = bool(re.search(r"^(?: {2}|\t)\s*+\S", message.text, re.MULTILINE))
    query_string = build_chat_query_string(message.start_ms, message.number)
    return ChatDetails(author, query_string, reply_to_author, message.reply_to_text, is_code)


def _build_lines(
    entries: Sequence[TranscriptEntry],
    speakers: Sequence[DisplaySpeaker],
    highlights: Mapping[int, tuple[int, int] | None],
) -> list[TranscriptLine]:
    """`highlights` maps the position of each highlighted entry to its highlighted span, if it has one."""
    speakers_by_label = {label: speaker for speaker in speakers for label in speaker.labels}
    lines: list[TranscriptLine] = []
    for turn, message in entries:
        speaker, text = speakers_by_label.get(turn.label), turn.text
        start, end = highlights.get(turn.position) or (len(text), len(text))
        is_highlighted = turn.position in highlights
        chat = _build_chat_details(message, speakers_by_label) if message else None
        starts_group = is_highlighted or not lines or lines[-1].speaker is not speaker or bool(chat or lines[-1].chat)
        parts = text[:start], text[start:end], text[end:]
        lines.append(TranscriptLine(turn, speaker, starts_group, is_highlighted, *parts, chat))
    return lines


def _search_transcript(meeting_id: str, speakers: Sequence[DisplaySpeaker], find: str) -> TranscriptSection:
    """Return the entries that contain `find`, ignoring case, each cut to the context of its first match."""
    # List both cases of each character, because SQLite ignores case only in ASCII.
    pattern = "".join(f"(?:{char}|{char.swapcase()})" if char != char.swapcase() else re.escape(char) for char in find)
    entries = _list_entries(meeting_id, Q(text__regex=pattern), MAX_FIND_RESULTS + 1)
    lines = []
    for line in _build_lines(entries[:MAX_FIND_RESULTS], speakers, {}):
        text = line.turn.text
        start, end = match.span() if (match := re.search(re.escape(find), text, re.IGNORECASE)) else (0, 0)
        prefix, suffix = text[:start], text[end:]
        if len(prefix) > CONTEXT_CHARS:
            prefix = "…" + prefix[-CONTEXT_CHARS:].split(" ", 1)[-1]
        if len(suffix) > CONTEXT_CHARS:
            suffix = suffix[:CONTEXT_CHARS].rsplit(" ", 1)[0] + "…"
        lines.append(line._replace(starts_group=True, prefix=prefix, highlight=text[start:end], suffix=suffix))
    return TranscriptSection(lines, find=find, is_truncated=len(entries) > MAX_FIND_RESULTS)


def _find_message(meeting_id: str, number: str) -> ChatMessage | None:
    is_valid = re.fullmatch(r"[0-9]{1,9}", number)
    return ChatMessage.objects.filter(meeting_id=meeting_id, number=int(number)).first() if is_valid else None


def get_transcript_section(
    meeting_id: str, speakers: Sequence[DisplaySpeaker], params: Mapping[str, str]
) -> TranscriptSection:
    """Select by `find`, `before`, `chat`, `t` or `from`, in that order. An invalid value is ignored."""
    if find := normalize_line(params.get("find", ""))[:MAX_FIND_CHARS]:
        return _search_transcript(meeting_id, speakers, find)
    if end := _parse_cursor(params.get("before", "")):
        entries, has_earlier = _read_backward(meeting_id, end, PAGE_TURNS)
        if entries:
            earlier_cursor = _format_cursor(entries[0]) if has_earlier else ""
            later_cursor = f"{end.start_ms}.{end.position}"
            return TranscriptSection(_build_lines(entries, speakers, {}), earlier_cursor, later_cursor)
    time_range: TimeRange | None
    if message := _find_message(meeting_id, params.get("chat", "")):
        time_range = TimeRange(message.start_ms, message.start_ms)
        start = TurnCursor(message.start_ms, message.number + CHAT_POSITION_OFFSET)
    else:
        time_range = TimeRange.parse(params.get("t", ""))
        start = TurnCursor(time_range.first_ms) if time_range else _parse_cursor(params.get("from", "")) or TurnCursor()
    entries, next_entry = _read_forward(meeting_id, start)
    has_earlier = False
    if start != TurnCursor():
        preceding, has_earlier = _read_backward(meeting_id, start, PRECEDING_TURNS if time_range or not entries else 0)
        entries = preceding + entries
    highlights: dict[int, tuple[int, int] | None] = {}
    if message:
        highlights[start.position] = None
    elif time_range:
        # Prefer turns to chat messages.
        turns = [entry.turn for entry in entries if not entry.message] or [entry.turn for entry in entries]
        highlights = {turn.position: find_span_at(turn, time_range) for turn in list_turns_at(turns, time_range)}
    earlier_cursor = _format_cursor(entries[0]) if has_earlier else ""
    lines = _build_lines(entries, speakers, highlights)
    return TranscriptSection(lines, earlier_cursor, _format_cursor(next_entry), time_range)
