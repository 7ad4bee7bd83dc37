"""A Redis keyspace that others write too."""

from contextlib import closing

import pytest

from support.pipeline import CRASHED, Pipeline, crash_at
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
        assert "tidemark:progress:other:out writes them too" in process.wait(1).log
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


def test_a_pipeline_of_the_same_name_on_another_database_is_refused(db, pipeline, cache):
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    cache.client.hset(PROGRESS, "source", "1_1")
    before = cache.client.hgetall(PROGRESS)
    assert "another database" in pipeline.command("check").wait(3).out_path.read_text()
    assert "set shared = false" in pipeline.refusal()
    assert cache.client.hgetall(PROGRESS) == before
    cache.sink["shared"] = False
    pipeline.catch_up()
