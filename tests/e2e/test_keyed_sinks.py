"""What every sink that holds rows by key must do."""

import pytest

from harness.waiting import wait_until
from support.compare import assert_equal_to_source, differences
from support.sinks import SINKS

pytestmark = pytest.mark.usefixtures("t")
NASTY = [
    "a:b",
    "a%3Ab",
    "",
    " ",
    "x'); DROP TABLE t; --",
    'q"\\',
    "line\nbreak\r\n",
    "/../_doc?x=1#",
    "*[a]?",
    "NULL",
    "\\N",
    "{}",
    "é😀",
]


@pytest.fixture(params=["redis", "opensearch", "postgres"])
def sink(request, t):
    with SINKS[request.param](request.getfixturevalue) as sink:
        yield sink


def test_any_text_is_data_and_no_two_keys_collide(db, pipeline, sink):
    db.sql(
        """CREATE TABLE "we'ird;%" (a text, "b "":/" text, "v\n$1" text, """
        """PRIMARY KEY (a, "b "":/"))"""
    )
    pipeline.source["tables"] = ['"we\'ird;%"', "long"]
    db.sql("CREATE TABLE long (k text PRIMARY KEY)")
    keys = [*NASTY, "a", "b", "b:", ":b", "x" * 600, "x" * 601]
    insert = (
        """INSERT INTO "we'ird;%%" SELECT a, b, a || b """
        """FROM unnest(%s::text[]) a, unnest(%s::text[]) b"""
    )
    db.sql(insert, keys[:9], keys)
    pipeline.catch_up()
    db.sql(insert, keys[9:], keys)
    db.sql("INSERT INTO long SELECT unnest(%s::text[])", keys)
    pipeline.catch_up()
    db.sql("""UPDATE "we'ird;%" SET "v\n$1" = a; DELETE FROM "we'ird;%" WHERE length(a) % 2 = 0""")
    pipeline.catch_up()
    assert_equal_to_source(db, '"we\'ird;%"', sink.rows("we'ird;%"))
    assert_equal_to_source(db, "long", sink.rows("long"))


@pytest.mark.parametrize("apart", [False, True])
def test_a_large_value_survives_updates_and_moves_with_its_key(db, pipeline, sink, apart):
    db.sql("ALTER TABLE t ADD n int, ALTER v SET STORAGE EXTERNAL")
    pipeline.catch_up()
    for statement in [
        "INSERT INTO t VALUES (1, repeat('x', 10000))",
        "UPDATE t SET n = 1",
        "UPDATE t SET id = 2",
        "UPDATE t SET n = 2",
    ]:
        db.sql(statement)
        if apart:
            pipeline.catch_up()
    pipeline.catch_up()
    assert sink.rows("t") == [{"id": 2, "v": "x" * 10000, "n": 2}]


def test_a_truncate_spares_other_tables_and_what_follows_it(db, pipeline, sink):
    db.sql(
        "CREATE TABLE t2 (LIKE t INCLUDING ALL); "
        "INSERT INTO t2 VALUES (1); INSERT INTO t VALUES (0)"
    )
    pipeline.source["tables"] = ["t", "t2"]
    pipeline.catch_up()
    db.sql("BEGIN; INSERT INTO t VALUES (1), (2); TRUNCATE t; INSERT INTO t VALUES (2); COMMIT")
    pipeline.catch_up(
        70, env={"TIDEMARK_CRASH_AT": "after-durable", "TIDEMARK_CRASH_AFTER_BATCHES": "1"}
    )
    pipeline.catch_up()
    assert (sink.rows("t"), sink.rows("t2")) == ([{"id": 2, "v": None}], [{"id": 1, "v": None}])


@pytest.mark.parametrize("running", [False, True])
def test_lost_data_is_noticed_and_loaded_again(db, pipeline, sink, running):
    db.sql("INSERT INTO t SELECT generate_series(1, 20)")
    process = pipeline.stream()
    if running:
        with process.reconnecting():
            sink.lose("t")
        # The phase is still streaming while the lane has yet to say that it retries.
        process.wait_for_log("has lost")
        pipeline.command("wait", "--lsn=now").wait()
    else:
        process.stop()
        sink.lose("t")
        process = pipeline.catch_up()
    assert "has lost" in process.log
    assert_equal_to_source(db, "t", sink.rows("t"))


def test_hiding_a_column_removes_it_from_rows_already_there(db, pipeline, sink):
    db.sql("INSERT INTO t VALUES (1, 'secret')")
    pipeline.catch_up()
    sink.sink["shape"] = [{"mask": {"v": {"constant": "hidden"}}}]
    pipeline.catch_up()
    assert sink.rows("t") == [{"id": 1, "v": "hidden"}]
    assert "loading" not in pipeline.catch_up().log


def test_documents_follow_their_rows(db, pipeline, sink):
    db.sql(
        "CREATE TABLE notes (id int PRIMARY KEY, t int); ALTER TABLE notes REPLICA IDENTITY FULL"
    )
    db.sql("INSERT INTO t VALUES (1), (2), (3); INSERT INTO notes VALUES (1, 1), (2, 1)")
    query = "SELECT id, (SELECT count(*) FROM notes WHERE notes.t = t.id) AS notes FROM t"
    del pipeline.source["tables"]
    pipeline.config["documents"] = {
        "counted": {
            "root": "t",
            "query": f"{query} WHERE id = ANY($1)",
            "from": {"notes": {"columns": ["t"]}},
        }
    }
    pipeline.stream()
    for change in [
        "SELECT",
        "UPDATE notes SET t = 2 WHERE id = 1",
        "DELETE FROM t WHERE id = 3",
        "TRUNCATE notes",
        "TRUNCATE t; INSERT INTO t VALUES (9)",
    ]:
        db.sql(change)
        wait_until(lambda: not differences(db, f"({query}) AS q", sink.rows("counted")), change)
