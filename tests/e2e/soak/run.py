"""One soak: puts the parts together, and paces the faults."""

import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

from soak.client import Client
from soak.faults import SPILL_DIRECTORY, Faults
from soak.outage import WAL_BUDGET
from soak.resources import Resources
from soak.sinks import TIMEOUT, Sinks
from soak.supervisor import Supervisor
from soak.totals import Totals
from soak.workload import TABLES, Workload
from support.background import repeating
from support.database import lsn_number
from support.disk import Disk
from support.pipeline import Pipeline
from support.proxy import Proxy

SECONDS_BETWEEN_FAULTS = (4, 5)
SECONDS_TO_RECOVER = 7
MOST_FAULTS_BETWEEN_JVM_RESTARTS = 45
FAULTS_BETWEEN_OUTAGES = 50
LONGEST_OUTAGE_SECONDS = 45
# Faults pause when a sink has stood still for the first, and the soak fails at the second.
SECONDS_STARVED = 20
SECONDS_STUCK = 120

POSITIONS = """SELECT confirmed_flush_lsn::text, pg_current_wal_flush_lsn()::text
               FROM pg_replication_slots WHERE confirmed_flush_lsn IS NOT NULL"""


class Soak(ExitStack):
    def __init__(self, db, binaries, directory, seed):
        super().__init__()
        self.db = db
        self.seed = seed
        self.pipeline = Pipeline(db.url, directory)
        self.disk = Disk(self.pipeline)
        self.workload = Workload(db, seed)
        self.supervisor = Supervisor(self.pipeline)
        self.totals = {"postgres": Totals(), "feldera": Totals()}
        self.resources = Resources(directory / "resources.log")
        # A server dies with the thread that started it, so this one outlives the sinks.
        self.faults = Faults(self, self.enter_context(ThreadPoolExecutor(1)))
        self.source_proxy = self.enter_context(Proxy(db))
        self.sinks = self.enter_context(Sinks(self.pipeline, db, binaries))
        self.source = self.enter_context(closing(Client(db)))
        self.callback(self.faults.wait_for_jvm)
        self.callback(self.supervisor.close)
        self.confirmed = self.wal_end = 0
        # The slot has passed this, and so has every sink.
        self._delivered = 0
        self._moved_at = None
        self._configure()

    def _configure(self):
        pipeline, directory = self.pipeline, self.pipeline.directory
        # Copies, so that a build during the soak changes nothing.
        pipeline.binary = shutil.copy(pipeline.binary, directory)
        pipeline.env["LD_PRELOAD"] = shutil.copy(pipeline.env["LD_PRELOAD"], directory)
        (self.disk.control / "trace").symlink_to(os.devnull)
        (directory / SPILL_DIRECTORY).mkdir()
        pipeline.source.update(
            url=self.source_proxy.url, tables=TABLES, timeout=TIMEOUT, spill_dir=SPILL_DIRECTORY
        )
        # Large transactions span batches, and small ones share them, which spares the CPU.
        pipeline.source["catch_up_window"] = "1MiB"
        pipeline.source["wal_budget"] = WAL_BUDGET
        pipeline.config["batch"] = {"max_bytes": "64KiB", "linger": "100ms"}
        # A backlog fills this memory, and the more there is, the larger a leak it could hide.
        pipeline.config["batch"]["memory"] = "1MiB"
        pipeline.config["shutdown_timeout"] = "3s"
        pipeline.server_settings(logical_decoding_work_mem="64kB")

    def run(self, seconds):
        self.sinks.feldera.double.behaviour.observer = self.totals["feldera"].sample_feldera
        with self.workload.running(), closing(Client(self.sinks.replica.db)) as replica:
            self.supervisor.start()
            self.supervisor.process.wait_until_streaming()
            self._moved_at = time.monotonic()
            with repeating(partial(self.totals["postgres"].sample_postgres, replica), pause=0.04):
                self._recover(SECONDS_STUCK)
                self._inflict_faults(seconds)
                while self.faults.jvm_is_starting():
                    self.watch(1)
                self._recover(SECONDS_STUCK)
                self._recover(SECONDS_STUCK)
        self._recover(SECONDS_STUCK)
        self.supervisor.stop()
        # Finishes a backfill that the last DDL may have left owing.
        self.supervisor.processes.append(self.pipeline.catch_up())
        self.db.reconnect()

    def watch(self, seconds, until=lambda: False):
        """Supervises and audits while the time passes. Whether `until` came true."""
        deadline = time.monotonic() + seconds
        while True:
            self._look()
            if until():
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.1)

    def require_recovery(self):
        assert self._recover(SECONDS_STUCK), "the sinks did not catch up"

    def note_progress(self):
        self._moved_at = time.monotonic()

    def _inflict_faults(self, seconds):
        chance = random.Random(self.seed)
        slow_restarts = self.faults.slow_restarts(self.seed)
        slow_every = min(MOST_FAULTS_BETWEEN_JVM_RESTARTS, max(int(seconds / 12), 5))
        outage_seconds = min(seconds / 6, LONGEST_OUTAGE_SECONDS)
        due = started = time.monotonic()
        number = 0
        # One process lives through the last third, so that a leak has time to show. However slow
        # the machine, each part lasts for one fault of every family, and an outage.
        for end, spares_process, fewest in [(seconds * 2 / 3, False, 9), (seconds, True, 5)]:
            faults = self.faults.drawn(self.seed, spares_process)
            outages = self.faults.outages(self.seed, outage_seconds, spares_process)
            enough = number + fewest
            while number < enough or time.monotonic() < started + end:
                number += 1
                is_slow = self.sinks.slow_servers and number % slow_every == 0
                is_outage = (enough - number) % FAULTS_BETWEEN_OUTAGES == 2
                deck = outages if is_outage else slow_restarts if is_slow else faults
                if self.faults.inflict(*next(deck)):
                    due += chance.uniform(*SECONDS_BETWEEN_FAULTS)
                    self._let_it_breathe(due)

    def _let_it_breathe(self, next_due):
        if self.faults.jvm_is_starting():
            self.watch(SECONDS_BETWEEN_FAULTS[0] / 2)
        else:
            self._recover(SECONDS_TO_RECOVER)
            self.watch(SECONDS_STUCK, lambda: self._seconds_still() < SECONDS_STARVED)
        self.watch(next_due - time.monotonic())

    def _recover(self, seconds):
        self._look()
        target = self.wal_end
        return self.watch(seconds, until=lambda: self._delivered >= target)

    def _seconds_still(self):
        return time.monotonic() - self._moved_at

    def _look(self):
        self.supervisor.tend()
        if self.faults.jvm_is_starting():
            self._moved_at = time.monotonic()
        if positions := self.source.row(POSITIONS):
            self.confirmed, self.wal_end = map(lsn_number, positions)
            # Past the budget the slot moves without the sinks, so it alone shows too little.
            status = self.supervisor.process.status()
            durable = lsn_number((status and status["positions"]["durable"]) or "0/0")
            delivered = min(self.confirmed, durable)
            if delivered > self._delivered:
                self._delivered, self._moved_at = delivered, time.monotonic()
                # Only now is it sure to have every sink open.
                self.resources.sample(self.supervisor.process)
            for totals in self.totals.values():
                totals.note_progress(delivered, self.wal_end)
        for name, totals in self.totals.items():
            assert not totals.wrong, f"{name} showed a total of {totals.wrong[0]}"
        assert self._seconds_still() < SECONDS_STUCK, "a sink or the slot has stopped moving"
