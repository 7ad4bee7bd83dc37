"""What start-up creates, and what it refuses."""

import subprocess

import pytest

from support.compare import assert_equal_to_source
from support.replay import replay

pytestmark = pytest.mark.usefixtures("t")


def fix_in(log):
    return log.strip().rsplit("Fix: ", 1)[1].split("; or ")[0]


@pytest.mark.own_server(wal_level="replica")
def test_a_low_wal_level_is_refused(db, pipeline):
    assert "ALTER SYSTEM SET wal_level = logical" in pipeline.refusal()
    assert db.leftovers() == []


@pytest.mark.own_server(max_replication_slots=1)
def test_no_free_slot_is_refused(db, pipeline):
    db.sql("SELECT pg_create_physical_replication_slot('taken')")
    assert "ALTER SYSTEM SET max_replication_slots" in pipeline.refusal()
    assert db.leftovers() == [("taken",)]
    pipeline.source["slot"] = "taken"
    assert "not an ordinary pgoutput slot" in pipeline.refusal()


@pytest.mark.own_server(max_locks_per_transaction=10, max_connections=20)
def test_more_tables_than_the_server_can_lock_are_refused(db, pipeline):
    for number in range(200):
        db.sql(f"CREATE TABLE t{number} (id int PRIMARY KEY)")
    pipeline.source["tables"] = ["public.*"]
    assert "has room for 200. Fix: raise max_locks_per_transaction" in pipeline.refusal()
    assert db.leftovers() == []


def test_a_row_too_large_for_the_server_to_send_stops_with_the_way_out(db, pipeline):
    db.sql("ALTER TABLE t ADD huge numeric[]")
    pipeline.catch_up()
    # Each number is a few bytes on disk, and 131,001 digits as text.
    db.sql("INSERT INTO t (id, huge) VALUES (1, array_fill(1e131000, ARRAY[8300]))")
    assert "cannot send a row of over 1 GB" in pipeline.refusal()
    assert pipeline.events == []


@pytest.mark.core
@pytest.mark.own_server
def test_each_missing_privilege_is_refused_with_sql_that_fixes_it(db, pipeline):
    db.sql("CREATE ROLE app LOGIN; CREATE SCHEMA s; ALTER TABLE t SET SCHEMA s")
    db.sql("INSERT INTO s.t VALUES (1); ALTER TABLE s.t ENABLE ROW LEVEL SECURITY")
    pipeline.source.update(url=db.server.url(user="app"), tables=["s.t"])

    db.sql(fix_in(pipeline.refusal()).split("(on Amazon")[0])
    db.sql(fix_in(pipeline.refusal()).removeprefix("have the tables' owner run: "))
    grants = fix_in(pipeline.refusal()).split(" And: ")
    assert [grant.split()[1] for grant in grants] == ["USAGE", "SELECT", "ROLE"]
    db.sql(" ".join(grants))

    pipeline.catch_up()
    db.sql("INSERT INTO s.t VALUES (2)")
    pipeline.catch_up()
    assert_equal_to_source(db, "s.t", replay(pipeline.events)["t"])


@pytest.mark.core
@pytest.mark.parametrize(
    ("definition", "settings", "reason"),
    [
        ("(v text)", {}, "no replica identity"),
        ("(v text PRIMARY KEY DEFERRABLE)", {}, "deferrable"),
        ("(v text) PARTITION BY LIST (v); CREATE TABLE k1 PARTITION OF k DEFAULT", {}, "public.k1"),
        ("(v text, id serial PRIMARY KEY)", {"row_filters": {"k": "v <> ''"}}, "filter reads v"),
        ("(v text, id serial PRIMARY KEY)", {"columns": {"k": ["v"]}}, "list lacks id"),
        ("(v text); ALTER TABLE k REPLICA IDENTITY FULL", {"columns": {"k": ["v"]}}, "FULL"),
    ],
    ids=["no key", "deferrable", "leaf", "filter", "list", "list and full"],
)
def test_a_table_whose_updates_would_fail_is_not_published(
    db, pipeline, definition, settings, reason
):
    db.sql(f"CREATE TABLE k {definition}; INSERT INTO k VALUES ('a')")
    pipeline.source.update(settings, tables=["t", "k"])
    assert ("15 or later" if settings and db.version < 15 else reason) in pipeline.refusal()
    assert db.leftovers() == []
    assert db.sql("UPDATE k SET v = 'b'").rowcount == 1


