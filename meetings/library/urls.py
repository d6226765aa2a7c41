from django.urls import path

from meetings.library.forms import meetings
from meetings.library.views import account, folders, imports, meeting_edits, meeting_list, people, summaries, todos
from meetings.library.views.meetings import (
    download_document,
    download_export,
    list_turns,
    poll_summary,
    poll_transcription,
    show_document,
    show_meeting,
    show_summary_versions,
    show_timeline,
)

_MEETING = "meetings/<slug:meeting_id>"
_DOCUMENT = f"{_MEETING}/documents/<slug:document_id>"

library_patterns = [
    path("", meeting_list.list_meetings, name="home"),
    path("archive", meeting_list.list_meetings, {"is_archive": True}, name="archive"),
    path("library/rows/<slug:meeting_id>", meeting_list.show_meeting_row, name="library_row"),
    path("library/change", meeting_list.run_bulk_action, name="bulk_action"),
    path("library/draft", meeting_list.create_draft_meeting, name="new_draft"),
    path("library/hint", meeting_list.hide_hint, name="hide_hint"),
    path("trash", meeting_list.list_trash, name="trash"),
    path("trash/empty", meeting_list.empty_trash, name="empty_trash"),
    path("library/sample", imports.import_sample, name="import_sample"),
    path("upload/meetings", imports.upload_meetings, name="import"),
    path("folders/new", folders.edit_folder, name="new_folder"),
    path("folders/<slug:folder_id>", folders.edit_folder, name="edit_folder"),
    path("folders/<slug:folder_id>/delete", folders.delete_folder, name="delete_folder"),
    path("tags/edit", folders.edit_tag, name="edit_tag"),
    path("tags/delete", folders.delete_tag, name="delete_tag"),
]

_MEETING_FORMS = [
    (f"{_MEETING}/details", meetings.DetailsForm, "meeting_details"),
    (f"{_MEETING}/tags", meetings.AddTagsForm, "meeting_tags"),
    (f"{_MEETING}/speakers", meetings.SpeakersForm, "meeting_speakers"),
    (f"{_MEETING}/corrections", meetings.CorrectionForm, "meeting_corrections"),
    (f"{_MEETING}/notes", meetings.NotesForm, "meeting_notes"),
    (f"{_MEETING}/todos", meetings.MeetingTodoForm, "meeting_todos"),
    (f"{_MEETING}/summary", meetings.SummaryRequestForm, "meeting_summarise"),
    (f"upload/{_MEETING}/document", meetings.DocumentUploadForm, "meeting_attach"),
    (f"upload/{_MEETING}/content", meetings.ContentUploadForm, "meeting_content"),
]

meeting_patterns = [
    path(_MEETING, show_meeting, name="meeting"),
    path(f"{_MEETING}/turns", list_turns, name="meeting_turns"),
    path(f"{_MEETING}/timeline", show_timeline, name="meeting_timeline"),
    path(f"{_MEETING}/summary/progress", poll_summary, name="meeting_summary_progress"),
    path(f"{_MEETING}/transcription/progress", poll_transcription, name="meeting_transcription_progress"),
    path(f"{_MEETING}/summaries", show_summary_versions, name="meeting_versions"),
    path(f"{_MEETING}/export.<slug:format>", download_export, name="meeting_export"),
    path(_DOCUMENT, show_document, name="meeting_document"),
    path(f"{_DOCUMENT}/download", download_document, name="meeting_document_file"),
    *(path(route, meeting_edits.edit_meeting, {"form_class": form}, name=name) for route, form, name in _MEETING_FORMS),
    path(f"{_MEETING}/summaries/restore", meeting_edits.restore_summary, name="meeting_restore_summary"),
    path(f"{_MEETING}/corrections/undo", meeting_edits.undo_correction, name="meeting_correction_undo"),
    path(f"{_MEETING}/todos/<slug:todo_id>", meeting_edits.set_todo_status, name="meeting_todo_status"),
    path(f"{_MEETING}/tags/remove", meeting_edits.remove_tag, name="meeting_tag_remove"),
    path(f"{_DOCUMENT}/remove", meeting_edits.remove_document, name="meeting_document_remove"),
    path(f"{_MEETING}/private", meeting_edits.set_private, name="meeting_private"),
    path(f"{_MEETING}/archive", meeting_edits.set_archived, name="meeting_archive"),
    path(f"{_MEETING}/trash", meeting_edits.move_to_trash, name="meeting_trash"),
    path(f"{_MEETING}/restore", meeting_edits.restore_from_trash, name="meeting_restore"),
    path(f"{_MEETING}/transcription/retry", meeting_edits.restart_transcription, name="meeting_retry"),
    path(f"{_MEETING}/delete", meeting_edits.delete_meeting, name="meeting_delete"),
]

record_patterns = [
    path("people", people.show_people, name="people"),
    path("people/new", people.edit_person, name="person_new"),
    path("people/from-speaker", people.create_person_from_speaker, name="person_from_speaker"),
    path("people/<slug:person_id>", people.show_person, name="person"),
    path("people/<slug:person_id>/edit", people.edit_person, name="person_edit"),
    path("people/<slug:person_id>/delete", people.delete_person, name="person_delete"),
    path("todos", todos.show_todos, name="todos"),
    path("todos/<slug:todo_id>/edit", todos.edit_todo, name="todo_edit"),
    path("todos/<slug:todo_id>/status", todos.set_todo_status, name="todo_status"),
    path("todos/<slug:todo_id>/delete", todos.delete_todo, name="todo_delete"),
    path("recap", summaries.show_recap, name="recap"),
    path("templates", summaries.list_templates, name="templates"),
    path("templates/new", summaries.edit_template, name="template_new"),
    path("templates/preference", summaries.set_preference, name="summary_preference"),
    path("templates/<slug:template_id>/edit", summaries.edit_template, name="template_edit"),
    path("templates/<slug:template_id>/delete", summaries.delete_template, name="template_delete"),
    path("account/credits/", account.list_credits, name="account_credits"),
    path("account/data/", account.show_account_data, name="account_data"),
    path("account/data/export/", account.export_library, name="account_export"),
    path("account/data/erase/", account.delete_account, name="account_erase"),
]

urlpatterns = [*library_patterns, *meeting_patterns, *record_patterns]
