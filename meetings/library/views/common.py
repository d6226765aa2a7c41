"""Decorators and response helpers for the library's views."""

from collections.abc import Callable
from datetime import date, datetime
from functools import wraps
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails

from accounts.access import Access
from accounts.views.helpers import get_signed_in_member
from audinote_common.exceptions import ServiceError
from meetings.library.forms.base import format_error
from meetings.text import normalize_line
from meetings.transcripts.constants import MAX_NAME_CHARS

type View = Callable[..., HttpResponseBase]


class HtmxRequest(HttpRequest):
    """The type of a request that has passed through `HtmxMiddleware`."""

    htmx: HtmxDetails


def page_view(view: View) -> View:
    """Require a signed-in member, and call `view(request, access, **kwargs)`. A `not_found` error becomes a 404."""

    @login_required
    def call_with_access(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        try:
            return view(request, Access.for_owner(get_signed_in_member(request)), **kwargs)
        except ServiceError as error:
            if error.code == "not_found":
                raise Http404 from None
            raise

    @wraps(view)
    def wrapper(request: HtmxRequest, **kwargs: Any) -> HttpResponseBase:
        if request.htmx and not request.user.is_authenticated:
            # htmx would follow a redirect and swap the sign-in page into the current page.
            return HttpResponseClientRefresh()
        return call_with_access(request, **kwargs)

    return wrapper


def action_view(view: Callable[..., HttpResponseBase | None]) -> View:
    """Make a POST-only `page_view` that redirects back if `view` returns None or raises `ServiceError`."""

    @require_POST
    @page_view
    @wraps(view)
    def wrapper(request: HtmxRequest, access: Access, **kwargs: Any) -> HttpResponseBase:
        try:
            return view(request, access, **kwargs) or redirect_back(request)
        except ServiceError as error:
            return build_error_response(request, error)

    return wrapper


def redirect_back(request: HttpRequest) -> HttpResponse:
    """Redirect to the posted `next` or the referrer if it is on this host, and otherwise to the home page."""
    url = request.POST.get("next") or request.headers.get("Referer", "")
    is_safe = url_has_allowed_host_and_scheme(url, {request.get_host()})
    return HttpResponseRedirect(url if is_safe else reverse("home"))


def build_error_response(request: HtmxRequest, error: ServiceError) -> HttpResponse:
    """Reload the member's current page with `error` as a message."""
    messages.error(request, format_error(error))
    return HttpResponseClientRefresh() if request.htmx else redirect_back(request)


def render_dialog(
    request: HtmxRequest, template_name: str, base_template: str = "library/meeting_list/base.html", **context: object
) -> HttpResponse:
    """Render a template that extends `dialog_template`: a dialog for htmx, otherwise a page on `base_template`."""
    context["dialog_template"] = "library/dialog.html" if request.htmx else "library/dialog_page.html"
    return render(request, template_name, context | {"base_template": base_template})


def get_today(access: Access) -> date:
    return datetime.now(access.zone).date()


def get_name_param(request: HttpRequest, key: str) -> str:
    """Return the query parameter `key`, normalized and truncated like a person's name."""
    return normalize_line(request.GET.get(key, "")[:MAX_NAME_CHARS])
