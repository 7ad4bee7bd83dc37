"""Audits that an atomic sink never shows part of a source transaction."""

import time

from soak.workload import MONEY_TABLES, TOTAL

BALANCES = " UNION ALL ".join(f"SELECT balance FROM {table}" for table in MONEY_TABLES)


class Totals:
    def __init__(self):
        self.right = 0
        self.excused = 0
        self.wrong = []
        self.excuse_a_load()

    def excuse_a_load(self):
        """Until the sinks have twice passed the end of the WAL. The first time shows that the load
        is over, and the second that the stream has passed the newest of its snapshots."""
        self._laps_left = 2
        self._lap_end = None

    def note_progress(self, delivered, wal_end):
        if self._lap_end is None:
            self._lap_end = wal_end
        elif self._laps_left and delivered > self._lap_end:
            self._laps_left -= 1
            self._lap_end = wal_end

    def sample_postgres(self, client):
        excused = self._laps_left > 0
        if row := client.row(f"SELECT sum(balance) FROM ({BALANCES}) AS balances"):
            self._judge(row[0], excused)

    def sample_feldera(self, tables):
        total = 0
        for name in MONEY_TABLES:
            column = tables[name].names.index("balance")
            total += sum(row[column] for row in tables[name].rows())
        self._judge(total, self._laps_left > 0)

    def _judge(self, total, excused):
        if excused:
            self.excused += 1
        elif total == TOTAL:
            self.right += 1
        else:
            self.wrong.append(f"{total}, not {TOTAL}, at {time.strftime('%X', time.gmtime())}")
