"""One database of a test server, with the questions that tests ask of it."""

import threading
from contextlib import contextmanager

from harness.waiting import wait_until

SLOT = "tidemark_default"


def lsn_number(text):
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


class Database:
    def __init__(self, server, name="postgres"):
        self.server = server
        self.name = name
        self.url = server.url(name)
        self._connections = []
        self._main = self.connect()
        self.version = self._main.info.server_version // 10000

    def connect(self):
        self._connections.append(self.server.connect(self.name))
        return self._connections[-1]

    def close(self):
        for connection in self._connections:
            connection.close()

    def reconnect(self):
        self.close()
        self._main = self.connect()

    def restart(self, mode="fast"):
        self.close()
        self.server.restart(mode)
        self.reconnect()

    def sql(self, statement, *parameters):
        return self._main.execute(statement, parameters or None)

    def rows(self, query, *parameters):
        return self.sql(query, *parameters).fetchall()

    def value(self, query, *parameters):
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def wal_end(self):
        return self.value("SELECT pg_current_wal_flush_lsn()::text")

    def slot(self, column, name=SLOT):
        return self.value(f"SELECT {column} FROM pg_replication_slots WHERE slot_name = %s", name)

    def confirmed(self):
        return lsn_number(self.slot("confirmed_flush_lsn::text") or "0/0")

    def wait_confirmed(self):
        """Until the slot has passed everything committed so far."""
        target = lsn_number(self.wal_end())
        wait_until(lambda: self.confirmed() >= target, "the slot to catch up")

    def wait_received(self):
        """Until Tidemark has reported receiving everything written so far."""
        query = "SELECT bool_or(write_lsn >= %s::pg_lsn) FROM pg_stat_replication"
        target = self.wal_end()
        wait_until(lambda: self.value(query, target), "a status update")

    def wait_slot_free(self):
        wait_until(lambda: not self.slot("active"), "the slot to be released")

    def drop_slot(self):
        self.wait_slot_free()
        self.sql("SELECT pg_drop_replication_slot(%s)", SLOT)

    def flush_wal(self):
        """Makes what open transactions have written available for decoding."""
        self.sql("BEGIN; CREATE TEMP TABLE flush () ON COMMIT DROP; COMMIT")

    @contextmanager
    def stalled_commit(self, statement):
        """It is in the WAL, and invisible until the end. Needs a server of the test's own."""
        self.sql("SET synchronous_commit = local")
        self.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        self.sql("ALTER SYSTEM SET synchronous_commit = local")
        self.sql("SELECT pg_reload_conf()")
        writer = self.connect()
        wait_until(
            lambda: writer.execute("SHOW synchronous_standby_names").fetchone() == ("absent",)
        )
        writer.execute("SET synchronous_commit = on; CHECKPOINT")
        pid = writer.info.backend_pid
        thread = threading.Thread(target=writer.execute, args=[statement])
        thread.start()
        try:
            wait_until(
                lambda: self.value(
                    "SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = %s", pid
                )
            )
            yield
        finally:
            self.sql("SELECT pg_cancel_backend(%s)", pid)
            thread.join()

    def leftovers(self):
        return self.rows(
            "SELECT slot_name FROM pg_replication_slots"
            " UNION ALL SELECT pubname FROM pg_publication"
        )
