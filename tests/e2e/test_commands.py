import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("t")

ROOT = Path(__file__).parents[2]


def tail(db, pipeline):
    """It has no status to ask for, so the server tells when it streams."""
    query = "SELECT pid FROM pg_stat_replication WHERE state = 'streaming'"
    others = set(db.rows(query))
    process = pipeline.command("tail")
    wait_until(lambda: set(db.rows(query)) - others or not process.running, "its stream")
    assert process.running, process.log
    return process


def test_run_needs_only_flags(db, pipeline):
    db.sql("INSERT INTO t VALUES (1)")
    flags = ["--source", db.url, "--table", "T", "--name", "shop", "--format", "json"]
    process = pipeline.spawn(
        "run", *flags, "--until", "now", env={"STATE_DIRECTORY": "kept"}
    ).wait()
    assert [event["op"] for event in process.events] == ["read"]
    assert db.leftovers() == [("tidemark_shop",)] * 2
    assert (pipeline.directory / "kept/shop/state.json").exists()


def test_the_source_can_come_from_pg_variables(db, pipeline):
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(db.server.port), "PGUSER": "postgres"}
    pipeline.spawn("run", "--table=t", "--until=now", env=env | {"PGDATABASE": db.name}).wait()
    assert len(db.leftovers()) == 2


def test_the_example_config_runs(db, pipeline):
    db.sql("CREATE SCHEMA billing")
    for table in ("orders", "billing.invoices"):
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
    flags = [
        "-c",
        shutil.copy(ROOT / "examples/tidemark.toml", pipeline.directory),
        "--until",
        "now",
    ]
    process = pipeline.spawn("run", *flags, env={"DATABASE_URL": db.url}).wait()
    assert [event["table"] for event in process.events] == ["orders"]
    assert "loaded 2 rows" in process.log


@pytest.mark.parametrize("command", [[], ["run"], ["tail"], ["drop"], ["feldera-sql"]])
def test_help_ends_in_examples(pipeline, command):
    text = pipeline.spawn(*command, "--help").wait().out_path.read_text()
    assert re.search(r"Examples:\n(  tidemark .*\n)+\s*$", text)


@pytest.mark.parametrize(
    ("arguments", "explanation"),
    [
        ([], "Usage"),
        (["rnu"], "rnu"),
        (["run", "--tabel", "t"], "--tabel"),
        (["run", "postgres://app:hunter2@db/x"], "unexpected argument"),
        (["run", "--table", "t"], "--source"),
        (["run", "-c", "absent.toml"], "absent.toml does not exist"),
        (["run", "-c", "."], "Is a directory"),
        (["run", "--source", "host=/none", "--until", "soon"], "--until"),
        (["run", "--source", "host=/none", "--format", "xml"], "--format"),
        (["run", "--source", "host=/none", "--sink", "stdout:", "--sink", "stdout:"], "duplicate"),
    ],
)
def test_usage_errors_exit_2_and_say_why(pipeline, arguments, explanation):
    process = pipeline.spawn(*arguments).wait(2)
    assert explanation in process.log
    assert "hunter2" not in process.log
    assert process.events == []


def test_logs_can_be_json(pipeline):
    pipeline.config["log"] = {"format": "json"}
    log = pipeline.catch_up().log
    pipeline.source["tables"] = ['"odd\n""name"']
    records = [json.loads(line) for line in (log + pipeline.refusal()).splitlines()]
    assert all(list(record) == ["time", "level", "message"] for record in records)
    assert [records[0]["level"], records[-1]["level"]] == ["info", "error"]


@pytest.mark.core
def test_tail_prints_live_changes_and_leaves_nothing_behind(db, pipeline):
    db.sql("INSERT INTO t VALUES (1)")
    process = tail(db, pipeline)
    db.sql("INSERT INTO t VALUES (2)")
    assert [event["new"]["id"] for event in wait_until(lambda: process.events)] == [2]
    process.popen.send_signal(signal.SIGINT)
    process.wait()
    wait_until(lambda: db.leftovers() == [])
    assert [path for path in pipeline.directory.iterdir() if path.is_dir()] == []


