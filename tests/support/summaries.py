"""Findings from the fictional budget meeting, and a helper that saves them as a summary."""

from meetings.models import Meeting
from meetings.summaries.constants import FINDING_KINDS
from meetings.summaries.content import UnverifiedFinding
from meetings.summaries.services import save_summary

TRAVEL_DECISION = {"text": "Cap travel at twelve thousand", "quote": "cap the travel budget at twelve thousand"}
PRICING_QUESTION = {"text": "When can pricing go out?", "quote": "the pricing page has to wait"}
FORECAST_TASK = {
    "text": "Send the revised forecast",
    "quote": "I can send the revised forecast",
    "assignee": "Speaker 3",
}


def get_revision(meeting):
    return Meeting.objects.get(pk=meeting.pk).revision


def write_summary(access, meeting, text="We capped travel.", topics=(), **items_by_kind):
    findings = {kind: [UnverifiedFinding(**item) for item in items_by_kind.get(kind, ())] for kind in FINDING_KINDS}
    return save_summary(access, meeting.pk, get_revision(meeting), text, topics, findings)
