"""Asks a search server what users ask it. For the tests of OpenSearch and of Elasticsearch."""

import json
from decimal import Decimal

from support import stores

JSON_VALUES = [
    '{"k": 1}',
    '{"k": "x"}',
    '{"k": {"k": true}, "": 1, "a..b": 2, "k.k": 3, " ": 4}',
    '[1, "a", [{"k": [null, {}]}]]',
    '"text"',
    "1.5",
    json.dumps({f"key{n}": n for n in range(1100)}),
    '{"k": "\\ud83d", "\\ud83d": 1e400}',
    '{"deep":' * 30 + "1" + "}" * 30,
]
# The server's parser refuses these.
UNPARSABLE = ['{"k": 1, "k": 2}', "[" * 1100 + "]" * 1100, '{"k": 1' + "0" * 1500 + "}"]


class Search(stores.Search):
    """With the sink's default mappings."""

    def __init__(self, fixture):
        super().__init__(fixture)
        self.sink.pop("mappings", None)

    def mappings(self, table):
        return self.call("GET", table, "/_mapping")[self.prefix + table]["mappings"]

    def ask(self, table, **body):
        self.call("POST", table, "/_refresh")
        return self.call("POST", table, "/_search", {"_source": False, "size": 100, **body})

    def find(self, table, query, sort="id"):
        return [
            int(hit["_id"]) for hit in self.ask(table, query=query, sort=[sort])["hits"]["hits"]
        ]


def output_of(process):
    return process.out_path.read_text() + process.log


def fix_in(log):
    return log.rsplit("Fix: ", 1)[1].splitlines()[0]


def assert_answers_are_right(db, pipeline, search):
    """Each column's first value is one that would mislead a guess."""
    db.sql(
        "CREATE TABLE m (id int PRIMARY KEY, f float8, n numeric, big numeric(18), s text, "
        "at timestamptz, day date, fs float8[]); CREATE TABLE j (id int PRIMARY KEY, v json);"
        "INSERT INTO m VALUES "
        "(1, 10, 3.00, 900719925474099301, '2024-01-02', 'infinity', '0044-03-15 BC', '{1}'),"
        "(2, 10.75, 100.00, 900719925474099300, 'hello', '2024-01-02 03:04:05.000002Z', "
        "'12024-01-01', '{{2.5,NULL},{NaN,1}}'),"
        "(3, 'NaN', 1e400, 'NaN', repeat('long', 20000), '2024-01-02 03:04:05.000001Z', "
        "'2024-01-01', '{}'),"
        "(4, '-Infinity', 'NaN', 1, repeat('a', 300), '1960-01-01Z', '-infinity', NULL)"
    )
    for number, value in enumerate([*JSON_VALUES, *UNPARSABLE], 1):
        db.sql("INSERT INTO j VALUES (%s, %s)", number, value)
    pipeline.source["tables"] = ["m", "j"]
    lines = (
        "SELECT j.id, j.v AS own, json_build_array(json_build_object("
        "'price', f, 'note', s, 'at', at, 'extra', j.v)) AS lines "
        "FROM j LEFT JOIN m USING (id) WHERE j.id = ANY($1)"
    )
    pipeline.config["documents"] = {
        "joined": {"root": "j", "query": lines, "from": {"m": {"columns": ["id"]}}}
    }
    pipeline.catch_up()
    db.sql("ALTER TABLE m ADD later float8; UPDATE m SET later = 1 WHERE id = 1")
    db.sql("UPDATE m SET later = 1.5 WHERE id = 2")
    pipeline.catch_up()

    def above(field, bound, table="m"):
        return search.find(table, {"range": {field: {"gt": bound}}})

    assert above("f", 10.5) == above("n", 20) == above("fs", 2.25) == above("later", 1.25) == [2]
    assert above("big", 900719925474099300) == [1]
    assert above("day", "2025-01-01") == [2]
    assert search.find("m", {"range": {"day": {"lt": "1000-01-01"}}}) == [1]
    assert search.find("m", {"range": {"at": {"lt": "1970-01-01"}}}) == [4]
    assert search.find("m", {"exists": {"field": "at.nanos"}}, "at.nanos") == [3, 2]
    assert search.find("m", {"exists": {"field": "s.keyword"}}, "s.keyword") == [1, 4, 2]
    assert search.find("m", {"term": {"n.keyword": "1" + "0" * 400}}) == [3]
    assert search.find("m", {"term": {"_ignored": "f"}}) == [3, 4]
    total = search.ask("m", aggs={"total": {"sum": {"field": "f"}}})["aggregations"]["total"]
    assert total["value"] == Decimal("20.75")
    assert above("lines.price", 10.5, "joined") == [2]
    assert search.find("joined", {"match": {"lines.note": "hello"}}) == [2]

    stored = [json.loads(value, parse_float=Decimal) for value in JSON_VALUES] + UNPARSABLE
    plain, joined = search.documents("j"), search.documents("joined")
    for number, value in enumerate(stored, 1):
        document = joined[str(number)]
        assert plain[str(number)]["v"] == value
        assert (document | document.get("_tidemark", {}).get("json", {}))["own"] == value
    said = output_of(pipeline.command("verify").wait())
    assert said.count("rows, equal") == 3
    assert " maps " not in said