def test_a_table_added_later_is_checked_too_and_the_fix_works(db, pipeline):
    pipeline.catch_up()
    db.sql("CREATE TABLE k (v text); INSERT INTO k VALUES ('a')")
    pipeline.source["tables"].append("k")
    fix = fix_in(pipeline.refusal())
    db.sql("UPDATE k SET v = 'b'")
    db.sql(fix[fix.index("ALTER") :])
    pipeline.catch_up()
    assert pipeline.summary() == [("read", {"v": "b"})]


def test_a_publication_of_all_tables_has_one_with_no_partitions_yet(db, pipeline):
    db.sql("""CREATE PUBLICATION whole FOR ALL TABLES;
              CREATE TABLE bare (id int PRIMARY KEY) PARTITION BY RANGE (id)""")
    pipeline.source.update(tables=["bare"], publication="whole")
    pipeline.catch_up()
    db.sql("CREATE TABLE bare_1 PARTITION OF bare DEFAULT; INSERT INTO bare VALUES (1)")
    pipeline.catch_up()
    assert ("bare", {"id": 1}) in [(event["table"], event["new"]) for event in pipeline.events]


def test_inheritance_children_are_not_published_behind_the_users_back(db, pipeline):
    db.sql("CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1)")
    assert "inherit from public.t" in pipeline.catch_up().log
    assert db.sql("UPDATE child SET v = 'b'").rowcount == 1
    assert pipeline.events == []


def test_a_table_that_someone_elses_publication_lacks_is_refused(db, pipeline):
    db.sql("CREATE PUBLICATION tidemark_default; INSERT INTO t VALUES (1)")
    log = pipeline.refusal()
    assert "lacks table public.t" in log
    db.sql(fix_in(log))
    pipeline.catch_up()
    assert len(pipeline.events) == 1


def test_a_table_that_their_publication_lacks_or_has_lost_is_reported(db, pipeline):
    pipeline.source["tables"] = ["public.*"]
    db.sql("CREATE TABLE old (id int PRIMARY KEY); CREATE PUBLICATION tidemark_default FOR TABLE t")
    db.sql(fix_in(pipeline.refusal()))
    pipeline.catch_up()
    db.sql("CREATE TABLE new (id int PRIMARY KEY); INSERT INTO new VALUES (1)")
    db.sql(fix_in(pipeline.refusal()))
    pipeline.catch_up()
    assert [event["table"] for event in pipeline.events] == ["new"]
    db.sql("ALTER PUBLICATION tidemark_default DROP TABLE old")
    assert "public.old is not followed" in pipeline.refusal()
    db.sql("DROP TABLE old")
    pipeline.catch_up()
    db.sql("CREATE TABLE old (id int PRIMARY KEY)")
    assert "public.old is not followed" in pipeline.refusal()


