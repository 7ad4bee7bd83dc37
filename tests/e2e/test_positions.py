"""What is confirmed, and when."""

import pytest

from harness.waiting import wait_until
from support.database import lsn_number
from support.pipeline import parse_lines

pytestmark = pytest.mark.usefixtures("t")


def ids(events):
    return [event["new"]["id"] for event in events]


@pytest.mark.core
def test_rows_that_share_one_lsn_each_arrive_once(db, pipeline):
    pipeline.config["batch"] = {"max_rows": 1}
    pipeline.catch_up()
    with db.connect().cursor().copy("COPY t (id) FROM STDIN") as copy:
        copy.write("1\n2\n3\n")
    db.sql("INSERT INTO t VALUES (4)")
    pipeline.catch_up(70, env={"TIDEMARK_CRASH_AT": "after-send"})
    assert ids(pipeline.events) == [1]
    pipeline.catch_up()
    assert [(e["new"]["id"], e["seq"]) for e in pipeline.events] == [(1, 1), (2, 2), (3, 3), (4, 1)]


@pytest.mark.parametrize(
    ("point", "sent", "confirmed"),
    [("before-send", 0, 0), ("after-send", 1, 0), ("after-durable", 1, 0), ("after-ack", 1, 1)],
)
def test_each_crash_point_costs_what_the_docs_say(db, pipeline, point, sent, confirmed):
    pipeline.sink["url"] = "stdout:"
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    assert len(pipeline.catch_up(70, env={"TIDEMARK_CRASH_AT": point}).events) == sent
    assert len(pipeline.catch_up().events) == 1 - confirmed


@pytest.mark.core
def test_sigterm_confirms_everything_so_a_restart_repeats_nothing(db, pipeline):
    pipeline.sink["url"] = "stdout:"
    pipeline.config["batch"] = {"linger": "1h"}
    pipeline.server_settings(wal_sender_timeout="2s")
    process = pipeline.stream()
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_received()
    assert process.events == []
    assert ids(process.stop().events) == [1]
    assert db.confirmed() > lsn_number(process.events[0]["lsn"])
    assert pipeline.catch_up().events == []


def test_sigterm_finishes_the_transaction_in_hand(db, pipeline, pipe):
    pipeline.sink["url"] = "stdout:"
    pipeline.config["batch"] = {"max_rows": 100, "memory": "64KiB"}
    reader, writer = pipe
    process = pipeline.stream(stdout=writer)
    writer.close()
    db.sql("INSERT INTO t SELECT generate_series(1, 20000)")
    first = reader.read(100)
    process.terminate()
    assert len(parse_lines(first + reader.readall())) == 20000
    assert "stopping" in process.wait().log
    assert pipeline.catch_up().events == []


@pytest.mark.core
@pytest.mark.own_server
def test_a_quiet_table_pins_no_wal_and_does_not_block_shutdown(db, pipeline):
    process = pipeline.stream()
    db.sql("CREATE DATABASE other")
    for connection in (db.connect(), db.server.connect("other")):
        with connection:
            connection.execute("CREATE TABLE noise AS SELECT generate_series(1, 100000) g")
    noise_end = db.wal_end()
    db.wait_confirmed()

    def wal_is_freed():
        db.sql("CHECKPOINT")
        db.flush_wal()
        return db.slot(f"restart_lsn >= '{noise_end}'")

    wait_until(wal_is_freed)
    db.server.stop("fast", timeout=30)
    assert process.running
    assert pipeline.events == []


def test_the_slot_waits_for_the_slowest_sink(db, pipeline, disk):
    pipeline.config["sinks"]["screen"] = {"url": "stdout:"}
    pipeline.server_settings(wal_sender_timeout="2s")
    process = pipeline.stream()
    disk.stall()
    db.sql("INSERT INTO t VALUES (1)")
    (event,) = wait_until(lambda: process.events)
    db.flush_wal()
    db.wait_received()
    assert db.confirmed() <= lsn_number(event["lsn"])
    disk.heal()
    db.wait_confirmed()
    assert pipeline.events == [event]


def test_state_is_replaced_atomically_and_before_each_offer(db, pipeline, disk):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up(70, env={"TIDEMARK_CRASH_AT": "after-ack"})
    steps = [(call, path.rsplit("/", 1)[1]) for call, path, _ in disk.trace()]
    assert steps[-4:] == [
        ("fsync", "0000000001.jsonl"),
        ("fsync", "progress.json.tmp"),
        ("rename", "progress.json"),
        ("fsync", "default"),
    ]
    assert lsn_number(pipeline.saved_state()[-1]["released"]["offset"]) >= db.confirmed()


@pytest.mark.own_server
def test_a_slot_that_falls_back_after_a_server_crash_is_replayed_once(db, pipeline):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    confirmed = db.confirmed()
    db.restart("immediate")
    assert db.confirmed() < confirmed
    db.sql("INSERT INTO t VALUES (2)")
    pipeline.catch_up()
    assert ids(pipeline.events) == [1, 2]


@pytest.mark.core
def test_until_an_lsn_stops_there(db, pipeline):
    pipeline.config["sinks"]["screen"] = {"url": "stdout:"}
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    between = db.wal_end()
    db.sql("INSERT INTO t VALUES (2)")
    assert ids(pipeline.start("--until", between).wait().events) == [1]
    assert ids(pipeline.catch_up().events) == [2]


def test_until_a_commit_lsn_includes_that_commit(db, pipeline):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    peek = """SELECT '0/0'::pg_lsn + ('x' || encode(substr(data, 2, 8), 'hex'))::bit(64)::int8
              FROM pg_logical_slot_peek_binary_changes('tidemark_default', NULL, NULL,
                   'proto_version', '1', 'publication_names', 'tidemark_default') LIMIT 1"""
    db.wait_slot_free()
    commit_lsn = db.value(peek)
    db.sql("INSERT INTO t VALUES (2)")
    pipeline.start("--until", commit_lsn).wait()
    assert [(e["new"]["id"], e["lsn"]) for e in pipeline.events] == [(1, commit_lsn)]


@pytest.mark.core
@pytest.mark.own_server(wal_writer_delay="3s")
def test_until_now_includes_an_asynchronous_commit(db, pipeline):
    pipeline.catch_up()
    db.sql("SET synchronous_commit = off")
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    assert ids(pipeline.events) == [1]


@pytest.mark.own_server
def test_until_now_ends_past_a_page_header_and_beside_an_open_transaction(db, pipeline):
    pipeline.catch_up()
    db.sql("SELECT pg_switch_wal()")
    pipeline.catch_up()
    db.connect().execute("BEGIN; INSERT INTO t VALUES (1)")
    target = lsn_number(db.value("SELECT pg_current_wal_insert_lsn()::text"))
    pipeline.catch_up()
    assert db.confirmed() >= target
    assert pipeline.events == []
