"""Redis that evicts keys: a cache lives with it, and a stream is refused."""

import pytest

from harness.waiting import wait_until
from support.api import serve
from support.compare import assert_equal_to_source, differences
from support.stores import RedisCache, RedisStream

pytestmark = pytest.mark.usefixtures("t")
PROGRESS = "tidemark:progress:default:out"
NO_CONFIG = ["--rename-command", "CONFIG", ""]


def evict_everything(client):
    """As memory pressure would."""
    client.config_set("maxmemory-policy", "allkeys-random")
    client.config_set("maxmemory", 1)
    wait_until(lambda: client.dbsize() == 0)
    client.config_set("maxmemory", 0)


@pytest.mark.parametrize("tells", [True, False])
def test_a_table_larger_than_memory_is_loaded_and_never_stale(db, pipeline, request, tells):
    db.sql("INSERT INTO t SELECT g, repeat('x', 2000) FROM generate_series(1, 4000) g")
    small = ["--maxmemory", "3mb", "--maxmemory-policy", "allkeys-random", *NO_CONFIG]
    with RedisCache(request.getfixturevalue, *small) as cache:
        if not tells:
            cache.client.execute_command("ACL SETUSER", "default", "-info")

        def assert_nothing_stale():
            rows = cache.rows("t")
            assert 0 < len(rows) < 3000
            assert not [line for line in differences(db, "t", rows) if line.startswith("extra")]

        api = serve(pipeline)
        db.sql("UPDATE t SET v = repeat('y', 2000); DELETE FROM t WHERE id % 3 = 0")
        api.wait()
        assert_nothing_stale()
        assert api.process.log.count("has lost data that it held") <= (0 if tells else 2)
        if not tells:
            cache.sink["maxmemory_policy"] = "allkeys-random"
        pipeline.command("verify").wait()
        api.process.stop()

        # Evicted while we are away, it may as well be a server that went back in time.
        cache.client.delete(PROGRESS)
        db.sql("DELETE FROM t WHERE id > 1000")
        assert "has lost" in pipeline.catch_up().log
        assert_nothing_stale()


def test_eviction_that_begins_while_we_run_costs_no_reload(db, pipeline, request):
    with RedisCache(request.getfixturevalue) as cache:
        api = serve(pipeline)
        cache.client.config_set("maxmemory-policy", "allkeys-random", "maxmemory", "4mb")
        db.sql("INSERT INTO t SELECT g, repeat('x', 4000) FROM generate_series(1, 5000) g")
        db.sql("DELETE FROM t WHERE id % 2 = 0")
        api.wait()
        assert {row["id"] % 2 for row in cache.rows("t")} == {1}
        assert "loading again" not in api.process.log


def test_a_flush_is_not_taken_for_eviction(db, pipeline, request):
    db.sql("INSERT INTO t VALUES (1), (2)")
    roomy = ["--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"]
    with RedisCache(request.getfixturevalue, *roomy) as cache:
        serve(pipeline).wait()
        cache.client.flushall()
        db.sql("INSERT INTO t VALUES (3)")
        wait_until(lambda: not differences(db, "t", cache.rows("t")))


def test_a_stream_is_refused_where_config_is_disabled(pipeline, request):
    options = ["--maxmemory-policy", "allkeys-lfu", *NO_CONFIG]
    with RedisStream(request.getfixturevalue, *options) as stream:
        assert "allkeys-lfu" in pipeline.command("check").wait(3).out_path.read_text()
        assert "allkeys-lfu" in pipeline.refusal()
    with RedisStream(request.getfixturevalue, *NO_CONFIG, "--rename-command", "INFO", "") as stream:
        assert 'set maxmemory_policy = "noeviction"' in pipeline.refusal()
        stream.sink["maxmemory_policy"] = "noeviction"
        pipeline.catch_up()


def test_a_policy_that_changes_later_stops_a_stream_and_its_loss_is_mended(db, pipeline, request):
    db.sql("INSERT INTO t VALUES (1), (2)")
    with RedisStream(request.getfixturevalue, "--maxmemory-policy", "volatile-lru") as stream:
        client = stream.client
        process = serve(pipeline).process
        client.config_set("maxmemory-policy", "allkeys-lru")
        assert "evict a whole stream" in process.stop_when_parked()
        client.config_set("maxmemory-policy", "noeviction")
        assert "has lost" not in pipeline.catch_up().log

        # Eviction may spare the progress and take the stream.
        progress = client.hgetall(PROGRESS)
        evict_everything(client)
        client.config_set("maxmemory-policy", "noeviction")
        client.hset(PROGRESS, mapping=progress)
        assert "has lost" in pipeline.catch_up().log
        assert_equal_to_source(db, "t", stream.rows("t"))
