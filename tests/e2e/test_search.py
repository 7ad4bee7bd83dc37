"""The OpenSearch sink's own behaviour. A gate before the real server brings the faults."""

import base64
import json
import re
import shutil
import tomllib
from contextlib import closing

import pytest

from harness.waiting import wait_until
from support.api import serve
from support.certificates import self_signed
from support.compare import assert_equal_to_source
from support.differential import WORKLOAD
from support.http_server import Answer, HttpServer, forward
from support.pipeline import CRASHED, Pipeline, crash_at, parse_lines
from support.refusals import refusal_of_both
from support.search import Search, assert_answers_are_right, fix_in, output_of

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
    pipeline.config["sinks"]["log"] = {"url": "file:log"}
    pipeline.catch_up()
    for table in tables:
        assert search.documents(table) == {
            str(e["key"]["id"]): e["new"] for e in pipeline.events if e["table"] == table
        }
    query = {"query": {"range": {"fixed": {"gt": 100}}}}
    assert [
        hit["_id"] for hit in search.call("POST", "numbers", "/_search", query)["hits"]["hits"]
    ] == ["1"]


def test_a_computed_column_is_mapped_before_it_has_a_value(db, pipeline, search):
    db.sql("INSERT INTO t VALUES (1)")
    search.sink["shape"] = [{"compute": {"size": {"type": "bigint", "value": "row.v and #row.v"}}}]
    pipeline.catch_up()
    assert search.mappings("t")["properties"]["size"]["type"] == "long"


def test_a_replay_never_shows_an_older_document(db, pipeline, search):
    pipeline.config["batch"] = {"max_rows": 1}
    pipeline.catch_up()
    db.wait_slot_free()
    db.sql("SELECT pg_copy_logical_replication_slot('tidemark_default', %s)", db.name)
    state = pipeline.state_file.parent
    no_socket = shutil.ignore_patterns("*.sock")
    earlier = shutil.copytree(state, pipeline.directory / "earlier", ignore=no_socket)
    db.sql(
        "INSERT INTO t VALUES (1, 'a'), (2, 'a'); UPDATE t SET v = 'b'; DELETE FROM t WHERE id = 2"
    )
    db.sql("UPDATE t SET v = 'c'")
    pipeline.catch_up()
    db.drop_slot()
    db.sql("SELECT pg_copy_logical_replication_slot(%s, 'tidemark_default')", db.name)
    shutil.rmtree(state)
    earlier.rename(state)
    for batches in (2, 2):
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


@pytest.mark.parametrize("set_by", ["nobody", "index_settings", "template"])
def test_deletes_are_remembered_for_longer_than_a_request_takes(pipeline, search, set_by):
    settings = {"gc_deletes": "3m"}
    if set_by == "index_settings":
        search.sink["index_settings"] = settings
    if set_by == "template":
        path = f"/_index_template/{search.prefix}"
        body = {"index_patterns": [search.prefix + "*"], "template": {"settings": settings}}
        search.server.call("PUT", path, body)
        search.callback(search.server.call, "DELETE", path)
    pipeline.catch_up()
    (index,) = search.call("GET", "t", "/_settings").values()
    assert index["settings"]["index"]["gc_deletes"] == ("10m" if set_by == "nobody" else "3m")


def test_a_field_that_a_killed_process_maps_late_is_found_outgrown(db, pipeline, search, gate):
    let_through, held = gate.let_through, []

    def maps_the_field(request):
        return request.path.endswith("/_mapping") and b'"properties":{"n"' in request.body

    def hold(request):
        return held.append(request) if maps_the_field(request) else let_through(request)

    def overtake(request):
        if held and maps_the_field(request):
            assert let_through(held.pop()).status == 200
        return let_through(request)

    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    db.sql("ALTER TABLE t ADD n int")
    gate.let_through = hold
    process = pipeline.start()
    wait_until(lambda: held, "the request for the field")
    process.kill()
    del held[1:]
    db.sql("ALTER TABLE t ALTER n TYPE text; UPDATE t SET n = 'seven'")
    gate.let_through = overtake
    pipeline.catch_up()
    assert not held
    assert search.find("t", {"match": {"n": "seven"}}) == [1]


