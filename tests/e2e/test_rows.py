"""Row images, keys, TRUNCATE, messages and changes of shape."""

from datetime import datetime

import pytest

from harness.waiting import wait_until
from support.compare import assert_equal_to_source
from support.replay import replay

BIG = "x" * 10000


def images(pipeline):
    return [(e["op"], e["key"], e["old"], e["new"], e.get("unchanged")) for e in pipeline.events]


@pytest.mark.core
def test_events_have_the_documented_fields(db, pipeline, t):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    xid, before = db.rows("UPDATE t SET v = NULL RETURNING xmin::text::int8, now()")[0]
    after = db.value("SELECT now()")
    pipeline.catch_up()
    read, update = pipeline.events
    fields = ["op", "schema", "table", "key", "old", "new", "lsn", "seq", "xid", "time"]
    assert list(read) == list(update) == fields
    assert (read["op"], read["seq"], read["xid"]) == ("read", None, None)
    assert (update["schema"], update["table"], update["xid"]) == ("public", "t", xid)
    assert before <= datetime.fromisoformat(update["time"]) <= after


@pytest.mark.core
@pytest.mark.parametrize("max_rows", [1, 100])
def test_unchanged_toast_is_named_and_never_null(db, pipeline, max_rows):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int, big text)")
    db.sql("ALTER TABLE t ALTER big SET STORAGE EXTERNAL")
    pipeline.config["batch"] = {"max_rows": max_rows}
    pipeline.catch_up()
    db.sql(f"INSERT INTO t VALUES (1, 0, '{BIG}'); UPDATE t SET n = 1; UPDATE t SET id = 2")
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = NULL")
    pipeline.catch_up()
    full = {"id": 2, "n": 1, "big": BIG}
    assert images(pipeline)[1:] == [
        ("update", {"id": 1}, None, {"id": 1, "n": 1}, ["big"]),
        ("update", {"id": 2}, {"id": 1}, {"id": 2, "n": 1}, ["big"]),
        ("update", {"id": 2}, full, full | {"n": None}, None),
    ]


@pytest.mark.core
def test_an_out_of_line_key_is_taken_from_the_old_row(db, pipeline):
    key = "k" * 2500
    db.sql(
        "CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL"
    )
    db.sql("INSERT INTO t VALUES (%s, 0)", key)
    pipeline.catch_up()
    db.sql("UPDATE t SET n = 1")
    pipeline.catch_up()
    assert images(pipeline)[1] == ("update", {"id": key}, {"id": key}, {"id": key, "n": 1}, None)


def test_a_key_change_and_a_delete_carry_only_the_old_key(db, pipeline):
    db.sql("CREATE TABLE t (a int, v text, b int, PRIMARY KEY (b, a) INCLUDE (v))")
    db.sql("INSERT INTO t VALUES (1, 'v', 1)")
    pipeline.catch_up()
    db.sql("UPDATE t SET b = 2; DELETE FROM t")
    pipeline.catch_up()
    assert images(pipeline) == [
        ("read", {"a": 1, "b": 1}, None, {"a": 1, "v": "v", "b": 1}, None),
        ("update", {"a": 1, "b": 2}, {"a": 1, "b": 1}, {"a": 1, "v": "v", "b": 2}, None),
        ("delete", {"a": 1, "b": 2}, {"a": 1, "b": 2}, None, None),
    ]


def test_swapping_deferrable_keys_keeps_both_rows(db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text)")
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    assert "is deferrable" in pipeline.catch_up().log
    db.sql("UPDATE t SET id = 3 - id")
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


def test_the_key_is_the_identity_index_when_there_is_one(db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL UNIQUE)")
    db.sql("ALTER TABLE t REPLICA IDENTITY USING INDEX t_v_key; INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    db.sql("UPDATE t SET id = 2; DELETE FROM t")
    pipeline.catch_up()
    assert [event["key"] for event in pipeline.events] == [{"v": "a"}] * 3


def test_a_table_without_a_key_has_whole_old_rows_and_no_key(db, pipeline):
    db.sql("CREATE TABLE t (a int, b int); ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, NULL); DELETE FROM t")
    pipeline.catch_up()
    assert images(pipeline)[1] == ("delete", None, {"a": 1, "b": None}, None, None)


def test_a_table_without_columns_still_has_rows(db, pipeline):
    db.sql("CREATE TABLE t (); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t DEFAULT VALUES")
    pipeline.catch_up()
    db.sql("INSERT INTO t DEFAULT VALUES")
    pipeline.catch_up()
    assert [(e["op"], e["new"]) for e in pipeline.events] == [("read", {}), ("insert", {})]


@pytest.mark.core
def test_a_truncate_keeps_its_place_through_a_replay(db, pipeline, t):
    pipeline.config["batch"] = {"max_rows": 2}
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1); TRUNCATE t; INSERT INTO t VALUES (2)")
    pipeline.catch_up(70, env={"TIDEMARK_CRASH_AT": "after-send"})
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["insert", "truncate", "insert"]
    assert replay(pipeline.events)["t"] == [{"id": 2, "v": None}]


