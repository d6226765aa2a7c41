"""Issuing, redeeming and rotating codes and tokens. Each is random, and only its digest is stored."""

from datetime import timedelta
from typing import Any, NotRequired, TypedDict

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from oauth2_provider.settings import oauth2_settings
from oauthlib.oauth2.rfc6749.errors import TemporarilyUnavailableError

from accounts.access import Level
from accounts.ids import compute_digest, generate_secret
from audinote_common.db.bulk import update_instance
from oauth_provider.constants import ACCESS_TOKEN_PREFIX, CODE_PREFIX, OFFLINE_ACCESS, REFRESH_TOKEN_PREFIX
from oauth_provider.models import AccessToken, AuthorizationCode, Client, Connection, RefreshToken
from oauth_provider.protocol import get_token_audience, parse_requested_level
from oauth_provider.selectors import find_refresh_token_by_digest, get_refresh_token_cutoff
from oauth_provider.services.connections import lock_active_connection, revoke_connections

# Parallel processes of one client refresh with the same token. During this period, each gets its own token pair.
REFRESH_GRACE_PERIOD = timedelta(minutes=2)
MAX_REFRESH_TOKEN_USES = 32
# Expired codes are retained this long, to detect a replay.
EXPIRED_CODE_RETENTION = timedelta(days=1)


class TokenResponse(TypedDict):
    access_token: str
    token_type: str
    expires_in: int
    scope: str
    refresh_token: NotRequired[str]


def _build_binding_fields(connection: Connection) -> dict[str, Any]:
    return {
        "connection": connection,
        "user_id": connection.member_id,
        "application_id": connection.client_id,
        "resource": [get_token_audience()],
    }


def issue_code(connection: Connection, redirect_uri: str, challenge: str) -> str:
    code = generate_secret(CODE_PREFIX)
    AuthorizationCode.objects.create(
        code=compute_digest(code),
        expires=timezone.now() + timedelta(seconds=oauth2_settings.AUTHORIZATION_CODE_EXPIRE_SECONDS),
        redirect_uri=redirect_uri,
        scope=connection.scopes,
        code_challenge=challenge,
        code_challenge_method="S256" if challenge else "",
        **_build_binding_fields(connection),
    )
    return code


def issue_tokens(connection: Connection, requested_scope: str = "") -> TokenResponse:
    """Create an access token, and a refresh token if `connection.offline`. `requested_scope` can lower the level."""
    granted_level = parse_requested_level(connection.scopes, Level.READ)
    level = min(granted_level, parse_requested_level(requested_scope, granted_level))
    tokens = TokenResponse(
        access_token=generate_secret(ACCESS_TOKEN_PREFIX),
        token_type="Bearer",
        expires_in=oauth2_settings.ACCESS_TOKEN_EXPIRE_SECONDS,
        scope=" ".join([*level.scopes, OFFLINE_ACCESS] if connection.offline else level.scopes),
    )
    AccessToken.objects.create(
        token_checksum=compute_digest(tokens["access_token"]),
        expires=timezone.now() + timedelta(seconds=tokens["expires_in"]),
        scope=tokens["scope"],
        **_build_binding_fields(connection),
    )
    if connection.offline:
        tokens["refresh_token"] = secret = generate_secret(REFRESH_TOKEN_PREFIX)
        RefreshToken.objects.create(token_checksum=compute_digest(secret), **_build_binding_fields(connection))
    return tokens


@transaction.atomic
def redeem_code(code: AuthorizationCode) -> TokenResponse | None:
    """Exchange `code` for tokens, or return None. The caller has verified the client and PKCE.

    A second redemption means that the code has leaked, so it revokes the connection.
    """
    connection = lock_active_connection(code.connection_id)
    stored = AuthorizationCode.objects.filter(pk=code.pk)
    if connection and stored.filter(is_spent=False, expires__gt=timezone.now()).update(is_spent=True):
        return issue_tokens(connection)
    if stored.filter(is_spent=True).exists():
        revoke_connections(pk=code.connection_id)
    return None


@transaction.atomic
def rotate_refresh_token(token: RefreshToken, requested_scope: str) -> TokenResponse | None:
    """Exchange `token` for a new pair, or return None. Reuse after REFRESH_GRACE_PERIOD revokes the connection.

    Earlier access tokens stay valid until they expire, because another process of the client may be using one.
    """
    connection = lock_active_connection(token.connection_id)
    stored = find_refresh_token_by_digest(token.token_checksum)
    if connection is None or stored is None:
        return None
    stored.revoked = stored.revoked or timezone.now()
    if stored.revoked < timezone.now() - REFRESH_GRACE_PERIOD:
        revoke_connections(pk=connection.pk)
        return None
    if stored.uses >= MAX_REFRESH_TOKEN_USES:
        # On `invalid_grant`, a client would discard the valid tokens that its other processes have stored.
        raise TemporarilyUnavailableError("This refresh token was just exchanged. Use the new one.", status_code=429)
    stored.uses += 1
    update_instance(stored, "revoked", "uses")
    return issue_tokens(connection, requested_scope)


def revoke_connection_by_token(client: Client, token: str) -> None:
    """Revoke the connection of the access or refresh token `token`, even if it has been rotated."""
    for model in (AccessToken, RefreshToken):
        tokens = model.objects.filter(token_checksum=compute_digest(token), application=client)
        revoke_connections(pk__in=tokens.values("connection_id"))


def purge_expired_tokens() -> None:
    revoked = Q(connection__revoked_at__isnull=False)
    AuthorizationCode.objects.filter(revoked | Q(expires__lt=timezone.now() - EXPIRED_CODE_RETENTION)).delete()
    RefreshToken.objects.filter(revoked | Q(created__lt=get_refresh_token_cutoff())).delete()
    AccessToken.objects.filter(revoked | Q(expires__lt=timezone.now())).delete()
