"""An OAuth client and a member's browser, both implemented as plain HTTP clients of the test server."""

import base64
import hashlib
import html
import re
import secrets
from urllib.parse import parse_qsl, urlsplit

import httpx2
from django.conf import settings
from django.test import Client

from tests.support.clients import create_http_client, http, post_rpc

ALL_SCOPES = "mcp:read mcp:append mcp:write"
REDIRECT_URI = "https://assistant.example/callback"
GPT_REDIRECT_URI = "https://chatgpt.com/aip/g-0a1b2c/oauth/callback"
OAUTH_PREFIX = "/api/auth/oauth2"
ALIAS_PREFIX = "/mcp/oauth"


def drop_none_values(values):
    return {name: value for name, value in values.items() if value is not None}


def parse_query(url):
    return dict(parse_qsl(urlsplit(url).query))


def parse_redirect(response):
    assert response.status_code == 302, response.text
    return parse_query(response.headers["location"])


def get_status_and_error(response):
    return response.status_code, response.json().get("error")


def parse_inputs(page, name):
    """Return `{value: checked}` for the inputs called `name` in the HTML response `page`."""
    tags = re.findall(rf'<input[^>]* name="{name}"[^>]*>', page.text)
    return {html.unescape((re.findall(r'value="([^"]*)"', tag) or ["on"])[0]): " checked" in tag for tag in tags}


def is_access_token_valid(tokens):
    status = post_rpc(settings.AUDINOTE_URL, tokens["access_token"]).status_code
    assert status in (200, 401)
    return status == 200


class HttpBrowser:
    """An HTTP client with a CSRF token, and with the session cookie of `member` if given."""

    def __init__(self, member=None, url=None):
        self.member, self.url = member, url or settings.AUDINOTE_URL
        self.csrf_token = "c" * 32
        cookies = {settings.CSRF_COOKIE_NAME: self.csrf_token}
        if member:
            client = Client()
            client.force_login(member)
            self.session_key = client.cookies[settings.SESSION_COOKIE_NAME].value
            cookies[settings.SESSION_COOKIE_NAME] = self.session_key
        self.cookie_header = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
        self.http = create_http_client(
            base_url=self.url, headers=self.cookie_header, limits=httpx2.Limits(max_keepalive_connections=0)
        )
        self.get = self.http.get

    def send(self, method, path, **options):
        return self.http.request(method, path, headers={"X-CSRFToken": self.csrf_token}, **options)

    def post(self, path, **form):
        return self.send("POST", path, data=drop_none_values(form))

    def submit_consent(self, page, decision="allow", **choices):
        """Submit the form of the consent `page` with its initial values, overridden by `choices`."""
        assert page.status_code == 200, page.text
        form = {
            name: [value for value, checked in parse_inputs(page, name).items() if checked]
            for name in ("level", "folder_scope", "folders", "stay_connected")
        }
        (signed_request,) = parse_inputs(page, "request")
        return self.post(
            f"{OAUTH_PREFIX}/consent", **form | {"request": signed_request, "decision": decision} | choices
        )


def post_registration(prefix=OAUTH_PREFIX, **metadata):
    defaults = {"client_name": "Notes Helper", "redirect_uris": [REDIRECT_URI]}
    return http.post(f"{settings.AUDINOTE_URL}{prefix}/register", json=defaults | metadata)


class OAuthClient:
    """A client of the authorization code flow. A parameter that is overridden with None is omitted."""

    def __init__(self, client_id, redirect_uri=REDIRECT_URI, secret=None, *, prefix=OAUTH_PREFIX, basic_auth=False):
        self.client_id, self.redirect_uri, self.secret = client_id, redirect_uri, secret
        self.prefix, self.basic_auth = prefix, basic_auth
        self.verifier = secrets.token_urlsafe(48)
        self.resource = f"{settings.AUDINOTE_URL}/mcp"

    @classmethod
    def register(cls, prefix=OAUTH_PREFIX, **metadata):
        response = post_registration(prefix, **metadata)
        assert response.status_code == 201, response.text
        client = response.json()
        basic_auth = client["token_endpoint_auth_method"] == "client_secret_basic"
        return cls(
            client["client_id"],
            client["redirect_uris"][0],
            client.get("client_secret"),
            prefix=prefix,
            basic_auth=basic_auth,
        )

    def build_parameters(self, **overrides):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        defaults = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": self.redirect_uri,
            "state": "xyz",
            "scope": ALL_SCOPES,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "resource": self.resource,
        }
        return drop_none_values(defaults | overrides)

    def authorize(self, browser, **overrides):
        return browser.get(f"{self.prefix}/authorize", params=self.build_parameters(**overrides))

    def obtain_code(self, browser, **choices):
        return parse_redirect(browser.submit_consent(self.authorize(browser), **choices))["code"]

    def post(self, endpoint, **form):
        credentials = {} if self.basic_auth else {"client_id": self.client_id, "client_secret": self.secret}
        auth = (self.client_id, self.secret or "") if self.basic_auth else None
        return http.post(
            f"{settings.AUDINOTE_URL}{self.prefix}/{endpoint}", data=drop_none_values(credentials | form), auth=auth
        )

    def exchange_code(self, code, /, **overrides):
        defaults = {
            "code": code,
            "redirect_uri": self.redirect_uri,
            "code_verifier": self.verifier,
            "resource": self.resource,
        }
        return self.post("token", **{"grant_type": "authorization_code"} | defaults | overrides)

    def obtain_tokens(self, browser, **choices):
        response = self.exchange_code(self.obtain_code(browser, **choices))
        assert response.status_code == 200, response.text
        return response.json()

    def refresh(self, tokens, **overrides):
        defaults = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"], "resource": self.resource}
        return self.post("token", **defaults | overrides)
