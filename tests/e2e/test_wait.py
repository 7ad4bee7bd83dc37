"""Reading your own writes."""

import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness.waiting import wait_until
from support.api import serve
from support.churn import create_table
from support.database import Database
from support.pipeline import read_log
from support.sinks import SINKS
from support.stores import RedisCache

pytestmark = pytest.mark.usefixtures("t")

TIMED_OUT = 75
CLIENTS, ROUNDS = 10, 100


def read_file(sink, row):
    lines = reversed(read_log(sink.pipeline.log_dir).split(b"\n")[:-1])
    return json.loads(next(line for line in lines if b'{"id":%d}' % row in line))["new"]["v"]


def search(sink, row):
    """A read by id would also see what is not searchable yet."""
    found = sink.call("POST", "t", "/_search", {"query": {"term": {"id": row}}})
    return found["hits"]["hits"][0]["_source"]["v"]


READERS = {
    "file": read_file,
    "redis": lambda sink, row: json.loads(sink.client.get(f"t:{row}"))["v"],
    "postgres": lambda sink, row: sink.db.value("SELECT v FROM t WHERE id = %s", row),
    "feldera": lambda sink, row: {r["id"]: r["v"] for r in sink.query("SELECT * FROM t")}[row],
    "opensearch": search,
}


def written(db):
    return "lsn=" + db.value("SELECT pg_current_wal_insert_lsn()::text")


@pytest.mark.parametrize("sink", READERS)
def test_a_thousand_rounds_of_write_wait_read_see_nothing_stale(request, db, pipeline, sink):
    db.sql(f"INSERT INTO t SELECT generate_series(0, {CLIENTS - 1}), 'loaded'")
    with SINKS[sink](request.getfixturevalue) as store, ThreadPoolExecutor(CLIENTS) as pool:
        if sink == "opensearch":
            pipeline.sink["index_settings"] = {"refresh_interval": "-1"}
        api = serve(pipeline)
        api.wait()
        assert READERS[sink](store, 0) == "loaded"

        def client(row):
            with closing(Database(db.server, db.name)) as own:
                own.sql(f"SET synchronous_commit = {'off' if row < 3 else 'on'}")
                for turn in range(ROUNDS):
                    own.sql("UPDATE t SET v = %s WHERE id = %s", str(turn), row)
                    api.wait(written(own) if turn % 2 else "lsn=now")
                    assert READERS[sink](store, row) == str(turn)

        list(pool.map(client, range(CLIENTS)))


@pytest.mark.core
@pytest.mark.own_server(autovacuum="off")
def test_it_answers_in_unpublished_and_idle_wal_and_beside_an_open_transaction(db, pipeline):
    db.sql("CREATE TABLE unpublished (v text); ALTER TABLE unpublished ALTER v SET STORAGE PLAIN")
    pipeline.server_settings(logical_decoding_work_mem="64kB")
    api = serve(pipeline)
    open_transaction = db.connect()
    open_transaction.execute("BEGIN")
    # Without help the server may flush nothing for 15 s, until it next logs its transactions.
    for step in (
        lambda: None,
        lambda: db.sql("INSERT INTO unpublished VALUES ('x')"),
        lambda: db.sql("SELECT pg_switch_wal()"),
        lambda: open_transaction.execute("INSERT INTO t VALUES (0)"),
        lambda: open_transaction.execute("INSERT INTO t SELECT generate_series(1, 5000)"),
        lambda: open_transaction.execute("INSERT INTO unpublished VALUES (repeat('x', 8000))"),
    ):
        for position in (lambda: written(db), lambda: "lsn=now", lambda: f"lsn={db.wal_end()}"):
            step()
            assert api.get(f"/v1/wait?{position()}&timeout=5s").status == 200
            open_transaction.execute("ROLLBACK; BEGIN")
    assert pipeline.events == []


def test_a_commits_own_lsn_is_waited_for_in_the_sinks_that_are_named(db, pipeline, pipe):
    pipeline.config["sinks"]["unread"] = {"url": "stdout:"}
    reader, writer = pipe
    api = serve(pipeline, stdout=writer)
    db.sql("INSERT INTO t VALUES (1)")
    api.wait("lsn=now&sink=out")
    lsn = pipeline.events[0]["lsn"]
    pipeline.command("wait", "--lsn", lsn, "--sink", "out").wait()
    reply = api.get(f"/v1/wait?lsn={lsn}&timeout=200ms")
    assert reply.status == 504
    assert "in sink unread" in reply.json["error"]
    late = pipeline.command("wait", "--lsn", lsn, "--timeout", "200ms").wait(TIMED_OUT)
    assert "in sink unread" in late.log
    assert "no sink named" in pipeline.command("wait", "--lsn", lsn, "--sink", "x").wait(2).log

    waiting = pipeline.command("wait", "--lsn", lsn)
    reader.read(4096)
    waiting.wait()


def test_the_command_outlasts_a_restart(db, pipeline):
    down = pipeline.command("wait", "--lsn", "now", "--timeout", "100ms").wait(TIMED_OUT)
    assert "no pipeline is running" in down.log
    db.sql("INSERT INTO t VALUES (1)")
    waiting = pipeline.command("wait", "--lsn", "now")
    # `start` would write the config again while the command reads it.
    pipeline.spawn("run", "-c", "tidemark.toml")
    waiting.wait()
    assert len(pipeline.events) == 1


def test_nothing_is_visible_while_a_table_is_still_being_filled(request, db, pipeline):
    db.sql("DROP TABLE t")
    create_table(db, 20_000)
    pipeline.source["snapshot"] = "online"
    pipeline.config["batch"] = {"max_rows": 100}
    with RedisCache(request.getfixturevalue) as cache:
        serve(pipeline).wait("lsn=0/1")
        assert cache.client.exists("t:20000")


def test_a_thousand_waiters_take_no_threads_and_delivery_goes_on(db, pipeline):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    api = serve(pipeline)
    process = Path(f"/proc/{api.process.popen.pid}")
    threads = len(list(process.glob("task/*")))
    later = db.value("SELECT (pg_current_wal_insert_lsn() + 5000000)::text")
    request = f"GET /v1/wait?lsn={later}&timeout=2m HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with ExitStack() as stack:
        waiters = [
            stack.enter_context(socket.create_connection(("127.0.0.1", api.port), 60))
            for _ in range(1100)
        ]
        for waiter in waiters:
            waiter.sendall(request)
        for row in range(20):
            db.sql("INSERT INTO t VALUES (%s)", row)
            api.wait()
        assert len(list(process.glob("task/*"))) == threads
        assert len(list(process.glob("fd/*"))) > 1100

        for waiter in waiters[1000:]:
            waiter.close()
        wait_until(lambda: len(list(process.glob("fd/*"))) < 1050, "leavers to be noticed")
        db.sql("CREATE TABLE filler AS SELECT repeat('x', 1000) FROM generate_series(1, 6000)")
        assert {waiter.recv(12) for waiter in waiters[:1000]} == {b"HTTP/1.1 200"}
