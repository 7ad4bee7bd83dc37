"""Every value gives the documented JSON, and the same bytes in a load as in the stream."""

import json
import re
import threading
from decimal import Decimal

import pytest

from harness.waiting import wait_until
from support.database import Database
from support.pipeline import read_log

CUSTOM_TYPES = """
CREATE TYPE mood AS ENUM ('sad', 'a "b"');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN small AS positive;
CREATE DOMAIN moments AS timestamptz[];
CREATE TYPE pair AS (a int, b text);
"""

# Type, input, and the JSON that must come out.
VALUES = [
    ("bool", "no", "false"),
    ("int2", "-32768", "-32768"),
    ("int8", "9223372036854775807", "9223372036854775807"),
    ("float4", "0.1", "0.1"),
    ("float8", "0.30000000000000004", "0.30000000000000004"),
    ("float8", "5e-324", "5e-324"),
    ("float8", "-0", "-0"),
    ("float8[]", "{NaN,inf,-inf,1e100}", '["NaN","Infinity","-Infinity",1e+100]'),
    ("numeric", "1e-20", '"0.00000000000000000001"'),
    ("numeric(30,2)", "1234567890123456789012345678.9", '"1234567890123456789012345678.90"'),
    ("numeric[]", "{NaN,NULL,Infinity}", '["NaN",null,"Infinity"]'),
    ("money", "1234.5", '"$1,234.50"'),
    ("text", 'a"\\\t\n\r\x01é😀\\N', r'"a\"\\\t\n\r\u0001é😀\\N"'),
    ("text", "", '""'),
    ("char(3)", "a", '"a  "'),
    ("jsonb", '{"k":9007199254740993, "e":1.10}', '{"e": 1.10, "k": 9007199254740993}'),
    ("json", '{"a":\n1e400,\t"a":"\\n"}', '{"a": 1e400,\t"a":"\\n"}'),
    ("jsonb[]", r'{"{\"a\": [1]}",1}', '[{"a": [1]},1]'),
    ("bytea", r"\x00ff5c", '"AP9c"'),
    ("bytea[]", r'{"\\x01",""}', '["AQ==",""]'),
    ("date", "2026-01-02", '"2026-01-02"'),
    ("date[]", "{infinity,0001-01-01 BC,10000-01-01}", '["infinity","0000-01-01","+10000-01-01"]'),
    ("time", "03:04:05.1", '"03:04:05.100000"'),
    ("timetz", "03:04:05+02", '"03:04:05+02"'),
    ("timestamp", "0044-03-15 12:00 BC", '"-0043-03-15T12:00:00.000000"'),
    ("timestamptz", "2026-01-02 03:04:05.12+05:30", '"2026-01-01T21:34:05.120000Z"'),
    ("timestamptz", "-infinity", '"-infinity"'),
    ("interval", "1 year -2 days 3.5 seconds", '"P1Y-2DT3.500000S"'),
    ("interval", "0", '"PT0S"'),
    ("int[]", "[0:1][1:2]={{1,NULL},{3,4}}", "[[1,null],[3,4]]"),
    ("text[]", r'{"NULL",NULL,"","a,\"b}"}', r'["NULL",null,"","a,\"b}"]'),
    ("text[]", "{}", "[]"),
    ("box[]", "{(1,1),(0,0);(2,2),(1,1)}", '["(1,1),(0,0)","(2,2),(1,1)"]'),
    ("int2vector", "1 2", '"1 2"'),
    ("point", "(1.5,2)", '"(1.5,2)"'),
    ("inet", "127.0.0.1/8", '"127.0.0.1/8"'),
    ("varbit", "0101", '"0101"'),
    ("regclass", "seed", '"public.seed"'),
    ("tstzrange", "[2026-01-02 00:00+01,)", r'"[\"2026-01-01 23:00:00+00\",)"'),
    ("mood", "sad", '"sad"'),
    ("mood[]", r'{sad,"a \"b\""}', r'["sad","a \"b\""]'),
    ("small", "7", "7"),
    ("small[]", "{7}", "[7]"),
    ("moments[]", '{"{infinity}"}', '[["infinity"]]'),
    ("pair", "(1,x y)", r'"(1,\"x y\")"'),
]

HOSTILE_SETTINGS = {
    "TimeZone": "Asia/Kolkata",
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "sql_standard",
    "extra_float_digits": "-5",
    "bytea_output": "escape",
    "client_encoding": "LATIN1",
    "standard_conforming_strings": "off",
    "quote_all_identifiers": "on",
    "search_path": "public",
}


def new_rows(pipeline):
    """The exact bytes of each event's new row."""
    rows = re.findall(r'"old":null,"new":(.*),"lsn"', read_log(pipeline.log_dir).decode())
    return [row.partition(',"exact":')[0] for row in rows]


def load_and_stream(db, pipeline):
    db.sql("CREATE TABLE t (LIKE seed); ALTER TABLE t REPLICA IDENTITY FULL")
    db.sql("INSERT INTO t TABLE seed")
    pipeline.catch_up()
    db.sql("INSERT INTO t TABLE seed")
    pipeline.catch_up()
    return new_rows(pipeline)


