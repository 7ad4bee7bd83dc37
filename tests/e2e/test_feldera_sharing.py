"""Feldera tables that hold other writers' rows too."""

import pytest

from support.feldera import setting_in
from support.pipeline import CRASHED, crash_at

KEY = "id INTEGER NOT NULL PRIMARY KEY"
THEIRS = {"id": 100, "v": "theirs"}


def ids(feldera):
    return sorted(row["id"] for row in feldera.rows("t"))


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


def test_a_table_that_was_fed_with_no_record_of_it_is_ours(db, pipeline, feldera, t):
    db.sql("INSERT INTO t VALUES (1)")
    feldera.deploy()
    pipeline.catch_up()
    for record in pipeline.state_file.parent.glob("feldera-*"):
        record.unlink()
    db.sql("TRUNCATE t")
    assert "loading" not in pipeline.catch_up().log
    assert ids(feldera) == []
