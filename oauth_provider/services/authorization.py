"""Validation, signing and approval of authorization requests."""

import re
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from urllib.parse import quote, urlencode

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.http import QueryDict
from django.utils.translation import gettext as _
from oauthlib.oauth2.rfc6749 import errors

from accounts.access import Level
from accounts.models import Member
from accounts.services.members import lock_member
from audinote_common.exceptions import ServiceError
from oauth_provider import protocol
from oauth_provider.models import Client
from oauth_provider.selectors import find_client
from oauth_provider.services import registration
from oauth_provider.services.connections import ConsentChoices, approve_connection, revoke_connections
from oauth_provider.services.tokens import issue_code

CONSENT_TIMEOUT = timedelta(minutes=10)
_CHALLENGE_PATTERN = re.compile(r"[\w-]{43}", re.ASCII)


@dataclass(frozen=True)
class AuthorizationRequest:
    """The validated parameters, which the consent form carries in a signed field."""

    client_id: str
    redirect_uri: str
    state: str
    issuer: str
    challenge: str = ""
    max_level: int = Level.READ
    may_refresh: bool = False

    def build_redirect_url(self, **parameters: str) -> str:
        """Append `parameters`, `state` and `iss` to `redirect_uri`, without re-encoding its own query."""
        parameters |= {"state": self.state, "iss": self.issuer}
        query = urlencode({name: value for name, value in parameters.items() if value}, quote_via=quote)
        return f"{self.redirect_uri}{'&' if '?' in self.redirect_uri else '?'}{query}"

    def build_error_url(self, error: errors.OAuth2Error) -> str:
        return self.build_redirect_url(error=error.error, error_description=error.description)

    def sign(self, member: Member) -> str:
        return signing.dumps(asdict(self), salt=_build_salt(member))


def _build_salt(member: Member) -> str:
    return f"oauth_provider.consent:{member.pk}"


def unsign_request(signed_request: str, member: Member) -> AuthorizationRequest:
    try:
        return AuthorizationRequest(**signing.loads(signed_request, salt=_build_salt(member), max_age=CONSENT_TIMEOUT))
    except signing.BadSignature:
        message = "The consent page is valid for ten minutes, and only for the account that opened it."
        raise errors.InvalidRequestError(message) from None


def is_metadata_url(client_id: str) -> bool:
    return bool(settings.AUDINOTE_CLIENT_METADATA) and client_id.startswith("https://")


def get_client(client_id: str) -> Client:
    if (client := find_client(client_id)) is None:
        raise errors.InvalidClientIdError("client_id is not registered on this server.")
    return client


def identify_client(query: QueryDict, issuer: str) -> tuple[Client, AuthorizationRequest]:
    """Validate `client_id` and `redirect_uri`. An error from this function must not be sent to the redirect URI."""
    parameters = protocol.parse_parameters(query, ("client_id", "redirect_uri", "state"))
    client_id = parameters.get("client_id", "")
    client = registration.get_or_fetch_client(client_id) if is_metadata_url(client_id) else get_client(client_id)
    redirect_uri = parameters.get("redirect_uri") or client.default_redirect_uri
    if not protocol.is_registered_redirect_uri(redirect_uri, client.redirect_uris.split()):
        raise errors.MismatchingRedirectURIError("redirect_uri is not one that the client registered.")
    return client, AuthorizationRequest(client_id, redirect_uri, parameters.get("state", ""), issuer)


def validate_request(query: QueryDict, client: Client, request: AuthorizationRequest) -> AuthorizationRequest:
    """Validate the remaining parameters of `query`, and return a copy of `request` that includes them."""
    parameters = protocol.parse_parameters(query, ("response_type", "scope", "code_challenge", "code_challenge_method"))
    if "response_type" not in parameters:
        raise errors.MissingResponseTypeError
    if parameters["response_type"] != "code":
        raise errors.UnsupportedResponseTypeError("response_type must be code.")
    challenge, method = parameters.get("code_challenge", ""), parameters.get("code_challenge_method")
    uses_pkce = challenge or method or not client.is_actions
    if uses_pkce and not (method == "S256" and _CHALLENGE_PATTERN.fullmatch(challenge)):
        raise errors.InvalidRequestError("Send a code_challenge of 43 characters, with code_challenge_method S256.")
    if client.is_actions and not request.state:
        raise errors.InvalidRequestError("An Actions client must send state.")
    protocol.validate_resources(query)
    return replace(
        request,
        challenge=challenge,
        max_level=min(protocol.parse_requested_level(parameters.get("scope", ""), Level.READ), client.max_level),
        may_refresh=bool(challenge) and client.can_refresh,
    )


@transaction.atomic
def approve_request(
    member: Member, client: Client, request: AuthorizationRequest, choices: ConsentChoices, replaced_id: str = ""
) -> str:
    """Revoke the connection `replaced_id` if given, connect `client`, and return the redirect URL with its code."""
    lock_member(member.pk)
    # If the password changed concurrently, the new connection would escape that change's revocation.
    if not Member.objects.filter(pk=member.pk, password=member.password).exists():
        raise ServiceError("unauthorized", _("Your password has changed. Sign in again."))
    revoke_connections(member=member, pk=replaced_id)
    connection = approve_connection(member, client, choices)
    return request.build_redirect_url(code=issue_code(connection, request.redirect_uri, request.challenge))
