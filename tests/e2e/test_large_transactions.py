"""Transactions that the server streams while they are in progress."""

import threading

import pytest

from harness.waiting import wait_until
from support.database import lsn_number
from support.pipeline import parse_lines

pytestmark = pytest.mark.usefixtures("t")


@pytest.fixture(autouse=True)
def _stream_early(pipeline):
    pipeline.server_settings(logical_decoding_work_mem="64kB", wal_sender_timeout="4s")


def insert(first, last, value="a"):
    return f"INSERT INTO t SELECT g, '{value}' FROM generate_series({first}, {last}) g"


def spill_files(process):
    return [path for path in process.open_files() if "scratch-" in str(path)]


def wait_spilled(db, process):
    db.flush_wal()
    db.wait_confirmed()
    assert spill_files(process)


@pytest.mark.core
def test_a_savepoint_rollback_removes_only_its_own_rows(db, pipeline):
    process = pipeline.stream()
    writer = db.connect()
    writer.execute(f"BEGIN; {insert(1, 2000)}; SAVEPOINT x; {insert(2001, 4000, 'b')}")
    # Catching up also shows that an uncommitted transaction does not hold the slot back.
    wait_spilled(db, process)
    writer.execute("ROLLBACK TO x; INSERT INTO t VALUES (5000, 'c')")
    wait_spilled(db, process)
    assert pipeline.events == []

    writer.execute("COMMIT")
    db.wait_confirmed()
    assert [event["new"]["id"] for event in pipeline.events] == [*range(1, 2001), 5000]
    assert [event["seq"] for event in pipeline.events] == list(range(1, 2002))
    assert not spill_files(process)
    assert "streaming off" not in process.log


@pytest.mark.core
def test_a_rollback_that_the_server_does_not_announce_is_not_delivered(db, pipeline):
    pipeline.server_settings(logical_decoding_work_mem="2MB")
    process = pipeline.stream()
    writer = db.connect()
    writer.execute(f"BEGIN; {insert(0, 0)}; SAVEPOINT x; {insert(1, 40000, 'doomed')}")
    wait_spilled(db, process)
    # After a reconnect the server spills what precedes the slot's position, then streams it.
    process.stop()
    process = pipeline.stream()
    writer.execute(f"SAVEPOINT y; {insert(50000, 70000, 'doomed')}")
    wait_spilled(db, process)
    writer.execute("ROLLBACK TO x; COMMIT")
    db.wait_confirmed()
    assert pipeline.summary() == [("insert", {"id": 0, "v": "a"})]
    if db.version == 15:
        assert "has a rollback that was not announced" in process.log


@pytest.mark.core
def test_a_message_in_a_rolled_back_savepoint_is_not_delivered(db, pipeline):
    process = pipeline.stream()
    first_reader = db.slot("active_pid")
    writer = db.connect()
    writer.execute(f"""BEGIN; SELECT pg_logical_emit_message(true, 'kept', ''); SAVEPOINT x;
                       SELECT pg_logical_emit_message(true, 'doomed', ''); {insert(1, 2000)}""")
    db.flush_wal()
    wait_until(lambda: db.slot("active_pid") not in (None, first_reader), "another stream")
    assert "streaming off" in process.log
    writer.execute(f"ROLLBACK TO x; {insert(1, 1)}; COMMIT")
    db.wait_confirmed()
    assert [(e["seq"], e.get("prefix")) for e in pipeline.events] == [(1, "kept"), (2, None)]


@pytest.mark.core
def test_a_shape_changed_in_a_streamed_transaction_holds_only_if_it_commits(db, pipeline):
    process = pipeline.stream()
    writer = db.connect()
    for column, end in [("discarded", "ROLLBACK"), ("kept", "COMMIT")]:
        writer.execute(f"BEGIN; ALTER TABLE t ADD {column} int DEFAULT 7; {insert(1, 2000)}")
        wait_spilled(db, process)
        writer.execute(end)
        db.sql("INSERT INTO t (id) VALUES (%s)", -len(column))
    db.wait_confirmed()
    # The new column's default has the rows read again as well.
    events = [event for event in pipeline.events if event["op"] != "read"]
    assert len(events) == 2002
    assert events[0]["new"] == {"id": -9, "v": None}
    assert events[-1]["new"] == {"id": -4, "v": None, "kept": 7}


def test_interleaved_transactions_arrive_in_commit_order_across_a_kill(db, pipeline):
    process = pipeline.stream()
    first, second = db.connect(), db.connect()
    first.execute(f"BEGIN; {insert(1, 2000, 'first')}")
    second.execute(f"BEGIN; {insert(2001, 4000, 'second')}")
    wait_spilled(db, process)
    process.kill()
    left = pipeline.state_file.parent.iterdir()
    assert all(path.is_socket() or ".json" in path.name for path in left)
    second.execute("COMMIT")
    first.execute("COMMIT")
    pipeline.catch_up()
    assert [event["new"]["v"] for event in pipeline.events] == ["second"] * 2000 + ["first"] * 2000


@pytest.mark.parametrize("limit", ["spill_limit", "disk"])
def test_a_transaction_over_the_spill_limit_is_read_without_streaming(db, pipeline, limit):
    pipeline.sink["segment_size"] = "16KiB"
    pipeline.catch_up()
    db.sql(insert(1, 20000))
    if limit == "disk":
        process = pipeline.catch_up(prefix=["prlimit", "--fsize=100000"])
    else:
        pipeline.source["spill_limit"] = "100KiB"
        process = pipeline.catch_up()
    assert limit in process.log
    assert [event["seq"] for event in pipeline.events] == list(range(1, 20001))


@pytest.mark.parametrize("streaming", [True, False])
def test_a_stuck_sink_keeps_one_connection_and_flat_memory(db, pipeline, pipe, streaming):
    rows = 400_000
    pipeline.sink["url"] = "stdout:"
    pipeline.source.update(streaming=streaming, catch_up=False)
    reader, writer = pipe
    # Far less than the transaction: a process that held it would die. Stacks count too.
    limits = ["prlimit", "--data=40000000", "--stack=1000000"]
    process = pipeline.stream(stdout=writer, prefix=limits)
    writer.close()
    walsender = db.slot("active_pid")
    db.sql(insert(1, rows, "x" * 200))

    first = reader.read(4096)
    # That takes longer than wal_sender_timeout.
    process.wait_for_trouble("waiting for sink out for 5s")
    assert db.confirmed() <= lsn_number(parse_lines(first)[0]["lsn"])

    lines = [first.count(b"\n")]
    blocks = iter(lambda: reader.read(1 << 16), b"")
    counter = threading.Thread(target=lambda: lines.extend(b.count(b"\n") for b in blocks))
    counter.start()
    try:
        wait_until(lambda: sum(lines) == rows or not process.running)
        assert db.slot("active_pid") == walsender
    finally:
        process.stop()
        counter.join()
    assert sum(lines) == rows
