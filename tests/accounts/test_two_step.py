"""Encryption of two-step secrets."""

from importlib import import_module

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import SECRET_SESSION_KEY, generate_totp_secret
from allauth.mfa.utils import decrypt
from django.apps import apps
from django.contrib.sessions.models import Session
from django.core import signing
from django.db import connection
from typer.testing import CliRunner

from audinote_site import cli, doctor, startup
from tests.accounts.conftest import enable_two_step, generate_totp_code, get_signed_in_email, sign_in

migration = import_module("accounts.migrations.0002_encrypt_two_step_secrets")
ACTIVATE_PATH = "/account/two-step/app/activate/"


def dump_secret_tables():
    """Return what a database dump holds. Sessions are signed and compressed, which hides nothing."""
    sessions = [signing.loads(row.session_data, salt=migration.SESSION_SALT) for row in Session.objects.all()]
    return str([sessions, list(Authenticator.objects.order_by("pk").values_list("data"))])


def submit_code(member, code):
    browser = sign_in(member)
    return browser, browser.post("/account/login/code/", {"code": code})


def test_the_database_holds_no_secret_during_or_after_setup(member):
    browser = sign_in(member)
    secret = browser.get(ACTIVATE_PATH).context["form"].secret
    assert secret not in dump_secret_tables()
    page = browser.post(ACTIVATE_PATH, {"code": generate_totp_code(secret)}, follow=True)
    seed = decrypt(Authenticator.objects.get(type="recovery_codes").data["seed"])
    assert [value in dump_secret_tables() for value in (secret, seed)] == [False, False]
    for code in (generate_totp_code(secret, 1), page.context["unused_codes"][0]):
        assert get_signed_in_email(submit_code(member, code)[0]) == member.email


def test_the_migration_encrypts_existing_secrets_once_and_keeps_codes_and_logins(member, settings):
    browser, secret, seed = sign_in(member), generate_totp_secret(), RecoveryCodes.generate_seed()
    data = dict(browser.session) | {SECRET_SESSION_KEY: secret}
    Session.objects.update(session_data=signing.dumps(data, salt=migration.SESSION_SALT))
    Authenticator.objects.create(user=member, type="totp", data={"secret": secret})
    recovery = Authenticator.objects.create(user=member, type="recovery_codes", data={"seed": seed, "used_mask": 1})
    adapter, settings.MFA_ADAPTER = settings.MFA_ADAPTER, "allauth.mfa.adapter.DefaultMFAAdapter"
    used_code, unused_code, *_ = recovery.wrap().generate_codes()
    settings.MFA_ADAPTER = adapter

    for _ in range(2):
        migration.encrypt_secrets(apps, connection.schema_editor())
    assert [value in dump_secret_tables() for value in (secret, seed)] == [False, False]
    assert get_signed_in_email(browser) == member.email
    emails = [
        get_signed_in_email(submit_code(member, code)[0])
        for code in (generate_totp_code(secret), unused_code, used_code)
    ]
    assert emails == [member.email, member.email, None]

    migration.decrypt_secrets(apps, connection.schema_editor())
    assert Authenticator.objects.get(type="totp").data == {"secret": secret}


def test_a_changed_secret_key_blocks_sign_in_until_it_is_restored_or_the_member_is_reset(
    member, settings, monkeypatch, caplog
):
    secret, original_key = enable_two_step(member), settings.SECRET_KEY
    settings.SECRET_KEY = "another key"
    browser, page = submit_code(member, generate_totp_code(secret))
    assert (page.status_code, "secret key has changed" in page.text, get_signed_in_email(browser)) == (200, True, None)
    assert "audinote doctor" in caplog.text
    with pytest.raises(doctor.CheckError, match=f"{member.email}.*--two-step"):
        doctor._check_two_step_secrets()

    settings.SECRET_KEY = original_key
    assert get_signed_in_email(submit_code(member, generate_totp_code(secret))[0]) == member.email

    settings.SECRET_KEY = "another key"
    for name in ("require_install", "set_up_django", "apply_migrations"):
        monkeypatch.setattr(startup, name, lambda: None)
    assert CliRunner().invoke(cli.app, ["member", "reset", member.email, "--two-step"]).exit_code == 0
    assert get_signed_in_email(sign_in(member)) == member.email
    doctor._check_two_step_secrets()
