"""Reading a table again while the stream goes on."""

import pytest

from harness.waiting import wait_until
from support.churn import churn, create_table
from support.compare import assert_equal_to_source, differences
from support.replay import replay
from support.sinks import SINKS
from support.stores import RedisCache


def reads(pipeline):
    return [event["key"]["id"] for event in pipeline.events if event["op"] == "read"]


@pytest.fixture
def unloaded(db, pipeline):
    create_table(db, 2000)
    pipeline.source["snapshot"] = "never"


@pytest.mark.parametrize("sink", ["redis", "postgres", "opensearch", "feldera"])
def test_a_store_gains_what_it_lacks_and_loses_the_rest(request, db, pipeline, sink):
    create_table(db, 5000)
    pipeline.config["batch"] = {"max_rows": 200}
    with SINKS[sink](request.getfixturevalue) as store:
        pipeline.stream()
        wrong = [{"id": id, "v": "wrong", "n": 0, "large": None} for id in (3, 4999, 9999)]
        store.tamper("t", range(10, 20), wrong)
        assert differences(db, "t", store.rows("t"))
        with churn(db, 5000):
            pipeline.command("backfill", "t", "--rate", "5000").wait()
        db.wait_confirmed()
        assert_equal_to_source(db, "t", store.rows("t"))


@pytest.mark.core
def test_an_online_first_load_survives_kills_and_holds_no_snapshot(db, pipeline):
    create_table(db, 20_000)
    pipeline.source["snapshot"] = "online"
    pipeline.config["batch"] = {"max_rows": 50}
    with churn(db, 20_000):
        for share in (3000, 9000):
            process = pipeline.stream()
            wait_until(lambda share=share: len(reads(pipeline)) > share)
            process.kill()
        pipeline.catch_up()
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events, by_key=True)["t"])


@pytest.mark.own_server
@pytest.mark.parametrize("begun", [False, True], ids=["before", "during"])
def test_a_commit_that_is_streamed_and_not_yet_visible_wins(request, db, pipeline, begun):
    create_table(db, 2000)
    pipeline.source["snapshot"] = "never"
    with RedisCache(request.getfixturevalue) as cache:
        pipeline.stream()
        if begun:
            backfill = pipeline.command("backfill", "t", "--rate", "500")
            wait_until(lambda: cache.keys("t"))
        with db.stalled_commit("UPDATE t SET v = 'new' WHERE id = 1999"):
            wait_until(lambda: any(row["v"] == "new" for row in cache.rows("t")))
            if begun:
                wait_until(lambda: len(cache.keys("t")) == 2000)
            else:
                backfill = pipeline.command("backfill", "t").wait_for_log("open transactions")
        backfill.wait()
        assert_equal_to_source(db, "t", cache.rows("t"))


@pytest.mark.own_server(max_prepared_transactions=2)
def test_an_added_table_waits_for_the_prepared_transactions_of_its_own_database(db, pipeline, t):
    pipeline.catch_up()
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (1)")
    db.sql("CREATE DATABASE other")
    pipeline.source["tables"].append("u")
    with db.server.connect("other") as other:
        other.execute("BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'theirs'")
        db.sql("BEGIN; INSERT INTO t VALUES (7); PREPARE TRANSACTION 'ours'")
        process = pipeline.start().wait_for_log("waiting for 1 open transactions")
        assert reads(pipeline) == []
        db.sql("COMMIT PREPARED 'ours'")
        wait_until(lambda: reads(pipeline) == [1])
        process.stop()


@pytest.mark.usefixtures("unloaded")
def test_a_condition_chooses_rows_and_a_bad_one_stops_nothing(pipeline):
    process = pipeline.stream()
    log = pipeline.command("backfill", "t", "--where", "nothing > 1").wait(1).log
    assert "nothing" in log
    assert log.count("Fix: ") == 1
    pipeline.command("backfill", "t", "--where", "id % 700 = 0 -- few").wait()
    assert reads(pipeline) == [700, 1400]
    assert process.running


