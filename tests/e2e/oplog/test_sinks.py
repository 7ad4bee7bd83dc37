"""What each mirror makes of a document, and shaping by path and by expression."""

import hmac
import json
from datetime import datetime
from decimal import Decimal
from uuid import UUID

import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId, encode
from bson.raw_bson import RawBSONDocument

from binlog.sinks import RedisCache, Replica
from binlog.workload import settle
from harness.waiting import wait_until
from oplog.sinks import assert_holds
from support.feldera import Feldera
from support.lanes import Lanes
from support.search import Search, fix_in, output_of

FOUND_SOMETHING = 3
OWNER = ObjectId("0123456789abcdef01234567")
TOKEN = UUID("00112233-4455-6677-8899-aabbccddeeff")
ORDER = {
    "_id": 1,
    "total": Decimal128("19.90"),
    "count": Int64(2**53 + 1),
    "placed": datetime(2026, 1, 2, 3, 4, 5, 120000),
    "owner": OWNER,
    "token": Binary.from_uuid(TOKEN),
    "ratio": 7.0,
    "card": {"number": Int64(4111), "brand": "é\b"},
    "note": None,
}


def computed(**columns):
    return {name: {"type": type, "value": value} for name, (type, value) in columns.items()}


def hashed(text):
    return hmac.new(b"key", str(text).encode(), "sha256").hexdigest()


def with_repeated_name(id):
    return RawBSONDocument(encode({"_id": id, "twin": 1, "twIn": 2}).replace(b"twIn", b"twin"))


def assert_repairs(pipeline, faults):
    assert f"{faults} different" in output_of(pipeline.command("verify").wait(FOUND_SOMETHING))
    pipeline.command("verify", "--repair").popen.wait()
    pipeline.command("verify").wait()


@pytest.mark.parametrize("form", ["json", "hash"])
def test_a_cache_holds_the_document_itself(request, db, t, pipeline, form):
    t.insert_many([ORDER | {"extra": 1, "brand": "replaced"}, {"_id": 2, "card": {}}])
    with RedisCache(request.getfixturevalue) as cache:
        brand = computed(brand=("text", "row.document.card.brand"))
        cache.sink.update(value=form, shape=[{"compute": brand}])
        pipeline.stream()
        t.update_one({"_id": 1}, {"$unset": {"extra": 1}})
        settle(pipeline)
        key = f"{db.name}.t:1"
        if form == "json":
            held = {row["_id"]: row for row in cache.rows("t")}
            assert held[2] == {"_id": 2, "card": {}, "brand": None}
            assert held[1].pop("brand") == "é\b"
            t.update_one({"_id": 1}, {"$unset": {"brand": 1}})
            db.assert_equal_to("t", [held[1], {"_id": 2, "card": {}}])
            settle(pipeline)
            cache.client.set(key, cache.client.get(key).replace("7.0", "7"))
        else:
            assert cache.client.hgetall(key) == {
                "_id": "1",
                "total": "19.90",
                "count": "9007199254740993",
                "placed": "2026-01-02T03:04:05.120Z",
                "owner": str(OWNER),
                "token": str(TOKEN),
                "ratio": "7.0",
                "card": r'{"number":{"$numberLong":"4111"},"brand":"é\u0008"}',
                "brand": "é\b",
            }
            cache.client.hset(key, "extra", "1")
        assert_repairs(pipeline, 1)
        cache.client.copy(key, f"{key}0")
        pipeline.command("backfill", "t").wait()
        assert len(cache.keys("t")) == 2
        t.drop()
        settle(pipeline)
        assert not cache.keys("t")


@pytest.mark.usefixtures("opensearch")
def test_an_index_searches_plain_values_and_takes_any_document(request, db, t, pipeline):
    odd = [
        {"_index": 1, "_source": {}, "_version": None, "_tidemark": {"text": "x"}, "": 1, " ": 2},
        {"total": {"net": 1}, "card": 5, "placed": [True, {"a": 1}], "owner.id": 1, "a..b": 1},
        {"placed": DatetimeMS(2**62), "ratio": float("nan"), "tiny": Decimal128("1E-6000")},
        {"document": "own", "x.y": 1, "x": {"y": "z", "": {"_id": 1}}, "long" * 99: 1},
        {f"key{n}": n for n in range(600)},
    ]
    t.insert_many([ORDER, {"_id": 2, "total": 100, "count": 3}, {"_id": 3, "total": Int64(20)}])
    with Search(request.getfixturevalue) as search:
        search.sink["shape"] = [{"compute": computed(key=("text", "row._id:sub(1, 2)"))}]
        pipeline.stream()
        settle(pipeline)
        assert search.find("t", {"range": {"total": {"gt": 19.5}}}, "total") == [1, 3, 2]
        assert search.find("t", {"range": {"count": {"gt": 2**53}}}, "count") == [1]
        assert search.find("t", {"range": {"placed": {"gt": "2026-01-01"}}}, "placed") == [1]
        assert search.documents("t")["2"] == {"total": 100, "count": 3, "key": "2"}

        t.insert_many({"_id": 10 + n} | one for n, one in enumerate(odd))
        t.insert_many([with_repeated_name(20), {"_id": "k" * 600}])
        settle(pipeline)
        held = search.documents("t")
        for id in (10, 11, 13, 14):
            whole = held[str(id)].pop("_tidemark")["json"]
            assert held[str(id)] | whole == odd[id - 10] | {"key": str(id)}
        assert held["12"]["tiny"] == Decimal("1E-6000")
        assert held["20"]["_tidemark"]["text"] == '{"twin":1,"twin":2,"key":"20"}'
        assert {"key": "kk", "_tidemark": {"json": {"_id": "k" * 600}}} in held.values()

        search.call("PUT", "t", "/_doc/2", {"total": 101, "count": 3, "key": "2"})
        assert_repairs(pipeline, 1)
        pipeline.command("reindex", "t").wait()
        assert search.documents("t").keys() == held.keys()
        pipeline.command("verify").wait()
        t.drop()
        t.insert_one({"_id": 1})
        settle(pipeline)
        assert search.documents("t") == {"1": {"key": "1"}}


