"""Where the stream goes on from: through purges, resets and failovers."""

import json
import re
import shutil
from contextlib import suppress

import pymysql
import pytest

from binlog.sinks import SINKS
from binlog.workload import settle
from harness.mysql import FLAVORS, MARIADB
from harness.waiting import wait_until
from support.compare import assert_equal_to_source
from support.lanes import changes, inserts, lanes_fixture  # noqa: F401
from support.replay import replay

pytestmark = pytest.mark.own_server


def add(db, first, last):
    for id in range(first, last + 1):
        db.sql("INSERT INTO t VALUES (%s, 'v')", id)


def assert_is_a_gap(db, pipeline, words):
    before = pipeline.events
    refusal = pipeline.refusal()
    assert words in refusal
    assert 'on_gap = "reload"' in refusal
    assert pipeline.events == before
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    add(db, 100, 100)
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events, by_key=True)["t"])


@pytest.mark.flavors(*FLAVORS)
def test_purged_binlogs_are_a_gap_only_if_they_were_needed(db, t, pipeline):
    db.purge_binlogs()
    pipeline.source["snapshot"] = "never"
    pipeline.catch_up()
    add(db, 1, 1)
    pipeline.catch_up()
    db.purge_binlogs()
    add(db, 2, 2)
    pipeline.catch_up()
    assert changes(pipeline.events) == inserts(1, 2)
    del pipeline.source["snapshot"]
    add(db, 3, 3)
    db.purge_binlogs()
    assert "does not go on from" in pipeline.command("status").wait().out_path.read_text()
    assert_is_a_gap(db, pipeline, "binlog")


@pytest.mark.flavors
@pytest.mark.parametrize("written_since", [0, 30])
def test_a_reset_is_a_gap_though_the_numbers_are_reached_again(db, t, pipeline, written_since):
    pipeline.catch_up()
    add(db, 1, 3)
    pipeline.catch_up()
    db.reset_binlogs()
    add(db, 11, 10 + written_since)
    assert_is_a_gap(db, pipeline, "reset")


@pytest.mark.flavors
@pytest.mark.parametrize("hides", [False, True])
def test_a_hole_in_the_binlog_is_one_gap(db, t, pipeline, hides):
    if hides:
        db.sql("CREATE TABLE u (id int PRIMARY KEY, secret text)")
        pipeline.source["tables"].append("u")
        pipeline.sink["shape"] = [{"tables": ["u"], "mask": {"secret": "null"}}]
    pipeline.catch_up()
    if db.is_mariadb:
        db.sql("SET GLOBAL max_binlog_stmt_cache_size = 4096, GLOBAL binlog_stmt_cache_size = 4096")
        db.reconnect()
        db.sql("CREATE TABLE m (v longtext) ENGINE = MyISAM")
        with pytest.raises(pymysql.OperationalError):
            db.sql("INSERT INTO m VALUES (repeat('x', 150000))")
    else:
        for step in ("ON_PERMISSIVE", "OFF_PERMISSIVE", None, "ON_PERMISSIVE", "ON"):
            db.sql(f"SET GLOBAL gtid_mode = {step}" if step else "INSERT INTO t VALUES (1, '')")
    add(db, 2, 2)
    assert_is_a_gap(db, pipeline, "incident" if db.is_mariadb else "without a GTID")


@pytest.mark.flavors(MARIADB)
def test_a_replica_that_has_written_must_still_log_what_it_replicates(db, t, new_server, pipeline):
    replica = new_server(replica_of=db, log_slave_updates="OFF", gtid_strict_mode="OFF")
    replica.sql("CREATE TABLE own (id int)")
    pipeline.source["url"] = replica.url
    replica.sql(re.search(r"log_slave_updates is OFF.*(STOP REPLICA.*;)", pipeline.refusal())[1])
    pipeline.catch_up()


@pytest.mark.flavors
def test_a_restore_is_a_gap(db, t, pipeline, tmp_path):
    pipeline.catch_up()
    # MySQL would spend seconds waiting for these to leave.
    for reader in db.readers():
        with suppress(pymysql.OperationalError):
            db.sql(f"KILL {reader}")
    db.close()
    db.server.stop()
    shutil.copytree(db.server.data, tmp_path / "backup")
    db.restart()
    add(db, 1, 3)
    pipeline.catch_up()
    db.server.kill()
    shutil.rmtree(db.server.data)
    shutil.copytree(tmp_path / "backup", db.server.data)
    db.restart()
    add(db, 1000, 1010)
    assert_is_a_gap(db, pipeline, "restored")


