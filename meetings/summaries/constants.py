"""Limits, engine names and built-in templates for summaries and to-dos."""

from typing import NamedTuple

from django.db import models
from django.utils.translation import gettext_noop

MAX_SUMMARY_CHARS = 30_000
MAX_SUMMARY_VERSIONS = 100
MAX_TOPICS = 30
MAX_TOPIC_CHARS = 200
# A finding is a decision, an open question or an action item. The limit is for all kinds together.
MAX_FINDINGS = 200
MAX_FINDING_CHARS = 500
MAX_QUOTE_CHARS = 2_000
FINDING_KINDS = ("decisions", "open_questions", "action_items")
MAX_TODOS_PER_MEETING = 1_000
MAX_STANDALONE_TODOS = 20_000  # To-dos that belong to no meeting.

# Values of `Summary.engine`. A language model's is `model:` followed by the model's name.
BUILT_IN_ENGINE = "extractive"
ASSISTANT_ENGINE = "assistant"
# The first line of every built-in summary.
BUILT_IN_NOTICE = (
    "Extractive summary: passages quoted word for word, picked without a model. No decisions or to-dos are identified."
)
SUMMARY_JOB_KIND = "summary"

MAX_TEMPLATES = 50
MAX_TEMPLATE_NAME_CHARS = 100
MAX_TEMPLATE_DESCRIPTION_CHARS = 300
MAX_INSTRUCTIONS_CHARS = 2_000
DEFAULT_TEMPLATE_ID = "general"


class TodoStatus(models.TextChoices):
    OPEN = "open"
    DONE = "done"
    DISMISSED = "dismissed"


class SummaryTemplate(NamedTuple):
    """A built-in template (`is_core`) or a member's custom one."""

    id: str
    name: str
    description: str
    instructions: str
    is_core: bool = False


BUILT_IN_TEMPLATES = {
    template.id: template._replace(is_core=True)
    for template in (
        SummaryTemplate(
            DEFAULT_TEMPLATE_ID,
            gettext_noop("General"),
            gettext_noop("What was discussed, and what came of it."),
            "Open with the purpose and the outcome in two sentences. Then give one bullet for each subject, "
            "with the figures, dates and names that matter.",
        ),
        SummaryTemplate(
            "one-to-one",
            gettext_noop("One-to-one"),
            gettext_noop("Progress, concerns, feedback and goals."),
            "Use these headings, leaving out any with nothing to say: Progress, Concerns, Feedback, Goals. "
            "Say who gave each piece of feedback. Keep personal matters brief and neutral.",
        ),
        SummaryTemplate(
            "customer-call",
            gettext_noop("Customer call"),
            gettext_noop("The customer's needs and objections, and what was promised."),
            "Use these headings, leaving out any with nothing to say: Customer, Needs, Objections, Budget and "
            "timing, Promises. Keep what the customer said apart from what they were offered.",
        ),
        SummaryTemplate(
            "stand-up",
            gettext_noop("Stand-up"),
            gettext_noop("Each person's work done, work ahead and blockers."),
            "List the blockers first, each with who can clear it if that was said. Then give one bullet for each "
            "person: what they finished, and what they do next.",
        ),
        SummaryTemplate(
            "interview",
            gettext_noop("Interview"),
            gettext_noop("The questions asked and the answers given."),
            "Open with the interviewee's background as they gave it. Then give each question with the substance "
            "of its answer and any example. Don't rate the person, and leave out age, health, family and beliefs.",
        ),
    )
}
