"""The meeting list, the archive and the trash, and bulk actions on their selected meetings."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import uuid4

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import ngettext_lazy
from django.views.decorators.http import require_safe
from django_htmx.http import replace_url

from accounts.access import Access
from accounts.ids import compute_digest
from audinote_common.exceptions import ServiceError
from meetings.constants import TRASH_RETENTION
from meetings.library.forms.base import format_error
from meetings.library.forms.meeting_list import MeetingFilterForm
from meetings.library.selectors import meeting_list
from meetings.library.services.bulk_actions import BulkResult, change_meetings, delete_trashed_meetings
from meetings.library.views.common import HtmxRequest, action_view, page_view, redirect_back
from meetings.library.views.imports import get_import_form_context
from meetings.search.services import SearchRequest, list_newest_meetings
from meetings.selectors.folders import FolderTree
from meetings.services.deletion import restore_meeting, trash_meeting
from meetings.services.meetings import create_draft, organize_meeting, set_meeting_private
from meetings.text import fold

HIDE_HINT_COOKIE = "audinote_no_hint"
UNDO_SESSION_KEY = "library_undo"
# The undo form has one field per meeting, and Django accepts 1,000 fields.
MAX_UNDO_MEETINGS = 900
UNDO_OPERATIONS = {"trash": "restore", "archive": "unarchive"}
SUCCESS_MESSAGES = {
    "move": ngettext_lazy("Moved %d meeting.", "Moved %d meetings."),
    "tag": ngettext_lazy("Tagged %d meeting.", "Tagged %d meetings."),
    "untag": ngettext_lazy("Took the tag off %d meeting.", "Took the tag off %d meetings."),
    "archive": ngettext_lazy("Archived %d meeting.", "Archived %d meetings."),
    "unarchive": ngettext_lazy("Took %d meeting out of the archive.", "Took %d meetings out of the archive."),
    "hide": ngettext_lazy("%d meeting is now hidden from assistants.", "%d meetings are now hidden from assistants."),
    "show": ngettext_lazy("%d meeting is no longer private.", "%d meetings are no longer private."),
    "trash": ngettext_lazy("Moved %d meeting to the trash.", "Moved %d meetings to the trash."),
    "restore": ngettext_lazy("Restored %d meeting.", "Restored %d meetings."),
    "delete": ngettext_lazy("Deleted %d meeting for good.", "Deleted %d meetings for good."),
}


@require_safe
@page_view
def list_meetings(request: HtmxRequest, access: Access, is_archive: bool = False) -> HttpResponse:
    """Render the whole page or, for htmx, only the results or their next page."""
    filters, tree = MeetingFilterForm(request.GET), FolderTree.load_visible(access)
    context: dict[str, Any] = {"filters": filters, "is_archive": is_archive}
    folder = None
    try:
        if filters.is_valid():
            folder = tree.get_folder(filters.active["folder"]) if "folder" in filters.active else None
            context |= _get_results_context(request, access, filters, tree, is_archive)
    except ServiceError as error:
        if error.code == "not_found":
            raise
        is_stale = error.code == "invalid_cursor"
        filters.add_error(None, _("That page of the list is no longer there.") if is_stale else format_error(error))
    folder_id = folder.id if folder else None
    tags, tag = meeting_list.list_tag_names(access), filters.active.get("tag")
    context |= get_import_form_context(tree, folder_id) | {
        "folder": folder,
        "tags": tags,
        "tag": tag and next((name for name in tags if fold(name) == fold(tag)), tag),
        "query": filters.active.get("q", ""),
        "current_url": filters.build_url(request.path),
        "query_string": filters.build_url(""),
        "clear_filters_url": filters.build_url(request.path, **{field.name: None for field in filters.advanced_fields}),
    }
    if request.htmx.target == "next-page":
        return render(request, "library/meeting_list/rows.html", context)
    if request.htmx.target == "results":
        response = render(request, "library/meeting_list/results.html", context)
        return response if filters.errors else replace_url(response, context["current_url"])
    sidebar = meeting_list.get_sidebar(access, tree, folder_id)
    context |= sidebar | {
        "ancestors": tree.get_lineage(folder.parent_id if folder else None),
        "is_empty_library": not (is_archive or folder or tag or {"library", "archive"} & sidebar["counts"].keys()),
        "undo": _pop_undo(request),
        "show_hint": HIDE_HINT_COOKIE not in request.COOKIES and not meeting_list.has_credentials(access),
    }
    return render(request, "library/meeting_list/list.html", context)


def _get_results_context(
    request: HttpRequest, access: Access, filters: MeetingFilterForm, tree: FolderTree, is_archive: bool
) -> dict[str, Any]:
    search = filters.build_search(access, is_archive)
    page = meeting_list.get_meeting_page(access, search, request.GET.get("cursor"), (filters.active, is_archive))
    context = {
        "rows": meeting_list.build_meeting_rows(access, page.meetings, tree),
        "total": page.total,
        "is_truncated": page.is_truncated,
        "next_url": page.next_cursor and filters.build_url(request.path, cursor=page.next_cursor),
        # A callable, so that the query runs only if the template offers "Select all".
        "selection_digest": lambda: _compute_ids_digest(meeting_list.list_meeting_ids(access, search.meeting_filter)),
    }
    # For an unfiltered list, the sidebar already shows this count.
    if search.meeting_filter.archived is False and not search.speaker and (filters.active or not page.meetings):
        context["archived_count"] = meeting_list.count_meetings(access, replace(search.meeting_filter, archived=True))
    return context


@require_safe
@page_view
def show_meeting_row(request: HttpRequest, access: Access, meeting_id: str) -> HttpResponse:
    """Render one row. The row of a meeting that is being processed polls this view."""
    meetings = list_newest_meetings(access, SearchRequest("", meeting_id=meeting_id)).meetings
    rows = meeting_list.build_meeting_rows(access, meetings, FolderTree.load_visible(access))
    return render(request, "library/meeting_list/rows.html", {"rows": rows})


@action_view
def create_draft_meeting(request: HttpRequest, access: Access) -> HttpResponse:
    folder = request.POST.get("folder")
    folder_id = FolderTree.load_visible(access).get_folder(folder).id if folder else None
    meeting_id = create_draft(access, uuid4(), None)
    organize_meeting(access, meeting_id, folder=folder_id)
    return redirect("meeting", meeting_id)


@action_view
def hide_hint(request: HttpRequest, access: Access) -> HttpResponse:
    response, max_age = redirect_back(request), timedelta(days=365)
    response.set_cookie(HIDE_HINT_COOKIE, "1", max_age, secure=request.is_secure(), httponly=True, samesite="Lax")
    return response


@require_safe
@page_view
def list_trash(request: HttpRequest, access: Access) -> HttpResponse:
    context = meeting_list.get_trash_page(access, request.GET.get("page"))
    context |= meeting_list.get_sidebar(access, FolderTree.load_visible(access))
    context |= {"days": TRASH_RETENTION.days, "tags": meeting_list.list_tag_names(access)}
    return render(request, "library/meeting_list/trash.html", context)


@action_view
def empty_trash(request: HttpRequest, access: Access) -> None:
    """Delete only the meetings that were in the trash when the page was rendered, because it showed their count."""
    meeting_ids = [pk for pk in request.POST.get("meeting_ids", "").split() if pk.isprintable()]
    _report_bulk_result(request, "delete", delete_trashed_meetings(access, meeting_ids))


@action_view
def run_bulk_action(request: HttpRequest, access: Access) -> None:
    if (operation := request.POST.get("operation", "")) not in SUCCESS_MESSAGES:
        raise _build_no_selection_error()
    if not (meeting_ids := _list_selected_ids(access, request.POST)):
        raise ServiceError("not_found", "None of the selected meetings exists.")
    if operation == "delete":
        result = delete_trashed_meetings(access, meeting_ids)
    else:
        result = change_meetings(access, meeting_ids, _build_change_function(access, operation, request.POST))
    _report_bulk_result(request, operation, result)


def _build_no_selection_error() -> ServiceError:
    return ServiceError("invalid_arguments", _("Tick at least one meeting, then choose what to do."))


def _compute_ids_digest(meeting_ids: Iterable[str]) -> str:
    """Identify the set of meetings that "Select all" offers, so that the form can't act on a different set."""
    return compute_digest(" ".join(sorted(meeting_ids)))