def test_a_table_made_again_without_a_key_is_loaded_anew_once_it_has_one(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    db.sql("DROP TABLE u; CREATE TABLE u (id int); INSERT INTO u VALUES (2)")
    assert "public.u is not followed" in pipeline.refusal()
    db.sql("ALTER TABLE u ADD PRIMARY KEY (id)")
    pipeline.catch_up()
    assert_equal_to_source(db, "u", replay(pipeline.events, by_key=True)["u"])


@pytest.mark.core
def test_tables_not_asked_for_are_skipped_but_counted(db, pipeline):
    db.sql("CREATE TABLE other (id int); CREATE PUBLICATION tidemark_default FOR ALL TABLES")
    db.sql("INSERT INTO other VALUES (0)")
    pipeline.catch_up()
    db.sql("INSERT INTO other VALUES (1); INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    assert [(event["table"], event["seq"]) for event in pipeline.events] == [("t", 2)]


def test_a_publication_that_omits_operations_is_warned_about(db, pipeline):
    db.sql("CREATE PUBLICATION tidemark_default FOR TABLE t WITH (publish = 'insert, update')")
    assert "omits delete, truncate" in pipeline.catch_up().log


@pytest.mark.parametrize(
    ("tables", "code", "explanation"),
    [
        (["tt"], 1, "the nearest is public.t"),
        (["nothing.*"], 1, "no table matches nothing.*"),
        (["a_view"], 1, "is a view"),
        (["volatile"], 1, "SET LOGGED"),
        (["t", "public.T"], 2, "duplicate"),
        (None, 2, "no tables are listed"),
    ],
)
def test_a_bad_list_of_tables_is_explained(db, pipeline, tables, code, explanation):
    db.sql("CREATE VIEW a_view AS TABLE t; CREATE UNLOGGED TABLE volatile (LIKE t)")
    pipeline.config["source"] = {"url": db.url} | ({"tables": tables} if tables else {})
    assert explanation in pipeline.refusal(code)
    assert db.leftovers() == []


def test_sinks_take_their_own_tables_under_their_own_names(db, pipeline):
    db.sql("CREATE SCHEMA billing; CREATE VIEW billing.v AS TABLE t")
    for table in ("billing.a", "billing.b"):
        db.sql(f"CREATE TABLE {table} (LIKE t INCLUDING ALL); INSERT INTO {table} VALUES (1)")
    pipeline.source["tables"] = ["t", "billing.*", "billing.a"]
    screen = {"url": "stdout:", "tables": ["billing.*"], "rename": {"billing.a": "b"}}
    pipeline.config["sinks"]["screen"] = screen
    assert "duplicate destination" in pipeline.refusal(2)
    assert db.leftovers() == []

    screen["rename"] = {"billing.a": "c"}
    db.sql("INSERT INTO t VALUES (1)")
    assert sorted(event["table"] for event in pipeline.catch_up().events) == ["b", "c"]
    assert sorted(event["table"] for event in pipeline.events) == ["a", "b", "t"]


@pytest.mark.own_server
def test_tls_and_scram_work_with_any_password_and_never_log_it(db, pipeline):
    home, password = db.server.home, "p@ss:/?#% '\"\\é"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", db.server.data / "server.key", "-out", db.server.data / "server.crt"]
    db.server.run("openssl", "req", "-x509", "-nodes", "-batch", *subject, *files)
    subprocess.run(["cp", db.server.data / "server.crt", home / "root.crt"], check=True)
    quoted = db.value("SELECT quote_literal(%s::text)", password)
    db.sql(f"CREATE ROLE app SUPERUSER LOGIN PASSWORD {quoted}")
    (db.server.data / "pg_hba.conf").write_text(
        "hostssl all app 127.0.0.1/32 scram-sha-256\nhost all postgres 127.0.0.1/32 trust\n"
    )
    db.server.settings["ssl"] = "on"
    db.restart()

    tls = f"?sslmode=verify-full&channel_binding=require&sslrootcert={home}/root.crt"
    pipeline.source["url"] = db.server.url(user="app:${PASSWORD}") + tls
    pipeline.env["PASSWORD"] = "wrong-secret"
    log = pipeline.refusal()
    assert "password authentication failed" in log
    assert "wrong-secret" not in log

    pipeline.env["PASSWORD"] = password
    for first in (1, 20001):
        db.sql(
            f"INSERT INTO t SELECT g, md5(g::text) FROM generate_series({first}, {first + 19999}) g"
        )
        assert password not in pipeline.catch_up().log
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])
    assert "p@ss" not in pipeline.state_file.read_text()
