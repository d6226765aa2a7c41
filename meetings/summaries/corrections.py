"""Apply a transcript's corrections to the summaries and to-dos that were derived from it.

A row's `uncorrected` holds the values from before any correction. Its fields are always recomputed from those and
the corrections made since the row was created, so undoing a correction restores them exactly.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from django.utils import timezone

from audinote_common.db.bulk import update_instance
from audinote_common.db.prepared import Prepared, prepared, text_param
from meetings.models import Meeting
from meetings.summaries import constants
from meetings.summaries.constants import BUILT_IN_ENGINE, FINDING_KINDS
from meetings.summaries.content import normalize_quote
from meetings.summaries.models import Summary, Todo
from meetings.summaries.selectors import build_assignee_key, build_search_text, list_todo_instances
from meetings.text import truncate_text
from meetings.transcripts.constants import MAX_NAME_CHARS
from meetings.transcripts.models import Correction
from meetings.transcripts.tokenization import replace_words, split_words

_SUMMARY_FIELDS = ("text", "topics", *FINDING_KINDS)
_TODO_FIELDS = ("original", "quote", "assignee")
_PASSAGE_BULLET = re.compile(r"- \[[^\]]*\](?: (?P<speaker>.*?):)? “(?P<quote>.*)”")


def refresh_search_text(meeting: Meeting) -> None:
    """Recompute `searchable` of the meeting's current summary. The caller records the change."""
    summary = meeting.summaries.order_by("pk").last()
    if summary and summary.engine != BUILT_IN_ENGINE:
        summary.searchable = build_search_text(summary)
        summary.save(update_fields=["searchable"])


def _correct_text(text: str, corrections: Sequence[Correction], max_chars: int) -> str:
    for correction in (correction for correction in corrections if correction.find in text):
        # Line by line, because `replace_words` normalizes whitespace and Markdown depends on indentation.
        lines = text.split("\n")
        for index, line in enumerate(lines):
            if correction.find in line:
                corrected, match_count = replace_words(line, correction.find, correction.replace)
                indentation = line.removesuffix(line.lstrip())
                lines[index] = indentation + corrected if match_count else line
        text = truncate_text("\n".join(lines), max_chars)
    return text


class _Corrector:
    """Computes the corrected field values of the summaries and to-dos of one meeting."""

    def __init__(self, meeting: Meeting, quote_starts: Iterable[int]) -> None:
        self.meeting = meeting
        turns = meeting.turns.filter(start_ms__in=set(quote_starts)).order_by("-position")
        rows = turns.values_list("start_ms", "speaker_label", "text")
        self.quoted_turns = {(start_ms, label): text for start_ms, label, text in rows}

    @cached_property
    def transcript(self) -> str:
        """The whole transcript, normalized. It is loaded only for a quote that is not within one turn."""
        texts = self.meeting.turns.order_by("start_ms", "position").values_list("text", flat=True)
        return normalize_quote("".join(texts))

    def correct_item(self, item: Mapping[str, Any], field: str, corrections: Sequence[Correction]) -> dict[str, Any]:
        """Return the corrected `quote`, `assignee` and `item[field]` of a finding or a to-do."""
        quote = _correct_text(item["quote"], corrections, constants.MAX_QUOTE_CHARS)
        turn_text = self.quoted_turns.get((item["start_ms"], item["speaker_label"]), "")
        pattern = normalize_quote(quote)
        if not pattern or (pattern not in normalize_quote(turn_text) and pattern not in self.transcript):
            # The quote held only part of a corrected phrase, or a word whose correction was undone.
            quote = truncate_text(turn_text or quote or "…", constants.MAX_QUOTE_CHARS)
        return {
            field: _correct_text(item[field], corrections, constants.MAX_FINDING_CHARS) or "…",
            "quote": quote,
            "assignee": _correct_text(item["assignee"], corrections, MAX_NAME_CHARS),
        }

    def correct_summary(self, summary: Summary, corrections: Sequence[Correction]) -> dict[str, Any]:
        base = {name: getattr(summary, name) for name in _SUMMARY_FIELDS} | summary.uncorrected
        topics = (_correct_text(topic, corrections, constants.MAX_TOPIC_CHARS) for topic in base["topics"])
        values: dict[str, Any] = {
            "text": _correct_text(base["text"], corrections, constants.MAX_SUMMARY_CHARS),
            "topics": list(filter(None, topics)),
        }
        for kind in FINDING_KINDS:
            values[kind] = [item | self.correct_item(item, "text", corrections) for item in base[kind]]
        changed = {name: base[name] for name in _SUMMARY_FIELDS if corrections and base[name] != values[name]}
        return values | {"uncorrected": changed}

    def correct_todo(self, todo: Todo, corrections: Sequence[Correction]) -> dict[str, Any]:
        base = vars(todo) | {name: value for name, value in todo.uncorrected.items() if value is not None}
        values = self.correct_item(base, "original", corrections)
        # An assignee that follows a speaker, or that someone set by hand, did not come from the transcript's text.
        manual = {name: value for name, value in todo.uncorrected.items() if value is None}
        if todo.assignee_label or manual:
            values["assignee"] = base["assignee"]
        changed = {name: base[name] for name in _TODO_FIELDS if corrections and base[name] != values[name]}
        if todo.description == todo.original:
            values["description"] = values["original"]
        return values | {"uncorrected": changed | manual, "assignee_key": build_assignee_key(values["assignee"])}


