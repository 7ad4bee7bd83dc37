"""The part of docs/guides that is about MySQL."""

from contextlib import closing

from binlog.database import run
from support.database import Database
from support.guides import as_owner, follow


def test_leaving_mysql(shared_mysql, flavor, destination_server, tmp_path):
    old = shared_mysql(flavor)
    with closing(Database(destination_server)) as admin, old.connect() as old_admin:
        admin.sql("CREATE DATABASE left_mysql")
        try:
            with closing(Database(destination_server, "left_mysql")) as new:
                follow(
                    "cut-over",
                    tmp_path,
                    "From PostgreSQL",
                    NEW_URL=as_owner(new),
                    MYSQL_HOST="127.0.0.1",
                    MYSQL_TCP_PORT=old.port,
                    MYSQL_ADMIN="root",
                    SOURCE_PASSWORD="not-in-the-file",
                )
        finally:
            admin.sql("DROP DATABASE left_mysql WITH (FORCE)")
            run(old_admin, "DROP DATABASE IF EXISTS shop; DROP USER IF EXISTS tidemark")
    assert "not-in-the-file" not in (tmp_path / "work/tidemark.toml").read_text()
