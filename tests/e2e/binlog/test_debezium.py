"""Tidemark beside Debezium's MySQL connector, each from the same connector config."""

import json
import uuid

import pytest

from binlog.database import run
from binlog.test_values import ANY_SERVERS, ODD, fill
from harness.debezium import Connect, mysql_connector
from harness.waiting import wait_until
from support.background import repeating
from support.differential import assert_identical, import_connector, run_side_by_side
from support.kafka import parsed

pytestmark = pytest.mark.xdist_group("debezium")

# Where docs/reference/mysql.md lists Debezium's own output as wrong, the two are not compared.
INCOMPARABLE = ["bigint unsigned", "float", "year"]
SCHEMA = """
CREATE TABLE pairs (b varchar(9), a int, v int NOT NULL DEFAULT 7, w varchar(9) DEFAULT 'x',
                    day date NOT NULL DEFAULT '2020-01-02', big bigint unsigned, PRIMARY KEY (a,
                        b));
CREATE TABLE keyless (n int, j json, f float, shape geometry, y year);
INSERT INTO keyless (y) VALUES (2020);
CREATE TABLE zend (id int PRIMARY KEY);
INSERT INTO pairs (a, b, big) VALUES (1, 'é', 5); INSERT INTO zend VALUES (0)"""
CHANGES = [
    "INSERT INTO pairs (a, b, w) VALUES (2, 'a', NULL), (3, 'b', '')",
    "BEGIN; UPDATE pairs SET v = v + 1; DELETE FROM pairs WHERE a = 2; COMMIT",
    "UPDATE pairs SET a = 9 WHERE a = 3",
    """INSERT INTO keyless
       VALUES (1, '[1]', 1.5, ST_GeomFromText('LINESTRING(0 0, 1 1)', 3857), 1999)""",
    "UPDATE keyless SET n = 2; DELETE FROM keyless",
    "UPDATE t SET id = id + 100",
    "TRUNCATE keyless",
    "INSERT INTO zend VALUES (1)",
]
BARE = {"key.converter.schemas.enable": False, "value.converter.schemas.enable": False}
CONNECTORS = {
    "defaults": {},
    "truncates": BARE | {"skipped.operations": "none"},
    "everything": BARE | {"provide.transaction.metadata": True},
    "others": {
        "bigint.unsigned.handling.mode": "precise",
        "decimal.handling.mode": "string",
        "binary.handling.mode": "hex",
    },
    "unwrap": {
        "transforms": "unwrap",
        "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.unwrap.add.fields": "op,table,source.db",
    },
}


@pytest.mark.timeout(400)
def test_records_are_identical_to_debeziums(db, pipeline, broker):
    cases = ANY_SERVERS | ODD | {"varchar(9) character set latin1": {"'é€'": "é€"}}
    fill(db, {name: values for name, values in cases.items() if name not in INCOMPARABLE})
    db.sql(SCHEMA)
    assert_identical(run_side_by_side(db, pipeline, broker, CONNECTORS, CHANGES, db.name), least=20)


def test_taking_over_from_debeziums_offset_leaves_no_gap(db, t, pipeline, broker):
    db.sql("INSERT INTO t VALUES (-1, 'loaded')")
    name = f"shop_{uuid.uuid4().hex[:6]}"
    properties = mysql_connector(db.server, db.name, name)
    topic = f"{name}.{db.name}.t"
    link, written = db.connect(), []

    def write():
        run(link, "INSERT INTO t VALUES (%s, 'new')", len(written))
        written.append(len(written))

    with Connect(broker, [properties], {"offset.flush.interval.ms": 200}) as connect:
        wait_until(connect.is_streaming, "Debezium to stream", 150)
        with repeating(write):
            wait_until(lambda: len(broker.read([topic])) > 50)
            connect.request("PUT", f"{name}/stop")
            wait_until(lambda: not json.loads(connect.request("GET", f"{name}/status"))["tasks"])
            offsets = connect.request("GET", f"{name}/offsets")
            (pipeline.directory / "offsets.json").write_bytes(offsets)
            config = import_connector(pipeline, properties, broker, "--offsets", "offsets.json")
            pipeline.spawn("run", "-c", config).wait_until_streaming().stop()
    pipeline.spawn("run", "-c", config, "--until", "now").wait()

    events = [parsed(record.value)["payload"] for record in broker.read([topic])]
    assert {event["source"]["version"] for event in events} == {"3.6.1.Final", "3.6.1.Tidemark"}
    assert [event["after"]["id"] for event in events if event["op"] == "r"] == [-1]
    assert {event["after"]["id"] for event in events if event["op"] == "c"} == set(written)
