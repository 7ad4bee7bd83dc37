"""A throwaway MongoDB on loopback, alone or as a replica set, that asks for a login."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pymongo import MongoClient, WriteConcern
from pymongo.errors import OperationFailure, PyMongoError

from harness.process import ServerProcess
from harness.tools import TOOLS
from harness.waiting import free_port, wait_until

MONGOD = TOOLS / "mongodb/bin/mongod"
MISSING = "MongoDB is missing; ./dev test gets it if micromamba is on PATH"
ROOT = {"username": "root", "password": "root"}
LOOPBACK = ["--bind_ip", "127.0.0.1", "--nounixsocket"]
OPTIONS = [
    *LOOPBACK,
    *("--wiredTigerCacheSizeGB", "1"),
    *("--setParameter", "diagnosticDataCollectionEnabled=false"),
    *("--setParameter", "scramSHA256IterationCount=5000"),
    *("--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"),
]

Client = MongoClient[dict[str, Any]]


class MongoServer(ServerProcess):
    def __init__(self, *options: str, is_member: bool = True) -> None:
        super().__init__("mongodb")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.data = self.home / "data"
        self.data.mkdir()
        self.options = list(options)
        if is_member:
            key = self.home / "key"
            key.write_text("sharedbyall")
            key.chmod(0o600)
            self.options += ["--replSet", "rs", "--keyFile", str(key)]
        if is_member and "--oplogSize" not in options:
            self.options += ["--oplogSize", "1000"]

    def start(self) -> None:
        command = [str(MONGOD), "--dbpath", str(self.data), "--port", str(self.port), *OPTIONS]
        self.launch([*command, *self.options], lambda: "Waiting for connections" in self.log())

    def connect(self, **options: Any) -> Client:
        return MongoClient(self.address, directConnection=True, **options)

    def is_primary(self) -> bool:
        with suppress(PyMongoError), self.connect(serverSelectionTimeoutMS=500) as client:
            return bool(client.admin.command("hello")["isWritablePrimary"])
        return False

    def replicates_to(self, members: int) -> bool:
        """Whether it takes a write now, which that many members then have."""
        with suppress(PyMongoError), self.connect(serverSelectionTimeoutMS=500, **ROOT) as client:
            concern = WriteConcern(w=members, wtimeout=1000)
            client.harness.get_collection("writes", write_concern=concern).insert_one({})
            return True
        return False


class Router(ServerProcess):
    """The mongos of a sharded cluster."""

    def __init__(self, config: MongoServer) -> None:
        super().__init__("mongos")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.config = config

    def start(self) -> None:
        command = [MONGOD.with_name("mongos"), "--configdb", f"config/{self.config.address}"]
        self.launch(
            [*map(str, command), "--port", str(self.port), *LOOPBACK],
            lambda: "Waiting for connections" in self.log(),
        )


def initiate(members: Sequence[MongoServer]) -> None:
    """Makes them a replica set, with the user root."""
    config = {
        "_id": "rs",
        "members": [{"_id": i, "host": member.address} for i, member in enumerate(members)],
        "settings": {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 200},
    }
    with members[0].connect() as client:
        client.admin.command("replSetInitiate", config)

    def add_root() -> bool:
        with suppress(OperationFailure):
            for primary in filter(MongoServer.is_primary, members):
                with primary.connect() as client:
                    client.admin.command("createUser", "root", pwd="root", roles=["root"])
                return True
        return False

    wait_until(add_root, "a primary")
