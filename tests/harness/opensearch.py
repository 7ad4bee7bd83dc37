"""A throwaway single-node OpenSearch on loopback."""

import json
import shutil
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from harness.java import QUICK_START
from harness.postgres import Server
from harness.process import UNPRIVILEGED, ServerProcess
from harness.tools import TOOLS
from harness.waiting import free_port

PREFIX = TOOLS / "opensearch"
HOME = PREFIX / "libexec/opensearch"
MISSING = "OpenSearch is not installed; ./dev gets it if micromamba is on PATH"


def installed() -> bool:
    return (PREFIX / ".complete").exists()


class SearchServer(ServerProcess):
    """What OpenSearch and Elasticsearch share."""

    def __init__(
        self, name: str, installed: Path, java_options: Sequence[str], more: Mapping[str, str]
    ) -> None:
        super().__init__(name)
        self.headers = {"Content-Type": "application/json"}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        config = shutil.copytree(installed / "config", self.home / "config")
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": self.home / "data",
            "path.logs": self.home / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            "path.repo": self.home / "snapshots",
            **more,
        }
        (config / f"{name}.yml").write_text(
            "".join(f"{key}: {value}\n" for key, value in settings.items())
        )
        # Its own choice of heap and collector would clash with ours, and it logs to
        # where it is installed.
        lines = (config / "jvm.options").read_text().splitlines()
        kept = [
            line
            for line in lines
            if not any(word in line for word in ("-Xm", "G1", "logs/", "-Xlog"))
        ]
        (config / "jvm.options").write_text("\n".join([*kept, *java_options, ""]))

    def launch_server(self, command: Sequence[str | Path], env: Mapping[str, str]) -> None:
        for path in [self.home, *self.home.rglob("*")]:
            Server.own(path)
        self.launch(command, lambda: "] started" in self.log(), env)
        self.call("GET", "/_cluster/health?wait_for_status=yellow&timeout=60s")

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, self.headers, method=method)
        with build_opener(ProxyHandler({})).open(request) as answer:
            return json.load(answer, parse_float=Decimal)


class OpenSearch(SearchServer):
    def __init__(self, java_options: Sequence[str] | None = None) -> None:
        """With `java_options`, as in a benchmark, nothing is tuned for short tests."""
        if java_options is None:
            # Lucene reads mapped files through method handles, which only C2 makes quick.
            super().__init__("opensearch", HOME, QUICK_START, {"node.store.allow_mmap": "false"})
        else:
            super().__init__("opensearch", HOME, java_options, {})

    def start(self) -> None:
        env = {
            "OPENSEARCH_JAVA_HOME": str(PREFIX / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(self.home / "config"),
            "OPENSEARCH_TMPDIR": str(self.home),
        }
        self.launch_server([*UNPRIVILEGED, HOME / "bin/opensearch"], env)
