"""Tidemark beside Debezium's MongoDB connector, each from the same connector config."""

import json
import uuid
from datetime import datetime
from functools import partial

import pytest
from bson import Binary, Decimal128, Int64

from harness.debezium import mongodb_connector
from harness.waiting import wait_until
from oplog.test_values import DEPRECATED, KEYS, VALUES, raw_document
from support.background import repeating
from support.differential import assert_identical, import_connector, run_side_by_side
from support.kafka import parsed

pytestmark = pytest.mark.xdist_group("debezium")

# The Java driver escapes a character or not by its Unicode category.
TEXT = "\x00\x1f\x7f\x85\xa0\xad/e\u0301\u02b0\u2028\u200b\ue000€漢ー"
MORE_VALUES = [TEXT, 1e7, 1234567.5, 0.001, 1e-4, Binary(b"x", 0x8A), datetime(2026, 1, 2, 3, 4, 0)]
MORE_KEYS = [
    *(TEXT, Int64(8), -0.0, 1e15, 1e300, float("inf"), datetime(2026, 1, 2)),
    *map(
        Decimal128, ["9.00", "1.2E+3", "-0.0000001230", "-Infinity", "9.31322574615478515625E-10"]
    ),
    {"a": 2.0, "at": datetime(1900, 1, 1), "b": [3, Decimal128("4.0"), Decimal128("0.00"), 5.0]},
]
BARE = {"key.converter.schemas.enable": False, "value.converter.schemas.enable": False}
LOOKUPS = {"collection.exclude.list": r".*\.(busy|imaged)"}
IMAGES = {
    "collection.exclude.list": r".*\.(busy|plain|types)",
    "capture.mode": "change_streams_update_full_with_pre_image",
    "capture.mode.full.update.type": "post_image",
}
CONNECTORS = {
    "defaults": LOOKUPS,
    "images": IMAGES | BARE | {"provide.transaction.metadata": True},
    "edited": {
        "collection.exclude.list": r".*\.(busy|imaged|plain)",
        "field.exclude.list": "*.keys.secret,shop*.keys.nested.secret",
        "skipped.operations": "u",
        "tombstones.on.delete": False,
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "transforms": "id",
        "transforms.id.type": "org.apache.kafka.connect.transforms.ExtractField$Key",
        "transforms.id.field": "id",
    },
}


def fill(db):
    values = [value for value, _ in VALUES] + MORE_VALUES
    db["types"].insert_many({"_id": i, "v": value} for i, value in enumerate(values))
    db["types"].insert_many(raw_document(100 + i, *old[:2]) for i, old in enumerate(DEPRECATED))
    # Debezium loads in the order of insertion, and Tidemark in that of the keys.
    keys = [{"_id": key} for key in [key for key, _ in KEYS] + MORE_KEYS]
    in_order = db.store.aggregate([{"$documents": {"$literal": keys}}, {"$sort": {"_id": 1}}])
    secrets = {"secret": 1, "nested": [{"secret": 2, "shown": 3}]}
    db["keys"].insert_many([key | secrets for key in in_order])


def change_each_once(db, name):
    """A lookup would race with a later write to its document."""
    changed = db[name]
    changed.insert_many({"_id": i, "a": 1, "list": list(range(50)), "o": {}} for i in range(1, 7))
    values = {f"o.v{i}": value for i, (value, _) in enumerate(VALUES)}
    changed.update_one({"_id": 1}, {"$set": values | {"more": MORE_VALUES}})
    changed.update_one({"_id": 2}, {"$unset": {"a": "", "o": ""}})
    changed.update_one({"_id": 3}, [{"$set": {"list": {"$slice": ["$list", 49]}}}])
    changed.replace_one({"_id": 4}, {"b": 2})
    changed.delete_one({"_id": 5})

    def work(session):
        changed.update_one({"_id": 6}, {"$inc": {"a": 1}}, session=session)
        db["keys"].insert_one({"_id": name}, session=session)
        changed.delete_one({"_id": 0}, session=session)

    db.transaction(work)


def change(db):
    for name in ("types", "keys"):
        db[name].delete_many({})
    fill(db)
    for name in ("plain", "imaged"):
        change_each_once(db, name)
    db["imaged"].update_one({"_id": 4}, {"$inc": {"b": 1}})
    db["imaged"].delete_one({"_id": 4})
    db["zend"].insert_one({"_id": 1})


def take_over(db, pipeline, broker, connect):
    """Stops a connector amid transactions, and goes on from its offset."""
    name = f"shop_{uuid.uuid4().hex[:6]}"
    properties = mongodb_connector(db.server, db.name, name)
    properties["collection.include.list"] = f"{db.name}.busy"
    topic = f"{name}.{db.name}.busy"
    written = []

    def write():
        documents = [{"_id": len(written) + i} for i in range(3)]
        db.transaction(lambda session: db["busy"].insert_many(documents, session=session))
        written.extend(document["_id"] for document in documents)

    with connect.running(properties):
        wait_until(lambda: broker.read([topic]), "Debezium's load", 150)
        with repeating(write):
            wait_until(lambda: len(broker.read([topic])) > 50)
            connect.request("PUT", f"{name}/stop")
            wait_until(lambda: not json.loads(connect.request("GET", f"{name}/status"))["tasks"])
            offsets = connect.request("GET", f"{name}/offsets")
            (pipeline.directory / "offsets.json").write_bytes(offsets)
            config = import_connector(pipeline, properties, broker, "--offsets", "offsets.json")
            pipeline.spawn("run", "-c", config).wait_until_streaming().stop()
    pipeline.spawn("run", "-c", config, "--until", "now").wait()

    events = [parsed(record.value)["payload"] for record in broker.read([topic])]
    ids = [(event["op"], parsed(event["after"])["_id"]) for event in events]
    assert {event["source"]["version"] for event in events} == {"3.6.1.Final", "3.6.1.Tidemark"}
    assert [key for op, key in ids if op == "r"] == [-1]
    assert {key for op, key in ids if op == "c"} == set(written)


@pytest.mark.timeout(400)
def test_records_are_identical_to_debeziums_and_a_takeover_leaves_no_gap(db, pipeline, broker):
    fill(db)
    for name in ("plain", "imaged", "zend"):
        db[name].insert_one({"_id": 0})
    db["busy"].insert_one({"_id": -1})
    db.keep_images("imaged")
    then = partial(take_over, db, pipeline, broker)
    results = run_side_by_side(db, pipeline, broker, CONNECTORS, [change], db.name, then)
    assert_identical(results, least=99)