@pytest.mark.parametrize(
    "rule", [{"exclude": ["v"]}, {"mask": {"v": "null"}}, {"include": ["id", "n"]}]
)
def test_a_former_index_loses_our_documents_once_more_is_hidden(db, pipeline, search, rule):
    db.sql("ALTER TABLE t ADD n int, ADD m int; INSERT INTO t VALUES (1, 'secret', 2, 3)")
    search.sink["shape"] = [{"include": ["id", "v", "n"]}]
    pipeline.catch_up()
    search.call("PUT", "t", "/_doc/theirs", {"id": 9})
    search.sink["index"] = search.prefix + "new-{table}"
    search.sink["shape"] = [{"include": ["id", "v", "n", "m"]}]
    pipeline.catch_up()
    assert set(search.documents("t")) == {"1", "theirs"}
    search.sink["shape"][0].update(rule)
    pipeline.catch_up()
    assert set(search.documents("t")) == {"theirs"}
    assert [(row["id"], row.get("v")) for row in search.rows("new-t")] == [(1, None)]


@pytest.mark.parametrize("heir", ["alias", "sink"])
def test_a_former_name_that_is_in_use_again_keeps_its_documents(db, pipeline, search, heir):
    db.sql("INSERT INTO t VALUES (1, 'secret')")
    pipeline.catch_up()
    former = dict(search.sink)
    search.sink["index"] = search.prefix + "new-{table}"
    pipeline.catch_up()
    if heir == "alias":
        search.lose("t")
        search.call("PUT", "new-t", f"/_alias/{search.prefix}t")
    else:
        pipeline.config["sinks"]["heir"] = former
    search.sink["shape"] = [{"exclude": ["v"]}]
    pipeline.catch_up()
    assert set(search.documents("t")) == set(search.documents("new-t")) == {"1"}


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
    log = pipeline.refusal()
    assert "cannot index the row of public.t with id = 2" in log
    assert "dead_letter" not in log
    search.sink.update(on_reject="dead_letter", dead_letter_file="dead.jsonl")
    pipeline.catch_up()
    assert set(search.documents("t")) == {"1", "3"}
    [letter] = parse_lines((pipeline.directory / "dead.jsonl").read_bytes())
    assert "mapper_parsing_exception" in letter["reason"]
    assert (
        search.call("GET", "t", "/_mapping")[search.prefix + "t"]["mappings"]["_meta"]["theirs"]
        == 1
    )


def test_ranges_sums_and_sorts_are_right_and_any_json_is_stored(db, pipeline, search):
    assert_answers_are_right(db, pipeline, search)


def guess_fields(db, pipeline, search):
    db.sql("ALTER TABLE t ADD f float8, ADD n numeric; INSERT INTO t VALUES (1, 'a', 10, 3)")
    search.sink["mappings"] = "dynamic"
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (2, 'b', 10.75, 100)")


def assert_fields_suit(pipeline, search):
    assert search.find("t", {"range": {"f": {"gt": 10.5}}}) == [2]
    assert search.find("t", {"range": {"n": {"gt": 20}}}) == [2]
    assert " maps " not in output_of(pipeline.command("check").wait())


def test_an_old_index_whose_guessed_fields_lose_values_is_replaced_once(db, pipeline, search):
    guess_fields(db, pipeline, search)
    # As the first release wrote it.
    claim = search.mappings("t")["_meta"]["tidemark"]
    fields = ["format", "pipeline", "uuid", "epoch_id", "origin", "floor", "ceiling"]
    search.call("PUT", "t", "/_mapping", {"_meta": {"tidemark": {f: claim[f] for f in fields}}})
    del search.sink["mappings"]
    pipeline.catch_up()
    assert_fields_suit(pipeline, search)
    assert "filling index" not in pipeline.catch_up().log


