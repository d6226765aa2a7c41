"""Pages, sign-in and mail."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from audinote_common import defaults
from audinote_site import environment as env
from audinote_site.settings import base
from audinote_site.settings.providers import DOMAIN_PATTERN, read_social_providers

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "audinote_common.static_files.StaticFilesMiddleware",
    "audinote_site.health.HostCheckMiddleware",
    *defaults.AUDINOTE_MIDDLEWARE,
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "audinote_common.static_files.VersionedStorage"},
}
WHITENOISE_USE_FINDERS = True

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("th", "ไทย")]

# Security. `routing` has already set the scheme and the client address, so no forwarded header is read here.

_url = urlsplit(base.AUDINOTE_URL)
_https, _host = _url.scheme == "https", split_domain_port(_url.netloc)[0]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _https
SESSION_COOKIE_AGE = 30 * 24 * 3600
CSRF_TRUSTED_ORIGINS = [base.AUDINOTE_URL]
SECURE_SSL_HOST = _url.netloc
SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
# On localhost, HSTS would also apply to every other program's port.
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if _https and _host not in defaults.LOOPBACK_HOSTS else 0
# HSTS for subdomains and HSTS preloading affect other sites, so the domain's owner must decide on them.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

# Mail


def _parse_smtp_options(url: str) -> dict[str, Any]:
    default_ports = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in default_ports and parts.hostname:
            return {
                "host": parts.hostname,
                "port": parts.port or default_ports[parts.scheme],
                "username": unquote(parts.username or ""),
                "password": unquote(parts.password or ""),
                "use_tls": parts.scheme == "smtp+tls",
                "use_ssl": parts.scheme == "smtp+ssl",
                "timeout": 10,
            }
    raise ImproperlyConfigured(
        "EMAIL_URL must start with smtp://, smtp+tls:// or smtp+ssl://, as in smtp+tls://USER:PASSWORD@HOST:587."
    )


AUDINOTE_SENDS_MAIL = bool(_email_url := env.get_string("EMAIL_URL"))
MAILERS = {"default": {"OPTIONS": _parse_smtp_options(_email_url)}} if AUDINOTE_SENDS_MAIL else {}
# Mail is optional: without EMAIL_URL, one-time links are shown instead of sent.
SILENCED_SYSTEM_CHECKS += [] if AUDINOTE_SENDS_MAIL else ["mail.W001"]
DEFAULT_FROM_EMAIL = env.get_string("AUDINOTE_EMAIL_FROM", f"Audinote <audinote@{_host}>")
if not re.fullmatch(r"[^<>@\r\n]*<[^<>@\s]+@[^<>@\s]+>|[^<>@\s]+@[^<>@\s]+", DEFAULT_FROM_EMAIL):
    raise ImproperlyConfigured("AUDINOTE_EMAIL_FROM must be an address, such as Audinote <notes@example.com>.")

# Sign-in

# Failed passwords and codes are limited even if AUDINOTE_RATE_LIMITS is false.
ACCOUNT_RATE_LIMITS = {} if base.AUDINOTE_RATE_LIMITS else dict.fromkeys(["login", "signup", "reset_password_from_key"])
SOCIALACCOUNT_PROVIDERS = read_social_providers()

AUDINOTE_SIGNUP = env.get_string("AUDINOTE_SIGNUP", defaults.AUDINOTE_SIGNUP).lower().removeprefix("@")
if AUDINOTE_SIGNUP not in ("closed", "open"):
    if not re.fullmatch(DOMAIN_PATTERN, AUDINOTE_SIGNUP):
        raise ImproperlyConfigured(f"AUDINOTE_SIGNUP must be closed, open, or a mail domain, not {AUDINOTE_SIGNUP!r}.")
    if not (AUDINOTE_SENDS_MAIL or SOCIALACCOUNT_PROVIDERS):
        raise ImproperlyConfigured(
            "AUDINOTE_SIGNUP names a domain, but nothing can verify an address. Set EMAIL_URL or a sign-in provider."
        )
