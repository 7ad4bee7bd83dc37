"""What the Feldera sink accepts, refuses and reports, and how it spells values."""

import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from harness.waiting import free_port
from support.feldera import setting_in

EXAMPLE = Path(__file__).parents[2] / "examples/feldera"
KEY = "id INTEGER NOT NULL PRIMARY KEY"


@pytest.mark.parametrize(
    ("source", "target", "explanation"),
    [
        ("v text", "CREATE TABLE other (id INTEGER)", "has no table t for public.t"),
        ("v text", "CREATE TABLE t (id INTEGER, v VARCHAR)", "has no PRIMARY KEY"),
        ("v text", f"CREATE TABLE t ({KEY}, w VARCHAR NOT NULL)", "t.w has no source"),
        ("v text", f'CREATE TABLE t ({KEY}, "V" VARCHAR NOT NULL)', 't."V" has no source'),
        ("v numeric(10,3)", f"CREATE TABLE t ({KEY}, v DECIMAL(12,2))", "as DECIMAL(10, 3)"),
        ("v numeric(10,2)", f"CREATE TABLE t ({KEY}, v DOUBLE)", "would lose digits"),
        ("v bigint", f"CREATE TABLE t ({KEY}, v INTEGER)", "declare it as BIGINT"),
        ("v float8[]", f"CREATE TABLE t ({KEY}, v REAL ARRAY)", "declare it as DOUBLE ARRAY"),
        ("v text", f"CREATE TABLE t ({KEY}, v DATE)", "cannot hold public.t.v"),
        ('v text, "V" text', f"CREATE TABLE t ({KEY}, v VARCHAR)", "two columns"),
        ("v text", "CREATE TABLE t (id INTEGER, v VARCHAR NOT NULL PRIMARY KEY)", "IDENTITY FULL"),
    ],
)
def test_a_table_that_would_go_wrong_is_refused_first(
    db, pipeline, feldera, source, target, explanation
):
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, {source})")
    feldera.deploy(target + ";")
    assert explanation in pipeline.refusal()
    assert db.leftovers() == []


def test_two_sources_for_one_table_are_refused_until_one_is_renamed(db, pipeline, feldera, t):
    db.sql("CREATE SCHEMA s; CREATE TABLE s.t (LIKE t INCLUDING ALL); INSERT INTO s.t VALUES (1)")
    pipeline.source["tables"] = ["t", "s.t"]
    assert "duplicate destination" in pipeline.command("feldera-sql").wait(2).log
    pipeline.sink["rename"] = {"s.t": "other"}
    feldera.deploy()
    pipeline.sink["rename"] = {}
    assert "would both feed Feldera table t" in pipeline.refusal(2)
    pipeline.sink["rename"] = {"s.t": "other"}
    pipeline.catch_up()
    assert (feldera.rows("t"), feldera.rows("other")) == ([], [{"id": 1, "v": None}])


def test_a_deferrable_key_is_refused(db, pipeline, feldera):
    db.sql("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL")
    feldera.deploy(f"CREATE TABLE t ({KEY});")
    assert "NOT DEFERRABLE" in pipeline.refusal()


def test_names_match_by_felderas_case_rules_and_stay_text(db, pipeline, feldera):
    odd = '"a/b ?&% ""c"'
    db.sql(f"""CREATE TABLE "Users" ("Id" int PRIMARY KEY, "Name" text);
               CREATE TABLE t ({odd} int PRIMARY KEY);
               INSERT INTO "Users" VALUES (1, 'a'); INSERT INTO t VALUES (2)""")
    pipeline.source["tables"] = ['"Users"', "t"]
    pipeline.sink["rename"] = {"t": '"Or/ders ?#"'}
    feldera.deploy(f"""CREATE TABLE USERS (ID INTEGER NOT NULL PRIMARY KEY, "Name" VARCHAR);
                       CREATE TABLE "Or/ders ?#" ({odd} INTEGER NOT NULL PRIMARY KEY);""")
    pipeline.catch_up()
    db.sql("TRUNCATE t; INSERT INTO t VALUES (3)")
    pipeline.catch_up()
    assert feldera.rows("users") == [{"id": 1, "Name": "a"}]
    assert feldera.rows("Or/ders ?#") == [{'a/b ?&% "c': 3}]