def test_guessed_fields_park_the_sink_if_others_write_the_index(db, pipeline, search):
    guess_fields(db, pipeline, search)
    search.call("PUT", "t", "/_doc/theirs", {"id": 9})
    del search.sink["mappings"]
    assert "set the sink's index to a new name" in pipeline.refusal()
    search.prefix += "new-"
    search.sink["index"] = search.prefix + "{table}"
    pipeline.catch_up()
    assert_fields_suit(pipeline, search)


def test_a_chosen_field_stays_though_it_looks_guessed(db, pipeline, search):
    db.sql("ALTER TABLE t ADD f float8; INSERT INTO t VALUES (1, 'a', 10.75)")
    search.call("PUT", "t", "", {"mappings": {"properties": {"f": {"type": "float"}}}})
    for _ in range(2):
        assert "as float, which rounds" in pipeline.catch_up().log
    assert search.mappings("t")["properties"]["f"] == {"type": "float"}


def test_the_losses_of_dynamic_mappings_are_reported(db, pipeline, search):
    guess_fields(db, pipeline, search)
    for command in (["check"], ["run", "--until", "now"], ["verify"]):
        said = output_of(pipeline.command(*command).wait())
        assert "as long, which cuts off fractions" in said
        assert "as text, which compares and sorts numbers as text" in said
    del search.sink["mappings"]
    search.server.call("DELETE", "/" + re.search(r"delete index (\S+),", said)[1])
    api = serve(pipeline)
    api.wait()
    assert_fields_suit(pipeline, search)

    # The next write has the server make the index anew, with guessed mappings.
    search.call("DELETE", "t")
    db.sql("UPDATE t SET v = 'c' WHERE id = 1")
    wait_until(lambda: "double" in json.dumps(search.server.call("GET", f"/{search.prefix}*")))
    api.wait()
    assert_fields_suit(pipeline, search)


def test_names_and_settings_that_the_server_refuses_are_found_by_check(db, pipeline, search):
    db.sql('CREATE TABLE "Ärger" (_id int PRIMARY KEY, a int, "a.b" int, "c.d" int, " " int)')
    db.sql('INSERT INTO "Ärger" VALUES (1, 2, 3, 4, 5)')
    pipeline.source["tables"] = ['"Ärger"']

    def complaint():
        said = output_of(pipeline.command("check").wait(3))
        log = pipeline.refusal()
        assert fix_in(log) in " ".join(said.split())
        return log

    search.sink["shape"] = []
    for _ in range(3):
        rule = fix_in(complaint()).split("shape: ")[1]
        search.sink["shape"].append(tomllib.loads(f"rule = {rule}")["rule"])
    template = f"/_index_template/{search.prefix}"
    search.server.call(
        "PUT", template, {"index_patterns": [search.prefix + "*"], "data_stream": {}}
    )
    search.callback(search.server.call, "DELETE", template)
    search.sink.update(tomllib.loads(fix_in(complaint()).split("such as with ")[1]))
    search.prefix = "tidemark-"
    search.callback(search.server.call, "DELETE", "/tidemark-*")
    search.sink["index_settings"] = {"number_of_shardz": 1}
    assert "number_of_shardz" in output_of(pipeline.command("check").wait(3))
    search.sink["index_settings"] = {"mapping.total_fields.limit": 3}
    pipeline.command("check").wait()
    pipeline.catch_up()
    assert search.rows("ärger") == [{"id_": 1, "a": 2, "a_b": 3, "c.d": 4, "_": 5}]


