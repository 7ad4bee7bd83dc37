"""Tidemark beside real Debezium, each from the same connector config."""

import threading
import uuid

import pytest

from harness.debezium import JSON_CONVERTER, STRING_CONVERTER, Connect, connector
from harness.waiting import wait_until
from support.differential import (
    CHANGES,
    WORKLOAD,
    assert_identical,
    import_connector,
    run_side_by_side,
)
from support.kafka import parsed

pytestmark = pytest.mark.xdist_group("debezium")

BARE = {"key.converter.schemas.enable": False, "value.converter.schemas.enable": False}
UNWRAP = {
    "transforms": "unwrap",
    "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
}
OUTBOX = {
    "table.include.list": r"public\.outbox,public.zend",
    "message.prefix.exclude.list": ".*",
    "transforms": "outbox",
    "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    "transforms.outbox.route.topic.replacement": "{name}.events.${routedByValue}",
    "transforms.outbox.predicate": "outbox",
    "predicates": "outbox",
    "predicates.outbox.type": "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
    "predicates.outbox.pattern": r"{name}\.public\.outbox",
}
# Where docs/reference/debezium.md lists Debezium's own output as wrong, the two are not compared.
KNOWN_FAULTS = r"public\.texts\.n,public\.strangers\.bx"
VALUE_TABLES = r"public\.(numbers|texts|times|arrays|strangers|defaults|required|zend)"

CONNECTORS = {
    "defaults": {},
    "everything": BARE
    | {
        "provide.transaction.metadata": True,
        "skipped.operations": "none",
        "include.unknown.datatypes": True,
        "value.converter.replace.null.with.default": False,
        "unavailable.value.placeholder": "(unchanged)",
    },
    "strings": {
        "decimal.handling.mode": "string",
        "time.precision.mode": "isostring",
        "binary.handling.mode": "hex",
        "interval.handling.mode": "string",
        "hstore.handling.mode": "map",
        "schema.name.adjustment.mode": "avro",
        "field.name.adjustment.mode": "avro_unicode",
        "tombstones.on.delete": False,
        "extended.headers.enabled": False,
    },
    "doubles": {
        "table.include.list": VALUE_TABLES,
        "decimal.handling.mode": "double",
        "time.precision.mode": "connect",
        "binary.handling.mode": "base64",
    },
    "micros": {
        "table.include.list": VALUE_TABLES,
        "time.precision.mode": "adaptive_time_microseconds",
        "binary.handling.mode": "base64-url-safe",
    },
    "all_micros": {
        "table.include.list": r"public\.(times|zend)",
        "time.precision.mode": "microseconds",
    },
    "nanos": {"table.include.list": r"public\.(times|zend)", "time.precision.mode": "nanoseconds"},
    "lists": BARE
    | {
        "schema.include.list": "public",
        "table.exclude.list": r"public\.(numbers|texts|times|arrays|ranges),PUBLIC.TOASTED",
        "column.exclude.list": r"public\.by_default\.v,.*\.more",
        "column.mask.with.3.chars": r"public\.by_full\.secret",
        "message.key.columns": "public.by_full:v,id;public.keyless:n",
        "message.prefix.include.list": "aud.*",
        "key.converter": STRING_CONVERTER,
    },
    "unwrap": UNWRAP | {"message.prefix.exclude.list": ".*"},
    "rewrite": UNWRAP
    | BARE
    | {
        "table.include.list": r"public\.(by_.*|zend)",
        "transforms.unwrap.delete.tombstone.handling.mode": "rewrite-with-tombstone",
        "transforms.unwrap.add.fields": "op,table:from,source.db,lsn,ts_ms",
    },
    "bare_unwrap": UNWRAP | BARE | {"table.include.list": r"public\.(by_default|zend)"},
    "true_tombstones": UNWRAP
    | {
        "table.include.list": r"public\.(by_default|zend)",
        "transforms.unwrap.delete.tombstone.handling.mode": "delete-to-tombstone",
    },
    "outbox": OUTBOX,
    "bare_outbox": OUTBOX | BARE,
    "raw_outbox": OUTBOX
    | {
        "key.converter": STRING_CONVERTER,
        "transforms.outbox.table.fields.additional.placement": "type:header:eventType",
        "transforms.outbox.route.tombstone.on.empty.payload": True,
        "value.converter.schemas.enable": False,
    },
}


