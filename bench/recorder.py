"""Stands between one client and a loopback server, and keeps what the client sent."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def recording(port: int, sent: bytearray) -> Iterator[int]:
    """Gives the port to connect to."""

    def relay() -> None:
        client, _ = listener.accept()
        with client, socket.create_connection(("127.0.0.1", port)) as server:
            while True:
                for ready in select.select([client, server], [], [])[0]:
                    if not (data := ready.recv(1 << 20)):
                        return
                    if ready is client:
                        sent.extend(data)
                    (server if ready is client else client).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        yield listener.getsockname()[1]
        thread.join()


def http_requests(stream: bytes) -> Iterator[tuple[str, str, str, bytes]]:
    """Method, path, content type and body."""
    at = 0
    while at < len(stream):
        end = stream.index(b"\r\n\r\n", at)
        first, *lines = stream[at:end].decode().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        at = end + 4 + int(headers.get("Content-Length", 0))
        method, path, _ = first.split()
        yield method, path, headers["Content-Type"], stream[end + 4 : at]
