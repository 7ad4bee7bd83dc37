"""Durability, atomicity and restarts. All of these need the double."""

import threading

import pytest

from harness.waiting import wait_until
from support.database import lsn_number
from support.feldera_bank import TOTAL, Bank
from support.replay import repeated_positions


@pytest.fixture
def feldera(faulty_feldera):
    return faulty_feldera


@pytest.fixture
def double(feldera, t):
    return feldera.deploy().double


@pytest.mark.parametrize("ack", ["durable", "accepted"])
def test_a_token_that_never_completes_leaves_the_slot_still(db, pipeline, double, ack):
    pipeline.config["unsafe"] = {"ack": ack}
    pipeline.server_settings(wal_sender_timeout="2s")
    pipeline.stream()
    double.behaviour.stalled = True
    db.sql("INSERT INTO t VALUES (1)")
    committed = lsn_number(db.wal_end())
    wait_until(lambda: double.requests["completion_status"] > 20)
    db.flush_wal()
    db.wait_confirmed() if ack == "accepted" else db.wait_received()
    assert (db.confirmed() >= committed) == (ack == "accepted")


def test_sending_goes_on_while_tokens_are_pending(db, pipeline, feldera, double):
    pipeline.stream()
    double.behaviour.stalled = True
    for n in range(1, 6):
        db.sql("INSERT INTO t VALUES (%s)", n)
        wait_until(lambda n=n: double.engine.queued == n)
    double.behaviour.stalled = False
    db.wait_confirmed()
    feldera.assert_equal()
    assert (double.overlaps, double.engine.transactions_started) == (0, 0)


def test_the_timeout_is_retried(db, pipeline, feldera, double):
    pipeline.sink["timeout"] = "1s"
    process = pipeline.stream()
    double.behaviour.stalled = True
    db.sql("INSERT INTO t VALUES (1)")
    process.wait_for_trouble("did not complete what it was sent within 1s; retrying")
    double.behaviour.stalled = False
    db.wait_confirmed()
    feldera.assert_equal()


def test_a_transaction_may_stay_open_for_longer_than_the_timeout(db, pipeline, feldera, double):
    pipeline.sink["timeout"] = "2s"
    pipeline.config["batch"] = {"max_rows": 1}
    pipeline.catch_up()
    # Each request is slow, and none is too slow.
    ingress, pause = double.ingress, threading.Event()
    double.ingress = lambda *request: pause.wait(0.3) or ingress(*request)
    db.sql("INSERT INTO t SELECT generate_series(1, 10)")
    assert "retrying" not in pipeline.catch_up().log
    feldera.assert_equal()


def test_a_request_that_was_given_up_gets_to_land_before_its_replay(db, pipeline, feldera, double):
    pipeline.sink["timeout"] = "1s"
    process = pipeline.stream()
    ingress, release, landed = double.ingress, threading.Event(), threading.Event()

    def hold_back(*request):
        double.ingress = ingress
        release.wait()
        try:
            return ingress(*request)
        finally:
            landed.set()

    double.ingress = hold_back
    db.sql("INSERT INTO t VALUES (1, 'old')")
    process.wait_for_trouble("no answer from")
    db.sql("UPDATE t SET v = 'new'")
    wait_until(lambda: double.requests["completion_status"] > 0)
    release.set()
    landed.wait()
    db.wait_confirmed()
    wait_until(lambda: double.engine.queued == 0)
    feldera.assert_equal()


def test_nothing_more_is_sent_to_a_paused_pipeline(db, pipeline, feldera, double):
    # Shorter than the pause, which lasts until the complaint after 5 s.
    pipeline.sink["timeout"] = "2s"
    process = pipeline.stream()
    double.behaviour.paused = True
    process.wait_for_trouble("is paused")
    db.sql("INSERT INTO t VALUES (1)")
    process.wait_for_trouble("waiting for sink")
    assert double.requests["ingress"] == 0
    double.behaviour.paused = False
    db.wait_confirmed()
    feldera.assert_equal()


