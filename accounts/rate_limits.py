"""Request rate limits, over an exact moving window."""

import math
import time
from functools import cache

from django.conf import settings
from limits import RateLimitItem, parse
from limits.storage import storage_from_string
from limits.strategies import MovingWindowRateLimiter

from accounts.access import Access, ActorType
from audinote_common.exceptions import ServiceError


class RateLimitError(ServiceError):
    def __init__(self, rate: RateLimitItem, retry_after: int) -> None:
        super().__init__("rate_limited", f"Over the limit of {rate}. Try again in {retry_after} s.")
        self.retry_after = retry_after


@cache
def get_rate_limiter() -> MovingWindowRateLimiter:
    storage = storage_from_string(settings.REDIS_URL or "memory://", **settings.REDIS_OPTIONS)
    return MovingWindowRateLimiter(storage)


_parse_rate = cache(parse)


def enforce_rate_limit(name: str, identity: object) -> None:
    """Count one request by `identity` against `AUDINOTE_RATES[name]`. Raise `RateLimitError` if it is exceeded."""
    if not settings.AUDINOTE_RATE_LIMITS:
        return
    rate = _parse_rate(settings.AUDINOTE_RATES[name])
    if not get_rate_limiter().hit(rate, name, str(identity)):
        reset_at = get_rate_limiter().get_window_stats(rate, name, str(identity)).reset_time
        raise RateLimitError(rate, max(1, math.ceil(reset_at - time.time())))


def enforce_request_limits(access: Access) -> None:
    # The key's limit comes first, so that its rejected requests don't count against the member's limit.
    if access.actor_type is ActorType.KEY:
        enforce_rate_limit("key", access.credential)
    enforce_rate_limit("member", access.actor_id)
