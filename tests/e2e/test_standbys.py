"""Reading from a standby, and following a promotion."""

from contextlib import ExitStack, closing

import pytest

from harness.postgres import Standby
from harness.waiting import wait_until
from support.api import listen, serve
from support.background import repeating
from support.churn import churn, create_table
from support.compare import assert_equal_to_source
from support.database import SLOT, Database
from support.proxy import BacklogProxy
from support.replay import replay
from support.stores import RedisCache, Webhook
from support.workload import TABLES

pytestmark = pytest.mark.own_server


@pytest.fixture
def add_standby(db):
    with ExitStack() as stack:

        def add(**settings):
            server = stack.enter_context(Standby(db.server, settings))
            return stack.enter_context(closing(Database(server)))

        yield add


def logging_snapshots(db):
    """Making or copying a slot on a standby waits for these."""
    connection = db.connect()
    return repeating(lambda: connection.execute("SELECT pg_log_standby_snapshot()"), pause=0.1)


def wait_for_replay(db, standby):
    end = db.wal_end()
    wait_until(lambda: standby.value("SELECT pg_last_wal_replay_lsn() >= %s", end), "replay")


def both_hosts(first, second):
    hosts = ",".join(f"127.0.0.1:{db.server.port}" for db in (first, second))
    return f"postgres://postgres@{hosts}/postgres"


def sync_slot(db, standby):
    """Turned on only now, since its worker naps for longer and longer while there is no slot."""
    standby.sql("ALTER SYSTEM SET sync_replication_slots = on")
    standby.sql("SELECT pg_reload_conf()")
    with logging_snapshots(db):
        wait_until(lambda: standby.slot("synced AND NOT temporary"), "the slot to be copied")


def receive_from(standby, conninfo):
    standby.sql(f"ALTER SYSTEM SET primary_conninfo = '{conninfo}'")
    standby.sql("SELECT pg_reload_conf()")


def stop_receiving(standby):
    receive_from(standby, "")
    wait_until(lambda: not standby.rows("TABLE pg_stat_wal_receiver"))


def resume_receiving(standby, db):
    receive_from(standby, f"host=127.0.0.1 port={db.server.port} user=postgres")


def hold_streams_for_the_standby(db):
    db.sql("ALTER SYSTEM SET synchronized_standby_slots = standby1")
    db.sql("SELECT pg_reload_conf()")


def fall_behind(db, first, last):
    for start in range(first, last, 1000):
        db.sql(f"INSERT INTO t SELECT generate_series({start}, {start + 999})")
        db.sql("SELECT pg_log_standby_snapshot()")


def fail_over(db, standby):
    db.server.kill()
    standby.sql("SELECT pg_promote()")


@pytest.mark.parametrize("target", ["16", "18"])
def test_a_standby_is_loaded_streamed_backfilled_and_promoted(request, db, pipeline, add_standby):
    create_table(db, 3000)
    standby = add_standby()
    pipeline.source["url"] = standby.url
    fix = pipeline.refusal().split("run on the primary: ")[1]
    db.sql(fix)
    wait_for_replay(db, standby)
    pipeline.config["state"] = {"store": "source"}
    assert "cannot keep the state" in pipeline.refusal()
    del pipeline.config["state"]

    with RedisCache(request.getfixturevalue) as cache:
        with churn(db, 3000), logging_snapshots(db):
            api = serve(pipeline)
            cache.tamper("t", range(1, 200), [])
            pipeline.command("backfill", "t", "--rate", "3000").wait()
            pipeline.command("verify").wait()
        wait_for_replay(db, standby)
        api.wait()
        assert_equal_to_source(db, "t", cache.rows("t"))

        fail_over(db, standby)
        standby.sql("UPDATE t SET v = 'promoted'")
        api.wait()
        api.process.stop()
        assert "loading" not in pipeline.catch_up().log
        assert_equal_to_source(standby, "t", cache.rows("t"))


