"""Migrations of a column that is a sink's key or route, and not the source's key."""

import pytest

from support.feldera import setting_in
from support.refusals import refusal_of_both
from support.stores import Replica

REWRITE = "ALTER TABLE t ALTER v TYPE text USING upper(v)"
REPLACE = "ALTER TABLE t DROP v; ALTER TABLE t ADD v text DEFAULT 'A'"


@pytest.fixture(autouse=True)
def row(db, t):
    db.sql("ALTER TABLE t ADD n int, ALTER v SET NOT NULL, REPLICA IDENTITY FULL")
    db.sql("INSERT INTO t VALUES (1, 'a', 1)")


@pytest.fixture
def replica(request):
    with Replica(request.getfixturevalue) as replica:
        replica.db.sql("CREATE TABLE t (id int, v text PRIMARY KEY, n int)")
        replica.sink["shape"] = [{"key": ["v"]}]
        yield replica


def test_a_shared_mirror_parks_only_for_its_key_and_the_fix_works(db, pipeline, replica):
    replica.db.sql("INSERT INTO t VALUES (10, 'theirs', 0)")
    pipeline.catch_up()
    db.sql("ALTER TABLE t ALTER n TYPE int USING n + 1")
    pipeline.catch_up()
    db.sql(REWRITE)
    error = refusal_of_both(pipeline)
    assert replica.db.rows("SELECT v, n FROM t ORDER BY id") == [("a", 2), ("theirs", 0)]
    replica.sink["shared"] = setting_in(error, "shared")
    pipeline.catch_up()
    assert replica.db.rows("TABLE t") == [(1, "A", 2)]


def test_feldera_loses_the_rows_under_a_renamed_label(db, pipeline, feldera):
    db.sql("CREATE TYPE kind AS ENUM ('a'); ALTER TABLE t ALTER v TYPE kind USING v::kind")
    feldera.deploy("CREATE TABLE t (id INTEGER, v VARCHAR NOT NULL PRIMARY KEY, n INTEGER);")
    pipeline.catch_up()
    db.sql("ALTER TYPE kind RENAME VALUE 'a' TO 'b'")
    pipeline.catch_up()
    assert feldera.rows("t") == [{"id": 1, "v": "b", "n": 1}]


@pytest.mark.parametrize(("column", "migration"), [("v", REPLACE), ("route", REWRITE)])
def test_a_routed_log_empties_the_old_route(db, pipeline, column, migration):
    pipeline.sink.update(topic=f"t.{{row.{column}}}", contents="records", tombstones=False)
    if column == "route":
        pipeline.sink["shape"] = [{"compute": {"route": {"type": "text", "value": "row.v"}}}]
    pipeline.catch_up()
    db.sql(migration)
    pipeline.catch_up()
    sent = [(record["topic"], record["value"]["op"]) for record in pipeline.events]
    assert ("t.a", "truncate") in sent
    assert sent[-1] == ("t.A", "read")
