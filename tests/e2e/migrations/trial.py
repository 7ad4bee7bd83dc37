"""One seed: a random schema and random migrations, into a log and three mirrors."""

import json
import re
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from random import Random
from urllib.error import HTTPError

import psycopg

from harness.redis_server import RedisServer
from harness.waiting import PATIENCE
from migrations import oracle
from migrations.author import Author
from support.pipeline import Pipeline

ROUNDS = 3
MOST_FIXES = 30
# The first two make all their tables. The others begin with a dump of the source's schema.
REPLICAS = {
    "made": {"create_tables": True},
    "full": {"create_tables": "full"},
    "altered": {"create_tables": True, "alter_tables": True},
    "by hand": {"create_tables": True},
}
STATEMENT = re.compile(r"\b(?:ALTER|CREATE|DELETE FROM|DROP) [^;]+;")
GIVEN_UP = re.compile(r"ALTER TABLE \w+ (?:DROP|RENAME) (?!TO|CONSTRAINT)(\w+)(?: TO (\w+))?")


class Trial(ExitStack):
    """Neither role is a superuser. `search` may be None."""

    def __init__(self, seed, server, search, directory):
        super().__init__()
        self.seed, self.server, self.search = seed, server, search
        self.name = f"seed{seed}"
        self.random = Random(seed)
        self.replica_kind = list(REPLICAS)[seed % len(REPLICAS)]
        self.directory = directory / self.name
        self.script = []
        self.fixes = 0
        self.migrations = 0
        self.process = None
        self.tables = {}
        self.renamed_columns = set()

    def _database(self, admin, name):
        admin.execute(
            f"CREATE DATABASE {name} OWNER {self.name}"
            + " STRATEGY file_copy" * (self.version >= 15)
        )
        self.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
        url = self.server.url(name, self.name)
        return url, self.enter_context(
            psycopg.connect(url, autocommit=True, prepare_threshold=None)
        )

    def _set_up(self):
        admin = self.enter_context(self.server.connect())
        self.version = admin.info.server_version // 10000
        admin.execute(f"CREATE ROLE {self.name} LOGIN REPLICATION")
        source_url, self.source = self._database(admin, self.name)
        replica_url, self.replica = self._database(admin, f"{self.name}_copy")
        self.callback(self._drop_slot, admin)
        self.author = Author(self.source, self.random)
        self.run("CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad')")
        self.run("CREATE TYPE spot AS (f0 int, f1 text)")
        for key in ("id", None, None):
            self.run(*self.author.create_table(key=key))
        for table in self.author.tables() * 6:
            self.run(self.author.insert(table))
        if self.replica_kind in ("altered", "by hand"):
            dump = subprocess.check_output([self.server.binaries / "pg_dump", "-sO", source_url])
            subprocess.run(
                [self.server.binaries / "psql", "-qX", replica_url],
                input=dump,
                check=True,
                capture_output=True,
            )

        self.redis = self.enter_context(RedisServer())
        self.directory.mkdir()
        self.pipeline = self.enter_context(closing(Pipeline(source_url, self.directory)))
        self.pipeline.source["tables"] = ["*"]
        self.pipeline.sink["schema_events"] = True
        self.pipeline.config["name"] = self.name
        sinks = self.pipeline.config["sinks"]
        sinks["replica"] = {"url": replica_url, "two_way": False, **REPLICAS[self.replica_kind]}
        sinks["cache"] = {"url": self.redis.url, "value": "json", "tables": ["k*"]}
        if self.search:
            sinks["search"] = {
                "url": f"opensearch+{self.search.url}",
                "index": self.name + "-{table}",
                "tables": ["k*"],
                "index_settings": {"number_of_replicas": 0},
            }
            self.callback(self.search.call, "DELETE", f"/{self.name}-*")

    def _drop_slot(self, admin):
        admin.execute(
            "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = %s",
            [self.name],
        )
        admin.execute(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
            "WHERE database = %s",
            [self.name],
        )

    def note(self, text):
        self.script.append(" ".join(text.split()))

    def run(self, step):
        """False if the server refuses it."""
        statement = step() if callable(step) else step
        try:
            self.source.execute(statement)
        except psycopg.Error as error:
            if not error.sqlstate or "replica identity" in str(error).lower():
                raise
            return False
        self.note(statement)
        for names in GIVEN_UP.findall(statement):
            self.renamed_columns.update(names)
        return True

    def migrate(self):
        table, steps = self.author.migration()
        steps = [lambda: self.author.change(table), *steps]
        steps += [lambda: self.author.change(self.random.choice(self.author.tables()))] * 2
        if self.random.random() < 0.7:
            for step in steps:
                with suppress(psycopg.errors.UndefinedTable):
                    self.run(step)
                self.disturb()
            return
        self.run("BEGIN")
        for step in steps:
            if self.run_in_transaction(step) is False:
                break
        self.note(f"-- {self.source.execute('COMMIT').statusmessage}")

    def run_in_transaction(self, step):
        if self.random.random() < 0.5:
            return self.run(step)
        self.run("SAVEPOINT step")
        return self.run("RELEASE step" if self.run(step) else "ROLLBACK TO step")

    def disturb(self):
        chance = self.random.random()
        if self.process and chance < 0.04:
            self.note("-- killed and started")
            self.process.kill()
            self.process = self.pipeline.start()
        elif self.process and chance < 0.2:
            self.note("-- waited a moment")
            self.pipeline.spawn(
                "wait", "-c", "tidemark.toml", "--lsn=now", "--timeout=300ms"
            ).popen.wait()

    def faults(self):
        before, now = self.tables, oracle.read_tables(self.source)
        replayed = oracle.replay(self.pipeline.events)
        there = dict(self.replica.execute(oracle.TABLES).fetchall())
        found = {}
        for name, table in now.items():
            rows = oracle.rows_of(self.replica, name) if name in there else [{"no": "table"}]
            ignored = set()
            if self.replica_kind != "full":
                # Each side computes its own, which are not streamed.
                here = oracle.Table(self.replica, name, there[name]) if name in there else table
                ignored = table.generated | here.generated
            found["replica", name] = oracle.differences(table.rows, rows, ignored)
            if name in there:
                found["replica", name] += oracle.field_differences(self.source, self.replica, name)
            found["log", name] = oracle.log_differences(name, table, replayed, self.renamed_columns)
        live = {table.oid for table in now.values()}
        # A table that was dropped keeps its copies, under whatever name it had taken by then.
        dropped = set(re.findall(r"DROP TABLE (\w+)", " ".join(self.script)))
        renamed_away = {
            name for name, table in before.items() if name not in now and table.oid in live
        } - dropped
        attached = {
            name
            for (name,) in self.source.execute("SELECT relname FROM pg_class WHERE relispartition")
        }
        for name in renamed_away & there.keys() - attached:
            found["replica", name] = ["it is still there under its old name"]
        for name in [*now, *renamed_away]:
            rows, ignored = (now[name].rows, now[name].generated) if name in now else ([], ())
            for mirror, held in self.keyed_mirrors(name) if name.startswith("k") else []:
                found[mirror, name] = oracle.differences(rows, held, ignored)
        return {place: what for place, what in found.items() if what}, now

    def keyed_mirrors(self, table):
        keys = self.redis.client.keys(f"{table}:*")
        yield (
            "cache",
            [oracle.parse(value) for value in keys and self.redis.client.mget(keys) if value],
        )
        if self.search:
            index = f"/{self.name}-{table}"
            self.search.call("POST", f"{index}/_refresh?ignore_unavailable=true")
            hits = self.search.call(
                "POST", f"{index}/_search?ignore_unavailable=true", {"size": 2000}
            )
            yield "search", [hit["_source"] for hit in hits["hits"]["hits"]]

    def follow_fixes(self, status):
        """False if no lane is parked."""
        parked = [sink for sink in status["sinks"] if sink["error"] and sink["error"]["fix"]]
        for sink in parked:
            error = sink["error"]
            assert sink["name"] == "replica", error
            assert self.replica_kind in ("altered", "by hand"), error
            self.fixes += 1
            self.note(f"-- parked: {error}")
            statements = STATEMENT.findall(error["fix"])
            assert statements, f"no SQL: {error}"
            assert self.fixes < MOST_FIXES, f"wedged: {error}"
            for statement in statements:
                self.replica.execute(statement)
        return bool(parked)

    def catch_up(self):
        while (process := self.pipeline.start("--until", "now")).popen.wait(PATIENCE) != 0:
            status = self.pipeline.command("status", "--json").wait().out_path.read_text()
            assert self.follow_fixes(json.loads(status)), process.log
        faults, self.tables = self.faults()
        assert not faults, f"silently wrong: {faults}"

    def converge(self):
        """With no restart, which would look at the catalog afresh."""
        deadline = time.monotonic() + PATIENCE
        while True:
            assert self.process.running, self.process.log
            status = self.process.status()
            if status and any(sink["lane"] == "parked" for sink in status["sinks"]):
                # The lane may be about to go on under a later survey, with another fix.
                self.process.stop()
                self.process = None
                return self.catch_up()
            waited = self.pipeline.spawn(
                "wait", "-c", "tidemark.toml", "--lsn=now", "--timeout=500ms"
            ).popen.wait()
            try:
                faults, tables = self.faults()
            except (psycopg.Error, HTTPError) as error:
                # A read may fail while its table is being altered or its index replaced.
                faults = error
            if not faults and waited == 0:
                self.tables = tables
                return None
            assert time.monotonic() < deadline, f"wrong or wedged: {faults} {status}"
            time.sleep(0.3)

    def play(self):
        self._set_up()
        self.catch_up()
        for _ in range(ROUNDS):
            is_running = self.random.random() < 0.5
            self.note("-- running" if is_running else "-- stopped")
            if is_running and not self.process:
                self.process = self.pipeline.stream()
            elif not is_running and self.process:
                self.process.kill()
                self.process = None
            for _ in range(self.random.randint(1, 4)):
                self.migrate()
                self.migrations += 1
            self.converge() if is_running else self.catch_up()
