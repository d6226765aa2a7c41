"""Reading the text that is indexed. These functions apply no visibility filter; `services` does."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Substr

from audinote_common.db.prepared import Prepared, bind_id_params, build_id_params, int_param, prepared
from meetings.constants import HIDDEN_STATUSES
from meetings.models import Document, Meeting, MeetingQuerySet, Notes, Tag
from meetings.search.passages import CHAT, TITLE, TRANSCRIPT, SourceRow
from meetings.summaries.selectors import filter_searchable_summaries
from meetings.transcripts.models import ChatMessage, Turn
from meetings.transcripts.selectors import get_speaker_names


class TextSource(NamedTuple):
    # Returns the rows of all meetings. Each needs an integer `pk` and a `meeting_id`.
    get_queryset: Callable[[], QuerySet[Any]]
    text_field: str = "text"
    # A label, such as a tag, counts towards its meeting's rank but is never returned as a match.
    is_label: bool = False


# Keyed by `SearchMatch.source`. To index another model, add it here and call `record_change` when its rows change.
TEXT_SOURCES = {
    "summary": TextSource(filter_searchable_summaries, "searchable"),
    "notes": TextSource(Notes.objects.all),
    "document": TextSource(Document.objects.all),
    "tag": TextSource(Tag.objects.all, "name", is_label=True),
}


class DialogueRow(NamedTuple):
    """A transcript turn or a chat message."""

    meeting_id: str
    text: str
    start_ms: int
    end_ms: int
    estimated: bool
    chat_number: int | None = None

    def interpolate_ms(self, offset: int) -> int:
        """Return the time at character `offset` of `text`."""
        return self.start_ms + (self.end_ms - self.start_ms) * min(offset, len(self.text)) // max(1, len(self.text))


def get_index_directory() -> Path:
    return Path(settings.AUDINOTE_HOME, "index")


def filter_indexable_meetings() -> MeetingQuerySet:
    return Meeting.objects.exclude(status__in=HIDDEN_STATUSES)


def read_source_rows(meeting_id: str, title: str) -> Iterator[SourceRow]:
    yield SourceRow(TITLE, 0, title)
    names = get_speaker_names(meeting_id)
    turns = Turn.objects.filter(meeting_id=meeting_id).order_by("start_ms", "position")
    for pk, text, label in turns.values_list("pk", "text", "speaker_label"):
        yield SourceRow(TRANSCRIPT, pk, text, names.get(label) or label)
    for pk, text, author in ChatMessage.objects.filter(meeting_id=meeting_id).values_list("pk", "text", "author"):
        yield SourceRow(CHAT, pk, text, names.get(author) or author)
    for name, source in TEXT_SOURCES.items():
        rows = source.get_queryset().filter(meeting_id=meeting_id).order_by("pk")
        yield from (SourceRow(name, pk, text) for pk, text in rows.values_list("pk", source.text_field))


@prepared
def _prepare_turns_query(id_count: int) -> Prepared:
    turns = Turn.objects.filter(pk__in=build_id_params(id_count, int_param))
    return Prepared(turns.values_list("pk", "meeting_id", "text", "start_ms", "end_ms", "estimated"))


def read_turns(row_ids: Collection[int]) -> dict[int, DialogueRow]:
    if not row_ids:
        return {}
    # Padded to a multiple of 32, so that a few prepared statements serve every count.
    padded_ids = [*row_ids, *[0] * (-len(row_ids) % 32)]
    rows = _prepare_turns_query(len(padded_ids)).fetch_rows(**bind_id_params(padded_ids))
    return {pk: DialogueRow(*values) for pk, *values in rows}


def read_chat_messages(row_ids: Collection[int]) -> dict[int, DialogueRow]:
    """Return the messages with line breaks as spaces, because in a match a line break starts the next message."""
    return {
        pk: DialogueRow(
            row.meeting_id, row.text.replace("\n", " "), row.start_ms, row.start_ms, row.estimated, row.number
        )
        for pk, row in ChatMessage.objects.in_bulk(row_ids).items()
    }


def read_source_text(source_name: str, meeting_id: str, row_id: int, start: int, end: int) -> str:
    """Return characters `start` to `end` of a row of `TEXT_SOURCES[source_name]`, or "" if the row was deleted."""
    source = TEXT_SOURCES[source_name]
    rows = source.get_queryset().filter(meeting_id=meeting_id, pk=row_id)
    return "".join(rows.values_list(Substr(source.text_field, start + 1, end - start), flat=True))
