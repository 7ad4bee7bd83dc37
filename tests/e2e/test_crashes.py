"""The suite that every sink must pass. See support/sinks.py for how one joins."""

import random

import pytest

from harness.waiting import wait_until
from support.history import History
from support.pipeline import CRASHED, crash_at
from support.sinks import SINKS
from support.workload import TABLES


@pytest.fixture(params=SINKS)
def sink(request, workload):
    with SINKS[request.param](request.getfixturevalue) as sink:
        yield sink


@pytest.fixture
def history(workload):
    return History(workload)


@pytest.mark.core
def test_a_load_and_stream_under_writes_give_an_exact_copy(pipeline, workload, sink, history):
    with workload.in_background():
        workload.wait_for_more()
        process = pipeline.stream()
        history.note_loaded()
        workload.wait_for_more(50)
    workload.round()
    workload.db.wait_confirmed()
    process.stop()
    history.assert_delivered_to(sink)


@pytest.mark.core
def test_crashes_during_the_load_lose_nothing(pipeline, workload, sink, history):
    for batches in (1, 4, 9):
        pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", batches))
        workload.round()
    pipeline.catch_up()
    history.note_loaded()
    workload.round()
    pipeline.catch_up()
    history.assert_delivered_to(sink, by_key=["accounts", "journal"])


@pytest.mark.core
@pytest.mark.parametrize("point", ["before-send", "after-send", "after-durable", "after-ack"])
def test_crashes_while_streaming_lose_nothing(pipeline, workload, sink, history, point):
    pipeline.catch_up()
    history.note_loaded()
    for batches in (0, 2, 7):
        workload.round()
        pipeline.catch_up(CRASHED, env=crash_at(point, batches))
    pipeline.catch_up()
    history.assert_delivered_to(sink)


@pytest.mark.core
def test_kills_at_random_moments_lose_nothing(pipeline, workload, sink, history):
    moments = random.Random(1)
    with workload.in_background():
        for attempt in range(12):
            process = pipeline.start()
            # The early ones land in start-up or the load, and the later ones in the stream.
            if attempt >= 5:
                process.wait_until_streaming()
                history.note_loaded()
            workload.wait_for_more(moments.randrange(1, 40))
            process.kill()
    pipeline.catch_up()
    history.assert_delivered_to(sink, by_key=TABLES)


@pytest.mark.core
def test_a_killed_walsender_loses_nothing(db, pipeline, workload, sink, history):
    process = pipeline.stream()
    history.note_loaded()
    with workload.in_background():
        for _ in range(3):
            workload.wait_for_more(20)
            with process.reconnecting():
                db.sql("SELECT pg_terminate_backend(%s)", wait_until(lambda: db.slot("active_pid")))
    db.wait_confirmed()
    process.stop()
    history.assert_delivered_to(sink)


@pytest.mark.core
@pytest.mark.own_server
def test_a_restarted_server_loses_nothing(db, pipeline, workload, sink, history):
    process = pipeline.stream()
    history.note_loaded()
    with workload.in_background():
        for mode in ("fast", "immediate"):
            workload.wait_for_more(30)
            with process.reconnecting():
                db.restart(mode)
    db.wait_confirmed()
    process.stop()
    history.assert_delivered_to(sink)


@pytest.mark.parametrize(
    "sink", ["redis", "redis-stream", "opensearch", "postgres", "webhook", "rabbitmq"]
)
def test_the_sinks_own_server_killed_under_writes_loses_nothing(
    request, db, pipeline, workload, sink, history
):
    own_server = [{}] if sink == "postgres" else []
    with SINKS[sink](request.getfixturevalue, *own_server) as store:
        process = pipeline.stream()
        history.note_loaded()
        workload.round()
        db.wait_confirmed()
        with workload.in_background():
            workload.wait_for_more(30)
            store.server.kill()
            workload.wait_for_more(20)
        store.server.start()
        workload.round()
        db.wait_confirmed()
        process.stop()
        history.assert_delivered_to(store)


def test_a_gap_followed_by_a_reload_removes_stale_rows(db, pipeline, workload, sink, history):
    pipeline.catch_up()
    history.note_loaded()
    workload.round()
    pipeline.catch_up()
    db.drop_slot()
    with history.gap():
        workload.round()
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    workload.round()
    pipeline.catch_up()
    history.assert_delivered_to(sink)


@pytest.mark.parametrize("sink", ["file"], indirect=True)
def test_a_history_is_found_wrong_though_its_final_rows_are_right(
    db, pipeline, workload, sink, history
):
    pipeline.catch_up()
    history.note_loaded()
    db.sql("INSERT INTO scratch VALUES (-1); DELETE FROM scratch")
    db.sql(
        "UPDATE accounts SET visits = 1 WHERE id < 3; UPDATE accounts SET visits = 2 WHERE id < 3"
    )
    pipeline.catch_up()
    history.assert_delivered_to(sink)
    events = [event for event in sink.events() if event["table"]]
    *load, insert, delete, first, second, third, fourth = events
    altered = first | {"new": first["new"] | {"visits": 7}}
    for stream in (
        [first, second, third, fourth],
        [insert, delete, second, third, fourth],
        [insert, delete, second, first, third, fourth],
        [insert, delete, altered, second, third, fourth],
        [insert, delete, first, second, third, fourth, fourth | {"op": "read", "seq": None}],
    ):
        assert any(history.problems([load + stream]))
