from django.apps import AppConfig


class TranscriptsConfig(AppConfig):
    name = "meetings.transcripts"
