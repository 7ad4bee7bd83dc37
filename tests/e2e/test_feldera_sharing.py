"""Feldera tables that hold other writers' rows too."""

import shutil
from contextlib import closing

import pytest

from harness.waiting import wait_until
from support.feldera import setting_in
from support.pipeline import CRASHED, Pipeline, crash_at
from support.refusals import refusal_of_both

KEY = "id INTEGER NOT NULL PRIMARY KEY"
THEIRS = {"id": 100, "v": "theirs"}


def ids(feldera):
    return sorted(row["id"] for row in feldera.rows("t"))


def forget_notes(pipeline):
    for notes in pipeline.state_file.parent.glob("notes-*"):
        notes.unlink()


def test_rows_from_before_our_first_load_stay_until_the_user_says_otherwise(
    db, pipeline, faulty_feldera, t
):
    feldera = faulty_feldera.deploy()
    feldera.tamper("t", [], [THEIRS])
    db.sql("INSERT INTO t VALUES (1), (2)")
    pipeline.command("check").wait()
    assert not pipeline.state_file.parent.exists()
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 1))
    process = pipeline.stream()
    pipeline.command("backfill", "t").wait()
    pipeline.command("verify", "--repair").wait()
    process.stop()
    assert ids(feldera) == [1, 2, 100]

    # After a restart of Feldera, whatever is there before our load is not ours.
    feldera.double.start()
    feldera.tamper("t", [], [THEIRS])
    pipeline.catch_up()
    assert ids(feldera) == [1, 2, 100]

    db.sql("INSERT INTO t VALUES (3); TRUNCATE t")
    log = pipeline.refusal()
    assert "held rows before" in log
    assert ids(feldera) == [1, 2, 100]
    assert not feldera.double.engine.in_transaction
    pipeline.sink["shared"] = setting_in(log, "shared")
    pipeline.catch_up()
    assert ids(feldera) == []


@pytest.mark.parametrize("told_by", ["connector", "setting"])
def test_a_table_that_others_are_known_to_write_is_never_emptied(
    db, pipeline, faulty_feldera, t, told_by
):
    connectors = """WITH ('connectors' = '[{"transport": {"name": "kafka_input"}}]')"""
    if told_by == "setting":
        pipeline.sink["shared"], connectors = True, ""
    feldera = faulty_feldera.deploy(f"CREATE TABLE t ({KEY}, v VARCHAR) {connectors};")
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    feldera.tamper("t", [], [THEIRS])
    pipeline.command("verify").wait()
    db.sql("TRUNCATE t")
    assert "which is shared" in pipeline.refusal()
    assert ids(feldera) == [1, 100]

    # Feldera restarts, and then Tidemark does before it has sent the table anything.
    db.sql("INSERT INTO t VALUES (2)")
    feldera.double.start()
    feldera.tamper("t", [], [THEIRS])
    feldera.double.behaviour.paused = True
    process = pipeline.start()
    wait_until(lambda: feldera.double.engine.incarnation in str(pipeline.saved_state()))
    process.kill()
    feldera.double.behaviour.paused = False
    pipeline.catch_up()
    assert ids(feldera) == [2, 100]


def test_a_table_that_was_fed_with_no_record_of_it_is_ours(db, pipeline, feldera, t):
    db.sql("INSERT INTO t VALUES (1)")
    feldera.deploy()
    pipeline.catch_up()
    forget_notes(pipeline)
    db.sql("TRUNCATE t; INSERT INTO t VALUES (2)")
    assert "loading" not in pipeline.catch_up().log
    assert ids(feldera) == [2]

    forget_notes(pipeline)
    pipeline.command("drop").wait()
    db.sql("DELETE FROM t")
    pipeline.catch_up()
    assert ids(feldera) == []


def test_a_table_stays_shared_under_another_machine_url_or_name(db, pipeline, faulty_feldera, t):
    feldera = faulty_feldera.deploy()
    feldera.tamper("t", [], [THEIRS])
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    pipeline.config["state"] = {"store": "source"}
    pipeline.catch_up()
    shutil.rmtree(pipeline.state_file.parent)
    pipeline.command("verify").wait()
    pipeline.sink["url"] = pipeline.sink["url"].replace("127.0.0.1", "localhost")
    process = pipeline.stream()
    pipeline.command("backfill", "t").wait()
    process.stop()
    pipeline.config["sinks"] = {"renamed": pipeline.sink}
    process = pipeline.stream()
    pipeline.command("backfill", "t").wait()
    process.stop()
    assert ids(feldera) == [1, 100]


