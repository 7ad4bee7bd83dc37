"""The formats beside the native one, and the defaults in which they part from Debezium."""

import pytest

from harness.waiting import wait_until
from support.pipeline import read_log

pytestmark = pytest.mark.usefixtures("t")
BIG = (
    "ALTER TABLE t ADD n int, ALTER v SET STORAGE EXTERNAL; "
    "INSERT INTO t VALUES (1, repeat('x', 5000))"
)


def test_debezium_on_stdout_by_flag(db, pipeline):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    arguments = [
        "run",
        "--source",
        db.url,
        "--table",
        "t",
        "--format",
        "debezium",
        "--until",
        "now",
    ]
    [loaded] = pipeline.spawn(*arguments).wait().events
    db.sql("DELETE FROM t")
    [deleted] = pipeline.spawn(*arguments).wait().events
    assert (loaded["op"], loaded["after"], loaded["source"]["snapshot"]) == (
        "r",
        {"id": 1, "v": "a"},
        "last",
    )
    assert (deleted["op"], deleted["before"]) == ("d", {"id": 1, "v": None})


def test_keys_tells_only_what_to_fetch(db, pipeline):
    pipeline.sink["format"] = "keys"
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'; UPDATE t SET id = 2; TRUNCATE t")
    pipeline.catch_up()
    assert pipeline.events == [
        {"op": op, "schema": "public", "table": "t", "key": key and {"id": key}}
        for op, key in [
            ("insert", 1),
            ("update", 1),
            ("delete", 1),
            ("insert", 2),
            ("truncate", None),
        ]
    ]


def test_row_is_always_whole_and_a_delete_is_a_tombstone(db, pipeline):
    db.sql(BIG)
    pipeline.sink["format"] = "row"
    pipeline.catch_up()
    db.sql("UPDATE t SET n = 1")
    pipeline.catch_up()
    db.sql("DELETE FROM t")
    pipeline.catch_up()
    row = {"id": 1, "v": "x" * 5000, "n": None}
    assert [(line["topic"], line["key"], line["value"]) for line in pipeline.events] == [
        ("default.public.t", {"id": 1}, value) for value in (row, row | {"n": 1}, None)
    ]


def test_defaults_keep_what_debezium_loses(db, pipeline):
    db.sql(f"{BIG}; ALTER TABLE t ADD b box, ALTER n SET DEFAULT 5")
    pipeline.sink["format"] = "debezium"
    pipeline.catch_up()
    db.sql("UPDATE t SET id = 2, b = '(1,1),(0,0)'")
    pipeline.catch_up()
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    _, _, moved, truncated = pipeline.events
    assert moved["after"] == {"id": 2, "v": "x" * 5000, "n": None, "b": "(1,1),(0,0)"}
    assert truncated["op"] == "t"


def test_a_value_that_the_format_cannot_hold_is_named(db, pipeline):
    db.sql("ALTER TABLE t ADD n numeric(5, 2); INSERT INTO t VALUES (7, 'a', 'NaN')")
    pipeline.sink["format"] = "debezium"
    assert "column n of the row of public.t with id = 7" in pipeline.refusal()
    pipeline.sink["debezium"] = {"decimals": "string"}
    pipeline.catch_up()
    assert pipeline.events[-1]["after"]["n"] == "NAN"


def test_heartbeats_go_on_while_nothing_changes(pipeline, kafka):
    kafka.exactly_once().sink.update(format="debezium", debezium={"heartbeat": "50ms"})
    pipeline.stream()
    topic = f"__debezium-heartbeat.{kafka.prefix}"
    wait_until(lambda: len(kafka.broker.read([topic])) >= 3)
    beats = kafka.broker.read([topic])
    assert {(beat.partition, beat.key) for beat in beats} == {
        (0, b'{"serverName":"%s"}' % kafka.prefix.encode())
    }


def test_a_log_keeps_its_place_when_its_format_changes(db, pipeline):
    for number, name in enumerate(["json", "keys", "debezium", "json", "keys"]):
        pipeline.sink["format"] = name
        pipeline.catch_up()
        db.sql("INSERT INTO t VALUES (%s)", number)
        pipeline.catch_up(
            70, env={"TIDEMARK_CRASH_AT": "after-durable", "TIDEMARK_CRASH_AFTER_BATCHES": "1"}
        )
    pipeline.catch_up()
    assert [(line.get("key") or line["after"])["id"] for line in pipeline.events] == [0, 1, 2, 3, 4]
    assert len(list(pipeline.log_dir.glob("*.marks"))) == 1


@pytest.mark.parametrize("lost", ["jsonl", "marks"])
def test_a_power_cut_that_keeps_only_one_of_a_logs_two_files_repeats_nothing(db, pipeline, lost):
    pipeline.sink["format"] = "keys"
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    [path] = pipeline.log_dir.glob(f"*.{lost}")
    synced = path.read_bytes()
    db.sql("INSERT INTO t VALUES (2), (3)")
    pipeline.catch_up(
        70, env={"TIDEMARK_CRASH_AT": "after-send", "TIDEMARK_CRASH_AFTER_BATCHES": "1"}
    )
    assert read_log(pipeline.log_dir).count(b"\n") == 3
    path.write_bytes(synced + b"\0" * (path.stat().st_size - len(synced)))
    pipeline.catch_up()
    assert [line["key"]["id"] for line in pipeline.events] == [1, 2, 3]


def test_a_new_table_in_a_publication_of_all_tables_is_picked_up(db, pipeline):
    db.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    pipeline.source.update(publication="everything", tables=["*"], snapshot="with_new_slot")
    pipeline.stream()
    db.sql("CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1)")
    db.wait_confirmed()
    assert pipeline.summary() == [("insert", {"id": 1})]
