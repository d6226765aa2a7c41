from pathlib import Path
from urllib.parse import urlsplit

from django.apps import AppConfig
from django.conf import settings
from django.http.request import split_domain_port

from audinote_common import defaults

_PACKAGE = Path(__file__).parent


def _set_default(name: str, value: object) -> None:
    if not hasattr(settings, name):
        setattr(settings, name, value)


class CommonConfig(AppConfig):
    """The app that provides every app's templates, static files, translations and derived settings."""

    name = "audinote_common"
    # A wheel has templates/, static/ and locale/ inside this package; a checkout has them beside it.
    path = str(_PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent)

    def import_models(self) -> None:
        """Complete the settings. Django calls this before it imports the models of later apps."""
        for name in filter(str.isupper, dir(defaults)):
            _set_default(name, getattr(defaults, name))
        url = settings.AUDINOTE_URL
        host, _ = split_domain_port(urlsplit(url).netloc)
        _set_default("AUDINOTE_LOOPBACK", host in defaults.LOOPBACK_HOSTS)
        aliases = defaults.LOOPBACK_HOSTS if host in defaults.LOOPBACK_HOSTS else (host,)
        _set_default("AUDINOTE_OWN_ORIGINS", [url.replace(host, alias, 1) for alias in aliases])
        _set_default("AUDINOTE_TRUSTED_ORIGINS", {*settings.AUDINOTE_OWN_ORIGINS, *settings.AUDINOTE_ALLOWED_ORIGINS})
        _set_default("AUDINOTE_HOME", Path(getattr(settings, "BASE_DIR", ""), "audinote-data").resolve())
        # Not MEDIA_ROOT, which a host project may serve without authentication.
        _set_default("AUDINOTE_MEDIA", settings.AUDINOTE_HOME / "media")
        for directory in (settings.AUDINOTE_HOME, settings.AUDINOTE_MEDIA):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().import_models()
