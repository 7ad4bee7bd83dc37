"""The commands that steer a lane, and finding a pipeline from another directory."""

import json
import subprocess

import pytest

from harness.waiting import PATIENCE, wait_until
from support.api import SocketApi, serve
from support.http_server import Answer
from support.pipeline import INHERITED, parse_lines, read_log
from support.stores import RedisCache, RedisStream, Replica, Webhook

pytestmark = pytest.mark.usefixtures("t")
TOKEN = "0123456789abcdef"


@pytest.fixture
def hook(request):
    with Webhook(request.getfixturevalue) as hook:
        yield hook


def verb(pipeline, name, *arguments, expect=0):
    """All that the command printed."""
    done = pipeline.command(name, *arguments).wait(expect)
    return done.out_path.read_text() + done.log


def settle(pipeline, *sinks):
    SocketApi(pipeline).wait("lsn=now" + "".join(f"&sink={sink}" for sink in sinks))


def sink_status(process, name="out"):
    return next(sink for sink in process.status()["sinks"] if sink["name"] == name)


def wait_until_parked(process, words):
    def is_parked():
        sink = sink_status(process)
        return sink["state"] == "parked" and words in sink["error"]["cause"]

    wait_until(is_parked, "the lane to park")


def ids_in(pipeline, directory):
    return [event["key"]["id"] for event in parse_lines(read_log(pipeline.directory / directory))]


def letter_file(pipeline):
    return pipeline.state_file.with_name("dead-letters-out.jsonl")


def letters(pipeline):
    return [letter["event"] for letter in parse_lines(letter_file(pipeline).read_bytes())]


def as_first_released(path):
    """Those letters had only JSON."""
    lines = [line[: line.rindex(',"rules":')] + "}\n" for line in path.read_text().splitlines()]
    path.with_suffix(".old").write_text("".join(lines))
    path.with_suffix(".old").rename(path)


def test_a_pause_holds_one_sink_through_restarts_and_works_while_stopped(db, pipeline):
    pipeline.config["sinks"]["other"] = {"url": "file:other"}
    assert "no pipeline has its state" in verb(pipeline, "pause", expect=1)
    process = pipeline.stream()
    settle(pipeline)
    assert "name one of" in verb(pipeline, "pause", "--sink", "nope", expect=2)
    assert "not parked by a row" in verb(pipeline, "skip", "--sink", "out", expect=1)
    assert "needs a sink" in verb(pipeline, "skip", expect=2)
    verb(pipeline, "pause", "--sink", "out")
    assert (sink_status(process)["state"], process.status()["ready"]) == ("paused", False)
    assert not any(file.is_relative_to(pipeline.log_dir) for file in process.open_files())
    db.sql("INSERT INTO t VALUES (1)")
    process.kill()

    process = pipeline.start().wait_for_trouble("sink out is paused")
    settle(pipeline, "other")
    assert (ids_in(pipeline, "log"), ids_in(pipeline, "other")) == ([], [1])
    verb(pipeline, "resume", "--sink", "out")
    settle(pipeline)
    assert ids_in(pipeline, "log") == [1]
    process.stop()

    verb(pipeline, "pause", "--sink", "other")
    pipeline.config["sinks"]["new"] = {"url": "file:new"}
    assert "has not been started" in verb(pipeline, "pause", "--sink", "new", expect=1)
    assert "no pipeline is running" in verb(pipeline, "redrive", expect=1)
    db.sql("INSERT INTO t VALUES (2)")
    assert "sink other is paused" in pipeline.refusal()
    assert (ids_in(pipeline, "log"), ids_in(pipeline, "other")) == ([1, 2], [1])
    verb(pipeline, "resume")
    pipeline.catch_up()
    assert ids_in(pipeline, "other") == [1, 2]


