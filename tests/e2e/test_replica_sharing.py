"""Tables of a PostgreSQL destination that hold others' rows, and what `drop` leaves there."""

import json
from contextlib import closing

import pytest

from harness.waiting import wait_until
from support.api import serve
from support.pipeline import CRASHED, Pipeline, crash_at
from support.refusals import refusal_of_both
from support.stores import Replica

pytestmark = pytest.mark.usefixtures("t")
CHOICE = "set shared = false"


@pytest.fixture
def replica(request):
    with Replica(request.getfixturevalue) as replica:
        yield replica


def ids(replica, table="t"):
    return [id for (id,) in replica.db.rows(f"SELECT id FROM {table} ORDER BY 1")]


def verify(pipeline, *arguments, expect=0):
    (report,) = pipeline.command("verify", "--json", *arguments).wait(expect).events
    return report["tables"][0]


def test_a_pipeline_that_joins_later_keeps_its_rows(db, pipeline, replica, tmp_path):
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (10)")
    db.sql("INSERT INTO t VALUES (1), (2)")
    first = pipeline.stream()
    (tmp_path / "other").mkdir()
    with closing(Pipeline(db.url, tmp_path / "other")) as other:
        other.config["name"] = "other"
        other.source["tables"] = ["u"]
        other.sink.update(url=replica.db.url, rename={"u": "t"}, progress_table="own.progress")
        other.catch_up()
        replica.db.sql("DELETE FROM t WHERE id = 2")
        table = verify(pipeline, "--repair", expect=3)
        assert [table[n] for n in ("missing", "extra", "shared", "repaired")] == [1, 0, True, True]
        pipeline.command("backfill", "t").wait()
        assert ids(replica) == [1, 2, 10]
        other.command("drop").wait()

    # Its rows outlast the other pipeline, which the first has never been restarted to see.
    db.sql("TRUNCATE t; INSERT INTO t VALUES (3)")
    assert CHOICE in first.stop_when_parked()
    assert ids(replica) == [1, 2, 10]
    replica.sink["shared"] = False
    pipeline.catch_up()
    assert ids(replica) == [3]


def test_rows_from_before_stop_a_sweep_after_drift(db, pipeline, replica):
    db.sql("""CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY LIST (id);
              CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
              CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1), (2)""")
    replica.db.sql("CREATE TABLE p (id int PRIMARY KEY, v text); INSERT INTO p VALUES (10)")
    pipeline.source["tables"] = ["p"]
    pipeline.catch_up()
    db.sql("DROP TABLE p1")
    assert CHOICE in refusal_of_both(pipeline)
    assert ids(replica, "p") == [1, 2, 10]
    replica.sink["shared"] = False
    pipeline.catch_up()
    assert ids(replica, "p") == [2]


@pytest.mark.parametrize(
    "columns", ["id int PRIMARY KEY", "id int", "id int PRIMARY KEY, v int UNIQUE"]
)
def test_an_interrupted_first_load_into_a_shared_table_finishes(db, pipeline, replica, columns):
    for side in (db, replica.db):
        side.sql(f"CREATE TABLE s ({columns}); ALTER TABLE s REPLICA IDENTITY FULL")
    replica.db.sql("INSERT INTO s VALUES (-1)")
    db.sql("INSERT INTO s SELECT generate_series(1, 500)")
    pipeline.source["tables"] = ["s"]
    pipeline.config["batch"] = {"max_rows": 100}
    for gone in (1, 2):
        pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 2))
        assert gone in ids(replica, "s")
        db.sql("DELETE FROM s WHERE id = %s", gone)
    pipeline.catch_up()
    assert ids(replica, "s") == [-1, *range(3, 501)]


