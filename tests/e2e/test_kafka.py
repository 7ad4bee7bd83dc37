"""The Kafka sink: topics, partitions, limits, and a broker that misbehaves."""

import re
import signal
import tomllib

import pytest
from confluent_kafka.admin import NewPartitions

from harness.waiting import free_port, wait_until
from support.api import listen
from support.compare import assert_equal_to_source
from support.kafka import Kafka, parsed, printed_fixes
from support.proxy import PortProxy

pytestmark = pytest.mark.usefixtures("t")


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
    assert kafka.config(kafka.topic())["cleanup.policy"] == "compact"
    assert kafka.config(kafka.topic())["retention.ms"] == "1234567"
    assert kafka.config(kafka.topic("loose"))["cleanup.policy"] == "delete"
    assert [event["new"]["v"] for event in kafka.values("loose")] == list(range(1, 21))

    db.sql("TRUNCATE t")
    pipeline.catch_up()
    truncates = [record for record in kafka.records() if parsed(record.value)["op"] == "truncate"]
    assert [(record.partition, record.key) for record in truncates] == [(p, b"") for p in range(5)]


@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_partitions_first_batch_is_not_lost_when_only_it_is_refused(
    db, pipeline, kafka, exactly_once
):
    """As by a broker that has yet to learn that it leads the partition."""
    kafka.create_topic(kafka.topic(), partitions=1)
    topic, refused = kafka.topic().encode(), []

    def misname_first_batch(data):
        if refused or b"marker" not in data:
            return data
        refused.append(data)
        at = data.rindex(topic, 0, data.index(b"marker"))
        return data[:at] + b"_" + data[at + 1 :]

    port = int(kafka.broker.address.split(":")[1])
    with PortProxy(port) as proxy:
        direct, proxied = (b"127.0.0.1" + number.to_bytes(4) for number in (port, proxy.port))
        proxy.rewrite = lambda data: data.replace(direct, proxied)
        proxy.rewrite_requests = misname_first_batch
        kafka.sink.update(
            url=proxy.in_front_of(kafka.sink["url"]), properties={"batch.num.messages": 1}
        )
        if exactly_once:
            kafka.exactly_once()
        pipeline.catch_up()
        db.sql("INSERT INTO t SELECT g, 'marker' FROM generate_series(1, 9) g")
        pipeline.catch_up()
    assert refused
    assert [event["new"]["id"] for event in kafka.values()] == list(range(1, 10))


def test_a_replication_factor_beyond_the_cluster_is_named(db, pipeline, kafka):
    db.sql("INSERT INTO t VALUES (1)")
    kafka.sink["topics"] = {"replication": 3}
    [fix] = printed_fixes(pipeline)
    assert "lower topics.replication" in fix
    log = pipeline.refusal()
    assert f"cannot create topic {kafka.topic()}" in log
    assert fix in log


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

    kafka.configure(kafka.topic(), {"max.message.bytes": "900000"})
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
        ({"password_command": "echo hunter2"}, "has no use here"),
        (
            {
                "password_command": "true",
                "properties": {"sasl.mechanism": "PLAIN", "sasl.password": "hunter2"},
            },
            "is given beside sasl.password",
        ),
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


@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_lost_topic_is_refilled_with_no_change_dropped_and_no_event_repeated(
    db, pipeline, kafka, exactly_once
):
    db.sql("""CREATE TABLE outbox (id int PRIMARY KEY, aggregateid text, payload text);
              INSERT INTO outbox VALUES (1, 'a', 'kept');
              INSERT INTO t SELECT generate_series(1, 30)""")
    pipeline.config["outbox"] = {"tables": ["outbox"], "topic": kafka.topic("outbox")}
    kafka.sink["topics"] = {"compact": True}
    if exactly_once:
        kafka.exactly_once()
        pipeline.config["state"] = {"store": db.url}
    pipeline.catch_up()

    kafka.delete_topic(kafka.topic())
    db.sql("INSERT INTO t VALUES (99); DELETE FROM t WHERE id = 99")
    api = listen(pipeline)

    def wait_for_refill():
        count = db.value("SELECT count(*) FROM t")
        wait_until(lambda: len(kafka.rows("t")) == count, "the refill")
        api.wait_for_status(lambda status: status["ready"])
        assert_equal_to_source(db, "t", kafka.rows("t"))

    wait_for_refill()
    assert [e["op"] for e in kafka.values() if e and e["op"] != "read"] == ["insert", "delete"]

    # Made again behind its back: first while the table is quiet, and then just before a change.
    for change in ("SELECT", "INSERT INTO t SELECT generate_series(31, 200)"):
        api.process.popen.send_signal(signal.SIGSTOP)
        kafka.delete_topic(kafka.topic())
        kafka.create_topic(kafka.topic(), config={"cleanup.policy": "compact"})
        db.sql(change)
        api.process.popen.send_signal(signal.SIGCONT)
        wait_for_refill()
    api.process.stop()
    before = len(kafka.records())
    pipeline.catch_up()
    assert len(kafka.records()) == before
    assert len(kafka.records("outbox")) == 1


