from django.apps import AppConfig


class RecordingsConfig(AppConfig):
    name = "meetings.recordings"

    def ready(self) -> None:
        from meetings.jobs import queue
        from meetings.recordings import transcription

        queue.register_jobs(transcription.TRANSCRIPTION_JOB)
