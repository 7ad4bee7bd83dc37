"""Columns, operations and keys, for each sink and table."""

import hashlib
import hmac
import re

import pytest

from support.pipeline import read_log

pytestmark = pytest.mark.usefixtures("t")


@pytest.fixture
def people(db, pipeline):
    db.sql("""ALTER TABLE t ADD ssn text DEFAULT 'SECRET1', ADD email text DEFAULT 'SECRET2',
                ADD phone text DEFAULT 'SECRET3', ADD card text DEFAULT 'SECRET4',
                REPLICA IDENTITY FULL;
              INSERT INTO t VALUES (1, 'a')""")


@pytest.mark.parametrize("name", ["json", "debezium"])
def test_hidden_values_appear_nowhere(db, pipeline, people, name):
    mask = {"email": {"hash": "key"}, "phone": "null", "card": {"constant": "****"}}
    pipeline.sink.update(
        format=name,
        shape=[{"tables": ["t"], "exclude": ["ssn"], "mask": mask, "rename": {"v": "Name"}}],
    )
    if name == "debezium":
        pipeline.sink["encoding"] = "json_with_schema"
    pipeline.config["sinks"]["plain"] = {"url": "file:plain"}
    logs = pipeline.catch_up().log
    db.sql("UPDATE t SET v = 'b'; DELETE FROM t")
    logs += pipeline.start("--until", "now", "--log-level", "debug").wait().log
    assert (
        "SECRET" not in read_log(pipeline.log_dir).decode() + logs + pipeline.state_file.read_text()
    )
    assert b"SECRET1" in read_log(pipeline.directory / "plain")
    update = pipeline.events[1]
    hashed = hmac.new(b"key", b"SECRET2", hashlib.sha256).hexdigest()
    old = update["old"] if name == "json" else update["payload"]["before"]
    assert old == {"id": 1, "Name": "a", "email": hashed, "phone": None, "card": "****"}


def test_chosen_columns_operations_and_key(db, pipeline, people):
    pipeline.sink["shape"] = [
        {"include": ["v", "email"], "key": ["email"], "operations": ["update", "delete"]}
    ]
    pipeline.catch_up()
    db.sql(
        "INSERT INTO t VALUES (2, 'b', '', 'x'); UPDATE t SET email = 'y' WHERE id = 2; TRUNCATE t"
    )
    pipeline.catch_up()
    [event] = pipeline.events
    assert (event["key"], event["old"], event["new"]) == (
        {"email": "y"},
        {"v": "b", "email": "x"},
        {"v": "b", "email": "y"},
    )


def test_an_excluded_key_column_can_stay_in_the_key(db, pipeline, people):
    pipeline.sink["shape"] = [{"include": ["v"], "exclude_keeps_key": True}]
    pipeline.catch_up()
    assert [(event["key"], event["new"]) for event in pipeline.events] == [({"id": 1}, {"v": "a"})]


def test_a_value_that_is_read_again_is_masked_too(db, pipeline):
    db.sql(
        "ALTER TABLE t ALTER v SET STORAGE EXTERNAL; "
        "INSERT INTO t VALUES (1, repeat('SECRET', 1000))"
    )
    pipeline.sink.update(toast="read", shape=[{"mask": {"v": {"hash": "key"}}}])
    pipeline.catch_up()
    db.sql("UPDATE t SET id = 2")
    pipeline.catch_up()
    loaded, moved = pipeline.events
    assert moved["new"] == loaded["new"] | {"id": 2}


@pytest.mark.parametrize(
    ("rule", "code", "complaint"),
    [
        ({"exclude": ["vv"]}, 2, "which none of its tables has"),
        ({"tables": ["u"], "exclude": ["v"]}, 2, "does not get"),
        ({"exclude": ["id"]}, 2, "is in the key"),
        ({"mask": {"id": "null"}}, 2, "is in the key"),
        ({"rename": {"v": "id"}}, 2, "two columns named id"),
        ({"mask": {"v": "stars"}}, 2, "is not a mask"),
        ({"exclude": ["v.a"], "rare": ["v.b"]}, 2, "is no path of this rule"),
        ({"key": ["v"]}, 1, "REPLICA IDENTITY FULL"),
    ],
)
def test_rules_that_cannot_work_are_refused(pipeline, rule, code, complaint):
    pipeline.sink["shape"] = [rule]
    assert complaint in pipeline.refusal(code)


def test_check_warns_of_a_misspelt_path_and_its_fix_works(db, pipeline):
    db.sql("""ALTER TABLE t ADD doc jsonb, ADD unused jsonb;
              INSERT INTO t (id, doc) VALUES (1, '{"email": "SECRET", "cardNumber": "SECRET"}')""")
    paths = ["doc.card_number", "unused.a", "doc.emial"]
    pipeline.sink["shape"] = [{"exclude": paths}]
    report = pipeline.command("check").wait().out_path.read_text()
    assert "SECRET" not in report
    advice = re.search(r"correct doc\.emial \(the rows have (\w+)\)\n", report)
    assert advice, report
    paths[-1] = f"doc.{advice[1]}"
    assert "hides nothing" not in pipeline.command("check").wait().out_path.read_text()
    pipeline.catch_up()
    assert [event["new"]["doc"] for event in pipeline.events] == [{}]


