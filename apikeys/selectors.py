from django.db.models import QuerySet

from accounts.access import Access
from accounts.ids import compute_digest
from accounts.models import Member
from apikeys.models import ApiKey
from audinote_common.db.prepared import Prepared, prepared, text_param


def filter_keys(member: Member) -> QuerySet[ApiKey]:
    """Return the keys of `member`, revoked ones included, oldest first."""
    return ApiKey.objects.filter(member=member).order_by("created_at")


def filter_active_keys(member: Member) -> QuerySet[ApiKey]:
    return filter_keys(member).filter(revoked_at=None).prefetch_related("folders")


@prepared
def _prepare_key_query() -> Prepared:
    keys = ApiKey.objects.filter(digest=text_param("digest"), revoked_at=None, member__is_active=True)
    return Prepared(keys.values(*ApiKey.ACCESS_FIELDS, "can_upload"))


def authenticate_key(secret: str) -> Access | None:
    """Return the `Access` of the active key with this `secret`, or None."""
    row = _prepare_key_query().fetch_first(digest=compute_digest(secret))
    return ApiKey.build_access(row) if row else None