def test_columns_on_one_side_only_are_reported_at_start_and_when_the_shape_changes(
    db, pipeline, feldera, t
):
    feldera.deploy(f"CREATE TABLE t ({KEY}, later BIGINT, filled INTEGER NOT NULL DEFAULT 5);")
    process = pipeline.stream()
    assert "lacks these columns of public.t, which are left out: v" in process.log
    assert "t.later has no source" in process.log

    db.sql("ALTER TABLE t ADD later int, ADD extra text; INSERT INTO t VALUES (1, 'v', 7, 'x')")
    process.wait_for_trouble("left out: v, extra")
    db.wait_confirmed()
    assert feldera.rows("t") == [{"id": 1, "later": 7, "filled": 5}]

    db.sql("ALTER TABLE t ALTER later TYPE numeric(30, 2); INSERT INTO t VALUES (2)")
    assert "would lose digits of public.t.later" in process.stop_when_parked()


# The source's type, the value, the type that feldera-sql gives, and what a query then prints.
VALUES = [
    ("bool", "true", "BOOLEAN", True),
    ("int2", "-32768", "SMALLINT", -32768),
    ("int8", "9223372036854775807", "BIGINT", 9223372036854775807),
    ("float4", "0.1", "REAL", Decimal("0.1")),
    ("float8", "0.30000000000000004", "DOUBLE", Decimal("0.30000000000000004")),
    (
        "numeric(38,20)",
        "9007199254740993.00000000000000000001",
        "DECIMAL(38, 20)",
        Decimal("9007199254740993.00000000000000000001"),
    ),
    ("numeric(3,-2)", "12300", "DECIMAL(5, 0)", 12300),
    ("numeric", "1e-50", "VARCHAR", "0." + "0" * 49 + "1"),
    ("text", 'a"\\\n\té😀', "VARCHAR", 'a"\\\n\té😀'),
    (
        "uuid",
        "00000000-0000-0000-0000-00000000000a",
        "UUID",
        "00000000-0000-0000-0000-00000000000a",
    ),
    ("bytea", r"\x00ff10", "VARBINARY", "00ff10"),
    ("date", "0001-01-01", "DATE", "0001-01-01"),
    ("time", "23:59:59.999999", "TIME", "23:59:59.999999"),
    ("timestamp", "2026-01-02 03:04:05.123456", "TIMESTAMP", "2026-01-02T03:04:05.123456"),
    ("timestamptz", "2026-01-02 03:04:05+05:30", "TIMESTAMP", "2026-01-01T21:34:05"),
    ("interval", "1 day", "VARCHAR", "P1D"),
    ("jsonb", '{"k": 9007199254740993}', "VARIANT", '{"k":9007199254740993}'),
    ("int4[]", "{1,NULL}", "INTEGER ARRAY", [1, None]),
    ("bytea[]", r'{"\\x01",""}', "VARBINARY ARRAY", ["01", ""]),
]


def test_every_type_arrives_exact_and_can_be_a_key_that_is_retracted(db, pipeline, feldera):
    columns = ", ".join(f"c{i} {value[0]}" for i, value in enumerate(VALUES))
    # A VARIANT or an array cannot be in Feldera's key.
    keys = [i for i, value in enumerate(VALUES) if not value[2].endswith(("VARIANT", "ARRAY"))]
    key = ", ".join(f"c{i}" for i in keys)
    db.sql(f"CREATE TABLE t ({columns}, PRIMARY KEY ({key}))")
    insert = (f"INSERT INTO t VALUES ({', '.join(['%s'] * len(VALUES))})", *(v[1] for v in VALUES))
    db.sql(*insert)
    sql = feldera.generated_sql()
    lines = [f'"c{i}" {v[2]}{" NOT NULL" * (i in keys)},' for i, v in enumerate(VALUES)]
    assert [line for line in lines if line not in sql] == []
    assert db.leftovers() == []
    feldera.deploy(sql)

    expected = [{f"c{i}": value[3] for i, value in enumerate(VALUES)}]
    for change, rows in [
        (["SELECT"], expected),
        (["TRUNCATE t"], []),
        (insert, expected),
        (["DELETE FROM t"], []),
    ]:
        db.sql(*change)
        pipeline.catch_up()
        assert feldera.query("SELECT * FROM t") == rows


def test_values_are_spelled_for_the_target_type_not_the_sources(db, pipeline, feldera):
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a int, b jsonb, c timestamptz,"
        " d int[], e numeric, f text)"
    )
    db.sql("""INSERT INTO t VALUES (1, 2, '[3]', '2026-01-02 00:00Z', '{{4},{5}}', 6.5000, '7')""")
    feldera.deploy("""CREATE TABLE t (id DECIMAL(10, 0) NOT NULL PRIMARY KEY, a VARCHAR, b VARCHAR,
                      c TIMESTAMP WITH TIME ZONE, d BIGINT ARRAY ARRAY,
                      e DECIMAL(2, 1), f VARIANT);""")
    assert "declares no precision" in pipeline.catch_up().log
    assert list(feldera.rows("t")[0].values()) == [
        "1",
        "2",
        "[3]",
        "2026-01-02T00:00:00.000000Z",
        [[4], [5]],
        "6.5",
        "7",
    ]


