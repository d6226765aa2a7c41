"""Writes of turns, speakers, corrections and chat messages.

Except for `correct_transcript` and `undo_correction`, callers have checked access to the meeting and hold its lock.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time
from statistics import median_low
from typing import Annotated

from django.db import transaction
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan
from django.utils.translation import gettext, gettext_noop
from pydantic import BaseModel, ConfigDict, Field

from accounts.access import Access, Level
from accounts.ids import compute_digest
from audinote_common.db.bulk import insert_instances, insert_rows, update_rows
from audinote_common.db.prepared import Prepared, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from meetings.services.changes import lock_meeting, record_change, require_revision
from meetings.text import fold, normalize_line
from meetings.transcripts.constants import (
    DAY_MS,
    HOUR_MS,
    MAX_NAME_CHARS,
    MAX_SNIPPET_TURNS,
    MAX_TIME_MS,
    MAX_TURN_CHARS,
    UTTERANCE_FIELDS,
)
from meetings.transcripts.content import Utterance, build_transcript_snippet, parse_speaker_name
from meetings.transcripts.models import ChatMessage, Correction, Speaker, Turn
from meetings.transcripts.parsers.chat import (
    MAX_MESSAGE_CHARS,
    MAX_MESSAGES,
    MAX_QUOTE_CHARS,
    ParsedChat,
    ParsedMessage,
    validate_chat_message_count,
)
from meetings.transcripts.signals import speakers_created, transcript_changed
from meetings.transcripts.tokenization import replace_words

# The maximum difference between the times of one message in two participants' chat files.
CLOCK_TOLERANCE_MS = 5_000
# A shorter message, such as "+1", is repeated too often to align two files.
MIN_ANCHOR_CHARS = 20
type _TimeMs = Annotated[int, Field(ge=0, le=MAX_TIME_MS)]
_NO_NUL = r"^[^\x00]*$"


def create_speakers(access: Access, meeting_id: str, turns: Sequence[Utterance], names: Mapping[str, str]) -> None:
    """Create a `Speaker` for each label in `turns`. Names are linked to people only within the scope of `access`."""
    talk_ms: Counter[str] = Counter()
    for turn in turns:
        talk_ms[turn.speaker] += turn.end_ms - turn.start_ms
    names_by_label = {label: names.get(label, parse_speaker_name(label)) for label in talk_ms if label}
    Speaker.objects.bulk_create(
        Speaker(meeting_id=meeting_id, label=label, name=name, name_key=fold(name), talk_ms=talk_ms[label])
        for label, name in names_by_label.items()
    )
    speakers_created.send(Meeting, access=access, meeting_id=meeting_id)


def record_transcript_change(meeting: Meeting, *fields: str, removed_phrase: str | None = None) -> None:
    """Send `transcript_changed` with `removed_phrase`, then record the change and save the meeting's `fields`."""
    transcript_changed.send(Meeting, meeting=meeting, removed_phrase=removed_phrase)
    record_change(meeting, *fields)


def create_turns(meeting_id: str, turns: Sequence[Utterance], first_position: int = 0) -> None:
    rows = ((meeting_id, position, *turn) for position, turn in enumerate(turns, first_position))
    insert_rows(Turn, ("meeting_id", "position", *UTTERANCE_FIELDS), rows)


@prepared
def _prepare_first_turns_query() -> Prepared:
    turns = Turn.objects.filter(meeting_id=text_param("id")).order_by("start_ms", "position")
    return Prepared(turns.values_list("text")[:MAX_SNIPPET_TURNS])


def update_turn_texts(meeting: Meeting, text_and_pk_rows: list[tuple[str, int]], removed_phrase: str) -> None:
    """Save the turns' new texts, update the snippet and record the change."""
    update_rows(Turn, ["text"], text_and_pk_rows)
    meeting.snippet = build_transcript_snippet(_prepare_first_turns_query().fetch_column(id=meeting.pk))
    record_transcript_change(meeting, "snippet", removed_phrase=removed_phrase)


@prepared
def _prepare_matching_turns_query() -> Prepared:
    contains_phrase = GreaterThan(StrIndex("text", text_param("find")), 0)
    turns = Turn.objects.filter(contains_phrase, meeting_id=text_param("id"))
    return Prepared(turns.values_list("pk", "position", "text"))


