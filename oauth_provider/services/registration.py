"""Self-registration of clients: dynamic registration (RFC 7591) and client ID metadata documents (CIMD)."""

import json
import threading
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal

from django.db import IntegrityError, transaction
from django.utils import timezone
from oauth2_provider.cimd import CIMDError, SafeMetadataFetcher
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error, OAuth2Error
from pydantic import BaseModel, ConfigDict, ValidationError

from oauth_provider.constants import MAX_REDIRECT_URI_CHARS, MAX_REDIRECT_URIS, AuthMethod
from oauth_provider.models import Client, RegistrationSource
from oauth_provider.protocol import is_valid_redirect_uri
from oauth_provider.services.clients import create_client, normalize_client_name

MAX_METADATA_URL_CHARS = 255
FETCH_TIMEOUT_SECONDS = 5.0
_fetch_semaphore = threading.BoundedSemaphore(10)


class ClientMetadata(BaseModel):
    """The RFC 7591 fields that this server uses. Other fields are ignored, and URLs in them are never fetched."""

    model_config = ConfigDict(strict=True)

    redirect_uris: list[str]
    client_name: str | None = None
    application_type: Literal["native", "web"] | None = None
    grant_types: list[str] | None = None
    response_types: list[str] | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None


def build_metadata_error(description: str, field: object = None) -> OAuth2Error:
    code = "invalid_redirect_uri" if field == "redirect_uris" else "invalid_client_metadata"
    return CustomOAuth2Error(code, description)


def parse_client_metadata(document: bytes) -> ClientMetadata:
    try:
        return ClientMetadata.model_validate_json(document)
    except ValidationError as error:
        details = error.errors()[0]
        if not details["loc"]:
            raise build_metadata_error("The client metadata must be one JSON object.") from None
        raise build_metadata_error(f"{details['loc'][0]}: {details['msg']}.", details["loc"][0]) from None


def _build_client_fields(metadata: ClientMetadata) -> dict[str, Any]:
    """Validate `metadata` and return the `Client` fields that it determines. Unsupported grant types are ignored."""
    uris = list(dict.fromkeys(metadata.redirect_uris))
    if not 0 < len(uris) <= MAX_REDIRECT_URIS:
        raise build_metadata_error(f"Send 1 to {MAX_REDIRECT_URIS} redirect_uris, not {len(uris)}.", "redirect_uris")
    if not all(is_valid_redirect_uri(uri, native=metadata.application_type != "web") for uri in uris):
        raise build_metadata_error(
            f"Each of redirect_uris must be an HTTPS URL of at most {MAX_REDIRECT_URI_CHARS} characters, with no "
            "wildcard, user or fragment. A native client may also use HTTP on loopback.",
            "redirect_uris",
        )
    grant_types = metadata.grant_types or ["authorization_code", "refresh_token"]
    if "authorization_code" not in grant_types or "code" not in (metadata.response_types or ["code"]):
        raise build_metadata_error("grant_types must include authorization_code, and response_types must include code.")
    return {
        "name": normalize_client_name(metadata.client_name or "") or "Unnamed app",
        "redirect_uris": " ".join(uris),
        "can_refresh": "refresh_token" in grant_types,
    }


def register_client(metadata: ClientMetadata) -> tuple[Client, str]:
    auth_method = metadata.token_endpoint_auth_method or AuthMethod.NONE
    if auth_method not in AuthMethod.values:
        raise build_metadata_error(f"token_endpoint_auth_method must be one of {', '.join(AuthMethod.values)}.")
    return create_client(RegistrationSource.DCR, auth_method, **_build_client_fields(metadata))


def _fetch_document(url: str) -> tuple[dict[str, Any], int]:
    """Return the document at `url` and its cache lifetime in seconds.

    The toolkit's fetcher rejects private addresses, but its timeout is per read. The thread adds a total timeout.
    """
    if not _fetch_semaphore.acquire(blocking=False):
        raise CIMDError
    future: Future[tuple[dict[str, Any], int]] = Future()

    def run_fetch() -> None:
        try:
            future.set_result(SafeMetadataFetcher().fetch(url))
        except Exception as error:
            future.set_exception(error)
        finally:
            _fetch_semaphore.release()

    threading.Thread(target=run_fetch, name="client-metadata", daemon=True).start()
    return future.result(FETCH_TIMEOUT_SECONDS)


def _fetch_client_fields(url: str) -> dict[str, Any]:
    if len(url) > MAX_METADATA_URL_CHARS or not url.isascii() or " " in url:
        raise build_metadata_error(f"client_id must be a URL of at most {MAX_METADATA_URL_CHARS} ASCII characters.")
    try:
        document, max_age = _fetch_document(url)
    except CIMDError, OSError, RecursionError, ValueError:
        # Every cause has the same message, so that a caller can't probe the operator's network.
        raise build_metadata_error("The client's metadata document could not be fetched.") from None
    if document.get("client_id") != url or "client_secret" in document:
        raise build_metadata_error("A metadata document must have its own URL as client_id, and no client_secret.")
    metadata = parse_client_metadata(json.dumps(document).encode())
    auth_method = metadata.token_endpoint_auth_method or AuthMethod.NONE
    if AuthMethod.NONE not in (auth_method, *(metadata.token_endpoint_auth_methods_supported or ())):
        raise build_metadata_error("A client with a metadata document must support the authentication method none.")
    return _build_client_fields(metadata) | {"cimd_expires_at": timezone.now() + timedelta(seconds=max_age)}


def get_or_fetch_client(url: str) -> Client:
    """Return the client whose metadata document is at `url`. Fetch the document if it is not cached."""
    stored = Client.objects.filter(client_id=url, registration_source=RegistrationSource.CIMD)
    if not stored.filter(cimd_expires_at__gt=timezone.now()).exists():
        fields = _fetch_client_fields(url)
        if not stored.update(updated=timezone.now(), **fields):
            # A concurrent request may have created the client.
            with suppress(IntegrityError), transaction.atomic():
                create_client(RegistrationSource.CIMD, AuthMethod.NONE, client_id=url, **fields)
    client: Client = stored.get()
    return client
