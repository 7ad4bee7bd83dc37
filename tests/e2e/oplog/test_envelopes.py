"""Debezium's format for collections, where its connector has nothing to compare with."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from harness.registry import Registry
from harness.waiting import wait_until
from support.pipeline import read_log


@pytest.fixture
def records(pipeline, t):
    """Gives a function that catches up, and reads each record's id and envelope."""
    pipeline.sink.update(format="debezium", contents="records", tombstones=False)

    def read():
        pipeline.catch_up()
        lines = map(json.loads, read_log(pipeline.log_dir).splitlines())
        return [(line["key"]["id"], line["value"]) for line in lines]

    return read


def test_a_key_keeps_its_type_where_there_is_no_document(pipeline, t, records):
    pipeline.sink["shape"] = [{"exclude": ["document.secret"]}]
    t.insert_one({"_id": 7.0, "secret": 1})
    records()
    t.update_one({"_id": 7}, {"$set": {"secret": 2}})
    t.delete_one({"_id": 7})
    assert [
        (key, value["op"], value["after"], value["updateDescription"]) for key, value in records()
    ] == [
        ("7.0", "r", '{"_id": 7.0}', None),
        ("7.0", "u", None, None),
        ("7.0", "d", None, None),
    ]


def test_a_hashed_key_shows_nowhere(pipeline, t, records):
    pipeline.sink["shape"] = [{"mask": {"_id": {"hash": "salt"}}}]
    t.insert_one({"_id": 7})
    records()
    t.delete_one({"_id": 7})
    [(key, read), (deleted_key, _)] = records()
    assert key == deleted_key
    assert len(json.loads(key)) == 64
    assert read["after"] == f'{{"_id": {key}}}'


def test_a_computed_column_is_a_member_of_the_document(pipeline, t, records):
    compute = {"n": {"type": "bigint", "value": "2"}, "s": {"type": "text", "value": "'x'"}}
    pipeline.sink["shape"] = [{"compute": compute}]
    t.insert_one({"_id": 1, "n": 1, "odd": {"$price": "none"}})
    [(_, value)] = records()
    assert value["after"] == '{"_id": 1,"odd": {"$price": "none"},"n": 2,"s": "x"}'


def test_a_load_marks_its_last_record(t, records):
    t.insert_many([{}, {}, {}])
    assert [value["source"]["snapshot"] for _, value in records()] == ["true", "true", "last"]


def test_a_dropped_collection_is_a_truncate(pipeline, t):
    pipeline.sink["format"] = "debezium"
    pipeline.catch_up()
    t.drop()
    pipeline.catch_up()
    [value] = map(json.loads, read_log(pipeline.log_dir).splitlines())
    assert (value["op"], value["before"], value["after"]) == ("t", None, None)


def test_heartbeats_are_sent(pipeline, t, kafka):
    kafka.sink.update(format="debezium", debezium={"heartbeat": "100ms"})
    pipeline.start()
    beats = wait_until(lambda: kafka.broker.read([f"__debezium-heartbeat.{kafka.prefix}"]))
    assert json.loads(beats[0].key) == {"serverName": kafka.prefix}


def test_flattened_rows_are_refused(pipeline, t):
    pipeline.sink["format"] = "row"
    assert "format row needs fixed columns" in pipeline.refusal(2)


@pytest.mark.long
def test_avro_is_read_by_confluents_deserializer(pipeline, t, kafka, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Registry() as registry:
        kafka.sink.update(format="debezium", encoding="avro", registry={"url": registry.url})
        t.insert_one({"_id": "a", "gone": 1, "list": list(range(50))})
        pipeline.catch_up()
        t.update_one({}, [{"$set": {"list": {"$slice": ["$list", 49]}}}, {"$unset": "gone"}])
        pipeline.catch_up()
        client = SchemaRegistryClient({"url": registry.url})
        read = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
        _, update = kafka.records()
        assert read(update.key, SerializationContext(update.topic, "key")) == {"id": '"a"'}
        value = read(update.value, SerializationContext(update.topic, "value"))
    assert json.loads(value["after"]) == t.find_one()
    assert value["source"]["collection"] == "t"
    assert value["updateDescription"] == {
        "removedFields": ["gone"],
        "updatedFields": "{}",
        "truncatedArrays": [{"field": "list", "size": 49}],
    }
