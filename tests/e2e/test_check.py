"""`tidemark check`, and the grants that docs/reference/source.md prints."""

import re
import shutil
from collections import namedtuple
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from harness.process import UNPRIVILEGED, ServerProcess
from harness.redis_server import RedisServer
from harness.waiting import free_port
from support.api import serve
from support.compare import assert_equal_to_source
from support.database import Database
from support.http_server import Answer, HttpServer
from support.services import lacking
from support.stores import RedisCache, RedisStream, Replica, Search, Webhook

PROBLEMS = 3
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
FINDING = re.compile(r"^(problem|warning): (.+)\n    fix: (.+)\n", re.MULTILINE)
STATEMENT = re.compile(r"\b(?:ALTER|CREATE|GRANT|SELECT) [^;]+;")

# Each is a list of causes and their fixes.
Findings = namedtuple("Findings", ["problems", "warnings"])


class PgBouncer(ServerProcess):
    def __init__(self, db, setting):
        super().__init__("pgbouncer")
        port = free_port()
        self.url = f"postgres://postgres@127.0.0.1:{port}/{db.name}"
        db.server.own(self.home)
        (self.home / "config").write_text(
            f"[databases]\n{db.name} = host=127.0.0.1 port={db.server.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\n{setting}\n"
        )

    def start(self):
        self.launch([*UNPRIVILEGED, PGBOUNCER, "config"], lambda: "process up" in self.log())


def check(pipeline, expect=0):
    process = pipeline.command("check")
    code = process.popen.wait(120)
    text = process.out_path.read_text()
    print(text)
    assert code == expect
    found = Findings([], [])
    for kind, cause, fix in FINDING.findall(text):
        getattr(found, kind + "s").append((cause, fix))
    totals = rf"{len(found.problems)} problems?, {len(found.warnings)} warnings?\n"
    assert re.fullmatch(totals, FINDING.sub("", text))
    return found


def problems(pipeline):
    return check(pipeline, PROBLEMS).problems


def fix_for(findings, *words):
    (fix,) = (fix for cause, fix in findings if all(word in cause for word in words))
    return fix


def apply(db, fix):
    """Not what a fix gives in brackets, for other servers."""
    for statement in STATEMENT.findall(re.sub(r"\(on .*\)", "", fix)):
        db.sql(statement)


def files(pipeline):
    """What is not the test's own config, or a process's output."""
    return {
        path: path.is_file() and path.read_bytes()
        for path in pipeline.directory.rglob("*")
        if not re.fullmatch(r"tidemark\.toml|\d+\.(out|log)", path.name)
    }


def objects(db):
    return db.rows(
        "SELECT relname FROM pg_class UNION ALL SELECT nspname FROM pg_namespace"
        " UNION ALL SELECT roname FROM pg_replication_origin ORDER BY 1"
    )


def add_sink(pipeline, name, kind, request):
    pipeline.sink = pipeline.config["sinks"][name] = {}
    store = kind(request.getfixturevalue)
    request.addfinalizer(store.close)
    return store


def test_a_good_setup_passes_and_nothing_changes(db, t, pipeline, request):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.source.update(row_filters={"t": "id > 0"}, spill_dir="spill")
    pipeline.config["state"] = {"store": "source"}
    pipeline.config["sinks"]["printed"] = {"url": "stdout:"}
    cache = add_sink(pipeline, "cache", RedisCache, request)
    stream = add_sink(pipeline, "stream", RedisStream, request)
    replica = add_sink(pipeline, "replica", Replica, request)
    hook = add_sink(pipeline, "hook", Webhook, request)
    before = objects(db), objects(replica.db)
    check(pipeline)
    assert (objects(db), objects(replica.db)) == before
    assert db.leftovers() == []
    assert files(pipeline) == {}
    assert cache.client.keys() == stream.client.keys() == hook.requests == []
    pipeline.catch_up()


