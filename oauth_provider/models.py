"""The swappable models of django-oauth-toolkit, and `Connection`. Secrets are stored as digests."""

from datetime import datetime, timedelta
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _
from oauth2_provider import models as toolkit

from accounts.access import ActorType, Level
from audinote_common.db.prepared import time_param
from meetings.grants.models import Grant
from oauth_provider.constants import AuthMethod
from oauth_provider.protocol import format_redirect_recipient

MAX_CONNECTION_IDLE_TIME = timedelta(days=30)
MAX_CONNECTION_AGE = timedelta(days=365)

RegistrationSource = toolkit.AbstractApplication.RegistrationSource


# The toolkit is untyped, so each model also inherits from `models.Model` for the type checker.
class Client(toolkit.AbstractApplication, models.Model):  # type: ignore[misc]
    # A digest. The toolkit's field uses a password hash, which would cost 0.2 s per anonymous request.
    client_secret = models.CharField(max_length=64, blank=True)
    auth_method = models.CharField(_("token authentication"), max_length=20, choices=AuthMethod)
    max_level = models.PositiveSmallIntegerField(default=Level.WRITE.value)
    can_refresh = models.BooleanField(default=True)
    # An approved client is never evicted, because real clients reuse their client_id indefinitely.
    was_approved = models.BooleanField(default=False)

    class Meta:
        verbose_name = _("Actions client")
        verbose_name_plural = _("Actions clients")

    @property
    def is_actions(self) -> bool:
        """Whether an administrator registered this client, for a custom GPT."""
        return bool(self.registration_source == RegistrationSource.MANUAL)

    @property
    def metadata_host(self) -> str | None:
        """The host of the client's metadata document, if it has one."""
        return urlsplit(self.client_id).hostname if self.registration_source == RegistrationSource.CIMD else None

    @property
    def recipients(self) -> list[str]:
        return sorted(set(map(format_redirect_recipient, self.redirect_uris.split())))

    def is_usable(self, request: object = None) -> bool:
        return bool(self.registration_source != RegistrationSource.CIMD or settings.AUDINOTE_CLIENT_METADATA)


class ExpiryCutoffs(NamedTuple):
    """The timestamps that decide whether a connection has expired."""

    now: datetime
    used_after: datetime
    approved_after: datetime

    @classmethod
    def from_now(cls) -> Self:
        current_time = now()
        return cls(current_time, current_time - MAX_CONNECTION_IDLE_TIME, current_time - MAX_CONNECTION_AGE)

    @classmethod
    def build_params(cls) -> Self:
        """Return placeholders for a prepared query, which is executed with the values of `from_now`."""
        return cls(*map(time_param, cls._fields))


class ConnectionQuerySet(models.QuerySet["Connection"]):
    def filter_active(self, cutoffs: ExpiryCutoffs | None = None) -> Self:
        """Exclude the connections that are revoked or expired, or whose member or client is disabled."""
        cutoffs = cutoffs or ExpiryCutoffs.from_now()
        connections = self.filter(
            Q(last_used_at__gt=cutoffs.used_after) | Q(approved_at__gt=cutoffs.used_after),
            Q(offline=True) | Q(login__expire_date__gt=cutoffs.now),
            approved_at__gt=cutoffs.approved_after,
            revoked_at=None,
            member__is_active=True,
        )
        if settings.AUDINOTE_CLIENT_METADATA:
            return connections
        return connections.exclude(client__registration_source=RegistrationSource.CIMD)


class Connection(Grant):
    """One member's grant to one client. Every code and token belongs to a connection."""

    ACTOR_TYPE = ActorType.CONNECTION

    client = models.ForeignKey(Client, on_delete=models.CASCADE, related_name="+")
    approved_at = models.DateTimeField(default=now)
    # "Stay connected". If False, no refresh token is issued, and the connection expires with the session `login`.
    offline = models.BooleanField(default=False)
    login = models.ForeignKey(
        "sessions.Session",
        null=True,
        on_delete=models.DO_NOTHING,
        db_constraint=False,
        db_index=False,
        related_name="+",
    )

    objects = ConnectionQuerySet.as_manager()

    @property
    def name(self) -> str:
        return str(self.client.name)

    @property
    def expires_at(self) -> datetime:
        return self.approved_at + MAX_CONNECTION_AGE


class AuthorizationCode(toolkit.AbstractGrant, models.Model):  # type: ignore[misc]
    connection = models.ForeignKey(Connection, on_delete=models.CASCADE, related_name="codes")
    # A redeemed code is retained, to detect a replay.
    is_spent = models.BooleanField(default=False)


class AccessToken(toolkit.AbstractAccessToken, models.Model):  # type: ignore[misc]
    connection = models.ForeignKey(Connection, on_delete=models.CASCADE, related_name="access_tokens")


class RefreshToken(toolkit.AbstractRefreshToken, models.Model):  # type: ignore[misc]
    """A rotating token. The inherited field `revoked` is the time of its first use."""

    connection = models.ForeignKey(Connection, on_delete=models.CASCADE, related_name="refresh_tokens")
    uses = models.PositiveSmallIntegerField(default=0)


class IDToken(toolkit.AbstractIDToken, models.Model):  # type: ignore[misc]
    """Unused. It exists because the toolkit's models can only be swapped together."""


class DeviceGrant(toolkit.AbstractDeviceGrant, models.Model):  # type: ignore[misc]
    """Unused, like `IDToken`."""
