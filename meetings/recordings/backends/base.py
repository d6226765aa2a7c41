"""The interface of a speech backend module, and the check that one is available. Only the job imports a backend."""

import json
import logging
import shlex
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from django.conf import settings
from django.utils.translation import gettext

from audinote_common.exceptions import ServiceError
from meetings.recordings.constants import FAILURE_MESSAGES
from meetings.recordings.probe import has_audio_decoder
from meetings.transcripts.content import Utterance

if TYPE_CHECKING:
    from meetings.recordings.decoder import Samples

logger = logging.getLogger(__name__)


class TranscriptionResult(NamedTuple):
    # The times are relative to the start of the audio window.
    turns: list[Utterance]
    language: str = ""


# Receives the milliseconds of the window that have been processed.
PositionCallback = Callable[[int], None]
# The arguments are a window's samples, and a language code or "" to detect the language.
Transcriber = Callable[["Samples", str, PositionCallback], TranscriptionResult]


class SpeechBackend(Protocol):
    def get_window_ms(self) -> int: ...
    def open_transcriber(self) -> AbstractContextManager[Transcriber]: ...


def build_engine_error(reason: str) -> ServiceError:
    logger.warning("The speech engine failed: %s", reason)
    return ServiceError("engine_failed", FAILURE_MESSAGES["engine_failed"])


def _get_audio_requirement() -> str:
    """Return the pip argument for the audio extra. Audinote is on no index, so this uses the installation's origin."""
    origin = json.loads(metadata.distribution("audinote").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if "vcs_info" in origin:
        public_url = url._replace(netloc=url.netloc.rpartition("@")[2] if url.scheme != "ssh" else url.netloc).geturl()
        return shlex.quote(f"audinote[audio] @ git+{public_url}@{origin['vcs_info']['commit_id']}")
    if url.scheme == "file" and (path := Path(url2pathname(url.path))).exists():
        return ("-e " if origin.get("dir_info", {}).get("editable") else "") + shlex.quote(f"{path}[audio]")
    return "faster-whisper"


def require_speech_engine() -> None:
    pip_command = f"{shlex.quote(sys.executable)} -m pip install"
    if settings.AUDINOTE_SPEECH_MODEL == "off":
        cause = gettext("Transcription is off. The operator can set AUDINOTE_SPEECH_MODEL.")
    elif settings.AUDINOTE_SPEECH_URL and not has_audio_decoder():
        cause = gettext("No audio decoder is installed. The operator can run `%s av` and restart.") % pip_command
    elif not settings.AUDINOTE_SPEECH_URL and find_spec("faster_whisper") is None:
        cause = gettext(
            "No speech engine is installed. The operator can run `%(install)s %(extra)s` and restart, "
            "or set AUDINOTE_SPEECH_URL."
        ) % {"install": pip_command, "extra": _get_audio_requirement()}
    else:
        return
    raise ServiceError("engine_missing", gettext("%s A transcript file needs no engine.") % cause, "file")
