"""The credit ledger, the library export and account deletion."""

import io
import json
import tracemalloc
from functools import partial
from zipfile import ZipFile

import httpx2
import pytest
from django.conf import settings
from django.test import Client

from accounts import credits
from accounts.models import Member
from accounts.services.members import create_member, deactivate_member
from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from meetings.recordings.models import Recording
from meetings.services.account_deletion import erase_own_account
from meetings.summaries.services import request_summary
from tests.support.concurrency import run_concurrently
from tests.support.fake_model import serve_fake_model
from tests.support.library import add_meeting, assign_plan, run_jobs

DELETE_URL = "/account/data/erase/"
PASSWORD = "seven quiet herons"


def create_client(member):
    member.set_password(PASSWORD)
    member.save()
    client = Client(HTTP_HOST="localhost")
    client.force_login(member)
    return client


def reauthenticate(client):
    return client.post(f"/account/confirm/?next={DELETE_URL}", {"password": PASSWORD}, follow=True)


def test_ledger_names_the_meeting_of_each_charge(owner, access, meeting, outsider, settings):
    client = create_client(owner)
    assert "unmetered" in client.get("/account/credits/").text
    assign_plan(owner, monthly_minutes=60)
    run_jobs()
    credits.grant_minutes(outsider.pk, 777)
    credits.grant_minutes(owner.pk, 30)
    # Only a language model's summary is charged.
    with serve_fake_model(settings):
        request_summary(access, meeting.pk)
    credits.charge_minutes(owner.pk, 70, "job:forgotten")
    credits.refund_minutes("job:forgotten")
    response = client.get("/account/credits/")
    rows = [
        (entry.subscription_minutes, entry.extra_minutes, job and job.meeting.title)
        for entry, job in response.context["rows"]
    ]
    assert rows == [(59, 11, None), (-59, -11, None), (-1, 0, "Budget review"), (0, 30, None)]
    assert all(text in response.text for text in ("89 minutes left", "59 of 60", "Budget review", "+30"))


@pytest.fixture
def download(server, owner):
    cookie = settings.SESSION_COOKIE_NAME
    with httpx2.Client(base_url=server, cookies={cookie: create_client(owner).cookies[cookie].value}) as http:
        http.get("/account/data/")
        token = http.cookies[settings.CSRF_COOKIE_NAME]
        yield partial(http.stream, "POST", "/account/data/export/", data={"csrfmiddlewaretoken": token})


def test_export_contains_only_the_members_library(download, owner, outsider):
    add_meeting(owner, "Salaries", private=True)
    add_meeting(outsider, "Not theirs")
    with download() as response:
        assert response.headers["Content-Disposition"].startswith('attachment; filename="audinote-')
        archive = ZipFile(io.BytesIO(response.read()))
    assert archive.testzip() is None
    (name,) = [name for name in archive.namelist() if name.startswith("meetings/")]
    assert json.loads(archive.read(name))["title"] == "Salaries"


def test_export_is_streamed_in_constant_memory(download, meeting):
    size = 48 * 2**20
    path = Recording.objects.create(meeting=meeting, size=size, extension="wav").path
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        file.truncate(size)
    tracemalloc.start()
    try:
        with download() as response:
            received = sum(map(len, response.iter_raw()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert received > size
    assert peak < size / 6


def test_deletion_requires_the_password_and_the_email(owner, meeting, outsider):
    other_meeting, client = add_meeting(outsider), create_client(owner)
    assert client.post(DELETE_URL, {"email": owner.email}).url == f"/account/confirm/?next={DELETE_URL}"
    # Reauthentication doesn't replay the rejected POST.
    assert "Type your email address" in reauthenticate(client).text
    assert client.post(DELETE_URL, {"email": outsider.email}).context["form"].errors
    assert Member.objects.filter(pk=owner.pk, is_active=True).exists()
    assert "is being erased" in client.post(DELETE_URL, {"email": owner.email.upper()}, follow=True).text
    run_jobs()
    assert (list(Member.objects.all()), list(Meeting.objects.all())) == ([outsider], [other_meeting])
    assert client.get("/todos").url.startswith("/account/login/")


def test_last_administrator_is_not_deleted_while_other_members_exist(owner, outsider):
    deactivate_member(create_member("ines@example.com", is_admin=True))
    client = create_client(outsider)
    assert DELETE_URL not in client.get("/account/data/").text
    reauthenticate(client)
    assert client.post(DELETE_URL, {"email": outsider.email}).url == "/account/data/"
    assert Member.objects.filter(pk=outsider.pk, is_active=True).exists()
    Member.objects.exclude(pk=outsider.pk).delete()
    client.post(DELETE_URL, {"email": outsider.email})
    run_jobs()
    assert not Member.objects.exists()


def test_two_administrators_cannot_both_delete_their_accounts(owner, outsider):
    def try_deletion(member):
        try:
            erase_own_account(member)
        except ServiceError:
            return "rejected"
        return "deleted"

    administrators = (outsider, create_member("ines@example.com", is_admin=True))
    assert sorted(run_concurrently(*(partial(try_deletion, member) for member in administrators))) == [
        "deleted",
        "rejected",
    ]