@pytest.mark.parametrize(
    ("source", "target", "value", "problem"),
    [
        ("float8", "DOUBLE", "'NaN'", "is NaN or infinite"),
        ("numeric(4,2)", "DECIMAL(4, 2)", "'NaN'", "is NaN or infinite"),
        ("timestamptz", "TIMESTAMP", "'-infinity'", "is NaN or infinite"),
        ("numeric", "DECIMAL(4, 2)", "1.234", "has more digits than DECIMAL(4, 2)"),
        ("numeric", "DECIMAL(4, 2)", "123", "has more digits than DECIMAL(4, 2)"),
        ("date", "DATE", "'10000-01-01'", "is outside the years"),
        ("time", "TIME", "'24:00'", "is 24:00:00"),
        ("int", "INTEGER NOT NULL", "NULL", "holds a NULL"),
        ("int", "INTEGER UNSIGNED", "-1", "is negative"),
        ("int[]", "INTEGER ARRAY", "'{{1}}'", "has another number of dimensions"),
    ],
)
def test_a_value_that_feldera_cannot_hold_stops_with_table_column_and_key(
    db, pipeline, feldera, source, target, value, problem
):
    db.sql(f"CREATE TABLE t (id int PRIMARY KEY, v {source})")
    feldera.deploy(f"CREATE TABLE t ({KEY}, v {target});")
    pipeline.catch_up()
    db.sql(f"INSERT INTO t VALUES (7, {value})")
    for _ in range(2):
        assert (
            f"t.v cannot take a value of public.t, at key (id = 7): it {problem}"
            in pipeline.refusal()
        )
    assert feldera.rows("t") == []


def test_nonfinite_values_can_become_null(db, pipeline, feldera):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, a float8[], b date, c text)")
    db.sql("INSERT INTO t VALUES (1, '{1,-Infinity}', 'infinity', 'NaN')")
    feldera.deploy()
    pipeline.sink["nonfinite"] = setting_in(pipeline.refusal(), "nonfinite")
    pipeline.catch_up()
    assert feldera.rows("t") == [{"id": 1, "a": [1, None], "b": None, "c": "NaN"}]


def test_feldera_sql_follows_the_column_list(db, pipeline, feldera, t):
    pipeline.source["columns"] = {"t": ["id"]}
    assert (
        feldera.generated_sql()
        == 'CREATE TABLE "t" (\n    "id" INTEGER NOT NULL,\n    PRIMARY KEY ("id")\n);\n'
    )


def test_the_example_runs(db, pipeline, feldera):
    db.sql((EXAMPLE / "shop.sql").read_text())
    program = (EXAMPLE / "program.sql").read_text()
    env = {
        "DATABASE_URL": db.url,
        "FELDERA_PIPELINE": pipeline.sink["url"].removeprefix("feldera+"),
    }
    config = ["-c", shutil.copy(EXAMPLE / "tidemark.toml", pipeline.directory)]
    assert pipeline.spawn("feldera-sql", *config, env=env).wait().out_path.read_text() in program
    feldera.deploy(program)
    pipeline.spawn("run", *config, "--until", "now", env=env).wait()
    for table in ("customers", "orders"):
        feldera.assert_equal(table)


@pytest.mark.parametrize(
    ("settings", "explanation"),
    [
        ({"url": "feldera+http://127.0.0.1:1"}, "HOST:PORT/PIPELINE"),
        ({"url": "feldera+ftp://127.0.0.1:1/p"}, "HOST:PORT/PIPELINE"),
        ({"url": "feldera+http://a:hunter2@127.0.0.1:1/p"}, "token"),
        ({"token": "hunter2\r\nX-Other: 1"}, "control character"),
        ({"token": "hunter2", "password_command": "true"}, "remove one"),
        ({"nonfinite": "zero"}, '"stop" or "null"'),
    ],
)
def test_bad_settings_are_explained(pipeline, settings, explanation):
    pipeline.sink.update({"url": f"feldera+http://127.0.0.1:{free_port()}/p"} | settings)
    log = pipeline.refusal(2)
    assert explanation in log
    assert "hunter2" not in log
