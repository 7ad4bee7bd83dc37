from support.api import serve
from support.page import IN_THE_BROWSER


@IN_THE_BROWSER
def test_the_page_speaks_of_the_binlog_and_gtids(db, t, pipeline, page):
    api = serve(pipeline)
    db.sql("INSERT INTO t VALUES (1, 'v')")
    page.open(api.url)
    page.wait_for("#source", db.gtids())
    page.wait_for("#summary", "caught up")
    facts = page.facts("#source")
    assert facts["Durable in every sink"] == facts["Binlog end"]
    assert facts["Binlog end"].endswith(" GTIDs")
    assert page.text("#retained h2") == "Binlog margin"
    assert not any(word in page.text("main") for word in ["WAL", "slot", "Slot", "LSN"])
    page.check_layout("mysql")
