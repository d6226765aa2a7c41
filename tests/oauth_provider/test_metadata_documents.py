"""Client ID metadata documents. DNS and HTTPS are stubbed, so no request leaves the process."""

import io
import json
import socket
import threading
from types import SimpleNamespace

import pytest
import urllib3
from django.utils import timezone
from oauth2_provider import cimd

from oauth_provider.models import Client
from oauth_provider.services import registration
from tests.support.clients import http
from tests.support.oauth import REDIRECT_URI, HttpBrowser, OAuthClient, get_status_and_error, is_access_token_valid

DOCUMENT_URL = "https://assistant.example/oauth/client.json"
DOCUMENT = {"client_id": DOCUMENT_URL, "client_name": "Helper", "redirect_uris": [REDIRECT_URI]}
GRANT_TYPES = ["authorization_code", "refresh_token"]


class FakeNetwork:
    """Replaces the DNS resolver and the connection pool that the toolkit's fetcher uses."""

    def __init__(self):
        self.body, self.status, self.ip_address = DOCUMENT, 200, "1.2.3.4"
        self.lookup_count = self.fetch_count = 0
        self.response_allowed = threading.Event()
        self.response_allowed.set()

    def getaddrinfo(self, host, port, proto):
        self.lookup_count += 1
        return [(None, None, None, None, (self.ip_address, port))]

    def urlopen(self, method, path, **options):
        self.fetch_count += 1
        self.response_allowed.wait()
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        headers = {"Content-Type": "application/json"}
        return urllib3.HTTPResponse(io.BytesIO(body), headers, self.status, preload_content=False)

    def close(self):
        pass


@pytest.fixture(autouse=True)
def network(settings, monkeypatch):
    settings.AUDINOTE_CLIENT_METADATA = True
    network = FakeNetwork()
    resolver = SimpleNamespace(
        getaddrinfo=network.getaddrinfo, gaierror=socket.gaierror, IPPROTO_TCP=socket.IPPROTO_TCP
    )
    monkeypatch.setattr(cimd, "socket", resolver)
    monkeypatch.setattr(cimd, "ssl", SimpleNamespace(create_default_context=object))
    monkeypatch.setattr(urllib3, "HTTPSConnectionPool", lambda **options: network)
    yield network
    network.response_allowed.set()


@pytest.fixture
def app():
    return OAuthClient(DOCUMENT_URL)


KNOWN_DOCUMENTS = {
    "claude": {"grant_types": [*GRANT_TYPES, "urn:ietf:params:oauth:grant-type:jwt-bearer"]},
    "chatgpt": {
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "jwks_uri": "https://assistant.example/jwks.json",
    },
    "vs code": {
        "grant_types": [*GRANT_TYPES, "urn:ietf:params:oauth:grant-type:device_code"],
        "application_type": "native",
        "redirect_uris": ["http://127.0.0.1:33418/", REDIRECT_URI],
    },
}


@pytest.mark.parametrize("name", KNOWN_DOCUMENTS)
def test_metadata_documents_of_known_clients_are_accepted(network, app, owner_browser, name):
    network.body = DOCUMENT | KNOWN_DOCUMENTS[name]
    assert "Unverified" in app.authorize(owner_browser).text
    assert is_access_token_valid(app.refresh(app.obtain_tokens(owner_browser)).json())
    assert network.fetch_count == 1


def test_a_document_is_fetched_again_only_for_a_member_and_once_it_has_expired(network, app, owner_browser):
    assert app.authorize(HttpBrowser()).headers["location"].startswith("/account/")
    assert (
        get_status_and_error(app.exchange_code("code"))
        == get_status_and_error(app.post("revoke", token="t"))
        == (401, "invalid_client")
    )
    assert network.lookup_count == 0
    tokens = app.obtain_tokens(owner_browser)
    Client.objects.update(cimd_expires_at=timezone.now())
    network.body = DOCUMENT | {"redirect_uris": ["https://assistant.example/new"]}
    assert (app.refresh(tokens).status_code, network.fetch_count) == (200, 1)
    assert (app.authorize(owner_browser).status_code, network.fetch_count) == (400, 2)


def test_disabling_client_metadata_disables_stored_clients(server, network, app, owner_browser, tokens, settings):
    metadata_url = f"{server}/.well-known/oauth-authorization-server"
    page = app.authorize(owner_browser)
    assert is_access_token_valid(tokens)
    assert http.get(metadata_url).json()["client_id_metadata_document_supported"] is True
    settings.AUDINOTE_CLIENT_METADATA = False
    assert not is_access_token_valid(tokens)
    assert get_status_and_error(app.refresh(tokens)) == (401, "invalid_client")
    assert {
        app.authorize(owner_browser).status_code,
        owner_browser.submit_consent(page).status_code,
        OAuthClient(f"{DOCUMENT_URL}2").authorize(owner_browser).status_code,
    } == {400}
    assert network.lookup_count == 1


def test_invalid_documents_are_rejected(network, app, owner_browser):
    invalid_cases = [
        {"client_id": f"{DOCUMENT_URL}2"},
        {"client_secret": "s"},
        {"token_endpoint_auth_method": "private_key_jwt"},
    ]
    invalid_cases += [{"redirect_uris": [REDIRECT_URI, "http://assistant.example/"]}, {"grant_types": ["implicit"]}]
    invalid_cases += [{"client_name": "\ud800"}, {"padding": "p" * 20_000}]
    for network.body in [*(DOCUMENT | overrides for overrides in invalid_cases), [], b"\xff", b"[" * 15_000]:
        assert app.authorize(owner_browser).status_code == 400
    network.body, network.status = DOCUMENT, 302
    assert app.authorize(owner_browser).status_code == 400
    assert not Client.objects.exists()


def test_private_and_malformed_addresses_are_not_contacted(network, app, owner_browser):
    for url in ("https://[bad/a", "https://a.example:99999/a", "https://u@a.example/a", f"{DOCUMENT_URL}{'a' * 300}"):
        assert OAuthClient(url).authorize(owner_browser).status_code == 400
    for network.ip_address in ("127.0.0.1", "10.0.0.1", "::ffff:192.168.0.1"):
        assert app.authorize(owner_browser).status_code == 400
    assert network.fetch_count == 0


def test_fetch_from_an_unresponsive_host_times_out(network, app, owner_browser, monkeypatch):
    monkeypatch.setattr(registration, "FETCH_TIMEOUT_SECONDS", 0.05)
    network.response_allowed.clear()
    assert "could not be fetched" in app.authorize(owner_browser).text
