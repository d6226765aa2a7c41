"""Views for people, with each person's meetings and to-dos."""

from functools import partial

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from meetings.library.forms.records import PersonForm
from meetings.library.selectors import overviews
from meetings.library.views.common import action_view, get_name_param, get_today, page_view
from meetings.pagination import CursorCodec
from meetings.people import services as people_services
from meetings.people.selectors import get_person_row, list_people, list_person_meetings
from meetings.people.services import import_people, save_person
from meetings.summaries.constants import TodoStatus

PAGE_SIZE = 40
MAX_UNLINKED_SPEAKERS = 12
MAX_TODOS = 20


@page_view
def show_people(request: HttpRequest, access: Access) -> HttpResponse:
    query, cursor = get_name_param(request, "q"), request.GET.get("cursor")
    codec = CursorCodec(access, "people page", query)
    try:
        name_key, last_id = codec.decode(cursor) if cursor else ("", "")
    except ServiceError:
        return redirect("people")
    rows = list_people(access, query, PAGE_SIZE + 1, (name_key, last_id))
    people = rows[:PAGE_SIZE]
    attendance = overviews.get_attendance(access, [person["id"] for person in people])
    context = {
        "query": query,
        "people": [{**person, **attendance.get(person["id"], {})} for person in people],
        "next_cursor": codec.encode(people[-1]["name_key"], people[-1]["id"]) if len(rows) > PAGE_SIZE else None,
        "unlinked_speakers": overviews.list_unlinked_speakers(access, query, MAX_UNLINKED_SPEAKERS),
    }
    return render(request, "library/people/list.html", context)


@page_view
def show_person(request: HttpRequest, access: Access, person_id: str) -> HttpResponse:
    person = get_person_row(access, person_id)
    codec = CursorCodec(access, "person page", person_id)
    try:
        after = codec.decode_position(request.GET.get("cursor"))
    except ServiceError:
        return redirect("person", person_id)
    meetings = list_person_meetings(access, person_id, PAGE_SIZE + 1, after)
    todos = overviews.list_todo_rows(overviews.filter_person_todos(access, person), TodoStatus.OPEN, MAX_TODOS + 1)
    context = {
        "person": person,
        "meetings": meetings[:PAGE_SIZE],
        "next_cursor": codec.encode_next_page(meetings, PAGE_SIZE),
        "todos": todos[:MAX_TODOS],
        "has_more_todos": len(todos) > MAX_TODOS,
        "today": get_today(access),
        "unanalysed_count": overviews.count_unanalysed_meetings(access, person_id),
    }
    return render(request, "library/people/detail.html", context)


@page_view
def edit_person(request: HttpRequest, access: Access, person_id: str | None = None) -> HttpResponse:
    load_record = partial(get_person_row, access, person_id) if person_id else None
    form = PersonForm(request, load_record, initial={"name": get_name_param(request, "name")})
    if person := form.save(access, lambda: save_person(access, person_id, form.person_fields)):
        return redirect("person", person.pk)
    return render(request, "library/people/form.html", {"form": form})


@action_view
def create_person_from_speaker(request: HttpRequest, access: Access) -> None:
    """Use `import_people`, which is idempotent, so that a double click creates one person."""
    if not (form := PersonForm(request)).is_valid():
        raise ServiceError("invalid_arguments", _("Enter a name."))
    import_people(access, [form.person_fields])
    messages.success(request, _("%(name)s is now in your people.") % {"name": form.person_fields.name})


@action_view
def delete_person(request: HttpRequest, access: Access, person_id: str) -> HttpResponse:
    people_services.delete_person(access, person_id)
    messages.success(request, _("The person is deleted. Transcripts keep their name."))
    return redirect("people")
