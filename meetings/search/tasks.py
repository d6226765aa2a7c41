from datetime import timedelta

from audinote_common.periodic import periodic_task
from meetings.search import embeddings
from meetings.search.indexing import maintenance


@periodic_task(maintenance.REFRESH_INTERVAL, name="meetings.search.tasks.tend_indexes")
def refresh_indexes() -> None:
    maintenance.refresh_indexes(build=True)


@periodic_task(timedelta(minutes=5), name="meetings.search.tasks.find_missing_vectors")
def enqueue_missing_embeddings() -> None:
    embeddings.enqueue_missing_embeddings()
