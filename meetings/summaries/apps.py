from django.apps import AppConfig

from meetings.transcripts.signals import transcript_changed


class SummariesConfig(AppConfig):
    name = "meetings.summaries"

    def ready(self) -> None:
        from meetings.jobs import queue
        from meetings.summaries import tasks

        queue.register_jobs(tasks.SUMMARY_JOB, tasks.REFRESH_JOB, tasks.UPDATE_WORDING_JOB)
        transcript_changed.connect(tasks.handle_transcript_changed)
