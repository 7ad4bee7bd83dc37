"""The OpenSearch sink's own behaviour. A gate before the real server brings the faults."""

import base64
import json

import pytest

from harness.waiting import wait_until
from support.certificates import self_signed
from support.compare import assert_equal_to_source
from support.differential import WORKLOAD
from support.http_server import Answer, HttpServer, forward
from support.pipeline import CRASHED, crash_at, parse_lines
from support.stores import Search

pytestmark = pytest.mark.usefixtures("t", "opensearch")


@pytest.fixture
def search(request):
    with Search(request.getfixturevalue) as search:
        yield search


@pytest.fixture
def gate(search):
    """`gate.bulk` decides on bulk requests."""

    def answer(request):
        return (gate.bulk if request.path.startswith("/_bulk") else gate.let_through)(request)

    with HttpServer(answer) as gate:
        gate.bulk = gate.let_through = lambda request: forward(request, search.server.url)
        search.sink["url"] = f"opensearch+{gate.url}"
        yield gate


def test_every_type_is_indexed_under_the_sources_mappings(db, pipeline, search):
    db.sql((WORKLOAD / "schema.sql").read_text())
    tables = ["numbers", "texts", "times", "ranges", "arrays", "strangers"]
    pipeline.source["tables"] = tables
    # These hold JSON of several kinds, which no one mapping can take.
    search.sink["shape"] = shape = [{"exclude": ["j", "jb"]}]
    pipeline.config["sinks"]["log"] = {"url": "file:log", "shape": shape}
    pipeline.catch_up()
    for table in tables:
        assert search.documents(table) == {
            str(e["key"]["id"]): e["new"] for e in pipeline.events if e["table"] == table
        }
    query = {"query": {"range": {"fixed": {"gt": 100}}}}
    assert [
        hit["_id"] for hit in search.call("POST", "numbers", "/_search", query)["hits"]["hits"]
    ] == ["1"]


def test_a_replay_never_shows_an_older_document(db, pipeline, search):
    pipeline.config["batch"] = {"max_rows": 1}
    pipeline.catch_up()
    db.wait_slot_free()
    db.sql("SELECT pg_copy_logical_replication_slot('tidemark_default', %s)", db.name)
    db.sql(
        "INSERT INTO t VALUES (1, 'a'), (2, 'a'); UPDATE t SET v = 'b'; DELETE FROM t WHERE id = 2"
    )
    db.sql("UPDATE t SET v = 'c'")
    pipeline.catch_up()
    db.drop_slot()
    db.sql("SELECT pg_copy_logical_replication_slot(%s, 'tidemark_default')", db.name)
    for batches in (2, 3):
        pipeline.catch_up(CRASHED, env=crash_at("after-send", batches))
        assert search.rows("t") == [{"id": 1, "v": "c"}]


def test_a_request_that_arrives_late_changes_nothing(db, pipeline, search, gate):
    pipeline.stream()
    lost = []
    gate.bulk = lambda request: gate.let_through(request) if lost else lost.append(request)
    db.sql("INSERT INTO t VALUES (1, 'old'), (2, 'old')")
    db.wait_confirmed()
    db.sql("UPDATE t SET v = 'new'; DELETE FROM t WHERE id = 2")
    db.wait_confirmed()
    assert gate.let_through(lost[0]).status == 200
    assert search.rows("t") == [{"id": 1, "v": "new"}]


def test_requests_too_large_or_too_many_are_split_and_repeated(db, pipeline, search, gate):
    refusals = [Answer(429), Answer(503)]

    def bulk(request):
        if refusals:
            return refusals.pop()
        return Answer(413) if len(request.body) > 4000 else gate.let_through(request)

    gate.bulk = bulk
    db.sql("INSERT INTO t SELECT generate_series(1, 200)")
    pipeline.catch_up()
    assert_equal_to_source(db, "t", search.rows("t"))
    db.sql("INSERT INTO t VALUES (777, repeat('x', 5000))")
    assert "id = 777: the request is too large" in pipeline.refusal()


def test_a_request_holds_at_most_5000_actions_however_small(db, pipeline, search, gate):
    deletes = []

    def bulk(request):
        deletes.append(request.body.count(b'{"delete"'))
        return gate.let_through(request)

    gate.bulk = bulk
    db.sql("INSERT INTO t SELECT generate_series(1, 7000)")
    pipeline.catch_up()
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert max(deletes) == 5000
    assert search.documents("t") == {}


def test_each_item_that_is_turned_away_is_sent_again(db, pipeline, search, gate):
    def take_every_second(request):
        gate.bulk = gate.let_through
        lines = request.body.splitlines(keepends=True)
        taken = b"".join(line for number, line in enumerate(lines) if number % 4 < 2)
        results = json.loads(gate.let_through(request._replace(body=taken)).body)["items"]
        busy = {"index": {"status": 429, "error": {"type": "rejected_execution_exception"}}}
        return Answer(
            200, json.dumps({"items": [one for done in results for one in (done, busy)]}).encode()
        )

    gate.bulk = take_every_second
    db.sql("INSERT INTO t SELECT generate_series(1, 20)")
    assert "10 actions were turned away" in pipeline.catch_up().log
    assert_equal_to_source(db, "t", search.rows("t"))


