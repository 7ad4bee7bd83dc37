"""Keys, unchanged TOAST values, and emptying tables."""

import threading

import pytest

from harness.waiting import wait_until
from support.compare import differences

BIG = "x" * 10000


@pytest.fixture
def toasted(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int, big text)")
    db.sql("ALTER TABLE t ALTER big SET STORAGE EXTERNAL")
    db.sql("INSERT INTO t VALUES (1, 0, %s)", BIG)


def program(big="VARCHAR"):
    return f"CREATE TABLE t (id INTEGER NOT NULL PRIMARY KEY, n INTEGER, big {big});"


def fill(db, first, last):
    db.sql(f"INSERT INTO t (id) SELECT generate_series({first}, {last})")


@pytest.mark.parametrize(
    ("identity", "big", "change", "rereads"),
    [
        ("DEFAULT", "VARCHAR", "n = 1", False),
        ("FULL", "VARCHAR DEFAULT 'oops'", "id = 2", False),
        ("DEFAULT", "VARCHAR DEFAULT 'oops'", "n = 1", True),
        ("DEFAULT", "VARCHAR", "id = 2", True),
    ],
    ids=["patched", "from the old row", "column with a default", "key change"],
)
def test_an_unchanged_value_is_kept_and_read_again_only_if_it_must_be(
    db, pipeline, feldera, toasted, identity, big, change, rereads
):
    db.sql(f"ALTER TABLE t REPLICA IDENTITY {identity}")
    feldera.deploy(program(big))
    pipeline.catch_up()
    db.sql(f"UPDATE t SET {change}")
    pipeline.server_settings(log_statement="all")
    log_start = len(db.server.log())
    pipeline.catch_up()
    feldera.assert_equal()
    assert ('SELECT "big" FROM' in db.server.log()[log_start:]) == rereads


@pytest.mark.parametrize("last", ["UPDATE t SET id = 3", "DELETE FROM t", "TRUNCATE t"])
def test_a_row_that_has_gone_by_then_wedges_nothing_and_is_never_null(
    db, pipeline, faulty_feldera, toasted, last
):
    faulty_feldera.deploy()
    pipeline.config["batch"] = {"max_transactions": 1}
    pipeline.catch_up()
    seen = set()
    faulty_feldera.double.behaviour.observer = lambda tables: seen.update(tables["t"].rows())
    for change in ("UPDATE t SET id = 2", "UPDATE t SET n = 1", last):
        db.sql(change)
    pipeline.catch_up()
    faulty_feldera.assert_equal()
    assert {big for _, _, big in seen} <= {BIG}


@pytest.mark.own_server(synchronous_standby_names="absent", synchronous_commit="local")
def test_a_value_is_read_again_only_once_its_transaction_is_visible(db, pipeline, feldera, toasted):
    feldera.deploy()
    pipeline.stream()
    writer = db.connect()
    blocked = threading.Thread(
        target=writer.execute, args=["SET synchronous_commit = on; UPDATE t SET id = 2"]
    )
    blocked.start()
    try:
        asking = (
            "SELECT FROM pg_stat_activity WHERE query LIKE 'SELECT FROM unnest%visible_in_snap%'"
        )
        wait_until(lambda: db.rows(asking), "Tidemark to receive the commit")
        assert db.rows("SELECT id FROM t") == [(1,)]
    finally:
        db.sql("SELECT pg_cancel_backend(%s)", writer.info.backend_pid)
        blocked.join()
    db.wait_confirmed()
    assert feldera.rows("t") == [{"id": 2, "n": 0, "big": BIG}]


@pytest.mark.parametrize(
    ("key_type", "first", "second"),
    [("ltree", "a.b", "a.c"), ("pair", "(1,a)", "(1,b)"), ("char(3)", "abc", "abd")],
)
def test_a_value_is_read_again_by_any_type_of_key(db, pipeline, feldera, key_type, first, second):
    db.sql("CREATE EXTENSION ltree; CREATE TYPE pair AS (a int, b text)")
    db.sql(f"CREATE TABLE t (id {key_type} PRIMARY KEY, big text, unmapped text)")
    db.sql("ALTER TABLE t ALTER big SET STORAGE EXTERNAL, ALTER unmapped SET STORAGE EXTERNAL")
    db.sql("INSERT INTO t VALUES (%s, %s, %s)", first, BIG, BIG)
    feldera.deploy("CREATE TABLE t (id VARCHAR NOT NULL PRIMARY KEY, big VARCHAR);")
    pipeline.catch_up()
    db.sql(f"UPDATE t SET id = '{second}'; ALTER TABLE t DROP unmapped")
    pipeline.catch_up()
    assert feldera.rows("t") == [{"id": second, "big": BIG}]


