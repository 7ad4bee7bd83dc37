"""A load that is cut short goes on where it was."""

import signal

import pytest

from harness.waiting import wait_until
from support.churn import churn, create_table
from support.compare import assert_equal_to_source
from support.pipeline import CRASHED, crash_at, read_log
from support.replay import replay
from support.replicas import replica_fixture  # noqa: F401
from support.sinks import SINKS


def saved_progress(pipeline):
    jobs = {
        (sink["name"], table["table"]): table.get("job", {})
        for item in pipeline.saved_state()
        for sink in item["sinks"]
        for table in sink["tables"]
    }
    return [job["cursor"] for job in jobs.values() if job.get("cursor")]


def kill_after_progress(pipeline):
    """A process that the kill is late for crashes by itself after 20,000 rows, so the load cannot
    end first however busy the machine is."""
    before = saved_progress(pipeline)

    def has_progressed():
        return (now := saved_progress(pipeline)) and now != before

    def attempt():
        process = pipeline.start(env=crash_at("during-snapshot", 2000))
        wait_until(lambda: has_progressed() or not process.running, "a finished chunk")
        process.popen.kill()
        assert process.popen.wait() in (-signal.SIGKILL, CRASHED), process.log
        return has_progressed()

    wait_until(attempt, "an attempt that finishes a chunk")


@pytest.fixture
def slow_load(pipeline):
    """Tiny batches, so that a kill lands inside the load."""
    pipeline.source["load_workers"] = 1
    pipeline.config["batch"] = {"max_rows": 10, "memory": "16KiB"}


@pytest.mark.long
@pytest.mark.usefixtures("slow_load")
def test_ten_kills_cost_no_finished_page(db, pipeline, record_property):
    rows = 250_000
    create_table(db, rows)
    places = "SELECT id, (ctid::text::point)[0]::int, xmin::text FROM t"
    at_first = set(db.rows(places))
    kills = []
    with churn(db, rows):
        for _ in range(10):
            kill_after_progress(pipeline)
            _oid, _filenode, first, end, *_ = map(int, saved_progress(pipeline)[0].split())
            kills.append((read_log(pipeline.log_dir).count(b"\n"), end if first == 0 else 0))
        pipeline.config.pop("batch")
        pipeline.catch_up()
    pipeline.catch_up()
    events = pipeline.events
    reads = [(n, event["key"]["id"]) for n, event in enumerate(events) if event["op"] == "read"]
    record_property("rows read twice", len(reads) - len({id for _, id in reads}))
    untouched = {id: page for id, page, _ in at_first & set(db.rows(places))}
    for lines, pages_done in kills:
        assert min(untouched[id] for n, id in reads if n >= lines and id in untouched) >= pages_done
    assert not any(event["op"] == "truncate" for event in events)
    assert_equal_to_source(db, "t", replay(events, by_key=True)["t"])


@pytest.mark.usefixtures("slow_load")
@pytest.mark.parametrize("sink", ["redis", "postgres", "opensearch"])
def test_a_store_ends_equal(request, db, pipeline, sink):
    create_table(db, 60_000)
    with SINKS[sink](request.getfixturevalue) as store:
        with churn(db, 60_000):
            kill_after_progress(pipeline)
            kill_after_progress(pipeline)
            pipeline.config.pop("batch")
            assert "resuming the load of" in pipeline.catch_up().log
        pipeline.catch_up()
        assert_equal_to_source(db, "t", store.rows("t"))


@pytest.mark.usefixtures("slow_load")
@pytest.mark.parametrize("crashes", [False, True], ids=["goes on", "crashes"])
def test_a_full_copy_gets_its_key_though_rows_came_twice(db, pipeline, replica, crashes):
    create_table(db, 20_000)
    replica.sink["create_tables"] = "full"
    keys = "SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'"
    replica.db.sql("CREATE PUBLICATION onward FOR ALL TABLES")
    # The key is not built while this test holds the lock.
    replica.db.sql("""
        CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
          IF current_query() ~ 'PRIMARY KEY' AND to_regclass('public.t') IS NOT NULL THEN
            PERFORM pg_advisory_xact_lock_shared(1); END IF; END $$;
        CREATE EVENT TRIGGER hold ON ddl_command_start EXECUTE FUNCTION hold();
        ALTER EVENT TRIGGER hold ENABLE ALWAYS""")
    replica.db.sql("SELECT pg_advisory_lock(1)")
    process = pipeline.start()
    wait_until(
        lambda: replica.db.value("SELECT to_regclass('t')") and replica.db.rows("TABLE t LIMIT 1"),
        "the first rows",
    )
    replica.db.sql("INSERT INTO t SELECT * FROM t LIMIT 5")
    if crashes:
        process.kill()
    replica.db.sql("SELECT pg_advisory_unlock(1)")
    db.sql("UPDATE t SET id = -id WHERE id < 4")
    if crashes:
        pipeline.config.pop("batch")
        pipeline.catch_up()
    else:
        pipeline.command("wait", "--lsn=now").wait()
    assert replica.db.rows(keys) == db.rows(keys)
    replica.assert_same("t")


@pytest.mark.usefixtures("slow_load")
@pytest.mark.parametrize("keyless", [False, True], ids=["rewritten", "keyless"])
def test_what_cannot_be_mended_starts_over(db, pipeline, keyless):
    create_table(db, 60_000)
    if keyless:
        db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    kill_after_progress(pipeline)
    db.sql("DELETE FROM t WHERE id < 5000")
    if not keyless:
        db.sql("VACUUM FULL t")
    pipeline.config.pop("batch")
    log = pipeline.catch_up().log
    assert "resuming" not in log
    assert ("its load starts over" in log) == keyless
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])