@pytest.mark.parametrize("create_tables", [True, "full"])
def test_verify_sees_through_jsonb_but_notices_a_type(request, db, t, pipeline, create_tables):
    t.insert_many([ORDER, ORDER | {"_id": 2}])
    with Replica(request.getfixturevalue) as replica:
        replica.sink["create_tables"] = create_tables
        if create_tables == "full":
            del replica.sink["schema"]
            replica.db.sql(f"ALTER DATABASE {replica.db.name} SET search_path = {db.name}")
        pipeline.stream()
        t.insert_one({"_id": 3, "a": [{"a": 1}, {"a": '","a":{'}], "b": {"b": {}}})
        settle(pipeline)
        replica.db.reconnect()
        replica.db.sql("""UPDATE t SET document = document || '{"ratio": 7}' WHERE _id = '1';
                          UPDATE t SET document = document - 'note' WHERE _id = '2'""")
        assert_repairs(pipeline, 2)
        t.delete_one({"_id": 3})
        settle(pipeline)
        assert_holds(db, replica, "t")


def test_a_member_that_jsonb_would_drop_is_a_bad_row(request, db, t, pipeline):
    t.insert_one({"_id": 1})
    with Replica(request.getfixturevalue) as replica:
        pipeline.catch_up()
        t.insert_one(with_repeated_name(2))
        log = pipeline.refusal()
        assert "jsonb would drop a key" in log
        assert "remove it in the source" in log
        t.replace_one({"_id": 2}, {"twin": 1})
        replica.sink["on_reject"] = "dead_letter"
        pipeline.start()
        pipeline.command("wait", "--lsn=now").wait()
        assert_holds(db, replica, "t")


def test_feldera_keeps_every_type_in_a_varchar(db, t, pipeline):
    t.insert_one(ORDER)
    with Feldera(pipeline, db) as feldera:
        feldera.deploy(feldera.generated_sql().replace("VARIANT", "VARCHAR"))
        pipeline.catch_up()
        pipeline.command("verify").wait()
        db.assert_equal_to("t", [json.loads(row["document"]) for row in feldera.rows("t")])


def test_what_a_path_hides_is_in_no_sink_tail_or_dead_letter(request, db, t, pipeline):
    secrets = {"_id": OWNER, "ssn": "SECRET", "cards": [{"number": "SECRET"}]}
    rule = {
        "exclude": ["document.ssn", "document.cards.number"],
        "mask": {"_id": {"hash": "key"}, "document.owner": {"hash": "key"}}
        | {f"document.{name}": "blank" for name in ("total", "card.number", "ratio", "token")},
    }
    failing = {"compute": computed(n=("bigint", "row.document.ratio + nil"))}
    db.keep_images("t")
    with Lanes(request.getfixturevalue) as lanes:
        files = lanes.files(shape=[rule])
        cache = lanes.add("cache", RedisCache, shape=[rule])
        lanes.files("bad", shape=[rule, failing], on_reject="dead_letter", dead_letter_file="dead")
        lanes.start()
        tail = pipeline.command("tail")
        tail.wait_for_log("streaming")
        t.insert_one(ORDER | secrets)
        t.update_one({}, {"$set": {"ssn": "SECRET again"}})
        lanes.wait()
        wait_until(lambda: len(tail.events) == 2)
        pipeline.command("verify", "--sink", "cache").wait()
        [document] = cache.rows("t")
        assert files.events()[-1]["key"] == {"_id": hashed(OWNER)}
        assert document["_id"] == document["owner"] == hashed(OWNER)
        assert document["total"] == {"$numberDecimal": "0"}
        assert document["card"]["number"] == {"$numberLong": "0"}
        assert str(document["ratio"]) == "0.0"
        letters = (pipeline.directory / "dead").read_text()
        for shown in map(str, (files.events(), document, tail.stop().events, letters)):
            assert hashed(OWNER) in shown
            assert not any(secret in shown for secret in ("SECRET", str(OWNER), '4111"', "4111'"))


