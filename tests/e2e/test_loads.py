"""Loads read exactly what the publication would stream, as of one snapshot."""

import os
import pty
import time
from contextlib import suppress

import pytest

from harness.waiting import wait_until
from support.compare import assert_equal_to_source
from support.pipeline import parse_lines, read_log
from support.replay import replay

pytestmark = pytest.mark.usefixtures("t")


def fill(db, rows, table="t"):
    db.sql(f"INSERT INTO {table} SELECT g, repeat('x', 100) FROM generate_series(1, {rows}) g")


@pytest.fixture
def held_load(db, pipeline, pipe):
    """Starts a load that stands still in table a, with t to come, until its output is read."""
    db.sql("CREATE TABLE a (LIKE t INCLUDING ALL)")
    fill(db, 5000, "a")
    fill(db, 3)
    pipeline.source.update(tables=["a", "t"], load_workers=1)
    pipeline.config["batch"] = {"max_rows": 100, "memory": "64KiB"}
    pipeline.sink["url"] = "stdout:"
    reader, writer = pipe

    def start():
        process = pipeline.start("--until", "now", stdout=writer)
        writer.close()
        first = reader.read(100)
        return process, lambda: parse_lines(first + reader.readall())

    return start


@pytest.mark.core
def test_a_table_is_read_in_page_ranges_on_several_connections(db, pipeline):
    fill(db, 50000)
    db.sql("DELETE FROM t WHERE id % 7 = 0")
    pipeline.source["load_workers"] = 3
    pipeline.server_settings(log_statement="all")
    log_start = len(db.server.log())
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])
    statements = db.server.log()[log_start:]
    assert statements.count("SET TRANSACTION SNAPSHOT") == 3
    assert statements.count("WHERE ctid") >= 6


@pytest.mark.core
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ALTER v TYPE varchar(200) USING upper(v)",
        "TRUNCATE t; INSERT INTO t VALUES (9)",
        "ALTER TABLE t RENAME v TO w",
        "ALTER TABLE t DROP v; ALTER TABLE t ADD v text DEFAULT 'new'",
    ],
    ids=["rewrite", "truncate", "rename", "replace column"],
)
def test_a_table_changed_after_the_snapshot_is_loaded_again(db, pipeline, held_load, change):
    process, read_all = held_load()
    # This would wait for ever if the load held a lock on a table it is not reading.
    db.sql(change)
    events = read_all()
    assert "starts it again" in process.wait().log
    assert sum(event["table"] == "a" for event in events) == 5000, "the other table started again"
    events += pipeline.catch_up().events
    for table in ("a", "t"):
        assert_equal_to_source(db, table, replay(events)[table])


def test_a_stuck_load_gives_way_to_ddl_so_that_writes_do_not_queue(db, pipeline, pipe):
    # More than may wait on disk, so that the server is left in the middle of a chunk.
    db.sql("INSERT INTO t SELECT g, repeat('x', 1000000) FROM generate_series(1, 330) g")
    pipeline.sink["url"] = "stdout:"
    reader, writer = pipe
    process = pipeline.start(stdout=writer)
    reader.read(1)
    db.sql("SET statement_timeout = '60s'; ALTER TABLE t ADD z int")
    process.wait_for_trouble("giving way")


def test_a_slow_load_is_not_given_up_while_it_moves(db, pipeline, pipe):
    fill(db, 3000)
    pipeline.config["retry"]["give_up_after"] = "2s"
    pipeline.config["batch"] = {"max_rows": 20, "memory": "16KiB"}
    pipeline.sink["url"] = "stdout:"
    reader, writer = pipe
    process = pipeline.start("--until", "now", stdout=writer)
    writer.close()
    lines = 0
    while block := reader.read(8192):
        lines += block.count(b"\n")
        time.sleep(0.05)  # The slowness under test.
    process.wait()
    assert lines == 3000


def test_a_row_that_enters_a_filter_gets_its_toast_value_from_the_source(db, pipeline):
    db.sql("ALTER TABLE t ALTER v SET STORAGE EXTERNAL")
    db.sql("INSERT INTO t VALUES (1, repeat('x', 10000))")
    pipeline.source["row_filters"] = {"t": "id > 10"}
    pipeline.catch_up()
    db.sql("UPDATE t SET id = 11")
    pipeline.catch_up()
    assert pipeline.summary() == [("insert", {"id": 11, "v": "x" * 10000})]


def test_a_slow_load_outlasts_the_roles_timeouts_and_shows_progress(db, pipeline, held_load):
    for timeout in ("statement", "idle_in_transaction_session", "idle_session"):
        db.sql(f"ALTER DATABASE {db.name} SET {timeout}_timeout = '500ms'")
    process, read_all = held_load()
    process.wait_for_trouble("waiting for sink")
    assert len(read_all()) == 5003
    assert "retrying" not in process.wait().log
    assert "rows/s, ETA" in process.log


def test_sigterm_during_a_load_stops_at_once_and_the_load_starts_again(db, pipeline, held_load):
    process, _ = held_load()
    process.stop()
    events = pipeline.catch_up().events
    assert [event["table"] for event in events if event["op"] == "truncate"] == ["a", "t"]
    assert len(events) == 5005


