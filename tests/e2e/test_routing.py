"""{row.COLUMN} in topics and headers, and examples/services."""

import re
from pathlib import Path

import pytest

from harness.waiting import wait_until
from support.api import SocketApi
from support.kafka import latest_by_key, parsed
from support.rabbitmq import new_broker, take_messages
from support.refusals import refusal_of_both
from support.stores import RedisStream

EXAMPLE = Path(__file__).parents[2] / "examples/services"


def routed(pipeline):
    return [(record["topic"], record["value"]["op"]) for record in pipeline.events]


@pytest.fixture
def records(db, t, pipeline):
    pipeline.sink.update(topic="t.{row.v}", contents="records", tombstones=False)


def test_a_row_moves_and_a_truncate_reaches_the_routes_of_earlier_runs(db, pipeline, records):
    db.sql(re.search(r"Fix: (ALTER [^;]+;)", refusal_of_both(pipeline))[1])
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    db.sql("UPDATE t SET v = 'b'; UPDATE t SET id = 2")
    pipeline.catch_up()
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert routed(pipeline) == [
        ("t.a", "read"),
        ("t.a", "delete"),
        ("t.b", "insert"),
        ("t.b", "update"),
        ("t.a", "truncate"),
        ("t.b", "truncate"),
    ]
    assert "b" not in pipeline.events[1]["value"]["old"].values()