def test_rules_that_cannot_work_are_refused_with_mongodbs_fix(db, t, pipeline):
    def fix_for(rule, code=2):
        pipeline.sink["shape"] = [rule]
        log = pipeline.refusal(code)
        assert "replica identity" not in log.lower()
        return fix_in(log)

    t.insert_one({"_id": 1, "n": 1})
    assert "document.socialSecurity" in fix_for({"exclude": ["socialSecurity"]})
    assert "row.document.n" in fix_for({"where": "row.n > 0"})
    assert "mask = { _id" in fix_for({"mask": {"document._id": "null"}})
    assert "changeStreamPreAndPostImages" in fix_for({"changed": ["document"]}, 1)
    assert "mask = { _id" in fix_for({"exclude": ["document._ID"]})
    mask = {"document._id": "null", "document.nn": "null"}
    pipeline.sink["shape"] = [{"mask": mask, "exclude_keeps_key": True}]
    report = pipeline.command("check").wait().out_path.read_text()
    assert "correct document.nn (the rows have n)" in report
    pipeline.sink["shape"] = [{"exclude": ["_id"], "exclude_keeps_key": True}]
    pipeline.catch_up()
    assert pipeline.events[-1]["new"] == {"document": {"n": 1}}


def test_expressions_read_bson_and_need_no_images(request, db, t, pipeline):
    columns = computed(
        total=("numeric", "row.document.total * 3"),
        count=("bigint", "row.document.count + 1"),
        placed=("timestamptz", "row.document.placed"),
        token=("uuid", "row.document.token"),
        kinds=("text", "math.type(row.document.ratio) .. math.type(row.document.card.number)"),
        owner=("text", "row.document.owner"),
        card=("json", "row.document.card"),
    )
    shape = [{"where": "row.document.total > 10", "compute": columns}]
    with Lanes(request.getfixturevalue) as lanes:
        files = lanes.files(shape=[{"where": "row._id ~= '0'", "compute": columns}])
        unfiltered = lanes.files("all", shape=[{"compute": columns}])
        replica = lanes.add("replica", Replica, shape=shape)
        t.insert_many(ORDER | {"_id": id} for id in range(1, 5))
        pipeline.catch_up()
        t.update_many({}, {"$set": {"ratio": 1e18}})
        t.update_one({"_id": 2}, {"$set": {"total": 1}})
        t.delete_one({"_id": 3})
        t.delete_one({"_id": 4})
        pipeline.catch_up()
        pipeline.command("verify").wait()
        assert [row["_id"] for row in replica.rows("t")] == ["1"]
        last = {event["key"]["_id"]: event for event in files.events() if event["key"]}
        assert [last[id]["op"] for id in "1234"] == ["update", "update", "delete", "delete"]
        assert [event.get("looked_up") for event in unfiltered.events()].count("gone") == 2
        assert {name: last["1"]["new"][name] for name in columns} == {
            "total": "59.70",
            "count": 2**53 + 2,
            "placed": "2026-01-02T03:04:05.120000Z",
            "token": str(TOKEN),
            "kinds": "floatinteger",
            "owner": str(OWNER),
            "card": {"number": {"$numberLong": "4111"}, "brand": "é\b"},
        }


def test_a_logs_filter_never_judges_a_document_that_was_looked_up(db, t, pipeline):
    t.insert_one({"_id": 1, "n": 1})
    for where in ("(function(r) return r.document.n > 0 end)(row)", "row.document.n > 0"):
        pipeline.sink["shape"] = [{"where": where}]
        assert "changeStreamPreAndPostImages" in fix_in(pipeline.refusal())
    db.keep_images("t")
    pipeline.catch_up()
    db.store.command("collMod", "t", changeStreamPreAndPostImages={"enabled": False})
    t.update_one({}, {"$set": {"n": 2}})
    db.keep_images("t")
    t.update_one({}, {"$set": {"n": 0}})
    assert "may have changed since" in pipeline.refusal()
    pipeline.sink["on_reject"] = "dead_letter"
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["read", "delete"]


def test_a_routed_document_whose_image_is_missing_is_not_left_on_its_old_topic(db, t, pipeline):
    def held():
        rows = {}
        for record in pipeline.events:
            event = record["value"]
            if event and event["key"]:
                rows[record["topic"], event["key"]["_id"]] = event["op"] != "delete"
        return sorted(place for place, is_there in rows.items() if is_there)

    region = computed(region=("text", "row.document.region"))
    pipeline.sink.update(contents="records", topic="{row.region}", shape=[{"compute": region}])
    assert "changeStreamPreAndPostImages" in fix_in(pipeline.refusal())
    db.keep_images("t")
    t.insert_many({"_id": id, "region": "eu"} for id in range(1, 4))
    pipeline.catch_up()
    db.store.command("collMod", "t", changeStreamPreAndPostImages={"enabled": False})
    t.update_many({"_id": {"$gt": 1}}, {"$set": {"region": "us"}})
    t.delete_one({"_id": 3})
    db.keep_images("t")
    t.update_one({"_id": 1}, {"$set": {"region": "us"}})
    assert "routes_share_keys = true" in pipeline.refusal()
    pipeline.sink["routes_share_keys"] = True
    pipeline.catch_up()
    assert held() == [("us", "1"), ("us", "2")]
