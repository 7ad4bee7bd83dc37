"""A loopback proxy in front of a test server, to freeze connections or damage their bytes."""

import select
import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, db):
        self._target = ("127.0.0.1", db.server.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = db.url.replace(str(db.server.port), str(self._listener.getsockname()[1]))
        self.rewrite = lambda data: data
        self._generation = 0
        self._closed = threading.Event()
        self._threads = [threading.Thread(target=self._accept)]

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def blackhole(self):
        """Clients that are connected now hear nothing more, though the server sees them leave."""
        self._generation += 1

    def _accept(self):
        while not self._closed.is_set():
            if select.select([self._listener], [], [], 0.05)[0]:
                client, _ = self._listener.accept()
                self._threads.append(threading.Thread(target=self._relay, args=[client]))
                self._threads[-1].start()

    def _relay(self, client):
        generation = self._generation
        with client, suppress(OSError):
            with socket.create_connection(self._target) as server:
                while generation == self._generation and not self._closed.is_set():
                    for ready in select.select([client, server], [], [], 0.05)[0]:
                        if not (data := ready.recv(1 << 16)):
                            return
                        if ready is client:
                            server.sendall(data)
                        else:
                            client.sendall(self.rewrite(data))
            self._closed.wait()