@pytest.mark.usefixtures("unloaded")
def test_it_resumes_after_a_restart_lets_the_slot_move_and_can_be_cancelled(db, pipeline):
    process = pipeline.stream()
    pipeline.command("backfill", "t", "--rate", "20", "--no-wait").wait()
    wait_until(lambda: len(reads(pipeline)) >= 10)
    process.stop()
    so_far = len(reads(pipeline))
    assert "resuming the backfill" in pipeline.stream().wait_for_backfill().log
    db.sql("INSERT INTO t VALUES (0)")
    db.wait_confirmed()
    wait_until(lambda: len(reads(pipeline)) > so_far)
    assert "already" in pipeline.command("backfill", "t").wait(1).log
    pipeline.command("backfill", "t", "--cancel").wait()
    assert reads(pipeline) == list(range(1, len(reads(pipeline)) + 1))
    assert len(reads(pipeline)) < 2000
    assert "not being backfilled" in pipeline.command("backfill", "t", "--cancel").wait(1).log


@pytest.mark.usefixtures("unloaded")
def test_refusals_name_their_cause(db, pipeline):
    db.sql("CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL")
    pipeline.source["tables"].append("keyless")
    assert "running" in pipeline.command("backfill", "t").wait(1).log
    pipeline.stream()
    for arguments, cause in [
        (["keyless"], "no key"),
        (["other"], "sends no table"),
        (["t", "--sink", "other"], "sink named other"),
    ]:
        assert cause in pipeline.command("backfill", *arguments).wait(1).log


@pytest.mark.core
def test_a_new_table_that_matches_a_glob_arrives_whole(db, pipeline):
    create_table(db, 1)
    pipeline.source["tables"] = ["t*"]
    pipeline.stream()
    db.sql("CREATE TABLE t2 (id int PRIMARY KEY); INSERT INTO t2 VALUES (1)")
    db.sql("CREATE TABLE t_keyless (n int); INSERT INTO t_keyless VALUES (1)")
    for row in (2, 3):
        db.sql(f"INSERT INTO t2 VALUES ({row})")
        wait_until(lambda: not differences(db, "t2", replay(pipeline.events, by_key=True)["t2"]))
    # This would fail if the table had been published.
    db.sql("UPDATE t_keyless SET n = 2")


def test_a_column_added_meanwhile_is_not_wiped_by_a_chunk(request, db, pipeline):
    create_table(db, 300)
    with RedisCache(request.getfixturevalue) as cache:
        pipeline.stream()
        backfill = pipeline.command("backfill", "t", "--rate", "200")
        pipeline.processes[0].wait_for_status(lambda status: status["load"] or not backfill.running)
        db.sql("ALTER TABLE t ADD added int; UPDATE t SET added = 5")
        backfill.wait()
        db.wait_confirmed()
        assert_equal_to_source(db, "t", cache.rows("t"))


@pytest.mark.core
def test_a_write_begun_before_its_table_was_added_is_not_lost(db, pipeline, t):
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (1)")
    pipeline.catch_up()
    writer = db.connect()
    writer.execute("BEGIN; INSERT INTO u VALUES (2)")
    pipeline.source["tables"].append("u")
    process = pipeline.start("--until", "now").wait_for_backfill()
    db.sql("INSERT INTO t VALUES (1)")
    wait_until(lambda: pipeline.events, "the stream to go on meanwhile")
    writer.execute("INSERT INTO u VALUES (3); COMMIT")
    process.wait()
    assert_equal_to_source(db, "u", replay(pipeline.events, by_key=True)["u"])


def test_an_added_sink_is_backfilled_alone(db, pipeline):
    create_table(db, 3)
    pipeline.catch_up()
    pipeline.config["sinks"]["screen"] = {"url": "stdout:"}
    process = pipeline.catch_up()
    assert "backfilled 3 rows" in process.log
    assert len(process.events) == len(pipeline.events) == 3
