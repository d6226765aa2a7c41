from django.apps import AppConfig


class LibraryConfig(AppConfig):
    name = "meetings.library"

    def ready(self) -> None:
        from meetings.jobs import queue
        from meetings.library import tasks

        queue.register_jobs(tasks.EXTRACTION_JOB)
