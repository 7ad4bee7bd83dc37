"""The crash suite, and what can break a change stream."""

import signal

import pytest
from bson import MaxKey, MinKey, ObjectId

from binlog.crash_suite import CrashSuite
from binlog.workload import settle
from harness.waiting import wait_until
from support.pipeline import CRASHED, crash_at


class TestOplog(CrashSuite):
    pass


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
        wait_until(lambda: any(member.replicates_to(2) for member in others), "an election")

    def primary_of_all():
        return next((member for member in db.members if member.replicates_to(3)), None)

    process = pipeline.stream()
    workload.note_loaded()
    with workload.in_background():
        workload.wait_for_more(20)
        # A member still in its initial sync would wait for the dead one, and leave no majority.
        primary = wait_until(primary_of_all, "every member to replicate")
        primary.kill()
        await_successor(primary)
        workload.wait_for_more(20)
        settle(pipeline)
        primary.start()
        # A member that is still rolling back would wait for the frozen one, and leave no majority.
        primary = wait_until(primary_of_all, "every member to replicate")
        # A frozen primary keeps its connections open, and says nothing.
        primary.send_signal(signal.SIGSTOP)
        try:
            await_successor(primary)
            settle(pipeline)
        finally:
            primary.send_signal(signal.SIGCONT)
        workload.wait_for_more(20)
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