def test_over_tcp_a_verb_needs_a_token_which_a_reload_can_set(pipeline):
    api = serve(pipeline)

    def post(path, headers=None, body=None):
        return api.get(f"/v1/{path}", headers, "POST", body)

    assert post("pause").status == 403
    pipeline.config["api"] = {"token": TOKEN}
    verb(pipeline, "reload")
    assert post("pause").status == 401
    api.headers = {"Authorization": f"Bearer {TOKEN}"}
    assert post("pause", {"Origin": "https://example.com"}).status == 403
    assert api.get("/v1/pause").headers["Allow"] == "POST"
    for path in ("pause?sinks=out", "pause?sink=x", "replay", "replay?since=1", "replay?from=x"):
        assert post(path).status == 400
    assert post("pause", body='{"sink": "out"}').status == 400
    assert post("skip").status == post("replay?since=1h").status == 409
    assert api.status()["sinks"][0]["state"] != "paused"
    assert post("pause?sink=out").json == {"done": ["sink out is paused"]}
    assert post("resume").status == 200
    assert post("redrive").json["left"] == 0

    for path in ("backfill?table=t", "verify"):
        assert post(path, {"Authorization": ""}).status == 401
        assert post(path, {"Sec-Fetch-Site": "cross-site"}).status == 403
        assert api.get(f"/v1/{path}").status == 405
    for query in ("", "table=u", "table=%22", "table=t&where=true", "table=t&cancel=1"):
        assert post(f"backfill?{query}").status == 400
    assert post("verify?sink=x").status == post("verify?table=u").status == 400
    assert post("verify").status == post("backfill?table=t&cancel=true").status == 409
    assert post("backfill?table=*.*").json["done"] == [
        "the backfill of public.t into sink out is queued"
    ]


@pytest.mark.parametrize("is_old", [False, True])
def test_skip_and_redrive_bring_a_mirror_its_present_rows(request, db, pipeline, is_old):
    with Replica(request.getfixturevalue) as replica:
        db.sql("INSERT INTO t VALUES (3, 'ok'), (4, 'ok')")
        process = pipeline.stream()
        settle(pipeline)
        replica.db.sql("ALTER TABLE t ADD CONSTRAINT picky CHECK (v NOT LIKE 'bad%')")
        db.sql(
            "INSERT INTO t VALUES (1, 'bad'), (2, 'bad');"
            "UPDATE t SET id = 5, v = 'bad' WHERE id = 3"
        )
        wait_until_parked(process, "picky")
        assert "another row" in SocketApi(pipeline).get("/v1/skip?row=0", method="POST").text
        for id in (1, 2, 5):
            wait_until_parked(process, "picky")
            assert str(id) in verb(pipeline, "skip").split("dead letter")[1]
        db.sql("UPDATE t SET v = 'newer' WHERE id = 1")
        settle(pipeline)
        assert [event["key"]["id"] for event in letters(pipeline)] == [1, 2, 5]
        if is_old:
            as_first_released(letter_file(pipeline))

        assert "2 are left" in verb(pipeline, "redrive", expect=3)
        assert sorted(event["key"]["id"] for event in letters(pipeline)) == [2, 5]
        assert replica.db.rows("SELECT * FROM t ORDER BY id") == [(1, "newer"), (4, "ok")]
        assert "tidemark redrive --sink out" in str(process.status()["problems"])
        replica.db.sql("ALTER TABLE t DROP CONSTRAINT picky")
        verb(pipeline, "redrive", "--sink", "out")
        process.wait_for_status(lambda status: status["ready"], "readiness")
        assert not letter_file(pipeline).exists()
        query = "SELECT * FROM t ORDER BY id"
        assert replica.db.rows(query) == db.rows(query)

        replica.db.sql("ALTER TABLE t ADD CONSTRAINT again CHECK (id < 9)")
        db.sql("INSERT INTO t VALUES (9)")
        wait_until_parked(process, "again")
        replica.db.sql("ALTER TABLE t DROP CONSTRAINT again")
        verb(pipeline, "resume")
        settle(pipeline)
        assert replica.db.rows(query) == db.rows(query)


