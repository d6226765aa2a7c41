"""The local backend, faster-whisper. It has no diarization, so its turns have no speaker."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
from django.conf import settings
from faster_whisper import WhisperModel

from meetings.recordings.backends.base import PositionCallback, Transcriber, TranscriptionResult, build_engine_error
from meetings.recordings.decoder import Samples
from meetings.transcripts.content import Utterance


def get_window_ms() -> int:
    # On a two-hour recording, five-minute windows raised peak memory by 200 MB.
    return 2 * 60_000


def _load_model() -> WhisperModel:
    load = partial(WhisperModel, settings.AUDINOTE_SPEECH_MODEL, settings.AUDINOTE_SPEECH_DEVICE, compute_type="auto")
    # Contact the hub only if the cached model is missing or incomplete.
    with suppress(OSError, RuntimeError):
        return load(local_files_only=True)
    return load()


@contextmanager
def open_transcriber() -> Iterator[Transcriber]:
    try:
        model = _load_model()
    except Exception as error:  # The hub, the network and CTranslate2 raise unrelated exception types.
        raise build_engine_error(
            f"AUDINOTE_SPEECH_MODEL could not be downloaded or loaded ({type(error).__name__}). "
            "It must be a Whisper model in CTranslate2's format, by hub name or directory"
        ) from None

    def transcribe_window(samples: Samples, language: str, report_position: PositionCallback) -> TranscriptionResult:
        segments, info = model.transcribe(
            samples / np.float32(32768),
            language=language if language in model.supported_languages else None,
            # Without voice activity detection, Whisper hallucinates words during silence.
            vad_filter=True,
        )
        turns = []
        for segment in segments:
            turns.append(Utterance("", round(segment.start * 1000), round(segment.end * 1000), segment.text))
            report_position(turns[-1].end_ms)
        return TranscriptionResult(turns, info.language)

    yield transcribe_window
