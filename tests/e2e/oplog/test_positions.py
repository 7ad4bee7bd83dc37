"""Checkpoints, the oplog's margin, and gaps."""

import shutil
import time
from contextlib import closing

import pytest

from harness.waiting import wait_until
from oplog.database import Database, lsn_of
from oplog.sinks import assert_holds
from support.background import repeating
from support.database import lsn_number
from support.sinks import FileSink


def assert_gap_and_reload(request, db, pipeline, words):
    assert words in pipeline.command("check").wait(3).out_path.read_text()
    assert words in pipeline.refusal()
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    assert_holds(db, FileSink(request.getfixturevalue), "t")


def test_the_checkpoint_follows_the_oplog_while_nothing_followed_changes(db, pipeline, t):
    process = pipeline.stream()
    db.client[f"{db.name}_other"].t.insert_one({})
    written = lsn_number(lsn_of(db.now()))
    db.client.drop_database(f"{db.name}_other")
    process.wait_for_status(
        lambda status: lsn_number(status["positions"]["confirmed"] or "0/0") > written
    )
    process.wait_for_status(lambda status: (status["source"]["log_margin_seconds"] or 0) > 0)
    assert process.metrics()["log_margin_seconds"] > 0
    assert "oplog" in pipeline.command("status").wait().out_path.read_text()


def test_a_new_stream_can_start_after_a_given_time(db, pipeline, t):
    t.insert_one({"_id": 1})
    pipeline.source.update(snapshot="never", start_after="1/1")
    assert "its oplog begins later" in pipeline.refusal()
    pipeline.source["start_after"] = lsn_of(db.now())
    t.insert_one({"_id": 2})
    pipeline.catch_up()
    assert [event["key"]["_id"] for event in pipeline.events] == ["2"]


@pytest.mark.own_server(options=("--oplogSize", "1", "--syncdelay", "0.2"))
def test_a_checkpoint_that_has_left_the_oplog_is_a_gap(request, db, pipeline, t):
    pipeline.catch_up()
    t.insert_one({"_id": 1})
    needed = db.now()

    def has_rolled_over():
        db["filler"].insert_one({"text": "x" * 200_000})
        return db.client.local["oplog.rs"].find_one({}, {"ts": 1})["ts"] > needed

    wait_until(has_rolled_over, "the oplog to roll over")
    db.client.admin.command("replSetResizeOplog", 1, size=990.0)
    assert_gap_and_reload(request, db, pipeline, "the source's oplog now begins at")


@pytest.mark.own_server
def test_a_restored_server_is_a_gap(request, db, pipeline, t):
    server, backup = db.server, db.server.home / "backup"
    db.client.admin.command("fsync", lock=True)
    shutil.copytree(server.data, backup)
    db.client.admin.command("fsyncUnlock")
    t.insert_one({"_id": "lost"})
    pipeline.catch_up()
    lost_in = db.now().time
    server.kill()
    shutil.rmtree(server.data)
    backup.rename(server.data)
    wait_until(lambda: time.time() > lost_in + 1)
    server.start()
    wait_until(db.primary)
    db.reconnect()
    db["t"].insert_one({"_id": "kept"})
    assert_gap_and_reload(request, db, pipeline, "the source was restored")


@pytest.mark.own_server
def test_another_replica_set_is_a_gap_though_it_wrote_at_the_same_times(
    request, db, pipeline, t, shared_mongodb
):
    with closing(Database(shared_mongodb, db.name)) as other:
        with repeating(lambda: other["t"].insert_one({}), 0.02):
            wait_until(other["t"].find_one)
            t.insert_one({"_id": "ours"})
            pipeline.catch_up()
        wait_until(lambda: other["t"].insert_one({}) and other.now() > db.now())
        pipeline.source["url"] = other.url
        assert_gap_and_reload(request, other, pipeline, "is another replica set")
