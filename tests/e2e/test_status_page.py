"""Incidents, as they are seen and ended on the status page."""

import json
from itertools import count

import pytest
from selenium.webdriver import Keys

from harness.waiting import free_port, wait_until
from support.api import Api, listen, serve
from support.http_server import Answer, HttpServer
from support.lanes import add_rows, entry, lanes_fixture  # noqa: F401
from support.page import IN_THE_BROWSER, TOKEN

pytestmark = [pytest.mark.usefixtures("t"), IN_THE_BROWSER]
MARKUP = "<img src=x onerror=alert(1)>"


def sink(name):
    return f"#sinks > [data-key={name}]"


def steer(pipeline, page, **settings):
    """Starts the pipeline with a token, and signs in."""
    pipeline.config["api"] = {"token": TOKEN, **settings}
    api = serve(pipeline)
    page.sign_in(api)
    page.wait_for("#verdict", "Healthy")
    return api


def under_prefix(api, prefix):
    def answer(request):
        if not request.path.startswith(prefix + "/"):
            return Answer(404)
        reply = api.get(request.path.removeprefix(prefix))
        headers = {"Content-Type": reply.headers["Content-Type"]}
        return Answer(reply.status, reply.text.encode(), headers)

    return HttpServer(answer)


@pytest.mark.own_server
def test_it_shows_a_live_pipeline_and_knows_no_figure_once_the_source_or_it_is_gone(
    db, pipeline, page
):
    pipeline.source["wal_budget"] = "1GiB"
    address = f"127.0.0.1:{free_port()}"
    api = Api(pipeline.start("--listen", address).wait_until_streaming())
    page.open(api.url)
    page.wait_for("#verdict", "Healthy")
    page.wait_for("#source", "active, reserved")
    ids = count()

    def write_and_see_throughput():
        db.sql("INSERT INTO t VALUES (%s, 'v')", next(ids))
        return len(set(page.chart_heights("throughput"))) > 1

    wait_until(write_and_see_throughput)
    page.wait_for("#tables td:nth-child(4)", f"{next(ids):,}")
    assert page.each("#retained text.limit", "node.textContent") == ["budget 1 GiB"]

    page.click("[data-action=pause]")
    page.wait_for("dialog", "TIDEMARK_API_TOKEN")
    page.check_layout("no-token")
    page.click("#question-no")
    paths = ["/", "/page.css", "/page.js", "/v1/status"]
    assert page.requests() == {api.url + path for path in paths}
    assert page.console() == []

    db.server.stop()
    page.wait_for("#verdict", "Source unreachable")
    assert "lag unknown" in page.text("#summary")
    assert "tidemark check" in page.each("#notes .fix code")
    assert page.facts("#source")["Retained WAL"] == page.facts(sink("out"))["Lag"] == "unknown"
    assert page.each("#lag strong, #retained strong") == ["unknown"] * 2
    page.check_layout("source-down")
    db.server.start()
    db.reconnect()

    api.process.kill()
    page.wait_for("#verdict", "Not answering")
    assert "Not answering" in page.driver.title
    assert set(page.each("#source .badge, #sinks .badge, #tables .badge")) == {"unknown"}
    page.check_layout("silent")
    pipeline.start("--listen", address)
    page.wait_for("#verdict", "Healthy")


def test_a_first_load_is_no_alarm_and_a_failing_sink_is_and_markup_stays_text(db, lanes, page):
    db.sql(f'CREATE TABLE "{MARKUP}" AS SELECT 1 AS id')
    db.sql(f'ALTER TABLE "{MARKUP}" ADD PRIMARY KEY (id)')
    lanes.pipeline.source["tables"] = ["*"]
    lanes.pipeline.config["api"] = {"token": TOKEN, "stuck_after": "1h"}
    hook = lanes.hook(on_reject="dead_letter")
    hook.freeze()
    page.sign_in(listen(lanes.pipeline))
    page.wait_for("#notes", "Load into hook")
    page.wait_for("#verdict", "Not ready yet")
    assert page.each("#notes li", "node.dataset.level") == ["pending"]
    assert "caught up" not in page.text("main")
    page.check_layout("first-load")

    hook.answer(503)
    page.wait_for("#notes", "answered 503")
    page.wait_for("#notes .fix", "get its destination working")
    page.check_layout("sink-down")

    # The error about a refused row names its table.
    hook.answer(400)
    page.wait_for("#errors", MARKUP)
    page.wait_for("#notes", "has 1 dead letter")
    page.wait_for("#jobs", "finished")
    page.wait_for(f"{sink('hook')} .badge", "incomplete")
    assert f'public."{MARKUP}"' in page.each("#tables th")
    page.press(sink("hook"), "backfill")
    assert MARKUP in page.text("dialog select")
    assert page.run("return document.images.length") == 0
    assert [message for message in page.console() if "401" not in message] == []


