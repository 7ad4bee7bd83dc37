"""Every BSON type, as a value and as a key."""

import struct
from datetime import datetime

import bson
import pytest
from bson import (
    Binary,
    Code,
    DatetimeMS,
    Decimal128,
    Int64,
    MaxKey,
    MinKey,
    ObjectId,
    Regex,
    Timestamp,
)
from bson.raw_bson import RawBSONDocument

from oplog.database import from_extended_json
from support.pipeline import read_log

OID = ObjectId("507f1f77bcf86cd799439011")
VALUES = [
    ('a "b"\\\n é 😀', r'"a \"b\"\\\n é 😀"'),
    (-(2**31), "-2147483648"),
    (Int64(7), '{"$numberLong":"7"}'),
    (Int64(2**63 - 1), '{"$numberLong":"9223372036854775807"}'),
    (7.0, "7.0"),
    (0.1, "0.1"),
    (1.5e-7, "0.00000015"),
    (5e-324, '{"$numberDouble":"5e-324"}'),
    (1e18, '{"$numberDouble":"1e+18"}'),
    (-0.0, '{"$numberDouble":"-0.0"}'),
    (float("-inf"), '{"$numberDouble":"-Infinity"}'),
    (float("nan"), '{"$numberDouble":"NaN"}'),
    (Decimal128("1.50"), '{"$numberDecimal":"1.50"}'),
    (Decimal128("9" * 34 + "E+6111"), f'{{"$numberDecimal":"9.{"9" * 33}E+6144"}}'),
    (True, "true"),
    (None, "null"),
    (OID, '{"$oid":"507f1f77bcf86cd799439011"}'),
    (datetime(2026, 1, 2, 3, 4, 5, 120_000), '{"$date":"2026-01-02T03:04:05.120Z"}'),
    (DatetimeMS(-1), '{"$date":{"$numberLong":"-1"}}'),
    (DatetimeMS(2**62), '{"$date":{"$numberLong":"4611686018427387904"}}'),
    (b"", '{"$binary":{"base64":"","subType":"00"}}'),
    (Binary(b"\x00\xff", 2), '{"$binary":{"base64":"AP8=","subType":"02"}}'),
    (Binary(bytes(16), 4), '{"$binary":{"base64":"AAAAAAAAAAAAAAAAAAAAAA==","subType":"04"}}'),
    (Regex('a"', "im"), r'{"$regularExpression":{"pattern":"a\"","options":"im"}}'),
    (Code("f()"), '{"$code":"f()"}'),
    (Code("f()", {"x": 1}), '{"$code":"f()","$scope":{"x":1}}'),
    (Timestamp(2**32 - 1, 2), '{"$timestamp":{"t":4294967295,"i":2}}'),
    (MinKey(), '{"$minKey":1}'),
    (MaxKey(), '{"$maxKey":1}'),
    ({"z": [], "a.b": {}, "": [[1], {"y": 2}]}, '{"z":[],"a.b":{},"":[[1],{"y":2}]}'),
]


def bson_string(data):
    return struct.pack("<i", len(data) + 1) + data + b"\0"


# Drivers no longer write these, so each is a type's tag and its bytes.
DEPRECATED = [
    (b"\x06", b"", '{"$undefined":true}'),
    (b"\x0e", bson_string(b"s"), '{"$symbol":"s"}'),
    (
        b"\x0c",
        bson_string(b"c") + OID.binary,
        f'{{"$dbPointer":{{"$ref":"c","$id":{{"$oid":"{OID}"}}}}}}',
    ),
]

