"""/metrics, and the alert rules and the dashboard that read it."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import prometheus
from harness.prometheus import Prometheus, promtool
from harness.waiting import wait_until
from support.api import listen, serve
from support.http_server import Answer
from support.services import lacking
from support.stores import RedisCache, Webhook

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "packaging/prometheus"
RULES = SHIPPED / "alerts.yml"
DASHBOARD = ROOT / "packaging/grafana/dashboard.json"
TOKEN = "a-token-for-the-tests"
T = 'schema="public",table="t"'
OUT = 'sink="out"'


@pytest.fixture
def needs_prometheus():
    if not prometheus.installed():
        lacking(prometheus.MISSING)


@pytest.fixture
def hook(request, t):
    with Webhook(request.getfixturevalue) as hook:
        yield hook


@pytest.fixture
def cache(request, t):
    with RedisCache(request.getfixturevalue) as cache:
        yield cache


def wait_for(api, name, value):
    return wait_until(lambda: (found := api.metrics()).get(name) == value and found, name)


def by_op(metrics, name):
    ops = ["read", "insert", "update", "delete", "truncate"]
    return {op: metrics[f'{name} {T},op="{op}"'] for op in ops}


def alerts():
    """The text of each rule, by name."""
    return dict(rule.split("\n", 1) for rule in RULES.read_text().split("- alert: ")[1:])


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [
        target["expr"].replace("$pipeline", "default").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]


def example_config(directory, apis):
    """The shipped one, with these targets and no waiting."""
    shutil.copytree(SHIPPED, directory)
    (directory / "tidemark.token").write_text(TOKEN + "\n")
    config = directory / "prometheus.yml"
    targets = json.dumps([f"127.0.0.1:{api.port}" for api in apis])
    text, replaced = re.subn(r"targets: \[.*\]", f"targets: {targets}", config.read_text())
    assert replaced == 1
    config.write_text(text.replace("15s", "500ms"))
    return config


def test_the_rules_pass_their_unit_tests(needs_prometheus):
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", SHIPPED / "alerts_test.yml")
    unit_tests = (SHIPPED / "alerts_test.yml").read_text()
    assert set(re.findall(r"alertname: (\w+)\n.*\n *exp_alerts:", unit_tests)) == set(alerts())


def test_every_alert_has_its_section_in_the_docs():
    page = (ROOT / "docs/reference/operations.md").read_text()
    assert re.findall(r"^### (Tidemark\w+)$", page, re.MULTILINE) == list(alerts())
    for name, rule in alerts().items():
        assert f"runbook: docs/reference/operations.md#{name.lower()}\n" in rule
        assert "summary: " in rule
        severity = re.search(r"severity: (\w+)", rule)[1]
        assert f"### {name}\n\n{severity.title()}. " in page


def test_prometheus_scrapes_a_pair_of_instances(needs_prometheus, db, pipeline, cache, tmp_path):
    odd = 'a "b" \\n \\\n},é'
    quoted = '"' + odd.replace('"', '""') + '"'
    db.sql(f"CREATE TABLE {quoted} (id int PRIMARY KEY); INSERT INTO {quoted} VALUES (1), (2)")
    pipeline.source.update(tables=["*"], wal_budget="1GiB")
    pipeline.config.update(api={"token": TOKEN}, state={"store": "source"})
    active = serve(pipeline)
    standby = listen(pipeline, "--state-dir", "other")
    assert active.get("/metrics").status == 401
    active.headers = standby.headers = {"Authorization": f"Bearer {TOKEN}"}
    config = example_config(tmp_path / "prometheus", [active, standby])

    with Prometheus(config) as server:
        promtool("check", "config", config)
        standby.wait_for_phase("standing_by")
        db.sql("INSERT INTO t VALUES (1, 'a')")
        active.wait()
        pipeline.command("verify").wait()
        for api in (active, standby):
            promtool("check", "metrics", stdin=api.get("/metrics").text)

        families = set(re.findall(r"^# TYPE (\w+)", active.get("/metrics").text, re.MULTILINE))
        named = re.findall(r"tidemark_\w+", RULES.read_text() + DASHBOARD.read_text())
        assert {name.removesuffix("_bucket") for name in named} <= families

        wait_until(lambda: server.query("sum(up) == 2 and count(tidemark_verify_rows)"), "scrapes")
        ((labels, rows),) = server.query('tidemark_rows_total{op="read"} > 0')
        assert (labels["table"], rows) == (odd, 2)
        phases = {labels["phase"] for labels, _ in server.query("tidemark_phase == 1")}
        assert phases == {"streaming", "standing_by"}
        for query in dashboard_queries():
            server.query(query)

        def raised():
            """Whether pending or firing. Evaluated here, so as to judge only the present."""
            (group,) = server.call("rules")["groups"]
            return {rule["name"] for rule in group["rules"] if server.query(rule["query"])}

        # A scrape times out within its interval, so a slow one shows an instance as down.
        wait_until(lambda: raised() == set(), "no alert")
        standby.process.stop()
        active.process.stop()
        down = {"TidemarkNoActiveInstance", "TidemarkInstanceDown"}
        wait_until(lambda: raised() == down, "the alerts")


def test_rows_and_bytes_by_table_and_operation(db, t, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (1, 'abc'), (2, NULL)")
    pipeline.source["tables"] = ["t", "u"]
    pipeline.config["sinks"]["second"] = {"url": "file:second"}
    api = serve(pipeline)
    db.sql("INSERT INTO t VALUES (10, 'é'), (11, 'x'), (12, ''); INSERT INTO u VALUES (12345)")
    db.sql("UPDATE t SET v = 'longer' WHERE id = 10")
    db.sql("BEGIN; INSERT INTO t VALUES (13, 'never'); ROLLBACK")
    db.sql("DELETE FROM t WHERE id IN (1, 11)")
    db.sql("TRUNCATE t")
    api.wait()
    metrics = api.metrics()
    rows, sizes = by_op(metrics, "rows_total"), by_op(metrics, "row_bytes_total")
    # Each sink's load reads the table.
    assert rows == {"read": 4, "insert": 3, "update": 1, "delete": 2, "truncate": 1}
    assert sizes == {"read": 10, "insert": 9, "update": 8, "delete": 3, "truncate": 0}
    assert metrics['rows_total schema="public",table="u",op="insert"'] == 1
    assert metrics['row_bytes_total schema="public",table="u",op="insert"'] == 5


@pytest.mark.own_server(max_slot_wal_keep_size="1GB")
def test_a_failing_sink_shows_in_retries_lag_and_its_own_latency(db, pipeline, hook):
    pipeline.config["sinks"]["fast"] = {"url": "file:log"}
    pipeline.config["api"] = {"stuck_after": "1s"}
    api = serve(pipeline)
    healthy = wait_for(api, 'wal_status status="reserved"', 1)
    assert healthy['phase phase="streaming"'] == healthy["source_up"] == 1
    assert healthy["wal_budget_bytes"] == 2**30 // 5 * 4
    assert healthy["safe_wal_size_bytes"] == pytest.approx(2**30, rel=0.05)

    hook.decide = lambda _: Answer(503, b'a "reason"\n} 1\n')
    db.sql("INSERT INTO t VALUES (1)")
    stuck = wait_for(api, f"sink_stuck {OUT}", 1)
    assert stuck["ready"] == 0
    assert stuck["lag_seconds"] >= 1
    assert stuck["retained_wal_bytes"] > 0
    assert stuck["lag_bytes"] == stuck[f"sink_lag_bytes {OUT}"] > 0
    assert stuck[f"sink_holding_slot {OUT}"] == 1
    assert stuck['sink_holding_slot sink="fast"'] == stuck['sink_stuck sink="fast"'] == 0
    assert stuck['position_bytes position="received"'] > stuck['position_bytes position="durable"']
    assert "reason" not in api.get("/metrics").text

    hook.decide = lambda _: Answer(204)
    for id in (2, 3):
        api.wait()
        db.sql("INSERT INTO t VALUES (%s)", id)
    api.wait()
    metrics = wait_for(api, "ready", 1)
    assert metrics[f"sink_retries_total {OUT}"] == len(hook.requests) - len(hook.accepted) > 0
    assert metrics['sink_retries_total sink="fast"'] == metrics["source_retries_total"] == 0
    for sink in (OUT, 'sink="fast"'):
        prefix = f"sink_latency_seconds_bucket {sink}"
        buckets = [count for name, count in metrics.items() if name.startswith(prefix)]
        assert buckets == sorted(buckets)
        assert metrics[f'{prefix},le="+Inf"'] == metrics[f"sink_latency_seconds_count {sink}"] == 3
    assert metrics[f'sink_latency_seconds_bucket {OUT},le="1"'] <= 2
    assert metrics[f"sink_latency_seconds_sum {OUT}"] >= 1
    assert (
        metrics[f"sink_latency_seconds_sum {OUT}"] > metrics['sink_latency_seconds_sum sink="fast"']
    )

    db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
    wait_until(lambda: api.metrics()["source_retries_total"] > 0, "a retry")


def test_dead_letters(db, pipeline, hook):
    hook.sink["on_reject"] = "dead_letter"
    hook.decide = lambda request: Answer(422 if b"poison" in request.body else 204)
    api = serve(pipeline)
    assert api.metrics()[f"dead_letters_total {OUT}"] == 0
    db.sql("INSERT INTO t VALUES (1, 'poison'), (2, 'fine'), (3, 'poison')")
    api.wait()
    assert api.metrics()[f"dead_letters_total {OUT}"] == 2


def test_load_progress(db, pipeline, hook):
    db.sql("INSERT INTO t SELECT generate_series(1, 1000); ANALYZE t")
    hook.decide = lambda _: Answer(503)
    api = listen(pipeline)
    loading = wait_for(api, "load_rows", 1000)
    assert (loading['phase phase="loading"'], loading["ready"]) == (1, 0)
    assert 0 <= loading["load_progress_ratio"] <= 1
    hook.decide = lambda _: Answer(204)
    assert not {"load_rows", "load_progress_ratio"} & wait_for(api, "ready", 1).keys()


def test_drift_leaves_a_copy_wrong_until_a_backfill(db, pipeline, cache):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.source["on_drift"] = "warn"
    pipeline.catch_up()
    db.sql("ALTER TABLE t ADD COLUMN n int DEFAULT 7")
    api = serve(pipeline)
    metrics = api.metrics()
    assert metrics[f"drift_total {T}"] == metrics[f"copy_wrong {OUT},{T}"] == 1
    assert metrics["ready"] == 0
    pipeline.command("backfill", "t").wait()
    metrics = wait_for(api, "ready", 1)
    assert (metrics[f"drift_total {T}"], metrics[f"copy_wrong {OUT},{T}"]) == (1, 0)


def test_verify_results(db, pipeline, cache):
    db.sql("INSERT INTO t SELECT n, 'v' FROM generate_series(1, 10) n")
    api = serve(pipeline)
    api.wait()
    assert not any(name.startswith("verify") for name in api.metrics())
    cache.tamper("t", [1, 2, 3], [{"id": id, "v": "wrong"} for id in (4, 5, 99)])
    pipeline.command("verify").wait(3)
    metrics = wait_for(api, f"copy_wrong {OUT},{T}", 1)
    expected = {"compared": 10, "missing": 3, "different": 2, "extra": 1}
    assert {
        result: metrics[f'verify_rows {OUT},{T},result="{result}"'] for result in expected
    } == expected
    now = db.value("SELECT extract(epoch FROM now())::float8")
    assert metrics[f"verify_timestamp_seconds {OUT},{T}"] == pytest.approx(now, abs=60)
    assert metrics["ready"] == 0
    pipeline.command("verify", "--repair").wait(3)
    assert wait_for(api, f"copy_wrong {OUT},{T}", 0)["ready"] == 1