def test_tail_removes_what_a_killed_tail_left_but_not_what_a_live_one_uses(db, pipeline):
    live = tail(db, pipeline)
    in_use = db.leftovers()
    tail(db, pipeline).kill()
    wait_until(lambda: db.value("SELECT count(*) FROM pg_stat_replication") == 1)
    wait_until(lambda: len(db.leftovers()) == 3)
    tail(db, pipeline).stop()
    wait_until(lambda: db.leftovers() == in_use)
    live.stop()


def test_tail_by_a_role_that_cannot_publish_names_a_fix_that_lasts(db, pipeline):
    role = f"reader_{db.name}"
    db.sql(f"CREATE ROLE {role} LOGIN REPLICATION IN ROLE pg_read_all_data")
    pipeline.source["url"] = db.url.replace("postgres@", f"{role}@")
    assert "add the tables to publication tidemark_default" in pipeline.command("tail").wait(1).log
    db.sql("CREATE PUBLICATION tidemark_default FOR TABLE t")
    tail(db, pipeline).stop()


def test_tail_beside_a_pipeline_leaves_its_slot_alone(db, pipeline):
    pipeline.catch_up()
    process = tail(db, pipeline)
    db.sql("INSERT INTO t VALUES (1)")
    wait_until(lambda: process.events)
    process.stop()
    pipeline.catch_up()
    assert pipeline.events == process.events


@pytest.mark.core
def test_drop_removes_slot_publication_and_state(db, pipeline):
    db.sql("INSERT INTO t VALUES (1)")
    process = pipeline.stream()
    assert "another tidemark process" in pipeline.command("drop").wait(1).log
    process.stop()
    assert "would remove slot" in pipeline.command("drop", "--dry-run").wait().log
    assert len(db.leftovers()) == 2

    for _ in range(2):
        pipeline.command("drop").wait()
    assert db.leftovers() == []
    assert not pipeline.state_file.parent.exists()
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["read", "truncate", "read"]


def test_drop_leaves_someone_elses_publication_and_copes_with_damaged_state(db, pipeline):
    db.sql("CREATE PUBLICATION tidemark_default FOR TABLE t")
    pipeline.catch_up()
    pipeline.state_file.write_text("damaged")
    assert "leaving publication" in pipeline.command("drop").wait().log
    assert db.leftovers() == [("tidemark_default",)]


def test_drop_does_not_orphan_a_slot_elsewhere(db, pipeline):
    pipeline.catch_up()
    pipeline.source["slot"] = "another"
    assert "--force" in pipeline.command("drop").wait(1).log
    assert pipeline.state_file.exists()
    pipeline.command("drop", "--force").wait()
    assert not pipeline.state_file.exists()


def test_the_demo_finds_nothing_lost_or_repeated():
    demo = subprocess.run([ROOT / "scripts/demo.sh"], capture_output=True, text=True, check=False)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "Nothing was lost and nothing was repeated" in demo.stdout


def test_a_pattern_that_takes_too_long_is_named_and_lets_nothing_through(db, t, pipeline):
    slow = r"/public\.t\.(\w+_?)*_log/"
    db.sql(f"ALTER TABLE t ADD {'a' * 43}_logs text; INSERT INTO t VALUES (1)")
    pipeline.sink["shape"] = [{"exclude": [slow]}]
    assert slow in pipeline.command("check").wait(3).out_path.read_text()
    assert slow in pipeline.refusal(2)
    assert pipeline.events == []


@pytest.mark.parametrize("name", ["named", "default"])
def test_a_printed_command_finds_the_config_in_its_directory_and_drop_does_not(pipeline, t, name):
    pipeline.config["name"] = name
    pipeline.catch_up()
    assert name in pipeline.spawn("status").wait().out_path.read_text()
    assert "using ./tidemark.toml" in pipeline.spawn("check").wait().log
    assert "add -c FILE" in pipeline.spawn("drop").wait(2).log
