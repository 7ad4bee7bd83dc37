"""The application never waits for Tidemark, whatever Tidemark is waiting for."""

import signal

import pytest

from harness.waiting import wait_until
from support.churn import create_table
from support.compare import assert_equal_to_source
from support.replay import replay
from support.stores import RedisCache

OURS = "FROM pg_stat_activity WHERE application_name = 'tidemark' AND datname = current_database()"
LOCKS = (
    f"SELECT FROM pg_locks WHERE relation = %s::regclass AND granted AND pid IN (SELECT pid {OURS})"
)


def test_nothing_is_held_or_published_while_a_sink_does_not_answer(request, db, t, pipeline):
    with RedisCache(request.getfixturevalue) as cache:
        cache.client.client_pause(60_000, all=False)
        process = pipeline.start()
        wait_until(lambda: cache.client.info()["blocked_clients"], "Tidemark to wait for Redis")
        # A query of the monitor's may be under way, and ends by itself.
        older = f"SELECT query {OURS} AND xact_start < '{db.value('SELECT now()')}'"
        wait_until(lambda: not db.rows(older), "its transactions to end", timeout=3)
        db.sql("SET lock_timeout = '1s'; ALTER TABLE t ADD extra int; INSERT INTO t VALUES (1)")
        cache.client.client_unpause()
        process.wait_until_streaming()
        db.wait_confirmed()
        assert_equal_to_source(db, "t", cache.rows("t"))


@pytest.mark.parametrize("mode", ["ACCESS EXCLUSIVE", "SHARE UPDATE EXCLUSIVE"])
def test_no_table_is_held_while_another_is_locked(db, t, pipeline, mode):
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (1)")
    pipeline.source["tables"] = ["t", "u"]
    holder = db.connect()
    holder.execute(f"BEGIN; LOCK TABLE u IN {mode} MODE")
    process = pipeline.start()
    cause = f"public.u yet: it is locked by server process {holder.info.backend_pid}"

    def is_reported():
        assert db.rows(LOCKS, "t") == []
        return cause in str(process.status())

    wait_until(is_reported, "the lock to be reported")
    holder.execute("COMMIT")
    process.wait_until_streaming()
    assert_equal_to_source(db, "u", replay(pipeline.events)["u"])


def test_a_load_lets_go_of_its_table_while_a_sink_is_frozen(request, db, pipeline):
    create_table(db, 30_000)
    pipeline.config["batch"] = {"max_rows": 10, "memory": "16KiB"}
    with RedisCache(request.getfixturevalue) as cache:
        process = pipeline.start()
        wait_until(lambda: cache.client.dbsize() > 10, "the load to begin")
        cache.server.send_signal(signal.SIGSTOP)
        wait_until(lambda: not db.rows(LOCKS, "t"), "the lock to be released", timeout=20)
        assert process.status()["phase"] == "loading"
        cache.server.send_signal(signal.SIGCONT)
        process.wait_until_streaming()
        assert_equal_to_source(db, "t", cache.rows("t"))
