"""A throwaway MySQL or MariaDB on loopback, set up as Tidemark needs it."""

import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pymysql

from harness.process import ServerProcess
from harness.tools import TOOLS
from harness.waiting import free_port

MARIADB = "mariadb"
DEFAULT_FLAVOR = "mysql-8.4"
FLAVORS = [DEFAULT_FLAVOR, MARIADB, "mysql-8.0", "mysql-9"]
SERVER_IDS = count(1)

COMMON = {
    "log-bin": "binlog",
    "binlog-row-metadata": "FULL",
    "skip-name-resolve": "ON",
    "character-set-server": "utf8mb4",
}
OF_MYSQL = {"mysqlx": "OFF", "gtid-mode": "ON", "enforce-gtid-consistency": "ON"}
OF_MARIADB = {
    "binlog-format": "ROW",
    "log-slave-updates": "ON",
    "gtid-strict-mode": "ON",
}


def program(flavor: str, name: str = "mysqld") -> Path:
    return Path("/usr/sbin/mariadbd") if flavor == MARIADB else TOOLS / flavor / "bin" / name


class MySqlServer(ServerProcess):
    def __init__(
        self, flavor: str, settings: Mapping[str, object] | None = None, copy_of: Path | None = None
    ) -> None:
        """A copy of another's data has a UUID of its own. A setting of None is left out."""
        super().__init__(flavor)
        self.flavor = flavor
        self.is_mariadb = flavor == MARIADB
        self.port = free_port()
        self.data = self.home / "data"
        self.settings: dict[str, object] = {
            **COMMON,
            **(OF_MARIADB if self.is_mariadb else OF_MYSQL),
            "innodb-log-file-size" if self.is_mariadb else "innodb-redo-log-capacity": "16M",
            "server-id": next(SERVER_IDS),
            **(settings or {}),
        }
        if copy_of:
            shutil.copytree(copy_of, self.data, ignore=shutil.ignore_patterns("auto.cnf"))

    def _options(self, settings: Mapping[str, object]) -> list[str]:
        given = [f"--{name}={value}" for name, value in settings.items() if value is not None]
        # A server that starts deletes the temporary tables in its tmpdir, even another server's.
        places = [f"--datadir={self.data}", f"--tmpdir={self.home}"]
        return ["--no-defaults", "--user=root", *places, *given]

    def _initialize(self) -> None:
        sizes = {name: value for name, value in self.settings.items() if name.startswith("innodb")}
        command: list[str | Path] = (
            [
                "mariadb-install-db",
                *self._options(sizes),
                "--auth-root-authentication-method=normal",
            ]
            if self.is_mariadb
            else [program(self.flavor), *self._options(sizes), "--initialize-insecure"]
        )
        command += ["--skip-test-db"] * self.is_mariadb
        subprocess.run(command, check=True, capture_output=True)
        # With skip-name-resolve, localhost means only the socket.
        (self.home / "first.sql").write_text(
            "SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS root@'127.0.0.1';\n"
            "GRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        self.settings["init-file"] = self.home / "first.sql"

    def start(self) -> None:
        if not self.data.exists():
            self._initialize()
        place = {"bind-address": "127.0.0.1", "port": self.port, "socket": self.home / "socket"}
        self.launch([program(self.flavor), *self._options(place | self.settings)], self._answers)
        self.settings.pop("init-file", None)

    def _answers(self) -> bool:
        with suppress(pymysql.OperationalError):
            self.connect().close()
            return True
        return False

    def connect(self, database: str | None = None, **options: Any) -> Any:
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=database,
            autocommit=True,
            ssl_disabled=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
            **options,
        )

    def url(self, database: str, login: str = "root") -> str:
        return f"mysql://{login}@127.0.0.1:{self.port}/{database}"
