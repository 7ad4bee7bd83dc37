"""Crashes, kills and elections against a log and a mirror, and an exact copy in every sink."""

import random
import signal

import pytest
from bson import MaxKey, MinKey, ObjectId

from binlog.workload import settle
from harness.waiting import wait_until
from oplog.sinks import SINKS
from support.pipeline import CRASHED, crash_at


@pytest.fixture(params=["file", "postgres"])
def sink(request, workload):
    with SINKS[request.param](request.getfixturevalue) as sink:
        yield sink


@pytest.mark.parametrize("sink", list(SINKS), indirect=True)
def test_every_sink_gets_an_exact_copy(pipeline, workload, sink):
    with workload.in_background():
        workload.wait_for_more()
        process = pipeline.stream()
        workload.note_loaded()
        workload.wait_for_more(50)
    workload.round()
    process.stop()
    pipeline.catch_up()
    workload.assert_delivered_to(sink)


def test_crashes_during_the_load_lose_nothing(pipeline, workload, sink):
    for batches in (1, 4, 5):
        pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", batches))
        workload.round()
    pipeline.catch_up()
    workload.note_loaded()
    workload.round()
    pipeline.catch_up()
    workload.assert_delivered_to(sink)


@pytest.mark.parametrize("point", ["before-send", "after-send", "after-durable", "after-ack"])
def test_crashes_while_streaming_lose_nothing(pipeline, workload, sink, point):
    pipeline.catch_up()
    workload.note_loaded()
    for batches in (0, 1, 3):
        workload.round()
        pipeline.catch_up(CRASHED, env=crash_at(point, batches))
    pipeline.catch_up()
    workload.assert_delivered_to(sink)


def test_kills_at_random_moments_lose_nothing(pipeline, workload, sink):
    moments = random.Random(1)
    with workload.in_background():
        for attempt in range(12):
            process = pipeline.start()
            if attempt >= 5:
                process.wait_until_streaming()
                workload.note_loaded()
            workload.wait_for_more(moments.randrange(1, 40))
            process.kill()
    pipeline.catch_up()
    workload.assert_delivered_to(sink)


@pytest.mark.threads
def test_a_killed_cursor_loses_nothing(db, pipeline, workload, sink):
    def kill_cursors():
        idle = [{"$currentOp": {"allUsers": True, "idleCursors": True}}]
        ours = {"cursor.tailable": True, "ns": f"{db.name}.$cmd.aggregate"}
        found = db.client.admin.aggregate([*idle, {"$match": ours}])
        ids = [operation["cursor"]["cursorId"] for operation in found]
        return (
            ids and db.store.command("killCursors", "$cmd.aggregate", cursors=ids)["cursorsKilled"]
        )

    process = pipeline.stream()
    workload.note_loaded()
    for _ in range(3):
        workload.round(big=False)
        with process.reconnecting():
            wait_until(kill_cursors)
    settle(pipeline)
    process.stop()
    workload.assert_delivered_to(sink)


@pytest.mark.own_server(members=3)
@pytest.mark.parametrize("sink", ["file"], indirect=True)
def test_elections_under_load_lose_and_repeat_nothing(db, pipeline, workload, sink):
    def await_successor(former):
        others = [member for member in db.members if member is not former]
        wait_until(lambda: any(member.is_primary() for member in others), "an election")
        workload.wait_for_more(20)
        settle(pipeline)

    process = pipeline.stream()
    workload.note_loaded()
    with workload.in_background():
        workload.wait_for_more(20)
        primary = wait_until(db.primary)
        primary.kill()
        await_successor(primary)
        primary.start()
        # A frozen primary keeps its connections open, and says nothing.
        primary = wait_until(db.primary)
        primary.send_signal(signal.SIGSTOP)
        others = [member for member in db.members if member is not primary]
        wait_until(lambda: any(member.is_primary() for member in others), "an election")
        settle(pipeline)
        primary.send_signal(signal.SIGCONT)
        await_successor(primary)
    settle(pipeline)
    process.stop()
    workload.assert_delivered_to(sink)


def test_a_long_load_resumes_across_keys_of_every_type(db, pipeline, t):
    keys = [*range(30_000), *(f"k{n}" for n in range(30_000)), *(ObjectId() for _ in range(45_000))]
    t.insert_many({"_id": key} for key in [MinKey(), *keys, MaxKey()])
    pipeline.source["load_workers"] = 1
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 11))
    pipeline.source["load_workers"] = 3
    pipeline.catch_up()
    loaded = {event["key"]["_id"] for event in pipeline.events if event["key"]}
    assert loaded == {*map(str, keys), '{"$minKey":1}', '{"$maxKey":1}'}
