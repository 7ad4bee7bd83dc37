"""The Redis sink's own behaviour. See also the crash suite and test_keyed_sinks.py."""

import re
import signal

import pytest

from harness.redis_server import RedisServer
from harness.waiting import free_port, wait_until
from support.api import serve
from support.certificates import self_signed
from support.compare import assert_equal_to_source
from support.kafka import parsed
from support.stores import RedisCache, RedisStream

pytestmark = pytest.mark.usefixtures("t")


@pytest.fixture
def cache(request):
    with RedisCache(request.getfixturevalue) as cache:
        del cache.sink["value"]
        yield cache


@pytest.fixture
def stream(request):
    with RedisStream(request.getfixturevalue) as stream:
        yield stream


def test_a_hash_has_a_field_for_each_value_and_expires(db, pipeline, cache):
    db.sql("""ALTER TABLE t ADD b bool, ADD at timestamptz, ADD j jsonb, ADD a int[];
              INSERT INTO t VALUES (1, 'x', true, '2026-01-02Z', '"s"', '{1,2}')""")
    cache.sink.update(keys={"t": "thing:{id}:row"}, ttl="1h")
    pipeline.catch_up()
    fields = {"id": "1", "b": "true", "at": "2026-01-02T00:00:00.000000Z", "j": '"s"', "a": "[1,2]"}
    assert cache.client.hgetall("thing:1:row") == fields | {"v": "x"}
    db.sql("UPDATE t SET v = NULL")
    pipeline.catch_up()
    assert cache.client.hgetall("thing:1:row") == fields
    assert 3000 < cache.client.ttl("thing:1:row") <= 3600


def test_verify_expects_no_hash_for_a_row_without_values(db, pipeline, cache):
    db.sql("INSERT INTO t VALUES (1, NULL), (2, 'b')")
    cache.sink["shape"] = [{"exclude": ["id"], "exclude_keeps_key": True}]
    pipeline.catch_up()
    assert cache.keys("t") == ["t:2"]
    pipeline.command("verify").wait()
    cache.client.rename("t:2", "t:1")
    (report,) = pipeline.command("verify", "--json").wait(3).events
    faults = {(sample["key"]["id"], sample["kind"]) for sample in report["tables"][0]["samples"]}
    assert faults == {(1, "different"), (2, "missing")}


def test_a_truncate_removes_only_keys_that_could_be_ours(db, pipeline, cache):
    db.sql("INSERT INTO t VALUES (1), (-2)")
    others = {"t:summary", "t:1:likes", "t", "tt:1", "t:"}
    for key in others:
        cache.client.hset(key, "a", "b")
    cache.client.set("t:7", "of another type")
    pipeline.catch_up()
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert set(cache.client.keys()) == others | {"t:7", "tidemark:progress:default:out"}


def test_invalidate_deletes_the_keys_of_changed_rows(db, pipeline, cache):
    cache.sink["mode"] = "invalidate"
    db.sql("INSERT INTO t SELECT generate_series(1, 4)")
    pipeline.catch_up()
    cache.client.mset({f"t:{n}": "cached" for n in range(1, 8)})
    db.sql(
        "UPDATE t SET v = 'x' WHERE id = 1; DELETE FROM t WHERE id = 2; "
        "UPDATE t SET id = 5 WHERE id = 3; INSERT INTO t VALUES (6)"
    )
    pipeline.catch_up()
    assert set(cache.keys("t")) == {"t:4", "t:7"}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"key": "{table}"}, "leaves out id"),
        ({"key": "{table}:{v}"}, "not in the key"),
        ({"key": "row:{key}"}, "duplicate destination"),
        ({"keys": {"t": "u:{id}", "u": "u:1{id}"}}, "duplicate destination"),
        ({"keys": {"t": "tidemark:progress:default:{id}"}}, "own position"),
        ({"keys": {"nope": "x:{id}"}}, "does not get"),
        ({"format": "row"}, "no use in this mode"),
    ],
)
def test_keys_that_could_collide_are_refused(db, pipeline, cache, settings, complaint):
    db.sql("CREATE TABLE u (id int PRIMARY KEY)")
    pipeline.source["tables"] = ["t", "u"]
    cache.sink.update(settings)
    assert complaint in pipeline.refusal(2)


