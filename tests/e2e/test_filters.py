"""`where`, `changed` and `compute`. The unit tests cover the language itself."""

import json
import re
import tomllib

import pytest

from support.compare import assert_equal_to_source
from support.lanes import lanes_fixture  # noqa: F401
from support.refusals import refusal_of_both
from support.replay import replay
from support.sinks import SINKS

LABEL = {"label": {"type": "text", "value": "(row.name or '') .. '#' .. row.visits"}}


def story(pipeline):
    return [(event["op"], event["key"]["id"]) for event in pipeline.events]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
@pytest.mark.parametrize("sink", ["postgres", "redis", "opensearch", "file"])
def test_a_copy_stays_equal_to_the_filtered_table(request, db, pipeline, workload, sink, identity):
    db.sql(f"""ALTER TABLE accounts REPLICA IDENTITY {identity};
        CREATE VIEW wanted AS SELECT *, coalesce(name, '') || '#' || visits AS label,
                                     length(notes) AS size, balance * 2 AS twice
          FROM accounts WHERE visits % 2 = 0 AND id % 3 > 0 AND coalesce(notes, '') !~ '^[0-3]'""")
    pipeline.source["tables"] = ["accounts"]
    with SINKS[sink](request.getfixturevalue) as copy:
        where = "row.visits % 2 == 0 and row.id % 3 > 0 and not (row.notes or ''):find('^[0-3]')"
        compute = LABEL | {
            "size": {"type": "integer", "value": "row.notes and #row.notes"},
            "twice": {"type": "numeric", "value": "row.balance * 2"},
        }
        pipeline.sink["shape"] = [{"where": where, "compute": compute}]
        if (sink, identity) == ("file", "DEFAULT"):
            # An update cannot be judged if its row goes before its notes are read.
            pipeline.sink["on_reject"] = "dead_letter"
        with workload.in_background():
            process = pipeline.stream()
            workload.wait_for_more(30)
        process.kill()
        for _ in range(3):
            workload.round(big=False)
            db.sql("UPDATE accounts SET visits = visits + 1 WHERE id % 10 = 0")
        pipeline.catch_up()
        rows = copy.rows("accounts", by_key=True) if sink == "file" else copy.rows("accounts")
        assert_equal_to_source(db, "wanted", rows)
        if sink != "file":
            pipeline.command("verify").wait()


def test_a_changed_filter_mends_a_mirror_and_verify_follows_it(db, t, lanes):
    db.sql("INSERT INTO t SELECT g, g::text FROM generate_series(1, 10) g")
    rule = {"where": "row.id <= 5"}
    replica = lanes.replica(shape=[rule])
    lanes.pipeline.catch_up()
    rule.update(
        where="row.id >= 5", compute={"n": {"type": "bigint", "value": "10 // (row.id - 1)"}}
    )
    db.sql("DELETE FROM t WHERE id = 2")
    lanes.pipeline.catch_up()
    wanted = [(id, 10 // (id - 1)) for id in range(5, 11)]
    assert replica.db.rows("SELECT id, n FROM t ORDER BY id") == wanted
    replica.db.sql("INSERT INTO t VALUES (3, '3', 5); UPDATE t SET n = 0 WHERE id = 5")
    lanes.pipeline.command("verify").wait(3)
    lanes.start()
    lanes.pipeline.command("verify", "--repair").popen.wait(60)
    lanes.wait()
    assert replica.db.rows("SELECT id, n FROM t ORDER BY id") == wanted


def test_rows_that_enter_and_leave_and_transactions_that_vanish(db, t, pipeline):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'in'), (2, 'OUT')")
    pipeline.sink.update(shape=[{"where": "row.v ~= 'OUT'"}], transaction_events=True)
    pipeline.catch_up()
    for statement in [
        "UPDATE t SET v = 'OUT' WHERE id = 1",
        "UPDATE t SET id = 3 WHERE id = 1",
        "DELETE FROM t WHERE id = 3",
        "UPDATE t SET v = 'in' WHERE id = 2; UPDATE t SET v = NULL",
    ]:
        db.sql(statement)
    pipeline.catch_up()
    assert [(event["op"], event["old"], event["new"]) for event in pipeline.events] == [
        ("read", None, {"id": 1, "v": "in"}),
        ("begin", None, None),
        ("delete", {"id": 1, "v": "in"}, None),
        ("commit", None, None),
        ("begin", None, None),
        ("insert", None, {"id": 2, "v": "in"}),
        ("update", {"id": 2, "v": "in"}, {"id": 2, "v": None}),
        ("commit", None, None),
    ]


def test_a_delete_that_cannot_be_judged_is_sent_as_its_key(db, t, pipeline):
    pipeline.sink["shape"] = [{"where": "row.v ~= 'OUT'"}]
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'OUT'); UPDATE t SET id = 2; DELETE FROM t")
    pipeline.catch_up()
    assert pipeline.summary() == [("delete", {"id": 1}), ("delete", {"id": 2})]


