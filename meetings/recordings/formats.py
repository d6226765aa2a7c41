"""The accepted recording formats and their limits. A format is detected by signature, never by name or MIME type."""

import re
from typing import NamedTuple

from audinote_common.exceptions import ServiceError

MAX_RECORDING_GB, MAX_RECORDING_HOURS = 4, 24
MAX_RECORDING_BYTES, MAX_RECORDING_MS = MAX_RECORDING_GB * 10**9, MAX_RECORDING_HOURS * 3_600_000
SIGNATURE_BYTES = 64


class RecordingFormat(NamedTuple):
    content_type: str
    # The FFmpeg demuxer. None of these follows references to other files.
    demuxer: str
    signature: bytes = rb"(?!)"


# Keyed by extension. The first matching signature wins; the default one never matches.
RECORDING_FORMATS = {
    "wav": RecordingFormat("audio/wav", "wav", rb"(RIFF|RF64)....WAVE"),
    # Only layer III, since UTF-16's byte-order mark is also the start of a layer I frame.
    "mp3": RecordingFormat("audio/mpeg", "mp3", rb"ID3[\x02-\x04]|\xff[\xfb\xfa\xf3\xf2\xe3\xe2]"),
    "aac": RecordingFormat("audio/aac", "aac", rb"\xff[\xf0\xf1\xf8\xf9]"),
    "flac": RecordingFormat("audio/flac", "flac", rb"fLaC[\x00\x80]"),
    "ogg": RecordingFormat("audio/ogg", "ogg", rb"OggS\x00"),
    "m4a": RecordingFormat("audio/mp4", "mov", rb"\x00...ftypM4[AB]"),
    "mov": RecordingFormat("video/quicktime", "mov", rb"\x00...(ftypqt|moov|mdat|wide)"),
    "mp4": RecordingFormat("video/mp4", "mov", rb"\x00...ftyp(?!hei|avif|mif1)"),
    "webm": RecordingFormat("video/webm", "matroska", rb"\x1a\x45\xdf\xa3.*webm"),
    "mkv": RecordingFormat("video/x-matroska", "matroska", rb"\x1a\x45\xdf\xa3"),
    "avi": RecordingFormat("video/x-msvideo", "avi", rb"RIFF....AVI "),
    "wmv": RecordingFormat("video/x-ms-wmv", "asf", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
    "aiff": RecordingFormat("audio/aiff", "aiff", rb"FORM....AIF[FC]"),
    "caf": RecordingFormat("audio/x-caf", "caf", rb"caff\x00\x01"),
    "amr": RecordingFormat("audio/amr", "amr", rb"#!AMR"),
    "weba": RecordingFormat("audio/webm", "matroska"),
    "mka": RecordingFormat("audio/x-matroska", "matroska"),
    "wma": RecordingFormat("audio/x-ms-wma", "asf"),
}
AUDIO_ONLY_EXTENSIONS = {"mp4": "m4a", "mov": "m4a", "webm": "weba", "mkv": "mka", "wmv": "wma"}


def detect_recording_format(head: bytes) -> str | None:
    """Return the extension for a file that starts with `head`, or None if it isn't a recording."""
    head = head[:SIGNATURE_BYTES]
    return next((name for name, info in RECORDING_FORMATS.items() if re.match(info.signature, head, re.S)), None)


def validate_recording_size(size: int) -> None:
    if size > MAX_RECORDING_BYTES:
        raise ServiceError("invalid_file", f"The recording is over the limit of {MAX_RECORDING_GB} GB.", "file")


def validate_recording_duration(duration_ms: float) -> None:
    if duration_ms > MAX_RECORDING_MS:
        raise ServiceError("invalid_file", f"The recording is over the limit of {MAX_RECORDING_HOURS} hours.", "file")