def test_a_stream_can_be_capped(db, pipeline, stream):
    stream.sink["max_length"] = 100
    pipeline.catch_up()
    db.sql("INSERT INTO t SELECT generate_series(1, 2000)")
    pipeline.catch_up()
    entries = stream.entries("t")
    assert 100 <= len(entries) < 300
    assert (entries[-1]["key"], parsed(entries[-1]["value"])["op"]) == ('{"id":2000}', "insert")


def test_a_stream_replaced_by_another_type_loses_nothing(db, pipeline, stream):
    process = pipeline.stream()
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_confirmed()
    stream.client.set("t", "in the way")
    db.sql("INSERT INTO t VALUES (2)")
    assert "WRONGTYPE" in process.stop_when_parked()
    stream.client.delete("t")
    pipeline.catch_up()
    assert_equal_to_source(db, "t", stream.rows("t"))


@pytest.mark.parametrize("during", ["the load", "the stream"])
def test_a_restart_from_an_older_snapshot_is_noticed(db, pipeline, cache, during):
    cache.sink["value"] = "json"
    pipeline.config["batch"] = {"max_rows": 10}
    db.sql("INSERT INTO t SELECT generate_series(1, 100)")
    if during == "the load":
        pipeline.catch_up(
            70, env={"TIDEMARK_CRASH_AT": "during-snapshot", "TIDEMARK_CRASH_AFTER_BATCHES": "3"}
        )
    else:
        pipeline.catch_up()
    cache.client.save()
    if during == "the stream":
        db.sql("DELETE FROM t WHERE id < 50")
    pipeline.catch_up()
    cache.restart()
    assert "has lost" in pipeline.catch_up().log
    assert_equal_to_source(db, "t", cache.rows("t"))


def test_nothing_is_confirmed_until_the_replicas_have_it(db, pipeline, request):
    with (
        RedisCache(request.getfixturevalue, "--repl-diskless-sync-delay", 0) as cache,
        RedisServer("--replicaof", "127.0.0.1", cache.server.port) as replica,
    ):
        cache.sink["wait_replicas"] = 1
        process = pipeline.stream()
        db.sql("INSERT INTO t VALUES (0)")
        db.wait_confirmed()
        replica.send_signal(signal.SIGSTOP)
        db.sql("INSERT INTO t VALUES (1)")
        written = db.wal_end()
        process.wait_for_trouble("waiting for sink out")
        assert db.slot(f"confirmed_flush_lsn < '{written}'")
        replica.send_signal(signal.SIGCONT)
        db.wait_confirmed()
        assert replica.client.exists("t:1")