def test_each_sink_shows_how_much_of_the_journal_it_needs(db, lanes, page):
    lanes.pipeline.config["batch"] = {"memory": "128KiB", "max_bytes": "16KiB"}
    lanes.files()
    hook = lanes.hook()
    api = steer(lanes.pipeline, page)
    lanes.wait()
    hook.answer(503)
    add_rows(db, 1, 3000)
    lanes.wait("files")

    def shown(name):
        return page.facts(sink(name))["Journal"]

    def shows_the_backlog():
        size = entry(api.status(), "hook")["journal_bytes"]
        number, _, unit = shown("hook").replace(",", "").partition(" ")
        scale = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}.get(unit)
        # The page rounds to three digits.
        return size and scale and float(number) * scale == pytest.approx(size, rel=0.01)

    wait_until(lambda: shows_the_backlog() and shown("files") == "0 B", "the hook's backlog alone")
    hook.answer(204)
    wait_until(lambda: shown("hook") == "0 B", "the backlog to be delivered")


def test_a_bad_row_is_skipped_and_redriven_and_damage_is_found_and_repaired(db, lanes, page):
    replica = lanes.replica()
    lanes.files()
    add_rows(db, 1, 3)
    steer(lanes.pipeline, page)
    replica.db.sql("ALTER TABLE t ADD CONSTRAINT picky CHECK (v <> 'bad')")
    db.sql("INSERT INTO t VALUES (4, 'bad')")
    page.wait_for("#notes", "sink replica is parked")
    assert page.text(f"{sink('files')} .badge") == "ok"
    page.check_layout("parked")

    # The question starts on the harmless answer, and the focus comes back from it.
    page.press(sink("replica"), "skip")
    page.wait_for("dialog", "picky")
    page.check_layout("question")
    assert page.each(":focus") == ["Go back"]
    page.type(":focus", Keys.ESCAPE)
    wait_until(lambda: page.each(":focus") == ["Skip"], "the focus")
    assert not any("/v1/skip" in url for url in page.requests())
    page.press("#notes", "skip")
    page.agree("stays wrong until you redrive it")
    page.wait_for("#notes", "has 1 dead letter")
    assert (page.text("#verdict"), page.facts(sink("replica"))["Dead letters"]) == (
        "Not ready",
        "1",
    )
    page.check_layout("dead-letters")

    replica.db.sql("ALTER TABLE t DROP CONSTRAINT picky")
    page.press("#notes", "redrive")
    page.agree("are lost")
    page.wait_for("#outcome", "redrove 1 dead letter, and 0 are left")
    page.wait_for("#verdict", "Healthy")

    replica.tamper("t", [1], [{"id": 2, "v": "edited"}])
    page.press(sink("replica"), "verify")
    page.wait_for("#notes", "has 1 missing, 0 extra and 1 different rows")
    page.wait_for("#jobs", "found faults")
    assert page.text(f"{sink('replica')} .badge") == "wrong"
    page.check_layout("damage")
    page.press("#notes", "repair")
    page.agree("is lost")
    page.wait_for("#outcome", "repaired 2 rows")
    query = "SELECT * FROM t ORDER BY id"
    assert replica.db.rows(query) == db.rows(query)
    page.wait_for("#verdict", "Healthy")


def test_a_sink_is_paused_and_backfills_that_end_differently_stay_listed(db, pipeline, page):
    add_rows(db, 1, 10)
    api = steer(pipeline, page)
    page.press(sink("out"), "backfill")
    page.wait_for("dialog", "cannot be taken back")
    page.click("#question-no")
    wait_until(lambda: page.each(":focus") == ["Backfill"], "the focus")
    page.press(sink("out"), "pause")
    page.wait_for("#notes", "sink out is paused")
    # Had the declined backfill been sent, it would have gone before the pause.
    assert [url for url in page.requests() if "?sink=" in url] == [f"{api.url}/v1/pause?sink=out"]
    assert len(api.status()["jobs"]) == 1
    assert page.each(":focus") == ["Pause"]
    page.press(sink("out"), "backfill")
    page.agree("cannot be taken back")
    page.wait_for("#jobs", "waiting for the sink, which is paused")
    page.press("#notes", "resume")
    wait_until(lambda: len(pipeline.events) == 20, "the backfill")
    api.wait_for_status(lambda status: status["jobs"][0]["state"] == "finished")
    pipeline.command("backfill", "t", "--where", "1 / (id - id) = 1").wait(1)

    with db.connect() as writer:
        writer.execute("BEGIN; UPDATE t SET v = 'open' WHERE id = 1")
        pipeline.command("backfill", "t", "--no-wait").wait()
        page.wait_for("#jobs .fix", "pg_stat_activity")
        assert "open transaction" in page.text("#jobs")
        page.check_layout("blocked")
        page.press("#jobs", "cancel")
        page.agree("progress is lost")
        page.wait_for("#jobs", "cancelled")
    assert page.each("#jobs .badge", "[node.innerText, node.dataset.tone]") == [
        ["cancelled", "idle"],
        ["failed", "bad"],
        ["finished", "good"],
        ["finished", "good"],
    ]
    assert "division by zero" in page.text("#jobs")
    page.check_layout("jobs")


