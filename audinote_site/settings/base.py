"""URLs, storage, rate limits, jobs and logging."""

import ssl
import sys
from typing import Any
from urllib.parse import urlsplit

import environ
from django.http.request import split_domain_port

from audinote_common import defaults
from audinote_site import environment as env

# If set for another service, these would add its headers to model requests, or replace REDIS_URL as the broker.
env.remove_variables("OPENAI_", "CELERY_")

# Daphne only replaces `runserver`, and is slow to import.
INSTALLED_APPS = [*(["daphne"] if "runserver" in sys.argv else []), *defaults.AUDINOTE_APPS]
ROOT_URLCONF = "audinote_site.urls"
ASGI_APPLICATION = "audinote_site.asgi.application"
TIME_ZONE = "UTC"

AUDINOTE_HOME = env.create_private_directory("AUDINOTE_HOME", env.DEFAULT_HOME)
AUDINOTE_MEDIA = env.create_private_directory("AUDINOTE_MEDIA", str(AUDINOTE_HOME / "media"))
SECRET_KEY = env.get_string("AUDINOTE_SECRET_KEY") or env.get_or_create_secret_key(AUDINOTE_HOME)

# URLs

_url = env.get_string("AUDINOTE_URL") or f"http://localhost:{env.get_integer('AUDINOTE_PORT', 8000)}"
AUDINOTE_URL = env.parse_origin("AUDINOTE_URL", _url)
ALLOWED_HOSTS = [split_domain_port(urlsplit(AUDINOTE_URL).netloc)[0], *defaults.LOOPBACK_HOSTS]
_origins = env.get_list("AUDINOTE_ALLOWED_ORIGINS")
AUDINOTE_ALLOWED_ORIGINS = [env.parse_origin("AUDINOTE_ALLOWED_ORIGINS", origin) for origin in _origins]
AUDINOTE_TRUSTED_PROXIES = env.get_networks("AUDINOTE_TRUSTED_PROXIES")
MCP_ENABLED = env.get_boolean("MCP_ENABLED", defaults.MCP_ENABLED)
AUDINOTE_CLIENT_METADATA = env.get_boolean("AUDINOTE_CLIENT_METADATA", defaults.AUDINOTE_CLIENT_METADATA)

# Rate limits

AUDINOTE_RATE_LIMITS = env.get_boolean("AUDINOTE_RATE_LIMITS", defaults.AUDINOTE_RATE_LIMITS)
AUDINOTE_RATES = {
    name: env.get_rate(f"AUDINOTE_RATE_{name.upper()}", default) for name, default in defaults.AUDINOTE_RATES.items()
}

# Database

_database: dict[str, Any]
if _url := env.get_url("DATABASE_URL", "postgres", "postgresql"):
    _database = environ.Env.db_url_config(_url)
    _database["CONN_HEALTH_CHECKS"] = True
    # Short timeouts, so that requests fail fast during an outage and succeed as soon as it ends.
    _pool = {"min_size": 1, "max_size": 20, "timeout": 2, "reconnect_timeout": 2, "max_idle": 60}
    _database["OPTIONS"] = {"connect_timeout": 5, "pool": _pool} | _database.get("OPTIONS", {})
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": AUDINOTE_HOME / env.SQLITE_FILE,
        "CONN_MAX_AGE": None,
        "OPTIONS": dict(defaults.AUDINOTE_SQLITE_OPTIONS),
    }
DATABASES = {"default": _database}

# State that processes share: in Redis, or else in the memory of the single web process

_cache: dict[str, Any] = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 10**5}}
if REDIS_URL := env.get_url("REDIS_URL", "redis", "rediss"):
    _cache = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}
    _cache["OPTIONS"] = defaults.REDIS_OPTIONS
    # Publish and subscribe, so that Redis never stores meeting text.
    CHANNEL_LAYERS: dict[str, Any] = {
        "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
    }
CACHES = {"default": _cache}

# Jobs

CELERY_BROKER_URL = REDIS_URL
if REDIS_URL.startswith("rediss:"):
    # Kombu defaults to CERT_NONE. The other clients use redis-py's defaults, which are these.
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# A worker retries Redis indefinitely, but a request that dispatches a job must fail fast.
CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, "socket_connect_timeout": 2}
CELERY_TASK_DEFAULT_QUEUE = "quick"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1

# Logging

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"private": {"()": "audinote_site.logs.RedactingFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "private"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "actions_api": {"level": "INFO"},
        "mcp_gateway": {"level": "INFO"},
        # These libraries' warnings quote request data.
        "django": {"handlers": [], "level": "ERROR"},
        "mcp": {"level": "ERROR"},
    },
}
