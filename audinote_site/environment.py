"""Parsers for environment variables. An invalid value raises `ImproperlyConfigured`; it never selects the default."""

import os
import secrets
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock
from platformdirs import user_data_dir

# `NAME_FILE` names a file that holds the value of `NAME`, as container secrets do.
_env = environ.FileAwareEnv()

DEFAULT_HOME = user_data_dir("audinote", appauthor=False)
SQLITE_FILE = "audinote.sqlite3"
_BOOLEANS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
_DEFAULT_PORTS = {"http": 80, "https": 443}


def remove_variables(*prefixes: str) -> None:
    """Remove variables that start with one of `prefixes`, so that no library or child process reads them."""
    for name in list(os.environ):
        if name.startswith(prefixes):
            del os.environ[name]


def get_string(name: str, default: str = "") -> str:
    try:
        return str(_env.ENVIRON.get(name, "")).strip() or default
    except OSError, UnicodeError:
        raise ImproperlyConfigured(f"{name}_FILE must be a text file that this user can read.") from None


def get_list(name: str) -> list[str]:
    return get_string(name).replace(",", " ").split()


def get_boolean(name: str, default: bool) -> bool:
    value = get_string(name, str(default))
    if value.lower() not in _BOOLEANS:
        raise ImproperlyConfigured(f"{name} must be true or false, not {value!r}.")
    return _BOOLEANS[value.lower()]


def get_choice(name: str, choices: tuple[str, ...], default: str) -> str:
    if (value := get_string(name, default)) not in choices:
        raise ImproperlyConfigured(f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}.")
    return value


def get_integer(name: str, default: int, *, minimum: int = 1) -> int:
    value = get_string(name, str(default))
    if not value.isdecimal() or int(value) < minimum:
        raise ImproperlyConfigured(f"{name} must be a whole number, {minimum} or more, not {value!r}.")
    return int(value)


def get_api_key(name: str) -> str:
    # An HTTP client's error for an invalid header would quote the key.
    value = get_string(name)
    if not (value.isascii() and value.isprintable()):
        raise ImproperlyConfigured(f"{name} must be one line of ASCII.")
    return value


def get_rate(name: str, default: str) -> str:
    if not (value := get_string(name)):
        return default
    # `limits` is slow to import.
    from limits import parse

    try:
        parse(value)
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be a rate such as {default}, not {value!r}.") from None
    return value


def parse_origin(name: str, value: str) -> str:
    """Normalize `value` as a browser's Origin header: lower case, without a default port."""
    try:
        url = urlsplit(value.lower())
        if url.scheme in _DEFAULT_PORTS and url.hostname and not (url.path.strip("/") or url.query or url.username):
            host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
            return f"{url.scheme}://{host}" + ("" if url.port in (None, _DEFAULT_PORTS[url.scheme]) else f":{url.port}")
    except ValueError:
        pass
    raise ImproperlyConfigured(f"{name} must be an origin with no path, such as https://notes.example.com.")


def get_url(name: str, *schemes: str) -> str:
    """Return a URL with one of `schemes`, or "". The error omits the value, which may hold a password."""
    value = get_string(name)
    if value and value.partition("://")[0] not in schemes:
        raise ImproperlyConfigured(f"{name} must be a URL that starts with {schemes[0]}://.")
    return value


def get_networks(name: str) -> list[str]:
    try:
        return [str(ip_network(item, strict=False)) for item in get_list(name)]
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be addresses or networks, such as 127.0.0.1,10.0.0.0/24.") from None


def get_path(name: str, default: str) -> Path:
    return Path(get_string(name, default)).expanduser().resolve()


def create_private_directory(name: str, default: str) -> Path:
    directory = get_path(name, default)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A directory with unrelated files keeps its mode. The umask makes our files in it private.
        if (directory / "secret.key").exists() or not any(directory.iterdir()):
            directory.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(f"{name}: can't use {directory}: {error.strerror}.") from None
    return directory


def get_or_create_secret_key(directory: Path) -> str:
    path = directory / "secret.key"
    with FileLock(directory / "secret.lock"):
        if not path.exists() or not path.stat().st_size:
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(50))
        return path.read_text().strip()
