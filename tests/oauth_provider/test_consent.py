"""The authorization endpoint and the consent page."""

import re
import time
from datetime import timedelta

import pytest
from django.conf import settings
from django.core.signing import b62_encode

from accounts.models import Member
from audinote_common.exceptions import ServiceError
from benchmarks.fixtures import create_connection
from meetings.models import Folder
from oauth_provider.models import Client, Connection
from oauth_provider.selectors import filter_active_connections
from oauth_provider.services import authorization
from oauth_provider.services.connections import ConsentChoices
from tests.support.clients import post_tool_call
from tests.support.concurrency import run_concurrently
from tests.support.library import add_meeting
from tests.support.oauth import (
    ALIAS_PREFIX,
    OAUTH_PREFIX,
    REDIRECT_URI,
    HttpBrowser,
    OAuthClient,
    is_access_token_valid,
    parse_inputs,
    parse_query,
    parse_redirect,
)


def get_error_code(page):
    assert (page.status_code, page.headers.get("location")) == (400, None)
    return re.search(r'lang="en">(\w+): ', page.text)[1]


def test_consent_page_identifies_the_client_and_cannot_be_framed(owner_browser):
    page = OAuthClient.register(ALIAS_PREFIX, client_name="<b>Helper</b>").authorize(owner_browser)
    for text in ("&lt;b&gt;Helper", "Unverified", REDIRECT_URI, "mina@example.com", "never overwrites"):
        assert text in page.text
    assert "<b>Helper" not in page.text
    assert parse_inputs(page, "level") == {"read": True, "append": False, "write": False}
    assert parse_inputs(page, "stay_connected") == {"on": True}
    assert page.headers["x-frame-options"] == "DENY"
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert "form-action" not in page.headers["content-security-policy"]
    assert "no-store" in page.headers["cache-control"]


def test_consent_page_offers_levels_up_to_the_requested_scope(app, owner_browser):
    level_counts = {None: 1, "": 1, "openid profile": 1, "mcp:read": 1, "mcp:read mcp:append": 2, "mcp:write": 3}
    assert {
        scope: len(parse_inputs(app.authorize(owner_browser, scope=scope), "level")) for scope in level_counts
    } == level_counts


def test_token_has_the_selected_level_and_folder_scope(server, app, owner_browser, owner, connect):
    inside = add_meeting(owner, "Inside", folder="Clients/Acme")
    add_meeting(owner, "Outside", folder="Board"), add_meeting(owner, "Private", folder="Clients", private=True)
    tokens = app.obtain_tokens(owner_browser, level="append", folder_scope="folders", folders=inside.folder.parent_id)
    assert tokens["scope"] == "mcp:read mcp:append offline_access"
    assert [row["title"] for row in connect(tokens["access_token"]).call("list_meetings")["meetings"]] == ["Inside"]
    response = post_tool_call(server, tokens["access_token"], "request_summary", meeting_id=inside.pk)
    assert response.status_code == 403
    assert 'error="insufficient_scope", resource_metadata=' in response.headers["www-authenticate"]


def test_inconsistent_folder_scope_is_a_form_error(app, owner_browser, owner, outsider):
    own_folder_id, foreign_folder_id = (add_meeting(member, folder="Board").folder_id for member in (owner, outsider))
    for choices in (
        {"folder_scope": "folders"},
        {"folders": own_folder_id},
        {"folder_scope": "folders", "folders": foreign_folder_id},
        {"folder_scope": None},
    ):
        response = owner_browser.submit_consent(app.authorize(owner_browser), **choices)
        assert (response.status_code, "errorlist" in response.text) == (400, True)
    assert not Connection.objects.exists()


def test_consent_page_is_never_skipped(app, owner_browser, tokens):
    for extra in ({}, {"approval_prompt": "auto"}, {"skip_consent": "true"}, {"prompt": "consent"}):
        assert app.authorize(owner_browser, **extra).status_code == 200
    assert get_error_code(app.authorize(owner_browser, prompt="none")) == "consent_required"


