"""Throwaway PostgreSQL servers on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psycopg

from harness.process import UNPRIVILEGED
from harness.tools import SCRATCH, TOOLS
from harness.waiting import free_port, wait_until

DEFAULT_VERSION = 15

Connection = psycopg.Connection[tuple[Any, ...]]


def find_binaries(version: int) -> Path | None:
    for prefix in (Path(f"/usr/lib/postgresql/{version}"), TOOLS / f"postgresql-{version}"):
        if (prefix / "bin/postgres").exists():
            return prefix / "bin"
    return None


def _unprivileged(*command: str | Path) -> list[str]:
    """The server refuses to run as root, and must not outlive us however we end."""
    return ["setpriv", *UNPRIVILEGED, "--pdeathsig=QUIT", *map(str, command)]


class Server:
    def __init__(
        self,
        binaries: Path,
        settings: Mapping[str, object] | None = None,
        copy_of: Path | None = None,
    ) -> None:
        """`copy_of` is a stopped server's data directory, whose system id it then shares."""
        self.binaries = binaries
        self._copy_of = copy_of
        self.settings = {"wal_level": "logical", **(settings or {})}
        self.port = 0
        self.home = Path(tempfile.mkdtemp(prefix="tidemark-postgres-", dir=SCRATCH))
        self.data = self.home / "data"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.own(self.home)
            self.initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("immediate")
        shutil.rmtree(self.home)

    @staticmethod
    def own(path: Path) -> None:
        if os.geteuid() == 0:
            shutil.chown(path, "nobody", "nogroup")

    def run(self, *command: str | Path) -> None:
        """Runs a command as the server's user."""
        subprocess.run(_unprivileged(*command), check=True, cwd=self.home, stdout=subprocess.PIPE)

    def initialise(self) -> None:
        if self._copy_of:
            self.run("cp", "--archive", self._copy_of, self.data)
            return
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        self.run(self.binaries / "initdb", "--no-sync", *options, self.data)

    def start(self) -> None:
        """Keeps its port over a restart. Another process may grab a free port before we do."""
        first_start = self.port == 0
        for _ in range(5):
            if first_start:
                self.port = free_port()
            if self._launch():
                return
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}")

    def _launch(self) -> bool:
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            **self.settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = _unprivileged(self.binaries / "postgres", "-D", self.data, *options)
        with (self.home / "log").open("ab") as log:
            process = subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log)
        self._process = process
        wait_until(lambda: process.poll() is not None or self._ready(process), "PostgreSQL")
        return process.poll() is None

    def _ready(self, process: subprocess.Popen[bytes]) -> bool:
        try:
            lines = (self.data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[0] == str(process.pid) and lines[7].strip() == "ready"

    def stop(self, mode: str = "fast", timeout: float = 60) -> None:
        if self._process is not None:
            signals = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
            self._process.send_signal(signals[mode])
            self._process.wait(timeout)

    def kill(self) -> None:
        self.stop("immediate")

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> Connection:
        return psycopg.connect(self.url(database), autocommit=True, prepare_threshold=None)

    def log(self) -> str:
        return (self.home / "log").read_text(errors="replace")


class Standby(Server):
    """Follows `primary` through a physical slot named standby1."""

    def __init__(self, primary: Server, settings: Mapping[str, object] | None = None) -> None:
        own = {"hot_standby_feedback": "on", **(settings or {})}
        super().__init__(primary.binaries, {**primary.settings, **own})
        self.primary = primary

    def initialise(self) -> None:
        options = ["--no-sync", "--checkpoint=fast", "--write-recovery-conf", "--no-manifest"]
        source = [f"--dbname={self.primary.url()}", "--create-slot", "--slot=standby1"]
        self.run(self.binaries / "pg_basebackup", *options, *source, f"--pgdata={self.data}")