@prepared
def _prepare_summaries_query(built_in: bool) -> Prepared:
    summaries = Summary.objects.filter(meeting_id=text_param("id"))
    return Prepared(summaries.filter(engine=BUILT_IN_ENGINE) if built_in else summaries.exclude(engine=BUILT_IN_ENGINE))


def _save_changes(row: Summary | Todo, values: Mapping[str, Any], **on_change: Any) -> None:
    """Save those of `values` that differ from `row`, and with them `on_change`."""
    if changes := {name: value for name, value in values.items() if value != getattr(row, name)}:
        vars(row).update(changes, **on_change)
        update_instance(row, *changes, *on_change)


def apply_corrections(meeting: Meeting, *, touch: bool = True) -> None:
    """Recompute the written summaries and their to-dos on a locked meeting. The caller records the change.

    With `touch`, a changed to-do gets a new `updated_at`.
    """
    summaries = _prepare_summaries_query(built_in=False).fetch_instances(id=meeting.pk)
    todos = [todo for todo in list_todo_instances(meeting.pk) if todo.quote]
    if not summaries and not todos:
        return
    starts = [item["start_ms"] for summary in summaries for kind in FINDING_KINDS for item in getattr(summary, kind)]
    corrector = _Corrector(meeting, [*starts, *(todo.start_ms for todo in todos)])
    all_corrections = list(meeting.corrections.defer("turns").order_by("pk"))
    timestamp = {"updated_at": timezone.now()} if touch else {}
    for row in (*summaries, *todos):
        corrections = [correction for correction in all_corrections if correction.created_at >= row.created_at]
        if isinstance(row, Todo):
            _save_changes(row, corrector.correct_todo(row, corrections), **timestamp)
        else:
            _save_changes(row, corrector.correct_summary(row, corrections))
    refresh_search_text(meeting)


def prune_built_in_summary(
    meeting: Meeting, removed_phrases: Iterable[str] = (), names: Mapping[str, str] | None = None
) -> None:
    """Drop the passages and topics with a word of `removed_phrases`, and the passages of speakers not in `names`.

    The refresh job rebuilds the summary seconds later. Until then it must not show what was replaced.
    """
    removed = set(split_words(" ".join(removed_phrases)))
    speakers = names and {"", *(normalize_quote(name or label) for label, name in names.items())}

    def should_keep(line: str) -> bool:
        if not (passage := _PASSAGE_BULLET.fullmatch(line)):
            return True
        has_current_speaker = not speakers or normalize_quote(passage["speaker"] or "") in speakers
        return has_current_speaker and removed.isdisjoint(split_words(passage["quote"]))

    for summary in _prepare_summaries_query(built_in=True).fetch_instances(id=meeting.pk):
        summary.text = "\n".join(filter(should_keep, summary.text.split("\n")))
        summary.topics = [topic for topic in summary.topics if removed.isdisjoint(split_words(topic))]
        update_instance(summary, "text", "topics")
