"""A table under a glob that one sink cannot hold is a problem that stops no other table."""

import pytest

from harness.waiting import wait_until
from support.sinks import SINKS
from support.stores import RedisCache, Search

pytestmark = pytest.mark.usefixtures("t")
FOUND_SOMETHING = 3
TIMED_OUT = 75
KEYLESS = "CREATE TABLE u (id int); ALTER TABLE u REPLICA IDENTITY FULL; INSERT INTO u VALUES (7)"
NOT_SENT = "sink out is not sent public.u"


@pytest.fixture(autouse=True)
def glob(pipeline):
    pipeline.source["tables"] = ["*"]


@pytest.fixture
def cache(request):
    with RedisCache(request.getfixturevalue) as cache:
        yield cache


def ids(sink, table):
    return sorted(row["id"] for row in sink.rows(table))


def wait_until_sent(pipeline, process):
    process.wait_for_status(lambda status: status["ready"])
    pipeline.command("wait", "--lsn=now").wait()


@pytest.mark.parametrize("kind", ["redis", "opensearch"])
def test_a_keyless_table_shows_everywhere_until_it_has_a_key(request, db, pipeline, kind):
    db.sql(f"{KEYLESS}; INSERT INTO t VALUES (1)")
    with SINKS[kind](request.getfixturevalue) as sink:
        assert f"{NOT_SENT}: public.u has no key" in pipeline.refusal()
        assert ids(sink, "t") == [1]
        for name, code in [("check", FOUND_SOMETHING), ("verify", FOUND_SOMETHING), ("status", 0)]:
            assert NOT_SENT in pipeline.command(name).wait(code).out_path.read_text()

        process = pipeline.stream()
        db.sql("INSERT INTO u VALUES (8); INSERT INTO t VALUES (2)")
        wait_until(lambda: ids(sink, "t") == [1, 2], "the other table's change")
        assert not process.status()["ready"]
        assert NOT_SENT in pipeline.command("backfill", "u").wait(1).log
        assert "does not cover public.u" in pipeline.command("wait", "--lsn=now").wait().log
        assert "cover" not in pipeline.command("wait", "--lsn=now", "--for=t").wait().log
        pipeline.command("wait", "--lsn=now", "--for=u", "--timeout=300ms").wait(TIMED_OUT)
        db.sql("ALTER TABLE u ADD PRIMARY KEY (id)")
        pipeline.command("wait", "--lsn=now", "--for=u").wait()
        assert ids(sink, "u") == [7, 8]
        wait_until_sent(pipeline, process)
        process.stop()


@pytest.mark.parametrize("snapshot", ["initial", "never"])
def test_a_table_that_loses_its_key_is_mended_when_it_has_one_again(db, pipeline, cache, snapshot):
    db.sql("CREATE TABLE u (id int PRIMARY KEY); ALTER TABLE u REPLICA IDENTITY FULL")
    pipeline.source["snapshot"] = snapshot
    pipeline.catch_up()
    db.sql("INSERT INTO u VALUES (1), (2)")
    pipeline.catch_up()
    db.sql("ALTER TABLE u DROP CONSTRAINT u_pkey")
    db.sql("UPDATE u SET id = 3 WHERE id = 1; INSERT INTO t VALUES (1)")
    assert NOT_SENT in pipeline.refusal()
    assert (ids(cache, "t"), ids(cache, "u")) == ([1], [1, 2])
    db.sql("ALTER TABLE u ADD PRIMARY KEY (id)")
    pipeline.catch_up()
    assert ids(cache, "u") == [2, 3]


@pytest.mark.usefixtures("cache")
def test_or_until_it_is_excluded(db, pipeline):
    process = pipeline.stream()
    db.sql(KEYLESS)
    process.wait_for_trouble(NOT_SENT)
    pipeline.source["exclude_tables"] = ["u"]
    pipeline.command("reload").wait()
    process.wait_for_status(lambda status: status["ready"])


def test_a_table_that_is_named_or_the_only_one_is_refused(db, pipeline, cache):
    db.sql(KEYLESS)
    for tables in (["t", "u"], ["u*"]):
        cache.sink["tables"] = tables
        log = pipeline.refusal()
        assert "public.u has no key" in log
        assert NOT_SENT not in log
        assert db.leftovers() == []


def test_a_new_table_does_not_take_the_index_of_another(request, db, pipeline):
    db.sql("CREATE SCHEMA a; INSERT INTO t VALUES (1)")
    pipeline.source["tables"] = ["*.*"]
    with Search(request.getfixturevalue) as search:
        pipeline.catch_up()
        db.sql("CREATE TABLE a.t (id int PRIMARY KEY); INSERT INTO a.t VALUES (7)")
        db.sql("INSERT INTO t VALUES (2)")
        assert "is not sent a.t: duplicate destination" in pipeline.refusal()
        assert ids(search, "t") == [1, 2]
        search.sink["rename"] = {"a.t": "other"}
        pipeline.catch_up()
        assert ids(search, "other") == [7]


def test_feldera_goes_on_without_a_table_that_lost_a_column(db, pipeline, faulty_feldera):
    db.sql("CREATE TABLE u (id int PRIMARY KEY, v text); INSERT INTO u VALUES (7, 'a')")
    feldera = faulty_feldera.deploy()
    pipeline.catch_up()
    db.sql("ALTER TABLE u RENAME v TO w; INSERT INTO t VALUES (1)")
    assert f"{NOT_SENT}: Feldera column u.v would lose its values" in pipeline.refusal()
    assert (ids(feldera, "t"), feldera.rows("u")) == ([1], [{"id": 7, "v": "a"}])


def test_feldera_gets_a_new_table_once_its_program_has_it(db, pipeline, faulty_feldera):
    feldera = faulty_feldera.deploy()
    process = pipeline.stream()
    db.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (7)")
    process.wait_for_trouble(f"{NOT_SENT}: the Feldera program has no table u")
    db.sql("INSERT INTO t VALUES (1)")
    wait_until(lambda: ids(feldera, "t") == [1], "the other table's change")
    assert not process.status()["ready"]
    feldera.redeploy()
    wait_until_sent(pipeline, process)
    assert (ids(feldera, "t"), ids(feldera, "u")) == ([1], [7])
