"""Folder queries. `services.changes.propagate_privacy` explains the `private` flag."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from django.db.models import BooleanField, ExpressionWrapper, OuterRef, QuerySet
from django.db.models.expressions import RawSQL

from accounts.access import Access
from audinote_common.db.prepared import (
    Prepared,
    bind_id_params,
    build_exists_filter,
    build_id_params,
    int_param,
    prepared,
    text_param,
)
from audinote_common.exceptions import ServiceError
from meetings.constants import HIDDEN_STATUSES
from meetings.models import Folder, Meeting
from meetings.text import fold, normalize_line


class FolderNode(NamedTuple):
    id: str
    name: str
    parent_id: str | None
    description: str
    private: bool
    manual: bool
    # A meeting that is not private is directly in this folder.
    has_visible_meeting: bool


def _filter_related_folders(folder_ids: Sequence[Any], join_condition: str) -> QuerySet[Folder]:
    """Return `folder_ids` and each `folder` that `join_condition` connects, transitively, to a `related` row."""
    sql = (
        "WITH RECURSIVE related (id, parent_id) AS ("
        f"SELECT id, parent_id FROM meetings_folder WHERE id IN ({', '.join(['%s'] * len(folder_ids))}) "
        f"UNION SELECT folder.id, folder.parent_id FROM meetings_folder folder JOIN related ON {join_condition}"
        ") SELECT id FROM related"
    )
    return Folder.objects.filter(pk__in=RawSQL(sql, folder_ids))


def filter_folder_lineage(folder_id: str) -> QuerySet[Folder]:
    """Return the folder and its ancestors."""
    return _filter_related_folders([folder_id], "folder.id = related.parent_id")


def _build_node_query(folders: QuerySet[Folder]) -> Prepared:
    visible = Meeting.objects.filter(folder=OuterRef("pk"), private=False).exclude(status__in=sorted(HIDDEN_STATUSES))
    folders = folders.annotate(has_visible_meeting=ExpressionWrapper(build_exists_filter(visible), BooleanField()))
    return Prepared(folders.order_by("created_at", "pk").values_list(*FolderNode._fields))


@prepared
def _prepare_all_nodes_query() -> Prepared:
    return _build_node_query(Folder.objects.filter(owner_id=int_param("member")))


@prepared
def _prepare_nodes_by_id_query(id_count: int) -> Prepared:
    return _build_node_query(Folder.objects.filter(pk__in=build_id_params(id_count)))


@prepared
def _prepare_subtree_flags_query(root_count: int) -> Prepared:
    subtree = _filter_related_folders(build_id_params(root_count), "folder.parent_id = related.id")
    return Prepared(subtree.values_list("pk", "private"))


def build_folder_not_found_error() -> ServiceError:
    return ServiceError("not_found", "No such folder. Use an id, name or path from list_folders.", "folder")


def split_folder_path(path: str) -> list[str]:
    return [name for part in path.split("/") if (name := normalize_line(part))]


class FolderTree:
    """Folders in memory. `nodes` is ordered oldest first, and a folder whose parent is absent becomes top-level."""

    def __init__(self, nodes: Iterable[FolderNode]) -> None:
        self.nodes = {node.id: node for node in nodes}
        self._children: defaultdict[str | None, list[FolderNode]] = defaultdict(list)
        for node in self.nodes.values():
            if node.parent_id and node.parent_id not in self.nodes:
                self.nodes[node.id] = node = node._replace(parent_id=None)
            self._children[node.parent_id].append(node)

    @classmethod
    def load_all(cls, member_id: int) -> FolderTree:
        """Load every folder of the member, hidden ones included."""
        return cls(map(FolderNode._make, _prepare_all_nodes_query().fetch_rows(member=member_id)))

    @classmethod
    def load_by_id(cls, folder_ids: Collection[str]) -> FolderTree:
        rows = _prepare_nodes_by_id_query(len(folder_ids)).fetch_rows(**bind_id_params(folder_ids))
        return cls(map(FolderNode._make, rows))

    @classmethod
    def load_visible(cls, access: Access) -> FolderTree:
        if access.folder_ids is not None:
            return cls.load_by_id(access.folder_ids)
        tree = cls.load_all(access.owner_id)
        if access.is_owner or not (hidden_ids := tree.find_hidden_ids()):
            return tree
        return cls(node for node in tree.nodes.values() if node.id not in hidden_ids)

    def find_hidden_ids(self, granted_ids: Collection[str] = ()) -> frozenset[str]:
        """Return the private folders with no visible meeting or granted folder under them, and their subfolders."""
        if not (private_ids := {node.id for node in self.nodes.values() if node.private}):
            return frozenset()
        used_ids = {node.id for node in self.nodes.values() if node.has_visible_meeting}.union(granted_ids)
        return self.get_subtree_ids(private_ids - {node.id for pk in used_ids for node in self.get_lineage(pk)})

    def get_path(self, folder_id: str | None) -> list[str]:
        return [node.name for node in self.get_lineage(folder_id)]

    def get_lineage(self, folder_id: str | None) -> list[FolderNode]:
        """Return the folder's ancestors, outermost first, followed by the folder."""
        node = self.nodes.get(folder_id or "")
        return [*self.get_lineage(node.parent_id), node] if node else []

    def list_choices(self, excluded_ids: Collection[str] = ()) -> list[tuple[str, str]]:
        """Return (id, path) pairs for a form field."""
        return [(node.id, " / ".join(self.get_path(node.id))) for node, _ in self.walk() if node.id not in excluded_ids]

    def get_subtree_ids(self, folder_ids: Iterable[str]) -> frozenset[str]:
        subtree_ids = [pk for pk in folder_ids if pk in self.nodes]
        for pk in subtree_ids:
            subtree_ids.extend(child.id for child in self._children[pk])
        return frozenset(subtree_ids)

    def list_children(self, parent_id: str | None) -> list[FolderNode]:
        return sorted(self._children[parent_id], key=lambda node: fold(node.name))

    def walk(self, parent_id: str | None = None, depth: int = 0) -> Iterator[tuple[FolderNode, int]]:
        """Yield (folder, depth) pairs depth-first, with siblings ordered by name."""
        for node in self.list_children(parent_id):
            yield node, depth
            yield from self.walk(node.id, depth + 1)

    def find_child(self, parent_id: str | None, name: str) -> FolderNode | None:
        key = fold(name)
        return next((node for node in self._children[parent_id] if fold(node.name) == key), None)

    def get_folder(self, reference: str) -> FolderNode:
        if (node := self.find_folder(reference)) is None:
            raise build_folder_not_found_error()
        return node

    def find_folder(self, reference: str) -> FolderNode | None:
        """Match `reference` as an id, a name or a path suffix. A leading `/` makes the path absolute."""
        if reference in self.nodes:
            return self.nodes[reference]
        keys = [fold(name) for name in split_folder_path(reference)]
        start = 0 if reference.lstrip().startswith("/") else -len(keys)
        candidates = (node for node in self.nodes.values() if [fold(node.name)] == keys[-1:])
        matches = [node for node in candidates if [*map(fold, self.get_path(node.id)[start:])] == keys]
        if len(matches) > 1:
            message = f"{len(matches)} folders match `folder`. Give an id, or a path such as /Clients/Acme."
            raise ServiceError("invalid_arguments", message, "folder")
        return matches[0] if matches else None


