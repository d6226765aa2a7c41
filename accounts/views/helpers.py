"""Helpers for the views of every app."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from allauth.account.adapter import get_adapter
from allauth.account.internal.flows.reauthentication import is_reauthentication_required
from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.csp import csp_override

if TYPE_CHECKING:
    from accounts.models import Member

View = Callable[..., HttpResponse]


def get_signed_in_member(request: HttpRequest) -> Member:
    """Return `request.user`, typed for a view that has `login_required`."""
    return cast("Member", request.user)


def get_post_data(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def render_notice(request: HttpRequest, heading: Any, text: Any, status: int = 200) -> HttpResponse:
    return render(request, "accounts/notice.html", {"heading": heading, "text": text}, status=status)


def redirect_if_reauthentication_required(request: HttpRequest) -> HttpResponse | None:
    """Return a redirect to reauthentication, or None. Allauth's own would store the POST data and replay it later."""
    if not is_reauthentication_required(request, app="allauth.account"):
        return None
    return redirect(f"{get_adapter().get_reauthentication_methods(request.user)[0]['url']}?next={request.path}")


def allow_external_form_action(view: View) -> View:
    """Drop the CSP directive `form-action`, which would block a form's redirect to a provider or an OAuth client."""
    return csp_override({name: value for name, value in settings.SECURE_CSP.items() if name != "form-action"})(view)