def test_consent_form_cannot_override_scope_or_redirect_uri(app, owner_browser, outsider_browser):
    page = app.authorize(owner_browser, scope="mcp:read")
    (signed_request,) = parse_inputs(page, "request")
    assert owner_browser.submit_consent(page, level="write").status_code == 400
    assert owner_browser.submit_consent(page, request=signed_request[:-1]).status_code == 400
    assert outsider_browser.submit_consent(page).status_code == HttpBrowser().submit_consent(page).status_code == 400
    assert (
        owner_browser.http.post(
            f"{OAUTH_PREFIX}/consent", data={"request": signed_request, "decision": "allow"}
        ).status_code
        == 403
    )
    assert not Connection.objects.exists()
    overrides = {"redirect_uri": "https://other.example/", "scope": "mcp:write"}
    assert owner_browser.submit_consent(page, "deny", **overrides).headers["location"].startswith(f"{REDIRECT_URI}?")
    assert owner_browser.submit_consent(page, **overrides).headers["location"].startswith(f"{REDIRECT_URI}?")
    assert Connection.objects.get().scopes == "mcp:read"


@pytest.mark.parametrize(("minutes", "status"), [(9, 302), (11, 400)])
def test_signed_request_expires_after_ten_minutes(app, owner_browser, monkeypatch, minutes, status):
    opened_at = time.time() - timedelta(minutes=minutes).total_seconds()
    with monkeypatch.context() as patch:
        patch.setattr("django.core.signing.TimestampSigner.timestamp", lambda _: b62_encode(int(opened_at)))
        page = app.authorize(owner_browser)
    assert owner_browser.submit_consent(page).status_code == status


def test_every_redirect_includes_state_and_issuer(server, owner_browser):
    app, state = OAuthClient.register(redirect_uris=[f"{REDIRECT_URI}?team=a%20b"]), "a b&c=é+"
    denied = owner_browser.submit_consent(app.authorize(owner_browser, state=state), "deny")
    assert not Connection.objects.exists()
    allowed = owner_browser.submit_consent(app.authorize(owner_browser, state=state))
    for error, url in {"access_denied": denied.headers["location"], None: allowed.headers["location"]}.items():
        query = parse_query(url)
        assert url.startswith(f"{REDIRECT_URI}?team=a%20b&")
        assert (query.get("error"), query["state"], query["iss"]) == (error, state, server)


INVALID_REQUESTS = [
    ("invalid_request", {"code_challenge": None, "code_challenge_method": None}),
    ("invalid_request", {"code_challenge_method": "plain"}),
    ("invalid_request", {"code_challenge_method": None}),
    ("invalid_request", {"code_challenge": "a" * 500}),
    ("invalid_request", {"response_type": None}),
    ("invalid_request", {"scope": ["mcp:read", "mcp:write"]}),
    ("unsupported_response_type", {"response_type": "code token"}),
    ("invalid_target", {"resource": "https://other.example/mcp"}),
    ("invalid_target", {"resource": "http://[bad"}),
    ("invalid_target", {"resource": "http://localhost:99999/mcp"}),
]


def test_an_invalid_request_shows_the_error_page_and_never_redirects(app, owner_browser, outsider_browser):
    # An approval covers neither other members nor the client's other redirect URIs.
    app.obtain_tokens(outsider_browser)
    for error, overrides in INVALID_REQUESTS:
        assert get_error_code(app.authorize(owner_browser, **overrides)) == error, overrides


def test_anonymous_request_redirects_to_sign_in_and_never_to_the_client(app):
    anonymous_browser = HttpBrowser()
    assert {app.authorize(anonymous_browser, **overrides).status_code for _, overrides in INVALID_REQUESTS} == {400}
    location = app.authorize(anonymous_browser, prompt="none").headers["location"]
    assert location.startswith("/account/")
    assert parse_query(parse_query(location)["next"]) == app.build_parameters(prompt="none")


def test_unregistered_redirect_uri_or_client_shows_the_error_page(owner_browser):
    app = OAuthClient.register(redirect_uris=[REDIRECT_URI, "http://localhost:1234/callback"])
    unregistered_uris = [
        f"{REDIRECT_URI}/",
        f"{REDIRECT_URI}?a=b",
        REDIRECT_URI.upper(),
        "https://assistant.example:444/callback",
        None,
    ]
    unregistered_uris += [
        "http://127.0.0.1:1234/callback",
        "http://localhost:99999/callback",
        "http://localhost:1234/other",
    ]
    invalid_cases = [{"client_id": "unknown"}, {"client_id": "a\0"}, {"client_id": None}, {"state": "s" * 5000}]
    for overrides in [*invalid_cases, *({"redirect_uri": uri} for uri in unregistered_uris)]:
        page = app.authorize(owner_browser, **overrides)
        assert (page.status_code, "This authorization request is invalid" in page.text) == (400, True), overrides


