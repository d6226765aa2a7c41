import re
from functools import partial

import pytest
from django.test import Client
from django.utils import timezone
from typer.testing import CliRunner

from accounts.models import Link, Member, Plan
from accounts.selectors import has_verified_email, is_verified_admin
from accounts.services import links, members
from audinote_common.exceptions import ServiceError
from audinote_site import cli, startup
from tests.accounts.conftest import (
    PASSWORD,
    build_password_form,
    enable_two_step,
    generate_totp_code,
    get_signed_in_email,
    sign_in,
)
from tests.support.concurrency import run_concurrently
from tests.support.library import snapshot_database

KAI = {"email": "kai@example.com", "name": "Kai", "password": PASSWORD}


def extract_link(message):
    return re.search(r"\S+/account/link/\S+", message.body)[0]


def test_first_run_link_creates_one_verified_administrator(transactional_db, client, settings):
    earlier, url = links.issue_first_run_url(), links.issue_first_run_url()
    assert url.startswith(settings.AUDINOTE_URL)
    assert url.rpartition("/")[2] not in str(snapshot_database())
    assert list(client.post(url, KAI | {"password": "short"}).context["form"].errors) == ["password"]
    client.post(url, KAI)
    assert (get_signed_in_email(client), is_verified_admin(Member.objects.get())) == ("kai@example.com", True)
    assert (Client().get(url).status_code, Client().get(earlier).status_code) == (404, 404)
    assert links.issue_first_run_url() is None


def test_creating_a_member_invalidates_the_first_run_link(transactional_db, client):
    url = links.issue_first_run_url()
    members.erase_member(members.create_member("mina@example.com"))
    assert client.post(url, KAI).status_code == 404


def test_concurrent_first_run_requests_create_one_administrator(transactional_db):
    urls = [links.issue_first_run_url(), links.issue_first_run_url()] * 3
    posts = [partial(Client().post, url, KAI | {"email": f"{n}@example.com"}) for n, url in enumerate(urls)]
    assert [response.status_code for response in run_concurrently(*posts)].count(302) == Member.objects.count() == 1


def test_concurrent_reset_requests_set_one_password(member, signed_out_members):
    url = links.issue_reset_link(member).url
    statuses = [
        response.status_code for response in run_concurrently(*[partial(Client().post, url, build_password_form())] * 6)
    ]
    assert (sorted(statuses), signed_out_members) == ([302, 404, 404, 404, 404, 404], [member])


def test_invitation_determines_the_address_role_and_plan(member):
    replaced = links.invite_member("kai@example.com", is_admin=True).url
    url = links.invite_member(" Kai@Example.com", plan=Plan.objects.create(name="Team")).url
    browser = sign_in(member)
    assert [browser.get(link).status_code for link in (replaced, url, url)] == [404, 200, 200]
    browser.post(url, KAI | {"email": "boss@example.com", "is_admin": "on"})
    kai = Member.objects.get(name="Kai")
    assert (get_signed_in_email(browser), kai.is_admin, kai.plan.name) == ("kai@example.com", False, "Team")


@pytest.mark.parametrize("address", ["MINA@example.com", "kai", "", "a@example.com\nBcc: b@example.com", "a\0@b.co"])
def test_invalid_or_registered_address_cannot_be_invited(owner, address):
    with pytest.raises(ServiceError):
        links.invite_member(address)


def test_expired_link_is_rejected(member, client):
    url = links.issue_reset_link(member).url
    Link.objects.update(expires_at=timezone.now())
    assert (client.post(url, build_password_form()).status_code, get_signed_in_email(sign_in(member))) == (
        404,
        member.email,
    )


