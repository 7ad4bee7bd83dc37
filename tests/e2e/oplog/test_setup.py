"""URLs, logins, TLS, and what is refused."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness.mongodb import MongoServer, Router
from harness.waiting import wait_until
from support.certificates import self_signed
from support.kafka import printed_fixes
from support.pipeline import BUILD
from support.refusals import refusal_of_both


def grant_as_printed(db, fix):
    found = re.fullmatch(r'db.getSiblingDB\("(\w+)"\).grantRolesToUser\("(\w+)", (.+)\)', fix)
    roles = json.loads(re.sub(r"(\w+):", r'"\1":', found[3]))
    db.client[found[1]].command("grantRolesToUser", found[2], roles=roles)


def test_check_names_each_missing_role_with_a_fix_that_works(db, pipeline, t):
    db.add_user("bare", [])
    pipeline.source["url"] = db.url_for("bare")
    fixes = printed_fixes(pipeline)
    assert len(fixes) == 2
    assert any(fix in pipeline.refusal() for fix in fixes)
    for fix in fixes:
        grant_as_printed(db, fix)
    assert not printed_fixes(pipeline)
    pipeline.catch_up()


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-1", "SCRAM-SHA-256"])
def test_a_wrong_password_is_refused_and_password_command_replaces_it(db, pipeline, t, mechanism):
    pipeline.source["url"] = db.url.replace("secret", "hunter2") + f"?authMechanism={mechanism}"
    log = pipeline.refusal()
    assert "refuses the login" in log
    assert "hunter2" not in log
    pipeline.source["password_command"] = "echo secret"
    pipeline.catch_up()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"url": "mongodb://u:hunter2@127.0.0.1:1"}, "names no database"),
        ({"url": "mongodb://u:hunter2@127.0.0.1:1/d?tsl=true"}, "does not know"),
        ({"url": "mongodb://u:hunter2@@127.0.0.1:x/d"}, "mongodb://user:password@host"),
        ({"row_filters": {"t": "true"}}, "does not apply to a MongoDB source"),
        ({"tables": ["T"]}, "has no collection"),
        ({"tables": ["view"]}, "is a view"),
    ],
)
def test_mistakes_are_named(db, pipeline, t, change, words):
    db.store.command("create", "view", viewOn="t")
    pipeline.source.update(change)
    log = pipeline.refusal(2)
    assert words in log
    assert "hunter2" not in log


@pytest.mark.parametrize("roles", [[], [{"role": "read", "db": "fs"}]])
def test_a_name_with_a_dot_gets_its_quotes(db, pipeline, roles):
    db["fs.files"].insert_one({"_id": 1})
    db.store.command("grantRolesToUser", "cdc", roles=["read", *roles])
    pipeline.source["tables"] = ["fs.files"]
    pipeline.source["tables"] = [re.search(r"--table '(.+?)'", refusal_of_both(pipeline, 2))[1]]
    pipeline.catch_up()
    assert [event["table"] for event in pipeline.events] == ["fs.files"]


def test_joined_documents_are_refused(pipeline, t):
    pipeline.config["documents"] = {"d": {"root": "t", "query": "SELECT 1"}}
    assert "does not apply to a MongoDB source" in pipeline.refusal(2)


def test_a_time_series_under_a_glob_is_a_problem_until_it_is_excluded(db, pipeline, t):
    db.store.create_collection("series", timeseries={"timeField": "at"})
    pipeline.source["tables"] = ["*"]
    assert printed_fixes(pipeline) == ["add it to exclude_tables under [source]"]
    pipeline.source["exclude_tables"] = ["series"]
    assert not printed_fixes(pipeline)


def test_a_standalone_server_is_refused_with_a_fix_that_works(pipeline):
    with MongoServer(is_member=False) as server:
        with server.connect() as client:
            client.shop.t.insert_one({"_id": 1})
        pipeline.source["url"] = f"mongodb://{server.address}/shop"
        assert "restart mongod with --replSet rs0, and run rs.initiate()" in pipeline.refusal()
        server.stop()
        server.options += ["--replSet", "rs0", "--oplogSize", "10"]
        server.start()
        with server.connect() as client:
            client.admin.command("replSetInitiate")
        wait_until(server.is_primary)
        pipeline.catch_up()
    assert len(pipeline.events) == 1


def test_each_part_of_a_sharded_cluster_is_refused(pipeline):
    options = ["--replSet", "config", "--oplogSize", "10"]
    with (
        MongoServer("--configsvr", *options, is_member=False) as config,
        MongoServer("--shardsvr", *options, is_member=False) as shard,
    ):
        for member in (config, shard):
            with member.connect() as client:
                client.admin.command("replSetInitiate")
            wait_until(member.is_primary)
        with Router(config) as router:
            for server in (config, shard, router):
                pipeline.source["url"] = f"mongodb://{server.address}/shop"
                assert "sharded cluster" in pipeline.refusal()


def test_tls_is_verified_and_a_seed_list_is_found_by_srv(pipeline, tmp_path):
    """The resolver is a double, since a test cannot have port 53."""
    host = "member.db.tidemark.test"
    ours, other = self_signed(tmp_path, host=host), self_signed(tmp_path, "other-")
    both = tmp_path / "both.pem"
    both.write_bytes(ours.cert.read_bytes() + ours.key.read_bytes())
    tls = [
        "--tlsMode",
        "allowTLS",
        "--tlsCertificateKeyFile",
        str(both),
        "--tlsCAFile",
        str(ours.cert),
    ]
    options = ["--replSet", "rs", "--oplogSize", "10", "--tlsAllowConnectionsWithoutCertificates"]
    with MongoServer(*tls, *options, is_member=False) as server:
        with server.connect() as client:
            client.admin.command("replSetInitiate")
            wait_until(server.is_primary)
            client.shop.t.insert_one({"_id": 1})
        pipeline.env.update(
            LD_PRELOAD=str(BUILD / "release/libdns_shim.so"),
            DNS_SHIM_HOST=host,
            DNS_SHIM_PORT=str(server.port),
        )
        url = "mongodb+srv://db.tidemark.test/shop?tlsCAFile="
        pipeline.source["url"] = f"{url}{other.cert}"
        assert "set tlsCAFile" in pipeline.refusal()
        pipeline.source["url"] = f"{url}{ours.cert}"
        pipeline.catch_up()
    assert len(pipeline.events) == 1


@pytest.mark.own_server
def test_a_silent_server_does_not_hold_up_a_stop(db, pipeline, t):
    process = pipeline.stream()
    db.server.send_signal(signal.SIGSTOP)
    try:
        process.stop()
    finally:
        db.server.send_signal(signal.SIGCONT)


def test_a_filter_that_would_drop_the_outboxs_events_is_refused(db, pipeline, t):
    db["outbox"].insert_one({"aggregatetype": "order", "aggregateid": "7", "payload": {}})
    pipeline.config["outbox"] = {"tables": ["outbox"]}
    pipeline.sink["shape"] = [{"where": "(row.document.total or 0) > 100"}]
    assert "list the tables to filter" in pipeline.refusal(2)
    pipeline.sink["shape"][0]["tables"] = ["t"]
    db.keep_images("t")
    pipeline.catch_up()
    assert len(pipeline.events) == 1


def test_a_path_that_reaches_the_key_is_refused(pipeline, t):
    pipeline.sink["shape"] = [{"exclude": ["document.*.mail"]}]
    assert "which the key would still show" in pipeline.refusal(2)


def test_a_killed_process_leaves_no_file_of_the_drivers(pipeline, t):
    process = pipeline.stream().kill()
    assert not Path(f"/dev/shm/mongoc-{process.popen.pid}").exists()
