"""SOCIALACCOUNT_PROVIDERS, read from environment variables."""

import re
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from audinote_site import environment as env

DOMAIN_PATTERN = r"([a-z0-9-]+\.)+[a-z0-9-]+"
SHARED_TENANTS = ("common", "organizations", "consumers")


def _read_credentials(
    name: str, required: tuple[str, ...] = (), optional: tuple[str, ...] = ()
) -> dict[str, Any] | None:
    """Return the allauth app for AUDINOTE_`name`_*, or None if none is set. Raise if a required variable is missing."""
    required = ("CLIENT_ID", "CLIENT_SECRET", *required)
    values = {part: env.get_string(f"AUDINOTE_{name}_{part}") for part in required + optional}
    if not (present := [part for part, value in values.items() if value]):
        return None
    if missing := [f"AUDINOTE_{name}_{part}" for part in required if not values[part]]:
        raise ImproperlyConfigured(f"AUDINOTE_{name}_{present[0]} is set, so {' and '.join(missing)} must be too.")
    return {"client_id": values["CLIENT_ID"], "secret": values["CLIENT_SECRET"], "settings": {}}


def _read_trusted_domains(name: str) -> list[str]:
    domains = [domain.lower() for domain in env.get_list(name)]
    if not all(re.fullmatch(DOMAIN_PATTERN, domain) for domain in domains):
        raise ImproperlyConfigured(f"{name} must list mail domains, such as example.com.")
    return domains


def _read_microsoft_app() -> dict[str, Any] | None:
    if app := _read_credentials("MICROSOFT", optional=("TENANT", "TRUSTED_DOMAINS")):
        tenant = env.get_string("AUDINOTE_MICROSOFT_TENANT", "common").lower()
        trusted = _read_trusted_domains("AUDINOTE_MICROSOFT_TRUSTED_DOMAINS")
        if not re.fullmatch(r"[a-z0-9.-]+", tenant):
            raise ImproperlyConfigured("AUDINOTE_MICROSOFT_TENANT must be a tenant's id or domain.")
        if trusted and tenant in SHARED_TENANTS:
            raise ImproperlyConfigured(
                "AUDINOTE_MICROSOFT_TRUSTED_DOMAINS needs your own AUDINOTE_MICROSOFT_TENANT, "
                "since any other tenant can claim any address."
            )
        app["settings"] = {"tenant": tenant, "verified_email": trusted}
    return app


def _read_openid_connect_app() -> dict[str, Any] | None:
    if app := _read_credentials("OIDC", required=("URL",), optional=("NAME", "TRUSTED_DOMAINS")):
        url = env.get_string("AUDINOTE_OIDC_URL").rstrip("/")
        if not re.match(r"https://\w|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url):
            raise ImproperlyConfigured("AUDINOTE_OIDC_URL must be the provider's issuer, starting with https://.")
        app |= {"provider_id": "oidc", "name": env.get_string("AUDINOTE_OIDC_NAME", "single sign-on")}
        app["settings"] = {"server_url": url, "verified_email": _read_trusted_domains("AUDINOTE_OIDC_TRUSTED_DOMAINS")}
    return app


def read_social_providers() -> dict[str, Any]:
    apps = {
        "google": _read_credentials("GOOGLE"),
        "microsoft": _read_microsoft_app(),
        "github": _read_credentials("GITHUB"),
        "openid_connect": _read_openid_connect_app(),
    }
    return {name: {"APPS": [app], "OAUTH_PKCE_ENABLED": True} for name, app in apps.items() if app}
