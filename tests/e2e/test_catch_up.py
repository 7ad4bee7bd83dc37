"""Draining a backlog through windows peeked in SQL."""

import re
import signal
import threading
from contextlib import suppress

import pytest

from harness.waiting import wait_until
from support.database import SLOT, lsn_number
from support.feldera import Feldera
from support.pipeline import CRASHED, crash_at
from support.proxy import BacklogProxy
from support.sinks import SINKS
from support.workload import ADD_ENTRIES, TABLES

WINDOW = "catching up from"
CRASH_POINTS = [
    "entering-catch-up",
    "building-ahead",
    "before-advance",
    "after-ack",
    "leaving-catch-up",
]
COPY_SIGNATURE = b"PGCOPY\n"


@pytest.fixture(autouse=True)
def proxy(db, pipeline):
    def relay(data):
        if COPY_SIGNATURE in data:
            proxy.on_window()
            with suppress(IndexError):
                proxy.on_first_window.pop()()
        return data

    def note_copies(request):
        proxy.copies += re.findall(rb"pg_replication_slot_advance\('(tidemark_window_\d+)", request)
        return request

    with BacklogProxy(db) as proxy:
        proxy.rewrite, proxy.rewrite_requests = relay, note_copies
        proxy.copies, proxy.on_first_window = [], []
        proxy.on_window = lambda: None
        pipeline.source.update(url=proxy.url, catch_up_window="1MiB")
        yield proxy


def longest_window(log_text):
    spans = re.findall(rf"{WINDOW} (\S+) to (\S+),", log_text)
    return max(lsn_number(end) - lsn_number(start) for start, end in spans)


def fall_behind(workload, rounds=6):
    for _ in range(rounds):
        workload.round()
        # So that restart_lsn can follow, as it does over the minutes of a real backlog.
        workload.db.sql("CHECKPOINT")


@pytest.fixture
def log(db, pipeline, workload, proxy):
    with SINKS["file"](lambda _name: pipeline) as sink:
        pipeline.catch_up()
        proxy.expect_window(db)
        yield sink


@pytest.mark.core
def test_windows_give_the_walsenders_own_events_and_then_streaming_goes_on(
    db, pipeline, workload, log, proxy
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
    assert proxy.copies
    assert WINDOW not in twin.log
    assert twin.events == [event for event in pipeline.events if event["op"] != "read"]


@pytest.mark.parametrize("sink", ["file", "stdout", "feldera", "postgres", "redis-stream"])
def test_crashes_at_each_switch_and_inside_a_window_lose_nothing(
    request, db, pipeline, workload, proxy, sink
):
    with SINKS[sink](request.getfixturevalue) as store:
        pipeline.catch_up()
        for point in CRASH_POINTS:
            proxy.expect_window(db)
            fall_behind(workload, 3)
            pipeline.start(env=crash_at(point, 12 if point == "after-ack" else 0)).wait(CRASHED)
        pipeline.catch_up()
        workload.assert_copied_to(store)


def test_nothing_of_a_window_is_confirmed_before_it_is_durable(
    db, pipeline, workload, disk, log, proxy
):
    fall_behind(workload)
    before = []
    proxy.on_first_window.append(lambda: (disk.stall(), before.append(len(pipeline.events))))
    process = pipeline.start()
    wait_until(lambda: before, "a window")
    wait_until(lambda: len(pipeline.events) > before[0], "unsynced lines")
    process.wait_for_trouble("waiting for sink")
    assert db.confirmed() <= lsn_number(pipeline.events[before[0]]["lsn"])
    process.kill()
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
        proxy.expect_window(db)
        fall_behind(workload)
        proxy.on_first_window.append(
            lambda: pipeline.processes[1].popen.send_signal(signal.SIGTERM)
        )
        first = pipeline.start().wait()
        events = first.events + pipeline.catch_up().events
        assert len({(event["lsn"], event["seq"]) for event in events}) == len(events)
        workload.assert_copied_to(sink)


def test_a_replay_longer_than_a_window_is_streamed_and_stays_hidden(db, pipeline, workload, proxy):
    db.sql("CREATE TABLE clock (id int PRIMARY KEY, ticks int); INSERT INTO clock VALUES (1, 0)")
    pipeline.source["tables"] = [*TABLES, "clock"]

    def tick(times):
        proxy.expect_window(db)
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
        pipeline.source.update(catch_up_window="32MiB", catch_up_workers=1)
        pipeline.start(env=crash_at("before-advance")).wait(CRASHED)
        assert seen[-1] == 10
        assert db.slot("pg_current_wal_lsn() - confirmed_flush_lsn") > 2 << 20

        pipeline.source.update(catch_up_window="1MiB", catch_up_workers=2)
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


def test_a_transaction_larger_than_a_window_gets_a_longer_one(db, pipeline, workload, log):
    db.sql(f"{ADD_ENTRIES}(1, 30000) g")
    text = pipeline.catch_up().log
    assert longest_window(text) > 3 << 20
    assert "too large for a window" not in text
    assert "could not be finished" not in text
    workload.assert_copied_to(log)


def test_unless_that_would_take_the_servers_disk_beyond_the_budget(db, pipeline, workload, log):
    pipeline.source.update(wal_budget="4MiB", on_wal_budget="warn")
    db.sql(f"{ADD_ENTRIES}(1, 30000) g")
    text = pipeline.catch_up().log
    assert longest_window(text) < 2 << 20
    assert "a transaction is too large for a window" in text
    workload.assert_copied_to(log)


@pytest.mark.core
def test_transactions_that_span_windows_come_once(db, pipeline, workload, proxy):
    db.sql("CREATE TABLE spans (id int PRIMARY KEY)")
    pipeline.source.update(tables=[*TABLES, "spans"], catch_up_window="4MiB", catch_up_workers=3)
    long_one = db.connect()
    with SINKS["stdout"](lambda _name: pipeline) as sink:
        pipeline.catch_up()
        proxy.expect_window(db)
        for first in range(0, 9, 3):
            with long_one.transaction():
                for row in range(first, first + 3):
                    long_one.execute("INSERT INTO spans VALUES (%s)", [row])
                    fall_behind(workload, 1)
        events = pipeline.catch_up().events
        assert len(proxy.copies) >= 2
        assert [event["key"]["id"] for event in events if event.get("table") == "spans"] == [
            *range(9)
        ]
        workload.assert_copied_to(sink)


def test_a_reader_that_stalls_keeps_no_copy_of_the_slot(db, pipeline, workload, log, proxy):
    fall_behind(workload)
    go_on, built = threading.Event(), []
    proxy.on_window = lambda: (built.append(True), go_on.wait(60))
    process = pipeline.start("--until", "now")
    wait_until(lambda: len(built) >= 2, "two windows")
    copies = "SELECT FROM pg_replication_slots WHERE temporary AND database = current_database()"
    assert proxy.copies
    assert not db.rows(copies)
    go_on.set()
    process.wait()
    workload.assert_copied_to(log)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, marks=pytest.mark.own_server(max_replication_slots=3), id="slots"),
        pytest.param({"max_parallel_workers_per_gather": 0}, id="cores"),
    ],
)
def test_a_server_that_is_short_builds_one_window_at_a_time(
    pipeline, workload, log, proxy, settings
):
    pipeline.server_settings(**settings)
    fall_behind(workload)
    assert WINDOW in pipeline.catch_up().log
    assert not proxy.copies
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