def test_refusals_that_pass_are_shown_and_retried(db, pipeline, cache):
    api = serve(pipeline)
    client = cache.client
    unsaveable = cache.server.home / "dump.rdb"

    def fail_to_save():
        unsaveable.mkdir()
        client.config_set("save", "3600 1")
        client.bgsave()
        wait_until(lambda: client.info()["rdb_last_bgsave_status"] == "err")

    for id, (code, begin, end) in enumerate(
        [
            ("OOM", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
            ("READONLY", f"REPLICAOF 127.0.0.1 {cache.server.port}", "REPLICAOF NO ONE"),
            ("NOREPLICAS", *(f"CONFIG SET min-replicas-to-write {n}" for n in (1, 0))),
            ("MISCONF", fail_to_save, "CONFIG SET stop-writes-on-bgsave-error no"),
        ]
    ):
        begin() if callable(begin) else client.execute_command(*begin.split())
        db.sql("INSERT INTO t VALUES (%s)", id)
        api.wait_for_status(lambda status, code=code: f"Redis refused: {code}" in str(status))
        client.execute_command(*end.split())
        api.wait()
    assert_equal_to_source(db, "(SELECT id::text FROM t) ids", map(client.hgetall, cache.keys("t")))


def test_a_rotated_password_is_fetched_again(db, pipeline, cache):
    def rotate(password):
        cache.client.execute_command("ACL SETUSER", "app", "on", "resetpass", f">{password}")
        cache.client.client_kill_filter(user="app")

    cache.client.execute_command("ACL SETUSER", "app", "~*", "+@all")
    secret = pipeline.directory / "secret"
    cache.sink.update(user="app", password_command=f"cat {secret}")
    secret.write_text("hunter1\n")
    rotate("hunter1")
    api = serve(pipeline)
    rotate("hunter2")
    db.sql("INSERT INTO t VALUES (1)")
    api.wait_for_status(lambda status: "WRONGPASS" in str(status))
    secret.write_text("hunter2\n")
    api.wait()
    assert cache.keys("t") == ["t:1"]
    assert "hunter" not in api.process.log


@pytest.mark.parametrize("kind", [RedisCache, RedisStream])
def test_the_printed_fixes_work_and_check_gives_the_same(db, pipeline, request, kind):
    db.sql("INSERT INTO t VALUES (1)")
    with kind(request.getfixturevalue, "--maxmemory-policy", "allkeys-lru") as store:
        store.client.execute_command("ACL SETUSER", "app", "on", ">secret")
        store.sink.update(user="app", password="secret")
        fixes = []
        while (check := pipeline.command("check")).popen.wait() != 0:
            fix = re.search(r"fix: run ([^;\n]+)", check.out_path.read_text())[1]
            assert fix not in fixes
            assert fix in pipeline.refusal()
            assert store.client.keys() == []
            store.client.execute_command(*fix.split())
            fixes.append(fix)
        assert len(fixes) == (2 if kind is RedisCache else 3)
        pipeline.catch_up()
        assert_equal_to_source(db, "t", store.rows("t"))


def test_another_instance_fences_this_one(db, pipeline, cache):
    process = pipeline.stream()
    cache.client.hset("tidemark:progress:default:out", "token", "another's")
    db.sql("INSERT INTO t VALUES (1)")
    assert "fenced" in process.stop_when_parked()
    assert cache.keys("t") == []


def test_a_cluster_is_refused(pipeline, request):
    with RedisCache(
        request.getfixturevalue, "--cluster-enabled", "yes", "--cluster-port", free_port()
    ):
        assert "Redis Cluster" in pipeline.refusal()


def test_tls_with_a_client_certificate_and_the_least_rights(db, pipeline, request, tmp_path):
    cert, key = self_signed(tmp_path)
    port = free_port()
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        cert,
        "--tls-key-file",
        key,
        "--tls-ca-cert-file",
        cert,
    ]
    rights = (
        "+hello +select +multi +exec +discard +watch +hset +hsetnx +hget +hgetall +hdel "
        "+del +set +pexpire +scan"
    )
    db.sql("INSERT INTO t VALUES (1)")
    with RedisCache(request.getfixturevalue, *tls) as cache:
        cache.client.execute_command(
            "ACL SETUSER", "app", "on", ">p@ss/hunter2", "~*", *rights.split()
        )
        cache.sink["url"] = f"rediss://app:${{SECRET}}@127.0.0.1:{port}/3"
        pipeline.env["SECRET"] = "hunter3"
        assert "set ca_file" in pipeline.refusal()
        cache.sink.update(ca_file=str(cert), cert_file=str(cert), key_file=str(key))
        assert "WRONGPASS" in pipeline.refusal()
        pipeline.env["SECRET"] = "p@ss/hunter2"
        pipeline.catch_up()
        db.sql("TRUNCATE t; INSERT INTO t VALUES (2)")
        pipeline.catch_up()
        assert cache.client.info("keyspace")["db3"]["keys"] == 2

        process = pipeline.stream()
        wrong = self_signed(tmp_path, "wrong")
        cache.client.execute_command(
            "CONFIG SET", "tls-cert-file", str(wrong.cert), "tls-key-file", str(wrong.key)
        )
        cache.client.client_kill_filter(user="app")
        process.wait_for_trouble("certificate")
        cache.client.execute_command(
            "CONFIG SET", "tls-cert-file", str(cert), "tls-key-file", str(key)
        )
        db.sql("INSERT INTO t VALUES (3)")
        db.wait_confirmed()
    assert not any("hunter" in process.log for process in pipeline.processes)


@pytest.mark.own_server
def test_a_key_is_invalidated_only_once_the_commit_is_visible(db, pipeline, cache):
    cache.sink["mode"] = "invalidate"
    process = pipeline.stream()
    cache.client.set("t:1", "cached")
    with db.stalled_commit("INSERT INTO t VALUES (1)"):
        process.wait_for_trouble("waiting for sink")
        assert cache.keys("t") == ["t:1"]
    wait_until(lambda: not cache.keys("t"))


def test_a_change_of_type_leaves_no_key_of_the_old_one(db, pipeline, cache):
    db.sql("INSERT INTO t VALUES (1), (2)")
    pipeline.catch_up()
    db.sql("DELETE FROM t WHERE id = 2")
    cache.sink["value"] = "json"
    pipeline.catch_up()
    assert cache.keys("t") == ["t:1"]