@pytest.mark.core
def test_values_are_exact_whatever_the_database_sets(db, pipeline):
    db.sql(CUSTOM_TYPES)
    db.sql(f"CREATE TABLE seed ({', '.join(f'c{i} {v[0]}' for i, v in enumerate(VALUES))})")
    db.sql(f"INSERT INTO seed VALUES ({', '.join(['%s'] * len(VALUES))})", *(v[1] for v in VALUES))
    db.sql("INSERT INTO seed DEFAULT VALUES")
    for name, value in HOSTILE_SETTINGS.items():
        db.sql(f"ALTER DATABASE {db.name} SET {name} = '{value}'")
    values = "{" + ",".join(f'"c{i}":{v[2]}' for i, v in enumerate(VALUES)) + "}"
    nulls = "{" + ",".join(f'"c{i}":null' for i in range(len(VALUES))) + "}"
    assert load_and_stream(db, pipeline) == [values, nulls] * 2


def test_json_null_and_array_bounds_come_with_the_servers_text(db, pipeline):
    db.sql("""CREATE TABLE seed (doc jsonb, docs jsonb[], a int[]);
              INSERT INTO seed VALUES ('null', ARRAY['null'::jsonb, NULL], '[0:1]={1,2}'),
                                      (NULL, '{NULL,NULL}', '{1,2}')""")
    assert load_and_stream(db, pipeline) == ['{"doc":null,"docs":[null,null],"a":[1,2]}'] * 4
    db.sql("DELETE FROM t WHERE doc IS NOT NULL")
    pipeline.catch_up()
    texts = {"doc": "null", "docs": '{"null",NULL}', "a": "[0:1]={1,2}"}
    exact = [event.get("exact") for event in pipeline.events]
    assert exact == [{"new": texts}, None] * 2 + [{"old": texts}] * 2


def test_every_built_in_type_and_its_array_can_be_read(db, pipeline):
    samples = ["1", "(1,1)", "[1,2)", "{}", "2026-01-02", "03:04", "127.0.0.1", "((0,0),(1,1))"]
    samples += ["{1,1,1}", "<(0,0),1>", "08:00:2b:01:02:03", "0/1", "1:1:", "postgres=r/postgres"]
    samples += ["empty", "00000000-0000-0000-0000-000000000001"]
    types = db.rows("""SELECT format_type(oid, NULL) FROM pg_type
                       WHERE typnamespace = 'pg_catalog'::regnamespace AND typarray <> 0
                         AND typtype IN ('b', 'r', 'm') AND typname <> 'gtsvector'""")
    db.sql("CREATE TABLE seed (); INSERT INTO seed DEFAULT VALUES")
    db.sql("""CREATE FUNCTION add_column(type text, samples text[]) RETURNS bool AS $$
              DECLARE sample text;
              BEGIN
                FOREACH sample IN ARRAY samples LOOP BEGIN
                  EXECUTE format('ALTER TABLE seed ADD %1$I %1$s, ADD %2$I %2$s;
                                  UPDATE seed SET %1$I = %3$L, %2$I = ARRAY[%3$L::%1$s]',
                                 type, type || '[]', sample);
                  RETURN true;
                EXCEPTION WHEN OTHERS THEN END; END LOOP;
                RETURN false;
              END $$ LANGUAGE plpgsql""")
    unfilled = [n for (n,) in types if not db.value("SELECT add_column(%s, %s)", n, samples)]
    assert len(types) > 60
    assert unfilled == []

    loaded, streamed = load_and_stream(db, pipeline)
    assert loaded == streamed
    row = json.loads(loaded, parse_float=Decimal)
    assert [name for (name,) in types if row[name] is None or row[f"{name}[]"] != [row[name]]] == []


def test_types_made_or_dropped_since_the_change_are_understood(db, pipeline, t):
    pipeline.source["on_drift"] = "warn"
    pipeline.catch_up()
    db.sql(f"""{CUSTOM_TYPES} ALTER TABLE t ADD a mood, ADD b small, ADD c positive[];
               INSERT INTO t VALUES (1, NULL, 'sad', 7, '{{8}}'); DROP TYPE mood, small CASCADE""")
    pipeline.catch_up()
    assert new_rows(pipeline) == ['{"id":1,"v":null,"a":"sad","b":7,"c":[8]}']


@pytest.mark.own_server(synchronous_standby_names="absent", synchronous_commit="local")
def test_a_type_that_is_committed_but_not_yet_visible_is_waited_for(db, pipeline, t):
    process = pipeline.stream()
    writer = db.connect()
    change = f"""SET synchronous_commit = on; {CUSTOM_TYPES}
                 ALTER TABLE t ADD a mood[]; INSERT INTO t VALUES (1, NULL, '{{sad}}')"""
    blocked = threading.Thread(target=writer.execute, args=[change])
    blocked.start()
    try:
        process.wait_for_trouble("is not visible yet")
    finally:
        db.sql("SELECT pg_cancel_backend(%s)", writer.info.backend_pid)
        blocked.join()
    assert wait_until(lambda: pipeline.events)[0]["new"]["a"] == ["sad"]


@pytest.mark.own_server
def test_a_database_in_another_encoding_arrives_as_utf8(db, pipeline):
    db.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    latin = Database(db.server, "latin")
    latin.sql("CREATE TABLE seed AS SELECT 'é' AS ü")
    pipeline.source["url"] = latin.url
    assert load_and_stream(latin, pipeline) == ['{"ü":"é"}'] * 2
    latin.close()


def test_a_value_far_larger_than_a_batch_arrives_whole(db, pipeline):
    pipeline.server_settings(logical_decoding_work_mem="64kB")
    db.sql("CREATE TABLE seed AS SELECT repeat('a\"', 10000000) AS v")
    assert load_and_stream(db, pipeline) == ['{"v":"' + 'a\\"' * 10_000_000 + '"}'] * 2
