"""A throwaway Redis, Valkey or sentinel on loopback."""

from typing import Any

from redis import Redis

from harness.process import ServerProcess
from harness.tools import TOOLS
from harness.waiting import free_port

VALKEY = TOOLS / "valkey/bin/valkey-server"
VALKEY_MISSING = "Valkey is not installed; ./dev gets it if micromamba is on PATH"


class RedisServer(ServerProcess):
    program = "redis-server"

    def __init__(self, *options: object) -> None:
        """It keeps nothing over a restart, unless the options say so."""
        super().__init__("redis")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", *options]
        self.client: Any = Redis("127.0.0.1", self.port, decode_responses=True)

    def start(self) -> None:
        self.launch(
            [self.program, *map(str, self._options)], lambda: "Ready to accept" in self.log()
        )


class ValkeyServer(RedisServer):
    program = str(VALKEY)


class Sentinel(ServerProcess):
    def __init__(self, *lines: str) -> None:
        """The lines are those of its config file."""
        super().__init__("sentinel")
        self.port = free_port()
        config = ["bind 127.0.0.1", f"port {self.port}", *lines]
        (self.home / "sentinel.conf").write_text("\n".join(config) + "\n")

    def start(self) -> None:
        self.launch(
            ["redis-server", self.home / "sentinel.conf", "--sentinel"],
            lambda: "+monitor" in self.log(),
        )
