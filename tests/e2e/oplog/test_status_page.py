import re

from harness.waiting import wait_until
from support.api import serve
from support.page import IN_THE_BROWSER


@IN_THE_BROWSER
def test_the_page_speaks_of_the_oplog_and_cluster_times(db, t, pipeline, page):
    api = serve(pipeline)
    page.open(api.url)
    page.wait_for("#verdict", "Healthy")
    with db.client.start_session() as session:
        t.insert_one({"_id": 1}, session=session)
        written = (session.operation_time.time, session.operation_time.inc)

    def oplog_end():
        shown = re.fullmatch(r"Timestamp\((\d+), (\d+)\)", page.facts("#source")["Oplog end"])
        return tuple(map(int, shown.groups())) if shown else (0, 0)

    wait_until(lambda: written <= oplog_end() < (written[0] + 600, 0), "the write's cluster time")
    assert page.text("#tables-title") == "Collections"
    assert page.text("#retained h2") == "Oplog margin"
    assert not any(word in page.text("main") for word in ["WAL", "slot", "Slot", "LSN"])
    page.check_layout("mongodb")
