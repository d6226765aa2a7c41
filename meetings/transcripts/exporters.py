"""Exporters that format a transcript as Markdown, plain text, SRT or WebVTT."""

import html
import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from meetings.text import normalize_line
from meetings.transcripts.constants import HOUR_MS
from meetings.transcripts.content import Transcript, Utterance, format_timestamp
from meetings.transcripts.markdown import disable_embeds, escape_markdown
from meetings.transcripts.parsers.cues import ESTIMATED_MARKER, is_timing_like
from meetings.transcripts.parsers.markup import MARKUP_START_PATTERN, format_entity
from meetings.transcripts.parsers.preamble import ESTIMATE_LEGEND
from meetings.transcripts.parsers.speakers import NO_SPEAKER_LABEL, detect_speaker_labels, split_speaker_label

TextFormat = Literal["md", "txt", "srt", "vtt"]


def format_transcript(format: TextFormat, transcript: Transcript, *, summary: str | None = None) -> str:
    """Return the content of a `format` file. `summary` is Markdown, and only the `md` format includes it."""
    turns = transcript.turns
    if format != "md":
        # A rename or a correction may have introduced line breaks, which would end a cue.
        turns = [
            Utterance(normalize_line(speaker), start_ms, end_ms, normalize_line(text), estimated)
            for speaker, start_ms, end_ms, text, estimated in turns
        ]
    title = normalize_line(transcript.title or "")
    date = transcript.recorded_at.isoformat(" ", "seconds") if transcript.recorded_at else ""
    legend = ESTIMATE_LEGEND if any(turn.estimated for turn in turns) else ""
    match format:
        case "md":
            blocks = _format_markdown_blocks(title, date, legend, turns, summary or "")
        case "txt":
            blocks = _format_text_blocks(title, date, legend, turns)
        case "srt":
            blocks = _format_srt_blocks(turns)
        case "vtt":
            blocks = _format_vtt_blocks(title, date, turns)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_markdown_blocks(title: str, date: str, legend: str, turns: list[Utterance], summary: str) -> Iterator[str]:
    yield f"# {escape_markdown(title)}"
    yield date
    yield disable_embeds(summary.strip())
    yield "## Transcript"
    yield legend
    labels = {name: f"**{escape_markdown(name)}:** " if name else "" for name in {turn.speaker for turn in turns}}
    for turn in turns:
        timestamp = format_timestamp(turn.start_ms, estimated=turn.estimated)
        yield f"`{timestamp}` {labels[turn.speaker]}{escape_markdown(turn.text)}"


def _format_text_blocks(title: str, date: str, legend: str, turns: list[Utterance]) -> Iterator[str]:
    yield f"{title}\n{date}"
    yield legend
    format_label = cache(_format_speaker_label)
    for turn in turns:
        # A turn without a speaker needs a label only if its first words would be parsed as one.
        speaker = f"{format_label(turn.speaker)}: " if turn.speaker or split_speaker_label(turn.text)[0] else ""
        yield f"[{format_timestamp(turn.start_ms, estimated=turn.estimated)}] {speaker}{turn.text}"


def _format_srt_blocks(turns: list[Utterance]) -> Iterator[str]:
    if any(turn.speaker for turn in turns):
        format_label = cache(_format_speaker_label)
        lines = [f"{format_label(turn.speaker)}: {_escape_srt(turn.text)}" for turn in turns]
    else:
        lines = _escape_false_labels([_escape_srt(turn.text) for turn in turns])
    for number, (turn, line) in enumerate(zip(turns, lines, strict=True), 1):
        estimate_marker = f" time:{ESTIMATED_MARKER}" if turn.estimated else ""
        yield f"{number}\n{_format_timing(turn, ',')}{estimate_marker}\n{_escape_false_timing(line)}"


def _escape_srt(text: str) -> str:
    """Escape only what would be parsed as markup, because some SRT players display entities literally."""
    return _escape_matches(MARKUP_START_PATTERN, text)


def _format_speaker_label(speaker: str) -> str:
    """Escape `speaker` so that the parsers read it back as the same speaker label."""
    if not speaker:
        return NO_SPEAKER_LABEL
    name = _escape_srt(speaker)
    if name != NO_SPEAKER_LABEL and split_speaker_label(f"{name}: text")[0] == name:
        return name
    return format_entity(speaker[0]) + _escape_matches(r"[:：&<{]", speaker[1:])


def _format_vtt_blocks(title: str, date: str, turns: list[Utterance]) -> Iterator[str]:
    yield "WEBVTT"
    yield "\n".join(["NOTE", _escape_false_timing(f"Title: {_escape_vtt(title)}"), f"Date: {date}"])
    lines = [_escape_vtt(turn.text) for turn in turns]
    if not any(turn.speaker for turn in turns):
        lines = _escape_false_labels(lines)
    for number, (turn, line) in enumerate(zip(turns, lines, strict=True), 1):
        if turn.speaker:
            # Trailing dashes in a name would form `-->` with the tag's closing bracket.
            line = f"<v {_escape_matches('-$', _escape_vtt(turn.speaker))}>{line}</v>"
        estimate_marker = f"-{ESTIMATED_MARKER}" if turn.estimated else ""
        yield f"{number}{estimate_marker}\n{_format_timing(turn, '.')}\n{_escape_false_timing(line)}"


def _escape_vtt(text: str) -> str:
    return _escape_matches(r"\{(?=\\)", html.escape(text, quote=False))


def _escape_false_labels(lines: list[str]) -> list[str]:
    """Escape the colons in the `lines` of a transcript without speakers, if they would be parsed as speaker labels."""
    return [_escape_matches("[:：]", line) for line in lines] if detect_speaker_labels(lines) else lines


def _escape_false_timing(line: str) -> str:
    return _escape_matches("[>→]", line) if is_timing_like(line) else line


def _escape_matches(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: format_entity(match[0]), text)


def _format_timing(turn: Utterance, decimal_mark: str) -> str:
    return " --> ".join(
        f"{ms // HOUR_MS:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"
        for ms in (turn.start_ms, turn.end_ms)
    )
