"""A throwaway Redis on loopback."""

from typing import Any

from redis import Redis

from harness.process import ServerProcess
from harness.waiting import free_port


class RedisServer(ServerProcess):
    def __init__(self, *options: object) -> None:
        """It keeps nothing over a restart, unless the options say so."""
        super().__init__("redis")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", *options]
        self.client: Any = Redis("127.0.0.1", self.port, decode_responses=True)

    def start(self) -> None:
        self.launch(
            ["redis-server", *map(str, self._options)], lambda: "Ready to accept" in self.log()
        )