def test_a_replicas_role_that_could_not_truncate_is_found(db, t, pipeline, request):
    replica = add_sink(pipeline, "replica", Replica, request)
    role = f"writer_{replica.db.name}"
    replica.db.sql(f"""CREATE ROLE {role} LOGIN; CREATE TABLE t (id int PRIMARY KEY, v text);
                       GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {role};
                       CREATE SCHEMA tidemark AUTHORIZATION {role}""")
    pipeline.sink["url"] = pipeline.sink["url"].replace("postgres@", f"{role}@")
    [(_, fix)] = check(pipeline, PROBLEMS).problems
    assert "TRUNCATE" in fix
    replica.db.sql(fix)
    check(pipeline)


@pytest.mark.own_server
def test_every_problem_at_once_and_the_printed_fixes_work(db, pipeline):
    db.sql("ALTER SYSTEM SET wal_level = replica")
    del db.server.settings["wal_level"]
    db.restart()
    db.sql(
        'CREATE ROLE "Weak" LOGIN;'
        'CREATE TABLE keyless (id int); CREATE SCHEMA "Closed";'
        'CREATE TABLE "Closed".t (id int PRIMARY KEY); INSERT INTO "Closed".t VALUES (1);'
        "CREATE TABLE secret (id int PRIMARY KEY); INSERT INTO secret VALUES (2);"
        'ALTER TABLE secret ENABLE ROW LEVEL SECURITY; GRANT SELECT ON secret, keyless TO "Weak"'
    )
    tables = ["keyless", '"Closed".t', "secret"]
    pipeline.source.update(url=db.server.url(user="Weak"), tables=[*tables, "misspelt"])
    pipeline.config["state"] = {"store": "source"}
    pipeline.config["sinks"]["blocked"] = {"url": "file:tidemark.toml/log"}

    found = problems(pipeline)
    expected = [
        ["wal_level"],
        ["may not use replication"],
        ["misspelt"],
        ["UPDATE and DELETE", "keyless"],
        ["cannot set up publication"],
        ["Closed", "no access to its schema"],
        ["Closed", "no SELECT"],
        ["secret", "row security"],
        ["may not keep the state"],
        ["blocked", "tidemark.toml"],
    ]
    assert sorted(fix_for(found, *words) for words in expected) == sorted(fix for _, fix in found)

    for _, fix in found:
        apply(db, fix)
    db.restart()
    pipeline.source["tables"] = tables
    del pipeline.config["sinks"]["blocked"]
    check(pipeline)
    pipeline.catch_up()
    assert sorted(row["id"] for op, row in pipeline.summary() if op == "read") == [1, 2]


def test_a_row_filter_is_judged_by_the_server(db, t, pipeline):
    pipeline.source["row_filters"] = {"t": "id > random()"}
    assert len(problems(pipeline)) == 1
    assert db.leftovers() == []


def test_files_that_run_would_open(db, t, pipeline):
    pipeline.sink.update(on_reject="dead_letter", dead_letter_file="tidemark.toml/dead")
    pipeline.config["api"] = {"listen": "127.0.0.1:0", "cert_file": "absent.pem"}
    found = problems(pipeline)
    assert fix_for(found, "absent.pem")
    assert fix_for(found, "tidemark.toml")


@pytest.mark.own_server
def test_warnings_and_their_fixes(db, t, pipeline):
    db.sql("CREATE TABLE narrow (id text PRIMARY KEY, code varchar(10), n int)")
    db.sql("SELECT pg_create_logical_replication_slot('forgotten', 'pgoutput')")
    pipeline.source["tables"] = ["t", "narrow"]
    # Its own slot is not abandoned.
    pipeline.catch_up()
    warnings = check(pipeline).warnings
    assert len(warnings) == 3
    for words in (["max_slot_wal_keep_size"], ["slot forgotten"], ["TOAST", "public.t", "of v "]):
        apply(db, fix_for(warnings, *words))
    db.restart()
    assert check(pipeline) == ([], [])


@pytest.mark.parametrize("setting", ["", "ignore_startup_parameters = replication"])
def test_a_pooler_is_noticed(db, t, pipeline, setting):
    if not PGBOUNCER:
        lacking("PgBouncer is not installed; ./dev gets it")
    with PgBouncer(db, setting) as pooler:
        pipeline.source["url"] = pooler.url
        process = pipeline.command("check")
        # PgBouncer passes replication on from version 1.23.
        assert process.popen.wait(120) in (0, PROBLEMS)
    assert "warning: the source is reached through a pooler" in process.out_path.read_text()


