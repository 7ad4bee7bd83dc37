"""A sink joins the crash suite by adding a class here, and its name to SINKS.

The class is a context manager made once the tables exist, with a function that gets fixtures by
name. It points the pipeline at the sink, and `rows(table)` gives what the sink holds in the event
format's spelling. A log also needs a case in `streams_of`, in support/history.py.
"""

from contextlib import AbstractContextManager

from support.feldera import REAL_URL, Feldera
from support.rabbitmq import Rabbit
from support.replay import EventLog, repeated_positions, without_repeats
from support.stores import RedisCache, RedisStream, Replica, Search, Webhook


class LogSink(EventLog, AbstractContextManager):
    def __init__(self, fixture):
        self.pipeline = fixture("pipeline")

    def __exit__(self, *_):
        pass


class FileSink(LogSink):
    def __enter__(self):
        self.pipeline.sink.update(url="file:log", segment_size="256KiB", transaction_events=True)
        return self

    def events(self):
        return self.pipeline.events

    def rows(self, table, by_key=False):
        events = self.events()
        assert repeated_positions(events) == 0
        markers = [event["op"] for event in events if event["op"] in ("begin", "commit")]
        assert markers == ["begin", "commit"] * (len(markers) // 2)
        return super().rows(table, by_key)


class MarkedFileSink(FileSink):
    """Its lines are not bare events, so its position is kept beside them."""

    def __enter__(self):
        self.pipeline.sink.update(contents="records", tombstones=False)
        return super().__enter__()

    def events(self):
        return [record["value"] for record in self.pipeline.events]


class StdoutSink(LogSink):
    def __enter__(self):
        self.pipeline.sink.update(url="stdout:")
        return self

    def events(self):
        events = [event for process in self.pipeline.processes for event in process.events]
        return list(without_repeats(events))


class FelderaSink(Feldera):
    def __init__(self, fixture):
        super().__init__(fixture("pipeline"), fixture("db"), REAL_URL)

    def __enter__(self):
        return self.deploy()


SINKS = {
    "file": FileSink,
    "marked-file": MarkedFileSink,
    "stdout": StdoutSink,
    "feldera": FelderaSink,
    "kafka": lambda fixture: fixture("kafka"),
    "kafka-once": lambda fixture: fixture("kafka").exactly_once(),
    "redis": RedisCache,
    "redis-stream": RedisStream,
    "opensearch": Search,
    "postgres": Replica,
    "webhook": Webhook,
    "rabbitmq": lambda fixture: Rabbit(fixture, "quorum"),
}