@pytest.mark.parametrize("state", [{}, {"store": "source"}], ids=["directory", "table"])
def test_whose_rows_they_are_is_known_after_drop_until_feldera_restarts(
    db, pipeline, faulty_feldera, t, state
):
    pipeline.config["state"] = state
    feldera = faulty_feldera.deploy()
    feldera.tamper("t", [], [THEIRS])
    db.sql("INSERT INTO t VALUES (1), (2)")
    pipeline.catch_up()
    pipeline.command("drop").wait()
    for _ in range(2):
        assert "which is shared" in refusal_of_both(pipeline)
    assert ids(feldera) == [1, 2, 100]

    feldera.double.start()
    pipeline.catch_up()
    for _ in range(2):
        pipeline.command("drop").wait()
    db.sql("DELETE FROM t WHERE id = 1")
    pipeline.catch_up()
    assert ids(feldera) == [2]
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert ids(feldera) == []


@pytest.fixture
def second(db, pipeline, faulty_feldera, t):
    """Another pipeline, which feeds table t from table u."""
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL)")
    faulty_feldera.deploy()
    (directory := pipeline.directory.with_name(pipeline.directory.name + "-second")).mkdir()
    with closing(Pipeline(db.url, directory)) as second:
        second.config["name"] = "second"
        second.source["tables"] = ["u"]
        second.sink.update(pipeline.sink, rename={"u": "t"})
        yield second


@pytest.mark.parametrize("joins", ["later", "while empty", "at once", "after a restart"])
def test_two_pipelines_leave_each_others_rows_by_default(
    db, pipeline, second, faulty_feldera, joins
):
    feldera, double = faulty_feldera, faulty_feldera.double
    if joins in ("while empty", "at once"):
        pipeline.catch_up()
        second.catch_up()
    db.sql("INSERT INTO t VALUES (1); INSERT INTO u VALUES (10)")
    if joins == "at once":
        ingress = double.ingress

        def let_the_second_overtake(spelled, parameters, body):
            if body != b"[]":
                double.ingress = ingress
                second.catch_up()
            return ingress(spelled, parameters, body)

        double.ingress = let_the_second_overtake
        pipeline.sink["transactions"] = second.sink["transactions"] = False
    if joins == "after a restart":
        pipeline.catch_up()
        double.start()
        second.catch_up()
    pipeline.catch_up()
    first = pipeline.stream()
    second.catch_up()
    pipeline.command("backfill", "t").wait()
    for each in (pipeline, second):
        each.command("verify", "--repair").wait()
    first.stop()
    assert ids(feldera) == [1, 10]
    if joins != "later":
        return

    double.start()
    for each in (pipeline, second):
        each.catch_up()
    db.sql("TRUNCATE t")
    log = pipeline.refusal()
    assert "another writer" in log
    assert ids(feldera) == [1, 10]
    pipeline.sink["shared"] = setting_in(log, "shared")
    pipeline.catch_up()
    assert ids(feldera) == []


def test_our_own_request_across_a_restart_is_no_other_writer(db, pipeline, faulty_feldera, t):
    double = faulty_feldera.deploy().double
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.stream()
    ingress = double.ingress

    def restart_first(*request):
        double.ingress = ingress
        double.start()
        return ingress(*request)

    double.ingress = restart_first
    db.sql("INSERT INTO t VALUES (2)")
    db.wait_confirmed()
    db.sql("TRUNCATE t; INSERT INTO t VALUES (3)")
    db.wait_confirmed()
    assert ids(faulty_feldera) == [3]


def test_a_reload_of_a_shared_table_that_dies_at_once_goes_on(db, pipeline, faulty_feldera, t):
    feldera = faulty_feldera.deploy()
    pipeline.sink["shared"] = True
    pipeline.config["batch"] = {"max_rows": 1}
    db.sql("INSERT INTO t SELECT generate_series(1, 9)")
    pipeline.catch_up()
    feldera.double.start()
    feldera.tamper("t", [], [THEIRS])
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 3))
    wait_until(lambda: 1 in ids(feldera))
    db.sql("DELETE FROM t WHERE id = 1")
    pipeline.catch_up()
    assert ids(feldera) == [*range(2, 10), 100]
