"""Clients that an administrator registers for custom GPTs."""

import re

import pytest
from allauth.account.models import EmailAddress

from oauth_provider.models import Client, Connection
from tests.support.clients import build_auth_headers, http
from tests.support.library import snapshot_database
from tests.support.oauth import (
    ALIAS_PREFIX,
    GPT_REDIRECT_URI,
    HttpBrowser,
    OAuthClient,
    get_status_and_error,
    is_access_token_valid,
    parse_inputs,
    parse_redirect,
)

API_PATH = "/api/admin/mcp/clients"
ADMIN_PATH = "/admin/oauth_provider/client/"
NO_PKCE = {"code_challenge": None, "code_challenge_method": None, "resource": None}


@pytest.fixture
def admin_browser(outsider_browser, outsider):
    EmailAddress.objects.update_or_create(user=outsider, email=outsider.email, defaults={"verified": True})
    return outsider_browser


def post_client(browser, **changes):
    return browser.send("POST", API_PATH, json={"name": "My GPT", "redirectUris": [GPT_REDIRECT_URI]} | changes)


def register_gpt(admin_browser, method="client_secret_post", **changes):
    client = post_client(admin_browser, tokenEndpointAuthMethod=method, **changes).json()
    return OAuthClient(
        client["clientId"],
        GPT_REDIRECT_URI,
        client["clientSecret"],
        prefix=ALIAS_PREFIX,
        basic_auth=method.endswith("basic"),
    )


def obtain_code_without_pkce(app, browser):
    page = app.authorize(browser, scope="mcp:read offline_access", **NO_PKCE)
    assert parse_inputs(page, "stay_connected") == {}
    assert "Unverified" not in page.text
    return parse_redirect(browser.submit_consent(page, stay_connected="on"))["code"]


@pytest.mark.parametrize("method", ["client_secret_post", "client_secret_basic"])
def test_actions_client_may_omit_pkce_but_then_gets_no_refresh_token(server, admin_browser, owner_browser, method):
    app = register_gpt(admin_browser, method)
    tokens = app.exchange_code(obtain_code_without_pkce(app, owner_browser), code_verifier=None, resource=None).json()
    assert (tokens["scope"], "refresh_token" in tokens) == ("mcp:read", False)
    response = http.post(
        f"{server}/mcp/actions/get_credits", json={}, headers=build_auth_headers(tokens["access_token"])
    )
    assert response.status_code == 200
    assert is_access_token_valid(app.refresh(app.obtain_tokens(owner_browser)).json())


def test_secret_auth_method_and_state_are_required_without_pkce(admin_browser, owner_browser):
    app = register_gpt(admin_browser)
    code = obtain_code_without_pkce(app, owner_browser)
    assert get_status_and_error(app.exchange_code(code, code_verifier=None, client_secret=None)) == (
        401,
        "invalid_client",
    )
    assert get_status_and_error(app.exchange_code(code)) == (400, "invalid_grant")
    assert parse_redirect(app.authorize(owner_browser, state=None, **NO_PKCE))["error"] == "invalid_request"
    error = parse_redirect(app.authorize(owner_browser, code_challenge_method="plain", state="a b"))
    assert (error["error"], error["state"], "iss" in error) == ("invalid_request", "a b", True)
    assert (
        parse_redirect(owner_browser.submit_consent(app.authorize(owner_browser), "deny"))["error"] == "access_denied"
    )
    assert get_status_and_error(app.exchange_code(app.obtain_code(owner_browser), code_verifier=None)) == (
        400,
        "invalid_request",
    )
    app.basic_auth = True
    assert get_status_and_error(app.exchange_code(app.obtain_code(owner_browser))) == (401, "invalid_client")


def test_consent_page_offers_no_level_above_max_level(admin_browser, owner_browser):
    assert list(parse_inputs(register_gpt(admin_browser).authorize(owner_browser), "level")) == ["read"]
    assert "write" in parse_inputs(
        register_gpt(admin_browser, scopes=["mcp:read", "mcp:write"]).authorize(owner_browser), "level"
    )


def test_only_a_verified_administrator_can_register_an_actions_client(admin_browser, owner_browser, outsider):
    assert [post_client(browser).status_code for browser in (HttpBrowser(), owner_browser)] == [401, 403]
    assert admin_browser.http.post(API_PATH, json={}).status_code == 403
    EmailAddress.objects.filter(user=outsider).update(verified=False)
    assert post_client(admin_browser).status_code == admin_browser.get(f"{ADMIN_PATH}add/").status_code == 403
    assert not Client.objects.exists()


def test_registration_errors_name_the_invalid_field(admin_browser):
    uris = ["https://assistant.example/callback", f"{GPT_REDIRECT_URI}/", GPT_REDIRECT_URI.replace("0a1b2c", "*")]
    uris.append(GPT_REDIRECT_URI.replace("0a1b2c", "REPLACE_WITH_GPT_ID"))
    invalid_cases = [{"redirectUris": [uri]} for uri in uris] + [{"redirectUris": []}, {"name": " "}]
    invalid_cases += [{"scopes": ["mcp:write"]}, {"tokenEndpointAuthMethod": "none"}, {"skip_consent": True}]
    for overrides in invalid_cases:
        response = post_client(admin_browser, **overrides)
        assert (response.status_code, response.json()["error"]["field"]) == (400, *overrides), overrides


def test_admin_site_shows_the_secret_once_and_no_member_data(admin_browser, owner_browser, tokens):
    form = {"name": "Board GPT", "redirect_uris": GPT_REDIRECT_URI, "max_level": 0, "auth_method": "client_secret_post"}
    assert "exactly as the GPT" in admin_browser.get(f"{ADMIN_PATH}add/").text
    assert "errorlist" in admin_browser.post(f"{ADMIN_PATH}add/", **form | {"redirect_uris": "https://a.example/"}).text
    (secret,) = re.findall(r"audcs_\w+", admin_browser.post(f"{ADMIN_PATH}add/", **form).text)
    client, self_registered = Client.objects.order_by("-pk")
    gpt_tokens = OAuthClient(client.client_id, GPT_REDIRECT_URI, secret).obtain_tokens(owner_browser)

    for path in ("", f"{client.pk}/change/", f"{client.pk}/delete/"):
        page = admin_browser.get(ADMIN_PATH + path).text
        assert "Board GPT" in page
        assert not any(word in page for word in (secret, client.client_secret, "Notes Helper", "mina@"))
    assert secret not in repr(snapshot_database())
    assert admin_browser.post(f"{ADMIN_PATH}{client.pk}/change/", **form).status_code == 403
    assert admin_browser.get(f"{ADMIN_PATH}{self_registered.pk}/change/").status_code == 302
    assert admin_browser.get("/admin/oauth_provider/accesstoken/").status_code == 404

    assert admin_browser.post(f"{ADMIN_PATH}{client.pk}/delete/", post="yes").status_code == 302
    assert not is_access_token_valid(gpt_tokens)
    assert is_access_token_valid(tokens)
    assert Connection.objects.count() == 1
