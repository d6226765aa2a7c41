"""Creating, moving and deleting folders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from django.db import transaction
from django.utils.translation import gettext, gettext_noop

from accounts.access import Access, Level
from audinote_common.db.bulk import insert_instances, update_rows
from audinote_common.exceptions import ServiceError
from meetings import constants
from meetings.constants import MAX_FOLDER_DEPTH, MAX_FOLDER_NAME_CHARS
from meetings.models import Folder, Meeting
from meetings.selectors.folders import (
    FolderTree,
    filter_folder_lineage,
    find_child_folder,
    get_default_folder_id,
    resolve_folder_scope,
)
from meetings.services.changes import lock_library
from meetings.text import fold, normalize_line


def validate_folder_path(path: Sequence[str], max_depth: int = MAX_FOLDER_DEPTH) -> None:
    if len(path) > max_depth or not all(0 < len(name) <= MAX_FOLDER_NAME_CHARS and "/" not in name for name in path):
        message = gettext(
            "A folder's name has 1 to %(length)d characters and no slash, and folders nest at most %(depth)d deep."
        )
        limits = {"length": MAX_FOLDER_NAME_CHARS, "depth": max_depth}
        raise ServiceError("invalid_arguments", message % limits, "folder")


class SiblingNames:
    """An allocator of names that are unique among one folder's children."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._keys = set(map(fold, names))
        # One counter per prefix keeps many collisions linear.
        self._counters: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(2))

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._keys

    def allocate(self, name: str) -> str:
        """Reserve and return `name`, with a numeric suffix if it is taken."""
        prefix = name[: MAX_FOLDER_NAME_CHARS - 8]
        while name in self:
            name = f"{prefix} ({next(self._counters[fold(prefix)])})"
        self._keys.add(fold(name))
        return name


def create_folder(access: Access, parent_id: str | None, name: str, **fields: Any) -> str:
    access.require_level(Level.WRITE)
    folder = Folder(owner_id=access.owner_id, parent_id=parent_id, name=name, key=fold(name), **fields)
    insert_instances(folder)
    return folder.id


def _ensure_visible_folder(access: Access, path: Sequence[str], parent_id: str | None) -> str | None:
    """Implement `ensure_folder` for a credential, treating hidden folders as nonexistent."""
    if access.folder_ids is not None:
        # A concurrent call may have added a subfolder since `access` was built.
        access = access.with_folder_scope(resolve_folder_scope(access.folder_ids))
    tree = FolderTree.load_visible(access)
    if parent_id:
        parent_id = tree.get_folder(parent_id).id
    elif not (path and tree.find_child(None, path[0])):
        parent_id = get_default_folder_id(access)
    while path and (child := tree.find_child(parent_id, path[0])):
        parent_id, path = child.id, path[1:]
    if not path:
        return parent_id
    # Ancestors outside the folder scope count toward the depth.
    ancestor_names = filter_folder_lineage(parent_id).values_list("name", flat=True) if parent_id else ()
    validate_folder_path([*ancestor_names, *path])
    if hidden := find_child_folder(access, parent_id, path[0]):
        # Reuse would reveal its spelling and description, and an export needs unique paths, so it is renamed.
        siblings = Folder.objects.filter(owner_id=access.owner_id, parent_id=parent_id)
        new_name = SiblingNames(siblings.values_list("name", flat=True)).allocate(hidden["name"])
        siblings.filter(pk=hidden["pk"]).update(name=new_name, key=fold(new_name))
    for name in path:
        parent_id = create_folder(access, parent_id, name)
    return parent_id


@transaction.atomic(savepoint=False)
def ensure_folder(access: Access, path: Sequence[str], parent_id: str | None = None) -> str | None:
    """Return the id of the folder at `path` under `parent_id`. Creating a missing folder requires `Level.WRITE`."""
    lock_library(access, Level.READ)
    if not access.is_owner:
        return _ensure_visible_folder(access, path, parent_id) if path or parent_id else get_default_folder_id(access)
    if parent_id:
        tree = FolderTree.load_visible(access)
        parent_id = tree.get_folder(parent_id).id
        validate_folder_path([*tree.get_path(parent_id), *path])
    validate_folder_path(path, constants.MAX_IMPORT_FOLDER_DEPTH)
    # An import calls this for each meeting, so it must not load the whole tree.
    for name in path:
        child = find_child_folder(access, parent_id, name)
        parent_id = child["pk"] if child else create_folder(access, parent_id, name)
    return parent_id


