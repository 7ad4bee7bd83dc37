"""What the pipeline says of itself."""

import json
import re
import shlex
import signal

import pytest

from harness.waiting import free_port, wait_until
from support.api import SocketApi, listen, serve
from support.churn import create_table
from support.database import lsn_number
from support.http_server import Answer
from support.stores import RedisCache, Replica, Webhook


def status(pipeline):
    return pipeline.command("status", "--json").wait().events[0]


def status_text(pipeline):
    return pipeline.command("status").wait().out_path.read_text()


def wait_until_ready(api, ready=True):
    wait_until(lambda: api.get("/readyz").status == (200 if ready else 503), "/readyz")
    return api.status()


@pytest.mark.core
def test_an_idle_pipeline_has_its_four_positions_at_the_end_of_the_wal(db, pipeline, t):
    pipeline.stream()
    db.sql("INSERT INTO t VALUES (1, 'four')")
    end = lsn_number(db.wal_end())
    found = SocketApi(pipeline).wait_for_status(
        lambda now: (
            lsn_number(now["positions"]["confirmed"] or "0/0") >= end
            and now["lag"] == {"bytes": 0, "seconds": 0}
            and now["source"]["wal_status"] == "reserved"
        )
    )
    assert all(lsn_number(lsn) >= end for lsn in found["positions"].values())
    assert (found["phase"], found["ready"], found["held_by"]) == ("streaming", True, None)
    assert (found["rows"], found["bytes"]) == (1, 5)
    assert "default: streaming, ready" in status_text(pipeline)


def test_a_stuck_sink_is_named_with_its_reason_until_it_moves(request, db, pipeline, t):
    pipeline.config["api"] = {"stuck_after": "1s"}
    pipeline.config["sinks"]["healthy"] = {"url": "file:log"}
    with Webhook(request.getfixturevalue) as hook:
        api = serve(pipeline)
        wait_until_ready(api)
        hook.decide = lambda _request: Answer(503)
        db.sql("INSERT INTO t VALUES (1)")
        found = wait_until_ready(api, ready=False)
        assert found["held_by"]["sink"] == "out"
        assert "answered 503" in found["held_by"]["reason"]
        assert {sink["name"]: sink["state"] for sink in found["sinks"]} == {
            "healthy": "ok",
            "out": "stuck",
        }
        positions = {name: lsn_number(lsn) for name, lsn in found["positions"].items()}
        assert positions["confirmed"] <= positions["durable"] < positions["received"]
        assert found["lag"]["bytes"] > 0
        assert found["lag"]["seconds"] >= 0.9
        assert "answered 503" in found["errors"][0]["message"]
        assert "held by    sink out: " in status_text(pipeline)
        assert api.get("/healthz").status == 200

        hook.decide = lambda _request: Answer(204)
        assert wait_until_ready(api)["held_by"] is None


def test_a_sink_that_cannot_be_opened_holds_the_slot(request, db, pipeline, t):
    pipeline.config["api"] = {"stuck_after": "1s"}
    with RedisCache(request.getfixturevalue) as cache:
        api = serve(pipeline)
        cache.server.kill()
        db.sql("INSERT INTO t VALUES (1)")
        found = wait_until_ready(api, ready=False)
        assert (found["phase"], found["held_by"]["sink"]) == ("retrying", "out")
        assert "sink out is stuck" in found["problems"][0]
        cache.server.start()
        assert wait_until_ready(api)["held_by"] is None


def test_it_shows_a_loads_progress_and_is_not_ready_meanwhile(db, pipeline, pipe):
    create_table(db, 30_000)
    pipeline.sink["url"] = "stdout:"
    pipeline.source["load_workers"] = 1
    pipeline.config["batch"] = {"max_rows": 100, "memory": "64KiB"}
    reader, writer = pipe
    api = listen(pipeline, stdout=writer)
    taken = 0
    while taken < 4_000_000:
        taken += len(reader.read(1 << 16))
    found = api.wait_for_status(lambda now: now["load"] and now["load"]["fraction"] > 0)
    assert (found["phase"], found["tables"][0]["state"]) == ("loading", "loading")
    assert found["load"]["fraction"] < 1
    assert api.get("/readyz").status == 503
    assert api.get("/v1/wait?lsn=0/1&timeout=50ms").status == 504


def test_a_copy_that_verify_found_wrong_is_not_ready_until_it_is_repaired(request, db, pipeline):
    create_table(db, 10)
    with RedisCache(request.getfixturevalue) as cache:
        api = serve(pipeline)
        cache.tamper("t", [1], [])
        pipeline.command("verify").wait(3)
        assert "has 1 missing" in wait_until_ready(api, ready=False)["problems"][0]
        api.process.stop()
        api = serve(pipeline)
        assert wait_until_ready(api, ready=False)["tables"][0]["state"] == "wrong"
        pipeline.command("verify", "--repair").wait(3)
        wait_until_ready(api)


