"""Every table that the config asks for is followed, or is a problem that stops no other."""

import json
import re

import pytest

from harness.waiting import wait_until
from support.api import SocketApi
from support.lanes import changes

pytestmark = pytest.mark.usefixtures("t")
FOUND_SOMETHING = 3


def published(db):
    return [name for (name,) in db.rows("SELECT tablename FROM pg_publication_tables ORDER BY 1")]


@pytest.mark.parametrize("kind", ["TABLE u (id int)", "UNLOGGED TABLE u (id int PRIMARY KEY)"])
def test_it_shows_everywhere_until_it_is_followed(db, pipeline, kind):
    db.sql(f"CREATE {kind}; INSERT INTO u VALUES (7); INSERT INTO t VALUES (1)")
    pipeline.source["tables"] = ["*"]
    assert "public.u is not followed" in pipeline.refusal()
    assert changes(pipeline.events) == [("read", 1)]
    for command, code in [("check", FOUND_SOMETHING), ("verify", FOUND_SOMETHING), ("status", 0)]:
        assert (
            "public.u is not followed" in pipeline.command(command).wait(code).out_path.read_text()
        )

    process = pipeline.stream()
    [problem] = process.status()["problems"]
    db.sql("ALTER TABLE" + problem.split("ALTER TABLE")[1].split(";")[0])
    process.wait_for_status(lambda status: status["ready"] and len(pipeline.events) == 2)


