"""Approval, locking and revocation of connections."""

from collections.abc import Collection
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from accounts.access import Level
from accounts.models import Member
from accounts.services.members import lock_member
from audinote_common.db.prepared import Prepared, prepared, text_param
from audinote_common.exceptions import ServiceError
from oauth_provider.constants import MAX_CONNECTIONS
from oauth_provider.models import Client, Connection, ExpiryCutoffs
from oauth_provider.selectors import filter_active_connections


@dataclass(frozen=True)
class ConsentChoices:
    level: Level = Level.READ
    # IDs, names or paths. None allows all meetings.
    folders: Collection[str] | None = None
    offline: bool = True
    # The approving session. The connection expires with it unless `offline` is True.
    session_key: str | None = None


@prepared
def _prepare_lock_queries(client_metadata_enabled: bool) -> tuple[Prepared, Prepared]:
    # The argument is only a cache key: `filter_active` reads that setting.
    by_id = Connection.objects.filter(pk=text_param("id"))
    lock_query = by_id.select_for_update(no_key=True).values_list("pk")
    return Prepared(lock_query), Prepared(by_id.filter_active(ExpiryCutoffs.build_params()))


def lock_active_connection(connection_id: str) -> Connection | None:
    """Lock the row until the transaction ends, then read the connection. Return None if it is not active."""
    lock_query, read_query = _prepare_lock_queries(settings.AUDINOTE_CLIENT_METADATA)
    lock_query.fetch_rows(id=connection_id)
    return next(iter(read_query.fetch_instances(id=connection_id, **ExpiryCutoffs.from_now()._asdict())), None)


def _get_permissions(connection: Connection) -> tuple[object, ...]:
    return connection.scopes, connection.all_meetings, connection.folder_ids, connection.offline, connection.login_id


@transaction.atomic
def approve_connection(member: Member, client: Client, choices: ConsentChoices) -> Connection:
    """Create or update the connection of `member` to `client`. Changed permissions invalidate its codes and tokens."""
    lock_member(member.pk)
    if not Member.objects.filter(pk=member.pk, is_active=True).exists():
        raise ServiceError("forbidden", _("This member is deactivated."))
    if not Client.objects.filter(pk=client.pk).update(was_approved=True):
        raise ServiceError("not_found", _("This app is no longer registered. Remove it and add it again."))
    existing_id = filter_active_connections(member).filter(client=client).values_list("pk", flat=True).first()
    connection = lock_active_connection(existing_id) if existing_id else None
    if connection is None:
        if filter_active_connections(member).count() >= MAX_CONNECTIONS:
            message = _("You can have at most %(count)d connections. Disconnect one first.")
            raise ServiceError("conflict", message % {"count": MAX_CONNECTIONS})
        connection = Connection.objects.create(member=member, client=client)
    old_permissions = _get_permissions(connection)
    connection.scopes = " ".join(choices.level.scopes)
    connection.offline = choices.offline
    connection.login_id = None if choices.offline else choices.session_key
    connection.approved_at = timezone.now()
    connection.save()
    connection.set_folder_scope(choices.folders)
    if _get_permissions(connection) != old_permissions:
        for credentials in (connection.codes, connection.refresh_tokens, connection.access_tokens):
            credentials.all().delete()
    return connection


def revoke_connections(**filters: object) -> None:
    """Revoke the connections that match `filters`, which invalidates their codes and tokens."""
    Connection.objects.filter(revoked_at=None, **filters).update(revoked_at=timezone.now())


@transaction.atomic
def revoke_all_connections(member: Member, **kwargs: object) -> None:
    lock_member(member.pk)
    revoke_connections(member=member)


def revoke_expired_connections(**filters: object) -> None:
    """Set `revoked_at` on the inactive connections that match `filters`. Their tokens are already invalid."""
    unrevoked = Connection.objects.filter(revoked_at=None, **filters)
    for pk in list(unrevoked.exclude(pk__in=unrevoked.filter_active().values("pk")).values_list("pk", flat=True)):
        with transaction.atomic():
            if lock_active_connection(pk) is None:
                revoke_connections(pk=pk)
