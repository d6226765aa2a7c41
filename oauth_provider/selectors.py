from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone
from oauth2_provider.settings import oauth2_settings

from accounts.access import Access, Level
from accounts.ids import compute_digest
from accounts.models import Member
from audinote_common.db.prepared import Prepared, prepared, text_param, time_param
from oauth_provider.models import AuthorizationCode, Client, Connection, ConnectionQuerySet, ExpiryCutoffs, RefreshToken
from oauth_provider.protocol import get_token_audience, parse_requested_level


@prepared
def _prepare_client_query() -> Prepared:
    return Prepared(Client.objects.filter(client_id=text_param("id")))


def find_client(client_id: str) -> Client | None:
    """Return the stored client if it is usable. This never fetches a metadata document."""
    clients = _prepare_client_query().fetch_instances(id=client_id) if client_id.isprintable() else []
    return next((client for client in clients if client.is_usable()), None)


def filter_connections(member: Member) -> ConnectionQuerySet:
    """Return the connections of `member`, revoked ones included, most recently approved first."""
    return Connection.objects.filter(member=member).select_related("client").order_by("-approved_at")


def filter_active_connections(member: Member) -> ConnectionQuerySet:
    return filter_connections(member).filter_active().prefetch_related("folders")


def find_authorization_code(code: str) -> AuthorizationCode | None:
    """Return the row of `code`, even if it is expired or redeemed, unless it is bound to another audience."""
    stored = AuthorizationCode.objects.filter(code=compute_digest(code)).first()
    return stored if stored and stored.resource == [get_token_audience()] else None


def get_refresh_token_cutoff() -> datetime:
    """Return the creation time before which refresh tokens are expired."""
    return timezone.now() - timedelta(seconds=oauth2_settings.REFRESH_TOKEN_EXPIRE_SECONDS)


@prepared
def _prepare_refresh_token_query() -> Prepared:
    unexpired = RefreshToken.objects.filter(created__gt=time_param("cutoff"), connection__revoked_at=None)
    return Prepared(unexpired.filter(token_checksum=text_param("digest")))


def find_refresh_token_by_digest(digest: str) -> RefreshToken | None:
    tokens = _prepare_refresh_token_query().fetch_instances(digest=digest, cutoff=get_refresh_token_cutoff())
    return next((token for token in tokens if token.resource == [get_token_audience()]), None)


def find_refresh_token(token: str) -> RefreshToken | None:
    return find_refresh_token_by_digest(compute_digest(token))


@prepared
def _prepare_access_token_query(client_metadata_enabled: bool) -> Prepared:
    # The argument is only a cache key: `filter_active` reads that setting.
    cutoffs = ExpiryCutoffs.build_params()
    connections = Connection.objects.filter_active(cutoffs).filter(
        access_tokens__token_checksum=text_param("digest"), access_tokens__expires__gt=cutoffs.now
    )
    return Prepared(connections.values(*Connection.ACCESS_FIELDS, "access_tokens__scope", "access_tokens__resource"))


def authenticate_access_token(token: str) -> tuple[Access, str] | None:
    """Return the `Access` and the scope of a valid `token`, or None. The result is never cached."""
    query = _prepare_access_token_query(settings.AUDINOTE_CLIENT_METADATA)
    row = query.fetch_first(digest=compute_digest(token), **ExpiryCutoffs.from_now()._asdict())
    if row is None or row["access_tokens__resource"] != [get_token_audience()]:
        return None
    scope, granted_level = row["access_tokens__scope"], Level.from_scopes(row["scopes"].split())
    if granted_level is None:
        return None
    level = min(granted_level, parse_requested_level(scope, Level.READ))
    access = Connection.build_access(row | {"scopes": " ".join(level.scopes)})
    return (access, scope) if access else None
