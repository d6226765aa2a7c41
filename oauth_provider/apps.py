from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _

from accounts.signals import member_deactivated, member_signed_out_everywhere


class OAuthProviderConfig(AppConfig):
    name = "oauth_provider"
    verbose_name = _("Assistants")

    def ready(self) -> None:
        from oauth_provider.services.connections import revoke_all_connections

        member_signed_out_everywhere.connect(revoke_all_connections)
        member_deactivated.connect(revoke_all_connections)
