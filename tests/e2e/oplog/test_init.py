"""`tidemark init`, for MongoDB."""

from support.init import Draft


def test_the_config_runs_and_its_rules_reach_into_documents(db, pipeline):
    cards = [{"cardNumber": "hush", "brand": "kept"}]
    db["Users.v2"].insert_one({"_id": 1, "email": "hush", "cards": cards, "by": {"a@email.io": 1}})
    db.store.create_collection("ticks", timeseries={"timeField": "at"})
    draft = Draft(pipeline, "--source", db.url)
    assert draft.config["source"]["tables"] == ['"Users.v2"']
    assert "about 1 row" in draft.text
    assert "it is a time series" in draft.text
    assert not any(words in draft.text for words in ("secret@", "hush", "email.io"))
    pipeline.env["SOURCE_PASSWORD"] = "secret"
    draft.turn_rules_on()
    [event] = draft.check_and_run().events
    kept = {"_id": 1, "cards": [{"brand": "kept"}], "by": {"a@email.io": 1}}
    assert event["new"]["document"] == kept
