"""Static files with content hashes in their URLs, served without a collectstatic step."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.http import HttpRequest, HttpResponse
from whitenoise.middleware import WhiteNoiseMiddleware


@cache
def _get_version_query(name: str) -> str:
    path = finders.find(name)
    return f"?v={sha256(Path(path).read_bytes()).hexdigest()[:12]}" if path and Path(path).is_file() else ""


class VersionedStorage(StaticFilesStorage):
    """Storage that appends a content hash to each URL, so that no browser uses a stale file after an upgrade."""

    def url(self, name: str | None) -> str:
        return super().url(name) + _get_version_query(name or "")


class StaticFilesMiddleware(WhiteNoiseMiddleware):  # type: ignore[misc]
    def serve(self, static_file: Any, request: HttpRequest) -> HttpResponse:
        # Buffer the response: the files are small, and ASGI can't stream from a synchronous file.
        streamed = super().serve(static_file, request)
        response = HttpResponse(streamed.getvalue(), status=streamed.status_code, headers=streamed.headers)
        if streamed.file_to_stream:
            streamed.file_to_stream.close()
        current_query = _get_version_query(request.path.removeprefix(self.static_prefix))
        if current_query == f"?v={request.GET.get('v')}":
            response["Cache-Control"] = "max-age=31536000, public, immutable"
        return response
