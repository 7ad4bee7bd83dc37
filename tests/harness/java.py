"""A Java server with a directory of its own, which does not outlive us."""

import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.tools import TOOLS
from harness.waiting import wait_until

JARS = TOOLS / "java"
KAFKA_CLASSPATH = ["-cp", f"{JARS}/kafka/*"]
MISSING = "Kafka, Debezium and the registry are not installed; ./dev gets them if mvn is on PATH"

# Tests are short, so start-up matters and peak speed does not. Benchmarks do not use these.
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m"]


def installed() -> bool:
    return (JARS / "pom.xml").exists() and shutil.which("java") is not None


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    def spell(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value).replace("\\", "\\\\")

    path.write_text("".join(f"{key}={spell(value)}\n" for key, value in properties.items()))
    return path


class JavaServer:
    def __init__(self, name: str, java_options: Sequence[str]) -> None:
        self.name = name
        self.home = Path(tempfile.mkdtemp(prefix=f"tidemark-{name}-"))
        self._java = ["java", *java_options, "-XX:-UsePerfData", f"-Djava.io.tmpdir={self.home}"]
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

    def run(self, *arguments: str | Path) -> None:
        subprocess.run([*self._java, *arguments], check=True, capture_output=True, cwd=self.home)

    def launch(self, arguments: Sequence[str | Path], ready: Callable[[], bool]) -> None:
        command = ["setpriv", "--pdeathsig=KILL", *self._java, *arguments]
        with (self.home / "log").open("wb") as log:
            process = subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log)
        self._process = process
        wait_until(lambda: process.poll() is not None or ready(), self.name, timeout=150)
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
