"""Test data that the benchmarks create inside an installation's own process, through `library.run_fixture`."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import connections, transaction
from django.test import Client
from django.utils import timezone

from accounts.access import Access, Level
from accounts.ids import new_id
from accounts.models import Member
from meetings.models import DraftOperation, Job, Meeting
from meetings.people.models import Appearance, Person
from meetings.people.services import PersonFields, import_people, link_new_people
from meetings.search.indexing.maintenance import refresh_indexes
from meetings.search.models import Embedded, Vector
from meetings.services.meetings import append_notes, attach_text, organize_meeting
from meetings.summaries.todos import create_todo
from meetings.transcripts.models import Speaker, Turn
from oauth_provider.constants import AuthMethod
from oauth_provider.models import AccessToken, Connection, RegistrationSource
from oauth_provider.services.clients import create_client
from oauth_provider.services.connections import ConsentChoices, approve_connection
from oauth_provider.services.tokens import TokenResponse, issue_tokens

NOTE = "Check the figures with finance before the next meeting, and send the slides round. " * 5


@transaction.atomic
def populate_library() -> None:
    """Add dates, folders, tags, notes, documents, to-dos and people to the imported meetings."""
    access = Access.for_owner(Member.objects.get())
    for number, meeting in enumerate(Meeting.objects.order_by("title")):
        attach_text(meeting, "Agenda", NOTE * 4)
        append_notes(access, meeting.pk, NOTE)
        create_todo(access, "Send the slides round", meeting_id=meeting.pk)
        folder, tags = f"Team {number % 4}/Project {number % 20}", [f"Topic {number % 15}"]
        recorded_at = timezone.now() - timedelta(hours=8 * number)
        organize_meeting(access, meeting.pk, folder=folder, add_tags=tags, recorded_at=recorded_at)
    names = Speaker.objects.exclude(name="").order_by("name").values_list("name", flat=True).distinct()
    import_people(access, [PersonFields(name=name, company="Example") for name in names[:200]])


@transaction.atomic
def create_connection(
    member: Member, level: Level = Level.READ, *, folders: Collection[str] | None = None, name: str = "Local client"
) -> tuple[Connection, TokenResponse]:
    """Register an OAuth client, approve it as the consent page does, and issue its tokens. The tests use this too."""
    client, _ = create_client(
        RegistrationSource.DCR, AuthMethod.NONE, name=name, redirect_uris="http://127.0.0.1/callback"
    )
    connection = approve_connection(member, client, ConsentChoices(level, folders))
    return connection, issue_tokens(connection)


def create_tokens() -> str:
    """Return an access token that is valid for a day, its refresh token and its client id, separated by spaces."""
    connection, token_response = create_connection(Member.objects.get(), Level.WRITE)
    AccessToken.objects.update(expires=timezone.now() + timedelta(days=1))
    return f"{token_response['access_token']} {token_response['refresh_token']} {connection.client.client_id}"


def create_session_cookie() -> str:
    client = Client()
    client.force_login(Member.objects.get())
    return f"{settings.SESSION_COOKIE_NAME}={client.cookies[settings.SESSION_COOKIE_NAME].value}"


def _copy_rows(model: Any, original_id: str, copy_id: str) -> None:
    fields = [field for field in model._meta.concrete_fields if field.name != "meeting"]
    if model in (Turn, Vector, Embedded):
        # These tables have millions of rows, so copy them in SQL.
        table, quote_name = model._meta.db_table, connections["default"].ops.quote_name
        columns = ", ".join(quote_name(field.column) for field in fields if not field.primary_key)
        with connections["default"].cursor() as cursor:
            select = f"SELECT %s, {columns} FROM {table} WHERE meeting_id = %s"
            cursor.execute(f"INSERT INTO {table} (meeting_id, {columns}) {select}", [copy_id, original_id])
        return
    rows = model.objects.filter(meeting_id=original_id).values(*(field.attname for field in fields if not field.unique))
    model.objects.bulk_create(model(meeting_id=copy_id, **row) for row in rows.order_by("pk"))


def multiply_library(factor: int = 10) -> None:
    """Copy the library, vectors included, to `factor` times its size. Copies get earlier dates, to keep the density."""
    child_models = [
        model
        for model in apps.get_models()
        if model not in (Job, DraftOperation, Appearance)
        and any(field.related_model is Meeting for field in model._meta.fields)
    ]
    dates = Meeting.objects.values_list("recorded_at", flat=True)
    date_range = max(dates) - min(dates) + timedelta(days=1)
    for meeting in list(Meeting.objects.all()):
        original_id = meeting.pk
        with transaction.atomic():
            for _ in range(factor - 1):
                meeting.pk, meeting.fingerprint = new_id(), ""
                meeting.recorded_at -= date_range
                meeting.save(force_insert=True)
                for model in child_models:
                    _copy_rows(model, original_id, meeting.pk)
    for member in Member.objects.all():
        link_new_people(Access.for_owner(member), list(Person.objects.values_list("name_key", flat=True)))
    refresh_indexes(build=True)