@pytest.mark.core
@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_columns_are_added_dropped_renamed_and_retyped_mid_stream(db, pipeline, t, identity):
    pipeline.source["on_drift"] = "warn"
    db.sql(f"ALTER TABLE t REPLICA IDENTITY {identity}")
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (1, '1');
              ALTER TABLE t ADD c bool; INSERT INTO t VALUES (2, '2', true);
              ALTER TABLE t RENAME v TO w; INSERT INTO t VALUES (3, '3', true);
              ALTER TABLE t ALTER w TYPE int[] USING ARRAY[w::int]; INSERT INTO t VALUES (4, '{4}');
              ALTER TABLE t DROP w; INSERT INTO t VALUES (5, false)""")
    pipeline.catch_up()
    assert [event["new"] for event in pipeline.events] == [
        {"id": 1, "v": "1"},
        {"id": 2, "v": "2", "c": True},
        {"id": 3, "w": "3", "c": True},
        {"id": 4, "w": [4], "c": None},
        {"id": 5, "c": False},
    ]
    assert [event["key"] for event in pipeline.events] == [{"id": n} for n in range(1, 6)]


def test_a_renamed_key_column_keeps_its_old_name_in_older_changes(db, pipeline, t):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1); ALTER TABLE t RENAME id TO code; INSERT INTO t VALUES (2)")
    pipeline.catch_up()
    assert [event["key"] for event in pipeline.events] == [{"id": 1}, {"code": 2}]


@pytest.mark.core
def test_generated_columns_are_the_same_on_both_paths(db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED, v text)")
    db.sql("INSERT INTO t (id, v) VALUES (1, 'a')")
    log = pipeline.catch_up().log
    db.sql("DELETE FROM t; INSERT INTO t (id, v) VALUES (1, 'a')")
    pipeline.catch_up()
    read, _, insert = pipeline.events
    expected = {"id": 1, "v": "a"} | ({"g": 2} if db.version >= 18 else {})
    assert read["new"] == insert["new"] == expected
    assert ("generated column g" in log) == (db.version < 18)


@pytest.mark.core
def test_logical_messages_arrive_once_in_and_outside_transactions(db, pipeline, t):
    pipeline.config["sinks"]["screen"] = {"url": "stdout:", "messages": False}
    pipeline.catch_up()
    db.sql("""SELECT pg_logical_emit_message(true, 'inside', '\\x00ff'::bytea);
              INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(false, 'out"side', 'hi')""")
    crashed = pipeline.catch_up(70, env={"TIDEMARK_CRASH_AT": "after-durable"})
    screen = crashed.events + pipeline.catch_up().events
    assert [(e["seq"], e.get("prefix"), e.get("content")) for e in pipeline.events] == [
        (0, 'out"side', "aGk="),
        (1, "inside", "AP8="),
        (2, None, None),
    ]
    assert screen in (pipeline.events[2:], pipeline.events[2:] * 2)


@pytest.mark.own_server
def test_begin_and_commit_events_wrap_a_transaction_and_name_its_origin(db, pipeline, t):
    pipeline.sink["transaction_events"] = True
    pipeline.catch_up()
    db.sql("SELECT pg_replication_origin_create('east')")
    db.sql("SELECT pg_replication_origin_session_setup('east')")
    db.sql("INSERT INTO t VALUES (1), (2)")
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["begin", "insert", "insert", "commit"]
    assert pipeline.events[0]["origin"] == "east"
    assert len({(event["lsn"], event["xid"]) for event in pipeline.events}) == 1


def test_awkward_names_stay_text(db, pipeline):
    schema, table, column = '"My; Schema"', '"o\'r""d\\er.s\n*"', '"a "" é\\"'
    db.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.{table} ({column} int PRIMARY KEY)")
    db.sql(f"INSERT INTO {schema}.{table} VALUES (1)")
    pipeline.source.update(tables=[f"{schema}.{table}"], publication='It\'s, "odd"')
    pipeline.stream()
    db.sql(f"INSERT INTO {schema}.{table} VALUES (2)")
    wait_until(lambda: len(pipeline.events) == 2)
    assert [(e["schema"], e["table"], e["new"]) for e in pipeline.events] == [
        ("My; Schema", "o'r\"d\\er.s\n*", {'a " é\\': n}) for n in (1, 2)
    ]
