"""Runs one command and says what it cost."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_rss_mb: float


def measure(command: Sequence[str | Path]) -> Cost:
    """From start to exit. GNU time does the fork, so that our own memory is not counted."""
    os.sync()
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "--format=%U %S %M", f"--output={report.name}", *command]
        started = time.monotonic()
        finished = subprocess.run(timed, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - started
        if finished.returncode != 0:
            raise RuntimeError(
                f"{command[0]} exited with {finished.returncode}:\n{finished.stderr}"
            )
        user, system, rss_kib = map(float, report.read().split())
    return Cost(seconds, user + system, rss_kib * 1024 / 1e6)


def compile_peer(name: str, directory: Path, *libraries: str) -> Path:
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", *libraries], text=True)
    code = Path(__file__).with_name(f"{name}.cpp")
    subprocess.run(["c++", "-O2", code, "-o", directory / name, *flags.split()], check=True)
    return directory / name


def median(costs: Sequence[Cost]) -> Cost:
    """The median of each time, and the highest peak."""
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        statistics.median(cost.cpu_seconds for cost in costs),
        max(cost.peak_rss_mb for cost in costs),
    )


def take_turns(rounds: int, *contenders: Callable[[], T]) -> list[list[T]]:
    """Takes turns going first, so that drift in the machine's speed falls on all alike."""
    results: list[list[T]] = [[] for _ in contenders]
    for first in range(1, rounds + 1):
        for turn in range(first, first + len(contenders)):
            index = turn % len(contenders)
            results[index].append(contenders[index]())
    return results


def rotate(rounds: int, *contenders: Callable[[], Cost]) -> list[Cost]:
    return [median(costs) for costs in take_turns(rounds, *contenders)]


def interleave(
    rounds: int, ours: Callable[[], Cost], peer: Callable[[], Cost]
) -> tuple[Cost, Cost]:
    first, second = rotate(rounds, ours, peer)
    return first, second


def cost_so_far(pid: int) -> Cost:
    """Of a running process. The time is the clock's."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kib = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    ticks = os.sysconf("SC_CLK_TCK")
    return Cost(time.monotonic(), (int(user) + int(system)) / ticks, int(peak_kib) * 1024 / 1e6)