def chain(tables, *transforms):
    """Each is a class, of Kafka's unless it has a package, and its options."""
    properties = {
        "table.include.list": rf"public\.({tables}|zend)",
        "message.prefix.exclude.list": ".*",
        "transforms": ",".join(f"t{n}" for n in range(len(transforms))),
        "predicates": "rows",
        "predicates.rows.type": OUTBOX["predicates.outbox.type"],
        "predicates.rows.pattern": r"{name}\.public\.by_.*",
    }
    for n, (kind, options) in enumerate(transforms):
        full = kind if "." in kind else f"org.apache.kafka.connect.transforms.{kind}"
        properties |= {f"transforms.t{n}.{k}": v for k, v in (options | {"type": full}).items()}
    return properties


def unwrap(deletes, **options):
    return UNWRAP["transforms.unwrap.type"], {"delete.tombstone.handling.mode": deletes, **options}


JSON_HEADERS = {"header.converter": JSON_CONVERTER}
ROWS = {"predicate": "rows"}
LOGICAL = "io.debezium.transforms.ByLogicalTableRouter"
SHARDS = {"topic.regex": r"(.*)\.public\.by_(default|unique)", "topic.replacement": "$1.all"}
CONNECTORS |= {
    "routers": chain(
        "by_.*",
        ("InsertField$Value", {"topic.field": "was", "static.field": "at!", "static.value": "{x}"}),
        ("RegexRouter", {"regex": r"(.*)\.public\.(?<t>by_f.*)", "replacement": "$1.${t}"}),
        ("RegexRouter", {"regex": "(.*)", "replacement": "$1.x"} | ROWS),
        ("InsertField$Key", {"topic.field": "now", "partition.field": "p", "timestamp.field": "t"}),
    ),
    "logical": chain("by_.*", (LOGICAL, SHARDS)),
    "logical_rows": chain(
        "by_.*",
        unwrap("delete-to-tombstone", **{"add.headers": "op,table:from,source.db,xmin"}),
        (
            LOGICAL,
            SHARDS
            | {
                "key.field.name": "shard",
                "key.field.regex": ".*by_(.*)",
                "key.field.replacement": "$1",
            },
        ),
    ),
    "fields": chain(
        "by_default|by_full|keyless",
        unwrap("drop"),
        ("MaskField$Value", {"fields": "v"}),
        ("MaskField$Value", {"fields": "secret", "replacement": "***"}),
        ("MaskField$Value", {"fields": "n", "replacement": "9"}),
        ("ReplaceField$Value", {"exclude": "more", "renames": "v:w,b:c"}),
        ("ReplaceField$Key", {"renames": "id:number"}),
    ),
    "new_keys": chain(
        "by_full",
        unwrap("rewrite"),
        ("ValueToKey", {"fields": "secret,id"} | ROWS),
        ("ExtractField$Key", {"field": "id"}),
        ("ExtractField$Value", {"field": "v"} | ROWS),
    ),
    "after": chain("by_full", ("ExtractField$Value", {"field": "after"}))
    | {"key.converter.schemas.enable": False, "header.converter.schemas.enable": False}
    | JSON_HEADERS,
}
CONNECTORS["json_headers"] = CONNECTORS["logical_rows"] | JSON_HEADERS


@pytest.mark.timeout(600)
@pytest.mark.own_server(max_replication_slots=60, max_wal_senders=60, max_connections=300)
def test_records_are_identical_to_debeziums(db, pipeline, broker):
    db.sql((WORKLOAD / "schema.sql").read_text())
    connectors = {
        kind: {"column.exclude.list": KNOWN_FAULTS} | properties
        for kind, properties in CONNECTORS.items()
    }
    assert_identical(run_side_by_side(db, pipeline, broker, connectors, CHANGES), least=5)


