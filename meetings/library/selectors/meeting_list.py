"""Queries for the meeting list, its sidebar and the trash."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import batched
from math import ceil
from typing import Any, NamedTuple

from django.apps import apps
from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef
from django.utils import timezone

from accounts.access import Access
from audinote_common.db.prepared import Prepared, bind_id_params, build_id_params, prepared
from audinote_common.exceptions import ServiceError
from meetings.constants import TRASH_RETENTION
from meetings.grants.models import Grant
from meetings.models import IS_TRASHED, Meeting, Tag
from meetings.pagination import CursorCodec
from meetings.search.passages import DIALOGUE_SOURCES, TITLE
from meetings.search.results import MeetingResult, SearchMatch
from meetings.search.services import SHORT_ID_CHARS, SearchRequest, list_newest_meetings, search_meetings
from meetings.selectors.folders import FolderTree
from meetings.selectors.meetings import MeetingFilter
from meetings.selectors.tags import list_tags
from meetings.text import fold
from meetings.transcripts.models import ChatMessage, Speaker

LIST_PAGE_SIZE, SEARCH_PAGE_SIZE = 40, 10
# A search cursor lists every meeting already returned, and must fit in a URL.
MAX_SEARCH_RESULTS = 200
PASSAGE_CHARS = 260
MAX_SPEAKER_NAMES = 3
# With more folders than this, the sidebar expands only the current branch.
MAX_EXPANDED_FOLDERS = 25
MAX_INDENT_DEPTH = 4
# `$` matches a passage that was truncated inside the name.
_SPEAKER_PREFIX = re.compile(r"\n(.*?)(?:: |$)")
_MARKDOWN_SYNTAX = re.compile(r"(?<!\S)#{1,6} |\*\*|^[-*] ")

# A substring, and whether it matches the query.
type TextRun = tuple[str, bool]


class MeetingPage(NamedTuple):
    meetings: list[MeetingResult]
    total: int
    next_cursor: str | None
    # Whether there are results beyond `MAX_SEARCH_RESULTS`.
    is_truncated: bool = False


def get_meeting_page(access: Access, search: SearchRequest, cursor: str | None, cursor_scope: object) -> MeetingPage:
    """Return the page after `cursor`. A cursor is valid only with the `cursor_scope` that it was issued for."""
    codec = CursorCodec(access, "library", cursor_scope)
    if not search.query:
        meetings, total, *_ = list_newest_meetings(access, search, LIST_PAGE_SIZE + 1, codec.decode_position(cursor))
        next_cursor = codec.encode_next_page([meeting._asdict() for meeting in meetings], LIST_PAGE_SIZE)
        return MeetingPage(meetings[:LIST_PAGE_SIZE], total, next_cursor)
    seen_ids = codec.decode(cursor) if cursor else []
    meetings, _, remaining_count, _ = search_meetings(access, search, SEARCH_PAGE_SIZE, set(seen_ids))
    seen_ids += [meeting.id[:SHORT_ID_CHARS] for meeting in meetings]
    is_truncated = bool(remaining_count) and len(seen_ids) >= MAX_SEARCH_RESULTS
    next_cursor = codec.encode(*seen_ids) if remaining_count and not is_truncated else None
    return MeetingPage(meetings, len(seen_ids) + remaining_count, next_cursor, is_truncated)


def split_highlights(text: str, highlights: Sequence[tuple[int, int]], limit: int = PASSAGE_CHARS) -> list[TextRun]:
    """Split about the first `limit` characters into runs. Always include the first highlight, and never cut one."""
    end = max([limit, *(stop for index, (start, stop) in enumerate(highlights) if not index or start < limit)])
    if (space := text.find(" ", end, end + 20)) > 0:
        end = space
    runs: list[TextRun] = []
    offset = 0
    for start, stop in highlights:
        if stop <= end:
            runs += [(text[offset:start], False), (text[start:stop], True)]
            offset = stop
    runs.append((text[offset:end] + ("…" if end < len(text) else ""), False))
    return [(substring, is_match) for substring, is_match in runs if substring]


def _split_title(title: str, matches: Sequence[SearchMatch]) -> list[TextRun]:
    highlights = (match.highlights for match in matches if match.source == TITLE and match.text == title)
    return split_highlights(title, next(highlights, []), len(title))


def _build_passage(match: SearchMatch) -> dict[str, Any]:
    """Return the fields of `match`, with its text split into `lines` of (speaker, runs)."""
    lines: list[tuple[str | None, list[TextRun]]] = [(match.speaker, [])]
    for run, is_match in split_highlights(match.text, match.highlights):
        text, *names_and_texts = _SPEAKER_PREFIX.split(run) if match.source in DIALOGUE_SOURCES else [run]
        lines[-1][1].append((text, is_match))
        lines += [(name, [(text, False)]) for name, text in batched(names_and_texts, 2, strict=True)]
    # Keep one line of context after the last match.
    match_indexes = [index for index, (_, runs) in enumerate(lines) for _, is_match in runs if is_match]
    last_index = max(match_indexes, default=0)
    lines = [(name, runs) for name, runs in lines[: last_index + 2] if any(text.strip(" …") for text, _ in runs)]
    return {**match._asdict(), "query_string": match.get_query_string(), "lines": lines}


@prepared
def _prepare_row_queries(access: Access, id_count: int) -> tuple[Prepared, Prepared, Prepared]:
    """Compile the meeting, tag and speaker queries, which run on every keystroke of a search."""
    meetings = Meeting.objects.filter(pk__in=build_id_params(id_count))
    tags = Tag.objects.filter(meeting__in=meetings).order_by("key")
    speakers = Speaker.objects.filter(meeting__in=meetings).exclude(label="").order_by("-talk_ms", "pk")
    has_chat = Exists(ChatMessage.objects.filter(meeting=OuterRef("pk")))
    rows = meetings.visible_to(access).values("id", "status", "private", "archived", "duration_ms", has_chat=has_chat)
    tag_rows, speaker_rows = tags.values_list("meeting", "name"), speakers.values_list("meeting", "name", "label")
    return Prepared(rows), Prepared(tag_rows), Prepared(speaker_rows)


def build_meeting_rows(access: Access, meetings: Sequence[MeetingResult], tree: FolderTree) -> list[dict[str, Any]]:
    """Return the template context of each of `meetings` that is still visible."""
    meeting_query, tag_query, speaker_query = _prepare_row_queries(access, len(meetings))
    params = bind_id_params(meeting.id for meeting in meetings)
    rows_by_id = {row["id"]: row for row in meeting_query.fetch_dicts(**params)}
    tags, names = defaultdict(list), defaultdict[str, dict[str, None]](dict)
    for meeting_id, name in tag_query.fetch_rows(**params):
        tags[meeting_id].append(name)
    for meeting_id, name, label in speaker_query.fetch_rows(**params):
        names[meeting_id][name or label] = None
    return [
        {
            **rows_by_id[meeting.id],
            "title": meeting.title,
            "title_runs": _split_title(meeting.title, meeting.matches),
            "recorded_at": meeting.recorded_at,
            "excerpt": _MARKDOWN_SYNTAX.sub("", meeting.excerpt),
            "folder": tree.nodes.get(meeting.folder_id or ""),
            "tags": tags[meeting.id],
            "speakers": [*names[meeting.id]][:MAX_SPEAKER_NAMES],
            "other_speaker_count": max(len(names[meeting.id]) - MAX_SPEAKER_NAMES, 0),
            "passages": [_build_passage(match) for match in meeting.matches if match.source not in (TITLE, "tag")],
        }
        for meeting in meetings
        if meeting.id in rows_by_id
    ]


def list_meeting_ids(access: Access, meeting_filter: MeetingFilter) -> list[str]:
    return list(meeting_filter.filter_meetings(access).values_list("pk", flat=True))


def count_meetings(access: Access, meeting_filter: MeetingFilter) -> int:
    return meeting_filter.filter_meetings(access).count()


def get_trash_page(access: Access, page_number: str | None) -> dict[str, Any]:
    """Return the `page`, its `rows` as (meeting, days until deletion), and the `meeting_ids` of the whole trash."""
    meetings = MeetingFilter(trashed=True).filter_meetings(access).order_by("-trashed_at", "-pk")
    meeting_ids = list(meetings.values_list("pk", flat=True))
    page, cutoff = Paginator(meetings, LIST_PAGE_SIZE).get_page(page_number), timezone.now() - TRASH_RETENTION
    rows = [(meeting, max(ceil(((meeting.trashed_at or cutoff) - cutoff) / timedelta(days=1)), 1)) for meeting in page]
    return {"page": page, "rows": rows, "meeting_ids": meeting_ids}


def get_sidebar(access: Access, tree: FolderTree, folder_id: str | None = None) -> dict[str, Any]:
    """Return the meeting `counts` of the library, archive and trash, and the `folders` to list around `folder_id`."""
    counts: Counter[str] = Counter()
    folder_counts: Counter[str] = Counter()
    groups = Meeting.objects.visible_to(access, trashed=True).values("folder_id", "archived", trashed=IS_TRASHED)
    for group in groups.annotate(count=Count("*")):
        section = "trash" if group["trashed"] else "archive" if group["archived"] else "library"
        counts[section] += group["count"]
        if section == "library":
            folder_counts.update({node.id: group["count"] for node in tree.get_lineage(group["folder_id"])})
    expanded_ids = {None, *(node.id for node in tree.get_lineage(folder_id))}
    folders = [
        {"id": node.id, "name": node.name, "depth": min(depth, MAX_INDENT_DEPTH), "count": folder_counts[node.id]}
        for node, depth in tree.walk()
        if len(tree.nodes) <= MAX_EXPANDED_FOLDERS or node.parent_id in expanded_ids
    ]
    return {"counts": dict(counts), "folders": folders}


def list_tag_names(access: Access) -> list[str]:
    return [tag.name for tag in list_tags(access)]


def get_tag_name(access: Access, name: str) -> str:
    """Return the stored spelling of the tag `name`, or raise `not_found`."""
    for stored_name in list_tag_names(access):
        if fold(stored_name) == fold(name):
            return stored_name
    raise ServiceError("not_found", "No such tag.")


def has_credentials(access: Access) -> bool:
    """Return whether the member has any API key or OAuth connection."""
    models = (model for model in apps.get_models() if issubclass(model, Grant))
    return any(model._default_manager.filter(member_id=access.actor_id).exists() for model in models)
