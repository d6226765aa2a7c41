"""Dynamic client registration."""

import json
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.conf import settings
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st
from oauth2_provider import models as toolkit

from accounts.ids import compute_digest
from oauth_provider import protocol
from oauth_provider.models import Client
from oauth_provider.services import clients
from oauth_provider.tasks import purge_expired_oauth_data
from tests.support.clients import http
from tests.support.oauth import (
    ALIAS_PREFIX,
    OAUTH_PREFIX,
    REDIRECT_URI,
    OAuthClient,
    get_status_and_error,
    is_access_token_valid,
    post_registration,
)


def test_every_toolkit_model_is_swapped():
    assert list(apps.get_app_config("oauth2_provider").get_models()) == []
    assert toolkit.get_application_model() is Client


def test_redirect_uris_that_could_leak_a_code_are_rejected():
    for uri in (
        "http://assistant.example/callback",
        "http://localhost.assistant.example/callback",
        "http://localhost@assistant.example/",
        "https://*.assistant.example/callback",
        "https://assistant.example/*",
        "https://assistant.example/callback#here",
        "https://user@assistant.example/callback",
        "https://assistant.example\\@other.example/",
        "https://assistant.example/a https://other.example/",
        "https://assistant.example/callback\n",
        "https://assistant.example:99999/callback",
        "https://аssistant.example/callback",
        "https://assistant.example/" + "a" * 1000,
        "javascript:alert(1)",
        "cursor://other/oauth/callback",
        "/callback",
        "",
    ):
        assert get_status_and_error(post_registration(redirect_uris=[REDIRECT_URI, uri])) == (
            400,
            "invalid_redirect_uri",
        ), uri
    response = post_registration(redirect_uris=["http://localhost:5000/callback"], application_type="web")
    assert get_status_and_error(response) == (400, "invalid_redirect_uri")
    assert not Client.objects.exists()


def test_invalid_metadata_returns_400(server):
    for metadata in (
        {"grant_types": ["client_credentials"]},
        {"grant_types": "authorization_code"},
        {"response_types": ["token"]},
        {"token_endpoint_auth_method": "private_key_jwt"},
        {"client_name": 7},
        {"application_type": "toaster"},
    ):
        assert get_status_and_error(post_registration(**metadata)) == (400, "invalid_client_metadata"), metadata
    for uris in ([], None, REDIRECT_URI, [1], [f"{REDIRECT_URI}{n}" for n in range(11)]):
        assert get_status_and_error(post_registration(redirect_uris=uris)) == (400, "invalid_redirect_uri")
    lone_surrogate = json.dumps({"redirect_uris": [REDIRECT_URI], "client_name": "\ud800"}).encode()
    for body in (b"", b"[]", b"{", b"\xff", b"[" * 10_000, lone_surrogate):
        assert get_status_and_error(http.post(f"{server}{OAUTH_PREFIX}/register", content=body)) == (
            400,
            "invalid_client_metadata",
        )
    assert post_registration(client_name="n" * 17_000).status_code == 413


def test_client_name_is_optional_and_normalized():
    names = {None: "Unnamed app", " A\u202e\0pp\n2 ": "App 2", "n" * 500: "n" * 99 + "…"}
    assert {name: post_registration(client_name=name).json()["client_name"] for name in names} == names


def test_registration_metadata_cannot_grant_privileges(owner_browser):
    claims = {"skip_consent": True, "skip_authorization": True, "registration_source": "manual", "client_id": "mine"}
    grants = ["authorization_code", "client_credentials", "password"]
    registered = post_registration(
        ALIAS_PREFIX, grant_types=grants, token_endpoint_auth_method="client_secret_post", **claims
    ).json()
    app = OAuthClient(registered["client_id"], secret=registered["client_secret"])
    assert (registered["grant_types"], app.client_id != "mine") == (["authorization_code"], True)
    assert "Unverified" in app.authorize(owner_browser).text
    without_pkce = app.authorize(owner_browser, code_challenge=None, code_challenge_method=None)
    assert without_pkce.status_code == 400
    assert "invalid_request: Send a code_challenge" in without_pkce.text
    assert "refresh_token" not in app.obtain_tokens(owner_browser, stay_connected="on")


@pytest.mark.parametrize("method", ["client_secret_post", "client_secret_basic"])
def test_client_secret_is_stored_as_a_digest_and_required(owner_browser, method):
    app = OAuthClient.register(token_endpoint_auth_method=method)
    code, secret = app.obtain_code(owner_browser), app.secret
    assert Client.objects.get().client_secret == compute_digest(secret)
    for app.secret in (None, "wrong", compute_digest(secret)):
        assert get_status_and_error(app.exchange_code(code)) == (401, "invalid_client")
    app.secret = secret
    assert is_access_token_valid(app.exchange_code(code).json())


def backdate_clients(**age):
    Client.objects.update(updated=timezone.now() - timedelta(**age))


def test_only_clients_that_nobody_approved_are_evicted(app, owner_browser, tokens):
    OAuthClient.register()
    app.post("revoke", token=tokens["access_token"])
    backdate_clients(days=400)
    fresh = OAuthClient.register()
    purge_expired_oauth_data()
    assert set(Client.objects.values_list("client_id", flat=True)) == {app.client_id, fresh.client_id}
    assert is_access_token_valid(app.obtain_tokens(owner_browser))


def test_unapproved_client_count_is_limited(monkeypatch, tokens):
    monkeypatch.setattr(clients, "MAX_UNAPPROVED_CLIENTS", 2)
    responses = [post_registration() for _ in range(3)]
    assert [response.status_code for response in responses] == [201, 201, 429]
    assert responses[-1].headers["retry-after"]
    backdate_clients(hours=2)
    assert post_registration().status_code == 201
    assert is_access_token_valid(tokens)


def test_registration_is_rate_limited_per_ip_address(rate_limits, monkeypatch):
    monkeypatch.setitem(settings.AUDINOTE_RATES, "register", "2/hour")
    assert [post_registration(prefix).status_code for prefix in (OAUTH_PREFIX, ALIAS_PREFIX, ALIAS_PREFIX)] == [
        201,
        201,
        429,
    ]


URI_FRAGMENTS = [
    "http://",
    "https://",
    "localhost",
    "127.0.0.1",
    "[::1]",
    "a.example",
    ":80",
    ":0",
    "/",
    "/cb",
    *"@#?\\.* \n",
]
generated_uris = st.builds(
    str.__add__, st.sampled_from(URI_FRAGMENTS[:2]), st.lists(st.sampled_from(URI_FRAGMENTS), max_size=5).map("".join)
)


@given(generated_uris)
def test_accepted_redirect_uris_are_https_or_loopback_and_only_the_port_may_vary(uri):
    if protocol.is_valid_redirect_uri(uri, native=True):
        url = urlsplit(uri)
        assert url.scheme == "https" or url.hostname in ("localhost", "127.0.0.1", "::1")
        assert (url.username, url.fragment, uri.split()) == (None, "", [uri])
    if protocol.is_registered_redirect_uri(uri, ["http://localhost:9/cb"]):
        assert uri in ("http://localhost/cb", "http://localhost:80/cb")
