"""The sinks of binlog/sinks.py, and the documents that each holds."""

from binlog.sinks import SINKS, Replica
from support.replay import EventLog

__all__ = ["SINKS", "assert_holds"]


def assert_holds(db, sink, collection):
    # A load is at no one moment, so a log's changes are applied by key.
    rows = sink.rows(collection, True) if isinstance(sink, EventLog) else sink.rows(collection)
    documents = [row.get("document") for row in rows]
    db.assert_equal_to(collection, documents, keeps_order=not isinstance(sink, Replica))