@pytest.mark.parametrize("cure", [["backfill", "t"], ["verify"]], ids=["backfill", "verify"])
def test_nor_is_one_whose_drift_was_left(request, db, pipeline, cure):
    create_table(db, 10)
    pipeline.source["on_drift"] = "warn"
    with RedisCache(request.getfixturevalue):
        pipeline.catch_up()
        db.sql("ALTER TABLE t ALTER v TYPE text USING v || ''")
        api = serve(pipeline)
        assert "has new values in column v" in wait_until_ready(api, ready=False)["problems"][0]
        pipeline.command(*cure).wait()
        wait_until_ready(api)


def test_status_works_while_the_pipeline_is_down_or_frozen(db, pipeline, t):
    assert "tidemark_default does not exist" in status_text(pipeline)
    pipeline.catch_up()
    db.sql("INSERT INTO t SELECT generate_series(1, 1000)")
    found = status(pipeline)
    assert (found["phase"], found["ready"]) == ("stopped", False)
    assert lsn_number(found["positions"]["confirmed"]) == db.confirmed()
    assert found["source"]["retained_bytes"] >= found["lag"]["bytes"] > 50_000
    assert found["lag"]["seconds"] > 0
    assert "nothing reads the slot" in status_text(pipeline)

    pipeline.stream().popen.send_signal(signal.SIGSTOP)
    assert "no answer from" in pipeline.command("status").wait().log


def test_and_while_the_source_is_down_too(db, pipeline, t):
    pipeline.catch_up()
    pipeline.source["url"] = f"postgres://app:hunter2@127.0.0.1:{free_port()}/shop"
    found = status(pipeline)
    assert lsn_number(found["positions"]["confirmed"]) == db.confirmed()
    assert "Connection refused" in found["warnings"][0]
    assert "hunter2" not in str(found)
    assert found["lag"] == {"bytes": None, "seconds": None}
    assert "lag unknown" in status_text(pipeline)


@pytest.mark.own_server
def test_no_figure_of_a_source_that_is_gone_passes_for_a_live_one(db, pipeline, t):
    api = serve(pipeline)
    api.wait_for_status(lambda now: now["lag"]["bytes"] == 0 and now["source"]["wal_status"])
    db.server.stop()
    for _ in ("as it goes", "after a restart without it"):
        found = api.wait_for_status(lambda now: now["source"]["reachable"] is False)
        assert found["lag"] == {"bytes": None, "seconds": None}
        assert {found["source"][name] for name in ("wal_end", "retained_bytes")} == {None}
        assert all(entry["fix"] for entry in found["findings"] if entry["level"] != "pending")
        metrics = api.metrics()
        assert metrics["source_up"] == 0
        assert not [name for name in metrics if "lag_" in name or "retained" in name]
        api.process.kill()
        api = listen(pipeline)
    assert "journal_bytes" not in api.metrics()
    db.server.start()
    db.reconnect()


def test_a_sinks_lag_and_the_ended_jobs_outlast_the_process(db, pipeline, t):
    pipeline.config["sinks"]["other"] = {"url": "file:other"}
    api = serve(pipeline)
    api.wait()
    pipeline.command("pause", "--sink", "out").wait()
    db.sql("INSERT INTO t VALUES (1)")
    history = pipeline.state_file.with_name("history.json")
    wait_until(lambda: "out" in [lag["sink"] for lag in json.loads(history.read_text())["lags"]])
    before = api.status()
    api.process.stop()
    assert status(pipeline)["lag"]["seconds"] >= before["lag"]["seconds"] >= 2
    after = listen(pipeline).wait_for_status(lambda now: now["lag"]["seconds"] is not None)
    assert after["lag"]["seconds"] >= before["lag"]["seconds"]
    assert after["jobs"] == before["jobs"]
    assert [job["state"] for job in after["jobs"]] == ["finished"] * 2


def test_status_says_why_the_pipeline_stopped(db, pipeline, t):
    pipeline.stream().stop()
    assert "stopped    it was told to stop at " in status_text(pipeline)
    pipeline.stream().kill()
    assert "was killed" in status_text(pipeline)
    db.drop_slot()
    log = pipeline.refusal()
    last_run = status(pipeline)["last_run"]
    assert "gap" in last_run["cause"]
    assert all("{cause}. Fix: {fix}".format(**last_run) in t for t in (log, status_text(pipeline)))

    pipeline.state_file.with_name("history.json").write_text("{")
    assert status(pipeline)["last_run"] is None


def test_status_names_a_stopped_pipelines_sink_that_it_was_not_given(pipeline, t):
    pipeline.catch_up()
    assert "is not shown" not in pipeline.command("status").wait().log
    pipeline.config["sinks"] = {"other": {"url": "stdout:"}}
    assert "had sink out, which is not shown" in pipeline.command("status").wait().log


def test_the_fix_for_a_wrong_copy_works_as_it_is_printed(request, db, pipeline):
    table = '"It\'s $Odd"'
    db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
    pipeline.source["tables"] = [table]
    with Replica(request.getfixturevalue) as replica:
        api = serve(pipeline)
        replica.db.sql(f"DELETE FROM {table}")
        pipeline.command("verify").wait(3)
        found = wait_until_ready(api, ready=False)
        assert found["sinks"][0]["state"] == "wrong"
        command = re.search("`tidemark (.*)`", found["problems"][0])[1]
        pipeline.command(*shlex.split(command)).wait(3)
        assert wait_until_ready(api)["sinks"][0]["state"] == "ok"
