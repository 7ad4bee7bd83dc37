"""What the binlog holds that is not simply committed rows."""

import re
from pathlib import Path

import pytest

from binlog.database import run
from binlog.workload import settle
from harness.mysql import DEFAULT_FLAVOR, FLAVORS, MARIADB
from support.database import lsn_number
from support.proxy import Proxy


@pytest.fixture(autouse=True)
def loaded(t, pipeline):
    pipeline.catch_up()


def changes(pipeline):
    pipeline.catch_up()
    return [(event["op"], (event["key"] or {}).get("id")) for event in pipeline.events]


def add_many(count):
    """For a multiple of 1,000."""
    thousand = "WITH RECURSIVE n (g) AS (SELECT 0 UNION ALL SELECT g + 1 FROM n WHERE g < 999)"
    return f"""INSERT INTO t {thousand} SELECT 1000 * (a.g + 1) + b.g, repeat('x', 200)
               FROM n a, n b WHERE a.g < {count // 1000}"""


@pytest.mark.flavors
def test_an_event_has_its_database_gtid_and_whole_old_row(db, pipeline):
    db.sql("BEGIN; INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'; COMMIT")
    last = re.sub(r":\d+-", ":", db.gtids())
    db.sql("DELETE FROM t")
    pipeline.catch_up()
    insert, update, delete = pipeline.events
    assert (update["schema"], update["gtid"], update["seq"]) == (db.name, last, 2)
    assert (update["old"], update["new"]) == ({"id": 1, "v": "a"}, {"id": 1, "v": "b"})
    assert lsn_number(insert["lsn"]) == lsn_number(update["lsn"]) < lsn_number(delete["lsn"])


@pytest.mark.flavors(*FLAVORS)
def test_compressed_transactions_arrive(db, pipeline):
    setting = "GLOBAL log_bin_compress" if db.is_mariadb else "binlog_transaction_compression"
    db.sql(f"SET {setting} = ON; {add_many(3000)}; UPDATE t SET v = 'y' WHERE id = 1000")
    db.sql(f"DELETE FROM t WHERE id = 1001; TRUNCATE /* {'long ' * 99} */ t; SET {setting} = OFF")
    found = changes(pipeline)
    assert sorted(found[:3000]) == [("insert", id) for id in range(1000, 4000)]
    assert found[3000:] == [("update", 1000), ("delete", 1001), ("truncate", None)]


@pytest.mark.flavors(DEFAULT_FLAVOR, "mysql-9")
@pytest.mark.own_server
def test_tagged_gtids_are_read_and_resumed_from(db, pipeline):
    for id, tag in enumerate([":first", "", ":second", ":first"]):
        db.sql(f"SET gtid_next = 'AUTOMATIC{tag}'; INSERT INTO t VALUES ({id}, '')")
        assert changes(pipeline) == [("insert", earlier) for earlier in range(id + 1)]
    assert pipeline.events[-1]["gtid"] == db.value("SELECT @@server_uuid") + ":first:2"


@pytest.mark.flavors(*FLAVORS)
def test_a_prepared_transaction_counts_from_its_commit_through_restarts(db, pipeline):
    links = {name: db.connect() for name in ("kept", "undone")}
    for id, (name, link) in enumerate(links.items()):
        run(link, f"XA START '{name}'; INSERT INTO t VALUES ({id}, ''); XA END '{name}'")
        run(link, f"XA PREPARE '{name}'")
    db.sql("XA START 'a'; INSERT INTO t VALUES (5, ''); XA END 'a'; XA COMMIT 'a' ONE PHASE")
    assert changes(pipeline) == changes(pipeline) == [("insert", 5)]
    run(links["undone"], "XA ROLLBACK 'undone'")
    assert changes(pipeline) == [("insert", 5)]
    run(links["kept"], "XA COMMIT 'kept'")
    assert changes(pipeline) == changes(pipeline) == [("insert", 5), ("insert", 0)]


