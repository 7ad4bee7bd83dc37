"""Apicurio Registry, through its Confluent-compatible API."""

from harness.java import JARS, QUICK_START, JavaServer
from harness.waiting import free_port


class Registry(JavaServer):
    def __init__(self) -> None:
        self.port = free_port()
        self.path = "/apis/ccompat/v6"
        self.url = f"http://127.0.0.1:{self.port}{self.path}"
        address = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self.port}"]
        super().__init__("registry", [*QUICK_START, *address])

    def start(self) -> None:
        jar = next((JARS / "registry").glob("*-runner.jar"))
        self.launch([*self.java, "-jar", jar], lambda: "Listening on" in self.log())