def test_a_log_gets_a_truncate_and_the_rows_of_a_table_that_returns(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
    db.sql("CREATE PUBLICATION theirs FOR TABLE t, u")
    pipeline.source.update(tables=["t", "u"], publication="theirs")
    pipeline.catch_up()
    db.sql("ALTER PUBLICATION theirs DROP TABLE u")
    assert "public.u is not followed" in pipeline.refusal()
    db.sql("UPDATE u SET id = 2")
    db.sql("ALTER PUBLICATION theirs ADD TABLE u")
    pipeline.catch_up()
    assert [(event["op"], event["new"]) for event in pipeline.events] == [
        ("read", {"id": 1}),
        ("truncate", None),
        ("read", {"id": 2}),
    ]


def test_a_wait_does_not_vouch_for_it(db, pipeline):
    db.sql("CREATE TABLE u (id int)")
    pipeline.source["tables"] = ["*"]
    pipeline.stream()
    api = SocketApi(pipeline)

    def wait(query):
        return api.get(f"/v1/wait?lsn=now&{query}")

    assert wait("timeout=20s").json["left_out"] == ["public.u"]
    assert list(wait("table=t&timeout=20s").json) == ["lsn"]

    def times_out_with(table, cause):
        reply = wait(f"table=t&table={table}&timeout=300ms")
        assert reply.status == 504
        return cause in reply.json["error"]

    wait_until(lambda: times_out_with("u", "public.u is not followed"), "the cause")
    wait_until(lambda: times_out_with("typo", "public.typo is not sent"), "the cause")
    assert wait("table=u*").status == 400


def test_or_excluded(db, pipeline):
    pipeline.source["tables"] = ["*"]
    process = pipeline.stream()
    db.sql("CREATE TABLE u (id int)")
    process.wait_for_trouble("exclude_tables")
    pipeline.source["exclude_tables"] = ["u"]
    pipeline.command("reload").wait()
    process.wait_for_status(lambda status: status["ready"])


def test_a_table_that_leaves_the_config_leaves_our_publication(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
    pipeline.source["tables"] = ["t", "u"]
    pipeline.catch_up()
    pipeline.source["tables"] = ["t"]
    pipeline.catch_up()
    assert published(db) == ["t"]
    db.sql("ALTER TABLE u DROP CONSTRAINT u_pkey; UPDATE u SET id = 2")


def test_a_partition_whose_updates_we_would_fail_makes_us_not_ready(db, pipeline):
    db.sql("""CREATE TABLE h (id int) PARTITION BY LIST (id);
        CREATE TABLE h1 PARTITION OF h DEFAULT;
              ALTER TABLE h1 REPLICA IDENTITY FULL""")
    pipeline.source["tables"] = ["h"]
    process = pipeline.stream()
    db.sql("CREATE TABLE h2 PARTITION OF h FOR VALUES IN (2)")
    process.wait_for_status(
        lambda status: "UPDATE and DELETE on public.h2 fail" in str(status["problems"])
    )
    assert not process.status()["ready"]
    db.sql("ALTER TABLE h2 REPLICA IDENTITY FULL")
    process.wait_for_status(lambda status: status["ready"])


def test_a_listed_table_that_is_renamed_stops_no_other(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY)")
    pipeline.source["tables"] = ["t", "u"]
    process = pipeline.stream()
    db.sql("ALTER TABLE u RENAME TO w")
    process.wait_for_trouble("public.u is listed, and has been renamed to public.w")
    db.sql("INSERT INTO t VALUES (1)")
    wait_until(lambda: changes(pipeline.events) == [("insert", 1)], "the other table's change")
    db.sql("INSERT INTO w VALUES (2)")
    process.stop()
    db.sql("DELETE FROM w")
    pipeline.refusal()
    assert changes(pipeline.events)[1:] == [("insert", 2), ("delete", 2)]


def test_a_listed_table_that_returns_unlogged_is_reported_and_stops_no_other(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY)")
    pipeline.source["tables"] = ["t", "u"]
    pipeline.catch_up()
    db.sql("""DROP TABLE u; CREATE UNLOGGED TABLE u (id int PRIMARY KEY);
              INSERT INTO u VALUES (7); INSERT INTO t VALUES (1)""")
    log = pipeline.refusal()
    assert "public.u is not followed: it is unlogged" in log
    assert changes(pipeline.events) == [("insert", 1)]
    db.sql(re.search(r"ALTER TABLE \S+ SET LOGGED", log)[0])
    pipeline.catch_up()
    assert changes(pipeline.events)[-1] == ("read", 7)


@pytest.mark.parametrize("ddl", ["ALTER TABLE u RENAME v TO w", "DROP TABLE u"])
def test_a_document_whose_query_broke_stops_alone(db, pipeline, ddl):
    create = "CREATE TABLE IF NOT EXISTS u (id int PRIMARY KEY); ALTER TABLE u ADD v text"
    db.sql(create)
    query = "SELECT t.id, u.v FROM t LEFT JOIN u USING (id) WHERE t.id = ANY($1)"
    pipeline.config["documents"] = {
        "d": {"root": "t", "query": query, "from": {"u": {"columns": ["id"]}}}
    }
    pipeline.sink["tables"] = ["t", "d"]
    process = pipeline.stream()
    db.sql(f"{ddl}; INSERT INTO t VALUES (1)")
    process.wait_for_trouble("document public.d is not followed")
    wait_until(lambda: changes(pipeline.events) == [("insert", 1)], "the table's change")
    db.sql(create)
    process.wait_for_status(lambda status: status["ready"] and pipeline.events[-1]["table"] == "d")


def test_a_document_must_list_what_its_query_reads(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY, v text); CREATE VIEW w AS TABLE u")
    query = "SELECT t.id, (SELECT v FROM w WHERE w.id = t.id) FROM t WHERE t.id = ANY($1)"
    pipeline.config["documents"] = {"d": {"root": "t", "query": query}}
    assert "reads public.u" in pipeline.command("check").wait(FOUND_SOMETHING).out_path.read_text()
    assert "reads public.u" in pipeline.refusal(2)
    pipeline.config["documents"]["d"]["from"] = {"u": {"columns": ["id"]}}
    pipeline.catch_up()
    assert json.loads(pipeline.command("status", "--json").wait().out_path.read_text())[
        "problems"
    ] == ["the phase is stopped"]
