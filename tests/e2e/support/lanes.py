"""A pipeline with several sinks, each of which can be put in trouble by itself."""

import json
import threading
from contextlib import ExitStack

import pytest

from harness.waiting import PATIENCE, wait_until
from support.api import SocketApi
from support.database import lsn_number
from support.http_server import Answer
from support.pipeline import parse_lines, read_log
from support.stores import RedisCache, Replica, Webhook


class Hook(Webhook):
    """A log that answers as it is told."""

    def __init__(self, fixture):
        super().__init__(fixture)
        self._thawed = threading.Event()
        self.callback(self._thawed.set)

    def answer(self, status):
        self.decide = lambda _request: Answer(status)
        self._thawed.set()

    def freeze(self):
        """Requests hang until the next `answer`, and are then dropped."""

        def hang(_request):
            self._thawed.wait()

        self._thawed.clear()
        self.decide = hang


class Files:
    def __init__(self, directory):
        self._directory = directory

    def events(self):
        return parse_lines(read_log(self._directory))


class Lanes(ExitStack):
    def __init__(self, fixture):
        super().__init__()
        self._fixture = fixture
        self.pipeline = fixture("pipeline")
        self.sinks = self.pipeline.config["sinks"] = {}
        self.api = SocketApi(self.pipeline)

    def add(self, name, kind, *options, **settings):
        """The stores configure whichever is `pipeline.sink`."""
        self.pipeline.sink = self.sinks[name] = settings
        return self.enter_context(kind(self._fixture, *options))

    def files(self, name="files", **settings):
        self.sinks[name] = {"url": f"file:{name}", **settings}
        return Files(self.pipeline.directory / name)

    def hook(self, name="hook", **settings):
        return self.add(name, Hook, **settings)

    def cache(self, name="cache", **settings):
        """It keeps its keys through a restart, so that only a fault of ours could load it again."""
        return self.add(name, RedisCache, "--appendonly", "yes", **settings)

    def replica(self, name="replica", **settings):
        return self.add(name, Replica, **settings)

    def start(self):
        """Until every sink holds all that is committed."""
        process = self.pipeline.stream()
        self.wait()
        return process

    def wait(self, *names):
        """Until those sinks, or all, hold all that is committed."""
        chosen = "".join(f"&sink={name}" for name in names)
        reply = self.api.get(f"/v1/wait?lsn=now{chosen}&timeout={PATIENCE:.0f}s")
        assert reply.status == 200, f"{reply.text}\n{self.api.status()}"

    def wait_for(self, name, **wanted):
        """Until the sink's entry in the status has those values, and gives the entry."""
        found = self.api.wait_for_status(lambda now: wanted.items() <= entry(now, name).items())
        return entry(found, name)

    def wait_until_durable(self, name, lsn):
        def has_passed(status):
            return lsn_number(entry(status, name)["durable"] or "0/0") >= lsn_number(lsn)

        self.api.wait_for_status(has_passed)

    def wait_until_ready(self):
        wait_until(lambda: self.api.get("/readyz").status == 200, "readiness")

    def printed_status(self):
        return json.loads(self.pipeline.command("status", "--json").wait().out_path.read_text())


def entry(status, name):
    return next(sink for sink in status["sinks"] if sink["name"] == name)


def changes(events):
    """Of tables that are keyed by id."""
    return [(event["op"], (event["key"] or {}).get("id")) for event in events if "op" in event]


def inserts(first, last):
    return [("insert", id) for id in range(first, last + 1)]


def add_rows(db, first, last, width=100):
    """To table t, in one transaction."""
    db.sql(f"INSERT INTO t SELECT g, repeat('x', {width}) FROM generate_series({first}, {last}) g")


def pass_the_budget(db):
    """Skips over 16 MiB of WAL, at the cost of no writes."""
    for _ in range(2):
        db.flush_wal()
        db.sql("SELECT pg_switch_wal()")
    db.flush_wal()


@pytest.fixture(name="lanes")
def lanes_fixture(request):
    with Lanes(request.getfixturevalue) as lanes:
        yield lanes