def test_skip_reaches_a_row_that_a_webhook_keeps_refusing_also_after_a_kill(db, pipeline, hook):
    process = pipeline.stream()
    settle(pipeline)
    hook.decide = lambda request: Answer(400 if b"bad" in request.body else 204)
    db.sql("INSERT INTO t VALUES (1, 'bad'), (2, 'good'), (3, 'bad'), (4, 'good')")
    process.wait_for_sink_error("tidemark skip --sink out").kill()
    assert "answered 400" in verb(pipeline, "status")
    verb(pipeline, "skip")
    pipeline.start().wait_for_sink_error("with id = 3")
    verb(pipeline, "skip")
    settle(pipeline)
    assert [event["key"]["id"] for event in letters(pipeline)] == [1, 3]
    assert {event["key"]["id"] for event in hook.accepted} == {2, 4}


@pytest.mark.parametrize("is_old", [False, True])
def test_a_log_gets_keyless_rows_outbox_events_and_messages_as_they_were(
    db, pipeline, hook, is_old
):
    db.sql(
        "CREATE TABLE k (n numeric, at timestamptz, b bytea, a text[], j jsonb, f bool, s text,"
        " z jsonb DEFAULT 'null', o int[] DEFAULT '[0:1]={1,2}');"
        "ALTER TABLE k REPLICA IDENTITY FULL;"
        "CREATE TABLE outbox (id int PRIMARY KEY,"
        " aggregatetype text, aggregateid text, payload jsonb)"
    )
    pipeline.source["tables"] = ["t", "k", "outbox"]
    pipeline.config["outbox"] = {"tables": ["outbox"]}
    hook.sink.update(on_reject="dead_letter", max_records=1)
    process = pipeline.stream()
    settle(pipeline)
    hook.decide = lambda _: Answer(422)
    db.sql(
        r"""INSERT INTO k
        VALUES (1.10, now(), '\x00ff', '{"a \" b",NULL}', '{"x": [1]}', true, 'é');
        INSERT INTO outbox VALUES (1, 'order', '7', '{"paid": true}');
        SELECT pg_logical_emit_message(true, 'note', 'hello');
        INSERT INTO t VALUES (1, 'old')"""
    )
    settle(pipeline)
    refused = [request.body for request in hook.requests[-4:-1]]
    assert len(letters(pipeline)) == 4
    if is_old:
        as_first_released(letter_file(pipeline))
    else:
        assert "4 are left" in verb(pipeline, "redrive", expect=3)
        hook.decide = lambda _: Answer(503)
        sent = len(hook.requests)
        redrive = pipeline.command("redrive")
        wait_until(lambda: len(hook.requests) > sent)
        process.kill()
        redrive.wait(1)
        assert len(letters(pipeline)) == 4
    hook.decide = lambda _: Answer(204)
    if not is_old:
        process = pipeline.stream()
    db.sql("UPDATE t SET v = 'new'")
    settle(pipeline)
    hook.accepted.clear()
    verb(pipeline, "redrive")
    assert [request.body for request in hook.requests[-4:-1]] == refused
    assert (len(hook.accepted), hook.accepted[-1]["new"]) == (4, {"id": 1, "v": "new"})
    process.wait_for_status(lambda status: status["ready"], "readiness")


