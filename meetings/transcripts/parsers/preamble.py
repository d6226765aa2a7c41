"""Parsing of the preamble: the title, date and notes above a text file's first turn."""

import re
from collections.abc import Sequence
from datetime import datetime, time

from meetings.text import normalize_line
from meetings.transcripts.content import Transcript
from meetings.transcripts.parsers.drafts import DraftTurns
from meetings.transcripts.parsers.errors import AMBIGUOUS_DATE_WARNING
from meetings.transcripts.parsers.lines import Line
from meetings.transcripts.parsers.timestamps import find_datetime, is_unambiguous_date

# The line with which the text and Markdown exports explain the `~` prefix.
ESTIMATE_LEGEND = "Times marked ~ are estimated."
METADATA_FIELD = re.compile(
    r"""
    (?: (?P<title>title|subject|topic|meeting(?:\ (?:title|name))?)
      | (?P<date>(?:meeting\ )?date(?:\ ?(?:/|and|&)\ ?time)?|recorded(?:\ on|\ at)?|when)
      | attendees|participants|speakers|present|invited|location|duration|time|summary|keywords|tags|source|language
    )\s*+[:：]\s*+(?P<value>.*)
    """,
    re.VERBOSE | re.IGNORECASE,
)
TRANSCRIPT_HEADING = re.compile(r"\W{0,3}(?:(?:full|raw|meeting) )?transcript(?:ion)?:?", re.IGNORECASE)
_LIST_HEADING = re.compile(r"attendees|participants|speakers|summary(?: keywords)?", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}\b")
_DURATION = re.compile(r"(?:\d{1,3} ?[hms] ?){1,3}")
_MAX_TITLE_CHARS = 300


def build_transcript(
    format: str, preamble: Sequence[Line], drafts: DraftTurns, meeting_end_ms: int | None = None
) -> Transcript:
    """Take the title from a `Title:` field, else from the first line. The rest of `preamble` becomes a document."""
    turns, warnings = drafts.build_turns(meeting_end_ms), drafts.warnings
    title, date = "", None
    notes: list[Line] = []
    for line in preamble:
        if TRANSCRIPT_HEADING.fullmatch(line.text) or line.text == ESTIMATE_LEGEND:
            continue
        field = METADATA_FIELD.match(line.text)
        if len(line.text) > _MAX_TITLE_CHARS:
            notes.append(line)
        elif field and field["title"] and field["value"] and not title:
            title = field["value"].strip("\"'")
        elif not date and ((field and field["date"]) or is_date(line.text)):
            if not (date := find_datetime(line.text)):
                warnings.add(line.number, AMBIGUOUS_DATE_WARNING)
            if field and not is_date(field["value"].strip("\"'")):
                notes.append(line)
        elif _DURATION.fullmatch(line.text):
            warnings.add(line.number, "The meeting's length was left out.")
        else:
            notes.append(line)
    if not title and notes and _is_title_like(notes[0].text):
        title = notes.pop(0).text
    documents = []
    if notes:
        warnings.add(notes[0].number, "Text above the first turn was kept as a document, not as speech.")
        documents.append(("Notes", "\n".join(line.text for line in notes)))
    date = _select_precise_date(date, title)
    return Transcript(format, turns, normalize_line(title) or None, date, warnings.format_messages(), documents)


def is_date(text: str) -> bool:
    return is_unambiguous_date(text) or _NUMERIC_DATE.fullmatch(text) is not None


def _is_title_like(text: str) -> bool:
    return len(text) <= _MAX_TITLE_CHARS and not METADATA_FIELD.match(text) and not _LIST_HEADING.fullmatch(text)


def _select_precise_date(date: datetime | None, title: str) -> datetime | None:
    """Prefer the start time in `title`. Teams and Meet put only the day, or a time in UTC, on the date line."""
    title_date = find_datetime(title)
    if date and title_date and not date.tzinfo and title_date.date() == date.date() and title_date.time() != time():
        return title_date
    return date or title_date
