"""Changes that the WAL does not carry."""

from contextlib import suppress
from operator import itemgetter

import psycopg
import pytest

from harness.waiting import wait_until
from support.background import repeating
from support.compare import differences, source_rows
from support.replay import replay
from support.stores import RedisCache

TABLE = """CREATE TABLE t (id int PRIMARY KEY, v text);
           INSERT INTO t SELECT g, 'v' FROM generate_series(1, 20) g"""
PARTITIONED = """
CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF t FOR VALUES FROM (1) TO (11);
CREATE TABLE high PARTITION OF t FOR VALUES FROM (11) TO (100);
INSERT INTO t SELECT g, 'v' FROM generate_series(1, 20) g"""
OTHER = "CREATE TABLE u (id int PRIMARY KEY, v text); INSERT INTO u VALUES (100, 'other')"

DRIFTS = {
    "swap": (TABLE, f"{OTHER}; ALTER TABLE t RENAME TO old; ALTER TABLE u RENAME TO t"),
    "recreate": (TABLE, f"DROP TABLE t; {OTHER}; ALTER TABLE u RENAME TO t"),
    "rewrite": (TABLE, "ALTER TABLE t ALTER v TYPE text USING upper(v)"),
    "default": (TABLE, "ALTER TABLE t ADD n int DEFAULT 7"),
    "volatile default": (TABLE, "ALTER TABLE t ADD n serial"),
    "publication": (
        TABLE,
        """ALTER PUBLICATION tidemark_default DROP TABLE t; COMMIT; DELETE FROM t WHERE id = 1;
           COMMIT; ALTER PUBLICATION tidemark_default ADD TABLE t""",
    ),
    "attach": (
        PARTITIONED,
        f"{OTHER}; ALTER TABLE t ATTACH PARTITION u FOR VALUES FROM (100) TO (200)",
    ),
    "detach": (PARTITIONED, "ALTER TABLE t DETACH PARTITION low"),
    "truncate": (PARTITIONED, "TRUNCATE low"),
    "truncate and analyze": (PARTITIONED, "TRUNCATE low; ANALYZE low"),
    "rewrite and alter": (
        TABLE,
        "ALTER TABLE t ALTER v TYPE text USING upper(v); COMMIT;ALTER TABLE t ALTER v SET NOT NULL",
    ),
    "dropped default": (
        PARTITIONED,
        "ALTER TABLE t ADD n int DEFAULT 7; ALTER TABLE t ALTER n DROP DEFAULT",
    ),
    "reattach": (
        PARTITIONED,
        """ALTER TABLE t DETACH PARTITION low; UPDATE low SET v = 'unseen';
           ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (1) TO (11)""",
    ),
}
HARMLESS = [
    "VACUUM FULL t",
    "ALTER TABLE t ADD n int",
    "ALTER TABLE t ALTER v SET DEFAULT 'x'",
    "TRUNCATE t",
    "CREATE INDEX ON t (v)",
]


@pytest.fixture
def cache(request):
    with RedisCache(request.getfixturevalue) as cache:
        yield cache


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
@pytest.mark.parametrize("drift", DRIFTS)
def test_the_copy_is_mended(db, pipeline, cache, drift, running):
    schema, change = DRIFTS[drift]
    db.sql(schema)
    process = pipeline.stream()
    writer = db.connect()

    def write():
        # It gives way, so that the DDL never loses a deadlock.
        with suppress(psycopg.errors.UndefinedTable, psycopg.errors.LockNotAvailable):
            writer.execute("UPDATE t SET v = md5(random()::text) WHERE id IN (5, 15, 100)")

    def others(rows):
        return sorted((row for row in rows if row["id"] not in (5, 15, 100)), key=itemgetter("id"))

    writer.execute("SET lock_timeout = '100ms'")
    with repeating(write):
        if not running:
            process.stop()
        db.sql(change)
        if not running:
            process = pipeline.stream()
        wait_until(lambda: others(cache.rows("t")) == others(source_rows(db, "TABLE t")))
    wait_until(lambda: not process.running or not differences(db, "t", cache.rows("t")))
    assert process.running


