"""Creation and eviction of clients, and the Actions clients that an administrator registers for custom GPTs."""

import unicodedata
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from oauthlib.oauth2.rfc6749.errors import TemporarilyUnavailableError

from accounts.access import Level
from accounts.ids import compute_digest, generate_secret
from accounts.models import Member
from accounts.selectors import is_verified_admin
from audinote_common.exceptions import ServiceError
from meetings.text import normalize_line, truncate_text
from oauth_provider import constants, protocol
from oauth_provider.constants import CLIENT_SECRET_PREFIX, MAX_CLIENT_NAME_CHARS, AuthMethod, SecretAuthMethod
from oauth_provider.models import Client, RegistrationSource

# Registration is anonymous, so clients that no member has approved are limited in number and age.
MAX_UNAPPROVED_CLIENTS = 5000
UNAPPROVED_CLIENT_TTL = timedelta(days=7)
# At MAX_UNAPPROVED_CLIENTS, a new registration evicts the clients that are older than this.
UNAPPROVED_CLIENT_TTL_AT_LIMIT = timedelta(hours=1)


def normalize_client_name(name: str) -> str:
    # Format characters include the bidirectional overrides, which could reverse the text of the consent page.
    visible_text = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return truncate_text(normalize_line(visible_text), MAX_CLIENT_NAME_CHARS)


def create_client(source: str, auth_method: str, **fields: Any) -> tuple[Client, str]:
    """Return a new client and its secret, which is empty for a public client. Only the digest is stored."""
    if source != RegistrationSource.MANUAL:
        _require_client_capacity()
    secret = "" if auth_method == AuthMethod.NONE else generate_secret(CLIENT_SECRET_PREFIX)
    client = Client.objects.create(
        registration_source=source,
        auth_method=auth_method,
        client_type=Client.CLIENT_CONFIDENTIAL if secret else Client.CLIENT_PUBLIC,
        client_secret=compute_digest(secret) if secret else "",
        authorization_grant_type=Client.GRANT_AUTHORIZATION_CODE,
        **fields,
    )
    return client, secret


def _filter_unapproved_clients() -> QuerySet[Client]:
    return QuerySet(Client).filter(was_approved=False).exclude(registration_source=RegistrationSource.MANUAL)


@transaction.atomic
def evict_unapproved_clients(older_than: timedelta = UNAPPROVED_CLIENT_TTL) -> None:
    stale = _filter_unapproved_clients().filter(updated__lt=timezone.now() - older_than)
    # `skip_locked` spares a client that another transaction is approving.
    stale_ids = list(stale.select_for_update(skip_locked=True).values_list("pk", flat=True))
    Client.objects.filter(pk__in=stale_ids).delete()


def _require_client_capacity() -> None:
    if _filter_unapproved_clients().count() >= MAX_UNAPPROVED_CLIENTS:
        evict_unapproved_clients(UNAPPROVED_CLIENT_TTL_AT_LIMIT)
        if _filter_unapproved_clients().count() >= MAX_UNAPPROVED_CLIENTS:
            raise TemporarilyUnavailableError("Too many clients await approval. Try again later.", status_code=429)


def validate_actions_client(name: str, uris: Sequence[str]) -> None:
    if len(name) > MAX_CLIENT_NAME_CHARS or not normalize_client_name(name):
        message = _("Give it a name of at most %(count)d characters.") % {"count": MAX_CLIENT_NAME_CHARS}
        raise ServiceError("invalid_arguments", message, "name")
    if not 0 < len(uris) <= constants.MAX_REDIRECT_URIS or not all(map(protocol.is_actions_redirect_uri, uris)):
        message = _("Give the callback exactly as the GPT shows it: https://chatgpt.com/aip/g-ID/oauth/callback.")
        raise ServiceError("invalid_arguments", message, "redirectUris")


def require_verified_admin(member: Member) -> None:
    if not is_verified_admin(member):
        raise ServiceError("forbidden", _("Only an administrator with a verified address can register a client."))


def register_actions_client(
    admin: Member,
    name: str,
    uris: Sequence[str],
    max_level: Level = Level.READ,
    auth_method: SecretAuthMethod = "client_secret_post",
) -> tuple[Client, str]:
    require_verified_admin(admin)
    validate_actions_client(name, uris)
    fields = {"name": normalize_client_name(name), "redirect_uris": " ".join(uris), "max_level": max_level}
    return create_client(RegistrationSource.MANUAL, auth_method, **fields)