def test_an_old_row_that_a_filter_fails_on_is_shown_as_its_key(db, t, pipeline):
    db.sql("ALTER TABLE t ADD n int, REPLICA IDENTITY FULL")
    was = {"was": {"type": "text", "value": "old and old.v"}}
    pipeline.sink.update(shape=[{"where": "row.n > 0", "compute": was}], on_reject="dead_letter")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'SECRET'); UPDATE t SET v = 'a', n = 1")
    pipeline.catch_up()
    assert [(event["op"], event["old"], event["new"]) for event in pipeline.events] == [
        ("update", {"id": 1}, {"id": 1, "v": "a", "n": 1})
    ]


@pytest.mark.parametrize("where", ["#row.big > 0", "op == 'delete' or #row.big > 0"])
def test_an_update_that_cannot_be_judged_is_neither_dropped_nor_shown(db, t, pipeline, where):
    db.sql("""ALTER TABLE t ADD big text, ALTER big SET STORAGE EXTERNAL;
              INSERT INTO t SELECT g, 'a', repeat('x', 9000) FROM generate_series(1, 2) g""")
    pipeline.sink["shape"] = [{"where": where}]
    pipeline.catch_up()
    change = "UPDATE t SET v = 'b' WHERE id = {0}; DELETE FROM t WHERE id = {0}"
    db.sql(change.format(1))
    process = pipeline.start().wait_for_sink_error("the row has gone since")
    db.sql(re.search(r"ALTER [^;]+;", process.status()["sinks"][0]["error"]["fix"])[0])
    db.sql(change.format(2))
    pipeline.command("skip", "--sink", "out").wait()
    db.wait_confirmed()
    assert story(pipeline)[2:] == [("delete", 1), ("update", 2), ("delete", 2)]
    letter = json.loads(pipeline.state_file.with_name("dead-letters-out.jsonl").read_text())
    assert letter["event"]["new"]["v"] == "b"


@pytest.fixture
def big(db, t):
    db.sql("""ALTER TABLE t ADD big text, ALTER big SET STORAGE EXTERNAL;
              INSERT INTO t SELECT g, 'a', repeat('x', 9000) FROM generate_series(1, 6) g""")


@pytest.mark.parametrize(
    "rule",
    [
        {"where": "row.big:find('^x') ~= null"},
        {"where": "row.id > 0", "compute": {"c": {"type": "text", "value": "row.big:sub(1, 1)"}}},
    ],
)
def test_a_log_is_never_judged_by_a_value_that_is_newer_than_the_update(db, pipeline, big, rule):
    pipeline.sink.update(shape=[rule], on_reject="dead_letter")
    pipeline.catch_up()
    touch = "UPDATE t SET v = 'b' WHERE id = {}".format
    replace = "UPDATE t SET big = repeat('y', 9000) WHERE id = {}".format
    for transaction in [
        touch(1),
        f"{touch(2)}; {touch(3)}; {touch(3)}",
        touch(4),
        replace(4),
        f"{touch(5)}; {replace(5)}",
    ]:
        db.sql(transaction)
    pipeline.catch_up()
    updates = [event["new"] for event in pipeline.events if event["op"] == "update"]
    assert [(row["id"], row["big"][0]) for row in updates] == [
        *[(id, "x") for id in (1, 2, 3, 3)],
        *([(4, "y"), (5, "y")] if "compute" in rule else []),
    ]
    letters = pipeline.state_file.with_name("dead-letters-out.jsonl").read_text().splitlines()
    assert [json.loads(letter)["event"]["key"]["id"] for letter in letters] == [4, 5]
    assert all("may have changed since" in letter for letter in letters)


