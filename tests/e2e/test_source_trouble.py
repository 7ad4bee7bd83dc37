"""Settings, bytes and refusals at the source that must not stop a pipeline for good."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from harness.waiting import wait_until
from support.api import SocketApi
from support.compare import assert_equal_to_source
from support.database import Database
from support.replay import replay
from support.stores import RedisCache


@pytest.mark.own_server(synchronous_commit="local")
def test_being_named_the_synchronous_standby_for_a_while_is_sat_out(db, t, pipeline):
    def name_standbys(names):
        db.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        db.sql("SELECT pg_reload_conf()")
        wait_until(lambda: db.value("SHOW synchronous_standby_names") == names)

    name_standbys("*")
    assert "commits would wait" in pipeline.refusal()
    assert db.leftovers() == []
    name_standbys("")
    process = pipeline.stream()
    name_standbys("*")
    process.wait_for_trouble("synchronous_standby_names")
    db.wait_slot_free()
    name_standbys("")
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_confirmed()
    assert len(pipeline.events) == 1


@pytest.mark.own_server
def test_a_password_command_follows_a_rotation_and_is_never_repeated(db, t, pipeline):
    db.sql("""CREATE ROLE app LOGIN REPLICATION PASSWORD 'first secret ';
              ALTER TABLE t OWNER TO app; GRANT CREATE ON DATABASE postgres TO app;
              ALTER ROLE app SET default_transaction_read_only = on""")
    (db.server.data / "pg_hba.conf").write_text(
        "host all app 127.0.0.1/32 scram-sha-256\nhost all postgres 127.0.0.1/32 trust\n"
    )
    db.restart()
    token = pipeline.directory / "token"
    pipeline.source.update(
        url=db.server.url(user="app"), password_command="cat token; cat token >&2"
    )
    pipeline.config["state"] = {"store": "source"}
    pipeline.config["retry"]["give_up_after"] = "300ms"
    assert "password_command exited with code 1" in pipeline.refusal()
    del pipeline.config["retry"]["give_up_after"]

    token.write_text("first secret \n")
    process = pipeline.stream()
    db.sql("ALTER ROLE app PASSWORD 'second secret'")
    db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'")
    process.wait_for_trouble("password authentication failed")
    token.write_text("second secret")
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_confirmed()
    assert len(pipeline.events) == 1
    assert "secret" not in process.log + str(SocketApi(pipeline).status())


@pytest.fixture(params=["SQL_ASCII", "WIN1251"])
def legacy(request, db, pipeline):
    """A database whose encoding has a byte that is no character, with that byte as SQL."""
    db.sql(f"CREATE DATABASE legacy ENCODING '{request.param}' LOCALE 'C' TEMPLATE template0")
    with closing(Database(db.server, "legacy")) as other:
        other.sql("SET client_encoding = 'UTF8'")
        other.sql(
            "CREATE TABLE t (id int PRIMARY KEY, имя text); ALTER TABLE t REPLICA IDENTITY FULL"
        )
        pipeline.source.update(url=other.url, publication="выпуск")
        yield other, "e9" if request.param == "SQL_ASCII" else "98"


@pytest.mark.own_server
def test_a_byte_that_is_no_character_makes_a_bad_row(pipeline, legacy):
    db, byte = legacy
    db.sql(rf"INSERT INTO t VALUES (1, 'Яя'), (2, E'a\x{byte}')")
    findings = pipeline.command("check").wait().out_path.read_text()
    assert ("SQL_ASCII" in findings) == (byte == "e9")
    assert re.search(r"public.t with id = 2 .* .имя. .*Fix: correct the value", pipeline.refusal())
    db.sql("UPDATE t SET имя = 'ё' WHERE id = 2")
    pipeline.catch_up()

    db.sql(rf"INSERT INTO t VALUES (3, E'b\x{byte}c'); UPDATE t SET имя = 'ж' WHERE id = 3")
    assert re.search(r'with id = 3 .* set on_reject = "dead_letter"', pipeline.refusal())
    pipeline.sink["on_reject"] = "dead_letter"
    pipeline.catch_up()
    letter = json.loads(pipeline.state_file.with_name("dead-letters-out.jsonl").read_text())
    assert letter["event"]["new"] == {"id": 3, "имя": rf"b\x{byte}c"}
    last = {event["key"]["id"]: event["new"] for event in pipeline.events if event["new"]}
    assert_equal_to_source(db, "t", last.values())


@pytest.mark.parametrize("sink", ["log", "cache"])
def test_values_that_are_read_again_are_not_all_held_at_once(request, db, t, pipeline, sink):
    rows = 150
    db.sql(f"""ALTER TABLE t ADD large text; ALTER TABLE t ALTER large SET STORAGE EXTERNAL;
               INSERT INTO t SELECT g, '', repeat('x', 1000000)
                 FROM generate_series(1, {rows}) g""")
    pipeline.source["snapshot"] = "never"
    if sink == "cache":
        request.addfinalizer(RedisCache(request.getfixturevalue).close)
    process = pipeline.stream()
    if sink == "log":
        pipeline.command("backfill", "t", "--rate", "1", "--no-wait").wait()
        wait_until(lambda: pipeline.events, "the backfill to begin")
    db.sql("UPDATE t SET v = 'changed'")
    db.wait_confirmed()
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) < rows * 1000 / 2
    if sink == "log":
        assert_equal_to_source(db, "t", replay(pipeline.events, by_key=True)["t"])


@pytest.mark.own_server
def test_a_bad_byte_in_a_value_or_a_key_holds_up_no_backfill_or_verify(request, pipeline, legacy):
    db, byte = legacy
    db.sql(rf"""CREATE TABLE u (id text PRIMARY KEY, v text);
                INSERT INTO u VALUES ('a', 'я'), ('b', E'\x{byte}'), (E'z\x{byte}', '')""")
    pipeline.source["tables"] = ["u"]
    pipeline.sink["on_reject"] = "dead_letter"
    with RedisCache(request.getfixturevalue) as cache:
        pipeline.stream()
        cache.client.set("u:b", json.dumps({"id": "b", "v": "old"}))
        pipeline.command("backfill", "u", "--rate", "5").wait()
        report = pipeline.command("verify", "--json").wait(3).events[0]["tables"][0]
        assert report["different"] == 1
        assert {"id": "a", "v": "я"} in cache.rows("u")
