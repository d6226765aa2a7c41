import re
import socket

import pytest
from django.contrib import admin
from django.contrib.sessions.models import Session
from django.test import Client

from accounts import credits
from accounts.models import CreditEntry, Link, Member, Plan
from accounts.selectors import get_member_by_email, is_verified_admin
from accounts.services import links
from apikeys.models import ApiKey
from audinote_common.db.write_buffer import flush_write_buffers
from tests.accounts.conftest import PASSWORD, enable_two_step, get_signed_in_email, sign_in
from tests.support.library import add_key, run_jobs, snapshot_database

ADMIN = "/admin/accounts"


@pytest.fixture
def admin_client(outsider):
    client = Client()
    client.force_login(outsider)
    return client


def find_displayed_link(response):
    return next(iter(re.findall(r"http[^<]+/account/link/\w+", response.text)), None)


def test_only_allowlisted_models_are_registered_and_their_pages_open(admin_client):
    names = {model._meta.model_name for model in admin.site._registry}
    assert names == {"member", "invitation", "plan", "creditentry", "client"}
    for name in names - {"client"}:
        assert admin_client.get(f"{ADMIN}/{name}/?q=a").status_code == 200
    assert [admin_client.get(path).status_code for path in ("/admin/mfa/authenticator/", "/admin/r/1/1/")] == [404, 404]


def test_admin_login_uses_the_normal_sign_in(member, client):
    assert client.get("/admin/", follow=True).request["PATH_INFO"] == "/account/login/"
    assert sign_in(member).get(f"{ADMIN}/member/", follow=True).status_code == 403
    Member.objects.update(is_admin=True)
    enable_two_step(member)
    client.post("/admin/login/", {"username": member.email, "password": PASSWORD})
    assert (get_signed_in_email(client), sign_in(member).get("/admin/").status_code) == (None, 302)


def test_administrator_cannot_read_or_set_credentials(member, admin_client):
    reset = links.issue_reset_link(member).link
    change = f"{ADMIN}/member/{member.pk}/change/"
    admin_client.post(change, {"name": "M", "is_active": "on", "email": "me@example.com", "password": "mine"})
    after = Member.objects.get(pk=member.pk)
    assert (after.name, after.email, after.password) == ("M", member.email, member.password)
    assert member.password not in admin_client.get(change).text
    for query in ("member/?password__startswith=m", "member/?meetings__id=1", "invitation/?digest__gt=8"):
        assert admin_client.get(f"{ADMIN}/{query}").status_code != 200
    assert admin_client.get(f"{ADMIN}/member/?is_admin__exact=1&plan__isnull=True").status_code == 200
    assert admin_client.get(f"{ADMIN}/invitation/{reset.pk}/change/").status_code == 302
    assert admin_client.get(f"{ADMIN}/member/add/").status_code == 403
    assert "already has" in admin_client.post(f"{ADMIN}/invitation/add/", {"email": "MINA@example.com"}).text


def test_displayed_invitation_does_not_verify_the_address(admin_client, client):
    url = find_displayed_link(
        admin_client.post(f"{ADMIN}/invitation/add/", {"email": "kai@example.com", "is_admin": "on"})
    )
    assert find_displayed_link(admin_client.get(f"{ADMIN}/invitation/{Link.objects.get().pk}/change/")) is None
    client.post(url, {"password": PASSWORD})
    kai = get_member_by_email("kai@example.com")
    assert (kai.is_admin, is_verified_admin(kai)) == (True, False)


def test_mailed_invitation_is_not_displayed(admin_client, outbox):
    assert find_displayed_link(admin_client.post(f"{ADMIN}/invitation/add/", {"email": "kai@example.com"})) is None
    assert (outbox[0].to, Link.objects.get().proves_address) == (["kai@example.com"], True)


def test_mail_failure_displays_the_invitation_and_logs_no_address(admin_client, outbox, settings, caplog):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        host, port = unlistening_socket.getsockname()
        settings.MAILERS = {"default": {"OPTIONS": {"host": host, "port": port}}}
        assert find_displayed_link(admin_client.post(f"{ADMIN}/invitation/add/", {"email": "kai@example.com"}))
    assert ("EMAIL_URL" in caplog.text, "kai" in caplog.text, Link.objects.get().proves_address) == (True, False, False)


def test_deactivation_revokes_credentials_and_excludes_own_account(member, outsider, admin_client):
    browser, _ = sign_in(member), add_key(member)
    for target in (member, outsider):
        admin_client.post(f"{ADMIN}/member/{target.pk}/change/", {})
    admin_client.post(f"{ADMIN}/member/{member.pk}/change/", {"is_active": "on"})
    assert (
        get_signed_in_email(browser),
        ApiKey.objects.filter(revoked_at=None).count(),
        get_signed_in_email(sign_in(member)),
    ) == (
        None,
        0,
        member.email,
    )
    assert admin_client.post(f"{ADMIN}/member/{outsider.pk}/delete/", {"post": "yes"}).status_code == 403


def test_deletion_shows_no_content_and_leaves_no_rows(member, meeting, admin_client, client):
    admin_client.post(f"{ADMIN}/member/{member.pk}/change/", {"is_active": "on", "is_admin": "on", "name": member.name})
    admin_client.post(f"{ADMIN}/creditentry/add/", {"member": member.pk, "extra_minutes": 5})
    sign_in(member).post(f"{ADMIN}/invitation/add/", {"email": "kai@example.com"})
    enable_two_step(member), sign_in(member), links.issue_reset_link(member)
    delete = f"{ADMIN}/member/{member.pk}/delete/"
    assert meeting.title not in admin_client.get(delete).text
    admin_client.post(delete, {"post": "yes"})
    run_jobs(), flush_write_buffers()
    stored = snapshot_database()
    assert not [word for word in (member.email, member.name, meeting.title, "kai@") if word in str(stored)]
    assert not any(stored[table] for table in ("admin.LogEntry", "mfa.Authenticator", "usersessions.UserSession"))
    assert [session.pk for session in Session.objects.all()] == [admin_client.session.session_key]


def test_credit_ledger_is_append_only(owner, admin_client):
    admin_client.post(f"{ADMIN}/plan/add/", {"name": "Team", "monthly_minutes": 10, "allows_assistants": "on"})
    admin_client.post(f"{ADMIN}/member/{owner.pk}/change/", {"is_active": "on", "plan": Plan.objects.get().pk})
    for minutes in (30, -5, 10**12):
        admin_client.post(f"{ADMIN}/creditentry/add/", {"member": owner.pk, "extra_minutes": minutes})
    entry = f"{ADMIN}/creditentry/{CreditEntry.objects.get().pk}"
    assert [admin_client.post(f"{entry}/{verb}/", {"post": "yes"}).status_code for verb in ("change", "delete")] == [
        403,
        403,
    ]
    assert (admin_client.get(f"{entry}/change/").status_code, credits.get_balance(owner.pk)) == (200, (10, 30))