def test_reset_by_mail_does_not_reveal_membership_or_skip_two_step(member, outbox, settings, signed_out_members):
    other_browser, secret, client = sign_in(member), enable_two_step(member), Client(headers={"host": "127.0.0.1:1"})
    addresses = ("nobody@example.com", "Mina@example.com")
    pages = {client.post("/account/password/reset/", {"email": email}, follow=True).text for email in addresses}
    (message,) = outbox
    assert (len(pages), message.to) == (1, [member.email])
    assert extract_link(message).startswith(settings.AUDINOTE_URL)
    client.post(extract_link(message), build_password_form())
    assert (get_signed_in_email(client), get_signed_in_email(other_browser), signed_out_members) == (
        None,
        None,
        [member],
    )
    client.post("/account/login/code/", {"code": generate_totp_code(secret)})
    assert get_signed_in_email(client) == member.email


def test_reset_page_shows_the_command_without_mail(member, client):
    assert "audinote member reset" in client.post("/account/password/reset/", {"email": member.email}).text
    assert not Link.objects.exists()


@pytest.mark.parametrize("policy", ["closed", "example.com"])
def test_sign_up_is_rejected_when_closed_or_unverifiable(owner, client, settings, policy):
    settings.AUDINOTE_SIGNUP = policy
    assert (client.post("/account/signup/", KAI).status_code, Member.objects.count()) == (403, 1)
    assert "/account/signup/" not in client.get("/account/login/").text


def test_open_sign_up_without_mail_requires_a_first_member_and_is_unverified(transactional_db, client, settings):
    settings.AUDINOTE_SIGNUP = "open"
    assert client.post("/account/signup/", KAI).status_code == 403
    members.create_member("mina@example.com"), links.invite_member("noor@example.com")
    for email in ("mina@example.com", "noor@example.com"):
        assert client.post("/account/signup/", KAI | {"email": email}).context["form"].errors
    assert client.post("/account/signup/?next=/account/logins/", KAI).url == "/account/logins/"
    assert (get_signed_in_email(client), has_verified_email(Member.objects.get(name="Kai"))) == (
        "kai@example.com",
        False,
    )


def test_domain_sign_up_admits_only_verified_addresses_of_that_domain(owner, client, settings, outbox):
    settings.AUDINOTE_SIGNUP = "example.com"
    for outside in ("kai@notexample.com", "kai@example.com.example.net", "kai@sub.example.com"):
        assert client.post("/account/signup/", {"email": outside}).context["form"].errors
    for inside in ("kai@example.com", "noor@example.com", owner.email):
        assert client.post("/account/signup/", KAI | {"email": inside}).url == "/account/link/"
    assert (Member.objects.count(), "new password" in outbox[2].body) == (1, True)
    client.post(extract_link(outbox[0]), KAI)
    assert (get_signed_in_email(client), has_verified_email(Member.objects.get(name="Kai"))) == (
        "kai@example.com",
        True,
    )
    settings.AUDINOTE_SIGNUP = "closed"
    assert Client().post(extract_link(outbox[1]), KAI).status_code == 404


@pytest.fixture
def member_command(transactional_db, monkeypatch):
    """A function that runs `audinote member ARGUMENTS` on the test database."""
    for name in ("require_install", "set_up_django", "apply_migrations"):
        monkeypatch.setattr(startup, name, lambda: None)
    return lambda *arguments: CliRunner().invoke(cli.app, ["member", *arguments], catch_exceptions=False).stdout.strip()


def test_reset_command_lets_a_member_without_a_password_sign_in(member_command, client):
    member_command("add", "mina@example.com", "--admin")
    mina = Member.objects.get()
    enable_two_step(mina)
    client.post(member_command("reset", mina.email, "--two-step"), build_password_form())
    assert (get_signed_in_email(client), is_verified_admin(mina)) == (mina.email, True)
    member_command("deactivate", mina.email)
    with pytest.raises(ServiceError, match="deactivated"):
        member_command("reset", mina.email)


def test_invite_command_prints_and_mails_the_link(member_command, client, outbox):
    url = member_command("invite", "kai@example.com", "--admin")
    assert extract_link(outbox[0]) == url
    client.post(url, KAI)
    assert (get_signed_in_email(client), is_verified_admin(Member.objects.get())) == ("kai@example.com", True)