@pytest.mark.parametrize("target", ["17"])
def test_extension_types_partitions_and_failover_slots_are_identical_to_debeziums(
    db, pipeline, broker
):
    rows = """INSERT INTO shapes VALUES
        ({0}, 'SRID=4326;POINT(1 2)', 'LINESTRING(0 0, 1 1)',
         '[1,2.5,-3]', '[0.5,1]', '{{1:2,4:-0.5}}/5'),
        ({0} + 10, 'POLYGON EMPTY', NULL, NULL, NULL, '{{}}/3'),
        ({0} + 20, NULL, NULL, NULL, NULL, '{{1:1,3:1,8:1,9:1,16:1,17:1,40:1}}/50')"""
    db.sql("""CREATE EXTENSION postgis; CREATE EXTENSION vector;
              CREATE TABLE shapes (id int PRIMARY KEY, g geometry, earth geography, v vector(3),
                                   h halfvec, s sparsevec) PARTITION BY RANGE (id);
              CREATE TABLE low PARTITION OF shapes FOR VALUES FROM (0) TO (10);
              CREATE TABLE high PARTITION OF shapes DEFAULT;
              CREATE TABLE zend (id int PRIMARY KEY); INSERT INTO zend VALUES (0);
              CREATE PUBLICATION dbz_publication FOR ALL TABLES""")
    db.sql(rows.format(1))
    changes = [
        rows.format(2),
        "UPDATE shapes SET id = 30 WHERE id = 2",
        "INSERT INTO zend VALUES (1)",
    ]
    shapes = {"table.exclude.list": "public.shapes", "slot.failover": True}
    assert_identical(run_side_by_side(db, pipeline, broker, {"shapes": shapes}, changes), least=9)
    slots = "SELECT failover FROM pg_replication_slots WHERE database = current_database()"
    assert db.rows(slots) == [(True,), (True,)]


def test_taking_over_debeziums_slot_mid_workload_leaves_no_gap(db, t, pipeline, broker):
    db.sql("INSERT INTO t SELECT -g, 'loaded' FROM generate_series(1, 50) g")
    name = f"shop_{uuid.uuid4().hex[:6]}"
    properties = connector(db.server, db.name, name) | {"table.include.list": "public.t"}
    topic = f"{name}.public.t"
    written = []
    stop = threading.Event()

    def write():
        with db.server.connect(db.name) as connection:
            while not stop.wait(0.005):
                connection.execute("INSERT INTO t VALUES (%s, 'new')", [len(written)])
                connection.execute("UPDATE t SET v = 'changed' WHERE id = %s", [len(written)])
                written.append(len(written))

    def wait_for_more():
        target = len(written) + 50
        wait_until(lambda: len(written) > target)

    writer = threading.Thread(target=write)
    try:
        with Connect(broker, [properties], {"offset.flush.interval.ms": 200}) as connect:
            wait_until(connect.is_streaming, "Debezium to stream", 150)
            start = db.slot("confirmed_flush_lsn", name)
            writer.start()
            wait_until(lambda: db.slot("confirmed_flush_lsn", name) != start)
            wait_for_more()
            connect.stop()
        wait_for_more()
        config = import_connector(pipeline, properties, broker)
        process = pipeline.spawn("run", "-c", config).wait_until_streaming()
        wait_for_more()
    finally:
        stop.set()
        if writer.ident:
            writer.join()
    process.stop()
    pipeline.spawn("run", "-c", config, "--until", "now").wait()

    records = broker.read([topic])
    events = [parsed(record.value)["payload"] for record in records]
    assert {event["source"]["version"] for event in events} == {"3.6.1.Final", "3.6.1.Tidemark"}
    assert sum(event["op"] == "r" for event in events) == 50
    seen = {(event["op"], event["after"]["id"]) for event in events if event["op"] != "r"}
    assert seen == {(op, key) for key in written for op in "cu"}
    latest = {record.key: event["after"] for record, event in zip(records, events, strict=True)}
    assert sorted((row["id"], row["v"]) for row in latest.values()) == db.rows(
        "SELECT * FROM t ORDER BY id"
    )
    assert len({(record.key, record.partition) for record in records}) == len(latest)
