"""Parsing of turns that start with a header line such as `Ana Ruiz   0:04`, as Teams and Otter write them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from meetings.transcripts.constants import MAX_NAME_CHARS
from meetings.transcripts.parsers.drafts import DraftTurns
from meetings.transcripts.parsers.errors import ParseWarnings, validate_raw_turn_count
from meetings.transcripts.parsers.lines import Line
from meetings.transcripts.parsers.preamble import METADATA_FIELD, is_date
from meetings.transcripts.parsers.speakers import MAX_RARE_NAME_WORDS, is_capitalized_name
from meetings.transcripts.parsers.timestamps import TIME_PATTERN, parse_time_ms

_HEADER_TIME = re.compile(
    rf"(?<![^\s(\[（])({TIME_PATTERN})(?: ?[-–] ?({TIME_PATTERN}))?(?:[)\]）]?:?(?:\s++|\Z)|）：\s*+)"
)
_STRONG_DELIMITER = re.compile(r"\[|  |\t|\):|）[:：]")
_SEPARATORS = " \t([（:|•·–—-"
_MAX_HEADER_CHARS = MAX_NAME_CHARS + 40


class TurnHeader(NamedTuple):
    """A candidate header. `is_delimited` is true if more than a single space separates the name from the time."""

    name: str
    start: str
    end: str
    rest: str
    is_delimited: bool


def parse_turn_header(text: str) -> TurnHeader | None:
    if ":" not in text or not (match := _HEADER_TIME.search(text, 0, _MAX_HEADER_CHARS)):
        return None
    prefix = text[: match.start()]
    name, rest = prefix.rstrip(_SEPARATORS), text[match.end() :]
    if ": " in name or len(name) > MAX_NAME_CHARS or METADATA_FIELD.match(text) or is_date(text):
        return None
    delimiter = prefix[len(name) :]
    has_strong_delimiter = _STRONG_DELIMITER.search(delimiter + match[0].rstrip()) is not None
    is_delimited = bool(name) and delimiter not in ("", " ") and (has_strong_delimiter or not rest)
    return TurnHeader(name, match[1], match[2] or "", rest, is_delimited)


def has_turn_headers(lines: Sequence[Line], timestamped_line_count: int = 0) -> bool:
    """Return whether headers delimit the turns, and not the `timestamped_line_count` lines that start with a time."""
    headers = [header for line in lines if (header := parse_turn_header(line.text)) and header.name]
    certain_names = _detect_certain_names(headers)
    header_count = sum(
        header.name in certain_names or (not header.rest and is_capitalized_name(header.name)) for header in headers
    )
    if header_count < timestamped_line_count:
        return False
    if header_count == 1:
        return len(lines) <= 3 and bool(certain_names)
    standalone_count = sum(not header.rest for header in headers)
    return header_count > 1 and (header_count >= len(lines) / 4 or standalone_count >= header_count / 2)


def parse_headed_turns(lines: Sequence[Line], warnings: ParseWarnings) -> tuple[Sequence[Line], DraftTurns]:
    """Return the lines above the first turn, and the turns."""
    headers: dict[int, TurnHeader] = {}
    for index, line in enumerate(lines):
        if header := parse_turn_header(line.text):
            headers[index] = header
            validate_raw_turn_count(len(headers))
    names = _detect_certain_names(list(headers.values()))
    latest_starts = _compute_latest_starts(headers, names)
    drafts = DraftTurns(warnings)
    first_turn_index, previous_start_ms = len(lines), 0
    for index, line in enumerate(lines):
        header = headers.get(index)
        if header and not _is_certain_header(header, names):
            start_ms = parse_time_ms(header.start)
            in_order = start_ms is not None and previous_start_ms <= start_ms <= latest_starts.get(index, start_ms)
            if not (in_order and (not drafts or drafts[-1].parts) and _is_likely_header(header, line, names)):
                header = None
        if header:
            first_turn_index = min(first_turn_index, index)
            speaker = _strip_avatar_initials(header.name, names, line, warnings)
            draft = drafts.start_turn(line.number, speaker, header.start, header.end)
            draft.append_text(header.rest)
            previous_start_ms = draft.start_ms or previous_start_ms
        elif drafts:
            drafts[-1].append_text(line.text)
    drafts.convert_times_of_day()
    return lines[:first_turn_index], drafts


def _detect_certain_names(headers: Sequence[TurnHeader]) -> set[str]:
    """Return the names that are clearly delimited, or that recur with different times."""
    starts_by_name = defaultdict(set)
    for header in headers:
        if header.name.count(" ") < MAX_RARE_NAME_WORDS and _has_plausible_name(header):
            starts_by_name[header.name].add(header.start)
    recurring_names = {name for name, starts in starts_by_name.items() if len(starts) > 1}
    return recurring_names | {header.name for header in headers if header.is_delimited}


def _has_plausible_name(header: TurnHeader) -> bool:
    """Return False for speech such as `At 10:30 we meet` or `See you at 10:30`."""
    if header.rest:
        return " " in header.name and is_capitalized_name(header.name) and not header.rest[0].islower()
    return bool(header.name) and (" " not in header.name or is_capitalized_name(header.name))


def _is_certain_header(header: TurnHeader, names: set[str]) -> bool:
    return header.is_delimited or (header.name in names and not header.rest)


def _is_likely_header(header: TurnHeader, line: Line, names: set[str]) -> bool:
    if not header.name:
        return not header.rest and (line.follows_blank or not names)
    return header.name in names or (_has_plausible_name(header) and (line.follows_blank or not header.rest))


def _compute_latest_starts(headers: dict[int, TurnHeader], names: set[str]) -> dict[int, int]:
    """Map the line index of each uncertain header to the start time of the next certain one."""
    latest_starts, next_start_ms = {}, None
    for index, header in reversed(headers.items()):
        if _is_certain_header(header, names):
            next_start_ms = parse_time_ms(header.start)
        elif next_start_ms is not None:
            latest_starts[index] = next_start_ms
    return latest_starts


def _strip_avatar_initials(name: str, names: set[str], line: Line, warnings: ParseWarnings) -> str:
    """Remove the avatar's initials that pasting from Teams can prepend to one of the known `names`."""
    if name not in names:
        for initial_count in (1, 2):
            if name[initial_count:] in names and name[:initial_count].isupper() and name[0] == name[initial_count]:
                warnings.add(line.number, "Initials before a speaker's name were left out.")
                return name[initial_count:]
    return name