@pytest.mark.flavors
@pytest.mark.parametrize("sink", ["file", "postgres"])
def test_a_replica_promoted_under_load_goes_on_with_no_gap_or_repeat(
    request, db, new_server, pipeline, workload, sink
):
    replica = new_server(replica_of=db)
    with SINKS[sink](request.getfixturevalue) as store:
        process = pipeline.stream()
        workload.note_loaded()
        with workload.in_background():
            workload.wait_for_more(40)
            # Its checkpoint is then behind what the sink holds.
            process.kill()
            workload.wait_for_more(20)
            db.sql("SET GLOBAL read_only = 1; FLUSH TABLES WITH READ LOCK")
            replica.catch_up_with(db)
            db.server.kill()
            replica.promote()
            workload.db = replica
            pipeline.source["url"] = replica.url
            process = pipeline.stream()
            workload.wait_for_more(40)
        settle(pipeline)
        assert "loading" not in process.stop().log
        workload.assert_delivered_to(store)


@pytest.mark.flavors
def test_a_replica_that_is_behind_is_waited_for_and_once_promoted_is_a_gap(
    db, t, new_server, pipeline
):
    replica = new_server(replica_of=db)
    pipeline.catch_up()
    replica.sql("STOP REPLICA")
    add(db, 1, 2)
    pipeline.catch_up()
    pipeline.source["url"] = replica.url
    assert "not replicating" in pipeline.command("status").wait().out_path.read_text()
    process = pipeline.start().wait_for_trouble("waiting for the source, a replica")
    add(db, 3, 3)
    replica.sql("START REPLICA")
    process.wait_until_streaming()
    pipeline.command("wait", "--gtid", db.gtids()).wait()
    process.stop()
    assert changes(pipeline.events) == inserts(1, 3)

    replica.promote()
    add(db, 4, 4)
    pipeline.source["url"] = db.url
    pipeline.catch_up()
    add(replica, 50, 55)
    pipeline.source["url"] = replica.url
    assert_is_a_gap(replica, pipeline, "the source")


@pytest.mark.flavors
def test_a_sink_that_is_down_outlasts_the_binlogs(db, t, pipeline, lanes):
    files, hook = lanes.files(), lanes.hook()
    process = lanes.start()
    hook.answer(503)
    add(db, 1, 20)
    lanes.wait("files")
    end = lanes.api.status()["source"]["wal_end"]
    lanes.api.wait_for_status(lambda status: status["positions"]["confirmed"] == end)
    process.kill()
    db.purge_binlogs()
    add(db, 21, 21)
    hook.answer(204)
    pipeline.catch_up()
    assert changes(hook.events()) == changes(files.events()) == inserts(1, 21)


@pytest.mark.flavors
def test_the_margin_is_shown_and_warned_of(db, t, pipeline):
    db.sql("SET GLOBAL binlog_expire_logs_seconds = 600")
    process = pipeline.stream()
    process.wait_for_status(lambda status: status["source"]["log_margin_seconds"] == 600)
    assert process.metrics()["log_margin_seconds"] == 600
    process.stop()
    add(db, 1, 1)
    status = json.loads(pipeline.command("status", "--json").wait().out_path.read_text())
    assert 500 < status["source"]["log_margin_seconds"] < 600
    assert "may remove binlog that the pipeline needs" in json.dumps(status)
    assert db.gtids() in pipeline.command("status").wait().out_path.read_text()


def test_two_instances_never_read_as_one(db, t, pipeline):
    first = pipeline.stream()
    pipeline.config["state_dir"] = "elsewhere"
    pipeline.sink["url"] = "file:other"
    assert "another process reads the source" in pipeline.refusal()
    pipeline.config["name"] = "other"
    pipeline.stream()
    add(db, 1, 1)
    settle(pipeline)
    # The server lists a reader that has left until a write to it fails.
    wait_until(lambda: len(db.readers()) == 2, "one reader for each pipeline")
    assert not any(count for name, count in first.metrics().items() if "retries" in name)
