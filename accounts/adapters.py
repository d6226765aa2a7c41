"""Adapters that customize allauth's sign-in flows."""

import time
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core import context
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.usersessions.models import UserSession
from django.conf import settings
from django.http import HttpRequest
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import get_language_from_request
from django.utils.translation import gettext_lazy as _
from requests import RequestException

from accounts.models import Member
from accounts.services import links, members
from accounts.views.helpers import render_notice
from audinote_common.exceptions import ServiceError

SIGNED_IN_AT_SESSION_KEY = "signed_in_at"


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    error_messages = DefaultAccountAdapter.error_messages | {
        "email_password_mismatch": _("That email address and password don't match an account."),
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        """Return False, because `accounts.services` creates every member."""
        return False

    def is_ajax(self, request: HttpRequest) -> bool:
        return False

    def is_safe_url(self, url: str) -> bool:
        return url_has_allowed_host_and_scheme(url, {context.request.get_host()}, context.request.is_secure())

    def login(self, request: HttpRequest, user: Member) -> None:
        super().login(request, user)
        request.session[SIGNED_IN_AT_SESSION_KEY] = time.time()
        browser_timezone = request.COOKIES.get("audinote_timezone", "")
        members.apply_browser_preferences(user, browser_timezone, get_language_from_request(request))

    def logout(self, request: HttpRequest) -> None:
        UserSession.objects.filter(session_key=request.session.session_key).delete()
        super().logout(request)

    def is_reauthentication_required(self, *, app: str, **kwargs: Any) -> bool:
        """Return False shortly after a sign-in."""
        elapsed_seconds: float = time.time() - context.request.session.get(SIGNED_IN_AT_SESSION_KEY, 0)
        return elapsed_seconds > settings.ACCOUNT_REAUTHENTICATION_TIMEOUT

    def get_reauthentication_methods(self, user: Member) -> list[dict[str, Any]]:
        """Offer a new sign-in to a member who has neither a password nor an authenticator."""
        fallback = {"id": "again", "description": _("Sign in again"), "url": reverse("account_sign_in_again")}
        return super().get_reauthentication_methods(user) or [fallback]


class SocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def populate_user(self, request: HttpRequest, sociallogin: Any, data: dict[str, Any]) -> Any:
        name = data.get("name") or f"{data.get('first_name') or ''} {data.get('last_name') or ''}"
        sociallogin.user.name = " ".join(str(name).replace("\0", "").split())[:200]
        return sociallogin.user

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        if sociallogin.is_existing or sociallogin.state.get("process") == "connect":
            return
        try:
            member = links.get_or_create_social_member(sociallogin.email_addresses, sociallogin.user.name)
        except ServiceError as error:
            raise ImmediateHttpResponse(render_notice(request, _("Can't sign you in"), error.message, 403)) from None
        sociallogin.connect(request, member)

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Exception | None = None, **kwargs: Any
    ) -> None:
        """Answer 502 instead of allauth's 401 when the provider is unreachable."""
        if isinstance(exception, RequestException):
            raise ImmediateHttpResponse(render(request, "socialaccount/authentication_error.html", status=502))

    def get_connect_redirect_url(self, request: HttpRequest, socialaccount: Any) -> str:
        return reverse("account_password")
