"""Transactions, images and lookups, large events, and DDL."""

from pathlib import Path

import pytest

from binlog.workload import settle
from harness.waiting import wait_until
from oplog.database import lsn_of
from oplog.sinks import SINKS, assert_holds
from support.pipeline import CRASHED, crash_at


def changes(pipeline):
    return [
        (event["op"], event["table"], (event["key"] or {}).get("_id")) for event in pipeline.events
    ]


def peak_megabytes(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def test_a_transaction_is_whole_and_its_places_do_not_depend_on_the_filter(db, pipeline, t):
    db.store.create_collection("other")
    pipeline.sink["transaction_events"] = True
    pipeline.catch_up()

    def write(session):
        for collection, key in [(t, 1), (db["other"], 1), (t, 2)]:
            collection.insert_one({"_id": key}, session=session)

    db.transaction(write)
    committed = lsn_of(db.now())
    with db.client.start_session() as session:
        session.start_transaction()
        t.insert_one({"_id": "undone"}, session=session)
        pipeline.catch_up()
        session.abort_transaction()
    assert [(event["op"], event["lsn"], event["seq"]) for event in pipeline.events] == [
        ("begin", committed, None),
        ("insert", committed, 1),
        ("insert", committed, 3),
        ("commit", committed, None),
    ]


def test_a_transaction_of_100000_documents_comes_once_through_a_crash_in_bounded_memory(
    db, pipeline, t
):
    pipeline.catch_up()
    documents = [{"_id": n, "text": "x" * 300} for n in range(100_000)]
    db.client.admin.command("setParameter", 1, transactionLifetimeLimitSeconds=600)
    db.transaction(lambda session: t.insert_many(documents, session=session))
    pipeline.catch_up(CRASHED, env=crash_at("after-durable", 3))
    process = pipeline.stream()
    settle(pipeline)
    assert peak_megabytes(process) < 64
    process.stop()
    events = pipeline.events
    assert [event["seq"] for event in events] == list(range(1, 100_001))
    assert len({event["lsn"] for event in events}) == 1


def test_images_give_each_change_as_it_was(db, pipeline, t):
    db.keep_images("t")
    pipeline.catch_up()
    t.insert_one({"_id": 1, "n": 0})
    for _ in range(2):
        t.update_one({}, {"$inc": {"n": 1}})
    t.delete_one({})
    pipeline.catch_up()
    assert [
        [row and row["document"]["n"] for row in (event["old"], event["new"])]
        for event in pipeline.events
    ] == [[None, 0], [0, 1], [1, 2], [2, None]]
    assert not any("looked_up" in event for event in pipeline.events)


def test_without_images_a_log_says_what_was_looked_up_and_what_changed(pipeline, t):
    t.insert_many([{"_id": 1, "n": 0}, {"_id": 2, "n": 0}])
    pipeline.catch_up()
    t.update_many({}, {"$set": {"n": 1}})
    t.replace_one({"_id": 1}, {"n": 2})
    t.delete_one({"_id": 2})
    pipeline.catch_up()
    newer, gone, replaced, deleted = pipeline.events[2:]
    assert (newer["looked_up"], newer["new"]["document"]["n"]) == ("found", 2)
    assert (gone["looked_up"], gone["new"]) == ("gone", {"_id": "2"})
    assert "unchanged" not in gone
    assert gone["update_description"]["updatedFields"] == {"n": 1}
    assert "looked_up" not in replaced
    assert deleted["old"] == {"_id": "2"}


def test_small_updates_to_large_documents_are_looked_up_a_few_at_a_time(db, pipeline, t):
    t.insert_many({"_id": n, "text": "x" * (1_000_000 if n >= 300 else 1)} for n in range(400))
    pipeline.source["snapshot"] = "never"
    pipeline.catch_up()
    t.update_many({}, {"$set": {"n": 1}})
    process = pipeline.stream()
    settle(pipeline)
    assert peak_megabytes(process) < 130
    process.stop()
    assert [(e["key"]["_id"], e["looked_up"]) for e in pipeline.events] == [
        (str(n), "found") for n in range(400)
    ]


def test_an_event_over_16_mb_comes_whole(db, pipeline, t):
    db.keep_images("t")
    pipeline.catch_up()
    before, after = "a" * 15_000_000, "b" * 15_000_000
    t.insert_one({"_id": 1, "text": before})
    t.update_one({}, {"$set": {"text": after, "n": 1}})
    t.insert_one({"_id": 2})
    pipeline.catch_up()
    _, update, last = pipeline.events
    is_whole = [update[side]["document"]["text"] for side in ("old", "new")] == [before, after]
    assert is_whole
    assert last["key"] == {"_id": "2"}


def drop_and_refill(db):
    db["t"].drop()
    db["t"].insert_one({"_id": "after"})


def drop_database_and_refill(db):
    db.client.drop_database(db.name)
    db["t"].insert_one({"_id": "after"})


def swap(db):
    db["staging"].insert_many([{"_id": 1, "v": "staged"}, {"_id": "new"}])
    db["t"].update_one({"_id": 2}, {"$set": {"v": "doomed"}})
    db["staging"].rename("t", dropTarget=True)
    db["t"].insert_one({"_id": "after"})


def overwrite_by_out(db):
    db["t"].aggregate([{"$match": {"_id": {"$gt": 1}}}, {"$set": {"v": "out"}}, {"$out": "t"}])


def rename_away_and_back(db):
    db["t"].rename("away")
    db["away"].delete_one({"_id": 1})
    db["away"].rename("t")


def rename_within(db):
    db["t"].rename("t2")
    db["t2"].insert_one({"_id": "after"})


def make_in_a_transaction(db):
    def write(session):
        for name in ("t", "t3"):
            db[name].insert_one({"_id": "made"}, session=session)

    db.transaction(write)


def cap(db):
    db.store.command("convertToCapped", "t", size=4096)
    db["t"].insert_many({"_id": f"c{n}", "v": "x" * 1000} for n in range(9))


MIGRATIONS = [
    *(swap, overwrite_by_out, rename_away_and_back, make_in_a_transaction),
    *(rename_within, drop_and_refill, cap, drop_database_and_refill),
]


@pytest.mark.parametrize("is_running", [True, False])
@pytest.mark.parametrize("sink", ["file", "postgres"])
def test_every_copy_follows_drops_renames_and_new_collections(
    request, db, pipeline, t, sink, is_running
):
    t.insert_many({"_id": n} for n in range(4))
    pipeline.source["tables"] = ["t*"]
    seen = set()
    with SINKS[sink](request.getfixturevalue) as copy:
        pipeline.stream() if is_running else pipeline.catch_up()
        for migrate in MIGRATIONS:
            migrate(db)
            settle(pipeline) if is_running else pipeline.catch_up()
            seen |= {name for name in db.store.list_collection_names() if name.startswith("t")}
            for name in seen:
                assert_holds(db, copy, name)


def test_a_log_gets_the_changes_of_a_collection_that_came_and_went_unseen(db, pipeline, t):
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    db["brief"].insert_one({"_id": 1})
    db["brief"].drop()
    pipeline.catch_up()
    assert changes(pipeline) == [("insert", "brief", "1"), ("truncate", "brief", None)]


def test_several_databases_are_one_stream(db, pipeline, t):
    other = db.client[f"{db.name}_billing"]
    other.create_collection("t")
    pipeline.source["tables"] = ["t", f"{other.name}.*"]
    assert 'role: "readAnyDatabase", db: "admin"' in pipeline.refusal()
    db.store.command("grantRolesToUser", "cdc", roles=[{"role": "readAnyDatabase", "db": "admin"}])
    pipeline.catch_up()
    for collection in (other.t, db["unfollowed"], t):
        collection.insert_one({})
    db.client.drop_database(other)
    pipeline.catch_up()
    assert [(event["schema"], event["op"]) for event in pipeline.events] == [
        (other.name, "insert"),
        (db.name, "insert"),
        (other.name, "truncate"),
    ]


@pytest.mark.parametrize("is_running", [True, False])
def test_a_hidden_field_stays_hidden_through_updates_and_renames(db, pipeline, t, is_running):
    t.insert_one({"_id": 1, "card": {"number": "marker"}})
    db["plain"].insert_one({"_id": 1})
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["document.card.number"]}]
    pipeline.stream() if is_running else pipeline.catch_up()
    t.update_one({}, {"$set": {"card.number": "marker 2"}})
    db["plain"].update_one({}, {"$set": {"n": 1}})
    t.rename("between")
    db["between"].rename("plain", dropTarget=True)
    db["plain"].update_one({}, {"$set": {"card.number": "marker 3", "last": True}})
    settle(pipeline) if is_running else pipeline.catch_up()
    assert {"_id": 1, "card": {}, "last": True} in [
        event["new"].get("document") for event in pipeline.events if event["new"]
    ]
    assert "marker" not in str(pipeline.events)


