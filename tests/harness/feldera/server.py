"""The pipeline manager's HTTP routes, on loopback."""

import json
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.feldera.engine import ApiError
from harness.feldera.pipeline import Pipeline


class FelderaDouble(ThreadingHTTPServer):
    def __init__(
        self,
        token: str | None = None,
        key_and_certificate: Path | None = None,
        client_ca: Path | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token = token
        # While set, a proxy in front gives this status to every request, and no reply of Feldera's.
        self.proxy_status: int | None = None
        self.pipelines: dict[str, Pipeline] = {}
        self.url = f"{'https' if key_and_certificate else 'http'}://127.0.0.1:{self.server_port}"
        if key_and_certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(key_and_certificate)
            if client_ca:
                context.load_verify_locations(client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self._thread = threading.Thread(target=self.serve_forever, args=[0.02])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self._thread.join()
        for pipeline in self.pipelines.values():
            pipeline.stop()
        self.server_close()

    def deploy(self, name: str, sql: str) -> Pipeline:
        pipeline = self.pipelines.setdefault(name, Pipeline(name, sql))
        pipeline.sql = sql
        pipeline.start()
        return pipeline

    def answer(self, method: str, path: list[str], query: dict[str, str], body: bytes) -> Any:
        match method, path:
            case "GET", ["v0", "config"]:
                return {"edition": "Open source", "version": "0.337.0"}
            case "PUT", ["v0", "pipelines", name]:
                self.pipelines[name] = Pipeline(name, json.loads(body)["program_code"])
                return self.pipelines[name].describe()
            case "DELETE", ["v0", "pipelines", name]:
                return self.pipelines.pop(name).stop()
            case _, ["v0", "pipelines", name, *rest] if name in self.pipelines:
                return _answer_pipeline(self.pipelines[name], method, rest, query, body)
        raise ApiError(404, "UnknownPipelineName")


def _answer_pipeline(
    pipeline: Pipeline, method: str, path: list[str], query: dict[str, str], body: bytes
) -> Any:
    pipeline.requests[path[0] if path else ""] += 1
    match method, path:
        case "GET", []:
            return pipeline.describe()
        case "GET", ["stats"]:
            engine = pipeline.engine
            return {"global_metrics": engine.metrics(), "inputs": engine.inputs(), "outputs": []}
        case "GET", ["completion_status"]:
            return pipeline.engine.completion(query.get("token", ""))
        case "GET", ["query"] if query.get("format") == "json":
            return pipeline.query(query["sql"])
        case "POST", ["ingress", table]:
            return pipeline.ingress(table, query, body)
        case "POST", ["start_transaction"]:
            return {"transaction_id": pipeline.engine.start_transaction()}
        case "POST", ["commit_transaction"]:
            pipeline.engine.commit_transaction()
            return "Transaction commit initiated"
        case "POST", ["start"]:
            return pipeline.start()
        case "POST", ["stop" | "clear"]:
            return pipeline.stop()
    raise ApiError(404, "NoSuchRoute")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: FelderaDouble

    def handle(self) -> None:
        # Clients are killed all the time.
        with suppress(OSError):
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def respond(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        url = urlsplit(self.path)
        path = [unquote(part) for part in url.path.split("/")[1:]]
        try:
            if proxy_status := self.server.proxy_status:
                self.send_error(proxy_status)
                return
            if self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
                raise ApiError(401, "Unauthorized")
            status, reply = (
                200,
                self.server.answer(self.command, path, dict(parse_qsl(url.query)), body),
            )
        except ApiError as error:
            status, reply = error.status, error.body
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if isinstance(reply, Iterator):
            self._stream(reply)
        else:
            content = json.dumps(reply).encode()
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def _stream(self, chunks: Iterator[bytes | None]) -> None:
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            if chunk is None:
                raise ConnectionResetError
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = respond
