"""Normalization of text before parsing, and of turns and language codes from any source before storage."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from operator import attrgetter

from meetings.text import normalize_line
from meetings.transcripts.constants import MAX_NAME_CHARS, MAX_SPEAKERS, MAX_TIME_MS, MAX_TURN_CHARS, MAX_TURNS
from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.errors import build_limit_error
from meetings.transcripts.parsers.markup import replace_in_slices

_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*+m")
_CODE_FENCE = re.compile(r"(\s*+)```\w*+ *+(?=\n)")

_LANGUAGE_CODE = re.compile(r"[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{2,8}){0,2}")
_MAX_LANGUAGE_CHARS = 20


def normalize_transcript_text(text: str) -> str:
    """Normalize line endings and no-break spaces, and remove a BOM, ANSI colors and an enclosing code fence."""
    text = text.lstrip("\ufeff").replace("\xa0", " ").replace("\u202f", " ")
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    if "\x1b" in text:
        text = replace_in_slices(_ANSI_COLOR, "", text, "\x1b")
    if (fence := _CODE_FENCE.match(text)) and text.rstrip().endswith("\n```"):
        text = fence[1] + text[fence.end() :].rstrip()[:-3]
    return text


def normalize_language_code(text: str) -> str:
    """Return `text` if it is a code such as `en` or `pt-BR`, and otherwise an empty string."""
    return text if len(text) <= _MAX_LANGUAGE_CHARS and _LANGUAGE_CODE.fullmatch(text) else ""


def normalize_turns(turns: Iterable[Utterance]) -> list[Utterance]:
    """Return the non-empty `turns`, cleaned and sorted. Raise `invalid_file` if they exceed a limit. Idempotent."""
    normalized: list[Utterance] = []
    normalize_name = cache(_normalize_speaker_name)
    for speaker, start_ms, end_ms, text, estimated in turns:
        if not (text := normalize_line(text)):
            continue
        if not 0 <= start_ms <= end_ms:
            start_ms, end_ms = max(start_ms, 0), max(start_ms, end_ms, 0)
        turn = Utterance(normalize_name(speaker), start_ms, end_ms, text, estimated)
        if turn.end_ms > MAX_TIME_MS:
            raise build_limit_error(f"{MAX_TIME_MS // 3_600_000} hours for a turn's time")
        normalized += _split_long_turn(turn) if len(text) > MAX_TURN_CHARS else (turn,)
        if len(normalized) > MAX_TURNS:
            raise build_limit_error(f"{MAX_TURNS:,} turns")
    if len({turn.speaker for turn in normalized} - {""}) > MAX_SPEAKERS:
        raise build_limit_error(f"{MAX_SPEAKERS:,} speakers")
    return sorted(normalized, key=attrgetter("start_ms"))


def _normalize_speaker_name(name: str) -> str:
    if len(name := normalize_line(name)) > MAX_NAME_CHARS:
        raise build_limit_error(f"{MAX_NAME_CHARS} characters in a speaker's name")
    return name


def _split_long_turn(turn: Utterance) -> Iterator[Utterance]:
    char_count, duration_ms = len(turn.text), turn.end_ms - turn.start_ms
    start = 0
    while start < char_count:
        end = min(start + MAX_TURN_CHARS, char_count)
        # Thai or Japanese text may have no space to split at.
        if end < char_count and (space_index := turn.text.rfind(" ", start, end + 1)) > start:
            end = space_index + 1
        start_ms, end_ms = (turn.start_ms + duration_ms * offset // char_count for offset in (start, end))
        yield Utterance(turn.speaker, start_ms, end_ms, turn.text[start:end].strip(), estimated=True)
        start = end