def test_a_lookup_goes_by_the_name_that_the_change_was_made_under(db, pipeline, t):
    db["staging"].insert_many([{"_id": 1}, {"_id": 5}])
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["document.ssn"]}]
    pipeline.catch_up()
    db["staging"].update_one({"_id": 5}, {"$set": {"n": 1}})
    db["staging"].rename("t", dropTarget=True)
    t.update_many({}, {"$set": {"ssn": "marker"}})
    pipeline.catch_up()
    updates = [(e["table"], e["looked_up"]) for e in pipeline.events if e["op"] == "update"]
    assert updates == [("staging", "gone"), ("t", "found"), ("t", "found")]
    assert "marker" not in str(pipeline.events)


def test_a_hidden_field_stays_hidden_in_another_database(db, pipeline, t):
    archive = f"{db.name}_archive"
    db.store.command("grantRolesToUser", "cdc", roles=[{"role": "readAnyDatabase", "db": "admin"}])
    t.insert_one({"_id": 1, "ssn": "marker"})
    pipeline.source["tables"] = ["t", f"{archive}.*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["document.ssn"]}]
    pipeline.catch_up()
    db.client.admin.command("renameCollection", t.full_name, to=f"{archive}.moved")
    pipeline.catch_up()
    assert ("read", "moved", "1") in changes(pipeline)
    assert "marker" not in str(pipeline.events)


def test_a_copy_of_a_collection_hides_what_that_does(db, pipeline, t):
    t.insert_one({"_id": 1, "ssn": "marker"})
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["document.ssn"]}]
    pipeline.catch_up()
    t.aggregate([{"$out": "report"}])
    t.aggregate([{"$merge": "t_backup"}])
    db["forms"].insert_one({"_id": 1, "ssn": "open"})
    away = f"{db.name}_away.t"
    db.client.admin.command("renameCollection", t.full_name, to=away)
    pipeline.catch_up()
    db.client.admin.command("renameCollection", away, to=f"{db.name}.back")
    pipeline.catch_up()
    db["report"].insert_one({"_id": 2, "ssn": "marker"})
    pipeline.catch_up()
    assert {("read", name, "1") for name in ("report", "t_backup", "back")} <= {*changes(pipeline)}
    assert ("insert", "report", "2") in changes(pipeline)
    assert "marker" not in str(pipeline.events)
    assert "'ssn': 'open'" in str(pipeline.events)


