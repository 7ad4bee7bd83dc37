"""A new search index is filled beside the live one."""

from itertools import groupby
from urllib.error import HTTPError

import pytest

from harness.waiting import wait_until
from support.background import repeating
from support.compare import assert_equal_to_source
from support.search import Search

pytestmark = pytest.mark.usefixtures("opensearch")
ROWS = 300
FAILED = "failed"


@pytest.fixture
def search(request, db):
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v int); "
        f"INSERT INTO t SELECT generate_series(1, {ROWS}), 7"
    )
    with Search(request.getfixturevalue) as search:
        yield search


def indexes(search):
    return sorted(search.server.call("GET", f"/{search.prefix}*/_alias"))


def test_readers_miss_nothing_through_writes_and_a_crash(db, pipeline, search):
    process = pipeline.stream()
    pipeline.command("wait", "--lsn=now").wait()
    search.call("PUT", "t", "/_alias/also-" + search.prefix)
    writer = db.connect()
    counts = []

    def write_and_read():
        writer.execute(f"UPDATE t SET v = v + 1 WHERE id = 1 + (random() * {ROWS})::int")
        try:
            answer = search.call("GET", "t", "/_count")
        except HTTPError:
            answer = None
        is_whole = answer and answer["_shards"]["successful"] == answer["_shards"]["total"]
        counts.append(answer["count"] if is_whole else FAILED)

    with repeating(write_and_read, pause=0.05):
        pipeline.command("reindex", "t", "--rate", "100", "--no-wait").wait()
        process.wait_for_status(lambda status: status["load"] and status["load"]["rows"] > 0).kill()
        [old, new] = indexes(search)
        pipeline.stream()
        wait_until(lambda: indexes(search) == [new], "the alias to move")
    runs = [count for count, _ in groupby([*counts, ROWS])]
    assert runs in ([ROWS], [ROWS, FAILED, ROWS]), "searches may fail only at the switch"
    pipeline.command("wait", "--lsn=now").wait()
    assert_equal_to_source(db, "t", search.rows("t"))
    assert set(search.call("GET", "t", "/_alias")[new]["aliases"]) == {old, "also-" + search.prefix}

    pipeline.command("reindex", "t", "--sink", "out").wait()
    [newer] = indexes(search)
    assert newer != new
    assert set(search.call("GET", "t", "/_alias")[newer]["aliases"]) == {
        old,
        "also-" + search.prefix,
    }
    assert_equal_to_source(db, "t", search.rows("t"))


def test_an_old_index_that_a_crash_left_is_deleted(pipeline, search):
    pipeline.catch_up()
    left = search.prefix + "t-left"
    search.server.call("PUT", "/" + left)
    [mapped] = search.call("GET", "t", "/_mapping").values()
    claim = mapped["mappings"]["_meta"]["tidemark"] | {"replaces": left}
    search.call("PUT", "t", "/_mapping", {"_meta": {"tidemark": claim}})
    pipeline.catch_up()
    assert indexes(search) == [search.prefix + "t"]


def test_one_that_is_cancelled_or_would_lose_others_documents_leaves_nothing(pipeline, search):
    pipeline.stream()
    pipeline.command("reindex", "t", "--rate", "10", "--no-wait").wait()
    wait_until(lambda: len(indexes(search)) == 2, "the new index")
    pipeline.command("reindex", "t", "--cancel").wait()
    wait_until(lambda: indexes(search) == [search.prefix + "t"], "it to be removed")
    search.call("PUT", "t", "/_doc/theirs", {"v": 1})
    assert "1 documents that others wrote" in pipeline.command("reindex", "t").wait(1).log
    assert len(search.documents("t")) == ROWS + 1


def test_a_new_type_gets_a_new_index_and_a_new_name_empties_the_old(db, pipeline, search):
    pipeline.source["tables"] = ["*"]
    search.call("PUT", "t", "", {"mappings": {"properties": {"id": {"type": "keyword"}}}})
    pipeline.catch_up()
    db.sql("ALTER TABLE t ALTER v TYPE text; UPDATE t SET v = 'seven' WHERE id = 3")
    pipeline.catch_up()
    assert search.find("t", {"match": {"v": "seven"}}) == [3]
    [mapped] = search.call("GET", "t", "/_mapping").values()
    assert mapped["mappings"]["properties"]["id"] == {"type": "keyword"}
    db.sql("ALTER TABLE t RENAME TO u")
    pipeline.catch_up()
    assert search.rows("t") == []
    assert_equal_to_source(db, "u", search.rows("u"))