@pytest.mark.parametrize("target", ["17"])
def test_a_standbys_backlog_is_drained_through_windows(db, pipeline, add_standby, t):
    db.sql(f"CREATE PUBLICATION {SLOT} FOR TABLE t")
    standby = add_standby()
    with BacklogProxy(standby) as proxy:
        pipeline.source.update(url=proxy.url, catch_up_window="1MiB")
        with logging_snapshots(db):
            pipeline.catch_up()
        proxy.expect_window(db)
        fall_behind(db, 1, 15000)
        wait_for_replay(db, standby)
        assert pipeline.catch_up().log.count("catching up from") > 1
    assert [event["new"]["id"] for event in pipeline.events] == list(range(1, 15001))


@pytest.mark.parametrize("target", ["17", "18"])
def test_a_standby_that_is_down_holds_the_stream_and_is_no_gap(db, pipeline, add_standby, t):
    standby = add_standby()
    hold_streams_for_the_standby(db)
    pipeline.source["failover"] = True
    process = pipeline.stream()
    stop_receiving(standby)
    db.sql("INSERT INTO t VALUES (1)")
    process.wait_for_trouble("does not have active_pid")
    assert pipeline.events == []
    resume_receiving(standby, db)
    wait_until(lambda: pipeline.events, "the row")
    assert process.stop().log.count("PostgreSQL says") == 1


@pytest.mark.parametrize("target", ["17"])
def test_a_window_holds_nothing_that_a_failover_would_lose(db, pipeline, add_standby, t):
    standby = add_standby()
    hold_streams_for_the_standby(db)
    window_waits = """SELECT FROM pg_stat_activity
                       WHERE wait_event = 'WaitForStandbyConfirmation' AND query LIKE 'COPY%'"""
    with BacklogProxy(db) as proxy:
        pipeline.source.update(url=proxy.url, failover=True, catch_up_window="1MiB")
        pipeline.catch_up()
        proxy.expect_window(db)
        fall_behind(db, 1, 15000)
        wait_for_replay(db, standby)
        stop_receiving(standby)
        fall_behind(db, 15001, 30000)
        process = pipeline.start("--until", "now")
        wait_until(lambda: db.rows(window_waits), "a window to wait for the standby")
        # Windows are built ahead of what the sink has been sent.
        assert len(wait_until(lambda: pipeline.events, "the earlier rows")) <= 15000
        resume_receiving(standby, db)
        process.wait()
    assert [event["new"]["id"] for event in pipeline.events] == list(range(1, 30001))


@pytest.mark.parametrize("target", ["17"])
def test_a_write_begun_before_its_table_was_added_reaches_a_standbys_sink(
    db, pipeline, add_standby, t
):
    db.sql(f"CREATE TABLE u (LIKE t INCLUDING ALL); CREATE PUBLICATION {SLOT} FOR TABLE t")
    standby = add_standby()
    pipeline.source["url"] = standby.url
    pipeline.config["state"] = {"store": db.url}
    with logging_snapshots(db):
        pipeline.catch_up()
    writer = db.connect()
    db.sql(f"BEGIN; ALTER PUBLICATION {SLOT} ADD TABLE u")
    writer.execute("BEGIN; INSERT INTO u VALUES (1)")
    db.sql("COMMIT")
    wait_for_replay(db, standby)
    pipeline.source["tables"].append("u")
    api = serve(pipeline)
    assert api.get("/v1/wait?lsn=now&timeout=500ms").status == 504
    writer.execute("COMMIT")
    wait_for_replay(db, standby)
    api.wait()
    assert_equal_to_source(db, "u", replay(pipeline.events, by_key=True)["u"])


@pytest.mark.parametrize("target", ["15"])
def test_an_old_server_is_refused_as_a_standby_and_for_failover(db, pipeline, add_standby, t):
    pipeline.source["failover"] = True
    assert "no failover slots" in pipeline.refusal()
    pipeline.source.update(url=add_standby().url, failover=False)
    assert "16 and later" in pipeline.refusal()


