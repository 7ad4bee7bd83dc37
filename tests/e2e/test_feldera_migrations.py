"""Columns of the Feldera program that lose their source."""

import re
import tomllib

import pytest

from support.feldera import setting_in
from support.refusals import refusal_of_both

LOST = "Feldera column t.v would lose its values"
RENAME = "ALTER TABLE t RENAME v TO w"
SWAP = """CREATE TABLE shadow (id int PRIMARY KEY, w text); INSERT INTO shadow TABLE t;
          DROP TABLE t; ALTER TABLE shadow RENAME TO t"""


@pytest.fixture
def fed(db, pipeline, faulty_feldera, t):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    faulty_feldera.deploy()
    pipeline.catch_up()
    return faulty_feldera


def test_a_rename_while_running_parks_until_the_shape_renames_it_back(db, pipeline, fed):
    process = pipeline.stream()
    db.sql(f"{RENAME}; INSERT INTO t VALUES (2, 'b')")
    trouble = process.stop_when_parked()
    assert LOST in trouble
    assert fed.rows("t") == [{"id": 1, "v": "a"}]
    rename = re.search(r"rename = \{.*?\}", trouble)[0].replace("NEW_NAME", "w")
    pipeline.sink["shape"] = [{"tables": setting_in(trouble, "tables"), **tomllib.loads(rename)}]
    pipeline.catch_up()
    assert {row["id"]: row["v"] for row in fed.rows("t")} == {1: "a", 2: "b"}


@pytest.mark.parametrize(
    ("migration", "is_dropped"),
    [("ALTER TABLE t DROP v", False), (SWAP, False), (RENAME, True)],
    ids=["dropped column", "copy and swap", "rename after tidemark drop"],
)
def test_a_lost_column_parks_until_the_program_is_redeployed(
    db, pipeline, fed, migration, is_dropped
):
    if is_dropped:
        pipeline.command("drop").wait()
    db.sql(migration)
    assert LOST in pipeline.refusal()
    assert fed.rows("t") == [{"id": 1, "v": "a"}]
    fed.redeploy()
    pipeline.catch_up()
    fed.assert_equal()


def test_an_excluded_column_is_cleared_and_may_then_be_dropped(db, pipeline, fed):
    pipeline.sink["shape"] = [{"include": ["id"]}]
    pipeline.catch_up()
    assert fed.rows("t") == [{"id": 1, "v": None}]
    db.sql("ALTER TABLE t DROP v")
    pipeline.catch_up()


def test_a_computed_column_under_another_name_is_refused(db, pipeline, feldera, t):
    size = {"type": "integer", "value": "row.id + 1"}
    pipeline.sink["shape"] = [{"compute": {"size": size}}]
    feldera.deploy()
    pipeline.catch_up()
    pipeline.sink["shape"] = [{"compute": {"amount": size}}]
    assert "t.size would lose its values" in refusal_of_both(pipeline)


def test_a_documents_field_under_another_name_is_refused(db, pipeline, feldera, t):
    del pipeline.source["tables"]
    query = "SELECT id, v AS {} FROM t WHERE id = ANY($1)"
    document = {"root": "t", "query": query.format("body")}
    pipeline.config["documents"] = {"doc": document}
    feldera.deploy()
    pipeline.catch_up()
    document["query"] = query.format("words")
    assert "doc.body would lose its values" in pipeline.refusal()
