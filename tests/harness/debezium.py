"""Debezium's connectors under Kafka Connect standalone, and under Debezium Server."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from harness.java import JARS, KAFKA_CLASSPATH, QUICK_START, JavaServer, write_properties
from harness.kafka import Broker
from harness.mongodb import ROOT, MongoServer
from harness.mysql import MySqlServer
from harness.postgres import Server
from harness.tools import TOOLS
from harness.waiting import free_port

JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
STRING_CONVERTER = "org.apache.kafka.connect.storage.StringConverter"
# Debezium Server needs Java 21, which Debian 12 lacks. OpenSearch brings a later one along.
SERVER_JAVA = TOOLS / "opensearch/bin/java"
SERVER_MISSING = "Debezium Server has no Java; ./dev gets one if micromamba is on PATH"

# What each connector logs once its snapshot is done and its stream has a place.
STREAMING = {
    "postgresql": "Processing messages",
    "mysql": "Connected to binlog",
    "mongodb": "Resuming streaming from",
}

Connector = dict[str, object]


def connector(server: Server, database: str, name: str) -> Connector:
    """The least that a connector needs. Its slot and its topic prefix are `name`."""
    return {
        "name": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.hostname": "127.0.0.1",
        "database.port": server.port,
        "database.user": "postgres",
        "database.password": "unused",
        "database.dbname": database,
        "topic.prefix": name,
        "slot.name": name,
        "key.converter": JSON_CONVERTER,
        "value.converter": JSON_CONVERTER,
    }


def mysql_connector(server: MySqlServer, database: str, name: str) -> Connector:
    return {
        "name": name,
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.hostname": "127.0.0.1",
        "database.port": server.port,
        "database.user": "root",
        "database.password": "",
        "database.server.id": free_port(),
        "database.include.list": database,
        "topic.prefix": name,
        "include.schema.changes": False,
        "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
        "key.converter": JSON_CONVERTER,
        "value.converter": JSON_CONVERTER,
    }


def mongodb_connector(server: MongoServer, database: str, name: str) -> Connector:
    return {
        "name": name,
        "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
        "mongodb.connection.string": f"mongodb://{server.address}/?replicaSet=rs",
        "mongodb.user": ROOT["username"],
        "mongodb.password": ROOT["password"],
        "database.include.list": database,
        "topic.prefix": name,
        "key.converter": JSON_CONVERTER,
        "value.converter": JSON_CONVERTER,
    }


class Connect(JavaServer):
    def __init__(
        self,
        broker: Broker,
        connectors: Sequence[Connector],
        settings: Mapping[str, object] | None = None,
        java_options: Sequence[str] = QUICK_START,
    ) -> None:
        super().__init__("connect", [*java_options, "-Duser.timezone=UTC", *KAFKA_CLASSPATH])
        self.connectors = connectors
        self.url = f"http://127.0.0.1:{free_port()}"
        self.settings = {
            "bootstrap.servers": broker.address,
            "listeners": self.url,
            "key.converter": JSON_CONVERTER,
            "value.converter": JSON_CONVERTER,
            "offset.storage.file.filename": self.home / "offsets",
            "plugin.discovery": "service_load",
            **(settings or {}),
        }

    def start(self) -> None:
        files = [
            write_properties(self.home / f"{number}.properties", properties)
            for number, properties in enumerate([self.settings, *self.connectors])
        ]
        self.launch(
            [*self.java, "org.apache.kafka.connect.cli.ConnectStandalone", *files],
            lambda: (
                self.has_logged("REST resources initialized")
                and self.has_logged("Created connector ", len(self.connectors))
            ),
        )

    @contextmanager
    def running(self, added: Connector, offsets: object = None) -> Iterator[None]:
        """One more connector, in the JVM that is already warm."""
        name = added["name"]
        self.request("POST", "", {"name": name, "config": added, "initial_state": "STOPPED"})
        if offsets:
            self.request("PATCH", f"{name}/offsets", offsets)
        self.request("PUT", f"{name}/resume")
        yield
        self.request("DELETE", str(name))

    def request(self, method: str, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = Request(f"{self.url}/connectors/{path}", data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request) as response:
            return bytes(response.read())

    def has_logged(self, text: str, times: int = 1) -> bool:
        log = self.log()
        if (failure := log.find("Task threw an uncaught and unrecoverable exception")) >= 0:
            raise RuntimeError(f"Debezium stopped:\n{log[failure : failure + 6000]}")
        return log.count(text) >= times

    def is_streaming(self) -> bool:
        package = str(self.connectors[0]["connector.class"]).split(".")[-2]
        return self.has_logged(STREAMING[package], len(self.connectors))


class DebeziumServer(JavaServer):
    def __init__(self, properties: str, env: Mapping[str, str]) -> None:
        """`properties` is the text of application.properties, which `env` overrides."""
        jars = f"{JARS}/debezium-server/*:{JARS}/debezium-server/lib/*"
        options = ["--add-opens=java.base/java.lang=ALL-UNNAMED", "-Duser.timezone=UTC"]
        super().__init__("debezium-server", [*QUICK_START, *options, "-cp", jars])
        self.java[0] = str(SERVER_JAVA)
        self.env = {"QUARKUS_HTTP_HOST": "127.0.0.1", "QUARKUS_HTTP_PORT": "0", **env}
        (self.home / "config").mkdir()
        (self.home / "config/application.properties").write_text(properties)

    def start(self) -> None:
        self.launch([*self.java, "io.debezium.server.Main"], self.is_streaming, self.env)

    def is_streaming(self) -> bool:
        return STREAMING["postgresql"] in self.log()
