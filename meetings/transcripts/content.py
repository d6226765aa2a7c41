"""Transcripts as plain values, which parsers return and exporters and summary engines accept."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import NamedTuple, TypedDict

from pydantic_core import to_json

from meetings.text import fold, truncate_text
from meetings.transcripts.constants import MAX_SNIPPET_CHARS, MAX_SNIPPET_TURNS

_PLACEHOLDER_LABEL = re.compile(
    r"(?:(?:unknown|unidentified)[ _]?)?(?:speaker|spk|participant|ผู้พูด)(?:[ _-]?\d+|[ _-][a-z])?|unknown|\d+",
    re.IGNORECASE,
)


class Utterance(NamedTuple):
    """One turn. `speaker` is empty if the source names no speaker; `estimated` is true if the times are estimates."""

    speaker: str
    start_ms: int
    end_ms: int
    text: str
    estimated: bool = False


@dataclass
class Transcript:
    format: str
    turns: list[Utterance]
    title: str | None = None
    # Naive if the file gives no time zone; the importer then applies the member's.
    recorded_at: datetime | None = None
    # What the parser repaired or omitted. A warning has a line number and never quotes the file.
    warnings: list[str] = field(default_factory=list)
    # The `(name, text)` of each part of the file that is not speech, such as Gemini's notes.
    documents: list[tuple[str, str]] = field(default_factory=list)
    # A code such as `en` or `pt-BR`, if the file gives one.
    language: str = ""
    # The time of day at offset 0, if the file has wall-clock times. It aligns a locally saved chat.
    start_time: time | None = None


def format_timestamp(time_ms: int, *, estimated: bool = False) -> str:
    """Format `time_ms` as `mm:ss`, or as `h:mm:ss` from one hour on. An estimate has the prefix `~`."""
    minutes, seconds = divmod(time_ms // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    text = f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes:02}:{seconds:02}"
    return f"~{text}" if estimated else text


class TranscriptStats(TypedDict):
    """The `Meeting` fields that are derived from its transcript."""

    duration_ms: int
    turn_count: int
    speaker_count: int
    snippet: str


def parse_speaker_name(label: str) -> str:
    """Return `label`, or an empty string if it is a placeholder such as `Speaker 2`."""
    return "" if _PLACEHOLDER_LABEL.fullmatch(label) else label


def compute_transcript_fingerprint(turns: Sequence[Utterance]) -> str:
    """Return a digest of `turns` that is independent of the file's name, format and encoding. Empty for no turns."""
    rows = [(turn.speaker, turn.start_ms, turn.end_ms, turn.text) for turn in turns]
    return hashlib.sha256(to_json(rows)).hexdigest() if rows else ""


def build_transcript_snippet(texts: Iterable[str]) -> str:
    return truncate_text(" ".join(texts), MAX_SNIPPET_CHARS)


def compute_transcript_stats(turns: Sequence[Utterance], names: Mapping[str, str]) -> TranscriptStats:
    """Compute the stats of `turns`. Labels that `names` maps to the same name count as one speaker."""
    labels = {turn.speaker for turn in turns} - {""}
    return TranscriptStats(
        duration_ms=max((turn.end_ms for turn in turns), default=0),
        turn_count=len(turns),
        speaker_count=len({fold(names.get(label) or label) for label in labels}),
        snippet=build_transcript_snippet(turn.text for turn in turns[:MAX_SNIPPET_TURNS]),
    )