@pytest.mark.parametrize("column", ["v", "upper"])
def test_changed_holds_back_no_move(db, pipeline, records, column):
    db.sql("ALTER TABLE t ADD status text, ADD note text, REPLICA IDENTITY FULL")
    upper = {"upper": {"type": "text", "value": "row.v:upper()"}}
    pipeline.sink.update(
        topic=f"{{row.{column}}}", shape=[{"changed": ["status"], "compute": upper}]
    )
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (1, 'A');
              UPDATE t SET note = 'n'; UPDATE t SET v = 'B'; UPDATE t SET id = 2""")
    pipeline.catch_up()
    assert routed(pipeline) == [("A", "insert"), ("A", "delete"), ("B", "insert"), ("B", "update")]


@pytest.mark.parametrize("column", ["v", "upper"])
def test_a_route_reads_neither_a_newcomer_nor_a_missing_column(db, pipeline, records, column):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.sink["topic"] = f"{{row.{column}}}"
    if column == "upper":
        upper = {"type": "text", "value": "(row.v or 'none'):upper()"}
        pipeline.sink["shape"] = [{"compute": {"upper": upper}}]
    pipeline.catch_up()
    db.sql("""ALTER TABLE t RENAME v TO old; ALTER TABLE t ADD v text;
              INSERT INTO t VALUES (1, 'A', 'B')""")
    assert "another column has taken that name" in pipeline.refusal()
    db.sql("ALTER TABLE t DROP old")
    pipeline.catch_up()
    assert routed(pipeline) == [("A", "insert"), ("A", "truncate"), ("B", "read")]

    db.sql("ALTER TABLE t DROP v; INSERT INTO t VALUES (2); ALTER TABLE t ADD v text DEFAULT 'C'")
    assert "because of a migration" in pipeline.refusal()
    pipeline.sink["on_reject"] = "dead_letter"
    pipeline.catch_up()
    assert [sent for sent in routed(pipeline)[3:] if sent[1] != "truncate"] == [("C", "read")] * 2


def test_values_stay_text_and_routes_are_limited(db, pipeline, records):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    values = ["a b", "a_b", "a.b", "a_x20b", "#", "", None, "_xNULL", "é"]
    pipeline.sink.update(max_routes=len(values), headers={"v": "{row.v}"})
    pipeline.catch_up()
    for id, value in enumerate([*values, "one more"]):
        db.sql("INSERT INTO t VALUES (%s, %s)", id, value)
    assert "raise max_routes" in pipeline.refusal()
    pipeline.sink["max_routes"] += 1
    pipeline.catch_up()
    topics = [record["topic"] for record in pipeline.events]
    assert topics[:3] == ["t.a_x20b", "t.a_b", "t.a_x2Eb"]
    assert len(set(topics)) == len(values) + 1
    assert all(re.fullmatch(r"t\.[-\w]+", topic, re.ASCII) for topic in topics)
    assert [record["headers"]["v"] for record in pipeline.events[:-1]] == values


def test_a_hidden_column_cannot_route_and_a_masked_one_routes_as_masked(db, pipeline, records):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'SECRET')")
    pipeline.sink["shape"] = [{"exclude": ["v"]}]
    assert "does not get" in pipeline.refusal(2)
    pipeline.sink["shape"] = [{"mask": {"v": {"constant": "x"}}}]
    pipeline.catch_up()
    assert routed(pipeline) == [("t.x", "read")]


def settle_after(pipeline, verb):
    pipeline.command(verb, "--sink", "out").wait()
    SocketApi(pipeline).wait("lsn=now")


def test_a_change_that_lacks_its_old_route_reaches_no_other(db, pipeline, records):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    pipeline.catch_up()
    for change in ("DELETE FROM t WHERE id = 1", "UPDATE t SET v = 'c'"):
        db.sql(f"""ALTER TABLE t REPLICA IDENTITY DEFAULT; {change};
                   ALTER TABLE t REPLICA IDENTITY FULL""")
    assert "set routes_share_keys = true" in pipeline.refusal()
    pipeline.sink["on_reject"] = "dead_letter"
    process = pipeline.stream()
    SocketApi(pipeline).wait("lsn=now")
    pipeline.command("redrive").popen.wait(60)
    process.stop()
    assert routed(pipeline)[2:] == [("t.c", "read")]

    pipeline.sink["routes_share_keys"] = True
    pipeline.stream()
    settle_after(pipeline, "redrive")
    deletes = [(topic, "delete") for topic in ("t.a", "t.b", "t.c")]
    assert routed(pipeline)[3:] == [*deletes, *deletes, ("t.c", "read")]


@pytest.mark.parametrize("column", ["v", "upper"])
def test_a_row_that_an_expression_fails_on_still_leaves_its_route(db, pipeline, records, column):
    db.sql("""ALTER TABLE t ADD n int DEFAULT 1, REPLICA IDENTITY FULL;
              INSERT INTO t VALUES (1, 'A'), (2, 'C')""")
    rule = {"where": "row.n > 0", "compute": {"upper": {"type": "text", "value": "row.v:upper()"}}}
    pipeline.sink.update(topic=f"{{row.{column}}}", shape=[rule])
    process = pipeline.stream()
    db.sql("UPDATE t SET v = 'B', n = NULL WHERE id = 1")
    process.wait_for_sink_error("n is null")
    settle_after(pipeline, "skip")
    db.sql("UPDATE t SET n = 2 WHERE id = 1")
    SocketApi(pipeline).wait("lsn=now")
    settle_after(pipeline, "redrive")
    assert routed(pipeline)[2:] == [("A", "delete"), ("B", "update"), ("B", "read")]


def test_a_row_that_was_never_sent_is_deleted_from_no_other_route(db, pipeline, records):
    db.sql("ALTER TABLE t ADD n int, REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a', 1)")
    rule = {
        "where": "row.n > 0",
        "compute": {"upper": {"type": "text", "value": "row.v:upper()"}},
    }
    pipeline.sink.update(topic="{row.upper}", shape=[rule], on_reject="dead_letter")
    pipeline.stream()
    db.sql("INSERT INTO t VALUES (2, NULL, 1), (3, 'b', NULL); DELETE FROM t WHERE id > 1")
    SocketApi(pipeline).wait("lsn=now")
    settle_after(pipeline, "redrive")
    assert routed(pipeline) == [("A", "read"), ("B", "delete")]
    assert pipeline.events[1]["value"]["old"] == {"id": 3, "upper": "B"}


@pytest.mark.parametrize("change", ["DELETE FROM t", "UPDATE t SET v = 'b'"])
def test_a_row_leaves_its_route_though_an_edit_fails_on_it(db, pipeline, records, change):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, NULL)")
    route = {"type": "text", "value": "row.v or 'none'"}
    pipeline.sink.update(topic="{row.route}", shape=[{"compute": {"route": route}}])
    pipeline.catch_up()
    route["value"] = "row.v:lower()"
    pipeline.catch_up()
    db.sql(change)
    assert "have it give the old one" in pipeline.refusal()
    route["value"] = "(row.v or 'none'):lower()"
    pipeline.catch_up()
    assert routed(pipeline)[:2] == [("none", "read"), ("none", "delete")]


@pytest.mark.xdist_group("kafka")
def test_a_route_whose_topic_is_deleted_is_refilled(db, t, pipeline, kafka):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    kafka.sink["topic"] = kafka.topic("{row.v}")
    pipeline.catch_up()

    def held(route):
        return [event["key"]["id"] for event in kafka.values(route)]

    kafka.delete_topic(kafka.topic("a"))
    pipeline.stream()
    wait_until(lambda: held("a") == [1], "the refill")
    db.sql("INSERT INTO t VALUES (3, 'c')")
    SocketApi(pipeline).wait("lsn=now")
    # This does not wait to see the topic gone, since the sink may make it again first.
    kafka.broker.admin.delete_topics([kafka.topic("c")])[kafka.topic("c")].result(30)
    wait_until(lambda: [event["op"] for event in kafka.values("c")] == ["read"], "the refill")


def test_each_stream_holds_just_its_own_rows_through_a_kill(request, db, pipeline, workload):
    db.sql("ALTER TABLE accounts REPLICA IDENTITY FULL")
    pipeline.source["tables"] = ["accounts"]
    with RedisStream(request.getfixturevalue) as streams:
        part = {"part": {"type": "integer", "value": "(row.id + row.visits) % 3"}}
        streams.sink.update(topic="part{row.part}", shape=[{"compute": part}])
        with workload.in_background():
            process = pipeline.stream()
            workload.wait_for_more(50)
            process.kill()
        pipeline.catch_up()
        for part in range(3):
            entries = streams.entries(f"part{part}")
            rows = latest_by_key((e.get("key"), parsed(e.get("value"))) for e in entries)
            assert sorted((row["id"],) for row in rows) == db.rows(
                "SELECT id FROM accounts WHERE (id + visits) %% 3 = %s ORDER BY id", part
            )


@pytest.mark.xdist_group("kafka")
def test_the_services_example(db, pipeline, broker):
    db.sql((EXAMPLE / "schema.sql").read_text())
    with new_broker() as rabbit:
        env = {"SHOP_URL": db.url, "KAFKA_BROKERS": broker.address, "RABBITMQ_URL": rabbit.url}
        config = pipeline.directory / "services.toml"
        config.write_text((EXAMPLE / "tidemark.toml").read_text())
        pipeline.spawn("run", "-c", config, env=env).wait_until_streaming()
        db.sql((EXAMPLE / "orders.sql").read_text())
        pipeline.spawn("wait", "-c", config, "--lsn", "now", env=env).wait()
        shipping, mail = (take_messages(rabbit, queue) for queue in ("shipping", "mail"))
    acme = [parsed(record.value) for record in broker.read(["orders.acme"])]
    assert [(event["op"], event["new"]["status"]) for event in acme] == [
        ("insert", "new"),
        ("update", "paid"),
    ]
    assert acme[0]["new"]["payment"] == {"method": "card"}
    assert len(broker.read(["orders.globex"])) == len(broker.read(["events.order"])) == 1
    [parcel] = shipping
    assert (parcel.routing_key, parsed(parcel.body)["new"]) == (
        "orders.eu",
        {"id": 1, "region": "eu", "status": "paid", "total": "120.50", "is_insured": True},
    )
    assert [parsed(message.body) for message in mail] == [{"order": 1, "event": "paid"}]