def test_an_index_that_is_restored_in_place_is_loaded_again(db, pipeline, search):
    db.sql("INSERT INTO t VALUES (1, 'old'), (2, 'old')")
    serve(pipeline).wait()
    repository = f"/_snapshot/{search.prefix}"
    search.server.call("PUT", repository, {"type": "fs", "settings": {"location": search.prefix}})
    wanted = {"indices": search.prefix + "t"}
    search.server.call("PUT", f"{repository}/one?wait_for_completion=true", wanted)
    db.sql("UPDATE t SET v = 'new'; DELETE FROM t WHERE id = 2")
    db.wait_confirmed()
    search.call("POST", "t", "/_close")
    search.server.call("POST", f"{repository}/one/_restore?wait_for_completion=true", wanted)
    wait_until(lambda: search.rows("t") == [{"id": 1, "v": "new"}])


def test_fewer_documents_are_asked_for_when_a_reply_is_too_large(db, pipeline, search, gate):
    db.sql("INSERT INTO t SELECT generate_series(1, 20)")
    pipeline.catch_up()
    let_through = gate.let_through

    def as_if_each_were_large(request):
        answer = let_through(request)
        too_many = answer.body.count(b'"_source"') > 8
        return answer._replace(body=answer.body + b" " * (65 << 20) * too_many)

    gate.let_through = as_if_each_were_large
    assert "20 rows, equal" in output_of(pipeline.command("verify").wait())


def test_only_our_own_documents_are_removed_unless_shared_is_false(db, pipeline, search):
    theirs = {"7001": {"v": "early"}, "7002": {"v": "late"}, "no key": {"v": "late"}}
    search.call("PUT", "t", f"/_doc/7001?version_type=external&version={2**61}", theirs["7001"])
    db.sql("INSERT INTO t SELECT generate_series(1, 2500)")
    api = serve(pipeline)
    search.call("PUT", "t", "/_doc/7002", theirs["7002"])
    search.call("PUT", "t", "/_doc/no%20key", theirs["no key"])
    pipeline.command("backfill", "t").wait()
    pipeline.command("verify", "--repair").wait()
    db.sql("TRUNCATE t")
    api.wait()
    assert search.documents("t") == theirs
    api.process.stop()
    search.sink["shared"] = False
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert search.documents("t") == {}


def test_two_pipelines_of_one_name_share_an_index_only_when_told(db, pipeline, search, new_server):
    db.sql("INSERT INTO t VALUES (1, 'first')")
    pipeline.catch_up()
    other_db = new_server()
    other_db.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (2, 'second')")
    (directory := pipeline.directory / "other").mkdir()
    with closing(Pipeline(other_db.url, directory)) as other:
        other.sink.update(search.sink)
        assert "of another database" in output_of(other.command("check").wait(3))
        log = other.refusal()
        assert "belongs to pipeline default of another database" in log
        other.sink.update(tomllib.loads(re.match(r"set (.*?) in the sink", fix_in(log))[1]))
        other.catch_up()
        for each in (pipeline, other):
            assert "1 rows, equal" in output_of(each.command("verify", "--repair").wait())
        db.sql("TRUNCATE t; INSERT INTO t VALUES (3)")
        pipeline.catch_up()
        assert set(search.documents("t")) == {"2", "3"}
        other_db.sql("TRUNCATE t")
        other.catch_up()
    assert set(search.documents("t")) == {"3"}


def test_a_source_whose_lsns_are_lower_still_replaces_documents(db, pipeline, search, new_server):
    db.sql("SELECT pg_switch_wal(); INSERT INTO t VALUES (1, 'old'), (2, 'old')")
    pipeline.catch_up()
    other = new_server()
    other.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'new')")
    pipeline.source.update(url=other.url, on_gap="reload")
    pipeline.catch_up()
    assert search.rows("t") == [{"id": 1, "v": "new"}]

    # A dropped pipeline's index goes to a namesake on another database, or to any other name.
    db.drop_slot()
    for key, name in [(3, "default"), (4, "successor")]:
        pipeline.command("drop").wait()
        db.sql(f"TRUNCATE t; INSERT INTO t VALUES ({key})")
        pipeline.source["url"] = db.url
        pipeline.config["name"] = name
        pipeline.catch_up()
        assert set(search.documents("t")) == {str(key)}
    claim = next(iter(search.call("GET", "t").values()))["mappings"]["_meta"]["tidemark"]
    assert (claim["pipeline"], "dropped" in claim) == ("successor", False)


