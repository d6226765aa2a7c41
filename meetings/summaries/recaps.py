"""Daily recaps, assembled on request from the summaries and to-dos of each day's meetings."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import chain, zip_longest
from math import ceil
from typing import Any, NamedTuple

from django.db.models import Q
from django.db.models.functions import Substr
from django.utils.translation import gettext, ngettext

from accounts.access import Access
from audinote_common.db.prepared import Prepared, prepared, time_param
from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from meetings.selectors.meetings import get_day_end, get_day_start, validate_date_range
from meetings.summaries import content, selectors
from meetings.summaries.constants import BUILT_IN_NOTICE, TodoStatus
from meetings.summaries.models import Todo
from meetings.text import fold
from meetings.transcripts.models import Speaker

MAX_RECAP_DAYS = 31
EXCERPT_CHARS = 400
MAX_HEADLINE_TOPICS = 4
MAX_OVERVIEW_NAMES = 12


@dataclass
class Recap:
    """One day's meetings, each with its summary's `opening`, `engine` and `topics`, and their findings."""

    day: date
    meetings: list[dict[str, Any]] = field(default_factory=list)
    decisions: list[dict[str, Any]] = field(default_factory=list)
    open_questions: list[dict[str, Any]] = field(default_factory=list)
    todos: list[dict[str, Any]] = field(default_factory=list)
    # The named speakers, keyed by folded name.
    people: dict[str, str] = field(default_factory=dict)
    # The number of drafts and of recordings that are still being transcribed.
    without_transcript: int = 0

    @property
    def minutes(self) -> int:
        return ceil(sum(meeting["duration_ms"] for meeting in self.meetings) / 60_000)

    @property
    def unanalysed_count(self) -> int:
        return sum(not meeting["analysed"] for meeting in self.meetings)

    @property
    def headline(self) -> str:
        count = len(self.meetings)
        totals = ngettext("%(count)d meeting, %(minutes)d min", "%(count)d meetings, %(minutes)d min", count)
        # Each meeting's first topic, then each one's second.
        topic_lists = (meeting["topics"] or [meeting["title"]] for meeting in self.meetings)
        ranked = chain.from_iterable(zip_longest(*topic_lists))
        topics = list({fold(topic): topic for topic in ranked if topic}.values())[:MAX_HEADLINE_TOPICS]
        return f"{totals % {'count': count, 'minutes': self.minutes}}: {', '.join(topics)}"

    @property
    def overview(self) -> str:
        names = list(self.people.values())
        values = {
            "names": ", ".join(names[:MAX_OVERVIEW_NAMES]) + ("…" if len(names) > MAX_OVERVIEW_NAMES else ""),
            "decisions": len(self.decisions),
            "questions": len(self.open_questions),
            "todos": sum(todo["status"] == TodoStatus.OPEN for todo in self.todos),
            "missing": self.unanalysed_count,
        }
        sentences = [gettext("Speakers: %(names)s.")] if names else []
        sentences.append(gettext("Decisions: %(decisions)d. Open questions: %(questions)d. Open to-dos: %(todos)d."))
        if self.unanalysed_count:
            sentences.append(gettext("Meetings not yet analysed for these: %(missing)d."))
        return " ".join(sentences) % values

    @property
    def note(self) -> str | None:
        """The reason why the recap is empty, or None."""
        if self.meetings:
            return None
        if self.without_transcript:
            return gettext("This day's meetings have no transcript yet, so there is too little to recap.")
        return gettext("No meeting was recorded on this day.")


class _RecapQueries(NamedTuple):
    meetings: Prepared
    summaries: Prepared
    speakers: Prepared
    todos: Prepared


@prepared
def _prepare_recap_queries(access: Access, page_range: range | None) -> _RecapQueries:
    in_period = Q(recorded_at__gte=time_param("start"), recorded_at__lte=time_param("end"))
    meetings = Meeting.objects.visible_to(access).filter(in_period).order_by("recorded_at", "pk")
    if page_range is not None:
        meetings = meetings.filter(turn_count__gt=0)[page_range.start : page_range.stop]
    meeting_ids = meetings.values("pk")
    rows = meetings.values("id", "title", "recorded_at", "duration_ms", "turn_count", "analysed")
    opening = Substr("text", 1, len(BUILT_IN_NOTICE) + 2 * EXCERPT_CHARS)
    summaries = selectors.filter_current_summaries().filter(meeting__in=meeting_ids)
    return _RecapQueries(
        Prepared(rows),
        Prepared(summaries.values("meeting_id", "engine", "topics", "decisions", "open_questions", opening=opening)),
        Prepared(
            Speaker.objects.filter(meeting__in=meeting_ids).order_by("pk").values_list("meeting_id", "label", "name")
        ),
        Prepared(selectors.select_active_todo_rows(Todo.objects.filter(meeting__in=meeting_ids))),
    )


def list_recaps(access: Access, first_day: date, last_day: date, page_range: range | None = None) -> list[Recap]:
    """Return a recap for each day, newest first. A day's meetings are in chronological order.

    `page_range` selects by index among the meetings that have a transcript.
    """
    validate_date_range(first_day, last_day)
    if (day_count := (last_day - first_day).days + 1) > MAX_RECAP_DAYS:
        message = f"`from` {first_day} to `to` {last_day} is {day_count:,} days. Request at most {MAX_RECAP_DAYS}."
        raise ServiceError("invalid_arguments", message, "to")
    queries = _prepare_recap_queries(access, page_range)
    params = {"start": get_day_start(first_day, access), "end": get_day_end(last_day, access)}
    summaries = {summary["meeting_id"]: summary for summary in queries.summaries.fetch_dicts(**params)}
    names: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for meeting_id, label, name in queries.speakers.fetch_rows(**params):
        names[meeting_id][label] = name
    todos_by_meeting = defaultdict(list)
    for todo in queries.todos.fetch_dicts(**params):
        todos_by_meeting[todo["meeting_id"]].append(todo)

    days = {day: Recap(day) for day in (last_day - timedelta(offset) for offset in range(day_count))}
    zone = access.zone
    for meeting in queries.meetings.fetch_dicts(**params):
        meeting_id = meeting["id"]
        # A date that the time zone skipped has the bounds of an adjacent date.
        if (recap := days.get(meeting["recorded_at"].astimezone(zone).date())) is None:
            continue
        if not meeting["turn_count"]:
            recap.without_transcript += 1
            continue
        summary, source = summaries.get(meeting_id, {}), {"meeting_id": meeting_id, "meeting__title": meeting["title"]}
        opening = summary.get("opening", "").removeprefix(BUILT_IN_NOTICE)
        recap.meetings.append(
            meeting | {"opening": opening, "topics": summary.get("topics", []), "engine": summary.get("engine")}
        )
        for kind in ("decisions", "open_questions"):
            findings = summary.get(kind, ())
            getattr(recap, kind).extend(
                content.resolve_finding_names(item, names[meeting_id]) | source for item in findings
            )
        recap.todos += todos_by_meeting[meeting_id]
        recap.people |= {fold(name): name for name in names[meeting_id].values() if name}
    return list(days.values())


def get_day_recap(access: Access, day: date, page_range: range | None = None) -> Recap:
    return list_recaps(access, day, day, page_range)[0]
