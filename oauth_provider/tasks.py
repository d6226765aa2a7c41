from datetime import timedelta

from audinote_common.periodic import periodic_task
from oauth_provider.models import Connection
from oauth_provider.services.clients import evict_unapproved_clients
from oauth_provider.services.connections import revoke_expired_connections
from oauth_provider.services.tokens import purge_expired_tokens


@periodic_task(timedelta(hours=1), name="oauth_provider.tasks.tidy")
def purge_expired_oauth_data() -> None:
    revoke_expired_connections()
    purge_expired_tokens()
    Connection.purge_revoked()
    evict_unapproved_clients()
