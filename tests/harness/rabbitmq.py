"""A throwaway RabbitMQ on loopback, with a port mapper of its own."""

import json
import os
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pika

from harness.process import ServerProcess
from harness.tools import TOOLS
from harness.waiting import free_port

PREFIX = TOOLS / "rabbitmq"
SCRIPTS = PREFIX / "lib/rabbitmq/sbin"
MISSING = "RabbitMQ is not installed; ./dev gets it if micromamba is on PATH"


def installed() -> bool:
    return (SCRIPTS / "rabbitmq-server").exists()


class PortMapper(ServerProcess):
    """Erlang would otherwise start one that listens everywhere, and outlives us."""

    def __init__(self) -> None:
        super().__init__("epmd")
        self.port = free_port()

    def start(self) -> None:
        def listens() -> bool:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True
            return False

        command = [str(PREFIX / "bin/epmd"), "-address", "127.0.0.1", "-port", str(self.port)]
        self.launch(command, listens)


class RabbitMq(ServerProcess):
    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        users: Mapping[str, tuple[str, str, str]] | None = None,
    ) -> None:
        """Each user has its name as its password, and may configure, write and read those names."""
        super().__init__("rabbitmq")
        self.port = free_port()
        self.url = f"amqp://127.0.0.1:{self.port}"
        self._mapper = PortMapper()
        rights = {"guest": (".*", ".*", ".*"), **(users or {})}
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": name, "password": name, "tags": []} for name in rights],
            "permissions": [
                {"user": name, "vhost": "/", "configure": configure, "write": write, "read": read}
                for name, (configure, write, read) in rights.items()
            ],
        }
        (self.home / "definitions.json").write_text(json.dumps(definitions))
        lines = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "distribution.listener.interface": "127.0.0.1",
            "load_definitions": self.home / "definitions.json",
            "log.console": "true",
            "log.file": "false",
            **(settings or {}),
        }
        (self.home / "rabbitmq.conf").write_text("".join(f"{k} = {v}\n" for k, v in lines.items()))
        (self.home / "plugins").write_text("[rabbitmq_auth_mechanism_ssl].")
        on_loopback = "-kernel inet_dist_use_interface {127,0,0,1}"
        self._env = {
            "PATH": f"{PREFIX / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._mapper.port),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.home / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.home / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.home / "data"),
            "RABBITMQ_LOG_BASE": str(self.home),
            "RABBITMQ_CTL_ERL_ARGS": on_loopback,
            # The script then becomes the server, and is not left in front of it.
            "RABBITMQ_ALLOW_INPUT": "1",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"-noinput {on_loopback}",
        }

    def __enter__(self) -> "RabbitMq":
        self._mapper.__enter__()
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._mapper.__exit__()

    def start(self) -> None:
        self.launch(
            [SCRIPTS / "rabbitmq-server"], lambda: "startup complete" in self.log(), self._env
        )

    def control(self, *arguments: str) -> None:
        command = [str(SCRIPTS / "rabbitmqctl"), *arguments]
        subprocess.run(command, env=os.environ | self._env, check=True, capture_output=True)

    def connect(self) -> Any:
        return pika.BlockingConnection(
            pika.ConnectionParameters("127.0.0.1", self.port, heartbeat=0)
        )
