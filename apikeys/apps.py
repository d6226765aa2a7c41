from django.apps import AppConfig

from accounts.signals import key_revocation_requested, member_deactivated


class ApiKeysConfig(AppConfig):
    name = "apikeys"

    def ready(self) -> None:
        from apikeys import services

        member_deactivated.connect(services.revoke_all_keys)
        key_revocation_requested.connect(services.revoke_all_keys)
