"""Two instances, with their state in a table."""

import json
import signal
import time

import pytest

from harness.waiting import wait_until
from support.api import listen, serve
from support.churn import create_table
from support.compare import assert_equal_to_source
from support.http_server import Answer
from support.proxy import Proxy
from support.sinks import SINKS
from support.stores import Webhook


@pytest.fixture(autouse=True)
def state_in_the_source(pipeline):
    pipeline.config["state"] = {"store": "source"}


def standby(pipeline, directory="second"):
    api = listen(pipeline, "--state-dir", directory)
    api.wait_for_phase("standing_by")
    return api


def saved(db):
    return db.value("SELECT max(saved_at) FROM tidemark.state WHERE item <> 'holder'")


@pytest.mark.parametrize(
    ("sink", "fate"),
    [("postgres", signal.SIGKILL)]
    + [(sink, signal.SIGSTOP) for sink in ("postgres", "redis-stream", "kafka-once", "opensearch")],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_second_takes_over_and_a_woken_first_stands_by(
    request, db, pipeline, workload, sink, fate
):
    with SINKS[sink](request.getfixturevalue) as store:
        first = serve(pipeline)
        second = standby(pipeline)
        assert second.get("/readyz").status == 503
        with workload.in_background():
            workload.wait_for_more(20)
            first.process.popen.send_signal(fate)
            workload.wait_for_more(20)
        second.process.wait_until_streaming()
        if fate == signal.SIGSTOP:
            workload.round()
            second.wait()
            first.process.popen.send_signal(signal.SIGCONT)
            first.wait_for_phase("standing_by")
        workload.round()
        second.wait()
        assert "loading" not in second.process.log
        workload.assert_copied_to(store)


@pytest.mark.threads
def test_a_clean_stop_hands_over_and_a_shared_directory_is_waited_for(pipeline, workload):
    with SINKS["file"](lambda _name: pipeline) as log:
        first = serve(pipeline)
        second = standby(pipeline, ".tidemark")
        with workload.in_background():
            workload.wait_for_more()
            first.process.stop()
            second.wait_for_phase("streaming")
        second.wait()
        second.process.stop()
        workload.assert_copied_to(log)


def test_during_a_load_the_two_never_write_at_once(request, db, pipeline):
    create_table(db, 3000)
    pipeline.config["batch"] = {"max_rows": 10}
    with Webhook(request.getfixturevalue) as hook, Proxy(db) as proxy:
        # The first keeps repeating a request, and cannot hear that it has lost the lease.
        hook.decide = lambda request: Answer(
            503 if len(hook.accepted) >= 500 and request.path == "/first" else 204
        )
        pipeline.config["state"]["store"] = proxy.url
        pipeline.sink["url"] = f"{hook.server.url}/first"
        first = listen(pipeline)
        first.process.wait_for_trouble("answered 503")
        pipeline.config["state"]["store"] = db.url
        pipeline.sink["url"] = f"{hook.server.url}/second"
        second = standby(pipeline)
        proxy.blackhole()
        second.wait()
        first.wait_for_phase("standing_by")
        writers = [request.path for request in hook.requests]
        assert writers == sorted(writers)
        assert_equal_to_source(db, "t", hook.rows("t"))


@pytest.mark.own_server
def test_idle_it_writes_once_a_minute_and_holds_up_no_shutdown(db, pipeline, t):
    db.sql("CREATE PUBLICATION tidemark_default FOR ALL TABLES; CREATE TABLE other (n int)")
    pipeline.server_settings(wal_sender_timeout="1s")
    api = serve(pipeline)
    db.sql("INSERT INTO t VALUES (1)")
    # The WAL's end may already lie past the save for this row, which waits for the next minute.
    [inserted] = wait_until(lambda: pipeline.events)
    wait_until(lambda: db.slot(f"confirmed_flush_lsn > '{inserted['lsn']}'"))
    last, since = saved(db), time.monotonic()
    while time.monotonic() < since + 3:
        db.sql("INSERT INTO other VALUES (1)")
        api.wait()
        time.sleep(0.05)
    assert saved(db) == last
    assert [event["table"] for event in pipeline.events] == ["t"]
    db.close()
    db.server.stop("smart", timeout=30)
    db.restart()
    db.sql("INSERT INTO t VALUES (2)")
    api.wait()
    assert len(pipeline.events) == 2


def test_state_moves_into_the_table_is_read_there_and_is_dropped(db, pipeline, t):
    db.sql("INSERT INTO t VALUES (1)")
    store = pipeline.config.pop("state")
    pipeline.catch_up()
    pipeline.config["state"] = store
    pipeline.source["tables"] = ["*.*"]
    assert "moved the state" in pipeline.catch_up().log
    assert not pipeline.state_file.exists()
    first = serve(pipeline, "--state-dir", "another")
    assert len(pipeline.events) == 1
    status = pipeline.command("status", "--json").wait().out_path.read_text()
    assert [table["table"] for table in json.loads(status)["tables"]] == ["t"]

    second = standby(pipeline, ".tidemark")
    assert "standing by" in pipeline.command("backfill", "t").wait(1).log
    second.process.stop()
    assert "stop every instance" in pipeline.command("drop").wait(1).log
    first.process.stop()
    pipeline.command("drop").wait()
    assert db.rows("TABLE tidemark.state") == db.leftovers() == []


def test_others_wal_is_confirmed_without_waiting_for_that_minute(db, pipeline, t):
    serve(pipeline).wait()
    for _ in range(2):
        before = db.confirmed()
        db.sql("CREATE TABLE filler AS SELECT repeat('x', 1000) FROM generate_series(1, 3000)")
        wait_until(lambda before=before: db.confirmed() > before + (2 << 20), timeout=30)
        db.sql("DROP TABLE filler")


def test_a_reader_that_never_held_the_lease_is_left_alone(db, pipeline, t):
    store = pipeline.config.pop("state")
    first = pipeline.stream()
    pipeline.config["state"] = store
    pipeline.start("--state-dir", "second").wait_for_trouble("is in use by")
    assert "retrying" not in first.stop().log
