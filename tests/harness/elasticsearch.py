"""A throwaway single-node Elasticsearch on loopback, with its security on."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness.java import JARS, QUICK_START
from harness.opensearch import SearchServer
from harness.process import UNPRIVILEGED

MISSING = "Elasticsearch is not installed; ./dev gets it if mvn is on PATH"
PASSWORD = "changeme"
# Each is also a user. The writer has just what docs/reference/search.md asks for.
ROLES = {
    "writer": ["read", "write", "create_index", "manage"],
    "reader": ["read", "view_index_metadata"],
}


def installation() -> Path | None:
    return next(JARS.glob("elasticsearch/*"), None) if shutil.which("java") else None


class Elasticsearch(SearchServer):
    def __init__(self, installed: Path) -> None:
        self.installed = installed
        super().__init__(
            "elasticsearch",
            installed,
            QUICK_START,
            {"xpack.security.enabled": "true", "xpack.security.autoconfiguration.enabled": "false"},
        )
        login = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
        self.headers["Authorization"] = f"Basic {login}"
        self.env = {
            "ES_JAVA_HOME": str(Path(shutil.which("java") or "").resolve().parents[1]),
            "ES_PATH_CONF": str(self.home / "config"),
            "ES_TMPDIR": str(self.home / "tmp"),
        }
        (self.home / "tmp").mkdir()
        roles = {
            name: {"indices": [{"names": ["*"], "privileges": privileges}]}
            for name, privileges in ROLES.items()
        }
        (self.home / "config/roles.yml").write_text(json.dumps(roles))
        # The tool takes seconds to start, so the other users copy the first one's hash.
        subprocess.run(
            [installed / "bin/elasticsearch-users", "useradd", "admin", "-p", PASSWORD],
            env=os.environ | self.env,
            check=True,
            capture_output=True,
        )
        users = self.home / "config/users"
        admin = users.read_text().strip()
        users.write_text("".join(admin.replace("admin", n, 1) + "\n" for n in ["admin", *ROLES]))
        members = ["superuser:admin", *(f"{name}:{name}" for name in ROLES), ""]
        (self.home / "config/users_roles").write_text("\n".join(members))

    def start(self) -> None:
        self.launch_server([*UNPRIVILEGED, self.installed / "bin/elasticsearch"], self.env)
