"""What holds the backlog of a sink that stays down: the slot, the journal, or nothing."""

import shutil
import stat

import pytest

from harness.waiting import wait_until
from support.compare import assert_equal_to_source
from support.database import lsn_number
from support.lanes import add_rows, changes, entry, inserts, lanes_fixture, pass_the_budget  # noqa: F401
from support.replay import replay

pytestmark = pytest.mark.usefixtures("t", "small_budget")

BUDGET = 12 << 20


@pytest.fixture
def small_budget(pipeline):
    pipeline.source["wal_budget"] = f"{BUDGET >> 20}MiB"
    pipeline.config["batch"] = {"memory": "128KiB", "max_bytes": "16KiB"}


def journal_dir(pipeline):
    return pipeline.state_file.with_name("journal")


def journal_files(pipeline):
    return [path for path in journal_dir(pipeline).rglob("*") if path.is_file()]


def wait_until_within_budget(db):
    """A slot's restart point moves only to a record of open transactions, as checkpoints make."""

    def is_within():
        db.sql("CHECKPOINT")
        db.wait_confirmed()
        return db.slot("pg_current_wal_lsn() - restart_lsn") < BUDGET

    wait_until(is_within, "the slot to give up its WAL")


def needs_no_journal(pipeline, name):
    """Over the budget, the slot is confirmed ahead of any lane that is a moment behind."""
    if not (items := pipeline.saved_state()):
        return False
    [cursor] = (sink["cursor"] for sink in items[-1]["sinks"] if sink["name"] == name)
    return lsn_number(cursor) >= lsn_number(items[-1]["released"]["offset"])


def add_noise(db, first, last):
    """About 1 kB a row, which does not compress, in one transaction."""
    noise = "SELECT string_agg(md5(g || '.' || n), '') FROM generate_series(1, 32) n"
    db.sql(f"INSERT INTO t SELECT g, ({noise}) FROM generate_series({first}, {last}) g")


@pytest.mark.core
def test_the_slot_holds_a_backlog_below_the_budget_and_the_journal_beyond_it(db, pipeline, lanes):
    files, hook, cache = lanes.files(), lanes.hook(), lanes.cache()
    process = lanes.start()
    for id in range(1, 11):
        add_rows(db, id, id)
        db.wait_confirmed()
    assert not journal_files(pipeline)
    assert lanes.api.metrics()["journal_bytes"] == 0

    hook.answer(503)
    cache.server.stop()
    add_rows(db, 11, 11)
    missed = lsn_number(db.wal_end())
    add_rows(db, 12, 1500)
    lanes.wait_until_durable("files", db.wal_end())
    assert not lanes.api.status()["journal"]["holds_backlog"]
    process.kill()
    assert db.confirmed() < missed
    # So far the journal is only a cache.
    shutil.rmtree(journal_dir(pipeline), ignore_errors=True)

    process = pipeline.stream()
    pass_the_budget(db)
    add_rows(db, 1501, 1600)
    wait_until_within_budget(db)
    # The slot no longer waits for any lane, not even for the one that is well.
    status = lanes.api.wait_for_status(lambda now: entry(now, "files")["journal_bytes"] == 0)
    assert status["journal"]["holds_backlog"]
    assert entry(status, "hook")["journal_bytes"] > 0
    assert not entry(status, "cache")["let_go"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in journal_files(pipeline)} == {0o600}

    process.kill()
    db.sql("DELETE FROM t WHERE id = 11")
    process = pipeline.stream()
    lanes.wait("files")
    hook.answer(204)
    cache.server.start()
    lanes.wait()
    for log in (files, hook):
        assert changes(log.events()) == [*inserts(1, 1600), ("delete", 11)]
    assert_equal_to_source(db, "t", cache.rows("t"))
    wait_until(lambda: lanes.api.metrics()["journal_bytes"] == 0, "the journal to be trimmed")


def test_the_budget_is_kept_while_the_only_sink_cannot_be_opened(db, pipeline, lanes):
    stream = lanes.cache(mode="stream")
    del lanes.sinks["cache"]["value"]
    lanes.sinks["cache"]["topic"] = "{table}"
    pipeline.catch_up()
    stream.server.stop()
    add_rows(db, 1, 500)
    pass_the_budget(db)
    pipeline.start()
    wait_until_within_budget(db)
    stream.server.start()
    lanes.wait()
    assert stream.client.xlen("t") == 500


