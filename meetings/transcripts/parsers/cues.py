"""The cue parser for WebVTT, SRT and SBV. Timing lines delimit the cues, because blank lines are often misplaced."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from meetings.transcripts.constants import MAX_TURN_CHARS
from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.errors import (
    BROKEN_TIMING_WARNING,
    NEGATIVE_DURATION_WARNING,
    ParseWarnings,
    validate_raw_turn_count,
)
from meetings.transcripts.parsers.markup import strip_cue_tags

# Starts at the preceding newline, which is much faster to search for than `^`.
_TIMING_LINE = re.compile(
    r"""
    \n[^\S\n]*+(?=[^\n>→]{0,80}+[>→])(?=[^\n]{0,48}?\d:\d)
    (?P<start>[\d:.,]++|[^\s<]{0,32}?) [^\S\n]*+ (?:[-–—]{1,3}\ ?>|→) [^\S\n]*+ (?P<end>\S{0,32}+)
    (?P<settings>(?:[^\S\n]++(?:align|line|position|region|size|vertical|time|[XY][12]):\S*+){0,16})
    (?P<rest>[^\n]*+)
    """,
    re.VERBOSE,
)
_TIMESTAMP = re.compile(r"(?:(\d{1,9}):)?(\d{1,3}):([0-5]?\d)(?:[.,:](\d{1,9}))?")
_LONG_TIMESTAMP = re.compile(r"\d:\d{1,3}[:.,]\d")
_BLOCK_START = re.compile(r"(?:\A|\n)[\d \t]*+\Z")
_ZERO_PADDED = re.compile(r"(?<![\d.,])0\d")
# Allows for a title and a few lines of metadata above the first cue.
MAX_HEADING_CHARS = 2_000

# In a cue's identifier or settings, this marks the times as estimates.
ESTIMATED_MARKER = "estimated"
# YouTube inserts cues of this duration between captions, to keep the previous text on screen.
HOLD_CUE_MS = 10
_BLANK_LINE_PATTERN = r"\n[^\S\n]*+\n"
_BLANK_LINES = re.compile(_BLANK_LINE_PATTERN + r"\s*+")
_COMMENT_START = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?!\S)")
_COMMENT = re.compile(
    rf"{_BLANK_LINE_PATTERN}[^\S\n]*+{_COMMENT_START.pattern}.*?(?={_BLANK_LINE_PATTERN}|\Z)", re.DOTALL
)
_CUE_NUMBER = re.compile(r"\d{1,9}")
_SERIAL_IDENTIFIER = re.compile(r"[^\s\d]*+\d\S*+")
_TEAMS_IDENTIFIER = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}[/\d-]*+", re.IGNORECASE)


class _Timing(NamedTuple):
    """A `start --> end` line. An invalid time is None. The offsets exclude any speech after the timing."""

    start_ms: int | None
    end_ms: int | None
    settings: str
    start_offset: int
    end_offset: int


def is_timing_like(line: str) -> bool:
    return _TIMING_LINE.match(f"\n{line}") is not None


def split_at_first_timing(text: str) -> tuple[str, str]:
    """Return the text above the first timing line, and that line, which is empty if none is near the start."""
    sample = "\n" + text.lstrip()[:MAX_HEADING_CHARS]
    match = next(_iter_timing_matches(sample), None)
    # Whisper prints `[00:00.000 --> 00:04.000] Hello`, which is plain text.
    return (sample[: match.start()], match[0]) if match and not match["start"].startswith("[") else (sample, "")


def _iter_timings(text: str) -> Iterator[_Timing]:
    """Yield the timing lines of `text` that follow a newline."""
    # Teams in 2022 zero-padded no field, not even milliseconds: its `0:0:2.90` is 2.090 s.
    unpadded = all(
        match["start"].count(":") == 2 and not _ZERO_PADDED.search(f"{match['start']} {match['end']}")
        for match in _iter_timing_matches(text)
    )
    for match in _iter_timing_matches(text):
        start, end, settings, _ = match.groups()
        start_ms, end_ms = _parse_timestamp_ms(start, unpadded), _parse_timestamp_ms(end, unpadded)
        yield _Timing(start_ms, end_ms, settings, match.start(), match.start("rest"))


def _iter_timing_matches(text: str) -> Iterator[re.Match[str]]:
    """Yield the matches of `_TIMING_LINE`, except speech such as `10:30 --> 11:00`."""
    for index, match in enumerate(_TIMING_LINE.finditer(text)):
        validate_raw_turn_count(index)
        start, end, _, rest = match.groups()
        offset = match.start()
        if rest.strip():
            if _LONG_TIMESTAMP.search(start) and _LONG_TIMESTAMP.search(end):
                yield match
        elif _LONG_TIMESTAMP.search(f"{start} {end}") or _BLOCK_START.search(text, max(offset - 16, 0), offset):
            yield match


# A cue's start often equals the previous cue's end.
@lru_cache(maxsize=2)
def _parse_timestamp_ms(timestamp: str, unpadded: bool) -> int | None:
    if not (match := _TIMESTAMP.fullmatch(timestamp)):
        return None
    hours, minutes, seconds, fraction = match.groups("0")
    if match[1] and int(minutes) > 59:
        return None
    ms = int(fraction[:3] if unpadded else (fraction + "00")[:3])
    return ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 1000 + ms


def parse_cues(text: str, warnings: ParseWarnings, *, webvtt: bool) -> tuple[str, list[Utterance]]:
    """Return the text above the first cue, and the non-empty cues. `webvtt` enables comments and cue names.

    A cue has no speaker yet, and its text keeps its line breaks, entities and voice tags.
    """
    # A timing must follow a newline. Prepending one copies the whole text, so do it only if the first line needs it.
    text, prefix = ("\n" + text, "") if is_timing_like(text[:MAX_HEADING_CHARS]) else (text, "\n")
    heading, identifier = "", ""
    cues: list[Utterance] = []
    timing: _Timing | None = None
    line_number = 0
    for next_timing in chain(_iter_timings(text), [None]):
        end_offset = next_timing.start_offset if next_timing else None
        block = text[timing.end_offset : end_offset] if timing else prefix + text[:end_offset]
        body, next_identifier = block, ""
        if next_timing:
            body, next_identifier = _split_identifier(block, identifier, webvtt, is_first=timing is None)
        if timing is None:
            heading = body[1:]
        elif speech := _parse_cue_text(body, line_number, warnings, webvtt):
            start, end, estimated = _resolve_cue_times(timing, cues[-1].end_ms if cues else 0, line_number, warnings)
            estimated = estimated or ESTIMATED_MARKER in identifier + timing.settings
            cues.append(Utterance("", start, end, speech, estimated))
        elif (timing.end_ms or 0) - (timing.start_ms or 0) != HOLD_CUE_MS:
            warnings.add(line_number, "An empty cue was left out.")
        line_number += block.count("\n") + 1
        if next_identifier and not _SERIAL_IDENTIFIER.fullmatch(next_identifier):
            warnings.add(line_number - 1, "Text above a timing was taken as the cue's name and left out.")
        timing, identifier = next_timing, next_identifier
    return heading, cues


def strip_vtt_comments(text: str) -> str:
    """Replace NOTE, STYLE and REGION blocks with blank lines, which preserves the line numbers."""
    return _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)


def _split_identifier(block: str, previous_id: str, webvtt: bool, *, is_first: bool) -> tuple[str, str]:
    """Split `block` into a cue's text and the next cue's identifier. The text itself may end with a number."""
    body, _, last_line = block.rstrip().rpartition("\n")
    last_line = last_line.strip()
    precedes_timing = bool(block.rpartition("\n")[2].strip())
    is_standalone = precedes_timing and "\n" in body and not body.rpartition("\n")[2].strip()
    if _CUE_NUMBER.fullmatch(last_line):
        starts_sequence = last_line == "1" and (is_first or precedes_timing)
        follows_number = _CUE_NUMBER.fullmatch(previous_id)
        is_in_sequence = int(last_line) == int(previous_id) + 1 if follows_number else starts_sequence
        is_identifier = is_standalone or is_in_sequence or (precedes_timing and not previous_id and not body)
    elif webvtt and is_standalone:
        is_only_speech = not body.strip() and not _SERIAL_IDENTIFIER.fullmatch(last_line)
        is_identifier = not (is_only_speech or "<v" in last_line or _COMMENT_START.match(last_line))
    else:
        is_identifier = bool(_TEAMS_IDENTIFIER.fullmatch(last_line))
    return (body, last_line) if is_identifier else (block, "")


def _parse_cue_text(body: str, line_number: int, warnings: ParseWarnings, webvtt: bool) -> str:
    speech = body.rstrip()
    if not speech.startswith("\n") and speech.partition("\n")[0].strip():
        warnings.add(line_number, "Text after the timing was kept as speech.")
    if _BLANK_LINES.search(speech):
        speech = (strip_vtt_comments(speech) if webvtt else speech).rstrip()
        if blank := _BLANK_LINES.search(speech, len(speech) - len(speech.lstrip())):
            stray_line_number = line_number + speech.count("\n", 0, blank.end())
            warnings.add(stray_line_number, "Text with no timing was added to the cue above.")
    speech = strip_cue_tags(speech).strip()
    if len(speech) > MAX_TURN_CHARS:
        warnings.add(line_number, f"A turn of over {MAX_TURN_CHARS:,} characters is split, with estimated times.")
    return speech


def _resolve_cue_times(
    timing: _Timing, previous_end_ms: int, line_number: int, warnings: ParseWarnings
) -> tuple[int, int, bool]:
    """Return the cue's start, its end, and whether they are estimates because the timing is invalid."""
    start, end = timing.start_ms, timing.end_ms
    if start is not None and end is not None:
        if end < start:
            warnings.add(line_number, NEGATIVE_DURATION_WARNING)
        return start, max(start, end), end < start
    warnings.add(line_number, BROKEN_TIMING_WARNING)
    if start is None:
        start = previous_end_ms if end is None else min(previous_end_ms, end)
    return start, start if end is None else end, True