def resolve_folder_scope(granted_ids: Collection[str]) -> frozenset[str]:
    """Return `granted_ids`, which are never hidden, and their visible subfolders. No other folder is read."""
    if not granted_ids:
        return frozenset()
    private_by_id = dict(_prepare_subtree_flags_query(len(granted_ids)).fetch_rows(**bind_id_params(granted_ids)))
    folder_ids = frozenset(private_by_id)
    if not any(private_by_id[pk] for pk in folder_ids.difference(granted_ids)):
        return folder_ids
    return folder_ids - FolderTree.load_by_id(folder_ids).find_hidden_ids(granted_ids)


def get_default_folder_id(access: Access) -> str | None:
    """Return the folder for a new meeting: None (the top level), or the oldest folder in the folder scope."""
    if access.folder_ids is None:
        return None
    if nodes := FolderTree.load_visible(access).nodes:
        return next(iter(nodes))
    raise ServiceError("forbidden", "This credential's folder scope is empty. The member can create another one.")


@prepared
def _prepare_child_query(is_top_level: bool) -> Prepared:
    parent_id = None if is_top_level else text_param("parent")
    siblings = Folder.objects.filter(owner_id=int_param("member"), parent_id=parent_id)
    return Prepared(siblings.filter(key=text_param("key")).values_list("pk", "name"))


def find_child_folder(access: Access, parent_id: str | None, name: str) -> dict[str, Any] | None:
    """Return the `pk` and `name` of the folder called `name` in `parent_id`, even if it is hidden."""
    return _prepare_child_query(not parent_id).fetch_first(member=access.owner_id, parent=parent_id, key=fold(name))
