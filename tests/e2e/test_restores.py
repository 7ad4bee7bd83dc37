"""Sources that are restored or upgraded under a pipeline, and a second process against a load."""

import re
import shutil
import signal
from contextlib import closing

import pytest

from harness.postgres import Server, find_binaries
from harness.waiting import wait_until
from support.api import serve
from support.compare import assert_equal_to_source
from support.database import Database, lsn_number
from support.lanes import changes
from support.pipeline import CRASHED, Pipeline, crash_at
from support.refusals import refusal_of_both
from support.replay import replay
from support.services import lacking

FOUND_SOMETHING = 3

pytestmark = pytest.mark.usefixtures("t")


def insert_singly(db, ids):
    for id in ids:
        db.sql("INSERT INTO t VALUES (%s)", id)


def hold_the_slot_back(pipeline):
    pipeline.config["sinks"]["held"] = {"url": "file:held"}
    pipeline.catch_up()
    pipeline.command("pause", "--sink", "held").wait()


def deliver(db, pipeline, id):
    insert_singly(db, [id])
    wait_until(lambda: ("insert", id) in changes(pipeline.events), f"row {id}")


def take_snapshot(db):
    db.wait_slot_free()
    db.server.stop()
    db.server.run("cp", "-a", db.server.data, db.server.home / "backup")
    db.restart()


def restore_and_pass_the_sinks(db):
    """Row 11 commits beyond all that was lost, so no lost commit's LSN is used again."""
    seen = lsn_number(db.wal_end())
    db.server.stop()
    shutil.rmtree(db.server.data)
    (db.server.home / "backup").rename(db.server.data)
    db.restart()
    while lsn_number(db.wal_end()) <= seen:
        db.sql("INSERT INTO other SELECT generate_series(1, 30000)")
    insert_singly(db, [11])


def hide_restarts(db):
    """As a snapshot of the machine's memory does."""
    db.sql("""ALTER FUNCTION pg_postmaster_start_time RENAME TO true_start_time;
              CREATE FUNCTION pg_catalog.pg_postmaster_start_time() RETURNS timestamptz
              LANGUAGE sql AS $$SELECT timestamptz '2020-01-01 00:00Z'$$""")


@pytest.mark.core
@pytest.mark.own_server
@pytest.mark.parametrize("lost", ["commits", "silence"])
def test_a_restore_is_a_gap_though_its_wal_has_passed_ours_and_a_crash_is_not(db, pipeline, lost):
    server = db.server
    db.sql("CREATE ROLE plain LOGIN REPLICATION; GRANT SELECT ON t TO plain")
    db.sql("CREATE PUBLICATION tidemark_default FOR TABLE t; CREATE TABLE other (n int)")
    pipeline.source["url"] = server.url(user="plain")
    pipeline.server_settings(logical_decoding_work_mem="64kB")
    pipeline.catch_up()
    db.wait_slot_free()
    server.stop()
    server.run("cp", "-a", server.data, server.home / "backup")
    db.restart()
    if lost == "commits":
        insert_singly(db, range(1, 4))
        db.sql("INSERT INTO t SELECT generate_series(1000, 3000)")
    db.sql("INSERT INTO other SELECT generate_series(1, 3000)")
    pipeline.catch_up()
    db.wait_slot_free()

    # The slot's own file is all that a crash can take back.
    confirmed = db.confirmed()
    server.stop()
    server.run("cp", "-a", server.home / "backup/pg_replslot", server.data)
    db.restart()
    assert db.confirmed() < confirmed
    assert "ruled out" not in pipeline.catch_up().log
    db.wait_slot_free()
    confirmed = db.confirmed()

    server.stop()
    shutil.rmtree(server.data)
    (server.home / "backup").rename(server.data)
    db.restart()
    # The same transaction ids commit again.
    insert_singly(db, range(11, 31))
    db.sql("INSERT INTO other SELECT generate_series(1, 30000)")
    assert lsn_number(db.wal_end()) > confirmed
    assert "the server was restored" in refusal_of_both(pipeline)
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