def test_a_long_replay_that_moves_is_not_given_up(db, pipeline, feldera, double):
    pipeline.config["batch"] = {"max_transactions": 1}
    pipeline.catch_up()
    for n in range(20):
        db.sql("INSERT INTO t VALUES (%s)", n)
    double.behaviour.stalled = True
    crash = {"TIDEMARK_CRASH_AT": "after-send", "TIDEMARK_CRASH_AFTER_BATCHES": "20"}
    pipeline.catch_up(70, env=crash)
    double.behaviour.stalled = False
    ingress, pause = double.ingress, threading.Event()
    double.ingress = lambda *request: pause.wait(0.2) or ingress(*request)
    pipeline.config["retry"]["give_up_after"] = "2s"
    pipeline.catch_up()
    feldera.assert_equal()


def test_a_pause_of_22_seconds_is_logged_and_stays_on_one_connection(db, pipeline, feldera, double):
    pipeline.server_settings(wal_sender_timeout="4s")
    process = pipeline.stream()
    walsender = db.slot("active_pid")
    double.behaviour.paused = True
    db.sql("INSERT INTO t SELECT g, repeat('x', 500) FROM generate_series(1, 50000) g")
    paused_at = db.value("SELECT now()")
    process.wait_for_trouble("is paused")
    replied_late = "SELECT reply_time > %s + interval '22s' FROM pg_stat_replication WHERE pid = %s"
    wait_until(lambda: db.value(replied_late, paused_at, walsender))
    double.behaviour.paused = False
    db.wait_confirmed()
    assert db.slot("active_pid") == walsender
    assert "retrying" not in process.log
    feldera.assert_equal()


@pytest.fixture
def bank(db, pipeline, feldera):
    return Bank(db, pipeline, feldera)


@pytest.mark.parametrize("transactions", [True, False])
def test_views_see_a_constant_total_only_with_transactions(pipeline, bank, transactions):
    pipeline.sink["transactions"] = transactions
    bank.transfer(50)
    pipeline.catch_up()
    assert (set(bank.totals) == {TOTAL}) == transactions


@pytest.mark.core
def test_the_total_is_constant_across_every_crash_point(pipeline, bank):
    pipeline.config["batch"] = {"max_rows": 3}
    for point in ("before-send", "after-send", "after-durable", "after-ack"):
        for batches in ("9", "4", "1"):
            bank.transfer(15)
            pipeline.catch_up(
                70, env={"TIDEMARK_CRASH_AT": point, "TIDEMARK_CRASH_AFTER_BATCHES": batches}
            )
    pipeline.catch_up()
    bank.assert_always_right()


def test_the_total_is_constant_across_kills_and_stops(pipeline, bank):
    pipeline.config["batch"] = {"max_rows": 3}
    for attempt in range(15):
        process = pipeline.stream()
        bank.transfer(3 + 7 * attempt % 40)
        if attempt % 4 == 3:
            process.stop()
            assert not bank.double.engine.in_transaction
        else:
            process.kill()
    pipeline.catch_up()
    bank.assert_always_right()


def test_a_replay_of_single_row_transactions_is_hidden_even_with_an_earlier_until(
    db, pipeline, double
):
    db.sql("INSERT INTO t VALUES (1, '0')")
    pipeline.config["batch"] = {"max_transactions": 1}
    pipeline.catch_up()
    seen = []
    double.behaviour.observer = lambda tables: seen.append(int(tables["t"].keyed[(1,)][1]))
    positions = []
    for n in range(1, 21):
        db.sql("UPDATE t SET v = %s", n)
        positions.append(db.wal_end())
    double.behaviour.stalled = True
    pipeline.catch_up(
        70, env={"TIDEMARK_CRASH_AT": "after-send", "TIDEMARK_CRASH_AFTER_BATCHES": "15"}
    )
    double.behaviour.stalled = False
    wait_until(lambda: seen[-1:] == [15])

    pipeline.start("--until", positions[3]).wait()
    assert seen[-1] == 15
    pipeline.catch_up()
    assert seen == sorted(seen)
    assert seen[-1] == 20


def test_catching_up_with_a_table_loaded_later_is_one_step(db, pipeline, bank):
    pipeline.config["batch"] = {"max_transactions": 1}
    bank.transfer(5)
    # The same destination under another spelling, which is enough to load that table again.
    pipeline.sink["rename"] = {"savings": '"savings"'}
    pipeline.catch_up()
    assert bank.totals[-2:] == [TOTAL + 5, TOTAL]