def restore_folder(access: Access, path: Sequence[str], *, description: str, private: bool, manual: bool) -> None:
    """Create an exported folder, or fill in the one at `path`. Neither flag is ever cleared."""
    access.require_owner()
    folder = Folder.objects.filter(pk=ensure_folder(access, path))
    if description:
        folder.filter(description="").update(description=description)
    if private:
        folder.filter(manual=False).update(private=True)
    if manual:
        folder.update(manual=True)


def _lock_folder_tree(access: Access) -> FolderTree:
    access.require_owner()
    lock_library(access, Level.WRITE)
    return FolderTree.load_visible(access)


@transaction.atomic
def save_folder(access: Access, folder_id: str | None, name: str, parent_id: str | None, description: str = "") -> str:
    """Create a folder if `folder_id` is None, or else update it. Return its id."""
    tree, name, description = _lock_folder_tree(access), normalize_line(name), normalize_line(description)
    folder_id = tree.get_folder(folder_id).id if folder_id else None
    parent_id = tree.get_folder(parent_id).id if parent_id else None
    # A folder that an import nested past MAX_FOLDER_DEPTH can still be renamed.
    keeps_parent = folder_id is not None and tree.nodes[folder_id].parent_id == parent_id
    validate_folder_path([name] if keeps_parent else [*tree.get_path(parent_id), name])
    if len(description) > (limit := constants.MAX_FOLDER_DESCRIPTION_CHARS):
        message = f"`description` has {len(description)} characters, but the limit is {limit}."
        raise ServiceError("invalid_arguments", message, "description")
    if (sibling := tree.find_child(parent_id, name)) and sibling.id != folder_id:
        raise ServiceError("conflict", gettext_noop("There is already a folder of that name there."), "name")
    if folder_id is None:
        private = parent_id in tree.find_hidden_ids()
        return create_folder(access, parent_id, name, description=description, private=private, manual=True)
    subtree_ids = tree.get_subtree_ids([folder_id])
    if parent_id in subtree_ids:
        raise ServiceError("invalid_arguments", gettext_noop("A folder can't be moved into itself."), "parent")
    subtree_height = max(len(tree.get_path(pk)) for pk in subtree_ids) - len(tree.get_path(folder_id))
    if not keeps_parent and len(tree.get_path(parent_id)) + 1 + subtree_height > MAX_FOLDER_DEPTH:
        raise ServiceError("invalid_arguments", gettext("Folders nest at most %d deep.") % MAX_FOLDER_DEPTH, "parent")
    Folder.objects.filter(pk=folder_id).update(name=name, key=fold(name), parent_id=parent_id, description=description)
    return folder_id


@transaction.atomic
def delete_folder(access: Access, folder_id: str) -> None:
    """Delete the folder, moving its meetings and subfolders to its parent."""
    tree = _lock_folder_tree(access)
    deleted, hidden_ids = tree.get_folder(folder_id), tree.find_hidden_ids()
    siblings = [*tree.list_children(deleted.parent_id), *tree.list_children(deleted.id)]
    siblings.remove(deleted)
    # Duplicate names are renamed, since a merge would add one folder's meetings to the other's grants.
    # Visible folders are named first, so that a hidden one never affects their names.
    names, renamed = SiblingNames(), []
    for hidden in (False, True):
        duplicates = []
        for node in (node for node in siblings if (node.id in hidden_ids) == hidden):
            if node.name in names:
                duplicates.append(node)
            else:
                names.allocate(node.name)
        renamed += [(names.allocate(node.name), node.id) for node in duplicates]
    update_rows(Folder, ("name", "key"), ((name, fold(name), pk) for name, pk in renamed))
    flags = {"private": True} if deleted.id in hidden_ids else {}
    Folder.objects.filter(parent_id=deleted.id).update(parent_id=deleted.parent_id, **flags)
    Meeting.objects.filter(folder_id=deleted.id).update(folder_id=deleted.parent_id)
    Folder.objects.filter(pk=deleted.id).delete()


def flag_private_folders(meeting: Meeting, **kwargs: Any) -> None:
    """Receive `private_meeting_saved`."""
    if meeting.folder_id:
        filter_folder_lineage(meeting.folder_id).filter(private=False, manual=False).update(private=True)
