"""Save, restore and request summaries, and edit summary templates. To-dos are written in `todos.py`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from django.db import transaction
from django.utils.translation import gettext, gettext_noop

from accounts.access import Access, Level
from audinote_common.db.prepared import Prepared, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.jobs.queue import JobQueue, enqueue_job
from meetings.models import IS_PENDING, Job, Meeting
from meetings.selectors.meetings import get_meeting
from meetings.services.changes import lock_library, lock_meeting, record_change, require_revision
from meetings.summaries import constants, selectors
from meetings.summaries.constants import ASSISTANT_ENGINE, DEFAULT_TEMPLATE_ID, FINDING_KINDS, MAX_FINDINGS
from meetings.summaries.content import Finding, QuoteIndex, SummaryDraft, UnverifiedFinding, clean_line, clean_text
from meetings.summaries.corrections import refresh_search_text
from meetings.summaries.models import Preference, Template
from meetings.summaries.selectors import find_written_summary_id, get_summary_preference, has_language_model
from meetings.summaries.tasks import SUMMARY_JOB, build_no_model_error, charge_summary_job, find_cancellation_error
from meetings.summaries.versions import SavedSummary, create_summary_version
from meetings.transcripts.selectors import list_labelled_turns


def _require_transcript(meeting: Meeting) -> None:
    if meeting.status == Status.PROCESSING:
        message = "The transcript isn't finished. Watch get_meeting until it is ready."
        raise ServiceError("transcript_not_ready", message)
    if not meeting.turn_count:
        raise ServiceError("no_transcript", gettext_noop("This meeting has no transcript to summarise."))


def _verify_findings(quotes: QuoteIndex, kind: str, unverified: Sequence[UnverifiedFinding]) -> list[Finding]:
    verified = []
    for index, finding in enumerate(unverified):
        matches = quotes.find(finding.quote, finding.start_ms)
        if len(matches) != 1:
            problem = (
                "is in the transcript more than once. Add its start_ms, or quote more"
                if matches
                else "is not in the transcript. Copy whole, consecutive words from get_transcript, with no name or time"
            )
            field = f"{kind}.{index}.quote"
            raise ServiceError("invalid_arguments", f"`{field}` {problem}. Nothing was saved.", field)
        verified.append(Finding(finding.text, matches[0], finding.assignee or "", finding.due_on))
    return verified


def _require_replaceable(access: Access, meeting: Meeting, expected_revision: int) -> None:
    _require_transcript(meeting)
    if access.level < Level.WRITE and find_written_summary_id(meeting.pk):
        raise ServiceError(
            "forbidden",
            "This meeting already has a written summary, and replacing it needs read and write access. "
            "Add to it with append_meeting_notes or create_action_item.",
        )
    require_revision(meeting, expected_revision)


def save_summary(
    access: Access,
    meeting_id: str,
    expected_revision: int,
    text: str,
    topics: Sequence[str],
    findings: Mapping[str, Sequence[UnverifiedFinding]],
) -> SavedSummary:
    """Store an assistant's summary if the transcript has every quote of `findings`, which is keyed by kind.

    Call it outside a transaction, because it reads the whole transcript before it takes the lock.
    """
    access.require_level(Level.APPEND)
    if (count := sum(map(len, findings.values()))) > MAX_FINDINGS:
        message = f"decisions, open_questions and action_items have {count} items in all. Give at most {MAX_FINDINGS}."
        raise ServiceError("invalid_arguments", message, max(findings, key=lambda kind: len(findings[kind])))
    _require_replaceable(access, get_meeting(access, meeting_id), expected_revision)
    quotes = QuoteIndex(list_labelled_turns(meeting_id) if count else [])
    verified = {kind: _verify_findings(quotes, kind, findings.get(kind, ())) for kind in FINDING_KINDS}
    draft = SummaryDraft(text, list(dict.fromkeys(topics)), verified)
    with transaction.atomic():
        meeting = lock_meeting(access, meeting_id, Level.APPEND)
        # An unchanged revision means that the quotes are still in the transcript.
        _require_replaceable(access, meeting, expected_revision)
        return create_summary_version(meeting, draft, ASSISTANT_ENGINE)


@transaction.atomic(savepoint=False)
def restore_summary_version(access: Access, meeting_id: str, version_id: int, expected_revision: int) -> Meeting:
    """Make an earlier summary the current one. The others stay as versions, and no to-do changes."""
    access.require_owner()
    meeting = lock_meeting(access, meeting_id, Level.WRITE)
    require_revision(meeting, expected_revision)
    if (version := meeting.summaries.filter(pk=version_id).first()) is None:
        raise ServiceError("not_found", f"This meeting has no summary with version_id {version_id}.", "version_id")
    if meeting.summaries.filter(pk__gt=version_id).exists():
        # `delete()` clears the id, so `save()` inserts the row again with the highest one.
        version.delete()
        version.save()
        refresh_search_text(meeting)
        record_change(meeting)
    return meeting


def _enqueue_model_summary(meeting: Meeting, template_id: str, *, automatic: bool = False) -> Job:
    return enqueue_job(
        replace(SUMMARY_JOB, queue=JobQueue.NETWORK),
        meeting,
        template_id=template_id,
        automatic=automatic,
        may_be_private=meeting.private,
        replaces=find_written_summary_id(meeting.pk),
    )


def enqueue_initial_summaries(meeting: Meeting) -> None:
    """Queue the built-in and automatic summaries, in the transaction that stores the transcript of `meeting`."""
    # A meeting restored from an export may have a summary already.
    if not meeting.turn_count or meeting.summaries.exists():
        return
    enqueue_job(SUMMARY_JOB, meeting)
    if has_language_model() and not meeting.private:
        preference = get_summary_preference(meeting.owner_id)
        if preference.automatic:
            _enqueue_model_summary(meeting, preference.template_id, automatic=True)


@prepared
def _prepare_pending_jobs_query() -> Prepared:
    return Prepared(Job.objects.filter(IS_PENDING, meeting_id=text_param("id"), kind=SUMMARY_JOB.name))


def _find_equivalent_job(meeting: Meeting, template_id: str | None) -> Job | None:
    """Return a pending job that satisfies a new request. Raise `conflict` if one uses another template."""
    pending: list[Job] = _prepare_pending_jobs_query().fetch_instances(id=meeting.pk)
    for job in pending:
        # Only a language model's job has options.
        uses_model = bool(job.options)
        if uses_model != has_language_model() or (uses_model and find_cancellation_error(job, meeting)):
            continue
        if template_id and template_id != job.options["template_id"]:
            message = f"A pending job uses another template, not {template_id!r}. Watch get_meeting, then retry."
            raise ServiceError("conflict", message, "template_id")
        return job
    return None


@transaction.atomic(savepoint=False)
def request_summary(access: Access, meeting_id: str, template_id: str | None = None) -> tuple[Job, bool]:
    """Return the job and whether it was already queued. Only a new job for a language model is charged."""
    meeting = lock_meeting(access, meeting_id, Level.WRITE)
    _require_transcript(meeting)
    if not has_language_model():
        advice = "Write the summary yourself from get_transcript, and store it with save_summary."
        if template_id:
            raise build_no_model_error(f"so it can't follow a template. {advice}", "template_id")
        if find_written_summary_id(meeting.pk):
            raise build_no_model_error(f"and its built-in summary never replaces a written one. {advice}")
    elif template_id:
        selectors.get_summary_template(access.owner_id, template_id)
    if pending := _find_equivalent_job(meeting, template_id):
        return pending, True
    if has_language_model():
        template_id = template_id or get_summary_preference(access.owner_id).template_id
        # Only the owner can request this for a private meeting. If a meeting becomes private later, its job fails.
        job = _enqueue_model_summary(meeting, template_id)
        charge_summary_job(meeting, job)
    else:
        job = enqueue_job(SUMMARY_JOB, meeting)
    return job, False


def _clean_template_fields(name: str, description: str, instructions: str) -> dict[str, str]:
    return {
        "name": clean_line(name, "name", constants.MAX_TEMPLATE_NAME_CHARS),
        "description": clean_line(description, "description", constants.MAX_TEMPLATE_DESCRIPTION_CHARS, min_chars=0),
        "instructions": clean_text(instructions, "instructions", constants.MAX_INSTRUCTIONS_CHARS),
    }


@transaction.atomic
def create_template(access: Access, name: str, description: str, instructions: str) -> Template:
    access.require_owner()
    fields = _clean_template_fields(name, description, instructions)
    lock_library(access, Level.WRITE)
    if Template.objects.filter(owner_id=access.owner_id).count() >= (limit := constants.MAX_TEMPLATES):
        raise ServiceError("conflict", gettext("A member has at most %d templates. Delete one first.") % limit)
    return Template.objects.create(owner_id=access.owner_id, **fields)


@transaction.atomic
def update_template(access: Access, template_id: str, name: str, description: str, instructions: str) -> None:
    access.require_owner()
    fields = _clean_template_fields(name, description, instructions)
    lock_library(access, Level.WRITE)
    if not Template.objects.filter(owner_id=access.owner_id, pk=template_id).update(**fields):
        raise selectors.build_template_not_found_error()


@transaction.atomic
def delete_template(access: Access, template_id: str) -> None:
    access.require_owner()
    lock_library(access, Level.WRITE)
    if not Template.objects.filter(owner_id=access.owner_id, pk=template_id).delete()[0]:
        raise selectors.build_template_not_found_error()
    Preference.objects.filter(pk=access.owner_id, template_id=template_id).update(template_id=DEFAULT_TEMPLATE_ID)


@transaction.atomic
def set_summary_preference(access: Access, *, automatic: bool, template_id: str = DEFAULT_TEMPLATE_ID) -> None:
    """Save the member's summary settings. `automatic` applies only to meetings that are added afterwards."""
    access.require_owner()
    lock_library(access, Level.WRITE)
    selectors.get_summary_template(access.owner_id, template_id)
    Preference(owner_id=access.owner_id, automatic=automatic, template_id=template_id).save()