@pytest.mark.own_server
@pytest.mark.parametrize("met_at", ["start", "reconnect"])
@pytest.mark.parametrize("snapshot", ["disk", "memory"])
def test_a_restore_to_after_the_last_confirmation_is_a_gap(db, pipeline, met_at, snapshot):
    server = db.server
    if snapshot == "memory":
        hide_restarts(db)
    db.sql("CREATE TABLE other (n int)")
    hold_the_slot_back(pipeline)
    process = pipeline.start()
    deliver(db, pipeline, 1)
    server.stop()
    server.run("cp", "-a", server.data, server.home / "backup")
    db.restart()
    deliver(db, pipeline, 2)
    if met_at == "start":
        process.stop()
    else:
        # It must not reconnect before the restored WAL has passed the sink's position.
        process.popen.send_signal(signal.SIGSTOP)
    seen = lsn_number(db.wal_end())

    server.kill()
    shutil.rmtree(server.data)
    (server.home / "backup").rename(server.data)
    db.restart()
    insert_singly(db, range(11, 31))
    db.sql("INSERT INTO other SELECT generate_series(1, 30000)")
    assert lsn_number(db.wal_end()) > seen
    if met_at == "start":
        error = refusal_of_both(pipeline)
    else:
        process.popen.send_signal(signal.SIGCONT)
        error = process.wait(1).log
    assert "the server was restored: it " in error


@pytest.mark.own_server
@pytest.mark.parametrize("state", ["restored too", "not saved"])
def test_a_sinks_position_shows_a_restore_that_the_state_cannot(db, pipeline, state):
    db.sql("CREATE TABLE other (n int)")
    if state == "restored too":
        pipeline.config["state"] = {"store": "source"}
    pipeline.catch_up()
    take_snapshot(db)
    insert_singly(db, [1])
    if state == "restored too":
        pipeline.catch_up()
    else:
        pipeline.catch_up(CRASHED, env=crash_at("after-send"))
    assert changes(pipeline.events) == [("insert", 1)]

    restore_and_pass_the_sinks(db)
    for _ in range(2):
        assert "the server was restored: it lacks the commit" in pipeline.refusal()
    assert changes(pipeline.events) == [("insert", 1)]
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


@pytest.mark.own_server(max_replication_slots=1)
def test_a_mirror_is_mended_if_its_missing_commit_cannot_be_looked_up(db, pipeline, new_server):
    db.sql("CREATE TABLE other (n int); INSERT INTO t VALUES (0)")
    replica = new_server()
    pipeline.config["state"] = {"store": "source"}
    pipeline.config["sinks"] = {"replica": {"url": replica.url, "create_tables": True}}
    pipeline.catch_up()
    take_snapshot(db)
    insert_singly(db, [1])
    pipeline.catch_up()

    restore_and_pass_the_sinks(db)
    assert "a restore cannot be ruled out" in pipeline.catch_up().log
    assert replica.rows("SELECT id FROM t ORDER BY id") == [(0,), (11,)]
    assert "ruled out" not in pipeline.catch_up().log


def test_a_sinks_last_commit_may_be_of_a_table_that_has_left_the_pipeline(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY)")
    pipeline.source["tables"] = ["t", "u"]
    pipeline.catch_up()
    db.sql("INSERT INTO u VALUES (1)")
    pipeline.catch_up(CRASHED, env=crash_at("after-send"))
    pipeline.source["tables"] = ["t"]
    insert_singly(db, [2])
    assert "ruled out" not in pipeline.catch_up().log
    assert changes(pipeline.events) == [("insert", 1), ("insert", 2)]


@pytest.mark.own_server
def test_a_slot_that_a_sink_holds_back_is_doubted_once_for_each_server_restart(db, pipeline):
    db.sql("""CREATE ROLE plain LOGIN REPLICATION; GRANT SELECT ON t TO plain;
              CREATE PUBLICATION tidemark_default FOR TABLE t;
              REVOKE EXECUTE ON FUNCTION pg_logical_slot_peek_binary_changes FROM PUBLIC""")
    pipeline.source["url"] = db.server.url(user="plain")
    hold_the_slot_back(pipeline)

    def is_doubted_in_run(id):
        process = pipeline.start()
        deliver(db, pipeline, id)
        return "ruled out" in process.stop().log

    assert not is_doubted_in_run(1)
    assert not is_doubted_in_run(2)
    db.restart()
    assert is_doubted_in_run(3)
    assert not is_doubted_in_run(4)


