"""Each type's values, which a load and the stream must spell alike and exactly."""

import base64
import random
from decimal import Decimal

import pytest

from binlog.sinks import SINKS
from harness.mysql import FLAVORS
from support.pipeline import read_log


def b64(data):
    return base64.b64encode(data).decode()


POINT = "0101000000" + "000000000000f03f" + "0000000000000040"
# By declaration: SQL literals, and what an event has for them.
ANY_SERVERS = {
    "year": {"2020": 2020, "0": 0, "2155": 2155},
    "tinyint": {"-128": -128, "127": 127},
    "tinyint unsigned": {"255": 255},
    "boolean": {"true": 1, "7": 7},
    "smallint": {"-32768": -32768},
    "mediumint": {"-8388608": -8388608, "-1": -1},
    "mediumint unsigned": {"16777215": 16777215},
    "int": {"-1": -1, "-2147483648": -(2**31)},
    "int unsigned": {"4294967295": 2**32 - 1},
    "int(6) zerofill": {"42": 42, "0": 0},
    "bigint": {"-9223372036854775808": -(2**63)},
    "bigint unsigned": {"18446744073709551615": 2**64 - 1, "1": 1},
    "decimal(12, 3)": {"-1.5": "-1.500", "0": "0.000", "999999999.999": "999999999.999"},
    "decimal(65, 30)": {f"-{'9' * 35}.{'0' * 29}1": f"-{'9' * 35}.{'0' * 29}1"},
    "decimal(9, 0)": {"-100000000": "-100000000"},
    "decimal(4, 4)": {"-0.0001": "-0.0001"},
    "float": {"16777216": Decimal("1.6777216e7"), "1.2345678": Decimal("1.2345678"), "0": 0},
    "double": {"1e308": Decimal("1e308"), "0.1e0 + 0.2e0": Decimal("0.30000000000000004")},
    "bit(1)": {"1": "1"},
    "bit(10)": {"5": "0000000101"},
    "bit(64)": {"~0": "1" * 64},
    "date": {"'9999-12-31'": "9999-12-31", "'1000-01-01'": "1000-01-01"},
    "time": {"'-838:59:59'": "-838:59:59.000000", "'100:00:01'": "100:00:01.000000"},
    "time(2)": {"'-00:00:00.12'": "-00:00:00.120000", "'-01:00:00.01'": "-01:00:00.010000"},
    "time(4)": {"'-00:00:01.0001'": "-00:00:01.000100"},
    "time(6)": {"'-12:34:56.000001'": "-12:34:56.000001", "'23:59:59'": "23:59:59.000000"},
    "datetime": {"'2020-02-29 23:59:59'": "2020-02-29T23:59:59.000000"},
    "datetime(3)": {"'1000-01-01 00:00:00.01'": "1000-01-01T00:00:00.010000"},
    "timestamp(6) null": {"'2038-01-19 03:14:07.999999'": "2038-01-19T03:14:07.999999Z"},
    "char(4)": {"'a  '": "a", "''": "", "'😀'": "😀"},
    "char(200)": {"repeat('é', 200)": "é" * 200},
    "varchar(10)": {"'a\\t\"\\\\ '": 'a\t"\\ '},
    "varchar(9) character set latin1": {"'é€'": "é€", "x'81'": "\x81"},
    "varchar(9) character set utf16": {"'a😀'": "a😀"},
    "char(9) character set utf32": {"'ab'": "ab"},
    "text character set sjis": {"'日本語'": "日本語"},
    "longtext": {"repeat('x', 70000)": "x" * 70000},
    "binary(4)": {"x'61000000'": b64(b"a\0\0\0"), "''": b64(bytes(4))},
    "varbinary(300)": {"x'6100'": b64(b"a\0")},
    "blob": {"x'00ff'": b64(b"\0\xff"), "''": ""},
    "enum('a', 'é') character set latin1": {"'é'": "é", "'a'": "a"},
    "set('a', 'b', 'c')": {"'c,a'": "a,c", "''": ""},
    "point": {"point(1, 2)": b64(bytes(4) + bytes.fromhex(POINT))},
}
# These need a lax sql_mode, or have no place in another database.
ODD = {
    "date ": {"'0000-00-00'": "0000-00-00", "'2020-00-15'": "2020-00-15"},
    "datetime ": {"'0000-00-00'": "0000-00-00T00:00:00.000000"},
    "timestamp null": {"'0000-00-00'": "0000-00-00T00:00:00.000000Z"},
    "enum('a')": {"'unknown'": ""},
    "text": {"'a\\0b'": "a\0b"},
}
OF_MYSQL = {
    "json": {
        """'{"name":"a","id":1.0}'""": {"id": Decimal("1.0"), "name": "a"},
        """'[null, true, -70000, 18446744073709551615, 1e30, "\\\\u0001é"]'""": [
            *(None, True, -70000, 2**64 - 1, Decimal("1e30"), "\x01é"),
        ],
        "json_array(1.50, date '2020-01-02', time '-01:02:03', x'00')": [
            *(Decimal("1.50"), "2020-01-02", "-01:02:03.000000", "base64:type15:AA=="),
        ],
        "json_object('long', repeat('x', 70000), 'n', 100000)": {"n": 100000, "long": "x" * 70000},
    },
    "varchar(9) character set gb18030": {"'中😀'": "中😀"},
}
OF_MARIADB = {
    "json": {"""'{"b":1,  "a":1.0}'""": '{"b":1,  "a":1.0}'},
    "uuid": {f"'{text}'": text for text in ["123e4567-e89b-12d3-a456-426655440000"]},
    "inet4": {"'10.1.0.0'": "10.1.0.0"},
    "inet6": {f"'{text}'": text for text in ["2001:db8::", "::ffff:1.2.3.4", "1::2:3:4:5:6:7"]},
    "text compressed": {"repeat('é', 900)": "é" * 900, "'a'": "a", "''": ""},
    "varbinary(900) compressed": {"repeat('a', 900)": b64(b"a" * 900)},
}
OF_MYSQL_9 = {"vector(2)": {"string_to_vector('[1, 2]')": b64(bytes.fromhex("0000803f00000040"))}}


