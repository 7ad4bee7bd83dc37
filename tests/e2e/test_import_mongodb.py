"""The config that `import` makes of a MongoDB connector's."""

import base64
import json
import subprocess
import tomllib

import bson
import pytest

from support.pipeline import BUILD

LEAST = {
    "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
    "topic.prefix": "shop",
    "mongodb.connection.string": "mongodb://db",
}
TOKEN = "826B35EC100000000A2B0429296E1404"


@pytest.fixture
def imported(tmp_path):
    def run(properties, offset=None, expect=0):
        (tmp_path / "connector").write_text(json.dumps(LEAST | properties))
        (tmp_path / "offsets").write_text(json.dumps({"offsets": [{"offset": offset}]}))
        command = [BUILD / "release/tidemark", "import", "connector"]
        command += ["--offsets", "offsets"] if offset else []
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == expect, result.stderr
        return tomllib.loads(result.stdout).get("source"), result.stderr

    return run


@pytest.mark.parametrize(
    ("given", "more", "url"),
    [
        ("mongodb://a:1,b:2/?replicaSet=rs", {}, "mongodb://a:1,b:2/shop?replicaSet=rs"),
        ("mongodb+srv://u:p@db", {}, "mongodb+srv://u:p@db/shop?authSource=admin"),
        ("mongodb://u:p@db/users", {}, "mongodb://u:p@db/users"),
        (
            "mongodb://u:${file:/run/db:password}@db",
            {},
            "mongodb://u:${RUN_DB_PASSWORD}@db/shop?authSource=admin",
        ),
        (
            "mongodb://db/?authsource=x",
            {"mongodb.user": "u@", "mongodb.password": "${env:P}", "mongodb.ssl.enabled": True},
            "mongodb://u%40:${P}@db/shop?authSource=admin&tls=true",
        ),
        ("${env:URL}", {}, "${URL}"),
    ],
)
def test_the_url_has_the_login_and_a_database(imported, given, more, url):
    properties = {"mongodb.connection.string": given, "database.include.list": "shop"}
    assert imported(properties | more)[0]["url"] == url


@pytest.mark.parametrize(
    ("properties", "tables", "excluded"),
    [
        ({}, ["*.*"], None),
        (
            {"collection.include.list": r"shop.a,shop\.b,shop[.]c-d,old.*,new\..*"},
            ["shop.a", "shop.b", 'shop."c-d"', "old.*", "new.*"],
            None,
        ),
        ({"collection.include.list": "shop.a", "database.include.list": "shop"}, ["shop.a"], None),
        (
            {"collection.include.list": r".*\.a\d", "database.include.list": "shop"},
            ["shop.*"],
            [r"/(?!(?:(?:.*\.a\d))$).*/"],
        ),
        ({"database.exclude.list": "^old.*$"}, ["*.*"], [r"/(?:old.*)\..*/"]),
        ({"capture.scope": "database", "capture.target": "shop"}, ["shop.*"], None),
        (
            {"collection.include.list": "shop.fs.files", "filters.match.mode": "literal"},
            ['shop."fs.files"'],
            None,
        ),
    ],
)
def test_lists_name_their_databases_where_they_can(imported, properties, tables, excluded):
    source, _ = imported(properties)
    assert (source["tables"], source.get("exclude_tables")) == (tables, excluded)


@pytest.mark.parametrize(
    "offset",
    [
        {"sec": 0x6B35EC10, "ord": 10},
        {"sec": 0, "ord": -1, "resume_token": TOKEN},
        {"resume_token": base64.b64encode(bson.encode({"_data": TOKEN})).decode()},
    ],
)
def test_the_stream_starts_just_before_the_offset(imported, offset):
    source, _ = imported({}, offset)
    assert (source["start_after"], source["snapshot"]) == ("6B35EC10/9", "never")


@pytest.mark.parametrize(
    ("properties", "offset", "complaint"),
    [
        ({"cursor.pipeline": "[]"}, None, "could show what it hides"),
        ({"snapshot.collection.filter.overrides": "shop.a"}, None, "could show what it hides"),
        ({"field.exclude.list": "${env:HIDDEN}"}, None, "config provider"),
        ({"field.exclude.list": "shop.secret"}, None, "names no field"),
        ({"transforms.flat.type": "io.ExtractNewDocumentState"}, None, "flattens documents"),
        ({}, {"sec": 1, "ord": 1, "initsync": True}, "during its snapshot"),
        ({}, {"resume_token": "?"}, "no one resume token"),
    ],
)
def test_what_cannot_be_honoured_safely_fails(imported, properties, offset, complaint):
    assert complaint in imported(properties, offset, expect=2)[1]


def test_what_changes_the_records_is_reported(imported):
    _, log = imported({"capture.mode": "change_streams", "field.renames": "shop.a.b:c"})
    assert "for one database" in imported({"collection.include.list": "shop.*"})[1]
    assert "not carried over: capture.mode" in log
    assert "not carried over: field.renames" in log
