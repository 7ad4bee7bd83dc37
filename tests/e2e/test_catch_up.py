"""Draining a backlog through windows peeked in SQL."""

import signal
import threading

import pytest

from harness.waiting import wait_until
from support.database import SLOT
from support.feldera import Feldera
from support.pipeline import CRASHED, crash_at
from support.proxy import Proxy, slow_walsender
from support.sinks import SINKS
from support.workload import ADD_ENTRIES, TABLES

WINDOW = "catching up from"
COPY_SIGNATURE = b"PGCOPY\n"


@pytest.fixture(autouse=True)
def proxy(db, pipeline):
    slowly = slow_walsender()

    def relay(data):
        if COPY_SIGNATURE in data:
            proxy.on_window()
        return slowly(data)

    with Proxy(db) as proxy:
        proxy.rewrite = relay
        proxy.on_window = lambda: None
        pipeline.source.update(url=proxy.url, catch_up_window="1MiB")
        yield proxy


def fall_behind(workload, rounds=6):
    for _ in range(rounds):
        workload.round()
        # So that restart_lsn can follow, as it does over the minutes of a real backlog.
        workload.db.sql("CHECKPOINT")


@pytest.fixture
def log(pipeline, workload):
    with SINKS["file"](lambda _name: pipeline) as sink:
        pipeline.catch_up()
        yield sink


@pytest.mark.core
def test_windows_give_the_walsenders_own_events_and_then_streaming_goes_on(
    db, pipeline, workload, log
):
    db.wait_slot_free()
    db.sql("SELECT pg_copy_logical_replication_slot(%s, 'twin')", SLOT)
    fall_behind(workload, 10)
    db.sql("SELECT pg_logical_emit_message(false, 'note', 'text')")
    # The status says "streaming" during windows too.
    process = pipeline.start().wait_for_log(WINDOW, 2).wait_for_log("streaming from slot", 2)
    workload.round()
    db.wait_confirmed()
    process.stop()
    workload.assert_copied_to(log)

    pipeline.source.update(
        url=db.url, slot="twin", publication=SLOT, snapshot="never", catch_up=False
    )
    pipeline.config["name"] = "twin"
    pipeline.sink.clear()
    pipeline.sink.update(url="stdout:", transaction_events=True)
    twin = pipeline.catch_up()
    assert WINDOW not in twin.log
    assert twin.events == [event for event in pipeline.events if event["op"] != "read"]


@pytest.mark.parametrize("sink", ["file", "stdout", "feldera", "postgres", "redis-stream"])
def test_crashes_at_each_switch_and_inside_a_window_lose_nothing(request, pipeline, workload, sink):
    with SINKS[sink](request.getfixturevalue) as store:
        pipeline.catch_up()
        for point in ("entering-catch-up", "before-advance", "after-ack", "leaving-catch-up"):
            fall_behind(workload, 3)
            pipeline.start(env=crash_at(point, 12 if point == "after-ack" else 0)).wait(CRASHED)
        pipeline.catch_up()
        workload.assert_copied_to(store)


def test_nothing_of_a_window_is_confirmed_before_it_is_durable(
    db, pipeline, workload, disk, log, proxy
):
    fall_behind(workload)
    before = []
    proxy.on_window = lambda: (disk.stall(), before.append(len(pipeline.events)))
    process = pipeline.start()
    wait_until(lambda: before, "a window")
    confirmed = db.confirmed()
    wait_until(lambda: len(pipeline.events) > before[0], "unsynced lines")
    process.wait_for_trouble("waiting for sink")
    assert db.confirmed() == confirmed
    process.kill()
    proxy.on_window = lambda: None
    disk.cut_power()
    pipeline.catch_up()
    workload.assert_copied_to(log)


