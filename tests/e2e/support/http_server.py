"""A loopback HTTP server whose answers a test decides: a webhook's receiver, or a gate before a
real server."""

import socket
import ssl
import threading
from collections import namedtuple
from contextlib import AbstractContextManager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from harness.waiting import free_port

Received = namedtuple("Received", ["method", "path", "headers", "body"])
Answer = namedtuple("Answer", ["status", "body", "headers"], defaults=[b"", {}])


def forward(request, url):
    headers = {"Content-Type": request.headers["Content-Type"]}
    onward = Request(url + request.path, request.body or None, headers, method=request.method)
    try:
        with build_opener(ProxyHandler({})).open(onward) as answer:
            return Answer(answer.status, answer.read())
    except HTTPError as error:
        return Answer(error.code, error.read())


class HttpServer(AbstractContextManager):
    def __init__(self, answer, certificate=None, client=None, keep_alive=False):
        """`answer` takes a Received, and gives an Answer, or None to hang up. `client` is the
        certificate that clients must show."""
        self.client = client
        self.keep_alive = keep_alive
        self.answer = answer
        self.certificate = certificate
        self.port = free_port()
        self.start()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"

    def __exit__(self, *_):
        self.kill()

    def start(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1" if owner.keep_alive else "HTTP/1.0"

            def handle(self):
                try:
                    if owner.certificate:
                        self.connection.do_handshake()
                except ssl.SSLError:
                    # Closing with the request unread would send a reset, and lose the alert.
                    with suppress(OSError):
                        while socket.socket.recv(self.connection, 65536):
                            pass
                else:
                    super().handle()

            def handle_any(self):
                size = int(self.headers["Content-Length"] or 0)
                body = self.rfile.read(size)
                received = Received(self.command, self.path, self.headers, body)
                if len(body) == size and (answer := owner.answer(received)):
                    self.send_response(answer.status)
                    for header in (answer.headers | {"Content-Length": len(answer.body)}).items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(answer.body)
                else:
                    self.close_connection = True

            do_GET = do_POST = do_PUT = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self.certificate)
            if self.client:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(self.client.cert)
            self._server.socket = context.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def kill(self):
        self._server.shutdown()
        self._server.server_close()