@pytest.mark.own_server
def test_a_restore_that_cannot_be_told_from_a_crash_mends_mirrors(db, pipeline, new_server):
    server = db.server
    db.sql("""CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL;
              CREATE ROLE plain LOGIN REPLICATION; GRANT SELECT ON t, keyless TO plain;
              CREATE PUBLICATION tidemark_default FOR TABLE t, keyless; CREATE TABLE other (n int);
              REVOKE EXECUTE ON FUNCTION pg_logical_slot_peek_binary_changes FROM PUBLIC""")
    replica = new_server()
    pipeline.source.update(url=server.url(user="plain"), tables=["t", "keyless"])
    pipeline.config["sinks"]["replica"] = {"url": replica.url, "create_tables": True}
    pipeline.catch_up()
    db.wait_slot_free()
    server.stop()
    server.run("cp", "-a", server.data, server.home / "backup")
    db.restart()
    insert_singly(db, range(1, 4))
    db.sql("INSERT INTO keyless VALUES (1)")
    pipeline.catch_up()
    db.wait_slot_free()

    server.stop()
    shutil.rmtree(server.data)
    (server.home / "backup").rename(server.data)
    db.restart()
    db.sql("INSERT INTO t VALUES (11); INSERT INTO other SELECT generate_series(1, 30000)")
    api = serve(pipeline)
    wait_until(lambda: replica.rows("SELECT id FROM t") == [(11,)], "the backfill")
    api.wait_for_status(lambda status: "keyless is on a server that may" in str(status["problems"]))
    assert api.get("/readyz").status == 503
    repair = pipeline.command("verify", "--repair", "--sink", "replica", "--table", "keyless")
    repair.wait(FOUND_SOMETHING)
    assert replica.rows("TABLE keyless") == []
    wait_until(lambda: api.get("/readyz").status == 200, "readiness")
    api.process.stop()
    assert "may have been restored" not in pipeline.catch_up().log


@pytest.mark.own_server
@pytest.mark.parametrize("target", ["17"])
def test_the_fix_after_pg_upgrade_goes_on_without_a_reload(db, pipeline, new_server):
    newer = find_binaries(18) or lacking("PostgreSQL 18 is missing")
    db.sql("""ALTER TABLE t ADD secret text; INSERT INTO t VALUES (1, 'a', 's');
              CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
              CREATE TABLE p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1)""")
    replica = new_server()
    pipeline.source.update(tables=["t", "p"], on_drift="stop")
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["secret"]}]
    pipeline.config["sinks"]["replica"] = {"url": replica.url, "create_tables": True}
    pipeline.catch_up()
    db.wait_slot_free()
    before = pipeline.summary()
    versions = "SELECT xmin::text FROM t WHERE id = 1 UNION ALL SELECT xmin::text FROM p"
    written = replica.rows(versions)
    db.server.stop()

    with Server(newer, db.server.settings) as server:
        server.stop()
        server.run(newer / "pg_checksums", "--disable", "--no-sync", server.data)
        old = [f"--old-bindir={db.server.binaries}", f"--old-datadir={db.server.data}"]
        new = [f"--new-datadir={server.data}"]
        new += [f"--{side}-options=-c wal_level=logical -c fsync=off" for side in ("old", "new")]
        ports = [f"--old-port={db.server.port}", f"--new-port={server.port}"]
        server.run(newer / "pg_upgrade", *old, *new, *ports, "--username=postgres", "--no-sync")
        server.start()
        with closing(Database(server)) as upgraded:
            pipeline.source["url"] = upgraded.url
            upgraded.sql("INSERT INTO t VALUES (2, 'b', 's')")
            upgraded.sql(re.search(r"ALTER DATABASE [^;]+;", refusal_of_both(pipeline))[0])
            pipeline.command("check").wait()
            pipeline.catch_up()
            upgraded.sql("INSERT INTO t VALUES (3, 'c', 's')")
            pipeline.catch_up()
    added = [("insert", {"id": 2, "v": "b"}), ("insert", {"id": 3, "v": "c"})]
    assert pipeline.summary() == before + added
    assert replica.rows("SELECT id FROM t ORDER BY id") == [(1,), (2,), (3,)]
    assert replica.rows(versions) == written


def test_a_second_process_with_another_state_cannot_load_against_the_first(
    db, pipeline, pipe, tmp_path
):
    db.sql("INSERT INTO t SELECT n, repeat('x', 200) FROM generate_series(1, 5000) AS n")
    pipeline.sink["url"] = "stdout:"
    first = pipeline.start(stdout=pipe[1])
    assert pipe[0].read(1)
    first.wait_for_status(lambda status: status["load"], "a load")
    holder = db.slot("active_pid")
    (tmp_path / "second").mkdir()
    with closing(Pipeline(db.url, tmp_path / "second")) as second:
        second.config["retry"]["give_up_after"] = "1s"
        assert "is in use by server process" in second.refusal(75)
        assert second.events == []
    assert holder
    assert db.slot("active_pid") == holder
    assert first.status()["load"]
