"""Reads of turns, speakers and chat messages. Callers have already applied the visibility filter to the meeting."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from django.db.models import Q

from audinote_common.db.prepared import Prepared, int_param, prepared, text_param
from meetings.transcripts.constants import UTTERANCE_FIELDS
from meetings.transcripts.content import Utterance, format_timestamp
from meetings.transcripts.models import ChatMessage, Speaker, Turn

_TURN_BATCH_SIZE = 200


@prepared
def _prepare_speaker_names_query() -> Prepared:
    return Prepared(Speaker.objects.filter(meeting_id=text_param("id")).order_by("pk").values_list("label", "name"))


def get_speaker_names(meeting_id: str) -> dict[str, str]:
    """Map each speaker label to its name, in order of first appearance. An unnamed speaker's name is empty."""
    return dict(_prepare_speaker_names_query().fetch_rows(id=meeting_id))


@prepared
def _prepare_turns_query() -> Prepared:
    turns = Turn.objects.filter(meeting_id=text_param("id")).order_by("start_ms", "position")
    return Prepared(turns.values_list(*UTTERANCE_FIELDS))


def list_labelled_turns(meeting_id: str) -> list[Utterance]:
    return list(map(Utterance._make, _prepare_turns_query().fetch_rows(id=meeting_id)))


def list_named_turns(meeting_id: str) -> list[Utterance]:
    """List the meeting's turns, with each speaker's name in place of the label if the speaker has a name."""
    names = get_speaker_names(meeting_id)
    rows = _prepare_turns_query().fetch_rows(id=meeting_id)
    return [Utterance(names.get(label) or label, *rest) for label, *rest in rows]


class TurnCursor(NamedTuple):
    """A position in a transcript: a turn, and a character offset into its text."""

    start_ms: int = 0
    position: int = 0
    offset: int = 0


class TurnFragment(NamedTuple):
    """A turn, or the part of a turn that fits on a page."""

    position: int
    label: str
    start_ms: int
    end_ms: int
    text: str
    estimated: bool
    offset: int = 0
    partial: bool = False

    @property
    def cursor(self) -> TurnCursor:
        return TurnCursor(self.start_ms, self.position, self.offset)


class TranscriptPage(NamedTuple):
    fragments: list[TurnFragment]
    next_cursor: TurnCursor | None

    def truncate(self, fragment_count: int) -> TranscriptPage:
        if fragment_count >= len(self.fragments):
            return self
        return TranscriptPage(self.fragments[:fragment_count], self.fragments[fragment_count].cursor)


@prepared
def _prepare_turn_batch_query(batch_size: int) -> Prepared:
    turns = Turn.objects.filter(
        meeting_id=text_param("id"),
        start_ms__gte=int_param("start_ms"),
        start_ms__lte=int_param("last_ms"),
        position__gte=int_param("position"),
    ).order_by("start_ms", "position")
    return Prepared(turns.values_list("position", *UTTERANCE_FIELDS)[:batch_size])


def _iter_turns(meeting_id: str, cursor: TurnCursor, last_ms: int, batch_size: int) -> Iterator[TurnFragment]:
    start_ms, position, _ = cursor
    while True:
        rows = _prepare_turn_batch_query(batch_size).fetch_rows(
            id=meeting_id, start_ms=start_ms, position=position, last_ms=last_ms
        )
        fragments = [TurnFragment(*row) for row in rows]
        yield from fragments
        if len(fragments) < batch_size:
            return
        start_ms, position = fragments[-1].start_ms, fragments[-1].position + 1


def get_transcript_page(
    meeting_id: str,
    cursor: TurnCursor,
    last_ms: int,
    *,
    max_turns: int | None,
    max_chars: int,
    count_overhead_chars: Callable[[TurnFragment], int] | None = None,
) -> TranscriptPage:
    """Return the turns from `cursor` to `last_ms` that fit the limits. Only a turn longer than a page is split."""
    fragments: list[TurnFragment] = []
    remaining_chars = max_chars
    for fragment in _iter_turns(meeting_id, cursor, last_ms, max_turns + 1 if max_turns else _TURN_BATCH_SIZE):
        if cursor.offset and not fragments:
            fragment = fragment._replace(text=fragment.text[cursor.offset :], offset=cursor.offset, partial=True)
        if count_overhead_chars:
            remaining_chars -= count_overhead_chars(fragment)
        if fragments and (len(fragment.text) > remaining_chars or len(fragments) == max_turns):
            return TranscriptPage(fragments, fragment.cursor)
        if len(fragment.text) > remaining_chars:
            space_index = fragment.text.rfind(" ", 1, remaining_chars + 1)
            cut_index = space_index if space_index > 0 else remaining_chars
            resume_index = cut_index + 1 if space_index > 0 else cut_index
            head = fragment._replace(text=fragment.text[:cut_index], partial=True)
            return TranscriptPage([head], fragment.cursor._replace(offset=fragment.offset + resume_index))
        remaining_chars -= len(fragment.text)
        fragments.append(fragment)
    return TranscriptPage(fragments, None)


@prepared
def _prepare_chat_exists_query() -> Prepared:
    return Prepared(ChatMessage.objects.filter(meeting_id=text_param("id")).order_by().values_list("number")[:1])


def has_chat(meeting_id: str) -> bool:
    return bool(_prepare_chat_exists_query().fetch_rows(id=meeting_id))


def build_chat_query_string(start_ms: int, number: int) -> str:
    """Return the query string that opens a meeting's page at the message `number`."""
    return f"t={start_ms // 1000}&chat={number}"


def list_chat_lines(meeting_id: str, start_ms: int, number: int, limit: int) -> list[tuple[ChatMessage, str]]:
    """Return up to `limit` messages from `(start_ms, number)` on, each with its `[mm:ss] Author: text` form.

    A message's later lines start with a tab, so its text can't be mistaken for another message. An author who is
    also a speaker has that speaker's current name.
    """
    names = get_speaker_names(meeting_id)
    messages = ChatMessage.objects.filter(
        Q(start_ms__gt=start_ms) | Q(number__gte=number), meeting_id=meeting_id, start_ms__gte=start_ms
    )
    lines = []
    for message in messages[:limit]:
        timestamp = format_timestamp(message.start_ms, estimated=message.estimated)
        header = f"[{timestamp}] {names.get(message.author) or message.author}"
        if message.reply_to_text:
            quoted_author = names.get(message.reply_to_author) or message.reply_to_author
            attribution = f"{quoted_author}, " if quoted_author else ""
            header += f' (replying to {attribution}"{message.reply_to_text}")'
        lines.append((message, f"{header}: {message.text}".replace("\n", "\n\t") + "\n"))
    return lines