def test_drop_releases_the_origin_and_the_row_and_a_new_start_is_exact(db, pipeline, replica):
    def reserved():
        rows = replica.db.rows
        return rows("TABLE pg_replication_origin") + rows("TABLE tidemark.progress")

    db.sql("INSERT INTO t VALUES (1), (2)")
    pipeline.catch_up()
    assert "would release" in pipeline.command("drop", "--dry-run").wait().log
    db.sql(f"ALTER DATABASE {replica.db.name} ALLOW_CONNECTIONS false")
    assert "left its replication origin" in pipeline.command("drop").wait().log
    assert (db.leftovers(), len(reserved())) == ([], 2)
    db.sql(f"ALTER DATABASE {replica.db.name} ALLOW_CONNECTIONS true")
    db.sql("ALTER TABLE t RENAME TO gone")
    pipeline.command("drop").wait()
    assert reserved() == []

    db.sql("ALTER TABLE gone RENAME TO t; DELETE FROM t WHERE id = 1")
    pipeline.catch_up()
    assert ids(replica) == [2]
    assert not verify(pipeline)["shared"]


def test_a_moved_source_and_a_renamed_sink_keep_their_tables(db, pipeline, replica, request):
    loose = "CREATE TABLE loose (id int); ALTER TABLE loose REPLICA IDENTITY FULL;"
    db.sql(f"{loose} INSERT INTO loose VALUES (1); INSERT INTO t VALUES (1), (2)")
    pipeline.source["tables"] = ["t", "loose"]
    pipeline.catch_up()
    db.drop_slot()
    moved = request.getfixturevalue("new_server")()
    moved.sql(f"{loose} CREATE TABLE t (id int PRIMARY KEY, v text)")
    moved.sql("INSERT INTO loose VALUES (1); INSERT INTO t VALUES (2)")
    pipeline.source.update(url=moved.url, on_gap="reload")
    pipeline.catch_up()
    assert (ids(replica), ids(replica, "loose")) == ([2], [1])

    pipeline.config["sinks"] = {"renamed": replica.sink}
    pipeline.catch_up()
    moved.sql("TRUNCATE t; INSERT INTO t VALUES (3)")
    pipeline.catch_up()
    assert (ids(replica), ids(replica, "loose")) == ([3], [1])
    assert not verify(pipeline)["shared"]
    assert len(replica.db.rows("TABLE pg_replication_origin")) == 1

    # With no record left of whose they are, the rows are neither deleted nor taken for current.
    replica.db.sql("DROP TABLE tidemark.progress")
    for _ in range(2):
        assert CHOICE in pipeline.refusal()


def test_a_table_that_the_last_release_fed_is_not_shared(db, pipeline, replica):
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    claim = replica.db.value("SELECT tables -> 'public.t' FROM tidemark.progress")
    released = {"public.t": {"oid": claim["oid"], "mark": claim["mark"]}}
    replica.db.sql("UPDATE tidemark.progress SET tables = %s", json.dumps(released))
    replica.db.sql("COMMENT ON TABLE tidemark.progress IS NULL")
    db.sql("TRUNCATE t; INSERT INTO t VALUES (2)")
    assert "loading" not in pipeline.catch_up().log
    assert ids(replica) == [2]


def test_dead_letters_keep_it_not_ready_until_repaired_or_moved_away(db, pipeline, replica):
    replica.db.sql("CREATE TABLE t (id int PRIMARY KEY, v text CONSTRAINT good CHECK (v <> 'bad'))")
    replica.sink["on_reject"] = "dead_letter"
    db.sql("INSERT INTO t VALUES (1, 'bad')")
    pipeline.catch_up()
    api = serve(pipeline)
    status = api.wait_for_phase("streaming")
    assert (status["ready"], status["sinks"][0]["dead_letters"]) == (False, 1)
    assert not verify(pipeline, "--repair", expect=3)["repaired"]
    assert not api.status()["ready"]

    replica.db.sql("ALTER TABLE t DROP CONSTRAINT good, ADD CHECK (id < 2)")
    assert verify(pipeline, "--repair", expect=3)["repaired"]
    api.wait_for_status(lambda status: status["ready"])
    db.sql("INSERT INTO t VALUES (2)")
    api.wait()
    assert not api.status()["ready"]
    api.wait_for_status(lambda status: "has 3 dead letters" in status["problems"][0])
    pipeline.state_file.with_name("dead-letters-out.jsonl").unlink()
    wait_until(lambda: api.status()["ready"])
