import time
from concurrent.futures import Executor

import pytest
from allauth.mfa.totp.internal import auth as totp
from django.core.cache import cache
from django.test import Client

from accounts.services import links
from accounts.signals import member_signed_out_everywhere
from audinote_site.settings.providers import read_social_providers
from tests.accounts.provider import SECRET, serve_provider

PASSWORD = "plum orbit lantern"
NEW_PASSWORD = "quiet harbour 1987"


def generate_totp_code(secret, periods_ahead=0):
    return totp.format_hotp_value(totp.hotp_value(secret, int(time.time()) // 30 + periods_ahead))


def enable_two_step(member):
    secret = totp.generate_totp_secret()
    totp.TOTP.activate(member, secret)
    return secret


def sign_in(member, password=PASSWORD, **headers):
    client = Client(headers=headers)
    client.post("/account/login/", {"login": member.email, "password": password})
    return client


def get_signed_in_email(client):
    """Return the email address of the member that `client` is signed in as, or None."""
    response = client.get("/account/")
    return response.context["user"].email if response.status_code == 200 else None


def build_password_form(**fields):
    return {"password": NEW_PASSWORD, "again": NEW_PASSWORD, **fields}


@pytest.fixture(autouse=True)
def cleared_rate_limits():
    cache.clear()


@pytest.fixture
def member(owner):
    owner.set_password(PASSWORD)
    owner.save()
    return owner


@pytest.fixture
def outbox(settings, mailoutbox, monkeypatch):
    class SynchronousExecutor(Executor):
        def submit(self, function, *args):
            function(*args)

    settings.AUDINOTE_SENDS_MAIL = True
    monkeypatch.setattr(links, "_mail_executor", SynchronousExecutor())
    return mailoutbox


@pytest.fixture
def signed_out_members(connect_receiver):
    """The members for whom `member_signed_out_everywhere` was sent."""
    members = []
    connect_receiver(member_signed_out_everywhere, lambda member, **kwargs: members.append(member))
    return members


@pytest.fixture
def provider(settings, monkeypatch):
    """A local OpenID Connect provider, configured through environment variables."""
    with serve_provider() as provider:
        for name, value in {"URL": provider.url, "CLIENT_ID": "notes", "CLIENT_SECRET": SECRET, "NAME": "Acme"}.items():
            monkeypatch.setenv(f"AUDINOTE_OIDC_{name}", value)
        settings.SOCIALACCOUNT_PROVIDERS = read_social_providers()
        yield provider
