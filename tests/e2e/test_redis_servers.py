"""The Redis sink behind sentinels, and on Valkey."""

from contextlib import ExitStack

import pytest
from redis import Redis

from harness.redis_server import VALKEY, VALKEY_MISSING, RedisServer, Sentinel, ValkeyServer
from harness.waiting import free_port, wait_until
from support.api import serve
from support.certificates import self_signed
from support.kafka import parsed
from support.services import lacking
from support.stores import RedisCache, RedisStream

QUICK_SYNC = ["--repl-diskless-sync-delay", 0]


class Group(ExitStack):
    """A store's server as the master, a replica, and a sentinel with a password."""

    def __init__(self, store):
        super().__init__()
        self.store = store

    def __enter__(self):
        port = self.store.server.port
        self.replica = self.enter_context(
            RedisServer(*QUICK_SYNC, "--replicaof", "127.0.0.1", port)
        )
        wait_until(lambda: self.replica.client.info()["master_link_status"] == "up")
        sentinel = self.enter_context(
            Sentinel(
                "requirepass hunter2",
                f"sentinel monitor main 127.0.0.1 {port} 1",
                "sentinel down-after-milliseconds main 2000",
                "sentinel failover-timeout main 3000",
            )
        )
        self.sentinel = Redis("127.0.0.1", sentinel.port, password="hunter2", decode_responses=True)
        wait_until(
            lambda: any(
                replica["master-link-status"] == "ok"
                for replica in self.sentinel.sentinel_slaves("main")
            )
        )
        # The first that is listed is down.
        down = self.enter_context(Sentinel(f"sentinel monitor main 127.0.0.1 {port} 2"))
        down.kill()
        self.store.sink.update(
            url=f"redis+sentinel://127.0.0.1:{down.port},127.0.0.1:{sentinel.port}/main",
            sentinel_password="hunter2",
        )
        return self

    def cut_off_replica(self):
        """It stays reachable, and so can be promoted without the writes that follow."""
        self.replica.client.config_set("masterauth", "wrong")
        self.store.client.client_kill_filter(_type="slave")

    def wait_for_promotion(self):
        wait_until(
            lambda: (
                self.sentinel.execute_command("SENTINEL MASTER", "main")["port"]
                == self.replica.port
            )
        )
        self.store.client = self.replica.client


def test_a_cache_is_mended_after_a_failover_that_lost_writes(db, pipeline, workload, request):
    with RedisCache(request.getfixturevalue, *QUICK_SYNC) as cache, Group(cache) as group:
        api = serve(pipeline)
        with workload.in_background():
            workload.wait_for_more(10)
            group.cut_off_replica()
            workload.wait_for_more(20)
            db.wait_confirmed()
            cache.server.kill()
            group.wait_for_promotion()
        api.wait()
        assert "has lost data" in api.process.stop().log
        assert "hunter2" not in api.process.log
        workload.assert_copied_to(cache)


def test_a_stream_loses_no_entry_to_a_master_that_was_replaced(db, t, pipeline, request):
    with RedisStream(request.getfixturevalue, *QUICK_SYNC) as stream, Group(stream) as group:
        api = serve(pipeline)
        written = 0

        def write():
            nonlocal written
            written += 1
            db.sql("INSERT INTO t VALUES (%s)", written)

        write()
        api.wait()
        # The old master lives, and goes on taking writes.
        group.sentinel.execute_command("SENTINEL", "FAILOVER", "main")
        wait_until(lambda: write() or "have moved main" in str(api.status()))
        group.wait_for_promotion()
        api.wait()
        events = [parsed(entry["value"]) for entry in stream.entries("t")]
        assert [(e["op"], e["new"]["id"]) for e in events] == [
            ("insert", id + 1) for id in range(written)
        ]


def test_sentinels_with_tls_and_a_user_of_their_own(db, t, pipeline, request, tmp_path):
    cert, key = self_signed(tmp_path)
    tls = {"tls-cert-file": cert, "tls-key-file": key, "tls-ca-cert-file": cert}
    master_port, port = free_port(), free_port()
    options = [word for name, value in tls.items() for word in (f"--{name}", value)]
    db.sql("INSERT INTO t VALUES (1)")
    with (
        RedisCache(request.getfixturevalue, "--tls-port", master_port, *options) as cache,
        Sentinel(
            *(f"{name} {value}" for name, value in tls.items()),
            f"tls-port {port}",
            "tls-replication yes",
            "user watcher on >hunter2",
            f"sentinel monitor main 127.0.0.1 {master_port} 1",
        ) as sentinel,
    ):
        cache.sink.update(
            url=f"rediss+sentinel://127.0.0.1:{port}/main/2",
            ca_file=str(cert),
            cert_file=str(cert),
            key_file=str(key),
            sentinel_user="watcher",
            sentinel_password_command="echo wrong",
        )
        assert "correct the sink's sentinel_user" in pipeline.refusal()
        cache.sink["sentinel_password_command"] = "echo hunter2"
        grant = pipeline.refusal().split("Fix: run ")[1].splitlines()[0]
        Redis("127.0.0.1", sentinel.port).execute_command(*grant.split())
        pipeline.catch_up()
        assert cache.client.info("keyspace")["db2"]["keys"] == 2
        cache.sink["url"] = f"rediss+sentinel://127.0.0.1:{port}/other"
        assert "No such master" in pipeline.command("check").wait(3).out_path.read_text()


@pytest.fixture(params=[RedisCache, RedisStream])
def valkey(request, workload):
    if not VALKEY.exists():
        lacking(VALKEY_MISSING)
    with request.param(request.getfixturevalue, kind=ValkeyServer) as store:
        assert "valkey_version" in store.client.info()
        yield store


def test_valkey_gets_an_exact_copy_also_after_crashes_of_both(pipeline, workload, valkey):
    with workload.in_background():
        workload.wait_for_more()
        api = serve(pipeline)
        workload.wait_for_more(20)
    api.wait()
    workload.assert_copied_to(valkey)
    with workload.in_background():
        workload.wait_for_more(10)
        api.process.kill()
        api = serve(pipeline)
        workload.wait_for_more(10)
        valkey.restart()
        workload.wait_for_more(10)
    api.wait()
    workload.assert_copied_to(valkey)
