"""A client of the HTTP API, over TCP or the state directory's socket."""

import http.client
import json
import os
import re
import socket
from collections import namedtuple
from contextlib import closing

from harness.waiting import wait_until

SAMPLE = re.compile(r"^tidemark_(\w+)\{pipeline=\"\w+\",?(.*)\} (\S+)$", re.MULTILINE)


class Reply(namedtuple("Reply", ["status", "text", "headers"])):
    @property
    def json(self):
        return json.loads(self.text)


class UnixConnection(http.client.HTTPConnection):
    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        # The whole path may not fit in a socket's address.
        directory = os.open(self.socket_path.parent, os.O_PATH)
        try:
            self.sock.connect(f"/proc/self/fd/{directory}/{self.socket_path.name}")
        finally:
            os.close(directory)
        if self.pid not in (None, self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)):
            raise ConnectionRefusedError


class Api:
    def __init__(self, process):
        """For a process that was given an address to listen on."""
        process.wait_for_log("listening on")
        self.url = re.search(r"listening on (\S+)", process.log)[1]
        self.port = int(self.url.rsplit(":", 1)[1])
        self.process = process
        self.headers = {}

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def get(self, path, headers=None, method="GET", body=None):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, self.headers | (headers or {}))
            reply = connection.getresponse()
            return Reply(reply.status, reply.read().decode(), reply.headers)

    def status(self):
        return self.get("/v1/status").json

    def status_if_any(self):
        """None while nothing listens."""
        try:
            return self.status()
        except (OSError, http.client.HTTPException):
            return None

    def wait_for_status(self, condition):
        return wait_until(
            lambda: (status := self.status_if_any()) and condition(status) and status, "a status"
        )

    def wait_for_phase(self, phase):
        return self.wait_for_status(lambda status: status["phase"] == phase)

    def wait(self, query="lsn=now"):
        reply = self.get(f"/v1/wait?{query}&timeout=60s")
        assert reply.status == 200, reply.text

    def metrics(self):
        """By name without the prefix, followed by any labels but the pipeline's."""
        samples = SAMPLE.findall(self.get("/metrics").text)
        return {f"{name} {labels}".strip(): float(value) for name, labels, value in samples}


class SocketApi(Api):
    def __init__(self, pipeline=None, path=None, pid=None):
        """With `pid`, the socket of any other process counts as refusing."""
        self.path = path or pipeline.state_file.with_name("control.sock")
        self.pid = pid
        self.headers = {}

    def connect(self):
        connection = UnixConnection("anything")
        connection.socket_path = self.path
        connection.pid = self.pid
        return connection


def listen(pipeline, *arguments, **options):
    """Starts the pipeline with its API on a free port."""
    return Api(pipeline.start("--listen", "127.0.0.1:0", *arguments, **options))


def serve(pipeline, *arguments, **options):
    """Likewise, and waits until it streams."""
    api = listen(pipeline, *arguments, **options)
    api.process.wait_until_streaming()
    return api
