"""examples/shop, as its README runs it."""

from pathlib import Path

from harness.waiting import wait_until
from support.stores import RedisCache, Replica

EXAMPLE = Path(__file__).parents[2] / "examples/shop"


def test_one_config_feeds_search_cache_and_replica(db, pipeline, opensearch, request):
    with RedisCache(request.getfixturevalue) as cache, Replica(request.getfixturevalue) as replica:
        db.sql((EXAMPLE / "shop.sql").read_text())
        env = {
            "SHOP_URL": db.url,
            "SEARCH_URL": opensearch.url,
            "REDIS_URL": cache.server.url,
            "REPLICA_URL": replica.db.url,
            "MASK_KEY": "key",
        }
        config = pipeline.directory / "shop.toml"
        config.write_text((EXAMPLE / "tidemark.toml").read_text())
        pipeline.spawn("run", "-c", config, env=env).wait_until_streaming()
        db.sql((EXAMPLE / "order.sql").read_text())

        def found():
            return opensearch.call("GET", "/orders/_search?q=lines.product:teapot")["hits"]["hits"]

        [hit] = wait_until(found, "the order to be searchable")
        assert (hit["_source"]["customer"], hit["_source"]["total"]) == ("Customer 2", "43.50")
        wait_until(lambda: cache.client.hget("order:2", "status") == "paid")
        wait_until(lambda: replica.db.value("SELECT count(*) FROM order_lines") == 3)
        assert not replica.db.rows("SELECT FROM customers WHERE email LIKE '%%@%%'")
