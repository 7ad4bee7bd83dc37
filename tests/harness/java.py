"""What the Java servers share."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.process import ServerProcess
from harness.tools import TOOLS

JARS = TOOLS / "java"
KAFKA_CLASSPATH = ["-cp", f"{JARS}/kafka/*"]
MISSING = "Kafka, Debezium and the registry are not installed; ./dev gets them if mvn is on PATH"

# Tests are short, so start-up matters and peak speed does not. Benchmarks do not use these.
QUICK_START = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Xms768m",
    "-Xmx768m",
    "-XX:+UseTransparentHugePages",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]


def installed() -> bool:
    return (JARS / "pom.xml").exists() and shutil.which("java") is not None


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    def spell(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value).replace("\\", "\\\\")

    path.write_text("".join(f"{key}={spell(value)}\n" for key, value in properties.items()))
    return path


class JavaServer(ServerProcess):
    def __init__(self, name: str, java_options: Sequence[str]) -> None:
        super().__init__(name)
        self.java = ["java", *java_options, "-XX:-UsePerfData", f"-Djava.io.tmpdir={self.home}"]

    def run(self, *arguments: str | Path) -> None:
        subprocess.run([*self.java, *arguments], check=True, capture_output=True, cwd=self.home)
