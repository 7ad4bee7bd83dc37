"""One database of a MySQL or MariaDB test server."""

import json
from datetime import UTC, datetime
from decimal import Decimal

from pymysql.constants import FIELD_TYPE
from pymysql.converters import conversions

from harness.waiting import wait_until

LOGIN = "cdc:secret"
ACCOUNT = """CREATE USER IF NOT EXISTS cdc IDENTIFIED BY 'secret';
             GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc;
             GRANT SELECT ON {}.* TO cdc"""
CONVERSIONS = conversions | {
    FIELD_TYPE.JSON: lambda text: json.loads(text, parse_float=Decimal),
    FIELD_TYPE.TIMESTAMP: lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
}


def run(connection, statements, *parameters):
    """Gives the cursor of the last statement."""
    cursor = connection.cursor()
    cursor.execute(statements, parameters or None)
    while connection._result.has_next:
        cursor.nextset()
    return cursor


class Database:
    """Tidemark's account has the least that the manual asks for."""

    def __init__(self, server, name="shop", create=True):
        self.server = server
        self.name = name
        self.is_mariadb = server.is_mariadb
        self.url = server.url(name, LOGIN)
        self._connections = []
        if create:
            with server.connect() as admin:
                run(admin, f"CREATE DATABASE {name}; {ACCOUNT.format(name)}")
        self._main = self.connect() if create else None

    def connect(self, database=True):
        connection = self.server.connect(
            self.name if database else None, conv=CONVERSIONS, init_command="SET time_zone='+00:00'"
        )
        self._connections.append(connection)
        return connection

    def close(self):
        while self._connections:
            if (connection := self._connections.pop()).open:
                connection.close()

    def reconnect(self, database=True):
        self.close()
        self._main = self.connect(database)

    def restart(self):
        """After a crash."""
        self.server.kill()
        self.server.start()
        self.reconnect()

    def sql(self, statements, *parameters):
        return run(self._main, statements, *parameters)

    def rows(self, query, *parameters):
        return list(self.sql(query, *parameters))

    def value(self, query, *parameters):
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def gtids(self):
        name = "gtid_binlog_pos" if self.is_mariadb else "gtid_executed"
        return self.value(f"SELECT @@global.{name}").replace("\n", "")

    def purge_binlogs(self):
        """The server keeps a file that a reader has yet to leave, or that recovery needs."""

        def purge():
            self.sql(f"PURGE BINARY LOGS TO '{self.rows('SHOW BINARY LOGS')[-1][0]}'")
            return len(self.rows("SHOW BINARY LOGS")) == 1

        self.sql("FLUSH NO_WRITE_TO_BINLOG BINARY LOGS")
        wait_until(purge, "the binlogs to go")

    def reset_binlogs(self):
        is_old = self.is_mariadb or self.server.flavor == "mysql-8.0"
        self.sql("RESET MASTER" if is_old else "RESET BINARY LOGS AND GTIDS")

    def readers(self):
        return [
            id
            for (id,) in self.rows(
                "SELECT id FROM information_schema.PROCESSLIST WHERE command LIKE 'Binlog Dump%' "
                "AND user = 'cdc'"
            )
        ]

    def replicate(self, primary):
        """For a database that has yet to be created here."""
        self.reconnect(database=False)
        self.sql(
            f"CHANGE MASTER TO master_host = '127.0.0.1', master_port = {primary.server.port}, "
            "master_user = 'root', master_use_gtid = slave_pos"
            if self.is_mariadb
            else "CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', source_user = 'root', "
            f"source_port = {primary.server.port}, source_auto_position = 1"
        )
        self.sql("START REPLICA")
        self.catch_up_with(primary)
        self.reconnect()

    def catch_up_with(self, primary):
        wait = "MASTER_GTID_WAIT" if self.is_mariadb else "WAIT_FOR_EXECUTED_GTID_SET"
        assert self.value(f"SELECT {wait}(%s, 60)", primary.gtids()) == 0

    def promote(self):
        self.sql("STOP REPLICA; RESET REPLICA ALL")