@transaction.atomic(savepoint=False)
def correct_transcript(
    access: Access, meeting_id: str, expected_revision: int, find: str, replace: str
) -> tuple[int, int]:
    """Replace the whole words `find` with `replace`. Return the replacement count and the meeting's revision."""
    meeting = lock_meeting(access, meeting_id, Level.WRITE)
    require_revision(meeting, expected_revision)
    find, replace = normalize_line(find), normalize_line(replace)
    if not find or find == replace:
        message = gettext_noop("Give the words to find, and different ones to put there.")
        raise ServiceError("invalid_arguments", message, "find")
    text_and_pk_rows, undo_records, replaced_count = [], [], 0
    for pk, position, old_text in _prepare_matching_turns_query().fetch_rows(id=meeting.pk, find=find):
        new_text, match_count = replace_words(old_text, find, replace)
        if not 0 < len(new_text) <= MAX_TURN_CHARS:
            message = gettext("That would leave a turn empty, or longer than %s characters.") % f"{MAX_TURN_CHARS:,}"
            raise ServiceError("invalid_arguments", message, "replace")
        if match_count:
            text_and_pk_rows.append((new_text, pk))
            undo_records.append((position, old_text, compute_digest(new_text)))
            replaced_count += match_count
    if replaced_count:
        turns = sorted(undo_records)
        insert_instances(Correction(meeting=meeting, find=find, replace=replace, replaced=replaced_count, turns=turns))
        update_turn_texts(meeting, text_and_pk_rows, removed_phrase=find)
    return replaced_count, meeting.revision


@transaction.atomic(savepoint=False)
def undo_correction(access: Access, meeting_id: str, correction_id: int) -> None:
    """Restore the turns that a correction changed. Raise `conflict` if one of them has changed since."""
    meeting = lock_meeting(access, meeting_id, Level.WRITE)
    if (correction := meeting.corrections.filter(pk=correction_id).first()) is None:
        raise ServiceError("not_found", f"The meeting has no correction with id {correction_id}.")
    turns = {turn.position: turn for turn in meeting.turns.values_list("id", "position", "text", named=True)}
    for position, _, expected_digest in correction.turns:
        if position not in turns or compute_digest(turns[position].text) != expected_digest:
            message = gettext_noop("A later correction changed the same lines. Undo that one first.")
            raise ServiceError("conflict", message)
    correction.delete()
    text_and_pk_rows = [(old_text, turns[position].id) for position, old_text, _ in correction.turns]
    update_turn_texts(meeting, text_and_pk_rows, removed_phrase=correction.replace)


class ChatRecord(BaseModel):
    """A chat message in an export."""

    model_config = ConfigDict(from_attributes=True)

    number: int = Field(ge=1, le=MAX_MESSAGES)
    start_ms: _TimeMs
    time_of_day_ms: _TimeMs | None = None
    author: str = Field(max_length=MAX_NAME_CHARS, pattern=_NO_NUL)
    text: str = Field(max_length=MAX_MESSAGE_CHARS, pattern=_NO_NUL)
    reply_to_text: str = Field("", max_length=MAX_QUOTE_CHARS, pattern=_NO_NUL)
    reply_to_author: str = Field("", max_length=MAX_NAME_CHARS, pattern=_NO_NUL)


def dump_chat(meeting_id: str) -> list[ChatRecord]:
    return [ChatRecord.model_validate(message) for message in ChatMessage.objects.filter(meeting_id=meeting_id)]


def restore_chat(meeting_id: str, records: Sequence[ChatRecord]) -> None:
    """Insert `records` into a meeting that has no chat. They keep their numbers, unless a number is repeated."""
    validate_chat_message_count(len(records))
    messages = [ChatMessage(meeting_id=meeting_id, **record.model_dump()) for record in records]
    if len({message.number for message in messages}) < len(messages):
        for number, message in enumerate(messages, 1):
            message.number = number
    ChatMessage.objects.bulk_create(messages, batch_size=1000)


