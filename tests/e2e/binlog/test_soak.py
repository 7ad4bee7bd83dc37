"""Two logs and two mirrors under random faults. See docs/internals/soak.md."""

import os
import random
import time
from collections import Counter

import pytest

from binlog.sinks import RedisCache, Replica
from binlog.workload import settle
from harness.waiting import wait_until
from support.lanes import lanes_fixture  # noqa: F401
from support.proxy import Proxy
from support.sinks import FileSink

MINUTES = float(os.environ.get("TIDEMARK_SOAK_MINUTES", "0"))
SEED = int(os.environ.get("TIDEMARK_SOAK_SEED", "1"))


class Faults:
    def __init__(self, lanes, workload, proxy, hook, cache):
        self.pipeline, self.workload, self.db = lanes.pipeline, workload, workload.db
        self.lanes, self.proxy, self.hook, self.cache = lanes, proxy, hook, cache
        self.process = lanes.start()
        self.has_column = False

    def kill(self):
        self.process.kill()
        self.process = self.pipeline.start()

    def stop(self):
        self.process.wait_for_status(bool).stop()
        self.process = self.pipeline.start()

    def cut_the_connections(self):
        self.proxy.cut()

    def crash_the_source(self):
        self.db.restart()

    def crash_the_cache(self):
        self.cache.restart()

    def migrate(self):
        self.db.sql(
            "ALTER TABLE journal "
            + ("DROP extra" if self.has_column else "ADD extra int DEFAULT 1")
        )
        self.has_column = not self.has_column

    def purge_during_an_outage(self):
        self.hook.answer(503)
        self.workload.wait_for_more(30)
        self.db.sql("FLUSH NO_WRITE_TO_BINLOG BINARY LOGS")
        kept = self.db.rows("SHOW BINARY LOGS")[-1][0]
        self.workload.wait_for_more(2)
        gtids = self.db.gtids()
        wait_until(lambda: self._checkpoint_includes(gtids), "the journal to hold the backlog")
        self.db.sql(f"PURGE BINARY LOGS TO '{kept}'")
        self.kill()
        self.hook.answer(204)

    def _checkpoint_includes(self, gtids):
        status = self.process.status()
        confirmed = (status and status["positions"]["confirmed"]) or "0/0"
        # With one writer, an offset is the number of its GTID.
        return int(confirmed.split("/")[1], 16) > int(gtids.rsplit("-", 1)[1])

    def all(self):
        names = [name for name in vars(Faults) if not name.startswith("_") and name != "all"]
        return [getattr(self, name) for name in names]


@pytest.mark.long
@pytest.mark.own_server
@pytest.mark.timeout(MINUTES * 60 + 600)
def test_every_sink_stays_right_through_random_faults(db, pipeline, workload, lanes):
    chance, landed = random.Random(SEED), Counter()
    log, hook = lanes.add("log", FileSink), lanes.hook()
    replica, cache = lanes.add("replica", Replica), lanes.add("cache", RedisCache)
    with Proxy(db) as proxy:
        pipeline.source["url"] = proxy.url
        faults = Faults(lanes, workload, proxy, hook, cache)
        workload.note_loaded()
        deadline = time.monotonic() + 60 * MINUTES
        with workload.in_background():
            while not landed or time.monotonic() < deadline:
                for fault in chance.sample(faults.all(), len(faults.all())):
                    workload.wait_for_more(chance.randrange(1, 60))
                    assert faults.process.running, faults.process.log
                    fault()
                    landed[fault.__name__] += 1
        settle(pipeline)
        faults.process.stop()
        pipeline.catch_up()
    print(f"Seed {SEED}: {workload.transactions} transactions, {dict(landed)}")
    for sink in (log, hook, replica, cache):
        workload.assert_delivered_to(sink, dropped=None if faults.has_column else "extra")
