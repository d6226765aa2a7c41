"""The checks of `audinote doctor`. Each failure message says how to fix the cause."""

import re
import shutil
import tempfile
import wave
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx2
from django.conf import settings
from django.core.cache import cache
from django.core.signing import Signer
from django.utils import timezone
from redis import RedisError

from accounts.mfa import list_undecryptable_emails
from audinote_common.exceptions import ServiceError
from audinote_site.startup import apply_migrations, find_database_error
from meetings.jobs.queue import WORKER_HEARTBEAT_KEY
from meetings.models import IS_PENDING, Job
from meetings.recordings.probe import has_audio_decoder, probe_recording

MIN_FREE_BYTES = 200 * 2**20
OVERDUE_AFTER = timedelta(minutes=10)


class CheckError(Exception):
    """A failed check, with advice in its message."""


def _check_directories() -> None:
    for name, directory in (("AUDINOTE_HOME", settings.AUDINOTE_HOME), ("AUDINOTE_MEDIA", settings.AUDINOTE_MEDIA)):
        try:
            tempfile.TemporaryFile(dir=directory).close()
        except OSError as error:
            raise CheckError(f"Can't write to {directory}: {error.strerror}. Fix its owner, or set {name}.") from None
        if (free_bytes := shutil.disk_usage(directory).free) < MIN_FREE_BYTES:
            raise CheckError(f"Only {free_bytes // 2**20} MiB are free under {directory}. Make room, or move {name}.")


def _check_database() -> None:
    if message := find_database_error():
        raise CheckError(message)
    apply_migrations()


def _check_jobs() -> None:
    if settings.REDIS_URL:
        try:
            heartbeat = cache.get(WORKER_HEARTBEAT_KEY)
        except RedisError as error:
            raise CheckError(f"Can't reach Redis: {error} Start it, or correct REDIS_URL.") from None
        if heartbeat is None:
            raise CheckError("No worker has been seen for 30 s. Start `audinote worker` with the same settings.")
        if heartbeat != Signer().sign("worker"):
            raise CheckError("A worker has another secret key. Give every process the same AUDINOTE_SECRET_KEY.")
    overdue = Job.objects.filter(IS_PENDING, queue="quick", due_at__lt=timezone.now() - OVERDUE_AFTER)
    if job_count := overdue.count():
        raise CheckError(f"{job_count} jobs are overdue. See `audinote jobs`, and the log of the server or the worker.")


def _check_two_step_secrets() -> None:
    if emails := list_undecryptable_emails():
        raise CheckError(
            f"The secret key has changed, so these members can't sign in: {', '.join(emails)}. Restore the previous "
            "AUDINOTE_SECRET_KEY or secret.key, or run `audinote member reset EMAIL --two-step` for each."
        )


def _check_audio_decoder() -> None:
    """Decode one generated second of audio as an import does, then resample it as a transcription does."""
    advice = "Reinstall the audio extra, with the versions in constraints.txt."
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "clip.wav")
        with wave.open(str(path), "wb") as clip:
            clip.setparams((2, 2, 48_000, 0, "NONE", ""))
            clip.writeframes(bytes(2 * 2 * 48_000))
        try:
            durations_ms = [probe_recording(path, measure=True).duration_ms]
            from meetings.recordings.decoder import decode_windows

            with path.open("rb") as file:
                durations_ms += [window.length_ms for window in decode_windows(file, 2000)]
        except Exception as error:
            cause = error.message if isinstance(error, ServiceError) else repr(error)
            raise CheckError(f"Can't decode a generated clip ({cause}). {advice}") from None
    if durations_ms != [1000, 1000]:
        raise CheckError(f"A generated clip of 1000 ms decoded to {durations_ms} ms. {advice}")


def _check_public_url() -> None:
    if settings.AUDINOTE_LOOPBACK:
        return
    if not settings.AUDINOTE_URL.startswith("https:"):
        raise CheckError("Passwords and keys travel unencrypted. Put an HTTPS proxy in front, and change AUDINOTE_URL.")
    if not settings.AUDINOTE_TRUSTED_PROXIES:
        raise CheckError("Everyone shares the proxy's sign-in limits. Put its address in AUDINOTE_TRUSTED_PROXIES.")


class HttpChecks:
    """The requests that an MCP client makes to `origin` when it connects."""

    def __init__(self, origin: str) -> None:
        self.origin = origin

    def probe_url(self, method: str, path: str, *, field: str, proxy_route: str, status: int = 200) -> httpx2.Response:
        """Return the response. Raise `CheckError` unless it has `status` and a JSON body with `field`."""
        try:
            response = httpx2.request(method, self.origin + path, timeout=10)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise CheckError(
                f"Can't reach {self.origin}: {error}. Start the server, and check the address, DNS and certificate."
            ) from None
        if response.is_redirect:
            raise CheckError(f"{path} redirects, and clients don't follow. Have the proxy pass it to Audinote as is.")
        try:
            value = response.json()[field]
        except ValueError, KeyError, TypeError:
            value = None
        if response.status_code != status or value is None:
            raise CheckError(
                f"{path} gave HTTP {response.status_code}, and not Audinote's answer. Route {proxy_route} to Audinote "
                "in the proxy, with the Host header kept, and see that AUDINOTE_URL is this address."
            )
        return response

    def check_challenge(self, method: str, path: str) -> None:
        response = self.probe_url(method, path, field="error", proxy_route="/mcp and all below it", status=401)
        match = re.search(r'resource_metadata="([^"]*)"', response.headers.get("www-authenticate", ""))
        if not match:
            raise CheckError("The 401 has no challenge. Have the proxy pass on the WWW-Authenticate header.")
        self._require_same_origin(match[1].partition("/.well-known/")[0])

    def check_discovery(self, path: str, field: str) -> None:
        response = self.probe_url("GET", f"/.well-known/{path}", field=field, proxy_route="/.well-known/")
        self._require_same_origin(str(response.json()[field]).removesuffix("/mcp"))

    def _require_same_origin(self, advertised: str) -> None:
        if advertised != self.origin:
            raise CheckError(f"The server calls itself {advertised}. Set AUDINOTE_URL={self.origin} and restart it.")


class Check(NamedTuple):
    name: str
    run: Callable[[], object]
    # Whether the later checks are skipped if this one fails.
    is_prerequisite: bool = False


def list_checks(origin: str) -> Iterator[Check]:
    yield Check("Data directories", _check_directories)
    yield Check("Database", _check_database, is_prerequisite=True)
    yield Check("Jobs", _check_jobs)
    yield Check("Two-step secrets", _check_two_step_secrets)
    if has_audio_decoder():
        yield Check("Audio decoder", _check_audio_decoder)
    yield Check("Public address", _check_public_url)
    http = HttpChecks(origin)
    check_health = partial(http.probe_url, "GET", "/healthz", field="ok", proxy_route="every path")
    yield Check(f"Server at {origin}", check_health, is_prerequisite=True)
    if settings.MCP_ENABLED:
        yield Check("401 challenge on /mcp", partial(http.check_challenge, "POST", "/mcp"))
        yield Check("401 challenge on /mcp/sse", partial(http.check_challenge, "GET", "/mcp/sse"))
        yield Check("Resource discovery", partial(http.check_discovery, "oauth-protected-resource/mcp", "resource"))
        yield Check("Sign-in discovery", partial(http.check_discovery, "oauth-authorization-server", "issuer"))
        probe_token = partial(http.probe_url, "POST", "/api/auth/oauth2/token", field="error", proxy_route="/api/auth/")
        yield Check("Token endpoint", partial(probe_token, status=400))