def cases_for(db, odd=True):
    own = OF_MARIADB if db.is_mariadb else OF_MYSQL
    return (
        ANY_SERVERS | own | (ODD if odd else {}) | (OF_MYSQL_9 if "9" in db.server.flavor else {})
    )


def fill(db, cases):
    """Table t gets a column for each, and gives the rows that it holds."""
    columns = ", ".join(f"c{i} {declared}" for i, declared in enumerate(cases))
    db.sql(f"SET sql_mode = ''; CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY, {columns})")
    first = db.value("SELECT count(*) FROM t")
    rows = []
    for n in range(max(map(len, cases.values())) + 1):
        picked = [[*case.items(), *[("NULL", None)] * 9][n] for case in cases.values()]
        db.sql(f"INSERT INTO t VALUES ({first + n}, {', '.join(sql for sql, _ in picked)})")
        rows.append({"id": first + n} | {f"c{i}": value for i, (_, value) in enumerate(picked)})
    return rows


def spelled_rows(pipeline, op):
    """The bytes of each such event's new row, after its id."""
    lines = read_log(pipeline.log_dir).splitlines()
    return [
        line.split(b'"new":{"id":')[1].split(b",", 1)[1].split(b',"lsn"')[0].split(b',"old"')[0]
        for line in lines
        if f'"op":"{op}"'.encode() in line
    ]


@pytest.mark.flavors(*FLAVORS)
def test_a_load_and_the_stream_give_the_same_exact_values(db, pipeline):
    cases = cases_for(db)
    expected = fill(db, cases)
    pipeline.catch_up()
    expected += fill(db, cases)
    pipeline.catch_up()
    found = [event["new"] for event in pipeline.events if event["new"]]
    for ours, theirs in zip(expected, found, strict=True):
        for declared, name in zip(cases, list(ours)[1:], strict=True):
            assert theirs[name] == ours[name], declared
    assert spelled_rows(pipeline, "read") == spelled_rows(pipeline, "insert")


