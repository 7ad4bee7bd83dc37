"""How Feldera transactions end: on a busy pipeline, and when their source transaction cannot."""

import pytest

from harness.waiting import wait_until
from support.database import lsn_number
from support.feldera_bank import TOTAL, Bank
from support.pipeline import CRASHED, crash_at

GAVE_UP = 75


@pytest.fixture
def feldera(faulty_feldera):
    return faulty_feldera


@pytest.fixture
def bank(db, pipeline, feldera):
    pipeline.config["batch"] = {"max_rows": 3}
    return Bank(db, pipeline, feldera)


def orphan_half_a_transfer(bank, pipeline):
    """Its first half changes, deletes and adds rows. Returns the tables as they were before."""
    before = bank.double.checkpoint()
    bank.db.sql("""UPDATE checking SET balance = 0 WHERE id = 1; DELETE FROM checking WHERE id = 2;
                   INSERT INTO checking VALUES (11, 7); UPDATE checking SET id = 12 WHERE id = 3;
                   UPDATE checking SET balance = balance WHERE id < 9;
                   UPDATE savings SET balance = balance + 93 WHERE id = 1""")
    pipeline.catch_up(CRASHED, env=crash_at("after-send", 2))
    wait_until(lambda: bank.double.engine.held_back >= 5)
    return before


def test_a_pipeline_that_is_always_committing_is_confirmed_and_sent_nothing_twice(pipeline, bank):
    bank.double.behaviour.busy = True
    pipeline.sink["timeout"] = "2s"
    pipeline.config["retry"]["give_up_after"] = "5s"
    orphan_half_a_transfer(bank, pipeline)
    assert "retrying" not in pipeline.catch_up().log
    bank.db.sql(
        "UPDATE checking SET balance = balance - 1; UPDATE savings SET balance = balance + 1"
    )
    assert "retrying" not in pipeline.catch_up().log
    bank.assert_always_right()


def test_a_long_commit_is_neither_confirmed_early_nor_timed_out(db, pipeline, bank):
    bank.double.behaviour.early_tokens = True
    bank.double.behaviour.commit_time = 3
    pipeline.sink["timeout"] = "2s"
    bank.transfer(1)
    committed = lsn_number(db.wal_end())
    assert "retrying" not in pipeline.catch_up().log
    assert db.confirmed() >= committed
    bank.assert_always_right()


def test_a_load_never_shows_the_half_that_a_dead_process_left(db, pipeline, feldera):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    pipeline.config["batch"] = {"max_rows": 3}
    bank = Bank(db, pipeline, feldera, "CREATE TABLE t (id INTEGER NOT NULL PRIMARY KEY);")
    orphan_half_a_transfer(bank, pipeline)
    # A table that lacks some operations is loaded, and not backfilled within the stream.
    pipeline.source["tables"].append("t")
    pipeline.sink["shape"] = [{"tables": ["t"], "operations": ["read", "insert"]}]
    pipeline.catch_up()
    bank.assert_always_right()
    feldera.assert_equal("t")
    feldera.assert_equal("checking")


def test_drop_undoes_and_closes_what_a_dead_process_left(pipeline, bank):
    before = orphan_half_a_transfer(bank, pipeline)
    pipeline.command("drop", "--dry-run").wait()
    assert bank.double.engine.in_transaction
    pipeline.command("drop").wait()
    assert not bank.double.engine.in_transaction
    assert (bank.double.checkpoint(), bank.totals) == (before, [TOTAL])
    assert all(path.match("notes-*") for path in pipeline.state_file.parent.iterdir())


def test_an_exit_in_mid_transaction_undoes_it_down_to_the_last_digit(db, pipeline, feldera):
    db.sql("""CREATE TABLE t (id float8 PRIMARY KEY, j jsonb, b bytea, at timestamp);
              CREATE TABLE u (LIKE t INCLUDING ALL);
              INSERT INTO t
                SELECT g / 51::float8, '{"a": [1.50, "é"]}', '\\x00ff', '2026-01-02 03:04:05.1'
                FROM generate_series(1, 50) g;
              INSERT INTO u SELECT * FROM t""")
    pipeline.source["tables"] = ["t", "u"]
    pipeline.config["batch"] = {"max_rows": 10}
    double = feldera.deploy().double
    pipeline.catch_up()
    before = double.checkpoint()
    db.sql("""TRUNCATE u; INSERT INTO u VALUES (2); UPDATE t SET j = '1' WHERE id < 0.5;
              DELETE FROM t WHERE id > 0.7; INSERT INTO t (id, at) VALUES (3, '10000-01-01')""")
    assert "id = 3" in pipeline.refusal()
    assert double.engine.transactions_started == 1
    assert not double.engine.in_transaction
    assert double.checkpoint() == before


def test_an_exit_gives_up_a_long_undo_and_the_next_start_ends_the_transaction(db, pipeline, bank):
    orphan_half_a_transfer(bank, pipeline)
    bank.double.query_faults = ["endless"]
    pipeline.sink["rename"] = {"savings": "missing"}
    assert "could not be undone within" in pipeline.refusal()
    assert bank.double.engine.in_transaction
    del pipeline.sink["rename"]
    pipeline.catch_up()
    assert not bank.double.engine.in_transaction
    bank.assert_always_right()


def test_a_transaction_with_no_record_is_left_to_its_owner_unless_a_replay_completes_it(
    db, pipeline, feldera, bank
):
    # As after a takeover by an instance on another machine.
    orphan_half_a_transfer(bank, pipeline)
    for record in pipeline.state_file.parent.glob("feldera-*.keys"):
        record.unlink()
    pipeline.catch_up()
    bank.assert_always_right()

    bank.double.engine.start_transaction()
    options = {"format": "json", "array": "true"}
    bank.double.ingress("savings", options, b'[{"insert": {"id": 99, "balance": 1}}]')
    wait_until(lambda: bank.double.engine.held_back)
    pipeline.config["retry"]["give_up_after"] = "1s"
    for rename in ({}, {"savings": '"savings"'}):
        pipeline.sink["rename"] = rename
        assert "restart the Feldera pipeline" in pipeline.refusal(GAVE_UP)
        assert bank.double.engine.in_transaction
    bank.double.start()
    pipeline.catch_up()
    feldera.assert_equal("savings")
