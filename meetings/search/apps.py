from django.apps import AppConfig

from accounts.signals import member_erased
from meetings.signals import meeting_content_changed, meeting_purge_started


class SearchConfig(AppConfig):
    name = "meetings.search"

    def ready(self) -> None:
        from meetings.jobs import queue
        from meetings.search import embeddings
        from meetings.search.indexing import maintenance

        queue.register_jobs(embeddings.EMBEDDING_JOB, maintenance.INDEX_PURGE_JOB)
        meeting_content_changed.connect(embeddings.enqueue_embedding)
        meeting_purge_started.connect(maintenance.enqueue_index_purge)
        member_erased.connect(maintenance.delete_orphaned_indexes)