def test_a_row_that_the_mapping_refuses_is_named_or_set_aside(db, pipeline, search):
    search.call(
        "PUT",
        "t",
        body={"mappings": {"_meta": {"theirs": 1}, "properties": {"v": {"type": "long"}}}},
    )
    db.sql("INSERT INTO t VALUES (1, '1'), (2, 'two'), (3, '3')")
    assert "cannot index the row of public.t with id = 2" in pipeline.refusal()
    search.sink.update(on_reject="dead_letter", dead_letter_file="dead.jsonl")
    pipeline.catch_up()
    assert set(search.documents("t")) == {"1", "3"}
    [letter] = parse_lines((pipeline.directory / "dead.jsonl").read_bytes())
    assert "mapper_parsing_exception" in letter["reason"]
    assert (
        search.call("GET", "t", "/_mapping")[search.prefix + "t"]["mappings"]["_meta"]["theirs"]
        == 1
    )


def test_a_truncate_leaves_documents_that_are_not_ours(db, pipeline, search):
    db.sql("INSERT INTO t SELECT generate_series(1, 4500)")
    pipeline.catch_up()
    search.call("PUT", "t", "/_doc/theirs", {"v": "kept"})
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert search.documents("t") == {"theirs": {"v": "kept"}}


def test_a_source_whose_lsns_are_lower_still_replaces_documents(db, pipeline, search, new_server):
    db.sql("SELECT pg_switch_wal(); INSERT INTO t VALUES (1, 'old'), (2, 'old')")
    pipeline.catch_up()
    other = new_server()
    other.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'new')")
    pipeline.source.update(url=other.url, on_gap="reload")
    pipeline.catch_up()
    assert search.rows("t") == [{"id": 1, "v": "new"}]


def test_what_could_not_be_kept_right_is_refused(db, pipeline, search):
    pipeline.catch_up()
    db.drop_slot()
    pipeline.config["name"] = "rival"
    assert "belongs to pipeline default" in pipeline.refusal()
    search.sink["rename"] = {"t": "a/b"}
    assert "not a valid name" in pipeline.refusal(2)
    search.call("PUT", "hasty", body={"settings": {"translog.durability": "async"}})
    search.sink["rename"] = {"t": "hasty"}
    assert "before they are on disk" in pipeline.refusal()
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    assert "has no key" in pipeline.refusal()


def test_a_blocked_index_is_waited_for(db, pipeline, search):
    process = pipeline.stream()
    db.sql("INSERT INTO t VALUES (0)")
    db.wait_confirmed()
    search.call("PUT", "t", "/_settings", {"index.blocks.read_only_allow_delete": True})
    db.sql("INSERT INTO t VALUES (1)")
    process.wait_for_log("cluster_block_exception")
    search.call("PUT", "t", "/_settings", {"index.blocks.read_only_allow_delete": None})
    wait_until(lambda: len(search.rows("t")) == 2)


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        (
            {"user": "app", "password": "hunter2"},
            "Basic " + base64.b64encode(b"app:hunter2").decode(),
        ),
        ({"api_key": "hunter2"}, "ApiKey hunter2"),
        ({"password_command": "echo hunter2"}, "ApiKey hunter2"),
    ],
)
def test_tls_and_authentication(db, pipeline, search, tmp_path, settings, header):
    def answer(request):
        return (
            forward(request, search.server.url)
            if request.headers["Authorization"] == header
            else Answer(401)
        )

    certificate, client = self_signed(tmp_path), self_signed(tmp_path, "client")
    db.sql("INSERT INTO t VALUES (1)")
    with HttpServer(answer, certificate, client) as gate:
        search.sink["url"] = f"elasticsearch+{gate.url}"
        assert "set ca_file" in pipeline.refusal()
        search.sink["ca_file"] = str(certificate.cert)
        assert "a client certificate" in pipeline.refusal()
        search.sink.update(cert_file=str(client.cert), key_file=str(client.key))
        assert "user and password" in pipeline.refusal()
        search.sink.update(settings)
        assert "hunter2" not in pipeline.catch_up().log
    assert len(search.rows("t")) == 1


def test_an_index_that_our_own_writes_made_anew_is_loaded_right(db, pipeline, search):
    db.sql("INSERT INTO t VALUES (0)")
    pipeline.catch_up()
    db.sql("SELECT pg_switch_wal()")
    db.sql("INSERT INTO t VALUES (1, 'old')")
    pipeline.catch_up()
    version = search.call("GET", "t", "/_doc/1")["_version"]
    search.lose("t")
    for key in (1, 2):
        search.call(
            "PUT",
            "t",
            f"/_doc/{key}?version_type=external&version={version}",
            {"id": key, "v": "old"},
        )
    db.sql("UPDATE t SET v = 'new'")
    pipeline.catch_up()
    assert_equal_to_source(db, "t", search.rows("t"))
