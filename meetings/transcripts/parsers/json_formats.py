"""Parsers for the JSON of Fireflies' API, and of Whisper, WhisperX, whisper.cpp and compatible APIs."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from meetings.transcripts.content import Transcript
from meetings.transcripts.parsers.drafts import DraftTurns
from meetings.transcripts.parsers.errors import ParseWarnings, build_limit_error, build_unreadable_error
from meetings.transcripts.parsers.normalization import normalize_language_code
from meetings.transcripts.parsers.timestamps import find_datetime

MAX_JSON_OBJECTS = 2_000_000
_JSON_START = re.compile(
    r"""\s*+(?:\{\s*+["}]|\[\s*+(?:[\[\]{]\s*+(?:["\[\]{}\d]|\Z)|(?:"[^"]*+"|-?[\d.]++)\s*+,(?!\d{3}\])))"""
)

_MAX_EPOCH_MS = 10**13

_WHISPER_KEYS = {"text", "language", "duration", "task", "usage", "words", "segments"}


def is_json(text: str) -> bool:
    """Return whether `text` starts like JSON. False for `[00:01] Hello` and `[Ana] 12:00:00`."""
    return _JSON_START.match(text) is not None


def _load_json(text: str) -> Any:
    # A parsed object or array takes about 30 times its size in memory.
    if text.count("{") + text.count("[") > MAX_JSON_OBJECTS:
        raise build_limit_error(f"{MAX_JSON_OBJECTS:,} JSON objects")
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise build_unreadable_error(f"The JSON is broken at line {error.lineno}.") from None
    except RecursionError, ValueError:
        raise build_unreadable_error("The JSON is no transcript.") from None


def _find_value(record: Any, *keys: str) -> Any:
    """Return the first non-empty value among `keys`, or None if there is none or `record` is not a dict."""
    if isinstance(record, dict):
        for key in keys:
            if (value := record.get(key)) not in (None, ""):
                return value
    return None


def _find_first_value(records: list[Any], *keys: str) -> Any:
    return next((value for record in records if (value := _find_value(record, *keys)) is not None), None)


def _format_scalar(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""


def _add_turn(drafts: DraftTurns, *, speaker: Any, start: Any, end: Any, text: Any) -> None:
    """Append a turn from JSON values of any type. `start` and `end` are seconds or timestamps."""
    name = f"Speaker {speaker}" if isinstance(speaker, int) else _format_scalar(speaker)
    draft = drafts.start_turn(len(drafts) + 1, name, _format_scalar(start), _format_scalar(end))
    draft.append_text(_format_scalar(text))


def _parse_fireflies(meeting: Any, sentences: list[Any]) -> Transcript:
    drafts = DraftTurns(ParseWarnings("Sentence"))
    for sentence in sentences:
        _add_turn(
            drafts,
            speaker=_find_value(sentence, "speaker_name", "speaker", "speaker_id"),
            start=_find_value(sentence, "start_time", "startTime"),
            end=_find_value(sentence, "end_time", "endTime"),
            text=sentence if isinstance(sentence, str) else _find_value(sentence, "text", "raw_text", "sentence"),
        )
    title = _format_scalar(_find_value(meeting, "title"))
    transcript = drafts.to_transcript("fireflies", title, _parse_fireflies_date(meeting))
    return replace(transcript, documents=_build_fireflies_documents(meeting))


def _unwrap_fireflies_meeting(data: Any) -> Any:
    data = _find_value(data, "data") or data
    if isinstance(meetings := _find_value(data, "transcripts"), list) and meetings:
        if len(meetings) > 1:
            raise build_unreadable_error("The JSON holds several meetings. Save each as a file of its own.")
        return meetings[0]
    return _find_value(data, "transcript") or data


def _parse_fireflies_date(meeting: Any) -> datetime | None:
    date = _find_value(meeting, "dateString", "date")
    if isinstance(date, int | float) and 0 < date < _MAX_EPOCH_MS:
        return datetime.fromtimestamp(date // 1000, UTC)
    return find_datetime(_format_scalar(date))


def _build_fireflies_documents(meeting: Any) -> list[tuple[str, str]]:
    summary = _find_value(meeting, "summary")
    sections = []
    for key, value in summary.items() if isinstance(summary, dict) else [("summary", summary)]:
        if text := "\n".join(map(_format_scalar, value if isinstance(value, list) else [value])).strip():
            sections.append(f"{key.replace('_', ' ').capitalize()}\n{text}")
    return [("Fireflies summary", "\n\n".join(sections))] if sections else []


def _parse_whisper(data: Any, segments: list[Any]) -> Transcript:
    drafts = DraftTurns(ParseWarnings("Segment"))
    for segment in segments:
        _add_whisper_segment(drafts, segment)
    language = _format_scalar(_find_value(data, "language") or _find_value(_find_value(data, "result"), "language"))
    return replace(drafts.to_transcript("whisper"), language=normalize_language_code(language))


def _list_whisper_segments(data: Any) -> list[Any]:
    segments = data if isinstance(data, list) else _find_value(data, "segments", "transcription", "chunks")
    if isinstance(segments, list) and segments:
        return segments
    return [data] if isinstance(data, dict) and data.keys() <= _WHISPER_KEYS else []


def _add_whisper_segment(drafts: DraftTurns, segment: Any) -> None:
    start, end = _find_value(segment, "start"), _find_value(segment, "end")
    if isinstance(pair := _find_value(segment, "timestamp"), list) and len(pair) == 2:
        start, end = pair
    elif timestamps := _find_value(segment, "timestamps"):
        start, end = _find_value(timestamps, "from"), _find_value(timestamps, "to")
    words = word_list if isinstance(word_list := _find_value(segment, "words"), list) else []
    speaker = _find_value(segment, "speaker")
    word_texts = (_format_scalar(_find_value(word, "word", "text")) for word in words)
    # WhisperX gives numerals no times or speaker, so use the nearest word that has them.
    _add_turn(
        drafts,
        speaker=_find_first_value(words, "speaker") if speaker is None else speaker,
        start=_find_first_value(words, "start") if start is None else start,
        end=_find_first_value(words[::-1], "end") if end is None else end,
        text=segment if isinstance(segment, str) else _find_value(segment, "text") or " ".join(word_texts),
    )


def parse_json_transcript(text: str) -> Transcript:
    data = _load_json(text)
    meeting = _unwrap_fireflies_meeting(data)
    sentences = _find_value(meeting, "sentences") or meeting
    if isinstance(sentences, list) and _find_first_value(sentences, "speaker_name", "start_time") is not None:
        return _parse_fireflies(meeting, sentences)
    segments = _list_whisper_segments(data)
    has_text = any(isinstance(_find_value(segment, "text"), str) for segment in segments)
    # A top-level list of objects with only a `text` could be anything.
    is_ambiguous = segments is data and _find_first_value(segments, "start", "speaker") is None
    if has_text and not is_ambiguous:
        return _parse_whisper(data, segments)
    raise build_unreadable_error("The JSON holds no transcript.")
