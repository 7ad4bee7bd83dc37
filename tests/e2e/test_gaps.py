"""Disagreements between the state, the slot and the server."""

import shutil

import pytest

from harness.waiting import wait_until
from support.compare import assert_equal_to_source
from support.database import SLOT
from support.replay import replay

pytestmark = pytest.mark.usefixtures("t")


@pytest.fixture
def delivered(db, pipeline):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    db.wait_slot_free()


def assert_stops_then_reloads(db, pipeline, explanation):
    before = pipeline.events
    for _ in range(2):
        log = pipeline.refusal()
        assert explanation in log
        assert 'on_gap = "reload"' in log
    assert pipeline.events == before

    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    assert pipeline.events[len(before)]["op"] == "truncate"
    db.sql("INSERT INTO t VALUES (100)")
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


@pytest.mark.core
def test_a_recreated_slot_is_a_gap_and_a_reload_removes_stale_rows(db, pipeline, delivered):
    db.drop_slot()
    db.sql("DELETE FROM t")
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", SLOT)
    assert_stops_then_reloads(db, pipeline, "recreated")


def test_a_missing_slot_is_a_gap(db, pipeline, delivered):
    db.drop_slot()
    assert_stops_then_reloads(db, pipeline, "is gone")


def test_a_slot_advanced_by_someone_else_is_a_gap(db, pipeline, delivered):
    db.sql("INSERT INTO t VALUES (2)")
    db.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", SLOT)
    assert_stops_then_reloads(db, pipeline, "advanced by someone else")


@pytest.mark.core
@pytest.mark.own_server(max_slot_wal_keep_size="1MB")
def test_an_invalidated_slot_is_a_gap(db, pipeline, delivered):
    for _ in range(3):
        db.sql("UPDATE t SET id = id + 1; SELECT pg_switch_wal()")
    db.sql("CHECKPOINT")
    assert_stops_then_reloads(db, pipeline, "invalidated")


def test_another_server_is_a_gap_though_its_lsns_are_lower(db, pipeline, delivered, new_server):
    db.sql("SELECT pg_switch_wal(); INSERT INTO t VALUES (2)")
    pipeline.catch_up()
    other = new_server()
    other.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (7)")
    pipeline.source["url"] = other.url
    assert_stops_then_reloads(other, pipeline, "another server")


@pytest.mark.own_server
@pytest.mark.parametrize("new_timeline", [False, True])
def test_a_restored_server_is_a_gap(db, pipeline, delivered, new_timeline):
    server = db.server
    server.stop()
    server.run("cp", "-a", server.data, server.home / "backup")
    db.restart()
    db.sql("INSERT INTO t SELECT generate_series(1000, 3000)")
    pipeline.catch_up()

    server.stop()
    shutil.rmtree(server.data)
    (server.home / "backup").rename(server.data)
    if new_timeline:
        server.run("touch", server.data / "standby.signal")
        server.settings["hot_standby"] = "on"
    db.restart()
    if new_timeline:
        db.sql("SELECT pg_promote()")
        db.sql("INSERT INTO t SELECT generate_series(5000, 15000)")
    assert_stops_then_reloads(db, pipeline, "its timeline 2" if new_timeline else "its WAL ends")


@pytest.mark.core
def test_a_publication_replaced_while_down_is_a_gap(db, pipeline, delivered):
    db.sql(f"DROP PUBLICATION {SLOT}")
    db.sql("INSERT INTO t VALUES (2)")
    db.sql(f"CREATE PUBLICATION {SLOT} FOR TABLE t")
    assert_stops_then_reloads(db, pipeline, "publication")


@pytest.mark.core
@pytest.mark.parametrize("write", [False, True])
def test_a_publication_dropped_while_running_stops_the_pipeline(db, pipeline, delivered, write):
    process = pipeline.stream()
    db.sql(f"DROP PUBLICATION {SLOT}")
    if write:
        db.sql("INSERT INTO t VALUES (2)")
    assert "gap in the change stream" in process.wait(1).log
    assert_stops_then_reloads(db, pipeline, "publication")


@pytest.mark.core
def test_an_adopted_slot_older_than_its_publication_is_a_gap(db, pipeline):
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", SLOT)
    db.sql("INSERT INTO t VALUES (1)")
    db.sql(f"CREATE PUBLICATION {SLOT} FOR TABLE t")
    pipeline.source["snapshot"] = "never"
    assert_stops_then_reloads(db, pipeline, "did not exist")


def test_a_table_taken_out_of_the_publication_and_put_back_is_loaded_again(db, pipeline, delivered):
    process = pipeline.stream()
    db.sql(f"ALTER PUBLICATION {SLOT} DROP TABLE t; DELETE FROM t; INSERT INTO t VALUES (2)")
    wait_until(lambda: replay(pipeline.events)["t"] == [{"id": 2, "v": None}])
    assert "was changed" in process.log


@pytest.mark.parametrize(
    ("holds", "alter", "undo"),
    [
        ("TABLES IN SCHEMA public", "DROP TABLES IN SCHEMA public", "ADD TABLES IN SCHEMA public"),
        ("TABLE t", "SET (publish = 'insert')", "SET (publish = 'insert, update, delete')"),
    ],
)
def test_a_publication_altered_and_put_back_while_down_reloads(db, pipeline, holds, alter, undo):
    db.sql(f"CREATE PUBLICATION {SLOT} FOR {holds}; INSERT INTO t VALUES (1), (2)")
    pipeline.catch_up()
    db.sql(f"ALTER PUBLICATION {SLOT} {alter}")
    db.sql("DELETE FROM t WHERE id = 1")
    db.sql(f"ALTER PUBLICATION {SLOT} {undo}")
    assert "change to the publication" in pipeline.catch_up().log
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


def test_a_slot_without_state_is_taken_over_and_the_sink_replaced(db, pipeline, delivered):
    pipeline.state_file.unlink()
    db.sql("UPDATE t SET id = 2")
    assert "taking it over" in pipeline.catch_up().log
    row = {"id": 2, "v": None}
    assert pipeline.summary()[1:] == [("update", row), ("truncate", None), ("read", row)]


def test_a_slot_made_by_someone_else_is_streamed_from_where_it_stands(db, pipeline):
    db.sql("CREATE PUBLICATION theirs FOR TABLE t; INSERT INTO t VALUES (1)")
    db.sql("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    db.sql("INSERT INTO t VALUES (2)")
    pipeline.source.update(slot="theirs", publication="theirs", snapshot="never")
    del pipeline.source["tables"]
    pipeline.catch_up()
    assert pipeline.summary() == [("insert", {"id": 2, "v": None})]


@pytest.mark.parametrize("damage", ["", "{", '{"format": 1}', '{"format": 99}', None])
def test_unreadable_state_is_an_error_and_changes_nothing(db, pipeline, delivered, damage):
    before = (db.confirmed(), pipeline.events)
    if damage is None:
        pipeline.state_file.unlink()
        pipeline.state_file.mkdir()
    else:
        pipeline.state_file.write_text(damage)
    assert "state.json" in pipeline.refusal()
    assert (db.confirmed(), pipeline.events) == before
