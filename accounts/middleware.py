from collections.abc import Callable
from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone, translation
from django.utils.cache import add_never_cache_headers

from accounts.services.members import last_seen_buffer

Handler = Callable[[HttpRequest], HttpResponseBase]


def retry_after_middleware(get_response: Handler) -> Handler:
    """Add Retry-After to allauth's 429 responses, which omit it. Its limits are per minute."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            response.setdefault("Retry-After", "60")
        return response

    return middleware


def member_context_middleware(get_response: Handler) -> Handler:
    """Activate the member's time zone and language, record the session's use, and disable caching."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        member = request.user
        if member.is_authenticated:
            zone, language = member.timezone, member.locale
            last_seen_buffer.add(request.session.session_key or "")
        else:
            zone, language = settings.TIME_ZONE, translation.get_language_from_request(request)
        # API responses are not localized. The authorization and consent endpoints are web pages.
        if request.path.startswith("/api/") and not request.path.endswith(("/authorize", "/consent")):
            language = settings.LANGUAGE_CODE
        with timezone.override(zone), translation.override(language):
            response = get_response(request)
        if member.is_authenticated:
            add_never_cache_headers(response)
        return response

    return middleware
