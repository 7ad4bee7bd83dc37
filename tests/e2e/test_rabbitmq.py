"""The RabbitMQ sink. The crash suite covers it too."""

import json
import signal

import pytest

from harness.waiting import free_port, wait_until
from support.certificates import issued_to, self_signed
from support.database import lsn_number
from support.kafka import parsed, printed_fixes
from support.pipeline import CRASHED, crash_at
from support.rabbitmq import END, new_broker, take_messages

pytestmark = [pytest.mark.usefixtures("t"), pytest.mark.xdist_group("rabbit")]


def ids(messages):
    return [parsed(message.body)["key"]["id"] for message in messages]


def add_rows(db, first, last):
    db.sql(f"INSERT INTO t SELECT generate_series({first}, {last})")


def test_messages_are_persistent_and_keep_their_ids_through_a_replay(db, pipeline, rabbit):
    rabbit.sink.update(routing_key="{table}.{row.id}", headers={"v": "is {row.v}"})
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'é'); UPDATE t SET id = 2, v = NULL; TRUNCATE t")
    pipeline.catch_up(CRASHED, env=crash_at("after-send"))
    pipeline.catch_up()
    messages = rabbit.messages()
    first, again = messages[:5], messages[5:]
    assert [(m.routing_key, parsed(m.body)["op"]) for m in first] == [
        ("t.1", "insert"),
        ("t.1", "delete"),
        ("t.2", "insert"),
        ("t.1", "truncate"),
        ("t.2", "truncate"),
    ]
    assert [m.properties.message_id for m in first] == [m.properties.message_id for m in again]
    assert len({m.properties.message_id for m in first}) == 5
    assert {(m.properties.delivery_mode, m.properties.content_type) for m in first} == {
        (2, "application/json")
    }
    assert first[0].properties.headers == {"key": '{"id":1}', "v": "is é"}
    assert first[2].properties.headers == {"key": '{"id":2}', "v": None}