def test_the_fix_for_an_update_that_xmin_cannot_vouch_for_works(db, pipeline, big):
    pipeline.sink["shape"] = [{"where": "#row.big > 0"}]
    process = pipeline.stream()
    change = "BEGIN; SAVEPOINT s; UPDATE t SET v = 'b' WHERE id = {}; COMMIT"
    db.sql(change.format(1))
    process.wait_for_sink_error("may have changed since")
    db.sql(re.search(r"ALTER [^;]+;", process.status()["sinks"][0]["error"]["fix"])[0])
    db.sql(change.format(2))
    for verb in ("skip", "redrive"):
        pipeline.command(verb, "--sink", "out").wait()
        pipeline.command("wait", "--lsn=now").wait()
    assert story(pipeline)[6:] == [("update", 2), ("read", 1)]
    assert pipeline.events[-1]["new"]["v"] == "b"


def test_a_log_is_warned_of_large_inputs_and_one_fix_clears_its_backlog(db, pipeline, big):
    def warnings():
        check = pipeline.command("check")
        check.popen.wait()
        return re.findall(
            r"its expressions read (.+) of .+\n +fix: (.+)", check.out_path.read_text()
        )

    db.sql("ALTER TABLE t ADD code varchar(8), ADD n numeric, ADD token uuid")
    pipeline.sink["shape"] = [{"where": "(row.code or row.n or row.token or #row.big) ~= 0"}]
    [(columns, fix)] = warnings()
    assert columns == "big"
    assert "its expressions read big" in pipeline.catch_up().log
    for value in "bcd":
        db.sql("UPDATE t SET v = %s", value)
    assert 'restart with on_reject = "dead_letter"' in pipeline.start().stop_when_parked()

    db.sql(re.search(r"ALTER [^;]+;", fix)[0])
    assert warnings() == []
    pipeline.sink["on_reject"] = "dead_letter"
    process = pipeline.stream()
    pipeline.command("wait", "--lsn=now").wait()
    pipeline.command("redrive").wait()
    process.wait_for_status(lambda status: status["ready"], "readiness")
    reads = [event["new"] for event in pipeline.events if event["op"] == "read"][6:]
    assert sorted((row["id"], row["v"], len(row["big"])) for row in reads) == [
        (id, "d", 9000) for id in range(1, 7)
    ]


def test_a_large_value_is_not_read_from_a_row_that_has_left_the_filter(db, pipeline, big):
    pipeline.sink["shape"] = [{"where": "row.v ~= 'OUT'"}]
    pipeline.catch_up()
    db.sql("UPDATE t SET v = 'b' WHERE id < 3")
    db.sql("UPDATE t SET v = 'OUT', big = repeat('SECRET', 2000) WHERE id = 1")
    pipeline.catch_up()
    assert story(pipeline)[6:] == [("update", 1), ("update", 2), ("delete", 1)]
    assert pipeline.events[7]["new"]["big"] == "x" * 9000
    assert "SECRET" not in json.dumps(pipeline.events)


def test_an_edited_filter_that_fails_on_a_keyless_row_drops_no_delete(db, pipeline):
    db.sql("""CREATE TABLE k (v text); ALTER TABLE k REPLICA IDENTITY FULL;
              INSERT INTO k VALUES (NULL)""")
    rule = {"where": "row.v ~= 'OUT'"}
    pipeline.source["tables"] = ["k"]
    pipeline.sink["shape"] = [rule]
    pipeline.catch_up()
    rule["where"] = "#row.v < 3"
    db.sql("DELETE FROM k")
    assert "fails on the old row" in pipeline.refusal()
    rule["where"] = "#(row.v or '') < 3"
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["read", "delete"]


def test_a_keyless_row_can_be_corrected_after_an_edit_that_no_filter_sees(db, pipeline):
    db.sql("CREATE TABLE k (v text, secret text); ALTER TABLE k REPLICA IDENTITY FULL")
    rule = {"where": "#row.v < 3"}
    pipeline.source["tables"] = ["k"]
    pipeline.sink.update(shape=[rule], on_reject="dead_letter")
    pipeline.catch_up()
    rule.update(mask={"secret": "null"}, rename={"v": "w"})
    db.sql("INSERT INTO k VALUES (NULL, 's'); UPDATE k SET v = 'ok'")
    pipeline.catch_up()
    assert [(event["op"], event["new"]["w"]) for event in pipeline.events] == [("insert", "ok")]


