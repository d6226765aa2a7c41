"""The oauthlib server of the token and revocation endpoints. Locks and writes are in `services.tokens`."""

import logging
import re
from typing import Any

from django.utils.crypto import constant_time_compare
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.common import Request
from oauthlib.oauth2 import WebApplicationServer
from oauthlib.oauth2.rfc6749.errors import InvalidGrantError

from accounts.ids import compute_digest
from oauth_provider.constants import AuthMethod
from oauth_provider.models import Client
from oauth_provider.selectors import find_authorization_code, find_client, find_refresh_token
from oauth_provider.services import tokens

# oauthlib's debug messages contain codes and tokens.
logging.getLogger("oauthlib").setLevel(logging.WARNING)

_VERIFIER_PATTERN = re.compile(r"[\w.~-]{43,128}", re.ASCII)


class TokenRequestValidator(OAuth2Validator):  # type: ignore[misc]
    def _load_application(self, client_id: str | None, request: Request) -> Client | None:
        """Load only stored clients, so that an anonymous request never fetches a metadata document."""
        request.client = client = find_client(client_id or "")
        return client

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        # Some public clients use Basic authentication with an empty password.
        return constant_time_compare(provided_secret and compute_digest(provided_secret), stored_secret)

    def authenticate_client(self, request: Request) -> bool:
        uses_basic = self._extract_basic_auth(request)
        if not (self._authenticate_basic_auth if uses_basic else self._authenticate_request_body)(request):
            return False
        client = request.client
        if client.is_actions and client.auth_method != (AuthMethod.BASIC if uses_basic else AuthMethod.POST):
            return False
        return request.client_id in (None, client.client_id)

    def is_pkce_required(self, client_id: str, request: Request) -> bool:
        return not request.client.is_actions

    def validate_code(self, client_id: str, code: str, client: Client, request: Request) -> bool:
        request.stored_code = stored = find_authorization_code(code)
        if stored is None or stored.application_id != client.pk:
            return False
        # A code_verifier for a code that has no code_challenge indicates a PKCE downgrade (RFC 9700, 4.8).
        verifier = request.code_verifier
        return verifier is None or bool(stored.code_challenge and _VERIFIER_PATTERN.fullmatch(verifier))

    def get_code_challenge(self, code: str, request: Request) -> str | None:
        return request.stored_code.code_challenge or None

    def get_code_challenge_method(self, code: str, request: Request) -> str:
        return "S256"

    def confirm_redirect_uri(
        self, client_id: str, code: str, redirect_uri: str, client: Client, request: Request
    ) -> bool:
        if redirect_uri != request.stored_code.redirect_uri:
            raise InvalidGrantError("redirect_uri differs from the one that the member approved.")
        return True

    def invalidate_authorization_code(self, client_id: str, code: str, request: Request) -> None:
        """Do nothing: `redeem_code` marks the code as spent in the transaction that issues the tokens."""

    def validate_refresh_token(self, refresh_token: str, client: Client, request: Request) -> bool:
        request.stored_refresh_token = stored = find_refresh_token(refresh_token)
        return stored is not None and stored.application_id == client.pk

    def get_original_scopes(self, refresh_token: str, request: Request) -> list[str]:
        """Return a placeholder: `rotate_refresh_token` reads the scopes while it holds the connection's lock."""
        return []

    def is_within_original_scope(self, request_scopes: list[str], refresh_token: str, request: Request) -> bool:
        """Accept any scopes: clients repeat their original request, and `issue_tokens` caps it at the grant."""
        return True

    def save_bearer_token(self, token: dict[str, Any], request: Request) -> None:
        if request.grant_type == "refresh_token":
            issued = tokens.rotate_refresh_token(request.stored_refresh_token, request.scope or "")
        else:
            issued = tokens.redeem_code(request.stored_code)
        if issued is None:
            raise InvalidGrantError(f"The {request.grant_type} is expired, already used or revoked. Connect again.")
        token.clear()
        token.update(issued)

    def revoke_token(self, token: str, token_type_hint: str | None, request: Request) -> None:
        tokens.revoke_connection_by_token(request.client, token)


token_server = WebApplicationServer(TokenRequestValidator())
