"""A Redis keyspace that others write too."""

import re
import tomllib
from contextlib import closing

import pytest

from support.pipeline import CRASHED, Pipeline, crash_at
from support.refusals import refusal_of_both
from support.stores import RedisCache

pytestmark = pytest.mark.usefixtures("t")
PROGRESS = "tidemark:progress:default:out"


@pytest.fixture
def cache(request):
    with RedisCache(request.getfixturevalue) as cache:
        yield cache


def ids(cache):
    return sorted(row["id"] for row in cache.rows("t"))


def test_two_pipelines_leave_each_others_keys(db, pipeline, cache, tmp_path):
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1), (2)")
    db.sql("INSERT INTO u VALUES (11), (12)")
    (tmp_path / "other").mkdir()
    with closing(Pipeline(db.url, tmp_path / "other")) as other:
        other.config["name"] = "other"
        other.source["tables"] = ["u"]
        other.sink.update(cache.sink, key="t:{id}")
        for _ in range(2):
            cache.client.flushall()
            for each in (pipeline, other):
                each.catch_up()
            assert ids(cache) == [1, 2, 11, 12]

        process = pipeline.stream()
        cache.tamper("t", [1], [])
        pipeline.command("verify", "--repair").popen.wait()
        pipeline.command("backfill", "t").wait()
        pipeline.command("verify").wait()
        assert ids(cache) == [1, 2, 11, 12]
        db.sql("TRUNCATE t")
        assert "tidemark:progress:other:out writes them too" in process.stop_when_parked()
        assert ids(cache) == [1, 2, 11, 12]
        assert "set shared = false" in process.log
        cache.sink["shared"] = False
        pipeline.catch_up()
        assert ids(cache) == []


def test_keys_from_before_the_first_load_stay(db, pipeline, cache):
    db.sql("INSERT INTO t SELECT generate_series(1, 30)")
    pipeline.config["batch"] = {"max_rows": 10}
    cache.client.set("t:99", '{"id":99}')
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 1))
    db.sql("DELETE FROM t WHERE id > 1")
    pipeline.catch_up()
    assert ids(cache) == [1, 99]
    db.sql("TRUNCATE t")
    assert "were there before ours" in pipeline.refusal()
    assert ids(cache) == [1, 99]


def test_a_hash_without_claims_is_neither_shared_nor_loaded_again(db, pipeline, cache):
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    cache.client.hdel(PROGRESS, "source", "keys:t:*")
    assert "loading" not in pipeline.catch_up().log
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert ids(cache) == []


def test_an_evicting_cache_never_takes_an_applications_keys_for_ours(db, pipeline, cache):
    cache.client.config_set("maxmemory-policy", "allkeys-lru")
    cache.client.config_set("maxmemory", "100mb")
    db.sql("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (1)")
    db.sql("INSERT INTO t SELECT generate_series(1, 3000)")
    # One worker, so that the crash comes before u is read.
    pipeline.source.update(tables=["t", "u"], load_workers=1)
    pipeline.config["batch"] = {"max_rows": 10}
    cache.client.set("u:99", '{"id":99}')
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 1))
    assert cache.keys("u") == ["u:99"]
    pipeline.catch_up()
    assert sorted(cache.keys("u")) == ["u:1", "u:99"]
    cache.client.delete(PROGRESS)
    for _ in range(2):
        assert "set shared = false" in pipeline.refusal()
        assert sorted(cache.keys("u")) == ["u:1", "u:99"]
    cache.sink["shared"] = False
    pipeline.catch_up()
    assert cache.keys("u") == ["u:1"]


def test_another_servers_keys_are_not_taken_for_ours(db, pipeline, cache, request):
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    with RedisCache(request.getfixturevalue) as second:
        second.client.set("t:99", '{"id":99}')
        pipeline.catch_up()
        assert ids(second) == [1, 99]


