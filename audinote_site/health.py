"""The health check, and the response to a request during a database or Redis outage."""

import sys
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.common import CommonMiddleware
from django.views.decorators.cache import never_cache
from django.views.defaults import server_error

from accounts.models import Member

OUTAGE_ERRORS: tuple[type[Exception], ...] = (InterfaceError, OperationalError)
if settings.REDIS_URL:
    # `redis` is slow to import.
    from redis import RedisError

    OUTAGE_ERRORS += (RedisError,)

RETRY_HEADERS = {"Retry-After": "5"}


class HostCheckMiddleware(CommonMiddleware):
    def process_request(self, request: HttpRequest) -> Any:
        # A health probe's Host header is the container's name or IP address, which ALLOWED_HOSTS lacks.
        return None if request.path == "/healthz" else super().process_request(request)


@never_cache
def check_health(request: HttpRequest) -> JsonResponse:
    try:
        Member.objects.exists()
        cache.get("healthz")
    except OUTAGE_ERRORS:
        return JsonResponse({"ok": False}, status=503, headers=RETRY_HEADERS)
    return JsonResponse({"ok": True})


def handle_server_error(request: HttpRequest) -> HttpResponse:
    if not isinstance(sys.exception(), OUTAGE_ERRORS):
        return server_error(request)
    if "text/html" in request.headers.get("Accept", ""):
        return HttpResponse(server_error(request).content, status=503, headers=RETRY_HEADERS)
    # This OAuth error code makes a client keep its refresh token and retry.
    return JsonResponse({"error": "temporarily_unavailable"}, status=503, headers=RETRY_HEADERS)
