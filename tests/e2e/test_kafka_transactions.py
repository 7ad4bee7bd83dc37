"""Exactly once. The crash suite covers it too."""

import re
import threading

import pytest
from confluent_kafka import Producer

from harness.waiting import PATIENCE
from support.kafka import parsed, printed_fixes
from support.pipeline import CRASHED, crash_at
from support.proxy import Proxy

pytestmark = pytest.mark.usefixtures("t")
UNCOMMITTED = {"isolation.level": "read_uncommitted"}


@pytest.fixture
def kafka(kafka, pipeline):
    kafka.sink["topics"] = {"partitions": 1}
    pipeline.config["batch"] = {"max_rows": 100}
    return kafka.exactly_once()


def ids(kafka, **settings):
    return [event["key"]["id"] for event in kafka.values(**settings)]


def stored_positions(kafka):
    records = kafka.broker.read([f"__tidemark.{kafka.prefix}"])
    return [
        parsed(record.value)["position"]
        for record in records
        if record.key == kafka.prefix.encode()
    ]


def test_a_crash_inside_a_source_transaction_shows_none_of_it_and_then_all_once(
    db, pipeline, kafka
):
    db.sql("INSERT INTO t VALUES (0)")
    pipeline.catch_up()
    db.sql("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 9000) g")
    pipeline.catch_up(CRASHED, env=crash_at("after-send", 80))
    assert len(ids(kafka, **UNCOMMITTED)) > 1
    assert ids(kafka, amid_transaction=True) == [0]
    pipeline.catch_up()
    assert ids(kafka) == list(range(9001))


def test_kafka_transactions_end_on_source_commits(db, pipeline, kafka):
    pipeline.catch_up()
    for start in range(0, 7000, 70):
        db.sql("INSERT INTO t SELECT generate_series(%s::int, %s::int)", start, start + 69)
    db.sql("INSERT INTO t SELECT generate_series(7000, 9999)")
    pipeline.catch_up()
    positions = list(filter(None, stored_positions(kafka)))
    assert len(positions) > 1
    assert all(position.endswith(f":{2**64 - 1}") for position in positions)


def test_a_source_transaction_too_long_for_the_timeout_is_split_and_still_seen_once(
    db, pipeline, kafka
):
    kafka.sink["properties"] = {"transaction.timeout.ms": 4000}
    killed = threading.Event()

    def stall_in_the_transaction(data):
        if b"halfway" in data:
            killed.wait(PATIENCE)
        return data

    with Proxy(db) as proxy:
        pipeline.source.update(url=proxy.url, catch_up=False)
        pipeline.catch_up()
        db.sql("""INSERT INTO t SELECT g, CASE WHEN g > 10000 THEN 'halfway' END
                  FROM generate_series(1, 20000) g""")
        proxy.rewrite = stall_in_the_transaction
        process = pipeline.start()
        kafka.wait_for(1, amid_transaction=True)
        assert len(ids(kafka, amid_transaction=True)) < 20000
        process.kill()
        killed.set()
    pipeline.source["url"] = db.url
    pipeline.catch_up()
    assert ids(kafka) == list(range(1, 20001))


def test_a_newer_producer_fences_this_one(db, pipeline, kafka):
    process = pipeline.stream()
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_confirmed()
    Producer(
        {"bootstrap.servers": kafka.broker.address, "transactional.id": kafka.prefix}
    ).init_transactions(60)
    db.sql("INSERT INTO t VALUES (2)")
    assert "fenced" in process.stop_when_parked()
    assert ids(kafka) == [1]
    pipeline.catch_up()
    assert ids(kafka) == [1, 2]


def test_a_new_instance_aborts_what_the_old_one_left_open(db, pipeline, kafka):
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    old = Producer({"bootstrap.servers": kafka.broker.address, "transactional.id": kafka.prefix})
    old.init_transactions(60)
    old.begin_transaction()
    old.produce(kafka.topic(), b'{"key":{"id":666}}')
    old.flush(60)
    db.sql("INSERT INTO t VALUES (2)")
    pipeline.catch_up()
    with pytest.raises(Exception, match=r"(?i)fenced"):
        old.commit_transaction(60)
    assert ids(kafka) == [1, 2]


def test_it_can_be_turned_on_and_off_without_a_reload(db, pipeline, kafka):
    once = {key: kafka.sink.pop(key) for key in ("exactly_once", "transactional_id")}
    for number in range(4):
        db.sql("INSERT INTO t VALUES (%s)", number)
        pipeline.sink.update(once) if number % 2 else [pipeline.sink.pop(key, None) for key in once]
        pipeline.catch_up()
    assert ids(kafka) == [0, 1, 2, 3]


def test_a_lost_position_costs_no_change_and_a_later_format_brings_a_stop(db, pipeline, kafka):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    topic = f"__tidemark.{kafka.prefix}"
    stranger = Producer({"bootstrap.servers": kafka.broker.address})
    stranger.produce(topic, b'{"format":2}', kafka.prefix.encode())
    stranger.flush(60)
    assert "has format version 2" in pipeline.refusal()
    assert printed_fixes(pipeline) == ["run the release that wrote it, or a later one"]

    kafka.delete_topic(topic)
    db.sql("INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 2")
    assert "has lost its position" in pipeline.catch_up().log
    pipeline.catch_up()
    assert [event["op"] for event in kafka.values() if event] == ["insert", "insert", "delete"]
    assert kafka.config(topic)["segment.bytes"] == kafka.config(kafka.topic())["segment.bytes"]


def test_a_position_that_would_expire_is_mended_and_too_long_a_timeout_named(pipeline, kafka):
    topic = f"__tidemark.{kafka.prefix}"
    kafka.create_topic(topic, config={"segment.ms": "7200000"})
    kafka.sink["properties"] = {"transaction.timeout.ms": 3_600_000}
    [fix] = printed_fixes(pipeline)
    assert kafka.config(topic)["cleanup.policy"] == "delete"
    assert "transaction.timeout.ms" in pipeline.refusal()
    kafka.sink["properties"].update(re.findall(r"set (\S+)=(\d+)", fix))
    pipeline.catch_up()
    config = kafka.config(topic)
    assert (config["cleanup.policy"], config["segment.ms"]) == ("compact", "7200000")