@pytest.mark.flavors
def test_a_transaction_prepared_before_the_load_is_not_missed(db, pipeline):
    link = db.connect()
    run(link, "XA START 'x'; INSERT INTO t VALUES (1, 'late'); XA END 'x'; XA PREPARE 'x'")
    pipeline.config["name"] = "later"
    pipeline.sink["url"] = "file:later"
    pipeline.log_dir = pipeline.directory / "later"
    try:
        pipeline.catch_up()
    finally:
        run(link, "XA COMMIT 'x'")
    pipeline.catch_up()
    rows = [(event["new"], event["gtid"]) for event in pipeline.events if event["new"]]
    assert rows == [({"id": 1, "v": "late"}, None)]


@pytest.mark.flavors(MARIADB)
def test_rows_that_are_logged_and_undone_are_not_delivered(db, pipeline):
    db.sql("BEGIN; INSERT INTO t VALUES (1, ''); CREATE TEMPORARY TABLE a (n int); ROLLBACK")
    later = "".join(f"SAVEPOINT s{n};" for n in range(5000))
    db.sql(f"""BEGIN; INSERT INTO t VALUES (2, ''); SAVEPOINT `s 1`; {add_many(5000)}; {later}
               CREATE TEMPORARY TABLE b (n int); ROLLBACK TO `S 1`; INSERT INTO t VALUES (3, '');
               COMMIT""")
    assert changes(pipeline) == [("insert", 2), ("insert", 3)]


@pytest.mark.flavors
def test_truncate_is_understood_however_it_is_typed(db, pipeline):
    spellings = [
        "truncate t",
        f"/* a */ TRUNCATE -- b\n TABLE `{db.name}` . `t` # c",
        "/*!50000 TRUNCATE */ /*!99999 not this */ t",
        'SET sql_mode = ANSI_QUOTES; TRUNCATE "t"',
        f"USE mysql; TRUNCATE {db.name}.t; USE {db.name}",
        *["SET STATEMENT lock_wait_timeout = 5 FOR TRUNCATE t NOWAIT"] * db.is_mariadb,
    ]
    db.sql("CREATE TABLE other (id int); TRUNCATE /* t */ other; CREATE TABLE `T` (id int)")
    db.sql("TRUNCATE T")
    for spelling in spellings:
        db.sql(spelling)
    assert changes(pipeline) == [("truncate", None)] * len(spellings)
    assert all(event["seq"] for event in pipeline.events)


def test_an_event_that_is_damaged_on_its_way_is_read_again(db, pipeline):
    db.sql("INSERT INTO t VALUES (1, 'marker')")
    with Proxy(db) as proxy:
        proxy.rewrite = lambda data: data.replace(b"marker", b"market")
        pipeline.source["url"] = proxy.url + "?ssl-mode=DISABLED"
        process = pipeline.start("--until", "now").wait_for_trouble("does not match its checksum")
        proxy.rewrite = lambda data: data
        process.wait()
    assert [event["new"] for event in pipeline.events] == [{"id": 1, "v": "marker"}]


@pytest.mark.own_server(binlog_checksum="NONE")
def test_a_binlog_without_checksums_is_read(db, pipeline):
    db.sql("INSERT INTO t VALUES (1, ''); SET GLOBAL binlog_checksum = CRC32; DELETE FROM t")
    assert changes(pipeline) == [("insert", 1), ("delete", 1)]


def test_a_large_transaction_waits_on_disk(db, pipeline):
    process = pipeline.stream()
    db.sql(add_many(400_000))
    settle(pipeline)
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text())
    assert int(peak[1]) < 60_000
    process.stop()
    assert (
        sum(path.read_bytes().count(b"\n") for path in pipeline.log_dir.glob("*.jsonl")) == 400_000
    )


def test_a_transaction_beyond_the_spill_limit_stops_with_the_fix(db, pipeline):
    db.sql(add_many(20_000))
    pipeline.source["spill_limit"] = "1MiB"
    assert "larger than spill_limit" in pipeline.refusal()
    del pipeline.source["spill_limit"]
    assert len(changes(pipeline)) == 20_000
