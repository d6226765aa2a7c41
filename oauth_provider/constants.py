from typing import Literal

from django.db.models import TextChoices

OFFLINE_ACCESS = "offline_access"
MAX_CONNECTIONS = 20
MAX_CLIENT_NAME_CHARS = 100
MAX_REDIRECT_URIS = 10
MAX_REDIRECT_URI_CHARS = 1000

# None of these starts with the API key prefix `aud_`, so the prefix identifies the type of a secret.
CLIENT_SECRET_PREFIX = "audcs_"
CODE_PREFIX = "audac_"
ACCESS_TOKEN_PREFIX = "audat_"
REFRESH_TOKEN_PREFIX = "audrt_"

SecretAuthMethod = Literal["client_secret_post", "client_secret_basic"]


class AuthMethod(TextChoices):
    NONE = "none"
    POST = "client_secret_post", "client_secret_post"
    BASIC = "client_secret_basic", "client_secret_basic"
