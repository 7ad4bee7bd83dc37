"""The crash suite, and what can break a binlog's stream."""

import pytest

from binlog.crash_suite import CrashSuite, copy_under_writes
from binlog.workload import settle
from harness.mysql import FLAVORS
from harness.waiting import wait_until
from support.pipeline import CRASHED, crash_at


class TestBinlog(CrashSuite):
    pass


@pytest.mark.flavors(*FLAVORS[1:])
@pytest.mark.parametrize("sink", ["file"], indirect=True)
def test_every_server_gives_an_exact_copy(pipeline, workload, sink):
    copy_under_writes(pipeline, workload, sink)


@pytest.mark.threads
def test_a_killed_dump_thread_loses_nothing(db, pipeline, workload, sink):
    process = pipeline.stream()
    workload.note_loaded()
    with workload.in_background():
        for _ in range(3):
            workload.wait_for_more(20)
            with process.reconnecting():
                db.sql(f"KILL {max(wait_until(db.readers))}")
    settle(pipeline)
    process.stop()
    workload.assert_delivered_to(sink)


@pytest.mark.flavors
@pytest.mark.own_server
@pytest.mark.parametrize("sink", ["file"], indirect=True)
def test_a_crashed_server_loses_nothing(db, pipeline, workload, sink):
    process = pipeline.stream()
    workload.note_loaded()
    with workload.in_background():
        workload.wait_for_more(30)
        with process.reconnecting():
            db.restart()
        workload.wait_for_more(30)
    settle(pipeline)
    process.stop()
    workload.assert_delivered_to(sink)


def test_a_long_load_of_uneven_keys_resumes_and_misses_no_row(db, pipeline, workload):
    db.sql("""CREATE TABLE t (id bigint unsigned PRIMARY KEY);
              INSERT INTO t SELECT (1000 * a.g + b.g) * if(a.g > 150, 1000, 1) FROM numbers a,
                  numbers b WHERE a.g <= 250; INSERT INTO t VALUES (0), (18446744073709551615)""")
    pipeline.source["tables"] = ["t"]
    del pipeline.config["batch"]
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 30))
    pipeline.catch_up()
    loaded = {event["key"]["id"] for event in pipeline.events if event["key"]}
    assert loaded == {id for (id,) in db.rows("SELECT id FROM t")}
