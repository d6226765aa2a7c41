"""Server and resource metadata, bearer challenges and CORS."""

import re
from importlib import reload

import pytest

from audinote_common.exceptions import ServiceError
from mcp_gateway.authentication import build_bearer_challenge
from oauth_provider import urls
from tests.support.clients import http, post_rpc
from tests.support.oauth import (
    ALIAS_PREFIX,
    ALL_SCOPES,
    OAUTH_PREFIX,
    HttpBrowser,
    is_access_token_valid,
    parse_redirect,
)

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
SERVER_METADATA = "/.well-known/oauth-authorization-server"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_401_leads_to_a_working_token_under_either_loopback_name(server, owner, app, host):
    origin = server.replace("localhost", host)
    header = post_rpc(origin, None).headers["www-authenticate"]
    resource = http.get(re.search(r'resource_metadata="([^"]+)"', header)[1]).json()
    assert f'scope="{ALL_SCOPES}"' in header
    assert (resource["resource"], resource["authorization_servers"]) == (f"{origin}/mcp", [origin])
    assert resource["scopes_supported"] == ALL_SCOPES.split()
    metadata = http.get(origin + SERVER_METADATA).json()
    assert (metadata["issuer"], metadata["token_endpoint"]) == (origin, f"{origin}{OAUTH_PREFIX}/token")

    app.resource, browser = resource["resource"], HttpBrowser(owner, origin)
    query = parse_redirect(browser.submit_consent(app.authorize(browser)))
    tokens = app.exchange_code(query["code"]).json()
    assert query["iss"] == origin
    assert post_rpc(origin, tokens["access_token"]).status_code == 200
    assert is_access_token_valid(tokens)


def test_metadata_lists_exactly_the_supported_features(server):
    metadata = http.get(server + SERVER_METADATA).json()
    assert metadata["grant_types_supported"] == ["authorization_code", "refresh_token"]
    assert metadata["code_challenge_methods_supported"] == ["S256"]
    assert "none" in metadata["token_endpoint_auth_methods_supported"]
    assert metadata["scopes_supported"] == [*ALL_SCOPES.split(), "offline_access"]
    assert metadata["authorization_response_iss_parameter_supported"] is True
    assert metadata["client_id_metadata_document_supported"] is False
    assert http.get(f"{server}{SERVER_METADATA}/api/auth").json() == metadata
    assert http.get(server + RESOURCE_METADATA).json() == http.get(f"{server}{RESOURCE_METADATA}/mcp").json()
    assert http.get(f"{server}{RESOURCE_METADATA}/mcp/sse").json()["resource"] == f"{server}/mcp/sse"


def test_bearer_challenge_links_to_the_resource_metadata_of_its_transport(server):
    error, host = ServiceError("unauthorized", ""), server.removeprefix("http://")
    resource_by_path = {"/mcp": "/mcp", "/mcp/": "/mcp", "/mcp/actions/get_credits": "/mcp"}
    for path, resource in (resource_by_path | {"/mcp/sse": "/mcp/sse", "/mcp/messages": "/mcp/sse"}).items():
        assert f'resource_metadata="{server}{RESOURCE_METADATA}{resource}"' in build_bearer_challenge(error, host, path)
    assert "resource_metadata" not in build_bearer_challenge(error, host, "/api/meetings")
    assert 'error="invalid_token"' in post_rpc(server, "audat_unknown").headers["www-authenticate"]
    assert "error=" not in post_rpc(server, None).headers["www-authenticate"]


def test_foreign_host_header_is_never_echoed(server, settings):
    assert http.get(server + SERVER_METADATA, headers={"Host": "localhost:1"}).json()["issuer"] == server
    assert http.get(server + SERVER_METADATA, headers={"Host": "other.example"}).status_code == 400
    assert "other.example" not in build_bearer_challenge(ServiceError("unauthorized", ""), "other.example", "/mcp")
    settings.AUDINOTE_URL = "https://notes.example"
    settings.AUDINOTE_OWN_ORIGINS = [settings.AUDINOTE_URL]
    assert http.get(server + SERVER_METADATA).json()["issuer"] == "https://notes.example"


def test_toolkit_routes_are_not_mounted(server):
    toolkit_paths = ["introspect/", "device-authorization/", "applications/", "authorized_tokens/"]
    unknown_paths = ["/.well-known/openid-configuration", f"{RESOURCE_METADATA}/other", f"{SERVER_METADATA}/mcp"]
    for path in [
        *unknown_paths,
        *(f"{prefix}/{name}" for prefix in ("/o", OAUTH_PREFIX, ALIAS_PREFIX) for name in toolkit_paths),
    ]:
        assert http.get(server + path).status_code == 404, path


def test_public_endpoints_allow_any_origin_without_credentials(server):
    cors_headers = {"Origin": "https://inspector.example", "Access-Control-Request-Method": "POST"}
    for path in (
        RESOURCE_METADATA,
        SERVER_METADATA,
        f"{OAUTH_PREFIX}/register",
        f"{ALIAS_PREFIX}/token",
        f"{OAUTH_PREFIX}/revoke",
    ):
        preflight = http.options(server + path, headers=cors_headers)
        assert preflight.status_code == 204
        for response in (preflight, http.post(server + path, headers=cors_headers)):
            assert response.headers["access-control-allow-origin"] == "*"
            assert response.headers["cache-control"] == "no-store"
            assert "access-control-allow-credentials" not in response.headers
    assert (
        "access-control-allow-origin" not in http.get(f"{server}{OAUTH_PREFIX}/authorize", headers=cors_headers).headers
    )


def test_disabling_mcp_removes_every_oauth_route(settings):
    settings.MCP_ENABLED = False
    try:
        assert reload(urls).urlpatterns == []
    finally:
        settings.MCP_ENABLED = True
        reload(urls)
