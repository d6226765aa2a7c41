from datetime import timedelta

from apikeys.models import ApiKey
from audinote_common.periodic import periodic_task


@periodic_task(timedelta(hours=1), name="apikeys.tasks.tidy")
def purge_revoked_keys() -> None:
    ApiKey.purge_revoked()
