"""Numbers and JSON, which Feldera does not always read as they were written."""

import json
import math
import struct

from support.feldera import setting_in

KEY = "id INTEGER NOT NULL PRIMARY KEY"
# Feldera misreads the shortest spelling of each.
MISREAD = [0.9377223975701177, 90.28571428571429, 1.0715660391465826e-75]
# And every spelling of this one.
UNSPELLABLE = 0.9570849949967719
EXTREMES = [1.7976931348623157e308, -2.2250738585072014e-308, 5e-324, 1e23]


def test_doubles_arrive_exact_or_next_to_it_and_verify_allows_no_more(db, pipeline, feldera):
    db.sql("""CREATE TABLE t (id float8, list float8[], r real DEFAULT 7.038531e-26,
                              n serial PRIMARY KEY)""")
    db.sql("INSERT INTO t (id) SELECT unnest(%s::float8[])", [*MISREAD, UNSPELLABLE, *EXTREMES])
    db.sql("""SELECT setseed(0.5);
              INSERT INTO t (id) SELECT random() * 10 ^ (g - 300) FROM generate_series(1, 600) g;
              UPDATE t SET list = ARRAY[id]""")
    feldera.deploy()
    assert "1 in the last binary place" in pipeline.catch_up().log
    rows = feldera.rows("t")
    assert all(row["list"] == [row["id"]] for row in rows)
    # By way of a double, this float's shortest spelling rounds to the next.
    assert struct.pack("f", rows[0]["r"]) == struct.pack(
        "f", db.value("SELECT max(r::float8) FROM t")
    )
    held = sorted(float(row["id"]) for row in rows)
    source = [value for (value,) in db.rows("SELECT id FROM t ORDER BY id")]
    assert set(MISREAD) <= set(held)
    inexact = [(a, b) for a, b in zip(source, held, strict=True) if a != b]
    assert 0 < len(inexact) < 10
    assert all(math.nextafter(a, b) == b for a, b in inexact)
    pipeline.command("verify").wait()

    # One place off, where an exact spelling exists, is a fault.
    db.sql("UPDATE t SET list = NULL, r = NULL WHERE n = 1")
    pipeline.catch_up()
    feldera.tamper("t", [], [{"n": 1, "id": 0.9377223975701175}])
    pipeline.command("verify").wait(3)
    db.sql("DELETE FROM t WHERE id = %s", UNSPELLABLE)
    pipeline.catch_up()
    assert len(feldera.rows("t")) == len(source) - 1
    db.sql("TRUNCATE t")
    pipeline.config["retry"]["give_up_after"] = "5s"
    pipeline.catch_up()
    assert feldera.rows("t") == []


def test_a_double_key_never_takes_its_neighbours_row(db, pipeline, feldera):
    exact = [*MISREAD, math.nextafter(UNSPELLABLE, 0), math.nextafter(UNSPELLABLE, 1)]
    db.sql("CREATE TABLE t (id float8 PRIMARY KEY, v text)")
    db.sql("INSERT INTO t SELECT unnest(%s::float8[]), 'exact'", exact)
    feldera.deploy()
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (%s, 'inexact')", UNSPELLABLE)
    log = pipeline.refusal()
    assert f"t.id cannot take a value of public.t, at key (id = {UNSPELLABLE})" in log
    assert "declare it as VARCHAR" in log

    pipeline.sink.update(on_reject=setting_in(log, "on_reject"), dead_letter_file="dead.jsonl")
    db.sql("DELETE FROM t WHERE id = %s", UNSPELLABLE)
    pipeline.catch_up()
    assert {float(row["id"]): row["v"] for row in feldera.rows("t")} == dict.fromkeys(
        exact, "exact"
    )
    pipeline.command("verify").wait()
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert feldera.rows("t") == []

    db.sql("INSERT INTO t SELECT unnest(%s::float8[])", [*exact, UNSPELLABLE])
    feldera.redeploy("CREATE TABLE t (id VARCHAR NOT NULL PRIMARY KEY, v VARCHAR);")
    pipeline.catch_up()
    assert {float(row["id"]) for row in feldera.rows("t")} == {*exact, UNSPELLABLE}


def test_verify_compares_json_by_value_and_to_the_last_digit(db, pipeline, feldera):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, j json, list jsonb[])")
    deepest = "[" * 126 + "]" * 126
    for id, text in enumerate(['{"price": 10.00, "a": [1e2, -0.0, "\\u00e9"]}', "1e38", deepest]):
        db.sql("INSERT INTO t VALUES (%s, %s, ARRAY['1.50'::jsonb])", id, text)
    db.sql("INSERT INTO t VALUES (9, '0.10000000000000000000000001')")
    feldera.deploy()
    pipeline.catch_up()
    pipeline.command("verify").wait()
    feldera.tamper("t", [], [{"id": 9, "j": 0.1}])
    pipeline.command("verify").wait(3)


def test_json_that_a_variant_cannot_hold_is_a_bad_row(db, pipeline, feldera):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, j json)")
    bad = ["1e39", "[" * 127 + "]" * 127, '"\\ud800"', '{"\\udc00": 1}', "0." + "3" * 45]
    feldera.deploy()
    pipeline.catch_up()
    for id, text in enumerate(["1", *bad, '"\\ud83d\\ude00"']):
        db.sql("INSERT INTO t VALUES (%s, %s)", id, text)
    log = pipeline.refusal()
    assert "t.j cannot take a value of public.t, at key (id = 1)" in log

    pipeline.sink.update(on_reject=setting_in(log, "on_reject"), dead_letter_file="dead.jsonl")
    pipeline.catch_up()
    letters = (pipeline.directory / "dead.jsonl").read_text().splitlines()
    assert [json.loads(line)["event"]["new"]["id"] for line in letters] == [1, 2, 3, 4, 5]
    assert sorted(feldera.rows("t"), key=str) == [{"id": 0, "j": 1}, {"id": 6, "j": "😀"}]
    (report,) = pipeline.command("verify", "--json").wait(3).events
    assert report["tables"][0]["missing"] == len(bad)


def test_a_refusal_that_was_not_foreseen_names_the_row_and_its_fix_works(
    db, pipeline, faulty_feldera
):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (6, 1), (7, 999)")
    double = faulty_feldera.deploy(f"CREATE TABLE t ({KEY}, v TINYINT);").double
    # The running program is narrower than the one that Feldera describes.
    double.sql = f"CREATE TABLE t ({KEY}, v INTEGER);"
    log = pipeline.refusal()
    assert "Feldera table t, at key (id = 7)" in log
    assert "in column v" in log
    assert "such as a nullable VARCHAR" in log
    faulty_feldera.redeploy(f"CREATE TABLE t ({KEY}, v VARCHAR);")
    pipeline.catch_up()
    assert len(faulty_feldera.rows("t")) == 2
