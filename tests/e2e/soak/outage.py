"""One server stays down for longer than the WAL budget allows, and the other sinks must keep up."""

import signal
import time

from support.database import lsn_number

WAL_BUDGET = "12MiB"
SECONDS_TO_KEEP_UP = 30
SINKS_OF = {"kafka": ["kafka", "kafka_once"]}


def sit_out(soak, server, seconds, kills_process):
    """While that server is down. The slot must move on without its sinks."""
    end = time.monotonic() + seconds
    down = SINKS_OF.get(server, [server])
    # A whole segment is skipped, which passes the budget without any writes.
    for _ in range(2):
        soak.source.run("SELECT pg_create_restore_point('outage'), pg_switch_wal()")
    _require_a_lap(soak, down)
    if kills_process:
        soak.supervisor.restart_by(signal.SIGKILL)
        _require_a_lap(soak, down)
    while time.monotonic() < end:
        _require_a_lap(soak, down)


def _require_a_lap(soak, down):
    soak.watch(0.5)
    target = soak.wal_end

    def behind():
        status = soak.supervisor.process.status()
        if not status:
            return ["the process"]
        positions = {sink["name"]: lsn_number(sink["durable"] or "0/0") for sink in status["sinks"]}
        positions["the slot"] = soak.confirmed
        return [name for name, lsn in positions.items() if name not in down and lsn < target]

    kept_up = soak.watch(SECONDS_TO_KEEP_UP, until=lambda: not behind())
    assert kept_up, f"{behind()} did not keep up without {down}"
    soak.note_progress()