def test_values_read_again_do_not_pile_up_in_memory(db, pipeline, faulty_feldera, toasted):
    db.sql("INSERT INTO t SELECT g, 0, repeat('y', 1000000) FROM generate_series(2, 100) g")
    faulty_feldera.deploy()
    pipeline.catch_up()
    db.sql("UPDATE t SET id = id + 1000")
    counts = set()
    faulty_feldera.double.behaviour.observer = lambda tables: counts.add(len(tables["t"].keyed))
    pipeline.catch_up(prefix=["prlimit", "--stack=1000000", "--data=48000000"])
    assert counts == {100}
    assert sorted(faulty_feldera.double.engine.tables["t"].keyed) == [
        (n,) for n in range(1001, 1101)
    ]


@pytest.mark.parametrize("change", ["UPDATE t SET id = 2", "DELETE FROM t"])
def test_changes_under_a_thin_identity_in_old_wal_end_equal(db, pipeline, feldera, change):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL UNIQUE)")
    feldera.deploy()
    pipeline.catch_up()

    def under_thin_identity(statement):
        db.sql("ALTER TABLE t REPLICA IDENTITY USING INDEX t_v_key")
        db.sql(statement)
        assert "does not cover the key" in pipeline.refusal()
        db.sql("ALTER TABLE t REPLICA IDENTITY DEFAULT")

    under_thin_identity("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    feldera.assert_equal()

    under_thin_identity(change)
    pipeline.catch_up()
    feldera.assert_equal()


def test_another_key_than_the_sources_works_under_identity_full(db, pipeline, feldera, t):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    feldera.deploy("CREATE TABLE t (id INTEGER, v VARCHAR NOT NULL PRIMARY KEY);")
    assert "would overwrite each other" in pipeline.catch_up().log
    db.sql("UPDATE t SET v = 'c' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2")
    pipeline.catch_up()
    feldera.assert_equal()


def test_without_a_primary_key_a_replay_leaves_a_row_that_never_goes_away(db, pipeline, feldera, t):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    feldera.deploy("CREATE TABLE t (id INTEGER, v VARCHAR) WITH ('materialized' = 'true');")
    pipeline.config["unsafe"] = {"require_primary_key": False}
    assert "UNSAFE" in pipeline.catch_up().log
    db.sql(
        "INSERT INTO t VALUES (5), (6); TRUNCATE t; INSERT INTO t VALUES (7); UPDATE t SET v = 'a'"
    )
    pipeline.catch_up()
    feldera.assert_equal()

    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up(70, env={"TIDEMARK_CRASH_AT": "after-durable"})
    db.sql("DELETE FROM t")
    pipeline.catch_up()
    assert differences(db, "t", feldera.rows("t")) == ['extra {"id": 1, "v": null}']


@pytest.mark.parametrize("transactions", [True, False])
def test_a_truncate_retracts_rows_that_no_query_can_see_yet(
    db, pipeline, faulty_feldera, t, transactions
):
    fill(db, 1, 3000)
    faulty_feldera.deploy().double.behaviour.delay = 0.1
    pipeline.sink["transactions"] = transactions
    pipeline.config["batch"] = {"max_rows": 2000}
    pipeline.catch_up()
    fill(db, 3001, 5000)
    db.sql("""INSERT INTO t SELECT generate_series(5001, 35000); TRUNCATE t;
              INSERT INTO t VALUES (1), (40000); TRUNCATE t; INSERT INTO t VALUES (2)""")
    pipeline.catch_up()
    assert faulty_feldera.rows("t") == [{"id": 2, "v": None}]
    assert (faulty_feldera.double.engine.transactions_started > 0) == transactions


@pytest.mark.parametrize("fault", ["error", "cut", "short", "exhausted", "refuse"])
def test_a_query_that_goes_wrong_never_passes_for_no_rows(db, pipeline, faulty_feldera, t, fault):
    fill(db, 1, 1 if fault == "short" else 3000)
    faulty_feldera.deploy()
    pipeline.catch_up()
    db.sql("TRUNCATE t")
    faulty_feldera.double.query_faults = [fault]
    if fault == "refuse":
        assert "AdHocQueryError" in pipeline.refusal()
    log = pipeline.catch_up().log
    assert ("retrying" in log) == (fault != "refuse")
    assert faulty_feldera.rows("t") == []


def test_the_first_load_retracts_nothing_but_one_after_a_half_done_load_does(
    db, pipeline, faulty_feldera, t
):
    fill(db, 1, 1000)
    double = faulty_feldera.deploy().double
    pipeline.config["batch"] = {"max_rows": 100}
    double.behaviour.stalled = True
    pipeline.catch_up(
        70, env={"TIDEMARK_CRASH_AT": "during-snapshot", "TIDEMARK_CRASH_AFTER_BATCHES": "3"}
    )
    assert double.requests["query"] == 2, "the role and a count, and no list of keys"

    # What the dead process sent is still queued when the next one wants to list it.
    db.sql("DELETE FROM t WHERE id % 2 = 0")
    sent = double.requests["completion_status"]
    process = pipeline.start("--until", "now")
    wait_until(lambda: double.requests["completion_status"] > sent)
    double.behaviour.stalled = False
    process.wait()
    faulty_feldera.assert_equal()


def test_a_reload_first_undoes_a_transaction_that_was_left_open(db, pipeline, faulty_feldera, t):
    double = faulty_feldera.deploy().double
    pipeline.config["batch"] = {"max_rows": 100}
    pipeline.catch_up()
    fill(db, 1, 1000)
    pipeline.catch_up(70, env={"TIDEMARK_CRASH_AT": "after-send"})
    assert double.engine.in_transaction
    counts = []
    double.behaviour.observer = lambda tables: counts.append(len(tables["t"].keyed))
    db.drop_slot()
    db.sql("DELETE FROM t WHERE id > 5")
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    faulty_feldera.assert_equal()
    assert max(counts) == 5
    assert not double.engine.in_transaction


def test_deletes_that_miss_their_rows_are_not_confirmed(db, pipeline, faulty_feldera, t):
    fill(db, 1, 1)
    double = faulty_feldera.deploy().double
    pipeline.catch_up()
    query = double.query
    double.query = lambda sql: query(sql) if "count" in sql else iter([b'{"id":2}\n'])
    db.sql("TRUNCATE t")
    process = pipeline.start("--until", "now").wait_for_trouble("kept at least 1 rows")
    double.query = query
    process.wait()
    assert faulty_feldera.rows("t") == []


@pytest.mark.parametrize("batches", ["2", "4", "6"])
def test_a_truncate_is_right_in_an_adopted_transaction(db, pipeline, faulty_feldera, t, batches):
    fill(db, 1, 50)
    double = faulty_feldera.deploy().double
    pipeline.config["batch"] = {"max_rows": 10}
    pipeline.catch_up()
    db.sql("""INSERT INTO t SELECT generate_series(51, 75); TRUNCATE t;
              INSERT INTO t SELECT generate_series(40, 80); DELETE FROM t WHERE id = 41""")
    crash = {"TIDEMARK_CRASH_AT": "after-send", "TIDEMARK_CRASH_AFTER_BATCHES": batches}
    pipeline.catch_up(70, env=crash)
    counts = []
    double.behaviour.observer = lambda tables: counts.append(len(tables["t"].keyed))
    assert "adopting" in pipeline.catch_up().log
    assert counts == [40]
    faulty_feldera.assert_equal()


def test_a_renamed_sink_replaces_what_it_held_under_its_old_name(db, pipeline, feldera, t):
    fill(db, 1, 2)
    feldera.deploy()
    pipeline.catch_up()
    db.sql("DELETE FROM t WHERE id = 1")
    pipeline.config["sinks"] = {"views": pipeline.sink}
    pipeline.catch_up()
    feldera.assert_equal()


def test_a_table_is_filtered_and_gains_computed_columns(db, pipeline, feldera, toasted):
    size = {"size": {"type": "integer", "value": "#row.big + row.n"}}
    pipeline.sink["shape"] = [{"where": "row.n > 0", "compute": size}]
    feldera.deploy(program("VARCHAR, size INTEGER"))
    db.sql("INSERT INTO t VALUES (2, 1, 'leaves'), (3, 1, 'stays'), (4, 0, 'never')")
    pipeline.catch_up()
    assert sorted(row["id"] for row in feldera.rows("t")) == [2, 3]
    db.sql("UPDATE t SET n = 1 - n WHERE id < 3; UPDATE t SET n = 2 WHERE id = 3")
    pipeline.catch_up()
    assert sorted((row["id"], row["big"], row["size"]) for row in feldera.rows("t")) == [
        (1, BIG, len(BIG) + 1),
        (3, "stays", 7),
    ]
