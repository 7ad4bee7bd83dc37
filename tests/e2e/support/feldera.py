"""A Feldera pipeline for one test, driven only through the public API, so that it can be real."""

import base64
import json
import os
import re
import tomllib
import uuid
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from harness.feldera.server import FelderaDouble
from harness.waiting import wait_until
from support.compare import assert_equal_to_source
from support.pipeline import parse_lines

REAL_URL = os.environ.get("TIDEMARK_TEST_FELDERA_URL")
REAL_TOKEN = os.environ.get("TIDEMARK_TEST_FELDERA_TOKEN")
COMPILE_SECONDS = 900


def _native(value, sql_type):
    """From a query's spelling to the event format's."""
    if value is None:
        return None
    match sql_type["type"]:
        case "ARRAY":
            return [_native(item, sql_type["component"]) for item in value]
        case "DECIMAL":
            return format(Decimal(value), "f")
        case "VARIANT":
            return json.loads(value)
        case "VARBINARY":
            return base64.b64encode(bytes.fromhex(value)).decode()
        case "TIMESTAMP" | "TIMESTAMP_TZ":
            return datetime.fromisoformat(value).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return value


def setting_in(log, key):
    """The value that a printed fix gives to `key`, read as TOML."""
    line = re.findall(rf"\b{key} = (?:\[.*?\]|\"\w+\"|\w+)", log)[-1]
    return tomllib.loads(line)[key]


class Feldera(ExitStack):
    """On the server at `url`, or else on a double, which is then `self.double`."""

    def __init__(self, pipeline, db, url=None):
        super().__init__()
        self.pipeline = pipeline
        self.db = db
        self.name = f"tidemark-test-{uuid.uuid4().hex[:12]}"
        self._server = None if url else self.enter_context(FelderaDouble())
        self._base = (url or self._server.url).rstrip("/")
        self._token = REAL_TOKEN if url else None
        pipeline.sink.update(url=f"feldera+{self._base}/{self.name}")
        if self._token:
            pipeline.sink["token"] = self._token

    @property
    def double(self):
        return self._server.pipelines[self.name]

    @property
    def server(self):
        return self._server

    def generated_sql(self):
        return self.pipeline.command("feldera-sql").wait().out_path.read_text()

    def deploy(self, sql=None):
        """By default, what `tidemark feldera-sql` prints."""
        program = {
            "name": self.name,
            "description": "",
            "program_code": sql or self.generated_sql(),
        }
        self._call("PUT", "", program | {"runtime_config": {}, "program_config": {}})
        self.callback(self._remove)
        status = self._wait_for("program_status", "Success", "SqlError", "RustError", "SystemError")
        assert status == "Success", self._describe()
        self._call("POST", "/start")
        self._wait_for("deployment_status", "Running")
        return self

    def redeploy(self, sql=None):
        self.double.sql = sql or self.generated_sql()
        self.double.start()

    def query(self, sql):
        return parse_lines(self._call("GET", "/query?" + urlencode({"sql": sql, "format": "json"})))

    def rows(self, table):
        inputs = self._describe()["program_info"]["schema"]["inputs"]
        (fields,) = (entry["fields"] for entry in inputs if entry["name"] == table)
        types = {field["name"]: field["columntype"] for field in fields}
        quoted = table.replace('"', '""')
        rows = self.query(f'SELECT * FROM "{quoted}"')
        return [{name: _native(value, types[name]) for name, value in row.items()} for row in rows]

    def tamper(self, table, deleted_ids, rows):
        changes = [{"delete": {"id": id}} for id in deleted_ids] + [{"insert": row} for row in rows]
        options = "format=json&update_format=insert_delete&array=true"
        token = json.loads(self._call("POST", f"/ingress/{table}?{options}", changes))["token"]
        status = "/completion_status?" + urlencode({"token": token})
        wait_until(lambda: json.loads(self._call("GET", status))["status"] == "complete")

    def assert_equal(self, table="t"):
        assert_equal_to_source(self.db, table, self.rows(table))

    def _call(self, method, path, body=None):
        headers = {"Content-Type": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        data = None if body is None else json.dumps(body).encode()
        request = Request(
            f"{self._base}/v0/pipelines/{self.name}{path}", data, headers, method=method
        )
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.read()

    def _describe(self):
        return json.loads(self._call("GET", ""))

    def _wait_for(self, key, *values):
        wait_until(lambda: self._describe()[key] in values, f"{key} {values}", COMPILE_SECONDS)
        return self._describe()[key]

    def _remove(self):
        self._call("POST", "/stop?force=true")
        self._wait_for("deployment_status", "Stopped")
        self._call("POST", "/clear")
        self._wait_for("storage_status", "Cleared")
        self._call("DELETE", "")