def test_a_namesake_is_refused_unless_it_has_moved_or_follows_a_drop(
    db, pipeline, cache, new_server
):
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    other_db = new_server()
    other_db.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (2)")
    (directory := pipeline.directory / "other").mkdir()
    with closing(Pipeline(other_db.url, directory)) as other:
        other.sink.update(cache.sink)
        before = cache.client.hgetall(PROGRESS)
        assert "another database" in refusal_of_both(other)
        other.command("drop").wait()
        assert cache.client.hgetall(PROGRESS) == before

    pipeline.source.update(url=other_db.url, on_gap="reload")
    pipeline.command("check").wait()
    pipeline.catch_up()
    assert ids(cache) == [2]

    pipeline.command("drop").wait()
    db.drop_slot()
    pipeline.source["url"] = db.url
    pipeline.command("check").wait()
    pipeline.catch_up()
    assert ids(cache) == [1]
    assert cache.client.hget(PROGRESS, "dropped") == "0"

    pipeline.command("drop").wait()
    db.sql("UPDATE t SET id = 3")
    pipeline.config["name"] = "successor"
    pipeline.catch_up()
    assert ids(cache) == [3]
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert ids(cache) == []


def test_a_new_shape_spares_others_keys_and_check_sees_a_namesake_that_took_over(
    db, pipeline, cache
):
    db.sql("INSERT INTO t VALUES (1)")
    cache.tamper("t", [99], [{"id": 99, "v": "theirs"}])
    pipeline.catch_up()
    pipeline.command("check").wait()
    cache.sink["shape"] = [{"mask": {"v": "null"}}]
    pipeline.command("check").wait()
    pipeline.catch_up()
    assert ids(cache) == [1, 99]
    source = cache.client.hget(PROGRESS, "source")
    cache.client.hset(PROGRESS, "source", "another")
    assert "another database" in refusal_of_both(pipeline)
    cache.client.hset(PROGRESS, "source", source)
    # With the hash gone, it is the sink and not the plan that refuses.
    cache.client.delete(PROGRESS)
    assert "others' keys were there" in refusal_of_both(pipeline)
    assert ids(cache) == [1, 99]


@pytest.mark.parametrize("choice", ["remove", "keep", "delete by hand"])
def test_keys_of_an_old_template_are_reported_once_more_is_hidden(db, pipeline, cache, choice):
    db.sql("INSERT INTO t VALUES (1, 'secret')")
    pipeline.catch_up()
    cache.client.set("t:summary", "theirs")
    cache.sink["key"] = "t:{id}:row"
    pipeline.catch_up()
    assert "secret" in cache.client.get("t:1")

    cache.sink["shape"] = [{"exclude": ["v"]}]
    assert "may show what is now hidden" in pipeline.refusal()
    assert "secret" not in cache.client.get("t:1:row")
    # The notes remember the old form when the hash is lost.
    cache.client.delete(PROGRESS)
    log = pipeline.refusal()
    assert "may show what is now hidden" in log
    assert "secret" in cache.client.get("t:1")

    if choice == "delete by hand":
        cache.client.delete("t:1")
    else:
        cache.sink["old_keys"] = tomllib.loads(re.search(rf'"\S+" = "{choice}"', log)[0])
    pipeline.catch_up()
    kept = {"t:1"} if choice == "keep" else set()
    assert set(cache.keys("t")) == {"t:1:row", "t:summary"} | kept

    # The form is now the application's, whether or not the entry stays.
    cache.client.set("t:2", "theirs")
    pipeline.catch_up()
    cache.sink.pop("old_keys", None)
    pipeline.catch_up()
    assert cache.client.get("t:2") == "theirs"


def test_old_keys_that_hide_as_much_as_the_new_ones_are_no_problem(db, pipeline, cache):
    db.sql("INSERT INTO t VALUES (1, 'secret')")
    pipeline.catch_up()
    cache.sink["shape"] = [{"exclude": ["v"]}]
    pipeline.catch_up()
    cache.sink["key"] = "t:{id}:row"
    pipeline.catch_up()
    assert sorted(cache.keys("t")) == ["t:1", "t:1:row"]
    assert "secret" not in cache.client.get("t:1")