@pytest.mark.parametrize("truncates", ["all_partitions", "skip"])
def test_a_keyless_table_is_loaded_again_if_a_truncate_can_clear_its_other_topics(
    db, pipeline, kafka, truncates
):
    db.sql("""CREATE TABLE loose (v text); ALTER TABLE loose REPLICA IDENTITY FULL;
              INSERT INTO loose VALUES ('a'), ('a'), ('b')""")
    pipeline.source["tables"] = ["loose"]
    kafka.sink.update(topic=kafka.topic("{row.v}"), topics={"partitions": 1}, truncates=truncates)
    pipeline.catch_up()
    kafka.delete_topic(kafka.topic("a"))
    db.sql("INSERT INTO loose VALUES ('a')")
    assert ("only changes will follow" in pipeline.catch_up().log) == (truncates == "skip")
    pipeline.catch_up()
    lost, intact = ([event["op"] for event in kafka.values(route)] for route in "ab")
    if truncates == "skip":
        assert (lost, intact) == (["insert"], ["read"])
    else:
        assert lost == ["insert", "truncate", "read", "read", "read"]
        assert intact == ["read", "truncate", "read"]


def test_without_notes_only_an_empty_compacted_topic_is_refilled(db, pipeline, kafka):
    db.sql(
        "CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)"
    )
    pipeline.source["tables"] = ["t", "u"]
    kafka.sink["topics"] = {"compact": True}
    pipeline.catch_up()
    pipeline.state_file.with_name("notes-out.json").unlink()
    kafka.delete_topic(kafka.topic("u"))
    pipeline.catch_up()
    assert [event["op"] for event in kafka.values() + kafka.values("u")] == ["read", "read"]


def grow(kafka, topic, partitions):
    kafka.broker.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result(30)
    wait_until(lambda: kafka.broker.topics(topic)[topic] == partitions)


def test_deletes_find_their_rows_after_a_compacted_topic_gains_partitions(db, pipeline, kafka):
    db.sql("INSERT INTO t SELECT generate_series(1, 100)")
    kafka.create_topic(kafka.topic(), config={"cleanup.policy": "compact"})
    pipeline.catch_up()
    grow(kafka, kafka.topic(), 7)
    kafka.sink["topics"] = {"key_partitions": {kafka.topic(): 7}}
    for half in (0, 1):
        db.sql(f"DELETE FROM t WHERE id % 2 = {half}")
        assert "keys stay in the first 3" in pipeline.catch_up().log
    assert kafka.rows("t") == []


@pytest.mark.parametrize("table", ["t", "outbox"])
def test_keys_move_to_new_partitions_only_when_the_user_says(db, pipeline, kafka, table):
    if table == "outbox":
        db.sql("CREATE TABLE outbox (id int PRIMARY KEY, aggregateid text, payload text)")
        pipeline.config["outbox"] = {"tables": ["outbox"], "topic": kafka.topic("outbox")}
    kafka.create_topic(kafka.topic(table))
    pipeline.catch_up()

    def write_every_key():
        db.sql(f"DELETE FROM {table}")
        values = "n, n::text, 'x'" if table == "outbox" else "n"
        db.sql(f"INSERT INTO {table} SELECT {values} FROM generate_series(1, 100) n")
        return pipeline.catch_up().log

    def places():
        return {(record.key, record.partition) for record in kafka.records(table)}

    write_every_key()
    before = places()
    assert len(before) == 100
    grow(kafka, kafka.topic(table), 7)
    log = write_every_key()
    assert places() == before

    fix = re.search(r"set (\S+ = 7) in the sink's topics.key_partitions", log)
    kafka.sink["topics"] = {"key_partitions": tomllib.loads(fix[1])}
    assert "keys stay" not in write_every_key()
    after = places()
    assert {partition for _, partition in after} == set(range(7))

    del kafka.sink["topics"]
    assert "keys stay" not in write_every_key()
    grow(kafka, kafka.topic(table), 9)
    assert "keys stay in the first 7" in write_every_key()
    assert places() == after


def test_topics_that_it_may_not_create_are_named_and_waited_for(db, pipeline, kafka):
    kafka.exactly_once().sink["topics"] = {"create": False}
    db.sql("INSERT INTO t VALUES (1)")
    position_fix, table_fix = printed_fixes(pipeline)
    api = listen(pipeline)
    for made, fix in enumerate([position_fix, table_fix]):
        api.wait_for_status(lambda status, fix=fix: fix in str(status["errors"]))
        assert sum(kafka.prefix in topic for topic in kafka.broker.topics()) == made
        kafka.follow(fix)
    kafka.wait_for(1)
    assert printed_fixes(pipeline) == []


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
    pipeline.config["batch"] = {"memory": "16MiB"}
    db.sql("INSERT INTO t VALUES (0)")
    process = pipeline.stream()
    own_broker.send_signal(signal.SIGSTOP)
    db.sql("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 50000) g")
    committed = db.value("SELECT pg_current_wal_flush_lsn() - '0/0'")
    process.wait_for_trouble("waiting for sink out")
    received = process.metrics()['position_bytes position="received"']
    assert received < committed, "the reader took 50 MB from the server with nowhere to put it"
    own_broker.send_signal(signal.SIGCONT)
    db.wait_confirmed()
    assert len(kafka.records()) == 50001
