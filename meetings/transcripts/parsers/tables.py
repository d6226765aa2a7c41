"""The parser for tables with one turn per row: delimiter-separated text, and tables in Markdown or Word."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import islice
from typing import NamedTuple

from meetings.transcripts.constants import DAY_MS, MAX_FILE_BYTES
from meetings.transcripts.content import Transcript
from meetings.transcripts.parsers.drafts import MS_PER_CHAR, DraftTurn, DraftTurns
from meetings.transcripts.parsers.errors import (
    LOG_FILE_MESSAGE,
    ParseWarnings,
    build_limit_error,
    build_unreadable_error,
)
from meetings.transcripts.parsers.lines import MAX_LINES, SAMPLE_CHARS, Line, get_sample_text
from meetings.transcripts.parsers.markup import replace_in_slices, strip_markdown
from meetings.transcripts.parsers.plain_text import reject_non_speech, reject_numeric_data
from meetings.transcripts.parsers.preamble import build_transcript
from meetings.transcripts.parsers.speakers import detect_speaker_labels, is_name_list, split_speaker_label
from meetings.transcripts.parsers.timestamps import find_datetime, parse_number, parse_time_ms

csv.field_size_limit(MAX_FILE_BYTES)

_SAMPLE_ROWS = 200
_MAX_COLUMNS = 100
_MARKDOWN_RULE_CELL = re.compile(r"[-:]*+")

# Header names in order of preference, without spaces, punctuation or units.
_COLUMN_NAMES_BY_ROLE = {
    "text": "text transcript transcription utterance speech sentence dialogue dialog spokentext transcripttext "
    "caption subtitle content message said words statement quote comment line texte texto ข้อความ 発言 текст",
    "speaker": "speaker speakername speakerlabel participant participantname name who person author from user "
    "speakerid role sprecher locuteur intervenant hablante ผู้พูด 話者 спикер",
    "start": "start starttime begin begintime starts startsat startedat starttimestamp starttimecode timestamp "
    "timecode time offset onset in from datetime beginn zeit début inicio เวลา 時間 время",
    "end": "end endtime stop stoptime finish ends endsat endedat endtimestamp endtimecode out to ende fin",
    "duration": "duration length",
    "date": "date day meetingdate",
}
_HEADER_UNIT = re.compile(
    r"(?:[\W_]+(?:in )?|(?<=[a-z])(?=[A-Z]))((?i:ms|millis(?:econds)?|s|secs?|seconds|mins?|minutes))\W*\Z"
)
_UNIT_MS_BY_PREFIX = {"ms": 1, "mil": 1, "min": 60_000}
_HEADER_PUNCTUATION = re.compile(r"\(.*\)|[\s_.:#*-]")
_LOG_COLUMNS = {"level", "severity", "loglevel"}
_MAX_HEADER_CHARS = 40
_MIN_SPEECH_CHARS = 12
# Speech is never this many times slower, or faster, than `MS_PER_CHAR`.
_MAX_SLOWDOWN, _MAX_SPEEDUP = 100, 20

_SEPARATORS = "\t;,|"
_MAX_PREAMBLE_ROWS = 20
# A comma followed by a space is prose, and the one in `00:00:01,500 Hello` is a decimal separator.
_FALSE_SEPARATOR = re.compile(r"^(?![\d:.]++[,;])[^\",;\t\n]*+[,;] |^\W?[\d:]++,\d{3}[\s\])]", re.MULTILINE)

_MAX_SEPARATORS = 5_000_000


class _Row(NamedTuple):
    line_number: int
    cells: list[str]


def _iter_rows(text: str, separator: str, warnings: ParseWarnings) -> Iterator[_Row]:
    """Yield the non-empty rows. A line with an unmatched quotation mark is split without quoting."""
    if text.count("\n") > MAX_LINES:
        raise build_limit_error(f"{MAX_LINES:,} lines")
    padding = re.compile(rf'" ++(?=[{separator}\n]|\Z)')
    stream = StringIO(replace_in_slices(padding, '"', text.replace("\0", ""), '"'))
    reader = csv.reader(
        stream, delimiter=separator, quotechar=None if separator == "|" else '"', skipinitialspace=True, strict=True
    )
    line_number, reread_chars = 1, 0
    while True:
        offset, previous_line_num = stream.tell(), reader.line_num
        try:
            cells = next(reader)
            line_count = reader.line_num - previous_line_num
        except StopIteration:
            return
        except csv.Error:
            reread_chars += stream.tell() - offset
            if reread_chars > 3 * len(text) + SAMPLE_CHARS * _SAMPLE_ROWS:
                raise build_unreadable_error(
                    f"The table's quotation marks don't pair up, from line {line_number} on."
                ) from None
            stream.seek(offset)
            cells, line_count = stream.readline().split(separator), 1
            if separator != "\t":
                warnings.add(line_number, "A quotation mark has no partner, so it was kept as text.")
        if separator == "|":
            cells = _split_markdown_row("|".join(cells))
        if any(stripped := [cell.strip() for cell in cells]):
            yield _Row(line_number, stripped)
        line_number += line_count


def _split_markdown_row(row: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"), maxsplit=_MAX_COLUMNS)
    is_rule = all(_MARKDOWN_RULE_CELL.fullmatch(cell.strip()) for cell in cells)
    return [] if is_rule else list(map(strip_markdown, cells))


class _Columns(NamedTuple):
    """Each role's column index and the unit that its header states. `guessed` is true if no header was recognized."""

    indexes: dict[str, int]
    width: int
    unit_ms: dict[str, int]
    guessed: bool = False


