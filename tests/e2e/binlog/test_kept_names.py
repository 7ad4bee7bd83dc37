"""The earlier names that hiding rules follow outlive the stream."""

import pytest

from binlog.sinks import Replica
from harness.waiting import wait_until
from support.pipeline import read_log


def hide_and_rename(db, pipeline):
    db.sql("""CREATE TABLE k (id int PRIMARY KEY, secret text, note text);
              INSERT INTO k VALUES (1, 'MARKER', 'open')""")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["k"], "exclude": ["secret"]}]
    pipeline.catch_up()
    db.sql("ALTER TABLE k RENAME COLUMN secret TO token; ALTER TABLE k ADD secret text")


def assert_loads_only_what_is_open(db, pipeline, table):
    db.sql(f"UPDATE {table} SET note = 'later'")
    pipeline.catch_up()
    assert [e["new"] for e in pipeline.events if e["op"] == "read" and e["table"] == table][-1] == {
        "id": 1,
        "note": "later",
    }
    assert b"MARKER" not in read_log(pipeline.log_dir)


@pytest.mark.flavors
@pytest.mark.parametrize("has_run_since", [True, False])
def test_earlier_names_outlive_drops(db, pipeline, has_run_since):
    hide_and_rename(db, pipeline)
    db.sql("RENAME TABLE k TO moved; CREATE TABLE k (id int PRIMARY KEY, secret text)")
    if has_run_since:
        pipeline.catch_up()
    for number in range(2):
        pipeline.command("drop").wait()
        pipeline.command("drop").wait()
        assert not pipeline.state_file.exists()
        pipeline.log_dir = pipeline.directory / f"log{number}"
        pipeline.sink["url"] = f"file:log{number}"
        assert_loads_only_what_is_open(db, pipeline, "moved")


def test_a_column_that_is_renamed_again_after_a_drop_stays_hidden(db, pipeline):
    hide_and_rename(db, pipeline)
    pipeline.command("drop").wait()
    db.sql("ALTER TABLE k RENAME COLUMN token TO third")
    pipeline.log_dir = pipeline.directory / "next"
    pipeline.sink["url"] = "file:next"
    assert_loads_only_what_is_open(db, pipeline, "k")


def test_check_tail_and_verify_know_the_names_that_a_drop_kept(request, db, pipeline):
    hide_and_rename(db, pipeline)
    pipeline.command("drop").wait()
    # Only the earlier name now makes the rule valid.
    db.sql("ALTER TABLE k DROP secret")
    with Replica(request.getfixturevalue) as replica:
        pipeline.command("check").wait()
        tail = pipeline.command("tail").wait_for_log("streaming")
        db.sql("INSERT INTO k VALUES (2, 'MARKER', 'open')")
        wait_until(lambda: tail.events)
        assert tail.stop().events[-1]["new"] == {"id": 2, "note": "open"}
        pipeline.catch_up()
        pipeline.command("verify").wait()
        assert "MARKER" not in str(replica.rows("k"))


@pytest.mark.own_server
def test_earlier_names_outlive_a_gap(db, pipeline):
    hide_and_rename(db, pipeline)
    pipeline.catch_up()
    db.sql("UPDATE k SET note = 'lost'")
    db.purge_binlogs()
    pipeline.source["on_gap"] = "reload"
    assert_loads_only_what_is_open(db, pipeline, "k")


@pytest.mark.own_server
def test_earlier_names_outlive_a_move_to_another_server(db, pipeline, new_server):
    hide_and_rename(db, pipeline)
    pipeline.catch_up()
    other = new_server()
    other.sql("""CREATE TABLE k (id int PRIMARY KEY, token text, note text, secret text);
                 INSERT INTO k VALUES (1, 'MARKER', 'open', NULL)""")
    pipeline.source |= {"url": other.url, "on_gap": "reload"}
    assert_loads_only_what_is_open(other, pipeline, "k")


def test_drop_keeps_nothing_if_nothing_was_renamed(db, t, pipeline):
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["v"]}]
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    pipeline.command("drop").wait()
    assert not pipeline.state_file.with_name("columns.json").exists()


@pytest.mark.parametrize(
    ("rule", "afterwards"),
    [
        (
            {"tables": ["k"], "exclude": ["secret"]},
            "CREATE TABLE k (id int PRIMARY KEY, secret int)",
        ),
        ({"exclude": [r"/.*\.k\.secret/"]}, "DO 0"),
    ],
)
def test_a_table_that_is_renamed_after_a_drop_keeps_its_columns_hidden(
    db, pipeline, rule, afterwards
):
    db.sql("""CREATE TABLE k (id int PRIMARY KEY, secret text, note text);
              INSERT INTO k VALUES (1, 'MARKER', 'open')""")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [rule]
    pipeline.catch_up()
    pipeline.command("drop").wait()
    pipeline.command("drop").wait()
    db.sql(f"RENAME TABLE k TO moved; {afterwards}")
    pipeline.log_dir = pipeline.directory / "next"
    pipeline.sink["url"] = "file:next"
    assert_loads_only_what_is_open(db, pipeline, "moved")
