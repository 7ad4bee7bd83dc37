"""Runs the commands of each page in docs/guides, and compares what they print with the page."""

import json
import re
import threading
import uuid
from contextlib import closing

import pytest

from harness.debezium import connector
from harness.feldera.server import FelderaDouble
from harness.redis_server import RedisServer
from harness.waiting import free_port
from support.database import Database
from support.guides import GUIDES, ROLE, as_owner, follow
from support.http_server import Answer, HttpServer
from support.kafka import parsed


@pytest.fixture
def redis_url():
    with RedisServer() as server:
        yield server.url


def test_every_guide_is_followed_here_and_its_links_lead_somewhere():
    for page in GUIDES.glob("*.md"):
        assert f"test_{page.stem.replace('-', '_')}" in globals()
        for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (GUIDES / path).exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.+)", (GUIDES / path).read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, path)


def test_getting_started(db, tmp_path):
    work = follow("getting-started", tmp_path, SOURCE_URL=as_owner(db))
    events = "".join(path.read_text() for path in work.glob("changes/*.jsonl"))
    assert events.count('"op":"read"') == 3
    assert "password_hash" not in events
    assert db.leftovers() == []


def test_search_and_cache(db, tmp_path, opensearch, redis_url, request):
    request.addfinalizer(lambda: opensearch.call("DELETE", "/products?ignore_unavailable=true"))
    addresses = {"SEARCH_URL": opensearch.url, "REDIS_URL": redis_url}
    follow("search-and-cache", tmp_path, SOURCE_URL=as_owner(db), **addresses)


def test_feed_feldera(db, tmp_path):
    with FelderaDouble() as feldera:
        follow("feed-feldera", tmp_path, SOURCE_URL=as_owner(db), FELDERA_URL=feldera.url)


@pytest.mark.xdist_group("kafka")
def test_outbox(db, tmp_path, broker):
    follow("outbox", tmp_path, SOURCE_URL=as_owner(db), KAFKA_BROKERS=broker.address)
    assert len(broker.read(["shop.order.events"])) == 1


def test_read_your_writes(db, tmp_path, redis_url):
    addresses = {"REDIS_URL": redis_url, "API_ADDRESS": f"127.0.0.1:{free_port()}"}
    follow("read-your-writes", tmp_path, SOURCE_URL=as_owner(db), **addresses)


def test_cut_over(db, tmp_path, new_server, blank_data, binaries):
    """binlog/test_guides.py follows the other section."""
    admin = new_server(blank_data(binaries))
    admin.sql("CREATE DATABASE shop")
    with closing(Database(admin.server, "shop")) as new:
        follow("cut-over", tmp_path, "From MySQL", SOURCE_URL=as_owner(db), NEW_URL=as_owner(new))
        assert new.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f'") == 1


def test_survive_an_outage(db, tmp_path, redis_url):
    follow("survive-an-outage", tmp_path, SOURCE_URL=as_owner(db), REDIS_URL=redis_url)


class ConnectDouble:
    """The three routes of Connect's API that the guide uses. test_debezium.py runs the real one."""

    def __init__(self, properties):
        self.properties = {name: str(value) for name, value in properties.items()}
        self.stopped = threading.Event()

    def answer(self, request):
        match request.method, request.path:
            case "GET", "/connectors/shop":
                body = {"name": "shop", "config": self.properties, "tasks": [], "type": "source"}
            case "PUT", "/connectors/shop/stop":
                self.stopped.set()
                return Answer(204)
            case "GET", "/connectors/shop/status" if self.stopped.is_set():
                body = {"connector": {"state": "STOPPED"}, "tasks": []}
            case _:
                return Answer(404)
        return Answer(200, body=json.dumps(body).encode())


@pytest.mark.xdist_group("kafka")
def test_replace_debezium(db, tmp_path, broker):
    name = f"shop_{uuid.uuid4().hex[:6]}"
    as_owner(db)
    db.sql(f"CREATE TABLE orders (id serial PRIMARY KEY); ALTER TABLE orders OWNER TO {ROLE}")
    db.sql("INSERT INTO orders VALUES (0); CREATE PUBLICATION dbz_publication FOR ALL TABLES")
    db.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", name)
    connect = ConnectDouble(connector(db.server, db.name, name) | {"database.user": ROLE})

    def write(connection):
        while not connect.stopped.wait(0.05):
            connection.execute("INSERT INTO orders DEFAULT VALUES")

    application = threading.Thread(target=write, args=[db.connect()])
    application.start()
    topic = f"{name}.public.orders"
    try:
        with HttpServer(connect.answer) as server:
            addresses = {"CONNECTOR_URL": f"{server.url}/connectors/shop", "TOPIC": topic}
            follow("replace-debezium", tmp_path, KAFKA_BROKERS=broker.address, **addresses)
    finally:
        connect.stopped.set()
        application.join()

    events = [parsed(record.value)["payload"] for record in broker.read([topic])]
    # Row 0 is from before the slot, so only a new snapshot would have sent it.
    assert sorted((event["after"]["id"],) for event in events) == db.rows(
        "SELECT id FROM orders WHERE id > 0 ORDER BY id"
    )
    assert db.leftovers() == [(name,), ("dbz_publication",)]