def test_reapproval_prefills_the_folder_scope_and_changed_permissions_invalidate_tokens(app, owner_browser, owner):
    folder_id = add_meeting(owner, folder="Clients").folder_id
    first = app.obtain_tokens(owner_browser, level="write", folder_scope="folders", folders=folder_id)
    page = app.authorize(owner_browser)
    assert (parse_inputs(page, "folder_scope")["folders"], parse_inputs(page, "folders")) == (True, {folder_id: True})
    second_device = app.obtain_tokens(owner_browser, level="write")
    assert is_access_token_valid(first)
    unredeemed_code = app.obtain_code(owner_browser, level="write")
    wider = app.obtain_tokens(owner_browser, folder_scope="all", folders=None)
    assert [is_access_token_valid(tokens) for tokens in (first, second_device, wider)] == [False, False, True]
    assert app.refresh(first).status_code == app.exchange_code(unredeemed_code).status_code == 400
    assert is_access_token_valid(wider)
    assert Connection.objects.count() == 1


def test_folder_scope_with_deleted_folders_is_not_prefilled_as_all_meetings(app, owner_browser, owner):
    app.obtain_tokens(owner_browser, folder_scope="folders", folders=Folder.objects.create(owner=owner, name="Gone").pk)
    Folder.objects.all().delete()
    assert parse_inputs(app.authorize(owner_browser), "folder_scope") == {"all": False, "folders": True}
    assert "Nothing" in owner_browser.get("/account/connections").text


def test_consent_page_offers_to_replace_a_connection_at_the_limit(app, owner_browser, owner, outsider):
    (oldest, oldest_tokens), *_ = [create_connection(owner) for _ in range(20)]
    foreign, foreign_tokens = create_connection(outsider)
    page = app.authorize(owner_browser)
    assert len(parse_inputs(page, "replacing")) == 20
    assert (
        owner_browser.submit_consent(page).status_code
        == owner_browser.submit_consent(page, replacing=foreign.pk).status_code
        == 400
    )
    assert parse_redirect(owner_browser.submit_consent(page, "deny", replacing=oldest.pk))["error"] == "access_denied"
    assert is_access_token_valid(oldest_tokens)
    assert is_access_token_valid(app.obtain_tokens(owner_browser, replacing=oldest.pk))
    assert not is_access_token_valid(oldest_tokens)
    assert is_access_token_valid(foreign_tokens)
    assert filter_active_connections(owner).count() == 20
    assert parse_inputs(app.authorize(owner_browser), "replacing") == {}


def test_concurrent_approvals_cannot_exceed_the_connection_limit(owner_browser, owner):
    for _ in range(19):
        create_connection(owner)
    pages = [OAuthClient.register().authorize(owner_browser) for _ in range(4)]
    responses = run_concurrently(*(lambda page=page: owner_browser.submit_consent(page) for page in pages))
    assert sorted(response.status_code for response in responses) == [302, 400, 400, 400]


def test_approval_is_rejected_after_a_concurrent_password_change(app, owner):
    Member.objects.update(password="changed")
    auth_request = authorization.AuthorizationRequest(app.client_id, REDIRECT_URI, "", "")
    with pytest.raises(ServiceError, match="password has changed"):
        authorization.approve_request(owner, Client.objects.get(), auth_request, ConsentChoices())


def test_authorize_and_consent_endpoints_are_rate_limited(app, owner_browser, rate_limits, monkeypatch):
    monkeypatch.setitem(settings.AUDINOTE_RATES, "authorize", "1/minute")
    monkeypatch.setitem(settings.AUDINOTE_RATES, "consent", "1/minute")
    page = app.authorize(owner_browser)
    assert owner_browser.submit_consent(page, "deny").status_code == 302
    for limited in (app.authorize(owner_browser), owner_browser.submit_consent(page)):
        assert (limited.status_code, int(limited.headers["retry-after"]) > 0) == (429, True)