def _list_selected_ids(access: Access, data: QueryDict) -> list[str]:
    """Return the ids of the checked meetings or, with `select_all`, of the meetings on every page of the list."""
    if not data.get("select_all"):
        if not (meeting_ids := data.getlist("meeting")):
            raise _build_no_selection_error()
        return [pk for pk in dict.fromkeys(meeting_ids) if pk.isprintable()]
    filters = MeetingFilterForm(QueryDict(data.get("query_string", "").removeprefix("?")))
    if not filters.is_valid() or filters.active.keys() & {"q", "speaker"}:
        raise _build_no_selection_error()
    search = filters.build_search(access, bool(data.get("archive")))
    meeting_ids = meeting_list.list_meeting_ids(access, search.meeting_filter)
    if _compute_ids_digest(meeting_ids) != data.get("selection_digest"):
        message = _("The list has changed since you opened it, so nothing was done. Select again.")
        raise ServiceError("conflict", message)
    return meeting_ids


def _build_change_function(access: Access, operation: str, data: QueryDict) -> Callable[[str], object]:
    """Return a function that applies `operation` to one meeting id."""
    organize, folder, tag = partial(organize_meeting, access), data.get("target_folder"), data.get("tag", "")
    functions: dict[str, Callable[[str], object]] = {
        "move": partial(organize, folder=FolderTree.load_visible(access).get_folder(folder).id if folder else "/"),
        "tag": partial(organize, add_tags=[tag]),
        "untag": partial(organize, remove_tags=[tag]),
        "archive": partial(organize, archived=True),
        "unarchive": partial(organize, archived=False),
        "hide": partial(set_meeting_private, access, private=True),
        "show": partial(set_meeting_private, access, private=False),
        "trash": partial(trash_meeting, access),
        "restore": partial(restore_meeting, access),
    }
    return functions[operation]


def _report_bulk_result(request: HttpRequest, operation: str, result: BulkResult) -> None:
    if operation in UNDO_OPERATIONS and 0 < len(result.changed_ids) <= MAX_UNDO_MEETINGS:
        request.session[UNDO_SESSION_KEY] = [operation, result.changed_ids]
    elif result.changed_ids:
        messages.success(request, SUCCESS_MESSAGES[operation] % len(result.changed_ids))
    elif not result.errors:
        messages.info(request, _("Nothing needed changing."))
    for message in dict.fromkeys(map(format_error, result.errors)):
        messages.error(request, message)


def _pop_undo(request: HttpRequest) -> dict[str, Any] | None:
    """Remove the last bulk action from the session, and return the context of its undo form."""
    operation, meeting_ids = request.session.pop(UNDO_SESSION_KEY, (None, []))
    if not operation:
        return None
    text = SUCCESS_MESSAGES[operation] % len(meeting_ids)
    return {"text": text, "operation": UNDO_OPERATIONS[operation], "ids": meeting_ids}
