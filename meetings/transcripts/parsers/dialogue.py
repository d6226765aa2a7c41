"""Parsing of dialogue: lines of speech that may start with a timestamp, a `Name:` label, both or neither."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meetings.transcripts.parsers.drafts import DraftTurn, DraftTurns
from meetings.transcripts.parsers.errors import ParseWarnings, validate_raw_turn_count
from meetings.transcripts.parsers.lines import Line
from meetings.transcripts.parsers.preamble import METADATA_FIELD
from meetings.transcripts.parsers.speakers import (
    MAX_RARE_NAME_WORDS,
    NEARLY_ALL_SHARE,
    NO_SPEAKER_LABEL,
    has_sentence_end,
    is_capitalized_name,
    is_name_list,
    split_speaker_label,
)
from meetings.transcripts.parsers.timestamps import TIME_PATTERN

_DATETIME_PATTERN = rf"(?:\d{{4}}-\d\d-\d\d[ T])?{TIME_PATTERN}"
_LEADING_TIMESTAMP = re.compile(
    rf"(?:[-*] )?(?P<open>[\[(])?(?P<start>{_DATETIME_PATTERN})"
    rf"(?:\s{{0,3}}(?:-->|[-–—])\s{{0,3}}(?P<end>{_DATETIME_PATTERN}))?"
    r"(?(open)[\])]|(?![^\s:]))(?::|\s++[-–—|](?!\S))?\s*+"
)
# Prose without punctuation is split at the first line break after this many characters.
_MAX_PARAGRAPH_CHARS = 1000


class DialogueLine(NamedTuple):
    """A line split into its unparsed times, speaker name and text. Absent parts are empty."""

    line: Line
    start: str
    end: str
    name: str
    text: str


def has_leading_timestamp(line: Line) -> bool:
    return _LEADING_TIMESTAMP.match(line.text) is not None


def parse_dialogue_lines(lines: Sequence[Line], *, labelled: bool = False) -> list[DialogueLine]:
    """Split `lines`, judging times and names over the whole file, because speech can also start `10:30` or `Cost:`.

    `labelled` is true for a format that always names its speakers.
    """
    timestamps = [_LEADING_TIMESTAMP.match(line.text) for line in lines]
    timed_count = len(timestamps) - timestamps.count(None)
    validate_raw_turn_count(timed_count)
    unambiguous_count = sum(_is_unambiguous_timestamp(match) for match in timestamps if match)
    are_times_sparse = timed_count < 2 or timed_count < _count_paragraphs(lines) / 4
    if are_times_sparse or unambiguous_count > timed_count / 2:
        timestamps = [match if match and _is_unambiguous_timestamp(match) else None for match in timestamps]
    entries = list(_iter_dialogue_lines(lines, timestamps))
    _drop_stray_labels(entries)
    names = _detect_speaker_names([entry for entry in entries if entry.text], labelled)
    for index, entry in enumerate(entries):
        if entry.name in names:
            entries[index] = entry._replace(text=split_speaker_label(entry.text)[1])
        elif entry.name:
            entries[index] = entry._replace(name="")
    return entries if names else _assign_standalone_names(entries)


def get_first_turn_index(entries: Sequence[DialogueLine]) -> int:
    return next((index for index, entry in enumerate(entries) if entry.start or entry.name), len(entries))


def build_dialogue_drafts(entries: Sequence[DialogueLine], warnings: ParseWarnings) -> DraftTurns:
    drafts = DraftTurns(warnings)
    # A speaker who is named on a line without a time also owns the timestamped lines that follow.
    current_speaker = ""
    in_prose = True
    # Which parts the last turn has so far. Both are false once it has text.
    has_name = has_time = False
    for line, start, end, name, text in entries:
        speaker = "" if name == NO_SPEAKER_LABEL else name
        if name:
            current_speaker = "" if start else speaker
        if has_time and not has_name and start:
            drafts.pop()  # There is no speech between two timestamps.
            has_time = False
        if has_time and not has_name and name:
            drafts[-1].speaker = speaker
        elif has_name and not has_time and start and not name:
            drafts.set_times(line.number, start, end)
        elif start or name:
            drafts.start_turn(line.number, speaker if name else current_speaker, start, end)
            has_name = has_time = in_prose = False
        elif line.is_heading and not (has_name or has_time):
            drafts.start_turn(line.number)
            current_speaker, in_prose = "", True
        elif not drafts or (in_prose and _is_paragraph_break(drafts[-1], line)):
            drafts.start_turn(line.number)
        drafts[-1].append_text(text)
        awaits_text = not drafts[-1].parts
        has_name, has_time = awaits_text and (has_name or bool(name)), awaits_text and (has_time or bool(start))
    if has_time and not has_name:
        drafts.pop()
    return drafts


def _iter_dialogue_lines(lines: Sequence[Line], timestamps: Sequence[re.Match[str] | None]) -> Iterator[DialogueLine]:
    """Yield each line with its candidate name. `text` keeps the label, which may turn out to be speech."""
    label_count = 0
    for line, match in zip(lines, timestamps, strict=True):
        text = line.text[match.end() :] if match else line.text
        name = "" if line.is_heading or METADATA_FIELD.match(text) else split_speaker_label(text)[0]
        label_count += bool(name)
        validate_raw_turn_count(label_count)
        yield DialogueLine(line, match["start"] if match else "", (match["end"] or "") if match else "", name, text)


def _drop_stray_labels(entries: list[DialogueLine]) -> None:
    """Clear each name that occurs once and lacks the timestamp or preceding blank line that most names have."""
    named = [entry for entry in entries if entry.name]
    counts = Counter(entry.name for entry in named)
    mostly_timed = sum(bool(entry.start) for entry in named) >= NEARLY_ALL_SHARE * len(named)
    mostly_spaced = sum(entry.line.follows_blank for entry in named) >= NEARLY_ALL_SHARE * len(named)
    for index, entry in enumerate(entries):
        follows_bare_timestamp = index > 0 and not entries[index - 1].text
        breaks_layout = mostly_timed or (mostly_spaced and not entry.line.follows_blank)
        if counts[entry.name] == 1 and breaks_layout and not (entry.start or follows_bare_timestamp):
            entries[index] = entry._replace(name="")


def _is_unambiguous_timestamp(match: re.Match[str]) -> bool:
    fills_line = match.end() == len(match.string)
    return bool(match["open"]) or match["start"].count(":") > 1 or (fills_line and match["start"][-1].isdigit())


def _count_paragraphs(lines: Sequence[Line]) -> int:
    gap_count = sum(line.follows_blank for line in lines)
    return gap_count if gap_count > 2 else len(lines)


def _is_paragraph_break(draft: DraftTurn, line: Line) -> bool:
    is_too_long = draft.char_count > _MAX_PARAGRAPH_CHARS
    return line.follows_blank or not draft.parts or has_sentence_end(draft.parts[-1]) or is_too_long


def _detect_speaker_names(entries: Sequence[DialogueLine], labelled: bool) -> set[str]:
    counts = Counter(entry.name for entry in entries if entry.name)
    nearly_all_labelled = counts.total() > 1 and counts.total() >= NEARLY_ALL_SHARE * len(entries)
    names = {
        name
        for name, count in counts.items()
        if count > 2
        or is_capitalized_name(name)
        or " " not in name
        or ((nearly_all_labelled or count > 1) and name.count(" ") < MAX_RARE_NAME_WORDS)
    }
    if labelled:
        return names
    label_count = sum(counts[name] for name in names)
    turn_count = sum(bool(entry.start) for entry in entries) or _count_paragraphs([entry.line for entry in entries])
    if label_count == 1:
        # A single label is a speaker only if it is on the only line, or on the only timestamped line.
        return names if (entries[0].name and len(entries) == 1) or (turn_count == 1 and entries[-1].start) else set()
    is_conversation = len(names) > 1 and label_count > len(names)
    return names if label_count * (20 if is_conversation else 3) >= turn_count else set()


def _assign_standalone_names(entries: list[DialogueLine]) -> list[DialogueLine]:
    """Assign names that have no colon, but are beside each timestamp or on the line below or above it."""
    timed_indexes = [index for index, entry in enumerate(entries) if entry.start]
    times_stand_alone = not any(entries[index].text for index in timed_indexes)
    for name_offset in (1, -1) if times_stand_alone else (0,):
        name_indexes = [index + name_offset for index in timed_indexes]
        speech_indexes = [index + max(name_offset, 0) + 1 for index in timed_indexes]
        in_bounds = timed_indexes and name_indexes[0] >= 0 and speech_indexes[-1] < len(entries)
        if not in_bounds or any(entries[index].start for index in speech_indexes):
            continue
        if is_name_list([entries[index].text for index in name_indexes]):
            for index in name_indexes:
                entries[index] = entries[index]._replace(name=entries[index].text, text="")
            break
    return entries