def test_changed_needs_old_rows_and_its_fix_works(db, t, pipeline):
    db.sql("ALTER TABLE t ADD status text")
    pipeline.sink["shape"] = [
        {"changed": ["status"]},
        {
            "compute": {
                "was": {"type": "text", "value": "op .. ' ' .. tostring(old and old.status)"}
            }
        },
    ]
    db.sql(re.search(r"Fix: (ALTER [^;]+;)", refusal_of_both(pipeline))[1])
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (1); UPDATE t SET v = 'a'; UPDATE t SET status = 'new';
              UPDATE t SET status = 'new', v = 'b'; UPDATE t SET status = NULL; DELETE FROM t""")
    pipeline.catch_up()
    assert [row["was"] for _, row in pipeline.summary()] == [
        "insert nil",
        "update nil",
        "update new",
        "delete nil",
    ]


def test_a_filter_follows_its_table_and_its_column_through_renames(db, t, pipeline):
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "where": "row.v == 'in'"}]
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'in'), (2, 'OUT')")
    db.sql("ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME TO u")
    db.sql("INSERT INTO u VALUES (3, 'in'), (4, 'OUT')")
    pipeline.catch_up()
    assert {id for op, id in story(pipeline) if op == "insert"} == {1, 3}
    assert "OUT" not in json.dumps(pipeline.events)


def test_paths_and_replaced_columns_stay_hidden_through_a_rename(db, t, pipeline):
    db.sql("ALTER TABLE t ADD doc jsonb")
    last = {"v": {"type": "text", "value": "row.v:sub(-1)"}}
    pipeline.sink["shape"] = [{"exclude": ["doc.ssn"], "compute": last}]
    pipeline.catch_up()
    add = """INSERT INTO t VALUES (%s, 'SECRET', '{"ssn": "SECRET", "a": 1}')"""
    db.sql(add, 1)
    db.sql("ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME doc TO paper")
    db.sql(add, 2)
    pipeline.catch_up()
    assert [row for _, row in pipeline.summary()] == [
        {"id": 1, "v": "T", "doc": {"a": 1}},
        {"id": 2, "paper": {"a": 1}, "v": "T"},
    ]


def test_a_filter_does_not_read_a_large_value_that_is_not_sent(db, t, pipeline):
    db.sql("""ALTER TABLE t ADD big text, ALTER big SET STORAGE EXTERNAL;
              INSERT INTO t VALUES (1, 'a', repeat('x', 9000))""")
    pipeline.sink["shape"] = [{"exclude": ["big"], "where": "row.v ~= null"}]
    pipeline.catch_up()
    db.sql("UPDATE t SET v = 'b'")
    db.sql("ALTER TABLE t DROP big")
    pipeline.catch_up()
    assert story(pipeline) == [("read", 1), ("update", 1)]


def test_a_filter_is_refused_where_it_could_delete_another_writers_rows(db, t, lanes):
    db.sql("INSERT INTO t VALUES (1, 'eu'), (2, 'us')")
    replica = lanes.replica(shape=[{"where": "row.v == 'eu'"}])
    replica.db.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (2, 'us')")
    assert "set shared = false" in refusal_of_both(lanes.pipeline)
    assert replica.db.rows("TABLE t") == [(2, "us")]
    replica.sink["shared"] = False
    lanes.pipeline.catch_up()
    assert (1, "eu") in replica.db.rows("TABLE t")


def test_a_failure_is_a_bad_row_that_a_redrive_can_mend(db, t, lanes):
    rule = {"where": "#row.v < 5", "mask": {"v": {"replace": "*"}}}
    files = lanes.files(shape=[rule])
    pipeline = lanes.pipeline
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'SECRET'), (2, NULL), (3, 'SECRET')")
    log = pipeline.refusal()
    assert re.search(r"tidemark.toml:\d+: sinks.files.shape\[0\].where fails on .* id = 2", log)
    assert "v is null" in log
    lanes.sinks["files"]["on_reject"] = "dead_letter"
    pipeline.catch_up()
    rule["where"] = "#(row.v or '') < 5"
    lanes.start()
    pipeline.command("redrive", "--sink", "files").wait()
    lanes.wait()
    assert [event["new"] for event in files.events()] == [
        {"id": 1, "v": "*"},
        {"id": 3, "v": "*"},
        {"id": 2, "v": None},
    ]


def test_computed_columns_reach_a_created_table_and_a_schema(db, t, lanes):
    values = {
        "boolean": "row.id == 1",
        "integer": "row.id",
        "bigint": "math.maxinteger",
        "numeric": "decimal '1.50'",
        "double precision": "1234567890123456.0",
        "json": "{ b = { 1, 2.5 }, a = row.v }",
        "uuid": "('0'):rep(8) .. '-0000-0000-0000-00000000000' .. row.id",
        "date": "'2026-01-31'",
        "timestamp": "'2026-01-31 09:30:00.5'",
        "timestamptz": "'2026-01-31 09:30:00+00'",
    }
    shape = [{"compute": {name: {"type": name, "value": code} for name, code in values.items()}}]
    db.sql("INSERT INTO t VALUES (1, 'a')")
    replica = lanes.replica(shape=shape)
    files = lanes.files(shape=shape, format="row", encoding="json_with_schema")
    lanes.pipeline.catch_up()
    for name in values:
        assert replica.db.value(f"""SELECT pg_typeof("{name}") = '{name}'::regtype FROM t""")
    assert replica.db.value('SELECT "json"::text FROM t') == '{"a":"a","b":[1,2.5]}'
    lanes.pipeline.command("verify", "--sink", "replica").wait()
    fields = {field["field"]: field for field in files.events()[0]["value"]["schema"]["fields"]}
    assert (fields["bigint"]["type"], fields["date"]["name"]) == ("int64", "io.debezium.time.Date")


def test_paths_hide_inside_json_in_a_mirror_that_still_verifies(db, t, lanes):
    db.sql("""ALTER TABLE t ADD doc jsonb DEFAULT '{"ssn": "SECRET"}', REPLICA IDENTITY FULL""")
    document = {"a": 1, "ssn": "SECRET", "cards": [{"no": "SECRET", "kind": "visa"}]}
    db.sql("INSERT INTO t VALUES (1, 'a', %s)", json.dumps(document))
    shape = [
        {
            "exclude": ["doc.ssn"],
            "mask": {"doc.cards[*].no": {"constant": "****"}},
            "compute": {"seen": {"type": "json", "value": "row.doc"}},
        }
    ]
    replica = lanes.replica(shape=shape)
    files = lanes.files(shape=shape, format="debezium", encoding="json_with_schema")
    lanes.pipeline.catch_up()
    db.sql("UPDATE t SET v = 'b'")
    lanes.pipeline.catch_up()
    shown = {"a": 1, "cards": [{"no": "****", "kind": "visa"}]}
    assert replica.db.rows("SELECT doc, seen FROM t") == [(shown, shown)]
    assert len(files.events()) == 2
    assert "SECRET" not in json.dumps(files.events())
    lanes.pipeline.command("verify", "--sink", "replica").wait()


def test_paths_reach_into_json_that_was_encoded_twice(db, t, pipeline):
    db.sql("ALTER TABLE t ADD doc jsonb")
    pipeline.sink["shape"] = [{"exclude": ["doc.ssn"], "mask": {"doc.card.no": "null"}}]
    text = json.dumps
    cases = [
        (text({"ssn": "SECRET", "a": 1}), '{"a": 1}'),
        (text(text([{"ssn": "SECRET"}])), text("[{}]")),
        ({"card": text({"no": "SECRET"})}, {"card": '{"no": null}'}),
        ('{"ssn": "SECRET", "cut sho', None),
        ('{"ssn" : "SECRET", "x', None),
        ('\ufeff{"ssn": "SECRET", "a": 1}', '\ufeff{"a": 1}'),
        (' { "a" : [ 1 ] } ',) * 2,
        ({"card": "[none] yet", "note": '{"no": 1}'},) * 2,
    ]
    for id, (stored, _) in enumerate(cases):
        db.sql("INSERT INTO t (id, doc) VALUES (%s, %s)", id, text(stored))
    pipeline.catch_up()
    assert [row["doc"] for _, row in pipeline.summary()] == [shown for _, shown in cases]


def test_half_a_surrogate_pair_beside_a_hidden_member_stays(db, t, pipeline):
    db.sql("INSERT INTO t VALUES (1, %s)", json.dumps('{"ssn":"SECRET","a":"\ud800\ufffd"}'))
    pipeline.sink["shape"] = [{"exclude": ["v.ssn"]}]
    pipeline.catch_up()
    assert json.loads(pipeline.events[0]["new"]["v"]) == '{"a":"\ud800\ufffd"}'


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"where": "row.vv == 1"}, r"tidemark.toml:\d+: .* reads vv, which public.t lacks"),
        ({"where": "row.v == 'a'", "exclude": ["v"]}, "which the shape excludes"),
        ({"compute": {"id": {"type": "text", "value": "1"}}}, "would replace a column of the key"),
        ({"changed": ["vv"]}, "which none of its tables has"),
        ({"exclude": ["id.a"]}, "is in the key|not JSON"),
        ({"exclude": ["vv.a"]}, "which none of its tables has"),
    ],
)
def test_rules_that_do_not_fit_the_tables_are_refused(t, pipeline, rule, complaint):
    pipeline.sink["shape"] = [rule]
    assert re.search(complaint, pipeline.refusal(2))


MOVES_ACROSS_THE_FILTER = {
    "rewrite": ["ALTER a TYPE bigint USING b"],
    "replacement": ["DROP a", "RENAME b TO a"],
}


@pytest.mark.parametrize("migration", MOVES_ACROSS_THE_FILTER)
def test_copies_follow_a_migration_that_moves_rows_across_the_filter(
    db, pipeline, lanes, migration
):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, a int, b int);
              ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1, 100), (2, 100, 1)""")
    shape = [{"where": "(row.a or 0) > 10"}]
    log, replica = lanes.files(shape=shape), lanes.replica(shape=shape)
    pipeline.catch_up()
    for step in MOVES_ACROSS_THE_FILTER[migration]:
        db.sql(f"ALTER TABLE t {step}")
    db.sql("INSERT INTO t (id, a) VALUES (3, 100)")
    pipeline.catch_up()
    wanted = sorted(id for (id,) in db.rows("SELECT id FROM t WHERE a > 10"))
    for rows in (replay(log.events(), by_key=True)["t"], replica.rows("t")):
        assert sorted(row["id"] for row in rows) == wanted


