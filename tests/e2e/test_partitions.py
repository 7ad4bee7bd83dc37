import json

import pytest

from support.compare import assert_equal_to_source
from support.replay import replay
from support.replicas import replica_fixture  # noqa: F401

SHARED_KEY = "two of them share a value of it"
BEYOND_ONE_PAGE = 100_010


@pytest.fixture(autouse=True)
def _tables(db):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
              CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
              CREATE TABLE t2 (v text, id int NOT NULL) PARTITION BY RANGE (id);
              CREATE TABLE t2a PARTITION OF t2 DEFAULT;
              ALTER TABLE t ATTACH PARTITION t2 FOR VALUES FROM (10) TO (20);
              INSERT INTO t VALUES (1, 'a'), (11, 'b')""")


@pytest.fixture(params=["through the root", "by leaf"])
def publication(request, db):
    if request.param == "by leaf":
        db.sql("CREATE PUBLICATION tidemark_default FOR TABLE t")


@pytest.mark.core
def test_partitions_go_by_the_roots_name_and_column_order(db, pipeline, publication):
    pipeline.source["tables"] = ["public.*"]
    pipeline.stream()
    db.sql("CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (20) TO (30)")
    db.sql("INSERT INTO t VALUES (12, 'c'), (21, 'd'); UPDATE t SET id = 13 WHERE id = 1")
    db.wait_confirmed()
    assert {event["table"] for event in pipeline.events} == {"t"}
    assert {tuple(event["new"]) for event in pipeline.events if event["new"]} == {("id", "v")}
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])

    db.sql("TRUNCATE t")
    db.wait_confirmed()
    assert [event["op"] for event in pipeline.events[-2:]] == ["insert", "truncate"]


def test_truncating_one_leaf_of_a_publication_by_leaf_is_a_gap(db, pipeline):
    db.sql("CREATE PUBLICATION tidemark_default FOR TABLE t")
    assert "publish_via_partition_root" in pipeline.catch_up().log
    db.sql("TRUNCATE t1")
    assert "partitions of public.t were truncated" in pipeline.refusal()
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


@pytest.mark.core
def test_full_on_the_parent_does_not_invent_nulls_for_a_thin_leaf(db, pipeline, publication):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    assert 'ALTER TABLE "public"."t1" REPLICA IDENTITY FULL' in pipeline.catch_up().log
    db.sql("UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 1")
    pipeline.catch_up()
    assert [event["old"] for event in pipeline.events[2:]] == [None, {"id": 1}]


@pytest.mark.core
def test_a_thin_leaf_is_noticed_even_if_it_came_and_went_unseen(db, pipeline):
    for table in ("t", "t1", "t2a"):
        db.sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (2, NULL); DELETE FROM t WHERE id = 2")
    db.sql("CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (20) TO (30)")
    db.sql("INSERT INTO t VALUES (21, 'd'); DELETE FROM t WHERE id = 21")
    db.sql("DROP TABLE t3")
    pipeline.catch_up()
    deleted = [event["old"] for event in pipeline.events if event["op"] == "delete"]
    assert deleted == [{"id": 2, "v": None}, {"id": 21}]


def test_a_table_truncated_alongside_is_not_taken_for_a_thin_leaf(db, pipeline):
    pipeline.source["on_drift"] = "warn"
    db.sql(
        "CREATE TABLE u (id int PRIMARY KEY); CREATE PUBLICATION tidemark_default FOR TABLE t, u"
    )
    db.sql("ALTER PUBLICATION tidemark_default SET (publish_via_partition_root)")
    for table in ("t", "t1", "t2a"):
        db.sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
    pipeline.catch_up()
    db.sql("TRUNCATE t, u; INSERT INTO t VALUES (1, NULL); DELETE FROM t")
    pipeline.catch_up()
    assert pipeline.events[-1]["old"] == {"id": 1, "v": None}


def test_a_leaf_whose_identity_lacks_the_key_is_refused(db, pipeline):
    db.sql("ALTER TABLE t1 ALTER v SET NOT NULL; CREATE UNIQUE INDEX by_v ON t1 (v)")
    db.sql("ALTER TABLE t1 REPLICA IDENTITY USING INDEX by_v")
    assert "partition public.t1 lacks id" in pipeline.refusal()
    assert db.leftovers() == []


def test_a_partition_listed_beside_its_root_is_a_duplicate(pipeline):
    pipeline.source["tables"] = ["t", "t2a"]
    assert "public.t2a is a duplicate" in pipeline.refusal(2)


def test_a_partition_can_be_listed_by_itself(db, pipeline):
    pipeline.source["tables"] = ["t1"]
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (2), (12)")
    pipeline.catch_up()
    assert_equal_to_source(db, "t1", replay(pipeline.events)["t1"])


def key_partitions_alone(db, pipeline, rows=9, key="id"):
    db.sql(f"""CREATE TABLE e (day int NOT NULL, id int NOT NULL) PARTITION BY LIST (day);
               CREATE TABLE e1 PARTITION OF e (PRIMARY KEY ({key})) FOR VALUES IN (1);
               CREATE TABLE e2 PARTITION OF e (PRIMARY KEY ({key})) DEFAULT;
               INSERT INTO e SELECT 1, generate_series(1, {rows})""")
    pipeline.source["tables"] = ["t", "e"]


def test_a_key_that_partitions_share_is_found_beyond_the_lowest(db, pipeline):
    key_partitions_alone(db, pipeline, BEYOND_ONE_PAGE)
    db.sql("INSERT INTO e VALUES (2, 100000)")
    assert SHARED_KEY in pipeline.refusal()


def test_a_shared_key_that_is_written_later_stops_the_table(db, pipeline, replica):
    key_partitions_alone(db, pipeline, BEYOND_ONE_PAGE)
    pipeline.catch_up()
    process = pipeline.stream()
    db.sql(f"INSERT INTO e VALUES (2, {BEYOND_ONE_PAGE})")
    process.wait_for_status(lambda status: SHARED_KEY in str(status["problems"]))
    assert not process.status()["ready"]
    process.stop()

    db.sql("INSERT INTO t VALUES (2, 'c')")
    fix = pipeline.refusal().split(f"{SHARED_KEY}. Fix: ")[-1].splitlines()[0]
    replica.assert_same("t")
    db.sql(fix)
    replica.follow_fixes()
    assert replica.db.value("SELECT count(*) FROM e") == BEYOND_ONE_PAGE + 1


@pytest.mark.core
@pytest.mark.parametrize("deleted_day", [1, 2])
def test_the_survivor_of_a_shared_key_is_restored(db, pipeline, replica, deleted_day):
    key_partitions_alone(db, pipeline)
    pipeline.catch_up()
    db.sql("INSERT INTO e VALUES (2, 5)")
    db.sql(f"DELETE FROM e WHERE id = 5 AND day = {deleted_day}")
    pipeline.catch_up()
    replica.assert_same("e")


def test_a_key_that_moves_or_comes_back_reads_nothing_again(db, pipeline):
    key_partitions_alone(db, pipeline)
    pipeline.catch_up()
    before = len(pipeline.events)
    db.sql("UPDATE e SET day = 2 WHERE id = 1")
    db.sql("DELETE FROM e WHERE id = 2")
    db.sql("UPDATE e SET id = 2 WHERE id = 3")
    pipeline.catch_up()
    ops = [event["op"] for event in pipeline.events[before:]]
    assert "delete" in ops
    assert "read" not in ops


def test_a_lookup_that_a_crash_left_undecided_mends_the_copy(db, pipeline, replica):
    key_partitions_alone(db, pipeline)
    pipeline.catch_up()
    path = pipeline.state_file.with_name("keys.json")
    findings = json.loads(path.read_text())
    findings["tables"][0]["is_doubted"] = True
    path.write_text(json.dumps(findings))
    replica.db.sql("DELETE FROM e WHERE id = 5")
    pipeline.catch_up()
    replica.assert_same("e")


def test_a_key_that_decides_the_partition_is_not_checked(db, pipeline):
    key_partitions_alone(db, pipeline, key="id, day")
    pipeline.catch_up()
    assert not pipeline.state_file.with_name("keys.json").exists()
