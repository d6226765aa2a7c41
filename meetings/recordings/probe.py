"""Probing a recording in a child process, so that a malformed file can't crash the server."""

import json
import logging
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple

from django.utils.translation import gettext_noop

from audinote_common.exceptions import ServiceError
from meetings.recordings.formats import AUDIO_ONLY_EXTENSIONS, SIGNATURE_BYTES, detect_recording_format

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 900


class ProbeResult(NamedTuple):
    extension: str
    duration_ms: int | None = None


def has_audio_decoder() -> bool:
    return find_spec("av") is not None


def _run_decoder(file: IO[bytes], *, measure: bool) -> Any:
    """Return the child's JSON result. The child reports a bad file there, so any other outcome is a server error."""
    # faulthandler prints the Python stack after a crash in native code.
    command = [sys.executable, "-P", "-X", "faulthandler", "-m", f"{__package__}.decoder"]
    command += ["--measure"] if measure else []
    try:
        child = subprocess.run(command, stdin=file, capture_output=True, timeout=TIMEOUT_SECONDS, check=True)
        return json.loads(child.stdout)
    except subprocess.CalledProcessError as error:
        stderr = error.stderr.decode(errors="replace")
        logger.error("The audio decoder exited with status %d:\n%s", error.returncode, stderr)
    except subprocess.TimeoutExpired, OSError, ValueError:
        logger.exception("The audio decoder returned no result")
    message = gettext_noop("The server's audio decoder failed, and its log says why. Try again, or tell the operator.")
    raise ServiceError("operation_unavailable", message)


def probe_recording(path: Path, *, measure: bool) -> ProbeResult:
    """Raise `invalid_file` if the file is damaged, too long or has no audio. `measure` decodes it for its duration."""
    with path.open("rb", buffering=0) as file:
        if (extension := detect_recording_format(file.read(SIGNATURE_BYTES))) is None:
            raise ServiceError("invalid_file", gettext_noop("The file is not a recording."), "file")
        if not has_audio_decoder():
            # Playback needs no decoder on the server.
            return ProbeResult(extension)
        file.seek(0)
        result = _run_decoder(file, measure=measure)
    if "error" in result:
        raise ServiceError("invalid_file", result["error"], "file")
    extension = extension if result["has_video"] else AUDIO_ONLY_EXTENSIONS.get(extension, extension)
    return ProbeResult(extension, result["duration_ms"])
