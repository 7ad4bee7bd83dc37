"""Avro through a real registry, read back by Confluent's own deserializer."""

import base64
import json
from decimal import Context, Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from harness.registry import Registry
from support.certificates import self_signed
from support.differential import WORKLOAD
from support.http_server import Answer, HttpServer, forward


@pytest.fixture(scope="session")
def registry(needs_java):
    with Registry() as registry:
        yield registry


@pytest.fixture
def client(registry, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    return SchemaRegistryClient({"url": registry.url})


@pytest.fixture
def avro(kafka, registry, client):
    """Gives a function that reads a table's keys and values."""
    kafka.sink.update(
        format="debezium", encoding="avro", registry={"url": registry.url}, topics={"partitions": 1}
    )
    deserialize = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})

    def read(table="t"):
        return [
            (
                deserialize(record.key, SerializationContext(record.topic, "key")),
                deserialize(record.value, SerializationContext(record.topic, "value")),
            )
            for record in kafka.records(table)
        ]

    return read


def as_in_json(value):
    if isinstance(value, Decimal):
        unscaled = int(value.scaleb(-value.as_tuple().exponent, Context(prec=99)))
        size = (unscaled + (unscaled < 0)).bit_length() // 8 + 1
        value = unscaled.to_bytes(size, signed=True)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        return json.dumps(value) if value - value else pytest.approx(value, rel=1e-7)
    if isinstance(value, dict):
        return {name: as_in_json(member) for name, member in value.items()}
    return [as_in_json(item) for item in value] if isinstance(value, list) else value


def test_every_type_decodes_to_what_the_json_encoding_says(db, pipeline, kafka, avro):
    db.sql((WORKLOAD / "schema.sql").read_text())
    tables = ["numbers", "texts", "times", "ranges", "arrays", "strangers", "defaults", "required"]
    pipeline.source["tables"] = [*tables, '"Odd Schema".*']
    pipeline.config["sinks"]["json"] = {"url": "file:log", "format": "debezium"}
    pipeline.catch_up()
    db.sql("CALL fill(100); DELETE FROM required; INSERT INTO defaults (n, t) VALUES (NULL, NULL)")
    pipeline.catch_up()

    lines = [
        json.loads(line)
        for line in next(pipeline.log_dir.glob("*.jsonl")).read_text().split("\n")[:-1]
    ]
    for table in tables:
        expected = [
            [e["op"], e["before"], e["after"]] for e in lines if e["source"]["table"] == table
        ]
        found = [[e["op"], e["before"], e["after"]] for _, e in avro(table) if e]
        assert expected
        assert as_in_json(found) == expected
    assert avro("required")[-1] == ({"id": 1}, None)
    assert len(kafka.broker.read([f"{kafka.prefix}.Odd_Schema.9_lives__"])) == 1


def test_rows_get_a_new_version_when_the_table_changes(db, t, pipeline, kafka, avro, client):
    kafka.sink["format"] = "row"
    process = pipeline.stream()
    db.sql("INSERT INTO t VALUES (1, 'a')")
    db.wait_confirmed()
    db.sql("ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 'b', 5); DELETE FROM t WHERE id = 1")
    db.wait_confirmed()
    process.stop()
    db.sql("UPDATE t SET n = 6")
    pipeline.catch_up()
    assert avro() == [
        ({"id": 1}, {"id": 1, "v": "a"}),
        ({"id": 2}, {"id": 2, "v": "b", "n": 5}),
        ({"id": 1}, None),
        ({"id": 2}, {"id": 2, "v": "b", "n": 6}),
    ]
    assert len(client.get_versions(f"{kafka.topic()}-value")) == 2
    assert len(client.get_versions(f"{kafka.topic()}-key")) == 1


def test_an_incompatible_schema_stops_and_loses_nothing(db, t, pipeline, kafka, avro, client):
    pipeline.source["on_drift"] = "warn"
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    subject = f"{kafka.topic()}-value"
    client.set_compatibility(subject, "BACKWARD")
    db.sql("ALTER TABLE t ALTER v TYPE bool USING true; INSERT INTO t VALUES (2, false)")
    assert f"the new schema of subject {subject} is incompatible" in pipeline.refusal()
    client.set_compatibility(subject, "NONE")
    pipeline.catch_up()
    assert [value["after"] for _, value in avro()] == [{"id": 1, "v": "a"}, {"id": 2, "v": False}]


def test_schemas_can_be_looked_up_without_registering_them(db, t, pipeline, kafka, avro):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    kafka.sink["registry"]["auto_register"] = False
    db.sql("INSERT INTO t VALUES (2, 'b')")
    pipeline.catch_up()
    db.sql("ALTER TABLE t ADD n int; INSERT INTO t VALUES (3)")
    assert "lacks the schema in use" in pipeline.refusal()
    assert len(avro()) == 2


def test_logins_and_passing_errors(db, t, pipeline, kafka, avro, registry, tmp_path):
    password = "p@ss:w/ord é"
    server, client = self_signed(tmp_path, "server"), self_signed(tmp_path, "client")
    registered = []
    passing = [Answer(404), Answer(422, b'{"error_code":42205}'), Answer(200, b"<html>")]

    def answer(request):
        """The registry's own authentication needs an identity server."""
        if passing and registered:
            return passing.pop()
        expected = "Basic " + base64.b64encode(f"app:{password}".encode()).decode()
        if request.headers["Authorization"] != expected:
            return Answer(401)
        if request.path.endswith("/versions"):
            registered.append(request.path)
        return forward(request, registry.url)

    db.sql("INSERT INTO t VALUES (1, 'a')")
    with HttpServer(answer, server, client) as gate:
        settings = kafka.sink["registry"]
        settings.update(
            url=f"https://app:${{SECRET}}@127.0.0.1:{gate.port}",
            ca_file=str(server.cert),
            cert_file=str(client.cert),
            key_file=str(client.key),
        )
        pipeline.command("check", env={"SECRET": "hunter2"}).wait(3)
        log = pipeline.catch_up(1, env={"SECRET": "hunter2"}).log
        settings.update(url=gate.url, user="app", password_command=f"echo '{password}'")
        pipeline.catch_up()
    assert passing == []
    assert "refused access" in log
    assert "hunter2" not in log
    assert avro()[-1][1]["after"] == {"id": 1, "v": "a"}


def test_each_route_has_subjects_of_its_own(db, t, pipeline, kafka, avro, client):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a')")
    kafka.sink["topic"] = kafka.topic("{row.v}")
    pipeline.catch_up()
    db.sql("UPDATE t SET v = 'b'")
    pipeline.catch_up()
    assert [(key, value and value["op"]) for key, value in avro("a")] == [
        ({"id": 1}, "r"),
        ({"id": 1}, "d"),
        ({"id": 1}, None),
    ]
    assert [(value["op"], value["after"]) for _, value in avro("b")] == [("c", {"id": 1, "v": "b"})]
    subjects = {f"{kafka.topic(route)}-{part}" for route in "ab" for part in ("key", "value")}
    assert subjects <= set(client.get_subjects())