# Each with the name that it leaves column a with.
TAKES_THE_NAME = {
    "swap": (["RENAME a TO c", "RENAME b TO a", "RENAME c TO b"], "b"),
    "reuse": (["RENAME a TO c", "ADD a int"], "c"),
}


@pytest.mark.parametrize(
    ("migration", "is_running", "remedy"),
    [
        ("swap", True, "drop"),
        ("swap", False, "edit"),
        ("swap", False, "rebind"),
        ("reuse", True, "edit"),
        ("reuse", False, "drop"),
    ],
)
def test_a_filter_does_not_read_a_column_that_takes_its_name(
    db, pipeline, lanes, migration, is_running, remedy
):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, a int, b int);
              ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1, 100), (2, 100, 1)""")
    shape = [{"where": "(row.a or 0) < 10"}]
    log, replica = lanes.files(shape=shape), lanes.replica(shape=shape)
    process = lanes.start() if is_running else pipeline.catch_up()
    steps, old = TAKES_THE_NAME[migration]
    db.sql(";".join(f"ALTER TABLE t {step}" for step in steps))
    db.sql(f"INSERT INTO t (id, {old}, a) VALUES (3, 100, 1), (4, 1, 100)")
    if is_running:
        lanes.wait_for("replica", lane="parked")
        fix = lanes.wait_for("files", lane="parked")["error"]["fix"]
    else:
        fix = pipeline.refusal()
    assert [event["key"]["id"] for event in log.events()] == [1]
    assert [row["id"] for row in replica.rows("t")] == [1]

    if remedy == "edit":
        name = re.search(r"write (\w+) for a in", fix)[1]
        shape[0]["where"] = shape[0]["where"].replace("row.a", f"row.{name}")
    elif remedy == "rebind":
        rule = re.search(r"add the shape rule (\{.*?\} \})", fix)[1]
        shape.append(tomllib.loads(f"rule = {rule}")["rule"])
    else:
        db.sql(f"ALTER TABLE t DROP {old}")
    if is_running and remedy == "drop":
        lanes.wait_for("files", lane="following")
    if is_running:
        process.kill()
    pipeline.catch_up()
    inserted = [event["key"]["id"] for event in log.events() if event["op"] == "insert"]
    assert inserted == ([3] if remedy == "rebind" else [4])
    meant = old if remedy == "edit" else "a"
    wanted = sorted(id for (id,) in db.rows(f"SELECT id FROM t WHERE coalesce({meant}, 0) < 10"))
    for rows in (replay(log.events(), by_key=True)["t"], replica.rows("t")):
        assert sorted(row["id"] for row in rows) == wanted


def test_nor_does_it_if_the_table_is_renamed_too(db, pipeline):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, region text);
              INSERT INTO t VALUES (1, 'eu'), (2, 'us')""")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"where": "row.region == 'eu'"}]
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (5, 'eu'); ALTER TABLE t RENAME region TO old;
              ALTER TABLE t ADD region text; ALTER TABLE t RENAME TO u;
              INSERT INTO u VALUES (3, 'eu', 'us'), (4, 'us', 'eu')""")
    assert "another column has taken that name" in pipeline.refusal()
    assert [event["key"]["id"] for event in pipeline.events] == [1]
    db.sql("ALTER TABLE u DROP old")
    pipeline.catch_up()
    assert [row["id"] for row in replay(pipeline.events, by_key=True)["u"]] == [4]
    db.sql("ALTER TABLE u RENAME TO t")
    pipeline.catch_up()
    assert [row["id"] for row in replay(pipeline.events, by_key=True)["t"]] == [4]


def test_a_key_may_keep_to_its_column_in_a_renamed_table(db, pipeline):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL);
              ALTER TABLE t REPLICA IDENTITY FULL""")
    pipeline.source["tables"] = ["*"]
    rule = {"tables": ["t"], "key": ["code"]}
    pipeline.sink["shape"] = [rule]
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1, 'a')")
    db.sql("""ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME code TO old;
              ALTER TABLE u ADD code text; INSERT INTO u VALUES (2, 'b', 'x')""")
    assert "write old for code" in pipeline.refusal()
    rule["key"] = ["old"]
    pipeline.catch_up()
    inserts = [event["key"] for event in pipeline.events if event["op"] == "insert"]
    assert inserts == [{"code": "a"}, {"old": "b"}]


