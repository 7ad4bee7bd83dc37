"""Reaching Feldera: TLS, keys, and refusals that pass by themselves."""

from harness.feldera.server import FelderaDouble
from support.api import serve
from support.certificates import self_signed

PROGRAM = "CREATE TABLE t (id INTEGER NOT NULL PRIMARY KEY, v VARCHAR);"


def test_tls_a_client_certificate_and_a_bearer_token(db, pipeline, tmp_path, t):
    ours, theirs = self_signed(tmp_path, "client-"), self_signed(tmp_path)
    pem = tmp_path / "server.pem"
    pem.write_text(theirs.key.read_text() + theirs.cert.read_text())
    db.sql("INSERT INTO t VALUES (1)")
    with FelderaDouble("apikey:right", pem, ours.cert) as server:
        double = server.deploy("shop", PROGRAM)
        pipeline.sink.update(url=f"feldera+{server.url}/shop", token="apikey:hunter2")
        assert "set ca_file" in pipeline.refusal()
        pipeline.sink["ca_file"] = str(theirs.cert)
        assert "cert_file" in pipeline.refusal()
        pipeline.sink.update(cert_file=str(ours.cert), key_file=str(ours.key))
        log = pipeline.refusal()
        assert "HTTP 401" in log
        assert "hunter2" not in log
        pipeline.sink["token"] = "apikey:right"
        pipeline.catch_up()
        assert double.engine.tables["t"].rows() == [(1, None)]

        pipeline.sink["url"] += "-misspelt"
        assert "the pipeline's name" in pipeline.refusal()


def test_a_rotated_key_and_a_proxy_that_loses_its_route_are_retried(db, pipeline, tmp_path, t):
    key = tmp_path / "key"
    key.write_text("apikey:first\n")
    with FelderaDouble("apikey:first") as server:
        double = server.deploy("shop", PROGRAM)
        pipeline.sink.update(url=f"feldera+{server.url}/shop", password_command=f"cat {key}")
        api = serve(pipeline)
        api.wait_for_phase("streaming")

        server.token = "apikey:second"
        api.wait_for_status(lambda status: "HTTP 401" in str(status))
        key.write_text("apikey:second\n")
        api.wait_for_phase("streaming")
        server.proxy_status = 404
        api.wait_for_status(lambda status: "HTTP 404" in str(status))
        server.proxy_status = 200
        api.wait_for_status(lambda status: "not what Feldera sends" in str(status))
        server.proxy_status = None
        db.sql("INSERT INTO t VALUES (1)")
        db.wait_confirmed()
        assert double.engine.tables["t"].rows() == [(1, None)]
        assert "apikey" not in api.process.stop().log
