import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from audinote_site.settings import web

MICROSOFT = {"AUDINOTE_MICROSOFT_CLIENT_ID": "x", "AUDINOTE_MICROSOFT_CLIENT_SECRET": "x"}
OIDC = {"AUDINOTE_OIDC_CLIENT_ID": "x", "AUDINOTE_OIDC_CLIENT_SECRET": "x"}


@pytest.fixture
def load_web_settings(monkeypatch):
    def load_settings(environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return runpy.run_path(web.__file__)

    return load_settings


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"AUDINOTE_SIGNUP": "yes"}, "closed, open, or a mail domain"),
        ({"AUDINOTE_SIGNUP": "example.com"}, "nothing can verify"),
        ({"EMAIL_URL": "mail.example.com"}, "EMAIL_URL must"),
        ({"EMAIL_URL": "smtp://mail.example.com:many"}, "EMAIL_URL must"),
        ({"AUDINOTE_EMAIL_FROM": "Audinote"}, "must be an address"),
        ({"AUDINOTE_GOOGLE_CLIENT_ID": "x"}, "AUDINOTE_GOOGLE_CLIENT_SECRET must be too"),
        (OIDC, "AUDINOTE_OIDC_URL must be too"),
        (OIDC | {"AUDINOTE_OIDC_URL": "http://localhost.example.com"}, "starting with https"),
        (MICROSOFT | {"AUDINOTE_MICROSOFT_TRUSTED_DOMAINS": "example.com"}, "needs your own"),
    ],
)
def test_invalid_setting_stops_start_up_with_the_reason(load_web_settings, environment, reason):
    with pytest.raises(ImproperlyConfigured, match=reason):
        load_web_settings(environment)


def test_email_url_sets_the_smtp_port_and_credentials(load_web_settings):
    loaded = load_web_settings(
        {"EMAIL_URL": "smtp+tls://me%40example.com:p%2Fw@mail.example.com", "AUDINOTE_SIGNUP": "@Example.com"}
    )
    options = loaded["MAILERS"]["default"]["OPTIONS"]
    assert [options[name] for name in ("username", "password", "port", "use_tls")] == [
        "me@example.com",
        "p/w",
        587,
        True,
    ]
    assert loaded["AUDINOTE_SIGNUP"] == "example.com"


def test_https_install_passes_the_deployment_checks(install):
    checked = install.run_command(
        "manage", "check", "--deploy", "--fail-level=WARNING", AUDINOTE_URL="https://notes.example.com"
    )
    assert "no issues" in checked
