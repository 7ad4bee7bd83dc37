"""What goes wrong. Each fault says whether it landed."""

import random
import signal
import time
from collections import Counter
from functools import partial
from itertools import dropwhile

from soak import outage
from soak.sinks import Log

SPILL_DIRECTORY = "spill"
# PostgreSQL's and Kafka's clients leave it to TCP to end a silent connection.
SECONDS_OF_SILENCE = {"postgres": 2, "kafka": 2, "search": 2}
LONGER_THAN_TIMEOUTS = 5


def dealt(cards, chance):
    """Without end, and every card once before any comes again."""
    while True:
        yield from chance.sample(cards, len(cards))


class Faults:
    def __init__(self, soak, jvm_starter):
        self._soak = soak
        self._jvm_starter = jvm_starter
        self._jvm_start = None
        self.landed = Counter()
        self.history = []

    def drawn(self, seed, spares_process):
        """Names and faults, in an order that depends only on the seed."""
        chance = random.Random(f"{seed} {spares_process}")
        sinks = self._soak.sinks

        def family(verb, fault, targets):
            return dealt([(f"{verb} {name}", partial(fault, name)) for name in targets], chance)

        # Every sink depends on the source's connection, so it gets more than its share.
        links = ["source", "source", *sinks.proxies]
        restarts = family("restart", self._restart_sink, [*sinks.servers, "feldera"])
        families = [
            family("restart the source,", self._restart_source, ["fast", "immediate"]),
            family("cut", self._cut, links),
            family("blackhole", self._blackhole, links),
            restarts,
        ]
        if not spares_process:
            signals = family("send", self._signal, ["SIGKILL"] * 5 + ["SIGTERM"])
            disks = family("fill the disk for", self._fill_disk, ["state", "spill"])
            families += [signals, signals, disks, restarts]
        return map(next, dealt(families, chance))

    def slow_restarts(self, seed):
        names = list(self._soak.sinks.slow_servers)
        cards = [(f"restart {name}", partial(self._restart_jvm, name)) for name in names]
        return dealt(cards, random.Random(seed))

    def outages(self, seed, seconds, spares_process):
        """The part that kills the process starts with a log, and the other with a mirror."""
        sinks = self._soak.sinks
        names = dealt(list(sinks.servers | sinks.slow_servers), random.Random(f"{seed} outages"))
        for name in dropwhile(
            lambda name: isinstance(sinks.copies[name], Log) == spares_process, names
        ):
            yield f"long outage of {name}", partial(self._outage, name, seconds, not spares_process)

    def inflict(self, name, fault):
        self.history.append(f"{time.strftime('%H:%M:%S', time.gmtime())} {name}")
        if landed := fault():
            self.landed[name] += 1
        else:
            self.history[-1] += " (missed)"
        with (self._soak.pipeline.directory / "faults.log").open("a") as log:
            print(self.history[-1], file=log)
        return landed

    def jvm_is_starting(self):
        if self._jvm_start and self._jvm_start.done():
            self.wait_for_jvm()
        return self._jvm_start is not None

    def wait_for_jvm(self):
        start, self._jvm_start = self._jvm_start, None
        if start:
            start.result()

    def _signal(self, name):
        return self._soak.supervisor.restart_by(signal.Signals[name])

    def _restart_source(self, mode):
        self._soak.db.server.restart(mode)
        return True

    def _restart_sink(self, name):
        if name == "feldera":
            self._soak.totals["feldera"].excuse_a_load()
            self._soak.sinks.feldera.double.start()
            return True
        server = self._soak.sinks.servers[name]
        server.kill()
        try:
            self._soak.watch(0.3)
        finally:
            server.start()
        return True

    def _restart_jvm(self, name):
        if self.jvm_is_starting():
            return False
        server = self._soak.sinks.slow_servers[name]
        server.kill()
        self._jvm_start = self._jvm_starter.submit(server.start)
        return True

    def _outage(self, name, seconds, kills_process):
        soak = self._soak
        while self.jvm_is_starting():
            soak.watch(1)
        soak.require_recovery()
        server = (soak.sinks.servers | soak.sinks.slow_servers)[name]
        server.kill()
        try:
            outage.sit_out(soak, name, seconds, kills_process)
        finally:
            if name in soak.sinks.slow_servers:
                self._jvm_start = self._jvm_starter.submit(server.start)
            else:
                server.start()
        return True

    def _cut(self, link):
        return self._break_connections(link, 0)

    def _blackhole(self, link):
        return self._break_connections(link, SECONDS_OF_SILENCE.get(link, LONGER_THAN_TIMEOUTS))

    def _break_connections(self, link, silence):
        proxy = self._soak.source_proxy if link == "source" else self._soak.sinks.proxies[link]
        before = proxy.connections_broken
        # A webhook's connection lasts for only one request.
        deadline = time.monotonic() + 1
        while proxy.connections_broken == before and time.monotonic() < deadline:
            proxy.blackhole(silence)
            time.sleep(0.002)
        return proxy.connections_broken > before

    def _fill_disk(self, use):
        soak = self._soak
        spill = soak.pipeline.directory / SPILL_DIRECTORY
        before = soak.disk.refused_writes()
        soak.supervisor.note_disk(full=True)
        soak.disk.fill(spill if use == "spill" else soak.pipeline.state_file.parent)
        if use == "spill":
            soak.workload.hurry_a_large_transaction()
        if soak.watch(2.5, until=lambda: soak.disk.refused_writes() > before):
            soak.watch(0.7)
        soak.disk.heal()
        soak.supervisor.note_disk(full=False)
        return soak.disk.refused_writes() > before
