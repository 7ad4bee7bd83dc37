"""The sinks that replace dual writes. Each points a pipeline at its server, and reads it back."""

import json
import uuid
from contextlib import ExitStack, closing
from urllib.parse import quote, unquote

from harness.postgres import Server
from harness.redis_server import RedisServer
from support.compare import source_rows
from support.database import Database
from support.http_server import Answer, HttpServer
from support.kafka import latest_by_key, parsed
from support.replay import EventLog, repeated_positions, without_repeats


class Store(ExitStack):
    def __init__(self, fixture):
        super().__init__()
        self.pipeline = fixture("pipeline")
        self.sink = self.pipeline.sink

    def restart(self):
        self.server.kill()
        self.server.start()


class RedisCache(Store):
    def __init__(self, fixture, *options, kind=RedisServer):
        super().__init__(fixture)
        self.server = self.enter_context(kind(*options))
        self.client = self.server.client
        self.sink.update(url=self.server.url, value="json")

    def keys(self, table):
        return [
            key for key in self.client.scan_iter(count=5000) if unquote(key.split(":")[0]) == table
        ]

    def rows(self, table):
        keys = self.keys(table)
        return [parsed(value) for value in self.client.mget(keys) if value] if keys else []

    def lose(self, _table):
        self.client.flushall()

    def tamper(self, table, deleted_ids, rows):
        self.client.delete(*(f"{table}:{id}" for id in deleted_ids))
        for row in rows:
            self.client.set(f"{table}:{row['id']}", json.dumps(row))


class RedisStream(RedisCache):
    def __init__(self, fixture, *options, kind=RedisServer):
        super().__init__(fixture, "--appendonly", "yes", *options, kind=kind)
        del self.sink["value"]
        self.sink.update(mode="stream", topic="{table}", tombstones=True)

    def entries(self, table):
        return [fields for _, fields in self.client.xrange(table)]

    def rows(self, table):
        records = [(entry.get("key"), parsed(entry.get("value"))) for entry in self.entries(table)]
        assert repeated_positions([event for _, event in records if event]) == 0
        return list(latest_by_key(records))


class Search(Store):
    def __init__(self, fixture):
        super().__init__(fixture)
        self.server = fixture("opensearch")
        self.prefix = f"p{uuid.uuid4().hex[:12]}-"
        self.sink.update(
            url=f"opensearch+{self.server.url}", index=self.prefix + "{table}", mappings="source"
        )
        self.callback(self.server.call, "DELETE", f"/{self.prefix}*")

    def call(self, method, table, path="", body=None):
        return self.server.call(method, f"/{self.prefix}{quote(table)}{path}", body)

    def documents(self, table):
        self.call("POST", table, "/_refresh")
        page = self.call("POST", table, "/_search?scroll=1m", {"size": 10_000})
        found = {}
        while hits := page["hits"]["hits"]:
            found |= {hit["_id"]: hit["_source"] for hit in hits}
            page = self.server.call(
                "POST", "/_search/scroll?scroll=1m", {"scroll_id": page["_scroll_id"]}
            )
        # The server keeps only 500 open, and a test that polls would soon have as many.
        self.server.call("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})
        return found

    def rows(self, table):
        return list(self.documents(table).values())

    def lose(self, table):
        self.call("DELETE", table)

    def tamper(self, table, deleted_ids, rows):
        for id in deleted_ids:
            self.call("DELETE", table, f"/_doc/{id}")
        for row in rows:
            # A stray document counts as Tidemark's only if it has a version in Tidemark's range.
            path = f"/_doc/{row['id']}"
            [held] = self.call("POST", table, "/_mget", {"ids": [str(row["id"])]})["docs"]
            if not held["found"] and row["id"] not in deleted_ids:
                path += f"?version_type=external&version={2**52}"
            self.call("PUT", table, path, row)


class Replica(Store):
    """A database of the source's server, unless it is given `settings` for one of its own."""

    def __init__(self, fixture, settings=None):
        super().__init__(fixture)
        self.server = (
            fixture("destination_server")
            if settings is None
            else self.enter_context(Server(fixture("binaries"), settings))
        )
        name = f"replica_{uuid.uuid4().hex[:12]}"
        self._admin(f"CREATE DATABASE {name}")
        self.callback(self._admin, f"DROP DATABASE {name} WITH (FORCE)")
        self.callback(
            self._admin, "SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin"
        )
        self.db = self.enter_context(closing(Database(self.server, name)))
        self.callback(self._disconnect_tidemark)
        self.sink.update(url=self.db.url, create_tables=True)

    def _admin(self, statement):
        with self.server.connect() as connection:
            connection.execute(statement)

    def _disconnect_tidemark(self):
        for process in self.pipeline.processes:
            process.popen.kill()
        self._admin(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
            "WHERE application_name = 'tidemark'"
        )

    def rows(self, table):
        self.db.reconnect()
        return source_rows(self.db, f'SELECT * FROM "{table}"')

    def lose(self, table):
        self.db.sql(f"DROP TABLE {table}")

    def tamper(self, table, deleted_ids, rows):
        ids = [*deleted_ids, *(row["id"] for row in rows)]
        self.db.sql(f"DELETE FROM {table} WHERE id = ANY(%s)", ids)
        self.db.sql(
            f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)",
            json.dumps(rows),
        )


class Webhook(EventLog, Store):
    def __init__(self, fixture, certificate=None):
        super().__init__(fixture)
        self.requests = []
        self.accepted = []
        self.decide = lambda _request: Answer(204)
        self.server = self.enter_context(HttpServer(self._answer, certificate))
        self.sink.update(url=f"{self.server.url}/hook")

    def _answer(self, request):
        self.requests.append(request)
        answer = self.decide(request)
        if answer and answer.status < 300:
            self.accepted.extend(parsed(request.body))
        return answer

    def events(self):
        return list(without_repeats(self.accepted))
