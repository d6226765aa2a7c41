"""Authentication by API key or OAuth token in a request's headers. Cookies and query strings are ignored."""

from collections.abc import Iterable

from accounts import rate_limits
from accounts.access import SCOPES, Access
from apikeys.constants import KEY_PREFIX
from apikeys.selectors import authenticate_key
from audinote_common.exceptions import ServiceError
from oauth_provider.constants import ACCESS_TOKEN_PREFIX
from oauth_provider.protocol import find_resource_metadata_url
from oauth_provider.selectors import authenticate_access_token


class InvalidCredentialError(ServiceError):
    def __init__(self) -> None:
        super().__init__("unauthorized", "The credential is unknown, expired or revoked. Get a new one.")


def extract_secret(headers: Iterable[tuple[bytes, bytes]]) -> str:
    """Return the key or token in the ASGI `headers`. Raise `unauthorized` unless there is exactly one."""
    secrets = set()
    for name, value in headers:
        if name == b"authorization":
            scheme, _, token = value.decode("latin-1").strip().partition(" ")
            secrets.add(token.strip() if scheme.lower() == "bearer" else "")
        elif name == b"x-api-key":
            key = value.decode("latin-1").strip()
            secrets.add(key if key.startswith(KEY_PREFIX) else "")
    if len(secrets) > 1:
        raise ServiceError("unauthorized", "The request has two different credentials. Send one.")
    if not any(secrets):
        message = "Sign in with OAuth, or send an API key as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
        raise ServiceError("unauthorized", message)
    return secrets.pop()


def find_access_for_secret(secret: str) -> Access | None:
    """Look up the API key or OAuth access token `secret`. The result is never cached."""
    if not secret.startswith(ACCESS_TOKEN_PREFIX):
        return authenticate_key(secret)
    match = authenticate_access_token(secret)
    return match[0] if match else None


def authenticate_secret(secret: str, client_address: str) -> Access:
    """Return the `Access` of `secret`, and count the request against the rate limits."""
    if (access := find_access_for_secret(secret)) is None:
        rate_limits.enforce_rate_limit("invalid", client_address)
        raise InvalidCredentialError
    rate_limits.enforce_request_limits(access)
    return access


def build_bearer_challenge(error: ServiceError, host: str, path: str) -> str:
    """Return the `WWW-Authenticate` value for a 401, or for an `insufficient_scope` 403."""
    parts = [f'scope="{" ".join(SCOPES)}"']
    if metadata_url := find_resource_metadata_url(host, path):
        parts.insert(0, f'resource_metadata="{metadata_url}"')
    if error.code == "insufficient_scope":
        parts.insert(0, 'error="insufficient_scope"')
    elif isinstance(error, InvalidCredentialError):
        parts.insert(0, 'error="invalid_token"')
    return f"Bearer {', '.join(parts)}"