def _detect_columns_by_header(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> _Columns | None:
    names, stated_units = [], {}
    for index, cell in enumerate(cells):
        cell = cell[:_MAX_HEADER_CHARS]
        if unit := _HEADER_UNIT.search(cell):
            cell = cell[: unit.start()]
            stated_units[index] = _UNIT_MS_BY_PREFIX.get(unit[1][:3].lower(), 1000)
        names.append(_HEADER_PUNCTUATION.sub("", cell).casefold())
    indexes: dict[str, int] = {}
    for role, known_names in _COLUMN_NAMES_BY_ROLE.items():
        for name in known_names.split():
            if name in names and (index := names.index(name)) not in indexes.values():
                # A `From` column holds speakers in some files and start times in others.
                if name == "from" and (role == "start") != _is_time_column(_list_column_values(rows, index)):
                    continue
                indexes[role] = index
                break
    if "text" not in indexes:
        return None
    if _LOG_COLUMNS & set(names):
        raise build_unreadable_error(LOG_FILE_MESSAGE)
    has_explicit_text_header = names[indexes["text"]] in _COLUMN_NAMES_BY_ROLE["text"].split()[:4] and len(cells) > 1
    if not (has_explicit_text_header or indexes.keys() & {"speaker", "start"}):
        return None
    unit_ms = {role: stated_units[index] for role, index in indexes.items() if index in stated_units}
    return _Columns(indexes, len(cells), unit_ms)


def _detect_columns_by_content(rows: Sequence[Sequence[str]]) -> _Columns | None:
    """Guess the columns of a table that has no recognized header. All `rows` have the same width."""
    columns = [_list_column_values(rows, index) for index in range(len(rows[0]))]
    other_indexes = [index for index, cells in enumerate(columns) if cells and not _is_time_column(cells)]
    time_indexes = [index for index, cells in enumerate(columns) if _is_time_column(cells) and not _is_sequence(cells)]
    if not other_indexes:
        return None
    text_index = max(other_indexes, key=lambda index: sum(map(len, columns[index])))
    speaker_indexes = [index for index in other_indexes if index != text_index]
    has_clock = any(":" in columns[index][0] for index in time_indexes)
    speaker_index = next((index for index in speaker_indexes if is_name_list(columns[index])), None)
    if speaker_index is None and has_clock and len(speaker_indexes) == 1:
        speaker_index = speaker_indexes[0]
    sentence_count = sum(
        len(cell) >= _MIN_SPEECH_CHARS and (" " in cell or not cell.isascii()) for cell in columns[text_index]
    )
    is_speech = sentence_count * 3 >= len(rows) and (speaker_index is not None or len(time_indexes) > 1)
    # Require two of the three signals, because each also occurs in other kinds of table.
    if [is_speech, has_clock, len(speaker_indexes) < 2].count(True) < 2:
        return None
    indexes = {"text": text_index} | dict(zip(("start", "end"), time_indexes, strict=False))
    if speaker_index is not None:
        indexes["speaker"] = speaker_index
    return _Columns(indexes, len(columns), {}, guessed=True)


def _infer_unit_ms(indexes: dict[str, int], rows: Iterable[Sequence[str]]) -> int:
    """Assume seconds, unless that makes the speech implausibly slow (milliseconds) or fast (days)."""
    if "start" not in indexes:
        return 1000
    times: list[float] = []
    spoken_ms = last_turn_ms = 0
    for row in rows:
        cells = dict(enumerate(row))
        start, end, text = (cells.get(indexes.get(role, -1), "") for role in ("start", "end", "text"))
        if start and parse_number(start) is None and parse_time_ms(start) is not None:
            return 1000
        times += (time for cell in (start, end) if (time := parse_number(cell)) is not None)
        last_turn_ms = (len(text) + 1) * MS_PER_CHAR
        spoken_ms += last_turn_ms
    span = max(times, default=0) - min(times, default=0)
    longest_ms = max(spoken_ms * _MAX_SLOWDOWN, 900_000)
    if all(time.is_integer() for time in times):
        return 1 if span * 1000 > longest_ms else 1000
    # A spreadsheet's unformatted times are fractions of a day.
    too_fast = span * 1000 < (spoken_ms - last_turn_ms) / _MAX_SPEEDUP
    return DAY_MS if too_fast and span * DAY_MS <= longest_ms else 1000


def _list_column_values(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]


def _is_time_column(cells: Sequence[str]) -> bool:
    return sum(parse_time_ms(cell) is not None for cell in cells) * 2 > len(cells)


def _is_sequence(cells: Sequence[str]) -> bool:
    first = parse_number(cells[0])
    return first is not None and all(parse_number(cell) == first + index for index, cell in enumerate(cells))


class _Layout(NamedTuple):
    """A table's structure. `first_row_index` is the first row of speech. `columns` is None if there is no speech."""

    separator: str
    columns: _Columns | None
    first_row_index: int
    has_header: bool


def _detect_layout(text: str) -> _Layout | None:
    sample = get_sample_text(text)
    samples = {
        separator: [row.cells for row in islice(_iter_rows(sample, separator, ParseWarnings()), _SAMPLE_ROWS)]
        for separator in _SEPARATORS
        if separator in sample
    }
    for separator, rows in samples.items():
        for index, cells in enumerate(rows[:_MAX_PREAMBLE_ROWS]):
            if 1 < len(cells) <= _MAX_COLUMNS and (columns := _detect_columns_by_header(cells, rows[index + 1 :])):
                return _Layout(separator, columns, index + 1, has_header=True)
    for separator, rows in samples.items():
        if len(rows) < 2 or (separator in ",;" and len(_FALSE_SEPARATOR.findall(sample)) * 2 >= len(rows)):
            continue
        width, row_count = Counter(map(len, rows)).most_common(1)[0]
        # A spreadsheet pads a title's row with empty cells.
        first_row_index = next((index for index, cells in enumerate(rows) if len(cells) == width and any(cells[1:])), 0)
        if width < 2 or row_count < 2 or first_row_index > 3 or row_count * 10 < (len(rows) - first_row_index) * 9:
            continue
        body = [cells for cells in rows[first_row_index:] if len(cells) == width]
        columns = _detect_columns_by_content(body[1:] if len(body) > 2 else body) if width <= _MAX_COLUMNS else None
        if columns and "start" in columns.indexes:
            has_header = parse_time_ms(body[0][columns.indexes["start"]]) is None
            return _Layout(separator, columns, first_row_index + 1 if has_header else first_row_index, has_header)
        is_dialogue = sum(bool(split_speaker_label(" ".join(cells))[0]) for cells in body) * 2 > row_count
        if not is_dialogue and (columns or width > 2 or row_count > 3):
            return _Layout(separator, columns, first_row_index, has_header=False)
    return None


def is_table(text: str) -> bool:
    return _detect_layout(text) is not None


def parse_table(text: str) -> Transcript:
    layout = _detect_layout(text)
    if not layout or not layout.columns:
        reject_non_speech(text)
        raise build_unreadable_error(
            "The table has no column of speech. Head its columns Speaker, Start, End and Text."
        )
    if text.count(layout.separator) > _MAX_SEPARATORS:
        raise build_limit_error(f"{_MAX_SEPARATORS:,} cells")
    if not layout.has_header:
        reject_non_speech(text.replace(layout.separator, " "))
    warnings = ParseWarnings()
    rows = _iter_rows(text, layout.separator, warnings)
    preamble_rows = list(islice(rows, layout.first_row_index))
    header = preamble_rows.pop() if layout.has_header else None
    if header and layout.columns.guessed:
        warnings.add(header.line_number, "The row has no time, so it was taken as the header and left out.")
    indexes = layout.columns.indexes
    stated_units = layout.columns.unit_ms
    # Infer the unit from all rows, because the first rows may have no times.
    all_rows = (row.cells for row in _iter_rows(text, layout.separator, ParseWarnings()))
    default_unit_ms = stated_units.get("start") or stated_units.get("end") or _infer_unit_ms(indexes, all_rows)
    unit_ms = dict.fromkeys(("start", "end", "duration"), default_unit_ms) | stated_units
    drafts, date = DraftTurns(warnings), ""
    unused_indexes = set(range(layout.columns.width)) - set(indexes.values())
    for row in rows:
        if header and row.cells == header.cells:
            warnings.add(row.line_number, "A repeated header was left out.")
            continue
        cells = _fit_row_to_columns(row, layout.columns, layout.separator, warnings)
        for index in [index for index in unused_indexes if cells[index]]:
            warnings.add(row.line_number, f"Column {index + 1} was left out, here and below.")
            unused_indexes.remove(index)
        values = {role: cells[index] for role, index in indexes.items()}
        _add_turn(drafts, row.line_number, values, unit_ms)
        date = date or _get_date_text(values)
    reject_numeric_data(part for draft in drafts for part in draft.parts)
    if "speaker" not in indexes:
        _extract_speaker_labels(drafts)
    drafts.convert_times_of_day()
    lines = [
        Line(row.line_number, _join_cells(row.cells, layout.separator).removeprefix("# ")) for row in preamble_rows
    ]
    preamble = [line for line in lines if not line.text.startswith("sep=")]
    transcript = build_transcript("md" if layout.separator == "|" else "csv", preamble, drafts)
    transcript.recorded_at = transcript.recorded_at or find_datetime(date[:100])
    return transcript


def _add_turn(drafts: DraftTurns, line_number: int, values: dict[str, str], unit_ms: dict[str, int]) -> None:
    draft = drafts.start_turn(line_number, values.get("speaker", "").removesuffix(":"))
    draft.append_text(values["text"])
    drafts.set_times(line_number, values.get("start", ""), values.get("end", ""), unit_ms["start"], unit_ms["end"])
    if draft.start_ms is not None and draft.end_ms is None and "duration" in values:
        duration_ms = parse_time_ms(values["duration"], unit_ms["duration"])
        draft.end_ms = None if duration_ms is None else draft.start_ms + duration_ms


def _get_date_text(values: dict[str, str]) -> str:
    """Return the date column, and the start time if it includes a date, as in `2026-03-04 09:30`."""
    start = values.get("start", "")
    return f"{values.get('date', '')} {start if '-' in start or start.count(' ') > 1 else ''}".strip()


def _join_cells(cells: list[str], separator: str) -> str:
    return (f"{separator} " if separator in ",;" else " ").join(filter(None, cells))


def _fit_row_to_columns(row: _Row, columns: _Columns, separator: str, warnings: ParseWarnings) -> list[str]:
    """Return exactly `columns.width` cells. Surplus cells come from separators in unquoted speech, and are rejoined."""
    cells, text_index = row.cells, columns.indexes["text"]
    while len(cells) > columns.width and not cells[-1]:
        cells.pop()
    if (extra_count := len(cells) - columns.width) > 0:
        if text_index != columns.width - 1:
            warnings.add(row.line_number, "The row has too many cells. The extra ones were kept as speech.")
        text_end = text_index + extra_count + 1
        return [*cells[:text_index], _join_cells(cells[text_index:text_end], separator), *cells[text_end:]]
    if len(cells) <= text_index:
        warnings.add(row.line_number, "The row has too few cells. What it has was kept as speech.")
        cells = [""] * text_index + [_join_cells(cells, separator)]
    return cells + [""] * (columns.width - len(cells))


def _extract_speaker_labels(drafts: list[DraftTurn]) -> None:
    non_empty = [draft for draft in drafts if draft.parts]
    names = detect_speaker_labels([draft.parts[0] for draft in non_empty])
    for draft in non_empty:
        name, rest = split_speaker_label(draft.parts[0])
        if name in names and rest.strip():
            draft.speaker, draft.parts[0] = name, rest
