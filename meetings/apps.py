from django.apps import AppConfig
from django.db.models.signals import post_save

from accounts.signals import member_erased, member_erasure_started
from meetings.signals import meeting_content_changed, meeting_purge_started, private_meeting_saved


class MeetingsConfig(AppConfig):
    name = "meetings"

    def ready(self) -> None:
        from meetings import storage
        from meetings.jobs import queue
        from meetings.services import account_deletion, changes, folders, purge, tags

        queue.register_jobs(purge.PURGE_JOB, account_deletion.ERASURE_JOB, purge.SCRUB_JOB)
        meeting_purge_started.connect(storage.delete_meeting_files)
        member_erasure_started.connect(account_deletion.purge_library)
        member_erased.connect(purge.schedule_scrub)
        post_save.connect(changes.handle_meeting_saved, sender=self.get_model("Meeting"))
        meeting_content_changed.connect(changes.propagate_privacy)
        private_meeting_saved.connect(folders.flag_private_folders)
        private_meeting_saved.connect(tags.flag_private_tags)
