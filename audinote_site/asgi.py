from importlib import import_module

from django.conf import settings

from audinote_site.startup import set_up_django, suspend_garbage_collection

set_up_django()

with suspend_garbage_collection():
    from audinote_common.db.write_buffer import start_flush_thread
    from audinote_site.routing import build_application
    from meetings.search.indexing.maintenance import start_index_maintenance_thread

    application = build_application()
    # Otherwise the first request would pay for this import.
    import_module(settings.ROOT_URLCONF)

start_flush_thread()
start_index_maintenance_thread()
