"""A PostgreSQL sink under a role that owns its database and is no superuser."""

import re
import subprocess

import pytest

from support.stores import Replica

STATEMENT = re.compile(r"\b(?:ALTER|CREATE|DELETE FROM|DROP|GRANT) [^;\n]+;")


class OwnedReplica(Replica):
    def __init__(self, fixture):
        super().__init__(fixture)
        self.source = fixture("db")
        self.role = f"owner_{self.db.name}"
        self.db.sql(
            f"CREATE ROLE {self.role} LOGIN; ALTER DATABASE {self.db.name} OWNER TO {self.role}"
        )
        self.url = self.server.url(self.db.name, self.role)
        self.sink.update(url=self.url, two_way=False)

    def turn_foreign_keys_off(self):
        self.db.sql(f"ALTER ROLE {self.role} SET session_replication_role = replica")

    def copy_schema(self):
        """As a person would, so that the tables are not the sink's own."""
        dump = subprocess.check_output([self.server.binaries / "pg_dump", "-sO", self.source.url])
        subprocess.run(
            [self.server.binaries / "psql", "-qX", self.url],
            input=dump,
            check=True,
            capture_output=True,
        )
        self.sink["create_tables"] = False

    def differs(self, table):
        query = f"SELECT to_jsonb(t)::text FROM {table} t ORDER BY 1"
        is_there = self.db.value("SELECT to_regclass(%s)", table)
        return not is_there or self.db.rows(query) != self.source.rows(query)

    def assert_same(self, *tables):
        for table in tables:
            query = f"SELECT to_jsonb(t) FROM {table} t ORDER BY to_jsonb(t)::text"
            assert self.db.rows(query) == self.source.rows(query), table

    def follow_fixes(self):
        """Runs until it has caught up, and gives the causes for which it was parked."""
        causes = []
        while (process := self.pipeline.start("--until", "now")).popen.wait() != 0:
            cause, fix = process.log.splitlines()[-1].split("Fix: ")
            assert STATEMENT.findall(fix), process.log
            assert cause.split(" ", 1)[1] not in causes, f"the fix did not work: {process.log}"
            causes.append(cause.split(" ", 1)[1])
            self.db.sql(f"SET ROLE {self.role}; {' '.join(STATEMENT.findall(fix))} RESET ROLE")
        return causes


@pytest.fixture(name="replica")
def replica_fixture(request):
    with OwnedReplica(request.getfixturevalue) as replica:
        yield replica
