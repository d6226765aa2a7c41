"""Sign-in, sign-up, password reset and one-time links."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

from allauth.account import views as allauth_views
from allauth.account.adapter import get_adapter
from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import get_next_redirect_url, perform_login
from allauth.core import ratelimit
from allauth.decorators import rate_limit
from allauth.mfa.base.views import AuthenticateView
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from accounts import selectors
from accounts.constants import LinkKind
from accounts.forms import CreateAccountForm, EmailForm, NewPasswordForm
from accounts.services import links
from accounts.views.helpers import View, allow_external_form_action, get_post_data, render_notice
from audinote_common.exceptions import ServiceError

if TYPE_CHECKING:
    from accounts.models import Link, Member


def _sign_in_member(request: HttpRequest, member: Member) -> HttpResponse:
    """Sign in a member who has just chosen their password. Two-step sign-in still applies."""
    get_adapter().logout(request)
    record_authentication(request, member, "password")
    return cast(HttpResponse, perform_login(request, member, redirect_url=get_next_redirect_url(request)))


class SignInView(allauth_views.LoginView):  # type: ignore[misc]
    def get_context_data(self, **kwargs: Any) -> Any:
        extra = {"sign_up_is_open": selectors.is_signup_form_open(), "first_run": not selectors.has_members()}
        return super().get_context_data(**kwargs) | extra


class TwoStepView(AuthenticateView):  # type: ignore[misc]
    def _build_forms(self) -> Any:
        """Build only the code form. Allauth treats a POST without a code as WebAuthn, although that is disabled."""
        self.auth_form = self.form_class(user=self.stage.login.user, data=get_post_data(self.request))
        self.webauthn_form = None
        return self.auth_form


def show_inactive_notice(request: HttpRequest) -> HttpResponse:
    return render_notice(request, _("This account is deactivated"), _("An administrator can let you back in."), 403)


def _create_account(request: HttpRequest, link: Link | None) -> HttpResponse:
    form = CreateAccountForm(get_post_data(request), link.email if link else "")
    if form.is_valid():
        try:
            if link:
                return _sign_in_member(request, links.create_member_from_link(link, **form.cleaned_data))
            return _sign_in_member(request, links.sign_up_member(**form.cleaned_data, verified=False))
        except ServiceError as error:
            form.add_error(None, error.message)
    return render(request, "accounts/create_account.html", {"form": form, "link": link})


def _send_link_mail(request: HttpRequest, form: EmailForm, send: Callable[[str], None]) -> HttpResponse:
    email = form.cleaned_data["email"]
    if rate_limit_response := ratelimit.consume_or_429(request, action="reset_password", key=email):
        return cast(HttpResponse, rate_limit_response)
    send(email)
    return redirect("account_link_sent")


def show_link_sent_notice(request: HttpRequest) -> HttpResponse:
    text = _("If that address can be used here, a link is on its way. It works once. Look in your spam folder too.")
    return render_notice(request, _("Check your mail"), text)


@never_cache
@allow_external_form_action
@rate_limit(action="signup")  # type: ignore[untyped-decorator]
def sign_up(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return redirect("home")
    if not selectors.is_signup_form_open():
        return render_notice(request, _("Sign-up is closed"), _("Ask an administrator to invite you."), 403)
    if not settings.AUDINOTE_SENDS_MAIL:
        return _create_account(request, None)
    form = EmailForm(get_post_data(request))
    if form.is_valid():
        if selectors.can_sign_up(form.cleaned_data["email"], verified=True):
            return _send_link_mail(request, form, links.request_signup_link)
        form.add_error("email", _("Use your address at %(domain)s.") % {"domain": selectors.get_signup_domain()})
    return render(request, "accounts/sign_up.html", {"form": form, "domain": selectors.get_signup_domain()})


@never_cache
def request_reset_link(request: HttpRequest) -> HttpResponse:
    form = EmailForm(get_post_data(request)) if settings.AUDINOTE_SENDS_MAIL else None
    if form and form.is_valid():
        return _send_link_mail(request, form, links.request_password_reset)
    return render(request, "accounts/forgot_password.html", {"form": form})


def _reset_password(request: HttpRequest, link: Link) -> HttpResponse:
    member = selectors.get_member_by_email(link.email)
    form = NewPasswordForm(get_post_data(request), member, ask_current=False)
    # If the address is unverified, someone other than its owner may have created the keys.
    form.initial["revoke_keys"] = not selectors.has_verified_email(member)
    if not form.is_valid():
        return render(request, "accounts/reset_password.html", {"form": form, "link": link})
    data = form.cleaned_data
    member = links.reset_password_from_link(link, data["password"], revoke_keys=data["revoke_keys"])
    messages.success(request, _("Your new password is set."))
    return _sign_in_member(request, member)


@never_cache
@rate_limit(action="reset_password_from_key")  # type: ignore[untyped-decorator]
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Show or submit a one-time link's form. A GET doesn't consume the link, because mail scanners open links."""
    link = selectors.find_link(secret)
    if link and (link.kind != LinkKind.SIGN_UP or selectors.can_sign_up(link.email, verified=True)):
        with suppress(ServiceError):
            return _reset_password(request, link) if link.kind == LinkKind.RESET else _create_account(request, link)
    text = _("It has expired or has been used. Sign in, or ask for a new one.")
    return render_notice(request, _("This link no longer works"), text, 404)


def wrap_provider_view(view: View) -> View:
    """Wrap an allauth provider view so that an unconfigured provider, which has no `SocialApp`, gives 404."""

    @wraps(view)
    def call_view(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            return view(request, **kwargs)
        except ObjectDoesNotExist:
            raise Http404 from None

    return allow_external_form_action(call_view)


def cancel_social_login(request: HttpRequest) -> HttpResponse:
    return redirect("account_password" if request.user.is_authenticated else "account_login")
