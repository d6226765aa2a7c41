"""The remote backend: an OpenAI-compatible transcription endpoint at `AUDINOTE_SPEECH_URL`."""

import re
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Annotated, Any

import openai
from django.conf import settings
from django.conf.locale import LANG_INFO
from pydantic import BaseModel, Field

from audinote_common.openai_client import convert_openai_errors, create_openai_client
from meetings.recordings.backends.base import PositionCallback, Transcriber, TranscriptionResult, build_engine_error
from meetings.recordings.decoder import SAMPLE_RATE, SAMPLES_PER_MS, Samples
from meetings.recordings.formats import MAX_RECORDING_MS
from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.normalization import normalize_language_code

# The size of a request, excluding its samples.
REQUEST_OVERHEAD_BYTES = 10_000
# Out of 32,768. Silence isn't sent, because endpoints charge for it and Whisper hallucinates words for it.
SILENCE_AMPLITUDE = 16
# OpenAI rejects shorter audio.
MIN_AUDIO_MS = 100

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。？！])")
# Some endpoints return the language's name instead of its code.
_LANGUAGE_CODES = {str(info["name"]).lower(): code for code, info in LANG_INFO.items() if "name" in info}
_LANGUAGE_CODES["chinese"] = "zh"
_STATUS_HINTS = {400: "check AUDINOTE_SPEECH_MODEL and _FORMAT", 413: "lower AUDINOTE_SPEECH_MAX_MB"}

Seconds = Annotated[float, Field(allow_inf_nan=False, ge=-60, le=MAX_RECORDING_MS / 1000)]


class _Segment(BaseModel):
    start: Seconds
    end: Seconds
    text: str
    speaker: Annotated[str, Field(max_length=100)] | int | None = None


class _Response(BaseModel):
    text: str | None = None
    language: str | None = None
    segments: list[_Segment] | None = None


def get_window_ms() -> int:
    max_bytes = int(settings.AUDINOTE_SPEECH_MAX_MB * 10**6 - REQUEST_OVERHEAD_BYTES)
    return min(max_bytes // (2 * SAMPLES_PER_MS), MAX_RECORDING_MS)


def _encode_wav(samples: Samples) -> bytes:
    """Encode as WAV, the only format that every compatible server accepts."""
    file = BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        writer.writeframes(samples.data)
    return file.getvalue()


def _format_speaker(speaker: str | int | None) -> str:
    label = "" if speaker is None else str(speaker).strip()
    return f"Speaker {label}" if len(label) == 1 or label.isdecimal() else label


def _estimate_turns(text: str, length_ms: int) -> Iterator[Utterance]:
    """Yield one turn per sentence of `text`, with times estimated from its share of the characters."""
    sentences = _SENTENCE_END.split(text)
    char_count, end = sum(map(len, sentences)) or 1, 0
    for sentence in sentences:
        start, end = end, end + len(sentence)
        yield Utterance("", length_ms * start // char_count, length_ms * end // char_count, sentence, True)


def _convert_response(response: _Response, length_ms: int) -> TranscriptionResult:
    if response.text is None and response.segments is None:
        raise build_engine_error("AUDINOTE_SPEECH_URL returned a response with neither text nor segments")
    turns = [
        Utterance(
            _format_speaker(segment.speaker), round(segment.start * 1000), round(segment.end * 1000), segment.text
        )
        for segment in response.segments or ()
    ]
    language = (response.language or "").lower()
    language = _LANGUAGE_CODES.get(language) or normalize_language_code(language)
    return TranscriptionResult(turns or list(_estimate_turns(response.text or "", length_ms)), language)


@contextmanager
def open_transcriber() -> Iterator[Transcriber]:
    client = create_openai_client(
        settings.AUDINOTE_SPEECH_URL, settings.AUDINOTE_SPEECH_API_KEY, settings.AUDINOTE_SPEECH_TIMEOUT
    )
    response_format = settings.AUDINOTE_SPEECH_FORMAT
    options: dict[str, Any] = {"model": settings.AUDINOTE_SPEECH_MODEL, "response_format": response_format}
    if response_format == "diarized_json":
        options["chunking_strategy"] = "auto"

    def transcribe_window(samples: Samples, language: str, report_position: PositionCallback) -> TranscriptionResult:
        length_ms = len(samples) // SAMPLES_PER_MS
        if length_ms < MIN_AUDIO_MS or -SILENCE_AMPLITUDE < samples.min() <= samples.max() < SILENCE_AMPLITUDE:
            return TranscriptionResult([])
        with convert_openai_errors(build_engine_error, "AUDINOTE_SPEECH", _STATUS_HINTS):
            response = client.audio.transcriptions.with_raw_response.create(
                file=("audio.wav", _encode_wav(samples), "audio/wav"), language=language or openai.omit, **options
            )
            return _convert_response(_Response.model_validate_json(response.content), length_ms)

    with client:
        yield transcribe_window
