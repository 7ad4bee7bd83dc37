"""Loads into Redis and OpenSearch, against a plain client replaying the same requests."""

import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer

from bench.measure import Cost, interleave, measure
from bench.recorder import http_requests, recording
from bench.report import Row, memory_row, speed_row
from bench.source import SETTINGS, Source
from harness import opensearch
from harness.postgres import Server
from harness.redis_server import RedisServer

SEARCH_JVM = ["-Xms1g", "-Xmx1g", "-XX:+UseG1GC"]


def search_server() -> opensearch.OpenSearch:
    if not opensearch.installed():
        raise SystemExit(opensearch.MISSING)
    return opensearch.OpenSearch(SEARCH_JVM)


def require_rows(source: Source, found: int) -> None:
    if found != source.rows:
        raise RuntimeError(f"{found} of {source.rows} rows arrived")


def redis_load(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(1_000_000)
    with RedisServer() as redis:

        def checked(cost: Cost) -> Cost:
            require_rows(source, redis.client.dbsize() - 1)
            redis.client.flushall()
            return cost

        def tidemark(port: int = redis.port) -> Cost:
            return checked(source.tidemark(load=True, sink=f'url = "redis://127.0.0.1:{port}"'))

        sent = bytearray()
        with recording(redis.port, sent) as port:
            tidemark(port)
        prepared = source.scratch / "commands"
        prepared.write_bytes(sent)
        pipe = ["sh", "-c", 'exec redis-cli -p "$0" --pipe <"$1"', str(redis.port), str(prepared)]
        costs = interleave(rounds, tidemark, lambda: checked(measure(pipe)))
    yield speed_row("Load of 1M rows to Redis, vs redis-cli --pipe", source.rows, costs, 1)


def search_load(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(200_000)
    with search_server() as search:

        def checked(cost: Cost) -> Cost:
            search.call("POST", "/orders/_refresh")
            require_rows(source, search.call("GET", "/orders/_count")["count"])
            search.call("DELETE", "/orders")
            return cost

        def tidemark(port: int = search.port) -> Cost:
            sink = f'url = "opensearch+http://127.0.0.1:{port}"\nmappings = "source"'
            return checked(source.tidemark(load=True, sink=sink))

        sent = bytearray()
        with recording(search.port, sent) as port:
            tidemark(port)
        curl = ["curl", "--silent"]
        for number, (method, path, content_type, body) in enumerate(http_requests(bytes(sent))):
            if body:
                (prepared := source.scratch / f"request-{number}").write_bytes(body)
                headers = ["-H", f"Content-Type: {content_type}", "-H", "Expect:", "--noproxy", "*"]
                curl += [
                    "-X",
                    method,
                    *headers,
                    "--data-binary",
                    f"@{prepared}",
                    search.url + path,
                    "--next",
                ]
        # The JVM is still warming up.
        tidemark()
        costs = interleave(rounds, tidemark, lambda: checked(measure(curl[:-1])))
    yield speed_row("Load of 200k rows to OpenSearch, vs curl", source.rows, costs, 1)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(204)
        self.end_headers()


def all_four(source: Source, _rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(300_000)
    with (
        search_server() as search,
        RedisServer() as redis,
        Server(source.server.binaries, SETTINGS) as replica,
        HTTPServer(("127.0.0.1", 0), Receiver) as hook,
    ):
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        sinks = f"""url = "opensearch+{search.url}"
            [sinks.cache]
            url = "{redis.url}"
            [sinks.replica]
            url = "{replica.url()}"
            create_tables = true
            [sinks.hook]
            url = "http://127.0.0.1:{hook.server_port}/"
        """
        costs = [source.tidemark(sink=sinks, load=load) for load in (False, True)]
        require_rows(source, redis.client.dbsize() - 1)
        hook.shutdown()
    peak = max(costs, key=lambda cost: cost.peak_rss_mb)
    yield memory_row(
        "Peak RSS, 300k rows streamed and loaded to OpenSearch, Redis, PostgreSQL and a webhook",
        peak,
        64,
    )