@pytest.mark.flavors
def test_every_character_set_reads_as_the_server_converts_it(db, pipeline):
    sets = [row[0] for row in db.rows("SHOW CHARACTER SET") if row[0] != "binary"]
    columns = ", ".join(f"`{name}` text character set {name}" for name in sets)
    db.sql(f"SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, {columns})")
    text = "".join(map(chr, [*range(32, 0x500), *range(0x2010, 0x2320), *range(0x4E00, 0x5000)]))
    values = ", ".join(f"convert(%s USING {name})" for name in sets)
    for id in (1, 2):
        db.sql(f"INSERT INTO t VALUES ({id}, {values})", *[text + "ｱあ한😀"] * len(sets))
        pipeline.catch_up()
    found = [tuple(event["new"].values()) for event in pipeline.events if event["new"]]
    for row, held in zip(found, db.rows("SELECT * FROM t"), strict=True):
        assert [n for n, a, b in zip(["id", *sets], row, held, strict=True) if a != b] == []


def test_random_numbers_and_times_are_spelled_alike(db, pipeline):
    rng = random.Random(5)
    db.sql("""CREATE TABLE t (id serial, f float, d double, n decimal(38, 11), j json, a time(3),
                              b datetime(5), c timestamp(1) NULL, p float(7, 3))""")

    def real(most):
        return rng.choice([-1, 1]) * rng.random() * 10 ** rng.randint(-most, most)

    rows = ", ".join(
        f"(NULL, {real(30):e}, {real(300):.17e}, {real(20):.11f}, json_array({real(20):.17e}), "
        f"sec_to_time({real(6):f}), from_unixtime({abs(real(9)):f}), "
        f"from_unixtime({1 + abs(real(9)):f}), {real(3):e})"
        for _ in range(2000)
    )
    for _ in range(2):
        db.sql(f"INSERT INTO t VALUES {rows}")
        pipeline.catch_up()
    assert len(spelled_rows(pipeline, "read")) == 2000
    assert spelled_rows(pipeline, "read") == spelled_rows(pipeline, "insert")


def test_partial_updates_of_json_give_whole_documents(db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, j json, k json)")
    document = {"a": [1, 2, {"b c": "long text"}], "d": "x" * 200, "e": 1}
    db.sql("INSERT INTO t VALUES (1, %s, '[1]')", str(document).replace("'", '"'))
    pipeline.catch_up()
    db.sql("SET binlog_row_value_options = PARTIAL_JSON")
    expected = []
    for change in [
        """j = json_set(j, '$.a[2]."b c"', 'short')""",
        "j = json_remove(j, '$.a[0]', '$.e')",
        "j = json_set(j, '$.new', json_array(1), '$.a[7]', 5), k = json_replace(k, '$[0]', 2)",
        "j = json_replace(j, '$.a[last]', NULL), k = NULL",
    ]:
        db.sql(f"UPDATE t SET {change}")
        expected += db.rows("SELECT j, k FROM t")
    pipeline.catch_up()
    updates = [event["new"] for event in pipeline.events if event["op"] == "update"]
    assert [(row["j"], row["k"]) for row in updates] == expected


@pytest.mark.flavors
def test_a_timestamp_is_one_instant_whatever_the_servers_zone(db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, at timestamp NULL)")
    db.sql("INSERT INTO t VALUES (1, '2020-01-01'); SET GLOBAL time_zone = '+08:00'")
    try:
        pipeline.catch_up()
        db.sql("SET time_zone = '-03:00'; UPDATE t SET id = 2")
        pipeline.catch_up()
    finally:
        db.sql("SET GLOBAL time_zone = DEFAULT")
    found = [event["new"]["at"] for event in pipeline.events if event["new"]]
    assert found == ["2020-01-01T00:00:00.000000Z"] * 2


