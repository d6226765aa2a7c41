"""Views that create, edit and delete folders and tags."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _
from django_htmx.http import HttpResponseClientRedirect

from accounts.access import Access
from accounts.views.helpers import get_post_data
from audinote_common.exceptions import ServiceError
from meetings.library.forms.base import format_error
from meetings.library.forms.meeting_list import FolderForm, TagForm, build_url
from meetings.library.selectors.meeting_list import get_tag_name
from meetings.library.views.common import HtmxRequest, action_view, page_view, render_dialog
from meetings.selectors.folders import FolderTree
from meetings.services import folders, tags
from meetings.text import normalize_line


def _process_form(
    request: HtmxRequest, template_name: str, form: forms.Form, save: Callable[[dict[str, Any]], str], **context: Any
) -> HttpResponse:
    """If `form` is valid, redirect to the URL that `save(cleaned_data)` returns. Otherwise render the dialog."""
    if form.is_valid():
        try:
            url = save(form.cleaned_data)
            return HttpResponseClientRedirect(url) if request.htmx else HttpResponseRedirect(url)
        except ServiceError as error:
            form.add_error(error.field if error.field in form.fields else "name", format_error(error))
    return render_dialog(request, template_name, form=form, **context)


@page_view
def edit_folder(request: HtmxRequest, access: Access, folder_id: str | None = None) -> HttpResponse:
    tree = FolderTree.load_visible(access)
    if (folder := tree.nodes.get(folder_id or "")) is None and folder_id:
        raise Http404
    initial = {**folder._asdict(), "parent": folder.parent_id} if folder else {"parent": request.GET.get("parent")}
    parents = tree.list_choices(excluded_ids=tree.get_subtree_ids([folder.id] if folder else []))

    def save(data: dict[str, Any]) -> str:
        saved_id = folders.save_folder(access, folder_id, data["name"], data["parent"], data["description"])
        return build_url(reverse("home"), folder=saved_id)

    form = FolderForm(get_post_data(request), initial=initial, parents=parents, auto_id="folder_%s")
    return _process_form(request, "library/folders/folder_form.html", form, save, folder=folder)


@action_view
def delete_folder(request: HttpRequest, access: Access, folder_id: str) -> HttpResponse:
    parent_id = FolderTree.load_visible(access).get_folder(folder_id).parent_id
    folders.delete_folder(access, folder_id)
    messages.success(request, _("The folder is deleted. What was in it has moved up a level."))
    return HttpResponseRedirect(build_url(reverse("home"), folder=parent_id))


@page_view
def edit_tag(request: HtmxRequest, access: Access) -> HttpResponse:
    """Create a tag, or rename `?tag=`. The name is not in the path, because it may contain a slash."""
    tag = get_tag_name(access, request.GET["tag"]) if "tag" in request.GET else None

    def save(data: dict[str, Any]) -> str:
        if tag:
            tags.rename_tag(access, tag, data["name"])
        else:
            tags.create_tags(access, [data["name"]])
        return build_url(reverse("home"), tag=normalize_line(data["name"]))

    form = TagForm(get_post_data(request), initial={"name": tag}, auto_id="tag_%s")
    return _process_form(request, "library/folders/tag_form.html", form, save, tag=tag)


@action_view
def delete_tag(request: HttpRequest, access: Access) -> HttpResponse:
    tags.rename_tag(access, get_tag_name(access, request.POST.get("tag", "")), None)
    messages.success(request, _("The tag is deleted. Its meetings are still there."))
    return HttpResponseRedirect(reverse("home"))