def test_a_lost_journal_is_a_gap_only_for_the_lanes_that_needed_it(db, pipeline, lanes):
    files, hook, cache = lanes.files(), lanes.hook(), lanes.cache()
    add_rows(db, 1, 1)
    process = lanes.start()
    hook.answer(503)
    cache.server.stop()
    db.sql("DELETE FROM t; INSERT INTO t VALUES (2)")
    pass_the_budget(db)
    db.wait_confirmed()
    wait_until(lambda: needs_no_journal(pipeline, "files"), "the cursor of the sink that is well")
    process.kill()
    shutil.rmtree(journal_dir(pipeline))
    hook.answer(204)
    cache.server.start()
    add_rows(db, 3, 3)

    process = pipeline.stream()
    lanes.wait("files", "cache")
    assert_equal_to_source(db, "t", cache.rows("t"))
    assert 'on_gap = "reload"' in lanes.wait_for("hook", lane="parked")["error"]["fix"]
    assert changes(hook.events()) == [("read", 1)]
    process.stop()

    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    assert ("insert", 3) in changes(hook.events())
    assert_equal_to_source(db, "t", replay(hook.events(), by_key=True)["t"])
    assert changes(files.events()) == [("read", 1), ("delete", 1), *inserts(2, 3)]


def test_a_journal_that_is_put_back_closes_the_gap(db, pipeline, lanes):
    hook = lanes.hook()
    process = lanes.start()
    hook.answer(503)
    add_rows(db, 1, 1)
    pass_the_budget(db)
    db.wait_confirmed()
    process.kill()
    pipeline.command("check").wait()
    away = journal_dir(pipeline).rename(pipeline.directory / "away")
    hook.answer(204)
    add_rows(db, 2, 2)
    assert "has lost the changes" in pipeline.command("check").wait(3).out_path.read_text()
    assert "replace the journal's directory" in pipeline.refusal()
    shutil.rmtree(journal_dir(pipeline), ignore_errors=True)
    away.rename(journal_dir(pipeline))
    pipeline.catch_up()
    assert changes(hook.events()) == inserts(1, 2)


@pytest.mark.parametrize("cause", ["full journal", "state in a table"])
def test_with_no_journal_to_hold_it_a_mirror_is_let_go_and_a_log_keeps_the_slot(
    db, pipeline, lanes, cause
):
    files, hook, cache = lanes.files(), lanes.hook(), lanes.cache()
    if cause == "full journal":
        pipeline.config["journal"] = {"max_size": "64KiB"}
    else:
        pipeline.config["state"] = {"store": "source"}
    add_rows(db, 1, 2)
    lanes.start()
    hook.answer(503)
    cache.server.stop()
    add_noise(db, 3, 400)
    db.sql("DELETE FROM t WHERE id = 1")
    missed = lsn_number(db.wal_end())
    pass_the_budget(db)
    history = [("read", 1), ("read", 2), *inserts(3, 400), ("delete", 1)]

    lanes.wait("files")
    assert changes(files.events()) == history
    wait_until(lambda: lanes.api.metrics()["wal_unbounded"] == 1, "the alert")
    lanes.wait_for("cache", let_go=True)
    assert lanes.api.status()["held_by"]["sink"] == "hook"
    assert db.confirmed() < missed
    if cause == "full journal":
        assert sum(path.stat().st_size for path in journal_files(pipeline)) <= 64 << 10

    hook.answer(204)
    lanes.wait("hook")
    assert changes(hook.events()) == history
    wait_until(lambda: db.confirmed() >= missed, "the slot to pass the mirror")
    wait_until(lambda: lanes.api.metrics()["wal_unbounded"] == 0, "the alert to end")

    pipeline.processes[-1].kill()
    cache.server.start()
    with cache.client.pubsub(ignore_subscribe_messages=True) as deletions:
        cache.client.config_set("notify-keyspace-events", "Eg")
        deletions.subscribe("__keyevent@0__:del")
        assert deletions.parse_response()[0] == "subscribe"
        lanes.start()
        lanes.wait_until_ready()
        deleted = {message["data"] for message in iter(deletions.get_message, None)}
    assert {key for key in deleted if key.startswith("t:")} == {"t:1"}
    assert_equal_to_source(db, "t", cache.rows("t"))
    assert changes(files.events()) == history


def test_a_transaction_larger_than_the_journal_passes(db, pipeline, lanes):
    files, hook = lanes.files(), lanes.hook()
    pipeline.config["journal"] = {"max_size": "64KiB"}
    lanes.start()
    add_noise(db, 1, 1000)
    lanes.wait()
    hook.answer(503)
    add_noise(db, 1001, 2000)
    pass_the_budget(db)
    lanes.wait("files")
    hook.answer(204)
    db.wait_confirmed()
    lanes.wait()
    for log in (files, hook):
        assert changes(log.events()) == inserts(1, 2000)


def test_after_a_lost_slot_a_log_first_gets_what_the_journal_has(db, pipeline, lanes):
    hook = lanes.hook()
    pipeline.source["on_gap"] = "reload"
    process = lanes.start()
    hook.answer(503)
    add_rows(db, 1, 2)
    db.sql("DELETE FROM t WHERE id = 1")
    pass_the_budget(db)
    db.wait_confirmed()
    process.kill()
    db.drop_slot()
    add_rows(db, 3, 3)
    # The former journal outlasts a run in which the log is still down.
    pipeline.stream().kill()
    hook.answer(204)
    pipeline.catch_up()
    reload = [("truncate", None), ("read", 2), ("read", 3)]
    assert changes(hook.events()) == [*inserts(1, 2), ("delete", 1), *reload]
