from collections.abc import Collection

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from accounts.access import Level
from accounts.ids import compute_digest, generate_secret
from accounts.models import Member
from accounts.services.members import lock_member
from apikeys.constants import KEY_PREFIX, MAX_KEY_NAME_CHARS, MAX_KEYS
from apikeys.models import ApiKey
from apikeys.selectors import filter_active_keys
from audinote_common.exceptions import ServiceError
from meetings.text import normalize_line


@transaction.atomic
def create_key(
    member: Member,
    *,
    name: str = "",
    level: Level = Level.READ,
    folders: Collection[str] | None = None,
    can_upload: bool = False,
) -> tuple[ApiKey, str]:
    """Return a new key and its secret. Only the digest is stored. `folders=None` allows all meetings."""
    lock_member(member.pk)
    if not Member.objects.filter(pk=member.pk, is_active=True).exists():
        raise ServiceError("forbidden", _("This member is deactivated."))
    if filter_active_keys(member).count() >= MAX_KEYS:
        raise ServiceError("conflict", _("A member has at most %d keys. Revoke one first.") % MAX_KEYS)
    name = normalize_line(name)
    if len(name) > MAX_KEY_NAME_CHARS:
        message = _("A key's name has at most %d characters.") % MAX_KEY_NAME_CHARS
        raise ServiceError("invalid_arguments", message, "name")
    secret = generate_secret(KEY_PREFIX)
    key = ApiKey.objects.create(
        member=member,
        name=name,
        digest=compute_digest(secret),
        hint=secret[: len(KEY_PREFIX) + 4],
        scopes=" ".join(level.scopes),
        can_upload=can_upload,
    )
    key.set_folder_scope(folders)
    return key, secret


def revoke_key(member: Member, key_id: str) -> None:
    if not filter_active_keys(member).filter(pk=key_id).update(revoked_at=timezone.now()):
        raise ServiceError("not_found", "No such key. Use the ID of an active key of this member.")


def revoke_all_keys(member: Member, **kwargs: object) -> None:
    filter_active_keys(member).update(revoked_at=timezone.now())