@pytest.mark.core
@pytest.mark.parametrize("drift", ["rewrite", "detach"])
def test_or_the_pipeline_stops_until_it_may_be(db, pipeline, cache, drift):
    schema, change = DRIFTS[drift]
    db.sql(schema)
    pipeline.source["on_drift"] = "stop"
    process = pipeline.stream()
    db.sql(change)
    assert "drift: public.t" in process.stop_when_parked()
    assert "drift: public.t" in pipeline.refusal()
    pipeline.source["on_drift"] = "backfill"
    pipeline.catch_up()
    assert not differences(db, "t", cache.rows("t"))


@pytest.mark.parametrize("schema", [TABLE, PARTITIONED], ids=["plain", "partitioned"])
def test_what_changes_no_value_stops_nothing(db, pipeline, schema):
    db.sql(schema)
    pipeline.source["on_drift"] = "stop"
    pipeline.catch_up()
    for change in HARMLESS:
        db.sql(change)
        pipeline.catch_up()
    assert sum(event["op"] == "read" for event in pipeline.events) == 20


def test_a_dropped_table_is_reported(db, pipeline):
    db.sql(f"{TABLE}; {OTHER}")
    pipeline.source["tables"] = ["*"]
    process = pipeline.stream()
    db.sql("DROP TABLE u")
    process.wait_for_trouble("public.u has been dropped")


def test_another_identity_rekeys_the_copy(db, pipeline, cache):
    db.sql(f"{TABLE}; UPDATE t SET v = 'v' || id; ALTER TABLE t ALTER v SET NOT NULL")
    pipeline.catch_up()
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)")
    pipeline.catch_up()
    assert sorted(cache.keys("t")) == sorted(f"t:v{n}" for n in range(1, 21))


def test_rows_of_a_lost_partition_that_were_still_on_their_way_go_too(db, pipeline, cache):
    db.sql(PARTITIONED)
    pipeline.config["sinks"]["log"] = {"url": "file:log"}
    pipeline.catch_up()
    db.sql("INSERT INTO t SELECT generate_series(21, 99)")
    db.sql("ALTER TABLE t DETACH PARTITION high")
    pipeline.catch_up()
    assert not differences(db, "t", cache.rows("t"))
    assert not differences(db, "t", replay(pipeline.events, by_key=True)["t"])


def test_a_document_follows_the_views_and_functions_that_it_uses(db, pipeline):
    function = "CREATE OR REPLACE FUNCTION {}(n int) RETURNS int LANGUAGE sql AS 'SELECT {}'"
    view = "CREATE OR REPLACE VIEW priced AS SELECT id, gross(id) + {} AS price FROM goods"
    db.sql("CREATE TABLE goods (id int PRIMARY KEY); INSERT INTO goods VALUES (1)")
    db.sql(function.format("tax", 10))
    db.sql(function.format("gross", "n + TAX(n)"))
    db.sql(view.format(0))
    pipeline.source["tables"] = ["goods"]
    query = "SELECT * FROM priced WHERE id = ANY($1)"
    pipeline.config["documents"] = {"offers": {"root": "goods", "query": query}}

    def prices():
        events = [event for event in pipeline.events if event["table"] == "offers"]
        return [event["new"]["price"] for event in events if event["new"]]

    pipeline.catch_up()
    db.sql(function.format("price_list", 0))
    pipeline.catch_up()
    db.sql(view.format(100))
    pipeline.stream()
    wait_until(lambda: prices() == [11, 111], "the view's new value")
    db.sql(function.format("tax", 20))
    wait_until(lambda: prices() == [11, 111, 121], "the function's new value")


def test_a_log_gets_attached_rows_that_have_all_been_updated_since(db, pipeline):
    db.sql(f"{PARTITIONED}; ALTER TABLE t ADD n int, ALTER v SET STORAGE EXTERNAL")
    pipeline.catch_up()
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (100, repeat('v', 9000))")
    db.sql("ALTER TABLE t ATTACH PARTITION u FOR VALUES FROM (100) TO (200)")
    db.sql("UPDATE u SET n = 1")
    pipeline.catch_up()
    assert not differences(db, "t", replay(pipeline.events, by_key=True)["t"])


