"""`tidemark import`. test_debezium.py shows that its configs match Debezium's records."""

import json
import subprocess
import tomllib

import pytest

from support.pipeline import BUILD

LEAST = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "topic.prefix": "shop",
}


@pytest.fixture
def run_import(tmp_path):
    def run(*contents, expect=0):
        files = [tmp_path / f"{number}" for number in range(len(contents))]
        for path, content in zip(files, contents, strict=True):
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
        result = subprocess.run(
            [BUILD / "release/tidemark", "import", *files],
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == expect, result.stderr
        return tomllib.loads(result.stdout), result.stderr

    return run


def test_properties_files_of_connector_and_worker(run_import):
    connector = (
        "\ufeff# a comment\r\nname: Shop-1\r\n"
        "connector.class = io.debezium.connector.postgresql.PostgresConnector\r\n"
        "topic.prefix shop\r\nplugin.name=pgoutput\r\ndatabase.password=it's \\\\ \\u00e9 ${x}\r\n"
        "database.user=${env:DB_USER}\r\n"
        "table.include.list=public\\\\.a,\\\r\n    public.b{1\\\\,2}\r\n"
    )
    worker = """bootstrap.servers=SSL://one:9092, two:9092
        key.converter=org.apache.kafka.connect.storage.StringConverter
        value.converter=io.confluent.connect.avro.AvroConverter
        value.converter.schema.registry.url=http://registry:8081
        value.converter.basic.auth.user.info=app:a:b
        producer.sasl.jaas.config=x.PlainLoginModule required username="u" password="p q";"""
    config, log = run_import(worker.encode(), connector.encode())
    assert config["name"] == "shop_1"
    assert config["source"]["url"] == r"user=${DB_USER} password='it\'s \\ é $${x}'"
    assert config["source"]["tables"] == [r"/public\.a/", "/public.b{1,2}/"]
    sink = config["sinks"]["kafka"]
    assert (sink["url"], sink["key_encoding"], sink["encoding"]) == (
        "kafka://one:9092,two:9092",
        "string",
        "avro",
    )
    assert sink["registry"] == {"url": "http://registry:8081", "user": "app", "password": "a:b"}
    assert sink["properties"] == {"sasl.username": "u", "sasl.password": "p q"}
    assert log == ""


def test_every_property_left_behind_is_listed_without_its_value(run_import):
    strangers = {
        "signal.data.collection": "hunter2",
        "snapshot.mode": "hunter2",
        "max.batch.size": 4096,
        "transforms.route.type": "org.example.hunter2",
        "transforms.route.regex": "hunter2",
        "odd\nname": "hunter2",
    }
    masked = {"column.mask.hash.SHA-256.with.salt.hunter2": "public.t.email"}
    config, log = run_import(
        {"name": "shop", "config": LEAST | strangers | masked | {"transforms": "route"}}
    )
    for name in [
        *strangers,
        "bootstrap.servers",
        "plugin.name",
        "key.converter",
        "column.mask.hash",
    ]:
        assert f"not carried over: {name.split()[0]}" in log
    assert "hunter2" not in log
    assert config["sinks"]["kafka"]["shape"] == [{"mask": {"/public.t.email/": "null"}}]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "connector.class is missing"),
        (b'{"config": ', "is not a JSON object"),
        (b"a=\\u12", "malformed"),
        ("a=b".encode("utf-16"), "not UTF-8"),
        (
            LEAST | {"connector.class": "io.debezium.connector.mysql.MySqlConnector"},
            "PostgresConnector",
        ),
        (LEAST | {"column.exclude.list": r"\Qpublic.t.secret\E"}, "only Java reads"),
        (LEAST | {"message.key.columns": "public.t"}, "without a colon"),
    ],
)
def test_bad_input_is_refused(run_import, content, complaint):
    config, log = run_import(content, expect=2)
    assert config == {}
    assert complaint in log


def test_secrets_from_different_files_get_different_variables(run_import):
    jaas = 'x required username="u" password="${file:/kafka.properties:password}";'
    config, _ = run_import(
        LEAST | {"database.password": "${file:/db.properties:password}", "sasl.jaas.config": jaas}
    )
    assert config["source"]["url"] == "password=${DB_PROPERTIES_PASSWORD}"
    assert config["sinks"]["kafka"]["properties"]["sasl.password"] == "${KAFKA_PROPERTIES_PASSWORD}"
