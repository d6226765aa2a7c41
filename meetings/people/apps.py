from django.apps import AppConfig

from meetings.signals import private_meeting_saved
from meetings.transcripts.signals import speakers_created


class PeopleConfig(AppConfig):
    name = "meetings.people"

    def ready(self) -> None:
        from meetings.people import services

        speakers_created.connect(services.link_new_speakers)
        private_meeting_saved.connect(services.flag_private_people)