def test_a_replay_that_needs_streaming_off_stays_hidden(db, pipeline, bank):
    pipeline.config["batch"] = {"max_rows": 3}
    pipeline.server_settings(logical_decoding_work_mem="64kB")
    bank.transfer(5)
    db.sql("""SELECT pg_logical_emit_message(true, 'p', '');
              UPDATE checking SET balance = balance - 1;
              INSERT INTO savings SELECT g, (g <= 110)::int FROM generate_series(101, 1500) g""")
    pipeline.source["streaming"] = False
    bank.double.behaviour.delay = 0.5
    pipeline.catch_up(
        70, env={"TIDEMARK_CRASH_AT": "after-send", "TIDEMARK_CRASH_AFTER_BATCHES": "8"}
    )
    bank.double.behaviour.delay = 0
    pipeline.source["streaming"] = True
    assert "streaming off" in pipeline.catch_up().log
    bank.assert_always_right()


def test_a_million_row_transaction_is_atomic_in_bounded_memory(db, pipeline, bank):
    db.sql("""INSERT INTO checking SELECT g, -1 FROM generate_series(11, 500010) g;
              INSERT INTO savings SELECT g, 1 FROM generate_series(11, 500010) g""")
    # With small thread stacks, this limit is on the heap.
    pipeline.catch_up(prefix=["prlimit", "--stack=1000000", "--data=32000000"])
    assert bank.totals == [TOTAL]
    bank.assert_always_right()


@pytest.mark.parametrize("snapshot", ["initial", "never"])
def test_a_restart_while_idle_is_noticed_and_healed(db, pipeline, feldera, double, snapshot):
    pipeline.source["snapshot"] = snapshot
    process = pipeline.stream()
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_confirmed()
    double.start()
    process.wait_for_trouble("has lost data")
    wait_until(lambda: feldera.rows("t"))
    feldera.assert_equal()


def test_a_restart_just_before_a_transaction_heals(db, pipeline, feldera, double):
    pipeline.catch_up()

    def restart_first():
        double.start()
        return double.engine.start_transaction()

    double.engine.start_transaction = restart_first
    before = double.engine.incarnation
    pipeline.config["batch"] = {"max_rows": 1}
    db.sql("INSERT INTO t SELECT generate_series(1, 5)")
    pipeline.catch_up()
    assert double.engine.incarnation != before
    feldera.assert_equal()


@pytest.mark.core
@pytest.mark.parametrize("downtime", [False, True])
def test_a_restart_under_load_heals_and_other_sinks_get_nothing_twice(
    db, pipeline, feldera, double, downtime
):
    pipeline.config["sinks"]["screen"] = {"url": "stdout:", "transaction_events": True}
    process = pipeline.stream()
    for n in range(300):
        db.sql("INSERT INTO t VALUES (%s)", n)
        if n % 100 == 50:
            if downtime:
                twice = process.status()["sinks"][0]["retries"] + 2
                double.stop()
                process.wait_for_status(lambda now, n=twice: now["sinks"][0]["retries"] >= n)
            double.start()
        if n % 100 == 70:
            wait_until(lambda: len(feldera.rows("t")) > 50)
    db.wait_confirmed()
    feldera.assert_equal()
    assert [event["op"] for event in process.events] == ["begin", "insert", "commit"] * 300
    assert repeated_positions(process.events) == 0


def test_a_restore_from_an_older_checkpoint_is_healed(db, pipeline, feldera, double):
    db.sql("INSERT INTO t VALUES (1), (9)")
    pipeline.catch_up()
    checkpoint = double.checkpoint()
    db.sql("INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 9")
    pipeline.catch_up()
    double.start(checkpoint)
    pipeline.catch_up()
    assert sorted(row["id"] for row in feldera.rows("t")) == [1, 2]


def test_changing_the_program_gets_past_a_value_that_stopped_the_pipeline(db, pipeline, feldera):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v numeric)")
    feldera.deploy("CREATE TABLE t (id INTEGER NOT NULL PRIMARY KEY, v DECIMAL(3, 1));")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 0.25)")
    assert "has more digits" in pipeline.refusal()
    feldera.redeploy()
    pipeline.catch_up()
    feldera.assert_equal()


def test_drop_removes_the_record_of_what_was_sent(db, pipeline, double):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    horizon = pipeline.state_file.with_name("horizon-out.json")
    horizon.write_text(horizon.read_text()[:-9])
    assert "horizon-out.json is damaged" in pipeline.refusal()
    pipeline.command("drop").wait()
    assert all(path.match("notes-*") for path in pipeline.state_file.parent.iterdir())
