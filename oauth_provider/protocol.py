"""Parsing and validation of OAuth values: origins, resources, parameters, scopes and redirect URIs."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from django.conf import settings
from django.http import QueryDict
from django.utils.translation import gettext as _
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error, InvalidRequestError

from accounts.access import Level
from oauth_provider.constants import MAX_REDIRECT_URI_CHARS

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
MCP_PATH = "/mcp"
# An alias of the same resource, because some clients require `resource` to equal the URL that they connect to.
SSE_PATH = "/mcp/sse"
_RESOURCE_PATTERN = re.compile(r"(?P<origin>[a-zA-Z]+://[^/?#@]+)/mcp(/sse)?/?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}

# The redirect URI patterns are strict, so that a browser can't parse another host than the consent page shows.
CURSOR_REDIRECT_URI = "cursor://anysphere.cursor-mcp/oauth/callback"
_PORT_AND_PATH = r"(?::(?P<port>[0-9]{1,5}))?(?P<path>[/?][\w\-.~%!$&'()+,;=:@/?]*)?"
_HTTPS_PATTERN = re.compile(rf"https://[a-zA-Z0-9][\w.-]*{_PORT_AND_PATH}", re.ASCII)
_LOOPBACK_PATTERN = re.compile(rf"http://(?P<host>localhost|127\.0\.0\.1|\[::1\]){_PORT_AND_PATH}", re.ASCII)
_ACTIONS_PATTERN = re.compile(r"https://(chatgpt\.com|chat\.openai\.com)/aip/g-[\w-]{1,200}/oauth/callback", re.ASCII)


def _normalize_origin(origin: str) -> str:
    origin = origin.lower()
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition(":")[0], ""))


def resolve_origin(host: str) -> str:
    """Return the origin of the Host header `host` if it is one of this server's, and otherwise AUDINOTE_URL."""
    origin = _normalize_origin(f"{urlsplit(settings.AUDINOTE_URL).scheme}://{host}")
    return origin if origin in settings.AUDINOTE_OWN_ORIGINS else str(settings.AUDINOTE_URL)


def get_token_audience() -> str:
    """Return the canonical resource URL, to which every code and token is bound."""
    return f"{settings.AUDINOTE_URL}{MCP_PATH}"


def find_resource_metadata_url(host: str, path: str) -> str | None:
    """Return the `resource_metadata` URL for a challenge at `path`, or None if `path` doesn't accept tokens."""
    if not f"{path}/".startswith(f"{MCP_PATH}/"):
        return None
    resource = SSE_PATH if path.rstrip("/") in (SSE_PATH, "/mcp/messages") else MCP_PATH
    return f"{resolve_origin(host)}{RESOURCE_METADATA_PATH}{resource}"


def parse_parameters(query: QueryDict, names: Iterable[str]) -> dict[str, str]:
    """Return the non-empty parameters among `names`. oauthlib would turn any other into a request attribute."""
    parameters = {}
    for name in names:
        values = [value for value in query.getlist(name) if value]
        if len(values) > 1 or not all(map(str.isprintable, values)):
            raise InvalidRequestError(f"Send {name} once, with no control characters.")
        if values:
            parameters[name] = values[0]
    return parameters


def validate_resources(query: QueryDict) -> None:
    """Raise `invalid_target` if a `resource` parameter is not this server's MCP endpoint. It may be omitted."""
    for resource in filter(None, query.getlist("resource")):
        match = _RESOURCE_PATTERN.fullmatch(resource)
        if not match or _normalize_origin(match["origin"]) not in settings.AUDINOTE_OWN_ORIGINS:
            raise CustomOAuth2Error("invalid_target", f"resource must be {get_token_audience()}.")


def parse_requested_level(scope: str, default: Level) -> Level:
    """Return the highest level in `scope`. Unknown scopes are ignored, because clients send other servers' too."""
    names = scope.split()
    return max((level for level in Level if level.scope in names), default=default)


def _match_uri(pattern: re.Pattern[str], uri: str) -> re.Match[str] | None:
    match = pattern.fullmatch(uri) if len(uri) <= MAX_REDIRECT_URI_CHARS else None
    return match if match and 0 < int(match["port"] or 1) < 2**16 else None


def _parse_loopback_uri(uri: str) -> tuple[str, str] | None:
    """Return the host and the path with its query, or None if `uri` is not a loopback URI."""
    match = _match_uri(_LOOPBACK_PATTERN, uri)
    return (match["host"], match["path"] or "/") if match else None


def _is_native_redirect_uri(uri: str) -> bool:
    return uri == CURSOR_REDIRECT_URI or _parse_loopback_uri(uri) is not None


def is_valid_redirect_uri(uri: str, *, native: bool) -> bool:
    return _match_uri(_HTTPS_PATTERN, uri) is not None or (native and _is_native_redirect_uri(uri))


def is_actions_redirect_uri(uri: str) -> bool:
    return _ACTIONS_PATTERN.fullmatch(uri) is not None and "REPLACE_WITH" not in uri


def is_registered_redirect_uri(uri: str, registered_uris: Iterable[str]) -> bool:
    """Compare exactly, except for a loopback port, which a native client chooses at run time."""
    loopback = _parse_loopback_uri(uri)
    return any(uri == other or (loopback and loopback == _parse_loopback_uri(other)) for other in registered_uris)


def format_redirect_recipient(uri: str) -> str:
    """Name the receiver of a code sent to `uri`. A client can't forge this, unlike its `client_name`."""
    return _("A program on your device") if _is_native_redirect_uri(uri) else str(urlsplit(uri).hostname)
