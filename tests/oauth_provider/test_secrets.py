"""No token, code, key or client secret is ever stored or logged."""

import logging
import re

from django.conf import settings
from django.contrib.sessions.models import Session

from audinote_common.db.write_buffer import flush_write_buffers
from tests.support.clients import http, post_tool_call
from tests.support.library import snapshot_database
from tests.support.oauth import ALIAS_PREFIX, GPT_REDIRECT_URI, OAUTH_PREFIX, HttpBrowser, OAuthClient

PASSWORD = "a long fictional passphrase"


def use_every_kind_of_secret(admin):
    """Create each type of secret, send it in valid and invalid requests, and return the random part of each."""
    gpt = admin.send("POST", "/api/admin/mcp/clients", json={"name": "GPT", "redirectUris": [GPT_REDIRECT_URI]}).json()
    key = admin.send("POST", "/api/keys", json={}).json()["secret"]
    secrets = [key, *re.findall(r"aud_\w{43}", admin.post("/account/api", level="read", folder_scope="all").text)]
    registered = OAuthClient.register(token_endpoint_auth_method="client_secret_basic")
    for client in (registered, OAuthClient(gpt["clientId"], GPT_REDIRECT_URI, gpt["clientSecret"])):
        code = client.obtain_code(admin)
        assert client.exchange_code(code, code_verifier="v" * 43).status_code == 400
        initial_tokens = client.exchange_code(code).json()
        refreshed_tokens = client.refresh(initial_tokens).json()
        secrets += [client.secret, client.verifier, code]
        secrets += [
            pair[kind] for pair in (initial_tokens, refreshed_tokens) for kind in ("access_token", "refresh_token")
        ]
    for secret in secrets:
        post_tool_call(admin.url, secret, "get_credits")
        http.post(f"{admin.url}{OAUTH_PREFIX}/token", params={"code": secret}, data={"client_secret": secret})
    assert len(set(secrets)) == 16
    return [secret[-30:] for secret in secrets]


def test_no_secret_is_in_the_database_or_the_debug_log(outsider_browser, caplog):
    caplog.set_level(logging.DEBUG)
    secrets = use_every_kind_of_secret(outsider_browser)
    flush_write_buffers()
    stored = repr([snapshot_database(), [session.get_decoded() for session in Session.objects.all()]])
    # caplog also captures the test's own HTTP client, and the access log that the server disables.
    ignored_loggers = ("httpx", "httpcore", "uvicorn.access")
    records = [record for record in caplog.records if not record.name.startswith(ignored_loggers)]
    logged = "\n".join(map(logging.Formatter().format, records))
    assert "token_checksum" in stored
    assert "get_credits" in logged
    assert [secret for secret in secrets if secret in stored + logged] == []


def sign_in_over_http(url):
    browser = HttpBrowser(url=url)
    cookies = browser.post("/account/login/", login="mina@example.com", password=PASSWORD).cookies
    browser.csrf_token = cookies[settings.CSRF_COOKIE_NAME]
    browser.http.headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
    return browser


def test_no_secret_is_in_an_installations_files_and_disabling_mcp_disables_oauth(install, settings):
    install.run_command("member", "add", "mina@example.com", "--admin", "--password-stdin", stdin=PASSWORD)
    settings.AUDINOTE_URL = url = install.start_server()
    browser = sign_in_over_http(url)
    secrets = use_every_kind_of_secret(browser)
    install.stop_processes()
    file_contents = b"".join(
        path.read_bytes() for path in (install.log_path, *install.home.rglob("*")) if path.is_file()
    )
    assert b"Notes Helper" in file_contents
    assert "get_credits" in install.log_path.read_text()
    assert [secret for secret in secrets if secret.encode() in file_contents] == []

    install.start_server(port=install.port, MCP_ENABLED="false")
    oauth_paths = ["/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server"]
    oauth_paths += [
        f"{OAUTH_PREFIX}/authorize",
        f"{OAUTH_PREFIX}/token",
        f"{ALIAS_PREFIX}/register",
        "/api/admin/mcp/clients",
    ]
    assert {browser.send(method, path).status_code for path in oauth_paths for method in ("GET", "POST")} == {404}
    assert browser.get("/account/api").status_code == 200