def test_mending_mirrors_does_not_pass_for_mending_a_log(db, pipeline):
    db.sql(f"{PARTITIONED}; ALTER TABLE t ADD n int")
    pipeline.catch_up()
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)")
    db.sql("UPDATE t SET n = 1 WHERE id = 1")
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)")
    db.sql("CREATE TABLE brief PARTITION OF t FOR VALUES FROM (100) TO (200)")
    db.sql("INSERT INTO t VALUES (100, 'v')")
    db.sql("ALTER TABLE t DETACH PARTITION brief")
    pipeline.catch_up()
    assert not differences(db, "t", replay(pipeline.events, by_key=True)["t"])


def test_a_second_rename_leaves_a_log_no_rows_under_their_old_keys(db, pipeline):
    db.sql(TABLE)
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    db.sql("ALTER TABLE t RENAME TO u")
    pipeline.catch_up()
    db.sql("UPDATE u SET v = 'unread'")
    db.sql("ALTER TABLE u ALTER id TYPE bigint USING id + 100; ALTER TABLE u RENAME TO w")
    pipeline.catch_up()
    assert not differences(db, "w", replay(pipeline.events, by_key=True)["w"])


@pytest.mark.core
@pytest.mark.parametrize("is_written_first", [True, False], ids=["before", "after"])
def test_an_attached_row_is_told_from_a_later_one_whatever_their_ids(
    db, pipeline, is_written_first
):
    db.sql(f"{PARTITIONED}; CREATE TABLE u (LIKE t INCLUDING ALL)")
    pipeline.catch_up()
    migration = db.connect()
    migration.execute("BEGIN; SELECT pg_current_xact_id()")
    if is_written_first:
        db.sql("INSERT INTO u VALUES (100, 'v')")
    migration.execute("ALTER TABLE t ATTACH PARTITION u FOR VALUES FROM (100) TO (200); COMMIT")
    db.sql("INSERT INTO u VALUES (101, 'v')")
    pipeline.catch_up()
    assert not differences(db, "t", replay(pipeline.events, by_key=True)["t"])
    # PostgreSQL 14 may not send an attached partition's changes.
    is_read_again = is_written_first or migration.info.server_version < 150000
    assert (sum(event["op"] == "read" for event in pipeline.events) > 20) == is_read_again


def test_a_view_under_a_listed_table_s_old_name_stops_no_other_table(db, pipeline, cache):
    db.sql(f"{TABLE}; {OTHER}")
    pipeline.source["tables"] = ["t", "u"]
    pipeline.catch_up()
    db.sql("ALTER TABLE u RENAME TO w; CREATE VIEW u AS TABLE w; UPDATE t SET v = 'later'")
    pipeline.stream().wait_for_trouble("has been renamed to public.w")
    wait_until(lambda: not differences(db, "t", cache.rows("t")))


def test_an_empty_partition_is_free_whichever_of_its_writers_commits_first(db, pipeline):
    db.sql(f"{PARTITIONED}; CREATE TABLE u (LIKE t INCLUDING ALL)")
    pipeline.config["documents"] = {
        "d": {"root": "t", "query": "SELECT * FROM t WHERE id = ANY($1)"}
    }
    pipeline.catch_up()
    db.sql("ALTER TABLE t ATTACH PARTITION u FOR VALUES FROM (100) TO (200)")
    slow = db.connect()
    slow.execute("BEGIN; INSERT INTO t VALUES (100, 'v')")
    db.sql("INSERT INTO t VALUES (101, 'v')")
    slow.execute("COMMIT")
    before = len(pipeline.events)
    pipeline.catch_up()
    ops = sorted((event["table"], event["op"]) for event in pipeline.events[before:])
    assert ops == [("d", "read")] * 2 + [("t", "insert")] * 2
