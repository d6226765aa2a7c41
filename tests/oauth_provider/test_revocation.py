"""Revocation and expiry of connections, and credentials that must not authenticate."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone

from accounts.models import Member
from accounts.services import links, members
from audinote_common.db.write_buffer import flush_write_buffers
from oauth_provider.models import AccessToken, Connection
from tests.support.clients import build_auth_headers, http, post_rpc
from tests.support.library import add_key
from tests.support.oauth import HttpBrowser, OAuthClient, get_status_and_error, is_access_token_valid

OLD_PASSWORD, NEW_PASSWORD = "an old fictional passphrase", "a new fictional passphrase"


@pytest.fixture
def owner_browser(owner):
    owner.set_password(OLD_PASSWORD)
    owner.save()
    return HttpBrowser(owner)


def backdate_connections(browser, **days):
    """Set each named field of the member's connections to that many days ago."""
    timestamps = {field: timezone.now() - timedelta(days=count) for field, count in days.items()}
    Connection.objects.filter(member=browser.member).update(**timestamps)


def post_disconnect(browser):
    browser.post(f"/account/connections/{Connection.objects.get(member=browser.member).pk}/disconnect")


def deactivate_and_reactivate(browser):
    members.deactivate_member(browser.member)
    members.activate_member(browser.member)


REVOCATIONS = {
    "disconnect": post_disconnect,
    "password change": lambda browser: browser.post(
        "/account/password/", current=OLD_PASSWORD, password=NEW_PASSWORD, again=NEW_PASSWORD
    ),
    "password reset": lambda browser: HttpBrowser().post(
        links.issue_reset_link(browser.member).url, password=NEW_PASSWORD, again=NEW_PASSWORD
    ),
    "sign out everywhere": lambda browser: browser.post("/account/logins/end/"),
    "deactivation": deactivate_and_reactivate,
    "deactivation without the service": lambda browser: Member.objects.filter(pk=browser.member.pk).update(
        is_active=False
    ),
    "erasure": lambda browser: members.erase_member(browser.member),
    "30 days unused": lambda browser: backdate_connections(browser, approved_at=100, last_used_at=30),
    "12 months": lambda browser: backdate_connections(browser, approved_at=365, last_used_at=0),
}


@pytest.mark.parametrize("cause", REVOCATIONS)
def test_revocation_invalidates_the_codes_and_tokens_of_only_that_member(
    app, owner_browser, outsider_browser, tokens, cause
):
    outsider_tokens, code = app.obtain_tokens(outsider_browser), app.obtain_code(owner_browser)
    assert is_access_token_valid(tokens)
    flush_write_buffers()
    REVOCATIONS[cause](owner_browser)
    assert not is_access_token_valid(tokens)
    assert get_status_and_error(app.refresh(tokens)) == (400, "invalid_grant")
    assert get_status_and_error(app.exchange_code(code)) == (400, "invalid_grant")
    assert is_access_token_valid(outsider_tokens)
    assert is_access_token_valid(app.refresh(outsider_tokens).json())


def test_connection_in_use_stays_active_for_twelve_months(app, owner_browser, tokens):
    backdate_connections(owner_browser, approved_at=364, last_used_at=29)
    assert is_access_token_valid(app.refresh(tokens).json())
    flush_write_buffers()
    assert Connection.objects.get().last_used_at > timezone.now() - timedelta(days=1)


def test_unused_connection_expires_after_thirty_days(owner_browser, tokens):
    backdate_connections(owner_browser, approved_at=30)
    assert not is_access_token_valid(tokens)
    assert "No assistant is connected" in owner_browser.get("/account/connections").text


def test_reconnecting_does_not_restore_revoked_tokens(app, owner_browser, tokens):
    post_disconnect(owner_browser)
    assert is_access_token_valid(app.obtain_tokens(owner_browser))
    assert not is_access_token_valid(tokens)
    assert app.refresh(tokens).status_code == 400


SESSION_TERMINATIONS = {
    "signing out": lambda browser: browser.post("/account/logout/"),
    "expiry": lambda browser: Session.objects.filter(pk=browser.session_key).update(expire_date=timezone.now()),
}


@pytest.mark.parametrize("cause", SESSION_TERMINATIONS)
def test_connection_without_offline_access_expires_with_the_approving_session(
    app, owner, owner_browser, outsider_browser, cause
):
    offline_tokens = OAuthClient.register().obtain_tokens(owner_browser)
    session_tokens, outsider_tokens = (
        app.obtain_tokens(browser, stay_connected=None) for browser in (owner_browser, outsider_browser)
    )
    assert (session_tokens["scope"], "refresh_token" in session_tokens) == ("mcp:read", False)
    SESSION_TERMINATIONS[cause](HttpBrowser(owner))
    assert is_access_token_valid(session_tokens)
    SESSION_TERMINATIONS[cause](owner_browser)
    assert not is_access_token_valid(session_tokens)
    assert is_access_token_valid(offline_tokens)
    assert is_access_token_valid(outsider_tokens)


@pytest.mark.parametrize(
    ("method", "path"), [("POST", "/mcp"), ("GET", "/mcp/sse"), ("POST", "/mcp/actions/get_credits")]
)
def test_cookies_query_parameters_and_wrong_secret_types_do_not_authenticate(
    server, app, owner, owner_browser, tokens, method, path
):
    key, token = add_key(owner), tokens["access_token"]
    request_options = [
        {"headers": owner_browser.cookie_header | {"X-CSRFToken": owner_browser.csrf_token}},
        {"params": {"key": key, "api_key": key, "apiKey": key, "token": key}},
        {"params": {"access_token": token}},
        {"headers": {"X-API-Key": token}},
        {"headers": build_auth_headers(token) | {"X-API-Key": key}},
        {"headers": build_auth_headers(tokens["refresh_token"])},
        {"headers": build_auth_headers(app.obtain_code(owner_browser))},
        {"headers": build_auth_headers(AccessToken.objects.get().token_checksum)},
    ]
    for options in request_options:
        response = http.request(method, server + path, json={}, **options)
        assert response.status_code == 401, options
        assert "resource_metadata" in response.headers["www-authenticate"]
    assert post_rpc(server, token).status_code == post_rpc(server, key).status_code == 200


def test_access_token_is_accepted_only_by_mcp_routes(server, tokens):
    headers = build_auth_headers(tokens["access_token"])
    assert http.get(f"{server}/api/keys", headers=headers).status_code == 401
    assert http.get(f"{server}/account/connections", headers=headers).status_code == 302