def _find_origin_ms(
    messages: Sequence[ParsedMessage], stored: Sequence[ChatMessage], start: datetime | time | None
) -> int:
    """Return the time of day at offset 0 of the meeting, for wall-clock `messages`.

    Use the first available of: messages that are already stored, the last stored message's origin, and `start`.
    """
    anchors = {(row.author, row.text): row.start_ms for row in reversed(stored) if len(row.text) >= MIN_ANCHOR_CHARS}
    anchor_origins = []
    for message in messages:
        stored_start_ms = anchors.pop((message.author, message.text), 0)
        # A message sent before the meeting began is stored at 0, so that offset doesn't reveal the origin.
        if stored_start_ms > 0:
            anchor_origins.append(message.time_ms - stored_start_ms)
    if anchor_origins:
        return median_low(anchor_origins)
    first_ms, candidates = messages[0].time_ms, []
    if stored and stored[-1].time_of_day_ms is not None:
        candidates.append(stored[-1].time_of_day_ms - stored[-1].start_ms)
    if start is not None:
        candidates.append(((start.hour * 60 + start.minute) * 60 + start.second) * 1000)
    for origin_ms in candidates:
        # The first message may precede the start by an hour, or follow it after midnight.
        elapsed_ms = (first_ms - origin_ms + HOUR_MS) % DAY_MS - HOUR_MS
        if elapsed_ms < DAY_MS // 2:
            return first_ms - elapsed_ms
    return first_ms


def _compute_time_difference_ms(row: ChatMessage, message: ChatMessage) -> int:
    """Return 0 if only one time is an estimate: an exact offset and a wall-clock estimate are not comparable."""
    return row.start_ms - message.start_ms if row.estimated == message.estimated else 0


def _exclude_stored_messages(incoming: Iterable[ChatMessage], stored: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Return the messages that are not stored yet. Both arguments are in time order; a row matches only once."""
    unmatched: defaultdict[tuple[str, str], deque[ChatMessage]] = defaultdict(deque)
    for row in stored:
        unmatched[row.author, row.text].append(row)
    missing = []
    for message in incoming:
        rows = unmatched[message.author, message.text]
        while rows and _compute_time_difference_ms(rows[0], message) < -CLOCK_TOLERANCE_MS:
            rows.popleft()  # Too early to match this message or a later one.
        is_stored = bool(rows) and _compute_time_difference_ms(rows[0], message) <= CLOCK_TOLERANCE_MS
        if is_stored:
            rows.popleft()
        else:
            missing.append(message)
    return missing


def attach_chat(access: Access, meeting: Meeting, chat: ParsedChat, start: datetime | time | None = None) -> bool:
    """Add the messages of `chat` that the locked `meeting` lacks, and return whether there were any.

    `start` is the local time of day at which the meeting's timeline begins. Only a wall-clock chat uses it, and
    without it counts from its first message. An aware datetime is converted to the member's time zone.
    """
    if not chat.messages:
        return False
    if isinstance(start, datetime) and start.tzinfo:
        start = start.astimezone(access.zone)
    stored = list(meeting.chat_messages.all())
    parsed = sorted(chat.messages, key=lambda message: message.time_ms)
    origin_ms = _find_origin_ms(parsed, stored, start) if chat.wall_clock else 0
    incoming = (
        ChatMessage(
            meeting=meeting,
            start_ms=max(message.time_ms - origin_ms, 0),
            time_of_day_ms=message.time_ms if chat.wall_clock else None,
            author=message.author,
            text=message.text,
            reply_to_text=message.reply_to_text,
            reply_to_author=message.reply_to_author,
        )
        for message in parsed
    )
    return _add_missing_messages(meeting, incoming, stored)


def merge_chat(meeting: Meeting, records: Sequence[ChatRecord]) -> bool:
    """Add the exported `records` that the locked `meeting` lacks, and return whether there were any."""
    ordered = sorted(records, key=lambda record: record.start_ms)
    incoming = (ChatMessage(meeting=meeting, **record.model_dump()) for record in ordered)
    return _add_missing_messages(meeting, incoming, list(meeting.chat_messages.all()))


def _add_missing_messages(meeting: Meeting, incoming: Iterable[ChatMessage], stored: Sequence[ChatMessage]) -> bool:
    if not (missing := _exclude_stored_messages(incoming, stored)):
        return False
    last_number = max((row.number for row in stored), default=0)
    validate_chat_message_count(last_number + len(missing))
    for number, message in enumerate(missing, last_number + 1):
        message.number = number
    ChatMessage.objects.bulk_create(missing, batch_size=1000)
    update_chat_snippet(meeting)
    record_change(meeting, "snippet")
    return True


def update_chat_snippet(meeting: Meeting) -> None:
    """Set `meeting.snippet` from its chat if it has no transcript. The caller saves the field."""
    if not meeting.turn_count:
        texts = meeting.chat_messages.values_list("text", flat=True)[:MAX_SNIPPET_TURNS]
        meeting.snippet = build_transcript_snippet(map(normalize_line, texts))
