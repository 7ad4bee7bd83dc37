"""A composite value lists its fields by position, and the stream never says that they changed."""

import pytest

from harness.waiting import wait_until
from support.replicas import replica_fixture  # noqa: F401

SCHEMA = """
CREATE TYPE spot AS (x int, y int);
CREATE TYPE place AS (name text, zip varchar(5), at spot);
CREATE DOMAIN known AS place;
CREATE TABLE kind (id int PRIMARY KEY, label text);
CREATE TABLE t (id int PRIMARY KEY, n int, home known, visits place[], kind kind);
INSERT INTO t SELECT g, 0, p, ARRAY[p], '(1,a)'
  FROM generate_series(1, 3) g, CAST('(here,12345,"(1,2)")' AS place) p"""

MIGRATIONS = [
    "ALTER TYPE spot RENAME ATTRIBUTE x TO z",
    "ALTER TYPE spot DROP ATTRIBUTE y, ADD ATTRIBUTE w int",
    """CREATE TYPE mood AS ENUM ('ok');
       ALTER TYPE place DROP ATTRIBUTE name CASCADE, ADD ATTRIBUTE mood mood""",
    """ALTER TYPE spot RENAME ATTRIBUTE z TO a; ALTER TYPE spot RENAME ATTRIBUTE w TO z;
       ALTER TYPE spot RENAME ATTRIBUTE a TO w""",
    "ALTER TYPE place DROP ATTRIBUTE zip, ADD ATTRIBUTE zip numeric(6, 1)",
    "ALTER TABLE kind RENAME label TO title; ALTER TABLE kind ADD rank int",
]


@pytest.fixture(autouse=True)
def _schema(db, pipeline):
    db.sql(SCHEMA)
    pipeline.source["tables"] = ["kind", "t"]


def migrate(db, migration):
    db.sql("UPDATE t SET n = n + 1 WHERE id = 1")
    db.sql(f"{migration}; UPDATE t SET n = n + 1 WHERE id = 2")


def test_a_full_copy_follows_the_fields_by_itself(db, pipeline, replica):
    replica.sink["create_tables"] = "full"
    db.sql("CREATE INDEX ON t (((home).name))")
    pipeline.catch_up()
    for migration in MIGRATIONS:
        migrate(db, migration)
        pipeline.catch_up()
        replica.assert_same("kind", "t")


def test_a_value_that_comes_before_the_look_parks_nothing(db, pipeline, replica):
    replica.sink["create_tables"] = "full"
    process = pipeline.stream()
    pipeline.command("wait", "--lsn=now").wait()
    migrate(db, "ALTER TYPE spot ADD ATTRIBUTE z int")
    wait_until(lambda: not replica.differs("t"), "an equal replica")
    assert "parked" not in process.log


def test_others_types_park_with_sql_that_works(db, pipeline, replica):
    replica.copy_schema()
    pipeline.source["tables"] = ["t"]
    pipeline.catch_up()
    for migration in MIGRATIONS:
        migrate(db, migration)
        assert "has other fields" in replica.follow_fixes()[0]
        replica.assert_same("t")


@pytest.mark.parametrize("zip_type", ["varchar(3)", "varchar(20)"])
def test_values_that_a_fix_drops_are_read_again(db, pipeline, replica, zip_type):
    db.sql("""CREATE TYPE town AS (zip varchar(5), city text);
              CREATE TABLE u (id int PRIMARY KEY, town town);
              INSERT INTO u VALUES (1, '(123,Ys)')""")
    replica.copy_schema()
    pipeline.source["tables"] = ["u"]
    pipeline.catch_up()
    replica.db.sql(f"""ALTER TABLE u ALTER town TYPE text; DROP TYPE town;
                       CREATE TYPE town AS (zip {zip_type}, city text);
                       ALTER TYPE town OWNER TO {replica.role};
                       ALTER TABLE u ALTER town TYPE town USING town::town""")
    assert len(replica.follow_fixes()) == (zip_type == "varchar(3)")
    replica.assert_same("u")
    assert "was altered" not in pipeline.catch_up().log


def test_a_type_of_another_name_is_altered_and_filled(db, pipeline, replica):
    db.sql("""CREATE TYPE town AS (zip int); CREATE TABLE u (id int PRIMARY KEY, town town);
              INSERT INTO u VALUES (1, '(123)')""")
    replica.copy_schema()
    pipeline.source["tables"] = ["u"]
    replica.sink["alter_tables"] = True
    pipeline.catch_up()
    replica.db.sql("""ALTER TYPE town RENAME TO borough;
                      ALTER TYPE borough DROP ATTRIBUTE zip, ADD ATTRIBUTE zip date""")
    pipeline.catch_up()
    replica.assert_same("u")


def test_a_document_is_built_again_after_a_rename_that_was_undone(db, pipeline):
    query = "SELECT id, to_jsonb((home).at) AS at FROM t WHERE id = ANY($1)"
    pipeline.config["documents"] = {"spots": {"root": "t", "query": query}}
    pipeline.catch_up()
    before = len(pipeline.events)
    db.sql(f"{MIGRATIONS[0]}; ALTER TYPE spot RENAME ATTRIBUTE z TO x")
    pipeline.catch_up()
    rows = [event["new"] for event in pipeline.events[before:] if event["table"] == "spots"]
    assert [row["at"] for row in rows if row] == [{"x": 1, "y": 2}] * 3


def test_a_document_gets_a_renamed_field(db, pipeline):
    query = "SELECT id, to_jsonb((home).at) AS at FROM t WHERE id = ANY($1)"
    pipeline.config["documents"] = {"spots": {"root": "t", "query": query}}
    pipeline.catch_up()
    db.sql(MIGRATIONS[0])
    pipeline.catch_up()
    documents = [event["new"] for event in pipeline.events if event["table"] == "spots"]
    assert documents[-1]["at"] == {"z": 1, "y": 2}