# In MongoDB's order.
KEYS = [
    (MinKey(), '{"$minKey":1}'),
    (None, "null"),
    (float("nan"), '{"$numberDouble":"NaN"}'),
    (-3, "-3"),
    (Decimal128("0.10"), '{"$numberDecimal":"1E-1"}'),
    (0.1, '{"$numberDouble":"0.1"}'),
    (Decimal128("1.50"), '{"$numberDouble":"1.5"}'),
    (7.0, "7"),
    (Decimal128("9007199254740993.0"), "9007199254740993"),
    (Int64(2**63 - 1), "9223372036854775807"),
    ("", '""'),
    ('"7"', r'"\"7\""'),
    (str(OID), f'"{OID}"'),
    ("7", '"7"'),
    ("a b:é", "a b:é"),
    ("null", '"null"'),
    ('{"a":1}', r'"{\"a\":1}"'),
    ({"a": 1}, '{"a":1}'),
    ({"a": Int64(1), "b": ["x"]}, '{"a":1,"b":["x"]}'),
    (b"7", '{"$binary":{"base64":"Nw==","subType":"00"}}'),
    (OID, str(OID)),
    (True, "true"),
    (DatetimeMS(7), '{"$date":"1970-01-01T00:00:00.007Z"}'),
    (Timestamp(7, 7), '{"$timestamp":{"t":7,"i":7}}'),
    (MaxKey(), '{"$maxKey":1}'),
]


def raw_document(key, tag, data):
    members = bson.encode({"_id": key})[4:-1] + tag + b"v\0" + data
    return RawBSONDocument(struct.pack("<i", len(members) + 5) + members + b"\0")


def test_a_load_and_the_stream_spell_every_type_alike_and_lose_nothing(pipeline, t):
    documents = [{"_id": i, "v": value} for i, (value, _) in enumerate(VALUES)]
    old_kinds = [raw_document(len(VALUES) + i, *kind[:2]) for i, kind in enumerate(DEPRECATED)]
    t.insert_many(documents + old_kinds)
    pipeline.catch_up()
    t.delete_many({})
    t.insert_many(documents + old_kinds)
    pipeline.catch_up()
    log = read_log(pipeline.log_dir).decode()
    for i, (*_, text) in enumerate(VALUES + DEPRECATED):
        assert log.count(f'"new":{{"_id":"{i}","document":{{"_id":{i},"v":{text}}}}},') == 2, text
    for document, event in zip(documents, pipeline.events, strict=False):
        assert bson.encode(from_extended_json(event["new"]["document"])) == bson.encode(document)


@pytest.mark.parametrize("options", [{}, {"clusteredIndex": {"key": {"_id": 1}, "unique": True}}])
def test_keys_never_collide_and_chunks_page_across_their_types(db, pipeline, options):
    db.store.create_collection("t", **options).insert_many({"_id": key} for key, _ in KEYS[::-1])
    pipeline.config["batch"] = {"max_rows": 1}
    pipeline.source["snapshot"] = "online"
    pipeline.catch_up()
    assert [event["key"]["_id"] for event in pipeline.events] == [text for _, text in KEYS]


def test_a_key_keeps_its_text_when_a_replacement_changes_its_type(pipeline, t):
    pipeline.catch_up()
    t.insert_one({"_id": 7})
    for same in (7.0, Int64(7), Decimal128("7.00")):
        t.replace_one({"_id": 7}, {"_id": same})
    t.delete_one({"_id": 7})
    pipeline.catch_up()
    assert [event["key"]["_id"] for event in pipeline.events] == ["7"] * 5


def test_a_string_that_is_not_utf8_is_a_bad_row(pipeline, t):
    t.insert_many([raw_document(1, b"\x02", bson_string(b"a\xff")), {"_id": 2}])
    assert "no character in UTF-8" in pipeline.refusal()
    pipeline.command("skip", "--sink", "out").wait()
    pipeline.catch_up()
    assert [event["key"]["_id"] for event in pipeline.events if event["key"]] == ["2"]


def test_an_object_that_would_pass_for_another_type_is_a_bad_row(pipeline, t):
    ordinary = {"_id": 2, "v": [{"$ref": "c", "$id": 1, "$db": "d"}, {"$gt": 1}, {"$regex": "a"}]}
    t.insert_many([{"_id": 1, "v": [{"$numberLong": "7"}]}, ordinary])
    assert "document" in pipeline.refusal()
    pipeline.command("skip", "--sink", "out").wait()
    pipeline.catch_up()
    assert [event["new"]["document"] for event in pipeline.events if event["key"]] == [ordinary]

    t.insert_one({"_id": 3, "v": {"$date": "2026-01-02T03:04:05.120Z"}})
    assert "document" in pipeline.refusal()
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["document.v"]}]
    pipeline.catch_up()
    assert {"_id": "3", "document": {"_id": 3}} in [event["new"] for event in pipeline.events]
