"""A loopback proxy in front of a test server, to cut, freeze or damage connections."""

import select
import socket
import threading
import time
from contextlib import suppress


class PortProxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.rewrite = lambda data: data
        self.rewrite_requests = lambda data: data
        self.connections_broken = 0
        self._generation = 0
        self._silence = None
        self._closed = threading.Event()
        self._threads = [threading.Thread(target=self._accept)]

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._threads[0].join()
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def in_front_of(self, url):
        return url.replace(f":{self._target[1]}", f":{self.port}")

    def blackhole(self, seconds=None):
        """Clients that are connected now hear nothing more, though the server sees them leave.
        After `seconds` they are cut off, as TCP would do in the end."""
        self._silence = seconds
        self._generation += 1

    def cut(self):
        self.blackhole(0)

    def _accept(self):
        while not self._closed.is_set():
            if select.select([self._listener], [], [], 0.05)[0]:
                client, _ = self._listener.accept()
                self._threads = [thread for thread in self._threads if thread.is_alive()]
                self._threads.append(threading.Thread(target=self._relay, args=[client]))
                self._threads[-1].start()

    def _relay(self, client):
        generation = self._generation
        with client, suppress(OSError):
            with socket.create_connection(self._target) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while generation == self._generation and not self._closed.is_set():
                    for ready in select.select([client, server], [], [], 0.05)[0]:
                        if not (data := ready.recv(1 << 16)):
                            return
                        if ready is client:
                            server.sendall(self.rewrite_requests(data))
                        else:
                            client.sendall(self.rewrite(data))
            self.connections_broken += 1
            self._closed.wait(self._silence)


class Proxy(PortProxy):
    def __init__(self, db):
        super().__init__(db.server.port)
        self.url = self.in_front_of(db.url)


def slow_walsender():
    """A rewrite, without which a test's small backlog would be gone before it had been judged."""
    copy_both_response = b"W\x00\x00\x00\x07"
    connection = threading.local()

    def relay(data):
        if getattr(connection, "streams", False):
            time.sleep(0.2)
        elif copy_both_response in data:
            connection.streams = True
        return data

    return relay