def test_documents_with_versions_like_ours_stay_in_an_index_new_to_us(db, pipeline, search):
    def put(table, key, ticks):
        search.call("PUT", table, f"/_doc/{key}?version_type=external&version={ticks}", {"v": "x"})

    now, year = 639_000_000_000_000_000, 315_360_000_000_000
    db.sql("INSERT INTO t VALUES (1)")
    for table in ("t", "renamed"):
        put(table, 7001, now)
        search.sink["rename"] = {"t": table}
        pipeline.catch_up()
        assert set(search.documents(table)) == {"1", "7001"}
    put("renamed", 7002, now + year // 12)
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert set(search.documents("renamed")) == {"7001", "7002"}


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


def test_blocks_and_a_proxys_errors_are_waited_for(db, pipeline, search, gate):
    api = serve(pipeline)
    answers = [Answer(404, b"<html>"), Answer(401), Answer(403), Answer(200, b"<html>")]
    answers.append(Answer(403, b'{"error":{"type":"security_exception"}}'))
    gate.bulk = lambda request: answers.pop() if answers else gate.let_through(request)
    db.sql("INSERT INTO t VALUES (0)")
    db.wait_confirmed()
    assert answers == []
    # The server answers 429 for the first, and 403 for the second.
    for key, block in enumerate(["read_only_allow_delete", "write"], 1):
        search.call("PUT", "t", "/_settings", {f"index.blocks.{block}": True})
        db.sql("INSERT INTO t VALUES (%s)", key)
        said = ["read-only-allow-delete", "index write (api)"][key - 1]
        api.wait_for_status(lambda status, said=said: said in json.dumps(status))
        search.call("PUT", "t", "/_settings", {f"index.blocks.{block}": None})
        db.wait_confirmed()
    assert len(search.rows("t")) == 3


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


def test_check_finds_a_missing_privilege_or_a_namesake_and_changes_nothing(db, pipeline, search):
    """The gate stands for OpenSearch's security plugin, which the test server lacks."""
    denied = None
    refusal = b'{"error":{"type":"security_exception","reason":"no permissions"},"status":403}'

    def answer(request):
        if denied and re.match(denied, f"{request.method} {request.path}"):
            return Answer(403, refusal)
        return forward(request, search.server.url)

    def everything():
        index = search.server.call("GET", f"/{search.prefix}*")
        stats = search.server.call("GET", f"/{search.prefix}*/_stats?level=shards")["indices"]
        return index, [each["shards"]["0"][0]["seq_no"]["max_seq_no"] for each in stats.values()]

    db.sql("INSERT INTO t VALUES (1)")
    with HttpServer(answer) as gate:
        search.sink["url"] = f"opensearch+{gate.url}"
        for denied in ["PUT /[^/]+$", "PUT /.+/_mapping", "POST /.+/_search", "POST /_bulk"]:
            report = pipeline.command("check").wait(3).out_path.read_text()
            assert "grant the role" in report, denied
        cause = re.search("problem: (.+)", report)[1]
        pipeline.start().wait_for_trouble(cause).kill()
        denied = None
        pipeline.catch_up()
        before = everything()
        pipeline.command("check").wait()
        assert everything() == before

        (index,) = before[0].values()
        meta = index["mappings"]["_meta"]
        meta["tidemark"]["source"] = "another"
        search.call("PUT", "t", "/_mapping", {"_meta": meta})
        assert "of another database" in refusal_of_both(pipeline)
