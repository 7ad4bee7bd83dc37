import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

# In seconds.
PATIENCE = float(os.environ.get("TIDEMARK_TEST_PATIENCE", "60"))
# Below those that Linux hands to connections, and to listeners that ask for any port.
PORTS = range(20_000, 32_700)
PORTS_IN_A_BLOCK = 100


def wait_until(
    condition: Callable[[], T], what: str = "a condition", timeout: float = PATIENCE
) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result


def _binds(candidate: socket.socket, address: str | tuple[str, int]) -> bool:
    try:
        candidate.bind(address)
    except OSError:
        return False
    return True


def _own_ports() -> Iterator[int]:
    """A process claims a block of ports by holding a socket's name for as long as it lives."""
    claims = []
    for first in PORTS[::PORTS_IN_A_BLOCK]:
        claim = socket.socket(socket.AF_UNIX)
        if not _binds(claim, f"\0tidemark-test-ports-{first}"):
            claim.close()
            continue
        claims.append(claim)
        yield from range(first, first + PORTS_IN_A_BLOCK)


_ports = _own_ports()
_ports_lock = threading.Lock()


def free_port() -> int:
    """No other test is given it, so it stays free while its server starts or is down."""
    with _ports_lock:
        for port in _ports:
            with socket.socket() as probe:
                if _binds(probe, ("127.0.0.1", port)):
                    return port
    raise RuntimeError(f"the tests have used up the ports in {PORTS}")
