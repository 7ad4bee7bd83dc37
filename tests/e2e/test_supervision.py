"""Retrying, giving up, and staying out of the server's way."""

import re
import shlex
import signal
from pathlib import Path

import pytest

from harness.waiting import free_port, wait_until
from support.proxy import Proxy

pytestmark = pytest.mark.usefixtures("t")

GAVE_UP = 75


@pytest.fixture
def stuck(db, pipeline, pipe):
    """Starts a pipeline whose sink has a change that it cannot make durable."""

    def start():
        pipeline.sink["url"] = "stdout:"
        reader, writer = pipe
        process = pipeline.stream(stdout=writer)
        db.sql("INSERT INTO t VALUES (1)")
        reader.read(1)
        return process

    return start


def test_an_unreachable_source_is_retried_and_then_given_up(pipeline):
    pipeline.source["url"] = f"postgres://app:hunter2@127.0.0.1:{free_port()}/shop"
    pipeline.config["retry"] = {"initial_backoff": "10ms", "give_up_after": "1s"}
    log = pipeline.refusal(GAVE_UP)
    assert len(re.findall("Connection refused; retrying in", log)) >= 4
    assert "no progress for 1s" in log
    assert "hunter2" not in log


def test_reconnecting_is_not_progress(db, pipeline):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'poison')")

    def cut_at_poison(data):
        if b"poison" in data:
            raise ConnectionResetError
        return data

    with Proxy(db) as proxy:
        proxy.rewrite = cut_at_poison
        pipeline.source["url"] = proxy.url
        pipeline.config["retry"]["give_up_after"] = "3s"
        assert pipeline.refusal(GAVE_UP).count("streaming from slot") >= 2


def test_a_stuck_sink_is_named_and_given_up(pipeline, stuck):
    pipeline.config["retry"]["give_up_after"] = "1s"
    assert "sink out is stuck" in stuck().wait(GAVE_UP).log
    assert len(pipeline.catch_up().events) == 1


def test_a_drain_that_cannot_finish_ends_at_its_timeout_or_a_second_signal(pipeline, stuck, pipe):
    pipeline.config["shutdown_timeout"] = "200ms"
    assert "shutdown_timeout" in stuck().stop(GAVE_UP).log

    pipeline.config["shutdown_timeout"] = "1h"
    process = pipeline.stream(stdout=pipe[1])
    process.wait_for_trouble("waiting for sink").terminate().stop(GAVE_UP)
    assert len(pipeline.catch_up().events) == 1


@pytest.mark.core
@pytest.mark.own_server
@pytest.mark.parametrize("mode", ["fast", "smart"])
def test_a_stuck_sink_does_not_hold_up_the_servers_shutdown(db, pipeline, stuck, mode):
    process = stuck()
    db.close()
    db.server.stop(mode, timeout=30)
    process.wait_for_trouble("shutting down")
    process.kill()
    db.restart()
    assert len(pipeline.catch_up().events) == 1


def test_a_silent_server_is_left_but_an_idle_one_is_not(db, pipeline):
    pipeline.source["timeout"] = "2s"
    pipeline.config["retry"]["give_up_after"] = "3s"
    pipeline.server_settings(wal_sender_timeout=0)
    with Proxy(db) as proxy:
        pipeline.source["url"] = proxy.url
        process = pipeline.stream()
        age = "SELECT bool_or(reply_time - backend_start > '5s') FROM pg_stat_replication"
        wait_until(lambda: db.value(age), "the idle connection to outlive both timeouts")
        assert "retrying" not in process.log

        proxy.blackhole()
        db.sql("INSERT INTO t VALUES (1)")
        process.wait_for_trouble("has been silent")
        db.wait_confirmed()
        process.stop()
    assert len(pipeline.events) == 1


def test_malformed_bytes_are_a_clear_error_with_nothing_confirmed(db, pipeline):
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'marker')")
    with Proxy(db) as proxy:
        proxy.rewrite = lambda data: data.replace(b"\x00\x06marker", b"\x7f\x06marker")
        pipeline.source["url"] = proxy.url
        assert "malformed data from the server" in pipeline.refusal()
    pipeline.source["url"] = db.url
    pipeline.catch_up()
    assert pipeline.summary() == [("insert", {"id": 1, "v": "marker"})]


def test_a_second_instance_does_not_disturb_the_first(db, pipeline):
    first = pipeline.stream()
    assert "another tidemark process" in pipeline.refusal()
    pipeline.config["retry"]["give_up_after"] = "1ms"
    second = pipeline.start("--state-dir", "elsewhere", "--sink", "stdout:").wait(GAVE_UP)
    assert "is in use" in second.log
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_confirmed()
    assert "retrying" not in first.stop().log


def test_the_units_reload_command_reloads_and_sighup_stops(db, pipeline):
    unit = (Path(__file__).parents[2] / "packaging/systemd/tidemark@.service").read_text()
    unit = unit.replace("/etc/tidemark/%i", "tidemark").replace("%i", "shop")
    lines = dict(re.findall(r"^Exec(\w+)=tidemark (.*)", unit, re.MULTILINE))
    pipeline.write_config()
    # The tests may run under nohup.
    process = pipeline.spawn(*shlex.split(lines["Start"]), prefix=["env", "--default-signal=HUP"])
    process.wait_until_streaming()
    pipeline.config["sinks"]["more"] = {"url": "file:more"}
    pipeline.write_config()
    pipeline.spawn(*shlex.split(lines["Reload"])).wait()
    process.wait_for_status(lambda status: len(status["sinks"]) == 2, "the new sink")
    db.sql("INSERT INTO t VALUES (1)")
    wait_until(lambda: pipeline.events, "the change")
    process.popen.send_signal(signal.SIGHUP)
    process.wait()