def test_broken_sinks_are_all_reported(db, t, pipeline, request):
    db.sql("CREATE TABLE u (id int PRIMARY KEY)")
    pipeline.source["tables"] = ["t", "u"]
    pipeline.start("--name", "other", "--until", "now").wait()
    add_sink(pipeline, "replica", Replica, request).sink["create_tables"] = False
    add_sink(pipeline, "hook", Webhook, request).server.kill()
    reader = add_sink(pipeline, "reader", RedisCache, request)
    reader.client.execute_command("ACL", "SETUSER", "default", "-@write")
    with RedisServer("--requirepass", "right") as locked:
        pipeline.config["sinks"]["locked"] = {"url": locked.url.replace("//", "//:hunter2@")}
        found = problems(pipeline)
    for sink in ("out", "hook", "reader", "locked"):
        assert fix_for(found, f"sink {sink}")
    for table in ("public.t", "public.u"):
        assert fix_for(found, "sink replica", table)
    assert "hunter2" not in str(found)
    pipeline.config["sinks"] = {"out": {"url": "file:log"}}
    pipeline.command("drop", "--name", "other").wait()


def test_a_postgres_sinks_missing_grants(db, t, pipeline, request):
    replica = add_sink(pipeline, "out", Replica, request)
    role = f"writer_{db.name}"
    replica.db.sql(f"CREATE ROLE {role} LOGIN; CREATE TABLE t (id int PRIMARY KEY, v text)")
    replica.sink["url"] = replica.server.url(replica.db.name, role)
    db.sql("INSERT INTO t VALUES (1, 'a')")
    for _, fix in problems(pipeline):
        apply(replica.db, fix)
    check(pipeline)
    pipeline.catch_up()
    assert replica.rows("t") == [{"id": 1, "v": "a"}]


def test_feldera(db, t, pipeline, faulty_feldera):
    db.sql("CREATE TABLE u (id int PRIMARY KEY, v text)")
    pipeline.source["tables"] = ["t", "u"]
    assert fix_for(problems(pipeline), "sink out")
    faulty_feldera.deploy()
    check(pipeline)
    assert faulty_feldera.rows("t") == []
    faulty_feldera.redeploy("CREATE TABLE other (id INT NOT NULL PRIMARY KEY);")
    causes = " ".join(cause for cause, _ in problems(pipeline))
    assert "public.t" in causes
    assert "public.u" in causes


def test_kafka(t, pipeline, kafka):
    kafka.exactly_once()
    check(pipeline)
    assert kafka.broker.topics(kafka.prefix) == {}
    pipeline.config["sinks"] = {"gone": {"url": f"kafka://127.0.0.1:{free_port()}"}}
    pipeline.config["retry"]["give_up_after"] = "1s"
    ((cause, _),) = problems(pipeline)
    assert "sink gone" in cause


def test_opensearch(t, pipeline, opensearch, request):
    search = add_sink(pipeline, "out", Search, request)
    check(pipeline)
    assert opensearch.call("GET", f"/{search.prefix}*") == {}
    with HttpServer(lambda _: Answer(401)) as gate:
        pipeline.config["sinks"]["refusing"] = {"url": f"opensearch+{gate.url}"}
        ((cause, _),) = problems(pipeline)
    assert "sink refusing" in cause


@pytest.mark.parametrize("store", ["directory", "source"])
def test_a_running_pipeline_is_not_disturbed(db, t, pipeline, request, store):
    pipeline.config["state"] = {"store": store}
    stores = [
        add_sink(pipeline, name, kind, request)
        for name, kind in [("cache", RedisCache), ("stream", RedisStream), ("replica", Replica)]
    ]
    api = serve(pipeline)
    for id in range(3):
        db.sql("INSERT INTO t VALUES (%s, 'a')", id)
        check(pipeline)
    db.sql("UPDATE t SET v = 'b'")
    api.wait()
    assert not any(count for name, count in api.metrics().items() if "retries" in name)
    assert api.process.log.count("streaming from slot") == 1
    assert [op for op, _ in pipeline.summary()][-6:] == ["insert"] * 3 + ["update"] * 3
    for sink in stores:
        assert_equal_to_source(db, "t", sink.rows("t"))


