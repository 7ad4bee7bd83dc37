"""Keeping the slot from filling the primary's disk."""

import pytest

from harness.waiting import wait_until
from support.api import listen, serve
from support.compare import assert_equal_to_source
from support.http_server import Answer
from support.stores import RedisCache, Webhook

pytestmark = [pytest.mark.usefixtures("t"), pytest.mark.own_server]


def write_wal(db, megabytes):
    db.sql("CREATE TABLE IF NOT EXISTS filler (v text)")
    db.sql(
        "INSERT INTO filler SELECT repeat('x', 1000) FROM generate_series(1, %s)", megabytes * 990
    )


def test_nearing_the_budget_warns_and_passing_it_only_warns_if_told(request, db, pipeline):
    pipeline.source.update(wal_budget="10MiB", on_wal_budget="warn")
    with Webhook(request.getfixturevalue) as hook:
        api = serve(pipeline)
        hook.decide = lambda _request: Answer(503)
        db.sql("INSERT INTO t VALUES (1)")
        write_wal(db, 9)
        api.process.wait_for_trouble("and wal_budget is 10MiB")
        write_wal(db, 9)
        found = api.wait_for_status(lambda now: now["source"]["retained_bytes"] > 17 << 20)
        assert "wal_budget is 10MiB" in found["warnings"][0]
        hook.decide = lambda _request: Answer(204)
        api.wait()
        assert [event["op"] for event in hook.accepted] == ["insert"]


@pytest.mark.parametrize("store", ["directory", "source"])
def test_a_hard_budget_drops_the_slot_and_reloads_when_the_sink_returns(
    request, db, pipeline, store
):
    db.sql("INSERT INTO t VALUES (1), (2)")
    db.sql("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    pipeline.source.update(wal_budget="4MiB", on_wal_budget="drop_slot")
    pipeline.config["state"] = {"store": store}
    with RedisCache(request.getfixturevalue, "--appendonly", "yes") as cache:
        api = serve(pipeline)
        cache.server.stop()
        db.sql("DELETE FROM t WHERE id = 1")
        write_wal(db, 5)
        api.process.wait_for_trouble("was dropped because it kept")
        assert db.rows("SELECT slot_name FROM pg_replication_slots") == [("theirs",)]
        assert api.metrics()["slot_dropped"] == 1
        api.process.stop()
        assert "slot was dropped" in pipeline.command("status").wait().out_path.read_text()

        api = listen(pipeline)
        api.wait_for_phase("retrying")
        db.sql("INSERT INTO t VALUES (3)")
        cache.server.start()
        api.wait()
        assert_equal_to_source(db, "t", cache.rows("t"))
        wait_until(lambda: api.get("/readyz").status == 200, "readiness")
        api.process.stop()
        # The record excuses one gap only.
        db.drop_slot()
        assert "is gone" in pipeline.refusal()


@pytest.mark.core
def test_it_ends_a_stream_whose_sink_is_stuck(request, db, pipeline):
    pipeline.source.update(wal_budget="4MiB", on_wal_budget="drop_slot")
    with Webhook(request.getfixturevalue) as hook:
        api = serve(pipeline)
        hook.decide = lambda _request: Answer(503)
        db.sql("INSERT INTO t VALUES (1)")
        write_wal(db, 5)
        api.process.wait_for_trouble("loading again")
        wait_until(lambda: api.status()["source"]["retained_bytes"] in range(1 << 20))
        hook.decide = lambda _request: Answer(204)
        api.wait()
        assert [event["op"] for event in hook.accepted] == ["insert", "truncate", "read"]


def test_a_slot_that_someone_else_has_made_under_our_name_is_not_dropped(request, db, pipeline):
    pipeline.source.update(wal_budget="4MiB", on_wal_budget="drop_slot")
    with RedisCache(request.getfixturevalue) as cache:
        pipeline.catch_up()
        cache.server.kill()
        db.drop_slot()
        db.sql("SELECT pg_create_logical_replication_slot('tidemark_default', 'pgoutput')")
        write_wal(db, 5)
        # It stays up, since no sink is there to be loaded again.
        pipeline.source["on_gap"] = "reload"
        api = listen(pipeline)
        seen = api.wait_for_status(lambda now: "wal_budget" in str(now["warnings"]))["source"][
            "wal_end"
        ]
        write_wal(db, 1)
        api.wait_for_status(lambda now: now["source"]["wal_end"] != seen)
        assert db.slot("slot_name")