def test_a_redrive_shows_no_column_that_has_been_hidden_since(db, pipeline, hook):
    db.sql("CREATE TABLE k (n int, secret text); ALTER TABLE k REPLICA IDENTITY FULL")
    pipeline.source["tables"] = ["t", "k"]
    hook.sink["on_reject"] = "dead_letter"
    pipeline.stream()
    settle(pipeline)
    hook.decide = lambda _: Answer(422)
    db.sql("INSERT INTO k VALUES (1, 'hunter2'); INSERT INTO t VALUES (1, 'hunter2')")
    settle(pipeline)
    hook.decide = lambda _: Answer(204)
    hook.sink["shape"] = [{"exclude": ["secret", "v"], "mask": {"id": {"hash": "pepper"}}}]
    verb(pipeline, "reload")
    settle(pipeline)
    with letter_file(pipeline).open("a") as file:
        file.write("not a letter\n")
    said = verb(pipeline, "redrive", expect=3)
    assert all(words in said for words in ("now hide", "not a dead letter", "2 are left"))
    assert [event["table"] for event in hook.accepted] == ["t"]
    assert "hunter2" not in json.dumps(hook.accepted)


def test_a_sink_that_stores_its_position_keeps_it_through_a_redrive(request, db, pipeline):
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    with RedisStream(request.getfixturevalue) as stream:
        stream.sink["on_reject"] = "dead_letter"
        process = pipeline.stream()
        settle(pipeline)
        stream.client.set("t", "in the way")
        db.sql("INSERT INTO t VALUES (1)")
        settle(pipeline)
        stream.client.delete("t")
        db.sql("INSERT INTO t VALUES (2)")
        settle(pipeline)
        verb(pipeline, "redrive")
        process.kill()
        db.sql("INSERT INTO t VALUES (3)")
        pipeline.catch_up()
        events = [json.loads(entry["value"]) for entry in stream.entries("t")]
        assert [(e["op"], e["new"]["id"]) for e in events] == [("insert", n) for n in (2, 1, 3)]


def test_a_replay_sends_one_log_its_history_again(request, db, pipeline, hook):
    sinks = pipeline.config["sinks"]
    sinks["out"] = dict(hook.sink)
    with RedisCache(request.getfixturevalue):
        sinks.update(cache=pipeline.sink, file={"url": "file:log"})
        pipeline.config["journal"] = {"retention": "1h"}
        process = pipeline.stream()
        settle(pipeline)
        for id in (1, 2, 3):
            db.sql("INSERT INTO t VALUES (%s)", id)
        db.wait_confirmed()
        history = pipeline.events
        assert "mirror" in verb(pipeline, "replay", "--sink", "cache", "--since", "1h", expect=1)
        refusal = verb(pipeline, "replay", "--sink", "out", "--from", "0/1", expect=1)
        assert "nothing to replay" in verb(pipeline, "replay", "--sink", "out", "--from", "FF/0")
        verb(pipeline, "replay", "--sink", "out", *refusal.split("Fix: use ")[1].split())
        settle(pipeline)
        assert (hook.accepted, pipeline.events) == (history * 2, history)

        verb(pipeline, "replay", "--sink", "file", "--from", history[1]["lsn"])
        settle(pipeline)
        assert pipeline.events == history + history[1:]
        verb(pipeline, "pause", "--sink", "file")
        assert "further back" in verb(pipeline, "replay", "--sink", "file", "--since", "2h")
        process.kill()
        verb(pipeline, "resume")
        db.sql("INSERT INTO t VALUES (4)")
        pipeline.catch_up()
        assert ids_in(pipeline, "log") == [1, 2, 3, 2, 3, 1, 2, 3, 4]


