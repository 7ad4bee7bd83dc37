"""Logins, TLS, settings and grants. Each printed fix is applied as it stands."""

import re

import pytest

from binlog.database import run
from harness.mysql import FLAVORS, MARIADB
from support.background import repeating
from support.certificates import self_signed
from support.compare import assert_equal_to_source
from support.kafka import printed_fixes
from support.replay import replay


def apply(db, fix):
    statements = re.findall(r"\b(?:SET|GRANT|ALTER) [^;]+;", fix)
    assert statements, fix
    for statement in statements:
        db.sql(statement)


@pytest.mark.flavors(*FLAVORS)
def test_check_names_each_setting_and_grant_with_its_sql(new_server, pipeline):
    db = new_server(
        binlog_format="MIXED",
        binlog_row_image="MINIMAL",
        binlog_row_metadata="MINIMAL",
        gtid_mode=None,
        enforce_gtid_consistency=None,
    )
    db.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE USER bare IDENTIFIED BY 'p@ss'")
    pipeline.source["url"] = db.server.url(db.name, "bare:p%40ss")
    rounds = []
    while fixes := printed_fixes(pipeline):
        assert fixes[0] in pipeline.refusal()
        assert len(rounds) < 3, fixes
        rounds.append(len(fixes))
        for fix in fixes:
            apply(db, fix)
    assert max(rounds) >= 5
    pipeline.catch_up()
    db.reconnect()
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    assert pipeline.summary()[-1] == ("insert", {"id": 1})
    assert not any("p@ss" in run.log or "p%40ss" in run.log for run in pipeline.processes)


def test_a_glob_that_finds_nothing_is_warned_of_and_a_view_is_named(db, t, pipeline):
    pipeline.source["tables"] = ["t", "Billing.*"]
    assert "Billing.* matches no table" in pipeline.command("check").wait().out_path.read_text()
    db.sql("CREATE VIEW v AS SELECT * FROM t")
    pipeline.source["tables"] = ["v"]
    assert "is a view" in pipeline.refusal(2)


def test_a_wrong_password_is_named_and_not_shown(db, t, pipeline):
    pipeline.source["url"] = db.server.url(db.name, "cdc:hunter2")
    refusal = pipeline.refusal()
    assert "Access denied" in refusal
    assert "hunter2" not in refusal


def test_a_password_command_is_run_and_plain_text_is_allowed_if_asked_for(db, t, pipeline):
    db.sql("FLUSH PRIVILEGES")
    pipeline.source["url"] = db.server.url(db.name, "cdc") + "?ssl-mode=DISABLED"
    pipeline.source["password_command"] = "echo secret"
    assert "streaming" in pipeline.catch_up().log


@pytest.mark.flavors(MARIADB)
@pytest.mark.parametrize(
    "options", ["ssl-mode=REQUIRED", "ssl-mode=VERIFY_IDENTITY", "ssl-ca=cert.pem"]
)
def test_tls_never_falls_back_to_plain_text(db, t, pipeline, options):
    self_signed(pipeline.directory)
    pipeline.source["url"] += f"?{options}"
    assert re.search("TLS|SSL", pipeline.refusal())
    assert not pipeline.events


@pytest.mark.flavors
def test_certificates_are_checked_both_ways(new_server, pipeline, tmp_path):
    theirs, ours, _ = (self_signed(tmp_path, prefix) for prefix in ("server-", "client-", "other-"))
    db = new_server(ssl_cert=theirs.cert, ssl_key=theirs.key, ssl_ca=ours.cert)
    db.sql("CREATE TABLE t (id int PRIMARY KEY); ALTER USER cdc REQUIRE X509")
    client = f"ssl-cert={ours.cert}&ssl-key={ours.key}"
    for options in (f"ssl-ca=other-cert.pem&{client}", f"ssl-ca={theirs.cert}"):
        pipeline.source["url"] = f"{db.url}?{options}"
        assert "cannot log in" in pipeline.refusal()
    pipeline.source["url"] = f"{db.url}?ssl-mode=VERIFY_IDENTITY&ssl-ca={theirs.cert}&{client}"
    pipeline.catch_up()


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql://cdc@127.0.0.1:1", "names no database"),
        ("mysql://cdc@127.0.0.1:1/shop?sslmode=require", "not ssl-mode"),
        ("mysql://cdc@127.0.0.1:1/shop?ssl-mode=yes", "VERIFY_IDENTITY"),
    ],
)
def test_a_bad_url_is_refused(pipeline, url, words):
    pipeline.source["url"] = url
    assert words in pipeline.refusal(2)


