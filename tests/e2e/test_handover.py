"""This build goes on from whatever the released one left. `./dev handover` runs these."""

import json
import os
import signal

import pytest

from harness.waiting import wait_until
from support.api import SocketApi
from support.churn import create_table
from support.compare import assert_equal_to_source
from support.history import History, streams_of
from support.pipeline import CRASHED, crash_at
from support.replay import EventLog
from support.sinks import SINKS

RELEASED = os.environ.get("TIDEMARK_RELEASED_BINARY")
__test__ = RELEASED is not None

# The release has no such sink.
pytestmark = pytest.mark.parametrize("sink", [name for name in SINKS if name != "rabbitmq"])

CHANGES = "UPDATE t SET n = 1 WHERE id % 500 = 0; DELETE FROM t WHERE id % 700 = 0"


class Handover:
    def __init__(self, pipeline):
        self._pipeline = pipeline
        self._ours, pipeline.binary = pipeline.binary, RELEASED

    def finish(self):
        """Runs this build until it has nothing left to do. Gives the rows that it sent, by op."""
        self._pipeline.binary = self._ours
        process = self._pipeline.stream()
        api = SocketApi(self._pipeline)
        api.wait_for_status(
            lambda now: now["ready"] and all(t["state"] == "following" for t in now["tables"])
        )
        api.wait()
        tables = api.status()["tables"]
        process.stop()
        return {op: sum(table["rows"][op] for table in tables) for op in tables[0]["rows"]}


@pytest.fixture
def handover(pipeline):
    return Handover(pipeline)


def assert_equal(db, store):
    rows = store.rows("t", by_key=True) if isinstance(store, EventLog) else store.rows("t")
    assert_equal_to_source(db, "t", rows)
    assert all(
        event["op"] != "truncate" for events in streams_of(store, ["t"]) or [] for event in events
    )


@pytest.mark.parametrize("state", ["directory", "source"])
def test_a_stream_that_was_stopped_repeats_nothing(
    request, db, pipeline, workload, handover, sink, state
):
    pipeline.config["state"] = {"store": state}
    history = History(workload)
    with SINKS[sink](request.getfixturevalue) as store:
        process = pipeline.stream()
        history.note_loaded()
        with workload.in_background():
            workload.wait_for_more(20)
        db.wait_confirmed()
        process.stop()
        db.sql("INSERT INTO scratch DEFAULT VALUES; DELETE FROM journal WHERE id = 601")
        sent = handover.finish()
        assert {op: rows for op, rows in sent.items() if rows} == {"insert": 1, "delete": 1}
        workload.round()
        pipeline.catch_up()
        history.assert_delivered_to(store)


def test_a_stream_that_crashed_is_not_loaded_again(request, pipeline, workload, handover, sink):
    history = History(workload)
    with SINKS[sink](request.getfixturevalue) as store:
        pipeline.catch_up()
        history.note_loaded()
        workload.round()
        pipeline.catch_up(CRASHED, env=crash_at("after-durable", 2))
        workload.round()
        assert handover.finish()["read"] == 0
        history.assert_delivered_to(store)


def test_a_load_goes_on_from_its_last_page(request, db, pipeline, handover, sink):
    rows = 30_000
    create_table(db, rows)
    pipeline.source["load_workers"] = 1
    # Small batches slow the load. Kafka's transactions slow it enough.
    batch = 500 if sink == "kafka-once" else 50
    pipeline.config["batch"] = {"max_rows": batch, "memory": f"{batch // 3}KiB"}

    def pages_done():
        if not pipeline.state_file.exists():
            return 0
        sinks = json.loads(pipeline.state_file.read_text())["sinks"]
        loads = [
            table["partial"] for one in sinks for table in one["tables"] if table.get("partial")
        ]
        return max(
            (end for load in loads for leaf in load["leaves"] for _, end in leaf["pages"]),
            default=0,
        )

    with SINKS[sink](request.getfixturevalue) as store:
        # However late the kill is, the load does not end.
        process = pipeline.start(env=crash_at("during-snapshot", (rows - 2000) // batch))
        wait_until(lambda: pages_done() or not process.running, "a finished chunk")
        process.popen.kill()
        assert process.popen.wait() in (-signal.SIGKILL, CRASHED), process.log
        assert pages_done()
        db.sql(CHANGES)
        left = db.value("SELECT count(*) FROM t WHERE (ctid::text::point)[0] >= %s", pages_done())
        del pipeline.config["batch"]
        assert 0 < handover.finish()["read"] <= left
        assert_equal(db, store)


def test_a_backfill_goes_on_from_its_last_chunk(request, db, pipeline, handover, sink):
    rows = 3000
    create_table(db, rows)
    pipeline.source["snapshot"] = "never"
    pipeline.config["batch"] = {"max_rows": 100}
    with SINKS[sink](request.getfixturevalue) as store:
        process = pipeline.stream()
        asking = pipeline.command("backfill", "t", "--rate", "1000")
        process.wait_for_status(lambda now: now["load"] and now["load"]["rows"] >= 1200)
        process.stop()
        asking.popen.kill()
        db.sql(CHANGES)
        assert 0 < handover.finish()["read"] < rows - 500
        assert_equal(db, store)
