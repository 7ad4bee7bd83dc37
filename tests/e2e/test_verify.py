"""Comparing copies with their source, and mending them."""

import json
import os

import pytest

from harness.waiting import wait_until
from support.churn import churn, create_table
from support.feldera import REAL_URL
from support.sinks import SINKS
from support.stores import RedisCache, Replica

# Set it to a million for the full proof, which takes minutes.
ROWS = int(os.environ.get("TIDEMARK_TEST_VERIFY_ROWS", "5000"))
DELETED, ALTERED = range(1, 41), range(41, 76)
ADDED = range(10_000_001, 10_000_026)
READABLE = ["redis", "postgres", "opensearch", "feldera"]


def verify(pipeline, *arguments, expect=0):
    (report,) = pipeline.command("verify", "--json", *arguments).wait(expect).events
    assert report["equal"] == (expect == 0)
    return report["tables"]


def counts(table):
    return table["missing"], table["different"], table["extra"]


def damage(store):
    changed = [{"id": id, "v": "wrong", "n": 0, "large": None} for id in (*ALTERED, *ADDED)]
    store.tamper("t", DELETED, changed)


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
@pytest.mark.parametrize("sink", READABLE)
def test_exactly_the_damage_is_found_and_repaired(request, db, pipeline, sink, running):
    create_table(db, ROWS)
    with SINKS[sink](request.getfixturevalue) as store:
        process = pipeline.stream()
        if not running:
            process.stop()
        damage(store)
        with churn(db, ROWS, first=1000):
            (table,) = verify(pipeline, expect=3)
            assert counts(table) == (len(DELETED), len(ALTERED), len(ADDED))
            for sample in table["samples"]:
                ids = {"missing": DELETED, "different": ALTERED, "extra": ADDED}[sample["kind"]]
                assert sample["key"]["id"] in ids
                assert sample["columns"] == (["v"] if ids is ALTERED else [])
            assert verify(pipeline, "--repair", expect=3)[0]["repaired"]
        db.wait_confirmed() if running else pipeline.catch_up()
        (table,) = verify(pipeline)
        assert (table["rows"], table["changing"]) == (db.value("SELECT count(*) FROM t"), 0)


@pytest.mark.parametrize(
    "sink", ["redis", "postgres", pytest.param("opensearch", marks=pytest.mark.long), "feldera"]
)
def test_a_busy_pipeline_raises_no_alarm(request, db, pipeline, sink):
    create_table(db, 2000)
    with SINKS[sink](request.getfixturevalue):
        pipeline.stream()
        with churn(db, 2000):
            for _ in range(20):
                assert counts(verify(pipeline)[0]) == (0, 0, 0)


@pytest.mark.parametrize("sink", ["redis", "postgres", "opensearch"])
def test_documents_and_shaped_rows_are_compared_as_they_were_sent(request, db, pipeline, sink):
    create_table(db, 50)
    query = "SELECT id, upper(v) AS loud FROM t WHERE id = ANY($1)"
    pipeline.config["documents"] = {"shouted": {"root": "t", "query": query}}
    pipeline.sink["shape"] = [
        {"tables": ["t"], "exclude": ["large"], "mask": {"v": {"constant": "hidden"}}}
    ]
    with SINKS[sink](request.getfixturevalue) as store:
        pipeline.stream()
        assert [table["rows"] for table in verify(pipeline)] == [50, 50]
        store.tamper("shouted", [1], [{"id": 2, "loud": "quiet"}, {"id": 99, "loud": "?"}])
        verify(pipeline, "--table", "t")
        (table,) = verify(pipeline, "--table", "shouted", "--repair", expect=3)
        assert counts(table) == (1, 1, 1)
        verify(pipeline, "--sink", "out")


@pytest.mark.skipif(bool(REAL_URL), reason="only the double can be told to fail")
def test_a_reply_of_feldera_that_was_cut_between_rows_is_asked_for_again(request, db, pipeline):
    create_table(db, 100)
    with SINKS["feldera"](request.getfixturevalue) as store:
        pipeline.catch_up()
        store.tamper("t", [], [{"id": 101, "v": "wrong", "n": 0, "large": None}])
        store.double.query_faults = ["short"]
        assert counts(verify(pipeline, expect=3)[0]) == (0, 0, 1)
        assert not store.double.query_faults


def test_a_schedule_publishes_and_repairs(request, db, pipeline):
    create_table(db, 100)
    pipeline.config["verify"] = {"every": "1s", "repair": True}
    result = pipeline.state_file.with_name("verify.json")
    with RedisCache(request.getfixturevalue) as cache:
        process = pipeline.stream()
        cache.tamper("t", [1], [])
        process.wait_for_trouble("1 missing")
        wait_until(lambda: json.loads(result.read_text())["equal"])
        assert len(cache.keys("t")) == 100


def test_a_sink_that_cannot_be_read_is_not_called_equal(db, pipeline):
    create_table(db, 1)
    pipeline.catch_up()
    assert "nothing could be compared" in pipeline.command("verify").wait(1).log
    assert "no sink named" in pipeline.command("verify", "--sink", "other").wait(2).log


@pytest.mark.own_server
def test_a_sink_ahead_of_what_the_source_shows_is_no_fault(request, db, pipeline):
    create_table(db, 10)
    with RedisCache(request.getfixturevalue) as cache:
        pipeline.stream()
        with db.stalled_commit("DELETE FROM t WHERE id = 1"):
            wait_until(lambda: len(cache.keys("t")) == 9)
            assert verify(pipeline)[0]["changing"] == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "key"),
    [
        ("int", "numeric(12, 2)", "7"),
        ("varchar(5)", "char(5)", "a"),
        ("text", "uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
    ],
)
def test_a_key_that_the_sink_spells_its_own_way_costs_no_row(
    request, db, pipeline, ours, theirs, key
):
    db.sql(f"CREATE TABLE t (id {ours} PRIMARY KEY); INSERT INTO t VALUES ('{key}')")
    with Replica(request.getfixturevalue) as replica:
        replica.db.sql(f"CREATE TABLE t (id {theirs} PRIMARY KEY)")
        pipeline.stream()
        pipeline.command("backfill", "t").wait()
        assert len(replica.rows("t")) == 1


def test_damage_finer_than_the_sources_type_is_found(request, db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n numeric(10, 2), b bool)")
    db.sql("INSERT INTO t VALUES (1, 19.9, true), (2, NULL, NULL)")
    with Replica(request.getfixturevalue) as replica:
        replica.db.sql("CREATE TABLE t (id numeric(9, 1) PRIMARY KEY, n numeric, b text)")
        pipeline.catch_up()
        verify(pipeline)
        replica.db.sql("UPDATE t SET n = 19.904 WHERE id = 1")
        assert counts(verify(pipeline, expect=3)[0]) == (0, 1, 0)
