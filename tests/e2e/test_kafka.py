"""The Kafka sink: topics, partitions, limits, security, and a broker that misbehaves."""

import signal

import pytest
from confluent_kafka.admin import ConfigResource

from harness.kafka import Broker
from harness.waiting import free_port, wait_until
from support.certificates import self_signed
from support.kafka import Kafka, parsed

pytestmark = pytest.mark.usefixtures("t")


def topic_config(kafka, table="t"):
    [answer] = kafka.broker.admin.describe_configs(
        [ConfigResource("topic", kafka.topic(table))]
    ).values()
    return {name: entry.value for name, entry in answer.result(30).items()}


def test_topics_are_created_as_asked_and_only_keyed_ones_are_compacted(db, pipeline, kafka):
    db.sql("""CREATE TABLE loose (v int); ALTER TABLE loose REPLICA IDENTITY FULL;
              INSERT INTO t VALUES (1); INSERT INTO loose SELECT generate_series(1, 20)""")
    pipeline.source["tables"] = ["t", "loose"]
    kafka.sink["topics"] = {
        "partitions": 5,
        "replication": 1,
        "compact": True,
        "config": {"retention.ms": 1234567},
    }
    pipeline.catch_up()
    assert kafka.broker.topics(kafka.prefix) == {kafka.topic(): 5, kafka.topic("loose"): 5}
    assert topic_config(kafka)["cleanup.policy"] == "compact"
    assert topic_config(kafka)["retention.ms"] == "1234567"
    assert topic_config(kafka, "loose")["cleanup.policy"] == "delete"
    assert [event["new"]["v"] for event in kafka.values("loose")] == list(range(1, 21))

    db.sql("TRUNCATE t")
    pipeline.catch_up()
    truncates = [record for record in kafka.records() if parsed(record.value)["op"] == "truncate"]
    assert [(record.partition, record.key) for record in truncates] == [(p, b"") for p in range(5)]


def test_a_replication_factor_beyond_the_cluster_is_named(db, pipeline, kafka):
    db.sql("INSERT INTO t VALUES (1)")
    kafka.sink["topics"] = {"replication": 3}
    assert f"cannot create topic {kafka.topic()}" in pipeline.refusal()


def test_templates_name_topics_and_odd_names_become_legal_ones(db, pipeline, kafka):
    db.sql("""CREATE TABLE "a/b {é}" (id int PRIMARY KEY); INSERT INTO "a/b {é}" VALUES (1);
              INSERT INTO t VALUES (1)""")
    pipeline.source["tables"] = ["*"]
    kafka.sink.update(topic="{prefix}-{database}-{table}", rename={"t": "things"})
    pipeline.catch_up()
    start = f"{kafka.prefix}-{db.name}-"
    assert set(kafka.broker.topics(kafka.prefix)) == {start + "things", start + "a_b____"}

    db.sql(
        'CREATE TABLE "a:b {e}" (id int PRIMARY KEY); CREATE TABLE "a b {e}" (LIKE t INCLUDING ALL)'
    )
    assert "duplicate destination" in pipeline.refusal(2)


