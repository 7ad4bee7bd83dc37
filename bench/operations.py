"""What waiters cost delivery, and how long a takeover takes."""

import json
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.measure import Cost, interleave
from bench.report import Row, speed_row
from bench.source import TIDEMARK, Source
from harness.waiting import wait_until

WAITERS = 1000


@contextmanager
def running(config: Path, state_dir: Path) -> Iterator["subprocess.Popen[bytes]"]:
    command: list[str | Path] = [TIDEMARK, "run", "-c", config, "--state-dir", state_dir]
    # One that was killed leaves its socket.
    (state_dir / "default/control.sock").unlink(missing_ok=True)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until((state_dir / "default/control.sock").exists)
            yield process
        finally:
            process.kill()


def ask(state_dir: Path, path: str) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(state_dir / "default/control.sock"))
    client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    return client


def answer(client: socket.socket) -> dict[str, object]:
    with client, client.makefile("rb") as reply:
        head, _, body = reply.read().partition(b"\r\n\r\n")
    if b" 200 " not in head:
        raise RuntimeError(body.decode())
    return dict(json.loads(body))


def waiters(source: Source, rounds: int) -> Iterator[Row]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    source.start_backlog()
    source.insert(300_000, per_transaction=1)

    def drain(clients: int) -> Cost:
        config = source.configure("never")
        state_dir = config.parent / "state"
        started = time.monotonic()
        with running(config, state_dir):
            path = f"/v1/wait?lsn={source.end}&timeout=5m"
            for client in [ask(state_dir, path) for _ in range(clients)]:
                answer(client)
            return Cost(time.monotonic() - started, 0, 0)

    costs = interleave(rounds, lambda: drain(WAITERS), lambda: drain(1))
    yield speed_row("300k transactions with 1,000 waiters, vs one", source.rows, costs, 0.9)


def takeover(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()

    def seconds(fate: signal.Signals) -> float:
        config = source.configure("never", 'url = "stdout:"\n[state]\nstore = "source"')
        first, second = config.parent / "first", config.parent / "second"
        with ExitStack() as stack:
            stack.callback(source.sql.execute, "DROP SCHEMA tidemark CASCADE")
            active = stack.enter_context(running(config, first))
            answer(ask(first, "/v1/wait?lsn=now&timeout=1m"))
            stack.enter_context(running(config, second))
            wait_until(lambda: answer(ask(second, "/v1/status"))["phase"] == "standing_by")
            started = time.monotonic()
            active.send_signal(fate)
            answer(ask(second, "/v1/wait?lsn=now&timeout=1m"))
            return time.monotonic() - started

    for state, fate in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
        longest = max(seconds(fate) for _ in range(rounds))
        work = f"Longest takeover from a {state} instance"
        yield Row(work, f"{longest:.1f} s", "", "", "10 s or less", longest <= 10)
