"""The default of every setting that the apps need. A settings module starts by importing `*` from here."""

from pathlib import Path
from typing import Any

# The first app's templates, translations and commands override those of Django and allauth.
AUDINOTE_APPS = [
    "audinote_common",
    "accounts",
    "meetings",
    *(f"meetings.{name}" for name in ("transcripts", "summaries", "people", "search", "recordings", "library")),
    "apikeys",
    "oauth_provider",
    "mcp_gateway",
    "actions_api",
    "django_htmx",
    "accounts.apps.AdminConfig",
    *(f"django.contrib.{name}" for name in ("auth", "contenttypes", "messages", "sessions", "staticfiles")),
    "allauth",
    *(f"allauth.{name}" for name in ("account", "mfa", "socialaccount", "usersessions")),
    *(f"allauth.socialaccount.providers.{name}" for name in ("google", "microsoft", "github", "openid_connect")),
    "oauth2_provider",
]
AUDINOTE_MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "accounts.middleware.member_context_middleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "accounts.middleware.retry_after_middleware",
    "allauth.account.middleware.AccountMiddleware",
]

# `CommonConfig` derives these from BASE_DIR, AUDINOTE_URL and AUDINOTE_ALLOWED_ORIGINS, unless they are set.
AUDINOTE_HOME: Path
AUDINOTE_MEDIA: Path
AUDINOTE_LOOPBACK: bool
AUDINOTE_OWN_ORIGINS: list[str]
AUDINOTE_TRUSTED_ORIGINS: set[str]

# audinote_common, mcp_gateway and actions_api
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
AUDINOTE_URL = "http://localhost:8000"
AUDINOTE_ALLOWED_ORIGINS: list[str] = []
MCP_ENABLED = True
REDIS_URL = ""
REDIS_OPTIONS = {"socket_connect_timeout": 2, "socket_timeout": 2}
CHANNEL_LAYERS: dict[str, Any] = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
# A transaction takes the write lock as it begins, so it can wait for the lock but never fails halfway.
AUDINOTE_SQLITE_OPTIONS = {
    "transaction_mode": "IMMEDIATE",
    "timeout": 30,
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
}
SECURE_CSP = {
    "default-src": "'none'",
    "script-src": "'self'",
    "style-src": "'self'",
    "img-src": ["'self'", "data:"],
    "media-src": "'self'",
    "connect-src": "'self'",
    "base-uri": "'none'",
    "frame-ancestors": "'none'",
    "form-action": "'self'",
}
# Assistants open sign-in in a popup, and receive the result through `window.opener`.
SECURE_CROSS_ORIGIN_OPENER_POLICY = None

# accounts
AUDINOTE_SIGNUP = "closed"
AUDINOTE_SENDS_MAIL = False
AUDINOTE_RATE_LIMITS = True
AUDINOTE_RATES = {
    "key": "60/minute",
    "member": "120/minute",
    "sse": "5/minute",
    "consent": "30/minute",
    # These are counted per IP address.
    "authorize": "30/minute",
    "token": "600/minute",
    "register": "300/hour",
    "invalid": "60/minute",
}
AUTH_USER_MODEL = "accounts.Member"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
SESSION_SERIALIZER = "accounts.mfa.SessionSerializer"
ACCOUNT_ADAPTER = "accounts.adapters.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
# A one-time link verifies an email address before its account exists.
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_REAUTHENTICATION_METHODS = {"password", "mfa"}
ACCOUNT_REAUTHENTICATION_TIMEOUT = 300
SOCIALACCOUNT_ADAPTER = "accounts.adapters.SocialAdapter"
MFA_ADAPTER = "accounts.mfa.MFAAdapter"
MFA_ALLOW_UNVERIFIED_EMAIL = True
MFA_RECOVERY_CODES_SHOW_ONCE = True
MFA_TOTP_ISSUER = "Audinote"
MFA_TOTP_TOLERANCE = 1

# meetings.search. The model is a name on the Hugging Face hub, a directory, or `off`.
AUDINOTE_SEARCH_MODEL = "Xenova/all-MiniLM-L6-v2"

# meetings.recordings. Without a URL, audio is transcribed locally, and the model is named as for search.
AUDINOTE_SPEECH_URL = AUDINOTE_SPEECH_API_KEY = ""
AUDINOTE_SPEECH_MODEL = "small"
AUDINOTE_SPEECH_DEVICE = "cpu"
AUDINOTE_SPEECH_FORMAT = "verbose_json"
AUDINOTE_SPEECH_MAX_MB = 25
AUDINOTE_SPEECH_TIMEOUT = 900

# meetings.summaries. Without a URL, no language model is used. The context is in tokens, prompt and answer together.
AUDINOTE_LLM_URL = AUDINOTE_LLM_MODEL = AUDINOTE_LLM_API_KEY = ""
AUDINOTE_LLM_CONTEXT = 8192
AUDINOTE_LLM_TIMEOUT = 300

# oauth_provider. With client metadata, a client id may be the URL of a document that this server fetches.
AUDINOTE_CLIENT_METADATA = False
OAUTH2_PROVIDER_APPLICATION_MODEL = "oauth_provider.Client"
OAUTH2_PROVIDER_GRANT_MODEL = "oauth_provider.AuthorizationCode"
OAUTH2_PROVIDER_ACCESS_TOKEN_MODEL = "oauth_provider.AccessToken"
OAUTH2_PROVIDER_REFRESH_TOKEN_MODEL = "oauth_provider.RefreshToken"
OAUTH2_PROVIDER_ID_TOKEN_MODEL = "oauth_provider.IDToken"
OAUTH2_PROVIDER_DEVICE_GRANT_MODEL = "oauth_provider.DeviceGrant"
# Every model of the toolkit is swapped, so its migrations create nothing and only slow each command.
MIGRATION_MODULES = {"oauth2_provider": None}
OAUTH2_PROVIDER = {
    "AUTHORIZATION_CODE_EXPIRE_SECONDS": 5 * 60,
    "ACCESS_TOKEN_EXPIRE_SECONDS": 10 * 60,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 30 * 24 * 60 * 60,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "ALLOWED_REDIRECT_URI_SCHEMES": ["https"],
    "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,
    "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
    "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,
    "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": True,
}