def test_every_rule_follows_a_move_that_a_stream_of_all_databases_shows(db, pipeline, t):
    db.store.command("grantRolesToUser", "cdc", roles=[{"role": "readAnyDatabase", "db": "admin"}])
    t.insert_many([{"_id": 1, "n": 1, "ssn": "marker"}, {"_id": 2, "n": 2}])
    db.keep_images("t")
    pipeline.source["tables"] = ["*", f"{db.name}_other.*"]
    rule = {"tables": ["t"], "exclude": ["document.ssn"], "where": "row.document.n == 1"}
    pipeline.sink["shape"] = [rule]
    pipeline.catch_up()
    away = f"{db.name}_away.t"
    db.client.admin.command("renameCollection", t.full_name, to=away)
    db.client.admin.command("renameCollection", away, to=f"{db.name}.back")
    pipeline.catch_up()
    assert [key for op, name, key in changes(pipeline) if (op, name) == ("read", "back")] == ["1"]
    assert "marker" not in str(pipeline.events)


def test_tail_shows_no_hidden_field_after_a_rename(db, pipeline, t):
    db["plain"].insert_one({"_id": 0})
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["document.ssn"]}]
    tail = pipeline.command("tail")
    wait_until(lambda: t.insert_one({}) and tail.events)
    t.rename("plain", dropTarget=True)
    db["plain"].insert_one({"ssn": "marker"})
    tail.wait(1)
    assert "marker" not in str(tail.events)


def test_a_collection_that_has_become_a_view_is_a_problem_and_wedges_no_load(db, pipeline, t):
    t.insert_one({"_id": 1})
    db["other"].insert_one({"_id": 1})
    pipeline.source["tables"] = ["t", "other"]
    pipeline.catch_up()
    t.drop()
    db.store.command("create", "t", viewOn="other")
    pipeline.config["sinks"]["new"] = {"url": "stdout:"}
    process = pipeline.catch_up(1)
    assert "it is a view" in process.log
    assert [event["table"] for event in process.events if event["op"] == "read"] == ["other"]


def test_a_condition_that_the_server_refuses_ends_only_its_backfill(pipeline, t):
    t.insert_one({"_id": 1, "s": "a"})
    pipeline.stream()
    log = pipeline.command("backfill", "t", "--where", '{"s": {"$regex": "("}}').wait(1).log
    assert "Regular expression is invalid" in log
    t.insert_one({"_id": 2})
    settle(pipeline)
    assert changes(pipeline)[-1] == ("insert", "t", "2")
