"""Decoding recordings with FFmpeg. PyAV and numpy are large, so only the job and the probe process import this."""

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from audinote_common.exceptions import ServiceError
from meetings.recordings.formats import RECORDING_FORMATS, validate_recording_duration

SAMPLE_RATE = 16_000
SAMPLES_PER_MS = SAMPLE_RATE // 1000
# A window is cut in the quietest `PAUSE_MS` of its last `PAUSE_SEARCH_MS`, measured in steps of `STEP_MS`.
PAUSE_MS, PAUSE_SEARCH_MS, STEP_MS = 300, 30_000, 10

Samples = NDArray[np.int16]

# Without these whitelists, a playlist or an edit list could make the server read a local file or fetch a URL.
_CONTAINER_OPTIONS = {
    "format_whitelist": ",".join({info.demuxer for info in RECORDING_FORMATS.values()}),
    "protocol_whitelist": "none",
}
# The FFmpeg errors that indicate a server fault. Demuxers use the others, even EIO and EPERM, for malformed input.
_SERVER_ERRORS = (MemoryError, av.error.BugError)
_DAMAGED_MESSAGE = "The recording is damaged or unfinished. Save or download it again."
_NO_AUDIO_MESSAGE = "The recording has no audio that can be read."


class AudioWindow(NamedTuple):
    start_ms: int
    samples: Samples

    @property
    def length_ms(self) -> int:
        return -(-len(self.samples) // SAMPLES_PER_MS)

    @property
    def end_ms(self) -> int:
        return self.start_ms + self.length_ms


@contextmanager
def _open_container(file: IO[bytes]) -> Iterator[InputContainer]:
    try:
        with av.open(file, "r", container_options=_CONTAINER_OPTIONS) as container:
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise ServiceError("invalid_file", _NO_AUDIO_MESSAGE, "file")
            yield container
    except _SERVER_ERRORS:
        raise
    except av.FFmpegError:
        raise ServiceError("invalid_file", _DAMAGED_MESSAGE, "file") from None


def _decode_frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except _SERVER_ERRORS:
            raise
        except av.FFmpegError:
            # Skip a corrupt packet, as a player does.
            continue


def _resample_to_mono(container: InputContainer) -> Iterator[av.AudioFrame]:
    resampler, frame_format = av.AudioResampler(), None
    for frame in _decode_frames(container):
        # Concatenated files can change sample rate or layout midway, which needs a new resampler.
        previous_format, frame_format = frame_format, (frame.format.name, frame.layout.name, frame.sample_rate)
        if frame_format != previous_format:
            yield from resampler.resample(None)
            resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE, frame_size=SAMPLE_RATE)
        frame.pts = None
        yield from resampler.resample(frame)
    yield from resampler.resample(None)


def _find_pause(samples: Samples) -> int:
    """Return the offset of a pause near the end of `samples`, so that a cut there splits no word."""
    step_size = STEP_MS * SAMPLES_PER_MS
    step_count = min(PAUSE_SEARCH_MS * SAMPLES_PER_MS, len(samples) // 2) // step_size
    tail = samples[-step_count * step_size :].astype(np.float32).reshape(step_count, step_size)
    pause_steps = min(PAUSE_MS // STEP_MS, step_count)
    loudness = np.convolve(np.square(tail).mean(axis=1), np.ones(pause_steps), "valid")
    # Of equally quiet positions take the last, so that silence gives full-length windows.
    steps_from_end = int(loudness[::-1].argmin()) + pause_steps // 2
    return len(samples) - steps_from_end * step_size


def decode_windows(file: IO[bytes], window_ms: int, start_ms: int = 0) -> Iterator[AudioWindow]:
    """Yield the audio from `start_ms` as mono samples, in consecutive windows of at most `window_ms`."""
    buffer = np.empty(window_ms * SAMPLES_PER_MS, np.int16)
    buffered_count, skip_count = 0, start_ms * SAMPLES_PER_MS
    with _open_container(file) as container:
        for frame in _resample_to_mono(container):
            samples = frame.to_ndarray()[0][skip_count:]
            skip_count = max(0, skip_count - frame.samples)
            while len(samples):
                if buffered_count == len(buffer):
                    cut_offset = _find_pause(buffer)
                    yield AudioWindow(start_ms, buffer[:cut_offset].copy())
                    start_ms, buffered_count = start_ms + cut_offset // SAMPLES_PER_MS, buffered_count - cut_offset
                    buffer[:buffered_count] = buffer[cut_offset:]
                head, samples = np.split(samples, [len(buffer) - buffered_count])
                buffer[buffered_count : buffered_count + len(head)] = head
                buffered_count += len(head)
    if buffered_count:
        yield AudioWindow(start_ms, buffer[:buffered_count])


def probe_audio(file: IO[bytes], measure: bool) -> dict[str, int | None]:
    """Validate the audio stream. With `measure`, decode all of it to compute `duration_ms`."""
    with _open_container(file) as container:
        validate_recording_duration((container.duration or 0) * 1000 / av.time_base)
        duration_ms = 0.0
        for frame in _decode_frames(container):
            duration_ms += frame.samples * 1000 / frame.sample_rate
            validate_recording_duration(duration_ms)
            if duration_ms and not measure:
                break
        if not duration_ms:
            raise ServiceError("invalid_file", _NO_AUDIO_MESSAGE, "file")
        has_video = any(not stream.disposition & Disposition.attached_pic for stream in container.streams.video)
    return {"duration_ms": max(1, round(duration_ms)) if measure else None, "has_video": has_video}


if __name__ == "__main__":
    try:
        print(json.dumps(probe_audio(sys.stdin.buffer, "--measure" in sys.argv)))
    except ServiceError as error:
        print(json.dumps({"error": error.message}))
    except Exception as error:
        # The parent logs stderr. The exception's message is omitted, because it may quote the recording's tags.
        frames = "".join(traceback.format_tb(error.__traceback__))
        sys.exit(f"Traceback (most recent call last):\n{frames}{type(error).__name__}")
