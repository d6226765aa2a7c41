"""Store a new version of a summary, and create to-dos for those of its action items that have none.

A model words the same task differently each time, and quotes slightly more or less, so an action item is matched
to an existing to-do by both its wording and the position of its quote.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from audinote_common.db.bulk import insert_instances
from audinote_common.db.prepared import Prepared, prepared, text_param
from meetings.models import Meeting
from meetings.services.changes import record_change
from meetings.summaries import content, selectors
from meetings.summaries.constants import BUILT_IN_ENGINE, MAX_SUMMARY_VERSIONS
from meetings.summaries.content import Evidence, SummaryDraft, normalize_quote
from meetings.summaries.corrections import apply_corrections
from meetings.summaries.models import Summary, Todo
from meetings.summaries.todos import build_todo, validate_todo_count
from meetings.text import fold
from meetings.transcripts.selectors import get_speaker_names
from meetings.transcripts.stopwords import FILLER_WORDS, FUNCTION_WORDS
from meetings.transcripts.tokenization import split_words

# Two quotes count as overlapping only if they start less than this far apart.
MAX_QUOTE_DISTANCE_MS = 60_000
MIN_SAME_TURN_CONTAINMENT, MIN_REWORDED_OVERLAP = 0.6, 0.8
_STOP_WORDS = FILLER_WORDS.union(*FUNCTION_WORDS.values())


class SavedSummary(NamedTuple):
    revision: int
    todos_added: int


@prepared
def _prepare_excess_versions_query(max_versions: int) -> Prepared:
    written = Summary.objects.filter(meeting_id=text_param("id")).exclude(engine=BUILT_IN_ENGINE)
    return Prepared(written.order_by("-pk").values_list("pk")[max_versions:])


def create_summary_version(
    meeting: Meeting, draft: SummaryDraft, engine: str, template_name: str = "", read_at: datetime | None = None
) -> SavedSummary:
    """Store `draft` on a locked meeting. Pass `read_at` if the transcript may have been corrected since it was read."""
    created_at = read_at or timezone.now()
    names = get_speaker_names(meeting.pk)
    labels = content.map_names_to_labels(names)
    summary = Summary(
        meeting=meeting,
        engine=engine,
        template_name=template_name,
        text=draft.text,
        topics=draft.topics,
        dropped=draft.dropped,
        created_at=created_at,
        **{kind: [content.serialize_finding(item, labels) for item in items] for kind, items in draft.findings.items()},
    )
    action_items = (content.resolve_finding_names(item, names) for item in summary.action_items)
    added_count = _create_new_todos(meeting, action_items, created_at)
    summary.searchable = selectors.build_search_text(summary)
    insert_instances(summary)
    if excess_ids := _prepare_excess_versions_query(MAX_SUMMARY_VERSIONS).fetch_column(id=meeting.pk):
        meeting.summaries.filter(pk__in=excess_ids).delete()
    if read_at and meeting.corrections.filter(created_at__gte=read_at).exists():
        apply_corrections(meeting)
    meeting.analysed = True
    record_change(meeting, "analysed")
    return SavedSummary(meeting.revision, added_count)


def _create_new_todos(meeting: Meeting, action_items: Iterable[Mapping[str, Any]], created_at: datetime) -> int:
    """Create to-dos for the `action_items` that match no existing one, and return their count."""
    proposed = []
    for item in action_items:
        fields = {name: item[name] for name in (*Evidence._fields, "assignee_label", "due_on")}
        proposed.append(build_todo(meeting.owner_id, meeting.pk, item["text"], item["assignee"], **fields))
    if not proposed:
        return 0
    existing = selectors.list_todo_instances(meeting.pk)
    new_todos = list_unmatched_todos(existing, proposed)
    validate_todo_count(len(existing) + len(new_todos), meeting.pk)
    now = timezone.now()
    for index, todo in enumerate(new_todos):
        # A microsecond apart, so that they sort in the summary's order.
        offset = timedelta(microseconds=index)
        todo.created_at, todo.updated_at = created_at + offset, now + offset
    insert_instances(*new_todos)
    return len(new_todos)


def _extract_terms(text: str) -> frozenset[str]:
    words = frozenset(split_words(text))
    return words - _STOP_WORDS or words


def _measure_overlap(left: frozenset[str], right: frozenset[str]) -> tuple[float, float]:
    """Return the number of common terms as a fraction of the smaller set, and of the larger."""
    common = len(left & right)
    smaller, larger = sorted((len(left), len(right)))
    return (common / smaller, common / larger) if common else (0, 0)


class _TodoFeatures:
    """The normalized values by which to-dos are compared."""

    def __init__(self, todo: Todo) -> None:
        self.wordings = frozenset(normalize_quote(text) or text for text in (todo.description, todo.original))
        self.terms = _extract_terms(todo.original)
        self.assignee = fold(todo.assignee)
        self.quote = normalize_quote(todo.quote)
        self.quote_terms = _extract_terms(todo.quote)
        self.start_ms = todo.start_ms


def _score_similarity(old: _TodoFeatures, new: _TodoFeatures) -> float:
    """Return 0 for different tasks. A positive score is meaningful only for ranking."""
    identical = not old.wordings.isdisjoint(new.wordings)
    containment, overlap = _measure_overlap(old.terms, new.terms)
    distance_ms = abs(old.start_ms - new.start_ms) if old.quote else MAX_QUOTE_DISTANCE_MS
    quotes_overlap = distance_ms < MAX_QUOTE_DISTANCE_MS and (old.quote in new.quote or new.quote in old.quote)
    quote_containment, _ = _measure_overlap(old.quote_terms, new.quote_terms) if distance_ms == 0 else (0, 0)
    same_turn = distance_ms == 0 and max(containment, quote_containment) >= MIN_SAME_TURN_CONTAINMENT
    same_person = old.assignee == new.assignee
    reworded = overlap >= MIN_REWORDED_OVERLAP and (same_person or not (old.assignee and new.assignee))
    if not (identical or quotes_overlap or same_turn or reworded):
        return 0
    return 4 * identical + containment + overlap + (quotes_overlap or same_turn) + same_person / 2


def list_unmatched_todos(existing: Sequence[Todo], proposed: Sequence[Todo]) -> list[Todo]:
    """Return the `proposed` to-dos that are new. Matching is one-to-one, because a sentence can hold two tasks."""
    old_features, new_features = list(map(_TodoFeatures, existing)), list(map(_TodoFeatures, proposed))
    pairs = sorted(
        (-score, new_index, old_index)
        for new_index, new in enumerate(new_features)
        for old_index, old in enumerate(old_features)
        if (score := _score_similarity(old, new))
    )
    matched_new, matched_old = set(), set()
    for _, new_index, old_index in pairs:
        if new_index not in matched_new and old_index not in matched_old:
            matched_new.add(new_index)
            matched_old.add(old_index)
    # Items with the same wording and assignee are one task, however often they are listed.
    seen = {(wording, old.assignee) for old in old_features for wording in old.wordings}
    unmatched = []
    for index, new in enumerate(new_features):
        key = (min(new.wordings), new.assignee)
        if index not in matched_new and key not in seen:
            unmatched.append(proposed[index])
        seen.add(key)
    return unmatched
