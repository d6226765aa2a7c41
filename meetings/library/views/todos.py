"""Views for to-dos. With htmx a row is edited inline, and without it each step loads a page."""

from datetime import date, timedelta
from functools import partial
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import pgettext
from django_htmx.http import trigger_client_event

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from meetings.library.forms.records import TodoForm
from meetings.library.selectors import overviews
from meetings.library.views.common import (
    HtmxRequest,
    action_view,
    build_error_response,
    get_name_param,
    get_today,
    page_view,
)
from meetings.summaries import todos
from meetings.summaries.constants import TodoStatus

PAGE_SIZE = 40
DUE_SOON = timedelta(days=7)


def _render_row(request: HttpRequest, access: Access, todo_id: str, **context: Any) -> HttpResponse:
    context |= {"todos": [overviews.get_todo(access, todo_id)], "today": get_today(access)}
    return trigger_client_event(render(request, "library/todos/rows.html", context), "todo-changed")


def _get_due_heading(due_on: date | None, today: date) -> str:
    if due_on is None:
        return _("No due date")
    if due_on <= today:
        return _("Overdue") if due_on < today else _("Today")
    return _("Next 7 days") if due_on <= today + DUE_SOON else _("Later")


@page_view
def show_todos(request: HttpRequest, access: Access) -> HttpResponse:
    assignee, today = get_name_param(request, "assignee"), get_today(access)
    form = TodoForm(request, initial={"assignee": assignee})
    if form.save(access, lambda: todos.create_todo(access, **form.values)):
        messages.success(request, _("To-do added."))
        # Drop the assignee filter if it would hide the new to-do.
        matches_filter = assignee and form.values["assignee"] == assignee
        return redirect(request.get_full_path() if matches_filter else "todos")
    labels = {
        "open": pgettext("to-dos", "Open"),
        "done": pgettext("to-dos", "Done"),
        "dismissed": pgettext("to-dos", "Dismissed"),
    }
    status = requested if (requested := request.GET.get("status", "")) in labels else TodoStatus.OPEN.value
    matching = overviews.filter_assignee_todos(access, assignee)
    counts = overviews.count_todos_by_status(matching)
    page = Paginator(range(counts[status]), PAGE_SIZE).get_page(request.GET.get("page"))
    groups: dict[str, list[dict[str, Any]]] = {}
    for todo in overviews.list_todo_rows(matching, status, PAGE_SIZE, (page.number - 1) * PAGE_SIZE):
        groups.setdefault(_get_due_heading(todo["due_on"], today) if status == TodoStatus.OPEN else "", []).append(todo)
    context = {
        "form": form,
        "status": status,
        "tabs": [(name, label, counts[name]) for name, label in labels.items()],
        "has_todos": any(counts.values()),
        "assignee": assignee,
        "groups": groups.items(),
        "page": page,
        "today": today,
        "unanalysed_count": overviews.count_unanalysed_meetings(access),
    }
    return render(request, "library/todos/list.html", context)


@page_view
def edit_todo(request: HtmxRequest, access: Access, todo_id: str) -> HttpResponse:
    try:
        form = TodoForm(request, partial(overviews.get_todo, access, todo_id), auto_id=f"todo-{todo_id}-%s")
        saved = form.save(access, lambda: todos.update_todo(access, todo_id, **form.values))
    except ServiceError as error:
        if not request.htmx:
            raise
        return build_error_response(request, error)
    if saved or "cancel" in request.GET:
        return _render_row(request, access, todo_id, focus_edit_link=True) if request.htmx else redirect("todos")
    template_name = "library/todos/form.html#editor" if request.htmx else "library/todos/form.html"
    return render(request, template_name, {"form": form})


@action_view
def set_todo_status(request: HtmxRequest, access: Access, todo_id: str) -> HttpResponse | None:
    todos.update_todo(access, todo_id, status=request.POST.get("status", ""))
    return _render_row(request, access, todo_id) if request.htmx else None


@action_view
def delete_todo(request: HttpRequest, access: Access, todo_id: str) -> None:
    todos.delete_todo(access, todo_id)
    messages.success(request, _("To-do deleted."))