def test_a_terminal_gets_a_progress_bar(db, pipeline):
    fill(db, 20000)
    screen, terminal = pty.openpty()
    to_terminal = ["sh", "-c", 'exec "$@" 2>&1', "sh"]
    pipeline.start("--until", "now", stdout=terminal, prefix=to_terminal).wait()
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while block := os.read(screen, 4096):
            shown += block
    os.close(screen)
    assert b"\r\x1b[K[" in shown
    assert b"ETA" in shown


@pytest.mark.core
@pytest.mark.parametrize("owner", ["ours", "theirs"])
def test_row_filters_and_column_lists_hold_on_both_paths(db, pipeline, owner):
    if db.version < 15:
        pytest.skip("PostgreSQL 14 has no row filters")
    db.sql("ALTER TABLE t ADD secret text DEFAULT 'hidden'; INSERT INTO t VALUES (1), (11)")
    if owner == "ours":
        pipeline.source.update(row_filters={"t": "id > 10 -- big"}, columns={"t": ["v", "id"]})
    else:
        db.sql("CREATE PUBLICATION tidemark_default FOR TABLE t (id, v) WHERE (id > 10)")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (2), (12); UPDATE t SET id = 3 WHERE id = 11")
    pipeline.catch_up()
    assert [(op, row["id"]) for op, row in pipeline.summary()] == [
        ("read", 11),
        ("insert", 12),
        ("delete", 11),
    ]
    assert b"hidden" not in read_log(pipeline.log_dir)


def test_changing_or_removing_a_filter_loads_that_table_again(db, pipeline):
    fill(db, 3)
    for filters, expected in [({"t": "id > 2"}, [3]), ({"t": "id < 2"}, [1]), ({}, [1, 2, 3])]:
        pipeline.source["row_filters"] = filters
        pipeline.catch_up()
        assert [row["id"] for row in replay(pipeline.events)["t"]] == expected
        assert "loading" not in pipeline.catch_up().log


def test_never_records_no_load_so_one_can_be_asked_for_later(db, pipeline):
    fill(db, 1)
    pipeline.source["snapshot"] = "never"
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (2)")
    pipeline.catch_up()
    pipeline.source["snapshot"] = "initial"
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["insert", "truncate", "read", "read"]


@pytest.mark.parametrize("snapshot", ["initial", "never"])
def test_no_snapshot_is_held_while_streaming(db, pipeline, snapshot):
    pipeline.source["snapshot"] = snapshot
    pipeline.stream()
    open_transactions = """SELECT FROM pg_stat_activity WHERE application_name = 'tidemark'
                           AND datname = current_database() AND state = 'idle in transaction'"""
    assert wait_until(lambda: not db.rows(open_transactions))
    assert db.slot("xmin") is None


@pytest.mark.core
def test_a_write_begun_before_its_keyless_table_was_added_is_not_lost(db, pipeline):
    db.sql("CREATE TABLE u (LIKE t); ALTER TABLE u REPLICA IDENTITY FULL; INSERT INTO u VALUES (1)")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    writer = db.connect()
    writer.execute("BEGIN; INSERT INTO u VALUES (2)")
    pipeline.source["tables"].append("u")
    process = pipeline.start("--until", "now")
    process.wait_for_status(lambda status: status["load"], "the load")
    writer.execute("COMMIT")
    process.wait()
    assert [(e["op"], e["table"]) for e in pipeline.events] == [
        ("insert", "t"),
        *[("read", "u")] * 2,
    ]
    wait_until(lambda: not db.rows("SELECT FROM pg_replication_slots WHERE temporary"))


def test_an_added_sink_is_loaded_alone_and_skips_what_its_load_holds(db, pipeline):
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    pipeline.catch_up()
    fill(db, 1)
    pipeline.config["sinks"]["screen"] = {"url": "stdout:"}
    assert [event["op"] for event in pipeline.catch_up().events] == ["read"]
    assert [event["op"] for event in pipeline.events] == ["insert"]


def test_waiting_to_make_the_slot_is_explained_and_can_be_interrupted(db, pipeline):
    writer = db.connect()
    writer.execute("BEGIN; INSERT INTO t VALUES (1)")
    pipeline.start().wait_for_log(f"process ids are: {writer.info.backend_pid}").stop()
    wait_until(lambda: db.slot("slot_name") is None)
    writer.execute("COMMIT")
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["read"]


def test_hundreds_of_tables_load_and_stream(db, pipeline):
    for n in range(300):
        db.sql(f"CREATE TABLE t{n} (id int PRIMARY KEY); INSERT INTO t{n} VALUES (1)")
    pipeline.source["tables"] = ["t*"]
    pipeline.catch_up()
    db.sql("; ".join(f"INSERT INTO t{n} VALUES (2)" for n in range(300)))
    pipeline.catch_up()
    assert replay(pipeline.events) == {f"t{n}": [{"id": 1}, {"id": 2}] for n in range(300)}
