"""A plain CMake build of a git clone, which has the system's librdkafka."""

import os
import shutil

import pytest

from support.installing import CHECKOUT, load_and_stream, run
from support.kafka import printed_fixes
from support.services import lacking

# With a cold ccache, it compiles everything.
pytestmark = [pytest.mark.long, pytest.mark.xdist_group("secure-kafka"), pytest.mark.timeout(1500)]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (CHECKOUT / ".git").exists():
        lacking("this is not a git checkout")
    clone, prefix = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("prefix")
    run("git", "clone", "--quiet", "--depth=1", CHECKOUT.as_uri(), clone)
    # The checkout's own preset and locale, or ccache would miss.
    run("cmake", "--preset", "release", "-DTIDEMARK_TESTS=OFF", cwd=clone)
    run("cmake", "--build", "--preset", "release", "--parallel", str(os.cpu_count()), cwd=clone)
    run("cmake", "--install", "build/release", "--prefix", prefix, cwd=clone)
    shutil.rmtree(clone)
    return prefix


def test_a_clone_builds_installs_and_streams(prefix, db, t, pipeline):
    pipeline.binary = prefix / "bin/tidemark"
    load_and_stream(db, pipeline)
    assert (prefix / "share/man/man1/tidemark.1.gz").exists()
    assert (prefix / "lib/systemd/system/tidemark@.service").exists()


def test_an_old_librdkafka_is_blamed_for_the_logins_that_it_cannot_do(
    prefix, t, pipeline, secure_broker
):
    if run("pkgconf", "--modversion", "rdkafka").stdout.strip() != "2.0.2":
        pytest.skip("the system's librdkafka is not Debian 12's")
    pipeline.binary = prefix / "bin/tidemark"
    pipeline.sink.update(
        url=f"kafka://{secure_broker.secure_address}",
        properties=secure_broker.login("old", "SCRAM-SHA-256"),
    )
    [fix] = printed_fixes(pipeline)
    assert "librdkafka 2.6.1" in fix
    assert "whatever the password" in pipeline.refusal()
    pipeline.sink["properties"] = secure_broker.login("old", "OAUTHBEARER")
    log = pipeline.refusal(2)
    assert "needs OIDC" in log
    assert fix in log