def test_between_calls_a_second_instance_is_kept_out_and_a_meddler_is_noticed(
    db, pipeline, workload, log, proxy
):
    fall_behind(workload)
    built, go_on = threading.Event(), threading.Event()
    proxy.on_window = lambda: (built.set(), go_on.wait(60))
    process = pipeline.start()
    assert built.wait(60)
    db.wait_slot_free()
    pipeline.config["retry"]["give_up_after"] = "1ms"
    assert "is in use" in pipeline.start("--state-dir", "b", "--sink", "stdout:").wait(75).log
    db.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", SLOT)
    go_on.set()
    assert "someone else moved" in process.wait(1).log


def test_a_stop_inside_a_window_confirms_what_was_delivered(db, pipeline, workload, proxy):
    with SINKS["stdout"](lambda _name: pipeline) as sink:
        pipeline.catch_up()
        fall_behind(workload)
        proxy.on_window = lambda: pipeline.processes[1].popen.send_signal(signal.SIGTERM)
        first = pipeline.start().wait()
        proxy.on_window = lambda: None
        events = first.events + pipeline.catch_up().events
        assert len({(event["lsn"], event["seq"]) for event in events}) == len(events)
        workload.assert_copied_to(sink)


def test_a_replay_longer_than_a_window_is_streamed_and_stays_hidden(db, pipeline, workload):
    db.sql("CREATE TABLE clock (id int PRIMARY KEY, ticks int); INSERT INTO clock VALUES (1, 0)")
    pipeline.source["tables"] = [*TABLES, "clock"]

    def tick(times):
        for _ in range(times):
            db.sql("UPDATE clock SET ticks = ticks + 1")
            fall_behind(workload, 1)

    with Feldera(pipeline, db).deploy() as feldera:
        pipeline.catch_up()
        seen = []
        feldera.double.behaviour.observer = lambda tables: seen.append(
            int(tables["clock"].keyed[(1,)][1])
        )
        tick(10)
        pipeline.source["catch_up_window"] = "32MiB"
        pipeline.start(env=crash_at("before-advance")).wait(CRASHED)
        assert seen[-1] == 10
        assert db.slot("pg_current_wal_lsn() - confirmed_flush_lsn") > 2 << 20

        pipeline.source["catch_up_window"] = "1MiB"
        tick(10)
        assert WINDOW in pipeline.catch_up().log
        assert seen == sorted(seen)
        assert seen[-1] == 20
        workload.assert_copied_to(feldera)


def test_a_server_that_refuses_leaves_the_backlog_to_the_walsender(pipeline, workload, log):
    pipeline.server_settings(temp_file_limit="64kB", work_mem="256kB")
    fall_behind(workload)
    assert "exceeds temp_file_limit" in pipeline.catch_up().log
    workload.assert_copied_to(log)


def test_so_does_a_role_whose_temporary_files_nothing_limits(db, pipeline, workload, log, proxy):
    role = f"reader_{db.name}"
    db.sql(f"CREATE ROLE {role} LOGIN REPLICATION IN ROLE pg_read_all_data")
    pipeline.source["url"] = proxy.url.replace("postgres@", f"{role}@")
    fall_behind(workload, 3)
    text = pipeline.catch_up().log
    assert WINDOW not in text
    db.sql(text.split("Fix: ")[1].splitlines()[0])
    fall_behind(workload, 3)
    assert WINDOW in pipeline.catch_up().log
    workload.assert_copied_to(log)


def test_and_a_transaction_larger_than_a_window(db, pipeline, workload, log):
    db.sql(f"{ADD_ENTRIES}(1, 12000) g")
    text = pipeline.catch_up().log
    assert text.count(WINDOW) == 1
    assert "a window could not be finished" in text
    workload.assert_copied_to(log)


def test_a_message_in_a_middling_transaction_does_not_turn_streaming_off(
    db, pipeline, workload, log
):
    pipeline.source["catch_up_window"] = "32MiB"
    pipeline.server_settings(logical_decoding_work_mem="64MB")
    db.sql(f"{ADD_ENTRIES}(1, 40000) g; SELECT pg_logical_emit_message(true, 'note', 'text')")
    text = pipeline.catch_up().log
    assert text.index(WINDOW) < text.index("holds a logical message") < text.rindex(WINDOW)
    assert "streaming off" not in text
    workload.assert_copied_to(log)