def test_run_warns_of_a_path_that_matches_nothing_until_it_is_corrected(db, pipeline):
    db.sql("""ALTER TABLE t ADD doc jsonb;
              INSERT INTO t (id, doc) VALUES (1, '{"email": "SECRET"}')""")
    advice = "correct doc.contact"

    def warns(status):
        return any(advice in warning for warning in status["warnings"])

    pipeline.sink["shape"] = [{"exclude": ["doc.contact"]}]
    process = pipeline.stream().wait_for_status(warns, "the warning")
    assert process.log.count(advice) == 1
    assert "SECRET" not in process.log

    pipeline.sink["shape"] = [{"exclude": ["doc.email"]}]
    pipeline.command("reload").wait()
    process.wait_for_status(lambda status: not warns(status), "the warning to go")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_misspelt_path_parks_the_sink_before_the_value_leaves(db, pipeline, is_streamed):
    db.sql("ALTER TABLE t ADD doc jsonb")
    pipeline.sink["shape"] = [{"exclude": ["doc.emial"]}]
    if is_streamed:
        pipeline.catch_up()
    db.sql("""INSERT INTO t (id, doc) VALUES (1, '{"email": "SECRET"}')""")
    log = pipeline.refusal()
    assert "doc.emial has never matched and may be misspelt" in log
    assert "SECRET" not in log
    pipeline.sink["shape"] = [{"exclude": ["doc.email"]}]
    pipeline.catch_up()
    assert pipeline.events[-1]["new"]["doc"] == {}
    assert b"SECRET" not in read_log(pipeline.log_dir)


def test_the_fix_for_a_member_that_is_only_rare_works(db, pipeline):
    db.sql("""ALTER TABLE t ADD doc jsonb; INSERT INTO t (id, doc) VALUES (1, '{"sn": 1}')""")
    pipeline.sink["shape"] = [{"exclude": ["doc.ssn"]}]
    pipeline.sink["shape"][0]["rare"] = [re.search(r'rare = \["(.+?)"\]', pipeline.refusal())[1]]
    assert "hides nothing" not in pipeline.command("check").wait().out_path.read_text()
    pipeline.catch_up()
    db.sql("""INSERT INTO t (id, doc) VALUES (2, '{"ssn": "SECRET"}')""")
    pipeline.catch_up()
    assert [row["doc"] for _, row in pipeline.summary() if row] == [{"sn": 1}, {}]


@pytest.mark.parametrize("seen_in", ["an earlier run", "the table"])
def test_a_near_name_is_sent_once_the_path_has_matched(db, pipeline, seen_in):
    db.sql("""ALTER TABLE t ADD doc jsonb; INSERT INTO t (id, doc) VALUES (1, '{"ssn": 1}')""")
    pipeline.sink["shape"] = [{"exclude": ["doc.ssn"]}]
    if seen_in == "the table":
        pipeline.source["snapshot"] = "never"
    pipeline.catch_up()
    if seen_in == "an earlier run":
        db.sql("DELETE FROM t")
    db.sql("""INSERT INTO t (id, doc) VALUES (2, '{"sn": 2}')""")
    pipeline.catch_up()
    assert pipeline.events[-1]["new"]["doc"] == {"sn": 2}


def test_a_name_that_another_path_hides_is_no_misspelling(db, pipeline):
    db.sql("""ALTER TABLE t ADD doc jsonb; INSERT INTO t (id, doc) VALUES (1, '{"line1": 1}')""")
    pipeline.sink["shape"] = [{"exclude": ["doc.line1", "doc.line2"]}]
    pipeline.catch_up()
    assert pipeline.events[-1]["new"]["doc"] == {}


def test_partitions_under_their_own_names_keep_their_roots_rules(db, pipeline):
    for name in ("orders", "vault"):
        db.sql(f"""CREATE TABLE {name} (id int PRIMARY KEY, ssn text) PARTITION BY RANGE (id);
                   CREATE TABLE {name}_1 PARTITION OF {name} FOR VALUES FROM (0) TO (10);
                   INSERT INTO {name} VALUES (1, 'SECRET')""")
    pipeline.source.update(tables=["*"], exclude_tables=["vault"], partition_names="published")
    pipeline.sink["shape"] = [{"exclude": [r"/public\.orders\.ssn/"]}]
    pipeline.catch_up()
    db.sql("INSERT INTO orders VALUES (2, 'SECRET')")
    pipeline.catch_up()
    assert [(event["table"], event["new"]) for event in pipeline.events] == [
        ("orders_1", {"id": n}) for n in (1, 2)
    ]


def test_a_new_partition_under_its_own_name_is_picked_up(db, pipeline):
    db.sql("""CREATE TABLE orders (id int PRIMARY KEY) PARTITION BY RANGE (id);
              CREATE TABLE orders_1 PARTITION OF orders FOR VALUES FROM (0) TO (10);
              CREATE PUBLICATION everything FOR ALL TABLES""")
    pipeline.source.update(
        tables=["orders"],
        publication="everything",
        partition_names="published",
        snapshot="with_new_slot",
    )
    pipeline.stream()
    db.sql("CREATE TABLE orders_2 PARTITION OF orders DEFAULT; INSERT INTO orders VALUES (11)")
    db.wait_confirmed()
    assert [event["table"] for event in pipeline.events] == ["orders_2"]