def test_a_delete_and_a_key_change_leave_tombstones(db, pipeline, kafka):
    kafka.sink["topics"] = {"partitions": 1}
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1); UPDATE t SET id = 2; DELETE FROM t")
    pipeline.catch_up()
    seen = [(record.key, record.value and parsed(record.value)["op"]) for record in kafka.records()]
    one, two = b'{"id":1}', b'{"id":2}'
    assert seen == [(one, "insert"), (one, None), (two, "update"), (two, "delete"), (two, None)]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_record_too_large_is_named_and_waits_for_a_higher_limit(db, pipeline, kafka, compression):
    kafka.sink.update(
        topics={"config": {"max.message.bytes": 50_000}},
        properties={"compression.type": compression},
    )
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (1, 'small');
              INSERT INTO t
              SELECT 77, string_agg(md5(g::text), '') FROM generate_series(1, 9000) g""")
    log = pipeline.refusal()
    assert "the row of public.t with id = 77" in log
    assert "raise max.message.bytes" in log

    raised = ConfigResource("topic", kafka.topic(), set_config={"max.message.bytes": "900000"})
    with pytest.warns(DeprecationWarning, match="alter_configs"):
        kafka.broker.admin.alter_configs([raised])[raised].result(30)
    wait_until(lambda: topic_config(kafka)["max.message.bytes"] == "900000")
    pipeline.catch_up()
    assert {event["key"]["id"] for event in kafka.values()} == {1, 77}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"properties": {"acks": 1}}, "would let changes be lost"),
        ({"properties": {"enable.idempotence": False}}, "would let changes be lost"),
        ({"properties": {"max.request.size": 1}}, "is not a property of librdkafka"),
        ({"properties": {"linger.ms": "hunter2"}}, "has a value that is refused"),
        ({"url": "kafka://user:hunter2@127.0.0.1:1"}, "is not a list of brokers"),
        ({"topic": "{tabel}"}, "tabel"),
        ({"topic": "all", "topics": {"compact": True}}, "keys of several tables meet"),
        ({"format": "debezium", "encoding": "avro"}, "has no registry"),
        ({"encoding": "avro"}, "does not apply to this format"),
    ],
)
def test_bad_settings_are_refused_without_repeating_them(pipeline, settings, complaint):
    pipeline.sink.update({"url": f"kafka://127.0.0.1:{free_port()}"} | settings)
    log = pipeline.refusal(2)
    assert complaint in log
    assert "hunter2" not in log


def test_tls_and_sasl(db, pipeline, needs_java, tmp_path):
    certificate, key = self_signed(tmp_path)
    both = tmp_path / "both.pem"
    both.write_text(key.read_text() + certificate.read_text())
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="hunter2";'
        ),
    }
    db.sql("INSERT INTO t VALUES (1)")
    with Broker(settings, secure=True) as broker:
        kafka = Kafka(pipeline, broker).exactly_once()
        properties = {
            "security.protocol": "sasl_ssl",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "app",
            "sasl.password": "hunter3",
        }
        kafka.sink.update(url=f"kafka://{broker.secure_address}", properties=properties)
        assert "ssl.ca.location" in pipeline.refusal()
        properties["ssl.ca.location"] = str(certificate)
        assert "correct sasl.mechanism" in pipeline.refusal()
        properties["sasl.password"] = "hunter2"
        pipeline.catch_up()
        assert len(kafka.records()) == 1
    assert not any("hunter" in process.log for process in pipeline.processes)


@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_broker_killed_and_paused_loses_nothing(db, pipeline, workload, own_broker, exactly_once):
    kafka = Kafka(pipeline, own_broker)
    if exactly_once:
        kafka.exactly_once()
    process = pipeline.stream()
    with workload.in_background():
        workload.wait_for_more(30)
        own_broker.kill()
        workload.wait_for_more(30)
        own_broker.start()
        db.wait_confirmed()

        own_broker.send_signal(signal.SIGSTOP)
        workload.wait_for_more(2)
        undelivered = db.wal_end()
        workload.wait_for_more(100)
        assert db.value(
            "SELECT %s::pg_lsn >= %s::pg_lsn", undelivered, db.slot("confirmed_flush_lsn::text")
        )
        if exactly_once:
            process.kill()
            process = pipeline.start()
        own_broker.send_signal(signal.SIGCONT)
        workload.wait_for_more(10)
    db.wait_confirmed()
    process.stop()
    workload.assert_copied_to(kafka)


def test_memory_stays_bounded_while_the_broker_is_paused(db, pipeline, own_broker):
    kafka = Kafka(pipeline, own_broker)
    db.sql("INSERT INTO t VALUES (0)")
    process = pipeline.stream()
    own_broker.send_signal(signal.SIGSTOP)
    db.sql("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 50000) g")
    process.wait_for_log("waiting for sink out")
    sent = db.value(
        "SELECT sent_lsn < pg_current_wal_flush_lsn() OR state = 'catchup' FROM pg_stat_replication"
    )
    assert sent, "the reader took 50 MB from the server with nowhere to put it"
    own_broker.send_signal(signal.SIGCONT)
    db.wait_confirmed()
    assert len(kafka.records()) == 50001
