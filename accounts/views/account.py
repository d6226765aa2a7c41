"""The signed-in member's pages: profile, password, linked providers and browser sessions."""

import re
from typing import cast

from allauth.account.adapter import get_adapter
from allauth.account.decorators import reauthentication_required
from allauth.account.utils import get_next_redirect_url
from allauth.core import ratelimit
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from accounts import credits, selectors
from accounts.forms import NewPasswordForm, ProfileForm
from accounts.services import members
from accounts.views import helpers
from accounts.views.helpers import get_post_data, get_signed_in_member

# Display name to regex. A User-Agent also names the browsers that it is compatible with, so the first match wins.
BROWSERS = {"Edge": "Edg", "Opera": "OPR/", "Firefox": "Firefox|FxiOS", "Chrome": "Chrome|CriOS", "Safari": "Safari"}
PLATFORMS = {name: name for name in ("iPhone", "iPad", "Android", "Windows")}
PLATFORMS |= {"Mac": "Macintosh", "ChromeOS": "CrOS", "Linux": "Linux"}


def _format_user_agent(user_agent: str) -> str:
    browser, system = (
        next((name for name, pattern in patterns.items() if re.search(pattern, user_agent)), "")
        for patterns in (BROWSERS, PLATFORMS)
    )
    if browser and system:
        return _("%(browser)s on %(system)s") % {"browser": browser, "system": system}
    return browser or system or _("Unknown browser")


@login_required
def edit_profile(request: HttpRequest) -> HttpResponse:
    member = get_signed_in_member(request)
    initial = {name: getattr(member, name) for name in ProfileForm.base_fields}
    form = ProfileForm(get_post_data(request), initial=initial)
    if form.is_valid():
        members.update_profile(member, **form.cleaned_data)
        messages.success(request, _("Profile saved."))
        return redirect("account")
    return render(request, "accounts/profile.html", {"form": form, "balance": credits.get_balance(member.pk)})


@helpers.allow_external_form_action
@login_required
def edit_password(request: HttpRequest) -> HttpResponse:
    member = get_signed_in_member(request)
    if rate_limit_response := ratelimit.consume_or_429(request, action="change_password"):
        return cast(HttpResponse, rate_limit_response)
    form = NewPasswordForm(get_post_data(request), member, ask_current=member.has_usable_password())
    if not form.is_valid():
        providers = selectors.list_provider_accounts(request)
        return render(request, "accounts/password.html", {"form": form, "providers": providers})
    reauthentication = None if member.has_usable_password() else helpers.redirect_if_reauthentication_required(request)
    if reauthentication:
        return reauthentication
    old_key, data = request.session.session_key, form.cleaned_data
    members.change_password(member, data["password"], revoke_keys=data["revoke_keys"], current_session_key=old_key)
    update_session_auth_hash(request, member)
    members.update_session_key(old_key, request.session.session_key)
    messages.success(request, _("Password saved. Your other logins and your connected apps are signed out."))
    return redirect("account_password")


@login_required
def show_sign_in_again(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/sign_in_again.html", {"next": get_next_redirect_url(request) or "/"})


@login_required
def list_sessions(request: HttpRequest) -> HttpResponse:
    sessions = members.purge_and_list_sessions(get_signed_in_member(request))
    rows = [(_format_user_agent(session.user_agent), session) for session in sessions]
    return render(request, "accounts/sessions.html", {"rows": rows})


@require_POST
@login_required
def delete_session(request: HttpRequest, pk: int) -> HttpResponse:
    get_object_or_404(selectors.filter_sessions(get_signed_in_member(request)), pk=pk).end()
    messages.success(request, _("That login has ended."))
    return redirect("usersessions_list")


@require_POST
@login_required
def sign_out_everywhere(request: HttpRequest) -> HttpResponse:
    members.sign_out_everywhere(get_signed_in_member(request))
    get_adapter().logout(request)
    messages.success(request, _("You are signed out everywhere, and your connected apps are disconnected."))
    return redirect("account_login")


@require_POST
@login_required
@reauthentication_required(app="allauth.socialaccount")  # type: ignore[untyped-decorator]
def unlink_social_account(request: HttpRequest, pk: int) -> HttpResponse:
    usable_ids = {account.pk for _provider, group in selectors.list_provider_accounts(request) for account in group}
    account = get_object_or_404(selectors.filter_social_accounts(request.user), pk=pk)
    # Unlink only if another provider or a password remains for signing in.
    if usable_ids - {pk} or get_signed_in_member(request).has_usable_password():
        members.delete_social_account(account)
        messages.success(request, _("That account is unlinked."))
    else:
        messages.error(request, _("This is your only way to sign in. Set a password first."))
    return redirect("account_password")