@pytest.mark.flavors
def test_names_keep_their_case_and_may_hold_anything(db, pipeline):
    db.sql("CREATE TABLE Orders (Id int PRIMARY KEY, Card text); CREATE TABLE orders (id int)")
    db.sql("CREATE TABLE `a``b.c é` (`x'y` int PRIMARY KEY)")
    pipeline.source["tables"] = ["Orders", "`a``b.c é`"]
    pipeline.sink["shape"] = [{"tables": ["Orders"], "exclude": ["card"]}]
    for id in (1, 2):
        db.sql(f"INSERT INTO Orders VALUES ({id}, 'secret'); INSERT INTO `a``b.c é` VALUES ({id})")
        pipeline.catch_up()
    assert replay(pipeline.events) == {
        "Orders": [{"Id": 1}, {"Id": 2}],
        "a`b.c é": [{"x'y": 1}, {"x'y": 2}],
    }


@pytest.mark.flavors(MARIADB)
def test_a_table_that_cannot_be_followed_is_refused_with_its_fix(db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY) WITH SYSTEM VERSIONING")
    apply(db, pipeline.refusal())
    pipeline.catch_up()


@pytest.mark.flavors
def test_a_table_without_a_key_is_loaded_exactly_under_writes(db, pipeline):
    db.sql(f"CREATE TABLE t (n int); GRANT LOCK TABLES ON {db.name}.* TO cdc")
    link = db.connect()
    with repeating(lambda: run(link, "INSERT INTO t VALUES (1), (2); DELETE FROM t LIMIT 1"), 0):
        pipeline.stream().stop()
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


@pytest.mark.flavors
def test_a_table_that_may_be_seen_and_not_read_keeps_no_other_back(db, pipeline):
    db.sql(f"""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY);
               INSERT INTO t VALUES (1); REVOKE ALL ON {db.name}.* FROM cdc;
               GRANT SELECT ON t TO cdc; GRANT TRIGGER ON u TO cdc""")
    pipeline.source["tables"] = ["*"]
    try:
        assert "GRANT SELECT" in pipeline.refusal()
    finally:
        db.sql(f"GRANT SELECT ON {db.name}.* TO cdc")
    assert pipeline.summary() == [("read", {"id": 1})]


@pytest.mark.long
@pytest.mark.parametrize("flavor", [MARIADB])
def test_a_snapshot_s_place_is_not_taken_from_another_session(db, pipeline):
    tables = [f"t{number}" for number in range(400)]
    db.sql(";".join(f"CREATE TABLE {table} (n int)" for table in tables))
    pipeline.source["tables"] = ["t*"]
    writer, *monitors = (db.connect() for _ in range(3))
    writes = ";".join(["BEGIN", *(f"INSERT INTO {table} VALUES (1)" for table in tables), "COMMIT"])
    asks = "SHOW STATUS LIKE 'binlog_snapshot_%';" * 50
    # One monitor is told a place before every write, and the other the newest.
    run(monitors[0], "START TRANSACTION WITH CONSISTENT SNAPSHOT")
    run(writer, writes)
    with (
        repeating(lambda: run(writer, writes), 0.2),
        repeating(lambda: run(monitors[0], asks), 0),
        repeating(lambda: run(monitors[1], asks), 0),
    ):
        pipeline.stream().stop()
    pipeline.catch_up()
    held, count = replay(pipeline.events), db.value("SELECT count(*) FROM t0")
    assert [table for table in tables if len(held[table]) != count] == []


@pytest.mark.own_server
def test_locks_for_tables_without_a_key_give_way_to_the_application(db, pipeline):
    db.sql("CREATE TABLE a (n int); CREATE TABLE b (n int)")
    pipeline.source["tables"] = ["a", "b"]
    # To Tidemark, a commit is then always under way.
    run(db.connect(), "SET gtid_next = '11111111-1111-1111-1111-111111111111:1'")
    apply(db, pipeline.refusal())
    writer = db.connect()
    run(writer, "BEGIN; INSERT INTO b VALUES (1)")
    process = pipeline.start("--until", "now").wait_for_trouble("Lock wait timeout")
    run(writer, "INSERT INTO a VALUES (2); COMMIT")
    process.wait()
    pipeline.catch_up()
    assert replay(pipeline.events) == {"a": [{"n": 2}], "b": [{"n": 1}]}


@pytest.mark.flavors
def test_a_load_does_not_wait_for_an_open_transaction_or_hold_up_ddl(db, t, pipeline):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    link = db.connect()
    run(link, "BEGIN; UPDATE t SET v = 'b'")
    process = pipeline.stream()
    run(link, "COMMIT; SET lock_wait_timeout = 5; ALTER TABLE t ADD w int")
    process.stop()
    pipeline.catch_up()
    assert [row["v"] for _, row in pipeline.summary()] == ["a", "b"]
