"""A transcription endpoint on loopback with scripted responses, and synthetic audio."""

import wave
from contextlib import contextmanager
from io import BytesIO
from typing import NamedTuple

import av
import numpy as np
import pytest
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http.multipartparser import MultiPartParser

from tests.support.fake_model import API_KEY, FakeEndpoint, FakeResponse

SAMPLE_RATE = 16_000


def build_transcription_response(*segments, language="english"):
    """Each segment is `(start, end, text)` or `(start, end, text, speaker)`, with times in seconds."""
    rows = [dict(zip(("start", "end", "text", "speaker"), segment, strict=False)) for segment in segments]
    return FakeResponse({"text": " ".join(row["text"] for row in rows), "language": language, "segments": rows})


class TranscriptionRequest(NamedTuple):
    headers: dict
    fields: dict
    samples: np.ndarray


def _parse_request(headers, body):
    meta = {"CONTENT_TYPE": headers["content-type"], "CONTENT_LENGTH": len(body)}
    fields, files = MultiPartParser(meta, BytesIO(body), [TemporaryFileUploadHandler()]).parse()
    with files["file"] as file, wave.open(file, "rb") as audio:
        return TranscriptionRequest(
            headers, fields.dict(), np.frombuffer(audio.readframes(audio.getnframes()), np.int16)
        )


@contextmanager
def serve_fake_speech_endpoint(settings):
    with FakeEndpoint(
        _parse_request, build_transcription_response((0, 1, "The zebrafish budget is approved."))
    ) as endpoint:
        settings.AUDINOTE_SPEECH_URL, settings.AUDINOTE_SPEECH_MODEL = endpoint.url, "fake"
        settings.AUDINOTE_SPEECH_API_KEY = API_KEY
        yield endpoint


def generate_tone(seconds, pitch=440, rate=SAMPLE_RATE):
    return (8000 * np.sin(np.arange(int(seconds * rate)) * 2 * np.pi * pitch / rate)).astype(np.int16)


def encode_wav(samples, rate=SAMPLE_RATE):
    file = BytesIO()
    with wave.open(file, "wb") as audio:
        audio.setparams((1, 2, rate, len(samples), "NONE", ""))
        audio.writeframes(samples.tobytes())
    return file.getvalue()


def encode_media(container, codec, samples=None, *, video=None, rate=SAMPLE_RATE, title=None, **options):
    """Return a media file in the format `container`. If `codec` is None, it has no audio stream."""
    file = BytesIO()
    with av.open(file, "w", container, options=options) as output:
        output.metadata.update({"title": title} if title else {})
        video_stream = video and output.add_stream(video, 1, width=16, height=16)
        if codec:
            audio = output.add_stream(codec, rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(
                (generate_tone(2, rate=rate) if samples is None else samples)[None], "s16", "mono"
            )
            frame.sample_rate, frame.pts = rate, 0
            output.mux([*audio.encode(frame), *audio.encode(None)])
        if video_stream:
            video_frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            output.mux([*video_stream.encode(video_frame), *video_stream.encode(None)])
    return file.getvalue()


@pytest.fixture
def endpoint(settings):
    with serve_fake_speech_endpoint(settings) as endpoint:
        yield endpoint
