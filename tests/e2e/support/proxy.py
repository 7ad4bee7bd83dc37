"""A loopback proxy in front of a test server, to cut, freeze or damage connections."""

import re
import select
import socket
import threading
from contextlib import suppress

from support.database import lsn_number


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
                            self._ask(server, self.rewrite_requests(data))
                        else:
                            self._answer(client, self.rewrite(data))
            self.connections_broken += 1
            self._closed.wait(self._silence)

    def _ask(self, server, data):
        server.sendall(data)

    def _answer(self, client, data):
        client.sendall(data)


class Proxy(PortProxy):
    def __init__(self, db):
        super().__init__(db.server.port)
        self.url = self.in_front_of(db.url)


class BacklogProxy(Proxy):
    """Keeps a backlog from the walsender until Tidemark has judged it. A test's backlog is so small
    that it could otherwise be gone before Tidemark looks."""

    # A Begin or a Stream Start in its frame, which has its position.
    TRANSACTION = re.compile(rb"d\0\0\0[\x32\x23]w(.{8}).{16}[BS]", re.DOTALL)

    def __init__(self, db):
        super().__init__(db)
        self._backlog = None
        self._judged = threading.Event()

    def expect_window(self, primary):
        """Holds back what is written from now on, until a window has been asked for."""
        self._backlog = self._backlog or lsn_number(primary.wal_end())

    def _ask(self, server, data):
        if b"START_REPLICATION" in data:
            self._judged.clear()
        elif b"current_setting('temp_file_limit')" in data:
            self._judged.set()
        elif b"COPY (SELECT lsn, data" in data:
            self._backlog = None
        server.sendall(data)

    def _answer(self, client, data):
        sent = 0
        for transaction in self.TRANSACTION.finditer(data):
            if not (backlog := self._backlog):
                break
            client.sendall(data[sent : transaction.start()])
            sent = transaction.start()
            if int.from_bytes(transaction[1]) < backlog:
                self._judged.wait(0.02)
            elif not self._judged.wait(3):
                # No window starts far from restart_lsn, which a walsender that has decoded
                # everything no longer moves. The next walsender does.
                raise ConnectionAbortedError
        client.sendall(data[sent:])