def test_invisible_and_generated_columns_are_in_every_row(db, pipeline):
    db.sql("""SET sql_generate_invisible_primary_key = 1;
              CREATE TABLE t (a int, b int AS (a + 1), c int INVISIBLE DEFAULT 7);
              INSERT INTO t (a) VALUES (1)""")
    pipeline.catch_up()
    db.sql("UPDATE t SET a = 2")
    pipeline.catch_up()
    assert [(event["key"], event["new"]) for event in pipeline.events if event["new"]] == [
        ({"my_row_id": 1}, {"my_row_id": 1, "a": a, "b": a + 1, "c": 7}) for a in (1, 2)
    ]


@pytest.mark.parametrize("sink", ["postgres", "redis", "opensearch", "feldera"])
def test_each_mirror_holds_each_type(request, db, pipeline, sink):
    cases = cases_for(db, odd=sink in ("redis", "opensearch"))
    fill(db, cases)
    with SINKS[sink](request.getfixturevalue) as store:
        pipeline.catch_up()
        rows = fill(db, cases)
        db.sql("UPDATE t SET id = 99 WHERE id = 0")
        pipeline.catch_up()
        pipeline.command("verify").wait()
        if sink == "postgres":
            names = {declared: f"c{i}::text" for i, declared in enumerate(cases)}
            picked = ", ".join(names[n] for n in ["bigint unsigned", "time(2)", "float", "bit(10)"])
            assert store.db.rows(f"SELECT {picked} FROM t WHERE id = 99") == [
                (str(2**64 - 1), "-00:00:00.12", "1.6777216e+07", "0000000101")
            ]
        elif sink != "feldera":
            assert [row for row in rows if row not in store.rows("t")] == []


@pytest.mark.flavors
@pytest.mark.parametrize(
    ("declared", "values"),
    [
        ("binary(4)", ["x'61000000'", "x'61000001'", "x'00'"]),
        ("varchar(9) character set latin1", ["'B'", "'a'", "'é'", "'c\\0'", "x'27'"]),
        ("enum('z', 'a', 'm')", ["'a'", "'m'", "'z'"]),
        ("float", ["0.1", "1.2345678", "16777216"]),
        ("time(2)", ["'-00:00:00.12'", "'-100:00:00'", "'1:00'"]),
    ],
)
def test_any_key_pages_and_names_one_row(request, db, pipeline, declared, values):
    db.sql(f"CREATE TABLE t (k {declared} PRIMARY KEY, v int)")
    db.sql("INSERT INTO t VALUES " + ", ".join(f"({value}, 0)" for value in values))
    pipeline.config["batch"] = {"max_rows": 1}
    with SINKS["redis"](request.getfixturevalue) as cache:
        pipeline.catch_up()
        assert len(cache.rows("t")) == len(values)
        db.sql("UPDATE t SET v = 1")
        pipeline.catch_up()
        assert [row["v"] for row in cache.rows("t")] == [1] * len(values)
        pipeline.command("verify").wait()


@pytest.mark.xdist_group("opensearch")
def test_search_takes_a_change_that_follows_a_longer_transaction(request, db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v int)")
    with SINKS["opensearch"](request.getfixturevalue) as search:
        pipeline.catch_up()
        for id in range(0, 12, 3):
            db.sql(f"INSERT INTO t VALUES ({id}, 0), ({id + 1}, 0), ({id + 2}, 0)")
            db.sql(f"UPDATE t SET v = 1 WHERE id = {id + 2}")
        pipeline.catch_up()
        assert sum(row["v"] for row in search.rows("t")) == 4


@pytest.mark.flavors
def test_a_generated_column_that_reads_a_hidden_one_is_refused(db, pipeline):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, Card text, n int AS (id + 1),
                              tail text AS (right(card, 9)));
              INSERT INTO t (id, card) VALUES (1, 'marker')""")
    pipeline.sink["shape"] = [{"exclude": ["card"]}]
    assert "exclude or mask tail too" in pipeline.refusal(2)
    pipeline.sink["shape"][0]["exclude"].append("tail")
    pipeline.catch_up()
    assert pipeline.summary() == [("read", {"id": 1, "n": 2})]