@pytest.mark.parametrize(
    ("target", "store", "restart"),
    [("17", "directory", False), ("17", "source", True), ("18", "source", False)],
)
def test_a_promotion_under_load_loses_nothing(
    request, db, pipeline, workload, add_standby, store, restart
):
    standby = add_standby()
    hold_streams_for_the_standby(db)
    pipeline.source.update(url=both_hosts(standby, db), failover=True)
    pipeline.config["state"] = {"store": store}
    pipeline.config["sinks"]["log"] = {"url": "file:log"}
    with RedisCache(request.getfixturevalue) as cache:
        api = serve(pipeline)
        with workload.in_background():
            sync_slot(db, standby)
            copied = standby.confirmed()
            wait_until(lambda: standby.confirmed() > copied, "the copy to follow")
            workload.wait_for_more(20)
            if restart:
                api.process.kill()
            fail_over(db, standby)
        workload.db = standby
        workload.round()
        api = listen(pipeline) if restart else api
        api.wait()
        workload.assert_copied_to(cache)
    for table in TABLES:
        assert_equal_to_source(standby, table, replay(pipeline.events)[table])
    assert "".join(process.log for process in pipeline.processes).count("info loading") == 2


@pytest.mark.parametrize("target", ["17"])
def test_a_promotion_mends_what_queries_saw_of_the_commits_that_it_lost(
    request, db, pipeline, add_standby, t
):
    db.sql("""CREATE TABLE big (id int PRIMARY KEY, n int, body text);
              ALTER TABLE big ALTER body SET STORAGE EXTERNAL;
              INSERT INTO big VALUES (1, 0, repeat('a', 5000)); INSERT INTO t VALUES (1, 'old')""")
    standby = add_standby()
    hold_streams_for_the_standby(db)
    pipeline.source.update(url=both_hosts(standby, db), failover=True, tables=["t", "big"])
    query = "SELECT id, v FROM t WHERE id = ANY($1)"
    pipeline.config["documents"] = {"d": {"root": "t", "query": query}}
    with RedisCache(request.getfixturevalue) as cache:
        api = serve(pipeline)
        sync_slot(db, standby)
        api.wait()
        # As if a query had run ahead of the stream.
        cache.tamper("d", [1], [{"id": 1, "v": "lost"}, {"id": 2, "v": "lost"}])
        cache.tamper("big", [1], [{"id": 1, "n": 0, "body": "lost"}])
        fail_over(db, standby)
        wait_until(lambda: cache.rows("d") == [{"id": 1, "v": "old"}], "the documents")
        wait_until(lambda: cache.rows("big")[0]["body"] == "a" * 5000, "the large value")
        assert "public.t may hold" not in api.process.stop().log
        assert "a failover lost" not in pipeline.catch_up().log


@pytest.mark.parametrize("target", ["17"])
def test_a_promotion_that_lost_the_slot_is_a_gap(db, pipeline, add_standby, t):
    standby = add_standby()
    pipeline.source["url"] = both_hosts(db, standby)
    pipeline.catch_up()
    wait_for_replay(db, standby)
    fail_over(db, standby)
    assert f"slot {SLOT} is gone" in pipeline.refusal()


@pytest.mark.parametrize("target", ["17"])
@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_so_is_one_that_lacks_what_a_sink_was_sent_though_never_confirmed(
    request, db, pipeline, add_standby, t, restart
):
    standby = add_standby()
    pipeline.catch_up()
    pipeline.source.update(url=both_hosts(db, standby), failover=True)
    pipeline.config["batch"] = {"max_rows": 1}
    with Webhook(request.getfixturevalue) as hook:
        process = pipeline.stream()
        assert "synchronized_standby_slots is empty" in process.log
        sync_slot(db, standby)
        # From this row on the receiver never answers well, so that nothing more is confirmed.
        hook.decide = lambda _request: None
        db.sql("INSERT INTO t VALUES (1)")
        wait_for_replay(db, standby)
        stop_receiving(standby)
        db.sql("INSERT INTO t VALUES (2)")
        db.wait_received()
        if restart:
            process.kill()
        fail_over(db, standby)
        standby.sql("INSERT INTO t SELECT generate_series(10, 1000)")
        log = pipeline.refusal() if restart else process.wait(1).log
        assert "gap in the change stream: the server was" in log
