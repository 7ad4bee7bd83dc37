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
        "transforms.route.type": "org.apache.kafka.connect.transforms.TimestampRouter",
        "transforms.route.topic.format": "hunter2",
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
        (b"```json\n{}\n```", "0:2: JSON starts here"),
        (b'connector.class="io.PostgresConnector"', "has quotes"),
        (b'{"config": ', "is not a JSON object"),
        (b'// note\n{\n"database.password": "hunter2",\n\n}', "0:3: this is not a JSON object"),
        (b'{\n"a": "b"\n"database.password": "hunter2"}', "0:3:"),
        pytest.param(b'{"config":' * 100_000, "nested more than 64", id="deep"),
        (LEAST | {"column.exclude.list": ["public.t.v"]}, "is a list"),
        (b"a=b\\\nc\nd=\\u12", "0:3 is not UTF-8, or has a malformed"),
        ("a=b".encode("utf-16"), "not UTF-8"),
        (
            LEAST | {"connector.class": "io.debezium.connector.oracle.OracleConnector"},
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
    assert "hunter2" not in log


def test_secrets_from_different_files_get_different_variables(run_import):
    jaas = 'x required username="u" password="${file:/kafka.properties:password}";'
    config, _ = run_import(
        LEAST | {"database.password": "${file:/db.properties:password}", "sasl.jaas.config": jaas}
    )
    assert config["source"]["url"] == "password=${DB_PROPERTIES_PASSWORD}"
    assert config["sinks"]["kafka"]["properties"]["sasl.password"] == "${KAFKA_PROPERTIES_PASSWORD}"


def test_json_may_have_comments(run_import):
    text = json.dumps(LEAST | {"database.password": "a//b#c/*"})
    config, _ = run_import(f"# it's \"ours\n/* and\nso */ {text} // on".encode())
    assert config["source"]["url"] == "password=a//b#c/*"


def chain(*transforms):
    """Each is a class, of Kafka's unless it has a package, and its options."""
    properties = {"transforms": ",".join(f"t{n}" for n in range(len(transforms)))}
    for n, (kind, options) in enumerate(transforms):
        full = kind if "." in kind else f"org.apache.kafka.connect.transforms.{kind}"
        for key, value in (options | {"type": full}).items():
            properties[f"transforms.t{n}.{key}"] = value
    return properties


def topics(name, pattern):
    kind = "org.apache.kafka.connect.transforms.predicates.TopicNameMatches"
    return {f"predicates.{name}.type": kind, f"predicates.{name}.pattern": pattern}


UNWRAP = ("io.debezium.transforms.ExtractNewRecordState", {})
MASK = ("MaskField$Value", {"fields": "ssn"})
GUARDED = ("MaskField$Value", {"fields": "ssn", "predicate": "p"})


def test_what_transforms_hide_stays_hidden(db, pipeline, run_import):
    db.sql("""
        CREATE TABLE users (id int PRIMARY KEY, ssn text, "Card" text, pin int, note text);
        CREATE TABLE "a b" (id int PRIMARY KEY, note text, "NOTE" text, more text, ssn text);
        INSERT INTO users VALUES (1, 'SECRET', 'SECRET', 1234, 'SECRET');
        INSERT INTO "a b" VALUES (2, 'shown', 'SECRET', 'SECRET', 'SECRET')""")
    config, _ = run_import(
        LEAST
        | topics("users", r"shop\.public\.none|.*\.public\.users")
        | topics("odd", r"^shop.public.a_b$")
        | chain(
            UNWRAP,
            ("MaskField$Value", {"fields": "ssn", "replacement": "***", "predicate": "users"}),
            ("MaskField$Value", {"fields": "pin, pin"}),
            ("ReplaceField$Value", {"blacklist": "Card"}),
            ("ReplaceField$Value", {"exclude": "note", "predicate": "users"}),
            ("ReplaceField$Value", {"whitelist": "id,note,ssn", "predicate": "odd"}),
            ("ReplaceField$Value", {"exclude": "ssn", "predicate": "users", "negate": True}),
        )
    )
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = config["sinks"]["kafka"]["shape"]
    pipeline.catch_up()
    assert sorted((row for _, row in pipeline.summary()), key=lambda row: row["id"]) == [
        {"id": 1, "ssn": "***", "pin": 0},
        {"id": 2, "note": "shown"},
    ]


def test_what_may_hide_and_has_no_equivalent_fails(run_import):
    router = ("RegexRouter", {"regex": ".*", "replacement": "all"})
    outbox = "io.debezium.transforms.outbox.EventRouter"
    for properties, blamed in [
        (chain(("org.example.Encrypt", {"key": "hunter2"})), "transforms.t0"),
        (chain(("io.debezium.transforms.Filter", {"condition": "hunter2"})), "transforms.t0"),
        (chain(("Filter", {"predicate": "p"})), "transforms.t0"),
        (chain(("MaskField$Key", {"fields": "id"})), "transforms.t0"),
        (chain(("ExtractField$Value", {"field": "source"})), "transforms.t0"),
        (chain(UNWRAP, ("ValueToKey", {"fields": "ssn"}), MASK), "transforms.t2"),
        (chain(("ReplaceField$Key", {"exclude": "id"})), "transforms.t0"),
        (chain(("ReplaceField$Value", {"exclude": "before"})), "transforms.t0.exclude"),
        (chain(("MaskField$Value", {"fields": "after.ssn"})), "transforms.t0.fields"),
        (chain(("Flatten$Value", {}), MASK), "transforms.t1.fields"),
        (chain(UNWRAP, ("ReplaceField$Value", {"renames": "a:ssn"}), MASK), "transforms.t2.fields"),
        (chain((outbox, {}), MASK), "transforms.t1"),
        (chain((outbox, {"predicate": "p"})), "transforms.t0.predicate"),
        (chain(UNWRAP, GUARDED) | topics("p", ".*shop.*"), "transforms.t1.predicate"),
        (chain(router, GUARDED) | topics("p", "shop.all"), "transforms.t1.predicate"),
        (chain(("ValueToKey", {})) | {"column.exclude.list": ".*id"}, "transforms.t0"),
        ({"column.exclude.list": "${file:/hidden:columns}"}, "column.exclude.list"),
        ({"column.exclude.list": "public.t.a{1,2}"}, "column.exclude.list"),
        ({"snapshot.include.collection.list": "public.t"}, "snapshot.include.collection.list"),
        ({"value.converter": "org.example.Encrypting"}, "value.converter"),
    ]:
        config, log = run_import(LEAST | properties, expect=2)
        assert config == {}
        assert f"{blamed} " in log
        assert "hunter2" not in log


def test_an_old_whitelist_adds_nothing_to_an_include_list(run_import):
    config, log = run_import(LEAST | {"table.include.list": "a.a", "table.whitelist": "a.b"})
    assert config["source"]["tables"] == ["/a.a/"]
    assert "table.whitelist" in log


def test_debezium_servers_properties(run_import):
    text = """debezium.source.connector.class=io.debezium.connector.postgresql.PostgresConnector
        debezium.source.topic.prefix=shop
        debezium.source.plugin.name=pgoutput
        debezium.source.slot.failover=true
        debezium.source.database.password=${DB_PASSWORD:}
        debezium.source.column.exclude.list=public.t.a
        %prod.debezium.source.column.exclude.list=public.t.b
        debezium.format.schemas.enable=false
        debezium.sink.type=rabbitmq
        debezium.sink.rabbitmq.connection.host=mq
        debezium.sink.rabbitmq.exchange=changes
        quarkus.log.level=INFO"""
    config, log = run_import(text.encode())
    assert (config["source"]["url"], config["source"]["failover"]) == (
        "password=${DB_PASSWORD}",
        True,
    )
    sink = config["sinks"]["rabbitmq"]
    assert (sink["url"], sink["exchange"], sink["encoding"]) == (
        "amqp://mq:5672/%2F",
        "changes",
        "json",
    )
    assert sink["shape"][0]["exclude"] == ["/public.t.b/"]
    assert log == ""
    _, log = run_import(text.replace("type=rabbitmq", "type=kinesis").encode(), expect=2)
    assert "has no sink for" in log
    staged = text.replace("%prod", "%staging")
    assert "quarkus.profile" in run_import(staged.encode(), expect=2)[1]
    assert run_import(f"quarkus.profile=staging\n{staged}".encode())[0] == config


SERVERS_LEAST = "".join(f"debezium.source.{name}={value}\n" for name, value in LEAST.items())


def test_debezium_servers_values_are_read_as_quarkus_reads_them(run_import):
    lines = r"""debezium.source.database.password=a$$b\\$c$d$$$e
        debezium.source.database.user=${db.user:${USER:me}}-${role}
        role=${debezium.source.topic.prefix}
        %prod.debezium.source.column.exclude.list=public.t.a
        DEBEZIUM_SOURCE_COLUMN_EXCLUDE_LIST=public.t.b"""
    config, _ = run_import((SERVERS_LEAST + lines).encode())
    assert config["source"]["url"] == "user=${DB_USER}-shop password=a$b$c$d$$e"
    assert config["sinks"]["kafka"]["shape"][0]["exclude"] == ["/public.t.b/"]
    assert "circle" in run_import((SERVERS_LEAST + "a=${b}\nb=${a}").encode(), expect=2)[1]
    assert "in one file" in run_import(SERVERS_LEAST.encode(), lines.encode(), expect=2)[1]


def test_debezium_servers_formats_share_their_options(run_import):
    lines = """debezium.source.converter.schemas.enable=false
        debezium.format.key=jsonbytearray
        debezium.format.value=avro
        debezium.format.schema.registry.url=http://registry:8081"""
    sink = run_import((SERVERS_LEAST + lines).encode())[0]["sinks"]["kafka"]
    assert (sink["key_encoding"], sink["encoding"]) == ("json", "avro")
    assert sink["debezium"]["header_encoding"] == "json"
    assert sink["registry"] == {"url": "http://registry:8081"}
