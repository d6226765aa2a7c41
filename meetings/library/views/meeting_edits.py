"""Views that change one meeting: its forms and its single-button actions."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from meetings.library.forms.base import format_error
from meetings.library.forms.meetings import MeetingForm
from meetings.library.views.common import HtmxRequest, action_view, page_view
from meetings.library.views.meetings import build_reload_response, render_meeting
from meetings.recordings.services import retry_transcription
from meetings.selectors.meetings import get_meeting, read_meeting
from meetings.services.changes import RevisionConflictError
from meetings.services.deletion import delete_meeting_as_owner, restore_meeting, trash_meeting
from meetings.services.meetings import delete_document, organize_meeting, set_meeting_private
from meetings.summaries.selectors import get_todo_row
from meetings.summaries.services import restore_summary_version
from meetings.summaries.todos import update_todo
from meetings.text import normalize_line
from meetings.transcripts import services as transcript_services


def _get_posted_integer(request: HttpRequest, key: str) -> int:
    """Return the POST field `key` as an integer, or -1, which matches no id or revision, if it is invalid."""
    text = request.POST.get(key, "")
    return int(text) if text.isdecimal() and len(text) < 19 else -1


def _build_success_response(request: HtmxRequest, meeting_id: str, message: str) -> HttpResponse:
    messages.success(request, message)
    return build_reload_response() if request.htmx else redirect("meeting", meeting_id)


@page_view
def edit_meeting(request: HtmxRequest, access: Access, meeting_id: str, form_class: type[MeetingForm]) -> HttpResponse:
    """Show or save a `form_class`. After an error, render it again with the member's input."""
    form, has_conflict = form_class(request, access, get_meeting(access, meeting_id, trashed=True)), False
    if form.is_valid():
        try:
            form.save()
        except ServiceError as error:
            form.add_service_error(error)
            if has_conflict := isinstance(error, RevisionConflictError):
                # The form now shows the conflict, so a second submission overwrites deliberately.
                form.data = {**form.data, "revision": form.meeting.revision}
        if not form.errors:
            return _build_success_response(request, meeting_id, form.success_message)
    return render_meeting(request, form.dialog_template_name, form.meeting, form=form, has_conflict=has_conflict)


@action_view
def restore_summary(request: HtmxRequest, access: Access, meeting_id: str) -> HttpResponse:
    version_id, revision = _get_posted_integer(request, "version"), _get_posted_integer(request, "revision")
    restore_summary_version(access, meeting_id, version_id, revision)
    return _build_success_response(request, meeting_id, _("That summary is the current one again."))


@action_view
def undo_correction(request: HtmxRequest, access: Access, meeting_id: str) -> HttpResponse:
    transcript_services.undo_correction(access, meeting_id, _get_posted_integer(request, "correction"))
    return _build_success_response(request, meeting_id, _("The correction is undone."))


@action_view
def set_todo_status(request: HtmxRequest, access: Access, meeting_id: str, todo_id: str) -> HttpResponse | None:
    meeting = get_meeting(access, meeting_id)
    todo = update_todo(access, todo_id, status=request.POST.get("status", ""))
    if not request.htmx:
        return None
    return render_meeting(request, "library/meetings/insights.html#todo_row", meeting, todo=get_todo_row(todo))


@action_view
def remove_tag(request: HttpRequest, access: Access, meeting_id: str) -> None:
    organize_meeting(access, meeting_id, remove_tags=[request.POST.get("tag", "")])


@action_view
def remove_document(request: HtmxRequest, access: Access, meeting_id: str, document_id: str) -> HttpResponse:
    delete_document(access, meeting_id, document_id)
    return _build_success_response(request, meeting_id, _("The document is removed."))


@action_view
def set_private(request: HttpRequest, access: Access, meeting_id: str) -> None:
    # Fail closed: only an explicit "no" makes the meeting visible to assistants.
    set_meeting_private(access, meeting_id, request.POST.get("private") != "no")


@action_view
def set_archived(request: HttpRequest, access: Access, meeting_id: str) -> None:
    organize_meeting(access, meeting_id, archived=request.POST.get("archived") != "no")


@action_view
def move_to_trash(request: HttpRequest, access: Access, meeting_id: str) -> None:
    trash_meeting(access, meeting_id)


@action_view
def restore_from_trash(request: HttpRequest, access: Access, meeting_id: str) -> None:
    restore_meeting(access, meeting_id)
    messages.success(request, _("The meeting is back in your library."))


@action_view
def restart_transcription(request: HttpRequest, access: Access, meeting_id: str) -> None:
    retry_transcription(access, meeting_id, normalize_line(request.POST.get("language", "")))


@action_view
def delete_meeting(request: HttpRequest, access: Access, meeting_id: str) -> HttpResponse:
    was_trashed = read_meeting(access, meeting_id)["trashed"]
    try:
        delete_meeting_as_owner(access, meeting_id, require_trashed="trashed" in request.POST)
        messages.success(request, _("The meeting is deleted."))
    except ServiceError as error:
        if error.code != "cleanup_failed":
            raise
        # The meeting is already hidden, so redirecting back to its page would give a 404.
        messages.error(request, format_error(error))
    return redirect("trash" if was_trashed else "home")