def test_a_slot_in_use_by_another_state_directory(t, pipeline):
    pipeline.stream()
    pipeline.config["state_dir"] = "elsewhere"
    assert "--state-dir" in fix_for(problems(pipeline), "is in use")


def test_a_gap(db, t, pipeline):
    pipeline.catch_up()
    db.drop_slot()
    before = files(pipeline)
    assert "on_gap" in fix_for(problems(pipeline), "gap")
    pipeline.source["on_gap"] = "reload"
    assert "loaded again" in fix_for(check(pipeline).warnings, "gap")
    assert files(pipeline) == before
    assert db.slot("slot_name") is None


def test_sinks_are_checked_without_the_source(pipeline, request):
    port = free_port()
    pipeline.source["url"] = f"postgres://postgres:hunter2@127.0.0.1:{port}/postgres"
    add_sink(pipeline, "good", RedisCache, request)
    add_sink(pipeline, "gone", RedisCache, request).server.kill()
    found = problems(pipeline)
    assert len(found) == 2
    assert fix_for(found, str(port))
    assert fix_for(found, "sink gone")
    assert "hunter2" not in str(found)


@pytest.mark.own_server
@pytest.mark.parametrize("store", ["directory", "source"])
def test_the_documented_grants_are_enough(db, pipeline, request, store):
    page = (Path(__file__).parents[2] / "docs/reference/source.md").read_text()
    grants, for_state = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    db.sql("CREATE DATABASE shop")
    with closing(Database(db.server, "shop")) as shop:
        shop.sql(
            "REVOKE ALL ON DATABASE shop FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC;"
            "CREATE TABLE orders (id int PRIMARY KEY, v text); CREATE TABLE customers (LIKE orders"
            " INCLUDING ALL); INSERT INTO orders VALUES (1, 'a'), (2, 'b')"
        )
        shop.sql(grants + (for_state if store == "source" else ""))
        url = db.server.url("shop", "tidemark")
        with psycopg.connect(url) as role, pytest.raises(psycopg.errors.InsufficientPrivilege):
            role.execute("DELETE FROM orders")
        pipeline.source.update(url=url, tables=["orders", "customers"])
        pipeline.config["state"] = {"store": store}
        cache = add_sink(pipeline, "out", RedisCache, request)

        check(pipeline)
        process = pipeline.stream()
        shop.sql("INSERT INTO customers VALUES (1, 'c')")
        pipeline.command("wait", "--lsn", "now", "--timeout", "60s").wait()
        assert_equal_to_source(shop, "customers", cache.rows("customers"))
        cache.tamper("orders", [1], [])
        pipeline.command("verify").wait(PROBLEMS)
        pipeline.command("backfill", "orders").wait()
        pipeline.command("verify").wait()
        check(pipeline)
        assert "streaming" in pipeline.command("status").wait().out_path.read_text()
        process.stop()
        assert "denied" not in process.log
        pipeline.catch_up()


def test_like_warnings_are_one_and_its_fix_cures_them_all(db, pipeline):
    for number in range(30):
        db.sql(f"CREATE TABLE t{number} (id int PRIMARY KEY, v text)")
    pipeline.source["tables"] = ["*"]
    warnings = check(pipeline).warnings
    apply(db, fix_for(warnings, "TOAST", "public.t0 ", "public.t29"))
    assert len(check(pipeline).warnings) == len(warnings) - 1


@pytest.mark.own_server(max_replication_slots=1)
def test_what_only_the_plan_or_the_listener_refuses_is_found(db, t, pipeline):
    def assert_both_say(words):
        assert fix_for(problems(pipeline), words)
        assert words in pipeline.refusal()

    pipeline.catch_up()
    pipeline.config["api"] = {"listen": f"127.0.0.1:{db.server.port}"}
    assert_both_say("in use")
    del pipeline.config["api"]
    pipeline.config["sinks"]["new"] = {"url": "file:new"}
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    pipeline.source["on_drift"] = "stop"
    assert_both_say("drift")
    del pipeline.source["on_drift"]
    assert_both_say("no free replication slot")