def test_a_reload_takes_a_good_config_and_keeps_the_old_for_a_bad_one(request, db, pipeline):
    db.sql(
        "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (7); INSERT INTO t VALUES (1)"
    )
    sinks = pipeline.config["sinks"]
    with Replica(request.getfixturevalue) as replica:
        replica.sink["tables"] = ["t"]
        process = pipeline.stream()
        settle(pipeline)

        def sessions():
            return replica.db.rows(
                "SELECT pid FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )

        def names():
            return [sink["name"] for sink in process.status()["sinks"]]

        before = sessions()
        for section, key, value, words, code in [
            (sinks, "a", {"url": "file:a", "typo": 1}, "typo", 2),
            (sinks, "a", {"url": "file:a", "tables": ["nope"]}, "nope", 2),
            (sinks, "a", {"url": "file:a", "shape": [{"exclude": ["nope"]}]}, "nope", 2),
            (sinks, "a", {"url": "file:tidemark.toml/a"}, "tidemark.toml", 1),
            (sinks, "a", {"url": f"{replica.db.url}_nope"}, "_nope", 1),
            (pipeline.source, "slot", "another", "needs a restart", 2),
            (pipeline.source, "row_filters", {"t": "nope > 1"}, "nope", 1),
            (pipeline.source, "tables", ["t", "nope"], "nope", 1),
        ]:
            good = dict(section)
            section[key] = value
            said = verb(pipeline, "reload", expect=code)
            assert "the running config is kept" in said
            assert words in said
            section.clear()
            section.update(good)
        assert names() == ["out"]

        sinks.update(a={"url": "file:a"}, b={"url": "file:b"})
        assert "sink a is added" in verb(pipeline, "reload", "--sink", "a")
        assert sorted(names()) == ["a", "out"]
        settle(pipeline)
        pipeline.source["tables"] = ["t", "u"]
        verb(pipeline, "reload")
        db.sql("INSERT INTO t VALUES (2)")
        settle(pipeline)
        wait_until(lambda: all(set(ids_in(pipeline, name)) == {1, 2, 7} for name in "ab"))
        assert (sessions(), replica.db.value("SELECT count(*) FROM t")) == (before, 2)

        assert "still in the config" in verb(pipeline, "forget", "--sink", "a", expect=1)
        had = ids_in(pipeline, "b")
        removed = {name: sinks.pop(name) for name in "ab"}
        assert "sink a is removed" in verb(pipeline, "reload")
        for name in "ab":
            process.wait_for_trouble(f"tidemark forget --sink {name}")
        db.sql("INSERT INTO t VALUES (3)")
        verb(pipeline, "forget", "--sink", "nope", expect=2)
        verb(pipeline, "forget", "--sink", "a")
        assert ["--sink b" in warning for warning in process.status()["warnings"]] == [True]
        sinks["b"] = removed["b"]
        verb(pipeline, "reload", "--sink", "b")
        settle(pipeline)
        assert ids_in(pipeline, "b") == [*had, 3]


@pytest.mark.parametrize("how", ["beside", "config elsewhere", "released", "flags"])
def test_a_pipeline_is_found_from_another_directory(db, pipeline, tmp_path, how):
    pipeline.env["XDG_STATE_HOME"] = str(tmp_path / "notes")
    pipeline.write_config()
    config, elsewhere = tmp_path / "tidemark.toml", tmp_path / "elsewhere"
    for directory in (elsewhere, tmp_path / "etc"):
        directory.mkdir()
    db.sql("INSERT INTO t VALUES (1)")
    if how == "released":
        pipeline.catch_up()
    if how != "beside":
        config = config.rename(tmp_path / "etc/tidemark.toml")
    flags = ["--source", db.url, "--table", "t", "--sink", "file:log"]
    naming = flags if how == "flags" else ["-c", config]

    def from_elsewhere(command, *arguments):
        return subprocess.run(
            [pipeline.binary, command, *naming, *arguments],
            cwd=elsewhere,
            env=INHERITED | pipeline.env,
            stdout=subprocess.PIPE,
            timeout=PATIENCE,
            check=True,
        ).stdout

    process = pipeline.spawn("run", *naming).wait_until_streaming()
    assert json.loads(from_elsewhere("status", "--json"))["phase"] == "streaming"
    from_elsewhere("reload")
    process.stop()
    db.sql("INSERT INTO t VALUES (2)")
    from_elsewhere("run", "--until", "now")
    assert ids_in(pipeline, "log") == [1, 2]
    assert list(elsewhere.iterdir()) == []
    assert (tmp_path / "etc/.tidemark").exists() == (how == "config elsewhere")