def test_each_type_of_queue_gets_each_format_and_the_outbox(db, pipeline, rabbit):
    db.sql("""CREATE TABLE outbox (id text PRIMARY KEY, aggregate_type text, aggregate_id text,
                                   payload bytea)""")
    pipeline.config["outbox"] = {"tables": ["outbox"], "topic": "events.{aggregate_type}"}
    queues = {rabbit.name + kind: {"type": kind} for kind in ("classic", "quorum", "stream")}
    queues[rabbit.name] = {"bindings": ["events.*"]}
    rabbit.sink.update(queues=queues, format="debezium", tombstones=True)
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (1); DELETE FROM t;
              INSERT INTO outbox VALUES ('e1', 'order', '7', '\\x00ff')""")
    pipeline.catch_up()
    [event] = rabbit.messages()
    assert (event.routing_key, event.properties.message_id, event.body) == (
        "events.order",
        "e1",
        b"\0\xff",
    )
    for kind in ("classic", "quorum"):
        insert, delete, tombstone, _ = take_messages(rabbit.server, rabbit.name + kind)
        assert [parsed(insert.body)["op"], parsed(delete.body)["op"]] == ["c", "d"]
        assert tombstone.body == b""
    with rabbit.server.connect() as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=10)
        stream = channel.consume(rabbit.name + "stream", arguments={"x-stream-offset": "first"})
        assert [next(stream)[2] for _ in range(4)][-1] == b"\0\xff"


def test_a_message_that_no_queue_took_is_not_confirmed(db, pipeline, rabbit):
    rabbit.sink["queues"][rabbit.name]["bindings"] = ["t.1", "t.3"]
    rabbit.sink["routing_key"] = "t.{row.id}"
    process = pipeline.stream()
    add_rows(db, 1, 3)
    committed = lsn_number(db.wal_end())
    process.wait_for_trouble("no queue is bound to routing key t.2")
    assert db.confirmed() < committed
    with rabbit.server.connect() as connection:
        connection.channel().queue_bind(rabbit.name, rabbit.name, "t.2")
    db.wait_confirmed()
    process.stop()
    rabbit.sink.update(on_reject="dead_letter", dead_letter_file="dead.jsonl")
    add_rows(db, 4, 4)
    pipeline.catch_up()
    assert sorted(ids(rabbit.messages())) == [1, 2, 3]
    letter = json.loads((pipeline.directory / "dead.jsonl").read_text())
    assert letter["event"]["key"] == {"id": 4}


def test_a_redrive_sends_a_delete_to_its_own_route_alone(db, pipeline, rabbit):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    rabbit.sink.update(routing_key="{row.v}", on_reject="dead_letter")
    pipeline.catch_up()
    rabbit.sink["queues"][rabbit.name]["bindings"] = ["b"]
    with rabbit.server.connect() as connection:
        channel = connection.channel()
        channel.queue_unbind(rabbit.name, rabbit.name, "#")
        db.sql("DELETE FROM t WHERE id = 1")
        pipeline.stream()
        db.wait_confirmed()
        channel.queue_bind(rabbit.name, rabbit.name, "a")
    pipeline.command("redrive").wait()
    assert [(m.routing_key, parsed(m.body)["op"]) for m in rabbit.messages()[2:]] == [
        ("a", "delete")
    ]


def test_a_full_queue_is_waited_for_and_each_row_stays_in_order(db, pipeline, rabbit):
    rabbit.sink["strict_order"] = "key"
    pipeline.config["retry"] = {"initial_backoff": "1ms", "max_backoff": "5ms"}
    with rabbit.server.connect() as connection:
        channel = connection.channel()
        limit = {"x-max-length": 20, "x-overflow": "reject-publish"}
        channel.queue_declare(rabbit.name, durable=True, arguments=limit)
        process = pipeline.stream()
        add_rows(db, 1, 50)
        db.sql("; ".join(f"UPDATE t SET v = '{n}'" for n in range(3)))
        process.wait_for_trouble("has refused the row")
        events = []

        def has_all():
            method, _, body = channel.basic_get(rabbit.name, auto_ack=True)
            events.extend([parsed(body)] if method else [])
            return len(events) == 200

        while not has_all():
            assert process.running
    for id in range(1, 51):
        assert [e["new"]["v"] for e in events if e["key"]["id"] == id] == [None, "0", "1", "2"]


def test_nothing_of_a_routing_key_passes_a_message_that_is_refused(db, pipeline, rabbit):
    """The queue has room for the small messages, and at first none for the large one."""
    with rabbit.server.connect() as connection:
        channel = connection.channel()
        limit = {"x-max-length-bytes": 5000, "x-overflow": "reject-publish"}
        channel.queue_declare(rabbit.name, durable=True, arguments=limit)
        channel.basic_publish("", rabbit.name, END.ljust(3000))
        process = pipeline.stream()
        db.sql("INSERT INTO t VALUES (1, ''), (2, repeat('x', 3000)), (3, ''), (4, '')")
        process.wait_for_trouble("has refused the row")
        channel.basic_get(rabbit.name, auto_ack=True)
        db.wait_confirmed()
    assert ids(rabbit.messages()) == [1, 2, 3, 4]


def test_an_oversized_message_is_one_bad_row(db, pipeline, rabbit):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, repeat('x', 900000)), (2, repeat('x', 2000000)), (3, '')")
    log = pipeline.refusal()
    assert "refuses the row of public.t with id = 2" in log
    assert "max_message_size" in log
    rabbit.sink["on_reject"] = "dead_letter"
    pipeline.catch_up()
    assert [event["key"]["id"] for event in rabbit.events()] == [1, 3]


def test_heartbeats_keep_an_idle_connection_and_end_a_silent_one(db, pipeline, rabbit):
    rabbit.sink["heartbeat"] = "1s"
    process = pipeline.stream()
    with rabbit.server.connect() as connection:
        connection.sleep(4)
    add_rows(db, 1, 1)
    db.wait_confirmed()
    assert "retrying" not in process.log
    rabbit.server.send_signal(signal.SIGSTOP)
    try:
        process.wait_for_trouble("no heartbeat from")
    finally:
        rabbit.server.send_signal(signal.SIGCONT)
    add_rows(db, 2, 2)
    db.wait_confirmed()
    assert ids(rabbit.messages()) == [1, 2]


def test_a_broker_under_an_alarm_is_waited_for(db, pipeline, rabbit):
    rabbit.sink.update(timeout="2s", heartbeat="1s")
    process = pipeline.stream()
    rabbit.server.control("set_vm_memory_high_watermark", "0")
    try:
        db.sql("INSERT INTO t SELECT g, repeat('x', 10000) FROM generate_series(1, 1000) g")
        process.wait_for_trouble("low on memory")
    finally:
        rabbit.server.control("set_vm_memory_high_watermark", "0.6")
    db.wait_confirmed()
    assert ids(rabbit.messages()) == list(range(1, 1001))


def test_logins_permissions_and_tls(db, pipeline, tmp_path):
    server, authority = self_signed(tmp_path), self_signed(tmp_path, "clients-")
    client = issued_to("writer", authority)
    port = free_port()
    settings = {
        "listeners.ssl.1": f"127.0.0.1:{port}",
        "ssl_options.certfile": server.cert,
        "ssl_options.keyfile": server.key,
        "ssl_options.cacertfile": authority.cert,
        "ssl_options.verify": "verify_peer",
        "ssl_options.fail_if_no_peer_cert": "false",
        "ssl_cert_login_from": "common_name",
        "auth_mechanisms.1": "PLAIN",
        "auth_mechanisms.2": "EXTERNAL",
    }
    users = {"writer": ("", r"amq\.topic", ""), "reader": ("", "", ".*")}
    with new_broker(settings, users) as broker:
        with broker.connect() as connection:
            connection.channel().queue_declare("q", durable=True)
            connection.channel().queue_bind("q", "amq.topic", "#")
        add_rows(db, 1, 1)
        url = f"amqps://writer@127.0.0.1:{port}"
        right = {"url": url, "password_command": "echo writer", "ca_file": str(server.cert)}
        for wrong, words in [
            ({"ca_file": str(authority.cert)}, "ca_file"),
            ({"password_command": "echo hunter2"}, "correct the user and password"),
            ({"url": url + "/other"}, "virtual host"),
            ({"url": url.replace(str(port), str(broker.port))}, ""),
            ({"user": "reader", "password_command": "echo reader"}, "set_permissions"),
        ]:
            pipeline.config["sinks"]["out"] = right | wrong
            [fix] = printed_fixes(pipeline)
            assert words in fix
        pipeline.config["sinks"]["out"] = right
        assert printed_fixes(pipeline) == []
        pipeline.catch_up()
        assert ids(wait_until(lambda: take_messages(broker, "q"))) == [1]

        # The certificate's common name is the user.
        pipeline.config["sinks"]["out"] = {
            "url": url.replace("writer@", ""),
            "ca_file": str(server.cert),
            "cert_file": str(client.cert),
            "key_file": str(client.key),
        }
        add_rows(db, 2, 2)
        pipeline.catch_up()
        assert ids(take_messages(broker, "q")) == [2]
    assert not any("hunter2" in process.log for process in pipeline.processes)
