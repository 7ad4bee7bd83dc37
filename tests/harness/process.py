"""A server with a directory of its own, which does not outlive us."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.tools import SCRATCH
from harness.waiting import wait_until

# For a server that refuses to run as root.
UNPRIVILEGED = ["--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []


class ServerProcess:
    def __init__(self, name: str) -> None:
        self.name = name
        self.home = Path(tempfile.mkdtemp(prefix=f"tidemark-{name}-", dir=SCRATCH))
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.home)

    def start(self) -> None:
        raise NotImplementedError

    def launch(
        self,
        command: Sequence[str | Path],
        ready: Callable[[], bool],
        env: Mapping[str, str] | None = None,
    ) -> None:
        """The command may start with options for setpriv."""
        with (self.home / "log").open("wb") as log:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *command],
                cwd=self.home,
                env={**os.environ, **(env or {})},
                stdout=log,
                stderr=log,
            )
        self._process = process
        wait_until(lambda: process.poll() is not None or ready(), self.name, timeout=170)
        if process.poll() is not None:
            raise RuntimeError(f"{self.name} did not start:\n{self.log()[-4000:]}")

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def send_signal(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        if self._process is not None:
            self.send_signal(number)
            self._process.wait(60)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def log(self) -> str:
        return (self.home / "log").read_text(errors="replace")
