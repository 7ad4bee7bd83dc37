"""The commands and features that are not particular to one source."""

import json
from datetime import datetime

from bson import Int64, ObjectId

from binlog.sinks import RedisCache, Replica
from binlog.workload import settle
from harness.waiting import wait_until
from oplog.database import lsn_of
from oplog.test_setup import grant_as_printed
from support.lanes import Lanes
from support.search import fix_in, output_of


def test_verify_finds_no_fault_beside_writes_and_cutover_is_refused(request, pipeline, workload):
    with Replica(request.getfixturevalue):
        pipeline.stream()
        settle(pipeline)
        # A big round drops a collection, after which verify asks to be run again.
        with workload.in_background(share_of_big=0):
            workload.wait_for_more()
            pipeline.command("verify").wait()
        assert "MongoDB" in pipeline.command("cutover").wait(2).log


def test_backfill_takes_a_filter_and_refuses_a_bad_one(db, t, pipeline):
    def reads():
        settle(pipeline)
        return [event["key"]["_id"] for event in pipeline.events if event["op"] == "read"]

    t.insert_many({"_id": id, "total": 100 * id} for id in (1, 2))
    pipeline.stream()
    pipeline.command("backfill", "t", "--where", '{"total": {"$gt": 100}}').wait()
    assert reads() == ["1", "2", "2"]
    for bad in ("total > 100", '{"total": {"$above": 100}}'):
        refused = pipeline.command("backfill", "t", "--where", bad)
        assert refused.popen.wait(60) in (1, 2), refused.log
        assert "SQL" not in refused.log
    pipeline.command("backfill", "t").wait()
    assert reads() == ["1", "2", "2", "1", "2"]


def test_wait_takes_an_operation_time_and_status_and_drop_work(request, db, t, pipeline):
    with RedisCache(request.getfixturevalue) as cache, db.client.start_session() as session:
        process = pipeline.stream()
        for id in range(3):
            t.insert_one({"_id": id}, session=session)
            pipeline.command("wait", "--lsn", lsn_of(session.operation_time)).wait()
            assert len(cache.rows("t")) == id + 1
        pipeline.command("wait", "--lsn", "FFFFFFFF/1", "--timeout", "200ms").wait(75)
        status = json.loads(pipeline.command("status", "--json").wait().out_path.read_text())
        assert [sink["lane"] for sink in status["sinks"]] == ["following"]
        pipeline.command("drop").wait(1)
        process.stop()
        assert "slot" not in output_of(pipeline.command("status").wait())
        pipeline.command("drop").wait()
        assert not pipeline.state_file.exists()


def test_the_journal_keeps_what_an_update_says_of_itself(request, db, t, pipeline):
    def updates(events):
        return [event for event in events if event["op"] == "update"]

    t.insert_many({"_id": id} for id in (1, 2))
    with Lanes(request.getfixturevalue) as lanes:
        files, hook = lanes.files(), lanes.hook()
        pipeline.catch_up()
        hook.answer(503)
        t.update_many({}, {"$set": {"n": Int64(1)}})
        t.delete_one({"_id": 2})
        process = pipeline.stream()
        lanes.wait("files")
        last = db.now()
        wait_until(lambda: is_confirmed(process.status(), last), "the journal to take over")
        process.kill()
        # The source would now find no document for either update.
        t.delete_one({"_id": 1})
        hook.answer(204)
        pipeline.catch_up()
        assert updates(hook.events()) == updates(files.events())
        assert [event["looked_up"] for event in updates(hook.events())] == ["found", "gone"]
        described = updates(hook.events())[0]["update_description"]
        assert described["updatedFields"] == {"n": {"$numberLong": "1"}}


def is_confirmed(status, time):
    confirmed = status["positions"]["confirmed"] or "0/0"
    return tuple(int(half, 16) for half in confirmed.split("/")) > (time.time, time.inc)


def test_outbox_documents_become_messages_and_are_deleted(db, t, pipeline):
    pipeline.config["outbox"] = {
        "tables": ["t"],
        "time": "at",
        "headers": ["type"],
        "delete_rows": True,
    }
    del pipeline.source["tables"]
    grant_as_printed(db, fix_in(pipeline.refusal()))
    process = pipeline.stream()
    id, order = ObjectId(), {"aggregateType": "order", "aggregateid": Int64(7), "type": "placed"}
    at = datetime(2040, 1, 1, 0, 0, 0, 120000)
    t.insert_one({"_id": id, **order, "payload": {"n": Int64(1)}, "at": at})
    t.insert_one({"_id": 2, "id": "own", **order, "payload": "text"})
    wait_until(lambda: t.count_documents({}) == 0)
    process.stop()
    first, second = [line for line in pipeline.events if "topic" in line]
    assert (first["topic"], first["key"]) == ("outbox.event.order", "7")
    assert (first["headers"]["id"], first["headers"]["type"]) == (str(id), "placed")
    assert first["value"] == {"n": {"$numberLong": "1"}}
    assert first["time_ms"] == 2_208_988_800_120
    assert (second["headers"]["id"], second["value"]) == ("own", "text")