def test_300_tables_are_sorted_and_filtered_behind_a_prefix_and_on_a_phone(db, pipeline, page):
    names = [*(f"t{number}" for number in range(298)), '"Mixed Case"']
    tables = "".join(f"CREATE TABLE many.{name} (id int PRIMARY KEY);" for name in names)
    db.sql(f"CREATE SCHEMA many; {tables}")
    pipeline.source["tables"] = ["t", "many.*"]
    api = serve(pipeline)
    db.sql("INSERT INTO many.t297 VALUES (1), (2); INSERT INTO many.t250 VALUES (1)")
    api.wait()
    with under_prefix(api, "/cdc") as server:
        page.open(f"{server.url}/cdc/")
        page.wait_for("#table-count", "300 tables, the first 100 shown")
        assert page.each("#tables th")[:2] == ["many.t297", "many.t250"]
        page.check_layout("many-tables")
        page.click("#show-all")
        assert len(page.each("#tables th")) == 300

        page.type("#filter", 'many."Mixed Case"')
        assert page.each("#tables th") == ['many."Mixed Case"']
        page.type("#filter", Keys.BACKSPACE * 12 + "T2")
        page.type("[data-sort=name]", "\n")
        page.driver.refresh()
        page.wait_for("#table-count", "109 of 300 tables")
        assert page.each("#filter", "node.value") == ["many.T2"]
        assert page.each("[aria-sort=ascending]") == ["Name"]
        assert page.each("#tables th")[:2] == ["many.t2", "many.t20"]

        with page.on_a_phone():
            left = "node.getBoundingClientRect().left"
            before = page.each("#tables th", left)
            assert page.each("#table-view", "(node.scrollLeft = 1000, node.scrollLeft)")[0] > 0
            assert page.each("#tables th", left) == before


def test_it_asks_for_the_token_and_keeps_it_for_the_tab(pipeline, page):
    pipeline.config["api"] = {"token": TOKEN}
    page.open(serve(pipeline).url)
    page.wait_for("#verdict", "Token needed")
    assert page.each("#token", "node.type") == ["password"]
    page.type("#token", "wrong\n")
    page.wait_for("#verdict", "Token refused")
    assert page.each("#report") == []
    page.type("#token", TOKEN + "\n")
    page.wait_for("#tables", "public.t")

    page.driver.refresh()
    page.press(sink("out"), "pause")
    page.wait_for("#outcome", "Sink out is paused")
    assert page.each("#sign-in") == []
    assert page.run("return [Object.values(sessionStorage), localStorage.length]") == [[TOKEN], 0]
    assert not any(TOKEN in url for url in page.requests())


def test_another_sites_page_cannot_read_frame_or_drive_it_and_can_link_to_it(pipeline, page):
    pipeline.config["api"] = {"token": TOKEN}
    api = serve(pipeline)
    body = f'<a href="{api.url}">status</a><iframe src="{api.url}"></iframe>'.encode()
    with HttpServer(lambda _: Answer(200, body, {"Content-Type": "text/html"})) as other:
        page.open(other.url)
        fetch = "return fetch(...arguments).then(() => 'answered', () => 'refused')"
        assert page.run(fetch, other.url) == "answered"
        for mode in ["cors", "no-cors"]:
            options = {"mode": mode, "headers": {"Authorization": f"Bearer {TOKEN}"}}
            assert page.run(fetch, f"{api.url}/v1/status", options) == "refused"
            assert page.run(fetch, f"{api.url}/v1/pause", options | {"method": "POST"}) == "refused"
        assert any("frame-ancestors" in message for message in page.console())
        assert "paused" not in json.dumps(api.process.status())

        page.click("a")
        page.wait_for("#verdict", "Token needed")
