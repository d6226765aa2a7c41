from django.db import OperationalError

from audinote_common.db.write_buffer import WriteBuffer


def test_buffered_items_survive_a_database_outage(transactional_db):
    errors, written = [OperationalError()], []

    def write_items(items):
        if errors:
            raise errors.pop()
        written.extend(items)

    buffer = WriteBuffer(write_items)
    for item in "ab":
        buffer.add(item)
        buffer.flush()
    assert written == ["a", "b"]
