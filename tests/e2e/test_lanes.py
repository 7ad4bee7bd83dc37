"""One sink's trouble touches no other."""

import time

import pytest

from harness.waiting import PATIENCE, wait_until
from support.compare import assert_equal_to_source
from support.lanes import add_rows, changes, entry, inserts, lanes_fixture, pass_the_budget  # noqa: F401
from support.replay import replay

pytestmark = pytest.mark.usefixtures("t")

GAVE_UP = 75


@pytest.mark.threads
def test_sinks_that_are_down_frozen_parked_or_unopened_delay_no_other(db, pipeline, lanes):
    files, replica = lanes.files(), lanes.replica()
    down, unopened = lanes.cache("down"), lanes.cache("unopened")
    frozen, parked = lanes.hook("frozen", timeout="10m"), lanes.hook("parked")
    pipeline.config["batch"] = {"memory": "256KiB", "max_bytes": "32KiB"}
    pipeline.catch_up()
    unopened.server.stop()
    process = pipeline.stream()
    lanes.wait("files", "replica", "down", "frozen", "parked")
    down.server.stop()
    frozen.freeze()
    parked.answer(410)

    # Several times the memory, so that no lane can be left behind in it.
    for first in range(1, 2000, 500):
        add_rows(db, first, first + 499, width=500)
    pipeline.command("wait", "--lsn=now", "--sink=files", "--sink=replica", "--timeout=1m").wait()
    assert changes(files.events()) == inserts(1, 2000)
    assert_equal_to_source(db, "t", replica.rows("t"))
    for sinks in ("", "&sink=down", "&sink=frozen", "&sink=files&sink=parked", "&sink=unopened"):
        assert lanes.api.get(f"/v1/wait?lsn=now{sinks}&timeout=50ms").status == 504

    assert lanes.wait_for("down", lane="retrying")["lag_bytes"] > 1_000_000
    lanes.wait_for("parked", lane="parked")
    status = lanes.printed_status()
    assert not status["ready"]
    assert lanes.api.get("/readyz").status == 503
    assert lanes.api.get("/healthz").status == 200
    assert entry(status, "files")["state"] == entry(status, "replica")["state"] == "ok"
    assert_tells_of_trouble(status)

    frozen.answer(204)
    lanes.wait("frozen")
    process.stop()
    assert_tells_of_trouble(lanes.printed_status())

    down.server.start()
    unopened.server.start()
    parked.answer(204)
    lanes.start()
    lanes.wait_until_ready()
    # A lane clears its error only after it has said how far it is.
    lanes.api.wait_for_status(lambda now: not any(sink["error"] for sink in now["sinks"]))
    for log in (files, frozen, parked):
        assert changes(log.events()) == inserts(1, 2000)
    for cache in (down, unopened):
        assert_equal_to_source(db, "t", cache.rows("t"))


def test_a_sink_that_repeats_a_request_by_itself_shows_it_also_after_a_stop(db, pipeline, lanes):
    hook = lanes.hook()
    pipeline.config["shutdown_timeout"] = "200ms"
    process = lanes.start()
    hook.answer(503)
    add_rows(db, 1, 1)
    lanes.wait_for("hook", lane="retrying")
    process.terminate()
    process.wait(75)
    assert "503" in entry(lanes.printed_status(), "hook")["error"]["cause"]
    hook.answer(204)
    pipeline.catch_up()
    assert entry(lanes.printed_status(), "hook")["error"] is None


def assert_tells_of_trouble(status):
    for name in ("down", "unopened"):
        assert "refused" in entry(status, name)["error"]["cause"].lower()
    error = entry(status, "parked")["error"]
    assert "410" in error["cause"]
    assert error["fix"]
    assert any(error["cause"] in problem and "Fix: " in problem for problem in status["problems"])


def test_a_refused_row_parks_one_lane_and_the_budget_is_still_kept(db, pipeline, lanes):
    files, replica = lanes.files(), lanes.replica()
    pipeline.source["wal_budget"] = "12MiB"
    process = lanes.start()
    replica.db.sql("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 2)")
    add_rows(db, 1, 3)
    assert "small" in lanes.wait_for("replica", lane="parked")["error"]["cause"]
    pass_the_budget(db)
    db.wait_confirmed()
    lanes.wait("files")
    assert changes(files.events()) == inserts(1, 3)
    process.stop()
    replica.db.sql("ALTER TABLE t DROP CONSTRAINT small")
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replica.rows("t"))


def test_a_sink_that_is_down_at_the_first_start_is_loaded_when_it_comes(db, pipeline, lanes):
    files, cache = lanes.files(), lanes.cache()
    add_rows(db, 1, 2)
    cache.server.stop()
    pipeline.stream()
    lanes.wait("files")
    db.sql("DELETE FROM t WHERE id = 1")
    lanes.wait("files")
    assert changes(files.events()) == [("read", 1), ("read", 2), ("delete", 1)]
    assert not lanes.api.status()["ready"]
    cache.server.start()
    lanes.wait()
    lanes.wait_until_ready()
    assert_equal_to_source(db, "t", cache.rows("t"))


def test_a_run_with_an_end_fails_only_after_the_other_lanes_are_done(db, pipeline, lanes):
    files, hook = lanes.files(), lanes.hook()
    pipeline.config["batch"] = {"memory": "64KiB", "max_rows": 50}
    pipeline.catch_up()
    hook.answer(410)
    add_rows(db, 1, 1000)
    assert "sink hook" in pipeline.refusal(1)
    assert changes(files.events()) == inserts(1, 1000)

    hook.answer(503)
    # The limit holds for the healthy lane too.
    pipeline.config["retry"]["give_up_after"] = "2s"
    add_rows(db, 1001, 2000)
    assert "sink hook" in pipeline.refusal(GAVE_UP)
    assert changes(files.events()) == inserts(1, 2000)
    # An explicit limit ends a run that has no end, too.
    pipeline.config["retry"]["give_up_after"] = "300ms"
    pipeline.start().wait(GAVE_UP)

    hook.answer(204)
    del pipeline.config["retry"]["give_up_after"]
    pipeline.catch_up()
    assert changes(hook.events()) == inserts(1, 2000)


def test_a_load_into_a_frozen_sink_delays_no_other_and_lets_its_snapshot_go(db, pipeline, lanes):
    files, hook = lanes.files(), lanes.hook(timeout="10m")
    pipeline.config["batch"] = {"memory": "64KiB", "max_rows": 100}
    add_rows(db, 1, 3000)
    hook.freeze()
    pipeline.start()
    wait_until(lambda: hook.requests, "the load to begin")
    frozen_at = time.monotonic()
    lanes.wait("files")
    db.sql("DELETE FROM t WHERE id = 1")
    lanes.wait("files")
    assert changes(files.events())[3000:] == [("delete", 1)]
    assert not lanes.api.status()["ready"]

    # An open snapshot holds back vacuum, and its lock holds back DDL.
    holders = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                 AND application_name = 'tidemark' AND backend_xmin IS NOT NULL
                 AND pid IS DISTINCT FROM %s"""
    assert db.value(holders, db.slot("active_pid"))
    wait_until(lambda: not db.value(holders, db.slot("active_pid")), "its end", 15 + PATIENCE)
    assert time.monotonic() - frozen_at < 15
    db.sql("BEGIN; LOCK t NOWAIT; COMMIT")

    hook.answer(204)
    lanes.wait()
    assert_equal_to_source(db, "t", replay(hook.events(), by_key=True)["t"])