def test_a_change_that_lacks_a_filters_column_is_not_judged_by_null(db, t, pipeline, lanes):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'in')")
    shape = [{"where": "row.v ~= 'OUT'"}]
    log, replica = lanes.files(shape=shape), lanes.replica(shape=shape)
    process = lanes.start()
    db.sql("""ALTER TABLE t DROP v; INSERT INTO t VALUES (2);
              ALTER TABLE t ADD v text DEFAULT 'OUT'; INSERT INTO t VALUES (3, 'in')""")
    assert "because of a migration" in lanes.wait_for("files", lane="parked")["error"]["cause"]
    process.kill()
    lanes.sinks["files"]["on_reject"] = "dead_letter"
    pipeline.catch_up()
    assert 2 not in [event["new"]["id"] for event in log.events() if event["new"]]
    for rows in (replay(log.events(), by_key=True)["t"], replica.rows("t")):
        assert [row["id"] for row in rows] == [3]


def test_a_new_column_does_not_empty_a_filtered_log(db, t, pipeline):
    db.sql("INSERT INTO t VALUES (1, 'in')")
    pipeline.sink["shape"] = [{"where": "row.v == 'in'"}]
    pipeline.catch_up()
    db.sql("ALTER TABLE t ADD n int DEFAULT 7")
    pipeline.catch_up()
    assert story(pipeline) == [("read", 1), ("read", 1)]


def test_changed_still_watches_a_column_whose_name_another_has_taken(db, t, pipeline):
    db.sql("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a')")
    pipeline.sink["shape"] = [{"changed": ["v"]}]
    pipeline.catch_up()
    db.sql("ALTER TABLE t RENAME v TO w; ALTER TABLE t ADD v text")
    db.sql("UPDATE t SET w = 'b'; UPDATE t SET v = 'c'; UPDATE t SET v = 'c'")
    pipeline.catch_up()
    assert story(pipeline) == [("read", 1), ("update", 1), ("update", 1)]
