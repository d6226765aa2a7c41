"""Requests modelled on well-known clients' source code and bug reports. The clients themselves are not run."""

from typing import NamedTuple

import pytest

from mcp_gateway.tools import TOOLS
from tests.support.clients import build_auth_headers, http, post_rpc, post_tool_call
from tests.support.oauth import ALL_SCOPES, OAuthClient, is_access_token_valid, parse_redirect

CODE_AND_REFRESH = {"grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"]}
CURSOR_URIS = [
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "http://localhost:8787/callback",
]
VS_CODE_URIS = ["https://vscode.dev/redirect", "http://127.0.0.1/", "http://127.0.0.1:33418/"]
DEVICE_GRANT = {"grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"]}


class ClientProfile(NamedTuple):
    redirect_uris: list[str]
    metadata: dict = {}
    redirect_uri: str | None = None
    scope: str | None = ALL_SCOPES
    resource: str = "/mcp"
    refresh_overrides: dict = {}


CLIENT_PROFILES = {
    "claude.ai": ClientProfile(["https://claude.ai/api/mcp/auth_callback"]),
    "claude.ai with a secret": ClientProfile(
        ["https://claude.ai/api/mcp/auth_callback"], {"token_endpoint_auth_method": "client_secret_post"}
    ),
    "claude code": ClientProfile(["http://localhost:51234/callback"], redirect_uri="http://localhost:60111/callback"),
    "claude code, native": ClientProfile(["http://localhost:51234/callback"], {"application_type": "native"}),
    "chatgpt": ClientProfile(
        ["https://chatgpt.com/connector_platform_oauth_redirect"], scope=f"{ALL_SCOPES} offline_access"
    ),
    **{f"cursor at {uri.partition(':')[0]}": ClientProfile(CURSOR_URIS, redirect_uri=uri) for uri in CURSOR_URIS},
    "vs code": ClientProfile(VS_CODE_URIS, DEVICE_GRANT | {"application_type": "native"}, "http://127.0.0.1:59656/"),
    "vs code on sse": ClientProfile(
        VS_CODE_URIS, DEVICE_GRANT | {"client_uri": "https://code.visualstudio.com"}, resource="/mcp/sse"
    ),
    "opencode": ClientProfile(["http://127.0.0.1:19876/mcp/oauth/callback"]),
    "codex": ClientProfile(["http://127.0.0.1:43117/callback/Zm9v-YmFy_1"], refresh_overrides={"resource": None}),
    "gemini cli": ClientProfile(
        ["http://localhost:7777/oauth/callback"],
        {"scope": f"{ALL_SCOPES} offline_access"},
        scope=f"{ALL_SCOPES} offline_access",
        refresh_overrides={"scope": f"{ALL_SCOPES} offline_access"},
    ),
    "gemini cli, no scope": ClientProfile(
        ["http://localhost:7777/oauth/callback"], {"scope": ""}, scope="", refresh_overrides={"scope": ""}
    ),
    "mcp-remote": ClientProfile(
        ["http://localhost:3334/oauth/callback"], {"scope": "openid email profile"}, scope="openid email profile"
    ),
    "inspector": ClientProfile(
        ["http://localhost:6274/oauth/callback", "http://localhost:6274/oauth/callback/debug"], scope=None
    ),
}


@pytest.mark.parametrize("name", CLIENT_PROFILES)
def test_known_client_can_connect_call_a_tool_and_refresh(server, owner_browser, name):
    profile = CLIENT_PROFILES[name]
    metadata = {"client_name": name, "redirect_uris": profile.redirect_uris, "token_endpoint_auth_method": "none"}
    app = OAuthClient.register(**metadata | CODE_AND_REFRESH | profile.metadata)
    app.redirect_uri = profile.redirect_uri or app.redirect_uri
    app.resource = http.get(f"{server}/.well-known/oauth-protected-resource{profile.resource}").json()["resource"]
    assert app.resource == server + profile.resource

    response = owner_browser.submit_consent(app.authorize(owner_browser, scope=profile.scope))
    assert response.headers["location"].startswith(f"{app.redirect_uri}?")
    assert parse_redirect(response)["iss"] == server
    first = app.exchange_code(parse_redirect(response)["code"]).json()
    second = app.refresh(first, **profile.refresh_overrides).json()
    assert first["scope"] == second["scope"] == "mcp:read offline_access"
    # A client that refreshes early may have a request in flight with the old token.
    assert is_access_token_valid(first)
    assert not post_tool_call(server, second["access_token"], "get_credits").json()["result"].get("isError")


def test_a_client_that_accepts_only_json_may_probe_first(server, tokens):
    assert post_rpc(server, None, "server/discover", headers={"Accept": "application/json"}).status_code == 401
    response = post_rpc(server, tokens["access_token"], "tools/list", headers={"Accept": "application/json"})
    assert response.json()["result"]["tools"]
    trailing_slash = http.post(f"{server}/mcp/", json={}, headers=build_auth_headers(tokens["access_token"]))
    assert trailing_slash.status_code // 100 != 3


def test_prefixed_tool_names_fit_the_length_limit_of_cursor():
    assert max(len(f"audinote:{name}") for name in TOOLS) <= 60
